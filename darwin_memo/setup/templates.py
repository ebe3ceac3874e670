"""Fills in the files under `profiles/`."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from darwin_memo.errors import MemoError

PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, and beside it in a checkout.
PROFILES_FOLDER = PACKAGE / "profiles" if (PACKAGE / "profiles").is_dir() else PACKAGE.parent / "profiles"


class Script(list[str]):
    """Shell commands, written one to a line."""


def render(template: str, values: Mapping[str, object]) -> bytes:
    """Fill each `{{name}}`. Values go in as JSON, which YAML reads as the data that it is."""

    def fill(slot: re.Match[str]) -> str:
        value = values[slot[2]]
        written = json.dumps(value, ensure_ascii=False)
        if "${{" in written:
            raise MemoError(f"{written} holds `${{{{`, which GitHub would run as an expression. Rename it.")
        if isinstance(value, Script) and all(line.isprintable() for line in value):
            indent = " " * (len(slot[1]) - len(slot[1].lstrip()) + 2)
            written = "|" + "".join(f"\n{indent}{line}" for line in value)
        elif isinstance(value, Script):
            written = json.dumps("\n".join(value))
        return slot[1] + written

    content = (PROFILES_FOLDER / template).read_text(encoding="utf-8")
    return re.sub(r"^(.*?)\{\{(\w+)\}\}", fill, content, flags=re.MULTILINE).encode()
