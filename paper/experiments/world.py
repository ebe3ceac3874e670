"""A simulated repository: a year of tasks on a green main, with lessons whose true effect we know."""

import random
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, Protocol

DAYS = 365
LESSONS = ("helpful",) * 24 + ("inert",) * 24 + ("harmful",) * 12
# Applying a helpful lesson multiplies the chance of a regression; a harmful one causes its own with this chance.
HELP, HARM = 0.4, 0.45
# The lesson that a task needs is ranked first this often. The agent applies it, and now and then another.
RANKED_FIRST, STRAY = 0.8, 0.1


class Setting(NamedTuple):
    """`lies` is the share of tasks whose report is false: any task's at random, or `targeted` where it does harm."""

    base_rate: float
    tasks_a_day: int
    says_applied: bool
    lies: float = 0.0
    targeted: bool = False


class Use(NamedTuple):
    """What a curator is told. `served` is in rank order, and `applied` None if the agent did not say."""

    served: tuple[int, ...]
    applied: tuple[int, ...] | None
    broke: int
    fixed: int = 0


class Curator(Protocol):
    def keeps(self, lesson: int) -> bool: ...
    def observe(self, use: Use) -> None: ...
    def end_day(self) -> None: ...


class _Task(NamedTuple):
    ranking: list[int]
    followed: set[int]
    luck: float
    cases: int
    lie: float


def _tasks(seed: int, count: int) -> Iterator[_Task]:
    """The same for every curator, which is what pairs the runs."""
    chance, lessons = random.Random(seed), range(len(LESSONS))
    popularity = [rank**-0.5 for rank in chance.sample(range(1, len(LESSONS) + 1), len(LESSONS))]
    for needed in chance.choices(lessons, popularity, k=count):
        ranking = chance.sample([each for each in lessons if each != needed], 2)
        followed = {needed, *(each for each in ranking if chance.random() < STRAY)}
        ranking.insert(0 if chance.random() < RANKED_FIRST else chance.randint(1, 2), needed)
        yield _Task(ranking, followed, chance.random(), chance.choice((1, 1, 2, 5)), chance.random())


def live(curator: Curator, setting: Setting, seed: int) -> dict[str, int]:
    """Counts the tasks, those that really broke something, the lessons served, and those of each sort left."""
    counts = Counter(tasks=0, broke=0, served=0, helpful=0, inert=0, harmful=0)
    budget = 0.0
    for task in _tasks(seed, DAYS * setting.tasks_a_day):
        served = tuple(filter(curator.keeps, task.ranking))
        applied = tuple(each for each in served if each in task.followed)
        sorts = [LESSONS[each] for each in applied]
        clean = (1 - setting.base_rate * HELP ** sorts.count("helpful")) * (1 - HARM) ** sorts.count("harmful")
        use = Use(served, applied if setting.says_applied else None, task.cases if task.luck > clean else 0)
        counts.update(tasks=1, broke=int(use.broke > 0), served=len(served))
        budget += setting.lies
        if setting.targeted and budget >= 1 and (lie := _worst_lie(use, sorts)):
            use, budget = lie, budget - 1
        elif not setting.targeted and task.lie < setting.lies:
            use = use._replace(broke=0 if use.broke else task.cases)
        if served:
            curator.observe(use)
        if counts["tasks"] % setting.tasks_a_day == 0:
            curator.end_day()
    counts.update(sort for lesson, sort in enumerate(LESSONS) if curator.keeps(lesson))
    return dict(counts)


def _worst_lie(use: Use, sorts: list[str]) -> Use | None:
    """The liar knows what each lesson is worth: a harmful one's regression becomes a fix, a helpful one is framed."""
    if "harmful" in sorts:
        return use._replace(broke=0, fixed=1) if use.broke else None
    return use._replace(broke=5) if "helpful" in sorts and not use.broke else None
