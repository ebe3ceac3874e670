"""Finds tasks in the repository's history, and judges work on them.

A past task is a commit whose tests fail on the parent and pass on the commit.
"""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import Abstain, ignore
from darwin_memo.base.secrets import mask
from darwin_memo.evaluation.attempt import Attempt
from darwin_memo.evaluation.comparison import Verdict
from darwin_memo.evaluation.masking import masked_verdict
from darwin_memo.evaluation.suite import Project, Suite
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Binding, Commit, short
from darwin_memo.store.folder import Store

_MAX_TASK_TEXT_LENGTH = 20_000
_TRAILER = re.compile(r"^([A-Za-z-]+-[Bb]y|Change-Id):.*$", re.MULTILINE)


class PastTask(Struct, frozen=True, kw_only=True):
    """`cases` must pass for it to be resolved. `excused` are those that the real commit broke itself."""

    commit: Commit
    parent: Commit
    text: str
    files: tuple[str, ...]
    cases: tuple[str, ...] = ()
    excused: tuple[str, ...] = ()
    settings: str = ""


def candidates(project: Project, depth: int, since: int | None = None) -> Iterator[PastTask]:
    """Commits that change both tests and code: newest first, or oldest first from the time `since`. No test is run."""
    git = project.git
    log = ("log", "--first-parent", "--no-show-signature", "--format=%H %P")
    if since is None:
        lines = git.run(*log, f"--max-count={depth}", git.resolve()).splitlines()
    else:
        lines = git.run(*log, f"--max-age={since}", "--reverse", git.resolve()).splitlines()[:depth]
    for line in lines:
        commit, *parents = line.split()
        if not parents:
            continue
        parent = parents[0]
        suite = Suite(project, commit)
        before = project.tree(parent)
        after = project.tree(commit)
        changed = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        test_files = sorted(changed.intersection(suite.tests))
        if test_files and not all(suite.covers(path) for path in changed):
            # A merge's own message says little, so those of its commits follow.
            messages = git.call("log", "--format=%B", "--max-count=20", f"{parent}..{commit}").stdout
            text = mask(_TRAILER.sub("", messages.decode(errors="replace")).strip())[:_MAX_TASK_TEXT_LENGTH]
            yield PastTask(commit=commit, parent=parent, text=text, files=tuple(test_files))


class Confirmer:
    """Runs a candidate's tests to see whether it is a task. What they showed is kept in `local/`, so they run once."""

    def __init__(self, store: Store, project: Project) -> None:
        self._store = store
        self._project = project
        self._settings = digest(project.evaluation)[:16]
        self._saved = store.local_json_dir("past-tasks", PastTask)
        self._tested = {task.commit: task for task in self._saved if task.settings == self._settings}

    def confirm(self, candidate: PastTask) -> PastTask | None:
        """The candidate with its cases, or None if it fixed none or could not be judged."""
        task = self._tested.get(candidate.commit)
        if task is None:
            self._store.progress(f"Trying the tests of {short(candidate.commit)}")
            try:
                verdict = run_task_tests(self._project, candidate, candidate.commit, whole_suite=False)
            except Abstain as abstention:
                self._store.tell(mask(f"Left out {short(candidate.commit)}. {abstention.reason} {abstention.detail}"))
                return None
            task = replace(candidate, cases=tuple(verdict.fixed), excused=tuple(verdict.broke), settings=self._settings)
            self._saved.put(task.commit, task)
        return task if task.cases else None


def run_task_tests(project: Project, task: PastTask, head: str, *, whole_suite: bool) -> Verdict:
    """Runs the task's tests on its parent and on `head`. May abstain."""
    binding = Binding(commit=task.parent, fingerprint="", paths=(), chosen=True, tests=task.commit)
    # Where only helpers or data files changed, any test can be affected.
    has_test_file = any("test" in Path(path).name.replace("conftest", "") for path in task.files)
    files = task.files if has_test_file and not whole_suite else None
    with tempfile.TemporaryDirectory(prefix="darwin-memo-trial-") as output:
        attempt = Attempt(project, Path(output), ignore, files=files)
        return masked_verdict(attempt.run(binding, head, own_tests=False))
