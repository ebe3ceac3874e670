"""Reads what a project's own GitHub workflows say about running its tests."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise, product, takewhile
from pathlib import Path
from posixpath import normpath
from typing import Any, NamedTuple

from msgspec import Struct, field

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line
from darwin_memo.evaluation.installers import SETTINGS
from darwin_memo.evaluation.installers.manifest import PREFERRED, Manifest, choose_python, table
from darwin_memo.evaluation.installers.needs import UNSTABLE, Needs
from darwin_memo.evaluation.installers.pip import add_pip, add_sync, add_uv_run
from darwin_memo.github.api import SWEEP_PATH, WORKFLOW_PATH
from darwin_memo.store.config import CONFIG_LIMIT, load_yaml

# JOINED expressions:
# Works out the simple ones among GitHub's `${{ }}` expressions, and picks one row of a matrix.

Context = Mapping[str, str]
OTHER_SYSTEM = re.compile(r"(?i)windows|macos")
_ROWS_LIMIT = 2000
_OTHER_WORK = re.compile(r"lint|docs|mypy|typing|flake8|experimental': True|\d\.\d+t\b")


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


def fill(value: Any, context: Context) -> str:
    """What cannot be worked out, as a secret cannot, stays as it is written."""

    def replace(found: re.Match[str]) -> str:
        result = _evaluate(found[1], context)
        return found[0] if result is None else result

    return re.sub(r"\$\{\{(.*?)\}\}", replace, as_text(value), flags=re.DOTALL)


def is_ruled_out(condition: Any, context: Context) -> bool:
    written = as_text(condition).strip().removeprefix("${{").removesuffix("}}")
    return bool(written) and _evaluate(written, context) in ("", "false")


def _evaluate(expression: str, context: Context) -> str | None:
    expression = expression.strip()
    if re.search(r"(?<!\w)\(", expression):
        return None
    if "||" in expression:
        first, rest = (_evaluate(part, context) for part in expression.split("||", 1))
        return rest if first in ("", "false") else first
    if "&&" in expression:
        first, rest = (_evaluate(part, context) for part in expression.split("&&", 1))
        return first if first in ("", "false") or (first is None and rest not in ("", "false")) else rest
    if found := re.fullmatch(r"(.+?)([=!])=(.+)|(startsWith|contains)\((.+?),(.+)\)", expression):
        left, right = _evaluate(found[1] or found[5], context), _evaluate(found[3] or found[6], context)
        if left is None or right is None:
            return None
        left, right = left.lower(), right.lower()
        tests = {"=": left == right, "!": left != right, "startsWith": left.startswith(right)}
        return as_text(tests.get(found[2] or found[4], right in left))
    if expression.startswith("!"):
        value = _evaluate(expression[1:], context)
        return None if value is None else as_text(value in ("", "false"))
    if found := re.fullmatch(r"'([^']*)'|(true|false|[\d.]+)", expression):
        return found[1] or found[2] or ""
    expression = re.sub(r"\['?([\w-]+)'?\]", r".\1", expression)
    return context.get(expression, "" if expression.startswith("matrix.") and "matrix" in context else None)


def matrix_rows(job: Mapping[str, Any]) -> list[dict[str, Any]]:
    matrix = table(job, "strategy", "matrix")
    axes = {key: each for key, each in matrix.items() if isinstance(each, list) and key not in ("include", "exclude")}
    added, excluded = (
        [table(row) for row in rows] if isinstance(rows := matrix.get(key), list) else []
        for key in ("include", "exclude")
    )
    # Versions are listed from old to new; of other things, the usual one comes first.
    ordered = [each[::-1] if re.search(r"\d\.\d", str(each)) else each for each in axes.values()]
    rows = [dict(zip(axes, each, strict=True)) for each in islice(product(*ordered), _ROWS_LIMIT)] if axes else []
    rows = [row for row in rows if not any(all(row.get(k) == v for k, v in each.items()) for each in excluded)]
    own = list(rows)
    for each in added:
        extended = [row for row in own if all(row[key] == value for key, value in each.items() if key in axes)]
        for row in extended:
            row.update(each)
        rows += [] if extended else [each]
    return rows


def best_row(rows: list[dict[str, Any]], python: str) -> dict[str, Any]:
    """Linux, released versions, and the Python that comes nearest to the wanted one."""

    def rank(row: dict[str, Any]) -> tuple[bool, bool, int]:
        values = " ".join(map(str, row.values()))
        named = " ".join(str(value) for key, value in row.items() if "py" in str(key))
        places = (place for place, each in enumerate((python, *PREFERRED)) if re.search(rf"\b{each}\b", named))
        unusual = UNSTABLE.search(values.replace("ubuntu-latest", "")) or _OTHER_WORK.search(str(row))
        return bool(OTHER_SYSTEM.search(values)), bool(unusual), next(places, len(PREFERRED) + 1)

    return min(rows, key=rank, default={})


def flatten(name: str, value: Any) -> dict[str, str]:
    """`{"a": {"b": 1}}` under `matrix` gives `matrix.a.b`."""
    nested = (pair for key, each in table(value).items() for pair in flatten(f"{name}.{key}", each).items())
    return {name: as_text(value), **dict(nested)}


# JOINED jobs:
# Finds the job that runs a project's tests.

_END = r"(?![\w./=<>-])"
PYTHON_TESTS = re.compile(
    rf"(?<![\w.-])(py\.?test|unittest|(manage\.py|django(-admin)?) test|run_?tests\.py|tox|nox){_END}"
    r"|\b(hatch|make|just|poe|invoke|task|(pdm|poetry|uv) run)\b.*\b(tests?|cov|coverage)\b|\btests?(-\w+)?\.sh\b"
    r"|\bscripts/(test|coverage)"
)
OTHER_TESTS = re.compile(r"\b(vitest|jest|phpunit|(npm|pnpm|yarn|go|mvnw?|gradlew|composer|make)\b.*\b(test|verify))\b")
_CHECKS = re.compile(r"lint|mypy|typing|flake8|\bdocs?\b|pre-commit|format|style|release|publish|deploy|bench|e2e")


class Step(NamedTuple):
    """With expressions filled in. `folder` is relative to the top of the repository."""

    run: str
    uses: str
    given: dict[str, str]
    env: dict[str, str]
    folder: str


class Job(NamedTuple):
    """`steps` end with the one that runs the tests."""

    name: str
    steps: list[Step]
    services: dict[str, Any]
    container: bool
    context: dict[str, str]


def runs_tests(line: str, tests: re.Pattern[str]) -> bool:
    other = re.search(r"^\s*(#|echo\b)|\b(install|sync|add)\b|--notest|--version", line)
    return bool(tests.search(line)) and not other and not ("pytest" not in line and _CHECKS.search(line))


def find_job(top: Path, project: str, python: str, tests: re.Pattern[str], unread: list[str]) -> Job | None:
    """Among several, one that gates pull requests, is named for tests, and works in the project's folder."""
    found = []
    for file, workflow in _workflows(top, unread):
        # YAML reads the key `on` as true.
        gates = re.search("pull_request|push|workflow_call", str(workflow.get(True) or workflow.get("on")))
        for key, declared in table(workflow, "jobs").items():
            job = _resolve(f"{file}, job {key}", workflow, table(declared), python, tests)
            if job and (project == "." or job.steps[-1].folder == "." or project in str(job.steps)):
                name = f"{Path(file).stem} {key}".lower()
                odd = _CHECKS.search(name) or re.search("downstream|integration|nightly|minim|lowest", name)
                rank = (not gates, bool(odd), project not in str(job.steps), "test" not in str(key).lower())
                found.append((rank, job))
    return min(found, key=lambda each: each[0])[1] if found else None


def _workflows(top: Path, unread: list[str]) -> Iterator[tuple[str, dict[Any, Any]]]:
    for path in sorted(top.glob(".github/workflows/*.y*ml")):
        name = str(path.relative_to(top))
        if name not in (WORKFLOW_PATH, SWEEP_PATH):
            yield name, _load(top, name, unread)
    others = (".gitlab-ci.yml", ".circleci/config.yml", ".travis.yml", "azure-pipelines.yml", "Jenkinsfile")
    unread += [f"{name}: only GitHub's workflows are read" for name in others if (top / name).is_file()]


def _load(top: Path, name: str, unread: list[str]) -> dict[Any, Any]:
    try:
        return table(load_yaml(text.read_text(top / name, CONFIG_LIMIT), name))
    except MemoError as error:
        unread.append(str(error).rstrip("."))
        return {}


def _resolve(
    name: str, workflow: dict[str, Any], job: dict[str, Any], python: str, tests: re.Pattern[str]
) -> Job | None:
    row = best_row(matrix_rows(job), python)
    context = {"runner.os": "Linux", "github.workspace": "$GITHUB_WORKSPACE"}
    if "${{" not in str(table(job, "strategy").get("matrix")):
        context |= flatten("matrix", row)
    for service, declared in table(job, "services").items():
        for port in map(str, ports(table(declared))):
            outer, _, inner = port.rpartition(":")
            context[f"job.services.{service}.ports.{inner}"] = outer
    shared = _variables(table(workflow, "env"), context)
    shared |= _variables(table(job, "env"), context | flatten("env", shared))
    context |= flatten("env", shared)
    if OTHER_SYSTEM.search(fill(job.get("runs-on"), context)):
        return None
    defaults = table(workflow, "defaults", "run") | table(job, "defaults", "run")
    steps = []
    for step in map(table, job["steps"] if isinstance(job.get("steps"), list) else ()):
        if is_ruled_out(step.get("if"), context):
            continue
        given = _variables(table(step, "with"), context)
        if "repository" in given and "checkout" in as_text(step.get("uses")):
            return None  # It tests another project against this one.
        folder = fill((defaults | step).get("working-directory", "."), context).replace("$GITHUB_WORKSPACE", ".")
        env, run = shared | _variables(table(step, "env"), context), fill(step.get("run"), context)
        steps.append(Step(run.replace("\\\n", " "), as_text(step.get("uses")), given, env, normpath(folder)))
        if any(runs_tests(part, tests) for part in re.split(r"\n|&&", steps[-1].run)):
            return Job(name, steps, table(job, "services"), "container" in job, context)
    return None


def ports(service: dict[str, Any]) -> list[str]:
    """Each as `outer:inner`. Where GitHub would pick the outer one, it is the same as the inner."""
    listed = service.get("ports")
    plain = [str(port).removesuffix("/tcp") for port in listed] if isinstance(listed, list) else []
    return [port if ":" in port else f"{port}:{port}" for port in plain]


def _variables(declared: dict[str, Any], context: dict[str, str]) -> dict[str, str]:
    return {str(name): fill(value, context) for name, value in declared.items()}


# JOINED commands:
# Sorts the shell commands that come before a job's tests: installs, variables, and what cannot be carried over.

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


# JOINED carry:
# What the evaluate workflow takes over from the job that runs the project's tests.

_OURS = ("SOURCE", "STORE", "SHARD")
_REPLACED = re.compile(r"(?i)checkout|cache|setup-(python|uv|pdm|node|poetry|hatch)|poetry|pnpm/|harden-runner|nox@")
_PORTS = {"postg": 5432, "mysql": 3306, "mariadb": 3306, "redis": 6379, "mongo": 27017, "rabbitmq": 5672}


class Carried(Struct, kw_only=True):
    """`env` and `services` belong to the workflow. `needs.env` holds wherever the tests run."""

    job: str | None = None
    needs: Needs = field(default_factory=Needs)
    packages: list[str] = []
    env: dict[str, str] = {}
    services: dict[str, dict[str, Any]] = {}
    node: str | None = None


def carry(manifest: Manifest, *, python: bool) -> Carried:
    """With `python`, from the job that runs Python's tests; otherwise from one with another runner."""
    tests, unread = PYTHON_TESTS if python else OTHER_TESTS, list[str]()
    project = os.path.relpath(manifest.folder, manifest.top)
    job = find_job(manifest.top, project, choose_python(manifest), tests, unread)
    if job is None:
        return Carried(needs=Needs(unread=unread))
    commands, left = Commands(manifest, tests, job.name), list[str]()
    carried = Carried(job=job.name, needs=commands.needs, packages=commands.packages)
    for step in job.steps:
        commands.read(step)
        carried.needs.pythons += re.findall(r"^3\.\d+", step.given.get("python-version", ""))
        if re.fullmatch(r"[\w./*-]+", step.given.get("node-version", "")):
            carried.node = step.given["node-version"]
        if step.uses and not _REPLACED.search(step.uses):
            left.append(f"the action {step.uses.partition('@')[0]}")
    left += [f"the command `{one_line(mask(line), 100)}`" for line in commands.left]
    carried.services = _services(job, left)
    _sort_variables(job.steps[-1].env | commands.env, job, manifest, carried, left)
    if job.container:
        left.append("its container. The evaluation runs on ubuntu-latest, with any services on localhost")
    carried.needs.unread += [*unread, *(f"{job.name}: {each}" for each in left)]
    return carried


def _is_literal(value: str) -> bool:
    """The password in the address of a service that the job starts itself is no secret."""
    plain = re.sub(r"\w+://[^/@\s]*@(localhost|127\.0\.0\.1)\b", "", value)
    return "${{" not in value and mask(plain) == plain


def _sort_variables(env: dict[str, str], job: Job, manifest: Manifest, carried: Carried, left: list[str]) -> None:
    literal = Needs()
    for name, value in env.items():
        for service in carried.services if job.container else ():
            value = re.sub(rf"(?<=[@/]){re.escape(service)}(?=[:/]|$)", "localhost", value)
            value = "localhost" if value == service and "HOST" in name else value
        if name == "PYTHONPATH":
            cwd = manifest.top / job.steps[-1].folder
            absolute = re.sub(r"\$\{?GITHUB_WORKSPACE\}?", lambda _: str(manifest.top), value)
            entries = (each for each in re.sub(r"\$PWD|\$\(pwd\)", ".", absolute).split(":") if each)
            value = ":".join(os.path.relpath(cwd / each, manifest.folder) for each in entries if "$" not in each)
        if name in _OURS or not _is_literal(value):
            # Passed through the same sieve, so that a token for uploading coverage is not missed by anyone.
            sieve = Needs()
            sieve.add_env({name: ""}, job.name)
            cause = "whose name our workflow uses" if name in _OURS else "which is a secret or an expression"
            left += [f"the variable {name}, {cause}" for name in sieve.env]
            carried.needs.unread += sieve.unread
        else:
            literal.add_env({name: value}, job.name)
    carried.needs.unread += literal.unread
    for name, value in literal.env.items():
        (carried.needs.env if name in (SETTINGS, "PYTHONPATH") else carried.env)[name] = value


def _services(job: Job, left: list[str]) -> dict[str, dict[str, Any]]:
    services = {}
    for name, declared in job.services.items():
        given = table(declared) or {"image": declared}
        image = fill(given.get("image"), job.context)
        usual = [f"{port}:{port}" for start, port in _PORTS.items() if start in image and job.container][:1]
        env = {str(key): fill(value, job.context) for key, value in table(given, "env").items()}
        mapped = [fill(port, job.context) for port in ports(given)] or usual
        plain = {key: fill(given.get(key), job.context).strip() for key in ("options", "command", "entrypoint")}
        if "credentials" in given or not all(map(_is_literal, [image, *env.values(), *mapped, *plain.values()])):
            left.append(f"the service {name}, which needs a secret or an expression")
        elif image:
            service = {"image": image, "env": env, "ports": mapped, **plain}
            services[str(name)] = {key: value for key, value in service.items() if value}
            left += [f"the volumes of the service {name}"] if "volumes" in given else []
    return services
