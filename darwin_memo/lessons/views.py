"""Lessons and tickets as every interface shows them."""

from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.ledger import credit, reasons
from darwin_memo.ledger.economy import ticks_left
from darwin_memo.ledger.flags import Flag, flags, unapproved_flags
from darwin_memo.ledger.records import Abstention, Kind, Lesson, Origin, Standing, cues_of
from darwin_memo.ledger.room import Hold, awaited_lessons, what_holds
from darwin_memo.ledger.state import Account, Status, TicketState, TicketStatus
from darwin_memo.lessons.lineage import is_rule
from darwin_memo.store.transaction import Transaction


class CheckView(Struct, frozen=True):
    """In how many accepted changes a lesson's check `applied`, and whether it only `reminds` for being overruled."""

    applied: int = 0
    caught: int = 0
    overruled: int = 0
    reminds: bool = False


class LessonView(Struct, frozen=True, kw_only=True):
    """A lesson together with its account.

    `tasks` counts the settled tasks in which the lesson had a share, and `broke` those that broke tests.
    `moved` maps the files that it cites to their new names. A `draft` is on this machine only.
    `last_confirmed` is when it last earned rest in any way, and `confirmed` when a person last confirmed it.
    `unknown` holds a newer release's fields. `would_replace` is the lesson that approving or restoring it replaces.
    It is `vouched` if a person wrote, approved, confirmed or pinned it.
    After `ticks_left` its energy is gone, and `held_by` says what keeps it then.
    """

    id: str
    text: str
    when: str | None
    kind: Kind
    paths: tuple[str, ...]
    origin: Origin
    source: str | None
    status: Status
    energy: float
    pinned: bool
    reason: str
    ticks_left: int | None
    created: str
    last_seen: str | None
    last_confirmed: str | None
    tasks: int
    broke: int
    disputed: bool
    successor: str | None
    flags: list[Flag]
    on_code: tuple[str, ...] = ()
    on_command: tuple[str, ...] = ()
    on_error: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    needs_run: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    moved: dict[str, str] = {}
    derived: tuple[str, ...] = ()
    replaces: str | None = None
    would_replace: str | None = None
    draft: bool = False
    confirmed: str | None = None
    standings: dict[Standing, int] = {}
    last_finding: str | None = None
    vouched: bool = False
    held_by: Hold = "nothing"
    checks: CheckView = CheckView()
    rediscovered: int = 0
    unknown: dict[str, Any] = {}


class TicketView(Struct, frozen=True, kw_only=True):
    """`lessons` are in rank order, and `shares` are what they would take if the ticket settled alone."""

    id: str
    status: TicketStatus
    task: str
    base: str
    fingerprint: str
    paths: tuple[str, ...]
    tests: str | None
    opened: str
    lessons: tuple[str, ...]
    applied: tuple[str, ...] | None
    shares: dict[str, float]
    abstained: str | None
    settlement: str | None
    withheld: tuple[str, ...] = ()


class Viewer:
    """Makes the views of one transaction's lessons and tickets."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    @cached_property
    def _awaited(self) -> set[str]:
        """The ids of the lessons whose removal a pending ticket holds off."""
        return awaited_lessons(self._tx.pending(), self._tx.state)

    def lesson(self, identifier: str) -> LessonView:
        return self.view(self._tx.get(Lesson, identifier), self._tx.account(identifier))

    def view(self, lesson: Lesson, account: Account) -> LessonView:
        economy = self._tx.config.economy
        state = self._tx.state
        if account.energy > economy.cap:
            account = replace(account, energy=economy.cap)
        awaited = account.energy == 0 and lesson.id in self._awaited
        held_by = what_holds(lesson, account, state.totals, is_rule=is_rule(self._tx, lesson))
        left = ticks_left(account, economy)
        if left is not None and account.energy == 0 and held_by == "nothing":
            left = 1
        checks = account.checks
        passed_review = account.held is not None and account.status == "active"
        citation = state.cited.get(lesson.id)
        displaced = state.displaced_by(account)
        return LessonView(
            id=lesson.id,
            text=lesson.text,
            when=lesson.when,
            kind=lesson.kind,
            paths=state.paths(lesson.id, lesson.paths),
            origin=lesson.origin,
            source=lesson.source,
            status=account.status,
            energy=round(account.energy, 9),
            pinned=account.pinned,
            reason=reasons.explain_status(lesson, account, state.totals, economy, awaited, held_by),
            ticks_left=left,
            held_by=held_by,
            checks=CheckView(checks.applied, checks.caught, checks.overruled, checks.reminds),
            rediscovered=account.rediscovered,
            created=account.created,
            last_seen=account.last_seen,
            last_confirmed=account.last_rested,
            confirmed=account.confirmed,
            standings=account.standings,
            last_finding=account.last_finding,
            tasks=account.tasks,
            broke=account.broke,
            disputed=account.disputed > 0,
            successor=account.successor,
            flags=[*flags(account, state, economy), *unapproved_flags(lesson, account)],
            moved=citation.moved if citation else {},
            derived=lesson.derived or (),
            replaces=account.replaces,
            would_replace=displaced.id if displaced else None,
            vouched=account.vouched or account.pinned or lesson.origin == "user" or passed_review,
            unknown=lesson.unknown or {},
            evidence=lesson.evidence or (),
            **cues_of(lesson),
        )

    def ticket(self, ticket: TicketState) -> TicketView:
        tx = self._tx
        abstained = None
        if ticket.abstention:
            abstained = tx.get(Abstention, ticket.abstention).reason
        return TicketView(
            id=ticket.id,
            status=ticket.status,
            task=ticket.task,
            base=ticket.binding.commit,
            fingerprint=ticket.binding.fingerprint,
            paths=ticket.binding.paths,
            tests=ticket.binding.tests,
            opened=ticket.opened,
            lessons=tuple(sorted(ticket.ranks, key=lambda lesson_id: ticket.ranks[lesson_id])),
            applied=ticket.applied,
            shares=credit.shares([ticket], tx.state, tx.config.economy),
            abstained=abstained,
            settlement=ticket.settlement,
            withheld=ticket.withheld,
        )
