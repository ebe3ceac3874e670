"""Reads what people and agents said from transcripts: Claude Code's, Codex's, Gemini CLI's, and JSON Lines."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.base.hook_text import typed
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import read_json, unix_lines

# JOINED transcripts:
# Reads what people and agents said from transcripts: Claude Code's, Codex's, Gemini CLI's, and JSON Lines.

MESSAGE_LIMIT = 20_000
# What clients put into a user's turn: their own context, and the output of commands.
_WRAPPERS = re.compile(
    r"<(system-reminder|command-(?:name|message|args)|local-command-\w+|bash-(?:input|stdout|stderr)|ide_\w+"
    r"|user-prompt-submit-hook|task-notification|environment_context|user_instructions|user_shell_command"
    r"|turn_aborted|session_context|INSTRUCTIONS|lessons-[0-9a-f]+)>.*?(?:</\1>|\Z)",
    re.DOTALL,
)
_NOT_SAID = ("[Request interrupted by user", "# AGENTS.md instructions for", "Caveat: The messages below")
# Stands for the conversation of a file that is skipped.
_SUBAGENT = "subagent"
_ROLES: dict[str, Literal["user", "assistant"]] = {"user": "user", "human": "user", "assistant": "assistant"}


class Said(NamedTuple):
    """`id` is the same however often, and from whichever copy of a transcript, the message is read."""

    id: str
    conversation: str
    role: Literal["user", "assistant"]
    at: str
    text: str


def stable_id(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


class Reader:
    """Reads one file's lines in order. `conversation` and `at` stand in for what a line does not say itself."""

    def __init__(self, conversation: str, at: str) -> None:
        self.conversation, self.at = conversation, at

    def read(self, line: str) -> Said | None:
        """None for tool output, thinking, and any line that we do not know."""
        entry = entry_of(line)
        payload, message = entry.get("payload"), entry.get("message")
        match entry.get("type"):
            case "session_meta" if isinstance(payload, dict) and payload.get("id"):
                self.conversation = stable_id(str(payload["id"]))
            case "response_item" if isinstance(payload, dict) and payload.get("type") == "message":
                return self._said(None, None, payload.get("role"), entry.get("timestamp"), payload.get("content"))
            case "user" | "assistant" if isinstance(message, dict):
                if not any(map(entry.get, ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage"))):
                    name, moment = entry.get("sessionId"), entry.get("timestamp")
                    return self._said(entry.get("uuid"), name, entry["type"], moment, message.get("content"))
            case "user" | "gemini" if "content" in entry:
                # A message is written again, with the same id, for each tool call that it makes.
                role = "user" if entry["type"] == "user" else "assistant"
                content = _gemini_parts(entry.get("displayContent") or entry["content"])
                return self._said(entry.get("id"), None, role, entry.get("timestamp"), content)
            case None if "projectHash" in entry and entry.get("sessionId"):
                self.conversation = _SUBAGENT if entry.get("kind") == "subagent" else stable_id(str(entry["sessionId"]))
            case None | "message":
                name, given = entry.get("conversation"), entry.get("id")
                identity = None if given is None else (name or self.conversation, given)
                return self._said(identity, name, entry.get("role"), entry.get("at"), entry.get("text"))
        return None

    def _said(self, identity: object, name: object, role: object, moment: object, content: object) -> Said | None:
        speaker = _ROLES.get(str(role).lower())
        if speaker is None or self.conversation == _SUBAGENT or not (text := _spoken(content, speaker)):
            return None
        conversation = self.conversation if name is None else stable_id(str(name))
        self.at = utc(moment) or self.at
        identifier = stable_id(identity) if identity else stable_id(conversation, speaker, utc(moment), text)
        return Said(identifier, conversation, speaker, self.at, text)


def entry_of(line: str) -> dict[str, Any]:
    try:
        entry = json.loads(line.lstrip("\ufeff").rstrip(", \t\r\n"))
    except (ValueError, RecursionError):
        return {}
    return entry if isinstance(entry, dict) else {}


def _gemini_parts(content: object) -> object:
    if not isinstance(content, list):
        return content
    return [part | {"type": "text"} for part in content if isinstance(part, dict) and not part.get("thought")]


def _spoken(content: object, speaker: str) -> str:
    blocks: list[Any] = content if isinstance(content, list) else [{"type": "text", "text": content}]
    texts = (
        _WRAPPERS.sub("", (typed if speaker == "user" else str)(block["text"][: 10 * MESSAGE_LIMIT])).strip()
        for block in blocks
        if isinstance(block, dict)
        and block.get("type") in ("text", "input_text", "output_text")
        and isinstance(block.get("text"), str)
    )
    whole = "\n\n".join(text for text in texts if text and not text.startswith(_NOT_SAID))[: 10 * MESSAGE_LIMIT]
    # Masked before it is cut, so that no cut leaves half a secret that no rule knows.
    return mask(unix_lines(whole.replace("\0", "").encode(errors="replace").decode()))[:MESSAGE_LIMIT]


def utc(moment: object) -> str | None:
    """From ISO 8601, taken as UTC if it names no zone, or from seconds or milliseconds since 1970."""
    try:
        if isinstance(moment, str):
            parsed = datetime.fromisoformat(moment.strip())
        elif isinstance(moment, int | float):
            parsed = datetime.fromtimestamp(moment / 1000 if moment > 1e11 else moment, UTC)
        else:
            return None
        in_utc = parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        return None
    return in_utc.isoformat(timespec="milliseconds").replace("+00:00", "Z")


# JOINED places:
# Where the clients keep a project's transcripts, and Claude Code its memory.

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
