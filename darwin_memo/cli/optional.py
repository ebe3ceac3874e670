"""history: conversations and notes that stay on this machine."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import one_line
from darwin_memo.cli.context import ABSTAINED, PATH, REFUSED, Context, as_json, command, say
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Network, short
from darwin_memo.optional.adapter.recall import ask, recall, verify_adapter
from darwin_memo.optional.adapter.train import EPOCHS, Options, train
from darwin_memo.optional.anchor import require_extra
from darwin_memo.optional.history import browse, capture
from darwin_memo.store.personal import set_personal
from darwin_memo.store.writes import replace_file

# JOINED history:
# history: conversations and notes that stay on this machine.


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
def show_history(context: Context, identifier: str) -> None:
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


# JOINED anchor_keys:
# anchor keys ...

keypair_option = click.option("--keypair", type=PATH, metavar="FILE", help="A Solana key file to sign with.")
_SHARES_LIMIT = 64 << 10


def passphrase(variable: str = "DARWIN_MEMO_PASSPHRASE", prompt: str = "Passphrase", twice: bool = False) -> str:
    if given := os.environ.get(variable):
        return given
    if not sys.stdin.isatty():
        raise MemoError(f"This needs a passphrase. Run it in a terminal, or set {variable}.")
    return str(click.prompt(prompt, hide_input=True, confirmation_prompt=twice, err=True))


@command("keys", cls=click.Group, invoke_without_command=True)
def keys(context: Context) -> None:
    """Show where the keys are, or manage them."""
    if not click.get_current_context().invoked_subcommand:
        from darwin_memo.optional.anchor.keys import show

        found = show(context.store)
        context.report(
            found, f"{found.file} holds the signer {found.address} and {count(found.lessons, 'lesson key')}."
        )


assert isinstance(keys, click.Group)


@command("create", keys)
@keypair_option
def _create(context: Context, keypair: Path | None) -> None:
    """Make the keyring, with a new signer or the one that you give."""
    from darwin_memo.optional.anchor.keys import create

    made = create(context.store, partial(passphrase, twice=True), keypair)
    context.report(made, f"Created {made.file}.", f"Fund the signer {made.address} before you anchor.")


@command("passphrase", keys)
def _passphrase(context: Context) -> None:
    """Change the passphrase. Earlier shares stop working."""
    from darwin_memo.optional.anchor.keys import change_passphrase

    changed = change_passphrase(
        context.store, passphrase(), passphrase("DARWIN_MEMO_NEW_PASSPHRASE", "New passphrase", True)
    )
    context.report(changed, "Changed. Old shares no longer open the keys, but still open old backups.")


@command("split", keys)
@click.argument("needed", metavar="K", type=int)
@click.argument("shares", metavar="N", type=int)
def _split(context: Context, needed: int, shares: int) -> None:
    """Print N shares of the passphrase, any K of which give it back."""
    from darwin_memo.optional.anchor.keys import split

    context.show(split(context.store, passphrase(), needed, shares), lambda found: say(*found), under="shares")


@command("combine", keys)
@click.argument("files", type=PATH, nargs=-1)
def _combine(context: Context, files: tuple[Path, ...]) -> None:
    """Print the passphrase from shares, one a line, in FILES or on stdin."""
    from darwin_memo.optional.anchor.keys import combine

    source = "\n".join(text.read_text(file, _SHARES_LIMIT) for file in files or [Path("/dev/stdin")])
    context.show(combine(context.store, source), say, under="passphrase")


@command("signer", keys)
def _signer(context: Context) -> None:
    """Print the signer's secret key, for the sweep's secret or a wallet."""
    from darwin_memo.optional.anchor.keys import unlock

    context.show(str(unlock(context.store, passphrase).signer), say, under="key")


@command("destroy", keys)
def _destroy(context: Context) -> None:
    """Destroy all keys, after a typed phrase. No bundle can be read again."""
    from darwin_memo.optional.anchor.keys import DESTROY_PHRASE, destroy, show

    found = show(context.store)
    context.notice(
        f"This destroys {count(found.lessons, 'lesson key')}, and the signer {found.address} with its funds."
    )
    context.notice(f"To go on, type: {DESTROY_PHRASE}")
    context.report(destroy(context.store, sys.stdin.readline(200)), "Destroyed. Destroy your backups too.")


# JOINED anchor:
# anchor, and its verify, prove, check and restore.

_rpc_option = click.option("--rpc", metavar="URL", help="A Solana endpoint. The default is $DARWIN_MEMO_RPC.")
_signer_option = click.option("--signer", metavar="ADDRESS", help="Who must have signed, as you know from elsewhere.")


@command("anchor", cls=click.Group, invoke_without_command=True)
@click.option("--dry-run", is_flag=True, help="Print the root and the cost. Needs no key or network.")
@click.option("--network", type=click.Choice(get_args(Network)), default="devnet", show_default=True)
@click.option("--bundle", is_flag=True, help="Also upload the lessons to Arweave, encrypted. They stay for good.")
@click.option("--allow-paid", is_flag=True, help="Upload a bundle that is too large to be free.")
@click.option("--accept-changes", is_flag=True, help="Anchor although anchored records were altered or dropped.")
@click.option("--turbo", metavar="URL", help="Turbo's upload service. The default is $DARWIN_MEMO_TURBO.")
@click.option(
    "--wait", type=click.FloatRange(min=0), metavar="SECONDS", default=120, help="How long to wait for confirmation."
)
@_rpc_option
@keypair_option
def anchor(context: Context, **options: Any) -> None:
    """Post the store's hash on Solana, so that anyone can check it."""
    require_extra()
    if click.get_current_context().invoked_subcommand:
        return
    from darwin_memo.optional.anchor import post
    from darwin_memo.optional.anchor.arweave import FREE_SIZE

    done = post.anchor(context.store, post.Options(**options), passphrase)
    cost = f"{done.lamports:,} lamports ({done.lamports / 1e9:.6f} SOL)"
    outcome = {
        "planned": f"Would anchor on {done.network} for {cost}. Nothing was written.",
        "unchanged": f"Nothing has changed since the anchor {done.signature} on {done.network}.",
        "anchored": f"Anchored on {done.network} for {cost}: {done.signature}\nCommit the store to share the receipt.",
        "unconfirmed": f"{done.signature} is not confirmed yet. Run this again: it goes on, and never pays twice.",
    }[done.result]
    free = "within" if (done.bundle_bytes or 0) <= FREE_SIZE else "beyond"
    lines = (
        f"Root {done.root}, over {count(done.records, 'record')}.",
        f"The bundle has {done.bundle_bytes:,} bytes, {free} the free size." if done.bundle_bytes else None,
        done.bundle and f"Bundle {done.bundle}.",
        f"Destroyed {count(done.keys_destroyed, 'key')} of forgotten lessons." if done.keys_destroyed else None,
        "That is an earlier run's root, and the store has changed since. Anchor again." if done.outdated else None,
    )
    context.report(done, *lines, outcome)
    if done.result == "unconfirmed":
        sys.exit(ABSTAINED)


assert isinstance(anchor, click.Group)
anchor.add_command(keys)


@command("verify", anchor)
@_rpc_option
@_signer_option
@click.option("--since", metavar="ANCHOR", help="Let pass what happened before this anchor.")
def _verify(context: Context, **options: Any) -> None:
    """Check the store against the chain. Exits with 3 if the chain cannot say."""
    from darwin_memo.optional.anchor.check import verify

    found = verify(context.store, **options)
    verdict = {
        "verified": f"Verified: {count(found.anchors, 'anchor')} on {found.network}, signed by {found.signer}.",
        "mismatch": "The store does not match what was anchored.",
        "behind": "The chain has anchors that this store does not.",
        "unreachable": "The chain is unreachable. The store matches its own receipts, which proves less.",
        "unconfirmed": "Not confirmed yet. The store matches its own receipts, which proves less.",
    }[found.result]
    since = f"Since the last anchor: {count(found.added, 'record')} added, {len(found.forgotten)} forgotten."
    edited = (f"Lesson {each} was edited by hand." for each in found.edited)
    context.report(found, verdict, *found.problems, since, *edited)
    if not found.ok:
        sys.exit(REFUSED if found.result in ("mismatch", "behind") else ABSTAINED)


@command("prove", anchor)
@click.argument("record", metavar="ID")
@click.option("--out", type=PATH, metavar="FILE", help="Write to a file instead of stdout.")
def _prove(context: Context, record: str, out: Path | None) -> None:
    """Give a proof that a record was anchored. It holds the record's text."""
    from darwin_memo.optional.anchor.check import prove

    proof = prove(context.store, record)
    if out:
        replace_file(out, as_json(proof))
    context.show(
        proof,
        lambda _: (
            say(f"Check it with: darwin-memo anchor check {out}") if out else click.echo(as_json(proof), nl=False)
        ),
    )


@command("check", anchor)
@click.argument("file", type=PATH)
@_signer_option
def _check(context: Context, file: Path, signer: str | None) -> None:
    """Check a proof, without a store or a network."""
    from darwin_memo.optional.anchor.check import check

    found = check(file, signer)
    what = f"{'The forgetting of' if found.forgotten else 'Record'} {short(found.id)}"
    lines = (
        f"{what} is under the root {found.root}, which {found.signer} signed.",
        f"The chain says when: {found.signature}",
    )
    context.report(found, *lines)


@command("restore", anchor)
@click.argument("item", metavar="[BUNDLE]", required=False)
@click.option("--gateway", metavar="URL", help="An Arweave gateway. The default is $DARWIN_MEMO_GATEWAY.")
@click.option("--dry-run", is_flag=True, help="Read the lessons, and add none.")
def _restore(context: Context, item: str | None, gateway: str | None, dry_run: bool) -> None:
    """Read lessons back from a bundle (the last one), and add those that are missing."""
    from darwin_memo.optional.anchor.check import restore

    done = restore(context.store, passphrase, item, gateway=gateway, dry_run=dry_run)
    new = set(done.restored)
    lines = (f"{'+' if each.id in new else ' '} {short(each.id)}  {one_line(each.text, 90)}" for each in done.lessons)
    rest = f"{len(done.forgotten)} forgotten, {len(done.unreadable)} without a key that opens them"
    context.report(
        done,
        *lines,
        f"{'Would restore' if dry_run else 'Restored'} {len(new)} of {count(len(done.lessons), 'lesson')}; {rest}.",
    )


# JOINED adapter:
# adapter, and its train, recall, verify and ask.

_IDS_SHOWN = 10


@click.group()
def adapter() -> None:
    """Put the lessons into a local model's weights, as a LoRA adapter."""


@command("train", adapter)
@click.option("--model", metavar="NAME", help="Its name on the Hugging Face hub, or its folder. Needed the first time.")
@click.option("--epochs", type=click.IntRange(min=1), default=EPOCHS, show_default=True, help="Stop after so many.")
@click.option("--rank", type=click.IntRange(1, 1024), help="The adapter's size. The default is the last one's, or 8.")
@click.option(
    "--learning-rate", type=click.FloatRange(0, 1, min_open=True), help="The default is the last one's, or 0.001."
)
@click.option("--fresh", is_flag=True, help="Start from the base model, which sheds removed lessons.")
@click.option("--replay/--no-replay", default=True, help="Without replay, only new and edited lessons are practised.")
@click.option("--force", is_flag=True, help="Replace the last adapter even if recall fell.")
def _train(context: Context, **options: Any) -> None:
    """Teach the active lessons to the model. Run it again to resume, or to catch up with the store."""
    done = train(context.store, Options(**options))
    score = f"{done.recalled} of {count(done.total, 'lesson')}"
    effort = f"{count(done.epochs, 'epoch')} ({done.device}{', resumed' if done.resumed else ''})"
    outcome = {
        "trained": f"Cycle {done.cycle} recalls {score} after {effort}.",
        "unchanged": f"There was nothing new to learn. The adapter recalls {score}.",
        "rolled back": f"Rolled back: the new adapter recalled {score} after {effort}.",
    }[done.result]
    failed = done.result == "rolled back"
    go_on = "with more --epochs to go on, or " if done.epochs >= options["epochs"] else ""
    context.report(
        done,
        outcome,
        _listed("Not recalled", done.missed),
        _listed("Of those, the last adapter recalls", done.lost),
        f"Repeat the same command {go_on}with --force to take it as it is." if failed else None,
        done.folder and f"The {'last adapter stays' if failed else 'adapter is'} in {done.folder}",
    )
    if failed:
        sys.exit(REFUSED)


@command("recall", adapter)
@click.argument("lesson", metavar="ID")
def _recall(context: Context, lesson: str) -> None:
    """Generate a lesson from its key. Prints it only if it is exactly what was taught."""
    found = recall(context.store, lesson)
    if found.reason and not context.as_json:
        context.notice(found.reason)
    context.report(found, found.text)


@command("verify", adapter)
def _verify_adapter(context: Context) -> None:
    """Generate every lesson, and say how far the adapter lags behind the store. Exits with 1 if one is missed."""
    found = verify_adapter(context.store)
    lag = found.lag
    behind = (_listed("New", lag.added), _listed("Edited", lag.edited), _listed("Removed", lag.removed))
    context.report(
        found,
        f"Recalled {found.recalled} of {count(found.total, 'lesson')}.",
        _listed("Not recalled", found.missed),
        f"Cycle {found.cycle}, trained on {found.trained[:10]} for {found.model}, in {found.folder}",
        "It lags behind the store. Run `darwin-memo adapter train`." if any(behind) else "It is level with the store.",
        *behind,
    )
    if found.missed:
        sys.exit(REFUSED)


@command("ask", adapter)
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
def _ask(context: Context, words: tuple[str, ...]) -> None:
    """Ask the adapter in plain words. An answer that is no registered lesson is marked as unverified."""
    (answer,) = ask(context.store, [" ".join(words)])
    mark = f"Unverified. {answer.reason}"
    if answer.lesson:
        mark = f"Lesson {short(answer.lesson)}, word for word. Whether it fits the question is not checked."
    context.report(answer, mark, answer.text)


def _listed(title: str, lessons: list[str]) -> str | None:
    more = f" and {len(lessons) - _IDS_SHOWN} more" if lessons[_IDS_SHOWN:] else ""
    return f"{title}: {', '.join(map(short, lessons[:_IDS_SHOWN]))}{more}." if lessons else None
