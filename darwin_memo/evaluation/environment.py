"""The interpreter and the variables that a side runs under: the project's, not ours."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Collection, Iterable, Mapping
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base import git
from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.process import last_words, run_logged
from darwin_memo.evaluation.checkout import Checkout
from darwin_memo.evaluation.packaging import Packaging, Rebuild
from darwin_memo.evaluation.suite import Project

# JOINED interpreter:
# The project's Python, which is not ours: where it is, and what is installed for it.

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


# JOINED own_venv:
# A virtual environment for one side. What the side does not install itself, it borrows from the project's.

# pip's isolated builds must not see the borrowed packages, or an old setuptools would shadow the one asked for.
_BORROW = "import os, site; 'pip-build-env-' in os.environ.get('PYTHONPATH', '') or site.addsitedir({!a})\n"


class OwnVenv:
    """The borrowed packages are links in `links`, so that some can be taken away and the originals never change."""

    def __init__(self, lender: Interpreter, folder: Path, links: Path) -> None:
        self.folder = folder
        self.python = str(folder / "bin/python")
        self._lender = lender
        self._borrowed = [links / str(number) for number in range(len(lender.sites))]

    def creation(self) -> list[str]:
        """The command that makes it."""
        return [self._lender.path, "-m", "venv", *["--without-pip"] * self._lender.has_pip, str(self.folder)]

    @property
    def site(self) -> Path:
        return next(self.folder.glob("lib/*/site-packages"))

    def borrow(self, roots: Iterable[str]) -> None:
        """`roots` come before all that is borrowed."""
        for site, links in zip(self._lender.sites, self._borrowed, strict=True):
            links.mkdir(parents=True)
            for entry in site.iterdir():
                (links / entry.name).symlink_to(entry)
        lines = [*(f"{root}\n" for root in roots), *(_BORROW.format(str(links)) for links in self._borrowed)]
        (self.site / "zz_darwin_memo.pth").write_bytes(os.fsencode("".join(lines)))
        self._script("pip", "-m", "pip")

    def _script(self, name: str, *arguments: str) -> None:
        script = self.folder / "bin" / name
        if not os.path.lexists(script):
            script.write_text(f'#!/bin/sh\nexec {shlex.join((self.python, *arguments))} "$@"\n')
            script.chmod(0o755)

    def settle(self, dropped: Collection[str], declared: Collection[str]) -> set[str]:
        """After the install, give back what the side has of its own, and those `dropped` that nothing `declared` needs.

        Returns the modules that went with the latter.
        """
        own, borrowed = installed([self.site]), installed(self._borrowed)
        plugins = {name for name, each in borrowed.items() if each.entry_points.select(group="pytest11")}
        # The borrowed copy of the project says what some other commit needed.
        kept = {*own, *plugins, "pytest", "pip", *(name for name in declared if name in borrowed)}
        unwanted = set(dropped).intersection(borrowed) - _with_requirements(kept, borrowed | own)
        gone = {name: _entries(borrowed[name]) for name in unwanted | (own.keys() & borrowed.keys())}
        shared = {entry for name in borrowed.keys() - gone.keys() for entry in _entries(borrowed[name])}
        for links in self._borrowed:
            for entry in set().union(*gone.values()) - shared:
                (links / entry).unlink(missing_ok=True)
        # A borrowed `pytest` command would otherwise start the lender's interpreter.
        for name in borrowed.keys() - gone.keys():
            for script in borrowed[name].entry_points.select(group="console_scripts"):
                original = Path(self._lender.path).with_name(os.path.basename(script.name))
                if original.is_file():
                    self._script(original.name, str(original))
        return {entry.partition(".")[0] for name in unwanted for entry in gone[name] - shared}


def _entries(distribution: Distribution) -> set[str]:
    """What it put directly into site-packages. `files` is not used, since it leaves out or fails on missing ones."""
    lines = (distribution.read_text("RECORD") or "").splitlines()
    return {re.split("[/,]", line)[0] for line in lines} - {"", ".", "..", "__pycache__"}


def _with_requirements(names: set[str], distributions: Mapping[str, Distribution]) -> set[str]:
    found, waiting = set(), set(names)
    while waiting:
        found.add(name := waiting.pop())
        required = distributions[name].requires or [] if name in distributions else []
        waiting |= {import_name(re.split(r"[^\w.-]", each)[0]) for each in required} - found
    return found


# JOINED environment:
# The interpreter and the variables that a side runs under: the project's, not ours.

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
    from darwin_memo.evaluation.installers import detect_install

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
