"""What is one person's alone: their settings, and the folder in which Claude Code keeps its files for them.

The settings live in git's own folder, which no commit can write to, so they may name programs.
"""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.store.config import CONFIG_LIMIT, Seconds, Section, load_yaml, parse_settings
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import replace_file

# Claude Code cuts a longer name, and adds a hash.
MAX_CLAUDE_PROJECT_NAME_LENGTH = 200


class Personal(Section, frozen=True, kw_only=True):
    model: str = "Xenova/all-MiniLM-L6-v2"
    capture: bool = False
    llm_command: str = ""
    llm_calls: Annotated[int, Meta(ge=0, le=10_000)] = 10
    llm_timeout: Seconds = 120.0


def personal_file(store: Store) -> Path:
    return store.git.common_dir / "darwin-memo.yaml"


def personal(store: Store) -> Personal:
    """Read the settings. The environment may choose only the model, since committed files like `.mcp.json` set it."""
    saved = parse_settings(*_text_and_name(store), Personal, store.tell)
    return replace(saved, model=os.environ.get("DARWIN_MEMO_MODEL") or saved.model)


def set_personal(store: Store, name: str, value: str) -> None:
    """Save one setting. An empty value goes back to the default. A newer release's settings stay."""
    import yaml

    if name not in Personal.__struct_fields__:
        raise MemoError(f"There is no personal setting {name!r}. Known: {', '.join(Personal.__struct_fields__)}.")
    personal(store)  # Raises if the file is not valid.
    changed = {}
    try:
        if value:
            changed[name] = getattr(msgspec.convert({name: value}, Personal, strict=False), name)
    except msgspec.ValidationError as error:
        raise MemoError(f"A personal setting is not valid: {error}.") from None
    saved: Any = load_yaml(*_text_and_name(store))
    saved.pop(name, None)
    replace_file(personal_file(store), yaml.safe_dump(saved | changed).encode())


def _text_and_name(store: Store) -> tuple[str, str]:
    """The file's text and name. A store outside any repository has no personal settings."""
    try:
        path = personal_file(store)
    except MemoError:
        return "", ""
    source = text.read_text(path, CONFIG_LIMIT) if path.exists() else ""
    return source, str(path)


def claude_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def claude_project_name(folder: Path) -> str:
    """What Claude Code calls the project in this folder."""
    return re.sub(r"[^A-Za-z0-9]", "-", str(folder))[:MAX_CLAUDE_PROJECT_NAME_LENGTH]
