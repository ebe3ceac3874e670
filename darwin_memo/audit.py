"""Audits the rule files and the store's lessons: cost, stale names, repeats, and cues against past commits.

It writes nothing, not even a cache, and needs no store.
"""

import hashlib
import os
from collections import defaultdict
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
from darwin_memo.checks.findings import has_git_check
from darwin_memo.checks.recent import DEFAULT_COMMITS, CueAudit, Hits, Sample, count_hits, replay_latest
from darwin_memo.cues.index import CueIndex
from darwin_memo.cues.matching import Rarity
from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.state import Account
from darwin_memo.ledger.wording import duplicate_key
from darwin_memo.lessons.lineage import lineages
from darwin_memo.lessons.lookalikes import Likeness, Wording, text_pairs
from darwin_memo.rules.discovery import RuleFile, Unread
from darwin_memo.rules.follow import follow
from darwin_memo.rules.sources import Rule, Sources
from darwin_memo.store import database, scan
from darwin_memo.store.cache import Cache
from darwin_memo.store.config import Config
from darwin_memo.store.folder import NAME, Store
from darwin_memo.store.personal import personal
from darwin_memo.store.transaction import Transaction
from darwin_memo.tick.citations import Traces, trace_offline

COMMITS_LIMIT = 5000


class FileCost(Struct, frozen=True, kw_only=True):
    """A file is `linked` if no client loads it, and a rule file tells agents to read it. It speaks for `paths`."""

    file: str
    tokens: int
    paths: list[str]
    linked: bool


class ClientCost(Struct, frozen=True, kw_only=True):
    """What a client loads at the start of every conversation. It drops what its files hold beyond `cut_at` bytes."""

    client: str
    title: str
    tokens: int
    files: list[str]
    cut_at: int | None = None


class Gone(Struct, frozen=True, kw_only=True):
    """A name, a command or a path that `commit` took away on `day`. `now` is where a path has moved."""

    name: str
    commit: str
    day: str
    now: str | None = None


class Audited(Struct, frozen=True, kw_only=True):
    """A lesson, or a rule that is not `stored` as one. `also` are other places, as FILE:LINE, that repeat it exactly.

    `cues` are `name`, `path` and the fields that hold its patterns. They `met` so many of the past changes, in which
    its check had so many `findings`.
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


def audit(store: Store, commits: int = DEFAULT_COMMITS) -> Audit:
    if not 1 <= commits <= COMMITS_LIMIT:
        raise MemoError(f"The number of commits must be from 1 to {COMMITS_LIMIT:,}, not {commits}.")
    sources = Sources(store)
    with _in_memory(store.root) as tx:
        entries = _entries(tx, sources)
    lessons = [entry.lesson for entry in entries]
    head = store.git.commit("HEAD")

    store.progress("Reading past commits")
    changes = replay_latest(store, lessons, commits)
    with _in_memory() as tx:
        tx.append(*lessons)
        firing = CueAudit(CueIndex(tx), lessons, Rarity(store))
        met = firing.count_changes(changes if lessons else [])
        files = list(store.git.tree(head, without=store.root.name)) if head else []
        cues = firing.cues(files, met)
    with_checks = [lesson for lesson in lessons if has_git_check(lesson)]
    checks = count_hits(with_checks, changes)
    rule_files = {entry.lesson.id: entry.places[0].file for entry in entries if entry.places}
    stale = trace_offline(store, [entry.written for entry in entries], "HEAD", rule_files)
    audited = []
    for entry, lesson in zip(entries, lessons, strict=True):
        audited.append(_audited(entry, cues[lesson.id], met[lesson.id], checks.get(lesson.id), stale.get(lesson.id)))

    pairs = _similar_pairs(store, entries)
    discovered = sources.find_files(["."])
    broken = [Unread(name, name, _cause(error)) for name, error in sources.broken.items()]
    return Audit(
        commits=len(changes),
        shallow=store.git.is_shallow(),
        clients=_client_costs(store),
        files=_file_costs(discovered.files),
        unread=discovered.unread + broken,
        lessons=audited,
        pairs=pairs,
    )


@contextmanager
def _in_memory(root: Path | None = None) -> Iterator[Transaction]:
    """A transaction that writes nowhere. It starts with the records of the store at `root`, if there is one."""
    with closing(database.in_memory()) as db:
        cache = Cache(db)
        if root and (root / "config.yaml").exists():
            cache.catch_up(root, scan.folders(root))
        yield Transaction(cache, Config())


def _entries(tx: Transaction, sources: Sources) -> list[_Entry]:
    """Each rule in the files' order, with what its lesson adds to it; then the store's other lessons."""
    stored_ids = {lesson.id for lesson in tx.every(Lesson)}
    follow(tx, sources, provisional=True)
    active = {}
    for lesson, account in tx.lessons():
        if account.status == "active":
            active[lesson.id] = replace(lesson, paths=tx.state.paths(lesson.id, lesson.paths), held=None, replaces=None)
    roots = {"."}
    lessons_by_rule = defaultdict(list)
    for lineage in sorted(lineages(tx), key=lambda lineage: lineage.versions[-1].seq):
        if lineage.head.id in active:
            roots.add(lineage.mirror.via)
            lessons_by_rule[lineage.file, lineage.mirror.text].append(lineage.head.id)

    entries: dict[str, _Entry] = {}
    for rule in sources.rules(roots, tx.db):
        lesson_ids = lessons_by_rule.pop((rule.file, rule.mirror.text), [])
        lessons = [active.pop(lesson_id) for lesson_id in lesson_ids]
        key = duplicate_key(rule.draft.text, rule.draft.paths)
        if key not in entries:
            entries[key] = _rule_entry(tx, rule, key, lessons, stored_ids)
        entries[key].places.append(rule)
    others = [_Entry(lesson, lesson, lesson.id in stored_ids, [], tx.account(lesson.id)) for lesson in active.values()]
    return [*entries.values(), *others]


def _rule_entry(tx: Transaction, rule: Rule, key: str, lessons: list[Lesson], stored_ids: set[str]) -> _Entry:
    """The entry for a rule, with the oldest of the `lessons` that follow it."""
    # The id of a rule without a stored lesson is the same in every audit.
    stable_id = hashlib.sha256(f"{rule.file} {key}".encode()).hexdigest()[:16]
    written = replace(Lesson(**tx.stamp(), **asdict(rule.draft)), id=stable_id)
    if not lessons:
        return _Entry(written, written, stored=False, places=[], account=None)
    oldest = lessons[0]
    is_stored = oldest.id in stored_ids
    if is_stored:
        written = replace(written, id=oldest.id)
    lesson = replace(oldest, id=written.id, text=written.text)
    return _Entry(lesson, written, is_stored, places=[], account=tx.account(oldest.id))


def _audited(entry: _Entry, cues: list[str], met: dict[str, int], check: Hits | None, stale: Traces | None) -> Audited:
    gone = []
    if stale:
        for name, (commit, time) in stale.went.items():
            day = f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d}"
            gone.append(Gone(name=name, commit=commit, day=day, now=stale.moved.get(name)))
    places = entry.places
    return Audited(
        id=entry.lesson.id,
        text=entry.lesson.text,
        stored=entry.stored,
        file=places[0].file if places else None,
        line=places[0].line if places else None,
        also=[f"{rule.file}:{rule.line}" for rule in places[1:]],
        cues=cues,
        met=met["any"],
        met_by={cue: met[cue] for cue in ("name", "path", "pattern") if met[cue]},
        findings=check.findings if check else 0,
        samples=check.samples if check else [],
        stale=[missing.name for missing in gone],
        gone=gone,
    )


def _similar_pairs(store: Store, entries: list[_Entry]) -> list[Pair]:
    wordings = [
        Wording(entry.written.text, entry.written.when, entry.written.paths, entry.account) for entry in entries
    ]
    pairs = text_pairs(wordings, personal(store).model)
    return [Pair(entries[pair.earlier].lesson.id, entries[pair.later].lesson.id, pair.relation) for pair in pairs]


def _cause(error: MemoError) -> str:
    """Why a file cannot be read, without the words that an import puts around it."""
    return str(error).removesuffix(" Nothing was imported.").rstrip(".").rpartition(", ")[2]


def _client_costs(store: Store) -> list[ClientCost]:
    """Counts the text that really reaches the model. A file counts once, however many links lead to it."""
    costs = []
    for client_name in clients.CLIENTS:
        client = clients.load_client(client_name)
        texts = {os.path.realpath(store.project / name): text for name, text in loaded_texts(store, client).items()}
        files = sorted(os.path.relpath(path, store.project) for path in texts)
        tokens = sum(_count_tokens(text) for text in texts.values())
        max_bytes = client.rules(str(store.project)).room
        cut_at = None
        if max_bytes and sum(os.path.getsize(path) for path in texts) > max_bytes:
            cut_at = max_bytes
        costs.append(ClientCost(client=client.name, title=client.title, tokens=tokens, files=files, cut_at=cut_at))
    return sorted(costs, key=lambda cost: -cost.tokens)


def _file_costs(files: Sequence[RuleFile]) -> list[FileCost]:
    costs = []
    for file in files:
        paths = list(file.globs())
        costs.append(FileCost(file=file.name, tokens=_count_tokens(file.text), paths=paths, linked=not file.loaded_as))
    return sorted(costs, key=lambda cost: -cost.tokens)


def _count_tokens(text: str) -> int:
    """Four characters of ASCII to a token, and one for each other character."""
    ascii_characters = len(text.encode("ascii", "ignore"))
    return (ascii_characters + 3) // 4 + len(text) - ascii_characters
