"""The interpreter and the variables that a side runs under: the project's, not ours."""

import os
import re
import shlex
import shutil
from pathlib import Path
from posixpath import dirname
from typing import NamedTuple

from darwin_memo import git
from darwin_memo.errors import Abstain
from darwin_memo.evaluation.checkout import Checkout
from darwin_memo.evaluation.process import last_words, run_logged
from darwin_memo.evaluation.suite import Project

_DROPPED = ("PYTEST_", "PYTHONOPTIMIZE", "PYTHONPYCACHEPREFIX", "PYTHONSAFEPATH", "COV_CORE_", "COVERAGE_")
_PACKAGING = re.compile(r"pyproject\.toml|setup\.(py|cfg)|Pipfile|(requirements/)?[^/]*requirements[^/]*\.(txt|in)")

# Run by the project's interpreter: a virtual environment that sees the side's code first, then the project's packages.
# pip's isolated builds must not see those, or an old setuptools would shadow the one that a build asks for.
_LAYERED_VENV = """
import glob, site, sys, venv
target, roots = sys.argv[1], sys.argv[2:]
inherited = site.getsitepackages() + ([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])
venv.create(target, symlinks=True)
with open(glob.glob(glob.escape(target) + "/lib/*/site-packages")[0] + "/zz_darwin_memo.pth", "w") as file:
    file.writelines(root + "\\n" for root in roots)
    line = "import os, site; 'pip-build-env-' in os.environ.get('PYTHONPATH', '') or site.addsitedir(%a)\\n"
    file.writelines(line % folder for folder in inherited)
"""


class Environment(NamedTuple):
    """`PYTHONPATH` is the side's `roots`, then what was `inherited` from the user's."""

    python: str
    variables: dict[str, str]
    roots: list[str]
    inherited: list[str]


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


def packaging_words(project: Project, commit: str) -> set[str]:
    """Every word of the packaging files, as it would be imported: the project's own name and its dependencies'."""
    files = [entry.object for path, entry in project.tree(commit).items() if _PACKAGING.fullmatch(path)]
    content = b"\n".join(filter(None, project.git.read(*files))).decode(errors="replace")
    return set(re.findall(r"\w+", content.lower().replace("-", "_")))


def source_roots(checkout: Checkout, packaged: set[str]) -> list[Path]:
    """The folders from which the project's top-level modules are imported."""
    tree = checkout.project.tree(checkout.commit)
    packages = (dirname(path) for path in tree if path.count("/") == 2 and path.endswith("/__init__.py"))
    declared = {dirname(each) for each in packages if set(each.lower().split("/")) <= packaged}
    folders = sorted({"src"} | (declared - {"tests", "test", "docs", "examples"}))
    plain = (checkout.folder / name for name in folders if f"{name}/__init__.py" not in tree)
    return [folder for folder in plain if folder.is_dir()] + [checkout.folder]


def prepare(checkout: Checkout, side: str, roots: list[Path], log: Path) -> Environment:
    evaluation = checkout.project.evaluation
    variables = {key: value for key, value in git.environment().items() if not key.startswith(_DROPPED)}
    variables |= {name: str(value) for name, value in evaluation.env.items()}
    variables.setdefault("PYTHONHASHSEED", "0")  # Otherwise ids built from a set differ between runs.
    inherited = [_moved(entry, checkout) for entry in variables.pop("PYTHONPATH", "").split(os.pathsep) if entry]
    python = find_python(checkout.project)
    first = [str(root) for root in roots]

    if evaluation.setup:
        # `pip install -e .` must not repoint the user's own environment at a folder that is about to vanish.
        venv = checkout.folder / ".venv"
        making = [python, "-c", _LAYERED_VENV, str(venv), *first]
        if run_logged(f"Setup on {side}", making, checkout.top.parent, variables, log, evaluation.timeout):
            raise Abstain(f"No virtual environment could be made for {side}.", last_words(log))
        python = str(venv / "bin/python")
        (venv / "bin/pip").write_text(f'#!/bin/sh\nexec {shlex.quote(python)} -m pip "$@"\n')
        (venv / "bin/pip").chmod(0o755)
        variables["VIRTUAL_ENV"] = str(venv)
        variables.pop("UV_PROJECT_ENVIRONMENT", None)
        first = [str(checkout.folder)]
    variables["PATH"] = os.pathsep.join((os.path.dirname(python), variables.get("PATH", os.defpath)))
    if evaluation.setup:
        command = ["sh", "-ec", evaluation.setup]
        if code := run_logged(f"Setup on {side}", command, checkout.folder, variables, log, evaluation.timeout):
            raise Abstain(f"The setup command failed on {side} with exit code {code}.", last_words(log))
    variables["PYTHONPATH"] = os.pathsep.join(first + inherited)
    return Environment(python, variables, first, inherited)


def _moved(entry: str, checkout: Checkout) -> str:
    top = checkout.project.git.folder
    path = Path(entry)
    twin = checkout.top / path.relative_to(top) if path.is_relative_to(top) else path
    return str(twin if twin.exists() else path)
