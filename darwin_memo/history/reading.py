"""Reads a transcript into the archive, from where the last reading stopped."""

import hashlib
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

import webencodings

from darwin_memo.base.errors import MemoError
from darwin_memo.history.archive import Archive, Message, opened
from darwin_memo.history.transcripts import Reader, entry_of, stable_id, utc
from darwin_memo.store.folder import Store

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
