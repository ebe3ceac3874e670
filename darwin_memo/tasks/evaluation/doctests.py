"""Finds a commit's doctests: the text files that hold them, and the docstrings whose examples a change edits."""

import ast
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from posixpath import basename

from darwin_memo.tasks.evaluation.files import Files

_PROMPT = ">>>"
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def example_texts(files: Files, words: Sequence[str]) -> list[str]:
    """The text files with examples that pytest would run. `words` are its options and its `testpaths`."""
    patterns = re.findall(r"--doctest-glob[=\n](.+)", "\n".join(words)) or ["test*.txt"]
    if "--doctest-rst" in words:
        patterns.append("*.rst")
    named = []
    for path in files.paths:
        matches = any(fnmatchcase(path if "/" in pattern else basename(path), pattern) for pattern in patterns)
        if not path.endswith(".py") and (matches or (path in words and path.endswith((".txt", ".rst")))):
            named.append(path)
    return [path for path, text in files.read(*named).items() if _PROMPT.encode() in text]


def edited_docstrings(wanted: Files, present: Files, modules: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each module, the `wanted` docstrings that have to replace the `present` ones, by their dotted names.

    An empty docstring stands for examples that only `present` has. A module that cannot be parsed is passed over.
    """
    edits = {}
    old_sources, new_sources = wanted.read(*modules), present.read(*modules)
    for path in old_sources.keys() & new_sources.keys():
        try:
            old, new = _examples(old_sources[path]), _examples(new_sources[path])
        except (SyntaxError, ValueError, RecursionError):
            continue
        if old != new:
            edits[path] = {name: old.get(name, "") for name in old | new if old.get(name) != new.get(name)}
    return edits


def _examples(source: bytes) -> dict[str, str]:
    if _PROMPT.encode() not in source:
        return {}
    return {name: docstring for name, docstring in _docstrings("", ast.parse(source)) if _PROMPT in docstring}


def _docstrings(name: str, node: ast.AST) -> Iterator[tuple[str, str]]:
    """Names start with a dot, so that they can follow the module's. doctest does not look inside functions."""
    if isinstance(node, (ast.Module, *_DEFINITIONS)):
        yield name, ast.get_docstring(node, clean=False) or ""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
        return
    for child in ast.iter_child_nodes(node):
        yield from _docstrings(f"{name}.{child.name}" if isinstance(child, _DEFINITIONS) else name, child)
