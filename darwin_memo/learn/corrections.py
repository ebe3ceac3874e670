"""Finds what people changed after a draft: before it was merged, and in the days after."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from darwin_memo.base.text import one_line, tokens
from darwin_memo.checks.accepted import Span
from darwin_memo.learn.ci_steps import Step, program
from darwin_memo.learn.edits import BULK_FILES, Edit, Hunk, Story, marked, read_hunks
from darwin_memo.learn.evidence import TEXT_TOKENS, Piece, without_secrets
from darwin_memo.ledger.reasons import some
from darwin_memo.store.folder import Store

# JOINED excerpts:
# Shows a correction in few tokens: the messages, and the hunks that tell most.

_TRAILER = re.compile(r"(?im)^(co-authored-by|signed-off-by|[\w-]*session[\w-]*):.*|^\W*generated with .*")
_IMPORT = re.compile(r"(from \S+ )?import |use |#include ")
_MESSAGES, _MESSAGE_WIDTHS, _LINE_WIDTH, _LINES_OF_A_SIGN, _TRIED = 6, 600, 130, 6, 12


def excerpt(opening: str, edits: Sequence[Edit], hunks: Sequence[Hunk], drafted: Sequence[str] = ()) -> str:
    """`drafted` are the lines that the corrected work had added."""
    parts = [opening]
    for edit in edits[:_MESSAGES]:
        message = without_secrets(_TRAILER.sub("", f"{edit.commit.subject}\n{edit.commit.body}"[:5000]))
        parts.append(f'"{one_line(message, _MESSAGE_WIDTHS // max(2, len(edits[:_MESSAGES])))}"')
    paths = list(dict.fromkeys(path for edit in edits for path in edit.paths))
    parts.append(f"That changed {some(paths)}.")
    for hunk in _most_telling(hunks, set(drafted))[:_TRIED]:
        shown = _shown(hunk)
        if tokens("\n".join([*parts, shown])) <= TEXT_TOKENS:
            parts.append(shown)
    return "\n".join(parts)


def _most_telling(hunks: Sequence[Hunk], drafted: set[str]) -> list[Hunk]:
    """Each file's best hunk comes before any file's second. The best rewrite the draft, and are short."""

    def rank(hunk: Hunk) -> tuple[bool, ...]:
        removed = marked([hunk], "-")
        only_imports = all(map(_IMPORT.match, removed + marked([hunk], "+")))
        return only_imports, drafted.isdisjoint(removed), not removed, len(hunk.lines) > 3 * _LINES_OF_A_SIGN

    places: Counter[str] = Counter()
    placed = []
    for hunk in sorted(hunks, key=rank):
        if marked([hunk], "+") or marked([hunk], "-"):
            places[hunk.path] += 1
            placed.append((places[hunk.path], hunk))
    return [hunk for _, hunk in sorted(placed, key=lambda pair: pair[0])]


def _shown(hunk: Hunk) -> str:
    """Masked as the code that it is, before lines are cut or left out."""
    code = "\n".join([hunk.within, *(line[1:2000].rstrip() for line in hunk.lines)])
    within, *masked = without_secrets(code).split("\n")
    if len(masked) != len(hunk.lines):
        return f"{hunk.path}: (holds a secret)"
    signed: dict[str, list[str]] = {"-": [], "+": []}
    for original, line in zip(hunk.lines, masked, strict=True):
        if line.strip():
            signed[original[0]].append(line.strip())
    if len(signed["-"]) == len(signed["+"]):
        for place, pair in enumerate(zip(signed["-"], signed["+"], strict=True)):
            signed["-"][place], signed["+"][place] = _from_the_difference(*pair)
    shown = [one_line(f"{hunk.path}: {within}", _LINE_WIDTH)]
    for sign, lines in signed.items():
        shown += [f"{sign} {one_line(line, _LINE_WIDTH)}" for line in lines[:_LINES_OF_A_SIGN]]
        if len(lines) > _LINES_OF_A_SIGN:
            shown.append(f"{sign} …")
    return "\n".join(shown)


def _from_the_difference(old: str, new: str) -> tuple[str, str]:
    """Two long lines, from a little before the place where they part."""
    start = len(os.path.commonprefix([old, new])) - _LINE_WIDTH // 2  # noqa: RUF071
    return (f"…{old[start:]}", f"…{new[start:]}") if start > 0 else (old, new)


# JOINED repairs:
# Recognises a commit that only makes up for a command that was not run, such as "Ran cog" or "Fix mypy errors".

_FILLERS = frozenset(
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
_KINDS = {
    **dict.fromkeys("format formatted formatter formatting fmt reformat style".split(), _FORMATTERS),
    **dict.fromkeys("lint lints linter linters linting".split(), _LINTERS),
    **dict.fromkeys("mypy pyright typecheck".split(), _TYPE_CHECKERS),
}


def tools_of(commands: Iterable[str]) -> set[str]:
    """The names by which people speak of the programs in these commands."""
    names = set()
    for command in commands:
        name = "ruff-format" if "ruff format" in command else program(command).removesuffix("-check")
        names.add(name)
    return names - _FILLERS


def forgotten_tools(subject: str, steps: Sequence[Step]) -> set[str]:
    """The tools that a subject names, if it says nothing but that they were run or satisfied."""
    known = {tool for step in steps for tool in tools_of(step.inner)}
    plain = re.sub(r"pre.?commit", "pre-commit", subject[:200].lower())
    plain = re.sub(r"ruff[ -]format\w*", "ruff-format", re.sub(r"^(style|\w+\([^)]*\))!?:", "", plain))
    tools = set()
    for word in re.findall(r"[^\W\d_][\w-]*", plain):
        if word in known:
            tools.add(word)
        elif known.intersection(_KINDS.get(word, ())):
            tools |= known & _KINDS[word]
        elif word not in _FILLERS:
            return set()
    return tools


# JOINED corrections:
# Finds what people changed after a draft: before it was merged, and in the days after.

_FIX_UP = re.compile(r"(?i)(fix.?up|squash!|amend!)")
_TIDYING = re.compile(
    r"(?i)\b(clean(ed)?.?up|tidy|fix.?ups?|follow.?up|simplif\w+|refactor\w*|nits?|typos?|oops|forgot\w*|style|polish"
    r"|unnecessary|redundant|unused|regression|feedback|review\w*|suggestions?|address\w*)\b"
)
_MENDING = re.compile(r"(?i)\b(fix\w*|missing|remove\w*|drop|revert|rename\w*|move|instead|use|don't|comments?)\b")
_OTHER_WORK = re.compile(r"(?i)^\W*(feat|add|implement|support|new|enable)|\brelease\b|\d\.\d+\.\d")
_CLEAN_UP_SECONDS = 7 * 86400
_EARLIER_CHANGES, _SMALL_LINES, _LONG_BRANCH = 60, 30, 12

Hunks = dict[Span, list[Hunk]]


def corrections(store: Store, stories: Sequence[Story], steps: Sequence[Step]) -> Iterator[Piece]:
    work = [story for story in stories if story.is_work or _is_repair_by_hand(story, steps)]
    later = [_later_edits(story, steps) for story in work]
    wanted = {story.change.span: story.paths for story in work}
    wanted |= {edit.span: edit.paths for edits in later for edit in edits}
    hunks = read_hunks(store, dict(reversed(wanted.items())))
    for place, story in enumerate(work):
        earlier = work[max(0, place - _EARLIER_CHANGES) : place]
        if piece := _clean_up(story, earlier, hunks, steps) or _before_the_merge(story, later[place], hunks, steps):
            yield piece


def _is_repair_by_hand(story: Story, steps: Sequence[Step]) -> bool:
    """A person's "Ran cog" is a correction, however many files it wrote."""
    return bool(story.paths and forgotten_tools(story.title, steps)) and not story.change.is_routine


def _later_edits(story: Story, steps: Sequence[Step]) -> list[Edit]:
    """People's commits after the draft, and fix-ups however soon they came."""
    order = [commit.id for commit in story.change.commits]
    last_of_draft = order.index(story.change.draft.head) if story.change.draft else len(order)
    edits = []
    for edit in story.edits:
        place, subject = order.index(edit.commit.id), edit.commit.subject
        is_fix_up = place > 0 and (_FIX_UP.match(subject) or forgotten_tools(subject, steps))
        is_later = place > last_of_draft and len(edit.paths) <= BULK_FILES
        if (is_later or is_fix_up) and edit.paths and not edit.commit.author.is_bot:
            edits.append(edit)
    return edits


def _before_the_merge(story: Story, later: list[Edit], hunks: Hunks, steps: Sequence[Step]) -> Piece | None:
    edits = [edit for edit in later if _corrects(edit, story, hunks[edit.span], steps)]
    if not edits:
        return None
    by_hand = [edit for edit in edits if not forgotten_tools(edit.commit.subject, steps)]
    shown = [hunk for edit in by_hand or edits for hunk in hunks[edit.span]]
    opening = f"The change touched {some(story.paths)}. After its draft came:"
    return Piece(
        id=story.id,
        sort="correction",
        title=story.title,
        text=excerpt(opening, edits, _bulk_left_out(edits, shown, steps)),
        theme=_theme(edits, steps),
        at=story.change.at,
        pull_request=story.change.pull_request,
        paths=tuple(dict.fromkeys(path for edit in edits for path in edit.paths)),
    )


def _corrects(edit: Edit, story: Story, hunks: list[Hunk], steps: Sequence[Step]) -> bool:
    """Whether a later commit mends the draft. On a long branch or in a series, most only carry the work on."""
    subject = edit.commit.subject
    if _TIDYING.search(subject) or forgotten_tools(subject, steps):
        return True
    if len(story.edits) > _LONG_BRANCH or subject.split()[:2] == story.title.split()[:2]:
        return False
    added, removed = len(marked(hunks, "+")), len(marked(hunks, "-"))
    return bool(hunks) and (added <= _SMALL_LINES or added <= 2 * removed or bool(_MENDING.match(subject)))


def _clean_up(story: Story, earlier: Sequence[Story], hunks: Hunks, steps: Sequence[Step]) -> Piece | None:
    own = hunks[story.change.span]
    recent = [other for other in reversed(earlier) if story.change.at - other.change.at <= _CLEAN_UP_SECONDS]
    if not story.edits or not (cleaned := _cleaned_up(story, recent, hunks, steps)):
        return None
    edits = [Edit(story.edits[0].commit, story.paths)]
    opening = f'It followed {cleaned.change.name}, "{cleaned.title}", which touched {some(cleaned.paths)}:'
    return Piece(
        id=story.id,
        sort="clean-up",
        title=story.title,
        text=excerpt(opening, edits, _bulk_left_out(edits, own, steps), marked(hunks[cleaned.change.span], "+")),
        theme=_theme(edits, steps),
        at=story.change.at,
        pull_request=story.change.pull_request,
        paths=tuple(story.paths),
    )


def _cleaned_up(story: Story, recent: list[Story], hunks: Hunks, steps: Sequence[Step]) -> Story | None:
    """The change that this one mends, among the `recent`, which are newest first."""
    own = hunks[story.change.span]
    added, removed = marked(own, "+"), marked(own, "-")

    def rewritten(other: Story) -> int:
        theirs = {(hunk.path, line) for hunk in hunks[other.change.span] for line in marked([hunk], "+")}
        return sum((hunk.path, line) in theirs for hunk in own for line in marked([hunk], "-"))

    neighbours = [other for other in recent if 2 * len({*story.paths} & {*other.paths}) >= len(story.paths)]
    best = max(neighbours, key=rewritten, default=None)
    if forgotten_tools(story.title, steps):
        return best or next(iter(recent), None)
    if best is None or _OTHER_WORK.search(story.title):
        return None
    if _TIDYING.search(story.title) and (rewritten(best) or not removed):
        return best
    is_mostly_theirs = rewritten(best) > 0 and 2 * rewritten(best) >= len(removed)
    is_mending = _MENDING.search(story.title) or story.change.author != best.change.author
    return best if is_mostly_theirs and is_mending and len(added) <= 2 * len(removed) + 10 else None


def _bulk_left_out(edits: list[Edit], hunks: list[Hunk], steps: Sequence[Step]) -> list[Hunk]:
    """What a generator or a formatter wrote teaches nothing. One hunk shows what kind it is."""
    if all(forgotten_tools(edit.commit.subject, steps) for edit in edits):
        return sorted(hunks, key=lambda hunk: len(hunk.lines))[:1]
    return hunks


def _theme(edits: list[Edit], steps: Sequence[Step]) -> str:
    """The tool that was forgotten, or else the folder that most of the correction lies in."""
    tools = [forgotten_tools(edit.commit.subject, steps) for edit in edits]
    if all(tools):
        return f"run {min(tools[0])}"
    folders = Counter("/".join(path.split("/")[:-1][:2]) or path for edit in edits for path in edit.paths)
    return folders.most_common(1)[0][0]
