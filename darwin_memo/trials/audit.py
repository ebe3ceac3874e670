"""Audits the rule files and the store's lessons: cost, stale names, repeats, and cues against past commits.

It writes nothing, not even a cache, and needs no store.
"""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import MemoError, Notify, ignore
from darwin_memo.base.git import Git
from darwin_memo.checks.firing import Firing
from darwin_memo.checks.past import COMMITS, Hits, Sample, hits, replay_latest
from darwin_memo.cues.index import CueIndex
from darwin_memo.cues.rarity import Rarity
from darwin_memo.ledger.records import NEWEST_FORMAT, Lesson
from darwin_memo.ledger.wording import twin_key
from darwin_memo.lessons.compare.lookalikes import Likeness, Wording, text_pairs
from darwin_memo.lessons.importers.discovery import Unread
from darwin_memo.lessons.lineage import lineages
from darwin_memo.lessons.mirrors.outdated import Outdated
from darwin_memo.lessons.mirrors.sources import Rule, Sources
from darwin_memo.store import database, scan
from darwin_memo.store.cache import Cache
from darwin_memo.store.config import Config
from darwin_memo.store.folder import NAME, Store
from darwin_memo.store.personal import personal
from darwin_memo.store.transaction import Transaction
from darwin_memo.tick.citations import Traces, traces
from darwin_memo.trials.rule_costs import ClientCost, FileCost, client_costs, file_costs

COMMITS_LIMIT = 5000


class Gone(Struct, frozen=True, kw_only=True):
    """A name or a path that `commit` took away on `day`. `now` is where a path has moved."""

    name: str
    commit: str
    day: str
    now: str | None = None


class Audited(Struct, frozen=True, kw_only=True):
    """A lesson, or a rule that is not `stored` as one. `also` are other places, as FILE:LINE, that repeat it exactly.

    `cues` are `name`, `path` and its patterns' fields. One `met` so many changes, and its check had `findings`.
    """

    id: str
    text: str
    stored: bool
    file: str | None
    line: int | None
    also: list[str]
    cues: list[str]
    met: int
    met_by: dict[str, int]
    findings: int
    samples: list[Sample]
    stale: list[str]
    gone: list[Gone]


class Pair(Struct, frozen=True):
    one: str
    other: str
    relation: Likeness


class Audit(Struct, frozen=True, kw_only=True):
    """`commits` is how many changes were looked at. In a `shallow` clone, what went earlier cannot be seen."""

    commits: int
    shallow: bool
    clients: list[ClientCost]
    files: list[FileCost]
    unread: list[Unread]
    lessons: list[Audited]
    pairs: list[Pair]


class _Entry(NamedTuple):
    lesson: Lesson
    stored: bool
    places: list[Rule]


def store_or_project(folder: Path, notify: Notify = ignore, progress: Notify = ignore) -> Store:
    """The nearest store, or else the place at the top of the repository where `init` would make one."""
    if not folder.is_dir():
        raise MemoError(f"There is no folder {folder}.")
    try:
        return Store.above(folder, notify, progress)
    except MemoError:
        return Store(Git(folder).top.resolve() / NAME, notify, progress)


def audit(store: Store, commits: int = COMMITS) -> Audit:
    if not 1 <= commits <= COMMITS_LIMIT:
        raise MemoError(f"The number of commits must be from 1 to {COMMITS_LIMIT:,}, not {commits}.")
    with _in_memory(store.root) as tx:
        entries, sources = _entries(store, tx), Sources(store)
        accounts = {lesson.id: account for lesson, account in tx.lessons()}
    lessons, head = [each.lesson for each in entries], store.git.commit("HEAD")
    store.progress("Reading past commits")
    past = replay_latest(store, lessons, commits)
    with _in_memory() as tx:
        tx.append(*lessons)
        firing = Firing(CueIndex(tx), lessons, Rarity(store))
        met = firing.met(past if lessons else [])
        cues = firing.cues(list(store.git.tree(head, without=store.root.name)) if head else [], met)
    found_by = hits([lesson for lesson in lessons if lesson.forbid or lesson.needs], past)
    stale = traces(store, lessons, "HEAD", {each.lesson.id: each.places[0].file for each in entries if each.places})
    wordings = [Wording(lesson.text, lesson.when, lesson.paths, accounts.get(lesson.id)) for lesson in lessons]
    pairs = text_pairs(wordings, personal(store).model)
    found = sources.found(["."])
    return Audit(
        commits=len(past),
        shallow=store.git.is_shallow(),
        clients=client_costs(store),
        files=file_costs(found.files),
        unread=found.unread,
        lessons=[
            _audited(each, cues[i], met[i], found_by.get(i), stale.get(i)) for each in entries for i in [each.lesson.id]
        ],
        pairs=[Pair(lessons[each.earlier].id, lessons[each.later].id, each.relation) for each in pairs],
    )


@contextmanager
def _in_memory(root: Path | None = None) -> Iterator[Transaction]:
    with closing(database.in_memory()) as db:
        cache = Cache(db)
        if root and (root / "config.yaml").exists():
            cache.catch_up(root, scan.folders(root))
        yield Transaction(cache, Config())


def _entries(store: Store, tx: Transaction) -> list[_Entry]:
    """Each rule in the files' order, as its lesson if it has one; then the store's other lessons."""
    outdated, mirrors = Outdated(store, tx), lineages(tx)
    active = {
        lesson.id: replace(lesson, paths=tx.state.paths(lesson.id, lesson.paths), held=None, replaces=None)
        for lesson, account in tx.lessons()
        if account.status == "active" and not outdated(lesson.id)
    }
    waiting: dict[str, list[str]] = {}
    for each in sorted(mirrors, key=lambda each: each.versions[-1].seq):
        waiting.setdefault(f"{each.file} {each.mirror.text}", []).append(each.head.id)
    entries: list[_Entry] = []
    twins: dict[str, _Entry] = {}
    for rule in Sources(store).rules({".", *(each.mirror.via for each in mirrors if each.head.id in active)}):
        own = next(filter(active.__contains__, waiting.get(f"{rule.file} {rule.mirror.text}", ())), None)
        key = twin_key(rule.draft.text, rule.draft.paths)
        if own is None and key in twins:
            twins[key].places.append(rule)
            continue
        entries.append(_Entry(active.pop(own) if own else _as_lesson(tx, rule), own is not None, [rule]))
        twins.setdefault(key, entries[-1])
    return entries + [_Entry(lesson, True, []) for lesson in active.values()]


def _as_lesson(tx: Transaction, rule: Rule) -> Lesson:
    """Its id is the same in every audit."""
    name = hashlib.sha256(f"{rule.file} {twin_key(rule.draft.text, rule.draft.paths)}".encode()).hexdigest()[:16]
    return replace(Lesson(**tx.stamp(), **asdict(rule.draft)), id=name, format=NEWEST_FORMAT)


def _audited(entry: _Entry, cues: list[str], met: dict[str, int], check: Hits | None, stale: Traces | None) -> Audited:
    lesson, places = entry.lesson, entry.places
    gone = _gone(stale) if stale else []
    return Audited(
        id=lesson.id,
        text=lesson.text,
        stored=entry.stored,
        file=places[0].file if places else None,
        line=places[0].line if places else None,
        also=[f"{each.file}:{each.line}" for each in places[1:]],
        cues=cues,
        met=met["any"],
        met_by={cue: met[cue] for cue in ("name", "path", "pattern") if met[cue]},
        findings=check.findings if check else 0,
        samples=check.samples if check else [],
        stale=[each.name for each in gone],
        gone=gone,
    )


def _gone(stale: Traces) -> list[Gone]:
    return [
        Gone(name=name, commit=commit, day=f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d}", now=stale.moved.get(name))
        for name, (commit, time) in stale.went.items()
    ]
