"""Checks what the store holds, and what git makes of it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from darwin_memo.base.text import days_ago
from darwin_memo.github.api import SWEEP_PATH
from darwin_memo.ledger.reasons import count, day, some
from darwin_memo.ledger.records import NEWEST_FORMAT, Abstention, Decision, Lesson, Settlement, short
from darwin_memo.ledger.state import Account, TicketState
from darwin_memo.lessons.draft import screen
from darwin_memo.optional.anchor.receipts import standing
from darwin_memo.setup.doctor import Finding
from darwin_memo.store import codec, commits
from darwin_memo.store.config import newer_notice
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tick.due import due_days

# JOINED contents:
# Checks what the store holds, and what git makes of it.


def check_records(store: Store, tx: Transaction) -> Iterator[Finding]:
    for path, fault in tx.faults().items():
        name = f"{store.root.name}/{path}"
        remedy = f"Mend it, or run `git restore {name}`. Until then, ticks remove and merge nothing."
        yield Finding("store", "problem", f"{name} is skipped: {fault}.", remedy)
    if back := tx.resurrected():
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


# JOINED learning:
# Explains a store that is not learning, by following tickets from the query to the settlement.

# Fewer in a row can be chance.
_PATTERN = 3
_GREEN_TASKS = 5
# A sweep on a protected branch proposes once a week.
_SWEEP_DAYS = 9
_RECENT = 50


def check_learning(store: Store, tx: Transaction) -> Iterator[Finding]:
    if store.git.commit("HEAD") is None:
        return
    settlements = list(tx.every(Settlement))
    last = settlements[-1].seq if settlements else -1
    tickets = sorted(tx.state.tickets.values(), key=lambda ticket: ticket.seq)
    unsettled = [ticket for ticket in tickets if ticket.status in ("pending", "expired")][-_RECENT:]
    paths = [codec.event_path(ticket.id, ticket.opened) for ticket in unsettled]
    committed = {
        codec.id_of(path) for path, held in zip(paths, commits.contents(store, "HEAD", paths), strict=True) if held
    }
    behind = [
        ticket for ticket in unsettled if ticket.id not in committed and _worked_since(store, ticket, *_mine(store))
    ]
    waiting = [ticket for ticket in unsettled if ticket.id in committed and ticket.seq > last and not ticket.abstention]
    findings = [
        *_never_committed(store, behind),
        *_never_settled(store, [ticket for ticket in waiting if _worked_since(store, ticket)]),
        *_abstaining([each for each in tx.every(Abstention) if each.seq > last], tx, bool(settlements)),
        *_only_green(tx, settlements),
        *_never_ticked(store, tx),
    ]
    if not tickets:
        remedy = "Add or import lessons, and connect your agent with `darwin-memo connect CLIENT`."
        findings.append(Finding("learning", "advice", "No query has opened a ticket yet.", remedy))
    state = f"{count(len(settlements), 'task')} settled, and {count(len(tx.pending()), 'ticket')} pending."
    yield from findings or [Finding("learning", "ok", state)]


def _worked_since(store: Store, ticket: TicketState, *only: str) -> bool:
    span = f"{ticket.binding.commit}..HEAD"
    return bool(store.git.ask("rev-list", "-1", *only, span, "--", ":/", f":(exclude){store.root.name}"))


def _mine(store: Store) -> tuple[str, ...]:
    """Pulling teammates' commits leaves no ticket behind."""
    address = (store.git.ask("var", "GIT_AUTHOR_IDENT") or "").partition("<")[2].partition(">")[0]
    return "--no-merges", "--fixed-strings", f"--author={address}"


def _names(tickets: Sequence[TicketState]) -> str:
    return f"{count(len(tickets), 'ticket')} ({some([short(ticket.id) for ticket in tickets])})"


def _never_committed(store: Store, tickets: Sequence[TicketState]) -> Iterator[Finding]:
    if tickets:
        remedy = f"Run `git add {store.root.name}` with the work. `darwin-memo hook install` does that on each commit."
        message = (
            f"Work was committed without {_names(tickets)}, and CI cannot settle a ticket that was never committed."
        )
        yield Finding("learning", "problem", message, remedy)


def _never_settled(store: Store, tickets: Sequence[TicketState]) -> Iterator[Finding]:
    swept = (store.git.top / SWEEP_PATH).exists()
    late = [each for each in tickets if not swept or each.status == "expired" or each.opened < days_ago(_SWEEP_DAYS)]
    if late:
        remedy = (
            "Pull. Then see whether both workflows run under Actions, and merge the sweep's pull request if it has one."
            if swept
            else "Run `darwin-memo task evaluate` after each task, or `darwin-memo init --profile github-pytest`."
        )
        serious = swept or len(late) >= _PATTERN or any(ticket.status == "expired" for ticket in late)
        yield Finding(
            "learning", "problem" if serious else "advice", f"Committed and never settled: {_names(late)}.", remedy
        )


def _abstaining(abstentions: Sequence[Abstention], tx: Transaction, ever_settled: bool) -> Iterator[Finding]:
    """`abstentions` are those since the last settlement."""
    tickets = (tx.state.tickets.get(ticket) for each in abstentions for ticket in each.tickets)
    if any(ticket and ticket.status != "abandoned" for ticket in tickets):
        reason = Counter(each.reason for each in abstentions).most_common(1)[0][0]
        since = "since the last settlement" if ever_settled else "so far"
        message = f"Every evaluation {since} has abstained ({len(abstentions)}). Most often: {reason}"
        remedy = "Run `darwin-memo task evaluate --no-settle --output DIR`, and read the logs in DIR."
        serious = not ever_settled or len(abstentions) >= _PATTERN
        yield Finding("learning", "problem" if serious else "advice", message, remedy)


def _only_green(tx: Transaction, settlements: Sequence[Settlement]) -> Iterator[Finding]:
    moved = any(entry.change for each in settlements for entry in each.entries)
    if (
        len(settlements) >= _GREEN_TASKS
        and not moved
        and not any(each.broke.count or each.fixed.count for each in settlements)
    ):
        message = (
            f"All {len(settlements)} settled tasks were green before and after. "
            "Lessons rest by being used, but nothing tells a helpful one from an idle one."
        )
        remedy = "Push first attempts, so that their regressions are seen"
        if not tx.config.economy.credit_reproductions:
            remedy += ", and set economy.credit_reproductions to pay for new tests that fail on the base"
        yield Finding("learning", "advice", message, f"{remedy}.")


def _never_ticked(store: Store, tx: Transaction) -> Iterator[Finding]:
    if (due := len(due_days(store, tx))) > _SWEEP_DAYS:
        message = f"{due} ticks are due, so no upkeep is charged and nothing is removed."
        yield Finding("learning", "advice", message, "Pull the sweep's commits, or run `darwin-memo tick --if-due`.")
