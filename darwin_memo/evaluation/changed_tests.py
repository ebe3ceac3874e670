"""Amends a verdict where the change edits the tests too.

`try_base_files` makes sure that an edited helper or data file among the code decides nothing. `try_own_tests` finds
which broken cases the change meant to break, and which of its own cases fail on the base's code.
"""

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from posixpath import basename, splitext

from darwin_memo.base.errors import Abstain, Notify
from darwin_memo.evaluation.comparison import (
    FAILING,
    FAILS_ON_HEAD,
    WHOLE_RUN,
    Observation,
    Verdict,
    failing_on_head,
    file_of,
    function_of,
    is_flaky,
    uncounted_failures,
)
from darwin_memo.evaluation.discovery import ProjectFiles, is_auxiliary, is_documentation, is_in_unsearched_folder
from darwin_memo.evaluation.packaging import Packaging, is_compiled_source
from darwin_memo.evaluation.side import Run, Side
from darwin_memo.evaluation.suite import Project, Suite
from darwin_memo.ledger.wording import first_few

OWN_TESTS = "the change's own tests"  # A key of `Verdict.left_out`.
# The test for a mended endless loop never ends on base. It gets these seconds plus a multiple of head's longest run.
_GRACE_SECONDS = 30
_MAX_SLOWDOWN = 3

_REGULAR_FILE_MODE = "100644"
_TEST_SUPPORT_NAME = re.compile(
    r"(^|[/_.-])(test(s|ing|lib|kit|case|utils?|support|helpers?)?|helpers?|support|factor(y|ies)|fixtures?|fakes?"
    r"|mocks?|stubs?|assert(s|ions)|expect(ed|ations)?|goldens?|snap(shots?)?|baselines?)([/_.-]|$)"
)
_TEST_TOOL_IMPORT = re.compile(
    rb"^(import|from) (pytest|unittest|mock|factory|hypothesis|django\.test)\b", re.MULTILINE
)
_IMPORT = re.compile(rb"^[ \t]*(?:from +\S+ +import +\([^)]*|(?:from|import) .*)", re.MULTILINE)
_QUOTED_PATH_PART = re.compile(rb"""(?<=["'/*}])[\w.-]+(?=["'/])""")
# These decorators say where and how a test runs, and not what it checks.
_MARK = re.compile(r"^(?:\w+\.)*(?:mark\.(?!parametrize|usefixtures)|skip|expectedFailure)")


def try_base_files(base: Run, head: Run, verdict: Verdict, shard: tuple[int, int], progress: Notify) -> None:
    """Run head with the base's copies of the test helpers and data that lie among the code and that the change edits.

    A case that passes only with the edited files earns nothing. If they hid its failure, it broke. The first run had
    head's files, because one that only the tests read may still be the project's work.
    """
    edited = _edited_support_files(head.side.project, head.side.suite, base.side.commit, head.side.commit)
    if not edited:
        return
    progress(f"Running the evaluation on head with the base's {first_few(edited)}")
    with head.side.borrowing(edited, base.side.commit):
        with_base_files = head.side.run(shard=shard)
        suspects = []
        for case, outcome in head.results.cases.items():
            stopped_passing = outcome == "passed" and with_base_files.outcome(case) != "passed"
            if stopped_passing and (case in verdict.fixed or base.results.outcome(case) == "passed"):
                suspects.append(case)
        need_edited_files = _never_passing(head.side, suspects)

    broke = [case for case in need_edited_files if base.results.outcome(case) == "passed"]
    if broke and not all(_is_plainly_for_tests(path) for path in edited):
        # An edited expectation fails on the old code too. A schema that has only grown does not.
        with base.side.borrowing(edited, head.side.commit):
            broke = _never_passing(base.side, broke)

    verdict.fixed = sorted(set(verdict.fixed).difference(need_edited_files))
    verdict.broke = sorted({*verdict.broke, *broke})
    for case in broke:
        verdict.left_out.pop(case, None)
    for case in sorted(set(need_edited_files).difference(broke)):
        verdict.left_out[case] = f"it passes only with the change's own {first_few(edited)}, which only the tests use"


def try_own_tests(base: Run, head: Run, verdict: Verdict, shard: tuple[int, int], progress: Notify) -> None:
    """Run the tests as head has them, to fill in the verdict's `intended` and `reproduced`.

    All of them run, since an edited test, fixture or setting can make any other fail.
    """
    project = head.side.project
    bound_suite = head.side.suite
    own_suite = Suite(project, head.side.commit, bound_suite.paths, chosen=bound_suite.chosen)
    edited = {path for path in own_suite.tests if own_suite.files[path] != bound_suite.files.get(path)}
    if bound_suite.has_doctests or head.results.versions:
        edited.update(bound_suite.docstrings(head.side.commit))

    on_head = head.results
    if edited or own_suite.fingerprint != bound_suite.fingerprint or own_suite.files != bound_suite.files:
        progress("Running the change's own tests")
        head.side.lay(own_suite)
        try:
            on_head = head.side.run(shard=shard)
        except Abstain as abstention:
            verdict.left_out[OWN_TESTS] = f"{FAILS_ON_HEAD}. {abstention.reason}"
            return
        _note_own_failures(verdict, base.results, on_head)
    verdict.intended = [case for case in verdict.broke if on_head.outcome(case) in ("passed", "absent")]
    if not edited:
        return

    candidates = _possible_reproductions(base, head, on_head, edited, verdict)
    if not candidates:
        return
    seconds = round(_GRACE_SECONDS + _MAX_SLOWDOWN * head.side.longest_run)
    base.side.shorten_timeout(seconds, "One of them seems to hang without this change.")
    base.side.lay(own_suite)
    on_base = base.side.run(select=candidates)
    # One new import keeps a whole file from loading on base, which does not make each old case in it a reproduction.
    rewritten = _rewritten_functions(project, bound_suite, own_suite, edited) if on_base.unloaded else set()
    old_cases = {*base.results.collected, *head.results.collected}
    failing = []
    for case in candidates:
        fails_for_itself = case not in old_cases or case in on_base.cases or function_of(case) in rewritten
        if on_base.outcome(case) in FAILING and fails_for_itself:
            failing.append(case)
    verdict.reproduced = _confirmed_by_reruns(failing, Run(base.side, on_base), Run(head.side, on_head))


def _edited_support_files(project: Project, suite: Suite, base: str, head: str) -> list[str]:
    """The edited files that the tests name and the code does not. Of modules, only those that look like helpers."""
    files = project.files(base)
    packaging = Packaging(project, base)
    tree = project.tree(base)
    edited = []
    for path in project.changed(base, head):
        if path not in tree or tree[path].mode != _REGULAR_FILE_MODE or suite.covers(path):
            continue
        if not (is_documentation(path) or is_compiled_source(path) or packaging.declares(path)):
            edited.append(path)
    edited_helpers = _helper_modules(files, edited, suite, packaging)
    candidates = [path for path in edited if path in edited_helpers or not path.endswith(".py")]
    if not candidates:
        return []

    modules = [path for path in tree if path.endswith(".py") and not is_in_unsearched_folder(path)]
    helpers = _helper_modules(files, modules, suite, packaging)
    tests = []
    code = []
    for path in modules:
        if suite.covers(path) or path in helpers:
            tests.append(path)
        elif not is_auxiliary(path):
            code.append(path)
    named_by_tests = _file_names_in([*files.read(*tests).values(), suite.settings.content])
    named_by_code = _file_names_in(files.read(*code).values())

    support_files = []
    for path in candidates:
        for name in _possible_names(path, tree):
            if name in named_by_code:
                break
            if name in named_by_tests:
                support_files.append(path)
                break
    return support_files


def _helper_modules(files: ProjectFiles, paths: list[str], suite: Suite, packaging: Packaging) -> set[str]:
    """The modules among `paths` that look like helpers of the tests, by their names or by what they import.

    A module that has a test file of its own is code, and so is a pytest plugin that the project ships.
    """
    modules = [path for path in paths if path.endswith(".py") and not suite.covers(path)]
    tested_names = {basename(path).replace("test_", "").replace("_test", "") for path in suite.tests}
    helpers = set()
    for path, source in files.read(*modules).items():
        if basename(path) in tested_names:
            continue
        # The name of the project's own package says nothing about a module in it.
        parts = path.split("/", 1)
        name = parts[-1] if parts[0] in packaging.words else path
        uses_test_tools = "pytest11" not in packaging.words and _TEST_TOOL_IMPORT.search(source)
        if _TEST_SUPPORT_NAME.search(name) or uses_test_tools:
            helpers.add(path)
    return helpers


def _file_names_in(sources: Iterable[bytes]) -> set[str]:
    """The parts of quoted paths, and as `NAME.py` every module that is imported or named in a dotted string."""
    names = set()
    for source in sources:
        quoted = _QUOTED_PATH_PART.findall(source)
        names.update(quoted)
        dotted = [name for name in quoted if b"." in name]
        module_references = b" ".join(_IMPORT.findall(source) + dotted)
        for word in re.findall(rb"\w+", module_references):
            names.add(word + b".py")
    return {name.decode() for name in names}


def _possible_names(path: str, tree: Collection[str]) -> list[str]:
    """What a source could call a file, the most exact first: its name, its folders up to a package, its extension."""
    if path.endswith(".py"):
        return [basename(path.replace("/__init__.py", ".py"))]
    *folders, name = path.split("/")
    names = [name]
    while folders and "/".join((*folders, "__init__.py")) not in tree:
        names.append(folders.pop())
    return [*names, splitext(name)[1]]


def _never_passing(side: Side, cases: list[str]) -> list[str]:
    """Rerun the cases, and return those that pass in no rerun."""
    for _ in range(side.project.evaluation.reruns):
        if not cases:
            break
        results = side.run(select=cases)
        cases = [case for case in cases if results.outcome(case) not in ("passed", "flaky")]
    return cases


def _is_plainly_for_tests(path: str) -> bool:
    """Whether a file is a helper or an expectation, and not such as a schema or a sample configuration.

    Those are the project's work, though only the tests may read them.
    """
    return path.endswith(".py") or bool(_TEST_SUPPORT_NAME.search(path))


def _note_own_failures(verdict: Verdict, on_base: Observation, own_results: Observation) -> None:
    """List as failing on head what fails under head's own tests, in place of what fails under the base's."""
    for case in failing_on_head(verdict.left_out):
        verdict.left_out[case] = "it fails with the base's tests or settings on head, and not with head's own"
    verdict.left_out |= uncounted_failures(on_base, own_results, verdict)
    if on_base.collected and not (own_results.collected or own_results.unloaded):
        verdict.left_out[WHOLE_RUN] = f"{FAILS_ON_HEAD}, where no test is left"


def _possible_reproductions(
    base: Run, head: Run, own_results: Observation, edited: set[str], verdict: Verdict
) -> list[str]:
    """Those of the change's own passing cases that are new, or that it may have edited."""
    old_cases = {*base.results.collected, *head.results.collected}
    counted = {*verdict.broke, *verdict.flaky}
    candidates = []
    for case, outcome in own_results.cases.items():
        if outcome != "passed":
            continue
        if case in old_cases:
            # A case that the evaluation saw fail, on either side, has its verdict already.
            never_failed = {base.results.outcome(case), head.results.outcome(case)} <= {"passed", "skipped"}
            # The ids of a test command's cases need not name a file.
            may_be_edited = head.side.project.evaluation.command or file_of(case) in edited
            if case in counted or not never_failed or not may_be_edited:
                continue
        candidates.append(case)
    return candidates


def _rewritten_functions(project: Project, old_suite: Suite, new_suite: Suite, edited: set[str]) -> set[str]:
    """The test functions whose code differs between two suites."""
    modules = [path for path in edited if path.endswith(".py")]
    old_sources = project.files(old_suite.commit).read(*modules)
    new_sources = project.files(new_suite.commit).read(*modules)
    rewritten = set()
    for path in old_sources.keys() & new_sources.keys():
        with suppress(SyntaxError, ValueError, RecursionError):
            old_functions = dict(_functions(path, ast.parse(old_sources[path]).body))
            for name, code in _functions(path, ast.parse(new_sources[path]).body):
                if old_functions.get(name) != code:
                    rewritten.add(name)
    return rewritten


def _functions(parent: str, body: list[ast.stmt]) -> Iterator[tuple[str, str]]:
    """The node id of each function and method, with a dump of its code without marks."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _functions(f"{parent}::{node.name}", node.body)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.decorator_list = [call for call in node.decorator_list if not _MARK.search(ast.unparse(call))]
            yield f"{parent}::{node.name}", ast.dump(node)


def _confirmed_by_reruns(cases: list[str], base: Run, head: Run) -> list[str]:
    """Rerun the cases on both sides, and return those that are flaky on neither."""
    if not cases:
        return []
    base_runs = [base.results, *base.side.rerun(select=cases)]
    head_runs = [head.results, *head.side.rerun(select=cases)]
    return sorted(case for case in cases if not is_flaky(case, base_runs) and not is_flaky(case, head_runs))
