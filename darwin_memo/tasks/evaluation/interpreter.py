"""The project's Python, which is not ours: where it is, and what is installed for it."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterable
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base.errors import Abstain
from darwin_memo.tasks.evaluation.suite import Project

_DESCRIBE = """
import importlib.util, json, site, sys, sysconfig
folders = site.getsitepackages() + ([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])
print(json.dumps([sys.version + sysconfig.get_platform(), folders, bool(importlib.util.find_spec("pip"))]))
"""
_SECONDS = 60


class Interpreter(NamedTuple):
    path: str
    version: str
    sites: list[Path]
    has_pip: bool


def find_python(project: Project) -> str:
    """The setting, else the active virtual environment, else `.venv`, else `PATH`."""
    if setting := project.evaluation.python:
        path = os.path.expanduser(setting)
        if found := shutil.which(str(project.folder / path) if "/" in path else path):
            return found
        raise Abstain("The interpreter named by evaluation.python or --python was not found.", f"Tried {setting}.")
    homes = (project.folder, project.git.folder, project.git.common_dir.parent / project.root)
    environments = [os.environ.get("VIRTUAL_ENV"), *(home / ".venv" for home in homes)]
    candidates = [f"{folder}/bin/python" for folder in environments if folder] + ["python", "python3"]
    if found := next(filter(None, map(shutil.which, candidates)), None):
        return os.path.abspath(found)
    raise Abstain("No Python interpreter was found. Activate the project's environment, or set evaluation.python.")


def describe(python: str) -> Interpreter:
    try:
        done = subprocess.run([python, "-c", _DESCRIBE], cwd="/", input=b"", capture_output=True, timeout=_SECONDS)
        version, sites, has_pip = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.TimeoutExpired, ValueError, IndexError):
        raise Abstain("The project's interpreter does not start. Set evaluation.python.", f"Tried {python}.") from None
    return Interpreter(python, version, [Path(site) for site in sites if os.path.isdir(site)], has_pip)


def installed(sites: Iterable[Path]) -> dict[str, Distribution]:
    """By name, as it would be imported."""
    found = distributions(path=list(map(str, sites)))
    return {import_name(name): each for each in found if (name := each.metadata["Name"])}


def import_name(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")
