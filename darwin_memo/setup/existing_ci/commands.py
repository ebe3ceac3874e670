"""Sorts the shell commands that come before a job's tests: installs, variables, and what cannot be carried over."""

import os
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise, takewhile
from pathlib import Path

from darwin_memo.setup.existing_ci.jobs import Step, runs_tests
from darwin_memo.tasks.evaluation.installers.manifest import Manifest
from darwin_memo.tasks.evaluation.installers.needs import Needs
from darwin_memo.tasks.evaluation.installers.pip_command import add_pip
from darwin_memo.tasks.evaluation.installers.sync_command import add_sync, add_uv_run

_PIP = re.compile(r"(\S*python[\d.]* (-\w )*-I?m ?(uv )?|uv |(poetry|pdm|uv) run (python -m )?|\S*/)?pip3? install ")
_SYNC = re.compile(r"(python[\d.]* -m )?(uv sync|poetry (install|sync)|pdm (install|sync))\b")
_APT = re.compile(r"(sudo (-\w+ )?(\w+=\S+ )?)?apt(-get)? (-\S+ )*install ")
_APT_WITH_VALUE = ("-t", "--target-release", "--default-release", "-o", "--option", "-c", "--config-file")
_PACKAGE = re.compile(r"[a-z0-9][\w.+:=~-]*")
# These print, check style, or set up a tool that the generated install brings or does without.
_IDLE = re.compile(
    r"(echo|printf|set|ls|pwd|cat|env|which|true|exit|source|\.|pipx|corepack|\[\[?|test)( |$)|.* (--version|-V+)$"
    r"|(sudo )?apt(-get)? (-\S+ )*(update|upgrade|clean)|.*\bpip3? (list|freeze|cache|check|--version)"
    r"|.*\b(venv|virtualenv)\b|uv (python|tool|lock|cache|tree)|(poetry|pdm) (config|env|self|check|lock|show|info|use)"
    r"|.*\b(ruff|flake8|black|isort|mypy|pyright|pylint|pre-commit|lint|fmt|typecheck|tox|nox)\b"
    r"|(npm|pnpm|yarn)( (ci|i|install)\b|$| --)"
    r"|curl .*(python-poetry\.org|astral\.sh/uv|pdm-project\.org)|(ba)?sh$|python3? -$"
)


class Commands:
    """Collects what the steps that it is given install and set."""

    def __init__(self, manifest: Manifest, tests: re.Pattern[str], job: str) -> None:
        self.needs = Needs()
        self.packages: list[str] = []
        self.env: dict[str, str] = {}
        self.left: list[str] = []
        self._manifest = manifest
        self._tests = tests
        self._job = job
        self._absent: set[str] = set()

    def read(self, step: Step) -> None:
        cwd, conditions = self._manifest.top / step.folder, []
        for words in self._split(step):
            if words[0] in ("if", "for", "while", "until", "case"):
                files = [path for flag, path in pairwise(words) if flag in ("-f", "-e")]
                self._absent |= {path for path in files if not os.path.exists(cwd / path)}
                conditions.append(words[0] != "if" or not files)
            elif words[0] in ("fi", "done", "esac"):
                conditions = conditions[:-1]
            elif conditions and self._absent.intersection(words):
                continue  # The job would pass it over too.
            elif any(conditions):
                self._leave(words)
            elif words[0] == "cd":
                cwd = Path(
                    os.path.normpath(cwd / "".join(words[1:2]).replace("$GITHUB_WORKSPACE", str(self._manifest.top)))
                )
            elif self._take(words, cwd):
                return

    def _split(self, step: Step) -> Iterator[list[str]]:
        for line in step.run.splitlines():
            known = re.sub(r"\$\{?(\w+)\}?", lambda found: (step.env | self.env).get(found[1], found[0]), line)
            lexer = shlex.shlex(re.sub(r"(^|\s)#.*", "", known), posix=True, punctuation_chars=";&|")
            lexer.whitespace_split, lexer.commenters = True, ""
            words: list[str] = []
            try:
                for word in [*lexer, ";"]:
                    if word not in (";", "&&", "||", "|"):
                        words += [word] if words or word not in ("then", "else", "do") else []
                    elif words:
                        yield words
                        words = []
            except ValueError:
                self.left.append(line.strip())

    def _take(self, words: list[str], cwd: Path) -> bool:
        """True at the command that runs the tests."""
        if words[0] == "echo" and "GITHUB_ENV" in words[-1]:
            words = words[1:2]
        words, variables = words[words[0] == "export" :], {}
        while words and (assigned := re.fullmatch(r"(\w+)=(.*)", words[0], re.DOTALL)):
            words, variables[assigned[1]] = words[1:], assigned[2]
        line = " ".join(words)
        if (testing := runs_tests(line, self._tests)) or not words:
            self.env |= variables
            self.needs.commands.append(line)
            if words[:2] == ["uv", "run"]:
                add_uv_run(self.needs, words, self._manifest, self._job, cwd)
            return testing
        words = list(takewhile(lambda word: not re.match(r"\d?[<>]", word), words))
        arguments = words[words.index("install") + 1 :] if "install" in words else []
        if "$" in line or "`" in line:
            self._leave(words)
        elif _PIP.match(line):
            program = "uv" if re.match(r"(\S+ -m )?uv pip ", line) else "pip"
            add_pip(self.needs, arguments, self._manifest, self._job, cwd, program)
            self.needs.unread += [f"{self._job}: the variable {name}, set for one install" for name in variables]
        elif _SYNC.match(line):
            add_sync(self.needs, words[2:] if words[1] == "-m" else words, self._manifest)
        elif _APT.match(line):
            self._take_apt(arguments)
        else:
            self._leave(words)
        return False

    def _take_apt(self, arguments: list[str]) -> None:
        for before, word in pairwise(["", *arguments]):
            if before in _APT_WITH_VALUE:
                self.left.append(f"apt-get {before} {word}")
            elif _PACKAGE.fullmatch(word):
                self.packages.append(word)

    def _leave(self, words: list[str]) -> None:
        line = " ".join(words)
        if (
            _PIP.match(line)
            or _SYNC.match(line)
            or not _IDLE.match(line)
            or (words[0] in ("echo", "cat") and ">" in line)
        ):
            self.left.append(line)
