"""Reads the files of a change, with the lines that it adds and removes: between commits, staged, or in the work tree.

The lines come from git's patches. Where a patch does not show them as a person would see them, as with a notebook,
both versions of the file are read and compared.
"""

import codecs
import json
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from darwin_memo.base.git import Git
from darwin_memo.store.folder import Store

# These override the user's git settings. A renamed file is one whose lines have all moved.
PATCH_OPTIONS = (
    "--patch", "--unified=0", "--inter-hunk-context=0", "--no-renames", "--relative", "--no-color", "--no-ext-diff",
    "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/", "--submodule=short", "--ignore-submodules=dirty",
    "--full-index",
)  # fmt: skip
_MAX_FILE_BYTES = 16 << 20
_MAX_UNTRACKED_FILES = 2000
_MAX_UNTRACKED_LINES = 2_000_000
_BLOB_IDS = re.compile(r"\nindex (\w+)\.\.(\w+)")
_LINK_OR_SUBMODULE_MODE = re.compile(r"\n(?:index \S+|(?:new|deleted) file mode) (120000|160000)")
_SUBMODULE_MODE = "160000"
_WORD = re.compile(r"\w+")
_NO_NEWLINE_MARKER = re.compile(r"\n\\ .*")
_BINARY_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".woff", ".woff2", ".ttf", ".zip", ".gz", ".jar")


class Place(NamedTuple):
    """A line of a file. In a notebook, `cell` says where an editor shows it."""

    line: int
    cell: str | None = None


class ChangedFile(NamedTuple):
    """One file of a change.

    `added` maps line numbers to lines. In an edit that a hook reports, the numbers count only the added lines. In a
    notebook they count the lines of its cells, and `places` says where each is in the file.

    `unread` says why no line was read. If the file was read alone, `whole_change` returns the other files too, since
    its lines may have moved from them.
    """

    path: str
    added: dict[int, str]
    removed: list[str]
    deleted: bool = False
    unread: str | None = None
    places: dict[int, Place] | None = None
    whole_change: "Callable[[], Sequence[ChangedFile]] | None" = None
    only_mode: bool = False

    def place(self, number: int) -> Place:
        return self.places[number] if self.places else Place(number)


class _UnreadError(Exception):
    """Its message says why a file's lines cannot be read."""


class _Cell(msgspec.Struct):
    source: str | list[str] = ""


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


def fork_point(store: Store, target: str | None = None, heads: Sequence[str] = ("HEAD",)) -> str:
    """The commit at which HEAD left the branch `target`, which by default is the default branch.

    If its local and its remote tip give two such commits, it is the later one. With several `heads`, it is the fork
    point that their merge will have.
    """
    git = store.git
    head = git.resolve(heads[0])
    forks = []
    for tip in target_tips(store, target):
        if fork := git.ask("merge-base", tip, head, *heads[1:]):
            forks.append(fork)
    if not forks:
        return head
    if len(forks) == 1:
        return forks[0]
    local, remote = forks
    if git.branch() == store.default_branch():  # What has not been pushed is still the change.
        return remote if local == head else local
    return remote if git.is_ancestor(local, remote) else local


def target_tips(store: Store, target: str | None) -> list[str]:
    """The commit of `target`, or else the local and the remote tip of the default branch."""
    if target:
        return [store.git.resolve(target)]
    return store.git.tips(store.default_branch())


def commit_messages(store: Store, base: str, head: str = "HEAD") -> list[str]:
    """The messages of the commits that `head` adds to `base`. One of them may excuse an obligation."""
    log = store.git.ask("log", "-z", "--no-show-signature", "--format=%B", head, f"^{base}", "--")
    return log.split("\0") if log else []


def between(store: Store, base: str, head: str) -> list[ChangedFile]:
    return read_patch(store.git, store.git.run("diff", *PATCH_OPTIONS, base, head, *store.project_pathspec))


def staged(store: Store, base: str) -> list[ChangedFile]:
    """What the next commit would change. In a hook, git names the index that it is about to commit."""
    git = store.git
    if index := os.environ.get("GIT_INDEX_FILE"):
        git = Git(git.folder, {"GIT_INDEX_FILE": str(git.top / index)})
    conflicts = {}
    for entry in git.names("ls-files", "--unmerged", *store.project_pathspec):
        path = entry.partition("\t")[2]
        conflicts[path] = ChangedFile(path, {}, [], unread="in conflict")
    # Unlike `diff`, `diff-index` takes a file that was added with `--intent-to-add` for staged.
    options = ("--cached", "--ita-invisible-in-index", "--diff-filter=u", *PATCH_OPTIONS)
    files = read_patch(git, git.run("diff-index", *options, base, *store.project_pathspec))
    return [*files, *conflicts.values()]


def tracked(store: Store, base: str, pathspec: Sequence[str] = ()) -> list[ChangedFile]:
    """What the work tree changes, without its untracked files.

    It uses `git diff-index`, since `git diff` would rewrite the index.
    """
    git = store.git
    arguments = (base, *(pathspec or store.project_pathspec))
    unreadable = []
    patch = git.ask("diff-index", *PATCH_OPTIONS, *arguments)
    if patch is None:  # Git gives up at the first file that it may not read.
        present = git.names("diff-index", "--name-only", "--relative", "--diff-filter=d", *arguments)
        unreadable = [path for path in present if not os.access(git.folder / path, os.R_OK)]
        exclusions = [f":(exclude,literal){path}" for path in unreadable]
        patch = git.run("diff-index", *PATCH_OPTIONS, *arguments, *exclusions)
    files = read_patch(git, patch, is_work_tree=True)
    for path in unreadable:
        files.append(ChangedFile(path, {}, [], unread="unreadable"))
    return files


def in_work_tree(store: Store, base: str, *paths: str, max_untracked: int = _MAX_UNTRACKED_FILES) -> list[ChangedFile]:
    """What the work tree changes. Untracked files count as added.

    With `paths`, only those are read, and without what a merge in progress has brought into them.
    """
    if not paths:
        untracked = _untracked(store.git, store.project_pathspec, max_untracked)
        return tracked(store, base) + untracked
    pathspec = ["--"]
    for path in paths:
        pathspec.append(f":(literal){path}")
    untracked = _untracked(store.git, pathspec, max_untracked)
    files = tracked(store, base, pathspec) + untracked
    if files and store.git.commit("MERGE_HEAD"):
        files = _also_added_in(files, tracked(store, "MERGE_HEAD", pathspec) + untracked)
    read_all = whole_change(store, base)
    return [file._replace(whole_change=read_all) for file in files]


def whole_change(store: Store, base: str) -> Callable[[], Sequence[ChangedFile]]:
    """A value for `Changed.whole_change`. It asks git only when a line matches, and only once."""
    return cache(lambda: tracked(store, base))


def changed_words(file: ChangedFile) -> set[int]:
    """A hash of each word in the lines that were added or removed."""
    text = "\n".join([*file.added.values(), *file.removed])
    words = set(_WORD.findall(text))
    return {zlib.crc32(word.encode(errors="replace")) for word in words}


def _untracked(git: Git, pathspec: Sequence[str], max_files: int) -> list[ChangedFile]:
    files: list[ChangedFile] = []
    lines_read = 0
    for path in git.names("ls-files", "--others", "--exclude-standard", *pathspec):
        file = ChangedFile(path.removesuffix("/"), {}, [])
        if len(files) < max_files and lines_read < _MAX_UNTRACKED_LINES:
            file = _compare_versions(git, file, old_blob="", new_blob=None)
            lines_read += len(file.added)
        else:
            file = file._replace(unread="too many untracked files")
        files.append(file)
    return files


def _also_added_in(files: list[ChangedFile], others: list[ChangedFile]) -> list[ChangedFile]:
    """The `files` that are among the `others`, each with only the lines that both add."""
    added_by_others = {file.path: file.added for file in others}
    common = []
    for file in files:
        if file.path in added_by_others:
            lines = {number: line for number, line in file.added.items() if number in added_by_others[file.path]}
            common.append(file._replace(added=lines))
    return common


def read_patch(git: Git, patch: str, *, is_work_tree: bool = False) -> list[ChangedFile]:
    """The files of a patch made with `PATCH_OPTIONS`. Git is called only for notebooks, and what it takes as binary."""
    sections = f"\n{patch}\n".split("\ndiff --git ")[1:]
    return [_read_section(git, section, is_work_tree) for section in sections]


def _read_section(git: Git, section: str, is_work_tree: bool) -> ChangedFile:
    header, _, hunks = section.partition("\n@@ ")
    file = ChangedFile(_path_in(header), {}, [], deleted="\ndeleted file mode " in header)
    if mode := _LINK_OR_SUBMODULE_MODE.search(header):
        if mode[1] == _SUBMODULE_MODE:
            return file._replace(unread="a submodule")
        return file
    if _is_notebook(file.path) or "\nBinary files " in header:
        blobs = _BLOB_IDS.search(header)
        if blobs:
            is_on_disk = is_work_tree and not file.deleted
            new_blob = None if is_on_disk else blobs[2]
            return _compare_versions(git, file, blobs[1], new_blob)
    if hunks:
        _add_hunks(file, hunks)
    elif "\nold mode " in header:
        return file._replace(only_mode=True)
    return file


def _path_in(header: str) -> str:
    """The path in the line `a/PATH b/PATH`. Both sides have the same path, so it is the second half of the line."""
    both_sides = header.partition("\n")[0]
    name = both_sides[len(both_sides) // 2 + 1 :]
    if name.startswith('"'):
        unescaped, _ = codecs.escape_decode(os.fsencode(name[1:-1]))
        name = os.fsdecode(unescaped)
    return name.removeprefix("b/")


def _add_hunks(file: ChangedFile, hunks: str) -> None:
    """Puts the lines of the hunks into `file`.

    Without context, a hunk is its removed lines and then its added ones, so it can be split without reading each line.
    """
    if "\n\\ " in hunks:
        hunks = _NO_NEWLINE_MARKER.sub("", hunks)
    if "\r" in hunks:
        hunks = f"{hunks}\n".replace("\r\n", "\n")
    for hunk in hunks.rstrip("\n").split("\n@@ "):
        heading_and_removed, *added = hunk.split("\n+")
        heading, *removed = heading_and_removed.split("\n-")
        file.removed.extend(removed)
        if added:
            new_range = heading.split(" ", 2)[1]  # The heading is `-START,COUNT +START,COUNT @@`.
            start = int(new_range.partition(",")[0])
            file.added.update(enumerate(added, start))


def _compare_versions(git: Git, file: ChangedFile, old_blob: str, new_blob: str | None) -> ChangedFile:
    """Reads two versions of a file and compares them. Without `new_blob`, the new one is in the work tree."""
    if file.path.lower().endswith(_BINARY_ENDINGS):
        return file._replace(unread="binary")
    try:
        new_content = _read_file(git.folder / file.path) if new_blob is None else _read_blob(git, new_blob)
        new = _decode(new_content)
        old = _decode(_read_blob(git, old_blob))
        if _is_notebook(file.path):
            return _compare_notebooks(file, old, new)
    except _UnreadError as reason:
        return file._replace(unread=str(reason))
    return _compare_lines(file, _split_lines(old), _split_lines(new))


def _read_file(path: Path) -> bytes:
    if path.is_symlink():
        return b""
    if path.is_dir():
        raise _UnreadError("a repository of its own")
    if not path.is_file():
        raise _UnreadError("unreadable")
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise _UnreadError("too large")
        return path.read_bytes()
    except OSError:
        raise _UnreadError("unreadable") from None


def _read_blob(git: Git, blob: str) -> bytes:
    if not blob.strip("0"):  # Git gives an id of zeros for the side on which the file does not exist.
        return b""
    if int(git.ask("cat-file", "-s", blob) or 0) > _MAX_FILE_BYTES:
        raise _UnreadError("too large")
    (content,) = git.read(blob)
    if content is None:
        raise _UnreadError("unreadable")
    return content


def is_binary(content: bytes) -> bool:
    """Git's own test, for a file about which no attribute says otherwise."""
    return b"\0" in content[:8000]


def _decode(content: bytes) -> str:
    if is_binary(content):
        raise _UnreadError("binary")
    return os.fsdecode(content).replace("\r\n", "\n")


def _split_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _compare_lines(file: ChangedFile, old: list[str], new: list[str]) -> ChangedFile:
    if not (old and new):
        return file._replace(added=dict(enumerate(new, start=1)), removed=old)
    if old != new:
        with tempfile.TemporaryDirectory() as folder:
            for name, lines in (("old", old), ("new", new)):
                Path(folder, name).write_bytes(os.fsencode("\n".join(lines) + "\n"))
            patch = Git(Path(folder)).call("diff", "--no-index", "--text", *PATCH_OPTIONS, "old", "new").stdout
        _add_hunks(file, os.fsdecode(patch).partition("\n@@ ")[2])
    return file


def _is_notebook(path: str) -> bool:
    return path.endswith(".ipynb")


def _compare_notebooks(file: ChangedFile, old: str, new: str) -> ChangedFile:
    old_lines, _ = _cell_lines(old)
    new_lines, places = _cell_lines(new)
    file = file._replace(places=dict(enumerate(places, start=1)))
    return _compare_lines(file, old_lines, new_lines)


def _cell_lines(notebook: str) -> tuple[list[str], list[Place]]:
    """The source lines of a Jupyter notebook's cells, and the place of each. An empty line ends each cell."""
    if not notebook:
        return [], []
    try:
        cells = msgspec.json.decode(notebook, type=_Notebook).cells
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise _UnreadError("not a valid notebook") from None
    lines = []
    places = []
    finder = _StringFinder(notebook)
    for cell_number, cell in enumerate(cells, start=1):
        cell_start = finder.line_of("source")
        pieces = [cell.source] if isinstance(cell.source, str) else cell.source
        piece_starts = [finder.line_of(piece) for piece in pieces]
        if not piece_starts:
            piece_starts = [cell_start]
        for index, line in enumerate("".join(pieces).removesuffix("\n").split("\n")):
            line_in_file = piece_starts[min(index, len(piece_starts) - 1)]
            lines.append(line)
            places.append(Place(line_in_file, f"cell {cell_number}, line {index + 1}"))
        lines.append("")
        places.append(Place(cell_start))
    return lines, places


class _StringFinder:
    """Goes through a JSON text from one string to the next."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._line = 1

    def line_of(self, string: str) -> int:
        """The line of the string's next occurrence. If the file spells it unusually, that of the string before."""
        for only_ascii in (False, True):
            spelling = json.dumps(string, ensure_ascii=only_ascii)
            start = self._text.find(spelling, self._position)
            if start >= 0:
                self._line += self._text.count("\n", self._position, start)
                self._position = start + len(spelling)
                break
        return self._line
