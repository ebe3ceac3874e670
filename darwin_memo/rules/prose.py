"""Tells what a piece of a rule file does: lead in, refer back, warn, give an order, or say nothing.

The words are English. In other languages, punctuation and layout decide alone, and keep more together.
"""

import re

_CAPTIONS = (
    r"(?:(?:good|bad|wrong|right|correct|incorrect|better|worse|valid|invalid|preferred|ok|usage|sample|example)"
    r"(?: (?:examples?|usage|output|pattern|code|way))?|examples|before|after|why|reasons?|rationale|instead|output"
    r"|exceptions?|notes?|fix|solution|cause|result|how to apply|enforcement)"
)
_ILLUSTRATION = re.compile(rf"(?i)[\W_]*{_CAPTIONS}(?: \d+)?[*_ ]*(?:[:(—–]|- |\W*$)|[\W_]*examples?\b[^.]*:\W*$")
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
_ORDER = re.compile(
    r"(?i)\b(?:must|should|shall|always|never|do not|don['’]t|prefer|(?<!to )avoid)\b"
    r"|^[\W_]*(?:add|apply|ask|call|check|commit"
    r"|create|define|document|ensure|follow|format|handle|implement|import|include|install|keep|make|name|pass|place|put"
    r"|read|remove|return|run|set|store|test|treat|update|use|validate|verify|wrap|write) (?![-–—])"
)
_LINK = re.compile(r"!?\[(?:[^\[\]]|\[[^\[\]]*\])*\](?:\([^()]*\)|\[[^\[\]]*\])|<?https?://\S+|(?<!\S)@[\w./~-]+")
_NAMED_LINK = re.compile(rf"[^:\n]{{1,60}}:[*_]* (?:{_LINK.pattern})")
_POINTING_WORD = re.compile(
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
    """Whether it ends with a colon or an ellipsis."""
    return text.rstrip("*_ ").endswith((":", "：", "…", "..."))


def is_label(text: str) -> bool:
    """Whether it is a heading in all but form: one line in bold, or a few words that are no sentence."""
    if "\n" in text or len(text) > 80:
        return False
    if bold := re.fullmatch(r"\W{0,3}?(\*\*|__)((?:(?!\1).)+)\1(?: ?\([^()]*\))?:?", text):
        return len(bold[2].split()) <= 4 or not is_sentence(bold[2])
    return len(text.split()) <= 5 and not is_sentence(text) and not re.search(r"[`:：].", text)


def is_sentence(text: str) -> bool:
    """Whether it ends as a sentence does, is as long as one, or gives an order."""
    if text.rstrip("*_)\"' ").endswith((".", "!", "?", "。", "！")):
        return True
    if len(text) >= 100 and not _NAMED_LINK.fullmatch(text):
        return True
    return len(text.split()) > 1 and has_order(text)


def is_fragment(text: str) -> bool:
    """Whether it is a sentence of up to three words that gives no order, such as "Retries."."""
    return bool(re.fullmatch(r"[^\W\d][\w+#-]*(?: [\w+#-]+){0,2}\.", text)) and len(text) < 30 and not has_order(text)


def is_struck_or_only_imports(text: str) -> bool:
    """Whether it is struck through, or has only `@path` lines, whose files are read for themselves."""
    only_includes = all(re.search(r"(?<!\S)@[\w./~-]", line) and says_nothing(line) for line in text.split("\n"))
    return only_includes or bool(re.fullmatch(r"(?s)~~(?:(?!~~).)+~~\.?", text))


def starts_each_item(title: str) -> bool:
    """Whether a heading is the start of each item's sentence, as "Things that get a change refused" is."""
    return bool(_CLASSIFIES.match(title))


def has_order(text: str) -> bool:
    """Whether it tells the reader to do something, or not to."""
    return bool(_ORDER.search(text))


def opens_with_order(text: str) -> bool:
    """Whether it opens with a verb that gives an order. "Always" and "never" do not count."""
    order = _ORDER.match(text)
    return order is not None and order[0].endswith(" ")


def is_conditional(text: str) -> bool:
    return bool(re.match(r"(?i)(?:when|whenever|if|before|after) ", text))


def is_greeting(text: str) -> bool:
    """Whether a file's first paragraph only says who the file is for."""
    if not _GREETING.match(text) or len(text) >= 240:
        return False
    return not (has_order(text) or warns(text) or ends_open(text))


def is_footer(text: str) -> bool:
    """Whether a file's last paragraph is its date or byline: lines in italics that give no order."""
    is_italic = all(re.fullmatch(r"([*_])[^*_].*[^*_]\1", line) for line in text.split("\n"))
    return is_italic and not has_order(text) and not warns(text)


def announces(text: str) -> bool:
    """Whether its last sentence speaks of what comes next."""
    return ends_open(text) or is_label(text) or bool(_ANNOUNCES.search(re.split(r"[.!?]\s+", text)[-1]))


def sets_scope(text: str) -> bool:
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
    """Whether it has only links, tags and ornament, or what a file says about itself."""
    rest = re.sub(r"(?m)^\s*\d+[.)] |<[^<>]*>", "", _LINK.sub("", text))
    if _LINK.search(text):
        rest = _POINTING_WORD.sub("", rest)
    return not re.search(r"[^\W_]", rest) or bool(_ABOUT_ITSELF.fullmatch(" ".join(text.split())))


def is_tree(text: str) -> bool:
    """Whether it draws a tree of folders."""
    lines = [line for line in text.split("\n") if line.strip(" `~") and not line.lstrip().startswith(("```", "~~~"))]
    branches = sum(bool(_BRANCH.search(line)) for line in lines)
    return branches >= max(2, len(lines) / 3)
