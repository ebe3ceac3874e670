"""pip: the project, its extras and groups, and its requirements files."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from darwin_memo.evaluation.installers.manifest import Manifest, strings, table
from darwin_memo.evaluation.installers.needs import (
    ALL,
    PROJECT,
    UNKNOWN,
    Argument,
    Needs,
    PipInstall,
    among,
    flagged,
    read_arguments,
)

# JOINED pip:
# pip: the project, its extras and groups, and its requirements files.

_REQUIREMENTS = re.compile(r"(requirements/|tests?/|ci/)?[^/]*requirements[^/]*\.txt|requirements/[^/]+\.txt")
_BASES = ("requirements.txt", "requirements/base.txt", "requirements/common.txt", "requirements/requirements.txt")
_FOR_TESTS = ("test", "dev", "local", "ci")
_NOT_CODE = re.compile(r"tests?|docs?|examples?|scripts|tools|bin|ci|build|dist|benchmarks?|setup|conftest|noxfile")


def fits(manifest: Manifest) -> bool:
    return True


def steps(manifest: Manifest, needs: Needs) -> list[str]:
    extras = needs.chosen_extras(manifest.extras)
    groups = needs.chosen_groups(manifest.groups, otherwise="dev")
    if is_installable(manifest):
        # setup.py may compute extras that cannot be read here, and pip only warns of an unknown one.
        extras += [name for name in needs.extras if "setup.py" in manifest.files and name not in (*extras, "*")]
        own = ["--editable", f".[{','.join(extras)}]" if extras else "."]
    else:
        own = strings(table(manifest.pyproject, "project").get("dependencies"))
        own += [each for name in extras for each in strings(manifest.extras[name])]
    if needs.python in ("3.7", "3.8"):  # Their last pip has no --group.
        own, groups = [*own, *_members(manifest, groups)], []
    own += flagged("--group", groups)
    installs = [PipInstall(["--upgrade", "pip"])] if groups else []
    # Apart from the project: pip refuses a file with hashes beside an editable install.
    if not any("--requirement" in install.arguments for install in needs.installs):
        installs += [PipInstall(["--requirement", name]) for name in _requirement_files(manifest)]
    installs += needs.installs
    if own and not any(map(_installs_project, installs)):
        installs.append(PipInstall([PROJECT]))
    return [install.command("pip", own) for install in installs]


def _installs_project(install: PipInstall) -> bool:
    return PROJECT in install.arguments and "--no-deps" not in install.arguments


def _members(manifest: Manifest, groups: list[str]) -> list[str]:
    names, members = list(groups), []
    for name in names:
        entries = manifest.groups[name] if isinstance(manifest.groups[name], list) else []
        members += [each for each in entries if isinstance(each, str)]
        included = [str(each.get("include-group")) for each in entries if isinstance(each, dict)]
        names += [each for each in among(included, manifest.groups) if each not in names]
    return list(dict.fromkeys(members))


def is_installable(manifest: Manifest) -> bool:
    """An application often is not.

    setuptools, the default backend, refuses to choose among several top-level folders, and Hatchling needs a package
    that is named like the project.
    """
    if not manifest.is_project:
        return False
    backend = str(table(manifest.pyproject, "build-system").get("build-backend", "setuptools"))
    if "hatchling" in backend and "build" not in manifest.tool("hatch") and "hatch.toml" not in manifest.files:
        name = re.sub(r"[^\w.]+", "_", str(table(manifest.pyproject, "project").get("name")))
        package = re.compile(rf"([^/]+/)?{re.escape(name)}/__init__\.py|{re.escape(name)}\.py", re.IGNORECASE)
        return any(map(package.fullmatch, manifest.files))
    if "setuptools" not in backend or manifest.tool("setuptools") or {"setup.py", "setup.cfg"} & {*manifest.files}:
        return True
    folders = {path.partition("/")[0] for path in manifest.files if "/" in path}
    modules = {path.removesuffix(".py") for path in manifest.files if "/" not in path and path.endswith(".py")}
    found = [[n for n in names if n.isidentifier() and not _NOT_CODE.fullmatch(n)] for names in (folders, modules)]
    return "src" in folders or len(found[0] or found[1]) <= 1


def _requirement_files(manifest: Manifest) -> list[str]:
    listed = sorted(name for name in manifest.files if _REQUIREMENTS.fullmatch(name))
    ranked = [name for word in _FOR_TESTS for name in listed if re.search(rf"(?<![a-z]){word}", name)]
    with_pytest = [name for name in (*ranked, *listed) if "pytest" in manifest.read(name).lower()]
    return list(dict.fromkeys([name for name in _BASES if name in listed][:1] + (with_pytest or ranked)[:1]))


# JOINED pip_command:
# Reads a project's own `pip install` or `uv pip install`. Its options are carried over as they stand.

# These run or publish the tests, which the evaluation does for itself.
_DRIVERS = re.compile(
    r"(pip|pipx|wheel|uv|poetry|pdm|hatch|nox|tox(-[\w-]+)?|virtualenv|twine|codecov|coveralls)(?![\w.-])", re.I
)
_LOCAL = re.compile(r"(\.[^\[]*|[\w.*-]+/[^\[:;]*|[\w.*-]+\.whl)(\[.*\])?")
_NAMED = re.compile(r"([\w.-]+)\s*(\[.*\])?\s*([=<>~!].*)?")
# The evaluation has one environment of its own, in which the project is editable and nothing is removed.
_DECIDED = ("--user", "--system", "--break-system-packages", "--python", "-p", "--exact", "--no-editable")
_ELSEWHERE = ("--target", "-t", "--prefix", "--root", "--dry-run")
# pip and uv both know these, and they do not change how the project is built.
_PLAIN = re.compile(r"-[Uqv]+|--(upgrade|quiet|verbose|force-reinstall|no-cache-dir|no-deps)")
_INDEXES = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")


def add_pip(
    needs: Needs, words: Iterable[str], manifest: Manifest, source: str, cwd: Path | None = None, program: str = ""
) -> None:
    """Add the arguments of an install that runs in `cwd`. `program` is "pip" or "uv", if it matters whose they are."""
    words = list(words)
    arguments = read_arguments(words)
    if any(argument.option in _ELSEWHERE for argument in arguments):
        needs.unread.append(f"{source}: the install of `{shlex.join(words)}`, which is not into the environment")
        return
    command = _Command(needs, manifest, source, cwd or manifest.folder)
    for argument in arguments:
        command.take(argument)
    command.finish(program)


class _Command:
    """Collects the words to keep, in their order, so that no word comes to follow another option than it did."""

    def __init__(self, needs: Needs, manifest: Manifest, source: str, cwd: Path) -> None:
        self._needs = needs
        self._manifest = manifest
        self._source = source
        self._cwd = cwd
        self._kept: list[str] = []
        self._options: list[Argument] = []
        self._has_packages = False
        self._has_project = False
        self._left_packages_out = False

    def take(self, argument: Argument) -> None:
        option, value = argument.option, argument.value
        if UNKNOWN in " ".join(argument.words):
            self._left_packages_out = True
        elif option in ("", "--editable"):
            self._take_package(argument)
        elif option in ("--requirement", "--constraint"):
            self._take_file(argument)
        elif option == "--group":
            self._needs.groups.append(value.removeprefix("pyproject.toml:"))
            self._has_project = True
        elif option in ("--extra", "--all-extras"):
            self._needs.extras.append(value or ALL)
        elif option not in _DECIDED:
            self._take_option(argument)

    def finish(self, program: str) -> None:
        special = [argument for argument in self._options if not _PLAIN.fullmatch(argument.option)]
        only_options = not (self._has_packages or self._left_packages_out or any(map(_may_hold_package, special)))
        # Options with nothing to install, as a lone `-c` among tox's dependencies, are meant for the project.
        if special and (self._has_project or only_options):
            self._kept.append(PROJECT)
        elif not self._has_packages:
            if not any(map(_may_hold_package, special)):
                return
            if self._left_packages_out:
                self._kept.append("pip")  # Installed already. Without any package, the command would fail.
        self._needs.installs.append(PipInstall(self._kept, program if special else ""))

    def _take_option(self, argument: Argument) -> None:
        words = argument.words
        if re.fullmatch(r"\.\[.*\]", argument.value):  # No option has such a value.
            self._take_package(Argument("", argument.value, [argument.value]))
            argument, words = Argument(argument.option, "", words[:1]), words[:1]
        elif argument.value and self._cwd != self._manifest.folder and os.path.exists(self._cwd / argument.value):
            words = [*words[:-1], f"{words[-1].removesuffix(argument.value)}./{self._placed(argument.value)}"]
        self._options.append(argument)
        self._kept += words

    def _take_file(self, argument: Argument) -> None:
        is_address = "://" in argument.value
        path = argument.value if is_address else self._placed(argument.value)
        if path == "pyproject.toml":
            self._has_project = True
        elif not (is_address or os.path.isfile(self._manifest.folder / path)):
            self._leave_out(f"the file {path}, which is not in the repository")
        else:
            self._kept += [argument.option, path]
            if argument.option == "--constraint":
                self._options.append(Argument(argument.option, "", []))
            else:
                self._has_packages = True

    def _take_package(self, argument: Argument) -> None:
        word = argument.value
        local, named = _LOCAL.fullmatch(word), _NAMED.fullmatch(word)
        if local:
            self._take_path(local[1], local[2] or "")
        elif argument.option and os.path.isdir(self._cwd / word.partition("[")[0]):
            name, bracket, extras = word.partition("[")
            self._take_path(name, bracket + extras)
        elif named and among([named[1]], [self._manifest.name]):
            self._take_own_build(named[2] or "")
        elif not word or _DRIVERS.match(word):
            self._left_packages_out = True
        else:
            self._kept += argument.words
            self._has_packages = True

    def _take_path(self, written: str, extras: str) -> None:
        path = self._placed(written)
        if path == ".":
            self._needs.extras += re.findall(r"[\w.-]+", extras)
            self._has_project = True
        elif os.path.isdir(self._manifest.folder / path):
            self._kept += ["--editable", f"./{path}{extras}"]
            self._has_packages = True
        elif path in self._manifest.files:
            self._kept.append(f"./{path}{extras}")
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

    def _placed(self, path: str) -> str:
        return os.path.relpath(self._cwd / path, self._manifest.folder)


def _may_hold_package(argument: Argument) -> bool:
    """The word after the option is a package if the option takes no value, and only the installer knows that."""
    return len(argument.words) > 1 and argument.option not in _INDEXES and not argument.value.isdigit()


# JOINED sync_command:
# Reads a project's own `uv sync`, `uv run`, `poetry install` or `pdm install`.

_SYNC = re.compile(r"uv sync|poetry (install|sync)|pdm (install|sync)")
# Our command settles these: all of the project, editable and with its development groups, goes into one environment.
# Nothing is removed from it, and a side whose lock file is behind is still installed.
_DECIDED_SYNC_COMMAND = re.compile(
    r"-[pPCdqv]|-vv+|--(python|active|isolated|venv|project|directory|package|all-packages|script|dry-run|check)"
    r"|--(locked|frozen|frozen-lockfile|no-lock|no-sync|exact|inexact|sync|clean|only-keep|remove-untracked)"
    r"|--(dev|no-dev|only-dev|prod|production|no-default|no-default-groups|quiet|verbose)"
    r"|--(no-editable|no-root|only-root|no-self|no-directory|no-install-(project|workspace|local))"
)
_PROGRAMS = re.compile(r"--|-m|python[\d.]*|py\.?test|coverage|tox|nox|make|just|poe|invoke|task|\S+\.(py|sh)")


def add_sync(needs: Needs, words: Sequence[str], manifest: Manifest) -> None:
    """Add the extras and groups that the command selects, and its other options as they stand."""
    if not _SYNC.fullmatch(" ".join(words[:2])):
        return
    options = []
    for argument in read_arguments(words[2:]):
        is_known = UNKNOWN not in " ".join(argument.words)
        if is_known and argument.option and not _select(needs, argument, manifest):
            options += argument.words
    needs.sync_options[words[0]] = options


def add_uv_run(needs: Needs, words: Sequence[str], manifest: Manifest, source: str, cwd: Path | None = None) -> None:
    """Add what `uv run` installs before it starts its program."""
    own: list[str] = []
    for word in words[2:]:
        if _PROGRAMS.fullmatch(word) and own[-1:] not in (["--with"], ["--group"], ["--extra"], ["--python"]):
            break
        own.append(word)
    packages, left = [], []
    for argument in read_arguments(own):
        if "$" in argument.value and not _DECIDED_SYNC_COMMAND.fullmatch(argument.option):
            left += argument.words
        elif argument.option == "--with":
            packages += re.split(r",\s*(?=[A-Za-z])(?![^\[]*\])", argument.value)
        elif argument.option == "--with-requirements":
            packages += ["--requirement", argument.value]
        elif argument.option == "--with-editable":
            packages += ["--editable", argument.value]
        elif argument.option and not _select(needs, argument, manifest):
            left += argument.words
    add_pip(needs, packages, manifest, source, cwd)
    if left:
        needs.unread.append(f"{source}: `{shlex.join(left)}`, given to `uv run`")


def _select(needs: Needs, argument: Argument, manifest: Manifest) -> bool:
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
        return bool(_DECIDED_SYNC_COMMAND.fullmatch(option))
    return True
