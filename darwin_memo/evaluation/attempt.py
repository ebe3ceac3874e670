"""One attempt: the fixed evaluation on base and on head, with reruns of whatever changed."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from darwin_memo.base.errors import Abstain, Notify
from darwin_memo.evaluation import changed_tests, checkout, comparison
from darwin_memo.evaluation import side as reuse
from darwin_memo.evaluation.changed_tests import OWN_TESTS, Run, try_base_files, try_own_tests
from darwin_memo.evaluation.comparison import FAILS_ON_BOTH, Observation, Verdict
from darwin_memo.evaluation.junit import CommandSide
from darwin_memo.evaluation.masking import mask, mask_log, masked_observation, masked_verdict
from darwin_memo.evaluation.packaging import Rebuild
from darwin_memo.evaluation.report import require_evidence
from darwin_memo.evaluation.side import PytestSide, Side
from darwin_memo.evaluation.suite import Project, Suite, outside_tests
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Binding, short


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="darwin-memo-", ignore_cleanup_errors=True) as name:
        yield Path(name).resolve()


class Attempt:
    """Leaves each side's log and results in `output`. The sides run in turn, since suites share ports and files."""

    def __init__(
        self,
        project: Project,
        output: Path,
        progress: Notify,
        shard: tuple[int, int] = (0, 1),
        files: Collection[str] | None = None,
    ) -> None:
        """With `files`, only those of the evaluation's test files run."""
        self._files = files
        self._project = project
        self._output = output
        self._progress = progress
        self._shard = shard

    def run(self, binding: Binding, head_commit: str, *, own_tests: bool = True) -> Verdict:
        project = self._project
        suite = self._suite(binding.tests or binding.commit, binding.paths, chosen=binding.chosen)
        rebuild = Rebuild(project, suite, binding.commit, head_commit)
        if rebuild.cause and not project.evaluation.setup:
            self._progress(f"Installing each side for itself, since the change touches {rebuild.cause}")
        with _scratch() as scratch:
            base = self._side("base", binding.commit, suite, scratch, rebuild)
            head = self._side("head", head_commit, suite, scratch, rebuild)
            head.dropped = base.packaging.words - head.packaging.words
            before, after = self._first_runs(base, head, rebuild)
            moved = comparison.changed(before[1], after[1])
            changed_tests.check_changed(moved, before, after)
            verdict = self._judge(before, after, moved)
            if not (verdict.broke or verdict.fixed or project.evaluation.command or self._files is not None):
                changed_tests.check_loaded(rebuild.compiled, base, head)
            if not verdict.broke and not project.evaluation.setup:
                self._check_generated(verdict, base, head, rebuild)
            if own_tests and not project.evaluation.command:
                try_base_files(before, after, verdict, self._shard, self._progress)
            try:
                if own_tests:
                    try_own_tests(before, after, verdict, self._shard, self._progress)
            except Abstain as trouble:
                verdict.left_out[OWN_TESTS] = trouble.reason
            return verdict

    def rehearse(self, commit: str) -> Verdict:
        """One run on one commit, judged as a change that alters nothing would be. May abstain."""
        suite = self._suite(commit, ())
        with _scratch() as scratch:
            side = self._side("head", commit, suite, scratch, None)
            try:
                run = side, self._whole(side)
                verdict = self._judge(run, run, [])
            except Abstain as trouble:
                raise Abstain(mask(trouble.reason), mask(trouble.detail)) from None
            finally:
                mask_log(side.log)
        require_evidence(verdict)
        return masked_verdict(verdict)

    def _suite(self, commit: str, paths: tuple[str, ...], *, chosen: bool = False) -> Suite:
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
        kind = CommandSide if self._project.evaluation.command else PytestSide
        return kind(name, self._project, commit, suite, scratch, log, rebuild)

    def _whole(self, side: Side) -> Observation:
        self._progress(f"Running the evaluation on {side.name} ({short(side.commit)})")
        return side.run(files=self._files, shard=self._shard)

    def _first_runs(self, base: Side, head: Side, rebuild: Rebuild) -> tuple[Run, Run]:
        """An earlier attempt's run of base stands in for a new one, as long as base bears out all that is in doubt."""
        results = reuse.Results(
            base, self._shard, self._files and sorted(self._files), bool(rebuild.cause), rebuild.generated
        )
        base_run = results.earlier()
        if base_run is None:
            results.keep(base_run := self._whole(base))
            return (base, base_run), (head, self._whole(head))
        self._progress(f"Reusing an earlier run of base ({short(base.commit)})")
        with base.log.open("a") as log:
            log.write("The results of an earlier run of this commit, evaluation and environment were reused.\n")
        head_run = self._whole(head)
        if doubts := reuse.in_doubt(base_run, head_run):
            self._progress(f"Checking {count(len(doubts), 'reused result')} on base")
            again = base.run(select=doubts, shard=self._shard)
            if any(again.outcome(node) != base_run.outcome(node) for node in doubts):
                results.keep(base_run := again if self._project.evaluation.command else self._whole(base))
        return (base, base_run), (head, head_run)

    def _judge(self, before: Run, after: Run, moved: list[str]) -> Verdict:
        (base, base_run), (head, head_run) = before, after
        runs = self._confirm(base, base_run, moved), self._confirm(head, head_run, moved)
        for side, observations in zip((base, head), runs, strict=True):
            masked = list(map(masked_observation, observations))
            (self._output / f"{side.name}.json").write_bytes(msgspec.json.encode(masked))
        verdict = comparison.compare(*runs)
        lacked = changed_tests.lacked_by_both(before, after)
        faults = [node for node, what in lacked.items() if changed_tests.is_fault(node, what, after)]
        verdict.lacking = sorted({lacked[node] for node in faults})
        verdict.left_out |= {node or ".": f"both sides lack {what}" for node, what in lacked.items()}
        if self._files is None:
            verdict.left_out |= outside_tests(self._project, head.suite, head.commit, base_run, head_run)
        if not (verdict.lacking or base_run.collected or (base_run.unloaded and head_run.collected)):
            raise Abstain("Nothing was collected on base. See its log, and check evaluation.paths.", _usual(head))
        # Shards are judged together, and what a log says may be shown but not kept.
        if self._shard[1] == 1 and not (verdict.could_break or verdict.fixed):
            require_evidence(verdict, _usual(head))
        return verdict

    def _check_generated(self, verdict: Verdict, base: Side, head: Side, rebuild: Rebuild) -> None:
        """What fails on both sides may fail for a module that both were given, and that was made from head's code."""
        if not {FAILS_ON_BOTH, comparison.LOADS_ON_NEITHER}.intersection(verdict.left_out.values()):
            return
        changed = self._project.changed(base.commit, head.commit)
        code = [path for path in changed if path.endswith(".py") and not head.suite.covers(path)]
        for module in checkout.used_modules(self._project, base.commit):
            for path in code:
                if module not in rebuild.generated and checkout.written_after(self._project, module, path):
                    raise checkout.shared_module(module, path)

    def _confirm(self, side: Side, first: Observation, cases: Collection[str]) -> list[Observation]:
        if not cases:
            return [first]
        self._progress(f"Rerunning {count(len(cases), 'changed case')} on {side.name}")
        times = range(self._project.evaluation.reruns)
        reruns = [side.run(select=cases) for _ in times]
        if any(
            comparison.wavers(case, [first, *reruns])
            and not comparison.wavers(case, reruns)
            and reruns[0].outcome(case) != "absent"
            for case in cases
        ):
            # Steadily different when run alone: it may depend on the cases before it, so give it those.
            self._progress(f"Rerunning the whole evaluation on {side.name}")
            reruns = [side.run(files=self._files, shard=self._shard) for _ in times]
        return [first, *reruns]


def _usual(side: Side) -> str:
    return "".join(f"Most often: {complaint}" for complaint, _ in side.complaints.most_common(1))
