"""Works out the simple ones among GitHub's `${{ }}` expressions, and picks one row of a matrix."""

import re
from collections.abc import Mapping
from itertools import islice, product
from typing import Any

from darwin_memo.tasks.evaluation.installers.manifest import table
from darwin_memo.tasks.evaluation.installers.needs import UNSTABLE
from darwin_memo.tasks.evaluation.installers.python import PREFERRED

Context = Mapping[str, str]
OTHER_SYSTEM = re.compile(r"(?i)windows|macos")
_ROWS_LIMIT = 2000
_OTHER_WORK = re.compile(r"lint|docs|mypy|typing|flake8|experimental': True|\d\.\d+t\b")


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


def fill(value: Any, context: Context) -> str:
    """What cannot be worked out, as a secret cannot, stays as it is written."""

    def replace(found: re.Match[str]) -> str:
        result = _evaluate(found[1], context)
        return found[0] if result is None else result

    return re.sub(r"\$\{\{(.*?)\}\}", replace, as_text(value), flags=re.DOTALL)


def is_ruled_out(condition: Any, context: Context) -> bool:
    written = as_text(condition).strip().removeprefix("${{").removesuffix("}}")
    return bool(written) and _evaluate(written, context) in ("", "false")


def _evaluate(expression: str, context: Context) -> str | None:
    expression = expression.strip()
    if re.search(r"(?<!\w)\(", expression):
        return None
    if "||" in expression:
        first, rest = (_evaluate(part, context) for part in expression.split("||", 1))
        return rest if first in ("", "false") else first
    if "&&" in expression:
        first, rest = (_evaluate(part, context) for part in expression.split("&&", 1))
        return first if first in ("", "false") or (first is None and rest not in ("", "false")) else rest
    if found := re.fullmatch(r"(.+?)([=!])=(.+)|(startsWith|contains)\((.+?),(.+)\)", expression):
        left, right = _evaluate(found[1] or found[5], context), _evaluate(found[3] or found[6], context)
        if left is None or right is None:
            return None
        left, right = left.lower(), right.lower()
        tests = {"=": left == right, "!": left != right, "startsWith": left.startswith(right)}
        return as_text(tests.get(found[2] or found[4], right in left))
    if expression.startswith("!"):
        value = _evaluate(expression[1:], context)
        return None if value is None else as_text(value in ("", "false"))
    if found := re.fullmatch(r"'([^']*)'|(true|false|[\d.]+)", expression):
        return found[1] or found[2] or ""
    expression = re.sub(r"\['?([\w-]+)'?\]", r".\1", expression)
    return context.get(expression, "" if expression.startswith("matrix.") and "matrix" in context else None)


def matrix_rows(job: Mapping[str, Any]) -> list[dict[str, Any]]:
    matrix = table(job, "strategy", "matrix")
    axes = {key: each for key, each in matrix.items() if isinstance(each, list) and key not in ("include", "exclude")}
    added, excluded = (
        [table(row) for row in rows] if isinstance(rows := matrix.get(key), list) else []
        for key in ("include", "exclude")
    )
    # Versions are listed from old to new; of other things, the usual one comes first.
    ordered = [each[::-1] if re.search(r"\d\.\d", str(each)) else each for each in axes.values()]
    rows = [dict(zip(axes, each, strict=True)) for each in islice(product(*ordered), _ROWS_LIMIT)] if axes else []
    rows = [row for row in rows if not any(all(row.get(k) == v for k, v in each.items()) for each in excluded)]
    own = list(rows)
    for each in added:
        extended = [row for row in own if all(row[key] == value for key, value in each.items() if key in axes)]
        for row in extended:
            row.update(each)
        rows += [] if extended else [each]
    return rows


def best_row(rows: list[dict[str, Any]], python: str) -> dict[str, Any]:
    """Linux, released versions, and the Python that comes nearest to the wanted one."""

    def rank(row: dict[str, Any]) -> tuple[bool, bool, int]:
        values = " ".join(map(str, row.values()))
        named = " ".join(str(value) for key, value in row.items() if "py" in str(key))
        places = (place for place, each in enumerate((python, *PREFERRED)) if re.search(rf"\b{each}\b", named))
        unusual = UNSTABLE.search(values.replace("ubuntu-latest", "")) or _OTHER_WORK.search(str(row))
        return bool(OTHER_SYSTEM.search(values)), bool(unusual), next(places, len(PREFERRED) + 1)

    return min(rows, key=rank, default={})


def flatten(name: str, value: Any) -> dict[str, str]:
    """`{"a": {"b": 1}}` under `matrix` gives `matrix.a.b`."""
    nested = (pair for key, each in table(value).items() for pair in flatten(f"{name}.{key}", each).items())
    return {name: as_text(value), **dict(nested)}
