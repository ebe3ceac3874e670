"""What each task cost in tokens and in evaluation, as far as its records say."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from darwin_memo.ledger.records import Consultation, Seconds, Settlement, Ticket
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import events_of
from darwin_memo.trials.dossiers import Dossier

Servings = list[Ticket | Consultation]
Recent = Callable[[str], bool]
# What the MCP server lists, which every request of a connected agent carries. A test holds it to the real listing.
TOOL_TOKENS = 440


class Cost(Struct, kw_only=True):
    """`task` is a settlement's id, or else a ticket's.

    It is `uncounted` if a record of what it was served has no tokens, and `untimed` if its verdict has no seconds.
    """

    task: str
    name: str
    at: str
    tokens: int = 0
    uncounted: bool = False
    seconds: Seconds | None = None
    untimed: bool = False


def servings(tx: Transaction, tickets: Iterable[TicketState]) -> Servings:
    return [each for each in events_of(tx, list(tickets)) if isinstance(each, Ticket | Consultation)]


def cost_of(tx: Transaction, task: Dossier, recent: Recent = lambda moment: True) -> Cost:
    """Of its records that are `recent`. Without any, `at` is empty."""
    served = [serving for serving in servings(tx, task.tickets) if recent(serving.at)]
    times = [(at, seconds) for at, seconds in _times(task) if recent(at)]
    timed = [seconds for _, seconds in times if seconds]
    return Cost(
        task=task.id,
        name=task.name,
        at=max([serving.at for serving in served] + [at for at, _ in times], default=""),
        tokens=sum(serving.tokens or 0 for serving in served),
        uncounted=any(serving.served and serving.tokens is None for serving in served),
        seconds=Seconds(sum(took.ci for took in timed), sum(took.local for took in timed)) if timed else None,
        untimed=bool(times) and times[-1][1] is None,
    )


def costs(tx: Transaction, tasks: Iterable[Dossier], recent: Recent) -> list[Cost]:
    """Of the tasks that have `recent` records, newest first."""
    found = (cost_of(tx, task, recent) for task in tasks)
    return sorted((cost for cost in found if cost.at), key=lambda cost: (cost.at, cost.task), reverse=True)


def _times(task: Dossier) -> Iterator[tuple[str, Seconds | None]]:
    """When each verdict came, and the time that it added. Its own seconds hold the attempts before it too."""
    counted = Seconds()
    for verdict in task.verdicts:
        added = None
        if verdict.seconds:
            added = Seconds(max(0, verdict.seconds.ci - counted.ci), max(0, verdict.seconds.local - counted.local))
            counted = Seconds(counted.ci + added.ci, counted.local + added.local)
        is_waiver = isinstance(verdict, Settlement) and verdict.amends
        if not is_waiver or added not in (None, Seconds()):
            yield verdict.at, added
