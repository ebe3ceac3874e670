"""Run an agent on tasks from the repository's history, with and without lessons."""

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
from darwin_memo.base.process import last_words
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import printable, tokens, within
from darwin_memo.evaluation.suite import Project
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.lessons.forget import holding, phrases_of
from darwin_memo.lessons.prompt import BLOCK, entry, fenced
from darwin_memo.lessons.search import Filters, ranked
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.optional.trials import mining, saved
from darwin_memo.optional.trials import mining as workspace
from darwin_memo.optional.trials.mining import PastTask, read_usage
from darwin_memo.optional.trials.report import Study, report
from darwin_memo.optional.trials.saved import ARMS, Arm, Entrant, Run, Trial
from darwin_memo.search.embed import lesson_vectors, meaning_at_hand
from darwin_memo.store.codec import id_of
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import now
from darwin_memo.store.writes import locked, replace_file
from darwin_memo.tasks.query import select

# JOINED arms:
# Which lessons a past task is given in each arm of a trial.

_DECOYS = 20
_RANKED = 200
# Half the floor.
_UNRELATED = 0.5
# For a store that has no unrelated lesson.
_FILLER = "The office plants are watered on Mondays. Visitors sign in at the front desk. The car park closes at nine."


def enter(store: Store, task: PastTask, lesson: str | None, include_later: bool) -> Entrant | None:
    """None if no lesson applies. A lesson is older than the task if the parent holds it or came after it."""
    git = store.git
    began = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(int(git.run("log", "-1", "--format=%ct", task.parent))))
    committed = set(map(id_of, git.tree(task.parent, f"{store.root.name}/lessons")))
    meaning = meaning_at_hand(store, lesson_vectors(store), 60)
    with store.transaction() as tx:
        known = [
            (record, account) for record, account in tx.lessons() if account.status == "active" or record.id == lesson
        ]
        older = {record.id for record, _ in known if record.id in committed or record.at < began}
        allowed = Filters(among=frozenset(record.id for record, _ in known if include_later or record.id in older))
        query = task.text or "a change"
        served = (
            [lesson] if lesson else [each.id for each in select(store, tx, query, (), meaning, filters=allowed).lessons]
        )
        near = {each for each, why in ranked(store, tx, query, (), meaning, _RANKED) if why.relevance >= _UNRELATED}
        texts = [tx.get(Lesson, each).text for each in served]
    among = allowed.among or frozenset()
    if not served or not among.issuperset(served):
        return None
    unrelated = sorted(among - near - set(served))
    decoys = random.Random(task.commit).sample(unrelated, min(_DECOYS, len(unrelated)))
    later, in_files = not older.issuperset(served), _holding(store, task.parent, texts)
    return Entrant(commit=task.commit, lessons=tuple(served), decoys=tuple(decoys), later=later, in_files=in_files)


def _holding(store: Store, commit: str, texts: Sequence[str]) -> tuple[str, ...]:
    """Such as the rule file that a lesson was imported from. Rendered blocks are taken out of the checkout."""
    phrases = phrases_of(texts)
    found = holding(store, phrases, commit) if phrases else []
    sources = (
        BLOCK.sub("", (each or b"").decode(errors="replace")).lower()
        for each in store.git.read(*(name.replace(":", ":./", 1) for name in found))
    )
    return tuple(
        name.partition(":")[2]
        for name, source in zip(found, sources, strict=True)
        if any(map(source.__contains__, phrases))
    )


def lessons_for(store: Store, entrant: Entrant, arm: Arm) -> str | None:
    """What comes before the task in the prompt. None if one of its lessons has been forgotten since."""
    with store.transaction() as tx:
        if not all(each in tx.state.accounts for each in entrant.lessons):
            return None
        budget = tx.config.recall.tokens
        served = [replace(each, text=within(each.text, budget)) for each in map(Viewer(tx).lesson, entrant.lessons)]
        unrelated = " ".join(tx.get(Lesson, each).text for each in entrant.decoys if each in tx.state.accounts)
    if arm == "irrelevant":
        words = cycle((unrelated or _FILLER).split())

        def decoy(lesson: LessonView) -> LessonView:
            blank = replace(lesson, id=lesson.id[::-1], text="", when=None, flags=[], moved={})
            length, said = len(entry(lesson)) - len(entry(blank)), ""
            while len(said) < length:
                said += f"{next(words)} "
            return replace(blank, text=said[:length])

        served = list(map(decoy, served))
    return "" if arm == "none" else fenced(served)


# JOINED trial:
# Run an agent on tasks from the repository's history, with and without lessons.

Stop = Literal["finished", "budget", "unknown cost", "runs", "time", "planned"]
_INSTRUCTION = "Make this change in the repository in the current folder. Do not break its tests."
_CRASHES = 3
_LOG_TAIL = 8 << 20


class Design(Struct, frozen=True, kw_only=True):
    """The first five make it another trial. A change of the rest goes on with the same one."""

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


def trial(store: Store, design: Design) -> Tried:
    if not design.agent and not design.dry_run:
        raise MemoError("Name the agent's command with --agent, or look for tasks with --dry-run.")
    with locked(store.local() / "trial.lock", 1):
        return _Trial(store, design).run()


class _Trial:
    def __init__(self, store: Store, design: Design) -> None:
        self._store, self._design, self._started = store, design, time.monotonic()
        self._project = Project(store, store.config().evaluation)
        with store.transaction() as tx:
            lesson = design.lesson and tx.lesson_id(design.lesson)
        name = digest([ascii(design.agent), lesson, design.include_later, design.own_tests, design.seed])[:16]
        fresh = Trial(
            id=name,
            at=now(),
            agent=mask(printable(design.agent or "")),
            seed=design.seed,
            lesson=lesson,
            whole_suite=not design.own_tests,
        )
        self._trial = next((each for each in saved.all_trials(store) if each.id == name), fresh)

    def run(self) -> Tried:
        store, design, trial = self._store, self._design, self._trial
        tasks = self._find_tasks()
        order = list(self._order(tasks))
        if design.dry_run:
            return Tried(id=trial.id, stopped="planned", tasks=list(tasks.values()), planned=len(order))
        if not tasks:
            later = " No lesson older than them applies to some: add --include-later to try today's." * bool(
                trial.unserved
            )
            raise MemoError(f"No task was found in the last {count(design.depth, 'commit')}.{later}")
        saved.save_trial(store, trial)
        runs = saved.runs_of(store, trial)
        before, made = len(runs), {(run.task, run.arm, run.repeat) for run in runs}
        crashed: list[Path] = []
        stopped: Stop = "finished"
        for number, (entrant, arm, repeat) in enumerate(order, start=1):
            if (entrant.commit, arm, repeat) in made:
                continue
            if limit := self._limit(runs, len(runs) - before):
                stopped = limit
                break
            store.progress(f"Run {number} of {len(order)}: {short(entrant.commit)}, arm {arm}")
            runs += filter(None, [self._run(tasks[entrant.commit], entrant, arm, repeat, crashed)])
        return Tried(
            id=trial.id,
            stopped=stopped,
            tasks=list(tasks.values()),
            planned=len(order),
            done=len(runs),
            ran=len(runs) - before,
            cost=_spent(runs) if runs else None,
            study=report(store, trial.id).studies[0],
        )

    def _find_tasks(self) -> dict[str, PastTask]:
        """A trial that has begun keeps its tasks and their lessons, and takes more only if it lacks some."""
        store, design, trial = self._store, self._design, self._trial
        confirm = mining.confirmer(store, self._project)
        tasks: dict[str, PastTask] = {}
        waiting, unserved = {each.commit for each in trial.tasks}, 0
        for candidate in mining.candidates(self._project, design.depth):
            if candidate.commit in waiting:
                waiting.remove(candidate.commit)
                tasks |= {task.commit: task for task in filter(None, [confirm(candidate)])}
            elif len(tasks) + len(waiting) < design.tasks:
                entrant = enter(store, candidate, trial.lesson, design.include_later)
                unserved += entrant is None
                if (entrant or not design.agent) and (task := confirm(candidate)):
                    tasks[task.commit] = task
                    trial.tasks += filter(None, [entrant])
            elif not waiting:
                break
        trial.unserved = max(trial.unserved, unserved)
        if bare := sorted(tasks.keys() - {each.commit for each in trial.tasks}):
            store.tell(f"A trial passes over {', '.join(map(short, bare))}: no lesson that is old enough applies.")
        for name in sorted({name for each in trial.tasks for name in each.in_files})[:3]:
            store.tell(f"Every arm can read lessons in {name}. To hide them, begin --agent with `rm -f {name};`.")
        return tasks

    def _order(self, tasks: dict[str, PastTask]) -> Iterator[tuple[Entrant, Arm, int]]:
        """A task's arms run together, so that a trial that stops early has whole pairs."""
        entrants = [each for each in self._trial.tasks if each.commit in tasks]
        for repeat in range(self._design.repeats):
            chance = random.Random(f"{self._design.seed} {repeat}")
            for entrant in chance.sample(entrants, len(entrants)):
                yield from ((entrant, arm, repeat) for arm in chance.sample(ARMS, len(ARMS)))

    def _limit(self, runs: list[Run], ran: int) -> Stop | None:
        design, spent = self._design, _spent(runs)
        if design.budget is not None and (spent is None or spent >= design.budget):
            return "unknown cost" if spent is None else "budget"
        if design.max_runs is not None and ran >= design.max_runs:
            return "runs"
        late = design.max_minutes is not None and time.monotonic() - self._started > 60 * design.max_minutes
        return "time" if late else None

    def _run(self, task: PastTask, entrant: Entrant, arm: Arm, repeat: int, crashed: list[Path]) -> Run | None:
        store, design = self._store, self._design
        lessons = lessons_for(store, entrant, arm)
        if lessons is None:
            store.tell(f"Left out {short(task.commit)}: one of its lessons was forgotten.")
            return None
        file = store.local("trials", self._trial.id) / f"{saved.run_name(task, arm, repeat)}.json"
        replace_file(log := file.with_suffix(".log"), b"")
        prompt = "\n\n".join(filter(None, (lessons, _INSTRUCTION, task.text)))
        done = workspace.work(self._project, task.parent, design.agent or "", prompt, log, design.agent_timeout)
        crashed[:] = [*crashed, file] if done.code and not done.changed else []
        if len(crashed) >= _CRASHES:
            for each in crashed:
                each.unlink(missing_ok=True)
            raise MemoError(
                f"The agent failed {_CRASHES} times in a row without a change. Those runs do not count. "
                f"See {log}. {last_words(log)}"
            )
        with log.open("rb") as output:
            output.seek(max(0, log.stat().st_size - _LOG_TAIL))
            usage = read_usage(output.read().decode(errors="replace"))
        run = Run(
            task=task.commit,
            arm=arm,
            repeat=repeat,
            resolved=None,
            regressed=None,
            served=tokens(lessons),
            tokens=usage.tokens,
            cost=usage.cost,
            at=now(),
        )
        try:
            verdict = mining.judge(self._project, task, done.commit, whole_suite=self._trial.whole_suite)
            regressed = not set(verdict.broke) <= set(task.excused)
            run = msgspec.structs.replace(
                run, resolved=set(task.cases) <= set(verdict.fixed) and not regressed, regressed=regressed
            )
        except Abstain as abstention:
            run = msgspec.structs.replace(run, abstained=mask(abstention.reason))
        replace_file(file, msgspec.json.encode(run))
        return run


def _spent(runs: list[Run]) -> float | None:
    costs = [run.cost for run in runs if run.cost is not None]
    return sum(costs) if len(costs) == len(runs) else None
