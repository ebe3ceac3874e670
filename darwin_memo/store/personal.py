"""What is this machine's alone: one person's settings, and our commands that run in the background.

The settings live in git's own folder, which no commit can write to, so they may name programs.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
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


def start_in_background(store: Store, *command: str, at_most_every: float = 0) -> None:
    """Start one of our commands in the background. The age of its log keeps it from being started again too soon."""
    with suppress(OSError, MemoError):
        log = store.local("logs") / f"{command[0]}.log"
        if os.path.lexists(log) and time.time() - log.lstat().st_mtime < at_most_every:
            return
        replace_file(log, b"")
        arguments = [sys.executable, "-P", "-m", "darwin_memo", *command, "--store", str(store.root)]
        with log.open("ab") as output:
            # The shell puts it in the background, so that a long-lived server collects no zombies.
            subprocess.run(
                ["sh", "-c", '"$@" &', "sh", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
