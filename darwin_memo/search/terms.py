"""Turns text into the terms by which it is indexed and searched."""

import re
import threading
import unicodedata
from functools import lru_cache

from Stemmer import Stemmer

from darwin_memo.search.vocabulary import ROUTINE, STOP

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
