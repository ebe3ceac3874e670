"""Tells from Python's imports which changed files a broken test can have met."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from pathlib import PurePosixPath

from darwin_memo.cues.file_types import is_prose
from darwin_memo.store.folder import Store

# Code with one of these may run any file, whatever it imports.
_UNFORESEEABLE = re.compile(rb"importlib|__import__|subprocess|runpy|pkgutil|entry_points|pytest_plugins")


class Reach:
    """Reads the files of the commit `head`, and only those that it comes to."""

    def __init__(self, store: Store, head: str) -> None:
        self._store, self._head = store, head
        self._imports: dict[str, set[str] | None] = {}

    def breaks_outside(
        self, cases: Collection[str], changed: Collection[str], is_inside: Callable[[str], bool]
    ) -> set[str]:
        """The cases that import a changed file which is not inside, and none which is. In doubt, a case is not one."""
        inside = {path for path in changed if is_inside(path) and not is_prose(path)}
        outside = {path for path in changed if not is_inside(path)}
        if not (cases and outside) or not inside <= self._files:
            return set()
        found = set()
        for case in cases:
            reached = self._reached_by(case.partition("::")[0])
            if reached & outside and not reached & inside:
                found.add(case)
        return found

    @cached_property
    def _files(self) -> set[str]:
        return {
            path for path in self._store.git.tree(self._head, without=self._store.root.name) if path.endswith(".py")
        }

    @cached_property
    def _modules(self) -> dict[str, set[str]]:
        """Each file under every name that it may have, since any of its folders may be on Python's path."""
        modules = defaultdict(set)
        for path in self._files:
            parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
            for start in range(len(parts)):
                modules[".".join(parts[start:])].add(path)
        return modules

    def _reached_by(self, test_file: str) -> set[str]:
        """Empty where imports do not tell."""
        waiting = [path for path in self._files if f"/{path}".endswith(f"/{test_file}")]
        beside = (str(folder / "conftest.py") for path in waiting for folder in PurePosixPath(path).parents)
        waiting += self._files.intersection(beside)
        reached: set[str] = set()
        while waiting:
            path = waiting.pop()
            if path not in self._imports:
                self._imports[path] = self._imported_by(path)
            imported = self._imports[path]
            if imported is None:
                return set()
            reached.add(path)
            waiting += imported - reached
        return reached

    def _imported_by(self, path: str) -> set[str] | None:
        source = self._store.git.read(f"{self._head}:./{path}")[0] or b""
        if _UNFORESEEABLE.search(source):
            return None
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError, RecursionError):
            return None
        files: set[str] = set()
        for parts in _imported_names(tree, path):
            for length in range(1, len(parts) + 1):
                files |= self._modules.get(".".join(parts[:length]), set())
        return files


def _imported_names(tree: ast.Module, path: str) -> Iterator[list[str]]:
    """Each dotted name, in its parts."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name.split(".")
        elif isinstance(node, ast.ImportFrom):
            package = path.split("/")[: -node.level] if node.level else []
            module = node.module.split(".") if node.module else []
            for alias in node.names:
                yield [*package, *module, alias.name]
