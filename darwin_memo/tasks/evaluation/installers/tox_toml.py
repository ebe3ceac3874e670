"""Rewrites tox's TOML settings in the shape of tox.ini. What cannot be worked out is left in braces."""

import ast
from collections.abc import Collection
from typing import Any, NamedTuple

from darwin_memo.tasks.evaluation.installers.manifest import strings, table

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
