"""The brief, with who is next in line for it and who is next to go."""

from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.agents.briefing import Brief, brief_in
from darwin_memo.agents.clients import CLIENTS
from darwin_memo.ledger.room import going, has_run_out
from darwin_memo.lessons.prompt import remarks
from darwin_memo.serving.brief import room_in_brief
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_LISTED = 3


class InLine(Struct, frozen=True):
    id: str
    text: str
    tokens: int


class BriefView(Brief, frozen=True, kw_only=True):
    """`remarks` are the lines below each lesson's text, by its id. `next_in` are the first that had no room.

    So many have `run_out`, and stay only while there is room. `next_out` are the first of them to go.
    """

    remarks: dict[str, list[str]]
    next_in: list[InLine]
    run_out: int
    next_out: list[InLine]
    clients: list[str]


def brief_view(store: Store, tx: Transaction, client: str | None = None) -> BriefView:
    brief, room = brief_in(store, tx, client), room_in_brief(tx)
    active = [account for _, account in tx.lessons() if account.status == "active"]
    empty = {account.id for account in active if has_run_out(account)}
    spare = going(active, empty, tx.state.totals, room._replace(tokens=0))

    def in_line(lessons: list[str]) -> list[InLine]:
        return [InLine(lesson, room.lesson(lesson).text, room.size(lesson)) for lesson in lessons[:_LISTED]]

    return BriefView(
        **asdict(brief),
        remarks={lesson.id: remarks(lesson) for lesson in brief.lessons},
        next_in=in_line(brief.waiting),
        run_out=len(spare),
        next_out=in_line(spare),
        clients=list(CLIENTS),
    )
