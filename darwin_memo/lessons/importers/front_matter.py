"""The front matter of rule files. Editors write `globs: *.py`, which is not YAML, so each key is read by itself."""

import re
import textwrap
import tomllib
from contextlib import suppress

import yaml

SCOPE_KEYS = ("globs", "glob", "paths", "applyto", "filematchpattern")
_KNOWN = "|".join(("description", "alwaysapply", "trigger", "inclusion", *SCOPE_KEYS))
_COMMENTS = r"(?:\s*<!--(?:(?!-->).)*-->)*+\s*?"
_FENCED = re.compile(rf"\A{_COMMENTS}^[ \t]*(-{{3,}}|\+\+\+)[ \t]*\n(.*?)^[ \t]*(?:\1-*|\.\.\.)[ \t]*$", re.S | re.M)
# Below a title, or with a fence missing, it is known by its keys.
_LOOSE = re.compile(
    rf"\A{_COMMENTS}(?:^#[^\n]*\n\s*?)?"
    rf"(^(?:---[ \t]*\n)?((?:(?i:{_KNOWN}) *:[^\n]*\n(?:[ \t]+\S[^\n]*\n)*)+)(?:---[ \t]*$)?)",
    re.S | re.M,
)
_KEY = re.compile(r"""^["']?([A-Za-z][\w-]*)["']?[ \t]*:""", re.MULTILINE)
_GLOB = re.compile(r"(?:\{[^{}]*\}|[^,\n])+")


def split_front_matter(source: str) -> tuple[dict[str, list[str]], str]:
    """Each key's values, and the file with blank lines in their place."""
    if (found := _FENCED.match(source)) and (fields := _fields(found[2], toml=found[1] == "+++")) is not None:
        return fields, _blanked(source, *found.span())
    if (found := _LOOSE.match(source)) and ("---" in found[1] or set(_fields(found[2]) or ()) - {"description"}):
        return _fields(found[2]) or {}, _blanked(source, *found.span(1))
    return {}, source


def _blanked(source: str, start: int, end: int) -> str:
    return source[:start] + "\n" * source.count("\n", start, end) + source[end:]


def _fields(block: str, toml: bool = False) -> dict[str, list[str]] | None:
    """None for prose between two horizontal rules."""
    if toml:
        with suppress(tomllib.TOMLDecodeError):
            return {key.lower(): _strings(value) for key, value in tomllib.loads(block).items()}
    before, *parts = _KEY.split(textwrap.dedent(block))
    if re.sub(r"(?m)^#.*", "", before).strip() or (before.strip() and not parts):
        return None
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {re.sub("[_-]", "", key.lower()): _value(value) for key, value in pairs}


def _value(written: str) -> list[str]:
    # A brace would open a mapping, where people mean a glob.
    if not re.search(r"""(?m)^[^"'\n]*\{""", written):
        with suppress(yaml.YAMLError, RecursionError):
            return _strings(yaml.load(f"value: {written}", yaml.BaseLoader)["value"])
    bare = re.sub(r"(?m)(^|[ \t])#.*|^[ \t]*- ", "", written).strip()
    return [bare[1:-1] if bare.startswith("[") and bare.endswith("]") else bare]


def _strings(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def patterns(values: list[str]) -> list[str]:
    """A value may hold several, with commas. A comma inside braces belongs to its glob, and prose is no glob."""
    globs = (glob.strip().strip("\"'`“”‘’") for value in values for glob in _GLOB.findall(value))
    return [glob for glob in globs if glob not in ("", "null", "~") and ": " not in glob]
