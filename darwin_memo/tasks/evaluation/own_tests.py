"""What the change's own tests say: which broken cases it meant, and which of its cases fail on base code."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from darwin_memo.base.errors import Abstain, Notify
from darwin_memo.tasks.evaluation import comparison
from darwin_memo.tasks.evaluation.comparison import Verdict
from darwin_memo.tasks.evaluation.failures import FAILS_ON_HEAD, WHOLE_RUN, failing_on_head, new_failures
from darwin_memo.tasks.evaluation.missing import Run
from darwin_memo.tasks.evaluation.observation import FAILING, Observation
from darwin_memo.tasks.evaluation.side import Side
from darwin_memo.tasks.evaluation.suite import Suite

OWN_TESTS = "the change's own tests"
# The test for a mended endless loop never ends on base. It gets these seconds plus a multiple of head's longest run.
PATIENCE, _SLOWER = 30, 3
# These say where and how a test runs, and not what it checks.
_MARK = re.compile(r"^(?:\w+\.)*(?:mark\.(?!parametrize|usefixtures)|skip|expectedFailure)")


def try_own_tests(before: Run, after: Run, verdict: Verdict, shard: tuple[int, int], progress: Notify) -> None:
    """All of them run, since an edited test, fixture or setting can make any other fail."""
    (base, base_run), (head, head_run) = before, after
    fixed, own = head.suite, Suite(head.project, head.commit, head.suite.paths, chosen=head.suite.chosen)
    edited = {path for path in own.tests if own.files[path] != fixed.files.get(path)}
    if fixed.has_doctests or head_run.versions:
        edited.update(fixed.docstrings(head.commit))
    on_head = head_run
    if edited or own.fingerprint != fixed.fingerprint or own.files != fixed.files:
        progress("Running the change's own tests")
        head.lay(own)
        try:
            on_head = head.run(shard=shard)
        except Abstain as trouble:
            verdict.left_out[OWN_TESTS] = f"{FAILS_ON_HEAD}. {trouble.reason}"
            return
        _note_failures(verdict, base_run, on_head)
    verdict.intended = [case for case in verdict.broke if on_head.outcome(case) in ("passed", "absent")]
    if not edited:
        return
    old = {*base_run.collected, *head_run.collected}
    # A case that the fixed evaluation saw fail, on either side, has its verdict already.
    steady = {case for case in old if {base_run.outcome(case), head_run.outcome(case)} <= {"passed", "skipped"}}
    steady -= {*verdict.broke, *verdict.flaky}
    known = {case for case in old if case not in steady or not (head.project.evaluation.command or _in(case, edited))}
    passing = [case for case, outcome in on_head.cases.items() if outcome == "passed" and case not in known]
    if not passing:
        return
    base.hurry(round(PATIENCE + _SLOWER * head.longest_run), "One of them seems to hang without this change.")
    base.lay(own)
    on_base = base.run(select=passing)
    # One new import keeps a whole file from loading on base, which does not make each old case in it a reproduction.
    rewritten = set(_rewritten(base, fixed, own, edited)) if on_base.unloaded else set()
    failing = [
        case
        for case in passing
        if on_base.outcome(case) in FAILING
        and (case not in old or case in on_base.cases or comparison.function_of(case) in rewritten)
    ]
    runs = _repeated(base, on_base, failing), _repeated(head, on_head, failing)
    verdict.reproduced = sorted(case for case in failing if not any(comparison.wavers(case, each) for each in runs))


def _note_failures(verdict: Verdict, base_run: Observation, own_run: Observation) -> None:
    """Head as it stands says what fails there, in place of head under the base's tests."""
    for case in failing_on_head(verdict.left_out):
        verdict.left_out[case] = "it fails with the base's tests or settings on head, and not with head's own"
    verdict.left_out |= new_failures(base_run, own_run, {*verdict.broke, *verdict.flaky})
    if base_run.collected and not (own_run.collected or own_run.unloaded):
        verdict.left_out[WHOLE_RUN] = f"{FAILS_ON_HEAD}, where no test is left"


def _in(case: str, files: set[str]) -> bool:
    return case.partition("::")[0] in files


def _repeated(side: Side, first: Observation, cases: list[str]) -> list[Observation]:
    return [first, *(side.run(select=cases) for _ in range(side.project.evaluation.reruns if cases else 0))]


def _rewritten(side: Side, fixed: Suite, own: Suite, edited: set[str]) -> Iterator[str]:
    """The test functions whose code differs between two suites."""
    modules = [path for path in edited if path.endswith(".py")]
    before, after = (side.project.files(suite.commit).read(*modules) for suite in (fixed, own))
    for path in before.keys() & after.keys():
        with suppress(SyntaxError, ValueError, RecursionError):
            old = dict(_functions(path, ast.parse(before[path]).body))
            yield from (name for name, code in _functions(path, ast.parse(after[path]).body) if old.get(name) != code)


def _functions(parent: str, body: list[ast.stmt]) -> Iterator[tuple[str, str]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _functions(f"{parent}::{node.name}", node.body)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.decorator_list = [each for each in node.decorator_list if not _MARK.search(ast.unparse(each))]
            yield f"{parent}::{node.name}", ast.dump(node)
