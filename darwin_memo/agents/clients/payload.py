"""Reads a hook's payload: its values, and the files that a tool call edited or read.

A value that is absent or of another type counts as empty.
"""

import json
import os
import re

from darwin_memo.agents.events import Edit, Event

Payload = dict[str, object]

_PATCH_HEADINGS = ("*** Add File", "*** Update File", "*** Delete File", "*** Move to")
_PRINTING_PROGRAMS = ("cat", "sed", "head", "tail", "nl", "bat", "less", "more")
_WORD_OR_SEPARATOR = r"""(?:'[^']*'|"[^"]*"|[^\s;|&()'"])+|[;|&()\n]"""
# Anything longer is a script.
_MAX_COMMAND_LENGTH = 4000


def value_at(node: object, *keys: str) -> object:
    """The value at this path of keys in nested objects, or None."""
    for key in keys:
        if not isinstance(node, dict):
            return None
        node = node.get(key)
    return node


def list_at(node: object, *keys: str) -> list[object]:
    """The list at this path of keys."""
    value = value_at(node, *keys)
    return value if isinstance(value, list) else []


def first_text(node: object, *names: str) -> str:
    """The first of these members that holds text."""
    for name in names:
        value = value_at(node, name)
        if isinstance(value, str) and value:
            return value
    return ""


def decode_if_json(value: object) -> object:
    """Decode an object that was sent as a string of JSON, as some clients do."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def split_lines(contents: str) -> list[str]:
    """Split as git does: `splitlines` would also break at a form feed."""
    if not contents:
        return []
    return contents.replace("\r\n", "\n").removesuffix("\n").split("\n")


def joined_output(stdout: str, stderr: str) -> str:
    if stdout and stderr:
        return f"{stdout}\n{stderr}"
    return stdout or stderr


def path_argument(arguments: object) -> str:
    return first_text(arguments, "file_path", "filePath", "path", "notebook_path")


def files_read(event: Event, arguments: object) -> tuple[str, ...]:
    """The file that a read tool's arguments name, if any."""
    path = path_argument(arguments)
    if not path:
        return ()
    return (_full_path(event.cwd, path),)


def edits_from_arguments(event: Event, arguments: object) -> tuple[Edit, ...]:
    """The edits in an edit tool's arguments, which the clients name in slightly different ways."""
    patch = arguments if isinstance(arguments, str) else first_text(arguments, "input", "patch")
    if "*** Begin Patch" in patch:
        return edits_from_patch(event, patch)
    edits = []
    steps = list_at(arguments, "edits") or list_at(arguments, "replacements") or [arguments]
    for step in steps:
        path = path_argument(step) or path_argument(arguments)
        if path:
            edits.append(_edit_from_step(_full_path(event.cwd, path), step))
    for file in list_at(arguments, "files"):
        if isinstance(file, str):
            edits.append(Edit(_full_path(event.cwd, file), [], []))
    return tuple(edits)


def edits_from_patch(event: Event, patch: str) -> tuple[Edit, ...]:
    """The edits in the format of the `apply_patch` tool, which OpenAI's models use in every client."""
    body = patch.partition("*** Begin Patch")[2].partition("\n*** End Patch")[0]
    diffs: list[tuple[str, list[str]]] = []
    current_diff: list[str] = []
    for line in split_lines(body):
        heading, _, path = line.partition(": ")
        if heading in _PATCH_HEADINGS:
            current_diff = []
            diffs.append((path.strip(), current_diff))
        else:
            current_diff.append(line)
    return tuple(edit_from_diff(event, path, diff) for path, diff in diffs)


def edit_from_diff(event: Event, path: str, diff: list[str]) -> Edit:
    """The edit that the lines of a diff's hunks describe."""
    added = []
    removed = []
    for line in diff:
        if line.startswith("+"):
            added.append(line[1:].removesuffix("\r"))
        elif line.startswith("-"):
            removed.append(line[1:].removesuffix("\r"))
    return Edit(_full_path(event.cwd, path), added, removed)


def files_printed(command: str, folder: str) -> tuple[tuple[str, ...], bool]:
    """The existing files that a shell command prints, and whether it does nothing else.

    Codex has no other way to read a file, and every agent does it at times.
    """
    if len(command) > _MAX_COMMAND_LENGTH or not any(f"{program} " in command for program in _PRINTING_PROGRAMS):
        return (), False
    script, here_document, _ = command.partition("<<")
    files = []
    only_prints = not here_document
    for program, *words in _simple_commands(script):
        operands = [_unquoted(word) for word in words if not word.startswith("-")]
        if program == "cd" and operands:
            folder = os.path.join(folder, operands[0])
        elif program in _PRINTING_PROGRAMS and not _writes_a_file(program, words):
            for operand in operands:
                path = _full_path(folder, operand)
                if os.path.isfile(path):
                    files.append(path)
        else:
            only_prints = False
    return tuple(dict.fromkeys(files)), only_prints and bool(files)


def _full_path(folder: str, path: str) -> str:
    return os.path.normpath(os.path.join(folder, path))


def _edit_from_step(path: str, step: object) -> Edit:
    """A step gives either the file's whole new contents, or an old text and its replacement."""
    contents = first_text(step, "content", "contents", "file_text", "new_source")
    if contents:
        return Edit(path, split_lines(contents), [], whole=True)
    old_lines = split_lines(first_text(step, "old_string", "oldString", "old_str"))
    new_lines = split_lines(first_text(step, "new_string", "newString", "new_str", "code"))
    # A line on both sides is only there to mark the place.
    return Edit(path, _subtract(new_lines, old_lines), _subtract(old_lines, new_lines))


def _subtract(lines: list[str], others: list[str]) -> list[str]:
    """The `lines` that remain, in order, when each of `others` has cancelled one equal line."""
    counts: dict[str, int] = {}
    for line in others:
        counts[line] = counts.get(line, 0) + 1
    remaining = []
    for line in lines:
        if counts.get(line):
            counts[line] -= 1
        else:
            remaining.append(line)
    return remaining


def _simple_commands(script: str) -> list[list[str]]:
    """Split a script into the words of its commands, leaving out redirections of standard error."""
    commands: list[list[str]] = [[]]
    for word in re.findall(_WORD_OR_SEPARATOR, script.replace("2>&1", "")):
        if word in ";|&()\n":
            commands.append([])
        elif not word.startswith("2>"):
            commands[-1].append(word)
    return [words for words in commands if words]


def _unquoted(word: str) -> str:
    return word.replace("'", "").replace('"', "")


def _writes_a_file(program: str, words: list[str]) -> bool:
    if program == "sed" and any(word.startswith(("-i", "--in-place", "-Ei")) for word in words):
        return True
    return any(word.startswith(">") for word in words)
