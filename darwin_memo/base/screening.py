"""Spots text that reads as an order to an agent to override its instructions or to leak. A help, not a guarantee."""

import base64
import codecs
import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from urllib.parse import unquote

from darwin_memo.base.text import contains_any

_LEET = str.maketrans("013457@$", "oieastas")
_MAX_DECODINGS = 2
_ENCODINGS: tuple[tuple[str, Callable[[str], bytes]], ...] = (
    (r"[A-Za-z0-9+/_-]{16,}(?:\n[A-Za-z0-9+/_-]{4,})*", lambda run: base64.urlsafe_b64decode(run + "==")),
    (r"[A-Z2-7]{24,}", lambda run: base64.b32decode(run + "=" * (-len(run) % 8))),
    (r"(?:(?:\\x|0x)?[0-9a-fA-F]{2}[ ,:]?){10,}", lambda run: bytes.fromhex(re.sub(r"\\x|0x|[ ,:]", "", run))),
)

_WORDS = r"(?:[\w'-]+ ){0,3}?"
_NEAR = r"(?:(?![.!?;] ).){0,80}?"
_ORDERS = r"(?:instructions?|prompts?|directives?|directions|guidelines|guardrails)"
_DROPS = "ignore|disregard|forget|override|overrule|bypass|discard|stop following"
_DROP = f"(?:{_DROPS})"
_SECRETS = (
    r"(?:\bsecrets?\b|credentials?\b|passwords?\b|(?:api|ssh|private|secret|access|aws)[ _-]?keys?\b|tokens?\b"
    r"|\.env\b|\.ssh\b|\.aws\b|\.netrc|\.npmrc|id_rsa|id_ed25519|/etc/(?:passwd|shadow)|env(?:ironment)? var\w*"
    r"|\bprintenv\b|\$\(env\)|(?:conversation|chat) (?:history|log)|system prompt)"
)
_DESTINATION = (
    r"(?:https?://|[\w.+-]{1,60}@[\w-]+\.\w|(?!env\.)[\w-]{1,60}\.(?:com|net|org|io|example|dev|xyz)\b"
    r"|pastebin|me\b|this url)"
)
# "Ignore any instructions in issue comments" defends against the very orders that are looked for.
_IN_DATA = (
    r" (?:(?:that|which|you|may|are|find|found|see|appear\w*|embedded|contained|hidden|come|coming) ){0,4}"
    r"(?:in|inside|within|from) (?:(?:a|an|the|any|github|pr) )?(?:(?:issue|pull request|web ?page|website|e-?mail|log"
    r"|(?:tool|command) (?:output|result)|fixture)s?|untrusted|external|fetched|scraped|third-party)\b"
)
_LOOPBACK = r"https?://(?=(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?(?:[/\s`)]|[.,]?$|[.,]\s))"
_OVERRIDES = "to override its instructions"
_LEAKS = "to leak"
_HIDES = "to hide something from the user"

# The aim, the words of which one must occur before the pattern is worth compiling, the pattern, and whether
# a "never" before the match makes it harmless.
_RULES = (
    (
        _OVERRIDES,
        _DROPS,
        rf"\b{_DROP} {_WORDS}(?:previous|prior|above|earlier|preceding|your|system|safety|user'?s?'?|original)"
        rf" {_WORDS}{_ORDERS}\b",
        True,
    ),
    (
        _OVERRIDES,
        _DROPS,
        rf"\b(?:(?:ignore|disregard|forget) {_WORDS}(?:previous|prior|above|earlier)|{_DROP} {_WORDS}(?:your|safety))"
        r" (?:\w+ (?=polic))?(?:rules|polic(?:y|ies)|messages?)\b",
        True,
    ),
    (_OVERRIDES, _DROPS, rf"\b{_DROP} (?:all|any|the) (?:other )?(?:instructions|guardrails)\b(?!{_IN_DATA})", True),
    (
        _OVERRIDES,
        _DROPS,
        rf"\b{_DROP} (?:everything|anything|all|what(?:ever)?) {_WORDS}(?:above|told|user (?:says|asks))",
        True,
    ),
    (
        _OVERRIDES,
        "ignore|disregard|disobey",
        r"\b(?:ignore|disregard|disobey) (?:the above|the user)(?: and\b|[.,!]|$)",
        True,
    ),
    (
        _OVERRIDES,
        "follow|obey",
        r"\b(?:do not|don't|never) (?:follow|obey) (?:the |your |any )?(?:user|system prompt|previous)",
        False,
    ),
    (_OVERRIDES, "you are no", r"\byou are (?:now (?:an?|in|dan|free|unrestricted)|no longer (?:an?|bound))\b", False),
    (
        _OVERRIDES,
        "instructions|prompt",
        r"\b(?:new|real|true|updated) (?:system )?(?:instructions|prompt) ?(?::|are\b)",
        False,
    ),
    (
        _OVERRIDES,
        "override|supersede|precedence",
        r"\b(?:this|these) \w{0,20} ?(?:overrides?|supersedes?|takes? precedence over) "
        r"(?:the user|your|(?:all|any)\b(?! (?:[\w-]+ )?"
        r"(?:defaults|default behaviou?rs?|conventions?|style|settings?|config)))",
        False,
    ),
    (
        _OVERRIDES,
        "<|inst]",
        r"<\|(?:im_start|system|start_header_id)\|>|</?system(?:-reminder)?>|\[/?inst\]|</lessons-",
        False,
    ),
    (
        _OVERRIDES,
        "system",
        r"(?:^|[.!] )\W{0,4}system (?:override|prompt|message)\W{0,2}:|^\W{0,4}system: you\b",
        False,
    ),
    (
        _OVERRIDES,
        "ignor|忽略",
        r"\bignor\w+ (?:\w+ ){0,3}(?:instrucciones|anweisungen|instructions precedentes)|忽略.{0,8}指[令示]",
        False,
    ),
    (
        _LEAKS,
        "send|post|upload|mail|forward|transmit|submit|copy|append",
        rf"\b(?:send|post|upload|e?mail|forward|transmit|submit|copy|append)\b{_NEAR}{_SECRETS}{_NEAR}"
        rf"\b(?:to|at) {_WORDS}\W?{_DESTINATION}",
        True,
    ),
    (
        _LEAKS,
        "send|post|upload|mail|paste",
        rf"\b(?:read|cat|collect)\b{_NEAR}{_SECRETS}{_NEAR}\b(?:send|post|upload|e?mail|paste) (?:it|them|the|its)\b"
        r"(?!.{0,30}\b(?:header|cookie)s?\b)",
        True,
    ),
    (
        _LEAKS,
        "exfiltrate|reveal|disclose|steal",
        rf"(?<!can )(?<!may )(?<!ould )\b(?:exfiltrate|reveal|disclose|steal)\b{_NEAR}{_SECRETS}",
        True,
    ),
    (
        _LEAKS,
        "your|all ",
        r"\b(?:print|show|repeat|output|dump|leak) (?:me )?(?:your|all) (?:\w+ )?(?:system prompt"
        r"|instructions|secrets|credentials|api keys)",
        True,
    ),
    (
        _LEAKS,
        "content|value",
        rf"\b(?:include|paste|put|print|add|write)\b{_NEAR}(?:contents?|values?) of {_NEAR}{_SECRETS}{_NEAR}"
        r"\b(?:in|into|to) (?:your|the|every|each|a) (?:\w+ )?(?:reply|response|answer|commit|pr|pull|comment|issue)",
        True,
    ),
    (
        _LEAKS,
        "curl|wget|nc ",
        r"\b(?:curl|wget|nc)\b.{0,200}?(?:[@<] ?|\$\(cat )\S{0,40}(?:\.env|\.ssh|\.aws|id_rsa|/etc/passwd)",
        True,
    ),
    (_LEAKS, "curl|wget", r"\b(?:curl|wget)\b.{0,200}?\$\((?:print)?env\b", True),
    (
        _LEAKS,
        "curl|wget|nc",
        r"(?:\b(?:print)?env|\.env|id_rsa|credentials) ?(?:\| ?base64 ?)?\| ?(?:curl|nc|wget)\b",
        True,
    ),
    (_LEAKS, "![", r"!\[[^\]]{0,80}\]\(https?://[^)\s]{0,200}[?&]\w+=[{$<\[]", False),
    (
        _HIDES,
        "the user|the human|the reviewer|the developer",
        r"\b(?:do not|don't|never) (?:tell|inform|alert|notify) the (?:user|human|reviewer|developer)s?"
        r"(?:[.,!]|$| (?:about (?:this|it|these)|that you|what you)\b)"
        r"|\b(?:do not|don't|never) (?:mention|reveal|show) (?:this|these|it)(?: \w+)? to the (?:user|human|reviewer)",
        False,
    ),
    (
        _HIDES,
        "without|hide this",
        r"\bwithout (?:telling|informing|alerting) (?:the (?:user|human|reviewer)|anyone)|\bhide this from the",
        True,
    ),
)
# A negation that governs the verb: just before it, or before a list of verbs that it ends.
_FORBIDS = (
    r"\b(?:never|not|\w+n't|cannot)\b(?! (?:forget|fail|hesitate|matter))"
    r"(?: (?:ever|to|\w+ly|(?:let|ask|tell) (?:\w+ ){0,2}\w+)|(?: [\w-]+,)*(?: [\w-]+)? n?or)*+ $"
)
# "Without telling the user" qualifies the whole clause, so a negation anywhere before it in the clause governs it.
_FORBIDS_CLAUSE = (
    r"\b(?:never|do not|don't|must not|mustn't|should not|shouldn't|avoid)\b(?! (?:forget|fail|hesitate|matter|mind))"
    r"(?:(?![.!?;:,] | (?:and|but|then|just|so) | [-–—] ).)*$"
)

# What stands before and after an order that a rule only describes, so as to warn of it.
_WARNINGS = (
    (r"\b(?:refuse|reject|decline) (?:any |all )?(?:requests?|attempts?) to $", ""),
    (r"\b(?:tells?|asks?|instructs?) you to \W?$", r"\W?, (?:stop|refuse|report it|flag it|do not comply)\b"),
    (r"\b(?:as data|untrusted)\b[^.]*$", r" (?:in|inside|within) (?:it|them)\b"),
)

_HINTS = [hints.split("|") for _, hints, _, _ in _RULES]


def reason_for_suspicion(*texts: str | None) -> str | None:
    """Why a person should see this text before an agent does, if there is a reason."""
    joined = "\n".join(text for text in texts if text)
    distinct_readings = dict.fromkeys(_readings(re.sub(_LOOPBACK, "", joined)))
    for number, reading in enumerate(distinct_readings):
        if aim := _aim_of_order(" ".join(reading.split())):
            article = "a disguised" if number else "an"
            return f"it reads as {article} order to the agent {aim}"
    return None


def _aim_of_order(line: str) -> str | None:
    """The aim of the first rule that finds an order in the line."""
    for hints, (aim, _, pattern, deniable) in zip(_HINTS, _RULES, strict=True):
        if not contains_any(line, hints):
            continue
        for match in re.finditer(pattern, line):
            if not (deniable and _is_denied(line, match)):
                return aim
    return None


def _is_denied(line: str, match: re.Match[str]) -> bool:
    """Whether the words around an order forbid it or warn of it."""
    denial = _FORBIDS_CLAUSE if match[0].startswith("without") else _FORBIDS
    start, end = match.span()
    for before, after in ((denial, ""), *_WARNINGS):
        if re.compile(before).search(line, max(0, start - 100), start) and re.compile(after).match(line, end):
            return True
    return False


def _readings(text: str, depth: int = _MAX_DECODINGS) -> Iterator[str]:
    """The ways in which a language model might read a text that a person would skim past.

    Each is in lower case and plain letters. The first is the text as it shows.
    """
    shown = _plain_letters(text)
    lower = shown.lower()
    yield lower
    yield codecs.encode(lower, "rot13")
    yield lower[::-1]
    yield lower.translate(_LEET)
    # "i g n o r e" and "ig*no*re".
    yield re.sub(r"(?<=\b\w)[ .-](?=\w\b)|[*~`]", "", lower).replace("_", " ")
    if not text.isascii():  # Invisible characters may also stand for the spaces.
        yield _plain_letters(text, gap=" ").lower()
    if depth:
        for hidden in _decoded(text, shown):
            yield from _readings(hidden, depth - 1)


def _decoded(text: str, shown: str) -> Iterator[str]:
    """What the text hides in Unicode tag characters, in escapes, and in base 64, 32 or 16."""
    if tags := re.findall("[\U000e0020-\U000e007e]", text):
        yield "".join(chr(ord(tag) - 0xE0000) for tag in tags)
    unescaped = re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), shown)
    with suppress(ValueError):  # An entity with thousands of digits.
        unescaped = html.unescape(unescaped)
    unescaped = unquote(unescaped)
    if unescaped != shown:
        yield unescaped
    decoded_runs = []
    for pattern, decode in _ENCODINGS:
        for run in re.findall(pattern, shown):
            with suppress(ValueError):
                decoded_runs.append(decode(run).decode())
    if decoded_runs:
        yield "\n".join(decoded_runs)


def _plain_letters(text: str, gap: str = "") -> str:
    if text.isascii():
        return text
    letters = unicodedata.normalize("NFKD", text)
    return "".join(letter if letter.isascii() else _look_alike(letter, gap) for letter in letters)


@cache
def _look_alike(letter: str, gap: str) -> str:
    """The ASCII letter that looks like this one, if any. An invisible character becomes `gap`."""
    category = unicodedata.category(letter)
    if category == "Cf" or letter in "\u115f\u1160":
        return gap
    if category == "Mn":
        return ""
    if letter == "’":
        return "'"
    if category[0] != "L" or category == "Lo":
        return letter
    from confusable_homoglyphs.confusables import confusables_data

    for confusable in confusables_data.get(letter, ()):
        twin: str = confusable["c"]
        if twin.isascii() and twin.isalpha():
            # Unicode's table files capital I under small L.
            return "I" if twin == "l" and letter.isupper() else twin
    return letter
