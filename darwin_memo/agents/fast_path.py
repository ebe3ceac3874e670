"""Tells without opening the store that a hook has nothing to say, which holds for most tool calls.

Each hook that does open the store leaves what is needed for that in `local/glance.json`.
"""

import json
import os
import time
import zlib
from contextlib import suppress

from darwin_memo.agents.commands import TAIL, has_failed, has_passed, runs, tests_passed, without_colour, without_prose
from darwin_memo.agents.events import AFTER_TOOL, BEFORE_TOOL, COMPACTION, PROMPT, Event

TYPE_CHECKING = False  # There is no time to import `typing`.
if TYPE_CHECKING:
    from typing import Any

NAME = ".darwin-memo"
CUES_FILE = "local/glance.json"
RUNS = "local/hooks"
PROGRESS = ".obligations"
IN_TIME, LATE, FAILED = b".", b"!", b"x"
_RUNS_KEPT = 1000
_CONVERSATIONS = "local/served"
_RUNNING = b"running"


def conversation_name(event: Event) -> str:
    name = ascii(event.conversation or "").encode()
    return f"{zlib.crc32(name):08x}{zlib.crc32(name[::-1]):08x}"


def store_for(event: Event, given: str | None) -> str:
    """That of the file, if it lies in a work tree or project below the agent's folder."""
    if given is not None:
        return inner if os.path.isdir(inner := os.path.join(given, NAME)) else given
    here = os.path.realpath(event.cwd)
    files = (
        os.path.realpath(path) for path in (*(edit.path for edit in event.edits), *event.about_to_edit, *event.read)[:1]
    )
    for folder in (*(os.path.dirname(path) for path in files if path.startswith(here + os.sep)), here):
        while not os.path.exists(config := os.path.join(folder, NAME, "config.yaml")):
            if os.path.exists(os.path.join(folder, ".git")) or folder == os.path.dirname(folder):
                break
            folder = os.path.dirname(folder)
        else:
            return os.path.dirname(config)
    raise ValueError(f"There is no {NAME} store in {here} or above it. `darwin-memo doctor` says what to do.")


def version(root: str) -> list[int]:
    """Changes when a record comes or goes, or a rule file changes.

    A record that is edited in place shows at the next edit.
    """
    events = os.path.join(root, "events")
    months = [os.path.join(events, name) for name in sorted(os.listdir(events))] if os.path.isdir(events) else []
    paths = [os.path.join(root, "lessons"), *months]
    with suppress(OSError, ValueError), open(os.path.join(root, "local/rule-files"), encoding="utf-8") as watched:
        paths += [os.path.join(root, "..", name) for name in watched.read().splitlines()]
    return [os.stat(path).st_mtime_ns for path in paths if os.path.exists(path)]


def settled_version(root: str) -> list[int] | None:
    """None if a folder changed within one step of the clock, since it could change again unseen."""
    now = version(root)
    return now if time.time_ns() - max(now, default=0) > 20_000_000 else None


def inside(root: str, path: str) -> str | None:
    """A file's path from the project's folder. None for one outside it, or in the store."""
    relative = os.path.relpath(os.path.realpath(path), os.path.dirname(os.path.realpath(root)))
    return None if relative.partition(os.sep)[0] in ("..", ".git", os.path.basename(root)) else relative


def is_quiet(root: str, event: Event) -> bool:
    """After a command, only git can tell whether there is something to say."""
    if event.moment not in (PROMPT, BEFORE_TOOL, AFTER_TOOL) or event.edits or not event.conversation:
        return False
    return not (event.moment == AFTER_TOOL and event.command) and has_no_news(root, event)


def has_no_news(root: str, event: Event) -> bool:
    try:
        conversation = _conversation(root, event)
        shown = conversation["told"][event.subagent or ""]
        if event.compactions not in (None, conversation["compactions"]):
            return False
        if event.delivers and (shown["owed"] or not shown["briefed"]):
            return False
        if event.moment == PROMPT:
            return bool(shown["complete"] and shown["version"] == version(root) and not conversation["speaker"])
        cues = _loaded(os.path.join(root, CUES_FILE))
        if cues["version"] != version(root) or _command_matters(event, cues, conversation["failures"]):
            return False
        if event.moment == AFTER_TOOL and event.command and _obligations_matter(root, event, cues, conversation):
            return False
        files = filter(None, (inside(root, path) for path in (*event.read, *event.about_to_edit)))
        return not any(_is_cued(file, cues["places"], cues["files"]) for file in files if file not in shown["seen"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False


def _command_matters(event: Event, cues: "Any", failures: "Any") -> bool:
    """Whether it meets a cue, fails, or may be what cures an earlier failure."""
    if not event.command:
        return False
    if event.moment == BEFORE_TOOL:
        return _matches(cues["on_command"], without_prose(event.command))
    if not runs(event.command):
        return False
    return bool(failures) or has_failed(event) or _matches(cues["on_error"], without_colour(event.output))


def _obligations_matter(root: str, event: Event, cues: "Any", conversation: "Any") -> bool:
    """Whether the tests, or a command that a lesson needs, have passed for the first time since an edit."""
    if not (cues["obliges"] and conversation["edited"]):
        return False
    progress = _loaded(os.path.join(root, _CONVERSATIONS, conversation_name(event) + PROGRESS))
    last_edit = max(conversation["edited"].values())
    if progress["tested"].get(event.subagent or "", 0) < last_edit and tests_passed(event):
        return True
    awaited = [pattern for pattern in cues["needs_run"] if progress["ran"].get(pattern, 0) < last_edit]
    return any(has_passed(pattern, event) for pattern in awaited)


def last_head(root: str, event: Event) -> str | None:
    """The commit that was checked out when the conversation's hooks last opened the store."""
    try:
        head: str | None = _conversation(root, event)["last_head"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return head


def mark_before_commands(root: str, event: Event) -> None:
    """Also at a start, a prompt and a stop, for a client that tells of no command before it runs."""
    if event.moment not in (AFTER_TOOL, COMPACTION) and not event.about_to_edit:
        mark(root, event)


def mark(root: str, event: Event) -> None:
    """Notes the time, since a file that changes from now until a command has ended is that command's edit."""
    folder = os.path.join(root, _CONVERSATIONS)
    with suppress(OSError):
        if os.path.realpath(folder) == os.path.join(os.path.realpath(root), _CONVERSATIONS):
            os.makedirs(folder, exist_ok=True)
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
            with open(os.open(_mark_path(root, conversation_name(event)), flags, 0o666), "wb") as file:
                file.write(_RUNNING if event.moment == BEFORE_TOOL else b"idle")


def marked_at(root: str, name: str, *, while_running: bool = False) -> int | None:
    """By the clock of the file system, in nanoseconds."""
    try:
        found = os.lstat(_mark_path(root, name))
    except OSError:
        return None
    return None if while_running and found.st_size != len(_RUNNING) else found.st_ctime_ns


def _mark_path(root: str, name: str) -> str:
    return os.path.join(root, _CONVERSATIONS, f"{name}.mark")


def _conversation(root: str, event: Event) -> "Any":
    return _loaded(os.path.join(root, _CONVERSATIONS, f"{conversation_name(event)}.json"))


def _loaded(path: str) -> "Any":
    with open(path, "rb") as file:
        return json.load(file)


def _matches(patterns: list[str], text: str) -> bool:
    if not patterns or len(text) > TAIL:  # The search of a long text is made where there is a deadline.
        return bool(patterns)
    from darwin_memo.base.patterns import compiled

    return compiled("|".join(f"(?:{each})" for each in patterns)).search(text.encode(errors="replace")) is not None


def _is_cued(path: str, places: list[str], files: list[str]) -> bool:
    parts = path.split("/")
    above = {".", *("/".join(parts[: depth + 1]) for depth in range(len(parts)))}
    return not above.isdisjoint(places) or any("/".join(parts[start:]) in files for start in range(len(parts)))


def note_run(root: str, client: str, outcome: bytes) -> None:
    """One character for each run, which `doctor` counts."""
    folder = os.path.join(root, RUNS)
    with suppress(OSError):
        if os.path.realpath(folder) == os.path.join(os.path.realpath(root), RUNS):
            os.makedirs(folder, exist_ok=True)
            flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
            with open(os.open(os.path.join(folder, client), flags, 0o666), "rb+", buffering=0) as file:
                kept = b""
                if file.seek(0, os.SEEK_END) > 2 * _RUNS_KEPT:
                    file.seek(-_RUNS_KEPT, os.SEEK_END)
                    kept = file.read()
                    file.truncate(0)
                file.write(kept + outcome)
