"""All that `init` works out about running a project's tests: from its files, and from its own CI."""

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
from darwin_memo.evaluation.discovery import is_aside, is_hidden, tests_folder
from darwin_memo.evaluation.installers import Install, detect_install
from darwin_memo.evaluation.installers.manifest import Manifest, table
from darwin_memo.setup.existing_ci import Carried, carry
from darwin_memo.setup.templates import Script

# JOINED node:
# How a JavaScript project's packages are installed. npx fetches pnpm or yarn, so Node is all that a machine needs.

_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "package-lock.json": "npm", "npm-shrinkwrap.json": "npm"}
_PNPM_BY_LOCK = {"5": "7", "6": "8"}


class Packager(NamedTuple):
    """`add` takes a package's name, `run` a program of an installed package, and `script` one of package.json."""

    install: str
    add: str
    run: str
    script: str


def package(manifest: Manifest) -> dict[str, Any]:
    try:
        return table(json.loads(manifest.read("package.json") or "{}"))
    except ValueError as error:
        raise MemoError(f"{manifest.folder / 'package.json'} is not valid JSON: {error}.") from None


def packager(manifest: Manifest) -> Packager:
    """The one that `packageManager` names, else that of the nearest lock file, else npm."""
    folders = (manifest, *manifest.above())
    named = (re.match(r"(npm|pnpm|yarn)@(\d[\w.-]*)", str(package(each).get("packageManager"))) for each in folders)
    locks = [(tool, each.read(name)) for each in folders for name, tool in _LOCKS.items() if name in each.files]
    found = next(filter(None, named), None)
    tool, version = (found[1], found[2]) if found else (locks[0][0] if locks else "npm", "")
    lock = next((content for owner, content in locks if owner == tool), None)
    frozen = "" if lock is None else " --frozen-lockfile"
    if tool == "npm":
        return Packager("npm install" if lock is None else "npm ci", "npm install --no-save", "npx", "npm run")
    if tool == "pnpm":
        layout = "".join(re.findall(r"lockfileVersion: \D?(\d+)", lock or "")[:1])
        pnpm = f"npx --yes pnpm@{version or _PNPM_BY_LOCK.get(layout, '10')}"
        return Packager(
            f"{pnpm} install{frozen}",
            f"{pnpm} add --save-dev --ignore-workspace-root-check",
            f"{pnpm} exec",
            f"{pnpm} run",
        )
    layout = "".join(re.findall(r"__metadata:\s+version: (\d+)", lock or "")[:1])
    version = version or ("1" if not layout else "4" if int(layout) > 6 else "3")
    if version.partition(".")[0] == "1":
        yarn = f"npx --yes yarn@{version}"
        return Packager(
            f"{yarn} install{frozen}", f"{yarn} add --dev --ignore-workspace-root-check", f"{yarn} run", f"{yarn} run"
        )
    yarn = f"npx --yes --package @yarnpkg/cli-dist@{version} yarn"
    return Packager(
        f"{yarn} install --{'immutable' if lock else 'no-immutable'}", f"{yarn} add --dev", f"{yarn} run", f"{yarn} run"
    )


def node_version(manifest: Manifest, tested: str | None) -> str:
    """The pinned one, else the one that the project's CI has, else the current long-term release."""
    for each in (manifest, *manifest.above()):
        for name in (".nvmrc", ".node-version", ".tool-versions"):
            if pinned := re.search(r"^(?:nodejs )?v?(\d[\d.]*|lts/\S+)", each.read(name), re.MULTILINE):
                return pinned[1]
    return tested or "lts/*"


# JOINED script:
# The shell script of the evaluate workflow's install step.


def install_script(install: Install | None, packages: list[str]) -> Script:
    """Leaves the project and pytest in `.venv`. Without an `install`, the project is not Python's."""
    lines = Script()
    if packages:
        lines += ["sudo apt-get update", f"sudo apt-get install --yes {shlex.join(dict.fromkeys(packages))}"]
    if install is None:
        return Script([*lines, "echo 'Each side is prepared by evaluation.setup in config.yaml.'"])
    lines += ["python -m venv .venv", ". .venv/bin/activate"]
    if program := install.program:
        # In an environment of its own, so that its dependencies do not meet the project's.
        # An old Python would get a Poetry that cannot read today's lock files. The workflow also sets up 3.12.
        # PDM must not be newer than the project's Python, in which it runs its own libraries.
        old = program == "poetry" and re.fullmatch(r"3\.[0-9]", install.python)
        python = '"$(command -v python3.12 || echo python)"' if old else "python"
        lines += [
            f"{python} -m venv .venv/tools",
            f".venv/tools/bin/python -m pip install --quiet {shlex.join(install.program_packages)}",
            f"ln -sf ../tools/bin/{program} .venv/bin/{program}",
        ]
    return Script([*lines, *install.steps, "python -c 'import pytest' || python -m pip install pytest"])


# JOINED plan:
# All that `init` works out about running a project's tests: from its files, and from its own CI.

_SCRIPT = re.compile(r"""(\w+=("[^"]*"|'[^']*'|\S*) )*(npx|npm|pnpm|yarn|node) """)


class Plan(NamedTuple):
    """`is_python` is false where another runner has the tests, and `node` is None where Node is not needed."""

    install: Install
    carried: Carried
    is_python: bool
    node: str | None

    @property
    def script(self) -> Script:
        return install_script(self.install if self.is_python else None, self.carried.packages)

    def assumptions(self) -> list[str]:
        install, carried = self.install, self.carried
        steps = "; ".join(install.steps) or "pytest alone, since no packaging or requirements file was found"
        lines = [f"Python {install.python}, installed with {install.tool}: {steps}"] if self.is_python else []
        lines += [f"Node {self.node}"] if self.node else []
        if carried.job:
            parts = {"system packages": carried.packages, "services": carried.services, "variables": carried.env}
            taken = "".join(f"; {kind}: {', '.join(names)}" for kind, names in parts.items() if names)
            lines.append(f"Your tests run in {carried.job}, which was read{taken}")
        return lines


def project_files(folder: Path) -> list[str]:
    return Git(folder).names("ls-files", "--cached", "--others", "--exclude-standard")


def plan_tests(folder: Path, root: str, command: str | None) -> Plan:
    """`root` and `command` are the evaluation's settings, and `folder` holds the store."""
    project = Path(os.path.normpath(folder / root))
    manifest = Manifest(project, Git(folder).top, project_files(project))
    uses_node = bool(command) and "package.json" in manifest.files
    has_python = any(name.endswith(".py") and "test" in name for name in manifest.files)
    is_python = not command or (has_python and not _SCRIPT.match(command))
    carried = carry(manifest, python=is_python)
    install = detect_install(project, manifest.top, manifest.files, carried.needs)
    return Plan(install, carried, is_python, node_version(manifest, carried.node) if uses_node else None)


# JOINED npm_scripts:
# What `npm test` comes down to: the runner that it calls, how, and whether the project is built first.

_VALUE = r"""(?:"[^"]*"|'[^']*'|[^\s"'])*"""
_COMMAND = re.compile(r"""(?:"[^"]*"|'[^']*'|\d?>&\d|[^&|;"'])+""")
_SCRIPTS = re.compile(
    r"\b(?:(?:npm|pnpm|yarn)(?: run(?:-script)?)?(?: -\S+)* ([\w:.-]+)|(?:npm-run-all|run-[sp]) (.*))"
)
_RUNNER = re.compile(r"(?:^|[\s/])_?(vitest|jest|mocha)(?:\.[cm]?js)?(?=\s|$)|\b(node|tsx)(?=.*\s--test(?:\s|$))")
# These report in another way, wait for edits, or stop at the first failure.
_UNWANTED = re.compile(
    rf"(?:^\s+(?:run|watch)|\s+(?:--(?:test-)?reporter[\w-]*|--outputFile[\w.]*|-R|-O)[= ]{_VALUE}"
    rf"|\s+--(?:watch|bail|coverage)[\w.-]*(?:={_VALUE}| \d+)?|\s+(?:-b|--run|--ci|--ui|--test))(?=\s|$)|\s+\d?>.*"
)


class Call(NamedTuple):
    """`variables` and `arguments` are shell text. `builds` are the scripts that compile the project beforehand."""

    runner: str
    variables: str = ""
    arguments: str = ""
    builds: tuple[str, ...] = ()


def find_call(scripts: Mapping[str, object]) -> Call | None:
    builds: list[str] = []
    for script, command in _commands(scripts, "test", ()):
        if found := _RUNNER.search(command):
            before, after = command[: found.start()], command[found.end() :]
            variables = re.findall(rf"(?<!\S)[A-Z_]+={_VALUE}", before)
            if "--experimental-vm-modules" in before and "NODE_OPTIONS" not in before:
                variables.append("NODE_OPTIONS=--experimental-vm-modules")
            arguments = _UNWANTED.sub("", after).strip()
            return Call(found[1] or found[2], " ".join(variables), arguments, tuple(dict.fromkeys(builds)))
        builds += [name for name in script if re.match(r"build|compile", name)][:1]
    return None


def _commands(
    scripts: Mapping[str, object], name: str, callers: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], str]]:
    """In the order in which they run, each with the scripts that led to it."""
    inside = (*callers, name)
    for command in _COMMAND.findall(f"{scripts.get(f'pre{name}') or ''};{scripts.get(name) or ''}"):
        found = _SCRIPTS.search(command)
        named = [each for each in (found[1] or found[2]).split() if each in scripts] if found else []
        if not named:
            yield inside, command
        for each in named:
            yield from () if each in inside else _commands(scripts, each, inside)


# JOINED runners:
# First guesses at the test command of a project that does not use pytest.


class Runner(NamedTuple):
    """`paths` is empty where the tests are Python's, and found the usual way."""

    command: str
    junit: str = "junit.xml"
    setup: str | None = None
    paths: tuple[str, ...] = ()
    root: str = "."


_SCRIPT_TESTS = ("test", "tests", "test.*", "**/__tests__", "**/*.{test,spec}.*", "**/__snapshots__", "**/__mocks__")
_SCRIPT_SETTINGS = ("{jest,vitest}.config.*", ".mocharc.*")
# What comes before the project's own arguments, and after them.
_SCRIPT_RUNNERS = {
    "vitest": ("vitest run", "--reporter=junit --outputFile=junit.xml"),
    "jest": ("jest", "--ci --reporters=jest-junit"),
    "mocha": ("mocha", "--no-bail --reporter xunit --reporter-option output=junit.xml"),
    **{
        name: (f"{name} --test --test-reporter=junit --test-reporter-destination=junit.xml", "")
        for name in ("node", "tsx")
    },
}
_BY_FILE = {
    "pom.xml": Runner("mvn --batch-mode --fail-never test", "**/surefire-reports/TEST-*.xml", paths=("**/src/test",)),
    "gradlew": Runner("./gradlew --continue cleanTest test", "**/test-results/test/*.xml", paths=("**/src/test",)),
    "go.mod": Runner(
        "go run gotest.tools/gotestsum@v1.13.0 --junitfile junit.xml -- -count=1 ./...",
        paths=("**/*_test.go", "**/testdata"),
    ),
    "composer.json": Runner("vendor/bin/phpunit --log-junit junit.xml", setup="composer install", paths=("tests",)),
}
PYTEST = Runner("python -m pytest --continue-on-collection-errors --maxfail=0 --junitxml=junit.xml")


def guess_runner(folder: Path, files: Collection[str]) -> Runner | None:
    """That of the project in `folder`, or else of the only one below it that has a runner."""
    manifest = Manifest(folder, Git(folder).top, files)
    if runner := _runner(manifest):
        return runner
    marked = (path for path in files if "/" in path and basename(path) in (*_BY_FILE, "package.json"))
    places = {dirname(path) for path in marked if not (is_hidden(path) or is_aside(path) or tests_folder(path, files))}
    found = {place: runner for place in places if (runner := _runner(manifest.below(place)))}
    outermost = [place for place in found if not any(is_within(place, other) for other in found.keys() - {place})]
    return found[outermost[0]]._replace(root=outermost[0]) if len(outermost) == 1 else None


def _runner(manifest: Manifest) -> Runner | None:
    def present(paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(path for path in paths if any(map(matcher([path]), manifest.files)))

    runner = next((each for name, each in _BY_FILE.items() if name in manifest.files), None) or _script_runner(manifest)
    return runner and runner._replace(paths=(present(runner.paths) or runner.paths) + present(_SCRIPT_SETTINGS))


def _script_runner(manifest: Manifest) -> Runner | None:
    declared = package(manifest)
    packages = table(declared, "dependencies") | table(declared, "devDependencies")
    listed = (Call(name) for name in ("vitest", "jest", "mocha") if name in packages or name in declared)
    call = find_call(table(declared, "scripts")) or next(listed, None)
    if call is None:
        return None
    tool, (program, options) = packager(manifest), _SCRIPT_RUNNERS[call.runner]
    words = (call.variables, "" if call.runner == "node" else tool.run, program, call.arguments, options)
    reporter = [f"{tool.add} jest-junit"] if call.runner == "jest" and "jest-junit" not in packages else []
    setup = [tool.install, *reporter, *(f"{tool.script} {name}" for name in call.builds)]
    return Runner(" ".join(filter(None, words)), setup=" && ".join(setup), paths=_SCRIPT_TESTS)
