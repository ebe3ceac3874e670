"""One person's settings. They live in git's own folder, which no commit can write to, so they may name programs."""

import os
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.store.config import CONFIG_LIMIT, Seconds, Section, parse_settings
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import replace_file


class Personal(Section, frozen=True, kw_only=True):
    model: str = "Xenova/all-MiniLM-L6-v2"
    capture: bool = False
    llm_command: str = ""
    llm_calls: Annotated[int, Meta(ge=0, le=10_000)] = 10
    llm_timeout: Seconds = 120


def personal_file(store: Store) -> Path:
    usual = store.project / ".git"
    return (usual if usual.is_dir() else store.git.common_dir) / "darwin-memo.yaml"


def _saved(store: Store) -> Personal:
    try:
        path = personal_file(store)
    except MemoError:  # A store outside any repository has no personal settings.
        return Personal()
    return parse_settings(text.read_text(path, CONFIG_LIMIT), str(path), Personal) if path.exists() else Personal()


def personal(store: Store) -> Personal:
    """The environment may choose the model and nothing else: committed files, such as `.mcp.json`, can set it."""
    model = os.environ.get("DARWIN_MEMO_MODEL")
    return _with(_saved(store), {"model": model} if model else {})


def set_personal(store: Store, name: str, value: str) -> Personal:
    """An empty value goes back to the default."""
    import yaml

    if name not in Personal.__struct_fields__:
        raise MemoError(f"There is no personal setting {name!r}. Known: {', '.join(Personal.__struct_fields__)}.")
    changed = _with(_saved(store), {name: value or getattr(Personal(), name)})
    differing = {key: each for key, each in msgspec.structs.asdict(changed).items() if each != getattr(Personal(), key)}
    replace_file(personal_file(store), yaml.safe_dump(differing).encode())
    return changed


def _with(settings: Personal, values: dict[str, Any]) -> Personal:
    try:
        return msgspec.convert(msgspec.structs.asdict(settings) | values, Personal, strict=False)
    except msgspec.ValidationError as error:
        raise MemoError(f"A personal setting is not valid: {error}.") from None
