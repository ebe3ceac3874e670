"""Runs an agent on past tasks, in order and in three arms: without lessons, with a plain file, and with memory."""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.agents.clients import CLIENTS
from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.process import quote_log
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import period_bounds, printable
from darwin_memo.checks.findings import judge, needed_runs
from darwin_memo.cues.changes import between
from darwin_memo.evaluation.suite import Project
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Learning, Lesson, short
from darwin_memo.ledger.wording import count
from darwin_memo.lessons.forget import files_with_phrases, phrases_of
from darwin_memo.lessons.lineage import appears_in, spaced_words
from darwin_memo.lessons.prompt import BLOCK
from darwin_memo.optional.trials import arms, past_tasks, saved
from darwin_memo.optional.trials.agent_output import has_run, read_activity, read_usage
from darwin_memo.optional.trials.past_tasks import PastTask
from darwin_memo.optional.trials.report import Study, report
from darwin_memo.optional.trials.saved import ARMS, Arm, Run, Trial, TrialTask
from darwin_memo.store.codec import id_of
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import now
from darwin_memo.store.writes import locked, replace_file

_INSTRUCTION = "Make this change in the repository in the current folder. Do not break its tests."
_MAX_CRASHES_IN_A_ROW = 3
_LOG_TAIL_BYTES = 64 << 20
_PLANNING_SECONDS = 86_400
_CLIENTS_BY_PROGRAM = {
    "claude": "claude-code",
    "codex": "codex",
    "gemini": "gemini",
    "cursor-agent": "cursor",
    "copilot": "copilot",
}

Stop = Literal["finished", "budget", "unknown cost", "runs", "time", "planned"]


class Design(Struct, frozen=True, kw_only=True):
    """A trial's options. Changing one of the first seven starts another trial; the rest go on with the same one."""

    agent: str | None = None
    lesson: str | None = None
    include_later: bool = False
    own_tests: bool = False
    seed: int = 0
    client: str | None = None
    since: str | None = None
    arm: Arm | None = None
    tasks: int = 20
    repeats: int = 1
    depth: int = 300
    budget: float | None = None
    max_runs: int | None = None
    max_minutes: float | None = None
    agent_timeout: float = 1800
    dry_run: bool = False


class Tried(Struct, frozen=True, kw_only=True):
    """`ran` counts this call's runs, and `done` all of the trial's. `cost` is None if any run's is unknown."""

    id: str
    stopped: Stop
    tasks: list[PastTask]
    planned: int
    done: int = 0
    ran: int = 0
    cost: float | None = None
    study: Study | None = None


def run_trial(store: Store, design: Design) -> Tried:
    if not design.agent and not design.dry_run:
        raise MemoError("Name the agent's command with --agent, or look for tasks with --dry-run.")
    if design.arm not in (None, *ARMS):
        raise MemoError(f"There is no arm {design.arm!r}. Choose from: {', '.join(ARMS)}.")
    if design.client not in (None, *CLIENTS):
        raise MemoError(f"There is no client {design.client!r}. Choose from: {', '.join(CLIENTS)}.")
    with locked(store.local() / "trial.lock", _PLANNING_SECONDS):
        runner = _TrialRunner(store, design)
        plan = runner.plan()
    if design.dry_run:
        return plan
    with ExitStack() as locks:
        for arm in runner.arms:
            locks.enter_context(locked(store.local("trials", plan.id) / f"{arm}.lock", 1))
        return runner.run(plan)


class _TrialRunner:
    def __init__(self, store: Store, design: Design) -> None:
        self.arms = (design.arm,) if design.arm else ARMS
        self._store = store
        self._design = design
        self._started = time.monotonic()
        self._project = Project(store, store.config().evaluation)
        self._trial = _saved_or_new_trial(store, design)
        self._crashed_run_files: list[Path] = []

    def plan(self) -> Tried:
        """Finds the tasks, oldest first. Unless it is a dry run, the trial is saved with them."""
        tasks = self._find_tasks()
        self._warn_about(tasks)
        oldest_first = list(tasks.values())
        if not self._design.since:
            oldest_first.reverse()
        planned = len(list(self._order(oldest_first)))
        if not tasks and self._trial.unserved:
            raise MemoError(f"No task was found to try lessons on: {self._why_no_lessons()}.")
        if not self._design.dry_run:
            if not tasks:
                period = f" since {self._design.since}" if self._design.since else ""
                raise MemoError(f"No task was found in up to {count(self._design.depth, 'commit')}{period}.")
            saved.save_trial(self._store, self._trial)
        return Tried(id=self._trial.id, stopped="planned", tasks=oldest_first, planned=planned)

    def run(self, plan: Tried) -> Tried:
        ran = 0
        stopped: Stop = "finished"
        for number, (position, arm, repeat) in enumerate(self._order(plan.tasks), start=1):
            commit = plan.tasks[position].commit
            runs = saved.runs_of(self._store, self._trial)  # Another process may be running another arm.
            is_done = any((run.task, run.arm, run.repeat) == (commit, arm, repeat) for run in runs)
            if is_done or arm not in self.arms:
                continue
            if limit := self._limit_reached(runs, ran):
                stopped = limit
                break
            self._store.progress(f"Run {number} of {plan.planned}: {short(commit)}, arm {arm}")
            if self._run_once(plan.tasks, position, arm, repeat):
                ran += 1
        runs = saved.runs_of(self._store, self._trial)
        cost = _total_cost(runs) if runs else None
        study = report(self._store, self._trial.id).studies[0]
        return replace(plan, stopped=stopped, done=len(runs), ran=ran, cost=cost, study=study)

    def _find_tasks(self) -> dict[str, PastTask]:
        """The tasks by commit. A trial that has begun keeps its own, and takes more only if it lacks some."""
        confirmer = past_tasks.Confirmer(self._store, self._project)
        tasks: dict[str, PastTask] = {}
        to_find_again = {entrant.commit for entrant in self._trial.tasks}
        unserved = 0
        since, _ = period_bounds(self._design.since, None)
        for candidate in past_tasks.candidates(self._project, self._design.depth, since):
            entrant = None
            if candidate.commit in to_find_again:
                to_find_again.remove(candidate.commit)
            elif len(tasks) + len(to_find_again) < self._design.tasks:
                entrant = _choose_lessons(self._store, candidate, self._trial.lesson, self._design.include_later)
                if entrant is None:
                    unserved += 1
                    if self._design.agent:  # A dry run without an agent lists such tasks too.
                        continue
            elif to_find_again:
                continue
            else:
                break
            if task := confirmer.confirm(candidate):
                tasks[task.commit] = task
                if entrant:
                    self._trial.tasks.append(entrant)
        self._trial.unserved = max(self._trial.unserved, unserved)
        return tasks

    def _warn_about(self, tasks: dict[str, PastTask]) -> None:
        without_lessons = set(tasks)
        files_with_lessons: set[str] = set()
        for entrant in self._trial.tasks:
            without_lessons.discard(entrant.commit)
            files_with_lessons.update(entrant.in_files)
        if without_lessons:
            commits = ", ".join(short(commit) for commit in sorted(without_lessons))
            self._store.tell(f"A trial passes over {commits}: {self._why_no_lessons()}.")
        for name in sorted(files_with_lessons)[:3]:
            self._store.tell(f"Every arm can read lessons in {name}. To hide them, begin --agent with `rm -f {name};`.")

    def _why_no_lessons(self) -> str:
        with self._store.transaction() as tx:
            has_lessons = any(account.status == "active" for _, account in tx.lessons())
        if has_lessons or self._trial.lesson:
            return "no lesson is old enough. Add --include-later to try today's"
        return "the store has no active lesson. Add or approve some"

    def _order(self, tasks: list[PastTask]) -> Iterator[tuple[int, Arm, int]]:
        """Each run's task, by position, its arm and its repeat. A trial that stops early has whole tasks."""
        with_lessons = {entrant.commit for entrant in self._trial.tasks}
        for repeat in range(self._design.repeats):
            chance = random.Random(f"{self._design.seed} {repeat}")
            for position, task in enumerate(tasks):
                if task.commit in with_lessons:
                    for arm in chance.sample(ARMS, len(ARMS)):
                        yield position, arm, repeat

    def _limit_reached(self, runs: list[Run], ran: int) -> Stop | None:
        design = self._design
        if design.budget is not None:
            spent = _total_cost(runs)
            if spent is None:
                return "unknown cost"
            if spent >= design.budget:
                return "budget"
        if design.max_runs is not None and ran >= design.max_runs:
            return "runs"
        if design.max_minutes is not None and time.monotonic() - self._started > 60 * design.max_minutes:
            return "time"
        return None

    def _run_once(self, tasks: list[PastTask], position: int, arm: Arm, repeat: int) -> Run | None:
        task = tasks[position]
        earlier_runs = self._runs_on(tasks[:position], arm, repeat)
        assignment = self._assignment(tasks, position, earlier_runs)
        if assignment is None:
            self._store.tell(f"Left out {short(task.commit)}: one of the trial's lessons was forgotten.")
            return None
        run_file = saved.run_file(self._store, self._trial, task.commit, arm, repeat)
        log = run_file.with_suffix(".log")
        replace_file(log, b"")
        work = arms.run_agent(self._store, self._project, assignment, arm, log)
        self._stop_if_crashing(work, run_file, log)
        run = Run(task=task.commit, arm=arm, repeat=repeat, resolved=None, regressed=None, at=now())
        output = _end_of(log)
        run = _with_agents_figures(run, output, earlier_runs)
        stream = None if run.failures is None else output
        findings = _lessons_broken(self._store, assignment.lessons, work, stream)
        run = replace(run, served=work.served, findings=findings, hooks_ran=work.hooks_ran)
        run = self._judge(run, task, work)

        patch = self._project.git.call("diff", "--no-ext-diff", "--no-color", work.start, work.commit).stdout
        replace_file(run_file.with_suffix(".patch"), mask(patch.decode(errors="replace")).encode())
        if work.store_changes:
            caught = tuple(lesson for lesson in work.store_changes.caught if lesson not in findings)
            run = replace(run, store_changes=replace(work.store_changes, caught=caught))
            records = {path: msgspec.Raw(body) for path, body in work.new_records.items()}
            replace_file(run_file.with_suffix(".records"), msgspec.json.encode(records))
        replace_file(run_file, msgspec.json.encode(run))
        return run

    def _runs_on(self, tasks: list[PastTask], arm: Arm, repeat: int) -> list[Run]:
        commits = {task.commit for task in tasks}
        runs = saved.runs_of(self._store, self._trial)
        return [run for run in runs if run.task in commits and run.arm == arm and run.repeat == repeat]

    def _assignment(self, tasks: list[PastTask], position: int, earlier_runs: list[Run]) -> arms.Assignment | None:
        """All that a run starts from. None if one of its lessons has been forgotten since."""
        task = tasks[position]
        entrant = next(entrant for entrant in self._trial.tasks if entrant.commit == task.commit)
        with self._store.transaction() as tx:
            if not all(lesson_id in tx.state.accounts for lesson_id in entrant.lessons):
                return None
            lessons = [arms.as_new(tx, lesson_id) for lesson_id in entrant.lessons]
            pinned = [lesson_id for lesson_id in entrant.lessons if tx.account(lesson_id).pinned]
        records: dict[str, bytes] = {}
        for run in earlier_runs:
            if run.store_changes:
                added = saved.records_of(self._store, self._trial, run)
                if added is None:
                    return None
                records |= added
        is_last = position + 1 == len(tasks)
        return arms.Assignment(
            task=task,
            prompt=f"{_INSTRUCTION}\n\n{task.text}",
            command=self._design.agent or "",
            seconds=self._design.agent_timeout,
            client=self._trial.client,
            whole_suite=self._trial.whole_suite,
            lessons=lessons,
            pinned=pinned,
            records=records,
            merges_until=task.commit if is_last else tasks[position + 1].parent,
        )

    def _stop_if_crashing(self, work: arms.AgentWork, run_file: Path, log: Path) -> None:
        """Ends the trial, and deletes those runs, once the agent has failed without a change too often in a row."""
        if work.changed or not work.exit_code:
            self._crashed_run_files.clear()
            return
        self._crashed_run_files.append(run_file)
        if len(self._crashed_run_files) >= _MAX_CRASHES_IN_A_ROW:
            for file in self._crashed_run_files:
                file.unlink(missing_ok=True)
            raise MemoError(
                f"The agent failed {_MAX_CRASHES_IN_A_ROW} times in a row without a change. Those runs do not count. "
                f"See {log}. {quote_log(log)}"
            )

    def _judge(self, run: Run, task: PastTask, work: arms.AgentWork) -> Run:
        try:
            verdict = past_tasks.run_task_tests(self._project, task, work.commit, whole_suite=self._trial.whole_suite)
        except Abstain as abstention:
            return replace(run, abstained=mask(abstention.reason))
        regressed = not set(verdict.broke).issubset(task.excused)
        resolved = set(task.cases).issubset(verdict.fixed) and not regressed
        return replace(run, resolved=resolved, regressed=regressed)


def _end_of(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
        return file.read().decode(errors="replace")


def _with_agents_figures(run: Run, output: str, earlier_runs: list[Run]) -> Run:
    usage = read_usage(output)
    activity = read_activity(output)
    run = replace(run, tokens=usage.tokens, cost=usage.cost, tool_calls=activity.tool_calls)
    if activity.failures is None:
        return run
    met_before: set[str] = set()
    for earlier in earlier_runs:
        met_before.update(earlier.failures or ())
    return replace(run, failures=activity.failures, repeated_failures=len(met_before.intersection(activity.failures)))


def _lessons_broken(
    store: Store, lessons: Sequence[Lesson], work: arms.AgentWork, stream: str | None
) -> tuple[str, ...]:
    """The lessons with a finding in the work. Excused ones count too, since only one arm is told of excuses.

    Only an agent's `stream` of tool calls shows that a needed command was never run.
    """
    files = between(store, work.start, work.commit)
    broken = {finding.lesson for finding in judge(lessons, files).findings}
    if stream is not None:
        for lesson in lessons:
            if needed_runs([lesson], files, ()) and not has_run(stream, lesson.needs_run or ()):
                broken.add(lesson.id)
    return tuple(sorted(broken))


def _saved_or_new_trial(store: Store, design: Design) -> Trial:
    with store.transaction() as tx:
        lesson_id = design.lesson and tx.lesson_id(design.lesson)
    client = design.client or _client_of(design.agent or "")
    choices = [ascii(design.agent), lesson_id, design.include_later, design.own_tests, design.seed]
    trial_id = digest([*choices, client, design.since])[:16]
    for begun in saved.all_trials(store):
        if begun.id == trial_id:
            return begun
    return Trial(
        id=trial_id,
        at=now(),
        agent=mask(printable(design.agent or "")),
        seed=design.seed,
        lesson=lesson_id,
        whole_suite=not design.own_tests,
        client=client,
    )


def _client_of(command: str) -> str | None:
    for word in command.split():
        if client := _CLIENTS_BY_PROGRAM.get(word.rpartition("/")[2]):
            return client
    return None


def _choose_lessons(store: Store, task: PastTask, only_lesson: str | None, include_later: bool) -> TrialTask | None:
    """The lessons that exist for a task, or None if there are none."""
    with store.transaction() as tx:
        if only_lesson:
            lessons = [tx.get(Lesson, only_lesson)]
        else:
            lessons = [lesson for lesson, account in tx.lessons() if account.status == "active"]
        learnings = list(tx.every(Learning))
    older = _older_than(store, task, lessons, learnings)
    chosen = lessons if include_later else older
    if not chosen:
        return None
    return TrialTask(
        commit=task.commit,
        lessons=tuple(lesson.id for lesson in chosen),
        later=len(chosen) > len(older),
        in_files=_files_quoting(store, task.parent, [lesson.text for lesson in chosen]),
    )


def _older_than(store: Store, task: PastTask, lessons: list[Lesson], learnings: list[Learning]) -> list[Lesson]:
    """The lessons that the task's parent holds or came after, or that `learn` drew from the history before it."""
    parent_seconds = int(store.git.run("log", "-1", "--no-show-signature", "--format=%ct", task.parent))
    began = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(parent_seconds))
    known = {id_of(path) for path in store.git.tree(task.parent, f"{store.root.name}/lessons")}
    for learning in learnings:
        if store.git.is_ancestor(learning.tip, task.parent):
            known.update(learning.proposed)
    return [lesson for lesson in lessons if lesson.id in known or lesson.at < began]


def _files_quoting(store: Store, commit: str, texts: Sequence[str]) -> tuple[str, ...]:
    """The commit's files that hold a whole lesson, such as the rule file that it was imported from."""
    phrases = phrases_of(texts)
    if not phrases:
        return ()
    paths = [name.partition(":")[2] for name in files_with_phrases(store, phrases, commit)]
    blobs = [f"{commit}:./{path}" for path in paths]
    quoting = []
    for path, content in zip(paths, store.git.read(*blobs), strict=True):
        # Rendered blocks do not count, since they are taken out of the checkout.
        source = BLOCK.sub("", (content or b"").decode(errors="replace"))
        words = spaced_words(source)
        if any(appears_in(text, words) for text in texts):
            quoting.append(path)
    return tuple(quoting)


def _total_cost(runs: list[Run]) -> float | None:
    """None if the cost of any run is unknown."""
    costs = [run.cost for run in runs if run.cost is not None]
    return sum(costs) if len(costs) == len(runs) else None
