"""Works out which Python a project wants and how it is installed for its tests. Reads files and runs nothing."""

import os
import re
import shlex
from collections.abc import Callable, Collection
from itertools import product
from pathlib import Path
from posixpath import basename, dirname
from typing import NamedTuple

from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.evaluation.installers import hatch, nox, pdm, pip, poetry, tox, uv
from darwin_memo.evaluation.installers.manifest import Manifest, choose_python, unmet_requirements
from darwin_memo.evaluation.installers.needs import Needs, PipInstall, with_flag

_PROJECT_FILES = ("pyproject.toml", "setup.py", "requirements.txt")
_NO_PROJECT_PATH = re.compile(
    r"(^|/)(\.|tests?/|testing/|docs?/|example|sample|demo|bench|template|fixture|_?vendor|third_party|node_modules)|\{\{"
)
_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
DJANGO_SETTINGS = "DJANGO_SETTINGS_MODULE"
_SETTINGS_IN_COMMAND = re.compile(
    rf"""{DJANGO_SETTINGS}["']?\]?\s*[,=]\s*["']?([\w.]+)|--(?:settings|ds)[= ]["']?([\w.]+)"""
)
_SETTINGS_IN_SCRIPT = re.compile(rf"""{DJANGO_SETTINGS}["']\]?\s*[,=]\s*["']([\w.]+)""")
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
_PYTEST_SECTION = re.compile(r"^\[(?:tool:)?pytest\].*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
_DJANGO_SCRIPTS = ("runtests.py", "run_tests.py", "manage.py")
_EXAMPLE_PATH = re.compile(r"(^|/)(examples?|samples?|demos?|docs?)[^/]*/|\{\{")


class Installer(NamedTuple):
    name: str
    program: str | None
    fits: Callable[[Manifest], bool]
    steps: Callable[[Manifest, Needs], list[str]]
    required_version: Callable[[Manifest], str] = lambda manifest: ""


_PIP = Installer("pip", None, lambda manifest: True, pip.steps)
# The first that fits is used.
INSTALLERS = (
    Installer("uv", "uv", uv.fits, uv.steps, uv.required_version),
    Installer("Poetry", "poetry", poetry.fits, poetry.steps, poetry.required_version),
    Installer("PDM", "pdm", pdm.fits, pdm.steps),
    _PIP,
)
# These make environments of their own, so they are read and not run.
DECLARERS = (tox.read, nox.read, hatch.read)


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


def detect_install(folder: Path, top: Path, files: Collection[str], ci_needs: Needs | None = None) -> Install:
    """How to install the project in `folder`, to which `files` are relative, with what its own CI asks for."""
    manifest = Manifest(folder, top, files)
    ci_needs = ci_needs or Needs()
    nested = _nested_projects(manifest)
    leading = nested[0] if nested and not manifest.is_project else manifest
    tested = ci_needs.pythons or _declared_needs(leading, choose_python(leading)).pythons
    python = choose_python(leading, tested)
    needs = _declared_needs(manifest, python) + ci_needs
    projects = _projects_to_install(manifest, needs, nested, python)
    installers = {project: _installer(project) for project in projects}
    main = next((installer for installer in installers.values() if installer is not _PIP), _PIP)

    steps = _siblings_first(manifest, [project for project in nested if installers[project] is _PIP])
    if main.program != "uv" and any(project_needs.requires_uv() for project_needs in projects.values()):
        steps.append(PipInstall([f"uv{uv.required_version(manifest)}"]).command())
    unread = [f"Python {python} does not meet the project's `{bound}`" for bound in unmet_requirements(leading, python)]
    version = ""
    for project, project_needs in projects.items():
        installer = main if installers[project] is main else _PIP
        for command in installer.steps(project, replace(project_needs, python=python)):
            steps.append(_run_in(project, manifest, command))
        version = version or installer.required_version(project)
        unread += project_needs.unread
        for program, options in project_needs.sync_options.items():
            if options and program != installer.program:
                unread.append(f"The options `{shlex.join(options)}` of {program}, since {installer.name} installs here")
    if django := _django_needs(manifest, needs):
        steps += django.steps("uv" if main.program == "uv" else "pip")
        unread += django.unread
        needs = django + needs
    masked = dict.fromkeys(mask(note) for note in unread)
    return Install(main.name, python, main.program, steps, needs.env, tuple(masked), version)


def _nested_projects(manifest: Manifest) -> list[Manifest]:
    """The projects in subfolders: those with tests, and where this folder is no project, their libraries too."""
    if uv.workspace(manifest):
        return []
    project_files = [path for path in manifest.files if basename(path) in _PROJECT_FILES and "/" in path]
    folders = {dirname(path) for path in project_files if not _NO_PROJECT_PATH.search(path)}
    projects = []
    for folder in sorted(folders):
        if any(folder.startswith(f"{other}/") for other in folders) or f"{folder}/__init__.py" in manifest.files:
            continue
        project = manifest.below(folder)
        if any(_TEST_FILE.search(path) for path in project.files) or (project.is_project and not manifest.is_project):
            projects.append(project)
    return projects


def _declared_needs(manifest: Manifest, python: str) -> Needs:
    try:
        for read in DECLARERS:
            if needs := read(manifest, python):
                return needs
    except MemoError as error:
        return Needs(unread=[str(error).rstrip(".")])
    return Needs()


def _projects_to_install(
    manifest: Manifest, needs: Needs, nested: list[Manifest], python: str
) -> dict[Manifest, Needs]:
    """This project and the nested ones. If there is nothing to install here, also the nearest project above."""
    projects = {manifest: needs}
    for project in nested:
        projects[project] = _declared_needs(project, python)
    if not nested and not _installer(manifest).steps(manifest, needs):
        for parent in manifest.upwards()[1:]:
            if any(name in parent.files for name in _PROJECT_FILES):
                return projects | {parent: Needs()}
    return projects


def _installer(manifest: Manifest) -> Installer:
    return next(installer for installer in INSTALLERS if installer.fits(manifest))


def _siblings_first(manifest: Manifest, nested: list[Manifest]) -> list[str]:
    """A step that installs the projects without their dependencies, or pip would look on the index for a sibling."""
    paths = [_path_to(project, manifest) for project in (manifest, *nested) if pip.is_installable(project)]
    if len(paths) <= 1:
        return []
    return [PipInstall(["--no-deps", *with_flag("--editable", paths)]).command()]


def _run_in(project: Manifest, start: Manifest, command: str) -> str:
    return command if project is start else f"(cd {shlex.quote(_path_to(project, start))} && {command})"


def _path_to(project: Manifest, start: Manifest) -> str:
    return f"./{os.path.relpath(project.folder, start.folder)}"


def _django_needs(manifest: Manifest, needs: Needs) -> Needs | None:
    """What pytest needs to run tests inside Django: a plugin, and the name of the settings.

    None for other projects, including a library that only has an adapter for Django.
    """
    plugin = Needs(installs=[PipInstall(["pytest-django"])])
    # The variable would override what pytest's own settings say.
    if re.search(rf"(?i){DJANGO_SETTINGS}|--ds\b", _pytest_settings(manifest)) or DJANGO_SETTINGS in needs.env:
        return plugin
    for command in needs.commands + re.findall(r".*\b(?:py)?test\b.*", manifest.read("Makefile")):
        settings = _SETTINGS_IN_COMMAND.search(command)
        if settings and re.search(r"(?i)django|manage\.py|runtests|--ds", command):
            return plugin + Needs(env={DJANGO_SETTINGS: settings[1] or settings[2]})
    near_top = [path for path in manifest.files if path.count("/") <= 2 and not _EXAMPLE_PATH.search(path)]
    near_top.sort(key=len)
    conftests = " ".join(manifest.read(path) for path in near_top if basename(path) == "conftest.py")
    if DJANGO_SETTINGS in conftests or "settings.configure(" in conftests:
        return None  # It sets Django up itself, and the plugin would bar it from the database.
    for name, path in product(_DJANGO_SCRIPTS, near_top):
        if basename(path) == name and (script_needs := _django_script_needs(manifest, path)):
            return plugin + script_needs
    for path in near_top:
        if re.fullmatch(r"(\w+/)?tests?/(\w+/)?(test_)?settings\.py", path) and "INSTALLED_APPS" in manifest.read(path):
            return plugin + Needs(env={DJANGO_SETTINGS: path.removesuffix(".py").replace("/", ".")})
    return None


def _pytest_settings(manifest: Manifest) -> str:
    texts = [manifest.read(name) for name in _PYTEST_FILES]
    texts.append(str(manifest.tool("pytest")))
    for name in ("tox.ini", "setup.cfg"):
        texts += _PYTEST_SECTION.findall(manifest.read(name))
    return " ".join(texts)


def _django_script_needs(manifest: Manifest, path: str) -> Needs | None:
    """The variables that lead to the settings which a script such as manage.py names."""
    script = manifest.read(path)
    if settings := _SETTINGS_IN_SCRIPT.search(script):
        env = {DJANGO_SETTINGS: settings[1]}
        package = manifest.folder / dirname(path) / settings[1].partition(".")[0]
        if dirname(path) and (package.is_dir() or package.with_suffix(".py").is_file()):
            env["PYTHONPATH"] = dirname(path)
        return Needs(env=env)
    if "django" in script and ".configure(" in script:
        remedy = f"Put them in a module, and name it as {DJANGO_SETTINGS} under evaluation.env"
        return Needs(unread=[f"{path}: Django's settings, which only that script sets. {remedy}"])
    return None
