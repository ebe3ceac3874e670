"""What one of tox's test environments needs, from any of the four files that can declare it.

Settings in TOML are first rewritten in the shape of tox.ini. What cannot be worked out is left in braces.
"""

import ast
import os
import re
from collections.abc import Callable, Collection
from itertools import product
from posixpath import normpath
from typing import Any, NamedTuple

from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName

from darwin_memo.base.secrets import mask
from darwin_memo.evaluation.installers.manifest import Manifest, strings, table
from darwin_memo.evaluation.installers.needs import UNSTABLE, Needs, with_flag
from darwin_memo.evaluation.installers.pip import add_pip

_Sections = dict[str, dict[str, str]]
_CONDITION = re.compile(r"([\w!{}.,-]+(?:(?<=,) +[\w!{}.,-]+)*):(?:\s+|$)(.*)")
_PYTHON_FACTOR = re.compile(r"(?:^|-)(?:py3\.?|3\.)(\d+)(?:-|$)")
_OTHER_WORK = re.compile(r"lint|docs?\b|mypy|typ(e|ing)|flake8|style|format|bench")
_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
_CI_VARIABLES = {"CI": "true", "GITHUB_ACTIONS": "true"}
_MAX_REFERENCE_DEPTH = 5


class _Environment(NamedTuple):
    """The tox environment that conditions are about."""

    name: str = ""
    factors: Collection[str] = ()


def read(manifest: Manifest, python: str) -> Needs | None:
    sections = _sections(manifest, _Environment())
    if not any(name.startswith("testenv") for name in sections):
        return None
    core = sections.get("tox") or sections.get("tox:tox", {})
    listed = _expand(re.sub(r"#.*", "", core.get("envlist") or core.get("env_list", "")))
    name = _choose_environment(listed, sections, python)
    factors = {*name.split("-"), "py" + python.replace(".", ""), "py3", python, "linux"}
    sections = _sections(manifest, _Environment(name, factors))
    own_sections = [section for section in sections if name in _expand(section.partition("testenv:")[2])]

    def setting(*spellings: str) -> list[str]:
        for section, key in product([*own_sections, "testenv"], spellings):
            if key in sections.get(section, {}):
                return _lines(sections[section][key], sections, factors)
        return []

    needs = Needs(
        extras=re.findall(r"[\w.-]+", " ".join(setting("extras"))),
        groups=re.findall(r"[\w.-]+", " ".join(setting("dependency_groups"))),
        commands=setting("commands"),
        pythons=[_python_of(entry) for entry in listed if _python_of(entry)],
    )
    _add_dependencies(needs, setting, manifest)
    _add_variables(needs, setting("setenv", "set_env"), manifest, python)
    if own_installer := setting("install_command"):
        needs.unread.append(f"tox: the install command `{' '.join(own_installer)}`")
    for key in ("extras", "dependency_groups"):
        _without_substitutions(setting(key), f"the {key}", needs)
    needs.unread += [f"tox: the command `{line}`, which runs before the tests" for line in setting("commands_pre")]
    return needs


def _sections(manifest: Manifest, environment: _Environment) -> _Sections:
    """The settings in the shape of tox.ini, whichever file they come from."""
    for name in ("tox.ini", "setup.cfg"):
        sections = manifest.ini(name)
        if any(section.startswith("testenv") for section in sections):
            return sections
    native = manifest.tool("tox") or manifest.toml("tox.toml")
    if "legacy_tox_ini" in native:
        return manifest.ini("pyproject.toml", str(native["legacy_tox_ini"]))
    tables = {"tox": native, "testenv": table(native, "env_run_base")}
    tables |= {f"testenv:{name}": table(settings) for name, settings in table(native, "env").items()}
    sections = {}
    for name, settings in tables.items():
        if settings:
            sections[name] = {key: _as_ini(key, _replaced(value, environment)) for key, value in settings.items()}
    return sections


def _expand(names: str) -> list[str]:
    """Write out the choices in braces: `py{311,312}-a, b` is three names, and so is `py3{10-12}`."""
    expanded = []
    for name in re.findall(r"(?:\{[^{}]*\}|[^,\s{}])+", names):
        braces = re.search(r"\{([^{}]*)\}", name)
        if not braces:
            expanded.append(name)
            continue
        for part in braces[1].replace(" ", "").split(","):
            span = re.fullmatch(r"(\d{1,3})-(\d{1,3})", part)
            choices = range(int(span[1]), int(span[2]) + 1) if span else [part]
            for choice in choices:
                expanded += _expand(f"{name[: braces.start()]}{choice}{name[braces.end() :]}")
    return expanded


def _choose_environment(listed: list[str], sections: _Sections, python: str) -> str:
    """For this Python, the last environment on released versions; lists run from old to new.

    One with more factors than another, as `py313-no-extensions` beside `py313`, is a special case of it.
    """
    usual = [name for name in listed if not _OTHER_WORK.search(name) and not UNSTABLE.search(name)]
    versioned = [name for name in dict.fromkeys(usual) if _python_of(name)]
    candidates = [name for name in versioned if _python_of(name) == python] or versioned
    for name in reversed(candidates):
        if not any(set(other.split("-")) < set(name.split("-")) for other in candidates):
            return name
    for name in ("test", "tests", "unit", "pytest"):
        if f"testenv:{name}" in sections:
            return name
    for name in reversed(usual):
        if "testenv" in sections and f"testenv:{name}" not in sections:
            return name
    return "py"


def _python_of(environment_name: str) -> str:
    factor = _PYTHON_FACTOR.search(environment_name)
    return f"3.{factor[1]}" if factor else ""


def _lines(value: str, sections: _Sections, factors: set[str], depth: int = 0) -> list[str]:
    """The lines of a setting that hold for these factors, with references and simple substitutions filled in."""
    lines = []
    for written in value.replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", written).strip()
        if conditional := _CONDITION.fullmatch(line):
            if not any(_holds(condition, factors) for condition in _expand(conditional[1])):
                continue
            line = conditional[2]
        reference = re.fullmatch(r"\{\[(.+?)\](\w+)\}", line)
        if reference and depth < _MAX_REFERENCE_DEPTH:
            lines += _lines(sections.get(reference[1], {}).get(reference[2], ""), sections, factors, depth + 1)
            continue
        line = line.replace("{/}", "/").replace("{:}", ":")
        line = re.sub(r"\{(toxinidir|tox_root)\}", ".", line)
        line = re.sub(r"\{(?:env:\w+:|posargs:?)([^{}]*)\}", r"\1", line).strip()
        if line:
            lines.append(line)
    return lines


def _holds(condition: str, factors: set[str]) -> bool:
    return all((factor.lstrip("!") in factors) != factor.startswith("!") for factor in condition.split("-"))


def _add_dependencies(needs: Needs, setting: Callable[[str], list[str]], manifest: Manifest) -> None:
    constraints = [re.sub(r"^(-c|--constraint)[= ]*", "", line) for line in setting("constraints")]
    options = with_flag("--constraint", _without_substitutions(constraints, "the constraints", needs))
    if any(line.lower() == "true" for line in setting("pip_pre")):
        options.append("--pre")
    words = []
    for line in _without_substitutions(setting("deps"), "the dependency", needs):
        words += line.split() if line.startswith("-") else [line]
    if words:
        add_pip(needs, options + words, manifest, "tox")
    add_pip(needs, options, manifest, "tox")  # They hold for the project's own dependencies too.


def _without_substitutions(lines: list[str], what: str, needs: Needs) -> list[str]:
    """The lines with no substitution left in them. The others are noted as unread."""
    needs.unread += [f"tox: {what} {line}" for line in lines if "{" in line]
    return [line for line in lines if "{" not in line]


def _add_variables(needs: Needs, lines: list[str], manifest: Manifest, python: str) -> None:
    variables: dict[str, str] = {}
    for written in lines:
        line = _unless_ruled_out(written, python)
        name, assigned, value = line.partition("=")
        if line.startswith("file|"):
            variables |= _read_variables_file(normpath(line.removeprefix("file|").strip()), manifest, needs)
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


def _read_variables_file(path: str, manifest: Manifest, needs: Needs) -> dict[str, str]:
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


def _replaced(value: Any, environment: _Environment) -> Any:
    """The TOML value with its `replace` tables worked out."""
    if isinstance(value, list):
        entries: list[Any] = []
        for entry in value:
            result = _replaced(entry, environment)
            extends = isinstance(result, list) and table(entry).get("extend")
            entries += result if extends else [result]
        return entries
    if not isinstance(value, dict):
        return value
    if "replace" not in value:
        return {key: _replaced(entry, environment) for key, entry in value.items()}
    result = _replaced(_replacement(value, environment), environment)
    return {"value": result, "marker": value["marker"]} if "marker" in value else result


def _replacement(value: dict[str, Any], environment: _Environment) -> Any:
    if value["replace"] == "ref":
        *path, key = strings(value.get("of")) or ["env", str(value.get("env")), str(value.get("key"))]
        section = "testenv" if "env_run_base" in path else "testenv:" + "".join(path[-1:])
        return f"{{[{section}]{key}}}"
    if value["replace"] in ("env", "posargs"):
        return value.get("default", "")
    if value["replace"] != "if":
        return f"{{{value['replace']}}}"
    try:
        holds = _evaluate(ast.parse(str(value.get("condition")), mode="eval").body, environment)
    except (SyntaxError, ValueError):
        return f"{{if {value.get('condition')}}}"
    return value.get("then" if holds else "else", "")


def _evaluate(node: ast.expr, environment: _Environment) -> str | bool:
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
            return _CI_VARIABLES.get(name, "")
    raise ValueError(ast.unparse(node))


def _as_ini(key: str, value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(_as_assignment(name, entry) for name, entry in value.items())
    if not isinstance(value, list):
        return str(value)
    lines = []
    for entry in value:
        if key.startswith("commands") and isinstance(entry, list):
            lines.append(_as_ini("", entry).replace("\n", " "))
        else:
            lines.append(_as_ini(key, entry))
    return "\n".join(lines)


def _as_assignment(name: str, value: Any) -> str:
    if name == "file":
        return f"file|{value}"
    if isinstance(value, dict) and "marker" in value:
        return f"{name}={value.get('value', '')}; {value['marker']}"
    return f"{name}={_as_ini(name, value)}"
