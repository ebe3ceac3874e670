"""What nox's test session needs, read from the noxfile's syntax tree. The file is never run."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from darwin_memo.base.errors import MemoError
from darwin_memo.evaluation.installers.manifest import Manifest, strings, table
from darwin_memo.evaluation.installers.needs import ALL, UNKNOWN, Needs
from darwin_memo.evaluation.installers.pip import add_pip, add_sync, add_uv_run


def read(manifest: Manifest, python: str) -> Needs | None:
    try:
        module = ast.parse(manifest.read("noxfile.py"))
    except (SyntaxError, ValueError) as error:
        raise MemoError(f"{manifest.folder / 'noxfile.py'} is not valid Python: {error}.") from None
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    sessions = [each for each in functions.values() if "session" in " ".join(map(ast.unparse, each.decorator_list))]
    named = [each for each in sessions if re.fullmatch(r"(run_|unit_?|py)?tests?|unit", each.name)]
    session = next(iter(named + [each for each in sessions if "'pytest'" in ast.unparse(each)]), None)
    if session is None:
        return None
    names: dict[str, Any] = {}
    for node in module.body:
        _assign(node, names)
    needs = Needs()
    backend = names.get("nox.options.default_venv_backend") or names.get("options.default_venv_backend")
    for decorator in session.decorator_list:
        if isinstance(decorator, ast.Call):
            needs.pythons += strings(_keyword(decorator, "python", names))
            backend = _keyword(decorator, "venv_backend", names) or backend
            _take_nox_uv(decorator, names, needs)
    for call in _calls(session, functions, names):
        _take(call, names, needs, manifest, "uv" if backend == "uv" else "pip")
    return needs


def _take_nox_uv(decorator: ast.Call, names: dict[str, Any], needs: Needs) -> None:
    """nox-uv's decorator names the extras and groups that it syncs."""
    selections = {
        "uv_extras": needs.extras,
        "uv_all_extras": needs.extras,
        "uv_no_extras": needs.without_extras,
        "uv_groups": needs.groups,
        "uv_only_groups": needs.groups,
        "uv_all_groups": needs.groups,
        "uv_no_groups": needs.without_groups,
    }
    for keyword, selected in selections.items():
        given = strings(_keyword(decorator, keyword, names))
        if any(UNKNOWN in name for name in given):
            needs.unread.append(f"noxfile.py, line {decorator.lineno}: what `{keyword}` works out when it runs")
        if not keyword.startswith("uv_all_"):
            selected += [name for name in given if UNKNOWN not in name]
        elif given == ["True"]:
            selected.append(ALL)


def _calls(node: ast.AST, functions: dict[str, ast.FunctionDef], names: dict[str, Any]) -> Iterator[ast.Call]:
    """In order, through the file's own functions. Of an `if`, only the `else`: the rest is a special case."""
    _assign(node, names)
    if isinstance(node, ast.Call):
        yield node
        if isinstance(node.func, ast.Name) and (called := functions.get(node.func.id)):
            given = zip(called.args.args, node.args, strict=False)
            names |= {parameter.arg: _value(argument, names) for parameter, argument in given}
            yield from _calls(called, {name: each for name, each in functions.items() if each is not called}, names)
    for child in node.orelse if isinstance(node, ast.If) else ast.iter_child_nodes(node):
        yield from _calls(child, functions, names)


def _take(call: ast.Call, names: dict[str, Any], needs: Needs, manifest: Manifest, installer: str) -> None:
    method = call.func.attr if isinstance(call.func, ast.Attribute) else None
    words, source = _words(call.args, names), f"noxfile.py, line {call.lineno}"
    syncs = words[:1] in (["uv"], ["poetry"], ["pdm"]) and words[1:2] in (["sync"], ["install"])
    if (method == "install" or syncs) and any(UNKNOWN in word for word in words):
        needs.unread.append(f"{source}: what `{ast.unparse(call)}` works out when it runs")
    if method == "dependency_groups":
        needs.groups += words[1:]
    elif method == "install":
        add_pip(needs, words, manifest, source, program=installer)
    elif method in ("run", "run_install", "run_always"):
        if syncs:
            add_sync(needs, words, manifest)
        elif words[:2] == ["uv", "run"]:
            add_uv_run(needs, words, manifest, source)
        elif found := re.match(r"(python -m |uv )?pip install ", " ".join(words)):
            program = "uv" if words[0] == "uv" else "pip"
            add_pip(needs, words[len(found[0].split()) :], manifest, source, program=program)
        needs.commands.append(" ".join(words))
        variables = table(_keyword(call, "env", names)) | table(names.get("session.env"))
        needs.add_env({name: str(value) for name, value in variables.items()}, "noxfile.py")


def _assign(node: ast.AST, names: dict[str, Any]) -> None:
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if isinstance(target, ast.Name | ast.Attribute):
            names[ast.unparse(target)] = _value(node.value, names)
        elif isinstance(target, ast.Subscript):
            entry = {str(_value(target.slice, names)): _value(node.value, names)}
            names[ast.unparse(target.value)] = table(names.get(ast.unparse(target.value))) | entry


def _keyword(call: ast.Call, name: str, names: dict[str, Any]) -> Any:
    return next((_value(each.value, names) for each in call.keywords if each.arg == name), None)


def _words(nodes: list[ast.expr], names: dict[str, Any]) -> list[str]:
    return [word for node in nodes for word in strings(_value(node, names)) or [UNKNOWN] if word]


def _value(node: ast.expr | None, names: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(value):
            return str(value)
        case ast.Name(name):
            return names.get(name, UNKNOWN)
        case ast.Starred(inner) | ast.FormattedValue(inner):
            return _value(inner, names)
        case ast.List(items) | ast.Tuple(items):
            return _words(items, names)
        case ast.Dict(keys, values):
            return {str(_value(key, names)): _value(each, names) for key, each in zip(keys, values, strict=True)}
        case ast.JoinedStr(parts):
            return "".join(_words(parts, names))
        case ast.BinOp(left, ast.Add(), right) if isinstance(_value(left, names), list):
            return _words([left, right], names)
        case ast.Call(ast.Attribute(attr="dependency_groups")):
            return ""  # Taken as a call of its own.
    return UNKNOWN
