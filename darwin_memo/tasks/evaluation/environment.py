"""The interpreter and the variables that a side runs under: the project's, not ours."""

import os
import shlex
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base import git
from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.process import last_words, run_logged
from darwin_memo.tasks.evaluation.checkout import Checkout
from darwin_memo.tasks.evaluation.interpreter import describe, find_python
from darwin_memo.tasks.evaluation.own_venv import OwnVenv
from darwin_memo.tasks.evaluation.packaging import Packaging, Rebuild

_DROPPED = ("PYTEST_", "PYTHONOPTIMIZE", "PYTHONPYCACHEPREFIX", "PYTHONSAFEPATH", "COV_CORE_", "COVERAGE_")
_BY_HAND = "Mend that, or set evaluation.setup to the command that installs the project."


class Environment(NamedTuple):
    """`inherited` is the user's `PYTHONPATH`. `withheld` are modules of dependencies that this side has dropped.

    Where `setup` has installed the project, that installation is what the tests import.
    """

    python: str
    variables: dict[str, str]
    inherited: list[str]
    by_setup: bool = False
    withheld: Collection[str] = ()

    def roots(self, checkout: Checkout, packaging: Packaging, member: str = ".") -> list[str]:
        folders = dict.fromkeys((member, ".")) if self.by_setup else packaging.roots(member)
        return [os.path.normpath(checkout.folder / folder) for folder in folders]

    def with_path(self, roots: list[str]) -> dict[str, str]:
        return self.variables | {"PYTHONPATH": os.pathsep.join(roots + self.inherited)}


def prepare(
    checkout: Checkout,
    side: str,
    packaging: Packaging,
    log: Path,
    rebuild: Rebuild | None = None,
    dropped: Collection[str] = (),
) -> Environment:
    """The project's environment or, for `setup` or a `rebuild`, one of the side's own without what it has `dropped`."""
    evaluation = checkout.project.evaluation
    variables = {key: value for key, value in git.environment().items() if not key.startswith(_DROPPED)}
    variables |= {name: str(value) for name, value in evaluation.env.items()}
    variables.setdefault("PYTHONHASHSEED", "0")  # Otherwise ids built from a set differ between runs.
    inherited = [_moved(entry, checkout) for entry in variables.pop("PYTHONPATH", "").split(os.pathsep) if entry]
    python = find_python(checkout.project)
    variables["PATH"] = os.pathsep.join((os.path.dirname(python), variables.get("PATH", os.defpath)))
    cause = rebuild and rebuild.cause
    if not (evaluation.setup or cause):
        return Environment(python, variables, inherited)

    def run(command: list[str], folder: Path) -> int:
        return run_logged(f"Setup on {side}", command, folder, variables, log, evaluation.timeout)

    # `pip install -e .` must not repoint the user's own environment at a folder that is about to vanish.
    scratch = checkout.top.parent
    venv = OwnVenv(describe(python), checkout.folder / ".venv", scratch / "borrowed")
    if run(venv.creation(), scratch):
        raise Abstain(f"No virtual environment could be made for {side}.", last_words(log))
    venv.borrow(os.path.normpath(checkout.folder / root) for root in packaging.roots())
    variables |= {"VIRTUAL_ENV": str(venv.folder), "PATH": f"{venv.folder / 'bin'}{os.pathsep}{variables['PATH']}"}
    variables.pop("UV_PROJECT_ENVIRONMENT", None)
    script = evaluation.setup or _detected(checkout, variables, scratch.parent / "installer")
    if code := run(["sh", "-ec", script], checkout.folder):
        failed = f"The setup command failed on {side} with exit code {code}."
        unasked = f"The change touches {cause}, so each side is installed for itself, and that failed on {side}."
        raise Abstain(failed if evaluation.setup else f"{unasked} {_BY_HAND}", last_words(log))
    withheld = venv.settle(dropped, packaging.words)
    if rebuild and rebuild.compiled and side == "base" and rebuild.compiled in checkout.project.tree(checkout.commit):
        _require_built(checkout, venv, packaging, rebuild.compiled)
    return Environment(venv.python, variables, inherited, bool(evaluation.setup), withheld)


def _detected(checkout: Checkout, variables: dict[str, str], tools: Path) -> str:
    """The project's own way to install. A program that it needs and the machine lacks is put in `tools`."""
    from darwin_memo.tasks.evaluation.installers import detect_install

    try:
        install = detect_install(checkout.folder, checkout.top, checkout.project.tree(checkout.commit))
    except MemoError as error:
        raise Abstain(f"A side's packaging cannot be read. {_BY_HAND}", str(error)) from None
    steps = list(install.steps)
    variables["PATH"] += f"{os.pathsep}{tools / 'bin'}"
    if install.program and not shutil.which(install.program, path=variables["PATH"]):
        fetching = [str(tools / "bin/python"), "-m", "pip", "install", "--quiet", *install.program_packages]
        steps = [shlex.join(["python", "-m", "venv", str(tools)]), shlex.join(fetching), *steps]
    return "\n".join(steps)


def _require_built(checkout: Checkout, venv: OwnVenv, packaging: Packaging, source: str) -> None:
    """Many builds carry on without their extension if the compiler fails, and then its tests are only skipped."""
    ours = packaging.top_level | {f"_{name}" for name in packaging.top_level}
    for folder, folders, names in os.walk(checkout.folder):
        if Path(folder) == venv.site:
            folders[:] = set(folders) & ours
        if any(name.endswith((".so", ".dylib")) for name in names):
            return
    raise Abstain(
        f"The change touches {source}, but installing base built no extension, so no test would run that code. "
        f"Look for a missing compiler or library. {_BY_HAND}"
    )


def _moved(entry: str, checkout: Checkout) -> str:
    top = checkout.project.git.folder
    path = Path(entry)
    twin = checkout.top / path.relative_to(top) if path.is_relative_to(top) else checkout.folder / path
    return str(twin if twin.exists() else path)
