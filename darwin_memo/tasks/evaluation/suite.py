"""The fixed evaluation: which files of a commit it is made of, and its fingerprint."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from posixpath import basename, relpath
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git, Tree
from darwin_memo.base.globs import fixed_part, is_within, matcher
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Binding, short
from darwin_memo.store.config import Evaluation
from darwin_memo.store.folder import Store
from darwin_memo.tasks.evaluation.discovery import PYTEST_NAMES, find_tests, unittest_modules
from darwin_memo.tasks.evaluation.files import Files
from darwin_memo.tasks.evaluation.members import find_members, member_of
from darwin_memo.tasks.evaluation.settings import OWN_FILES, Settings, find_settings

# Files that steer pytest from outside the test folders. They belong to the evaluation wherever they are.
_STEERING = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml))$"
    r"|^(src/)?((pytest|_pytest|pluggy|sitecustomize|usercustomize)(\.pyc?$|/)|[^/]+\.(dist|egg)-info/)"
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
    def __init__(self, project: Project, commit: str, paths: tuple[str, ...] = ()) -> None:
        self.commit = commit
        self._project = project
        self._tree = project.tree(commit)
        self._files = project.files(commit)
        self.paths = paths or project.evaluation.paths or find_tests(self._files)
        self._named = matcher(self.paths)
        self.files = {path: entry for path, entry in self._tree.items() if self.covers(path)}

    def covers(self, path: str) -> bool:
        if _STEERING.search(path):
            return True
        return self._named(path) and path not in ("pyproject.toml", "setup.py", "setup.cfg")

    @cached_property
    def settings(self) -> Settings:
        return find_settings(self._files, ".", *(self.paths if len(self.paths) == 1 else ()))

    @cached_property
    def tests(self) -> list[str]:
        """The files that cases may come from."""
        return [path for path in self.files if self._named(path) and basename(path) not in OWN_FILES]

    @cached_property
    def parts(self) -> list[Part]:
        """Each member runs apart, as its own developers run it: two folders named `tests` cannot share a process."""
        members = find_members(self._tree)
        owned: dict[str, list[str]] = {}
        for path in self.tests:
            owned.setdefault(member_of(path, members), []).append(path)
        if self._project.evaluation.command:
            owned = {".": self.tests}
        parts = (self._part(member, tests) for member, tests in sorted(owned.items()))
        return [part for part in parts if part.targets]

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
        files = sorted((os.fsencode(path), *entry) for path, entry in self.files.items())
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
