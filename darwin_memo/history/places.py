"""Where the clients keep a project's transcripts, and Claude Code its memory."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec

from darwin_memo.base import text
from darwin_memo.base.bounds import read_json
from darwin_memo.base.errors import MemoError
from darwin_memo.history.transcripts import entry_of

_OPENING_LINES = 30
_PATH_LIMIT = 16 << 10
_SETTINGS_LIMIT = 1 << 20
# Claude Code cuts a longer name, and adds a hash.
_NAME_LIMIT = 200


class _Settings(msgspec.Struct, rename="camel"):
    auto_memory_directory: str | None = None


def claude_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def claude_name(folder: Path) -> str:
    """What Claude Code calls the project in this folder."""
    return re.sub(r"[^A-Za-z0-9]", "-", str(folder))[:_NAME_LIMIT]


def claude_memory_places(folders: Sequence[Path]) -> list[Path]:
    """Where Claude Code would keep its memory of a project that lies in these folders.

    Only a person's own settings can move it: committed ones could point anywhere on a teammate's machine.
    """
    local = [folder / ".claude/settings.local.json" for folder in folders]
    for file in filter(Path.is_file, [*local, claude_folder() / "settings.json"]):
        try:
            settings = msgspec.json.decode(read_json(file, _SETTINGS_LIMIT), type=_Settings)
        except msgspec.DecodeError as error:
            raise MemoError(f"Cannot read {file}: {error}. Mend it, or name the memory's folder.") from None
        if settings.auto_memory_directory:
            return [folders[0] / os.path.expanduser(settings.auto_memory_directory)]
    projects = claude_folder() / "projects"
    places: list[Path] = []
    for name in dict.fromkeys(map(claude_name, folders)):
        places += [projects / name / "memory"] if len(name) < _NAME_LIMIT else projects.glob(f"{name}*/memory")
    return places


def transcripts_of(folders: Sequence[Path]) -> Iterator[Path]:
    """Those of conversations that were held in one of these folders or below it."""
    claude = claude_folder() / "projects"
    codex = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "sessions"
    names = {claude_name(folder) for folder in folders}
    candidates = {path for name in names for path in claude.glob(f"{name}*/*.jsonl")}
    for path in sorted(candidates | {*codex.rglob("rollout-*.jsonl")}):
        if (place := _held_in(path)) and any(map(place.is_relative_to, folders)):
            yield path
    gemini = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini/tmp"
    for marker in sorted(gemini.glob("*/.project_root")):  # Its transcripts do not name their folder.
        with suppress(MemoError, ValueError):
            place = Path(text.read_text(marker, _PATH_LIMIT).strip())
            if place.is_absolute() and any(map(place.resolve().is_relative_to, folders)):
                yield from sorted(marker.parent.glob("chats/session-*.jsonl"))


def _held_in(path: Path) -> Path | None:
    with suppress(OSError, ValueError), path.open(encoding="utf-8", errors="replace") as file:
        for entry in map(entry_of, islice(file, _OPENING_LINES)):
            details = entry["payload"] if isinstance(entry.get("payload"), dict) else entry
            if isinstance(details.get("cwd"), str):
                return Path(details["cwd"]).resolve()
    return None
