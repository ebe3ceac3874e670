"""Works out which Python a project wants and how it is installed for its tests. Reads files and runs nothing."""

import os
import re
import shlex
from collections.abc import Callable, Collection
from pathlib import Path
from posixpath import basename, dirname
from typing import NamedTuple

from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.evaluation.installers import hatch, nox, pdm, pip, poetry, tox, uv
from darwin_memo.evaluation.installers.manifest import Manifest, choose_python, unmet_requirements
from darwin_memo.evaluation.installers.needs import Needs, PipInstall, flagged

# JOINED django:
# What pytest needs to run a Django project's tests: a plugin, and the name of the settings.

SETTINGS = "DJANGO_SETTINGS_MODULE"
_ASSIGNED = re.compile(rf"""{SETTINGS}["']?\]?\s*[,=]\s*["']?([\w.]+)|--(?:settings|ds)[= ]["']?([\w.]+)""")
_IN_SCRIPT = re.compile(rf"""{SETTINGS}["']\]?\s*[,=]\s*["']([\w.]+)""")
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
_PYTEST_SECTION = re.compile(r"^\[(?:tool:)?pytest\].*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
_SCRIPTS = ("runtests.py", "run_tests.py", "manage.py")
_NOT_OURS = re.compile(r"(^|/)(examples?|samples?|demos?|docs?)[^/]*/|\{\{")


def read(manifest: Manifest, needs: Needs) -> Needs | None:
    """None unless the tests run inside Django. A library that only has an adapter for it is left alone."""
    plugin = Needs(installs=[PipInstall(["pytest-django"])])
    own = [manifest.read(name) for name in _PYTEST_FILES] + [str(manifest.tool("pytest"))]
    own += [section for name in ("tox.ini", "setup.cfg") for section in _PYTEST_SECTION.findall(manifest.read(name))]
    if re.search(rf"(?i){SETTINGS}|--ds\b", " ".join(own)):
        return plugin  # The variable would override what pytest's own settings say.
    if SETTINGS in needs.env:
        return plugin
    for command in [*needs.commands, *re.findall(r".*\b(?:py)?test\b.*", manifest.read("Makefile"))]:
        if (found := _ASSIGNED.search(command)) and re.search(r"(?i)django|manage\.py|runtests|--ds", command):
            return plugin + Needs(env={SETTINGS: found[1] or found[2]})
    near = sorted((path for path in manifest.files if path.count("/") <= 2 and not _NOT_OURS.search(path)), key=len)
    conftests = " ".join(manifest.read(path) for path in near if basename(path) == "conftest.py")
    if SETTINGS in conftests or "settings.configure(" in conftests:
        return None  # It sets Django up itself, and the plugin would bar it from the database.
    for path in (path for name in _SCRIPTS for path in near if basename(path) == name):
        script = manifest.read(path)
        if found := _IN_SCRIPT.search(script):
            beside = dirname(path) and (manifest.folder / dirname(path) / found[1].partition(".")[0])
            elsewhere = beside and (beside.is_dir() or beside.with_suffix(".py").is_file())
            return plugin + Needs(env={SETTINGS: found[1]} | ({"PYTHONPATH": dirname(path)} if elsewhere else {}))
        if "django" in script and ".configure(" in script:
            remedy = f"Put them in a module, and name it as {SETTINGS} under evaluation.env"
            return plugin + Needs(unread=[f"{path}: Django's settings, which only that script sets. {remedy}"])
    for path in near:
        if re.fullmatch(r"(\w+/)?tests?/(\w+/)?(test_)?settings\.py", path) and "INSTALLED_APPS" in manifest.read(path):
            return plugin + Needs(env={SETTINGS: path.removesuffix(".py").replace("/", ".")})
    return None


# JOINED installers:
# Works out which Python a project wants and how it is installed for its tests. Reads files and runs nothing.


class Installer(NamedTuple):
    name: str
    program: str | None
    fits: Callable[[Manifest], bool]
    steps: Callable[[Manifest, Needs], list[str]]
    required_version: Callable[[Manifest], str] = lambda manifest: ""


# The first that fits is used.
INSTALLERS = (
    Installer("uv", "uv", uv.fits, uv.steps, uv.required_version),
    Installer("Poetry", "poetry", poetry.fits, poetry.steps, poetry.required_version),
    Installer("PDM", "pdm", pdm.fits, pdm.steps),
    Installer("pip", None, pip.fits, pip.steps),
)
# These make environments of their own, so they are read and not run.
DECLARERS = (tox.read, nox.read, hatch.read)

_MARKS = ("pyproject.toml", "setup.py", "requirements.txt")
_ASIDE = re.compile(
    r"(^|/)(\.|tests?/|testing/|docs?/|example|sample|demo|bench|template|fixture|_?vendor|third_party|node_modules)|\{\{"
)
_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")


class Install(NamedTuple):
    """`steps` install the project, editable, into the active virtual environment. They need `program` on the PATH.

    `program_version` is what the project asks of that, such as `>=2`.
    The tests need `env` wherever they run. `unread` says what the project declares that is in neither.
    """

    tool: str
    python: str
    program: str | None
    steps: list[str]
    env: dict[str, str] = {}  # noqa: RUF012
    unread: tuple[str, ...] = ()
    program_version: str = ""

    @property
    def program_packages(self) -> list[str]:
        """What pip needs to provide `program`. PDM 2.29 allows hishel 2, and crashes with it."""
        if self.program == "pdm":
            return ["pdm", "hishel<2"]
        return [self.program + self.program_version] if self.program else []


def detect_install(folder: Path, top: Path, files: Collection[str], also: Needs | None = None) -> Install:
    """`files` are relative to `folder`. `also` is what the project's own CI asks for."""
    manifest, also = Manifest(folder, top, files), also or Needs()
    nested = [] if uv.workspace(manifest) else _nested(manifest)
    leading = nested[0] if nested and not manifest.is_project else manifest
    python = choose_python(leading, also.pythons or _declared(leading, choose_python(leading)).pythons)
    needs = _declared(manifest, python) + also
    projects = [(manifest, needs), *((each, _declared(each, python)) for each in nested)]
    if not (nested or _installer(manifest).steps(manifest, needs)):
        projects += [(each, Needs()) for each in manifest.above() if {*_MARKS} & {*each.files}][:1]
    installers = [_installer(each) for each, _ in projects]
    main = next((each for each in installers if each.program), INSTALLERS[-1])
    steps = _siblings_first(manifest, [each for each in nested if not _installer(each).program])
    if main.program != "uv" and any(install.program == "uv" for _, own in projects for install in own.installs):
        steps.append(PipInstall([f"uv{uv.required_version(manifest)}"]).command())
    unread = [f"Python {python} does not meet the project's `{bound}`" for bound in unmet_requirements(leading, python)]
    version = ""
    for (project, own), installer in zip(projects, installers, strict=True):
        used = main if installer is main else INSTALLERS[-1]
        place = shlex.quote(f"./{os.path.relpath(project.folder, folder)}")
        commands = used.steps(project, replace(own, python=python))
        steps += commands if project is manifest else [f"(cd {place} && {command})" for command in commands]
        version = version or used.required_version(project)
        unread += own.unread
        for program, options in own.sync_options.items():
            if options and program != used.program:
                unread.append(f"The options `{shlex.join(options)}` of {program}, since {used.name} installs here")
    if extra := read(manifest, needs):
        steps += extra.steps("uv" if main.program == "uv" else "pip")
        unread += extra.unread
        needs = extra + needs
    return Install(main.name, python, main.program, steps, needs.env, tuple(dict.fromkeys(map(mask, unread))), version)


def _installer(manifest: Manifest) -> Installer:
    return next(each for each in INSTALLERS if each.fits(manifest))


def _declared(manifest: Manifest, python: str) -> Needs:
    try:
        return next(filter(None, (read(manifest, python) for read in DECLARERS)), Needs())
    except MemoError as error:
        return Needs(unread=[str(error).rstrip(".")])


def _nested(manifest: Manifest) -> list[Manifest]:
    """The projects in subfolders: those with tests, and where this folder is no project, their libraries too."""
    folders = {dirname(path) for path in manifest.files if basename(path) in _MARKS and not _ASIDE.search(path)} - {""}
    outermost = sorted(name for name in folders if not any(name.startswith(f"{other}/") for other in folders))
    below = (manifest.below(name) for name in outermost if f"{name}/__init__.py" not in manifest.files)
    return [
        each
        for each in below
        if any(map(_TEST_FILE.search, each.files)) or (each.is_project and not manifest.is_project)
    ]


def _siblings_first(manifest: Manifest, nested: list[Manifest]) -> list[str]:
    """Otherwise pip would look on the index for a sibling that another one depends on."""
    projects = [each for each in (manifest, *nested) if pip.is_installable(each)]
    paths = [f"./{os.path.relpath(each.folder, manifest.folder)}" for each in projects]
    return [PipInstall(["--no-deps", *flagged("--editable", paths)]).command()] if len(paths) > 1 else []
