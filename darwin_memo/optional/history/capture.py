"""Bring conversations and notes into this machine's history, summarise them, and erase them again."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

import webencodings
from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import TEXT_LIMIT, clean
from darwin_memo.base.text import calendar_day
from darwin_memo.llm import Writer
from darwin_memo.optional.history import browse
from darwin_memo.optional.history.archive import Archive, Message, Note, history_vectors, notes, opened, write_note
from darwin_memo.optional.history.browse import messages_named
from darwin_memo.optional.history.transcripts import Reader, entry_of, stable_id, transcripts_of, utc
from darwin_memo.search.embed import meaning_at_hand
from darwin_memo.store.database import vector_cache
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.store.worktrees import work_trees

# JOINED reading:
# Reads a transcript into the archive, from where the last reading stopped.

# Longer lines are tool output or images.
_LINE_LIMIT = 8 << 20
_MARK = 1024
# Saved, and the lock let go, after this many lines.
_STRIDE = 5000


class Read(NamedTuple):
    added: int = 0
    known: int = 0
    skipped: int = 0


def read_transcript(store: Store, path: Path) -> Read:
    if not path.is_file():
        raise MemoError(f"Cannot read {path}: {'it is not a file' if path.exists() else 'there is no such file'}.")
    key, total = stable_id(str(path.resolve())), Read()
    try:
        with path.open("rb") as raw, TemporaryFile() as file:
            chunks, _ = webencodings.iter_decode(iter(partial(raw.read, _LINE_LIMIT), b""), "utf-8")
            file.writelines(str(chunk).encode() for chunk in chunks)
            fresh = Reader(key, utc(os.fstat(raw.fileno()).st_mtime) or "")
            while True:
                with opened(store) as archive:
                    step = _stride(archive, file, key, fresh)
                total = Read(*map(sum, zip(total, step, strict=True)))
                if sum(step) < _STRIDE:
                    return total
    except OSError as error:
        raise MemoError(f"Cannot read {path}: {error.strerror}.") from None


def _stride(archive: Archive, file: BinaryIO, key: str, fresh: Reader) -> Read:
    row = archive.db.execute("SELECT offset, mark, conversation, at FROM files WHERE key = ?", (key,)).fetchone()
    # A file that was rewritten is read from its start. The messages' ids keep that from adding any twice.
    offset, reader = (row[0], Reader(*row[2:])) if row and _mark(file, row[0]) == row[1] else (0, fresh)
    file.seek(offset)
    messages, skipped = [], 0
    for line, end in _lines(file):
        if said := reader.read(line):
            messages.append(Message(said.id, said.conversation, "", said.role, said.at, said.text))
        else:
            skipped += 1
        offset = end
        if len(messages) + skipped == _STRIDE:
            break
    added = archive.add(messages)
    progress = (key, offset, _mark(file, offset), reader.conversation, reader.at)
    archive.db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", progress)
    return Read(added, len(messages) - added, skipped)


def _lines(file: BinaryIO) -> Iterator[tuple[str, int]]:
    """Each with the offset of its end. A last line that is half written is left for the next reading."""
    while data := file.readline(_LINE_LIMIT):
        if len(data) == _LINE_LIMIT and not data.endswith(b"\n"):
            while data and not data.endswith(b"\n"):
                data = file.readline(_LINE_LIMIT)
            yield "", file.tell()
            continue
        for line in filter(bytes.strip, data.split(b"\r")):
            decoded = line.decode(errors="replace")
            if not data.endswith(b"\n") and data.endswith(line) and not entry_of(decoded):
                return
            yield decoded, file.tell()


def _mark(file: BinaryIO, offset: int) -> str:
    file.seek(0)
    start = file.read(min(offset, _MARK))
    file.seek(max(0, offset - _MARK))
    return hashlib.sha256(start + file.read(min(offset, _MARK))).hexdigest()


# JOINED capture:
# Bring conversations and notes into this machine's history, summarise them, and erase them again.

_DIGEST_LIMIT = 2400


class Ingested(Struct, kw_only=True):
    """`added` and `known` count messages, and `skipped` the lines that hold none, such as tool output."""

    files: int = 0
    added: int = 0
    known: int = 0
    skipped: int = 0


class Digested(Struct, frozen=True, kw_only=True):
    """`pending` summaries are left for the next run, by the budget or by a failure."""

    made: list[browse.Digest]
    pending: int


class Erased(Struct, frozen=True, kw_only=True):
    messages: int
    notice: str = "The clients' own transcripts are untouched, and these messages will not be read from them again."


def ingest(store: Store, paths: Sequence[Path] = ()) -> Ingested:
    """A folder stands for the JSON Lines files below it, and no path at all for this project's transcripts."""
    files = [file for path in paths for file in (sorted(path.rglob("*.jsonl")) if path.is_dir() else [path])]
    result = Ingested()
    for file in files if paths else transcripts_of(work_trees(store.git)):
        store.progress(f"Reading {file.name}")
        read = read_transcript(store, file)
        if read.skipped and not read.added + read.known and file in paths:
            store.tell(
                f"No message in the new lines of {file}. We read Claude Code, Codex, Gemini and {{role, text, at}}."
            )
        result.files += 1
        result.added += read.added
        result.known += read.known
        result.skipped += read.skipped
    if result.added:
        _embed(store)
    return result


def _embed(store: Store) -> None:
    """In turns of a few seconds, between which a search can take the lock."""
    meaning = meaning_at_hand(store, history_vectors(store))
    if meaning is None:
        return
    from darwin_memo.search.meaning import Space

    left = None
    while True:
        with opened(store) as archive:
            space = Space(archive.words, meaning.model, meaning.vectors)
            if len(space.missing) in (0, left):
                return
            left = len(space.missing)
            store.progress(f"Embedding, with {left:,} messages to go")
            space.fill((), archive.text, 5)


def note(store: Store, text: str) -> Note:
    cleaned = clean(text, "note", TEXT_LIMIT)
    if cleaned is None:
        raise MemoError("The note is empty. Say what you noticed.")
    return write_note(store, cleaned, origin="user")


def digest(store: Store) -> Digested:
    """The lock is not held while the program writes."""
    if not personal(store).llm_command:
        raise MemoError("Summaries need a language model. Name one with: darwin-memo personal llm_command 'PROGRAM'")
    writer = Writer(store)
    made: list[browse.Digest] = []
    tried = set()
    while True:
        with opened(store) as archive:
            jobs = browse.due(archive)
        job = next((each for each in jobs if each.parts and each.period not in tried), None)
        if job is None or not writer.available:
            return Digested(made=made, pending=len(jobs))
        tried.add(job.period)
        request = f"Summarise this {job.level} of work on a code repository: what was done, decided and learned."
        if summary := writer.ask(request, job.parts, _DIGEST_LIMIT):
            with opened(store) as archive:
                if job in browse.due(archive):  # Unless some of it was forgotten meanwhile.
                    browse.save(archive, job, summary)
                    made.append(browse.Digest(job.period, job.level, summary))


def forget(store: Store, identifier: str | None = None, *, day: str | None = None, everything: bool = False) -> Erased:
    """Erase messages with their index entries, vectors, and the summaries and drafts that were made from them."""
    if [identifier is not None, day is not None, everything].count(True) != 1:
        raise MemoError("Say what to forget, in one way: an id, --day DATE or --all.")
    with opened(store) as archive:
        if identifier is not None:
            messages = messages_named(archive, identifier)
        else:
            messages = archive.select("at LIKE ?", f"{calendar_day(day) or ''}%")
        erased = {message.id for message in messages}
        for message in messages:
            if message.role == "note":
                notes(store).delete(message.id)
        for draft in store.drafts:
            if not erased.isdisjoint(draft.evidence):
                store.drafts.put(draft.id, draft.blanked())
        browse.drop(archive, messages)
        archive.erase(sorted(erased))
        with vector_cache(history_vectors(store)) as cache:
            cache.keep_only({key for _, key in archive.words.keyed()})
    return Erased(messages=len(erased))
