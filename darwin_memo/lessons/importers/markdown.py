"""Cuts Markdown into rules: a list item or a paragraph each, with the code that illustrates it."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

# A list whose items are this short, in characters, enumerates. Its items mean nothing without their lead-in.
_FRAGMENT = 60
_LEAD_IN = 160
_BULLET = re.compile(r"\A\s*(?:[-*+]|\d+[.)])[ \t]+(?:\[[ xX]\][ \t]+)?")
_COMMENT = re.compile(r"(`+).*?\1|(<!--(?s:.*?)(?:-->|\Z))")
_INCLUDE = re.compile(r"(@\S+\s*)+")


class Rule(NamedTuple):
    """`context` holds the headings above it, and the sentence that leads into its list."""

    text: str
    context: tuple[str, ...]


class _Block(NamedTuple):
    kind: str
    text: str
    items: Sequence[str] = ()
    level: int = 0


def rules(source: str) -> Iterator[Rule]:
    headings: dict[int, str] = {}
    section: list[_Block] = []
    for block in (*_blocks(source), _Block("heading", "")):
        if block.kind != "heading":
            section.append(block)
            continue
        for rule in _section_rules(section):
            if re.search(r"\w", rule.text):
                yield Rule(rule.text, (*list(filter(None, headings.values()))[-2:], *rule.context))
        section = []
        headings = {level: text for level, text in headings.items() if level < block.level} | {block.level: block.text}


def _section_rules(blocks: list[_Block]) -> list[Rule]:
    found: list[Rule] = []
    for block in blocks:
        lead = found[-1].text if found and found[-1].text.rstrip("*_").endswith((":", "：")) else None
        enumerates = block.items and sum(map(len, block.items)) < _FRAGMENT * len(block.items)
        if found and (block.kind == "code" or (lead and (not block.items or enumerates or block.kind == "steps"))):
            found[-1] = found[-1]._replace(text=f"{found[-1].text}\n{block.text}")
        elif block.kind == "list":
            context = (found.pop().text.strip("*_:： "),) if lead and len(lead) <= _LEAD_IN and "\n" not in lead else ()
            found += [Rule(item, context) for item in block.items]
        elif block.kind == "steps" and not enumerates:
            found += [Rule(item, ()) for item in block.items]
        else:
            found.append(Rule(block.text, ()))
    return found


def _blocks(source: str) -> Iterator[_Block]:
    lines = source.split("\n")
    for node in SyntaxTreeNode(MarkdownIt("commonmark").enable("table").disable("inline").parse(source)).children:
        if node.type == "heading":
            yield _Block("heading", _without_comments(node.children[0].content), level=int(node.tag[1]))
        elif node.type in ("bullet_list", "ordered_list"):
            items = [_item(_written(item, lines)) for item in node.children]
            yield _Block("list" if node.type == "bullet_list" else "steps", _written(node, lines), items)
        elif node.type in ("fence", "code_block"):
            yield _Block("code", _written(node, lines))
        elif node.type != "hr" and (text := _written(node, lines).strip()) and not _INCLUDE.fullmatch(text):
            yield from (_Block("prose", each) for each in _statements(text, node.type))


def _statements(text: str, kind: str) -> list[str]:
    """Plain notes often put one whole sentence on each line, where wrapped prose breaks in mid-sentence."""
    if kind == "html_block" and not re.sub(r"<[^<>]*>", "", text).strip():
        return []
    lines = text.split("\n")
    apart = kind == "paragraph" and all(line[:1].isupper() and line.rstrip()[-1] in ".!" for line in lines)
    return lines if apart else [text]


def _written(node: SyntaxTreeNode, lines: list[str]) -> str:
    first, end = node.map or (0, 0)
    text = "\n".join(line.rstrip() for line in lines[first:end])
    return (text if any(each.type == "fence" for each in node.walk()) else _without_comments(text)).rstrip()


def _without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: "" if found[2] else found[0], text) if "<!--" in text else text


def _item(text: str) -> str:
    first, _, rest = _BULLET.sub("", text).partition("\n")
    return f"{first}\n{textwrap.dedent(rest)}".strip()
