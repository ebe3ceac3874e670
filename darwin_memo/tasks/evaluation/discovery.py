"""Guesses which paths hold a project's tests, without taking its code for tests."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from posixpath import basename, join, normpath, relpath

from darwin_memo.base.globs import is_within, matcher
from darwin_memo.tasks.evaluation.files import Files
from darwin_memo.tasks.evaluation.members import (
    declared_members,
    find_members,
    is_aside,
    is_hidden,
    member_of,
    tests_folder,
)
from darwin_memo.tasks.evaluation.settings import Settings, find_settings

PYTEST_NAMES = ("test_*.py", "*_test.py")
_TEST_METHOD = re.compile(rb"^[ \t]+(async )?def test\w*\(\s*self\b", re.MULTILINE)
_TEST_CLASS = re.compile(rb"^class \w+\([^)]*(Test|Case)|\bself\.assert[A-Z]", re.MULTILINE)


def find_tests(files: Files) -> tuple[str, ...]:
    """Whole folders where they hold only tests, and patterns where tests stand beside code."""
    members, root = find_members(files.paths), find_settings(files, ".")
    declared = declared_members(files, members)
    owned: dict[str, list[str]] = {}
    for path in files.paths:
        if path.endswith(".py"):
            owned.setdefault(member_of(path, members), []).append(path)
    found: set[str] = set()
    aside: set[str] = set()
    for member, paths in owned.items():
        own = find_settings(files, member)
        # A member that the root's `testpaths` pass over is tested apart, if it is one in its own right.
        apart = member in declared or (own.path is not None and member != "." and not is_aside(member))
        named = own.testpaths(member) if apart else root.testpaths()
        for place in _places(files, member, paths, own if own.path else root, named):
            inside = relpath(place, member)
            wanted = named or not (is_aside(inside) or (is_aside(member) and member not in declared))
            (found if wanted else aside).add(place)
    return _outermost(found or aside)


def _places(files: Files, member: str, paths: list[str], settings: Settings, named: list[str]) -> Iterable[str]:
    patterns = file_patterns(settings)
    searched = matcher(named or ["."])
    paths = [path for path in paths if path in named or (searched(path) and not is_hidden(path))]
    by_unittest = set(unittest_modules(files, paths, settings))
    django = normpath(join(member, "manage.py")) in files.paths and not named
    for path in paths:
        pattern = next((each for each in patterns if fnmatchcase(basename(path), each)), None)
        if not (pattern or path in named or path in by_unittest):
            continue
        folder = tests_folder(path, files.paths)
        if django and basename(folder or path) in ("tests", "tests.py") and not is_aside(relpath(path, member)):
            # Each app that is added later brings one of these.
            yield from (normpath(join(member, "**", name)) for name in ("tests", "tests.py"))
        else:
            yield folder or _beside_code(member, relpath(path, member), pattern)


def file_patterns(settings: Settings) -> list[str]:
    return [pattern.rpartition("/")[2] for pattern in settings.words("python_files")] or list(PYTEST_NAMES)


def unittest_modules(files: Files, paths: Iterable[str], settings: Settings) -> list[str]:
    """What unittest and Django would run and pytest would not, unless the project has told pytest its names.

    The name alone does not tell: `testing.py` and even `tests.py` can be the code under test.
    """
    if settings.words("python_files"):
        return []
    named = (path for path in paths if re.fullmatch(r"test(?!_).*\.py", basename(path)))
    return [path for path, source in files.read(*named).items() if holds_test_class(source)]


def holds_test_class(source: bytes) -> bool:
    return bool(_TEST_METHOD.search(source) and _TEST_CLASS.search(source))


def _beside_code(member: str, path: str, pattern: str | None) -> str:
    if pattern is None or pattern == "*.py":
        return normpath(join(member, path))
    return normpath(join(member, f"{path.split('/')[0]}/**/{pattern}" if "/" in path else pattern))


def _outermost(places: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted(each for each in places if not any(is_within(each, o) for o in places if o != each)))
