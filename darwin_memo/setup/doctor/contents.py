"""Checks what the store holds, what git makes of it, and whether it is learning."""

from collections import Counter
from collections.abc import Iterator, Sequence

from darwin_memo.base.text import days_ago
from darwin_memo.github.api import SWEEP_WORKFLOW_PATH
from darwin_memo.ledger.records import NEWEST_FORMAT, Abstention, Decision, Lesson, Settlement, short
from darwin_memo.ledger.state import Account, TicketState
from darwin_memo.ledger.wording import count, day, first_few
from darwin_memo.lessons.draft import screen_lesson
from darwin_memo.setup.doctor import Finding
from darwin_memo.store import codec, commits
from darwin_memo.store.config import newer_notice
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tick.due import due_days

# Fewer in a row can be chance.
_MIN_SERIOUS = 3
_MIN_GREEN_TASKS = 5
# A sweep on a protected branch proposes once a week.
_SWEEP_DAYS = 9
_MAX_UNSETTLED_TICKETS = 50


def check_records(store: Store, tx: Transaction) -> Iterator[Finding]:
    for path, fault in tx.faults().items():
        name = f"{store.root.name}/{path}"
        remedy = f"Mend it, or run `git restore {name}`. Until then, ticks remove and merge nothing."
        yield Finding("store", "problem", f"{name} is skipped: {fault}.", remedy)
    resurrected = [short(lesson) for lesson in tx.resurrected()]
    if resurrected:
        message = f"A merge brought back the text of the forgotten {first_few(resurrected)}."
        yield Finding("store", "problem", message, "Run `darwin-memo tick`, which erases it again.")
    if newer := tx.newer():
        until = "ticks and settlements wait" if tx.format() > NEWEST_FORMAT else "they are passed over"
        yield Finding("store", "advice", newer_notice(store.root.name, newer), f"Until then, {until}.")
    elif not tx.faults():
        yield Finding("store", "ok", f"{count(sum(1 for _ in tx.bodies()), 'record')}, all readable.")
    yield from _check_anchored(store, tx)


def _check_anchored(store: Store, tx: Transaction) -> Iterator[Finding]:
    """Compare the records with the store's own receipts. Only `anchor verify` asks the chain."""

    from darwin_memo.optional.anchor.receipts import last_anchor_of

    last = last_anchor_of(tx)
    if last is None:
        return
    remedy = (
        f"See who did it with `git log -p -- {store.root.name}`, and restore it. "
        "If it was meant, run `darwin-memo anchor --accept-changes`."
    )
    anchor = f"the anchor of {day(last.at)}"
    for change, records in (("altered", last.since.altered), ("dropped", last.since.dropped)):
        if records:
            verb = "were" if len(records) > 1 else "was"
            message = f"{count(len(records), 'record')} {verb} {change} after {anchor}: {first_few(records)}."
            yield Finding("anchor", "problem", message, remedy)
    if not (last.since.altered or last.since.dropped):
        yield Finding("anchor", "ok", f"No record was altered or dropped after {anchor}.")


def check_git(store: Store) -> Iterator[Finding]:
    name = store.root.name
    if tracked := store.git.names("ls-files", "--", f"{name}/local"):
        message = f"Git tracks {first_few(tracked)}. What is in local/ can hold prompts and notes."
        yield Finding("git", "problem", message, f"Run `git rm -r --cached {name}/local`, and commit.")
    sample_lesson = f"{name}/{codec.lesson_path('0' * 16)}"
    sample_event = f"{name}/{codec.event_path('0' * 16, '2000-01')}"
    if store.git.ask("check-ignore", "--no-index", sample_lesson, sample_event):
        remedy = f"Take out the rule that `git check-ignore -v {sample_event}` shows."
        yield Finding("git", "problem", "Git ignores the records, so no lesson or ticket is ever committed.", remedy)
    elif store.git.read(f"HEAD:./{name}/config.yaml") == [None]:
        yield Finding("git", "advice", "The store is not committed yet.", f"Run `git add {name}`, and commit.")
    elif new := store.git.names("ls-files", "--others", "--", f"{name}/lessons", f"{name}/events"):
        yield Finding("git", "ok", f"The store has {count(len(new), 'new record')}, to commit with your work.")
    elif not tracked:
        yield Finding("git", "ok", "The store is committed, and local/ is not.")


def unreviewed_lessons(tx: Transaction) -> list[tuple[Lesson, Account]]:
    """The lessons that are held, and those that are served without a person's approval or confirmation."""
    confirmed = {decision.lesson for decision in tx.every(Decision) if decision.action == "confirm"}
    unreviewed = []
    for lesson, account in tx.lessons():
        is_reviewed = account.held or lesson.id in confirmed or (lesson.amended and account.vouched)
        if account.status == "held" or (account.status == "active" and not is_reviewed):
            unreviewed.append((lesson, account))
    return unreviewed


def check_review(lessons: Sequence[tuple[Lesson, Account]]) -> Iterator[Finding]:
    """Screen the served lessons, since a file that was written or edited by hand has not been. Count the held ones."""
    held = 0
    for lesson, account in lessons:
        if account.status == "held":
            held += 1
            continue
        reason = screen_lesson(lesson)
        if not reason and lesson.origin == "external":
            reason = "it came from an external origin unreviewed"
        if reason:
            remedy = f"Read it with `darwin-memo why {short(lesson.id)}`, then `remove` or `confirm` it."
            yield Finding("review", "problem", f"Lesson {short(lesson.id)} is served, and {reason}.", remedy)
    if held:
        message = f"{count(held, 'lesson')} held, and not served until a person decides."
        yield Finding("review", "advice", message, "Run `darwin-memo review`.")


def check_learning(store: Store, tx: Transaction) -> Iterator[Finding]:
    """Explain a store that is not learning, by following tickets from the query to the settlement."""
    if store.git.commit("HEAD") is None:
        return
    settlements = list(tx.every(Settlement))
    last_settled = settlements[-1].seq if settlements else -1
    left_behind, waiting = _stuck_tickets(store, tx, last_settled)
    abstentions = [abstention for abstention in tx.every(Abstention) if abstention.seq > last_settled]
    findings = [
        *_never_committed(store, left_behind),
        *_never_settled(store, waiting),
        *_abstaining(abstentions, tx, bool(settlements)),
        *_only_green(tx, settlements),
        *_never_ticked(store, tx),
    ]
    if not tx.state.accounts:
        remedy = "Run `darwin-memo learn`, `import` or `add`."
        findings.append(Finding("learning", "advice", "The store has no lessons yet.", remedy))
    summary = f"{count(len(settlements), 'task')} settled, and {count(len(tx.pending()), 'ticket')} pending."
    yield from findings or [Finding("learning", "ok", summary)]


def _stuck_tickets(store: Store, tx: Transaction, last_settled: int) -> tuple[list[TicketState], list[TicketState]]:
    """Of the recent unsettled tickets that work has followed, those never committed, and those that still wait."""
    tickets = sorted(tx.state.tickets.values(), key=lambda ticket: ticket.seq)
    unsettled = [ticket for ticket in tickets if ticket.status in ("pending", "expired")][-_MAX_UNSETTLED_TICKETS:]
    paths = [codec.event_path(ticket.id, ticket.opened) for ticket in unsettled]
    left_behind = []
    waiting = []
    for ticket, committed in zip(unsettled, commits.contents(store, "HEAD", paths), strict=True):
        if not committed and _worked_since(store, ticket, *_own_commits_filter(store)):
            left_behind.append(ticket)
        elif committed and ticket.seq > last_settled and not ticket.abstention and _worked_since(store, ticket):
            waiting.append(ticket)
    return left_behind, waiting


def _worked_since(store: Store, ticket: TicketState, *filters: str) -> bool:
    span = f"{ticket.binding.commit}..HEAD"
    return bool(store.git.ask("rev-list", "-1", *filters, span, "--", ":/", f":(exclude){store.root.name}"))


def _own_commits_filter(store: Store) -> tuple[str, ...]:
    """Git's options for this person's commits alone, since pulling teammates' commits leaves no ticket behind."""
    address = (store.git.ask("var", "GIT_AUTHOR_IDENT") or "").partition("<")[2].partition(">")[0]
    return "--no-merges", "--fixed-strings", f"--author={address}"


def _names(tickets: Sequence[TicketState]) -> str:
    return f"{count(len(tickets), 'ticket')} ({first_few([short(ticket.id) for ticket in tickets])})"


def _never_committed(store: Store, tickets: Sequence[TicketState]) -> Iterator[Finding]:
    if tickets:
        remedy = f"Run `git add {store.root.name}` with the work. `darwin-memo hook install` does that on each commit."
        message = (
            f"Work was committed without {_names(tickets)}, and CI cannot settle a ticket that was never committed."
        )
        yield Finding("learning", "problem", message, remedy)


def _never_settled(store: Store, tickets: Sequence[TicketState]) -> Iterator[Finding]:
    if (store.git.top / SWEEP_WORKFLOW_PATH).exists():
        late = [ticket for ticket in tickets if ticket.status == "expired" or ticket.opened < days_ago(_SWEEP_DAYS)]
        is_serious = True
        remedy = (
            "Pull. Then see whether both workflows run under Actions, and merge the sweep's pull request if it has one."
        )
    else:
        late = list(tickets)
        is_serious = len(late) >= _MIN_SERIOUS or any(ticket.status == "expired" for ticket in late)
        remedy = "Run `darwin-memo task evaluate` after each task, or `darwin-memo init --profile github-pytest`."
    if late:
        message = f"Committed and never settled: {_names(late)}."
        yield Finding("learning", "problem" if is_serious else "advice", message, remedy)


def _abstaining(abstentions: Sequence[Abstention], tx: Transaction, ever_settled: bool) -> Iterator[Finding]:
    """Report the abstentions since the last settlement, unless all of their tickets were abandoned."""
    tickets = []
    for abstention in abstentions:
        tickets += [tx.state.tickets.get(ticket) for ticket in abstention.tickets]
    if any(ticket and ticket.status != "abandoned" for ticket in tickets):
        reason = Counter(abstention.reason for abstention in abstentions).most_common(1)[0][0]
        since = "since the last settlement" if ever_settled else "so far"
        message = f"Every evaluation {since} has abstained ({len(abstentions)}). Most often: {reason}"
        remedy = "Run `darwin-memo task evaluate --no-settle --output DIR`, and read the logs in DIR."
        is_serious = not ever_settled or len(abstentions) >= _MIN_SERIOUS
        yield Finding("learning", "problem" if is_serious else "advice", message, remedy)


def _only_green(tx: Transaction, settlements: Sequence[Settlement]) -> Iterator[Finding]:
    if len(settlements) < _MIN_GREEN_TASKS:
        return
    for settlement in settlements:
        if settlement.broke.count or settlement.fixed.count or any(entry.change for entry in settlement.entries):
            return
    message = (
        f"All {len(settlements)} settled tasks were green before and after. "
        "Lessons rest by being used, but nothing tells a helpful one from an idle one."
    )
    remedy = "Push first attempts, so that their regressions are seen"
    if not tx.config.economy.credit_reproductions:
        remedy += ", and set economy.credit_reproductions to pay for new tests that fail on the base"
    yield Finding("learning", "advice", message, f"{remedy}.")


def _never_ticked(store: Store, tx: Transaction) -> Iterator[Finding]:
    due = len(due_days(store, tx))
    if due > _SWEEP_DAYS:
        message = f"{due} ticks are due, so no upkeep is charged and nothing is removed."
        yield Finding("learning", "advice", message, "Pull the sweep's commits, or run `darwin-memo tick --if-due`.")
