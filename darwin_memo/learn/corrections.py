"""Finds what people corrected after a draft: before it was merged, and in the days after."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from darwin_memo.checks.accepted import Span
from darwin_memo.learn.ci_steps import program_name
from darwin_memo.learn.edits import (
    MAX_FILES_OF_WORK,
    CommitEdit,
    Hunk,
    PastChange,
    changed_lines,
    excerpt,
    read_hunks,
    touched_paths,
)
from darwin_memo.learn.evidence import Piece, parent_folders
from darwin_memo.ledger.wording import first_few
from darwin_memo.store.folder import Store

HunksBySpan = dict[Span, list[Hunk]]

# How far back to look for the change that a clean-up corrects.
_MAX_CLEAN_UP_SECONDS = 7 * 86400
_MAX_EARLIER_CHANGES = 60
_MAX_LINES_OF_SMALL_EDIT = 30
_MAX_COMMITS_OF_SHORT_BRANCH = 12

# What the subject of a commit says that it does.
_FIX_UP = re.compile(r"(?i)(fix.?up|squash!|amend!)")
_TIDYING = re.compile(
    r"(?i)\b(clean(ed)?.?up|tidy|fix.?ups?|follow.?up|simplif\w+|refactor\w*|nits?|typos?|oops|forgot\w*|style|polish"
    r"|unnecessary|redundant|unused|regression|feedback|review\w*|suggestions?|address\w*)\b"
)
_MENDING = re.compile(r"(?i)\b(fix\w*|missing|remove\w*|drop|revert|rename\w*|move|instead|use|don't|comments?)\b")
_OTHER_WORK = re.compile(r"(?i)^\W*(feat|add|implement|support|new|enable)|\brelease\b|\d\.\d+\.\d")

# Words that may stand beside a tool's name in a subject that says only that the tool was run.
_FILLER_WORDS = frozenset(
    """a again against all and another applied apply applying appease auto autofix autofixes automatic build change
    changes check checks chore ci code com complaint complaints doc docs error errors failing failure failures few file
    files fix fixed fixes fixing fixup for forgot from happy hook hooks in issue issues it last latest make minor more
    of on oops output pass per please problem problems py ran re readme refs regenerate regenerated remaining rerun
    resolve run running satisfy skip small some test tests the to up using via violation violations warning warnings
    with bun cargo just nox npm npx pnpm poetry tox uv yarn""".split()
)
_PROSE_FORMATTERS = frozenset("prettier oxfmt dprint mdformat".split())
_FORMATTERS = _PROSE_FORMATTERS.union("black ruff-format fmt gofmt gofumpt rustfmt biome yapf clang-format".split())
_LINTERS = frozenset("ruff flake8 pylint eslint oxlint biome clippy golangci-lint rubocop".split())
_TYPE_CHECKERS = frozenset("mypy pyright tsc tsgo ty".split())
CODE_CHECKERS = (_FORMATTERS | _LINTERS | _TYPE_CHECKERS | {"isort"}) - _PROSE_FORMATTERS
CHECKERS = CODE_CHECKERS | _PROSE_FORMATTERS | {"pre-commit", "codespell"}
# These words stand for whichever of the tools a project has.
_TOOLS_BY_WORD = {
    **dict.fromkeys("format formatted formatter formatting fmt reformat style".split(), _FORMATTERS),
    **dict.fromkeys("lint lints linter linters linting".split(), _LINTERS),
    **dict.fromkeys("mypy pyright typecheck".split(), _TYPE_CHECKERS),
}


def tool_names(commands: Iterable[str]) -> set[str]:
    """The names by which people speak of the programs in these commands."""
    names = set()
    for command in commands:
        if "ruff format" in command:
            names.add("ruff-format")
        else:
            names.add(program_name(command).removesuffix("-check"))
    return names - _FILLER_WORDS


def forgotten_tools(subject: str, ci_tools: set[str]) -> set[str]:
    """The tools of CI that a subject names, if it says no more than "Ran cog" or "Fix mypy errors" do."""
    subject = re.sub(r"pre.?commit", "pre-commit", subject[:200].lower())
    subject = re.sub(r"^(style|\w+\([^)]*\))!?:", "", subject)
    subject = re.sub(r"ruff[ -]format\w*", "ruff-format", subject)
    tools = set()
    for word in re.findall(r"[^\W\d_][\w-]*", subject):
        if word in ci_tools:
            tools.add(word)
        elif implied := ci_tools.intersection(_TOOLS_BY_WORD.get(word, ())):
            tools |= implied
        elif word not in _FILLER_WORDS:
            return set()
    return tools


def find_corrections(store: Store, changes: Sequence[PastChange], ci_tools: set[str]) -> Iterator[Piece]:
    """One piece for each change that cleans up an earlier one, or that was itself corrected before its merge."""
    work = [change for change in changes if change.is_work or _is_tool_run_by_person(change, ci_tools)]
    later_edits = [_edits_after_draft(change, ci_tools) for change in work]

    wanted = {change.accepted.span: change.paths for change in work}
    for edits in later_edits:
        for edit in edits:
            wanted[edit.span] = edit.paths
    hunks = read_hunks(store, dict(reversed(wanted.items())))

    for number, change in enumerate(work):
        earlier = work[max(0, number - _MAX_EARLIER_CHANGES) : number]
        piece = _clean_up_piece(change, earlier, hunks, ci_tools)
        if piece is None:
            piece = _correction_piece(change, later_edits[number], hunks, ci_tools)
        if piece is not None:
            yield piece


def _is_tool_run_by_person(change: PastChange, ci_tools: set[str]) -> bool:
    """A person's "Ran cog" is a correction, however many files it wrote."""
    if not change.paths or change.accepted.is_routine:
        return False
    return bool(forgotten_tools(change.title, ci_tools))


def _edits_after_draft(change: PastChange, ci_tools: set[str]) -> list[CommitEdit]:
    """People's commits after the draft, and fix-ups however soon they came."""
    commit_ids = [commit.id for commit in change.accepted.commits]
    end_of_draft = len(commit_ids)
    if change.accepted.draft:
        end_of_draft = commit_ids.index(change.accepted.draft.head)
    edits = []
    for edit in change.edits:
        if not edit.paths or edit.commit.author.is_bot:
            continue
        position = commit_ids.index(edit.commit.id)
        subject = edit.commit.subject
        is_fix_up = position > 0 and (_FIX_UP.match(subject) or forgotten_tools(subject, ci_tools))
        is_after_draft = position > end_of_draft and len(edit.paths) <= MAX_FILES_OF_WORK
        if is_after_draft or is_fix_up:
            edits.append(edit)
    return edits


def _clean_up_piece(
    change: PastChange, earlier: Sequence[PastChange], hunks: HunksBySpan, ci_tools: set[str]
) -> Piece | None:
    """The change as evidence, if it corrects one of the `earlier` changes."""
    if not change.edits:
        return None
    oldest_time = change.accepted.at - _MAX_CLEAN_UP_SECONDS
    recent = [other for other in reversed(earlier) if other.accepted.at >= oldest_time]
    corrected = _corrected_change(change, recent, hunks, ci_tools)
    if corrected is None:
        return None
    edits = [CommitEdit(change.edits[0].commit, change.paths)]
    opening = f'It followed {corrected.accepted.name}, "{corrected.title}", which touched {first_few(corrected.paths)}:'
    shown = _without_tool_output(edits, hunks[change.accepted.span], ci_tools)
    draft_lines = changed_lines(hunks[corrected.accepted.span], "+")
    return Piece(
        id=change.id,
        sort="clean-up",
        title=change.title,
        text=excerpt(opening, edits, shown, draft_lines),
        theme=_theme(edits, ci_tools),
        at=change.accepted.at,
        pull_request=change.accepted.pull_request,
        paths=tuple(change.paths),
    )


def _corrected_change(
    change: PastChange, recent: list[PastChange], hunks: HunksBySpan, ci_tools: set[str]
) -> PastChange | None:
    """The change that this one corrects, among the `recent`, which are newest first."""
    best, rewritten = _most_rewritten(change, recent, hunks)
    if forgotten_tools(change.title, ci_tools):
        if best is None and recent:
            return recent[0]
        return best
    if best is None or _OTHER_WORK.search(change.title):
        return None

    added = len(changed_lines(hunks[change.accepted.span], "+"))
    removed = len(changed_lines(hunks[change.accepted.span], "-"))
    if _TIDYING.search(change.title) and (rewritten or not removed):
        return best
    removes_mostly_its_lines = rewritten > 0 and 2 * rewritten >= removed
    seems_to_mend = _MENDING.search(change.title) or change.accepted.author != best.accepted.author
    adds_little = added <= 2 * removed + 10
    if removes_mostly_its_lines and seems_to_mend and adds_little:
        return best
    return None


def _most_rewritten(change: PastChange, others: list[PastChange], hunks: HunksBySpan) -> tuple[PastChange | None, int]:
    """The other change of which this one removed the most lines, and how many. It must share half of the files."""
    removed = _lines_with_paths(hunks[change.accepted.span], "-")
    best = None
    most_rewritten = 0
    for other in others:
        shared_paths = set(change.paths).intersection(other.paths)
        if 2 * len(shared_paths) < len(change.paths):
            continue
        added_by_other = set(_lines_with_paths(hunks[other.accepted.span], "+"))
        rewritten = sum(line in added_by_other for line in removed)
        if best is None or rewritten > most_rewritten:
            best = other
            most_rewritten = rewritten
    return best, most_rewritten


def _lines_with_paths(hunks: list[Hunk], sign: str) -> list[tuple[str, str]]:
    lines = []
    for hunk in hunks:
        for line in changed_lines([hunk], sign):
            lines.append((hunk.path, line))
    return lines


def _correction_piece(
    change: PastChange, later_edits: list[CommitEdit], hunks: HunksBySpan, ci_tools: set[str]
) -> Piece | None:
    """The change as evidence, if some of its later commits corrected its draft."""
    edits = [edit for edit in later_edits if _corrects_draft(edit, change, hunks[edit.span], ci_tools)]
    if not edits:
        return None
    by_hand = [edit for edit in edits if not forgotten_tools(edit.commit.subject, ci_tools)]
    shown = []
    for edit in by_hand or edits:
        shown += hunks[edit.span]
    opening = f"The change touched {first_few(change.paths)}. After its draft came:"
    return Piece(
        id=change.id,
        sort="correction",
        title=change.title,
        text=excerpt(opening, edits, _without_tool_output(edits, shown, ci_tools)),
        theme=_theme(edits, ci_tools),
        at=change.accepted.at,
        pull_request=change.accepted.pull_request,
        paths=tuple(touched_paths(edits)),
    )


def _corrects_draft(edit: CommitEdit, change: PastChange, hunks: list[Hunk], ci_tools: set[str]) -> bool:
    """Whether a later commit mends the draft. On a long branch or in a series, most only carry the work on."""
    subject = edit.commit.subject
    if _TIDYING.search(subject) or forgotten_tools(subject, ci_tools):
        return True
    is_long_branch = len(change.edits) > _MAX_COMMITS_OF_SHORT_BRANCH
    is_in_series = subject.split()[:2] == change.title.split()[:2]
    if is_long_branch or is_in_series or not hunks:
        return False
    added = len(changed_lines(hunks, "+"))
    removed = len(changed_lines(hunks, "-"))
    return added <= _MAX_LINES_OF_SMALL_EDIT or added <= 2 * removed or bool(_MENDING.match(subject))


def _without_tool_output(edits: list[CommitEdit], hunks: list[Hunk], ci_tools: set[str]) -> list[Hunk]:
    """If the edits only ran tools, keep just the shortest hunk: what a generator or formatter wrote teaches nothing."""
    if all(forgotten_tools(edit.commit.subject, ci_tools) for edit in edits):
        return sorted(hunks, key=lambda hunk: len(hunk.lines))[:1]
    return hunks


def _theme(edits: list[CommitEdit], ci_tools: set[str]) -> str:
    """The tool that was forgotten, or else the folder that most of the correction lies in."""
    tools_of_edits = [forgotten_tools(edit.commit.subject, ci_tools) for edit in edits]
    if all(tools_of_edits):
        return f"run {min(tools_of_edits[0])}"
    places: Counter[str] = Counter()
    for edit in edits:
        for path in edit.paths:
            folders = parent_folders(path, max_depth=2)
            place = folders[-1] if folders else path
            places[place] += 1
    return places.most_common(1)[0][0]
