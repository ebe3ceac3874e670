"""What the change's own tests say: which broken cases it meant, and which of its cases fail on base code."""

import ast
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from posixpath import basename, splitext

from darwin_memo.base.errors import Abstain, Notify
from darwin_memo.evaluation import comparison
from darwin_memo.evaluation.comparison import (
    FAILING,
    FAILS_ON_HEAD,
    RED,
    WHOLE_RUN,
    Observation,
    Verdict,
    failing_on_head,
    new_failures,
)
from darwin_memo.evaluation.discovery import Files, is_aside, is_hidden, is_prose
from darwin_memo.evaluation.packaging import Packaging, is_compiled_source
from darwin_memo.evaluation.side import Side
from darwin_memo.evaluation.suite import Project, Suite
from darwin_memo.ledger.reasons import some

# JOINED missing:
# Tells a case that fails for want of something in the environment from one that the change broke.

Run = tuple[Side, Observation]


def _is_third_party(module: str, base: Side, head: Side) -> bool:
    """Whether a module that could not be found is somebody else's, so that the fault lies with the environment."""
    if not module.isidentifier() or module in base.top_level | head.top_level or module in sys.stdlib_module_names:
        return False
    return module.lower() in head.packaging.words or module not in base.names | head.names


def check_changed(cases: Iterable[str], before: Run, after: Run) -> None:
    """A case that changed because a package is not installed says nothing, unless the change itself dropped it."""
    (base, base_run), (head, head_run) = before, after
    lacking = set()
    for case in cases:
        module = head_run.lacks(case)
        dropped = module and (module in head.environment.withheld or module.lower() in head.dropped)
        if module and not dropped and _is_third_party(module, base, head):
            lacking.add(("head", module))
        module = base_run.lacks(case)
        if module and module.lower() in base.packaging.words and _is_third_party(module, head, base):
            lacking.add(("base", module))
    if lacking:
        side, module = min(lacking)
        raise Abstain(
            f"The {side} side needs the module {module}, which is not installed. "
            "Install it for the project's interpreter, or set evaluation.setup."
        )


def check_loaded(source: str | None, base: Side, head: Side) -> None:
    """A project that can do without its extension passes its tests whatever a change does to that `source`."""
    if source and not head.loaded_extension and all(source in side.project.tree(side.commit) for side in (base, head)):
        raise Abstain(
            f"The change touches {source}, but no test on head imported an extension of the project's. "
            "See head.log for a failed build, and evaluation.env for a variable that turns the extension off."
        )


def lacked_by_both(before: Run, after: Run) -> dict[str, str]:
    """For each case, file or folder that runs on neither side for want of something, what that is, in words."""
    (base, base_run), (head, head_run) = before, after
    found = {}
    for node, wanted in head_run.missing.items():
        if base_run.outcome(node) == "passed" or not base_run.lacks(node):
            continue
        package, dot, _ = wanted.partition(".")
        if " " in wanted:
            found[node] = wanted
        elif package in sys.stdlib_module_names:
            continue
        elif not dot or _is_third_party(package, base, head):
            found[node] = f"the module {wanted}"
        elif head.packaging.compiles:
            found[node] = f"the project's own extension {wanted}"
    return found


def is_fault(node: str, wanted: str, after: Run) -> bool:
    """Whether cases went unseen for want of something.

    One that skips itself without a module was written to do without it. And a file such as `docs/conf.py`, which
    pytest only searched for doctests, holds none.
    """
    head, run = after
    source = head.project.files(head.commit).read(node).get(node)
    if source is not None and b">>>" not in source and not head.suite.covers(node):
        return False
    return run.outcome(node) in RED or not wanted.startswith("the ")


# JOINED own_tests:
# What the change's own tests say: which broken cases it meant, and which of its cases fail on base code.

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


# JOINED belongings:
# Finds the helpers and data of the tests that lie among the code, and that a change has edited.

_TELLING_NAME = re.compile(
    r"(^|[/_.-])(test(s|ing|lib|kit|case|utils?|support|helpers?)?|helpers?|support|factor(y|ies)|fixtures?|fakes?"
    r"|mocks?|stubs?|assert(s|ions)|expect(ed|ations)?|goldens?|snap(shots?)?|baselines?)([/_.-]|$)"
)
_TEST_IMPORT = re.compile(rb"^(import|from) (pytest|unittest|mock|factory|hypothesis|django\.test)\b", re.MULTILINE)
_IMPORT = re.compile(rb"^[ \t]*(?:from +\S+ +import +\([^)]*|(?:from|import) .*)", re.MULTILINE)
_QUOTED = re.compile(rb"""(?<=["'/*}])[\w.-]+(?=["'/])""")
_REGULAR_FILE = "100644"


def edited_belongings(project: Project, suite: Suite, base: str, head: str) -> list[str]:
    """Files that the tests name and the code does not. Of modules, only those that look like helpers."""
    files, packaging, tree = project.files(base), Packaging(project, base), project.tree(base)
    edited = []
    for path in project.changed(base, head):
        if path not in tree or tree[path].mode != _REGULAR_FILE or suite.covers(path):
            continue
        if not (is_prose(path) or is_compiled_source(path) or packaging.declares(path)):
            edited.append(path)
    edited_helpers = _helpers(files, edited, suite, packaging)
    edited = [path for path in edited if path in edited_helpers or not path.endswith(".py")]
    if not edited:
        return []
    modules = [path for path in tree if path.endswith(".py") and not is_hidden(path)]
    helpers = _helpers(files, modules, suite, packaging)
    tests = {path for path in modules if suite.covers(path) or path in helpers}
    code = [path for path in modules if path not in tests and not is_aside(path)]
    named_by_tests = _names_in([*files.read(*tests).values(), suite.settings.content])
    named_by_code = _names_in(files.read(*code).values())
    belongings = []
    for path in edited:
        for name in _names_for(path, tree):
            if name in named_by_code:
                break
            if name in named_by_tests:
                belongings.append(path)
                break
    return belongings


def is_plainly_for_tests(path: str) -> bool:
    """Unlike a schema or a sample configuration, which only the tests may read and which is the project's work."""
    return path.endswith(".py") or bool(_TELLING_NAME.search(path))


def _helpers(files: Files, paths: list[str], suite: Suite, packaging: Packaging) -> set[str]:
    """A module that has a test file of its own is code, and so is a pytest plugin that the project ships."""
    modules = [path for path in paths if path.endswith(".py") and not suite.covers(path)]
    tested = {basename(path).replace("test_", "").replace("_test", "") for path in suite.tests}
    helpers = set()
    for path, source in files.read(*modules).items():
        inside_package = path.split("/", 1)[-1] if path.split("/")[0] in packaging.words else path
        uses_test_tools = "pytest11" not in packaging.words and _TEST_IMPORT.search(source)
        if basename(path) not in tested and (_TELLING_NAME.search(inside_package) or uses_test_tools):
            helpers.add(path)
    return helpers


def _names_in(sources: Iterable[bytes]) -> set[str]:
    """The parts of quoted paths, and as `NAME.py` every module that is imported or named in a dotted string."""
    names = set()
    for source in sources:
        quoted = _QUOTED.findall(source)
        dotted = [name for name in quoted if b"." in name]
        names.update(quoted)
        names.update(word + b".py" for word in re.findall(rb"\w+", b" ".join(_IMPORT.findall(source) + dotted)))
    return {name.decode() for name in names}


def _names_for(path: str, tree: Collection[str]) -> list[str]:
    """What a source could call a file, the most exact first."""
    if path.endswith(".py"):
        return [basename(path.replace("/__init__.py", ".py"))]
    *folders, name = path.split("/")
    names = [name]
    while folders and "/".join((*folders, "__init__.py")) not in tree:
        names.append(folders.pop())
    return [*names, splitext(name)[1]]


# JOINED crossing:
# Runs head with the base's helpers and data where these lie among the code, so that editing them decides nothing.


def try_base_files(before: Run, after: Run, verdict: Verdict, shard: tuple[int, int], progress: Notify) -> None:
    """A case that passes only with the edited files earns nothing. If they hid its failure, it broke.

    The first run had head's files, because one that only the tests read may still be the project's work.
    """
    (base, base_run), (head, head_run) = before, after
    edited = edited_belongings(head.project, head.suite, base.commit, head.commit)
    if not edited:
        return
    progress(f"Running the evaluation on head with the base's {some(edited)}")
    with head.borrowing(edited, base.commit):
        crossed = head.run(shard=shard)
        passing = [case for case in head_run.cases if head_run.outcome(case) == "passed" != crossed.outcome(case)]
        judged = [case for case in passing if case in verdict.fixed or base_run.outcome(case) == "passed"]
        lost = _never_passing(head, judged)
    hidden = [case for case in lost if base_run.outcome(case) == "passed"]
    if hidden and not all(map(is_plainly_for_tests, edited)):
        # An edited expectation fails on the old code too. A schema that has only grown does not.
        with base.borrowing(edited, head.commit):
            hidden = _never_passing(base, hidden)
    verdict.fixed = sorted(set(verdict.fixed).difference(lost))
    verdict.broke = sorted({*verdict.broke, *hidden})
    for case in hidden:
        verdict.left_out.pop(case, None)
    for case in sorted(set(lost).difference(hidden)):
        verdict.left_out[case] = f"it passes only with the change's own {some(edited)}, which only the tests use"


def _never_passing(side: Side, cases: Collection[str]) -> list[str]:
    left = list(cases)
    for _ in range(side.project.evaluation.reruns):
        if left:
            run = side.run(select=left)
            left = [case for case in left if run.outcome(case) not in ("passed", "flaky")]
    return left
