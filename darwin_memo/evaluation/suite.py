"""The evaluation as one commit has it: which files it is made of, its fingerprint, and which tests it leaves out."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname, relpath
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git, Tree
from darwin_memo.base.globs import fixed_part, is_within, matcher
from darwin_memo.evaluation.comparison import Observation, file_of, holds_case
from darwin_memo.evaluation.discovery import (
    DEFAULT_FILE_PATTERNS,
    PYTEST_ONLY_FILES,
    ProjectFiles,
    PytestSettings,
    doctest_texts,
    edited_docstrings,
    find_members,
    find_settings,
    find_tests,
    group_by_member,
    holds_test_class,
    is_in_unsearched_folder,
    matching_pattern,
    member_of,
    outermost,
    tests_folder,
    unittest_modules,
)
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Binding, short
from darwin_memo.store.config import Evaluation
from darwin_memo.store.folder import Store

# Files that steer pytest from outside the test folders. They belong to the evaluation wherever they are.
_STEERS_PYTEST = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml))$"
    r"|^(src/)?((pytest|_pytest|pluggy|sitecustomize|usercustomize)(\.pyc?$|/)|[^/]+\.(dist|egg)-info/)"
)
# So do snapshots and test data under the names that tools and custom give them.
_TEST_DATA = re.compile(
    r"(^|/)(__(snapshots|fixtures|mocks)__|test[-_]?(data|fixtures)|cassettes|baseline_images)/"
    r"|\.(ambr|snap|golden)$|\.approved\.\w+$|(^|/)snap_test[^/]*\.py$"
)
_PYTHON_TEST_NAME = re.compile(r"(test.*|.*_tests?)\.py")
_OTHER_TEST_NAME = re.compile(r"\.(test|spec)\.[cm]?[jt]sx?$|_test\.go$|[a-z]Tests?\.(java|kt|php)$|_spec\.rb$")
_TEST_FUNCTION = re.compile(rb"^[ \t]*(async )?def test", re.MULTILINE)

# Why a test file is not run.
_NOT_IN_PATHS = "it is not among evaluation.paths in config.yaml"
_NOT_IN_ROOT = "it is outside evaluation.root in config.yaml"
_NOT_COLLECTED = "pytest collects nothing from it; see testpaths, python_files and addopts in pytest's settings"


class Project:
    """The code under test. `folder` is its root on disk, and `root` that folder from the top of the repository."""

    def __init__(self, store: Store, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.git = Git(store.git.top, store.git.env)
        self.folder = Path(os.path.normpath(store.project / evaluation.root))
        self.root = relpath(self.folder, self.git.folder)
        self.store = relpath(store.project / store.root.name, self.git.folder)
        self._trees: dict[str, Tree] = {}
        self._files: dict[str, ProjectFiles] = {}

    def whole_tree(self, commit: str) -> Tree:
        """The repository's files but for the store, by their paths from its top."""
        if commit not in self._trees:
            self._trees[commit] = self.git.tree(commit, without=self.store)
        return self._trees[commit]

    def tree(self, commit: str) -> Tree:
        """The project's own files, by their paths from its root."""
        whole = self.whole_tree(commit)
        if self.root == ".":
            return whole
        return {path[len(self.root) + 1 :]: entry for path, entry in whole.items() if is_within(path, self.root)}

    def files(self, commit: str) -> ProjectFiles:
        if commit not in self._files:
            self._files[commit] = ProjectFiles.committed(self.git, self.tree(commit))
        return self._files[commit]

    def changed(self, base: str, head: str) -> list[str]:
        before = self.tree(base)
        after = self.tree(head)
        return sorted(path for path in {*before, *after} if before.get(path) != after.get(path))

    @cached_property
    def ignored(self) -> list[str]:
        """What git ignores in the user's work tree. A folder stands for all that is in it."""
        if not self.folder.is_dir():
            return []
        return Git(self.folder).names("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")


class Part(NamedTuple):
    """What one pytest process runs, starting in `folder`. Paths are from the project's root.

    `targets` are given to pytest as arguments. `file_patterns` take the place of its own, where there are any.
    """

    member: str
    folder: str
    settings: PytestSettings
    tests: list[str]
    targets: list[str]
    file_patterns: list[str]


class Suite:
    """The tests of one commit, with their data and settings. Both sides run these, whatever tests they have."""

    def __init__(self, project: Project, commit: str, paths: tuple[str, ...] = (), *, chosen: bool = False) -> None:
        """Where a person has `chosen` the paths for one task, nothing runs but what is under them."""
        self.commit = commit
        self.chosen = chosen
        self._project = project
        self._tree = project.tree(commit)
        self._files = project.files(commit)
        self.paths = paths or project.evaluation.paths or find_tests(self._files)
        self._is_in_paths = matcher(self.paths)

    def covers(self, path: str) -> bool:
        """Whether a path, of any commit, belongs to the evaluation and not to the code under test."""
        return self._is_fingerprinted(path) or self._is_test_data(path) or path in self._doctest_texts

    @cached_property
    def files(self) -> Tree:
        """What both sides get from this commit."""
        return {path: entry for path, entry in self._tree.items() if self.covers(path)}

    @cached_property
    def tests(self) -> list[str]:
        """The files that cases may come from."""
        in_paths = [path for path in self._fingerprinted if self._is_in_paths(path)]
        return [path for path in in_paths if basename(path) not in PYTEST_ONLY_FILES]

    @cached_property
    def settings(self) -> PytestSettings:
        if len(self.paths) == 1:
            return find_settings(self._files, ".", self.paths[0])
        return find_settings(self._files, ".")

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the files and settings, by which a ticket is bound to this evaluation."""
        evaluation = self._project.evaluation
        files = sorted((os.fsencode(path), *entry) for path, entry in self._fingerprinted.items())
        options = sorted((name, str(value)) for name, value in self.settings.options.items())
        terms: list[object] = [files, options, sorted(self.paths), evaluation.root, evaluation.args, evaluation.command]
        if evaluation.env:
            terms.append(evaluation.env)
        return digest(terms)

    @cached_property
    def parts(self) -> list[Part]:
        """One part for each member, as its own developers run it: two folders named `tests` cannot share a process."""
        if self._project.evaluation.command:
            tests_by_member = {".": self.tests}
        else:
            tests_by_member = group_by_member(self.tests, find_members(self._tree))
        parts = []
        for member, tests in sorted(tests_by_member.items()):
            part = self._part(member, tests)
            if part.targets:
                parts.append(part)
        if self.has_doctests and all(part.member != "." for part in parts):
            parts.append(Part(".", ".", self.settings, tests=[], targets=[], file_patterns=[]))
        return parts

    @property
    def has_doctests(self) -> bool:
        if self.chosen or self._project.evaluation.command:
            return False
        options = (*self.settings.words("addopts"), *self._project.evaluation.args)
        return "--doctest-modules" in options or bool(self._doctest_texts)

    @cached_property
    def collects_more(self) -> bool:
        """Whether files other than the tests hold cases, in a way that pytest's options and plugins do not show."""
        conftests = [path for path in self._tree if basename(path) == "conftest.py"]
        sources = self._files.read(*conftests).values()
        return bool(self._doctest_texts) or any(b"pytest_collect_file" in source for source in sources)

    def other_files(self, part: Part, commit: str) -> list[str]:
        """A side's files in which a plain run could find doctests, or a plugin's cases. Other tests stay out."""
        if self.chosen:
            return []
        tree = self._project.tree(commit)
        members = [other.member for other in self.parts]
        patterns = set(part.settings.file_patterns()) - {"*.py"}
        others = []
        for path in sorted({*tree, *self._doctest_texts}):
            if self._is_in_paths(path) or member_of(path, members) != part.member:
                continue
            is_test = tests_folder(path, tree) or matching_pattern(path, patterns)
            if path in self._doctest_texts or not is_test:
                others.append(path)
        return others

    def changed_modules(self, base: str, head: str) -> list[str]:
        """The modules of the code under test that differ between two commits."""
        return [path for path in self._project.changed(base, head) if path.endswith(".py") and not self.covers(path)]

    def docstrings(self, commit: str) -> dict[str, dict[str, str]]:
        """This suite's docstrings with examples, where a side's modules have others."""
        modules = self.changed_modules(self.commit, commit)
        return edited_docstrings(self._files, self._project.files(commit), modules)

    def _is_fingerprinted(self, path: str) -> bool:
        if _STEERS_PYTEST.search(path):
            return True
        return self._is_in_paths(path) and path not in ("pyproject.toml", "setup.py", "setup.cfg")

    @cached_property
    def _fingerprinted(self) -> Tree:
        return {path: entry for path, entry in self._tree.items() if self._is_fingerprinted(path)}

    def _is_test_data(self, path: str) -> bool:
        """Whether it has a usual name, or that of a test module: `test_tax/rates.csv`, `snapshots/test_tax.txt`."""
        if _TEST_DATA.search(path):
            return True
        stems = {part.partition(".")[0] for part in path.split("/")}
        return not path.endswith(".py") and not stems.isdisjoint(self._test_module_names)

    @cached_property
    def _test_module_names(self) -> set[str]:
        names = {basename(path) for path in self.tests}
        return {name.removesuffix(".py") for name in names if re.fullmatch(r"(test_.+|.+_test)\.py", name)}

    @cached_property
    def _doctest_texts(self) -> set[str]:
        if self.chosen or self._project.evaluation.command:
            return set()
        arguments = list(self._project.evaluation.args)
        for member in (".", *find_members(self._tree)):
            settings = find_settings(self._files, member)
            arguments += settings.words("addopts") + settings.testpaths(member)
        return set(doctest_texts(self._files, arguments))

    def _part(self, member: str, tests: list[str]) -> Part:
        """A member runs in its own folder, unless it has no settings and the root has."""
        settings = self.settings
        folder = member
        if member != ".":
            own_settings = find_settings(self._files, member)
            if own_settings.path:
                settings = own_settings
            elif settings.path:
                folder = "."
        targets = self._targets(member, tests, settings.testpaths(folder))
        patterns = []
        if unittest_names := {basename(path) for path in unittest_modules(self._files, tests, settings)}:
            patterns = [*DEFAULT_FILE_PATTERNS, *sorted(unittest_names)]
        return Part(member, folder, settings, tests, targets, patterns)

    def _targets(self, member: str, tests: list[str], testpaths: list[str]) -> list[str]:
        """The suite's paths that hold any of a member's tests, narrowed to the member and to pytest's `testpaths`."""
        targets = set()
        for path in self.paths:
            place = fixed_part(path.removeprefix("./").rstrip("/"))
            if is_within(member, place):
                place = member
            narrower = [fixed_part(testpath) for testpath in testpaths if is_within(testpath, place)]
            for target in narrower or [place]:
                if any(is_within(test, target) for test in tests):
                    targets.add(target)
        return outermost(targets)


def bind(
    store: Store, commit: str, paths: tuple[str, ...] = (), tests: str | None = None, target: str | None = None
) -> Binding:
    """Fix the evaluation as it stands at `commit`, or at `tests` where another commit holds acceptance tests.

    `paths` are a person's choice. The settings are those of `target`, where there is one.
    """
    project = Project(store, store.config_at(target, commit).evaluation)
    suite = Suite(project, tests or commit, paths)
    return Binding(commit=commit, fingerprint=suite.fingerprint, paths=suite.paths, chosen=bool(paths), tests=tests)


def require_tests(store: Store, binding: Binding, paths: Sequence[str]) -> None:
    """Refuse a path that a person named and that holds nothing, which is most likely mistyped."""
    commit = binding.tests or binding.commit
    tree = Project(store, store.config_at(binding.commit).evaluation).tree(commit)
    for path in paths:
        is_under_path = matcher([path])
        if not any(is_under_path(file) for file in tree):
            raise MemoError(f"Commit {short(commit)} has no file under {path}. Give paths from the project's root.")


def tests_not_run(project: Project, suite: Suite, head: str, runs: Sequence[Observation]) -> dict[str, str]:
    """The test files that the evaluation does not run, with the reasons, so that no verdict passes them in silence.

    A folder stands for its files if one reason goes for them all. Paths are from the project's root.
    """
    tree = {}
    for path, entry in project.whole_tree(head).items():
        if not suite.covers(relpath(path, project.root)):
            tree[path] = entry
    files = ProjectFiles.committed(project.git, tree | project.whole_tree(suite.commit))
    reasons = _reasons_by_test_file(project, suite, files, runs)
    unrun_modules = [path for path, reason in reasons.items() if reason and path.endswith(".py")]
    for path, source in files.read(*unrun_modules).items():
        if not _holds_tests(path, source, files):
            del reasons[path]
    return {relpath(place, project.root): reason for place, reason in _merge_by_folder(reasons, files).items()}


def _reasons_by_test_file(
    project: Project, suite: Suite, files: ProjectFiles, runs: Sequence[Observation]
) -> dict[str, str | None]:
    """For each of the repository's files that is named like a test, why it is not run. None if it is run."""
    collected: set[str] = set()
    unloaded: set[str] = set()
    for run in runs:
        collected.update(file_of(case) for case in run.collected)
        unloaded.update(file_of(node) for node in run.unloaded)
    included = set(suite.tests)
    patterns: set[str] = set()
    for part in suite.parts:
        patterns.update(part.settings.file_patterns())
    patterns.discard("*.py")

    reasons: dict[str, str | None] = {}
    for path in files.paths:
        name = basename(path)
        is_test = _PYTHON_TEST_NAME.fullmatch(name) or matching_pattern(path, patterns) or _OTHER_TEST_NAME.search(name)
        if not is_test or is_in_unsearched_folder(path):
            continue
        from_root = relpath(path, project.root)
        if from_root not in included:
            reasons[path] = _NOT_IN_PATHS if is_within(path, project.root) else _NOT_IN_ROOT
        elif (
            project.evaluation.command
            or from_root in collected
            or any(holds_case(node, from_root) for node in unloaded)
        ):
            reasons[path] = None
        else:
            reasons[path] = _NOT_COLLECTED
    return reasons


def _holds_tests(path: str, source: bytes, files: ProjectFiles) -> bool:
    """Whether a module has a test function. Where its name and folder leave a doubt, only a test class will do."""
    if basename(path).startswith("test_") or tests_folder(path, files.paths) or path.endswith("_test.py"):
        return bool(_TEST_FUNCTION.search(source))
    return holds_test_class(source)


def _merge_by_folder(reasons: dict[str, str | None], files: ProjectFiles) -> dict[str, str]:
    """The files that have a reason, with a folder in place of its files where they all have the same."""
    folders = {}
    reasons_in_folder = defaultdict(list)
    for path, reason in reasons.items():
        folders[path] = tests_folder(path, files.paths) or dirname(path)
        reasons_in_folder[folders[path]].append(reason)
    uniform = {folder for folder, its_reasons in reasons_in_folder.items() if len(set(its_reasons)) == 1}

    merged = {}
    for path, reason in sorted(reasons.items()):
        if not reason:
            continue
        folder = folders[path]
        worth_naming = tests_folder(path, files.paths) or (folder and len(reasons_in_folder[folder]) > 3)
        place = folder if folder in uniform and worth_naming else path
        merged[place] = reason
    return merged
