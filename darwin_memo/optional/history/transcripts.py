"""Finds and reads transcripts: Claude Code's, Codex's, Gemini CLI's, and plain JSON Lines."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import msgspec

from darwin_memo.base.errors import MemoError
from darwin_memo.base.hook_text import typed_by_person
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import read_text, unix_lines
from darwin_memo.store.personal import claude_folder, claude_project_name

_MAX_MESSAGE_LENGTH = 20_000
_MAX_LENGTH_BEFORE_MASKING = 10 * _MAX_MESSAGE_LENGTH
_MAX_LINES_TO_FIND_FOLDER = 30
_MAX_PATH_BYTES = 16 << 10
# What clients put into a user's turn: their own context, and the output of commands.
_WRAPPERS = re.compile(
    r"<(system-reminder|command-(?:name|message|args)|local-command-\w+|bash-(?:input|stdout|stderr)|ide_\w+"
    r"|user-prompt-submit-hook|task-notification|environment_context|user_instructions|user_shell_command"
    r"|turn_aborted|session_context|INSTRUCTIONS|lessons-[0-9a-f]+)>.*?(?:</\1>|\Z)",
    re.DOTALL,
)
_CLIENT_NOTICES = ("[Request interrupted by user", "# AGENTS.md instructions for", "Caveat: The messages below")
_CLAUDE_FLAGS_TO_SKIP = ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage")
_TEXT_BLOCK_TYPES = ("text", "input_text", "output_text")
# Stands for the conversation of a file that is skipped.
_SUBAGENT = "subagent"
_ROLES: dict[str, Literal["user", "assistant"]] = {"user": "user", "human": "user", "assistant": "assistant"}


class Message(msgspec.Struct, frozen=True):
    """`id` is the same however often, and from whichever copy of a transcript, the message is read.

    The archive fills in `sitting`. A note is a conversation of its own.
    """

    id: str
    conversation: str
    sitting: str
    role: Literal["user", "assistant", "note"]
    at: str
    text: str


class Reader:
    """Reads one file's lines in order. `conversation` and `at` stand in for what a line does not say itself."""

    def __init__(self, conversation: str, at: str) -> None:
        self.conversation = conversation
        self.at = at

    def read(self, line: str) -> Message | None:
        """The line's message. None for tool output, thinking, and any line that we do not know."""
        entry = parse_entry(line)
        payload = entry.get("payload")
        message = entry.get("message")
        at = entry.get("timestamp")
        match entry.get("type"):
            # Codex.
            case "session_meta" if isinstance(payload, dict) and payload.get("id"):
                self.conversation = stable_id(str(payload["id"]))
            case "response_item" if isinstance(payload, dict) and payload.get("type") == "message":
                return self._message(payload.get("role"), payload.get("content"), at)
            # Claude Code.
            case "user" | "assistant" if isinstance(message, dict):
                if not any(entry.get(flag) for flag in _CLAUDE_FLAGS_TO_SKIP):
                    content = message.get("content")
                    return self._message(entry["type"], content, at, entry.get("uuid"), entry.get("sessionId"))
            # Gemini CLI. It writes a message again, with the same id, for each tool call that the message makes.
            case "user" | "gemini" if "content" in entry:
                role = "user" if entry["type"] == "user" else "assistant"
                content = _gemini_blocks(entry.get("displayContent") or entry["content"])
                return self._message(role, content, at, entry.get("id"))
            case None if "projectHash" in entry and entry.get("sessionId"):
                self.conversation = _SUBAGENT if entry.get("kind") == "subagent" else stable_id(str(entry["sessionId"]))
            # Plain JSON Lines.
            case None | "message":
                session = entry.get("conversation")
                source_id = None
                if entry.get("id") is not None:
                    source_id = (session or self.conversation, entry["id"])
                return self._message(entry.get("role"), entry.get("text"), entry.get("at"), source_id, session)
        return None

    def _message(
        self, role: object, content: object, at: object, source_id: object = None, session: object = None
    ) -> Message | None:
        """`source_id` and `session` are the client's own names for the message and its conversation."""
        speaker = _ROLES.get(str(role).lower())
        if speaker is None or self.conversation == _SUBAGENT:
            return None
        text = _spoken_text(content, speaker)
        if not text:
            return None
        conversation = self.conversation if session is None else stable_id(str(session))
        moment = utc_moment(at)
        self.at = moment or self.at
        message_id = stable_id(source_id) if source_id else stable_id(conversation, speaker, moment, text)
        return Message(message_id, conversation, "", speaker, self.at, text)


def parse_entry(line: str) -> dict[str, Any]:
    """The line's JSON object, or an empty one."""
    try:
        entry = json.loads(line.lstrip("\ufeff").rstrip(", \t\r\n"))
    except (ValueError, RecursionError):
        return {}
    return entry if isinstance(entry, dict) else {}


def _gemini_blocks(content: object) -> object:
    """Gemini's content in the other clients' form, without its thoughts."""
    if not isinstance(content, list):
        return content
    return [part | {"type": "text"} for part in content if isinstance(part, dict) and not part.get("thought")]


def _spoken_text(content: object, speaker: str) -> str:
    """What the speaker wrote, without what the client put in, and with secrets masked."""
    blocks: list[Any] = content if isinstance(content, list) else [{"type": "text", "text": content}]
    texts = []
    for block in blocks:
        if not isinstance(block, dict) or block.get("type") not in _TEXT_BLOCK_TYPES:
            continue
        if not isinstance(block.get("text"), str):
            continue
        text = block["text"][:_MAX_LENGTH_BEFORE_MASKING]
        if speaker == "user":
            text = typed_by_person(text)
        text = _WRAPPERS.sub("", text).strip()
        if text and not text.startswith(_CLIENT_NOTICES):
            texts.append(text)
    joined = "\n\n".join(texts)[:_MAX_LENGTH_BEFORE_MASKING]
    storable = joined.replace("\0", "").encode(errors="replace").decode()
    # Masked before it is cut, so that no cut leaves half a secret that no rule knows.
    return mask(unix_lines(storable))[:_MAX_MESSAGE_LENGTH]


def utc_moment(moment: object) -> str | None:
    """A time as we store it, from ISO 8601 (UTC if it names no zone) or from seconds or milliseconds since 1970."""
    try:
        if isinstance(moment, str):
            parsed = datetime.fromisoformat(moment.strip())
        elif isinstance(moment, int | float):
            seconds = moment / 1000 if moment > 1e11 else moment
            parsed = datetime.fromtimestamp(seconds, UTC)
        else:
            return None
        in_utc = parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        return None
    return in_utc.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def stable_id(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def transcripts_of(folders: Sequence[Path]) -> Iterator[Path]:
    """The transcripts of the conversations that were held in one of these folders or below it."""
    codex_home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    candidates = set((codex_home / "sessions").rglob("rollout-*.jsonl"))
    for folder in folders:
        candidates.update((claude_folder() / "projects").glob(f"{claude_project_name(folder)}*/*.jsonl"))
    for path in sorted(candidates):
        working_folder = _working_folder(path)
        if working_folder and _is_inside(working_folder, folders):
            yield path
    gemini = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini/tmp"
    for marker in sorted(gemini.glob("*/.project_root")):  # Its transcripts do not name their folder.
        with suppress(MemoError, ValueError):
            project_root = Path(read_text(marker, _MAX_PATH_BYTES).strip())
            if project_root.is_absolute() and _is_inside(project_root.resolve(), folders):
                yield from sorted(marker.parent.glob("chats/session-*.jsonl"))


def _working_folder(transcript: Path) -> Path | None:
    with suppress(OSError, ValueError), transcript.open(encoding="utf-8", errors="replace") as file:
        for line in islice(file, _MAX_LINES_TO_FIND_FOLDER):
            entry = parse_entry(line)
            if isinstance(entry.get("payload"), dict):
                entry = entry["payload"]
            if isinstance(entry.get("cwd"), str):
                return Path(entry["cwd"]).resolve()
    return None


def _is_inside(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
