"""What the evaluate workflow takes over from the job that runs the project's tests."""

import os
import re
from typing import Any

from msgspec import Struct, field

from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line
from darwin_memo.setup.existing_ci import jobs
from darwin_memo.setup.existing_ci.commands import Commands
from darwin_memo.setup.existing_ci.expressions import fill
from darwin_memo.tasks.evaluation.installers.django import SETTINGS
from darwin_memo.tasks.evaluation.installers.manifest import Manifest, table
from darwin_memo.tasks.evaluation.installers.needs import Needs
from darwin_memo.tasks.evaluation.installers.python import choose_python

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
    tests, unread = jobs.PYTHON_TESTS if python else jobs.OTHER_TESTS, list[str]()
    project = os.path.relpath(manifest.folder, manifest.top)
    job = jobs.find_job(manifest.top, project, choose_python(manifest), tests, unread)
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


def _sort_variables(env: dict[str, str], job: jobs.Job, manifest: Manifest, carried: Carried, left: list[str]) -> None:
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


def _services(job: jobs.Job, left: list[str]) -> dict[str, dict[str, Any]]:
    services = {}
    for name, declared in job.services.items():
        given = table(declared) or {"image": declared}
        image = fill(given.get("image"), job.context)
        usual = [f"{port}:{port}" for start, port in _PORTS.items() if start in image and job.container][:1]
        env = {str(key): fill(value, job.context) for key, value in table(given, "env").items()}
        ports = [fill(port, job.context) for port in jobs.ports(given)] or usual
        plain = {key: fill(given.get(key), job.context).strip() for key in ("options", "command", "entrypoint")}
        if "credentials" in given or not all(map(_is_literal, [image, *env.values(), *ports, *plain.values()])):
            left.append(f"the service {name}, which needs a secret or an expression")
        elif image:
            service = {"image": image, "env": env, "ports": ports, **plain}
            services[str(name)] = {key: value for key, value in service.items() if value}
            left += [f"the volumes of the service {name}"] if "volumes" in given else []
    return services
