"""The fixed evaluation: which files of a commit it is made of, and its fingerprint."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from posixpath import basename, join, normpath, relpath
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git, Tree
from darwin_memo.base.globs import fixed_part, is_within, matcher
from darwin_memo.evaluation.comparison import Observation, covers
from darwin_memo.evaluation.discovery import (
    OWN_FILES,
    PYTEST_NAMES,
    Files,
    Settings,
    edited_docstrings,
    example_texts,
    file_patterns,
    find_members,
    find_settings,
    find_tests,
    holds_test_class,
    is_hidden,
    member_of,
    tests_folder,
    unittest_modules,
)
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Binding, short
from darwin_memo.store.config import Evaluation
from darwin_memo.store.folder import Store

# JOINED suite:
# The fixed evaluation: which files of a commit it is made of, and its fingerprint.

# Files that steer pytest from outside the test folders. They belong to the evaluation wherever they are.
_STEERING = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml))$"
    r"|^(src/)?((pytest|_pytest|pluggy|sitecustomize|usercustomize)(\.pyc?$|/)|[^/]+\.(dist|egg)-info/)"
)
# So do snapshots and test data under the names that tools and custom give them.
_TEST_DATA = re.compile(
    r"(^|/)(__(snapshots|fixtures|mocks)__|test[-_]?(data|fixtures)|cassettes|baseline_images)/"
    r"|\.(ambr|snap|golden)$|\.approved\.\w+$|(^|/)snap_test[^/]*\.py$"
)


class Project:
    """Where the code under test lives. Trees are read from the top of the repository."""

    def __init__(self, store: Store, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.git = Git(store.git.top, store.git.env)
        self.folder = Path(os.path.normpath(store.project / evaluation.root))
        self.root = relpath(self.folder, self.git.folder)
        self.store = relpath(store.project / store.root.name, self.git.folder)
        self._trees: dict[str, Tree] = {}
        self._files: dict[str, Files] = {}

    def whole_tree(self, commit: str) -> Tree:
        if commit not in self._trees:
            self._trees[commit] = self.git.tree(commit, without=self.store)
        return self._trees[commit]

    def tree(self, commit: str) -> Tree:
        """The project's own files, by their paths from its root."""
        whole = self.whole_tree(commit)
        if self.root == ".":
            return whole
        return {path[len(self.root) + 1 :]: entry for path, entry in whole.items() if is_within(path, self.root)}

    def changed(self, base: str, head: str) -> list[str]:
        before, after = self.tree(base), self.tree(head)
        return sorted(path for path in {*before, *after} if before.get(path) != after.get(path))

    @cached_property
    def ignored(self) -> list[str]:
        """What git ignores in the user's work tree. A folder stands for all that is in it."""
        listing = ("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        return Git(self.folder).names(*listing) if self.folder.is_dir() else []

    def files(self, commit: str) -> Files:
        if commit not in self._files:
            self._files[commit] = Files.committed(self.git, self.tree(commit))
        return self._files[commit]


class Part(NamedTuple):
    """What one pytest process runs, starting in `folder`. Paths are from the project's root.

    `names` take the place of pytest's patterns for test files, where there are any.
    """

    member: str
    folder: str
    settings: Settings
    tests: list[str]
    targets: list[str]
    names: list[str]


class Suite:
    def __init__(self, project: Project, commit: str, paths: tuple[str, ...] = (), *, chosen: bool = False) -> None:
        """Where a person has `chosen` the paths for one task, nothing runs but what is under them."""
        self.commit = commit
        self.chosen = chosen
        self._project = project
        self._tree = project.tree(commit)
        self._files = project.files(commit)
        self.paths = paths or project.evaluation.paths or find_tests(self._files)
        self._named = matcher(self.paths)

    @cached_property
    def files(self) -> Tree:
        """What both sides get from this commit."""
        return {path: entry for path, entry in self._tree.items() if self.covers(path)}

    def covers(self, path: str) -> bool:
        return self._is_bound(path) or self._is_test_data(path) or path in self._example_texts

    def _is_bound(self, path: str) -> bool:
        if _STEERING.search(path):
            return True
        return self._named(path) and path not in ("pyproject.toml", "setup.py", "setup.cfg")

    def _is_test_data(self, path: str) -> bool:
        """Known by its name, or named after a test module: `test_tax/rates.csv`, `snapshots/test_tax.txt`."""
        if _TEST_DATA.search(path):
            return True
        stems = {part.partition(".")[0] for part in path.split("/")}
        return not path.endswith(".py") and not stems.isdisjoint(self._test_modules)

    @cached_property
    def _test_modules(self) -> set[str]:
        names = {basename(path) for path in self.tests}
        return {name.removesuffix(".py") for name in names if re.fullmatch(r"(test_.+|.+_test)\.py", name)}

    @cached_property
    def _example_texts(self) -> set[str]:
        if self.chosen or self._project.evaluation.command:
            return set()
        words = list(self._project.evaluation.args)
        for member in (".", *find_members(self._tree)):
            settings = find_settings(self._files, member)
            words += [*settings.words("addopts"), *settings.testpaths(member)]
        return set(example_texts(self._files, words))

    @cached_property
    def collects_more(self) -> bool:
        """Whether files other than the tests hold cases, in a way that pytest's options and plugins do not show."""
        conftests = self._files.read(*(path for path in self._tree if basename(path) == "conftest.py"))
        return bool(self._example_texts) or any(b"pytest_collect_file" in source for source in conftests.values())

    def other_files(self, part: Part, commit: str) -> list[str]:
        """A side's files in which a plain run could find doctests, or a plugin's cases. Other tests stay out."""
        if self.chosen:
            return []
        tree = self._project.tree(commit)
        members = [other.member for other in self.parts]
        patterns = [pattern for pattern in file_patterns(part.settings) if pattern != "*.py"]
        others = []
        for path in sorted({*tree, *self._example_texts}):
            if self._named(path) or member_of(path, members) != part.member:
                continue
            is_test = tests_folder(path, tree) or any(fnmatchcase(basename(path), pattern) for pattern in patterns)
            if path in self._example_texts or not is_test:
                others.append(path)
        return others

    def docstrings(self, commit: str) -> dict[str, dict[str, str]]:
        """This suite's docstrings with examples, where a side's modules have others."""
        changed = self._project.changed(self.commit, commit)
        modules = [path for path in changed if path.endswith(".py") and not self.covers(path)]
        return edited_docstrings(self._files, self._project.files(commit), modules)

    @cached_property
    def settings(self) -> Settings:
        return find_settings(self._files, ".", *(self.paths if len(self.paths) == 1 else ()))

    @cached_property
    def _bound(self) -> Tree:
        return {path: entry for path, entry in self._tree.items() if self._is_bound(path)}

    @cached_property
    def tests(self) -> list[str]:
        """The files that cases may come from."""
        return [path for path in self._bound if self._named(path) and basename(path) not in OWN_FILES]

    @cached_property
    def parts(self) -> list[Part]:
        """Each member runs apart, as its own developers run it: two folders named `tests` cannot share a process."""
        members = find_members(self._tree)
        owned: dict[str, list[str]] = {}
        for path in self.tests:
            owned.setdefault(member_of(path, members), []).append(path)
        if self._project.evaluation.command:
            owned = {".": self.tests}
        parts = [self._part(member, tests) for member, tests in sorted(owned.items())]
        parts = [part for part in parts if part.targets]
        if self.has_doctests and all(part.member != "." for part in parts):
            parts.append(Part(".", ".", self.settings, [], [], []))
        return parts

    @property
    def has_doctests(self) -> bool:
        if self.chosen or self._project.evaluation.command:
            return False
        options = (*self.settings.words("addopts"), *self._project.evaluation.args)
        return "--doctest-modules" in options or bool(self._example_texts)

    def _part(self, member: str, tests: list[str]) -> Part:
        own = self.settings if member == "." else find_settings(self._files, member)
        settings = own if own.path else self.settings
        folder = member if own.path or not settings.path else "."
        targets: set[str] = set()
        for path in self.paths:
            place = fixed_part(path.removeprefix("./").rstrip("/"))
            place = member if is_within(member, place) else place
            inside = [fixed_part(each) for each in settings.testpaths(folder) if is_within(each, place)]
            targets.update(each for each in inside or [place] if any(is_within(test, each) for test in tests))
        outermost = sorted(each for each in targets if not any(is_within(each, other) for other in targets - {each}))
        more = sorted({basename(path) for path in unittest_modules(self._files, tests, settings)})
        return Part(member, folder, settings, tests, outermost, [*PYTEST_NAMES, *more] if more else [])

    @cached_property
    def fingerprint(self) -> str:
        evaluation = self._project.evaluation
        files = sorted((os.fsencode(path), *entry) for path, entry in self._bound.items())
        options = sorted((name, str(value)) for name, value in self.settings.options.items())
        terms = [files, options, sorted(self.paths), evaluation.root, evaluation.args, evaluation.command]
        return digest([*terms, evaluation.env] if evaluation.env else terms)


def bind(
    store: Store, commit: str, paths: tuple[str, ...] = (), tests: str | None = None, target: str | None = None
) -> Binding:
    """Fix the evaluation as it stands at `commit`, or at `tests` where another commit holds acceptance tests.

    `paths` are a person's choice. The settings are those of `target`, where there is one.
    """
    suite = Suite(Project(store, store.config_at(target, commit).evaluation), tests or commit, paths)
    return Binding(commit=commit, fingerprint=suite.fingerprint, paths=suite.paths, chosen=bool(paths), tests=tests)


def require_tests(store: Store, binding: Binding, paths: Sequence[str]) -> None:
    """Refuse a path that a person named and that holds nothing, which is most likely mistyped."""
    commit = binding.tests or binding.commit
    tree = Project(store, store.config_at(binding.commit).evaluation).tree(commit)
    for path in paths:
        if not any(map(matcher([path]), tree)):
            raise MemoError(f"Commit {short(commit)} has no file under {path}. Give paths from the project's root.")


# JOINED outside:
# Finds the test files that exist and that the evaluation does not run, so that no verdict passes them in silence.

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
