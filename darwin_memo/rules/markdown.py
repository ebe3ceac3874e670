"""Cuts Markdown into whole rules: each with its lead-in, examples and reasons. In doubt, text stays together.

The text is parsed into *blocks*, which headings and tags sort into *sections*. The blocks of a section that belong
together form a *passage*. A passage is one rule, unless it holds a list of rules or a long table.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby, zip_longest
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from darwin_memo.rules import prose

# In characters: an item shorter than this cannot stand apart from its list, a longer lead-in is not repeated before
# each item, and no more than this is kept together for want of a clear place to cut.
_MIN_ITEM = 60
_MAX_LEAD_IN = 240
_MAX_PASSAGE = 1500
_MAX_HEADINGS = 3
_LEADS_INTO_ONE_RULE = re.compile(
    r"(?i)\b(?:one of|either|in (?:this )?order|steps|all of|when|if|reasons|rationales?|because|why|benefits"
    r"|examples?|such as|includ\w+|means)\b[^.,]*:\W*$"
)
_CONTENTS_TITLE = re.compile(r"(?i)\W*(?:table of contents|contents|toc)\W*")
_FILE_NAME = re.compile(r"\W*[\w.-]+\.mdc?\W*")
_BULLET = re.compile(r"\A\s*(?:[-*+]|\d+[.)])[ \t]+(?:\[[ xX]\][ \t]+)?")
_COMMENT = re.compile(r"(`+).*?\1|(<!--(?s:.*?)(?:-->|\Z))")
_TAG = re.compile(r"<(/?)([^\W\d][\w.-]*)(?:\s[^<>]*)?/?>")
_SUMMARY = re.compile(r"(?:<details[^<>]*>\s*)?<summary[^<>]*>(.*)</summary>")
_LAYOUT_TAGS = frozenset("a br center details div hr img p picture section source span".split())

# "open" and "close" are tags on lines of their own, and "steps" is a numbered list.
_Kind = Literal["heading", "open", "close", "prose", "quote", "code", "table", "list", "steps"]
_KINDS: dict[str, _Kind] = {
    "heading_open": "heading",
    "paragraph_open": "prose",
    "blockquote_open": "quote",
    "fence": "code",
    "code_block": "code",
    "table_open": "table",
    "bullet_list_open": "list",
    "ordered_list_open": "steps",
}


class MarkdownRule(NamedTuple):
    text: str
    headings: tuple[str, ...]
    line: int


class _Block(NamedTuple):
    """A piece of Markdown as it was written. `line` counts from 1. A list has `items`, and a heading a `level`."""

    kind: _Kind
    text: str
    line: int
    items: tuple["_Block", ...] = ()
    level: int = 0


@dataclass
class _Section:
    """`level` is 0 for a tag, which only its closing tag ends. `lead_in` is what leads into its subsections."""

    title: str
    level: int
    above: "list[_Section]"
    line: int
    body: list[_Block] = field(default_factory=list)
    has_subsections: bool = False
    lead_in: str = ""


def cut_into_rules(source: str) -> Iterator[MarkdownRule]:
    blocks = [
        block for block in _parse(source) if not (block.kind == "prose" and prose.is_struck_or_only_imports(block.text))
    ]
    if len(blocks) > 1 and blocks[-1].kind == "prose" and prose.is_footer(blocks[-1].text):
        blocks.pop()
    first = next((block for block in blocks if block.kind != "heading"), None)
    if first and first.kind == "prose" and prose.is_greeting(first.text):
        blocks.remove(first)
    for section in _sections(blocks):
        yield from _rules_of(section)


def _parse(source: str) -> list[_Block]:
    source = re.sub(r"(?m)^([ \t]*)[•◦▪][ \t]+", r"\1- ", source)
    blocks: list[_Block] = []
    for block in _parse_blocks(textwrap.dedent(source), offset=0):
        if block.items and blocks and blocks[-1].kind == block.kind:  # Two lists that only a comment parts are one.
            last = blocks.pop()
            block = last._replace(text=_joined([last, block]), items=last.items + block.items)
        blocks.append(block)
    return blocks


def _parse_blocks(source: str, offset: int) -> Iterator[_Block]:
    """`offset` is the number of lines that the file has before `source`."""
    lines = source.split("\n")
    tokens = _parser().parse(source)
    starts = [index for index, token in enumerate(tokens) if token.level == 0 and token.nesting >= 0]
    for start, end in zip_longest(starts, starts[1:]):
        token, *inner = tokens[start:end]
        kind = _KINDS.get(token.type)
        line = offset + (token.map or [0])[0] + 1
        has_fence = any(part.type == "fence" for part in tokens[start:end])
        text = _text_of(token, lines, has_fence)
        follows_tag = start > 0 and tokens[start - 1].type == "tag"
        if token.type == "tag":
            yield from _tag_blocks(text.strip(), line)
        elif kind == "heading":
            yield _Block(kind, _without_comments(inner[0].content).strip(), line, level=int(token.tag[1]))
        elif token.type == "code_block" and (follows_tag or _BULLET.match(text)):  # It is only indented, and no code.
            yield from _parse_blocks(textwrap.dedent(text), line - 1)
        elif kind in ("list", "steps"):
            items = []
            for part in inner:
                if part.type == "list_item_open" and part.level == 1 and part.map:
                    item_text = textwrap.dedent(_text_of(part, lines, has_fence))
                    items.append(_Block("prose", item_text, offset + part.map[0] + 1))
            yield _Block(kind, _joined(items), line, tuple(items))
        elif kind and text.strip():
            yield _Block(kind, text if kind == "code" else text.strip(), line)


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable("table").disable(["inline", "html_block"])
    for rule in (_skip_comment, _parse_tag, _ends_list):
        parser.block.ruler.before("lheading", rule.__name__, rule, {"alt": ["paragraph", "blockquote"]})
    return parser


def _skip_comment(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Passes over a comment on lines of its own. With `silent`, markdown-it only asks whether one starts here."""
    if not _line_at(state, start).startswith("<!--"):
        return False
    last = start
    while last < end - 1 and "-->" not in _line_at(state, last):
        last += 1
    if _line_at(state, last).partition("-->")[2]:
        return False
    if not silent:
        state.line = last + 1
    return True


def _parse_tag(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Makes a token of one line of tags. HTML's own rule would take everything up to the next blank line."""
    text = _line_at(state, start)
    if not text.startswith("<") or (_TAG.sub("", text).strip() and not _SUMMARY.fullmatch(text)):
        return False
    if not silent:
        state.push("tag", "", 0).map = [start, start + 1]
        state.line = start + 1
    return True


def _ends_list(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Whether a line is a label between two lists. To Markdown it would be the end of the item above."""
    if not silent or state.sCount[start] >= state.blkIndent or start + 1 >= end:
        return False
    text = _line_at(state, start)
    if not _BULLET.match(_line_at(state, start + 1)) or text[:1].islower():
        return False
    return prose.is_label(text) or ":" in text[-3:]


def _line_at(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] : state.eMarks[number]].strip()


def _text_of(token: Token, lines: list[str], keep_comments: bool) -> str:
    start, end = token.map or (0, 0)
    text = "\n".join(line.rstrip() for line in lines[start:end])
    if not keep_comments:
        text = _without_comments(text)
    return text.rstrip()


def _without_comments(text: str) -> str:
    """A comment inside backticks stays."""
    if "<!--" not in text:
        return text
    return _COMMENT.sub(lambda match: "" if match[2] else match[0], text)


def _tag_blocks(text: str, line: int) -> Iterator[_Block]:
    if summary := _SUMMARY.fullmatch(text):
        title = _TAG.sub("", summary[1]).strip().rstrip(":")
        yield _Block("prose", f"{title}:", line)
        return
    for slash, name in _TAG.findall(text):
        if name.lower() not in _LAYOUT_TAGS and not text.endswith("/>"):
            yield _Block("close" if slash else "open", re.sub(r"[_-]+", " ", name), line)


def _sections(blocks: list[_Block]) -> list[_Section]:
    """Sorts blocks into sections. A heading or tag such as "Bad example" or "Why" goes on with the rule above."""
    sections = [_Section("", level=-1, above=[], line=1)]
    closed_tags = {block.text for block in blocks if block.kind == "close"}
    for block in blocks:
        current = sections[-1]
        trail = [*current.above, current]
        if block.kind not in ("heading", "open", "close"):
            current.body.append(block)
        elif prose.illustrates(block.text) and (block.kind != "heading" or block.level > current.level > 1):
            if block.kind != "close":
                current.body.append(_Block("prose", _as_label(block.text), block.line))
        elif block.kind == "close":
            opened = [section for section in trail if section.level == 0 and section.title == block.text]
            if opened:  # The section around the tag goes on.
                outer = opened[-1].above[-1]
                sections.append(_Section(outer.title, outer.level, outer.above, block.line, has_subsections=True))
        elif block.kind == "heading" or block.text in closed_tags:
            while block.level and trail[-1].level >= block.level:
                trail.pop()
            trail[-1].has_subsections = True
            sections.append(_Section(block.text, block.level, trail, block.line))
    return sections


def _as_label(title: str) -> str:
    if prose.ends_open(title) or title.endswith(("?", ".")):
        return title
    return f"{title}:"


def _rules_of(section: _Section) -> Iterator[MarkdownRule]:
    """A section's own rules. This also sets its `lead_in`, which the rules of its subsections need."""
    trail = [part for part in (*section.above, section) if part.title and not _FILE_NAME.fullmatch(part.title)]
    if _CONTENTS_TITLE.fullmatch(section.title):
        section.body = [block for block in section.body if not block.items]
    if not section.body and not section.has_subsections and section.level and prose.is_sentence(section.title):
        trail = trail[:-1]  # The heading is itself the rule.
        section.body = [_Block("prose", section.title, section.line)]
    headings = tuple(part.title for part in trail[-_MAX_HEADINGS:])

    preface = []
    if _has_preface(section):
        section.lead_in = section.body.pop(0).text
        preface.append(section.lead_in)
    passages = _passages(section.body)
    if section.has_subsections and passages and len(passages[-1]) == 1 and prose.ends_open(passages[-1][0].text):
        section.lead_in = "\n".join([*preface, passages.pop()[0].text])

    for passage in passages:
        passage = _without_noise(passage)
        if all(_is_title(block) for block in passage):
            continue
        opening = _needed_headings(trail, passage) + preface
        for block in _split_passage(passage):
            if not prose.says_nothing(block.text):
                yield MarkdownRule("\n".join([*opening, block.text]), headings, block.line)


def _has_preface(section: _Section) -> bool:
    """Whether its first paragraph says where the rest of it applies."""
    if not section.body:
        return False
    first = section.body[0]
    if len(section.body) > 1:
        leads_on = section.body[1].kind == "prose"
    else:
        leads_on = section.has_subsections and section.level != 1
    return leads_on and first.kind == "prose" and len(first.text) <= _MAX_LEAD_IN and prose.sets_scope(first.text)


def _passages(body: list[_Block]) -> list[list[_Block]]:
    run_on_lines = _run_on_lines(body)
    blocks = []
    for block in body:
        blocks += _split_statements(block)
    passages: list[list[_Block]] = []
    for block, following in zip_longest(blocks, blocks[1:]):
        runs_on = block.line in run_on_lines and len(_joined(passages[-1])) <= _MAX_PASSAGE
        if passages and (runs_on or _continues(passages[-1], block, following)):
            passages[-1].append(block)
        else:
            passages.append([block])
    return passages


def _run_on_lines(body: list[_Block]) -> set[int]:
    """The lines that go on with the one above: a fragment, and all of a run of one-liners that has several."""
    lines: set[int] = set()
    for _, group in groupby(body, _is_one_liner):
        run = list(group)
        fragments = [block for block in run if block.kind == "prose" and prose.is_fragment(block.text)]
        lines.update(block.line for block in run[1:] if len(fragments) > 1 or block in fragments)
    return lines


def _is_one_liner(block: _Block) -> bool:
    is_plain = not block.text.startswith(("**", "__")) and not prose.ends_open(block.text)
    return block.kind in ("prose", "quote") and is_plain and "\n" not in block.text and len(block.text) <= _MAX_LEAD_IN


def _split_statements(block: _Block) -> list[_Block]:
    """Splits a paragraph that has a whole sentence on each line, as notes do. Wrapped prose breaks in mid-sentence."""
    lines = block.text.split("\n")
    if block.kind != "prose" or not all(line[:1].isupper() and line.endswith((".", "!")) for line in lines):
        return [block]
    if any(prose.announces(line) for line in lines):
        return [block]
    return [_Block("prose", line, block.line + number) for number, line in enumerate(lines)]


def _continues(passage: list[_Block], block: _Block, following: _Block | None) -> bool:
    """Whether a block belongs to the passage above it."""
    last = passage[-1]
    if last.kind == "prose" and (prose.ends_open(last.text) or prose.is_label(last.text)):
        return True
    if block.items:
        if last.kind == "prose" and not prose.announces(last.text) and not _names_things(block):
            return len(last.text) <= _MAX_LEAD_IN * 2 / 3 or prose.warns(last.text[-_MIN_ITEM:])
        return last.kind in ("prose", "quote") or any(earlier.items for earlier in passage)
    if block.kind != "prose" or prose.illustrates(block.text):
        return True
    next_kind = following.kind if following else None
    if block.text.startswith(("**", "__")) or prose.is_label(block.text):
        return _title_continues(passage, block.text, next_kind)
    return _paragraph_continues(passage, block, next_kind)


def _title_continues(passage: list[_Block], title: str, next_kind: _Kind | None) -> bool:
    """A label or a paragraph in bold starts a new rule, unless it is the caption of a quote or of a counter-example."""
    if next_kind == "quote" and title[0].isalpha():
        return True
    if next_kind == "code" and passage[-1].kind == "code" and len(title) < _MIN_ITEM / 2:
        return prose.warns(title) or (len(passage) > 1 and prose.warns(passage[-2].text[:_MIN_ITEM]))
    return title[0].isalpha() and prose.ends_open(title) and prose.refers_back(title)


def _paragraph_continues(passage: list[_Block], block: _Block, next_kind: _Kind | None) -> bool:
    opening = passage[0].text
    last = passage[-1]
    paragraphs = [earlier.text for earlier in passage if earlier.kind == "prose"]
    if len(paragraphs) == len(passage) and prose.announces(opening) and prose.warns(opening):
        return True
    if prose.refers_back(block.text) or _is_under_condition(passage, block):
        return True
    if sum(len(earlier.text) for earlier in passage) > _MAX_PASSAGE:
        return False
    if prose.ends_open(block.text):
        has_examples = any(prose.illustrates(paragraph) for paragraph in paragraphs)
        return next_kind == "code" and (has_examples or len(block.text) < _MIN_ITEM / 2)
    return last.kind in ("code", "quote", "table") or (opening.startswith("**") and not last.items)


def _is_under_condition(passage: list[_Block], block: _Block) -> bool:
    """Whether it gives an order after a lone paragraph that opens with "When ...". The order is still for that case."""
    last = passage[-1]
    if len(passage) > 1 or last.kind != "prose" or not prose.is_conditional(last.text):
        return False
    is_own_paragraph = block.line > last.line + last.text.count("\n") + 1
    return is_own_paragraph and prose.opens_with_order(block.text) and not prose.ends_open(block.text)


def _without_noise(passage: list[_Block]) -> list[_Block]:
    """Drops trees and lists of links along with their lead-in, unless that is a rule which they illustrate."""
    blocks: list[_Block] = []
    for block in passage:
        lead_in = blocks[-1].text if blocks and blocks[-1].kind == "prose" else ""
        if not prose.is_tree(block.text) and not prose.says_nothing(block.text):
            blocks.append(block)
        elif lead_in and prose.announces(lead_in):
            if prose.has_order(lead_in):
                blocks.append(block)
            elif len(lead_in) <= _MAX_LEAD_IN:
                blocks.pop()
    return blocks


def _is_title(block: _Block) -> bool:
    is_short_rule = prose.is_sentence(block.text) and len(block.text.split()) > 2
    return block.kind == "prose" and prose.is_label(block.text) and not is_short_rule


def _needed_headings(trail: list[_Section], passage: list[_Block]) -> list[str]:
    """The headings that a passage would be wrong or senseless without. The others are only its `when`."""
    if not trail:
        return []
    titles = [section.title for section in trail]
    for index, section in enumerate(trail):
        is_nearest = section is trail[-1]
        if section.lead_in and not is_nearest:
            return [section.lead_in, _as_label(" › ".join(titles[index + 1 :]))]
        is_page_title = not is_nearest and section.level == 1 and len(section.title.split()) >= 3
        if prose.warns(section.title) and not is_page_title:
            return [_as_label(" › ".join(titles[index:]))]
    first = passage[0]
    lacks_subject = (
        first.kind in ("code", "table")
        or prose.refers_back(first.text)
        or _names_things(first)
        or (len(passage) > 1 and prose.is_fragment(first.text) and prose.is_fragment(passage[1].text))
        or (first.items and prose.starts_each_item(titles[-1]))
    )
    return [_as_label(titles[-1])] if lacks_subject else []


def _split_passage(passage: list[_Block]) -> Iterator[_Block]:
    """The items of a list of rules come apart, each with the lead-in. So do the rows of a long table."""
    whole = passage[0]._replace(text=_joined(passage))
    index = next((index for index, block in enumerate(passage) if block.items or block.kind == "table"), None)
    if index is None:
        yield whole
        return
    lead_in = _joined(passage[:index])
    block, *after = passage[index:]
    parts = []
    if block.items:
        stays_whole = len(whole.text) <= _MAX_PASSAGE and (after or _is_one_rule(lead_in, block))
        if not stays_whole and not _names_things(block):
            parts = _group_items(block.items)
    elif len(block.text) > _MAX_PASSAGE:
        header, divider, *rows = block.text.split("\n")
        lead_in = f"{lead_in}\n{header}\n{divider}".lstrip()
        parts = [_Block("table", row, block.line + number) for number, row in enumerate(rows, start=2)]
    if not parts or len(lead_in) > _MAX_PASSAGE / 2:
        yield whole
        return
    parts[-1] = parts[-1]._replace(text=_joined([parts[-1], *after]))
    for part in parts:
        text = _without_bullet(part.text)
        if not prose.says_nothing(part.text) and not prose.is_struck_or_only_imports(text):
            if lead_in:
                text = f"{lead_in}\n{part.text}"
            yield part._replace(text=text)


def _is_one_rule(lead_in: str, block: _Block) -> bool:
    """Whether a list holds steps, alternatives, conditions, reasons, or the rest of a sentence."""
    item_length = len(block.text) / len(block.items)
    if block.kind == "steps":
        return item_length < _MIN_ITEM or bool(lead_in) or _count_non_sentences(block) > 0
    return (
        len(lead_in) > _MAX_LEAD_IN
        or (item_length < _MIN_ITEM and prose.ends_open(lead_in))
        or (item_length < _MIN_ITEM / 2 and len(block.items) > 2 and "." not in block.text)
        or bool(_LEADS_INTO_ONE_RULE.search(lead_in))
        or any(item.text.endswith((" or", " and", ",", ";")) for item in block.items)
    )


def _names_things(block: _Block) -> bool:
    """Whether it is a list that names things, where another gives rules."""
    return len(block.items) > 1 and 2 * _count_non_sentences(block) > len(block.items)


def _count_non_sentences(block: _Block) -> int:
    return sum(not prose.is_sentence(_without_bullet(item.text)) for item in block.items)


def _group_items(items: tuple[_Block, ...]) -> list[_Block]:
    """Joins an item to the one above if it cannot stand alone, or if that one leads into it."""
    groups: list[list[_Block]] = []
    for item in items:
        text = _without_bullet(item.text)
        stands_alone = not prose.refers_back(text) and (prose.is_sentence(text) or len(text) >= _MIN_ITEM / 2)
        if groups and not prose.ends_open(text) and (not stands_alone or _leads_on(groups[-1])):
            groups[-1].append(item)
        else:
            groups.append([item])
    return [group[0]._replace(text=_joined(group)) for group in groups]


def _leads_on(group: list[_Block]) -> bool:
    text = _without_bullet(group[0].text)
    return prose.ends_open(text) or (prose.is_label(text) and (len(group) == 1 or prose.warns(text)))


def _joined(blocks: Sequence[_Block]) -> str:
    return "\n".join(block.text for block in blocks)


def _without_bullet(item: str) -> str:
    first_line, _, rest = _BULLET.sub("", item).partition("\n")
    return f"{first_line}\n{textwrap.dedent(rest)}".strip()
