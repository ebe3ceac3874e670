"""The front matter of rule files. Editors write `globs: *.py`, which is not YAML, so it is read line by line."""

import re

_BLOCK = re.compile(r"\A\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"^([A-Za-z][\w-]*)[ \t]*:", re.MULTILINE)
_ITEM = re.compile(r""""([^"]*)"|'([^']*)'|((?:\{[^{}]*\}|[^,\n])+)""")
_GLOB = re.compile(r"(?:\{[^{}]*\}|[^,])+")


def split_front_matter(source: str) -> tuple[dict[str, str], str]:
    """Each key's raw value, and the rest of the file."""
    block = _BLOCK.match(source)
    if block is None:
        return {}, source
    before, *parts = _KEY.split(block[1])
    if re.sub(r"(?m)^#.*", "", before).strip() or (before.strip() and not parts):
        return {}, source  # Two horizontal rules, with prose between them.
    return {key.lower(): value.strip() for key, value in zip(parts[::2], parts[1::2], strict=True)}, source[
        block.end() :
    ]


def scalar(value: str) -> str:
    text = " ".join(re.sub(r"\A[>|][+-]?\s", "", value).split())
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def patterns(value: str) -> list[str]:
    """From a list in either style, or from text with commas. A comma inside braces belongs to its glob."""
    value = re.sub(r"(?m)(^|[ \t])#.*", "", value).strip()
    listed = value[1:-1] if value.startswith("[") and value.endswith("]") else re.sub(r"(?m)^[ \t]*- ", "", value)
    items = ("".join(found) for found in _ITEM.findall(re.sub(r"(?m)(^|,)[ \t]+", r"\1", listed)))
    globs = (glob.strip() for item in items for glob in _GLOB.findall(item))
    return [glob for glob in globs if glob not in ("", "null", "~")]
