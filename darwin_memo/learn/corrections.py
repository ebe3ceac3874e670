"""Finds what people changed after a draft: before it was merged, and in the days after."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from darwin_memo.checks.accepted import Span
from darwin_memo.learn.ci_steps import Step
from darwin_memo.learn.edits import BULK_FILES, Edit, Hunk, Story, marked, read_hunks
from darwin_memo.learn.evidence import Piece
from darwin_memo.learn.excerpts import excerpt
from darwin_memo.learn.repairs import forgotten_tools
from darwin_memo.ledger.reasons import some
from darwin_memo.store.folder import Store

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
