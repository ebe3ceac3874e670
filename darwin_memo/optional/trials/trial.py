"""Runs an agent on tasks from the repository's history, in three arms: with lessons, with none, and with decoys."""

import random
import time
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.process import quote_log
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import cut_to_tokens, estimate_tokens, printable
from darwin_memo.evaluation.suite import Project
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.ledger.wording import count
from darwin_memo.lessons.forget import files_with_phrases, phrases_of
from darwin_memo.lessons.prompt import BLOCK, fenced, lesson_entry
from darwin_memo.lessons.search import Filters, ranked
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.optional.trials import past_tasks, saved
from darwin_memo.optional.trials.past_tasks import PastTask
from darwin_memo.optional.trials.report import Study, report
from darwin_memo.optional.trials.saved import ARMS, Arm, Run, Trial, TrialTask
from darwin_memo.search.embed import available_meaning, lesson_vectors
from darwin_memo.store.codec import id_of
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import now
from darwin_memo.store.writes import locked, replace_file
from darwin_memo.tasks.query import select

_MAX_DECOYS = 20
_MAX_RANKED_LESSONS = 200
# Half the floor. A lesson that is this relevant to a task is no decoy for it.
_RELATED_RELEVANCE = 0.5
# For a store that has no unrelated lesson.
_FILLER = "The office plants are watered on Mondays. Visitors sign in at the front desk. The car park closes at nine."
_INSTRUCTION = "Make this change in the repository in the current folder. Do not break its tests."
_MAX_CRASHES_IN_A_ROW = 3
_LOG_TAIL_BYTES = 8 << 20

Stop = Literal["finished", "budget", "unknown cost", "runs", "time", "planned"]


class Design(Struct, frozen=True, kw_only=True):
    """A trial's options. Changing one of the first five starts another trial; the rest go on with the same one."""

    agent: str | None = None
    lesson: str | None = None
    include_later: bool = False
    own_tests: bool = False
    seed: int = 0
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
    with locked(store.local() / "trial.lock", 1):
        return _TrialRunner(store, design).run()


class _TrialRunner:
    def __init__(self, store: Store, design: Design) -> None:
        self._store = store
        self._design = design
        self._started = time.monotonic()
        self._project = Project(store, store.config().evaluation)
        self._trial = _saved_or_new_trial(store, design)
        self._crashed_run_files: list[Path] = []

    def run(self) -> Tried:
        tasks = self._find_tasks()
        self._warn_about(tasks)
        order = list(self._order(tasks))
        plan = Tried(id=self._trial.id, stopped="planned", tasks=list(tasks.values()), planned=len(order))
        if self._design.dry_run:
            return plan
        if not tasks:
            message = f"No task was found in the last {count(self._design.depth, 'commit')}."
            if self._trial.unserved:
                message += " No lesson older than them applies to some: add --include-later to try today's."
            raise MemoError(message)
        saved.save_trial(self._store, self._trial)
        runs = saved.runs_of(self._store, self._trial)
        finished_before = {(run.task, run.arm, run.repeat) for run in runs}
        ran = 0
        stopped: Stop = "finished"
        for number, (entrant, arm, repeat) in enumerate(order, start=1):
            if (entrant.commit, arm, repeat) in finished_before:
                continue
            if limit := self._limit_reached(runs, ran):
                stopped = limit
                break
            self._store.progress(f"Run {number} of {len(order)}: {short(entrant.commit)}, arm {arm}")
            if run := self._run_once(tasks[entrant.commit], entrant, arm, repeat):
                runs.append(run)
                ran += 1
        cost = _total_cost(runs) if runs else None
        study = report(self._store, self._trial.id).studies[0]
        return replace(plan, stopped=stopped, done=len(runs), ran=ran, cost=cost, study=study)

    def _find_tasks(self) -> dict[str, PastTask]:
        """The tasks by commit. A trial that has begun keeps its own, and takes more only if it lacks some."""
        confirmer = past_tasks.Confirmer(self._store, self._project)
        tasks: dict[str, PastTask] = {}
        to_find_again = {entrant.commit for entrant in self._trial.tasks}
        unserved = 0
        for candidate in past_tasks.candidates(self._project, self._design.depth):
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
            self._store.tell(f"A trial passes over {commits}: no lesson that is old enough applies.")
        for name in sorted(files_with_lessons)[:3]:
            self._store.tell(f"Every arm can read lessons in {name}. To hide them, begin --agent with `rm -f {name};`.")

    def _order(self, tasks: dict[str, PastTask]) -> Iterator[tuple[TrialTask, Arm, int]]:
        """The runs, shuffled by the seed. A task's arms run together, so a trial that stops early has whole pairs."""
        entrants = [entrant for entrant in self._trial.tasks if entrant.commit in tasks]
        for repeat in range(self._design.repeats):
            chance = random.Random(f"{self._design.seed} {repeat}")
            for entrant in chance.sample(entrants, len(entrants)):
                for arm in chance.sample(ARMS, len(ARMS)):
                    yield entrant, arm, repeat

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

    def _run_once(self, task: PastTask, entrant: TrialTask, arm: Arm, repeat: int) -> Run | None:
        lessons = _lessons_block(self._store, entrant, arm)
        if lessons is None:
            self._store.tell(f"Left out {short(task.commit)}: one of its lessons was forgotten.")
            return None
        run_file = self._store.local("trials", self._trial.id) / f"{task.commit[:16]}-{arm}-{repeat}.json"
        log = run_file.with_suffix(".log")
        replace_file(log, b"")
        prompt = "\n\n".join(part for part in (lessons, _INSTRUCTION, task.text) if part)
        command = self._design.agent or ""
        work = past_tasks.run_agent(self._project, task.parent, command, prompt, log, self._design.agent_timeout)
        self._stop_if_crashing(work, run_file, log)
        with log.open("rb") as output:
            output.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
            usage = past_tasks.read_usage(output.read().decode(errors="replace"))
        run = Run(
            task=task.commit,
            arm=arm,
            repeat=repeat,
            resolved=None,
            regressed=None,
            served=estimate_tokens(lessons),
            tokens=usage.tokens,
            cost=usage.cost,
            at=now(),
        )
        run = self._judge(run, task, work)
        replace_file(run_file, msgspec.json.encode(run))
        return run

    def _stop_if_crashing(self, work: past_tasks.AgentWork, run_file: Path, log: Path) -> None:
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

    def _judge(self, run: Run, task: PastTask, work: past_tasks.AgentWork) -> Run:
        try:
            verdict = past_tasks.run_task_tests(self._project, task, work.commit, whole_suite=self._trial.whole_suite)
        except Abstain as abstention:
            return replace(run, abstained=mask(abstention.reason))
        regressed = not set(verdict.broke).issubset(task.excused)
        resolved = set(task.cases).issubset(verdict.fixed) and not regressed
        return replace(run, resolved=resolved, regressed=regressed)


def _saved_or_new_trial(store: Store, design: Design) -> Trial:
    with store.transaction() as tx:
        lesson_id = design.lesson and tx.lesson_id(design.lesson)
    trial_id = digest([ascii(design.agent), lesson_id, design.include_later, design.own_tests, design.seed])[:16]
    for begun in saved.all_trials(store):
        if begun.id == trial_id:
            return begun
    agent = mask(printable(design.agent or ""))
    return Trial(
        id=trial_id, at=now(), agent=agent, seed=design.seed, lesson=lesson_id, whole_suite=not design.own_tests
    )


def _choose_lessons(store: Store, task: PastTask, only_lesson: str | None, include_later: bool) -> TrialTask | None:
    """The lessons and decoys that a task gets, or None if no lesson applies.

    A lesson is older than the task if the parent commit holds it, or came after it.
    """
    parent_seconds = int(store.git.run("log", "-1", "--format=%ct", task.parent))
    began = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(parent_seconds))
    committed = {id_of(path) for path in store.git.tree(task.parent, f"{store.root.name}/lessons")}
    meaning = available_meaning(store, lesson_vectors(store), 60)
    query = task.text or "a change"
    with store.transaction() as tx:
        usable = [lesson for lesson, account in tx.lessons() if account.status == "active" or lesson.id == only_lesson]
        older = {lesson.id for lesson in usable if lesson.id in committed or lesson.at < began}
        allowed = frozenset(lesson.id for lesson in usable if include_later or lesson.id in older)
        if only_lesson:
            served = [only_lesson]
        else:
            selection = select(store, tx, query, (), meaning, filters=Filters(among=allowed))
            served = [lesson.id for lesson in selection.lessons]
        ranking = ranked(store, tx, query, (), meaning, _MAX_RANKED_LESSONS)
        related = {lesson_id for lesson_id, match in ranking if match.relevance >= _RELATED_RELEVANCE}
        texts = [tx.get(Lesson, lesson_id).text for lesson_id in served]
    if not served or not allowed.issuperset(served):
        return None
    unrelated = sorted(allowed - related - set(served))
    decoys = random.Random(task.commit).sample(unrelated, min(_MAX_DECOYS, len(unrelated)))
    later = not older.issuperset(served)
    in_files = _files_quoting(store, task.parent, texts)
    return TrialTask(commit=task.commit, lessons=tuple(served), decoys=tuple(decoys), later=later, in_files=in_files)


def _files_quoting(store: Store, commit: str, texts: Sequence[str]) -> tuple[str, ...]:
    """The commit's files that hold a lesson's words, such as the rule file that it was imported from."""
    phrases = phrases_of(texts)
    if not phrases:
        return ()
    paths = [name.partition(":")[2] for name in files_with_phrases(store, phrases, commit)]
    blobs = [f"{commit}:./{path}" for path in paths]
    quoting = []
    for path, content in zip(paths, store.git.read(*blobs), strict=True):
        # Rendered blocks do not count, since they are taken out of the checkout.
        source = BLOCK.sub("", (content or b"").decode(errors="replace")).lower()
        if any(phrase in source for phrase in phrases):
            quoting.append(path)
    return tuple(quoting)


def _lessons_block(store: Store, entrant: TrialTask, arm: Arm) -> str | None:
    """What comes before the task in the prompt. None if one of its lessons has been forgotten since."""
    with store.transaction() as tx:
        if not all(lesson_id in tx.state.accounts for lesson_id in entrant.lessons):
            return None
        viewer = Viewer(tx)
        lessons = []
        for lesson_id in entrant.lessons:
            lesson = viewer.lesson(lesson_id)
            lessons.append(replace(lesson, text=cut_to_tokens(lesson.text, tx.config.recall.tokens)))
        decoy_text = " ".join(tx.get(Lesson, decoy).text for decoy in entrant.decoys if decoy in tx.state.accounts)
    if arm == "none":
        return ""
    if arm == "irrelevant":
        words = cycle((decoy_text or _FILLER).split())
        lessons = [_decoy_for(lesson, words) for lesson in lessons]
    return fenced(lessons)


def _decoy_for(lesson: LessonView, words: Iterator[str]) -> LessonView:
    """A lesson that is made of the next words, and takes as much of the prompt as the real one."""
    blank = replace(lesson, id=lesson.id[::-1], text="", when=None, flags=[], moved={})
    length = len(lesson_entry(lesson)) - len(lesson_entry(blank))
    text = ""
    while len(text) < length:
        text += f"{next(words)} "
    return replace(blank, text=text[:length])


def _total_cost(runs: list[Run]) -> float | None:
    """None if the cost of any run is unknown."""
    costs = [run.cost for run in runs if run.cost is not None]
    return sum(costs) if len(costs) == len(runs) else None
