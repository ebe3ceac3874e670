"""The variables of tox's `set_env`, with those of the files that it names."""

import os
import re
from posixpath import normpath

from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName

from darwin_memo.base.secrets import mask
from darwin_memo.tasks.evaluation.installers.manifest import Manifest
from darwin_memo.tasks.evaluation.installers.needs import Needs

_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


def add_variables(needs: Needs, lines: list[str], manifest: Manifest, python: str) -> None:
    variables: dict[str, str] = {}
    for written in lines:
        line = _unless_ruled_out(written, python)
        name, assigned, value = line.partition("=")
        if line.startswith("file|"):
            variables |= _read_file(normpath(line.removeprefix("file|").strip()), manifest, needs)
        elif assigned:
            variables[name.strip()] = value.strip()
        elif line:
            needs.unread.append(f"tox: the variables of {line}")
    needs.add_env(variables, "tox")


def _unless_ruled_out(line: str, python: str) -> str:
    """The line without its marker, or nothing if the marker does not hold. A semicolon may also be part of a value."""
    assignment, _, marker = line.rpartition(";")
    if not assignment:
        return line
    try:
        holds = Marker(marker).evaluate(_LINUX | {"python_version": python, "python_full_version": f"{python}.0"})
    except (InvalidMarker, UndefinedComparison, UndefinedEnvironmentName):
        return line
    return assignment if holds else ""


def _read_file(path: str, manifest: Manifest, needs: Needs) -> dict[str, str]:
    """The values go into config.yaml, which is committed. So a file that git ignores is not read."""
    if path not in manifest.files or os.path.islink(manifest.folder / path):
        needs.unread.append(f"tox: the variables in {path}, which is not in the repository")
        return {}
    variables = {}
    for name, value in re.findall(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=(.*)", manifest.read(path), re.MULTILINE):
        assignment = f"{name}={value.strip()}"
        if mask(assignment) == assignment:
            variables[name] = value.strip()
        else:
            needs.unread.append(f"tox: the variable {name} in {path}, which is a secret")
    return variables
