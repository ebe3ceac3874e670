"""Leads imports of the user's work tree, which an editable install sets up, into a side's checkout.

Like the probe, it is copied beside the checkout and run by the project's interpreter, which may be Python 3.8.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

with open(os.path.join(os.path.dirname(__file__), "plan.json"), encoding="utf-8") as _file:
    PLAN = json.load(_file)


def inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


def in_work_tree(path: str) -> bool:
    """Whether a path is of the user's own code, and not of a checkout or an environment that lies among it."""
    if not os.path.isabs(path):
        return False
    path = os.path.realpath(path)
    installed = inside(path, os.path.realpath(sys.prefix)) or "site-packages" in path
    return inside(path, PLAN["work_tree"]) and not inside(path, PLAN["scratch"]) and not installed


def _in_checkout(path: str) -> str:
    """The checkout's counterpart of a path in the user's work tree."""
    if not in_work_tree(path):
        return path
    return str(PLAN["top"]) + os.path.realpath(path)[len(PLAN["work_tree"]) :]


class _Redirect:
    """Wraps the import finder of an editable install, so that it leads into the checkout."""

    def __init__(self, finder: Any) -> None:
        self._finder = finder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        from importlib.util import spec_from_file_location

        spec = self._finder.find_spec(name, path, target)
        if spec is None or not spec.origin or not in_work_tree(spec.origin):
            return spec
        origin = _in_checkout(spec.origin)
        if not os.path.exists(origin):
            return None
        return spec_from_file_location(name, origin)


def lead_into_checkout() -> bool:
    """Point `sys.path` and the editable finders at the checkout. Returns whether any pointed at the work tree."""
    redirected = any(in_work_tree(entry) for entry in sys.path)
    entries = [_in_checkout(entry) for entry in sys.path]
    sys.path[:] = list(dict.fromkeys(PLAN["roots"] + entries))
    for index, finder in enumerate(sys.meta_path):
        if "editable" in str(getattr(finder, "__module__", "")):
            sys.meta_path[index] = _Redirect(finder)
            redirected = True
    return redirected
