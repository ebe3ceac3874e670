"""Lessons as rows of a list, and one lesson in full."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, astuple, replace

from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.checks.commits import log, named_number
from darwin_memo.cues.index import quoted
from darwin_memo.ledger.economy import ticks_left
from darwin_memo.ledger.records import Decision, Kind, Origin
from darwin_memo.ledger.room import awaiting, going
from darwin_memo.ledger.state import Status, Step
from darwin_memo.lessons.decide import undoable
from darwin_memo.lessons.inspect import Mention, Why, mentioned, why_in
from darwin_memo.lessons.lookalikes import Likeness, store_pairs
from darwin_memo.lessons.review import Doubted, doubted_in, open_drafts, view_draft, waiting_proposals
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.serving.brief import room_in_brief
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# JOINED lessons:
# Lessons as rows of a list, and one lesson in full.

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


# JOINED pairs:
# Lessons that look alike or contradict each other, side by side.


class Wanted(Struct, frozen=True):
    lesson: str = ""


class SideBySide(Struct, frozen=True, kw_only=True):
    relation: Likeness
    closeness: float
    older: LessonView
    newer: LessonView


def pairs(store: Store, wanted: Wanted) -> list[SideBySide]:
    """As `review` lists them; or only those of one lesson, as it is worded now."""
    with store.transaction() as tx:
        newest = tx.state.follow(tx.lesson_id(wanted.lesson), merges=False) if wanted.lesson else None
    found = store_pairs(store, of=newest.id if newest else None)
    with store.transaction() as tx:
        viewer = Viewer(tx)
        return [
            SideBySide(relation=relation, closeness=closeness, older=viewer.lesson(older), newer=viewer.lesson(newer))
            for older, newer, relation, closeness in map(astuple, found)
            if not tx.is_void(older) and not tx.is_void(newer)
        ]


# JOINED proposals:
# What `learn` proposed, and the commits that lessons cite.

_COMMIT = re.compile(r"[0-9a-f]{7,64}")


class Proposals(Struct, frozen=True, kw_only=True):
    """Each run's `lessons` are best first. Those that `approve --learned` leaves out are `suspect`, with the reason."""

    lessons: list[Row]
    suspect: dict[str, str]
    removals: list[Doubted]


class Cited(Struct, frozen=True):
    subject: str
    pull_request: int | None


def proposals(tx: Transaction, rows: Sequence[Row]) -> Proposals:
    waiting, by_id = waiting_proposals(tx), {row.id: row for row in rows}
    return Proposals(
        lessons=[by_id[lesson] for lesson in waiting],
        suspect={lesson: reason for lesson, reason in waiting.items() if reason},
        removals=doubted_in(tx),
    )


def cited_commits(store: Store, citations: Sequence[str]) -> dict[str, Cited]:
    """By citation, for those that are commits of this clone. Nothing is fetched."""
    git = store.offline("Commits that are not here were left out.").git
    names = [citation for citation in citations if _COMMIT.fullmatch(citation)]
    if not (names and git.commit("HEAD")):
        return {}
    cited = {}
    for commit in log(git, names, "--no-walk", "--ignore-missing"):
        for name in filter(commit.id.startswith, names):
            cited[name] = Cited(printable(one_line(mask(commit.subject), 160)), named_number(commit))
    return cited
