"""The state that the records fold into: an account for each lesson, the tickets, and the totals."""

from collections.abc import Iterable, Iterator, MutableMapping
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from darwin_memo.ledger.records import Binding, Citation, Fate, Kind, Lesson, Mirror, Settlement, Sight, Standing

Status = Literal["active", "held", "removed", "merged", "superseded"]
TicketStatus = Literal["pending", "settled", "abandoned", "expired"]


class CheckRecord(Struct, frozen=True, kw_only=True):
    """What became of a lesson's check in accepted changes. `kept` are those that needed no catch and had no finding.

    One that `reminds` was overruled too often to make findings.
    """

    kept: int = 0
    caught: int = 0
    overruled: int = 0
    last_caught: str | None = None
    last_overruled: str | None = None
    # Since a person last edited, confirmed or restored it: whether each of its last findings was caught or overruled,
    # and whether each of the last changes that had to choose did as the lesson says.
    recent_fates: tuple[Fate, ...] = ()
    heeded: tuple[bool, ...] = ()
    reminds: bool = False

    @property
    def applied(self) -> int:
        return self.kept + self.caught + self.overruled


class Conduct(Struct, frozen=True, kw_only=True):
    """How a lesson has done since a person last edited, confirmed or restored it.

    Its `tasks`, and those that `broke` tests, count by its share. `overruled` counts such tasks, less its catches.
    """

    tasks: float = 0.0
    broke: float = 0.0
    overruled: int = 0
    refuted: bool = False

    @property
    def is_overruled(self) -> bool:
        return self.overruled > 1


class Account(Struct, frozen=True, kw_only=True):
    """A lesson's balance and record. `energy` is as of tick `charged`; `economy.accrue` brings it up to date."""

    id: str
    kind: Kind
    status: Status
    energy: float
    # The id by which a tick enrols it for upkeep: its own, or that of the batch in which it was imported.
    cohort: str
    charged: int
    created: str
    changed: str
    rest_until: int = 0
    pinned: bool = False
    removed_by: Literal["tick", "remove", "reject", "overruled", "checks", "file", "undo", "agent"] | None = None
    replaces: str | None = None
    successor: str | None = None
    # Its earlier versions, and the lessons that were ever merged into it.
    former_ids: tuple[str, ...] = ()
    kept_apart: bool = False
    last_seen: str | None = None
    last_rested: str | None = None
    confirmed: str | None = None
    # A person wrote this version or decided for it, which approves its check.
    vouched: bool = False
    checks: CheckRecord = CheckRecord()
    conduct: Conduct = Conduct()
    tasks: int = 0
    paid: int = 0
    broke: int = 0
    blamed: int = 0
    last_break: str | None = None
    standings: dict[Standing, int] = {}
    # Its last standings, since a person last edited, confirmed or restored it.
    recent: tuple[Standing, ...] = ()
    overruled_running: int = 0
    last_finding: str | None = None
    # How many other writers came upon the same thing, and had their lesson merged into this one.
    rediscovered: int = 0
    # How many of those its own merge added to the survivor.
    rediscovered_in_merge: int = 0
    refuted: int = 0
    disputed: int = 0
    # A version from another branch that this one replaced without its writer having seen it.
    overwrote: str | None = None
    rule: Mirror | None = None
    # The lessons that it contradicts.
    conflicts: tuple[str, ...] = ()
    # The contradicting lessons and missing files that a person knew of when confirming it.
    excused: tuple[str, ...] = ()
    # The lessons beside which a person chose to keep it.
    apart: tuple[str, ...] = ()
    # Why its text had to wait for review.
    held: str | None = None

    @property
    def is_removable(self) -> bool:
        return self.status == "active" and not self.pinned

    @property
    def can_return_with_rule(self) -> bool:
        """Whether it was removed without a person deciding against it, so that its rule file can bring it back."""
        if self.removed_by in ("tick", "overruled"):
            return not self.conduct.refuted
        return self.removed_by in ("file", "undo")

    @property
    def makes_findings(self) -> bool:
        """Whether its check is approved and not overruled too often. Otherwise it only reminds."""
        return self.vouched and not self.checks.reminds


class LessonWithPast(Lesson, frozen=True, kw_only=True):
    """A lesson with the ids that it has had, since an excuse may name any of them. It is never stored."""

    former_ids: tuple[str, ...]


class TicketState(Struct, frozen=True, kw_only=True):
    """A ticket as it is now. `ranks` holds each lesson's best rank in any query, and `records` its events' ids."""

    id: str
    status: TicketStatus
    repository: str
    task: str
    caller: str
    binding: Binding
    opened: str
    seq: int
    ranks: dict[str, int]
    records: tuple[str, ...]
    applied: tuple[str, ...] | None = None
    ignored: tuple[str, ...] = ()
    unrelated: tuple[str, ...] = ()
    sights: dict[str, tuple[Sight, ...]] = {}
    abstention: str | None = None
    settlement: str | None = None
    withheld: tuple[str, ...] = ()
    briefed: tuple[str, ...] = ()


class Period(Struct, frozen=True):
    """The rates in force from tick `first` until the next period."""

    first: int
    cap: float
    upkeep: dict[Kind, float]


class Totals(Struct, frozen=True, kw_only=True):
    tick: int = 0
    tick_id: str = ""
    tick_at: str = ""
    periods: tuple[Period, ...] = ()
    tasks: int = 0
    broke: int = 0


class Step(Struct, frozen=True, kw_only=True):
    """One change to one lesson, and the record that caused it."""

    lesson: str
    record: str
    at: str
    tick: int
    cause: str
    change: float
    energy: float
    status: Status
    other: str | None = None
    first_tick: int | None = None


class State(Struct):
    """What the fold builds. A cold fold uses plain dictionaries; the cache puts lazily read tables in their place.

    `enrolled` maps a ticket or a cohort of lessons to the first tick that saw it, and `proposed` a proposal's keys
    to its lesson. `judged` maps an accepted change's key to the tick that counted it. `steps` is only appended to.
    """

    accounts: MutableMapping[str, Account] = field(default_factory=dict)
    tickets: MutableMapping[str, TicketState] = field(default_factory=dict)
    enrolled: MutableMapping[str, int] = field(default_factory=dict)
    book: MutableMapping[str, Totals] = field(default_factory=dict)
    cited: MutableMapping[str, Citation] = field(default_factory=dict)
    proposed: MutableMapping[str, str] = field(default_factory=dict)
    judged: MutableMapping[str, str] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)

    @property
    def totals(self) -> Totals:
        return self.book.get("totals") or Totals()

    @totals.setter
    def totals(self, totals: Totals) -> None:
        self.book["totals"] = totals

    def follow(self, lesson: str, *, merges: bool = True) -> Account | None:
        """The account that stands for a lesson now: its newest version and, if asked, what that merged into."""
        account = self.accounts.get(lesson)
        while account and account.successor and (merges or account.status == "superseded"):
            account = self.accounts[account.successor]
        return account

    def accounts_of(self, lessons: Iterable[str]) -> Iterator[Account]:
        """The accounts of these very versions, without those that are unknown."""
        for lesson in lessons:
            if account := self.accounts.get(lesson):
                yield account

    def displaced_by(self, version: Account) -> Account | None:
        """The lesson whose place a held or rejected version would take if it were approved."""
        if not version.replaces or version.status not in ("held", "removed"):
            return None
        old = self.follow(version.replaces, merges=False)
        return old if old and old.id != version.id else None

    def citation(self, lesson: str) -> Citation:
        """What has become of a lesson's files. It is empty if no tick has found any moved or gone."""
        return self.cited.get(lesson) or Citation(lesson)

    def tickets_of(self, settlement: Settlement) -> list[TicketState]:
        """Those of the settlement's tickets that the store has."""
        return [self.tickets[ticket] for ticket in settlement.tickets if ticket in self.tickets]

    def paths(self, lesson: str, written: tuple[str, ...]) -> tuple[str, ...]:
        """A lesson's paths, after the renames that ticks have seen."""
        citation = self.cited.get(lesson) if written else None
        if citation is None:
            return written
        renamed = [citation.moved.get(path, path) for path in written]
        return tuple(dict.fromkeys(renamed))

    def with_current_paths(self, lesson: Lesson) -> Lesson:
        """A copy of the lesson whose paths have today's names."""
        return replace(lesson, paths=self.paths(lesson.id, lesson.paths))

    def for_checking(self, lesson: Lesson) -> LessonWithPast:
        """A copy of the lesson to judge a change by: with today's paths, and the ids that still lead to it."""
        former_ids = []
        for former_id in self.accounts[lesson.id].former_ids:
            current = self.follow(former_id)
            if current and current.id == lesson.id:  # A merge can be undone.
                former_ids.append(former_id)
        return LessonWithPast(**asdict(self.with_current_paths(lesson)), former_ids=tuple(former_ids))
