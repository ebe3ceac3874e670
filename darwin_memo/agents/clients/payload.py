"""Reads the parts of a hook's payload. One that is absent or of another type is empty."""

import json
import os
import re

from darwin_memo.agents.events import Edit, Event

# JOINED payload:
# Reads the parts of a hook's payload. One that is absent or of another type is empty.

Payload = dict[str, object]


def part(node: object, *keys: str) -> object:
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def text(node: object, *names: str) -> str:
    """The first of these members that holds text."""
    return next((found for name in names if isinstance(found := part(node, name), str) and found), "")


def items(node: object, *keys: str) -> list[object]:
    found = part(node, *keys)
    return found if isinstance(found, list) else []


def lines(contents: str) -> list[str]:
    """As git counts them: `splitlines` would also break at a form feed."""
    return contents.replace("\r\n", "\n").removesuffix("\n").split("\n") if contents else []


def located(event: Event, path: str) -> str:
    return os.path.normpath(os.path.join(event.cwd, path))


def replaced(event: Event, path: str, old: str, new: str) -> Edit:
    """A line on both sides is only there to mark the place."""
    before, after = lines(old), lines(new)
    return Edit(located(event, path), _without(after, before), _without(before, after))


def written(event: Event, path: str, contents: str) -> Edit:
    return Edit(located(event, path), lines(contents), [], whole=True)


def changed(event: Event, path: str, diff: list[str]) -> Edit:
    """From the lines of a diff's hunks."""
    added, removed = ([line[1:].removesuffix("\r") for line in diff if line[:1] == sign] for sign in "+-")
    return Edit(located(event, path), added, removed)


def _without(these: list[str], those: list[str]) -> list[str]:
    spare: dict[str, int] = {}
    for line in those:
        spare[line] = spare.get(line, 0) + 1
    left = []
    for line in these:
        spare[line] = spare.get(line, 0) - 1
        if spare[line] < 0:
            left.append(line)
    return left


def unpacked(value: object) -> object:
    """Some clients send an object as a string of JSON."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def patched(event: Event, patch: str) -> tuple[Edit, ...]:
    """From the format of the `apply_patch` tool, which OpenAI's models use in every client."""
    files: list[tuple[str, list[str]]] = []
    for line in lines(patch.partition("*** Begin Patch")[2].partition("\n*** End Patch")[0]):
        heading, _, path = line.partition(": ")
        if heading in ("*** Add File", "*** Update File", "*** Delete File", "*** Move to"):
            files.append((path.strip(), []))
        elif files:
            files[-1][1].append(line)
    return tuple(changed(event, path, diff) for path, diff in files)


def edited(event: Event, given: object) -> tuple[Edit, ...]:
    """From an edit tool's arguments, which the clients name in slightly different ways."""
    if "*** Begin Patch" in (patch := given if isinstance(given, str) else text(given, "input", "patch")):
        return patched(event, patch)
    edits = []
    for step in items(given, "edits") or items(given, "replacements") or [given]:
        if path := path_in(step) or path_in(given):
            if contents := text(step, "content", "contents", "file_text", "new_source"):
                edits.append(written(event, path, contents))
            else:
                old = text(step, "old_string", "oldString", "old_str")
                edits.append(replaced(event, path, old, text(step, "new_string", "newString", "new_str", "code")))
    return (*edits, *(changed(event, path, []) for path in items(given, "files") if isinstance(path, str)))


def path_in(given: object) -> str:
    return text(given, "file_path", "filePath", "path", "notebook_path")


def opened(event: Event, given: object) -> tuple[str, ...]:
    return (located(event, path),) if (path := path_in(given)) else ()


# JOINED shell:
# The files that a shell command prints. Codex has no other way to read one, and every agent does it at times.

_PRINTERS = ("cat", "sed", "head", "tail", "nl", "bat", "less", "more")
# Anything longer is a script.
_LIMIT = 4000


def printed(command: str, folder: str) -> tuple[tuple[str, ...], bool]:
    """Those that exist, and whether the command does nothing else."""
    if len(command) > _LIMIT or not any(f"{name} " in command for name in _PRINTERS):
        return (), False
    script, here_document, _ = command.partition("<<")
    steps: list[list[str]] = [[]]
    for word in re.findall(r"""(?:'[^']*'|"[^"]*"|[^\s;|&()'"])+|[;|&()\n]""", script.replace("2>&1", "")):
        if word in ";|&()\n":
            steps.append([])
        elif not word.startswith("2>"):
            steps[-1].append(word)
    files: list[str] = []
    only = not here_document
    for program, *words in filter(None, steps):
        names = [word.replace("'", "").replace('"', "") for word in words if not word.startswith("-")]
        in_place = program == "sed" and any(word.startswith(("-i", "--in-place", "-Ei")) for word in words)
        if program == "cd" and names:
            folder = os.path.join(folder, names[0])
        elif program in _PRINTERS and not in_place and not any(word.startswith(">") for word in words):
            files += filter(os.path.isfile, (os.path.normpath(os.path.join(folder, name)) for name in names))
        else:
            only = False
    return tuple(dict.fromkeys(files)), only and bool(files)
