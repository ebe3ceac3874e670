"""Tells without opening the store that a hook has nothing to say, which holds for most tool calls.

Each hook that does open the store leaves what is needed for that in `local/glance.json`.
"""

import json
import os
import zlib
from contextlib import suppress

from darwin_memo.agents.commands import TAIL, commits, has_failed, may_write, runs, tests
from darwin_memo.agents.events import AFTER_TOOL, BEFORE_TOOL, Event

TYPE_CHECKING = False  # There is no time to import `typing`.
if TYPE_CHECKING:
    from typing import Any

NAME = ".darwin-memo"
GLANCE = "local/glance.json"
RUNS = "local/hooks"
_RUNS_KEPT = 1000


def conversation_name(event: Event) -> str:
    name = ascii(event.conversation or "").encode()
    return f"{zlib.crc32(name):08x}{zlib.crc32(name[::-1]):08x}"


def store_for(event: Event, given: str | None) -> str:
    """That of the file, if it lies in a work tree or project below the agent's folder."""
    if given is not None:
        return inner if os.path.isdir(inner := os.path.join(given, NAME)) else given
    here = os.path.realpath(event.cwd)
    files = (os.path.realpath(path) for path in (*(edit.path for edit in event.edits), *event.read)[:1])
    for folder in (*(os.path.dirname(path) for path in files if path.startswith(here + os.sep)), here):
        while not os.path.exists(config := os.path.join(folder, NAME, "config.yaml")):
            if os.path.exists(os.path.join(folder, ".git")) or folder == os.path.dirname(folder):
                break
            folder = os.path.dirname(folder)
        else:
            return os.path.dirname(config)
    raise ValueError(f"There is no {NAME} store in {here} or above it. Run `darwin-memo init` in the project.")


def edition(root: str) -> list[int]:
    """Changes when a record comes or goes. One that is edited in place shows at the next prompt or edit."""
    events = os.path.join(root, "events")
    months = [os.path.join(events, name) for name in sorted(os.listdir(events))] if os.path.isdir(events) else []
    return [os.stat(path).st_mtime_ns for path in (os.path.join(root, "lessons"), *months) if os.path.exists(path)]


def inside(root: str, path: str) -> str | None:
    """A file's path from the project's folder. None for one outside it, or in the store."""
    relative = os.path.relpath(os.path.realpath(path), os.path.dirname(os.path.realpath(root)))
    return None if relative.partition(os.sep)[0] in ("..", ".git", os.path.basename(root)) else relative


def is_quiet(root: str, event: Event) -> bool:
    if event.moment not in (BEFORE_TOOL, AFTER_TOOL) or event.edits or commits(event):
        return False
    try:
        cues = _loaded(os.path.join(root, GLANCE))
        path = os.path.join(root, "local/served", f"{conversation_name(event)}.json")
        conversation = _loaded(path) if os.path.exists(path) else {}
        told = conversation.get("told", {}).get(event.subagent or "", {})
        if cues["edition"] != edition(root) or (event.delivers and (told.get("owed") or told.get("brief"))):
            return False
        if event.moment == BEFORE_TOOL:
            return not _matches(cues["on_command"], event.command or "")
        if may_write(event.command or ""):
            return False
        if program := runs(event.command or "")[:1]:
            failing = (each for each in conversation.get("failures", ()) if not each["passed"])
            may_repair = any(each["telling"] or each["runs"][:1] == program for each in failing)
            if has_failed(event) or may_repair or _matches(cues["on_error"], event.output):
                return False
            if conversation.get("edited") and not conversation.get("reminded") and tests(event.command or ""):
                return False
        places = {*cues["places"], *conversation.get("places", ())}
        files = filter(None, (inside(root, path) for path in event.read))
        return not any(_is_cued(file, places, cues["files"]) for file in files if file not in told.get("seen", ()))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False


def _loaded(path: str) -> "Any":
    with open(path, "rb") as file:
        return json.load(file)


def _matches(patterns: list[str], text: str) -> bool:
    if not patterns or len(text) > TAIL:  # The search of a long text is made where there is a deadline.
        return bool(patterns)
    from darwin_memo.base.patterns import compiled

    return compiled("|".join(f"(?:{each})" for each in patterns)).search(text.encode(errors="replace")) is not None


def _is_cued(path: str, places: set[str], files: list[str]) -> bool:
    parts = path.split("/")
    above = {".", *("/".join(parts[: depth + 1]) for depth in range(len(parts)))}
    return bool(above & places) or any("/".join(parts[start:]) in files for start in range(len(parts)))


def note_run(root: str, client: str, in_time: bool) -> None:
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
                file.write(kept + (b"." if in_time else b"!"))
