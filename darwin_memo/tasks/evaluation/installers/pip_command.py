"""Reads a project's own `pip install` or `uv pip install`. Its options are carried over as they stand."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from darwin_memo.tasks.evaluation.installers.manifest import Manifest
from darwin_memo.tasks.evaluation.installers.needs import ALL, PROJECT, Needs, PipInstall, among
from darwin_memo.tasks.evaluation.installers.options import UNKNOWN, Argument, read_arguments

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
