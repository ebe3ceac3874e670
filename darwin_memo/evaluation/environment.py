"""The interpreter, packages and variables that a side runs under: the project's, not ours.

Where a side has to be installed, it gets a virtual environment of its own, which borrows the project's packages.
"""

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
from darwin_memo.base.process import quote_log, run_logged
from darwin_memo.evaluation.checkout import EXTENSION_SUFFIXES, Checkout
from darwin_memo.evaluation.packaging import Packaging, Rebuild
from darwin_memo.evaluation.suite import Project

_DESCRIBE_SCRIPT = """
import importlib.util, json, site, sys, sysconfig
folders = site.getsitepackages() + ([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])
print(json.dumps([sys.version + sysconfig.get_platform(), folders, bool(importlib.util.find_spec("pip"))]))
"""
_DESCRIBE_TIMEOUT = 60
# pip's isolated builds must not see the borrowed packages, or an old setuptools would shadow the one asked for.
_BORROWING_PTH_LINE = "import os, site; 'pip-build-env-' in os.environ.get('PYTHONPATH', '') or site.addsitedir({!a})\n"
_UNSET_PREFIXES = ("PYTEST_", "PYTHONOPTIMIZE", "PYTHONPYCACHEPREFIX", "PYTHONSAFEPATH", "COV_CORE_", "COVERAGE_")
_SETUP_ADVICE = "Mend that, or set evaluation.setup to the command that installs the project."


class Interpreter(NamedTuple):
    path: str
    version: str
    sites: list[Path]
    has_pip: bool


class Environment(NamedTuple):
    """What a side's tests are started with.

    `inherited` is the user's `PYTHONPATH`. `withheld` are modules of dependencies that this side has dropped.
    `by_setup` says that `evaluation.setup` has installed the project, and that the tests import that installation.
    """

    python: str
    variables: dict[str, str]
    inherited: list[str]
    by_setup: bool = False
    withheld: Collection[str] = ()

    def roots(self, checkout: Checkout, packaging: Packaging, member: str = ".") -> list[str]:
        """The folders of the checkout to put on `PYTHONPATH`, for the tests of a member."""
        folders = dict.fromkeys((member, ".")) if self.by_setup else packaging.roots(member)
        return [os.path.normpath(checkout.folder / folder) for folder in folders]

    def with_path(self, roots: list[str]) -> dict[str, str]:
        """The variables, with a `PYTHONPATH` that starts with `roots`."""
        return self.variables | {"PYTHONPATH": os.pathsep.join(roots + self.inherited)}


class _SideVenv:
    """A virtual environment for one side. What the side does not install itself, it borrows from the `lender`.

    The borrowed packages are links in `links`, so that some can be taken away and the originals never change.
    """

    def __init__(self, lender: Interpreter, folder: Path, links: Path) -> None:
        self.folder = folder
        self.python = str(folder / "bin/python")
        self._lender = lender
        self._link_folders = [links / str(number) for number in range(len(lender.sites))]

    def creation_command(self) -> list[str]:
        command = [self._lender.path, "-m", "venv"]
        if self._lender.has_pip:
            command.append("--without-pip")
        return [*command, str(self.folder)]

    @property
    def site(self) -> Path:
        return next(self.folder.glob("lib/*/site-packages"))

    def borrow(self, roots: Iterable[str]) -> None:
        """Make the lender's packages importable. The folders in `roots` come before them."""
        lines = [f"{root}\n" for root in roots]
        for site, links in zip(self._lender.sites, self._link_folders, strict=True):
            links.mkdir(parents=True)
            for entry in site.iterdir():
                (links / entry.name).symlink_to(entry)
            lines.append(_BORROWING_PTH_LINE.format(str(links)))
        (self.site / "zz_darwin_memo.pth").write_bytes(os.fsencode("".join(lines)))
        self._add_script("pip", "-m", "pip")

    def give_back(self, dropped: Collection[str], declared: Collection[str]) -> set[str]:
        """After the install, stop borrowing what the side now has itself, and what it has `dropped`.

        A dropped package stays if a `declared` one needs it. Returns the modules that went with the dropped ones.
        """
        own = installed_packages([self.site])
        borrowed = installed_packages(self._link_folders)
        unwanted = set(dropped).intersection(borrowed) - _needed_packages(own, borrowed, declared)
        leaving = unwanted | (own.keys() & borrowed.keys())
        staying = [distribution for name, distribution in borrowed.items() if name not in leaving]

        # Several packages can share an entry, such as a namespace's folder.
        still_used = _site_entries(staying)
        leaving_entries = _site_entries(borrowed[name] for name in leaving) - still_used
        unwanted_entries = _site_entries(borrowed[name] for name in unwanted) - still_used
        for links in self._link_folders:
            for entry in leaving_entries:
                (links / entry).unlink(missing_ok=True)
        for distribution in staying:
            self._wrap_scripts(distribution)
        return {entry.partition(".")[0] for entry in unwanted_entries}

    def _wrap_scripts(self, distribution: Distribution) -> None:
        """Run a borrowed package's commands, such as `pytest`, with this interpreter and not with the lender's."""
        for script in distribution.entry_points.select(group="console_scripts"):
            original = Path(self._lender.path).with_name(os.path.basename(script.name))
            if original.is_file():
                self._add_script(original.name, str(original))

    def _add_script(self, name: str, *arguments: str) -> None:
        script = self.folder / "bin" / name
        if not os.path.lexists(script):
            script.write_text(f'#!/bin/sh\nexec {shlex.join((self.python, *arguments))} "$@"\n')
            script.chmod(0o755)


def prepare_environment(
    checkout: Checkout,
    side: str,
    packaging: Packaging,
    log: Path,
    rebuild: Rebuild | None = None,
    dropped: Collection[str] = (),
) -> Environment:
    """The project's environment or, for `setup` or a `rebuild`, one of the side's own without what it has `dropped`."""
    project = checkout.project
    evaluation = project.evaluation
    variables = _test_variables(project)
    python_path = variables.pop("PYTHONPATH", "").split(os.pathsep)
    inherited = [_counterpart_in(checkout, entry) for entry in python_path if entry]
    python = find_python(project)
    _put_first_on_path(variables, os.path.dirname(python))
    cause = rebuild.cause if rebuild else None
    if not (evaluation.setup or cause):
        return Environment(python, variables, inherited)

    def run(command: list[str], folder: Path) -> int:
        return run_logged(f"Setup on {side}", command, folder, variables, log, evaluation.timeout)

    # `pip install -e .` must not repoint the user's own environment at a folder that is about to vanish.
    scratch = checkout.top.parent
    venv = _SideVenv(describe_python(python), checkout.folder / ".venv", scratch / "borrowed")
    if run(venv.creation_command(), scratch):
        raise Abstain(f"No virtual environment could be made for {side}.", quote_log(log))
    venv.borrow(os.path.normpath(checkout.folder / root) for root in packaging.roots())
    variables["VIRTUAL_ENV"] = str(venv.folder)
    _put_first_on_path(variables, str(venv.folder / "bin"))
    variables.pop("UV_PROJECT_ENVIRONMENT", None)

    if evaluation.setup:
        if exit_code := run(["sh", "-ec", evaluation.setup], checkout.folder):
            raise Abstain(f"The setup command failed on {side} with exit code {exit_code}.", quote_log(log))
    else:
        tools = scratch.parent / "installer"
        variables["PATH"] += f"{os.pathsep}{tools / 'bin'}"
        if run(["sh", "-ec", _install_script(checkout, variables["PATH"], tools)], checkout.folder):
            raise Abstain(
                f"The change touches {cause}, so each side is installed for itself, and that failed on {side}. "
                f"{_SETUP_ADVICE}",
                quote_log(log),
            )

    withheld = venv.give_back(dropped, packaging.words)
    if side == "base" and rebuild and rebuild.compiled and rebuild.compiled in project.tree(checkout.commit):
        _require_extension_built(checkout, venv, packaging, rebuild.compiled)
    return Environment(venv.python, variables, inherited, bool(evaluation.setup), withheld)


def find_python(project: Project) -> str:
    """The project's interpreter: by the setting, else the active virtual environment, else `.venv`, else `PATH`."""
    if setting := project.evaluation.python:
        command = os.path.expanduser(setting)
        if "/" in command:
            command = str(project.folder / command)
        if python := shutil.which(command):
            return python
        raise Abstain("The interpreter named by evaluation.python or --python was not found.", f"Tried {setting}.")

    candidates = []
    if active := os.environ.get("VIRTUAL_ENV"):
        candidates.append(f"{active}/bin/python")
    in_main_work_tree = project.git.common_dir.parent / project.root
    for folder in (project.folder, project.git.folder, in_main_work_tree):
        candidates.append(f"{folder / '.venv'}/bin/python")
    for candidate in (*candidates, "python", "python3"):
        if python := shutil.which(candidate):
            return os.path.abspath(python)
    raise Abstain("No Python interpreter was found. Activate the project's environment, or set evaluation.python.")


def describe_python(python: str) -> Interpreter:
    command = [python, "-c", _DESCRIBE_SCRIPT]
    try:
        process = subprocess.run(command, cwd="/", input=b"", capture_output=True, timeout=_DESCRIBE_TIMEOUT)
        version, sites, has_pip = json.loads(process.stdout.splitlines()[-1])
    except (OSError, subprocess.TimeoutExpired, ValueError, IndexError):
        raise Abstain("The project's interpreter does not start. Set evaluation.python.", f"Tried {python}.") from None
    existing_sites = [Path(site) for site in sites if os.path.isdir(site)]
    return Interpreter(python, version, existing_sites, has_pip)


def installed_packages(sites: Iterable[Path]) -> dict[str, Distribution]:
    """The packages in these folders, each by its name as it would be imported."""
    folders = [str(site) for site in sites]
    packages = {}
    for distribution in distributions(path=folders):
        if name := distribution.metadata["Name"]:
            packages[_import_name(name)] = distribution
    return packages


def _test_variables(project: Project) -> dict[str, str]:
    """Our variables without those that would steer the tests, and with `evaluation.env`."""
    variables = {name: value for name, value in git.environment().items() if not name.startswith(_UNSET_PREFIXES)}
    for name, value in project.evaluation.env.items():
        variables[name] = str(value)
    variables.setdefault("PYTHONHASHSEED", "0")  # Otherwise ids built from a set differ between runs.
    return variables


def _counterpart_in(checkout: Checkout, entry: str) -> str:
    """The checkout's counterpart of an entry of `PYTHONPATH`, or the entry itself if it has none."""
    work_tree = checkout.project.git.folder
    path = Path(entry)
    counterpart = checkout.folder / path
    if path.is_relative_to(work_tree):
        counterpart = checkout.top / path.relative_to(work_tree)
    if counterpart.exists():
        return str(counterpart)
    return str(path)


def _put_first_on_path(variables: dict[str, str], folder: str) -> None:
    variables["PATH"] = os.pathsep.join((folder, variables.get("PATH", os.defpath)))


def _install_script(checkout: Checkout, search_path: str, tools: Path) -> str:
    """The project's own way to install. A program that it needs and `search_path` lacks is first put in `tools`."""
    from darwin_memo.evaluation.installers import detect_install

    try:
        install = detect_install(checkout.folder, checkout.top, checkout.project.tree(checkout.commit))
    except MemoError as error:
        raise Abstain(f"A side's packaging cannot be read. {_SETUP_ADVICE}", str(error)) from None
    steps = []
    if install.program and not shutil.which(install.program, path=search_path):
        pip = [str(tools / "bin/python"), "-m", "pip"]
        steps.append(shlex.join(["python", "-m", "venv", str(tools)]))
        steps.append(shlex.join([*pip, "install", "--quiet", *install.program_packages]))
    return "\n".join([*steps, *install.steps])


def _require_extension_built(checkout: Checkout, venv: _SideVenv, packaging: Packaging, source: str) -> None:
    """Abstain if the install left no extension of the project's.

    Many builds carry on without their extension if the compiler fails, and then its tests are only skipped.
    """
    own_packages = packaging.top_level | {f"_{name}" for name in packaging.top_level}
    for folder, subfolders, names in os.walk(checkout.folder):
        if Path(folder) == venv.site:
            subfolders[:] = own_packages.intersection(subfolders)
        if any(name.endswith(EXTENSION_SUFFIXES) for name in names):
            return
    raise Abstain(
        f"The change touches {source}, but installing base built no extension, so no test would run that code. "
        f"Look for a missing compiler or library. {_SETUP_ADVICE}"
    )


def _needed_packages(
    own: Mapping[str, Distribution], borrowed: Mapping[str, Distribution], declared: Collection[str]
) -> set[str]:
    """The side's own and declared packages, pip, pytest and its plugins, and all that those require."""
    waiting = {*own, "pytest", "pip"}
    for name, distribution in borrowed.items():
        if name in declared or distribution.entry_points.select(group="pytest11"):
            waiting.add(name)
    # The side's own copy comes first: the borrowed copy of the project says what some other commit needed.
    packages = {**borrowed, **own}
    needed = set()
    while waiting:
        name = waiting.pop()
        if name in needed:
            continue
        needed.add(name)
        if name in packages:
            for requirement in packages[name].requires or []:
                waiting.add(_import_name(re.split(r"[^\w.-]", requirement)[0]))
    return needed


def _site_entries(packages: Iterable[Distribution]) -> set[str]:
    """The files and folders that the packages put directly into site-packages.

    `Distribution.files` is not used, since it leaves out or fails on missing ones.
    """
    entries = set()
    for package in packages:
        record = package.read_text("RECORD") or ""
        for line in record.splitlines():
            entries.add(re.split("[/,]", line)[0])
    return entries - {"", ".", "..", "__pycache__"}


def _import_name(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")
