"""Audits the rule files and the store's lessons: cost, stale names, repeats, and cues against past commits.

It writes nothing, not even a cache, and needs no store.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.agents import clients
from darwin_memo.agents.loaded import loaded_texts
from darwin_memo.base.errors import MemoError, Notify, ignore
from darwin_memo.base.git import Git
from darwin_memo.checks.recent import COMMITS, Firing, Hits, Sample, hits, replay_latest
from darwin_memo.cues.index import CueIndex
from darwin_memo.cues.matching import Rarity
from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.state import Account
from darwin_memo.ledger.wording import twin_key
from darwin_memo.lessons.lineage import lineages
from darwin_memo.lessons.lookalikes import Likeness, Wording, text_pairs
from darwin_memo.rules.discovery import RuleFile, Unread
from darwin_memo.rules.follow import follow
from darwin_memo.rules.rule_files import scope
from darwin_memo.rules.sources import Rule, Sources
from darwin_memo.store import database, scan
from darwin_memo.store.cache import Cache
from darwin_memo.store.config import Config
from darwin_memo.store.folder import NAME, Store
from darwin_memo.store.personal import personal
from darwin_memo.store.transaction import Transaction
from darwin_memo.tick.citations import Traces, traces

# JOINED rule_costs:
# What rule files cost in tokens, by the files that each client loads unasked.


class FileCost(Struct, frozen=True, kw_only=True):
    """`linked`: no client loads it, and a rule file tells agents to read it. `paths` are what it speaks for."""

    file: str
    tokens: int
    paths: list[str]
    linked: bool


class ClientCost(Struct, frozen=True, kw_only=True):
    """At the start of every conversation. `cut_at`: the client drops what its files hold beyond so many bytes."""

    client: str
    title: str
    tokens: int
    files: list[str]
    cut_at: int | None = None


def file_costs(files: Sequence[RuleFile]) -> list[FileCost]:
    costs = (
        FileCost(file=name, tokens=tokens(source), paths=scope(source, name, paths), linked=not loaded_as)
        for name, source, paths, loaded_as in files
    )
    return sorted(costs, key=lambda each: -each.tokens)


def client_costs(store: Store) -> list[ClientCost]:
    """Of the text that really reaches the model. A file counts once, however many links lead to it."""
    costs = []
    for client in map(clients.named, clients.CLIENTS):
        texts = {os.path.realpath(store.project / name): text for name, text in loaded_texts(store, client).items()}
        files = sorted(os.path.relpath(file, store.project) for file in texts)
        size = sum(map(tokens, texts.values()))
        room = client.rules(str(store.project)).room
        cut_at = room if room and sum(map(os.path.getsize, texts)) > room else None
        costs.append(ClientCost(client=client.name, title=client.title, tokens=size, files=files, cut_at=cut_at))
    return sorted(costs, key=lambda each: -each.tokens)


def tokens(source: str) -> int:
    """Four characters of ASCII to a token, and one for each other character."""
    plain = len(source.encode("ascii", "ignore"))
    return (plain + 3) // 4 + len(source) - plain


# JOINED audit:
# Audits the rule files and the store's lessons: cost, stale names, repeats, and cues against past commits.
#
# It writes nothing, not even a cache, and needs no store.

COMMITS_LIMIT = 5000


class Gone(Struct, frozen=True, kw_only=True):
    """A name, a command or a path that `commit` took away on `day`. `now` is where a path has moved."""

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
    """A rule as it is `written` in its file, and as a `lesson` with the cues and paths that people gave it."""

    lesson: Lesson
    written: Lesson
    stored: bool
    places: list[Rule]
    account: Account | None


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
    sources = Sources(store)
    with _in_memory(store.root) as tx:
        entries = _entries(tx, sources)
    lessons, head = [each.lesson for each in entries], store.git.commit("HEAD")
    store.progress("Reading past commits")
    past = replay_latest(store, lessons, commits)
    with _in_memory() as tx:
        tx.append(*lessons)
        firing = Firing(CueIndex(tx), lessons, Rarity(store))
        met = firing.met(past if lessons else [])
        cues = firing.cues(list(store.git.tree(head, without=store.root.name)) if head else [], met)
    found_by = hits([lesson for lesson in lessons if lesson.forbid or lesson.needs], past)
    rule_files = {entry.lesson.id: entry.places[0].file for entry in entries if entry.places}
    stale = traces(store, [entry.written for entry in entries], "HEAD", rule_files)
    wordings = [
        Wording(entry.written.text, entry.written.when, entry.written.paths, entry.account) for entry in entries
    ]
    pairs = text_pairs(wordings, personal(store).model)
    found = sources.found(["."])
    return Audit(
        commits=len(past),
        shallow=store.git.is_shallow(),
        clients=client_costs(store),
        files=file_costs(found.files),
        unread=[*found.unread, *(Unread(name, name, _cause(error)) for name, error in sources.broken.items())],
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


def _entries(tx: Transaction, sources: Sources) -> list[_Entry]:
    """Each rule in the files' order, with what its lesson adds to it; then the store's other lessons."""
    recorded = {lesson.id for lesson in tx.every(Lesson)}
    follow(tx, sources, provisional=True)
    active = {
        lesson.id: replace(lesson, paths=tx.state.paths(lesson.id, lesson.paths), held=None, replaces=None)
        for lesson, account in tx.lessons()
        if account.status == "active"
    }
    imported = sorted((rule for rule in lineages(tx) if rule.head.id in active), key=lambda rule: rule.versions[-1].seq)
    lessons_of: dict[tuple[str, str], list[str]] = {}
    for lineage in imported:
        lessons_of.setdefault((lineage.file, lineage.mirror.text), []).append(lineage.head.id)
    entries: dict[str, _Entry] = {}
    for rule in sources.rules({".", *(lineage.mirror.via for lineage in imported)}, tx.db):
        own = [active.pop(lesson) for lesson in lessons_of.pop((rule.file, rule.mirror.text), [])]
        key = twin_key(rule.draft.text, rule.draft.paths)
        if key not in entries:
            # The id of a rule without a recorded lesson is the same in every audit.
            name = hashlib.sha256(f"{rule.file} {key}".encode()).hexdigest()[:16]
            stored = bool(own) and own[0].id in recorded
            written = replace(Lesson(**tx.stamp(), **asdict(rule.draft)), id=own[0].id if stored else name)
            lesson = replace(own[0], id=written.id, text=written.text) if own else written
            entries[key] = _Entry(lesson, written, stored, [], tx.account(own[0].id) if own else None)
        entries[key].places.append(rule)
    others = [_Entry(lesson, lesson, lesson.id in recorded, [], tx.account(lesson.id)) for lesson in active.values()]
    return [*entries.values(), *others]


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


def _cause(error: MemoError) -> str:
    return str(error).removesuffix(" Nothing was imported.").rstrip(".").rpartition(", ")[2]


def _gone(stale: Traces) -> list[Gone]:
    return [
        Gone(name=name, commit=commit, day=f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d}", now=stale.moved.get(name))
        for name, (commit, time) in stale.went.items()
    ]
