"""What the tests need beyond the project itself, and how to read that from an install command."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from darwin_memo.tasks.evaluation.installers.manifest import Manifest

ALL = "*"
UNSTABLE = re.compile(
    r"main|master|dev\b|head\b|tip\b|nightly|latest|\bpre|\drc|\d[ab]\d|beta|\bmin|lowest|oldest|pypy"
)
_DRIVERS = re.compile(
    r"(pip|pipx|wheel|uv|poetry|pdm|hatch|nox|tox(-[\w-]+)?|virtualenv|twine|codecov|coveralls)(?![\w.-])", re.I
)
_FILES = {"-r": "--requirement", "--requirements": "--requirement", "-c": "--constraint"}
_INDEXES = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--no-binary", "--only-binary")
_WITH_VALUE = {"--upgrade-strategy", "--python", "-p", "--cache-dir", "--progress-bar", "--timeout", "--retries"}
_WITH_VALUE |= {"--resolution", "--prerelease", "--target", "-t", "--prefix", "-C", "--config-settings"}
# These steer an installer, coverage or colours, which the evaluation does for itself.
_INCIDENTAL = re.compile(
    r"(PIP|UV|POETRY|PDM|HATCH|TOX|NOX|COVERAGE|COV|COVERALLS|CODECOV|PYTEST|GITHUB|RUNNER|VIRTUALENV)_(?!.*INDEX).*"
    r"|PYTHON(?!PATH$|HASHSEED$|UTF8$|IOENCODING$).*|.*COLORS?|TOXENV|PATH|HOME|VIRTUAL_ENV"
)


class Needs(Struct, kw_only=True):
    """Each of `installs` is the arguments of one `pip install`. `extras` and `groups` may hold `ALL`.

    `pythons` are the versions that the tests are run on, and `python` the one that was chosen. `unread` says what
    could not be understood.
    """

    installs: list[list[str]] = []
    extras: list[str] = []
    groups: list[str] = []
    env: dict[str, str] = {}
    commands: list[str] = []
    pythons: list[str] = []
    python: str = ""
    unread: list[str] = []

    def __add__(self, other: "Needs") -> "Needs":
        return Needs(
            installs=self.installs + [each for each in other.installs if each not in self.installs],
            extras=self.extras + other.extras,
            groups=self.groups + other.groups,
            env=other.env | self.env,
            commands=self.commands + other.commands,
            pythons=self.pythons or other.pythons,
            unread=self.unread + other.unread,
        )

    def add_pip(self, words: Iterable[str], manifest: Manifest, cwd: Path | None = None) -> None:
        """Take the arguments of a `pip install` that runs in `cwd`. Flags that only tune the installer are dropped."""
        kept: list[str] = []
        options: list[str] = []
        rest = (part for word in words for part in _split_option(word))

        def placed(path: str) -> str:
            return os.path.relpath((cwd or manifest.folder) / path, manifest.folder)

        for word in rest:
            flag = _FILES.get(word, word)
            if flag in _FILES.values():
                path = placed(next(rest, ""))
                if path == "pyproject.toml":
                    continue
                if (manifest.folder / path).is_file():
                    (options if flag == "--constraint" else kept).extend((flag, path))
            elif flag in ("--group", "--extra"):
                (self.groups if flag == "--group" else self.extras).append(next(rest, ""))
            elif flag == "--all-extras":
                self.extras.append(ALL)
            elif flag in _INDEXES:
                options += [flag, next(rest, "")]
            elif flag == "--no-deps":
                options.append(flag)
            elif flag in _WITH_VALUE:
                next(rest, "")
            elif local := re.fullmatch(r"(\.[^\[]*|[\w.*-]+/[^\[:;]*)(?:\[(.*)\])?", word):
                if (path := placed(local[1])) == "." or word.partition("[")[0].endswith((".whl", ".tar.gz", "*")):
                    self.extras += re.findall(r"[\w.-]+", local[2] or "")
                elif (manifest.folder / path).is_dir():
                    kept += ["--editable", f"./{path}{word[len(local[1]) :]}"]
            elif word and not word.startswith("-") and not _DRIVERS.match(word):
                kept.append(word)
        if kept:
            self.installs.append(options + kept)

    def add_sync(self, words: Iterable[str], manifest: Manifest) -> None:
        """Take the extras and groups that a command of uv, Poetry or PDM asks for."""
        rest = (part for word in words for part in _split_option(word))
        for word in rest:
            if word in ("--all-extras", "--all-groups"):
                (self.extras if word == "--all-extras" else self.groups).append(ALL)
            elif word in ("--extra", "--extras", "-E"):
                self.extras += re.findall(r"[\w.-]+", next(rest, ""))
            elif word in ("--group", "--only-group", "--with", "--only", "-G", "-dG"):
                for name in next(rest, "").replace(":all", ALL).split(","):
                    self.groups.append(name)
                    # PDM selects extras with the same flag.
                    self.extras += [name] if word == "-G" or name in manifest.extras.keys() - manifest.groups else []

    def add_env(self, variables: Mapping[str, str], source: str) -> None:
        for name, value in variables.items():
            if _INCIDENTAL.fullmatch(name) or not re.fullmatch(r"[A-Za-z_]\w*", name):
                continue
            if re.search(r"\{[\w\[{]|\$\{?[A-Za-z_(]", value):
                self.unread.append(f"{source}: the variable {name}, whose value is worked out when it runs")
            else:
                self.env[name] = value

    def steps(self, installer: str = "python -m pip install") -> list[str]:
        return [f"{installer} {shlex.join(arguments)}" for arguments in self.installs]


def _split_option(word: str) -> list[str]:
    found = re.fullmatch(r"(--[\w-]+)=(.*)|(-[rceG])\s*(\S.*)", word)
    return [part for part in found.groups() if part is not None] if found else [word]


def among(wanted: Iterable[str], declared: Iterable[str]) -> list[str]:
    """The declared names that are wanted. Asking a tool for any other would stop it."""
    keys = {_normal(name) for name in wanted}
    return [name for name in dict.fromkeys(declared) if ALL in keys or _normal(name) in keys]


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def flagged(flag: str, names: Iterable[str]) -> list[str]:
    return [word for name in names for word in (flag, name)]
