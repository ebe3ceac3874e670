"""Shows a correction in few tokens: the messages, and the hunks that tell most."""

import os
import re
from collections import Counter
from collections.abc import Sequence

from darwin_memo.base.text import one_line, tokens
from darwin_memo.learn.edits import Edit, Hunk, marked
from darwin_memo.learn.evidence import TEXT_TOKENS, without_secrets
from darwin_memo.ledger.reasons import some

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
