"""Contributor docs and the pull request template, in passages."""

import re
from collections.abc import Iterator

from darwin_memo.base.secrets import mask
from darwin_memo.base.text import tokens
from darwin_memo.learn.evidence import TEXT_TOKENS, Piece, Sort
from darwin_memo.learn.tracked import Tracked

_PROSE = r"(\.(md|markdown|mdx|rst|txt|adoc))?$"
_GUIDE = re.compile(
    rf"(?i)^(\.github/|docs?/([^/]+/){{0,2}})?(contribut(ing|e|ion|or.?guide)|develop(ment|ing|ers?)|hacking|style.?guide"
    rf"|coding.?(style|standards?|guidelines)|conventions)([\w-]*|[\w-]*/[\w/-]+(?=\.)){_PROSE}"
)
_TEMPLATE = re.compile(rf"(?i)^(\.github/|\.gitlab/|docs/)?(pull|merge)_request_templates?(/[^/]+?)?{_PROSE}")
_PARAGRAPH = re.compile(r"(?:[^\n]*\S[^\n]*(?:\n|$))+")
_PASSAGES_OF_A_FILE, _FILES = 6, 12


def guides(tracked: Tracked) -> Iterator[Piece]:
    for path in tracked.matching(_TEMPLATE)[:_FILES]:
        yield from _passages(path, tracked.read(path), "template")
    for path in tracked.matching(_GUIDE)[:_FILES]:
        yield from _passages(path, tracked.read(path), "doc")


def _passages(path: str, content: str, sort: Sort) -> list[Piece]:
    passages: dict[int, str] = {}
    start = 0
    for paragraph in _PARAGRAPH.finditer(content):
        if not passages or tokens(passages[start] + paragraph[0]) > TEXT_TOKENS:
            start = content.count("\n", 0, paragraph.start()) + 1
        passages[start] = passages.get(start, "") + paragraph[0]
    pieces = []
    for line, passage in passages.items():
        pieces.append(Piece(id=f"{path}:{line}", sort=sort, title=path, text=mask(passage), theme=path, paths=(path,)))
    return pieces[:_PASSAGES_OF_A_FILE]
