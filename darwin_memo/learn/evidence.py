"""What `learn` reads: pieces of a repository's history, docs and CI."""

import os
import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from darwin_memo.base import text
from darwin_memo.base.git import Git
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable, within
from darwin_memo.checks.accepted import AcceptedChange

# JOINED evidence:
# What `learn` reads: pieces of a repository's history, docs and CI.

Sort = Literal["correction", "clean-up", "review comment", "doc", "template", "CI step"]
TEXT_TOKENS = 600
_TITLE_WIDTH, _PATHS = 120, 12
_ENCODED = re.compile(r"(?<![\w/+.-])(?=[A-Za-z+/]*+\d)(?=[a-z\d+/]*+[A-Z])[A-Za-z0-9+/]{60,}=*(?![\w.])")


class Piece(Struct, frozen=True, kw_only=True):
    """One thing that a lesson can rest on. All of it is other people's text.

    `id` is what a lesson cites: a commit, `file:line` or a comment's address. A `correction` came before a merge, and a
    `clean-up` after one. `at` is in seconds, and 0 for what has no date.
    Pieces of one kind of correction share a `theme`.
    """

    id: str
    sort: Sort
    title: str
    text: str
    theme: str
    at: int = 0
    pull_request: int | None = None
    paths: tuple[str, ...] = ()

    def masked(self) -> "Piece":
        """The same piece without secrets or control characters, and of a bounded size."""
        return Piece(
            id=self.id,
            sort=self.sort,
            title=one_line(without_secrets(self.title), _TITLE_WIDTH),
            text=within(without_secrets(self.text), TEXT_TOKENS),
            theme=without_secrets(self.theme),
            at=self.at,
            pull_request=self.pull_request,
            paths=tuple(map(without_secrets, self.paths[:_PATHS])),
        )


class Evidence(Struct, frozen=True, kw_only=True):
    """`changes` are the accepted ones that were read, oldest first, up to `tip`. `notes` are for the user.

    `recent` also has the latest of those that an earlier run read, since a count needs them all.
    """

    tip: str
    pieces: list[Piece]
    changes: list[AcceptedChange]
    notes: list[str]
    recent: list[AcceptedChange] = []


def without_secrets(text: str) -> str:
    """Also without long runs of base64: a hunk can lie in the middle of a key, where nothing says what it is."""
    return printable(_ENCODED.sub("…", mask(text.encode(errors="replace").decode())))


# JOINED tracked:
# The files of one commit, without those that git is told to ignore.

_SIZE_LIMIT = 200_000


class Tracked:
    """Paths are relative to the folder in which `git` runs. `project` is where the project lies below it, as `app/`."""

    def __init__(self, git: Git, commit: str, project: str = "") -> None:
        self.git = git
        self.commit = commit
        self.project = project
        self.files = {path: entry.object for path, entry in git.tree(commit).items() if entry.mode.startswith("100")}

    @classmethod
    def whole(cls, git: Git, commit: str) -> "Tracked":
        """From the top of the repository, where CI and contributor docs lie even if the project does not."""
        return cls(Git(git.top, git.env), commit, git.run("rev-parse", "--show-prefix"))

    def matching(self, pattern: re.Pattern[str]) -> list[str]:
        """The paths that match, as seen from the top or from the project."""
        return [path for path in self.files if pattern.match(path.removeprefix(self.project))]

    def read(self, path: str) -> str:
        """The start of a file's text, or nothing if there is no such file."""
        if path not in self.files or not not_ignored(self.git, [path]):
            return ""
        (data,) = self.git.read(self.files[path])
        return text.decode((data or b"")[:_SIZE_LIMIT], errors="replace")

    def cite(self, path: str, content: str, position: int) -> str:
        """`file:line` of a position in a file's content, as seen from the project."""
        line = content.count("\n", 0, max(0, position)) + 1
        return f"{os.path.relpath(path, self.project or '.')}:{line}"


def not_ignored(git: Git, paths: Iterable[str]) -> list[str]:
    """A file counts as ignored even if it was once committed, since that is how private files get into a history."""
    paths = list(paths)
    kept: list[str] = []
    while paths:
        listed = os.fsencode("\0".join(f"./{path}" for path in paths))
        answer = git.call("check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching", feed=listed)
        patterns = os.fsdecode(answer.stdout).split("\0")[2::4]
        kept += [path for path, pattern in zip(paths, patterns, strict=False) if pattern[:1] in ("", "!")]
        # Git gives up at a path that today lies behind a link, and that path is left out.
        paths = paths[len(patterns) + 1 :]
    return kept
