"""Keeps the blocks that `render` writes into rule files equal to the brief, for agents where nothing is installed."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import decode, edited_contents, read_bytes
from darwin_memo.ledger.records import Lesson
from darwin_memo.lessons.lineage import appears_in, spaced_words
from darwin_memo.lessons.prompt import USUAL_FILES, block_max_bytes, block_text, has_block, marked_files, with_block
from darwin_memo.rules.rule_files import without_rendered_block
from darwin_memo.rules.sources import sources_at
from darwin_memo.serving.brief import brief_tokens, choose_brief, count_left_out
from darwin_memo.serving.policy import Listener, served
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

HOLDOUT_NOTICE = (
    "While holdout.share is set, the block holds only pinned lessons, since a file cannot be withheld from one task. "
    "The hooks give the others."
)
_MAX_FILE_BYTES = 8 << 20


class Block(NamedTuple):
    text: str
    lessons: list[str]
    # How many lessons had no room.
    omitted: int
    # The whole file with the block in it. None if the file is like that already.
    content: bytes | None = None


def planned_block(store: Store, tx: Transaction, path: Path, top: Path, max_bytes: int | None) -> Block:
    """The block that the file should have. Nothing is written. `path` must lead to a place under `top`."""
    block = Block("", [], 0)

    def put_block_in(file_text: str) -> str:
        nonlocal block
        block = _block_within(tx, _reader_of(store, path, file_text), max_bytes)
        return with_block(file_text, block.text, path.resolve().name)

    content = edited_contents(path, top, put_block_in)
    return block._replace(content=content)


def renewed_files(store: Store, tx: Transaction, revision: str = "HEAD") -> dict[str, bytes]:
    """The new contents of each file whose block differs from the brief, by its path from the project's folder.

    HEAD stands for the work tree. A file that cannot be read holds up nothing else.
    """
    commit = None if revision == "HEAD" else revision
    names = list(dict.fromkeys([*marked_files(store, commit), *USUAL_FILES]))
    if commit is None:
        return _renew(store, tx, _without_nested_projects(store, names))
    committed = _committed_files_with_blocks(store, commit, names)
    if not committed:
        return {}
    with sources_at(store, commit) as sources:
        for name, data in committed.items():
            copy = sources.folder / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(data)
        store_at_commit = store.with_records_at(store.root)
        store_at_commit.project = sources.folder
        return _renew(store_at_commit, tx, _without_nested_projects(store, committed))


def _reader_of(store: Store, path: Path, file_text: str) -> Listener:
    """An agent that reads the file, and so has the rules that stand outside its block."""
    words = spaced_words(without_rendered_block(file_text))
    real_path = os.path.realpath(path)

    def is_in_file(lesson: Lesson) -> bool:
        if not lesson.source or "\0" in lesson.source:
            return False
        return os.path.realpath(store.project / lesson.source) == real_path and appears_in(lesson.text, words)

    return Listener(loaded=is_in_file)


def _block_within(tx: Transaction, reader: Listener, max_bytes: int | None) -> Block:
    """The brief as a block, with its budget lowered until the whole block is within `max_bytes`."""
    in_holdout = bool(tx.config.holdout.share)
    max_tokens = None
    while True:
        verdicts = choose_brief(tx, reader, max_tokens)
        lessons = [lesson for lesson in served(verdicts) if lesson.pinned or not in_holdout]
        omitted = count_left_out(verdicts)
        omitted_to_mention = None if in_holdout else omitted
        text = block_text(lessons, omitted_to_mention, max_bytes)
        size = len(text.encode()) + 1
        if max_bytes is None or size <= max_bytes:
            return Block(text, [lesson.id for lesson in lessons], omitted)
        if not lessons:
            raise MemoError(f"The block needs {size} bytes before it holds any lesson. Allow more.")
        max_tokens = brief_tokens(lessons) - max(1, (size - max_bytes) // 8)


def _committed_files_with_blocks(store: Store, commit: str, names: list[str]) -> dict[str, bytes]:
    objects = [f"{commit}:./{name}" for name in names]
    files = {}
    for name, data in zip(names, store.git.read(*objects), strict=True):
        if data and has_block(decode(data, "replace")):
            files[name] = data
    return files


def _without_nested_projects(store: Store, names: Iterable[str]) -> list[str]:
    """Leaves out the files of a project within this one, whose blocks come from its own store."""
    own_names = []
    for name in names:
        folders = Path(name).parents[:-1]
        is_nested = any((store.project / folder / store.root.name / "config.yaml").exists() for folder in folders)
        if not is_nested:
            own_names.append(name)
    return own_names


def _renew(store: Store, tx: Transaction, names: list[str]) -> dict[str, bytes]:
    if tx.faults():  # While records are damaged, the blocks stay as they are, so that they lose no lesson.
        return {}
    renewed = {}
    for name in names:
        path = store.project / name
        if path.is_symlink() or not path.is_file():
            continue
        try:
            content = _renewed_content(store, tx, path)
        except MemoError as error:
            store.tell(f"The block in {name} was not renewed. {error}")
            continue
        if content:
            renewed[name] = content
    if renewed and tx.config.holdout.share:
        store.tell(HOLDOUT_NOTICE)
    return renewed


def _renewed_content(store: Store, tx: Transaction, path: Path) -> bytes | None:
    """None if the file has no block, or one that is up to date."""
    file_text = decode(read_bytes(path, _MAX_FILE_BYTES), "replace")
    if not has_block(file_text):
        return None
    tx.require_readable_format()
    return planned_block(store, tx, path, store.project, block_max_bytes(file_text)).content
