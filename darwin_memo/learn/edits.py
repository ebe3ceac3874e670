"""What past commits changed: reads the paths and hunks of many at once, and shows them in few tokens."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from darwin_memo.base.text import estimate_tokens, one_line
from darwin_memo.checks.accepted import AcceptedChange, Span
from darwin_memo.checks.commits import Commit
from darwin_memo.cues.index import is_generated
from darwin_memo.learn.evidence import COMMIT_DIGITS, MAX_TEXT_TOKENS, not_ignored, without_secrets
from darwin_memo.ledger.wording import first_few
from darwin_memo.store.folder import Store
from darwin_memo.store.worktrees import lacked_objects

# A change to more files than this is a sweep through the project, and teaches nothing.
MAX_FILES_OF_WORK = 40
_MAX_LISTED_FILES = 500
_MAX_PATCH_LINES = 600
_MAX_COMMITS_OF_A_CHANGE = 30
_SPANS_PER_CALL = 50
# A larger file counts as binary, so git does not compare its lines.
_DIFF_TREE = (
    "-c", "core.bigFileThreshold=1m", "-c", "core.quotePath=false", "diff-tree", "--stdin", "-r", "--no-commit-id",
    "--no-renames", "--relative", "--ignore-submodules",
)  # fmt: skip
_UNREAD = "Corrections whose files are not here are known only by their messages and paths."
_MAINTENANCE = re.compile(
    r"(?i)^\W*(\w+(\([^)]*\))?!?: *)?(bump|(start|prepare) (\w+ ){0,2}(release|version|v?\d)|update changelog\S* for)"
    r"|dependabot/|renovate/|\(deps(-dev)?\)|^\[backport|^merge (branch|tag) \S*(stable|maintenance|release|\d\.[\dx])"
)
KEY_FILE = re.compile(r"(?i)(^|/)(\.env|\.netrc|\.npmrc|\.pypirc|id_[a-z0-9]+$)|\.(pem|key|p12|env)$|cassettes/")


# The limits of an excerpt.
_MAX_MESSAGES = 6
_MAX_WIDTH_OF_ALL_MESSAGES = 600
_MAX_HUNKS_TRIED = 12
_MAX_LINES_PER_SIGN = 6
_MAX_LINE_WIDTH = 130
_TRAILER = re.compile(r"(?im)^(co-authored-by|signed-off-by|[\w-]*session[\w-]*):.*|^\W*generated with .*")
_IMPORT = re.compile(r"(from \S+ )?import |use |#include ")


class CommitEdit(NamedTuple):
    """What one commit changed."""

    commit: Commit
    paths: list[str]

    @property
    def span(self) -> Span:
        return Span(self.commit.parents[0], self.commit.id)


class PastChange(NamedTuple):
    """An accepted change with the `paths` that it touched, and the `edits` of its newest commits other than merges."""

    accepted: AcceptedChange
    paths: list[str]
    edits: list[CommitEdit]

    @property
    def id(self) -> str:
        return self.accepted.span.head[:COMMIT_DIGITS]

    @property
    def title(self) -> str:
        """Its subject or, since that of a merge says nothing, the subject of its first commit."""
        if self.accepted.subject.startswith("Merge ") and self.edits:
            return self.edits[0].commit.subject
        return self.accepted.subject

    @property
    def is_work(self) -> bool:
        """Not a bot's, a release, an update of dependencies or a sweep through many files."""
        if self.accepted.is_routine or _MAINTENANCE.search(self.accepted.subject[:200]):
            return False
        return 0 < len(self.paths) <= MAX_FILES_OF_WORK


class Hunk(NamedTuple):
    """`lines` begin with + or -. `heading` is the function or section that git names for them."""

    path: str
    heading: str
    lines: list[str]


def read_past_changes(store: Store, changes: Sequence[AcceptedChange]) -> list[PastChange]:
    """Read which files each change and each of its commits touched. Files that git ignores are left out."""
    spans = set()
    for change in changes:
        spans.add(change.span)
        for commit in _newest_commits(change):
            spans.add(Span(commit.parents[0], commit.id))
    paths = _read_paths(store, list(spans))

    past_changes = []
    for change in changes:
        edits = []
        for commit in _newest_commits(change):
            span = Span(commit.parents[0], commit.id)
            edits.append(CommitEdit(commit, paths[span]))
        past_changes.append(PastChange(change, paths[change.span], edits))
    return past_changes


def _newest_commits(change: AcceptedChange) -> list[Commit]:
    without_merges = [commit for commit in change.commits if len(commit.parents) == 1]
    return without_merges[-_MAX_COMMITS_OF_A_CHANGE:]


def _read_paths(store: Store, spans: list[Span]) -> dict[Span, list[str]]:
    """The paths that each span touched. A span of very many files has none."""
    touched = {}
    all_paths: set[str] = set()
    for span, output in zip(spans, _diff_tree(store, spans, "--name-only"), strict=True):
        # Git quotes a name that has a control character in it. Those are left out.
        paths = re.findall(r'(?m)^[^"\n].*', output)
        if len(paths) > _MAX_LISTED_FILES:
            paths = []
        touched[span] = paths
        all_paths.update(paths)
    public = set(not_ignored(store.git, all_paths))
    for span, paths in touched.items():
        touched[span] = [path for path in paths if path in public]
    return touched


def read_hunks(store: Store, wanted: Mapping[Span, list[str]]) -> dict[Span, list[Hunk]]:
    """The hunks of each span in the given paths. Generated files, files of keys and long rewrites have none."""
    spans = [span for span, paths in wanted.items() if len(paths) <= MAX_FILES_OF_WORK]
    hunks: dict[Span, list[Hunk]] = {span: [] for span in wanted}
    for start in range(0, len(spans), _SPANS_PER_CALL):
        if start % (5 * _SPANS_PER_CALL) == 0:
            store.progress(f"Reading corrections: {start:,} of {len(spans):,} commits")
        batch = spans[start : start + _SPANS_PER_CALL]
        patches = _diff_tree(store, batch, "--patch", "--unified=0")
        for span, patch in zip(batch, patches, strict=True):
            hunks[span] = list(_parse_hunks(patch, wanted[span]))
    return hunks


def _diff_tree(store: Store, spans: list[Span], *options: str) -> list[str]:
    """What git prints for each span, and nothing for one whose files are not here. Nothing is fetched."""
    git = store.offline(_UNREAD).git
    outputs: list[str] = []
    while len(outputs) < len(spans):
        remaining = spans[len(outputs) :]
        # Git prints a line that is no commit as it is, so \x01 marks the end of each span's output.
        feed = "".join(f"{span.head} {span.base}\n\x01\n" for span in remaining)
        result = git.call(*_DIFF_TREE, *options, *store.project_pathspec, feed=feed.encode())
        outputs += f"\n{os.fsdecode(result.stdout)}".split("\n\x01")[:-1]
        if result.returncode:  # Git stopped at a span. Skip that one, and go on with the next.
            outputs.append("")
            if not lacked_objects(result):
                store.tell(f"Git could not read some past files. {_UNREAD}")
    return outputs


def _parse_hunks(patch: str, paths: list[str]) -> Iterator[Hunk]:
    for section in f"\n{patch}".split("\ndiff --git ")[1:]:
        # The first line is "a/PATH b/PATH".
        names = section.partition("\n")[0]
        path = names[len(names) // 2 + 1 :].removeprefix("b/")
        if path not in paths or is_generated(path) or KEY_FILE.search(path):
            continue
        if section.count("\n") >= _MAX_PATCH_LINES:
            continue
        for hunk in section.split("\n@@ ")[1:]:
            first_line, *lines = hunk.split("\n")
            heading = first_line.partition("@@")[2].strip()
            changed = [line for line in lines if line.startswith(("+", "-"))]
            yield Hunk(path, heading, changed)


def changed_lines(hunks: Sequence[Hunk], sign: str) -> list[str]:
    """The lines that were added (+) or removed (-), without their indent. Lone brackets and the like are left out."""
    lines = []
    for hunk in hunks:
        for line in hunk.lines:
            if line.startswith(sign) and re.search(r"\w\w", line):
                lines.append(line[1:].strip())
    return lines


def touched_paths(edits: Sequence[CommitEdit]) -> list[str]:
    """The paths of all the edits, each once."""
    paths = []
    for edit in edits:
        paths += edit.paths
    return list(dict.fromkeys(paths))


def excerpt(opening: str, edits: Sequence[CommitEdit], hunks: Sequence[Hunk], draft_lines: Sequence[str] = ()) -> str:
    """Show a correction in few tokens: its messages, and as many of the most telling hunks as fit.

    `draft_lines` are the lines that the corrected work had added.
    """
    parts = [opening]
    quoted_edits = edits[:_MAX_MESSAGES]
    width = _MAX_WIDTH_OF_ALL_MESSAGES // max(2, len(quoted_edits))
    for edit in quoted_edits:
        message = f"{edit.commit.subject}\n{edit.commit.body}"[:5000]
        message = without_secrets(_TRAILER.sub("", message))
        parts.append(f'"{one_line(message, width)}"')
    parts.append(f"That changed {first_few(touched_paths(edits))}.")
    for hunk in _most_telling_first(hunks, set(draft_lines))[:_MAX_HUNKS_TRIED]:
        shown = _format_hunk(hunk)
        if estimate_tokens("\n".join([*parts, shown])) <= MAX_TEXT_TOKENS:
            parts.append(shown)
    return "\n".join(parts)


def _most_telling_first(hunks: Sequence[Hunk], draft_lines: set[str]) -> list[Hunk]:
    """Each file's best hunk comes before any file's second. The best rewrite the draft, and are short."""

    def weaknesses(hunk: Hunk) -> tuple[bool, ...]:
        removed = changed_lines([hunk], "-")
        added = changed_lines([hunk], "+")
        has_only_imports = all(_IMPORT.match(line) for line in removed + added)
        leaves_draft_alone = draft_lines.isdisjoint(removed)
        is_long = len(hunk.lines) > 3 * _MAX_LINES_PER_SIGN
        return has_only_imports, leaves_draft_alone, not removed, is_long

    hunks_of_file: Counter[str] = Counter()
    by_rank_in_file: dict[int, list[Hunk]] = {}
    for hunk in sorted(hunks, key=weaknesses):
        if changed_lines([hunk], "+") or changed_lines([hunk], "-"):
            hunks_of_file[hunk.path] += 1
            by_rank_in_file.setdefault(hunks_of_file[hunk.path], []).append(hunk)
    ordered = []
    for same_rank in by_rank_in_file.values():
        ordered += same_rank
    return ordered


def _format_hunk(hunk: Hunk) -> str:
    # Masking must see plain code: without the signs, and before lines are shortened or left out.
    code = [line[1:2000].rstrip() for line in hunk.lines]
    heading, *masked_code = without_secrets("\n".join([hunk.heading, *code])).split("\n")
    if len(masked_code) != len(hunk.lines):
        return f"{hunk.path}: (holds a secret)"

    by_sign: dict[str, list[str]] = {"-": [], "+": []}
    for original, line in zip(hunk.lines, masked_code, strict=True):
        if line.strip():
            by_sign[original[0]].append(line.strip())
    _cut_common_starts(by_sign["-"], by_sign["+"])

    shown = [one_line(f"{hunk.path}: {heading}", _MAX_LINE_WIDTH)]
    for sign, lines in by_sign.items():
        for line in lines[:_MAX_LINES_PER_SIGN]:
            shown.append(f"{sign} {one_line(line, _MAX_LINE_WIDTH)}")
        if len(lines) > _MAX_LINES_PER_SIGN:
            shown.append(f"{sign} …")
    return "\n".join(shown)


def _cut_common_starts(removed: list[str], added: list[str]) -> None:
    """If the lines pair up, make each long pair start a little before the place where the two differ."""
    if len(removed) != len(added):
        return
    for number, (old, new) in enumerate(zip(removed, added, strict=True)):
        start = len(os.path.commonprefix([old, new])) - _MAX_LINE_WIDTH // 2  # noqa: RUF071
        if start > 0:
            removed[number] = f"…{old[start:]}"
            added[number] = f"…{new[start:]}"
