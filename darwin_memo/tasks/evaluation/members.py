"""The projects inside a repository: a workspace's members, a backend in a subfolder, a Django site."""

import re
from collections.abc import Collection
from posixpath import basename, dirname

from darwin_memo.base.globs import is_within, matcher
from darwin_memo.tasks.evaluation.files import Files

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "pytest.toml", "tox.ini")
_TEST_FOLDERS = {"test", "testing", "spec", "specs", "testsuite", "unittests", "e2e", "t"}
_NOT_SEARCHED = {"node_modules", "venv", "build", "dist", "site-packages", "vendor", "third_party"}
_SIDE_FOLDERS = {"docs", "doc", "examples", "example", "benchmarks", "scripts", "tools"}
_PROSE = re.compile(
    r"docs?/.*\.(md|rst|txt)|[^/]*\.(md|rst)|(.*/)?(README|CHANGE|HISTORY|NEWS|LICEN[CS]E|AUTHORS)[^/]*"
)


def is_hidden(path: str) -> bool:
    """In a folder of somebody else's code, of built files, or of templates."""
    return any(part in _NOT_SEARCHED or part.startswith(".") or "{{" in part for part in path.split("/")[:-1])


def is_aside(path: str) -> bool:
    return path.split("/")[0] in _SIDE_FOLDERS


def is_prose(path: str) -> bool:
    """Written for people: the manual, a change log, a licence."""
    return bool(_PROSE.fullmatch(path))


def tests_folder(path: str, paths: Collection[str]) -> str | None:
    """The outermost folder around a file that holds nothing but tests."""
    parts = path.split("/")[:-1]
    for depth, name in enumerate(parts):
        # Deep in a package, `testing` is as often a library for the package's users (numpy.testing).
        library = name == "testing" and depth > 0 and "/".join((*parts[:depth], "__init__.py")) in paths
        likely = name in _TEST_FOLDERS and not library and (depth == 0 or "tests" not in parts[depth:])
        if name == "tests" or name.endswith(("_tests", "-tests")) or name.startswith("tests_") or likely:
            return "/".join(parts[: depth + 1])
    return None


def find_members(paths: Collection[str]) -> list[str]:
    """Subfolders that are projects of their own. A sample project among the tests is data."""
    marked = {
        dirname(path)
        for path in paths
        if "/" in path and basename(path) in (*PROJECT_FILES, "manage.py")
        if not is_hidden(path) and not tests_folder(path, paths)
        # Inside a package, these two are modules like any other.
        if not (path.endswith(".py") and f"{dirname(path)}/__init__.py" in paths)
    }
    return sorted(marked)


def member_of(path: str, members: Collection[str]) -> str:
    """The innermost member that holds a path, or else `.`."""
    return max((member for member in members if is_within(path, member)), key=len, default=".")


def declared_members(files: Files, members: Collection[str]) -> set[str]:
    """Those that the root's pyproject.toml names as its workspace."""
    try:
        workspace = files.toml("pyproject.toml")["tool"]["uv"]["workspace"]
        named, excluded = matcher(workspace["members"]), matcher(workspace.get("exclude", ()))
    except (KeyError, TypeError, AttributeError):
        return set()
    return {member for member in members if named(member) and not excluded(member)}


def find_root(paths: Collection[str]) -> str:
    """The project's folder: this one, unless the only Python project here lies in a subfolder."""
    if any(name in paths for name in (*PROJECT_FILES, "manage.py")) or any(path.startswith("tests/") for path in paths):
        return "."
    folders = set(find_members(paths))
    folders |= {dirname(path) for path in paths if basename(path) == "requirements.txt" and not is_hidden(path)}
    folders = {folder for folder in folders if not is_aside(folder) and not tests_folder(f"{folder}/", paths)}
    outermost = [folder for folder in folders if not any(is_within(folder, other) for other in folders - {folder})]
    return (outermost[0] if len(outermost) == 1 else "") or "."
