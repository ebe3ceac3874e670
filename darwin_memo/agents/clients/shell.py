"""The files that a shell command prints. Codex has no other way to read one, and every agent does it at times."""

import os
import re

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
