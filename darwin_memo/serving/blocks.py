"""Keeps the blocks in rule files equal to the brief, for agents where nothing is installed."""

import os
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import edited
from darwin_memo.ledger.records import Lesson
from darwin_memo.lessons.lineage import spelled, stands_in
from darwin_memo.lessons.prompt import USUAL_FILES, block_text, has_block, limit_in, marked_files, with_block
from darwin_memo.rules.rule_files import own_text
from darwin_memo.rules.sources import sources_at
from darwin_memo.serving.brief import brief_tokens, choose_brief, left_out
from darwin_memo.serving.policy import Listener, served
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

HOLDOUT = (
    "While holdout.share is set, the block holds only pinned lessons, since a file cannot be withheld from one task. "
    "The hooks give the others."
)
_FILE_LIMIT = 8 << 20


class Block(NamedTuple):
    """`omitted` lessons had no room. `content` is the whole file with the block; None if it is like that already."""

    text: str
    lessons: list[str]
    omitted: int
    content: bytes | None = None


def planned_block(store: Store, tx: Transaction, path: Path, top: Path, max_bytes: int | None) -> Block:
    """Writes nothing. `path` must lead to a place under `top`."""
    block = Block("", [], 0)

    def change(source: str) -> str:
        nonlocal block
        block = _chosen(store, tx, _reader_of(store, path, source), max_bytes)
        return with_block(source, block.text, path.resolve().name)

    content = edited(path, top, change)
    return block._replace(content=content)


def _reader_of(store: Store, path: Path, source: str) -> Listener:
    """Whoever reads the block has the rules that stand in the same file."""
    words, real = spelled(own_text(source)), os.path.realpath(path)

    def is_in_file(lesson: Lesson) -> bool:
        if not lesson.source or "\0" in lesson.source:
            return False
        return os.path.realpath(store.project / lesson.source) == real and stands_in(lesson.text, words)

    return Listener(loaded=is_in_file)


def _chosen(store: Store, tx: Transaction, reader: Listener, max_bytes: int | None) -> Block:
    """The brief, with its budget lowered until the whole block is within `max_bytes`."""
    in_holdout, most_tokens = bool(tx.config.holdout.share), None
    while True:
        verdicts = choose_brief(store, tx, reader, most_tokens)
        lessons = [lesson for lesson in served(verdicts) if lesson.pinned or not in_holdout]
        block = block_text(lessons, None if in_holdout else left_out(verdicts), max_bytes)
        size = len(block.encode()) + 1
        if max_bytes is None or size <= max_bytes:
            return Block(block, [lesson.id for lesson in lessons], left_out(verdicts))
        if not lessons:
            raise MemoError(f"The block needs {size} bytes before it holds any lesson. Allow more.")
        most_tokens = brief_tokens(lessons) - max(1, (size - max_bytes) // 8)


def renewed_files(store: Store, tx: Transaction, revision: str = "HEAD") -> dict[str, bytes]:
    """The new contents of each file whose block differs from the brief, by its path from the project's folder.

    HEAD stands for the work tree. A file that cannot be read holds up nothing else.
    """
    commit = None if revision == "HEAD" else revision
    names = list(dict.fromkeys([*marked_files(store, commit), *USUAL_FILES]))
    if commit is None:
        return _renewed(store, tx, _own(store, names))
    found = zip(names, store.git.read(*(f"{commit}:./{name}" for name in names)), strict=True)
    committed = {name: data for name, data in found if data and has_block(text.decode(data, "replace"))}
    if not committed:
        return {}
    with sources_at(store, commit) as sources:
        for name, data in committed.items():
            (sources.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (sources.folder / name).write_bytes(data)
        as_committed = store.with_records_at(store.root)
        as_committed.project = sources.folder
        return _renewed(as_committed, tx, _own(store, list(committed)))


def _own(store: Store, names: list[str]) -> list[str]:
    """Without the files of a project within this one, whose blocks come from its own store."""
    own = []
    for name in names:
        folders = Path(name).parents[:-1]
        if not any((store.project / folder / store.root.name / "config.yaml").exists() for folder in folders):
            own.append(name)
    return own


def _renewed(store: Store, tx: Transaction, names: list[str]) -> dict[str, bytes]:
    """While records are damaged, the blocks stay as they are, and lose no lesson."""
    renewed: dict[str, bytes] = {}
    if tx.faults():
        return renewed
    for name in names:
        path = store.project / name
        if path.is_symlink() or not path.is_file():
            continue
        try:
            source = text.decode(text.read_bytes(path, _FILE_LIMIT), "replace")
            if not has_block(source):
                continue
            tx.require_whole()
            if content := planned_block(store, tx, path, store.project, limit_in(source)).content:
                renewed[name] = content
        except MemoError as error:
            store.tell(f"The block in {name} was not renewed. {error}")
    if renewed and tx.config.holdout.share:
        store.tell(HOLDOUT)
    return renewed
