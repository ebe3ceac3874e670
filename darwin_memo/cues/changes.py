"""The lines that a change adds and removes, as git gives them."""

import codecs
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.store.folder import Store
from darwin_memo.store.offline import lacked_objects

_HUNK = re.compile(r"@@ -\S+ \+(\d+)")
# Whatever the user's git settings say.
_PLAIN = (
    "--unified=0", "--inter-hunk-context=0", "--find-renames", "--relative", "--no-color", "--no-ext-diff",
    "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/", "--submodule=short",
)  # fmt: skip
_NEW_FILE_LIMIT = 2 << 20
_NEW_FILES = 2000


class Changed(NamedTuple):
    """`added` maps line numbers to lines. In an edit that a hook reports, they only count the added lines."""

    path: str
    added: dict[int, str]
    removed: list[str]

    def new(self) -> dict[int, str]:
        """Without the lines that were only moved or indented."""
        before = {line.strip() for line in self.removed}
        return {number: line for number, line in self.added.items() if line.strip() not in before}


class Commit(NamedTuple):
    id: str
    subject: str
    files: list[Changed]


def outside(store: Store) -> tuple[str, ...]:
    return "--", ".", f":(exclude){store.root.name}"


def between(store: Store, base: str, head: str) -> list[Changed]:
    return _parsed(store.git.run("diff", *_PLAIN, base, head, *outside(store)))


def in_work_tree(store: Store, base: str, *paths: str) -> list[Changed]:
    """Untracked files count as added."""
    which = ("--", *(f":(literal){path}" for path in paths)) if paths else outside(store)
    files = _parsed(store.git.run("diff", *_PLAIN, base, *which))
    untracked = store.git.names("ls-files", "--others", "--exclude-standard", *which)
    return files + [Changed(path, _lines_of(store, path), []) for path in untracked[:_NEW_FILES]]


def fork_point(store: Store, target: str | None = None) -> str:
    """Where HEAD left a branch, by default the default one: of its local and its remote tip, the later place."""
    git, head = store.git, store.git.resolve()
    tips = [git.resolve(target)] if target else git.tips(store.default_branch())
    forks = [fork for tip in tips if (fork := git.merge_base(tip, head))]
    if forks[1:] and git.branch() == store.default_branch():  # What has not been pushed is still the change.
        return forks[forks[0] == head]
    return forks[bool(forks[1:]) and git.is_ancestor(*forks)] if forks else head


def last_commits(store: Store, number: int, revision: str = "HEAD") -> Iterator[Commit]:
    """Newest first, along the first parents, so that a merged branch is one change.

    In a partial clone they end before the first commit whose files are not here.
    """
    offline = store.offline(
        "Past commits were read only as far back as their files are here. "
        f"To fetch the rest, run: git log --first-parent --patch -{number} >/dev/null"
    )
    entries, is_whole = _log(offline, number, revision)
    # Git may have stopped in the middle of the last one.
    if entries and not is_whole and not _log(offline, 1, entries[-1].partition(" ")[0])[1]:
        entries.pop()
    for entry in entries:
        heading, _, patch = entry.partition("\n")
        identifier, _, subject = heading.partition(" ")
        yield Commit(identifier, subject, _parsed(patch))


def _log(store: Store, number: int, revision: str) -> tuple[list[str], bool]:
    """Each commit's heading and patch, and whether git had all that it needed for them."""
    options = ("--first-parent", "--diff-merges=first-parent", "--patch", "--no-show-signature", "--no-notes")
    done = store.git.call(
        "log", *options, *_PLAIN, f"--max-count={number}", "--format=%x01%H %s", revision, *outside(store)
    )
    if done.returncode and not lacked_objects(done):
        raise MemoError(f"git log failed in {store.project}: {' '.join(os.fsdecode(done.stderr).split())}")
    return f"\n{os.fsdecode(done.stdout)}".split("\n\x01")[1:], not done.returncode


def _parsed(patch: str) -> list[Changed]:
    files = []
    for section in f"\n{patch}".split("\ndiff --git ")[1:]:
        header, _, hunks = section.partition("\n@@")
        names = header.split("\n")
        renamed = [_unquoted(line.split(" ", 2)[2]) for line in names if line.startswith(("rename from", "rename to"))]
        # Both sides have one name unless it was renamed, so the second half of the line is that name.
        *earlier, path = renamed or [_unquoted(names[0][len(names[0]) // 2 + 1 :]).removeprefix("b/")]
        file, number = Changed(path, {}, []), 0
        for line in f"@@{hunks}".split("\n"):
            if line.startswith("+"):
                file.added[number] = line[1:].removesuffix("\r")
                number += 1
            elif line.startswith("-"):
                file.removed.append(line[1:].removesuffix("\r"))
            elif hunk := _HUNK.match(line):
                number = int(hunk[1])
        files += [*(Changed(each, {}, []) for each in earlier), file]
    return files


def _unquoted(name: str) -> str:
    return os.fsdecode(codecs.escape_decode(os.fsencode(name[1:-1]))[0]) if name.startswith('"') else name


def _lines_of(store: Store, path: str) -> dict[int, str]:
    """None of a link or of a file that git would call binary."""
    file = store.project / path
    if file.is_symlink() or not file.is_file() or not os.access(file, os.R_OK):
        return {}
    with file.open("rb") as opened:
        data = opened.read(_NEW_FILE_LIMIT)
    lines = [] if b"\0" in data[:8000] else os.fsdecode(data).removesuffix("\n").split("\n")
    return {number: line.removesuffix("\r") for number, line in enumerate(lines, start=1)}
