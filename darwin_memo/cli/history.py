"""history: conversations and notes that stay on this machine."""

import sys
from pathlib import Path

import click

from darwin_memo.base.errors import MemoError
from darwin_memo.cli.context import PATH, Context, command, say
from darwin_memo.history import browse, capture
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short
from darwin_memo.store.personal import set_personal


@click.group("history")
def group() -> None:
    """Search past conversations and notes. They are never committed."""


def _moment(at: str) -> str:
    return f"{at[:10]} {at[11:16]}"


@command("on", group)
def on(context: Context) -> None:
    """Let the hooks capture conversations in this clone."""
    set_personal(context.store, "capture", "true")
    later = "Capture is on, through the hooks of `connect claude-code`. For earlier conversations: history ingest"
    context.report({"capture": True}, later)


@command("off", group)
def off(context: Context) -> None:
    """Stop capturing conversations."""
    set_personal(context.store, "capture", "false")
    context.report({"capture": False}, "Capture is off. To erase what is kept: history forget --all")


@command("ingest", group)
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=PATH)
def ingest(context: Context, paths: tuple[Path, ...]) -> None:
    """Read transcripts; with no FILE, this project's from Claude Code, Codex and Gemini."""

    def describe(done: capture.Ingested) -> None:
        rest = f" {done.known:,} known already, {count(done.skipped, 'other line')} skipped."
        say(f"Added {count(done.added, 'message')} from {count(done.files, 'transcript')}.{rest}")

    context.show(capture.ingest(context.store, paths), describe)


@command("search", group)
@click.argument("text")
@click.option("--since", metavar="DATE", help="The first day, in UTC.")
@click.option("--until", metavar="DATE", help="The last day.")
@click.option("--limit", type=click.IntRange(1), default=10, show_default=True)
def search(context: Context, text: str, since: str | None, until: str | None, limit: int) -> None:
    """Find messages and notes by words and meaning."""

    def describe(hits: list[browse.Hit]) -> None:
        for hit in hits:
            say(f"{short(hit.id)}  {_moment(hit.at)}  {hit.role}", f"          {hit.excerpt}")
        say("See one in its sitting with: darwin-memo history show ID" if hits else "Nothing in the history matches.")

    context.show(browse.search(context.store, text, since=since, until=until, limit=limit), describe, under="messages")


@command("day", group)
@click.argument("date")
def day(context: Context, date: str) -> None:
    """List the sittings and notes of a day: 2026-03-31, today or yesterday."""

    def describe(found: browse.Day) -> None:
        say(found.digest.text + "\n" if found.digest else None)
        for each in found.sittings:
            span = f"{each.start[11:16]} to {each.end[11:16]}"
            say(f"{short(each.id)}  {span}  {count(each.messages, 'message')}: {each.opening}")
        say(*(f"{short(note.id)}  {note.at[11:16]}  note: {note.text}" for note in found.notes))
        say(None if found.sittings or found.notes else f"The history has nothing for {found.day} (UTC).")

    context.show(browse.day(context.store, date), describe)


@command("show", group)
@click.argument("identifier", metavar="ID")
def show(context: Context, identifier: str) -> None:
    """Print a sitting or a conversation, or the summary of a period such as 2026-W14."""

    def describe(shown: browse.Shown) -> None:
        say(shown.digest.text if shown.digest else None)
        sitting = None
        for each in shown.messages:
            if each.sitting != sitting:
                say(f"Sitting {short(sitting := each.sitting)} of conversation {short(each.conversation)}")
            say(
                f"\n{short(each.id)}  {_moment(each.at)}  {each.role}", *(f"  {line}" for line in each.text.split("\n"))
            )

    context.show(browse.show(context.store, identifier), describe)


@command("note", group)
@click.argument("text")
def note(context: Context, text: str) -> None:
    """Keep a note. A tick drafts a lesson from notes that repeat."""
    context.show(
        capture.note(context.store, text), lambda kept: say(f"Noted as {short(kept.id)}, on this machine only.")
    )


@command("digest", group)
def digest(context: Context) -> None:
    """Summarise conversations, days, weeks, months and years with your llm_command."""

    def describe(done: capture.Digested) -> None:
        say(*(f"Summarised the {each.level} {each.period}." for each in done.made))
        say(f"{done.pending:,} more to make: run this again." if done.pending else "Every summary is up to date.")

    context.show(capture.digest(context.store), describe)


@command("forget", group)
@click.argument("identifier", metavar="[ID]", required=False)
@click.option("--day", "date", metavar="DATE", help="Everything from one day.")
@click.option("--all", "everything", is_flag=True, help="The whole history.")
@click.option("--yes", is_flag=True, help="Do not ask before erasing the whole history.")
def forget(context: Context, identifier: str | None, date: str | None, everything: bool, yes: bool) -> None:
    """Erase a message, note, sitting or conversation. Not reversible."""
    if everything and not yes:
        if not sys.stdin.isatty():
            raise MemoError("This would erase the whole history for good. Add --yes.")
        click.confirm("Erase the whole history for good?", abort=True, err=True)
    erased = capture.forget(context.store, identifier, day=date, everything=everything)
    context.show(erased, lambda done: say(f"Erased {count(done.messages, 'message')}. {done.notice}"))
