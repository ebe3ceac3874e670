"""What the tests need beyond the project itself."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from darwin_memo.evaluation.installers.manifest import for_tests

# JOINED needs:
# What the tests need beyond the project itself.

ALL = "*"
# Stands for the project among the arguments of an install whose options are meant for it.
PROJECT = "{project}"
COMMANDS = {"pip": "python -m pip install", "uv": "uv pip install"}
UNSTABLE = re.compile(
    r"main|master|dev\b|head\b|tip\b|nightly|latest|\bpre|\drc|\d[ab]\d|beta|\bmin|lowest|oldest|pypy"
)
# These steer an installer, coverage or colours, which the evaluation does for itself.
_INCIDENTAL = re.compile(
    r"(PIP|UV|POETRY|PDM|HATCH|TOX|NOX|COVERAGE|COV|COVERALLS|CODECOV|PYTEST|GITHUB|RUNNER|VIRTUALENV)_(?!.*INDEX).*"
    r"|PYTHON(?!PATH$|HASHSEED$|UTF8$|IOENCODING$).*|.*COLORS?|TOXENV|PATH|HOME|VIRTUAL_ENV"
)
# These change what is installed. Set for the whole job, they would also hold for the install of darwin-memo.
_RESOLVING = re.compile(
    r"(PIP|UV)_.*(CONSTRAINT|OVERRIDE|FIND_LINKS|PRE|PRERELEASE|BINARY|ISOLATION|RESOLUTION|NEWER|BACKEND|_HOST)"
)


class PipInstall(NamedTuple):
    """`program` is "pip" or "uv" if the arguments hold options that only that one may know."""

    arguments: list[str]
    program: str = ""

    def command(self, default: str = "pip", project: Sequence[str] = ()) -> str:
        """`project` takes the place of `PROJECT`. Where there is none, pip does, which is installed already."""
        words: list[str] = []
        for word in self.arguments:
            words += (project or ["pip"]) if word == PROJECT else [word]
        return f"{COMMANDS[self.program or default]} {shlex.join(words)}"


class Needs(Struct, kw_only=True):
    """`extras` and `groups` may hold `ALL`. `sync_options` are for uv, poetry or pdm, by that name.

    `pythons` are the versions that the tests are run on, and `python` the one that was chosen. `unread` says what
    could not be understood.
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
        return Needs(
            installs=self.installs + [install for install in other.installs if install not in self.installs],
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
            if _RESOLVING.fullmatch(name):
                self.unread.append(f"{source}: the variable {name}, which is for the install step alone")
            elif _INCIDENTAL.fullmatch(name) or not re.fullmatch(r"[A-Za-z_]\w*", name):
                continue
            elif re.search(r"\{[\w\[{]|\$\{?[A-Za-z_(]", value):
                self.unread.append(f"{source}: the variable {name}, whose value is worked out when it runs")
            else:
                self.env[name] = value

    def chosen_extras(self, declared: Mapping[str, Any]) -> list[str]:
        """Of the declared extras, those that were asked for and those that seem to be for the tests."""
        wanted = among(self.extras + for_tests(declared), declared)
        refused = _refused(self.without_extras, self.extras, declared)
        return [name for name in wanted if name not in refused]

    def chosen_groups(self, declared: Mapping[str, Any], otherwise: str | None = None) -> list[str]:
        wanted = among(self.groups + for_tests(declared, otherwise), declared)
        return [name for name in wanted if name not in self.refused_groups(declared)]

    def refused_groups(self, declared: Mapping[str, Any]) -> list[str]:
        """The groups to leave out, even if the tool would install them unasked."""
        return _refused(self.without_groups, self.groups, declared)

    def steps(self, default: str = "pip") -> list[str]:
        """The installs, to follow a step that has installed the project."""
        return [install.command(default, ["--editable", "."]) for install in self.installs]


def _refused(without: list[str], asked: list[str], declared: Iterable[str]) -> list[str]:
    """What one command leaves out is still installed if another asks for it by name."""
    by_name = among([name for name in asked if name != ALL], declared)
    return [name for name in among(without, declared) if name not in by_name]


def among(wanted: Iterable[str], declared: Iterable[str]) -> list[str]:
    """The declared names that are wanted. Asking a tool for any other would stop it."""
    keys = {_normal(name) for name in wanted}
    return [name for name in dict.fromkeys(declared) if ALL in keys or _normal(name) in keys]


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


# JOINED options:
# Groups the words of an install command, so that an option and its value are kept or left out together.
#
# An option that is not named here keeps the word after it, and the installer decides whether that is its value.

# Stands for a word that is only worked out when the project's script runs.
UNKNOWN = "{unknown}"
_LONG_NAMES = {
    "-r": "--requirement",
    "--requirements": "--requirement",
    "-c": "--constraint",
    "--constraints": "--constraint",
    "-e": "--editable",
}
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


def read_arguments(words: Iterable[str]) -> list[Argument]:
    waiting = [part for word in words for part in _split_cluster(word)]
    arguments = []
    while waiting:
        word = waiting.pop(0)
        if not word.startswith("-"):
            arguments.append(Argument("", word, [word]))
        elif joined := re.fullmatch(r"(--[\w-]+)=(.*)|(-[rceGEpt])[=\s]*(\S.*)", word, re.DOTALL):
            option, value = joined[1] or joined[3], joined[2] or joined[4] or ""
            arguments.append(Argument(_LONG_NAMES.get(option, option), value, [word]))
        elif _SWITCH.fullmatch(word) or not waiting or waiting[0].startswith("-"):
            arguments.append(Argument(word, "", [word]))
        else:
            value = waiting.pop(0)
            arguments.append(Argument(_LONG_NAMES.get(word, word), value, [word, value]))
    return arguments


def _split_cluster(word: str) -> list[str]:
    """`-Ur` is `-U -r`."""
    if cluster := re.fullmatch(r"(-[UIqv]+)([rce].*)", word):
        return [cluster[1], f"-{cluster[2]}"]
    return [word]


def flagged(flag: str, names: Iterable[str]) -> list[str]:
    return [word for name in names for word in (flag, name)]
