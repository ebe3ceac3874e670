"""Contributor docs and the pull request template, in passages."""

import re
from collections.abc import Iterator

from darwin_memo.base.secrets import mask
from darwin_memo.base.text import tokens
from darwin_memo.learn.evidence import TEXT_TOKENS, Piece, Sort
from darwin_memo.learn.tracked import Tracked

_PROSE = r"(\.(md|markdown|mdx|rst|txt|adoc))"
_GUIDE = re.compile(
    r"(?i)(\.github/|docs?/([^/]+/){0,2})?(contribut|develop|hacking|style.?guide|coding.?(style|standard|guide)"
    rf"|conventions)([\w-]*{_PROSE}?|[\w-]*/[\w/-]+{_PROSE})$"
)
_OTHER_SUBJECT = re.compile(r"(?i)releas|governance|contributors(\.|$)|conduct|licen[sc]e|/api/")
_TEMPLATE = re.compile(rf"(?i)(\.github/|\.gitlab/|docs/)?(pull|merge)_request_templates?(/[\w-]+)?{_PROSE}?$")
_PARAGRAPH = re.compile(r"(?m)(?:^[ \t]*\S.*\n?){1,20}")
_ASKS = re.compile(r"(?i)\b(must|should|always|never|do not|don't|make sure|please|need to|run|add|before)\b")
_FILES, _PASSAGES = 40, 12


def guides(tracked: Tracked) -> list[Piece]:
    """Of long docs, only the passages that ask most of a contributor."""
    templates: list[Piece] = []
    for path in tracked.matching(_TEMPLATE)[:_FILES]:
        templates += _passages(tracked, path, "template")
    docs: list[Piece] = []
    for path in tracked.matching(_GUIDE)[:_FILES]:
        if not _OTHER_SUBJECT.search(path):
            docs += _passages(tracked, path, "doc")
    chosen = sorted(docs, key=lambda piece: -len(_ASKS.findall(piece.text)))[:_PASSAGES]
    return templates[:_PASSAGES] + [piece for piece in docs if piece in chosen]


def _passages(tracked: Tracked, path: str, sort: Sort) -> Iterator[Piece]:
    # A key is known by its first line, so it is masked before the text is cut.
    content = mask(tracked.read(path))
    passages: dict[int, str] = {}
    start = 0
    for paragraph in _PARAGRAPH.finditer(content):
        if not passages or tokens(passages[start] + paragraph[0]) > TEXT_TOKENS:
            start = paragraph.start()
        passages[start] = passages.get(start, "") + paragraph[0]
    for start, passage in passages.items():
        yield Piece(id=tracked.cite(path, content, start), sort=sort, title=path, text=passage, theme=path)
