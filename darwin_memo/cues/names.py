"""The identifiers and files that a lesson speaks of, and the identifiers in code."""

import re
from collections.abc import Iterable

_BLOCK = re.compile(r"^\s*(```|~~~).*?(?:^\s*\1|\Z)", re.DOTALL | re.MULTILINE)
_LINK = re.compile(r"\w+://\S+")
_FILE = re.compile(r"(?<![\w./:@*-])(?:\./)?((?:[\w.-]+/)*\w[\w-]*(?:\.[\w-]+)*\.[A-Za-z]\w{0,5})(?![\w/(]|\.\w)")
_PATH = re.compile(r"[\w.*{}-]*/[\w./*{}-]*|[\w-]+\.(?:py|pyi|md|rst|toml|ya?ml|json|cfg|ini|txt|lock|[jt]sx?|sh)\b")
_SPAN = re.compile(r"`([^`\n]+)`")
_WORD = re.compile(r"[A-Za-z_]\w{2,79}", re.ASCII)
# It has two words, as no word of prose does: `max_retries`, `RunContext`, `getUser`.
_COMPOUND = re.compile(r"[A-Za-z0-9]_+[A-Za-z0-9]|[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}")
_CALL = re.compile(r"([A-Za-z_]\w{3,79})\(", re.ASCII)


def quoted(text: str) -> set[str]:
    """What it has in backticks, and what can only be code without them. A block of code is only an example.

    A writer who uses backticks has left `GitHub` without them because it is no identifier.
    """
    prose = _LINK.sub(" ", _BLOCK.sub(" ", text))
    spans = [_PATH.sub(" ", span) for span in _SPAN.findall(prose)]
    prose = _PATH.sub(" ", _SPAN.sub(" ", prose))
    names = {word for span in spans for word in _WORD.findall(span) if _COMPOUND.search(word)}
    names |= {span for span in spans if _WORD.fullmatch(span) and len(span) > 3}
    names |= {word for word in _WORD.findall(prose) if _COMPOUND.search(word) and ("_" in word or not spans)}
    return names | {name for span in (*spans, prose) for name in _CALL.findall(span)}


def marked_as_code(text: str) -> set[str]:
    """The names of two words or more that have backticks to themselves. In a sentence, `GitHub` would count."""
    spans = (f"`{span}`" for span in _SPAN.findall(_BLOCK.sub(" ", text)) if " " not in span)
    return set(filter(is_compound, quoted(" ".join(spans))))


def called(text: str) -> set[str]:
    """The functions that it names in backticks, such as `settle()`."""
    return {name for span in _SPAN.findall(_BLOCK.sub(" ", text)) for name in _CALL.findall(span)}


def is_compound(name: str) -> bool:
    return _COMPOUND.search(name) is not None


def cited_files(text: str) -> set[str]:
    """What looks like a file's path or name. Most of `a.b` is not, and meets no file."""
    return set(_FILE.findall(_LINK.sub(" ", _BLOCK.sub(" ", text))))


def identifiers(lines: Iterable[str]) -> set[str]:
    return set(_WORD.findall("\n".join(lines)))
