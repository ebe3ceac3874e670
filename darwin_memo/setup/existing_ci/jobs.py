"""Finds the job that runs a project's tests."""

import re
from collections.abc import Iterator
from pathlib import Path
from posixpath import normpath
from typing import Any, NamedTuple

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.ci.github.models import SWEEP_PATH, WORKFLOW_PATH
from darwin_memo.setup.existing_ci import expressions
from darwin_memo.setup.existing_ci.expressions import as_text, fill, is_ruled_out
from darwin_memo.store.config import CONFIG_LIMIT, load_yaml
from darwin_memo.tasks.evaluation.installers.manifest import table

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
    row = expressions.best_row(expressions.matrix_rows(job), python)
    context = {"runner.os": "Linux", "github.workspace": "$GITHUB_WORKSPACE"}
    if "${{" not in str(table(job, "strategy").get("matrix")):
        context |= expressions.flatten("matrix", row)
    for service, declared in table(job, "services").items():
        for port in map(str, ports(table(declared))):
            outer, _, inner = port.rpartition(":")
            context[f"job.services.{service}.ports.{inner}"] = outer
    shared = _variables(table(workflow, "env"), context)
    shared |= _variables(table(job, "env"), context | expressions.flatten("env", shared))
    context |= expressions.flatten("env", shared)
    if expressions.OTHER_SYSTEM.search(fill(job.get("runs-on"), context)):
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
