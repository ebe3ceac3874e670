"""Finds tasks in a repository's history: commits whose tests fail on the parent and pass on the commit."""

import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from darwin_memo.base.errors import Abstain, ignore
from darwin_memo.base.secrets import mask
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Binding, Commit, short
from darwin_memo.store.folder import Store
from darwin_memo.tasks.evaluation.attempt import Attempt
from darwin_memo.tasks.evaluation.comparison import Verdict
from darwin_memo.tasks.evaluation.masking import masked_verdict
from darwin_memo.tasks.evaluation.suite import Project, Suite

_TEXT_LIMIT = 20_000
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


def candidates(project: Project, depth: int) -> Iterator[PastTask]:
    """Commits that change both tests and code, newest first. No test is run."""
    git = project.git
    for line in git.run("log", "--first-parent", "--format=%H %P", f"--max-count={depth}", git.resolve()).splitlines():
        commit, *parents = line.split()
        if not parents:
            continue
        suite, before, after = Suite(project, commit), project.tree(parents[0]), project.tree(commit)
        changed = {path for path in {*before, *after} if before.get(path) != after.get(path)}
        if (files := sorted(changed.intersection(suite.tests))) and not all(map(suite.covers, changed)):
            # A merge's own message says little, so those of its commits follow.
            said = git.call("log", "--format=%B", "--max-count=20", f"{parents[0]}..{commit}").stdout
            text = mask(_TRAILER.sub("", said.decode(errors="replace")).strip())[:_TEXT_LIMIT]
            yield PastTask(commit=commit, parent=parents[0], text=text, files=tuple(files))


def judge(project: Project, task: PastTask, head: str, *, whole_suite: bool) -> Verdict:
    """The commit's tests, on its parent and on `head`. May abstain."""
    binding = Binding(commit=task.parent, fingerprint="", paths=(), chosen=True, tests=task.commit)
    # A changed helper or data file can affect any test.
    narrow = not whole_suite and any("test" in Path(path).name.replace("conftest", "") for path in task.files)
    with tempfile.TemporaryDirectory(prefix="darwin-memo-trial-") as output:
        attempt = Attempt(project, Path(output), ignore, files=task.files if narrow else None)
        return masked_verdict(attempt.run(binding, head, own_tests=False))


def confirmer(store: Store, project: Project) -> Callable[[PastTask], PastTask | None]:
    """Runs a candidate's tests, once: what they showed is kept in `local/`."""
    settings = digest(project.evaluation)[:16]
    shelf = store.shelf("past-tasks", PastTask)
    known = {each.commit: each for each in shelf if each.settings == settings}

    def confirm(task: PastTask) -> PastTask | None:
        if task.commit not in known:
            store.progress(f"Trying the tests of {short(task.commit)}")
            try:
                verdict = judge(project, task, task.commit, whole_suite=False)
            except Abstain as abstention:
                store.tell(f"Left out {short(task.commit)}. {abstention.reason}")
                return None
            known[task.commit] = msgspec.structs.replace(
                task, cases=tuple(verdict.fixed), excused=tuple(verdict.broke), settings=settings
            )
            shelf.put(task.commit, known[task.commit])
        return known[task.commit] if known[task.commit].cases else None

    return confirm
