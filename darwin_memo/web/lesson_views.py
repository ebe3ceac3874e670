"""Lessons as the dashboard shows them: as rows of a list, in full, in look-alike pairs, and as proposals."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.checks.commits import named_pull_request, read_log
from darwin_memo.cues.index import quoted_names
from darwin_memo.ledger.economy import ticks_left
from darwin_memo.ledger.records import Decision, Kind, Origin
from darwin_memo.ledger.room import awaited_lessons, lessons_to_remove
from darwin_memo.ledger.state import Status, Step
from darwin_memo.lessons.decide import undoable
from darwin_memo.lessons.inspect import Mention, Why, mentioned, why_in
from darwin_memo.lessons.lookalikes import Likeness, store_pairs
from darwin_memo.lessons.review import Doubted, doubted_lessons, open_drafts, view_draft, waiting_proposals
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.serving.brief import room_in_brief
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# Why a person should look at a lesson.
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
_MAX_SPARK_POINTS = 20
_COMMIT = re.compile(r"[0-9a-f]{7,64}")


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
    """A list's filters and order.

    Every word of `q` must occur in a lesson's id, text, `when`, paths or source. `ids` are whole, with commas between.
    """

    q: str = ""
    ids: str = ""
    status: Status | Literal["all"] = "active"
    kind: Kind | None = None
    origin: Origin | None = None
    need: Need | None = None
    sort: Sort = "energy"
    order: Literal["asc", "desc"] = "desc"


class SideBySide(Struct, frozen=True, kw_only=True):
    relation: Likeness
    closeness: float
    older: LessonView
    newer: LessonView


class Proposals(Struct, frozen=True, kw_only=True):
    """What `learn` proposed, each run's best first. `suspect` says why `approve --learned` leaves a lesson out."""

    lessons: list[Row]
    suspect: dict[str, str]
    removals: list[Doubted]


class CitedCommit(Struct, frozen=True):
    subject: str
    pull_request: int | None


def rows(store: Store, tx: Transaction, steps: Sequence[Step], drafts: bool) -> list[Row]:
    energies = _energy_histories(steps)
    starving = _starving(tx)
    viewer = Viewer(tx)

    def row(view: LessonView, changed: str) -> Row:
        return Row(
            **asdict(view),
            spark=energies[view.id][-_MAX_SPARK_POINTS:],
            attention=_needs(view, starving),
            changed=changed,
            related=mentioned(tx, view),
        )

    lessons = [row(viewer.view(lesson, account), account.changed) for lesson, account in tx.lessons()]
    if drafts:
        lessons += [row(view_draft(draft), draft.at) for draft in open_drafts(store, tx)]
    return lessons


def select(lessons: Sequence[Row], selection: Selection) -> list[Row]:
    words = selection.q.lower().split()
    ids = set(selection.ids.split(","))

    def is_selected(row: Row) -> bool:
        return (
            selection.status in ("all", row.status)
            and selection.kind in (None, row.kind)
            and selection.origin in (None, row.origin)
            and selection.need in (None, *row.attention)
            and (not selection.ids or row.id in ids)
            and (not words or _has_words(row, words))
        )

    def sort_key(row: Row) -> Any:
        value = getattr(row, selection.sort)
        return math.inf if value is None else value

    selected = [row for row in lessons if is_selected(row)]
    return sorted(selected, key=sort_key, reverse=selection.order == "desc")


def count_left_out(lessons: Sequence[Row], selection: Selection) -> int:
    """How many removed lessons a search for words passed over."""
    if not selection.q or selection.status in ("removed", "all"):
        return 0
    return len(select(lessons, replace(selection, status="removed")))


def detail(store: Store, tx: Transaction, lesson: str) -> Detail:
    why = why_in(store, tx, lesson)
    relatives = (*why.versions, *why.absorbed, why.successor, why.replaces)
    reasons = [step.reason for step in why.history]
    return Detail(
        **asdict(why),
        names=sorted(quoted_names(why.text)),
        undoable=undoable(tx, why.id),
        other_tasks=tx.state.totals.tasks - why.tasks,
        other_broke=tx.state.totals.broke - why.broke,
        related=mentioned(tx, why, relatives, reasons),
    )


def pairs(store: Store, lesson: str) -> list[SideBySide]:
    """Lessons that look alike or contradict each other: those of `review`, or those of a lesson's newest version."""
    with store.transaction() as tx:
        newest = tx.state.follow(tx.lesson_id(lesson), merges=False) if lesson else None
    look_alikes = store_pairs(store, of=newest.id if newest else None)
    views = []
    with store.transaction() as tx:
        viewer = Viewer(tx)
        for pair in look_alikes:
            if not tx.is_void(pair.older) and not tx.is_void(pair.newer):
                older = viewer.lesson(pair.older)
                newer = viewer.lesson(pair.newer)
                views.append(SideBySide(relation=pair.relation, closeness=pair.closeness, older=older, newer=newer))
    return views


def proposals(tx: Transaction, lessons: Sequence[Row]) -> Proposals:
    waiting = waiting_proposals(tx)
    by_id = {row.id: row for row in lessons}
    return Proposals(
        lessons=[by_id[lesson] for lesson in waiting],
        suspect={lesson: reason for lesson, reason in waiting.items() if reason},
        removals=doubted_lessons(tx),
    )


def cited_commits(store: Store, citations: Sequence[str]) -> dict[str, CitedCommit]:
    """Looks up those of a lesson's citations that are commits of this clone. Nothing is fetched."""
    git = store.offline("Commits that are not here were left out.").git
    names = [citation for citation in citations if _COMMIT.fullmatch(citation)]
    if not (names and git.commit("HEAD")):
        return {}
    cited = {}
    for commit in read_log(git, names, "--no-walk", "--ignore-missing"):
        for name in names:
            if commit.id.startswith(name):
                cited[name] = CitedCommit(printable(one_line(mask(commit.subject), 160)), named_pull_request(commit))
    return cited


def _energy_histories(steps: Sequence[Step]) -> defaultdict[str, list[float]]:
    """Each lesson's energy after each change to it. A new version carries on the history of the old one."""
    energies: defaultdict[str, list[float]] = defaultdict(list)
    for step in steps:
        if step.cause == "edited":
            energies[step.lesson] = energies[step.other or ""][:-1]
        if step.change or not energies[step.lesson]:
            energies[step.lesson].append(round(step.energy, 3))
    return energies


def _starving(tx: Transaction) -> set[str]:
    """The lessons that the next few ticks will remove if nothing else happens, by the rule that a tick follows."""
    active = [account for _, account in tx.lessons() if account.status == "active"]
    awaited = awaited_lessons(tx.pending(), tx.state)
    running_out = set()
    for account in active:
        left = ticks_left(account, tx.config.economy)
        if left is not None and left <= _STARVING_TICKS and account.id not in awaited:
            running_out.add(account.id)
    totals_then = replace(tx.state.totals, tick=tx.state.totals.tick + _STARVING_TICKS)
    return set(lessons_to_remove(active, running_out, totals_then, room_in_brief(tx)))


def _needs(lesson: LessonView, starving: set[str]) -> list[Need]:
    if lesson.status == "held":
        return ["proposed" if lesson.derived else "held"]
    needs: list[Need] = list(dict.fromkeys(flag.kind for flag in lesson.flags))
    if lesson.id in starving:
        needs.append("starving")
    return needs


def _has_words(row: Row, words: list[str]) -> bool:
    searched = " ".join((row.id, row.text, row.when or "", row.source or "", *row.paths)).lower()
    return all(word in searched for word in words)
