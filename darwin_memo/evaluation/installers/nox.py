"""What nox's test session needs, read from the noxfile's syntax tree. The file is never run."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from darwin_memo.base.errors import MemoError
from darwin_memo.evaluation.installers.manifest import Manifest, strings, table
from darwin_memo.evaluation.installers.needs import ALL, UNKNOWN, Needs
from darwin_memo.evaluation.installers.pip import add_pip, add_sync, add_uv_run

# What the file has assigned so far, by the text of each target.
_Names = dict[str, Any]


def read(manifest: Manifest, python: str) -> Needs | None:
    try:
        module = ast.parse(manifest.read("noxfile.py"))
    except (SyntaxError, ValueError) as error:
        raise MemoError(f"{manifest.folder / 'noxfile.py'} is not valid Python: {error}.") from None
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    session = _test_session(functions)
    if session is None:
        return None
    names: _Names = {}
    for node in module.body:
        _note_assignment(node, names)
    needs = Needs()
    backend = names.get("nox.options.default_venv_backend") or names.get("options.default_venv_backend")
    for decorator in session.decorator_list:
        if isinstance(decorator, ast.Call):
            needs.pythons += strings(_keyword(decorator, "python", names))
            backend = _keyword(decorator, "venv_backend", names) or backend
            _take_nox_uv(decorator, names, needs)
    installer = "uv" if backend == "uv" else "pip"
    for call in _calls(session, functions, names):
        _take_call(call, names, needs, manifest, installer)
    return needs


def _test_session(functions: dict[str, ast.FunctionDef]) -> ast.FunctionDef | None:
    """The first session that is named for tests, or else the first that names pytest."""
    with_pytest = None
    for name, function in functions.items():
        if any("session" in ast.unparse(decorator) for decorator in function.decorator_list):
            if re.fullmatch(r"(run_|unit_?|py)?tests?|unit", name):
                return function
            if with_pytest is None and "'pytest'" in ast.unparse(function):
                with_pytest = function
    return with_pytest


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
        values = strings(_keyword(decorator, keyword, names))
        if any(UNKNOWN in name for name in values):
            needs.unread.append(f"noxfile.py, line {decorator.lineno}: what `{keyword}` works out when it runs")
        if not keyword.startswith("uv_all_"):
            selected += [name for name in values if UNKNOWN not in name]
        elif values == ["True"]:
            selected.append(ALL)


def _calls(node: ast.AST, functions: dict[str, ast.FunctionDef], names: _Names) -> Iterator[ast.Call]:
    """The calls in order, through the file's own functions. Of an `if`, only the `else`: the rest is a special case."""
    _note_assignment(node, names)
    if isinstance(node, ast.Call):
        yield node
        if isinstance(node.func, ast.Name) and node.func.id in functions:
            others = dict(functions)
            called = others.pop(node.func.id)
            passed = zip(called.args.args, node.args, strict=False)
            names |= {parameter.arg: _value(argument, names) for parameter, argument in passed}
            yield from _calls(called, others, names)
    children = node.orelse if isinstance(node, ast.If) else ast.iter_child_nodes(node)
    for child in children:
        yield from _calls(child, functions, names)


def _take_call(call: ast.Call, names: _Names, needs: Needs, manifest: Manifest, installer: str) -> None:
    method = call.func.attr if isinstance(call.func, ast.Attribute) else None
    words = _words(call.args, names)
    source = f"noxfile.py, line {call.lineno}"
    is_sync = len(words) > 1 and words[0] in ("uv", "poetry", "pdm") and words[1] in ("sync", "install")
    if (method == "install" or is_sync) and UNKNOWN in " ".join(words):
        needs.unread.append(f"{source}: what `{ast.unparse(call)}` works out when it runs")
    if method == "dependency_groups":
        needs.groups += words[1:]
    elif method == "install":
        add_pip(needs, words, manifest, source, program=installer)
    elif method in ("run", "run_install", "run_always"):
        if is_sync:
            add_sync(needs, words, manifest)
        elif words[:2] == ["uv", "run"]:
            add_uv_run(needs, words, manifest, source)
        elif pip_install := re.match(r"(python -m |uv )?pip install ", " ".join(words)):
            program = "uv" if words[0] == "uv" else "pip"
            add_pip(needs, words[len(pip_install[0].split()) :], manifest, source, program=program)
        needs.commands.append(" ".join(words))
        variables = table(_keyword(call, "env", names)) | table(names.get("session.env"))
        needs.add_env({name: str(value) for name, value in variables.items()}, "noxfile.py")


def _note_assignment(node: ast.AST, names: _Names) -> None:
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if isinstance(target, ast.Name | ast.Attribute):
            names[ast.unparse(target)] = _value(node.value, names)
        elif isinstance(target, ast.Subscript):
            entry = {str(_value(target.slice, names)): _value(node.value, names)}
            names[ast.unparse(target.value)] = table(names.get(ast.unparse(target.value))) | entry


def _keyword(call: ast.Call, name: str, names: _Names) -> Any:
    for keyword in call.keywords:
        if keyword.arg == name:
            return _value(keyword.value, names)
    return None


def _words(nodes: list[ast.expr], names: _Names) -> list[str]:
    words = []
    for node in nodes:
        words += strings(_value(node, names)) or [UNKNOWN]
    return [word for word in words if word]


def _value(node: ast.expr | None, names: _Names) -> Any:
    """The expression as a string, a list or a dict, with `UNKNOWN` for what only running it would show."""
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
            return {str(_value(key, names)): _value(entry, names) for key, entry in zip(keys, values, strict=True)}
        case ast.JoinedStr(parts):
            return "".join(_words(parts, names))
        case ast.BinOp(left, ast.Add(), right) if isinstance(_value(left, names), list):
            return _words([left, right], names)
        case ast.Call(ast.Attribute(attr="dependency_groups")):
            return ""  # Taken as a call of its own.
    return UNKNOWN
