"""The files and hunks of many commits, read at once and within bounds."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from darwin_memo.checks.accepted import AcceptedChange, Span
from darwin_memo.checks.commits import Commit
from darwin_memo.cues.changes import outside
from darwin_memo.cues.index import is_generated
from darwin_memo.learn.evidence import not_ignored
from darwin_memo.store.folder import Store
from darwin_memo.store.worktrees import lacked_objects

BULK_FILES = 40
_MOST_FILES, _BULK_LINES, _AT_ONCE, _OWN_COMMITS = 500, 600, 50, 30
# A larger file counts as binary, so git does not compare its lines.
_DIFF_TREE = (
    "-c", "core.bigFileThreshold=1m", "-c", "core.quotePath=false", "diff-tree", "--stdin", "-r", "--no-commit-id",
    "--no-renames", "--relative", "--ignore-submodules",
)  # fmt: skip
_UNREAD = "Corrections whose files are not here are known only by their messages and paths."
_UPKEEP = re.compile(
    r"(?i)^\W*(\w+(\([^)]*\))?!?: *)?(bump|(start|prepare) (\w+ ){0,2}(release|version|v?\d)|update changelog\S* for)"
    r"|dependabot/|renovate/|\(deps(-dev)?\)|^\[backport|^merge (branch|tag) \S*(stable|maintenance|release|\d\.[\dx])"
)
KEY_FILE = re.compile(r"(?i)(^|/)(\.env|\.netrc|\.npmrc|\.pypirc|id_[a-z0-9]+$)|\.(pem|key|p12|env)$|cassettes/")


class Edit(NamedTuple):
    """What one commit changed."""

    commit: Commit
    paths: list[str]

    @property
    def span(self) -> Span:
        return Span(self.commit.parents[0], self.commit.id)


class Story(NamedTuple):
    """An accepted change with its `paths`, and what the newest of its own commits did. Its merges are left out."""

    change: AcceptedChange
    paths: list[str]
    edits: list[Edit]

    @property
    def id(self) -> str:
        return self.change.span.head[:12]

    @property
    def title(self) -> str:
        """A merge's own subject says nothing."""
        if self.change.subject.startswith("Merge ") and self.edits:
            return self.edits[0].commit.subject
        return self.change.subject

    @property
    def is_work(self) -> bool:
        """Not a bot's, a release, an update of dependencies or a sweep through many files."""
        is_upkeep = self.change.is_routine or _UPKEEP.search(self.change.subject[:200])
        return 0 < len(self.paths) <= BULK_FILES and not is_upkeep


class Hunk(NamedTuple):
    """`lines` begin with + or -. `within` is the function or heading that git names for them."""

    path: str
    within: str
    lines: list[str]


def marked(hunks: Sequence[Hunk], sign: str) -> list[str]:
    """The lines that were added or removed, without their indent. Brackets and the like say nothing."""
    lines = (line for hunk in hunks for line in hunk.lines)
    return [line[1:].strip() for line in lines if line.startswith(sign) and re.search(r"\w\w", line)]


def read_stories(store: Store, changes: Sequence[AcceptedChange]) -> list[Story]:
    """Files that git ignores are left out."""
    own = []
    for change in changes:
        own.append([commit for commit in change.commits if len(commit.parents) == 1][-_OWN_COMMITS:])
    spans = {change.span for change in changes}
    spans.update(Span(commit.parents[0], commit.id) for commits in own for commit in commits)
    paths = _paths(store, list(spans))
    stories = []
    for change, commits in zip(changes, own, strict=True):
        edits = [Edit(commit, paths[Span(commit.parents[0], commit.id)]) for commit in commits]
        stories.append(Story(change, paths[change.span], edits))
    return stories


def read_hunks(store: Store, wanted: Mapping[Span, list[str]]) -> dict[Span, list[Hunk]]:
    """Those of each span in the given paths. Generated files, files of keys and long rewrites have none."""
    spans = [span for span, paths in wanted.items() if len(paths) <= BULK_FILES]
    hunks: dict[Span, list[Hunk]] = {span: [] for span in wanted}
    for start in range(0, len(spans), _AT_ONCE):
        if start % (5 * _AT_ONCE) == 0:
            store.progress(f"Reading corrections: {start:,} of {len(spans):,} commits")
        batch = spans[start : start + _AT_ONCE]
        for span, patch in zip(batch, _diff_tree(store, batch, "--patch", "--unified=0"), strict=True):
            hunks[span] = list(_hunks(patch, wanted[span]))
    return hunks


def _diff_tree(store: Store, spans: list[Span], *options: str) -> list[str]:
    """What git prints for each span, and nothing for one whose files are not here. Nothing is fetched."""
    git = store.offline(_UNREAD).git
    printed: list[str] = []
    while len(printed) < len(spans):
        # Git prints a line that is no commit as it is.
        feed = "".join(f"{span.head} {span.base}\n\x01\n" for span in spans[len(printed) :])
        done = git.call(*_DIFF_TREE, *options, *outside(store), feed=feed.encode())
        printed += f"\n{os.fsdecode(done.stdout)}".split("\n\x01")[:-1]
        if done.returncode:
            printed.append("")
            if not lacked_objects(done):
                store.tell(f"Git could not read some past files. {_UNREAD}")
    return printed


def _paths(store: Store, spans: list[Span]) -> dict[Span, list[str]]:
    """A span of very many files has none. Nor is a name kept that git quotes, for a control character in it."""
    listed = [re.findall(r'(?m)^[^"\n].*', names) for names in _diff_tree(store, spans, "--name-only")]
    listed = [paths if len(paths) <= _MOST_FILES else [] for paths in listed]
    public = set(not_ignored(store.git, {path for paths in listed for path in paths}))
    return {span: [path for path in paths if path in public] for span, paths in zip(spans, listed, strict=True)}


def _hunks(patch: str, paths: list[str]) -> Iterator[Hunk]:
    for section in f"\n{patch}".split("\ndiff --git ")[1:]:
        names = section.partition("\n")[0]
        path = names[len(names) // 2 + 1 :].removeprefix("b/")
        if path in paths and not is_generated(path) and not KEY_FILE.search(path) and section.count("\n") < _BULK_LINES:
            for hunk in section.split("\n@@ ")[1:]:
                heading, *lines = hunk.split("\n")
                changed = [line for line in lines if line.startswith(("+", "-"))]
                yield Hunk(path, heading.partition("@@")[2].strip(), changed)
