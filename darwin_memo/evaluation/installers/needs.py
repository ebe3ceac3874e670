"""What the tests need beyond the project itself, and the arguments of the install commands that ask for it."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

ALL = "*"
# Stands for the project among the arguments of an install whose options are meant for it.
PROJECT = "{project}"
# Stands for a word that is only worked out when the project's script runs.
UNKNOWN = "{unknown}"
UNSTABLE = re.compile(
    r"main|master|dev\b|head\b|tip\b|nightly|latest|\bpre|\drc|\d[ab]\d|beta|\bmin|lowest|oldest|pypy"
)
_INSTALL_COMMANDS = {"pip": "python -m pip install", "uv": "uv pip install"}
# These steer an installer, coverage or colours, which the evaluation does for itself.
_IGNORED_VARIABLE = re.compile(
    r"(PIP|UV|POETRY|PDM|HATCH|TOX|NOX|COVERAGE|COV|COVERALLS|CODECOV|PYTEST|GITHUB|RUNNER|VIRTUALENV)_(?!.*INDEX).*"
    r"|PYTHON(?!PATH$|HASHSEED$|UTF8$|IOENCODING$).*|.*COLORS?|TOXENV|PATH|HOME|VIRTUAL_ENV"
)
# These change what is installed. Set for the whole job, they would also hold for the install of darwin-memo.
_INSTALLER_VARIABLE = re.compile(
    r"(PIP|UV)_.*(CONSTRAINT|OVERRIDE|FIND_LINKS|PRE|PRERELEASE|BINARY|ISOLATION|RESOLUTION|NEWER|BACKEND|_HOST)"
)
_LONG_NAMES = {
    "-r": "--requirement",
    "--requirements": "--requirement",
    "-c": "--constraint",
    "--constraints": "--constraint",
    "-e": "--editable",
}
# Options that are known to take no value.
_SWITCH = re.compile(
    r"-[UIqv]+|--(upgrade|quiet|verbose|pre|user|system|exact|force-reinstall|ignore-installed|require-hashes)"
    r"|--(break-system-packages|disable-pip-version-check|dry-run|all-[\w-]+)"
    r"|--no-(?!binary$|extra$|group$|.*-package$)[\w-]+"
)


class Argument(NamedTuple):
    """An option with the word that may be its value, or a word alone. `words` are as they were written."""

    option: str
    value: str
    words: list[str]

    @property
    def is_unknown(self) -> bool:
        return UNKNOWN in " ".join(self.words)


class PipInstall(NamedTuple):
    """One install command. `program` is "pip" or "uv" if the arguments hold options that only that one may know."""

    arguments: list[str]
    program: str = ""

    def command(self, default: str = "pip", project: Sequence[str] = ()) -> str:
        """`project` takes the place of `PROJECT`. Where there is none, pip does, which is installed already."""
        words: list[str] = []
        for word in self.arguments:
            if word == PROJECT:
                words += project or ["pip"]
            else:
                words.append(word)
        return f"{_INSTALL_COMMANDS[self.program or default]} {shlex.join(words)}"


class Needs(Struct, kw_only=True):
    """What is to be installed and set for the tests.

    `extras` and `groups` may hold `ALL`. `sync_options` are for uv, poetry or pdm, by that name. `pythons` are the
    versions that the tests are run on, and `python` the one that was chosen. `unread` says what was not understood.
    """

    installs: list[PipInstall] = []
    extras: list[str] = []
    groups: list[str] = []
    without_extras: list[str] = []
    without_groups: list[str] = []
    sync_options: dict[str, list[str]] = {}
    env: dict[str, str] = {}
    commands: list[str] = []
    pythons: list[str] = []
    python: str = ""
    unread: list[str] = []

    def __add__(self, other: "Needs") -> "Needs":
        """The needs of both. Where they disagree, the left one wins."""
        new_installs = [install for install in other.installs if install not in self.installs]
        return Needs(
            installs=self.installs + new_installs,
            extras=self.extras + other.extras,
            groups=self.groups + other.groups,
            without_extras=self.without_extras + other.without_extras,
            without_groups=self.without_groups + other.without_groups,
            sync_options=other.sync_options | self.sync_options,
            env=other.env | self.env,
            commands=self.commands + other.commands,
            pythons=self.pythons or other.pythons,
            unread=self.unread + other.unread,
        )

    def add_env(self, variables: Mapping[str, str], source: str) -> None:
        for name, value in variables.items():
            if _INSTALLER_VARIABLE.fullmatch(name):
                self.unread.append(f"{source}: the variable {name}, which is for the install step alone")
            elif _IGNORED_VARIABLE.fullmatch(name) or not re.fullmatch(r"[A-Za-z_]\w*", name):
                continue
            elif re.search(r"\{[\w\[{]|\$\{?[A-Za-z_(]", value):
                self.unread.append(f"{source}: the variable {name}, whose value is worked out when it runs")
            else:
                self.env[name] = value

    def chosen_extras(self, declared: Mapping[str, Any]) -> list[str]:
        """Of the declared extras, those that were asked for and those that seem to be for the tests."""
        wanted = wanted_names(self.extras + _for_tests(declared), declared)
        refused = _refused(self.without_extras, self.extras, declared)
        return [name for name in wanted if name not in refused]

    def chosen_groups(self, declared: Mapping[str, Any], fallback: Sequence[str] = ()) -> list[str]:
        """As `chosen_extras`. The `fallback` groups stand in if none seems to be for the tests."""
        for_tests = _for_tests(declared) or [name for name in fallback if name in declared]
        wanted = wanted_names(self.groups + for_tests, declared)
        return [name for name in wanted if name not in self.refused_groups(declared)]

    def refused_groups(self, declared: Mapping[str, Any]) -> list[str]:
        """The groups to leave out, even if the tool would install them unasked."""
        return _refused(self.without_groups, self.groups, declared)

    def requires_uv(self) -> bool:
        return any(install.program == "uv" for install in self.installs)

    def steps(self, default: str = "pip") -> list[str]:
        """The installs, to follow a step that has installed the project."""
        return [install.command(default, ["--editable", "."]) for install in self.installs]


def _for_tests(declared: Mapping[str, Any]) -> list[str]:
    """The extras or groups that the tests need: one named for them, and the smallest that holds pytest."""
    chosen = [name for name in ("test", "tests", "testing") if name in declared][:1]
    with_pytest = [name for name in declared if "pytest" in str(declared[name])]
    if with_pytest and set(chosen).isdisjoint(with_pytest):
        chosen.append(min(with_pytest, key=lambda name: len(str(declared[name]))))
    return chosen


def _refused(without: list[str], asked: list[str], declared: Iterable[str]) -> list[str]:
    """The declared names to leave out. What one command leaves out is still installed if another names it."""
    named = wanted_names(set(asked) - {ALL}, declared)
    return [name for name in wanted_names(without, declared) if name not in named]


def wanted_names(wanted: Iterable[str], declared: Iterable[str]) -> list[str]:
    """The declared names that are wanted. Asking a tool for any other would stop it."""
    keys = {_normalised(name) for name in wanted}
    return [name for name in dict.fromkeys(declared) if ALL in keys or _normalised(name) in keys]


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def read_arguments(words: Iterable[str]) -> list[Argument]:
    """Group the words of an install command, so that an option and its value are kept or left out together.

    An option that is not known here keeps the word after it, and the installer decides whether that is its value.
    """
    remaining = []
    for word in words:
        if cluster := re.fullmatch(r"(-[UIqv]+)([rce].*)", word):  # `-Ur` is `-U -r`.
            remaining += [cluster[1], f"-{cluster[2]}"]
        else:
            remaining.append(word)
    arguments = []
    while remaining:
        word = remaining.pop(0)
        if not word.startswith("-"):
            arguments.append(Argument("", word, [word]))
        elif joined := re.fullmatch(r"(--[\w-]+)=(.*)|(-[rceGEpt])[=\s]*(\S.*)", word, re.DOTALL):
            option = joined[1] or joined[3]
            value = joined[2] or joined[4] or ""
            arguments.append(Argument(_LONG_NAMES.get(option, option), value, [word]))
        elif _SWITCH.fullmatch(word) or not remaining or remaining[0].startswith("-"):
            arguments.append(Argument(word, "", [word]))
        else:
            value = remaining.pop(0)
            arguments.append(Argument(_LONG_NAMES.get(word, word), value, [word, value]))
    return arguments


def with_flag(flag: str, names: Iterable[str]) -> list[str]:
    """The names, with `flag` before every one."""
    words = []
    for name in names:
        words += [flag, name]
    return words
