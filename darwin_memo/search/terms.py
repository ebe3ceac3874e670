"""Turns text into the terms by which it is indexed and searched."""

import re
import threading
import unicodedata
from functools import lru_cache

from Stemmer import Stemmer

# Three lists of English words that say little about what a task is about. A small store cannot learn this from its
# own lessons. The first is not indexed at all.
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
_ROUTINE = frozenset(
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

# Thai, kana, Han and Hangul: scripts that put no spaces between words, or glue endings onto them.
_UNSPACED = "\u0e01-\u0e4e\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0002fa1f"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_TOKEN = re.compile(r"\w+(?:[./-]\w+)*")
# The words of an identifier: `parseURLs2` has `parse`, `URLs` and `2`.
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_ACCENT = re.compile("[\u0300-\u036f\u200b-\u200d\u00ad]")
_HIRAGANA = re.compile("[\u3041-\u309f]+")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_MAX_LENGTH = 80
# Marks a whole identifier or path, which is not stemmed.
EXACT = "_"

_stemmer = Stemmer("english", 0)
_stemmer_lock = threading.Lock()


def _stem(word: str) -> str:
    with _stemmer_lock:
        return str(_stemmer.stemWord(word))


ROUTINE_TERMS = frozenset(_stem(word) for word in _ROUTINE)


def terms(text: str) -> list[str]:
    """Stems, then whole identifiers beside their parts, and pairs of characters for Chinese, Japanese and Korean."""
    all_terms: list[str] = []
    if not text.isascii():
        without_accents = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", without_accents)
        for run in _UNSPACED_RUN.findall(text):
            all_terms += _character_pairs(run)
        text = _UNSPACED_RUN.sub(" ", text)
    for token in _TOKEN.findall(text):
        all_terms += _token_terms(token[: 4 * _MAX_LENGTH])
    return all_terms


def _character_pairs(run: str) -> list[str]:
    """Overlapping pairs. Those of hiragana alone are mostly grammar, and are left out if there are others."""
    pairs = [run[index : index + 2] for index in range(max(1, len(run) - 1))]
    meaningful = [pair for pair in pairs if not _HIRAGANA.fullmatch(pair)]
    return meaningful or pairs


@lru_cache(maxsize=50_000)
def _token_terms(token: str) -> tuple[str, ...]:
    """The terms of each name in a token. A path or dotted name is also a term as a whole, and so is its file name."""
    token_terms = []
    for name in re.split(r"[./-]", token):
        token_terms += _name_terms(name)
    if len(token) > 3:
        exact_terms = set()
        file_name = token.rpartition("/")[2]
        for path in (token, file_name):
            if "." in path or "/" in path:
                exact_terms.add(EXACT + re.sub(r"[./-]", "_", path).casefold()[-_MAX_LENGTH:])
        token_terms += exact_terms
    return tuple(token_terms)


def _name_terms(name: str) -> list[str]:
    """The stems of a name's words and, if it has several, the name as a whole."""
    parts = _PART.findall(name) if name.isascii() else name.split("_")
    words = [part.casefold().translate(_PLAIN_LETTERS) for part in parts if part]
    name_terms = [_stem(word[:_MAX_LENGTH]) for word in words if word not in STOP]
    if len(words) > 1:
        whole = "".join(words)[:_MAX_LENGTH]
        name_terms.append(EXACT + whole)
        if "_" not in name:  # `GitHub` is also written `github`.
            name_terms.append(_stem(whole))
    return name_terms
