"""Fills in the files under `profiles/`."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from textwrap import indent

from darwin_memo.base.errors import MemoError

PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, and beside it in a checkout.
PROFILES_FOLDER = PACKAGE / "profiles" if (PACKAGE / "profiles").is_dir() else PACKAGE.parent / "profiles"
_KEYWORDS = ("on", "off", "yes", "no", "true", "false", "null")


class Script(list[str]):
    """Shell commands, written one to a line."""


class Fragment(str):
    """YAML that goes in as it is, such as another template's result."""


def render(template: str, values: Mapping[str, object]) -> bytes:
    """Fill each `{{name}}`. Values go in as JSON, which YAML reads as the data that it is.

    A slot on a line of its own becomes the mapping `name`, or a fragment, and leaves no line if that is empty.
    """

    def fill(slot: re.Match[str]) -> str:
        before, name, end = slot.groups()
        value = values[name]
        written = json.dumps(value, ensure_ascii=False)
        if "${{" in written:
            raise MemoError(f"{written} holds `${{{{`, which GitHub would run as an expression. Rename it.")
        if not before.strip():
            return indent(value if isinstance(value, Fragment) else _entry(name, value) if value else "", before)
        if isinstance(value, Fragment):
            written = value
        elif isinstance(value, Script) and all(line.isprintable() for line in value):
            margin = " " * (len(before) - len(before.lstrip()) + 2)
            written = "|" + "".join(f"\n{margin}{line}" for line in value)
        elif isinstance(value, Script):
            written = json.dumps("\n".join(value))
        return before + written + end

    content = (PROFILES_FOLDER / template).read_text(encoding="utf-8")
    return re.sub(r"^(.*?)\{\{(\w+)\}\}(\n?)", fill, content, flags=re.MULTILINE).encode()


def _entry(name: str, value: object) -> str:
    plain = re.fullmatch(r"[A-Za-z_][\w-]*", name) and name.lower() not in _KEYWORDS
    key = name if plain else json.dumps(name)
    if isinstance(value, dict):
        return f"{key}:\n" + indent("".join(_entry(*each) for each in value.items()), "  ")
    remark = " # zizmor: ignore[unpinned-images] as in the project's own workflow" if name == "image" else ""
    return f"{key}: {json.dumps(value)}{remark}\n"
