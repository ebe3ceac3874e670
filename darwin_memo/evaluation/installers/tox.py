"""What one of tox's test environments needs, from any of the four files that can declare it."""

import ast
import os
import re
from collections.abc import Collection
from posixpath import normpath
from typing import Any, NamedTuple

from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName

from darwin_memo.base.secrets import mask
from darwin_memo.evaluation.installers.manifest import Manifest, strings, table
from darwin_memo.evaluation.installers.needs import UNSTABLE, Needs, flagged
from darwin_memo.evaluation.installers.pip import add_pip

# JOINED tox_env:
# The variables of tox's `set_env`, with those of the files that it names.

_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


def add_variables(needs: Needs, lines: list[str], manifest: Manifest, python: str) -> None:
    variables: dict[str, str] = {}
    for written in lines:
        line = _unless_ruled_out(written, python)
        name, assigned, value = line.partition("=")
        if line.startswith("file|"):
            variables |= _read_file(normpath(line.removeprefix("file|").strip()), manifest, needs)
        elif assigned:
            variables[name.strip()] = value.strip()
        elif line:
            needs.unread.append(f"tox: the variables of {line}")
    needs.add_env(variables, "tox")


def _unless_ruled_out(line: str, python: str) -> str:
    """The line without its marker, or nothing if the marker does not hold. A semicolon may also be part of a value."""
    assignment, _, marker = line.rpartition(";")
    if not assignment:
        return line
    try:
        holds = Marker(marker).evaluate(_LINUX | {"python_version": python, "python_full_version": f"{python}.0"})
    except (InvalidMarker, UndefinedComparison, UndefinedEnvironmentName):
        return line
    return assignment if holds else ""


def _read_file(path: str, manifest: Manifest, needs: Needs) -> dict[str, str]:
    """The values go into config.yaml, which is committed. So a file that git ignores is not read."""
    if path not in manifest.files or os.path.islink(manifest.folder / path):
        needs.unread.append(f"tox: the variables in {path}, which is not in the repository")
        return {}
    variables = {}
    for name, value in re.findall(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=(.*)", manifest.read(path), re.MULTILINE):
        assignment = f"{name}={value.strip()}"
        if mask(assignment) == assignment:
            variables[name] = value.strip()
        else:
            needs.unread.append(f"tox: the variable {name} in {path}, which is a secret")
    return variables


# JOINED tox_toml:
# Rewrites tox's TOML settings in the shape of tox.ini. What cannot be worked out is left in braces.

_VARIABLES = {"CI": "true", "GITHUB_ACTIONS": "true"}


class Environment(NamedTuple):
    """The tox environment that conditions are about."""

    name: str = ""
    factors: Collection[str] = ()


def as_sections(native: dict[str, Any], environment: Environment) -> dict[str, dict[str, str]]:
    tables = {"tox": native, "testenv": table(native, "env_run_base")}
    tables |= {f"testenv:{name}": table(settings) for name, settings in table(native, "env").items()}
    return {
        name: {key: _as_ini(key, _replaced(value, environment)) for key, value in settings.items()}
        for name, settings in tables.items()
        if settings
    }


def _replaced(value: Any, environment: Environment) -> Any:
    if isinstance(value, list):
        entries: list[Any] = []
        for entry in value:
            result = _replaced(entry, environment)
            entries += result if isinstance(result, list) and table(entry).get("extend") else [result]
        return entries
    if not isinstance(value, dict):
        return value
    if "replace" not in value:
        return {key: _replaced(entry, environment) for key, entry in value.items()}
    result = _replaced(_replacement(value, environment), environment)
    return {"value": result, "marker": value["marker"]} if "marker" in value else result


def _replacement(value: dict[str, Any], environment: Environment) -> Any:
    if value["replace"] == "ref":
        *path, key = strings(value.get("of")) or ["env", str(value.get("env")), str(value.get("key"))]
        return f"{{[{'testenv' if 'env_run_base' in path else 'testenv:' + ''.join(path[-1:])}]{key}}}"
    if value["replace"] in ("env", "posargs"):
        return value.get("default", "")
    if value["replace"] != "if":
        return f"{{{value['replace']}}}"
    try:
        holds = _evaluate(ast.parse(str(value.get("condition")), mode="eval").body, environment)
    except (SyntaxError, ValueError):
        return f"{{if {value.get('condition')}}}"
    return value.get("then" if holds else "else", "")


def _evaluate(node: ast.expr, environment: Environment) -> str | bool:
    """A condition's value in a CI job that sets no variables of its own."""
    match node:
        case ast.BoolOp(ast.And(), parts):
            return all(_evaluate(part, environment) for part in parts)
        case ast.BoolOp(ast.Or(), parts):
            return any(_evaluate(part, environment) for part in parts)
        case ast.UnaryOp(ast.Not(), operand):
            return not _evaluate(operand, environment)
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [right]):
            return (_evaluate(left, environment) == _evaluate(right, environment)) == isinstance(operator, ast.Eq)
        case ast.Constant(str(text)):
            return text
        case ast.Name("env_name"):
            return environment.name
        case ast.Attribute(ast.Name("factor"), name) | ast.Subscript(ast.Name("factor"), ast.Constant(str(name))):
            return name in environment.factors
        case ast.Attribute(ast.Name("env"), name) | ast.Subscript(ast.Name("env"), ast.Constant(str(name))):
            return _VARIABLES.get(name, "")
    raise ValueError(ast.unparse(node))


def _as_ini(key: str, value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(_as_assignment(name, entry) for name, entry in value.items())
    if not isinstance(value, list):
        return str(value)
    lines = []
    for entry in value:
        is_command = key.startswith("commands") and isinstance(entry, list)
        lines.append(_as_ini("", entry).replace("\n", " ") if is_command else _as_ini(key, entry))
    return "\n".join(lines)


def _as_assignment(name: str, value: Any) -> str:
    if name == "file":
        return f"file|{value}"
    if isinstance(value, dict) and "marker" in value:
        return f"{name}={value.get('value', '')}; {value['marker']}"
    return f"{name}={_as_ini(name, value)}"


# JOINED tox:
# What one of tox's test environments needs, from any of the four files that can declare it.

_Sections = dict[str, dict[str, str]]
_CONDITION = re.compile(r"([\w!{}.,-]+(?:(?<=,) +[\w!{}.,-]+)*):(?:\s+|$)(.*)")
_PYTHON = re.compile(r"(?:^|-)(?:py3\.?|3\.)(\d+)(?:-|$)")
_OTHER_WORK = re.compile(r"lint|docs?\b|mypy|typ(e|ing)|flake8|style|format|bench")


def read(manifest: Manifest, python: str) -> Needs | None:
    sections = _sections(manifest, Environment())
    if not any(name.startswith("testenv") for name in sections):
        return None
    core = sections.get("tox") or sections.get("tox:tox", {})
    listed = _expand(re.sub(r"#.*", "", core.get("envlist") or core.get("env_list", "")))
    name = _choose(listed, sections, python)
    factors = {*name.split("-"), "py" + python.replace(".", ""), "py3", python, "linux"}
    sections = _sections(manifest, Environment(name, factors))

    def setting(*keys: str) -> list[str]:
        own = [section for section in sections if name in _expand(section.partition("testenv:")[2])]
        values = (sections[each][key] for each in (*own, "testenv") for key in keys if key in sections.get(each, {}))
        return _lines(next(values, ""), sections, factors)

    needs = Needs(
        extras=re.findall(r"[\w.-]+", " ".join(setting("extras"))),
        groups=re.findall(r"[\w.-]+", " ".join(setting("dependency_groups"))),
        commands=setting("commands"),
        pythons=[f"3.{found[1]}" for each in listed if (found := _PYTHON.search(each))],
    )
    constraints = [re.sub(r"^(-c|--constraint)[= ]*", "", line) for line in setting("constraints")]
    options = flagged("--constraint", _worked_out(constraints, "the constraints", needs))
    if "true" in map(str.lower, setting("pip_pre")):
        options.append("--pre")
    words = []
    for line in _worked_out(setting("deps"), "the dependency", needs):
        words += line.split() if line.startswith("-") else [line]
    if words:
        add_pip(needs, options + words, manifest, "tox")
    add_pip(needs, options, manifest, "tox")  # They hold for the project's own dependencies too.
    add_variables(needs, setting("setenv", "set_env"), manifest, python)
    if own_installer := setting("install_command"):
        needs.unread.append(f"tox: the install command `{' '.join(own_installer)}`")
    for key in ("extras", "dependency_groups"):
        _worked_out(setting(key), f"the {key}", needs)
    needs.unread += [f"tox: the command `{line}`, which runs before the tests" for line in setting("commands_pre")]
    return needs


def _worked_out(lines: list[str], what: str, needs: Needs) -> list[str]:
    """The lines with no substitution left in them. The others are noted as unread."""
    needs.unread += [f"tox: {what} {line}" for line in lines if "{" in line]
    return [line for line in lines if "{" not in line]


def _sections(manifest: Manifest, environment: Environment) -> _Sections:
    """In the shape of tox.ini, whichever file they come from."""
    for name in ("tox.ini", "setup.cfg"):
        if any(section.startswith("testenv") for section in manifest.ini(name)):
            return manifest.ini(name)
    native = manifest.tool("tox") or manifest.toml("tox.toml")
    if "legacy_tox_ini" in native:
        return manifest.ini("pyproject.toml", str(native["legacy_tox_ini"]))
    return as_sections(native, environment)


def _expand(names: str) -> list[str]:
    """`py{311,312}-a, b` is three names, and so is `py3{10-12}`."""
    expanded = []
    for name in re.findall(r"(?:\{[^{}]*\}|[^,\s{}])+", names):
        if not (found := re.search(r"\{([^{}]*)\}", name)):
            expanded.append(name)
            continue
        for part in found[1].replace(" ", "").split(","):
            span = re.fullmatch(r"(\d{1,3})-(\d{1,3})", part)
            for choice in map(str, range(int(span[1]), int(span[2]) + 1)) if span else [part]:
                expanded += _expand(name[: found.start()] + choice + name[found.end() :])
    return expanded


def _choose(listed: list[str], sections: _Sections, python: str) -> str:
    """For this Python, the last environment on released versions; lists run from old to new.

    One with more factors than another, as `py313-no-extensions` beside `py313`, is a special case of it.
    """
    plain = [name for name in listed if not _OTHER_WORK.search(name) and not UNSTABLE.search(name)]
    versioned = {name: f"3.{found[1]}" for name in plain if (found := _PYTHON.search(name))}
    ours = [name for name in versioned if versioned[name] == python] or list(versioned)
    ours = [name for name in ours if not any({*other.split("-")} < {*name.split("-")} for other in ours)]
    named = [name for name in ("test", "tests", "unit", "pytest") if f"testenv:{name}" in sections]
    shared = [name for name in plain if f"testenv:{name}" not in sections and "testenv" in sections]
    return next(iter(ours[::-1] + named + shared[::-1]), "py")


def _lines(value: str, sections: _Sections, factors: set[str], depth: int = 0) -> list[str]:
    lines = []
    for raw in value.replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", raw).strip()
        if found := _CONDITION.fullmatch(line):
            line = found[2] if any(_holds(each, factors) for each in _expand(found[1])) else ""
        if (other := re.fullmatch(r"\{\[(.+?)\](\w+)\}", line)) and depth < 5:
            lines += _lines(sections.get(other[1], {}).get(other[2], ""), sections, factors, depth + 1)
        elif line:
            line = line.replace("{/}", "/").replace("{:}", ":")
            line = re.sub(r"\{(toxinidir|tox_root)\}", ".", line)
            line = re.sub(r"\{(?:env:\w+:|posargs:?)([^{}]*)\}", r"\1", line).strip()
            lines += [line] if line else []
    return lines


def _holds(condition: str, factors: set[str]) -> bool:
    return all((factor.lstrip("!") in factors) != factor.startswith("!") for factor in condition.split("-"))
