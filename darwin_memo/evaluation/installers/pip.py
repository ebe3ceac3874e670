"""pip, which installs any project that no other tool does, and the readers of a project's own install commands.

Those are `pip install`, `uv sync`, `uv run` and their like. Their options are carried over as they stand.
"""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from darwin_memo.evaluation.installers.manifest import Manifest, as_list, strings, table
from darwin_memo.evaluation.installers.needs import (
    ALL,
    PROJECT,
    Argument,
    Needs,
    PipInstall,
    read_arguments,
    wanted_names,
    with_flag,
)

_REQUIREMENTS_FILE = re.compile(r"(requirements/|tests?/|ci/)?[^/]*requirements[^/]*\.txt|requirements/[^/]+\.txt")
_BASE_FILES = ("requirements.txt", "requirements/base.txt", "requirements/common.txt", "requirements/requirements.txt")
_TEST_FILE_WORDS = ("test", "dev", "local", "ci")
_NOT_CODE = re.compile(r"tests?|docs?|examples?|scripts|tools|bin|ci|build|dist|benchmarks?|setup|conftest|noxfile")
# These run or publish the tests, which the evaluation does for itself.
_TEST_DRIVER = re.compile(
    r"(pip|pipx|wheel|uv|poetry|pdm|hatch|nox|tox(-[\w-]+)?|virtualenv|twine|codecov|coveralls)(?![\w.-])", re.I
)
_LOCAL_PACKAGE = re.compile(r"(\.[^\[]*|[\w.*-]+/[^\[:;]*|[\w.*-]+\.whl)(\[.*\])?")
_NAMED_PACKAGE = re.compile(r"([\w.-]+)\s*(\[.*\])?\s*([=<>~!].*)?")
# The evaluation has one environment of its own, in which the project is editable and nothing is removed.
_DROPPED_PIP_OPTIONS = ("--user", "--system", "--break-system-packages", "--python", "-p", "--exact", "--no-editable")
_OTHER_TARGET_OPTIONS = ("--target", "-t", "--prefix", "--root", "--dry-run")
# pip and uv both know these, and they do not change how the project is built.
_PLAIN_OPTION = re.compile(r"-[Uqv]+|--(upgrade|quiet|verbose|force-reinstall|no-cache-dir|no-deps)")
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")
_SYNC_COMMAND = re.compile(r"uv sync|poetry (install|sync)|pdm (install|sync)")
# Our command settles these: all of the project, editable and with its development groups, goes into one environment.
# Nothing is removed from it, and a side whose lock file is behind is still installed.
_DROPPED_SYNC_OPTION = re.compile(
    r"-[pPCdqv]|-vv+|--(python|active|isolated|venv|project|directory|package|all-packages|script|dry-run|check)"
    r"|--(locked|frozen|frozen-lockfile|no-lock|no-sync|exact|inexact|sync|clean|only-keep|remove-untracked)"
    r"|--(dev|no-dev|only-dev|prod|production|no-default|no-default-groups|quiet|verbose)"
    r"|--(no-editable|no-root|only-root|no-self|no-directory|no-install-(project|workspace|local))"
)
# The word at which the options of `uv run` end.
_PROGRAM = re.compile(r"--|-m|python[\d.]*|py\.?test|coverage|tox|nox|make|just|poe|invoke|task|\S+\.(py|sh)")


def steps(manifest: Manifest, needs: Needs) -> list[str]:
    project = _project_arguments(manifest, needs)
    groups = needs.chosen_groups(manifest.groups, fallback=["dev"])
    installs = []
    if needs.python in ("3.7", "3.8"):  # Their last pip has no --group.
        project += _group_members(manifest, groups)
    elif groups:
        project += with_flag("--group", groups)
        installs.append(PipInstall(["--upgrade", "pip"]))
    # Apart from the project: pip refuses a file with hashes beside an editable install.
    if not any("--requirement" in install.arguments for install in needs.installs):
        for name in _requirement_files(manifest):
            installs.append(PipInstall(["--requirement", name]))
    installs += needs.installs
    has_project = any(PROJECT in install.arguments and "--no-deps" not in install.arguments for install in installs)
    if project and not has_project:
        installs.append(PipInstall([PROJECT]))
    return [install.command("pip", project) for install in installs]


def _project_arguments(manifest: Manifest, needs: Needs) -> list[str]:
    """The arguments that install the project with its extras or, if it cannot be installed, what it depends on."""
    extras = needs.chosen_extras(manifest.extras)
    if not is_installable(manifest):
        dependencies = strings(table(manifest.pyproject, "project").get("dependencies"))
        for name in extras:
            dependencies += strings(manifest.extras[name])
        return dependencies
    if "setup.py" in manifest.files:
        # setup.py may compute extras that cannot be read here, and pip only warns of an unknown one.
        extras += [name for name in needs.extras if name not in extras and name != ALL]
    return ["--editable", f".[{','.join(extras)}]" if extras else "."]


def is_installable(manifest: Manifest) -> bool:
    """Whether pip can build the project. For an application it often cannot.

    setuptools, the default backend, refuses to choose among several top-level folders, and Hatchling needs a package
    that is named like the project.
    """
    if not manifest.is_project:
        return False
    backend = str(table(manifest.pyproject, "build-system").get("build-backend", "setuptools"))
    if "hatchling" in backend and "build" not in manifest.tool("hatch") and "hatch.toml" not in manifest.files:
        name = re.sub(r"[^\w.]+", "_", str(table(manifest.pyproject, "project").get("name")))
        package = re.compile(rf"([^/]+/)?{re.escape(name)}/__init__\.py|{re.escape(name)}\.py", re.IGNORECASE)
        return any(package.fullmatch(path) for path in manifest.files)
    is_configured = manifest.tool("setuptools") or "setup.py" in manifest.files or "setup.cfg" in manifest.files
    if "setuptools" not in backend or is_configured:
        return True
    folders = {path.partition("/")[0] for path in manifest.files if "/" in path}
    modules = {path.removesuffix(".py") for path in manifest.files if "/" not in path and path.endswith(".py")}
    return "src" in folders or len(_code_names(folders) or _code_names(modules)) <= 1


def _code_names(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.isidentifier() and not _NOT_CODE.fullmatch(name)]


def _group_members(manifest: Manifest, groups: list[str]) -> list[str]:
    """The requirements in these groups, and in the groups that they include."""
    names = list(groups)
    members = []
    for name in names:  # The list grows on the way.
        entries = as_list(manifest.groups[name])
        members += strings(entries)
        included = [str(entry.get("include-group")) for entry in entries if isinstance(entry, dict)]
        names += [group for group in wanted_names(included, manifest.groups) if group not in names]
    return list(dict.fromkeys(members))


def _requirement_files(manifest: Manifest) -> list[str]:
    """The project's main requirements file, and the one that seems most to be for the tests."""
    listed = sorted(name for name in manifest.files if _REQUIREMENTS_FILE.fullmatch(name))
    bases = [name for name in _BASE_FILES if name in listed]
    named_for_tests = []
    for word in _TEST_FILE_WORDS:
        named_for_tests += [name for name in listed if re.search(rf"(?<![a-z]){word}", name)]
    with_pytest = [name for name in named_for_tests + listed if "pytest" in manifest.read(name).lower()]
    for_tests = with_pytest or named_for_tests
    return list(dict.fromkeys(bases[:1] + for_tests[:1]))


def add_pip(
    needs: Needs, words: list[str], manifest: Manifest, source: str, cwd: Path | None = None, program: str = ""
) -> None:
    """Add the arguments of an install that runs in `cwd`. `program` is "pip" or "uv", if it matters whose they are."""
    arguments = read_arguments(words)
    if any(argument.option in _OTHER_TARGET_OPTIONS for argument in arguments):
        needs.unread.append(f"{source}: the install of `{shlex.join(words)}`, which is not into the environment")
        return
    command = _PipCommand(needs, manifest, source, cwd or manifest.folder)
    for argument in arguments:
        command.take(argument)
    command.finish(program)


class _PipCommand:
    """Collects the words to keep, in their order, so that no word comes to follow another option than it did."""

    def __init__(self, needs: Needs, manifest: Manifest, source: str, cwd: Path) -> None:
        self._needs = needs
        self._manifest = manifest
        self._source = source
        self._cwd = cwd
        self._words: list[str] = []
        self._options: list[Argument] = []
        self._has_packages = False
        self._has_project = False
        self._left_packages_out = False

    def take(self, argument: Argument) -> None:
        if argument.is_unknown:
            self._left_packages_out = True
        elif argument.option in ("", "--editable"):
            self._take_package(argument)
        elif argument.option in ("--requirement", "--constraint"):
            self._take_file(argument)
        elif argument.option == "--group":
            self._needs.groups.append(argument.value.removeprefix("pyproject.toml:"))
            self._has_project = True
        elif argument.option in ("--extra", "--all-extras"):
            self._needs.extras.append(argument.value or ALL)
        elif argument.option not in _DROPPED_PIP_OPTIONS:
            self._take_option(argument)

    def finish(self, program: str) -> None:
        """Add the command to the needs, unless nothing is left for it to install."""
        special = [argument for argument in self._options if not _PLAIN_OPTION.fullmatch(argument.option)]
        may_have_package = any(_may_hold_package(argument) for argument in special)
        only_options = not (self._has_packages or self._left_packages_out or may_have_package)
        # Options with nothing to install, as a lone `-c` among tox's dependencies, are meant for the project.
        if special and (self._has_project or only_options):
            self._words.append(PROJECT)
        elif not self._has_packages:
            if not may_have_package:
                return
            if self._left_packages_out:
                self._words.append("pip")  # Installed already. Without any package, the command would fail.
        self._needs.installs.append(PipInstall(self._words, program if special else ""))

    def _take_option(self, argument: Argument) -> None:
        words = argument.words
        if re.fullmatch(r"\.\[.*\]", argument.value):  # No option has such a value.
            self._take_package(Argument("", argument.value, [argument.value]))
            words = words[:1]
            argument = Argument(argument.option, "", words)
        elif argument.value and self._cwd != self._manifest.folder and os.path.exists(self._cwd / argument.value):
            words = [*words[:-1], f"{words[-1].removesuffix(argument.value)}./{self._from_project(argument.value)}"]
        self._options.append(argument)
        self._words += words

    def _take_file(self, argument: Argument) -> None:
        is_address = "://" in argument.value
        path = argument.value if is_address else self._from_project(argument.value)
        if path == "pyproject.toml":
            self._has_project = True
        elif not (is_address or os.path.isfile(self._manifest.folder / path)):
            self._leave_out(f"the file {path}, which is not in the repository")
        else:
            self._words += [argument.option, path]
            if argument.option == "--constraint":
                self._options.append(Argument(argument.option, "", []))
            else:
                self._has_packages = True

    def _take_package(self, argument: Argument) -> None:
        word = argument.value
        folder, bracket, extras = word.partition("[")
        named = _NAMED_PACKAGE.fullmatch(word)
        if local := _LOCAL_PACKAGE.fullmatch(word):
            self._take_path(local[1], local[2] or "")
        elif argument.option and os.path.isdir(self._cwd / folder):
            self._take_path(folder, bracket + extras)
        elif named and wanted_names([named[1]], [self._manifest.name]):
            self._take_own_build(named[2] or "")
        elif not word or _TEST_DRIVER.match(word):
            self._left_packages_out = True
        else:
            self._words += argument.words
            self._has_packages = True

    def _take_path(self, written: str, extras: str) -> None:
        path = self._from_project(written)
        if path == ".":
            self._needs.extras += re.findall(r"[\w.-]+", extras)
            self._has_project = True
        elif os.path.isdir(self._manifest.folder / path):
            self._words += ["--editable", f"./{path}{extras}"]
            self._has_packages = True
        elif path in self._manifest.files:
            self._words.append(f"./{path}{extras}")
            self._has_packages = True
        elif written.endswith((".whl", ".tar.gz", "*")):
            self._take_own_build(extras)
        else:
            self._leave_out(f"the package in {path}, which is not in the repository")

    def _take_own_build(self, extras: str) -> None:
        """A wheel of the project, or the project by its name. The editable install takes its place."""
        self._needs.extras += re.findall(r"[\w.-]+", extras)
        self._left_packages_out = True

    def _leave_out(self, what: str) -> None:
        self._needs.unread.append(f"{self._source}: {what}")
        self._left_packages_out = True

    def _from_project(self, path: str) -> str:
        return os.path.relpath(self._cwd / path, self._manifest.folder)


def _may_hold_package(argument: Argument) -> bool:
    """The word after the option is a package if the option takes no value, and only the installer knows that."""
    return len(argument.words) > 1 and argument.option not in _INDEX_OPTIONS and not argument.value.isdigit()


def add_sync(needs: Needs, words: Sequence[str], manifest: Manifest) -> None:
    """Add the extras and groups that the command selects, and its other options as they stand."""
    if not _SYNC_COMMAND.fullmatch(" ".join(words[:2])):
        return
    options = []
    for argument in read_arguments(words[2:]):
        if argument.option and not argument.is_unknown and not _take_selection(needs, argument, manifest):
            options += argument.words
    needs.sync_options[words[0]] = options


def add_uv_run(needs: Needs, words: Sequence[str], manifest: Manifest, source: str, cwd: Path | None = None) -> None:
    """Add what `uv run` installs before it starts its program."""
    options = []
    for previous, word in pairwise(words[1:]):
        if _PROGRAM.fullmatch(word) and previous not in ("--with", "--group", "--extra", "--python"):
            break
        options.append(word)
    packages = []
    unread = []
    for argument in read_arguments(options):
        if "$" in argument.value and not _DROPPED_SYNC_OPTION.fullmatch(argument.option):
            unread += argument.words
        elif argument.option == "--with":
            packages += re.split(r",\s*(?=[A-Za-z])(?![^\[]*\])", argument.value)
        elif argument.option == "--with-requirements":
            packages += ["--requirement", argument.value]
        elif argument.option == "--with-editable":
            packages += ["--editable", argument.value]
        elif argument.option and not _take_selection(needs, argument, manifest):
            unread += argument.words
    add_pip(needs, packages, manifest, source, cwd)
    if unread:
        needs.unread.append(f"{source}: `{shlex.join(unread)}`, given to `uv run`")


def _take_selection(needs: Needs, argument: Argument, manifest: Manifest) -> bool:
    """Take an option that says what to install. False if it is about something else."""
    option = argument.option
    names = re.findall(r"[\w.*-]+", argument.value.replace(":all", ALL))
    if option == "--all-extras":
        needs.extras.append(ALL)
    elif option == "--all-groups":
        needs.groups.append(ALL)
    elif option in ("--extra", "--extras", "-E"):
        needs.extras += names
    elif option in ("--group", "--only-group", "--with", "--only", "-G", "-dG"):
        needs.groups += names
        # PDM selects extras with the same flag.
        only_extras = manifest.extras.keys() - manifest.groups
        needs.extras += [name for name in names if option == "-G" or name in only_extras]
    elif option == "--no-extra":
        needs.without_extras += names
    elif option == "--no-group":
        needs.without_groups += names
    elif option == "--without":
        needs.without_groups += names
        needs.without_extras += [name for name in names if name not in manifest.groups]
    else:
        return bool(_DROPPED_SYNC_OPTION.fullmatch(option))
    return True
