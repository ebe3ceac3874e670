"""The commands with which CI checks a change, other than its tests."""

import configparser
import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Any, NamedTuple

from darwin_memo.agents.commands import runs
from darwin_memo.base.errors import MemoError
from darwin_memo.evaluation.installers.manifest import strings, table
from darwin_memo.github.api import SWEEP_PATH, WORKFLOW_PATH
from darwin_memo.learn.evidence import Piece, Tracked
from darwin_memo.setup import existing_ci
from darwin_memo.setup.existing_ci import OTHER_TESTS, PYTHON_TESTS
from darwin_memo.store.config import load_yaml

# JOINED targets:
# What the targets of make, just, tox, nox, npm and pre-commit come down to.

PRE_COMMIT_CONFIG = ".pre-commit-config.yaml"
_RECIPE = re.compile(r"(?m)^@?([\w.-]++)[^:=\n]*+:(?!=)([^\n#]*).*\n((?:[ \t]+.*\n?)*)")
_SESSION = re.compile(r"(?m)^def (\w+)\(.*\n((?:[ \t].*\n?|\n)*)")
_RUNNER = re.compile(r"(?:^|\s)(make|just|tox|nox|npm|pnpm|yarn|bun|pre-commit)(?= |$)(.*)")
_COMMAND = re.compile(r"""(?s)(?:"(?:\\.|[^"\\])*+"|'[^']*+'|\$\{\{.{0,500}?\}\}|\$\([^()]*+\)|\d?>&\d|[^&|;\n])++""")
_LONGEST = 1000
_ALIASES = {"pnpm": "npm", "yarn": "npm", "bun": "npm"}


class Target(NamedTuple):
    """A bare `pre-commit run` is the target with no name."""

    runner: str
    name: str


Targets = dict[Target, list[str]]


def shell_commands(script: str) -> list[str]:
    """The commands of a script as they are written, each in one line."""
    plain = re.sub(r"(?m)(^|[ \t])#.*", "", script).replace("\\\n", " ").replace("$(MAKE)", "make")
    return [
        " ".join(command.split()).lstrip("@-")
        for command in _COMMAND.findall(plain)
        if 0 < len(command.strip()) < _LONGEST
    ]


def called(command: str, targets: Targets) -> list[Target]:
    """The targets that a command runs."""
    found = _RUNNER.search(command)
    if not found or re.search(r" (-C|--directory|--prefix|--filter)\b", command):
        return []
    runner, words = _ALIASES.get(found[1], found[1]), re.split(r"[\s,=]+", found[2].replace(" -e", " "))
    named = [Target(runner, word) for word in dict.fromkeys(words) if word and Target(runner, word) in targets]
    if not named and "run" in words and Target(runner, "") in targets:
        return [Target(runner, "")]
    return named


def read_targets(tracked: Tracked) -> Targets:
    """The commands of each. A file that cannot be parsed gives none: its own tool will say what is wrong with it."""
    readers = (
        ("make", ("Makefile", "makefile", "GNUmakefile"), lambda content: _recipes("make", content)),
        ("just", ("justfile", "Justfile", ".justfile"), lambda content: _recipes("just", content)),
        ("tox", ("tox.ini",), _tox_ini),
        ("tox", ("tox.toml", "pyproject.toml"), _tox_toml),
        ("nox", ("noxfile.py",), _nox_sessions),
        ("npm", ("package.json",), _npm_scripts),
        ("pre-commit", (PRE_COMMIT_CONFIG,), _hooks),
    )
    targets: Targets = {}
    for runner, paths, reader in readers:
        for content in filter(None, map(tracked.read, paths)):
            with suppress(ValueError, RecursionError, configparser.Error, MemoError):
                for name, commands in reader(content):
                    targets[Target(runner, name)] = commands
    return targets


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _recipes(runner: str, content: str) -> Iterator[tuple[str, list[str]]]:
    for name, before, body in _RECIPE.findall(content):
        if name != ".PHONY":
            yield name, [f"{runner} {target}" for target in before.split()] + shell_commands(body)


def _tox_ini(content: str) -> Iterator[tuple[str, list[str]]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(content)
    for section in parser.sections():
        if section.startswith("testenv:") and "commands" in parser[section]:
            yield section.removeprefix("testenv:"), shell_commands(parser[section]["commands"])


def _tox_toml(content: str) -> Iterator[tuple[str, list[str]]]:
    settings = tomllib.loads(content)
    for name, environment in (table(settings, "env") | table(settings, "tool", "tox", "env")).items():
        yield name, [" ".join(strings(words)) for words in listed(table(environment).get("commands"))]


def _nox_sessions(content: str) -> Iterator[tuple[str, list[str]]]:
    for name, body in _SESSION.findall(content):
        calls = re.findall(r"\w\.run\(([^()]*)", body)
        yield name, [" ".join(re.findall(r"""["']([^"'\n]*)["']""", call)) for call in calls]


def _npm_scripts(content: str) -> Iterator[tuple[str, list[str]]]:
    for name, script in table(json.loads(content), "scripts").items():
        yield name, shell_commands(str(script))


def _hooks(content: str) -> Iterator[tuple[str, list[str]]]:
    usual = []
    for repository in listed(table(load_yaml(content, PRE_COMMIT_CONFIG)).get("repos")):
        for hook in map(table, listed(table(repository).get("hooks"))):
            command = " ".join([*strings(hook.get("entry") or hook.get("id")), *strings(hook.get("args"))])
            for name in strings([hook.get("id"), hook.get("alias")]):
                yield name, [command]
            if {"commit", "pre-commit"}.intersection(strings(hook.get("stages", "commit"))):
                usual.append(command)
    yield "", usual


# JOINED ci_steps:
# The commands with which CI checks a change, other than its tests.

_WORKFLOWS = re.compile(r"\.github/workflows/[^/]+\.ya?ml$")
_OTHER_CI = re.compile(r"(\.gitlab-ci|\.circleci/config|\.travis|azure-pipelines)\.ya?ml$")
_OTHER_WORK = re.compile(r"(?i)releas|publish|deploy|bench|backport|codeql|label|stale|dependabot")
_PRE_COMMIT = "pre-commit run --all-files"
_ACTIONS = {"pre-commit/action": _PRE_COMMIT, "psf/black": "black --check .", "astral-sh/ruff-action": "ruff check"}
_LAUNCHER = re.compile(
    r"(\w+=\S* +)*(((uv|poetry|pdm|hatch|pipenv|pipx) run|uvx|npx|(pnpm|yarn|bundle)( exec| dlx)?|bash|sh|node|cargo|go"
    r"|\S*python[\d.]*) +(--(with|group|only-group|extra|python|from) \S+ +|-\S+ +)*)*"
)
_CHORE = re.compile(
    r"\b(install|uninstall|sync|venv|virtualenv|apt|apt-get|brew|pip3?|corepack|rustup|coverage|codecov|coveralls|curl"
    r"|wget|docker|exit|tar|unzip|trap|read|egrep|elif|while|until|case|esac|unset)\b|--version| -V+$| -c ['\"]"
    r"|^\w+=.?\$|^(npm|pnpm|yarn|poetry|uv)( (ci|i|add|remove|config|store|cache)\b|$)"
)
_CHECKING = re.compile(r"lint|typ|format|fmt|style|mypy|\bdocs?\b|spell|pre-commit")
_FILES, _STEPS, _COMMANDS, _ROWS = 100, 30, 60, 30


class Step(NamedTuple):
    """`place` is `file:line`. `inner` are the commands that it comes down to."""

    command: str
    place: str
    name: str
    inner: list[str]
    is_in_ci: bool = True

    def piece(self) -> Piece:
        lines = [f"{'CI runs' if self.is_in_ci else 'Before a commit, people may run'}: {self.command}"]
        if self.inner != [self.command]:
            lines += ["That runs:", *self.inner]
        title = self.name or self.command
        return Piece(id=self.place, sort="CI step", title=title, text="\n".join(lines), theme=program(self.inner[0]))


class _Written(NamedTuple):
    """A command as a file of CI has it, with the name of its step."""

    name: str
    folder: str
    command: str


def ci_steps(tracked: Tracked, notes: list[str]) -> list[Step]:
    targets = read_targets(tracked)
    steps: dict[str, Step] = {}
    for path in tracked.matching(_WORKFLOWS)[:_FILES] + tracked.matching(_OTHER_CI):
        content = tracked.read(path)
        for name, folder, command in _commands_of(path, content, notes):
            place = tracked.cite(path, content, _position(content, command))
            entering, known = ("", targets) if folder == "." else (f"cd {folder} && ", {})
            for check in _without_tests(command, known, set()):
                steps.setdefault(entering + check, Step(entering + check, place, name, comes_down_to(check, known)))
    return _fewer(_with_hooks(list(steps.values()), tracked, targets))


def _with_hooks(steps: list[Step], tracked: Tracked, targets: Targets) -> list[Step]:
    """Names pre-commit in the steps that run all of its hooks. If none does, the hooks are a step of their own."""
    hooks = comes_down_to(_PRE_COMMIT, targets)
    if not hooks or Target("pre-commit", "") not in targets:
        return steps
    if not any(set(hooks) <= set(step.inner) for step in steps):
        config = tracked.read(PRE_COMMIT_CONFIG)
        has_service = bool(re.search(r"(?m)^ci:", config))
        steps = [*steps, Step(_PRE_COMMIT, tracked.cite(PRE_COMMIT_CONFIG, config, 0), "", list(hooks), has_service)]
    for step in steps:
        if set(hooks) <= set(step.inner):
            step.inner.insert(0, "pre-commit")
    return steps


def _fewer(steps: list[Step]) -> list[Step]:
    """Checks of style come first, and a program that is run in many ways counts twice at most."""
    seen: Counter[str] = Counter()
    kept = []
    for step in sorted(steps, key=lambda step: not _CHECKING.search(" ".join([step.name, *step.inner]))):
        seen[program(step.inner[0])] += 1
        if seen[program(step.inner[0])] <= 2:
            kept.append(step)
    return kept[:_STEPS]


def program(command: str) -> str:
    """The name of what a command runs, however it is started."""
    launcher = _LAUNCHER.match(command)
    words = command[launcher.end() if launcher else 0 :].split()
    return PurePosixPath(words[0]).name.removesuffix(".py").removesuffix(".sh") if words else ""


def comes_down_to(command: str, targets: Targets) -> list[str]:
    """The commands that run in the end, without installs and other chores."""
    commands, seen = [command], set()
    final: list[str] = []
    while commands and len(final) < _COMMANDS:
        command = commands.pop(0)
        inner = called(command, targets)
        for target in inner:
            if target not in seen:
                seen.add(target)
                commands += targets[target]
        if not inner and not _is_chore(command):
            final.append(command)
    return list(dict.fromkeys(final))


def _without_tests(command: str, targets: Targets, seen: set[Target]) -> Iterator[str]:
    """The command itself or, of a target that also runs tests, its other parts."""
    inner = comes_down_to(command, targets)
    if not inner or _is_chore(command):
        return
    if not any(map(_runs_tests, inner)):
        yield command
        return
    for target in called(command, targets):
        if target not in seen:
            seen.add(target)
            for part in targets[target]:
                yield from _without_tests(part, targets, seen)


def _runs_tests(command: str) -> bool:
    return bool(PYTHON_TESTS.search(command) or OTHER_TESTS.search(command) or program(command) in ("test", "mocha"))


def _is_chore(command: str) -> bool:
    name = program(command)
    return not (re.fullmatch(r"\w[\w.:-]*", name) and runs(name)) or bool(_CHORE.search(command))


def _position(content: str, command: str) -> int:
    """Where the longest start of a command stands, which may go on in another line or a variable."""
    words = command.split()[:12]
    while words[1:] and " ".join(words) not in content:
        words.pop()
    return content.find(" ".join(words))


def _commands_of(path: str, content: str, notes: list[str]) -> Iterator[_Written]:
    try:
        settings = table(load_yaml(content, path))
    except MemoError as error:
        notes.append(f"A file of CI was not read. {error}")
        return
    if _OTHER_CI.match(path):
        yield from _scripts(settings)
    elif path not in (WORKFLOW_PATH, SWEEP_PATH) and _checks_changes(path, settings):
        for name, job in table(settings, "jobs").items():
            if not _OTHER_WORK.search(str(name)):
                yield from _of_job(table(job), table(settings, "defaults", "run"))


def _checks_changes(path: str, workflow: dict[Any, Any]) -> bool:
    # YAML reads the key `on` as true.
    events = workflow.get(True) or workflow.get("on")
    if _OTHER_WORK.search(path) or (table(events).keys() == {"push"} and table(events, "push").keys() == {"tags"}):
        return False
    names = list(events) if isinstance(events, dict) else strings(events)
    return bool({"pull_request", "push", "workflow_call", "merge_group"}.intersection(names))


def _of_job(job: dict[str, Any], defaults: dict[str, Any]) -> Iterator[_Written]:
    rows = [existing_ci.flatten("matrix", row) for row in existing_ci.matrix_rows(job)[:_ROWS]] or [{}]
    for step in map(table, listed(job.get("steps"))):
        action = str(step.get("uses")).partition("@")[0]
        if action == "actions/checkout" and "repository" in table(step, "with"):
            return  # It checks another project.
        settings = defaults | table(job, "defaults", "run") | step
        if "python" in str(settings.get("shell")) or "failure()" in str(step.get("if")):
            continue
        script = step.get("run") or _ACTIONS.get(action, "")
        for filled in dict.fromkeys(existing_ci.fill(script, row) for row in rows):
            yield from _of_script(str(step.get("name", "")), str(settings.get("working-directory", ".")), filled)


def _of_script(name: str, folder: str, script: str) -> Iterator[_Written]:
    for command in shell_commands(script.partition("<<")[0])[:_COMMANDS]:
        if command.startswith("cd "):
            folder = f"{folder}/{command.removeprefix('cd ')}"
        else:
            yield _Written(name, normpath(folder), command)


def _scripts(settings: Any, name: str = "") -> Iterator[_Written]:
    """Other services keep commands under a few keys, at any depth."""
    for item in listed(settings):
        yield from _scripts(item, name)
    for key, value in table(settings).items():
        if key in ("script", "run", "command", "bash"):
            yield from _of_script(name, ".", "\n".join(strings(value)))
        if not _OTHER_WORK.search(str(key)):
            yield from _scripts(value, name or str(key))
