"""Reads git's patches. Where a patch does not show a file's lines as a person would see them, it reads the file."""

import codecs
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base.git import Git
from darwin_memo.cues.notebooks import Place, is_notebook, source_lines

# Whatever the user's git settings say. A renamed file is one whose lines have all moved.
PATCH_OPTIONS = (
    "--patch", "--unified=0", "--inter-hunk-context=0", "--no-renames", "--relative", "--no-color", "--no-ext-diff",
    "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/", "--submodule=short", "--ignore-submodules=dirty",
    "--full-index",
)  # fmt: skip
FILE_LIMIT = 16 << 20
_BLOBS = re.compile(r"\nindex (\w+)\.\.(\w+)")
_NO_FILE = re.compile(r"\n(?:index \S+|(?:new|deleted) file mode) (120000|160000)")
_NO_NEWLINE = re.compile(r"\n\\ .*")
_NEVER_TEXT = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".woff", ".woff2", ".ttf", ".zip", ".gz", ".jar")


class Changed(NamedTuple):
    """`added` maps line numbers to lines. In an edit that a hook reports, they only count the added lines.

    In a notebook they count the lines of its cells, whose `places` are given. `unread` says why no line was read.
    For a file that was read alone, `whole_change` gives all the others too, since its lines may come from them.
    """

    path: str
    added: dict[int, str]
    removed: list[str]
    deleted: bool = False
    unread: str | None = None
    places: dict[int, Place] | None = None
    whole_change: "Callable[[], Sequence[Changed]] | None" = None
    only_mode: bool = False

    def place(self, number: int) -> Place:
        return self.places[number] if self.places else Place(number)


class _UnreadError(Exception):
    """Its message says why a file's lines cannot be read."""


def read_patch(git: Git, patch: str, *, is_work_tree: bool = False) -> list[Changed]:
    """The files of a patch made with `PATCH_OPTIONS`. Git is called only for notebooks, and what it takes as binary."""
    files = []
    for section in f"\n{patch}\n".split("\ndiff --git ")[1:]:
        header, _, hunks = section.partition("\n@@ ")
        names = header.partition("\n")[0]
        # Both sides have one name, so the second half of the line is that name.
        path = _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")
        file = Changed(path, {}, [], "\ndeleted file mode " in header)
        if mode := _NO_FILE.search(header):
            file = file._replace(unread="a submodule" if mode[1] == "160000" else None)
        elif (is_notebook(path) or "\nBinary files " in header) and (blobs := _BLOBS.search(header)):
            file = read_whole(git, file, blobs[1], None if is_work_tree and not file.deleted else blobs[2])
        elif hunks:
            _take_lines(file, hunks)
        elif "\nold mode " in header:
            file = file._replace(only_mode=True)
        files.append(file)
    return files


def _take_lines(file: Changed, hunks: str) -> None:
    """Without context, a hunk is its removed lines and then its added ones. So no line needs a look of its own."""
    if "\n\\ " in hunks:
        hunks = _NO_NEWLINE.sub("", hunks)
    if "\r" in hunks:
        hunks = f"{hunks}\n".replace("\r\n", "\n")
    for hunk in hunks.rstrip("\n").split("\n@@ "):
        before, *added = hunk.split("\n+")
        heading, *removed = before.split("\n-")
        file.removed.extend(removed)
        if added:
            file.added.update(enumerate(added, int(heading.split(" ", 2)[1].partition(",")[0])))


def _unquoted(name: str) -> str:
    return os.fsdecode(codecs.escape_decode(os.fsencode(name[1:-1]))[0]) if name.startswith('"') else name


def read_whole(git: Git, file: Changed, old_blob: str = "", new_blob: str | None = None) -> Changed:
    """Compares two versions of a file. By default it is new, and lies in the work tree."""
    if file.path.lower().endswith(_NEVER_TEXT):
        return file._replace(unread="binary")
    try:
        new = _text(_from_disk(git.folder / file.path) if new_blob is None else _from_git(git, new_blob))
        old = _text(_from_git(git, old_blob))
        if is_notebook(file.path):
            return _compared_by_cells(file, old, new)
    except _UnreadError as reason:
        return file._replace(unread=str(reason))
    return _compared(file, _lines(old), _lines(new))


def _from_disk(path: Path) -> bytes:
    if path.is_symlink():
        return b""
    if not path.is_file():
        raise _UnreadError("a repository of its own" if path.is_dir() else "unreadable")
    try:
        if path.stat().st_size > FILE_LIMIT:
            raise _UnreadError("too large")
        return path.read_bytes()
    except OSError:
        raise _UnreadError("unreadable") from None


def _from_git(git: Git, blob: str) -> bytes:
    if not blob.strip("0"):
        return b""
    if int(git.ask("cat-file", "-s", blob) or 0) > FILE_LIMIT:
        raise _UnreadError("too large")
    (data,) = git.read(blob)
    if data is None:
        raise _UnreadError("unreadable")
    return data


def _text(data: bytes) -> str:
    if b"\0" in data[:8000]:  # As git tells, where no attribute says otherwise.
        raise _UnreadError("binary")
    return os.fsdecode(data).replace("\r\n", "\n")


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _compared_by_cells(file: Changed, old: str, new: str) -> Changed:
    try:
        before, after = source_lines(old), source_lines(new)
    except ValueError:
        raise _UnreadError("not a valid notebook") from None
    file = file._replace(places={number: place for number, (_, place) in enumerate(after, start=1)})
    return _compared(file, [line for line, _ in before], [line for line, _ in after])


def _compared(file: Changed, old: list[str], new: list[str]) -> Changed:
    if not (old and new):
        return file._replace(added=dict(enumerate(new, start=1)), removed=old)
    if old != new:
        with tempfile.TemporaryDirectory() as folder:
            for name, lines in (("old", old), ("new", new)):
                Path(folder, name).write_bytes(os.fsencode("\n".join([*lines, ""])))
            patch = Git(Path(folder)).call("diff", "--no-index", "--text", *PATCH_OPTIONS, "old", "new").stdout
        _take_lines(file, os.fsdecode(patch).partition("\n@@ ")[2])
    return file
