"""Guesses which paths hold a project's tests, without taking its code for tests."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from posixpath import basename, dirname

from darwin_memo.evaluation.settings import Settings
from darwin_memo.globs import is_within, matcher

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "pytest.toml", "tox.ini")
_TEST_FOLDERS = {"test", "testing", "spec", "specs", "testsuite", "unittests", "e2e", "t"}
_NOT_SEARCHED = {"node_modules", "venv", "build", "dist", "site-packages", "vendor", "third_party"}
_SIDE_FOLDERS = {"docs", "doc", "examples", "example", "benchmarks", "scripts", "tools"}


def find_tests(files: Collection[str], settings: Settings) -> tuple[str, ...]:
    """Whole folders where they hold only tests, and patterns where tests stand beside code."""
    patterns = [pattern.rpartition("/")[2] for pattern in settings.words("python_files")] or ["test_*.py", "*_test.py"]
    named = settings.testpaths()
    searched = matcher(named or ["."])
    found = set()
    for path in files:
        pattern = next((each for each in patterns if fnmatchcase(basename(path), each)), None)
        hidden = any(part in _NOT_SEARCHED or part.startswith(".") for part in path.split("/")[:-1])
        if path.endswith(".py") and (path in named or (pattern and searched(path) and not hidden)):
            found.add(_test_folder(path, files) or _beside_code(path, pattern))
    if not named:
        found = {path for path in found if path.split("/")[0] not in _SIDE_FOLDERS} or found
    return tuple(sorted(path for path in found if not any(is_within(path, other) for other in found - {path})))


def _test_folder(path: str, files: Collection[str]) -> str | None:
    parts = path.split("/")[:-1]
    for depth, name in enumerate(parts):
        # Deep in a package, `testing` is as often a library for the package's users (numpy.testing).
        library = name == "testing" and depth > 0 and "/".join((*parts[:depth], "__init__.py")) in files
        likely = name in _TEST_FOLDERS and not library and (depth == 0 or "tests" not in parts[depth:])
        if name == "tests" or name.endswith(("_tests", "-tests")) or name.startswith("tests_") or likely:
            return "/".join(parts[: depth + 1])
    return None


def _beside_code(path: str, pattern: str | None) -> str:
    if pattern is None or pattern == "*.py":
        return path
    return f"{path.split('/')[0]}/**/{pattern}" if "/" in path else pattern


def find_root(files: Collection[str]) -> str:
    """The project's folder: this one, unless the only Python project here lies in a subfolder."""
    if any(name in files for name in PROJECT_FILES) or any(path.startswith("tests/") for path in files):
        return "."
    folders = {dirname(path) for path in files if basename(path) in PROJECT_FILES}
    outermost = [folder for folder in folders if not any(is_within(folder, other) for other in folders - {folder})]
    return outermost[0] if len(outermost) == 1 else "."
