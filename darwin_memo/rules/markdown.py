"""Cuts Markdown into whole rules: each with its lead-in, examples and reasons. In doubt, text stays together."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from darwin_memo.rules import prose
from darwin_memo.rules.prose import BULLET, Block, blocks

# In characters: an item too short to stand apart from its list, a lead-in too long to repeat before each item, and
# the most that is kept together for want of a clear place to cut.
_FRAGMENT, _LEAD_IN, _PASSAGE = 60, 240, 1500
_HEADINGS = 3
_ONE_WHOLE = re.compile(
    r"(?i)\b(?:one of|either|in (?:this )?order|steps|all of|when|if|reasons|rationales?|because|why|benefits"
    r"|examples?|such as|includ\w+|means)\b[^.,]*:\W*$"
)
_NO_RULES = re.compile(r"(?i)\W*(?:table of contents|contents|toc)\W*")
_FILE_NAME = re.compile(r"\W*[\w.-]+\.mdc?\W*")


class Rule(NamedTuple):
    """`context` holds the headings above it."""

    text: str
    context: tuple[str, ...]
    line: int


@dataclass
class _Section:
    """`level` is 0 for a tag, which only its closing tag ends. `lead` is its last sentence, if that leads on."""

    title: str
    level: int
    line: int
    above: "list[_Section]"
    body: list[Block] = field(default_factory=list)
    parent: bool = False
    lead: str = ""


def rules(source: str) -> Iterator[Rule]:
    found = [block for block in blocks(source) if not (block.kind == "prose" and prose.is_void(block.text))]
    if found[1:] and found[-1].kind == "prose" and prose.is_footer(found[-1].text):
        found.pop()
    first = next((block for block in found if block.kind != "heading"), None)
    if first and first.kind == "prose" and prose.is_greeting(first.text):
        found.remove(first)
    for section in _sections(found):
        trail = [each for each in (*section.above, section) if each.title and not _FILE_NAME.fullmatch(each.title)]
        context = tuple(each.title for each in trail)
        if _NO_RULES.fullmatch(section.title):
            section.body = [block for block in section.body if not block.items]
        if not section.body and not section.parent and section.level and prose.is_sentence(section.title):
            trail, context = trail[:-1], context[:-1]
            section.body = [Block("prose", section.title, section.line)]
        preface = [section.body.pop(0).text] if _has_preface(section) else []
        passages = _passages(section.body)
        section.lead = "".join(preface)
        if section.parent and passages and len(last := passages[-1]) == 1 and prose.ends_open(last[0].text):
            section.lead = "\n".join([*preface, passages.pop()[0].text])
        for passage in filter(None, map(_without_noise, passages)):
            opening = [*_opening(trail, passage), *preface]
            for text, line in _cut(passage):
                if not prose.says_nothing(text):
                    yield Rule("\n".join([*opening, text]), context[-_HEADINGS:], line)


def _has_preface(section: _Section) -> bool:
    """Whether its first paragraph says where the rest of it applies."""
    first, *rest = section.body[:2] or [Block("code", "", 0)]
    leads = rest[0].kind == "prose" if rest else section.parent and section.level != 1
    return leads and first.kind == "prose" and len(first.text) <= _LEAD_IN and prose.governs(first.text)


def _sections(found: list[Block]) -> list[_Section]:
    """A heading or tag such as "Bad example" or "Why" opens no section: it goes on with the rule above."""
    sections = [_Section("", -1, 1, [])]
    closed = {block.text for block in found if block.kind == "close"}
    for block in found:
        here = sections[-1]
        trail = [*here.above, here]
        if block.kind not in ("heading", "open", "close"):
            here.body.append(block)
        elif prose.illustrates(block.text) and (block.kind != "heading" or block.level > here.level > 1):
            if block.kind != "close":
                here.body.append(Block("prose", _label(block.text), block.line))
        elif block.kind == "close":
            opened = [index for index, each in enumerate(trail) if (each.title, each.level) == (block.text, 0)]
            if opened:
                *above, outer = trail[: opened[-1]]
                sections.append(_Section(outer.title, outer.level, block.line, above, parent=True))
        elif block.kind == "heading" or block.text in closed:
            while block.level and trail[-1].level >= block.level:
                trail.pop()
            trail[-1].parent = True
            sections.append(_Section(block.text, block.level, block.line, trail))
    return sections


def _label(title: str) -> str:
    return title if prose.ends_open(title) or title.endswith(("?", ".")) else f"{title}:"


def _opening(trail: list[_Section], passage: list[Block]) -> list[str]:
    """The headings that the text would be wrong or senseless without. The others are only its `when`."""
    for index, section in enumerate(trail):
        nearest = section is trail[-1]
        if section.lead and not nearest:
            return [section.lead, _label(" › ".join(each.title for each in trail[index + 1 :]))]
        if prose.warns(section.title) and (nearest or section.level != 1 or len(section.title.split()) < 3):
            return [_label(" › ".join(each.title for each in trail[index:]))]
    first = passage[0]
    scraps = len(passage) > 1 and all(prose.is_scrap(each.text) for each in passage[:2])
    bare = first.kind in ("code", "table") or prose.refers_back(first.text) or (first.items and _enumerates(first))
    if trail and (bare or scraps or (first.items and prose.classifies(trail[-1].title))):
        return [_label(trail[-1].title)]
    return []


def _passages(body: list[Block]) -> list[list[Block]]:
    passages: list[list[Block]] = []
    strung = _strung(body)
    body = [each for block in body for each in _statements(block)]
    for block, following in zip(body, [*body[1:], None], strict=False):
        runs_on = block.line in strung and len(_joined(passages[-1])) <= _PASSAGE
        if passages and (runs_on or _continues(passages[-1], block, following)):
            passages[-1].append(block)
        else:
            passages.append([block])
    return passages


def _strung(body: list[Block]) -> set[int]:
    """The lines that go on with the one above: a scrap, and all of a run of one-liners that has several scraps."""
    lines: set[int] = set()
    for _, group in groupby(body, _is_one_liner):
        run = list(group)
        scraps = [each for each in run if each.kind == "prose" and prose.is_scrap(each.text)]
        lines |= {each.line for each in run[1:] if scraps[1:] or each in scraps}
    return lines


def _is_one_liner(block: Block) -> bool:
    plain = not block.text.startswith(("**", "__")) and not prose.ends_open(block.text)
    return block.kind in ("prose", "quote") and plain and "\n" not in block.text and len(block.text) <= _LEAD_IN


def _statements(block: Block) -> list[Block]:
    """Plain notes often put one whole sentence on each line, where wrapped prose breaks in mid-sentence."""
    lines = block.text.split("\n")
    if block.kind != "prose" or not all(line[:1].isupper() and line.endswith((".", "!")) for line in lines):
        return [block]
    if any(map(prose.announces, lines)):
        return [block]
    return [Block("prose", line, block.line + number) for number, line in enumerate(lines)]


def _continues(passage: list[Block], block: Block, following: Block | None) -> bool:
    first, last = passage[0], passage[-1]
    if last.kind == "prose" and (prose.ends_open(last.text) or prose.is_label(last.text)):
        return True
    if block.items:
        if last.kind == "prose" and not prose.announces(last.text) and not _enumerates(block):
            return len(last.text) <= _LEAD_IN * 2 / 3 or prose.warns(last.text[-_FRAGMENT:])
        return last.kind in ("prose", "quote") or any(each.items for each in passage)
    if block.kind != "prose" or prose.illustrates(block.text):
        return True
    if following and following.kind == "quote" and block.text[0].isalpha() and prose.is_label(block.text):
        return True
    titled = block.text.startswith(("**", "__")) or prose.is_label(block.text)
    if titled and following and following.kind == "code" and len(block.text) < _FRAGMENT / 2 and last.kind == "code":
        return prose.warns(block.text) or any(prose.warns(each.text[:_FRAGMENT]) for each in passage[-2:-1])
    if titled:
        return block.text[0].isalpha() and prose.ends_open(block.text) and prose.refers_back(block.text)
    if all(each.kind == "prose" for each in passage) and prose.announces(first.text) and prose.warns(first.text):
        return True
    if prose.refers_back(block.text) or _is_under_condition(passage, block):
        return True
    if sum(len(each.text) for each in passage) > _PASSAGE:
        return False
    if prose.ends_open(block.text):
        examples = any(prose.illustrates(each.text) for each in passage if each.kind == "prose")
        return following is not None and following.kind == "code" and (examples or len(block.text) < _FRAGMENT / 2)
    return last.kind in ("code", "quote", "table") or (first.text.startswith("**") and not last.items)


def _is_under_condition(passage: list[Block], block: Block) -> bool:
    """After a paragraph that opens with "When ...", an order in the next is still for that case."""
    last = passage[-1]
    apart = block.line > last.line + last.text.count("\n") + 1
    goes_on = apart and prose.orders(block.text) and not prose.ends_open(block.text)
    return goes_on and len(passage) == 1 and last.kind == "prose" and prose.is_conditional(last.text)


def _without_noise(passage: list[Block]) -> list[Block]:
    """A tree or a list of links goes with its lead-in, unless that is a rule which they illustrate."""
    kept: list[Block] = []
    for block in passage:
        lead = kept[-1].text if kept and kept[-1].kind == "prose" else ""
        noise = prose.is_tree(block.text) or prose.says_nothing(block.text)
        if not noise or (prose.announces(lead) and prose.directs(lead)):
            kept.append(block)
        elif lead and prose.announces(lead) and len(lead) <= _LEAD_IN:
            kept.pop()
    return [] if all(map(_is_title, kept)) else kept


def _is_title(block: Block) -> bool:
    short_rule = prose.is_sentence(block.text) and len(block.text.split()) > 2
    return block.kind == "prose" and prose.is_label(block.text) and not short_rule


def _cut(passage: list[Block]) -> Iterator[tuple[str, int]]:
    """The items of a list of rules come apart, each with the lead-in. So do the rows of a long table."""
    whole = _joined(passage)
    index = next((index for index, block in enumerate(passage) if block.items or block.kind == "table"), None)
    if index is None:
        yield whole, passage[0].line
        return
    lead, block, after = _joined(passage[:index]), passage[index], passage[index + 1 :]
    parts = _groups(block.items)
    if block.kind == "table" and len(block.text) > _PASSAGE:
        header, rule, *rows = block.text.split("\n")
        lead = f"{lead}\n{header}\n{rule}".lstrip()
        parts = [Block("table", row, block.line + number) for number, row in enumerate(rows, start=2)]
    elif block.kind == "table" or _enumerates(block) or (len(whole) <= _PASSAGE and (after or _is_one(lead, block))):
        parts = []
    if not parts or len(lead) > _PASSAGE / 2:
        yield whole, passage[0].line
        return
    parts[-1] = parts[-1]._replace(text=_joined([parts[-1], *after]))
    for part in parts:
        if not prose.says_nothing(part.text) and not prose.is_void(_unlisted(part.text)):
            yield (f"{lead}\n{part.text}" if lead else _unlisted(part.text)), part.line


def _is_one(lead: str, block: Block) -> bool:
    """Steps, alternatives, conditions, reasons, and the rest of a sentence."""
    short = len(block.text) < _FRAGMENT * len(block.items)
    if block.kind == "steps":
        return short or bool(lead) or not all(prose.is_sentence(_unlisted(item.text)) for item in block.items)
    return (
        len(lead) > _LEAD_IN
        or (short and prose.ends_open(lead))
        or (len(block.items) > 2 and 2 * len(block.text) < _FRAGMENT * len(block.items) and "." not in block.text)
        or bool(_ONE_WHOLE.search(lead))
        or any(item.text.endswith((" or", " and", ",", ";")) for item in block.items)
    )


def _enumerates(block: Block) -> bool:
    """Whether a list names things, where another gives rules."""
    fragments = sum(not prose.is_sentence(_unlisted(item.text)) for item in block.items)
    return len(block.items) > 1 and 2 * fragments > len(block.items)


def _groups(items: tuple[Block, ...]) -> list[Block]:
    """An item stays with the one above if it cannot stand alone, or if that one leads into it."""
    groups: list[list[Block]] = []
    for item in items:
        text = _unlisted(item.text)
        leans = prose.refers_back(text) or not (prose.is_sentence(text) or len(text) >= _FRAGMENT / 2)
        if groups and not prose.ends_open(text) and (leans or _leads(groups[-1])):
            groups[-1].append(item)
        else:
            groups.append([item])
    return [group[0]._replace(text=_joined(group)) for group in groups]


def _leads(group: list[Block]) -> bool:
    text = _unlisted(group[0].text)
    return prose.ends_open(text) or (prose.is_label(text) and (len(group) == 1 or prose.warns(text)))


def _joined(passage: list[Block]) -> str:
    return "\n".join(block.text for block in passage)


def _unlisted(item: str) -> str:
    first, _, rest = BULLET.sub("", item).partition("\n")
    return f"{first}\n{textwrap.dedent(rest)}".strip()
