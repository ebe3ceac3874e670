"""The files of a change, with the lines that it adds and removes: between commits, staged, or in the work tree."""

import codecs
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from darwin_memo.base.git import Git
from darwin_memo.store.folder import Store

# JOINED notebooks:
# The source lines of a Jupyter notebook's cells, each with its place in the file.


class Place(NamedTuple):
    """A line of a file. In a notebook, `cell` says where an editor shows it."""

    line: int
    cell: str | None = None


class _Cell(msgspec.Struct):
    source: str | list[str] = ""


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


def is_notebook(path: str) -> bool:
    return path.endswith(".ipynb")


def source_lines(text: str) -> list[tuple[str, Place]]:
    """Outputs and metadata are left out, and an empty line ends each cell. Raises ValueError for any other file."""
    try:
        cells = msgspec.json.decode(text, type=_Notebook).cells if text else []
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    lines: list[tuple[str, Place]] = []
    finder = _Finder(text)
    for number, cell in enumerate(cells, start=1):
        start = finder.line_of("source")
        source = cell.source if isinstance(cell.source, str) else "".join(cell.source)
        pieces = [source] if isinstance(cell.source, str) else cell.source
        starts = [finder.line_of(piece) for piece in pieces] or [start]
        for index, line in enumerate(source.removesuffix("\n").split("\n")):
            in_file = starts[min(index, len(starts) - 1)]
            lines.append((line, Place(in_file, f"cell {number}, line {index + 1}")))
        lines.append(("", Place(start)))
    return lines


class _Finder:
    """Goes through a JSON text from one string to the next."""

    def __init__(self, text: str) -> None:
        self._text, self._position, self._line = text, 0, 1

    def line_of(self, string: str) -> int:
        """That of the one before, if the file spells it in an unusual way."""
        for only_ascii in (False, True):
            spelled = json.dumps(string, ensure_ascii=only_ascii)
            if (found := self._text.find(spelled, self._position)) >= 0:
                self._line += self._text.count("\n", self._position, found)
                self._position = found + len(spelled)
                break
        return self._line


# JOINED patches:
# Reads git's patches. Where a patch does not show a file's lines as a person would see them, it reads the file.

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


# JOINED changes:
# The files of a change, with the lines that it adds and removes: between commits, staged, or in the work tree.

_NEW_FILES = 2000
_NEW_LINES = 2_000_000


def outside(store: Store) -> tuple[str, ...]:
    return "--", ".", f":(exclude){store.root.name}"


def between(store: Store, base: str, head: str) -> list[Changed]:
    return read_patch(store.git, store.git.run("diff", *PATCH_OPTIONS, base, head, *outside(store)))


def messages(store: Store, base: str, head: str = "HEAD") -> list[str]:
    """The messages of the commits that `head` adds to `base`. One of them may excuse an obligation."""
    log = store.git.ask("log", "-z", "--no-show-signature", "--format=%B", head, f"^{base}", "--")
    return log.split("\0") if log else []


def staged(store: Store, base: str) -> list[Changed]:
    """What the next commit would hold. In a hook, git names the index that it is about to commit."""
    git = store.git
    if index := os.environ.get("GIT_INDEX_FILE"):
        git = Git(git.folder, {"GIT_INDEX_FILE": str(git.top / index)})
    conflicts = dict.fromkeys(
        entry.partition("\t")[2] for entry in git.names("ls-files", "--unmerged", *outside(store))
    )
    # Unlike `diff`, `diff-index` takes a file that was added with `--intent-to-add` for staged.
    options = ("--cached", "--ita-invisible-in-index", "--diff-filter=u", *PATCH_OPTIONS)
    files = read_patch(git, git.run("diff-index", *options, base, *outside(store)))
    return files + [Changed(path, {}, [], unread="in conflict") for path in conflicts]


def in_work_tree(store: Store, base: str, *paths: str, most_new: int = _NEW_FILES) -> list[Changed]:
    """Untracked files count as added, and `most_new` of them are read.

    With `paths`, only those are read, and without what a merge in progress has brought into them.
    """
    which = ("--", *(f":(literal){path}" for path in paths)) if paths else outside(store)
    untracked = list(_untracked(store.git, which, most_new))
    files = tracked(store, base, which) + untracked
    if not paths:
        return files
    if files and store.git.commit("MERGE_HEAD"):
        files = _also_new_in(files, [*tracked(store, "MERGE_HEAD", which), *untracked])
    rest = whole_change(store, base)
    return [file._replace(whole_change=rest) for file in files]


def _also_new_in(files: list[Changed], others: list[Changed]) -> list[Changed]:
    added = {file.path: file.added for file in others}
    own = []
    for file in files:
        if file.path in added:
            lines = {number: line for number, line in file.added.items() if number in added[file.path]}
            own.append(file._replace(added=lines))
    return own


def whole_change(store: Store, base: str) -> Callable[[], Sequence[Changed]]:
    """For `Changed.whole_change`. It asks git only once a line matches, and only once."""
    return cache(lambda: tracked(store, base))


def tracked(store: Store, base: str, which: Sequence[str] = ()) -> list[Changed]:
    """The work tree without its untracked files. `git diff` would rewrite the index, which `diff-index` does not."""
    git, unreadable = store.git, []
    compared = (base, *(which or outside(store)))
    patch = git.ask("diff-index", *PATCH_OPTIONS, *compared)
    if patch is None:  # Git gives up at the first file that it may not read.
        present = git.names("diff-index", "--name-only", "--relative", "--diff-filter=d", *compared)
        unreadable = [path for path in present if not os.access(git.folder / path, os.R_OK)]
        patch = git.run("diff-index", *PATCH_OPTIONS, *compared, *(f":(exclude,literal){path}" for path in unreadable))
    files = read_patch(git, patch, is_work_tree=True)
    return files + [Changed(path, {}, [], unread="unreadable") for path in unreadable]


def _untracked(git: Git, which: Sequence[str], most: int) -> Iterator[Changed]:
    lines = 0
    for number, path in enumerate(git.names("ls-files", "--others", "--exclude-standard", *which)):
        file = Changed(path.removesuffix("/"), {}, [])
        if number < most and lines < _NEW_LINES:
            file = read_whole(git, file)
            lines += len(file.added)
            yield file
        else:
            yield file._replace(unread="too many untracked files")


def fork_point(store: Store, target: str | None = None, heads: Sequence[str] = ("HEAD",)) -> str:
    """Where HEAD left a branch, by default the default one: of its local and its remote tip, the later place.

    With several `heads`, it is the place that their merge will have.
    """
    git, head = store.git, store.git.resolve(heads[0])
    forks = [fork for tip in target_tips(store, target) if (fork := git.ask("merge-base", tip, head, *heads[1:]))]
    if forks[1:] and git.branch() == store.default_branch():  # What has not been pushed is still the change.
        return forks[forks[0] == head]
    return forks[bool(forks[1:]) and git.is_ancestor(*forks)] if forks else head


def target_tips(store: Store, target: str | None) -> list[str]:
    return [store.git.resolve(target)] if target else store.git.tips(store.default_branch())
