"""One attempt: runs the evaluation on base and head, reruns whatever changed, and reaches a verdict.

It abstains where the results are due to the environment, such as a package that is not installed, and not the change.
"""

import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from darwin_memo.base.errors import Abstain, Notify
from darwin_memo.evaluation.changed_tests import OWN_TESTS, try_base_files, try_own_tests
from darwin_memo.evaluation.comparison import (
    FAILS_ON_BOTH,
    LOADS_ON_NEITHER,
    RED,
    Observation,
    Verdict,
    changed_cases,
    compare,
    is_flaky,
)
from darwin_memo.evaluation.masking import mask, mask_log, masked_observation, masked_verdict
from darwin_memo.evaluation.packaging import Rebuild, is_written_after, shared_module_error, used_generated_modules
from darwin_memo.evaluation.report import require_evidence
from darwin_memo.evaluation.side import CommandSide, PytestSide, ResultCache, Run, Side
from darwin_memo.evaluation.suite import Project, Suite, tests_not_run
from darwin_memo.ledger.records import Binding, short
from darwin_memo.ledger.wording import count


class Attempt:
    """Runs the sides in turn, since suites share ports and files, and leaves their logs and results in `output`."""

    def __init__(
        self,
        project: Project,
        output: Path,
        progress: Notify,
        shard: tuple[int, int] = (0, 1),
        files: Collection[str] | None = None,
    ) -> None:
        """`shard` is this one's index and the number of shards. With `files`, only those test files run."""
        self._project = project
        self._output = output
        self._progress = progress
        self._shard = shard
        self._files = files

    def run(self, binding: Binding, head_commit: str, *, own_tests: bool = True) -> Verdict:
        """Judge the change from the bound commit to head. With `own_tests`, also try the tests as it has them."""
        evaluation = self._project.evaluation
        suite = self._suite(binding.tests or binding.commit, binding.paths, chosen=binding.chosen)
        rebuild = Rebuild(self._project, suite, binding.commit, head_commit)
        if rebuild.cause and not evaluation.setup:
            self._progress(f"Installing each side for itself, since the change touches {rebuild.cause}")
        with _scratch_folder() as scratch:
            base_side = self._side("base", binding.commit, suite, scratch, rebuild)
            head_side = self._side("head", head_commit, suite, scratch, rebuild)
            head_side.dropped = base_side.packaging.words - head_side.packaging.words
            base, head = self._first_runs(base_side, head_side, rebuild)
            changed = changed_cases(base.results, head.results)
            _require_installed(changed, base, head)
            verdict = self._judge(base, head, changed)

            ran_all_of_pytest = not evaluation.command and self._files is None
            if ran_all_of_pytest and not verdict.broke and not verdict.fixed:
                _require_extension_loaded(rebuild.compiled, base_side, head_side)
            if not verdict.broke and not evaluation.setup:
                _require_no_shared_module(verdict, base_side, head_side, rebuild)
            if own_tests:
                self._try_changed_tests(base, head, verdict)
            return verdict

    def rehearse(self, commit: str) -> Verdict:
        """Run once on one commit, and judge that as a change that alters nothing. May abstain."""
        suite = self._suite(commit)
        with _scratch_folder() as scratch:
            side = self._side("head", commit, suite, scratch, None)
            try:
                run = self._run_whole(side)
                verdict = self._judge(run, run, [])
            except Abstain as abstention:
                raise Abstain(mask(abstention.reason), mask(abstention.detail)) from None
            finally:
                mask_log(side.log)
        require_evidence(verdict)
        return masked_verdict(verdict)

    def _suite(self, commit: str, paths: tuple[str, ...] = (), *, chosen: bool = False) -> Suite:
        suite = Suite(self._project, commit, paths, chosen=chosen)
        if not suite.parts:
            raise Abstain(
                f"Nothing was collected: commit {short(commit)} has no tests under "
                f"{', '.join(suite.paths) or 'any usual path'}. Name them with `darwin-memo task bind --path`."
            )
        return suite

    def _side(self, name: str, commit: str, suite: Suite, scratch: Path, rebuild: Rebuild | None) -> Side:
        log = self._output / f"{name}.log"
        log.write_bytes(b"")
        side_class = CommandSide if self._project.evaluation.command else PytestSide
        return side_class(name, self._project, commit, suite, scratch, log, rebuild)

    def _first_runs(self, base_side: Side, head_side: Side, rebuild: Rebuild) -> tuple[Run, Run]:
        """Run both sides. An earlier attempt's run of base is reused, if base confirms the results that matter."""
        cache = ResultCache(base_side, self._shard, self._files, rebuild)
        earlier = cache.load()
        if earlier is None:
            base = self._run_whole(base_side)
            cache.save(base.results)
            return base, self._run_whole(head_side)

        self._progress(f"Reusing an earlier run of base ({short(base_side.commit)})")
        with base_side.log.open("a") as log:
            log.write("The results of an earlier run of this commit, evaluation and environment were reused.\n")
        base = Run(base_side, earlier)
        head = self._run_whole(head_side)
        if doubtful := _results_to_recheck(earlier, head.results):
            self._progress(f"Checking {count(len(doubtful), 'reused result')} on base")
            recheck = base_side.run(select=doubtful, shard=self._shard)
            if any(recheck.outcome(node) != earlier.outcome(node) for node in doubtful):
                # A test command cannot select cases, so its recheck was a whole run already.
                base = Run(base_side, recheck) if self._project.evaluation.command else self._run_whole(base_side)
                cache.save(base.results)
        return base, head

    def _run_whole(self, side: Side) -> Run:
        self._progress(f"Running the evaluation on {side.name} ({short(side.commit)})")
        return Run(side, side.run(files=self._files, shard=self._shard))

    def _judge(self, base: Run, head: Run, changed: list[str]) -> Verdict:
        """Rerun the changed cases, compare the sides, and note whatever did not run."""
        base_runs = [base.results, *self._rerun(base, changed)]
        head_runs = [head.results, *self._rerun(head, changed)]
        self._write_results(base.side, base_runs)
        self._write_results(head.side, head_runs)
        verdict = compare(base_runs, head_runs)
        _note_what_both_lack(verdict, base, head)
        if self._files is None:
            observations = (base.results, head.results)
            verdict.left_out |= tests_not_run(self._project, head.side.suite, head.side.commit, observations)

        loads_only_on_head = base.results.unloaded and head.results.collected
        if not (verdict.lacking or base.results.collected or loads_only_on_head):
            raise Abstain(
                "Nothing was collected on base. See its log, and check evaluation.paths.", _commonest_error(head.side)
            )
        # Shards are judged together, later. The error from the log may be shown now, but not stored until then.
        is_only_shard = self._shard[1] == 1
        if is_only_shard and not (verdict.could_break or verdict.fixed):
            require_evidence(verdict, _commonest_error(head.side))
        return verdict

    def _rerun(self, first: Run, cases: Collection[str]) -> list[Observation]:
        if not cases:
            return []
        side = first.side
        self._progress(f"Rerunning {count(len(cases), 'changed case')} on {side.name}")
        reruns = side.rerun(select=cases)
        if any(_differs_when_alone(case, first.results, reruns) for case in cases):
            # It may depend on the cases before it, so give it those.
            self._progress(f"Rerunning the whole evaluation on {side.name}")
            reruns = side.rerun(files=self._files, shard=self._shard)
        return reruns

    def _write_results(self, side: Side, runs: list[Observation]) -> None:
        masked = [masked_observation(run) for run in runs]
        (self._output / f"{side.name}.json").write_bytes(msgspec.json.encode(masked))

    def _try_changed_tests(self, base: Run, head: Run, verdict: Verdict) -> None:
        if not self._project.evaluation.command:
            try_base_files(base, head, verdict, self._shard, self._progress)
        try:
            try_own_tests(base, head, verdict, self._shard, self._progress)
        except Abstain as abstention:
            verdict.left_out[OWN_TESTS] = abstention.reason


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="darwin-memo-", ignore_cleanup_errors=True) as name:
        yield Path(name).resolve()


def _results_to_recheck(earlier: Observation, head: Observation) -> list[str]:
    """The nodes of a reused run of base, but for those that pass, are skipped or are expected to fail on both sides.

    What fails on both is rechecked: base may have failed only for a server that was down, and hide a regression.
    """
    doubtful = []
    for node in sorted({*earlier.cases, *earlier.unloaded, *head.cases}):
        outcome = earlier.outcome(node)
        if outcome != head.outcome(node) or outcome not in ("passed", "skipped", "xfailed"):
            doubtful.append(node)
    return doubtful


def _differs_when_alone(case: str, first: Observation, reruns: list[Observation]) -> bool:
    """Whether the reruns of a selected case agree with each other, but not with the whole first run."""
    return is_flaky(case, [first, *reruns]) and not is_flaky(case, reruns) and reruns[0].outcome(case) != "absent"


def _commonest_error(side: Side) -> str:
    if not side.errors:
        return ""
    error, _ = side.errors.most_common(1)[0]
    return f"Most often: {error}"


def _require_installed(changed: Iterable[str], base: Run, head: Run) -> None:
    """Abstain if a case changed because a package is not installed, unless the change itself dropped that package."""
    lacking = set()
    for case in changed:
        module = head.results.lacks(case)
        if module and not _is_dropped(module, head.side) and _is_third_party(module, head.side, base.side):
            lacking.add(("head", module))
        module = base.results.lacks(case)
        if module and module.lower() in base.side.packaging.words and _is_third_party(module, base.side, head.side):
            lacking.add(("base", module))
    if lacking:
        side_name, module = min(lacking)
        raise Abstain(
            f"The {side_name} side needs the module {module}, which is not installed. "
            "Install it for the project's interpreter, or set evaluation.setup."
        )


def _is_dropped(module: str, side: Side) -> bool:
    return module in side.environment.withheld or module.lower() in side.dropped


def _is_third_party(module: str, side: Side, other_side: Side) -> bool:
    """Whether a module that `side` could not find is somebody else's, so that the fault lies with the environment."""
    if not module.isidentifier():
        return False
    if module in side.top_level | other_side.top_level or module in sys.stdlib_module_names:
        return False
    return module.lower() in side.packaging.words or module not in side.importable_names | other_side.importable_names


def _note_what_both_lack(verdict: Verdict, base: Run, head: Run) -> None:
    """Add to the verdict the nodes that run on neither side for want of something, and what that is."""
    lacking = set()
    for node, missing in head.results.missing.items():
        if base.results.outcome(node) == "passed" or not base.results.lacks(node):
            continue
        if description := _describe_missing(missing, base.side, head.side):
            verdict.left_out[node or "."] = f"both sides lack {description}"
            if _hides_cases(node, description, head):
                lacking.add(description)
    verdict.lacking = sorted(lacking)


def _describe_missing(missing: str, base: Side, head: Side) -> str | None:
    """An entry of `Observation.missing` in words. None if it is nothing that could be installed."""
    if " " in missing:  # A plugin or a setting, which the probe has put into words already.
        return missing
    package, dot, _ = missing.partition(".")
    if package in sys.stdlib_module_names:
        return None
    if not dot or _is_third_party(package, head, base):
        return f"the module {missing}"
    if head.packaging.compiles:
        return f"the project's own extension {missing}"
    return None


def _hides_cases(node: str, description: str, head: Run) -> bool:
    """Whether cases that should have run did not, because the node lacks what is described.

    A case that skips itself without a module was written to do without it. And a file such as `docs/conf.py`, which
    pytest only searched for doctests, holds no case.
    """
    side = head.side
    source = side.project.files(side.commit).read(node).get(node)
    if source is not None and b">>>" not in source and not side.suite.covers(node):
        return False
    lacks_module = description.startswith("the ")
    return head.results.outcome(node) in RED or not lacks_module


def _require_extension_loaded(source: str | None, base: Side, head: Side) -> None:
    """Abstain if the change edits the `source` of an extension that no test imported.

    A project that can do without its extension passes its tests whatever a change does to that source.
    """
    if not source or head.loaded_extension:
        return
    if source in base.project.tree(base.commit) and source in head.project.tree(head.commit):
        raise Abstain(
            f"The change touches {source}, but no test on head imported an extension of the project's. "
            "See head.log for a failed build, and evaluation.env for a variable that turns the extension off."
        )


def _require_no_shared_module(verdict: Verdict, base: Side, head: Side, rebuild: Rebuild) -> None:
    """Abstain if cases fail on both sides, and both were given a module that may be generated from head's code."""
    if {FAILS_ON_BOTH, LOADS_ON_NEITHER}.isdisjoint(verdict.left_out.values()):
        return
    project = head.project
    changed_code = head.suite.changed_modules(base.commit, head.commit)
    for module in used_generated_modules(project, base.commit):
        for path in changed_code:
            if module not in rebuild.generated and is_written_after(project, module, path):
                raise shared_module_error(module, path)
