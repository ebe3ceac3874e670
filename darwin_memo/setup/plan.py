"""What `init` works out about running a project's tests: the install, and the command where that is not pytest.

In a JavaScript project, npx fetches pnpm or yarn, so Node is all that a machine needs.
"""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from posixpath import basename, dirname
from typing import Any, NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.base.globs import is_within, matcher
from darwin_memo.evaluation.discovery import is_auxiliary, is_in_unsearched_folder, tests_folder
from darwin_memo.evaluation.installers import Install, detect_install
from darwin_memo.evaluation.installers.manifest import Manifest, first_match, table
from darwin_memo.setup.existing_ci import TakenOver, take_over_from_ci
from darwin_memo.setup.templates import Script

_TOOL_BY_LOCK_FILE = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_PNPM_BY_LOCK = {"5": "7", "6": "8"}
_NODE_COMMAND = re.compile(r"""(\w+=("[^"]*"|'[^']*'|\S*) )*(npx|npm|pnpm|yarn|node) """)
_SHELL_WORD = r"""(?:"[^"]*"|'[^']*'|[^\s"'])*"""
_SHELL_COMMAND = re.compile(r"""(?:"[^"]*"|'[^']*'|\d?>&\d|[^&|;"'])+""")
_SCRIPT_CALL = re.compile(
    r"\b(?:(?:npm|pnpm|yarn)(?: run(?:-script)?)?(?: -\S+)* ([\w:.-]+)|(?:npm-run-all|run-[sp]) (.*))"
)
_RUNNER_CALL = re.compile(r"(?:^|[\s/])_?(vitest|jest|mocha)(?:\.[cm]?js)?(?=\s|$)|\b(node|tsx)(?=.*\s--test(?:\s|$))")
# These report in another way, wait for edits, or stop at the first failure.
_UNWANTED_OPTION = re.compile(
    rf"(?:^\s+(?:run|watch)|\s+(?:--(?:test-)?reporter[\w-]*|--outputFile[\w.]*|-R|-O)[= ]{_SHELL_WORD}"
    rf"|\s+--(?:watch|bail|coverage)[\w.-]*(?:={_SHELL_WORD}| \d+)?|\s+(?:-b|--run|--ci|--ui|--test))(?=\s|$)|\s+\d?>.*"
)
_NODE_TEST_PATHS = ("test", "tests", "test.*", "**/__tests__", "**/*.{test,spec}.*", "**/__snapshots__", "**/__mocks__")
_NODE_TEST_SETTINGS = ("{jest,vitest}.config.*", ".mocharc.*")
# What comes before the project's own arguments, and after them.
_NODE_RUNNERS = {
    "vitest": ("vitest run", "--reporter=junit --outputFile=junit.xml"),
    "jest": ("jest", "--ci --reporters=jest-junit"),
    "mocha": ("mocha", "--no-bail --reporter xunit --reporter-option output=junit.xml"),
    "node": ("node --test --test-reporter=junit --test-reporter-destination=junit.xml", ""),
    "tsx": ("tsx --test --test-reporter=junit --test-reporter-destination=junit.xml", ""),
}


class Runner(NamedTuple):
    """A test command that writes JUnit. `paths` is empty where the tests are Python's, and found the usual way."""

    command: str
    junit: str = "junit.xml"
    setup: str | None = None
    paths: tuple[str, ...] = ()
    root: str = "."


PYTEST = Runner("python -m pytest --continue-on-collection-errors --maxfail=0 --junitxml=junit.xml")
_RUNNER_BY_FILE = {
    "pom.xml": Runner("mvn --batch-mode --fail-never test", "**/surefire-reports/TEST-*.xml", paths=("**/src/test",)),
    "gradlew": Runner("./gradlew --continue cleanTest test", "**/test-results/test/*.xml", paths=("**/src/test",)),
    "go.mod": Runner(
        "go run gotest.tools/gotestsum@v1.13.0 --junitfile junit.xml -- -count=1 ./...",
        paths=("**/*_test.go", "**/testdata"),
    ),
    "composer.json": Runner("vendor/bin/phpunit --log-junit junit.xml", setup="composer install", paths=("tests",)),
}


class Plan(NamedTuple):
    """How to install a project. `is_python` is false where another runner has the tests. `node` is None if unneeded."""

    install: Install
    carried: TakenOver
    is_python: bool
    node: str | None

    @property
    def script(self) -> Script:
        """The evaluate workflow's install step, which leaves a Python project and pytest in `.venv`."""
        lines = []
        if packages := shlex.join(dict.fromkeys(self.carried.packages)):
            lines += ["sudo apt-get update", f"sudo apt-get install --yes {packages}"]
        if not self.is_python:
            return Script([*lines, "echo 'Each side is prepared by evaluation.setup in config.yaml.'"])
        lines += ["python -m venv .venv", ". .venv/bin/activate"]
        if program := self.install.program:
            # In an environment of its own, so that its dependencies do not meet the project's.
            # An old Python would get a Poetry that cannot read today's lock files. The workflow also sets up 3.12.
            # PDM must not be newer than the project's Python, in which it runs its own libraries.
            needs_newer = program == "poetry" and re.fullmatch(r"3\.[0-9]", self.install.python)
            python = '"$(command -v python3.12 || echo python)"' if needs_newer else "python"
            lines += [
                f"{python} -m venv .venv/tools",
                f".venv/tools/bin/python -m pip install --quiet {shlex.join(self.install.program_packages)}",
                f"ln -sf ../tools/bin/{program} .venv/bin/{program}",
            ]
        return Script([*lines, *self.install.steps, "python -c 'import pytest' || python -m pip install pytest"])

    def assumptions(self) -> list[str]:
        lines = []
        if self.is_python:
            steps = "; ".join(self.install.steps) or "pytest alone, since no packaging or requirements file was found"
            lines.append(f"Python {self.install.python}, installed with {self.install.tool}: {steps}")
        if self.node:
            lines.append(f"Node {self.node}")
        carried = self.carried
        if carried.job:
            parts = {"system packages": carried.packages, "services": carried.services, "variables": carried.env}
            taken = "".join(f"; {kind}: {', '.join(names)}" for kind, names in parts.items() if names)
            lines.append(f"Your tests run in {carried.job}, which was read{taken}")
        return lines

    def missing_variables(self, configured: Collection[str]) -> list[str]:
        """A note for each variable that Python's tests need, and that is not among the `configured` ones."""
        notes = []
        for name, value in self.install.env.items():
            if self.is_python and name not in configured:
                notes.append(f"config.yaml was kept, and lacks {name}: {value} under evaluation.env")
        return notes


class _RunnerCall(NamedTuple):
    """What `npm test` comes down to. `variables` and `arguments` are shell text. `builds` are scripts to run first."""

    runner: str
    variables: str = ""
    arguments: str = ""
    builds: tuple[str, ...] = ()


class _PackageManager(NamedTuple):
    """Its commands. `add` takes a package, `run` a program of an installed package, `script` one of package.json."""

    install: str
    add: str
    run: str
    script: str


def project_files(folder: Path) -> list[str]:
    return Git(folder).names("ls-files", "--cached", "--others", "--exclude-standard")


def plan_tests(folder: Path, root: str, command: str | None) -> Plan:
    """Plan the install. `root` and `command` are the evaluation's settings, and `folder` holds the store."""
    project = Path(os.path.normpath(folder / root))
    manifest = Manifest(project, Git(folder).top, project_files(project))
    has_python_tests = any(name.endswith(".py") and "test" in name for name in manifest.files)
    is_python = not command or (has_python_tests and not _NODE_COMMAND.match(command))
    carried = take_over_from_ci(manifest, python=is_python)
    install = detect_install(project, manifest.top, manifest.files, carried.needs)
    node = None
    if command and "package.json" in manifest.files:
        version_files = (".nvmrc", ".node-version", ".tool-versions")
        node = manifest.pinned_version(version_files, r"^(?:nodejs )?v?(\d[\d.]*|lts/\S+)") or carried.node or "lts/*"
    return Plan(install, carried, is_python, node)


def guess_runner(folder: Path, files: Collection[str]) -> Runner | None:
    """The runner of the project in `folder`, or else of the only one below it that has a runner."""
    manifest = Manifest(folder, Git(folder).top, files)
    if runner := _runner_of(manifest):
        return runner
    runners = {}
    for path in files:
        marks_project = "/" in path and basename(path) in (*_RUNNER_BY_FILE, "package.json")
        if not marks_project or is_in_unsearched_folder(path) or is_auxiliary(path) or tests_folder(path, files):
            continue
        if runner := _runner_of(manifest.below(dirname(path))):
            runners[dirname(path)] = runner
    outermost = []
    for root, runner in runners.items():
        if not any(is_within(root, other) for other in runners if other != root):
            outermost.append(runner._replace(root=root))
    return outermost[0] if len(outermost) == 1 else None


def _runner_of(manifest: Manifest) -> Runner | None:
    by_file = [runner for name, runner in _RUNNER_BY_FILE.items() if name in manifest.files]
    runner = by_file[0] if by_file else _node_runner(manifest)
    if runner is None:
        return None
    test_paths = _patterns_in_use(runner.paths, manifest) or runner.paths
    return runner._replace(paths=test_paths + _patterns_in_use(_NODE_TEST_SETTINGS, manifest))


def _patterns_in_use(patterns: tuple[str, ...], manifest: Manifest) -> tuple[str, ...]:
    in_use = []
    for pattern in patterns:
        matches = matcher([pattern])
        if any(matches(path) for path in manifest.files):
            in_use.append(pattern)
    return tuple(in_use)


def _node_runner(manifest: Manifest) -> Runner | None:
    declared = _package_json(manifest)
    packages = table(declared, "dependencies") | table(declared, "devDependencies")
    call = _find_runner_call(table(declared, "scripts"))
    if call is None:
        named = [name for name in ("vitest", "jest", "mocha") if name in packages or name in declared]
        if not named:
            return None
        call = _RunnerCall(named[0])
    manager = _package_manager(manifest)
    program, options = _NODE_RUNNERS[call.runner]
    if call.runner != "node":
        program = f"{manager.run} {program}"
    command = " ".join(part for part in (call.variables, program, call.arguments, options) if part)
    setup = [manager.install]
    if call.runner == "jest" and "jest-junit" not in packages:
        setup.append(f"{manager.add} jest-junit")
    setup += [f"{manager.script} {name}" for name in call.builds]
    return Runner(command, setup=" && ".join(setup), paths=_NODE_TEST_PATHS)


def _package_json(manifest: Manifest) -> dict[str, Any]:
    try:
        return table(json.loads(manifest.read("package.json") or "{}"))
    except ValueError as error:
        raise MemoError(f"{manifest.folder / 'package.json'} is not valid JSON: {error}.") from None


def _find_runner_call(scripts: Mapping[str, object]) -> _RunnerCall | None:
    builds: list[str] = []
    for callers, command in _script_commands(scripts, "test", ()):
        if runner := _RUNNER_CALL.search(command):
            before = command[: runner.start()]
            variables = re.findall(rf"(?<!\S)[A-Z_]+={_SHELL_WORD}", before)
            if "--experimental-vm-modules" in before and "NODE_OPTIONS" not in before:
                variables.append("NODE_OPTIONS=--experimental-vm-modules")
            arguments = _UNWANTED_OPTION.sub("", command[runner.end() :]).strip()
            return _RunnerCall(runner[1] or runner[2], " ".join(variables), arguments, tuple(dict.fromkeys(builds)))
        builds += [name for name in callers if re.match(r"build|compile", name)][:1]
    return None


def _script_commands(
    scripts: Mapping[str, object], name: str, callers: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], str]]:
    """The commands of a script in the order in which they run, each with the scripts that led to it."""
    callers = (*callers, name)
    for command in _SHELL_COMMAND.findall(f"{scripts.get(f'pre{name}') or ''};{scripts.get(name) or ''}"):
        called = []
        if call := _SCRIPT_CALL.search(command):
            called = [word for word in (call[1] or call[2]).split() if word in scripts]
        if not called:
            yield callers, command
        for script in called:
            if script not in callers:
                yield from _script_commands(scripts, script, callers)


def _package_manager(manifest: Manifest) -> _PackageManager:
    """The one that `packageManager` names, else that of the nearest lock file, else npm."""
    locks: dict[str, str] = {}
    for project in manifest.upwards():
        for name, tool in _TOOL_BY_LOCK_FILE.items():
            if name in project.files:
                locks.setdefault(tool, project.read(name))
    for project in manifest.upwards():
        if named := re.match(r"(npm|pnpm|yarn)@(\d[\w.-]*)", str(_package_json(project).get("packageManager"))):
            return _commands_of(named[1], named[2], locks.get(named[1]))
    tool = [*locks, "npm"][0]
    return _commands_of(tool, None, locks.get(tool))


def _commands_of(tool: str, version: str | None, lock: str | None) -> _PackageManager:
    """Without a `version`, the layout of the lock file says which one to fetch."""
    if tool == "npm":
        return _PackageManager("npm install" if lock is None else "npm ci", "npm install --no-save", "npx", "npm run")
    install = "install" if lock is None else "install --frozen-lockfile"
    if tool == "pnpm":
        layout = first_match(r"lockfileVersion: \D?(\d+)", lock or "")
        pnpm = f"npx --yes pnpm@{version or _PNPM_BY_LOCK.get(layout, '10')}"
        add = f"{pnpm} add --save-dev --ignore-workspace-root-check"
        return _PackageManager(f"{pnpm} {install}", add, f"{pnpm} exec", f"{pnpm} run")
    version = version or _yarn_version(lock or "")
    if version.partition(".")[0] == "1":
        yarn = f"npx --yes yarn@{version}"
        add = f"{yarn} add --dev --ignore-workspace-root-check"
    else:
        yarn = f"npx --yes --package @yarnpkg/cli-dist@{version} yarn"
        add = f"{yarn} add --dev"
        install = "install --immutable" if lock else "install --no-immutable"
    return _PackageManager(f"{yarn} {install}", add, f"{yarn} run", f"{yarn} run")


def _yarn_version(lock: str) -> str:
    layout = first_match(r"__metadata:\s+version: (\d+)", lock)
    if not layout:
        return "1"
    return "4" if int(layout) > 6 else "3"
