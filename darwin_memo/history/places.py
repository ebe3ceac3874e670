"""Where the clients keep a project's transcripts."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.history.transcripts import entry_of

_OPENING_LINES = 30
_PATH_LIMIT = 16 << 10


def transcripts_of(folders: Sequence[Path]) -> Iterator[Path]:
    """Those of conversations that were held in one of these folders or below it."""
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "projects"
    codex = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "sessions"
    names = {re.sub(r"[^A-Za-z0-9]", "-", str(folder))[:200] for folder in folders}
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
