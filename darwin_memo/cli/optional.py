"""The commands of the optional features: the groups history, anchor (with its keys) and adapter.

The anchor commands import their code when they run, since it needs an extra that may not be installed.
"""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import one_line, read_text
from darwin_memo.cli.context import ABSTAINED, PATH, REFUSED, Context, as_json, command, say, say_indented
from darwin_memo.cli.tables import short_ids
from darwin_memo.ledger.records import Network, short
from darwin_memo.ledger.wording import count
from darwin_memo.optional.adapter.recall import ask, recall, verify_adapter
from darwin_memo.optional.adapter.train import DEFAULT_MAX_EPOCHS, Options, train
from darwin_memo.optional.anchor import require_extra
from darwin_memo.optional.history import browse, capture
from darwin_memo.store.personal import set_personal
from darwin_memo.store.writes import replace_file

_MAX_SHARES_BYTES = 64 << 10
_MAX_IDS = 10
_keypair_option = click.option("--keypair", type=PATH, metavar="FILE", help="A Solana key file to sign with.")
_rpc_option = click.option("--rpc", metavar="URL", help="A Solana endpoint. The default is $DARWIN_MEMO_RPC.")
_signer_option = click.option("--signer", metavar="ADDRESS", help="Who must have signed, as you know from elsewhere.")


@click.group("history")
def history() -> None:
    """Search past conversations and notes. They are never committed."""


@command("on", history)
def _on(context: Context) -> None:
    """Let the hooks capture conversations in this clone."""
    set_personal(context.store, "capture", "true")
    message = "Capture is on, through the hooks of `connect claude-code`. For earlier conversations: history ingest"
    context.report({"capture": True}, message)


@command("off", history)
def _off(context: Context) -> None:
    """Stop capturing conversations."""
    set_personal(context.store, "capture", "false")
    context.report({"capture": False}, "Capture is off. To erase what is kept: history forget --all")


@command("ingest", history)
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=PATH)
def _ingest(context: Context, paths: tuple[Path, ...]) -> None:
    """Read transcripts; with no FILE, this project's from Claude Code, Codex and Gemini."""
    result = capture.ingest(context.store, paths)
    added = f"Added {count(result.added, 'message')} from {count(result.files, 'transcript')}."
    context.report(result, f"{added} {result.known:,} known already, {count(result.skipped, 'other line')} skipped.")


@command("search", history)
@click.argument("text")
@click.option("--since", metavar="DATE", help="The first day, in UTC.")
@click.option("--until", metavar="DATE", help="The last day.")
@click.option("--limit", type=click.IntRange(1), default=10, show_default=True)
def _search(context: Context, text: str, since: str | None, until: str | None, limit: int) -> None:
    """Find messages and notes by words and meaning."""
    hits = browse.search(context.store, text, since=since, until=until, limit=limit)
    context.show(hits, _describe_hits, under="messages")


def _describe_hits(hits: list[browse.Hit]) -> None:
    if not hits:
        say("Nothing in the history matches.")
        return
    for hit in hits:
        say(f"{short(hit.id)}  {_date_and_time(hit.at)}  {hit.role}", f"          {hit.excerpt}")
    say("See one in its sitting with: darwin-memo history show ID")


def _date_and_time(at: str) -> str:
    return f"{at[:10]} {at[11:16]}"


@command("day", history)
@click.argument("date")
def _day(context: Context, date: str) -> None:
    """List the sittings and notes of a day: 2026-03-31, today or yesterday."""
    context.show(browse.show_day(context.store, date), _describe_day)


def _describe_day(day: browse.Day) -> None:
    if day.digest:
        say(day.digest.text + "\n")
    for sitting in day.sittings:
        span = f"{sitting.start[11:16]} to {sitting.end[11:16]}"
        say(f"{short(sitting.id)}  {span}  {count(sitting.messages, 'message')}: {sitting.opening}")
    for note in day.notes:
        say(f"{short(note.id)}  {note.at[11:16]}  note: {note.text}")
    if not day.sittings and not day.notes:
        say(f"The history has nothing for {day.day} (UTC).")


@command("show", history)
@click.argument("identifier", metavar="ID")
def _show(context: Context, identifier: str) -> None:
    """Print a sitting or a conversation, or the summary of a period such as 2026-W14."""
    context.show(browse.show(context.store, identifier), _describe_messages)


def _describe_messages(shown: browse.ShownMessages) -> None:
    if shown.digest:
        say(shown.digest.text)
    sitting = None
    for message in shown.messages:
        if message.sitting != sitting:
            sitting = message.sitting
            say(f"Sitting {short(sitting)} of conversation {short(message.conversation)}")
        say("", f"{short(message.id)}  {_date_and_time(message.at)}  {message.role}")
        say_indented(message.text.split("\n"))


@command("note", history)
@click.argument("text")
def _note(context: Context, text: str) -> None:
    """Keep a note. A tick drafts a lesson from notes that repeat."""
    note = capture.note(context.store, text)
    context.report(note, f"Noted as {short(note.id)}, on this machine only.")


@command("digest", history)
def _digest(context: Context) -> None:
    """Summarise conversations, days, weeks, months and years with your llm_command."""
    result = capture.digest(context.store)
    lines = [f"Summarised the {digest.level} {digest.period}." for digest in result.made]
    if result.pending:
        lines.append(f"{result.pending:,} more to make: run this again.")
    else:
        lines.append("Every summary is up to date.")
    context.report(result, *lines)


@command("forget", history)
@click.argument("identifier", metavar="[ID]", required=False)
@click.option("--day", "date", metavar="DATE", help="Everything from one day.")
@click.option("--all", "everything", is_flag=True, help="The whole history.")
@click.option("--yes", is_flag=True, help="Do not ask before erasing the whole history.")
def _forget(context: Context, identifier: str | None, date: str | None, everything: bool, yes: bool) -> None:
    """Erase a message, note, sitting or conversation. Not reversible."""
    if everything and not yes:
        if not sys.stdin.isatty():
            raise MemoError("This would erase the whole history for good. Add --yes.")
        click.confirm("Erase the whole history for good?", abort=True, err=True)
    erased = capture.forget(context.store, identifier, day=date, everything=everything)
    context.report(erased, f"Erased {count(erased.messages, 'message')}. {erased.notice}")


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
@_keypair_option
def anchor(context: Context, **options: Any) -> None:
    """Post the store's hash on Solana, so that anyone can check it."""
    require_extra()
    if click.get_current_context().invoked_subcommand:
        return
    from darwin_memo.optional.anchor import post
    from darwin_memo.optional.anchor.arweave import MAX_FREE_BYTES

    result = post.anchor(context.store, post.Options(**options), _get_passphrase)
    lines = [f"Root {result.root}, over {count(result.records, 'record')}."]
    if result.bundle_bytes:
        fit = "within" if result.bundle_bytes <= MAX_FREE_BYTES else "beyond"
        lines.append(f"The bundle has {result.bundle_bytes:,} bytes, {fit} the free size.")
    if result.bundle:
        lines.append(f"Bundle {result.bundle}.")
    if result.keys_destroyed:
        lines.append(f"Destroyed {count(result.keys_destroyed, 'key')} of forgotten lessons.")
    if result.outdated:
        lines.append("That is an earlier run's root, and the store has changed since. Anchor again.")
    terms = f"on {result.network} for {result.lamports:,} lamports ({result.lamports / 1e9:.6f} SOL)"
    outcomes = {
        "planned": f"Would anchor {terms}. Nothing was written.",
        "unchanged": f"Nothing has changed since the anchor {result.signature} on {result.network}.",
        "anchored": f"Anchored {terms}: {result.signature}\nCommit the store to share the receipt.",
        "unconfirmed": f"{result.signature} is not confirmed yet. Run this again: it goes on, and never pays twice.",
    }
    context.report(result, *lines, outcomes[result.result])
    if result.result == "unconfirmed":
        sys.exit(ABSTAINED)


assert isinstance(anchor, click.Group)


def _get_passphrase(variable: str = "DARWIN_MEMO_PASSPHRASE", prompt: str = "Passphrase", twice: bool = False) -> str:
    """Take the passphrase from the environment, or else ask for it."""
    if passphrase := os.environ.get(variable):
        return passphrase
    if not sys.stdin.isatty():
        raise MemoError(f"This needs a passphrase. Run it in a terminal, or set {variable}.")
    return str(click.prompt(prompt, hide_input=True, confirmation_prompt=twice, err=True))


@command("keys", anchor, cls=click.Group, invoke_without_command=True)
def keys(context: Context) -> None:
    """Show where the keys are, or manage them."""
    if click.get_current_context().invoked_subcommand:
        return
    from darwin_memo.optional.anchor.keys import show

    keyring = show(context.store)
    lesson_keys = count(keyring.lessons, "lesson key")
    context.report(keyring, f"{keyring.file} holds the signer {keyring.address} and {lesson_keys}.")


assert isinstance(keys, click.Group)


@command("create", keys)
@_keypair_option
def _create(context: Context, keypair: Path | None) -> None:
    """Make the keyring, with a new signer or the one that you give."""
    from darwin_memo.optional.anchor.keys import create

    keyring = create(context.store, partial(_get_passphrase, twice=True), keypair)
    context.report(keyring, f"Created {keyring.file}.", f"Fund the signer {keyring.address} before you anchor.")


@command("passphrase", keys)
def _passphrase(context: Context) -> None:
    """Change the passphrase. Earlier shares stop working."""
    from darwin_memo.optional.anchor.keys import change_passphrase

    store = context.store  # Without a store, fail before asking for anything.
    old = _get_passphrase()
    new = _get_passphrase("DARWIN_MEMO_NEW_PASSPHRASE", "New passphrase", twice=True)
    keyring = change_passphrase(store, old, new)
    context.report(keyring, "Changed. Old shares no longer open the keys, but still open old backups.")


@command("split", keys)
@click.argument("needed", metavar="K", type=int)
@click.argument("shares", metavar="N", type=int)
def _split(context: Context, needed: int, shares: int) -> None:
    """Print N shares of the passphrase, any K of which give it back."""
    from darwin_memo.optional.anchor.keys import split

    lines = split(context.store, _get_passphrase(), needed, shares)
    context.report({"shares": lines}, *lines)


@command("combine", keys)
@click.argument("files", type=PATH, nargs=-1)
def _combine(context: Context, files: tuple[Path, ...]) -> None:
    """Print the passphrase from shares, one a line, in FILES or on stdin."""
    from darwin_memo.optional.anchor.keys import combine

    shares = "\n".join(read_text(file, _MAX_SHARES_BYTES) for file in files or [Path("/dev/stdin")])
    context.show(combine(context.store, shares), say, under="passphrase")


@command("signer", keys)
def _signer(context: Context) -> None:
    """Print the signer's secret key, for the sweep's secret or a wallet."""
    from darwin_memo.optional.anchor.keys import unlock

    context.show(str(unlock(context.store, _get_passphrase).signer), say, under="key")


@command("destroy", keys)
def _destroy(context: Context) -> None:
    """Destroy all keys, after a typed phrase. No bundle can be read again."""
    from darwin_memo.optional.anchor.keys import DESTROY_PHRASE, destroy, show

    keyring = show(context.store)
    lesson_keys = count(keyring.lessons, "lesson key")
    context.notice(f"This destroys {lesson_keys}, and the signer {keyring.address} with its funds.")
    context.notice(f"To go on, type: {DESTROY_PHRASE}")
    context.report(destroy(context.store, sys.stdin.readline(200)), "Destroyed. Destroy your backups too.")


@command("verify", anchor)
@_rpc_option
@_signer_option
@click.option("--since", metavar="ANCHOR", help="Let pass what happened before this anchor.")
def _verify(context: Context, **options: Any) -> None:
    """Check the store against the chain. Exits with 3 if the chain cannot say."""
    from darwin_memo.optional.anchor.check import verify

    result = verify(context.store, **options)
    verdicts = {
        "verified": f"Verified: {count(result.anchors, 'anchor')} on {result.network}, signed by {result.signer}.",
        "mismatch": "The store does not match what was anchored.",
        "behind": "The chain has anchors that this store does not.",
        "unreachable": "The chain is unreachable. The store matches its own receipts, which proves less.",
        "unconfirmed": "Not confirmed yet. The store matches its own receipts, which proves less.",
    }
    since = f"Since the last anchor: {count(result.added, 'record')} added, {len(result.forgotten)} forgotten."
    edited = [f"Lesson {lesson} was edited by hand." for lesson in result.edited]
    context.report(result, verdicts[result.result], *result.problems, since, *edited)
    if result.ok:
        return
    if result.result in ("mismatch", "behind"):
        sys.exit(REFUSED)
    sys.exit(ABSTAINED)


@command("prove", anchor)
@click.argument("record", metavar="ID")
@click.option("--out", type=PATH, metavar="FILE", help="Write to a file instead of stdout.")
def _prove(context: Context, record: str, out: Path | None) -> None:
    """Give a proof that a record was anchored. It holds the record's text."""
    from darwin_memo.optional.anchor.check import prove

    proof = prove(context.store, record)
    if out:
        replace_file(out, as_json(proof))
        context.report(proof, f"Check it with: darwin-memo anchor check {out}")
    else:
        context.stop_progress()
        click.echo(as_json(proof), nl=False)


@command("check", anchor)
@click.argument("file", type=PATH)
@_signer_option
def _check(context: Context, file: Path, signer: str | None) -> None:
    """Check a proof, without a store or a network."""
    from darwin_memo.optional.anchor.check import check_proof_file

    proof = check_proof_file(file, signer)
    subject = "The forgetting of" if proof.forgotten else "Record"
    verdict = f"{subject} {short(proof.id)} is under the root {proof.root}, which {proof.signer} signed."
    context.report(proof, verdict, f"The chain says when: {proof.signature}")


@command("restore", anchor)
@click.argument("item", metavar="[BUNDLE]", required=False)
@click.option("--gateway", metavar="URL", help="An Arweave gateway. The default is $DARWIN_MEMO_GATEWAY.")
@click.option("--dry-run", is_flag=True, help="Read the lessons, and add none.")
def _restore(context: Context, item: str | None, gateway: str | None, dry_run: bool) -> None:
    """Read lessons back from a bundle (the last one), and add those that are missing."""
    from darwin_memo.optional.anchor.check import restore

    result = restore(context.store, _get_passphrase, item, gateway=gateway, dry_run=dry_run)
    restored = set(result.restored)
    lines = []
    for lesson in result.lessons:
        mark = "+" if lesson.id in restored else " "
        lines.append(f"{mark} {short(lesson.id)}  {one_line(lesson.text, 90)}")
    verb = "Would restore" if dry_run else "Restored"
    lost = f"{len(result.forgotten)} forgotten, {len(result.unreadable)} without a key that opens them"
    context.report(result, *lines, f"{verb} {len(restored)} of {count(len(result.lessons), 'lesson')}; {lost}.")


@click.group()
def adapter() -> None:
    """Put the lessons into a local model's weights, as a LoRA adapter."""


@command("train", adapter)
@click.option("--model", metavar="NAME", help="Its name on the Hugging Face hub, or its folder. Needed the first time.")
@click.option(
    "--epochs", type=click.IntRange(min=1), default=DEFAULT_MAX_EPOCHS, show_default=True, help="Stop after so many."
)
@click.option("--rank", type=click.IntRange(1, 1024), help="The adapter's size. The default is the last one's, or 8.")
@click.option(
    "--learning-rate", type=click.FloatRange(0, 1, min_open=True), help="The default is the last one's, or 0.001."
)
@click.option("--fresh", is_flag=True, help="Start from the base model, which sheds removed lessons.")
@click.option("--replay/--no-replay", default=True, help="Without replay, only new and edited lessons are practised.")
@click.option("--force", is_flag=True, help="Replace the last adapter even if recall fell.")
def _train(context: Context, **options: Any) -> None:
    """Teach the active lessons to the model. Run it again to resume, or to catch up with the store."""
    result = train(context.store, Options(**options))
    score = f"{result.recalled} of {count(result.total, 'lesson')}"
    device = f"{result.device}, resumed" if result.resumed else result.device
    effort = f"{count(result.epochs, 'epoch')} ({device})"
    outcomes = {
        "trained": f"Cycle {result.cycle} recalls {score} after {effort}.",
        "unchanged": f"There was nothing new to learn. The adapter recalls {score}.",
        "rolled back": f"Rolled back: the new adapter recalled {score} after {effort}.",
    }
    lines: list[str | None] = [outcomes[result.result], _id_list("Not recalled", result.missed)]
    lines.append(_id_list("Of those, the last adapter recalls", result.lost))
    rolled_back = result.result == "rolled back"
    if rolled_back and result.epochs >= options["epochs"]:
        lines.append("Repeat the same command with more --epochs to go on, or with --force to take it as it is.")
    elif rolled_back:
        lines.append("Repeat the same command with --force to take it as it is.")
    if result.folder and rolled_back:
        lines.append(f"The last adapter stays in {result.folder}")
    elif result.folder:
        lines.append(f"The adapter is in {result.folder}")
    context.report(result, *lines)
    if rolled_back:
        sys.exit(REFUSED)


@command("recall", adapter)
@click.argument("lesson", metavar="ID")
def _recall(context: Context, lesson: str) -> None:
    """Generate a lesson from its key. Prints it only if it is exactly what was taught."""
    result = recall(context.store, lesson)
    if result.reason and not context.as_json:
        context.notice(result.reason)
    context.report(result, result.text)


@command("verify", adapter)
def _verify_adapter(context: Context) -> None:
    """Generate every lesson, and say how far the adapter lags behind the store. Exits with 1 if one is missed."""
    result = verify_adapter(context.store)
    lag = result.lag
    lag_lines = (_id_list("New", lag.added), _id_list("Edited", lag.edited), _id_list("Removed", lag.removed))
    state = "It is level with the store."
    if any(lag_lines):
        state = "It lags behind the store. Run `darwin-memo adapter train`."
    score = f"Recalled {result.recalled} of {count(result.total, 'lesson')}."
    origin = f"Cycle {result.cycle}, trained on {result.trained[:10]} for {result.model}, in {result.folder}"
    context.report(result, score, _id_list("Not recalled", result.missed), origin, state, *lag_lines)
    if result.missed:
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


def _id_list(title: str, lessons: list[str]) -> str | None:
    """A line that names the first few lessons, or None if there are none."""
    if not lessons:
        return None
    ids = short_ids(lessons[:_MAX_IDS])
    if len(lessons) > _MAX_IDS:
        ids += f" and {len(lessons) - _MAX_IDS} more"
    return f"{title}: {ids}."
