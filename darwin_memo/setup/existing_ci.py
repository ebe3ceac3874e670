"""Reads what a project's own GitHub workflows say about running its tests.

It finds the job that runs them, and sorts what comes before them into installs, variables, services, and what cannot
be carried over to our workflow. Only the simple ones among GitHub's `${{ }}` expressions are worked out.
"""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from itertools import islice, pairwise, product
from operator import contains, eq, ne
from pathlib import Path
from posixpath import normpath
from typing import Any, NamedTuple

from msgspec import Struct, field

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, read_text
from darwin_memo.evaluation.installers import DJANGO_SETTINGS
from darwin_memo.evaluation.installers.manifest import PREFERRED_PYTHONS, Manifest, as_list, choose_python, table
from darwin_memo.evaluation.installers.needs import UNSTABLE, Needs
from darwin_memo.evaluation.installers.pip import add_pip, add_sync, add_uv_run
from darwin_memo.github.api import SWEEP_WORKFLOW_PATH, WORKFLOW_PATH
from darwin_memo.store.config import CONFIG_LIMIT, load_yaml

_WORD_END = r"(?![\w./=<>-])"
PYTHON_TESTS = re.compile(
    rf"(?<![\w.-])(py\.?test|unittest|(manage\.py|django(-admin)?) test|run_?tests\.py|tox|nox){_WORD_END}"
    r"|\b(hatch|make|just|poe|invoke|task|(pdm|poetry|uv) run)\b.*\b(tests?|cov|coverage)\b|\btests?(-\w+)?\.sh\b"
    r"|\bscripts/(test|coverage)"
)
OTHER_TESTS = re.compile(r"\b(vitest|jest|phpunit|(npm|pnpm|yarn|go|mvnw?|gradlew|composer|make)\b.*\b(test|verify))\b")
_CHECKS = re.compile(r"lint|mypy|typing|flake8|\bdocs?\b|pre-commit|format|style|release|publish|deploy|bench|e2e")
_OTHER_SYSTEM = re.compile(r"(?i)windows|macos")
_UNUSUAL_ROW = re.compile(r"lint|docs|mypy|typing|flake8|experimental': True|\d\.\d+t\b")
# The `||` and `&&` of an expression that was not worked out are not the shell's.
_EXPRESSION_WITH_OPERATOR = re.compile(r"(\$\{\{[^|&}]*)[|&].*?\}\}")
_MAX_MATRIX_ROWS = 2000
_FALSE = ("", "false")
_COMPARISONS: dict[str, Callable[[str, str], bool]] = {
    "=": eq,
    "!": ne,
    "startsWith": str.startswith,
    "contains": contains,
}

_PIP_INSTALL = re.compile(
    r"(\S*python[\d.]* (-\w )*-I?m ?(uv )?|uv |(poetry|pdm|uv) run (python -m )?|\S*/)?pip3? install "
)
_SYNC = re.compile(r"(python[\d.]* -m )?(uv sync|poetry (install|sync)|pdm (install|sync))\b")
_APT_INSTALL = re.compile(r"(sudo (-\w+ )?(\w+=\S+ )?)?apt(-get)? (-\S+ )*install ")
_APT_WITH_VALUE = ("-t", "--target-release", "--default-release", "-o", "--option", "-c", "--config-file")
_APT_PACKAGE = re.compile(r"[a-z0-9][\w.+:=~-]*")
# These print, check style, or set up a tool that the generated install brings or does without.
_NEEDLESS_COMMAND = re.compile(
    r"(echo|printf|set|ls|pwd|cat|env|which|true|exit|source|\.|pipx|corepack|\[\[?|test)( |$)|.* (--version|-V+)$"
    r"|(sudo )?apt(-get)? (-\S+ )*(update|upgrade|clean)|.*\bpip3? (list|freeze|cache|check|--version)"
    r"|.*\b(venv|virtualenv)\b|uv (python|tool|lock|cache|tree)|(poetry|pdm) (config|env|self|check|lock|show|info|use)"
    r"|.*\b(ruff|flake8|black|isort|mypy|pyright|pylint|pre-commit|lint|fmt|typecheck|tox|nox)\b"
    r"|(npm|pnpm|yarn)( (ci|i|install)\b|$| --)"
    r"|curl .*(python-poetry\.org|astral\.sh/uv|pdm-project\.org)|(ba)?sh$|python3? -$"
)
_REPLACED_ACTION = re.compile(
    r"(?i)checkout|cache|setup-(python|uv|pdm|node|poetry|hatch)|poetry|pnpm/|harden-runner|nox@"
)
_OUR_VARIABLES = ("SOURCE", "STORE", "SHARD")
_USUAL_PORTS = {"postg": 5432, "mysql": 3306, "mariadb": 3306, "redis": 6379, "mongo": 27017, "rabbitmq": 5672}

# The values that expressions can name, such as `matrix.python`.
_Context = Mapping[str, str]


class TakenOver(Struct, kw_only=True):
    """What is taken over. `env` and `services` belong to our workflow. `needs.env` holds wherever the tests run."""

    job: str | None = None
    needs: Needs = field(default_factory=Needs)
    packages: list[str] = []
    env: dict[str, str] = {}
    services: dict[str, dict[str, Any]] = {}
    node: str | None = None


class _Step(NamedTuple):
    """A step with its expressions filled in. `folder` is relative to the top of the repository."""

    run: str
    uses: str
    inputs: dict[str, str]
    env: dict[str, str]
    folder: str


class _Job(NamedTuple):
    """A job whose `steps` end with the one that runs the tests."""

    name: str
    steps: list[_Step]
    services: dict[str, Any]
    has_container: bool
    context: _Context


def take_over_from_ci(manifest: Manifest, *, python: bool) -> TakenOver:
    """Take over from the job that runs Python's tests or, without `python`, from one with another runner."""
    tests = PYTHON_TESTS if python else OTHER_TESTS
    unread_files: list[str] = []
    job = _find_job(manifest, tests, unread_files)
    if job is None:
        return TakenOver(needs=Needs(unread=unread_files))
    commands = _CommandReader(manifest, tests, job.name)
    carried = TakenOver(job=job.name, needs=commands.needs, packages=commands.packages)
    left_out = []
    for step in job.steps:
        commands.read(step)
        carried.needs.pythons += re.findall(r"^3\.\d+", step.inputs.get("python-version", ""))
        if re.fullmatch(r"[\w./*-]+", step.inputs.get("node-version", "")):
            carried.node = step.inputs["node-version"]
        if step.uses and not _REPLACED_ACTION.search(step.uses):
            left_out.append(f"the action {step.uses.partition('@')[0]}")
    left_out += [f"the command `{one_line(mask(line), 100)}`" for line in commands.unread]
    _carry_services(job, carried, left_out)
    _carry_variables(job.steps[-1].env | commands.env, job, manifest, carried, left_out)
    if job.has_container:
        left_out.append("its container. The evaluation runs on ubuntu-latest, with any services on localhost")
    carried.needs.unread += unread_files + [f"{job.name}: {what}" for what in left_out]
    return carried


def read_workflow(top: Path, path: str, label: str | None = None) -> Any:
    """The workflow as data. Errors in its YAML call it by `label`, or else by its path."""
    return load_yaml(read_text(top / path, CONFIG_LIMIT), label or path)


def _find_job(manifest: Manifest, tests: re.Pattern[str], unread: list[str]) -> _Job | None:
    """The job that runs the tests. It preferably gates pull requests, names the project and is named for tests."""
    project = os.path.relpath(manifest.folder, manifest.top)
    python = choose_python(manifest)
    best_by_rank: dict[tuple[bool, ...], _Job] = {}
    for file, workflow in _workflows(manifest.top, unread).items():
        # YAML reads the key `on` as true.
        gates = re.search("pull_request|push|workflow_call", str(workflow.get(True) or workflow.get("on")))
        for key, declared in table(workflow, "jobs").items():
            job = _resolve_job(f"{file}, job {key}", workflow, table(declared), python, tests)
            if job is None:
                continue
            names_project = project in str(job.steps)
            if project == "." or job.steps[-1].folder == "." or names_project:
                name = f"{Path(file).stem} {key}".lower()
                is_unusual = _CHECKS.search(name) or re.search("downstream|integration|nightly|minim|lowest", name)
                rank = (not gates, bool(is_unusual), not names_project, "test" not in str(key).lower())
                best_by_rank.setdefault(rank, job)
    return best_by_rank[min(best_by_rank)] if best_by_rank else None


def _workflows(top: Path, unread: list[str]) -> dict[str, dict[Any, Any]]:
    workflows = {}
    for path in sorted(top.glob(".github/workflows/*.y*ml")):
        name = str(path.relative_to(top))
        if name not in (WORKFLOW_PATH, SWEEP_WORKFLOW_PATH):
            try:
                workflows[name] = table(read_workflow(top, name))
            except MemoError as error:
                unread.append(str(error).rstrip("."))
    others = (".gitlab-ci.yml", ".circleci/config.yml", ".travis.yml", "azure-pipelines.yml", "Jenkinsfile")
    unread += [f"{name}: only GitHub's workflows are read" for name in others if (top / name).is_file()]
    return workflows


def _resolve_job(
    name: str, workflow: dict[str, Any], job: dict[str, Any], python: str, tests: re.Pattern[str]
) -> _Job | None:
    """The job as it runs for one row of its matrix, if it runs this project's tests on Linux."""
    context = _job_context(job, python)
    job_env = _fill_values(table(workflow, "env"), context)
    job_env |= _fill_values(table(job, "env"), context | dotted_values("env", job_env))
    context |= dotted_values("env", job_env)
    if _OTHER_SYSTEM.search(fill_expressions(job.get("runs-on"), context)):
        return None
    defaults = table(workflow, "defaults", "run") | table(job, "defaults", "run")
    steps = []
    for step in steps_of(job):
        condition = as_text(step.get("if")).strip().removeprefix("${{").removesuffix("}}")
        if condition and _evaluate(condition, context) in _FALSE:
            continue
        uses = as_text(step.get("uses"))
        inputs = _fill_values(table(step, "with"), context)
        if "repository" in inputs and "checkout" in uses:
            return None  # It tests another project against this one.
        folder = fill_expressions((defaults | step).get("working-directory", "."), context).replace(
            "$GITHUB_WORKSPACE", "."
        )
        env = job_env | _fill_values(table(step, "env"), context)
        run = fill_expressions(step.get("run"), context).replace("\\\n", " ")
        steps.append(_Step(run, uses, inputs, env, normpath(folder)))
        if any(_runs_tests(command, tests) for command in re.split(r"\n|&&", run)):
            return _Job(name, steps, table(job, "services"), "container" in job, context)
    return None


def steps_of(job: dict[str, Any]) -> list[dict[str, Any]]:
    return [table(step) for step in as_list(job.get("steps"))]


def _runs_tests(line: str, tests: re.Pattern[str]) -> bool:
    only_names_them = re.search(r"^\s*(#|echo\b)|\b(install|sync|add)\b|--notest|--version", line)
    is_check = "pytest" not in line and _CHECKS.search(line)
    return bool(tests.search(line)) and not only_names_them and not is_check


def _job_context(job: dict[str, Any], python: str) -> dict[str, str]:
    context = {"runner.os": "Linux", "github.workspace": "$GITHUB_WORKSPACE"}
    if "${{" not in str(table(job, "strategy").get("matrix")):
        best_row = min(matrix_rows(job), key=lambda row: _rank_row(row, python), default={})
        context |= dotted_values("matrix", best_row)
    for service, declared in table(job, "services").items():
        for port in _ports(table(declared)):
            outer, _, inner = port.rpartition(":")
            context[f"job.services.{service}.ports.{inner}"] = outer
    return context


def _ports(service: dict[str, Any]) -> list[str]:
    """A service's ports as `outer:inner`. Where GitHub would pick the outer one, it is the same as the inner."""
    ports = [str(port).removesuffix("/tcp") for port in as_list(service.get("ports"))]
    return [port if ":" in port else f"{port}:{port}" for port in ports]


def matrix_rows(job: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The combinations that the job runs with, the most usual first."""
    matrix = table(job, "strategy", "matrix")
    axes = {}
    for key, values in matrix.items():
        if isinstance(values, list) and key not in ("include", "exclude"):
            # Versions are listed from old to new; of other things, the usual one comes first.
            axes[key] = values[::-1] if re.search(r"\d\.\d", str(values)) else values
    rows = []
    if axes:
        rows = [dict(zip(axes, values, strict=True)) for values in islice(product(*axes.values()), _MAX_MATRIX_ROWS)]
    for excluded in as_list(matrix.get("exclude")):
        rows = [row for row in rows if not _has_values(row, table(excluded))]
    added_rows = []
    for included in as_list(matrix.get("include")):
        on_axes = {key: value for key, value in table(included).items() if key in axes}
        extended = [row for row in rows if _has_values(row, on_axes)]
        for row in extended:
            row.update(table(included))
        if not extended:
            added_rows.append(table(included))
    return rows + added_rows


def _has_values(row: dict[str, Any], values: dict[str, Any]) -> bool:
    return all(row.get(key) == value for key, value in values.items())


def _rank_row(row: dict[str, Any], python: str) -> tuple[bool, bool, int]:
    """Sorts first a row with Linux, released versions, and the Python that comes nearest to the wanted one."""
    values = " ".join(str(value) for value in row.values())
    pythons = " ".join(str(value) for key, value in row.items() if "py" in str(key))
    wanted = (python, *PREFERRED_PYTHONS)
    places = [place for place, version in enumerate(wanted) if re.search(rf"\b{version}\b", pythons)]
    is_unusual = UNSTABLE.search(values.replace("ubuntu-latest", "")) or _UNUSUAL_ROW.search(str(row))
    return bool(_OTHER_SYSTEM.search(values)), bool(is_unusual), min(places, default=len(wanted))


def dotted_values(name: str, value: Any) -> dict[str, str]:
    """A value and its parts by their dotted names: `{"a": {"b": 1}}` under `matrix` gives `matrix.a.b`."""
    flat = {name: as_text(value)}
    for key, part in table(value).items():
        flat |= dotted_values(f"{name}.{key}", part)
    return flat


def as_text(value: Any) -> str:
    """A YAML value as GitHub writes it."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def fill_expressions(value: Any, context: _Context) -> str:
    """Replace the expressions in a value. One that cannot be worked out, such as a secret, stays, on one line."""

    def replace(expression: re.Match[str]) -> str:
        result = _evaluate(expression[1], context)
        return " ".join(expression[0].split()) if result is None else result

    return re.sub(r"\$\{\{(.*?)\}\}", replace, as_text(value), flags=re.DOTALL)


def _fill_values(declared: dict[str, Any], context: _Context) -> dict[str, str]:
    return {str(name): fill_expressions(value, context) for name, value in declared.items()}


def _evaluate(expression: str, context: _Context) -> str | None:
    """The expression's value, or None if it cannot be worked out."""
    expression = expression.strip()
    if re.search(r"(?<!\w)\(", expression):
        return None
    if "||" in expression:
        left, right = (_evaluate(side, context) for side in expression.split("||", 1))
        return right if left in _FALSE else left
    if "&&" in expression:
        left, right = (_evaluate(side, context) for side in expression.split("&&", 1))
        if left is None and right not in _FALSE:
            return None
        return left if left in _FALSE else right
    if comparison := re.fullmatch(r"(.+?)([=!])=(.+)|(startsWith|contains)\((.+?),(.+)\)", expression):
        left = _evaluate(comparison[1] or comparison[5], context)
        right = _evaluate(comparison[3] or comparison[6], context)
        if left is None or right is None:
            return None
        compare = _COMPARISONS[comparison[2] or comparison[4]]
        return as_text(compare(left.lower(), right.lower()))
    if expression.startswith("!"):
        value = _evaluate(expression[1:], context)
        return None if value is None else as_text(value in _FALSE)
    if literal := re.fullmatch(r"'([^']*)'|(true|false|[\d.]+)", expression):
        return literal[1] or literal[2] or ""
    name = re.sub(r"\['?([\w-]+)'?\]", r".\1", expression)
    if name.startswith("matrix.") and "matrix" in context:
        return context.get(name, "")
    return context.get(name)


class _CommandReader:
    """Collects what the shell commands of a job's steps install and set, and in `unread` those that it cannot use."""

    def __init__(self, manifest: Manifest, tests: re.Pattern[str], job: str) -> None:
        self.needs = Needs()
        self.packages: list[str] = []
        self.env: dict[str, str] = {}
        self.unread: list[str] = []
        self._manifest = manifest
        self._tests = tests
        self._job = job
        self._absent: set[str] = set()

    def read(self, step: _Step) -> None:
        cwd = self._manifest.top / step.folder
        # For each open block of the shell, whether only running it would show what it does.
        open_blocks: list[bool] = []
        for words in self._commands(step):
            if words[0] in ("if", "for", "while", "until", "case"):
                tested_files = [path for flag, path in pairwise(words) if flag in ("-f", "-e")]
                self._absent.update(path for path in tested_files if not os.path.exists(cwd / path))
                open_blocks.append(words[0] != "if" or not tested_files)
            elif words[0] in ("fi", "done", "esac"):
                open_blocks = open_blocks[:-1]
            elif open_blocks and self._absent.intersection(words):
                continue  # The job would pass it over too.
            elif any(open_blocks):
                self._leave_out(words)
            elif words[0] == "cd":
                target = "".join(words[1:2]).replace("$GITHUB_WORKSPACE", str(self._manifest.top))
                cwd = Path(os.path.normpath(cwd / target))
            elif self._take(words, cwd):
                return

    def _commands(self, step: _Step) -> Iterator[list[str]]:
        """The words of each command, with the variables filled in that are known when its line is reached."""
        for line in _EXPRESSION_WITH_OPERATOR.sub(r"\1... }}", step.run).splitlines():
            filled = re.sub(r"\$\{?(\w+)\}?", lambda use: (step.env | self.env).get(use[1], use[0]), line)
            lexer = shlex.shlex(re.sub(r"(^|\s)#.*", "", filled), posix=True, punctuation_chars=";&|")
            lexer.whitespace_split = True
            lexer.commenters = ""
            try:
                tokens = [*lexer, ";"]
            except ValueError:
                self.unread.append(line.strip())
                continue
            words: list[str] = []
            for token in tokens:
                if token in (";", "&&", "||", "|"):
                    if words:
                        yield words
                    words = []
                elif words or token not in ("then", "else", "do"):
                    words.append(token)

    def _take(self, words: list[str], cwd: Path) -> bool:
        """Take one command. True if it runs the tests."""
        variables, words = _split_assignments(words)
        line = " ".join(words)
        is_test = _runs_tests(line, self._tests)
        if is_test or not words:
            self.env |= variables
            self.needs.commands.append(line)
            if words[:2] == ["uv", "run"]:
                add_uv_run(self.needs, words, self._manifest, self._job, cwd)
            return is_test
        words = _before_redirection(words)
        arguments = words[words.index("install") + 1 :] if "install" in words else []
        if "$" in line or "`" in line:
            self._leave_out(words)
        elif _PIP_INSTALL.match(line):
            program = "uv" if re.match(r"(\S+ -m )?uv pip ", line) else "pip"
            add_pip(self.needs, arguments, self._manifest, self._job, cwd, program)
            self.needs.unread += [f"{self._job}: the variable {name}, set for one install" for name in variables]
        elif _SYNC.match(line):
            add_sync(self.needs, words[2:] if words[1] == "-m" else words, self._manifest)
        elif _APT_INSTALL.match(line):
            self._take_apt(arguments)
        else:
            self._leave_out(words)
        return False

    def _take_apt(self, arguments: list[str]) -> None:
        for before, word in pairwise(["", *arguments]):
            if before in _APT_WITH_VALUE:
                self.unread.append(f"apt-get {before} {word}")
            elif _APT_PACKAGE.fullmatch(word):
                self.packages.append(word)

    def _leave_out(self, words: list[str]) -> None:
        """Note the command as unread, unless the evaluation does as well without it."""
        line = " ".join(words)
        installs = _PIP_INSTALL.match(line) or _SYNC.match(line)
        writes_file = ">" in line and words[0] in ("echo", "cat")
        if installs or writes_file or not _NEEDLESS_COMMAND.match(line):
            self.unread.append(line)


def _split_assignments(words: list[str]) -> tuple[dict[str, str], list[str]]:
    """The variables that a command sets, exports or writes to `$GITHUB_ENV`, and the rest of its words."""
    if words[0] == "echo" and "GITHUB_ENV" in words[-1]:
        words = words[1:2]
    if words[0] == "export":
        words = words[1:]
    variables: dict[str, str] = {}
    for place, word in enumerate(words):
        assignment = re.fullmatch(r"(\w+)=(.*)", word, re.DOTALL)
        if not assignment:
            return variables, words[place:]
        variables[assignment[1]] = assignment[2]
    return variables, []


def _before_redirection(words: list[str]) -> list[str]:
    for place, word in enumerate(words):
        if re.match(r"\d?[<>]", word):
            return words[:place]
    return words


def _carry_services(job: _Job, carried: TakenOver, left_out: list[str]) -> None:
    for name, written in job.services.items():
        declared = table(written) or {"image": written}
        image = fill_expressions(declared.get("image"), job.context)
        env = _fill_values(table(declared, "env"), job.context)
        ports = [fill_expressions(port, job.context) for port in _ports(declared)]
        if not ports and job.has_container:
            ports = [f"{port}:{port}" for kind, port in _USUAL_PORTS.items() if kind in image][:1]
        options = {
            key: fill_expressions(declared.get(key), job.context).strip()
            for key in ("options", "command", "entrypoint")
        }
        values = [image, *env.values(), *ports, *options.values()]
        if "credentials" in declared or not all(_is_literal(value) for value in values):
            left_out.append(f"the service {name}, which needs a secret or an expression")
        elif image:
            service = {"image": image, "env": env, "ports": ports, **options}
            carried.services[str(name)] = {key: value for key, value in service.items() if value}
            if "volumes" in declared:
                left_out.append(f"the volumes of the service {name}")


def _carry_variables(
    env: dict[str, str], job: _Job, manifest: Manifest, carried: TakenOver, left_out: list[str]
) -> None:
    literal = Needs()
    for name, value in env.items():
        if job.has_container:
            for service in carried.services:
                value = re.sub(rf"(?<=[@/]){re.escape(service)}(?=[:/]|$)", "localhost", value)
                if value == service and "HOST" in name:
                    value = "localhost"
        if name == "PYTHONPATH":
            value = _python_path_from_project(value, manifest.top / job.steps[-1].folder, manifest)
        if name not in _OUR_VARIABLES and _is_literal(value):
            literal.add_env({name: value}, job.name)
            continue
        # Only report a variable that `add_env` would keep: nobody misses a token for uploading coverage.
        probe = Needs()
        probe.add_env({name: ""}, job.name)
        carried.needs.unread += probe.unread
        if probe.env:
            cause = "whose name our workflow uses" if name in _OUR_VARIABLES else "which is a secret or an expression"
            left_out.append(f"the variable {name}, {cause}")
    carried.needs.unread += literal.unread
    for name, value in literal.env.items():
        if name in (DJANGO_SETTINGS, "PYTHONPATH"):
            carried.needs.env[name] = value
        else:
            carried.env[name] = value


def _python_path_from_project(value: str, cwd: Path, manifest: Manifest) -> str:
    """A PYTHONPATH that holds in `cwd`, made relative to the project. Entries with unknown variables are dropped."""
    value = re.sub(r"\$\{?GITHUB_WORKSPACE\}?", lambda _: str(manifest.top), value)
    entries = re.sub(r"\$PWD|\$\(pwd\)", ".", value).split(":")
    return ":".join(os.path.relpath(cwd / entry, manifest.folder) for entry in entries if entry and "$" not in entry)


def _is_literal(value: str) -> bool:
    """Whether it holds no expression and no secret. The password of a service on localhost is no secret."""
    plain = re.sub(r"\w+://[^/@\s]*@(localhost|127\.0\.0\.1)\b", "", value)
    return "${{" not in value and mask(plain) == plain
