"""Finds the test files that exist and that the evaluation does not run, so that no verdict passes them in silence."""

import re
from collections import Counter
from fnmatch import fnmatchcase
from posixpath import basename, join, normpath, relpath

from darwin_memo.base.globs import is_within
from darwin_memo.tasks.evaluation.discovery import file_patterns, holds_test_class
from darwin_memo.tasks.evaluation.files import Files
from darwin_memo.tasks.evaluation.members import is_hidden, tests_folder
from darwin_memo.tasks.evaluation.observation import Observation, covers
from darwin_memo.tasks.evaluation.suite import Project, Suite

_NOT_AMONG = "it is not among evaluation.paths in config.yaml"
_NOT_IN_ROOT = "it is outside evaluation.root in config.yaml"
_NOT_COLLECTED = "pytest collects nothing from it; see testpaths, python_files and addopts in pytest's settings"
_OTHER_LANGUAGES = re.compile(r"\.(test|spec)\.[cm]?[jt]sx?$|_test\.go$|[a-z]Tests?\.(java|kt|php)$|_spec\.rb$")
_PYTHON_NAME = re.compile(r"(test.*|.*_tests?)\.py")
_TEST = re.compile(rb"^[ \t]*(async )?def test", re.MULTILINE)


def outside_tests(project: Project, suite: Suite, head: str, *runs: Observation) -> dict[str, str]:
    """Each file, or the folder if that goes for all its tests, with the reason. Paths are from the project's root."""
    added = {
        path: entry for path, entry in project.whole_tree(head).items() if not suite.covers(relpath(path, project.root))
    }
    files = Files.committed(project.git, added | project.whole_tree(suite.commit))
    collected = {case.partition("::")[0] for run in runs for case in run.collected}
    unloaded = [node.partition("::")[0] for run in runs for node in run.unloaded]
    included = set(suite.tests)
    patterns = {pattern for part in suite.parts for pattern in file_patterns(part.settings)} - {"*.py"}
    reasons: dict[str, str | None] = {}
    for path in files.paths:
        name, own = basename(path), relpath(path, project.root)
        named = _PYTHON_NAME.fullmatch(name) or any(fnmatchcase(name, pattern) for pattern in patterns)
        if is_hidden(path) or not (named or _OTHER_LANGUAGES.search(name)):
            continue
        if own not in included:
            reasons[path] = _NOT_AMONG if is_within(path, project.root) else _NOT_IN_ROOT
        elif project.evaluation.command or own in collected or any(covers(node, own) for node in unloaded):
            reasons[path] = None
        else:
            reasons[path] = _NOT_COLLECTED
    for path, source in files.read(*(path for path, why in reasons.items() if why and path.endswith(".py"))).items():
        certain = basename(path).startswith("test_") or tests_folder(path, files.paths) or path.endswith("_test.py")
        if not (_TEST.search(source) if certain else holds_test_class(source)):
            del reasons[path]
    return {relpath(place, project.root): why for place, why in _by_folder(reasons, files).items()}


def _by_folder(reasons: dict[str, str | None], files: Files) -> dict[str, str]:
    folders = {path: tests_folder(path, files.paths) or normpath(join(path, "..")) for path in reasons}
    sorts = Counter(folder for folder, _ in {(folders[path], why) for path, why in reasons.items()})
    sizes = Counter(folders.values())

    def place(path: str) -> str:
        folder = folders[path]
        worth_naming = tests_folder(path, files.paths) or (sizes[folder] > 3 and folder != ".")
        return folder if sorts[folder] == 1 and worth_naming else path

    return {place(path): why for path, why in sorted(reasons.items()) if why}
