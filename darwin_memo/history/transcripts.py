"""Reads what people and agents said from transcripts: Claude Code's, Codex's, Gemini CLI's, and JSON Lines."""

import hashlib
import json
import re
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from darwin_memo.base.hook_text import typed
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import unix_lines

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
