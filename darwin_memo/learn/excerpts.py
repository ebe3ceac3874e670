"""Shows a correction in few tokens: the messages, and the hunks that tell most."""

import re
from collections import Counter
from collections.abc import Sequence

from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, tokens
from darwin_memo.learn.edits import Edit, Hunk, marked
from darwin_memo.learn.evidence import TEXT_TOKENS
from darwin_memo.ledger.reasons import some

_TRAILER = re.compile(r"(?im)^(co-authored-by|signed-off-by|[\w-]*session[\w-]*):.*|^\W*generated with .*")
# A hunk can lie in the middle of a key, where nothing says what it is.
_ENCODED = re.compile(r"(?<![\w/.-])(?=[A-Za-z+/]*\d)[A-Za-z0-9+/]{60,}=*")
_MESSAGES, _MESSAGE_WIDTH, _LINE_WIDTH, _LINES_OF_A_SIGN, _TRIED = 5, 200, 130, 6, 12


def excerpt(opening: str, edits: Sequence[Edit], hunks: Sequence[Hunk], drafted: Sequence[str] = ()) -> str:
    """`drafted` are the lines that the corrected work had added."""
    parts = [opening]
    for commit, paths in edits[:_MESSAGES]:
        message = mask(_TRAILER.sub("", f"{commit.subject}\n{commit.body}"[:5000]))
        parts.append(f'"{one_line(message, _MESSAGE_WIDTH)}" changed {some(paths)}')
    for hunk in _most_telling(hunks, set(drafted))[:_TRIED]:
        shown = _shown(hunk)
        if tokens("\n".join([*parts, shown])) <= TEXT_TOKENS:
            parts.append(shown)
    return "\n".join(parts)


def _most_telling(hunks: Sequence[Hunk], drafted: set[str]) -> list[Hunk]:
    """Each file's best hunk comes before any file's second. The best rewrite the draft, and are short enough to show."""

    def rank(hunk: Hunk) -> tuple[bool, bool, bool]:
        removed = marked([hunk], "-")
        return drafted.isdisjoint(removed), not removed, len(hunk.lines) > 3 * _LINES_OF_A_SIGN

    places: Counter[str] = Counter()
    placed = []
    for hunk in sorted(hunks, key=rank):
        if marked([hunk], "+") or marked([hunk], "-"):
            places[hunk.path] += 1
            placed.append((places[hunk.path], hunk))
    return [hunk for _, hunk in sorted(placed, key=lambda pair: pair[0])]


def _shown(hunk: Hunk) -> str:
    """Masked as the code that it is, before lines are cut or left out."""
    code = "\n".join([hunk.within, *(line[1:2000] for line in hunk.lines)])
    within, *masked = _ENCODED.sub("…", mask(code)).split("\n")
    if len(masked) != len(hunk.lines):
        return f"{hunk.path}: (holds a secret)"
    lines = [one_line(f"{hunk.path}: {within}", _LINE_WIDTH)]
    shown: Counter[str] = Counter()
    for original, line in zip(hunk.lines, masked, strict=True):
        sign = original[:1]
        if line.strip():
            shown[sign] += 1
            if shown[sign] <= _LINES_OF_A_SIGN:
                lines.append(f"{sign} {one_line(line, _LINE_WIDTH)}")
            elif shown[sign] == _LINES_OF_A_SIGN + 1:
                lines.append(f"{sign} …")
    return "\n".join(lines)
