"""Turns text into the terms by which it is indexed and searched."""

import re
import threading
import unicodedata
from functools import lru_cache

from Stemmer import Stemmer

# JOINED vocabulary:
# English words that say little about what a task is about. A small store cannot learn this from its own lessons.

STOP = frozenset(
    """
    a about above after again all also am an and any are aren as at be because been before being below between both but
    by can cannot could couldn d did didn do does doesn doing don down during each either else etc even ever every few
    for from further had has hasn have haven having he her here hers him his how however i if in instead into is isn it
    its itself just ll m may me might more most much must my neither never no nor not now of off on once one only onto
    or other others otherwise our ours out over own per please quite rather re really s same shall she should shouldn
    so some such t than that the their theirs them then there these they this those though through thus to too under
    until up upon us ve very via was wasn we were what whatever when whenever where whether which while who whom whose
    why will with within without won would wouldn yet you your yours yourself
    """.split()
)

# The words of any request to a programmer, and of the instructions wrapped around it.
ROUTINE = frozenset(
    """
    able actual actually add agent already always answer anything approach appropriate around ask assistant available
    avoid back backend based begin behavior behaviour below best better branch break brief bug call came careful case
    change check clear code codebase coding come commit complete concise consider context continue convention correct
    create current currently describe description detail developer different done edit end engineer ensure error
    everything example exist existing expect expected explain fail feature feel file final find finish first fix focus
    follow function general get give given go goal good great guideline happen hello help hey hi idea implement
    implementation important improve include information instruction issue keep know last leave let like likely line
    little look lot make many mean mention method minimal modify need necessary new next note nothing ok okay open part
    pass people possible pr prefer probably problem project proper provide pull put question read ready reason related
    relevant remember reply repo repository request require resolve result return review right run say see seem senior
    set short show simple small software solution solve someone something start step still stop stuff style suite
    summarise summarize summary support sure take task team tell test thank thanks thing think ticket today try two
    understand unrelated update use user verify want way well work write wrong
    """.split()
)

# Words about how to go about any task. A lesson may well be about one, so they count in full when ranking.
PROCEDURE = frozenset(
    """
    afterwards alone alternative ambiguous analyse analyze assignment assume assumption autonomous blocker bullet cause
    checker checklist choose chose clarify clean command comment confident confirm constraint cover criteria debug
    definition deliverable dependency development diff directory doc document documentation edge environment expert
    explanation explore format hand honest install investigate lint linter local maintain maintainer message name
    output overview paste pattern plainly plan practice quality reasonable refactor regression remain reproduce report
    requirement response reviewer risk root rule scope script sense sensible session source structure submit surround
    temporary thorough tool tracker tradeoff tree type unclear underlying unsure useful workflow
    """.split()
)


# JOINED terms:
# Turns text into the terms by which it is indexed and searched.

# Thai, kana, Han and Hangul: scripts that put no spaces between words, or glue endings onto them.
_UNSPACED = "\u0e01-\u0e4e\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0002fa1f"
_RUN = re.compile(f"[{_UNSPACED}]+")
_TOKEN = re.compile(r"\w+(?:[./-]\w+)*")
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_ACCENT = re.compile("[\u0300-\u036f\u200b-\u200d\u00ad]")
_KANA = re.compile("[\u3041-\u309f]+")
_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_LONGEST = 80
# Marks a whole identifier or path, which is not stemmed.
EXACT = "_"

_stemmer, _stemming = Stemmer("english", 0), threading.Lock()


def _stem(word: str) -> str:
    with _stemming:
        return str(_stemmer.stemWord(word))


ROUTINE_TERMS = frozenset(map(_stem, ROUTINE))


def terms(text: str) -> list[str]:
    """Stems, then whole identifiers beside their parts, and pairs of characters for Chinese, Japanese and Korean."""
    found: list[str] = []
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
        for run in _RUN.findall(text):
            pairs = [run[index : index + 2] for index in range(max(1, len(run) - 1))]
            found += [pair for pair in pairs if not _KANA.fullmatch(pair)] or pairs
        text = _RUN.sub(" ", text)
    for token in _TOKEN.findall(text):
        found += _of_token(token[: 4 * _LONGEST])
    return found


@lru_cache(maxsize=50_000)
def _of_token(token: str) -> tuple[str, ...]:
    names = re.split(r"[./-]", token)
    found = []
    for name in names:
        parts = _PART.findall(name) if name.isascii() else list(filter(None, name.split("_")))
        words = [part.casefold().translate(_LETTERS) for part in parts]
        found += [_stem(word[:_LONGEST]) for word in words if word not in STOP]
        if words[1:]:
            found += [EXACT + "".join(words)[:_LONGEST]]
            # `GitHub` is also written `github`.
            found += [] if "_" in name else [_stem("".join(words)[:_LONGEST])]
    if re.search(r"[./]", token) and len(token) > 3:
        found += {
            EXACT + re.sub(r"[./-]", "_", each).casefold()[-_LONGEST:]
            for each in (token, token.rpartition("/")[2])
            if re.search(r"[./]", each)
        }
    return tuple(found)
