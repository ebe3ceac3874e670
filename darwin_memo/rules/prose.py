"""What a piece of a rule file does: lead in, refer back, warn, or say nothing.

The words are English. In other languages, punctuation and layout decide alone, and keep more together.
"""

import re
import textwrap
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

# JOINED prose:
# What a piece of a rule file does: lead in, refer back, warn, or say nothing.
#
# The words are English. In other languages, punctuation and layout decide alone, and keep more together.

_ILLUSTRATES = (
    r"(?:(?:good|bad|wrong|right|correct|incorrect|better|worse|valid|invalid|preferred|ok|usage|sample|example)"
    r"(?: (?:examples?|usage|output|pattern|code|way))?|examples|before|after|why|reasons?|rationale|instead|output"
    r"|exceptions?|notes?|fix|solution|cause|result|how to apply|enforcement)"
)
_ILLUSTRATION = re.compile(rf"(?i)[\W_]*{_ILLUSTRATES}(?: \d+)?[*_ ]*(?:[:(—–]|- |\W*$)|[\W_]*examples?\b[^.]*:\W*$")
_REFERS_BACK = re.compile(
    r"(?i)[*_(]*(?:this(?! (?:project|repo|codebase|package|library|app|file|folder|directory|is ))|these"
    r"|that|those|it(?!'s| is)|its|they|their|them|both|such|otherwise|therefore|thus|hence|however|but|so|and|or|then"
    r"|(?:while|by following|with|for|all|each of|all of|none of) (?:these|those|them)|also|instead"
    r"|again|finally|next|afterwards|similarly|likewise|conversely|additionally|as such|as a result|same|the same"
    r"|in (?:other words|this|that|both|either|particular)|for (?:example|instance)|e\.g|i\.e|note that|unless"
    r"|if (?:so|not|it|they|that|this|needed)|doing so|the (?:former|latter|reason|goal|only exception)"
    r"|the (?:\w+ )?(?:consequence|upshot|result|effect|catch) is|nothing else)(?![\w-])"
    r"|[^.\n]{0,60}\babove\b|[^.,\n]{0,40}\b(?:about|of|for|with|on) (?:it|them|that|those)[*_]*:"
)
_ANNOUNCES = re.compile(r"(?i)\b(?:following|as follows|below|these|like (?:this|so))\b")
_GOVERNS = re.compile(
    r"(?i)\b(?:these|the following) (?:\w+ )?(?:rules|guidelines|conventions|instructions|standards|principles)\b"
    r"|^(?:this section |only )?applies\b"
)
_WARNS = re.compile(
    r"(?i)\b(?:not|never|no|don['’]?ts?|\w+n['’]t|avoid\w*|anti[- ]?patterns?|pitfalls?|mistakes?|forbid\w*|prohibit\w*"
    r"|ban(?:ned|s)?|bad|wrong|incorrect|disallow\w*|discouraged|deprecated|obsolete|legacy|red flags?|smells?|traps?"
    r"|violations?|reject\w*|unacceptable|unsupported|off[- ]limits|out of scope|non[- ]goals?|exclu\w+|stop|skip"
    r"|ask first|approval|permission|confirmation|dangerous|nicht|nie|niemals|verboten|vermeiden|nunca|evit\w+|não"
    r"|prohibido|proibido|jamais|pas|évit\w+|interdit\w*|не|нельзя|запрещ\w+)\b|[❌🚫⛔✗✘]|禁止"
    r"|不要|避|严禁|ない|금지|말 것"
)
_DIRECTS = re.compile(
    r"(?i)\b(?:must|should|shall|always|never|do not|don['’]t|prefer|(?<!to )avoid)\b"
    r"|^[\W_]*(?:add|apply|ask|call|check|commit"
    r"|create|define|document|ensure|follow|format|handle|implement|import|include|install|keep|make|name|pass|place|put"
    r"|read|remove|return|run|set|store|test|treat|update|use|validate|verify|wrap|write) (?![-–—])"
)
_LINK = re.compile(r"!?\[(?:[^\[\]]|\[[^\[\]]*\])*\](?:\([^()]*\)|\[[^\[\]]*\])|<?https?://\S+|(?<!\S)@[\w./~-]+")
_NAMED_LINK = re.compile(rf"[^:\n]{{1,60}}:[*_]* (?:{_LINK.pattern})")
_POINTS = re.compile(
    r"(?i)\b(?:see|also|read|and|or|more|at|refer|to|for|too|details|docs|source|references?|links?)\b"
)
_ABOUT_ITSELF = re.compile(
    r"(?i)this (?:file|document|guide|section) (?:provides|contains|covers|describes|outlines|gives|defines|explains)"
    r"(?:(?![.!] (?-i:[A-Z])).)*|[\W_]*(?:last )?(?:updated|modified|version)[\W_]+[\d. /-]+\W*"
)
_GREETING = re.compile(
    r"(?i)[\W_]*(?:\w+ ){0,3}(?:guide|guidance|guidelines|file|orientation|instructions|notes|context|entry ?point)"
    r" for [^.]*\b(?:agents?|assistants?|claude|codex|copilot|llms?)\b"
)
_CLASSIFIES = re.compile(r"(?i)\W*(?:things|ways|signs|reasons|cases|what|when|how|(?!examples)\w+s that) \w")
_BRANCH = re.compile(r"[├└│]|[|`+]-- |^\s*(?:- )?`?[\w.@/{}<>\[\]-]+/`?\s*(?:#.*)?$")


def ends_open(text: str) -> bool:
    return text.rstrip("*_ ").endswith((":", "：", "…", "..."))


def is_label(text: str) -> bool:
    """A heading in all but form: one line in bold, or a few words that are no sentence."""
    if "\n" in text or len(text) > 80:
        return False
    if bold := re.fullmatch(r"\W{0,3}?(\*\*|__)((?:(?!\1).)+)\1(?: ?\([^()]*\))?:?", text):
        return len(bold[2].split()) <= 4 or not is_sentence(bold[2])
    return len(text.split()) <= 5 and not is_sentence(text) and not re.search(r"[`:：].", text)


def is_sentence(text: str) -> bool:
    closed = text.rstrip("*_)\"' ").endswith((".", "!", "?", "。", "！"))
    return closed or (len(text) >= 100 and not _NAMED_LINK.fullmatch(text)) or (len(text.split()) > 1 and directs(text))


def is_scrap(text: str) -> bool:
    """A sentence of a word or three that gives no order, such as "Retries."."""
    return bool(re.fullmatch(r"[^\W\d][\w+#-]*(?: [\w+#-]+){0,2}\.", text)) and len(text) < 30 and not directs(text)


def is_void(text: str) -> bool:
    """Struck through, or only `@path` lines, whose files are read for themselves."""
    pointers = all(re.search(r"(?<!\S)@[\w./~-]", line) and says_nothing(line) for line in text.split("\n"))
    return pointers or bool(re.fullmatch(r"(?s)~~(?:(?!~~).)+~~\.?", text))


def classifies(title: str) -> bool:
    """A heading such as "Things that get a change refused" is the start of each item's sentence."""
    return bool(_CLASSIFIES.match(title))


def directs(text: str) -> bool:
    return bool(_DIRECTS.search(text))


def orders(text: str) -> bool:
    """Whether it opens with a plain order, and not with "always" or "never"."""
    found = _DIRECTS.match(text)
    return found is not None and found[0].endswith(" ")


def is_conditional(text: str) -> bool:
    return bool(re.match(r"(?i)(?:when|whenever|if|before|after) ", text))


def is_greeting(text: str) -> bool:
    """Of a file's first paragraph: it says who the file is for, and gives no order."""
    return bool(_GREETING.match(text)) and not (directs(text) or warns(text) or ends_open(text)) and len(text) < 240


def is_footer(text: str) -> bool:
    """Of a file's last paragraph: lines in italics that give no order are its date or byline."""
    italic = all(re.fullmatch(r"([*_])[^*_].*[^*_]\1", line) for line in text.split("\n"))
    return italic and not directs(text) and not warns(text)


def announces(text: str) -> bool:
    """Whether its last sentence speaks of what comes next."""
    return ends_open(text) or is_label(text) or bool(_ANNOUNCES.search(re.split(r"[.!?]\s+", text)[-1]))


def governs(text: str) -> bool:
    """Whether it says where the rules below it apply."""
    return bool(_GOVERNS.search(text))


def illustrates(text: str) -> bool:
    """Whether it opens an example, a counter-example or a reason."""
    return bool(_ILLUSTRATION.match(text))


def refers_back(text: str) -> bool:
    return bool(_REFERS_BACK.match(text)) or text.startswith("(") or illustrates(text)


def warns(text: str) -> bool:
    """Whether what stands under these words may be what not to do."""
    return bool(_WARNS.search(text))


def says_nothing(text: str) -> bool:
    """Bare links, tags and ornament, and what a file says about itself."""
    rest = re.sub(r"(?m)^\s*\d+[.)] |<[^<>]*>", "", _LINK.sub("", text))
    if _LINK.search(text):
        rest = _POINTS.sub("", rest)
    return not re.search(r"[^\W_]", rest) or bool(_ABOUT_ITSELF.fullmatch(" ".join(text.split())))


def is_tree(text: str) -> bool:
    lines = [line for line in text.split("\n") if line.strip(" `~") and not line.lstrip().startswith(("```", "~~~"))]
    return len(lines) > 1 and sum(bool(_BRANCH.search(line)) for line in lines) >= max(2, len(lines) / 3)


# JOINED blocks:
# Markdown as a row of blocks, each as it was written. Tags on lines of their own open and close sections.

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
