"""Markdown as a row of blocks, each as it was written. Tags on lines of their own open and close sections."""

import re
import textwrap
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from darwin_memo.lessons.importers.prose import is_label

Kind = Literal["heading", "open", "close", "prose", "quote", "code", "table", "list", "steps"]
_KINDS: dict[str, Kind] = {
    "heading_open": "heading",
    "paragraph_open": "prose",
    "blockquote_open": "quote",
    "fence": "code",
    "code_block": "code",
    "table_open": "table",
    "bullet_list_open": "list",
    "ordered_list_open": "steps",
}
BULLET = re.compile(r"\A\s*(?:[-*+]|\d+[.)])[ \t]+(?:\[[ xX]\][ \t]+)?")
_COMMENT = re.compile(r"(`+).*?\1|(<!--(?s:.*?)(?:-->|\Z))")
_TAG = re.compile(r"<(/?)([^\W\d][\w.-]*)(?:\s[^<>]*)?/?>")
_SUMMARY = re.compile(r"(?:<details[^<>]*>\s*)?<summary[^<>]*>(.*)</summary>")
_LAYOUT = frozenset("a br center details div hr img p picture section source span".split())


class Block(NamedTuple):
    """`line` counts from 1."""

    kind: Kind
    text: str
    line: int
    items: tuple["Block", ...] = ()
    level: int = 0


def blocks(source: str) -> list[Block]:
    found: list[Block] = []
    for block in _blocks(textwrap.dedent(re.sub(r"(?m)^([ \t]*)[•◦▪][ \t]+", r"\1- ", source)), 0):
        if block.items and found and (last := found[-1]).kind == block.kind:  # Parted only by a comment.
            found[-1] = last._replace(text=f"{last.text}\n{block.text}", items=last.items + block.items)
        else:
            found.append(block)
    return found


def _blocks(source: str, offset: int) -> Iterator[Block]:
    lines = source.split("\n")
    tokens = _parser().parse(source)
    starts = [index for index, token in enumerate(tokens) if token.level == 0 and token.nesting >= 0]
    for first, end in zip(starts, [*starts[1:], len(tokens)], strict=False):
        token, inner = tokens[first], tokens[first:end]
        line, kind = offset + (token.map or [0])[0] + 1, _KINDS.get(token.type)
        fenced = any(each.type == "fence" for each in inner)
        text = _written(token, lines, fenced)
        if token.type == "tag":
            yield from _tag(text.strip(), line)
        elif kind == "heading":
            yield Block(kind, _without_comments(inner[1].content).strip(), line, level=int(token.tag[1]))
        elif token.type == "code_block" and (BULLET.match(text) or (first and tokens[first - 1].type == "tag")):
            yield from _blocks(textwrap.dedent(text), line - 1)
        elif kind in ("list", "steps"):
            items = tuple(
                Block("prose", textwrap.dedent(_written(each, lines, fenced)), offset + each.map[0] + 1)
                for each in inner
                if each.type == "list_item_open" and each.level == 1 and each.map
            )
            yield Block(kind, "\n".join(item.text for item in items), line, items)
        elif kind and text.strip():
            yield Block(kind, text if kind == "code" else text.strip(), line)


def _tag(text: str, line: int) -> Iterator[Block]:
    if summary := _SUMMARY.fullmatch(text):
        yield Block("prose", f"{_TAG.sub('', summary[1]).strip().rstrip(':')}:", line)
        return
    for closes, name in _TAG.findall(text):
        if name.lower() not in _LAYOUT and not text.endswith("/>"):
            yield Block("close" if closes else "open", re.sub(r"[_-]+", " ", name), line)


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable("table").disable(["inline", "html_block"])
    for rule in (_comment_rule, _tag_rule, _label_rule):
        parser.block.ruler.before("lheading", rule.__name__, rule, {"alt": ["paragraph", "blockquote"]})
    return parser


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] : state.eMarks[number]].strip()


def _comment_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if not _line(state, start).startswith("<!--"):
        return False
    last = next((number for number in range(start, end) if "-->" in _line(state, number)), end - 1)
    if _line(state, last).partition("-->")[2]:
        return False
    if not silent:
        state.line = last + 1
    return True


def _tag_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """HTML's own rule would take everything up to the next blank line as one block."""
    text = _line(state, start)
    if not text.startswith("<") or (_TAG.sub("", text).strip() and not _SUMMARY.fullmatch(text)):
        return False
    if not silent:
        state.push("tag", "", 0).map = [start, start + 1]
        state.line = start + 1
    return True


def _label_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A label between two lists starts the second. To Markdown it would be the end of the item above."""
    if not silent or state.sCount[start] >= state.blkIndent or start + 1 >= end:
        return False
    text = _line(state, start)
    return (
        bool(BULLET.match(_line(state, start + 1))) and not text[:1].islower() and (is_label(text) or ":" in text[-3:])
    )


def _written(token: Token, lines: list[str], fenced: bool) -> str:
    first, end = token.map or (0, 0)
    text = "\n".join(line.rstrip() for line in lines[first:end])
    return (text if fenced else _without_comments(text)).rstrip()


def _without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: "" if found[2] else found[0], text) if "<!--" in text else text
