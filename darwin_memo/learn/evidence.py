"""Pieces of evidence, the tracked files that some come from, and the choice of those that the agent reads."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.git import Git
from darwin_memo.base.screening import reason_for_suspicion
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import cut_to_tokens, decode, estimate_tokens, one_line, printable

Sort = Literal["correction", "clean-up", "review comment", "doc", "template", "CI step"]
CORRECTION_SORTS = ("correction", "clean-up")
COMMIT_DIGITS = 12
MAX_TEXT_TOKENS = 600
_MAX_TITLE_WIDTH = 120
_MAX_PATHS = 12
_MAX_FILE_BYTES = 200_000
_MAX_COMMENTS_IN_BATCH = 60
# What says how things should be done gets a fixed budget in a batch. What people did about it matters more.
_TOKENS_IN_BATCH = {"template": 1_500, "CI step": 5_000, "doc": 10_000}
_BASE64 = re.compile(r"(?<![\w/+.-])(?=[A-Za-z+/]*+\d)(?=[a-z\d+/]*+[A-Z])[A-Za-z0-9+/]{60,}=*(?![\w.])")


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
        paths = [without_secrets(path) for path in self.paths[:_MAX_PATHS]]
        return replace(
            self,
            title=one_line(without_secrets(self.title), _MAX_TITLE_WIDTH),
            text=cut_to_tokens(without_secrets(self.text), MAX_TEXT_TOKENS),
            theme=without_secrets(self.theme),
            paths=tuple(paths),
        )

    def gives_orders(self) -> bool:
        """Whether it reads as an instruction to the agent."""
        return reason_for_suspicion(self.title, self.text, *self.paths) is not None


class TrackedFiles:
    """The regular files of one commit. `files` maps each path to the id of its blob.

    Paths are relative to the folder in which `git` runs. `project` is where the project lies below it, as `app/`.
    """

    def __init__(self, git: Git, commit: str, project: str = "") -> None:
        self.git = git
        self.commit = commit
        self.project = project
        self.files = {path: entry.object for path, entry in git.tree(commit).items() if entry.mode.startswith("100")}

    @classmethod
    def of_repository(cls, git: Git, commit: str) -> "TrackedFiles":
        """All files from the top of the repository, where CI and contributor docs lie even if the project does not."""
        return cls(Git(git.top, git.env), commit, git.run("rev-parse", "--show-prefix"))

    def matching(self, pattern: re.Pattern[str]) -> list[str]:
        """The paths that match, as seen from the top or from the project."""
        return [path for path in self.files if pattern.match(path.removeprefix(self.project))]

    def read(self, path: str) -> str:
        """The start of a file's text, or nothing if there is no such file or git ignores it."""
        if path not in self.files or not not_ignored(self.git, [path]):
            return ""
        (content,) = self.git.read(self.files[path])
        if content is None:
            return ""
        return decode(content[:_MAX_FILE_BYTES], errors="replace")

    def cite(self, path: str, content: str, position: int) -> str:
        """`file:line` of a position in a file's content, as seen from the project."""
        line = content.count("\n", 0, max(0, position)) + 1
        return f"{os.path.relpath(path, self.project or '.')}:{line}"


def without_secrets(text: str) -> str:
    """Mask secrets and long runs of base64: a hunk can lie in the middle of a key, where nothing says what it is."""
    masked = mask(text.encode(errors="replace").decode())
    return printable(_BASE64.sub("…", masked))


def not_ignored(git: Git, paths: Iterable[str]) -> list[str]:
    """The paths that git is not told to ignore.

    A file counts as ignored even if it was once committed, since that is how private files get into a history.
    """
    remaining = list(paths)
    public = []
    while remaining:
        feed = os.fsencode("\0".join(f"./{path}" for path in remaining))
        answer = git.call("check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching", feed=feed)
        # Of the four fields for a path, the third is the pattern that matched it.
        patterns = os.fsdecode(answer.stdout).split("\0")[2::4]
        for path, pattern in zip(remaining, patterns, strict=False):
            if not pattern or pattern.startswith("!"):
                public.append(path)
        # Git gives up at a path that today lies behind a link, and that path is left out.
        remaining = remaining[len(patterns) + 1 :]
    return public


def parent_folders(path: str, max_depth: int) -> list[str]:
    """The folders above a file, outermost first: `a` and `a/b` for `a/b/c.py`."""
    parts = path.split("/")[:-1][:max_depth]
    return ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]


def draw_batch(pieces: Sequence[Piece], tip: str, size: int, cap: float) -> list[Piece]:
    """Choose what the agent reads: up to `size` corrections, with review comments, docs and CI's steps.

    One kind of correction gets at most the share `cap` of the places. The same `tip` gives the same choice.
    """
    harmless = [piece for piece in pieces if not piece.gives_orders()]
    seed = int(tip[:16], 16)
    batch = []
    for sort, budget in _TOKENS_IN_BATCH.items():
        batch += _fit_into_budget(of_sorts(harmless, sort), budget)
    batch += _draw_by_theme(of_sorts(harmless, *CORRECTION_SORTS), size, cap, seed)
    batch += _draw_by_theme(of_sorts(harmless, "review comment"), _MAX_COMMENTS_IN_BATCH, cap, seed)
    return batch


def of_sorts(pieces: Sequence[Piece], *sorts: str) -> list[Piece]:
    return [piece for piece in pieces if piece.sort in sorts]


def _fit_into_budget(pieces: Sequence[Piece], budget: int) -> list[Piece]:
    fitting = []
    for piece in pieces:
        cost = estimate_tokens(piece.text)
        if cost <= budget:
            fitting.append(piece)
            budget -= cost
    return fitting


def _draw_by_theme(pieces: Sequence[Piece], size: int, cap: float, seed: int) -> list[Piece]:
    """Draw up to `size` pieces, spread evenly over the themes, and return them newest first."""
    from darwin_memo.tick.episodes import Episode
    from darwin_memo.tick.replay import Limiters, draw  # NumPy would slow the MCP server's start.

    newest_first = sorted(pieces, key=lambda piece: -piece.at)
    times_seen: Counter[tuple[str, ...]] = Counter()
    episodes = []
    for number, piece in enumerate(newest_first):
        kind = _kind_of_correction(piece)
        times_seen[kind] += 1
        if times_seen[kind] <= max(1, cap * size):
            episodes.append(Episode(id=str(number), kind=piece.theme))
    if not episodes:
        return []
    drawn = draw(episodes, size, Limiters(cap=cap), seed).episodes
    numbers = sorted(int(episode.id) for episode in drawn)
    return [newest_first[number] for number in numbers]


def _kind_of_correction(piece: Piece) -> tuple[str, ...]:
    """A forgotten command is one kind in all files. Other themes are split by file: a folder may hold all the code."""
    if piece.theme.startswith("run "):
        return (piece.theme,)
    return (piece.theme, *piece.paths[:1])
