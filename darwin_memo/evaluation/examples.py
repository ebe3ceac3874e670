"""Makes doctest run the evaluation's examples against a side's code, whose docstrings stay as they are.

Like the probe, it is copied beside the checkout and run by the project's interpreter, which may be Python 3.8.
"""

from __future__ import annotations

import hashlib
import os
from typing import Any


def replace_docstrings(root: str, docstrings: dict[str, dict[str, str]]) -> None:
    """Patch doctest to run these in place of a module's own. They are keyed by path from `root`, then dotted name."""
    import doctest

    find_own = doctest.DocTestFinder.find

    def find(finder: Any, module: Any, *arguments: Any, **options: Any) -> list[doctest.DocTest]:
        tests = {test.name: test for test in find_own(finder, module, *arguments, **options)}
        file = getattr(module, "__file__", None) or root
        for inner_name, docstring in docstrings.get(os.path.relpath(file, root), {}).items():
            name = module.__name__ + inner_name
            line = tests[name].lineno if name in tests else None
            tests[name] = doctest.DocTestParser().get_doctest(docstring, vars(module), name, file, line)
        return sorted(tests.values())

    doctest.DocTestFinder.find = find  # type: ignore[method-assign,assignment]


def version(item: Any) -> str:
    """A hash of what a case checks: a doctest's examples, or else the whole file from which a plugin made it."""
    examples = getattr(getattr(item, "dtest", None), "examples", None)
    if isinstance(examples, list):
        checks = [(example.source, example.want) for example in examples]
        content = ascii(checks).encode()
    elif item.path.is_file():
        content = item.path.read_bytes()
    else:
        content = b""
    return hashlib.sha256(content).hexdigest()[:16]
