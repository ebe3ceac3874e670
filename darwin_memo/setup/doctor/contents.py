"""Checks what the store holds, and what git makes of it."""

from collections.abc import Iterator, Sequence

from darwin_memo.anchor.latest import standing
from darwin_memo.ledger.reasons import count, day, some
from darwin_memo.ledger.records import NEWEST_FORMAT, Decision, Lesson, short
from darwin_memo.ledger.state import Account
from darwin_memo.lessons.holding import screen
from darwin_memo.setup.doctor.finding import Finding
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.releases import newer_notice
from darwin_memo.store.transaction import Transaction


def check_records(store: Store, tx: Transaction) -> Iterator[Finding]:
    for path, fault in tx.faults().items():
        name = f"{store.root.name}/{path}"
        remedy = f"Mend it, or run `git restore {name}`. Until then, ticks remove and merge nothing."
        yield Finding("store", "problem", f"{name} is skipped: {fault}.", remedy)
    if back := tx.revenants():
        message = f"A merge brought back the text of the forgotten {some(list(map(short, back)))}."
        yield Finding("store", "problem", message, "Run `darwin-memo tick`, which erases it again.")
    if newer := tx.newer():
        until = "ticks and settlements wait" if tx.format() > NEWEST_FORMAT else "they are passed over"
        yield Finding("store", "advice", newer_notice(store.root.name, newer), f"Until then, {until}.")
    elif not tx.faults():
        yield Finding("store", "ok", f"{count(sum(1 for _ in tx.bodies()), 'record')}, all readable.")
    yield from _check_anchored(store, tx)


def _check_anchored(store: Store, tx: Transaction) -> Iterator[Finding]:
    """By the store's own receipts. Only `anchor verify` asks the chain."""
    if (last := standing(tx)) is None:
        return
    remedy = (
        f"See who did it with `git log -p -- {store.root.name}`, and restore it. "
        "If it was meant, run `darwin-memo anchor --accept-changes`."
    )
    anchored = f"the anchor of {day(last.at)}"
    for verb, records in (("altered", last.since.altered), ("dropped", last.since.dropped)):
        if records:
            were = f"{count(len(records), 'record')} {'were' if records[1:] else 'was'}"
            yield Finding("anchor", "problem", f"{were} {verb} after {anchored}: {some(records)}.", remedy)
    if not (last.since.altered or last.since.dropped):
        yield Finding("anchor", "ok", f"No record was altered or dropped after {anchored}.")


def check_git(store: Store) -> Iterator[Finding]:
    git, name = store.git, store.root.name
    if tracked := git.names("ls-files", "--", f"{name}/local"):
        message = f"Git tracks {some(tracked)}. What is in local/ can hold prompts and notes."
        yield Finding("git", "problem", message, f"Run `git rm -r --cached {name}/local`, and commit.")
    samples = (codec.lesson_path("0" * 16), codec.event_path("0" * 16, "2000-01"))
    if git.ask("check-ignore", "--no-index", *(f"{name}/{path}" for path in samples)):
        remedy = f"Take out the rule that `git check-ignore -v {name}/{samples[1]}` shows."
        yield Finding("git", "problem", "Git ignores the records, so no lesson or ticket is ever committed.", remedy)
    elif git.read(f"HEAD:./{name}/config.yaml") == [None]:
        yield Finding("git", "advice", "The store is not committed yet.", f"Run `git add {name}`, and commit.")
    elif new := git.names("ls-files", "--others", "--", f"{name}/lessons", f"{name}/events"):
        waiting = f"The store has {count(len(new), 'new record')}, to commit with your work."
        yield Finding("git", "ok", waiting)
    elif not tracked:
        yield Finding("git", "ok", "The store is committed, and local/ is not.")


def unvouched(tx: Transaction) -> list[tuple[Lesson, Account]]:
    """The lessons that are held, and those that are served without a person's approval or confirmation."""
    confirmed = {each.lesson for each in tx.every(Decision) if each.action == "confirm"}
    confirmed |= {lesson.id for lesson, account in tx.lessons() if lesson.amended and account.vouched}
    return [
        (lesson, account)
        for lesson, account in tx.lessons()
        if account.status == "held" or (account.status == "active" and not account.held and lesson.id not in confirmed)
    ]


def check_review(lessons: Sequence[tuple[Lesson, Account]]) -> Iterator[Finding]:
    """A file that was written or edited by hand has passed no screening."""
    held = 0
    for lesson, account in lessons:
        held += account.status == "held"
        external = "it came from an external origin unreviewed" if lesson.origin == "external" else None
        if account.status == "active" and (why := screen(lesson) or external):
            name = short(lesson.id)
            remedy = f"Read it with `darwin-memo why {name}`, then `remove` or `confirm` it."
            yield Finding("review", "problem", f"Lesson {name} is served, and {why}.", remedy)
    if held:
        message = f"{count(held, 'lesson')} held, and not served until a person decides."
        yield Finding("review", "advice", message, "Run `darwin-memo review`.")
