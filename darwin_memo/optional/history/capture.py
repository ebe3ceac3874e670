"""Changes this machine's history: brings in conversations and notes, summarises them, and erases them again."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

import webencodings
from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import TEXT_LIMIT, clean
from darwin_memo.base.text import calendar_day
from darwin_memo.llm import LlmWriter
from darwin_memo.optional.history.archive import (
    Archive,
    Digest,
    Note,
    group_by,
    history_vectors_path,
    notes_dir,
    open_archive,
    write_note,
)
from darwin_memo.optional.history.browse import messages_named
from darwin_memo.optional.history.transcripts import Message, Reader, parse_entry, stable_id, transcripts_of, utc_moment
from darwin_memo.search.embed import available_meaning
from darwin_memo.store.database import vector_cache
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal
from darwin_memo.store.worktrees import work_trees

# Longer lines are tool output or images.
_MAX_LINE_BYTES = 8 << 20
_FINGERPRINT_BYTES = 1024
# After this many lines, the messages are saved and the lock is let go.
_LINES_PER_BATCH = 5000
_MAX_DIGEST_LENGTH = 2400
_MAX_DIGEST_INPUT_LENGTH = 60_000


class Ingested(Struct, kw_only=True):
    """`added` and `known` count messages, and `skipped` the lines that hold none, such as tool output."""

    files: int = 0
    added: int = 0
    known: int = 0
    skipped: int = 0


class Digested(Struct, frozen=True, kw_only=True):
    """`pending` summaries are left for the next run, by the budget or by a failure."""

    made: list[Digest]
    pending: int


class Erased(Struct, frozen=True, kw_only=True):
    messages: int
    notice: str = "The clients' own transcripts are untouched, and these messages will not be read from them again."


class _DigestJob(NamedTuple):
    """A summary to make from `parts`, which is empty while a summary that it needs is still missing.

    `input_id` is stored with the summary, which is remade only when that changes.
    """

    period: str
    level: str
    input_id: str
    parts: list[str]


def ingest(store: Store, paths: Sequence[Path] = ()) -> Ingested:
    """Reads transcripts. A folder stands for the JSON Lines files below it, and no path for this project's."""
    total = Ingested()
    for file in _transcript_files(store, paths):
        store.progress(f"Reading {file.name}")
        counts = _read_transcript(store, file)
        if counts.skipped and not counts.added and not counts.known and file in paths:
            store.tell(
                f"No message in the new lines of {file}. We read Claude Code, Codex, Gemini and {{role, text, at}}."
            )
        total.files += 1
        total.added += counts.added
        total.known += counts.known
        total.skipped += counts.skipped
    if total.added:
        _embed(store)
    return total


def _transcript_files(store: Store, paths: Sequence[Path]) -> Iterable[Path]:
    if not paths:
        return transcripts_of(work_trees(store.git))
    files = []
    for path in paths:
        files += sorted(path.rglob("*.jsonl")) if path.is_dir() else [path]
    return files


def _read_transcript(store: Store, path: Path) -> Ingested:
    """Reads a transcript into the archive, from where the last reading stopped."""
    if not path.is_file():
        reason = "it is not a file" if path.exists() else "there is no such file"
        raise MemoError(f"Cannot read {path}: {reason}.")
    key = stable_id(str(path.resolve()))
    counts = Ingested()
    try:
        with path.open("rb") as original, TemporaryFile() as utf8_copy:
            chunks, _ = webencodings.iter_decode(iter(partial(original.read, _MAX_LINE_BYTES), b""), "utf-8")
            utf8_copy.writelines(str(chunk).replace("\r", "\n").encode() for chunk in chunks)
            reader = Reader(key, utc_moment(os.fstat(original.fileno()).st_mtime) or "")
            while True:
                with open_archive(store) as archive:
                    if _read_batch(archive, utf8_copy, key, reader, counts) < _LINES_PER_BATCH:
                        return counts
    except OSError as error:
        raise MemoError(f"Cannot read {path}: {error.strerror}.") from None


def _read_batch(archive: Archive, file: BinaryIO, key: str, reader: Reader, counts: Ingested) -> int:
    """Reads the next lines, adds them to `counts`, and returns their number. `reader` is for the file's start."""
    offset = 0
    # A file that was rewritten is read from its start. The messages' ids keep that from adding any twice.
    if row := archive.db.execute("SELECT offset, mark, conversation, at FROM files WHERE key = ?", (key,)).fetchone():
        last_offset, fingerprint, conversation, at = row
        if _fingerprint(file, last_offset) == fingerprint:
            offset = last_offset
            reader = Reader(conversation, at)
    file.seek(offset)
    messages = []
    lines_read = 0
    for line in islice(_lines(file), _LINES_PER_BATCH):
        lines_read += 1
        offset = file.tell()
        if message := reader.read(line):
            messages.append(message)
    added = archive.add(messages)
    progress = (key, offset, _fingerprint(file, offset), reader.conversation, reader.at)
    archive.db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", progress)
    counts.added += added
    counts.known += len(messages) - added
    counts.skipped += lines_read - len(messages)
    return lines_read


def _fingerprint(file: BinaryIO, offset: int) -> str:
    """A hash of the first and the last bytes before the offset."""
    length = min(offset, _FINGERPRINT_BYTES)
    file.seek(0)
    start = file.read(length)
    file.seek(offset - length)
    return hashlib.sha256(start + file.read(length)).hexdigest()


def _lines(file: BinaryIO) -> Iterator[str]:
    """A line that is too long comes as an empty one. A half-written last line is left for the next reading."""
    while data := file.readline(_MAX_LINE_BYTES):
        if len(data) == _MAX_LINE_BYTES and not data.endswith(b"\n"):
            while data and not data.endswith(b"\n"):
                data = file.readline(_MAX_LINE_BYTES)
            yield ""
        elif data.strip():
            line = data.decode(errors="replace")
            if not line.endswith("\n") and not parse_entry(line):
                return
            yield line


def _embed(store: Store) -> None:
    """Embeds the new messages in turns of a few seconds, between which a search can take the lock."""
    meaning = available_meaning(store, history_vectors_path(store))
    if meaning is None:
        return
    from darwin_memo.search.meaning import Space

    remaining = None
    while True:
        with open_archive(store) as archive:
            space = Space(archive.words, meaning.model, meaning.vectors)
            if len(space.missing) in (0, remaining):
                return
            remaining = len(space.missing)
            store.progress(f"Embedding, with {remaining:,} messages to go")
            space.fill((), archive.text, 5)


def note(store: Store, text: str) -> Note:
    cleaned = clean(text, "note", TEXT_LIMIT)
    if cleaned is None:
        raise MemoError("The note is empty. Say what you noticed.")
    return write_note(store, cleaned, origin="user")


def digest(store: Store) -> Digested:
    """Has the language model write the summaries that are due. The lock is not held while it writes."""
    if not personal(store).llm_command:
        raise MemoError("Summaries need a language model. Name one with: darwin-memo personal llm_command 'PROGRAM'")
    writer = LlmWriter(store)
    made: list[Digest] = []
    tried = set()
    while True:
        with open_archive(store) as archive:
            jobs = _due_digests(archive)
        ready = [job for job in jobs if job.parts and job.period not in tried]
        if not ready or not writer.available:
            return Digested(made=made, pending=len(jobs))
        job = ready[0]
        tried.add(job.period)
        request = f"Summarise this {job.level} of work on a code repository: what was done, decided and learned."
        if summary := writer.ask(request, job.parts, _MAX_DIGEST_LENGTH):
            with open_archive(store) as archive:
                if job in _due_digests(archive):  # Unless some of it was forgotten meanwhile.
                    row = (job.period, job.level, job.input_id, summary)
                    archive.db.execute("INSERT OR REPLACE INTO digests VALUES (?, ?, ?, ?)", row)
                    made.append(Digest(job.period, job.level, summary))


def _due_digests(archive: Archive) -> list[_DigestJob]:
    """The summaries that are missing or out of date, each after those that it is made from."""
    rows = archive.db.execute("SELECT period, input, text FROM digests")
    stored = {(period, input_id): text for period, input_id, text in rows}
    up_to_date: dict[str, str] = {}
    due = []

    def consider(job: _DigestJob) -> None:
        if job.parts and (job.period, job.input_id) in stored:
            up_to_date[job.period] = stored[job.period, job.input_id]
        else:
            due.append(job)

    messages = archive.select("1")
    spoken = [message for message in messages if message.role != "note"]
    conversations = group_by(spoken, lambda message: message.conversation)
    days = group_by(messages, lambda message: message.at[:10])
    for level, groups in (("conversation", conversations), ("day", days)):
        for period, members in groups.items():
            message_ids = [message.id for message in members]
            lines = [f"{message.at[:16]} {message.role}: {message.text}" for message in members]
            consider(_DigestJob(period, level, stable_id(message_ids), _shorten(lines)))

    # A week can straddle two months, so a month is made from its days.
    weeks = group_by(sorted(days), _week_of)
    months = group_by(sorted(days), lambda day: day[:7])
    years = group_by(months, lambda month: month[:4])
    for level, periods in (("week", weeks), ("month", months), ("year", years)):
        for period, children in periods.items():
            parts = []
            if all(up_to_date.get(child) for child in children):
                parts = _shorten([f"{child}: {up_to_date[child]}" for child in children])
            consider(_DigestJob(period, level, stable_id(parts), parts))
    return due


def _shorten(lines: list[str]) -> list[str]:
    """Fits the lines into one request. The longest are cut first, so that every message has a say."""
    width = _MAX_DIGEST_INPUT_LENGTH
    while width > 100 and sum(min(len(line), width) for line in lines) > _MAX_DIGEST_INPUT_LENGTH:
        width //= 2
    step = 1 + len(lines) * 60 // _MAX_DIGEST_INPUT_LENGTH
    return [line[:width] for line in lines[::step]]


def _week_of(day: str) -> str:
    year, week, _ = date.fromisoformat(day).isocalendar()
    return f"{year}-W{week:02}"


def forget(store: Store, identifier: str | None = None, *, day: str | None = None, everything: bool = False) -> Erased:
    """Erase messages with their index entries, vectors, and the summaries and drafts that were made from them."""
    if [identifier is not None, day is not None, everything].count(True) != 1:
        raise MemoError("Say what to forget, in one way: an id, --day DATE or --all.")
    with open_archive(store) as archive:
        if identifier is not None:
            messages = messages_named(archive, identifier)
        else:
            messages = archive.select("at LIKE ?", f"{calendar_day(day) or ''}%")
        erased = {message.id for message in messages}
        for message in messages:
            if message.role == "note":
                notes_dir(store).delete(message.id)
        for draft in store.drafts:
            if not erased.isdisjoint(draft.evidence):
                store.drafts.put(draft.id, draft.blanked())
        _delete_digests(archive, messages)
        archive.erase(sorted(erased))
        with vector_cache(history_vectors_path(store)) as cache:
            cache.keep_only({key for _, key in archive.words.text_keys()})
    return Erased(messages=len(erased))


def _delete_digests(archive: Archive, messages: Iterable[Message]) -> None:
    periods: set[str] = set()
    for message in messages:
        day = message.at[:10]
        periods.update((message.conversation, day, _week_of(day), day[:7], day[:4]))
    for period in periods:
        archive.db.execute("DELETE FROM digests WHERE period = ?", (period,))
