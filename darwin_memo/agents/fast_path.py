"""Tells without opening the store that a hook has nothing to say, which holds for most tool calls.

It reads two plain JSON files, which each hook that does open the store leaves behind: the lessons' cues in
`CUES_FILE`, and the conversation. If either is missing, damaged or out of date, the store is opened.

It also keeps the two notes that every hook writes: when a command began, and how the hook's run went.
Every import here delays every tool call.
"""

import json
import os
import time
import zlib
from contextlib import suppress

from darwin_memo.agents import commands
from darwin_memo.agents.events import AFTER_TOOL, BEFORE_TOOL, COMPACTION, PROMPT, Event

TYPE_CHECKING = False  # There is no time to import `typing`.
if TYPE_CHECKING:
    from typing import Any

_STORE_FOLDER = ".darwin-memo"
CUES_FILE = "local/glance.json"
_CONVERSATIONS_FOLDER = "local/served"
PROGRESS_SUFFIX = ".obligations"
# What a conversation's mark holds while a command runs.
_RUNNING = b"running"
# The file system's clock moves in steps that are no longer than this.
_CLOCK_STEP_NS = 20_000_000

# This folder has a file for each client, with one of these outcomes for each run of a hook.
RUNS_FOLDER = "local/hooks"
IN_TIME = b"."
LATE = b"!"
FAILED = b"x"
_RUNS_TO_KEEP = 1000


def is_quiet(root: str, event: Event) -> bool:
    """Whether the hook surely has nothing to say and nothing to note."""
    if event.moment not in (PROMPT, BEFORE_TOOL, AFTER_TOOL) or event.edits or not event.conversation:
        return False
    if event.moment == AFTER_TOOL and event.command:  # Only git can tell whether it edited something.
        return False
    return has_no_news(root, event)


def has_no_news(root: str, event: Event) -> bool:
    """Whether the event, apart from any edits, brings up nothing that the agent lacks. False if that is unknown."""
    try:
        return not _may_have_news(root, event)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False


def _may_have_news(root: str, event: Event) -> bool:
    conversation = _read_conversation(root, event)
    shown = conversation["told"][event.subagent or ""]  # This is how `Conversation.shown_to` is stored.
    if event.compactions not in (None, conversation["compactions"]):
        return True
    if event.delivers and (shown["owed"] or not shown["briefed"]):
        return True
    if event.moment == PROMPT:
        has_every_lesson = shown["complete"] and shown["version"] == store_version(root)
        subagent_spoke_last = bool(conversation["speaker"])
        return not has_every_lesson or subagent_spoke_last
    cues = _read_json(os.path.join(root, CUES_FILE))
    return (
        cues["version"] != store_version(root)
        or _command_matters(event, cues, conversation["failures"])
        or _obligations_matter(root, event, cues, conversation)
        or _files_matter(root, event, cues, shown)
    )


def _command_matters(event: Event, cues: "Any", earlier_failures: "Any") -> bool:
    """Whether the command matches a cue, has failed, or may be what cures an earlier failure."""
    if not event.command:
        return False
    if event.moment == BEFORE_TOOL:
        return _may_match(cues["on_command"], commands.without_prose(event.command))
    if not commands.program_and_targets(event.command):
        return False
    if earlier_failures or commands.has_failed(event):
        return True
    return _may_match(cues["on_error"], commands.without_colour(event.output))


def _may_match(patterns: list[str], text: str) -> bool:
    if not patterns:
        return False
    if len(text) > commands.TAIL_LENGTH:  # A long text is searched later, where there is a deadline.
        return True
    from darwin_memo.base.patterns import compile_pattern

    any_pattern = "|".join(f"(?:{pattern})" for pattern in patterns)
    return compile_pattern(any_pattern).search(text.encode(errors="replace")) is not None


def _obligations_matter(root: str, event: Event, cues: "Any", conversation: "Any") -> bool:
    """Whether the tests, or a command that a lesson needs, have passed for the first time since an edit."""
    is_after_command = event.moment == AFTER_TOOL and event.command
    if not (is_after_command and cues["obliges"] and conversation["edited"]):
        return False
    progress = _read_json(os.path.join(root, _CONVERSATIONS_FOLDER, conversation_name(event) + PROGRESS_SUFFIX))
    last_edit = max(conversation["edited"].values())
    last_tested = progress["tested"].get(event.subagent or "", 0)
    if last_tested < last_edit and commands.tests_passed(event):
        return True
    awaited = [pattern for pattern in cues["needs_run"] if progress["ran"].get(pattern, 0) < last_edit]
    return any(commands.has_passed(pattern, event) for pattern in awaited)


def _files_matter(root: str, event: Event, cues: "Any", shown: "Any") -> bool:
    """Whether a lesson may be about a file that the agent reads, or is about to edit, for the first time."""
    for absolute_path in (*event.read, *event.about_to_edit):
        path = path_in_project(root, absolute_path)
        if path and path not in shown["seen"] and _is_cued(path, cues["places"], cues["files"]):
            return True
    return False


def _is_cued(path: str, places: list[str], cited_files: list[str]) -> bool:
    """Whether the path begins with one of the lessons' places, or ends with a file name that a lesson cites."""
    if "." in places:
        return True
    parts = path.split("/")
    for position in range(len(parts)):
        beginning = "/".join(parts[: position + 1])
        ending = "/".join(parts[position:])
        if beginning in places or ending in cited_files:
            return True
    return False


def store_for(event: Event, store_option: str | None) -> str:
    """The folder of the store that answers the event.

    It is looked for from the event's file first, since that may lie in a work tree or project below the agent's folder.
    """
    if store_option is not None:
        inner = os.path.join(store_option, _STORE_FOLDER)
        return inner if os.path.isdir(inner) else store_option
    cwd = os.path.realpath(event.cwd)
    edited = [edit.path for edit in event.edits]
    paths = [*edited, *event.about_to_edit, *event.read]
    root = None
    if paths:
        first_file = os.path.realpath(paths[0])
        if first_file.startswith(cwd + os.sep):
            root = _nearest_store(os.path.dirname(first_file))
    root = root or _nearest_store(cwd)
    if not root:
        raise ValueError(
            f"There is no {_STORE_FOLDER} store in {cwd} or above it. `darwin-memo doctor` says what to do."
        )
    return root


def _nearest_store(folder: str) -> str | None:
    """Looks in the folder and those above it, up to the top of the repository."""
    while not os.path.exists(os.path.join(folder, _STORE_FOLDER, "config.yaml")):
        parent = os.path.dirname(folder)
        if os.path.exists(os.path.join(folder, ".git")) or parent == folder:
            return None
        folder = parent
    return os.path.join(folder, _STORE_FOLDER)


def path_in_project(root: str, path: str) -> str | None:
    """A file's path from the project's folder. None for one outside it, in `.git`, or in the store."""
    project = os.path.dirname(os.path.realpath(root))
    relative = os.path.relpath(os.path.realpath(path), project)
    top_folder = relative.partition(os.sep)[0]
    if top_folder in ("..", ".git", os.path.basename(root)):
        return None
    return relative


def store_version(root: str) -> list[int]:
    """Modification times that change when a record comes or goes, or a rule file changes.

    A record that is edited in place shows only at the next such change.
    """
    paths = [os.path.join(root, "lessons")]
    events = os.path.join(root, "events")
    if os.path.isdir(events):
        for month in sorted(os.listdir(events)):
            paths.append(os.path.join(events, month))
    with suppress(OSError, ValueError), open(os.path.join(root, "local/rule-files"), encoding="utf-8") as rule_files:
        for name in rule_files.read().splitlines():
            paths.append(os.path.join(root, "..", name))
    return [os.stat(path).st_mtime_ns for path in paths if os.path.exists(path)]


def stable_version(root: str) -> list[int] | None:
    """The version, or None if it changed within one step of the clock, since it could then change again unseen."""
    times = store_version(root)
    if time.time_ns() - max(times, default=0) > _CLOCK_STEP_NS:
        return times
    return None


def conversation_name(event: Event) -> str:
    """The name of the conversation's files: a hash of the client's id for it, which may hold any character."""
    identifier = ascii(event.conversation or "").encode()
    return f"{zlib.crc32(identifier):08x}{zlib.crc32(identifier[::-1]):08x}"


def last_head(root: str, event: Event) -> str | None:
    """The commit that was checked out when the conversation's hooks last opened the store."""
    try:
        head: str | None = _read_conversation(root, event)["last_head"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return head


def _read_conversation(root: str, event: Event) -> "Any":
    return _read_json(os.path.join(root, _CONVERSATIONS_FOLDER, f"{conversation_name(event)}.json"))


def _read_json(path: str) -> "Any":
    with open(path, "rb") as file:
        return json.load(file)


def mark_before_commands(root: str, event: Event) -> None:
    """Marks the time before a command. Also at a start, a prompt and a stop, as some clients announce no command."""
    if event.moment not in (AFTER_TOOL, COMPACTION) and not event.about_to_edit:
        mark_time(root, event)


def mark_time(root: str, event: Event) -> None:
    """Rewrites the conversation's mark file. What changes from now until a command has ended is that command's edit."""
    state = _RUNNING if event.moment == BEFORE_TOOL else b"idle"
    with suppress(OSError):
        descriptor = _open_for_writing(root, _mark_file(conversation_name(event)), os.O_WRONLY | os.O_TRUNC)
        with open(descriptor, "wb") as file:
            file.write(state)


def marked_at(root: str, name: str, *, while_running: bool = False) -> int | None:
    """When the named conversation's time was last marked, in nanoseconds by the file system's clock.

    With `while_running`, it is None unless a command is running.
    """
    try:
        status = os.lstat(os.path.join(root, _mark_file(name)))
    except OSError:
        return None
    if while_running and status.st_size != len(_RUNNING):
        return None
    return status.st_ctime_ns


def _mark_file(conversation: str) -> str:
    return os.path.join(_CONVERSATIONS_FOLDER, f"{conversation}.mark")


def note_run(root: str, client_name: str, outcome: bytes) -> None:
    """Appends the outcome to the client's file, for `doctor` to count. Now and then it drops the oldest."""
    with suppress(OSError):
        descriptor = _open_for_writing(root, os.path.join(RUNS_FOLDER, client_name), os.O_RDWR | os.O_APPEND)
        with open(descriptor, "rb+", buffering=0) as file:
            recent = b""
            if file.seek(0, os.SEEK_END) > 2 * _RUNS_TO_KEEP:
                file.seek(-_RUNS_TO_KEEP, os.SEEK_END)
                recent = file.read()
                file.truncate(0)
            file.write(recent + outcome)


def _open_for_writing(root: str, path: str, flags: int) -> int:
    """Opens or creates a file in the store, with its folder. It follows no link, as that could lead anywhere."""
    folder = os.path.dirname(path)
    if os.path.realpath(os.path.join(root, folder)) != os.path.join(os.path.realpath(root), folder):
        raise OSError(f"{folder} leads through a link.")
    os.makedirs(os.path.join(root, folder), exist_ok=True)
    return os.open(os.path.join(root, path), flags | os.O_CREAT | os.O_NOFOLLOW, 0o666)
