"""The commands with which CI checks a change, other than its tests.

CI often calls a target of make, just, tox, nox, npm or pre-commit. Those are followed to the commands that they run.
"""

import configparser
import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Any, NamedTuple

from darwin_memo.agents.commands import program_and_targets
from darwin_memo.base.errors import MemoError
from darwin_memo.evaluation.installers.manifest import strings, table
from darwin_memo.github.api import SWEEP_WORKFLOW_PATH, WORKFLOW_PATH
from darwin_memo.learn.evidence import Piece, TrackedFiles
from darwin_memo.setup import existing_ci
from darwin_memo.store.config import load_yaml

_MAX_WORKFLOWS = 100
_MAX_MATRIX_ROWS = 30
_MAX_STEPS = 30
_MAX_STEPS_PER_PROGRAM = 2
_MAX_COMMANDS = 60
_MAX_COMMAND_LENGTH = 1000

_WORKFLOWS = re.compile(r"\.github/workflows/[^/]+\.ya?ml$")
_OTHER_CI = re.compile(r"(\.gitlab-ci|\.circleci/config|\.travis|azure-pipelines)\.ya?ml$")
_OTHER_WORK = re.compile(r"(?i)releas|publish|deploy|bench|backport|codeql|label|stale|dependabot")
_PRE_COMMIT_CONFIG = ".pre-commit-config.yaml"
_PRE_COMMIT = "pre-commit run --all-files"
_ACTIONS = {"pre-commit/action": _PRE_COMMIT, "psf/black": "black --check .", "astral-sh/ruff-action": "ruff check"}

_COMMAND = re.compile(r"""(?s)(?:"(?:\\.|[^"\\])*+"|'[^']*+'|\$\{\{.{0,500}?\}\}|\$\([^()]*+\)|\d?>&\d|[^&|;\n])++""")
# What may stand before the name of a program, such as `CI=1 uv run --with x`.
_LAUNCHER = re.compile(
    r"(\w+=\S* +)*(((uv|poetry|pdm|hatch|pipenv|pipx) run|uvx|npx|(pnpm|yarn|bundle)( exec| dlx)?|bash|sh|node|cargo|go"
    r"|\S*python[\d.]*) +(--(with|group|only-group|extra|python|from) \S+ +|-\S+ +)*)*"
)
# Commands that check nothing: installs, downloads and the shell's own words.
_CHORE = re.compile(
    r"\b(install|uninstall|sync|venv|virtualenv|apt|apt-get|brew|pip3?|corepack|rustup|coverage|codecov|coveralls|curl"
    r"|wget|docker|exit|tar|unzip|trap|read|egrep|elif|while|until|case|esac|unset)\b|--version| -V+$| -c ['\"]"
    r"|^\w+=.?\$|^(npm|pnpm|yarn|poetry|uv)( (ci|i|add|remove|config|store|cache)\b|$)"
)
_STYLE_CHECK = re.compile(r"lint|typ|format|fmt|style|mypy|\bdocs?\b|spell|pre-commit")

_RUNNER = re.compile(r"(?:^|\s)(make|just|tox|nox|npm|pnpm|yarn|bun|pre-commit)(?= |$)(.*)")
_RUNNER_ALIASES = {"pnpm": "npm", "yarn": "npm", "bun": "npm"}
_RECIPE = re.compile(r"(?m)^@?([\w.-]++)[^:=\n]*+:(?!=)([^\n#]*).*\n((?:[ \t]+.*\n?)*)")
_SESSION = re.compile(r"(?m)^def (\w+)\(.*\n((?:[ \t].*\n?|\n)*)")


class Target(NamedTuple):
    """What a runner such as make can be asked to run. A bare `pre-commit run` is the target with no name."""

    runner: str
    name: str


# The commands of each target.
Targets = dict[Target, list[str]]
_NamedCommands = Iterator[tuple[str, list[str]]]


class CiStep(NamedTuple):
    """A command that checks a change. `place` is `file:line`, and `expanded` are the commands that run in the end."""

    command: str
    place: str
    name: str
    expanded: list[str]
    is_in_ci: bool = True

    def piece(self) -> Piece:
        who_runs = "CI runs" if self.is_in_ci else "Before a commit, people may run"
        lines = [f"{who_runs}: {self.command}"]
        if self.expanded != [self.command]:
            lines += ["That runs:", *self.expanded]
        title = self.name or self.command
        return Piece(
            id=self.place, sort="CI step", title=title, text="\n".join(lines), theme=program_name(self.expanded[0])
        )


class _WrittenCommand(NamedTuple):
    """A command as a file of CI has it, with the folder that it runs in."""

    step_name: str
    folder: str
    command: str


def ci_steps(tracked: TrackedFiles, targets: Targets, notes: list[str]) -> list[CiStep]:
    """The most useful steps of all files of CI. A file that cannot be parsed adds to `notes`."""
    steps: dict[str, CiStep] = {}
    for path in tracked.matching(_WORKFLOWS)[:_MAX_WORKFLOWS] + tracked.matching(_OTHER_CI):
        content = tracked.read(path)
        for step_name, folder, command in _commands_of_file(path, content, notes):
            place = tracked.cite(path, content, _position(content, command))
            if folder == ".":
                prefix = ""
                folder_targets = targets
            else:  # Only the targets at the top of the repository are known.
                prefix = f"cd {folder} && "
                folder_targets = {}
            for check in _without_tests(command, folder_targets, set()):
                step = CiStep(prefix + check, place, step_name, expand_targets(check, folder_targets))
                steps.setdefault(step.command, step)
    all_steps = list(steps.values())
    _add_pre_commit(all_steps, tracked, targets)
    return _most_useful(all_steps)


def program_name(command: str) -> str:
    """The name of what a command runs, however it is started."""
    if launcher := _LAUNCHER.match(command):
        command = command[launcher.end() :]
    words = command.split()
    if not words:
        return ""
    return PurePosixPath(words[0]).name.removesuffix(".py").removesuffix(".sh")


def expand_targets(command: str, targets: Targets) -> list[str]:
    """The commands that run in the end, once targets are followed, without installs and other chores."""
    pending = [command]
    followed = set()
    expanded: list[str] = []
    while pending and len(expanded) < _MAX_COMMANDS:
        command = pending.pop(0)
        called = _called_targets(command, targets)
        for target in called:
            if target not in followed:
                followed.add(target)
                pending += targets[target]
        if not called and not _is_chore(command):
            expanded.append(command)
    return list(dict.fromkeys(expanded))


def _called_targets(command: str, targets: Targets) -> list[Target]:
    call = _RUNNER.search(command)
    runs_elsewhere = re.search(r" (-C|--directory|--prefix|--filter)\b", command)
    if not call or runs_elsewhere:
        return []
    runner = _RUNNER_ALIASES.get(call[1], call[1])
    words = re.split(r"[\s,=]+", call[2].replace(" -e", " "))
    called = []
    for word in dict.fromkeys(words):
        if word and Target(runner, word) in targets:
            called.append(Target(runner, word))
    if not called and "run" in words and Target(runner, "") in targets:
        return [Target(runner, "")]
    return called


def _is_chore(command: str) -> bool:
    name = program_name(command)
    runs_a_program = re.fullmatch(r"\w[\w.:-]*", name) and program_and_targets(name)
    return not runs_a_program or bool(_CHORE.search(command))


def _position(content: str, command: str) -> int:
    """Where the longest start of a command stands in a file. The rest may be in another line or a variable."""
    words = command.split()[:12]
    while len(words) > 1 and " ".join(words) not in content:
        words.pop()
    return content.find(" ".join(words))


def _without_tests(command: str, targets: Targets, followed: set[Target]) -> Iterator[str]:
    """The command itself or, of a target that also runs tests, its other parts."""
    expanded = expand_targets(command, targets)
    if not expanded or _is_chore(command):
        return
    if not any(_runs_tests(part) for part in expanded):
        yield command
        return
    for target in _called_targets(command, targets):
        if target not in followed:
            followed.add(target)
            for part in targets[target]:
                yield from _without_tests(part, targets, followed)


def _runs_tests(command: str) -> bool:
    if existing_ci.PYTHON_TESTS.search(command) or existing_ci.OTHER_TESTS.search(command):
        return True
    return program_name(command) in ("test", "mocha")


def _add_pre_commit(steps: list[CiStep], tracked: TrackedFiles, targets: Targets) -> None:
    """Name pre-commit in the steps that run all of its hooks. If none does, the hooks become a step of their own."""
    hooks = expand_targets(_PRE_COMMIT, targets)
    if not hooks or Target("pre-commit", "") not in targets:
        return
    running_all_hooks = [step for step in steps if set(hooks) <= set(step.expanded)]
    for step in running_all_hooks:
        step.expanded.insert(0, "pre-commit")
    if not running_all_hooks:
        config = tracked.read(_PRE_COMMIT_CONFIG)
        place = tracked.cite(_PRE_COMMIT_CONFIG, config, 0)
        uses_pre_commit_ci = bool(re.search(r"(?m)^ci:", config))
        steps.append(CiStep(_PRE_COMMIT, place, "", ["pre-commit", *hooks], is_in_ci=uses_pre_commit_ci))


def _most_useful(steps: list[CiStep]) -> list[CiStep]:
    """Checks of style come first, and a program that is run in many ways counts twice at most."""

    def is_no_style_check(step: CiStep) -> bool:
        return not _STYLE_CHECK.search(" ".join([step.name, *step.expanded]))

    steps_of_program: Counter[str] = Counter()
    chosen = []
    for step in sorted(steps, key=is_no_style_check):
        name = program_name(step.expanded[0])
        steps_of_program[name] += 1
        if steps_of_program[name] <= _MAX_STEPS_PER_PROGRAM:
            chosen.append(step)
    return chosen[:_MAX_STEPS]


def _commands_of_file(path: str, content: str, notes: list[str]) -> Iterator[_WrittenCommand]:
    try:
        settings = table(load_yaml(content, path))
    except MemoError as error:
        notes.append(f"A file of CI was not read. {error}")
        return
    if _OTHER_CI.match(path):
        yield from _commands_of_other_service(settings)
    elif path not in (WORKFLOW_PATH, SWEEP_WORKFLOW_PATH) and _checks_changes(path, settings):
        for name, job in table(settings, "jobs").items():
            if not _OTHER_WORK.search(str(name)):
                yield from _commands_of_job(table(job), table(settings, "defaults", "run"))


def _commands_of_other_service(settings: Any, step_name: str = "") -> Iterator[_WrittenCommand]:
    """Services other than GitHub keep commands under a few keys, at any depth."""
    for item in _list_or_empty(settings):
        yield from _commands_of_other_service(item, step_name)
    for key, value in table(settings).items():
        if key in ("script", "run", "command", "bash"):
            yield from _commands_of_script(step_name, ".", "\n".join(strings(value)))
        if not _OTHER_WORK.search(str(key)):
            yield from _commands_of_other_service(value, step_name or str(key))


def _checks_changes(path: str, workflow: dict[Any, Any]) -> bool:
    """Whether a workflow of GitHub runs for ordinary changes, and not for releases or on a schedule."""
    events = workflow.get(True) or workflow.get("on")  # YAML reads the key `on` as true.
    is_only_for_tags = table(events).keys() == {"push"} and table(events, "push").keys() == {"tags"}
    if _OTHER_WORK.search(path) or is_only_for_tags:
        return False
    names = list(events) if isinstance(events, dict) else strings(events)
    return not {"pull_request", "push", "workflow_call", "merge_group"}.isdisjoint(names)


def _commands_of_job(job: dict[str, Any], defaults: dict[str, Any]) -> Iterator[_WrittenCommand]:
    rows = [existing_ci.dotted_values("matrix", row) for row in existing_ci.matrix_rows(job)[:_MAX_MATRIX_ROWS]]
    if not rows:
        rows = [{}]
    for entry in _list_or_empty(job.get("steps")):
        step = table(entry)
        action = str(step.get("uses")).partition("@")[0]
        if action == "actions/checkout" and "repository" in table(step, "with"):
            return  # The job checks another project.
        settings = defaults | table(job, "defaults", "run") | step
        if "python" in str(settings.get("shell")) or "failure()" in str(step.get("if")):
            continue
        step_name = str(step.get("name", ""))
        folder = str(settings.get("working-directory", "."))
        template = step.get("run") or _ACTIONS.get(action, "")
        scripts = [existing_ci.fill_expressions(template, row) for row in rows]
        for script in dict.fromkeys(scripts):
            yield from _commands_of_script(step_name, folder, script)


def _commands_of_script(step_name: str, folder: str, script: str) -> Iterator[_WrittenCommand]:
    before_here_document = script.partition("<<")[0]
    for command in _split_commands(before_here_document)[:_MAX_COMMANDS]:
        if command.startswith("cd "):
            folder = f"{folder}/{command.removeprefix('cd ')}"
        else:
            yield _WrittenCommand(step_name, normpath(folder), command)


def _split_commands(script: str) -> list[str]:
    """The commands of a shell script as they are written, each in one line."""
    without_comments = re.sub(r"(?m)(^|[ \t])#.*", "", script)
    plain = without_comments.replace("\\\n", " ").replace("$(MAKE)", "make")
    commands = []
    for command in _COMMAND.findall(plain):
        if 0 < len(command.strip()) < _MAX_COMMAND_LENGTH:
            commands.append(" ".join(command.split()).lstrip("@-"))
    return commands


def _list_or_empty(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def read_targets(tracked: TrackedFiles) -> Targets:
    """The project's targets. A file that cannot be parsed gives none: its own tool will say what is wrong with it."""
    readers = (
        ("make", ("Makefile", "makefile", "GNUmakefile"), partial(_recipes, "make")),
        ("just", ("justfile", "Justfile", ".justfile"), partial(_recipes, "just")),
        ("tox", ("tox.ini",), _tox_ini_environments),
        ("tox", ("tox.toml", "pyproject.toml"), _tox_toml_environments),
        ("nox", ("noxfile.py",), _nox_sessions),
        ("npm", ("package.json",), _npm_scripts),
        ("pre-commit", (_PRE_COMMIT_CONFIG,), _pre_commit_hooks),
    )
    targets: Targets = {}
    for runner, paths, reader in readers:
        for path in paths:
            content = tracked.read(path)
            if not content:
                continue
            with suppress(ValueError, RecursionError, configparser.Error, MemoError):
                for name, commands in reader(content):
                    targets[Target(runner, name)] = commands
    return targets


def _recipes(runner: str, content: str) -> _NamedCommands:
    for name, prerequisites, body in _RECIPE.findall(content):
        if name != ".PHONY":
            run_first = [f"{runner} {target}" for target in prerequisites.split()]
            yield name, run_first + _split_commands(body)


def _tox_ini_environments(content: str) -> _NamedCommands:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(content)
    for section in parser.sections():
        if section.startswith("testenv:") and "commands" in parser[section]:
            yield section.removeprefix("testenv:"), _split_commands(parser[section]["commands"])


def _tox_toml_environments(content: str) -> _NamedCommands:
    settings = tomllib.loads(content)
    environments = table(settings, "env") | table(settings, "tool", "tox", "env")
    for name, environment in environments.items():
        commands = []
        for words in _list_or_empty(table(environment).get("commands")):
            commands.append(" ".join(strings(words)))
        yield name, commands


def _nox_sessions(content: str) -> _NamedCommands:
    for name, body in _SESSION.findall(content):
        commands = []
        for arguments in re.findall(r"\w\.run\(([^()]*)", body):
            quoted_words = re.findall(r"""["']([^"'\n]*)["']""", arguments)
            commands.append(" ".join(quoted_words))
        yield name, commands


def _npm_scripts(content: str) -> _NamedCommands:
    for name, script in table(json.loads(content), "scripts").items():
        yield name, _split_commands(str(script))


def _pre_commit_hooks(content: str) -> _NamedCommands:
    """Each hook under its id and its alias, and under no name all those that run before a commit."""
    config = table(load_yaml(content, _PRE_COMMIT_CONFIG))
    run_before_commit = []
    for repository in _list_or_empty(config.get("repos")):
        for entry in _list_or_empty(table(repository).get("hooks")):
            hook = table(entry)
            words = strings(hook.get("entry") or hook.get("id")) + strings(hook.get("args"))
            command = " ".join(words)
            for name in strings([hook.get("id"), hook.get("alias")]):
                yield name, [command]
            stages = strings(hook.get("stages", "commit"))
            if "commit" in stages or "pre-commit" in stages:
                run_before_commit.append(command)
    yield "", run_before_commit
