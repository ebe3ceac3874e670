"""Lessons as rows of a list, and one lesson in full."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.cues.names import quoted
from darwin_memo.ledger.plan_tick import awaiting
from darwin_memo.ledger.records import Decision, Kind, Origin
from darwin_memo.ledger.room import going
from darwin_memo.ledger.state import Status, Step
from darwin_memo.ledger.upkeep import ticks_left
from darwin_memo.lessons.inspect import Why, why_in
from darwin_memo.lessons.mentions import Mention as Mention
from darwin_memo.lessons.mentions import mention as mention
from darwin_memo.lessons.mentions import mentioned
from darwin_memo.lessons.review import open_drafts, view_draft
from darwin_memo.lessons.undo import undoable
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.serving.brief import room_in_brief
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

Need = Literal[
    "held",
    "proposed",
    "contradicts",
    "disputed",
    "stale",
    "overwrote",
    "empty",
    "starving",
    "unrelated",
    "overruled",
    "unapproved",
]
Sort = Literal["energy", "ticks_left", "tasks", "broke", "created", "changed"]
_STARVING_TICKS = 7
_SPARK = 20


class Row(LessonView, frozen=True, kw_only=True):
    """`spark` is its energy after each of its last changes, and `attention` says why a person should look at it."""

    spark: list[float]
    attention: list[Need]
    changed: str
    related: dict[str, Mention]


class Detail(Why, frozen=True, kw_only=True):
    """`other_tasks` and `other_broke` give the repository's usual rate. `related` are the lessons that it names.

    `names` are the identifiers that it quotes, each of which is a cue if it is rare in the repository.
    """

    names: list[str]
    undoable: Decision | None
    other_tasks: int
    other_broke: int
    related: dict[str, Mention]


class Selection(Struct, frozen=True, kw_only=True):
    """Every word of `q` must occur in a lesson's id, text, `when`, paths or source. Commas part whole `ids`."""

    q: str = ""
    ids: str = ""
    status: Status | Literal["all"] = "active"
    kind: Kind | None = None
    origin: Origin | None = None
    need: Need | None = None
    sort: Sort = "energy"
    order: Literal["asc", "desc"] = "desc"


def rows(store: Store, tx: Transaction, steps: Sequence[Step], drafts: bool) -> list[Row]:
    energies: defaultdict[str, list[float]] = defaultdict(list)
    for step in steps:
        if step.cause == "edited":
            energies[step.lesson] = energies[step.other or ""][:-1]
        if step.change or not energies[step.lesson]:
            energies[step.lesson].append(round(step.energy, 3))
    viewer, starving = Viewer(tx), _starving(tx)
    views = [(viewer.view(lesson, account), account.changed) for lesson, account in tx.lessons()]
    views += [(view_draft(draft), draft.at) for draft in (open_drafts(store, tx) if drafts else ())]
    return [
        Row(
            **asdict(view),
            spark=energies[view.id][-_SPARK:],
            attention=_needs(view, starving),
            changed=at,
            related=mentioned(tx, view),
        )
        for view, at in views
    ]


def _starving(tx: Transaction) -> set[str]:
    """The lessons that the next few ticks will remove if nothing else happens, by the rule that a tick follows."""
    economy, totals = tx.config.economy, tx.state.totals
    active = [account for _, account in tx.lessons() if account.status == "active"]
    awaited = awaiting(tx.pending(), tx.state)
    empty = set()
    for account in active:
        left = ticks_left(account, economy)
        if left is not None and left <= _STARVING_TICKS and account.id not in awaited:
            empty.add(account.id)
    return set(going(active, empty, replace(totals, tick=totals.tick + _STARVING_TICKS), room_in_brief(tx)))


def _needs(lesson: LessonView, starving: set[str]) -> list[Need]:
    if lesson.status == "held":
        return ["proposed" if lesson.derived else "held"]
    needs: list[Need] = list(dict.fromkeys(flag.kind for flag in lesson.flags))
    return [*needs, "starving"] if lesson.id in starving else needs


def select(lessons: Sequence[Row], wanted: Selection) -> list[Row]:
    words, ids = wanted.q.lower().split(), set(wanted.ids.split(","))

    def matches(row: Row) -> bool:
        said = " ".join((row.id, row.text, row.when or "", row.source or "", *row.paths)).lower()
        return all(word in said for word in words)

    chosen = [
        row
        for row in lessons
        if wanted.status in ("all", row.status)
        and wanted.kind in (None, row.kind)
        and wanted.origin in (None, row.origin)
        and wanted.need in (None, *row.attention)
        and (not wanted.ids or row.id in ids)
        and (not words or matches(row))
    ]
    key: Callable[[Row], Any] = lambda row: float("inf") if (value := getattr(row, wanted.sort)) is None else value  # noqa: E731
    return sorted(chosen, key=key, reverse=wanted.order == "desc")


def left_out(lessons: Sequence[Row], wanted: Selection) -> int:
    """The removed lessons that a search for words passed over."""
    passes_over = wanted.q and wanted.status not in ("removed", "all")
    return len(select(lessons, replace(wanted, status="removed"))) if passes_over else 0


def detail(store: Store, tx: Transaction, lesson: str) -> Detail:
    why, totals = why_in(store, tx, lesson), tx.state.totals
    named = (*why.versions, *why.absorbed, why.successor, why.replaces)
    return Detail(
        **asdict(why),
        names=sorted(quoted(why.text)),
        undoable=undoable(tx, why.id),
        other_tasks=totals.tasks - why.tasks,
        other_broke=totals.broke - why.broke,
        related=mentioned(tx, why, named, (step.reason for step in why.history)),
    )
