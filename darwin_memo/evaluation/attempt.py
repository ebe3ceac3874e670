"""One attempt: the fixed evaluation on base and on head, with reruns of whatever changed."""

import tempfile
from collections.abc import Collection
from pathlib import Path

import msgspec

from darwin_memo.errors import Abstain
from darwin_memo.evaluation import comparison
from darwin_memo.evaluation.command import CommandSide
from darwin_memo.evaluation.comparison import Verdict
from darwin_memo.evaluation.masking import masked_observation
from darwin_memo.evaluation.observation import FAILING, Observation
from darwin_memo.evaluation.runner import PytestSide
from darwin_memo.evaluation.side import Side, is_third_party
from darwin_memo.evaluation.suite import Project, Suite
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Binding, short
from darwin_memo.store.folder import Notify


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
        suite = Suite(self._project, binding.tests or binding.commit, binding.paths)
        if not suite.targets:
            raise Abstain(
                f"Nothing was collected: commit {short(binding.tests or binding.commit)} has no tests under "
                f"{', '.join(suite.paths) or 'any usual path'}. Name them with `darwin-memo task bind --path`."
            )
        with tempfile.TemporaryDirectory(prefix="darwin-memo-", ignore_cleanup_errors=True) as name:
            scratch = Path(name).resolve()
            base, base_run = self._first_run("base", binding.commit, suite, scratch)
            head, head_run = self._first_run("head", head_commit, suite, scratch)
            if not (base_run.collected or (base_run.unloaded and head_run.collected)):
                raise Abstain(
                    "Nothing was collected on base. See its log, and check evaluation.paths.",
                    "".join(f"The module {module} is not installed." for module in {*base_run.missing.values()}),
                )
            moved = comparison.changed(base_run, head_run)
            _check_dependencies(moved, (base, base_run), (head, head_run))
            runs = self._confirm(base, base_run, moved), self._confirm(head, head_run, moved)
            for side, observations in zip((base, head), runs, strict=True):
                (self._output / f"{side.name}.json").write_bytes(
                    msgspec.json.encode(list(map(masked_observation, observations)))
                )
            verdict = comparison.compare(*runs)
            if not binding.chosen:
                verdict.left_out |= dict.fromkeys(suite.overlooked(), "it is not among evaluation.paths in config.yaml")
            try:
                if own_tests:
                    self._try_own_tests(base, head, {*base_run.collected, *head_run.collected}, head_run, verdict)
            except Abstain as trouble:
                verdict.left_out["the change's own tests"] = trouble.reason
            return verdict

    def rehearse(self, commit: str) -> Verdict:
        """One run on one commit, judged as a change that alters nothing would be. May abstain."""
        suite = Suite(self._project, commit)
        with tempfile.TemporaryDirectory(prefix="darwin-memo-", ignore_cleanup_errors=True) as name:
            _, run = self._first_run("head", commit, suite, Path(name).resolve())
        return comparison.compare([run], [run])

    def _first_run(self, name: str, commit: str, suite: Suite, scratch: Path) -> tuple[Side, Observation]:
        self._progress(f"Running the evaluation on {name} ({short(commit)})")
        log = self._output / f"{name}.log"
        log.write_bytes(b"")
        side = (CommandSide if self._project.evaluation.command else PytestSide)(
            name, self._project, commit, suite, scratch, log
        )
        return side, side.run(files=self._files, shard=self._shard)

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

    def _try_own_tests(self, base: Side, head: Side, known: set[str], head_run: Observation, verdict: Verdict) -> None:
        """What head's own tests say of the broken cases, and which of its new cases fail on base code."""
        fixed, own = head.suite, Suite(self._project, head.checkout.commit, head.suite.paths)
        if own.fingerprint == fixed.fingerprint:
            verdict.intended = [case for case in verdict.broke if head_run.outcome(case) == "absent"]
            return
        self._progress("Running the change's own tests")
        head.lay(own)
        if verdict.broke:
            again = head.run(select=verdict.broke)
            verdict.intended = [case for case in verdict.broke if again.outcome(case) in ("passed", "absent")]
        edited = [path for path in own.tests if own.files[path] != fixed.files.get(path)]
        if not edited:
            return
        # New data or a new helper can add cases to a test file that is itself unchanged.
        only_tests = all(path.rpartition("/")[2].startswith("test") for path in edited)
        on_head = head.run(files=edited if only_tests else None, known=known, shard=self._shard)
        new = [case for case, outcome in on_head.cases.items() if outcome == "passed" and case not in known]
        if not new:
            return
        base.lay(own)
        on_base = base.run(select=new)
        failing = [case for case in new if on_base.outcome(case) in FAILING]
        base_runs, head_runs = self._repeat(base, on_base, failing), self._repeat(head, on_head, failing)
        verdict.reproduced = sorted(
            case for case in failing if not (comparison.wavers(case, base_runs) or comparison.wavers(case, head_runs))
        )

    def _repeat(self, side: Side, first: Observation, cases: list[str]) -> list[Observation]:
        return [first, *(side.run(select=cases) for _ in range(self._project.evaluation.reruns if cases else 0))]


def _check_dependencies(cases: list[str], before: tuple[Side, Observation], after: tuple[Side, Observation]) -> None:
    """A case that changed because a package is not installed says nothing about the change."""
    (base, base_run), (head, head_run) = before, after
    lacking = {("head", m) for m in set(map(head_run.lacks, cases)) if m and is_third_party(m, base, head)}
    lacking |= {
        ("base", module)
        for module in set(map(base_run.lacks, cases))
        if module and module.lower() in base.packaged and is_third_party(module, head, base)
    }
    if lacking:
        side, module = min(lacking)
        raise Abstain(
            f"The {side} side needs the module {module}, which is not installed. "
            "Install it for the project's interpreter, or set evaluation.setup."
        )
