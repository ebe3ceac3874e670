"""A simulated repository: two years of tasks on a green main, with lessons whose true effect we know.

It imports nothing of the product, so that any release can be put in it.
"""

import random
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple, Protocol

DAYS = 730
# Two sorts are inert: an idle lesson is on topic and makes no difference, and a stray one is always beside the point.
LESSONS = ("helpful",) * 24 + ("idle",) * 12 + ("stray",) * 12 + ("harmful",) * 12
# The share of served lessons that are pertinent to their task, before any lesson is removed.
PERTINENT = 0.6
# A helpful lesson, followed where it is pertinent, multiplies the chance of a regression. A harmful one, followed
# anywhere, causes its own with this chance.
HELP, HARM = 0.4, 0.45
RANKED_FIRST, STRAY_WEIGHT = 0.8, 3
# The shares of lessons that have paths, that cite a name or a single file, and that have an approved `forbid`.
HAS_PATHS, CITES, FORBIDS = 0.7, 0.6, 0.25

Word = Literal["applied", "ignored", "unrelated"]
_WORDS: tuple[Word, ...] = ("applied", "ignored", "unrelated")


class _Odds(NamedTuple):
    """That the agent follows a lesson; that the change misses its paths, touches what it cites, trips its `forbid`."""

    followed: float
    elsewhere: float
    touched: float
    finding: float


# They are the same for every sort, so no sign tells a curator what a lesson is worth.
ON_TOPIC, BESIDE = _Odds(0.85, 0.1, 0.6, 0.5), _Odds(0.1, 0.47, 0.2, 0.1)


class Setting(NamedTuple):
    """`feedback` is the share of tasks in which the agent says what it did, and `mistaken` that of its wrong words.

    `lies` is the share of tasks whose outcome is reported falsely: at random, or `targeted` where it does harm.
    """

    base_rate: float
    tasks_a_day: int
    feedback: float
    pertinent: float = PERTINENT
    mistaken: float = 0.1
    lies: float = 0.0
    targeted: bool = False


class Seen(NamedTuple):
    """All that hooks, the diff and the agent show of one served lesson."""

    lesson: int
    said: Word | None
    elsewhere: bool
    touched: bool
    finding: Literal["removed", "left"] | None


class Use(NamedTuple):
    """What a curator is told. `served` is in rank order."""

    served: list[Seen]
    broke: int
    fixed: int = 0


class Curator(Protocol):
    def keeps(self, lesson: int) -> bool: ...
    def observe(self, use: Use) -> None: ...
    def end_day(self) -> None: ...


class Task(NamedTuple):
    """`needed` is the one pertinent lesson, if the store ever had one."""

    ranking: list[Seen]
    needed: int | None
    followed: set[int]
    luck: float
    cases: int
    lie: float


def popularity() -> list[float]:
    """The chance that a task is about each topic, the most common first."""
    weights = [rank**-0.5 for rank in range(1, len(LESSONS) + 1)]
    return [each / sum(weights) for each in weights]


@lru_cache(maxsize=2)
def tasks(seed: int, count: int, feedback: float, pertinent: float, mistaken: float) -> list[Task]:
    """The same for every curator, which is what pairs the runs."""
    return list(_tasks(random.Random(seed), count, feedback, pertinent, mistaken))


def _tasks(chance: random.Random, count: int, feedback: float, pertinent: float, mistaken: float) -> Iterator[Task]:
    lessons, draw = range(len(LESSONS)), chance.random
    topics = chance.sample(popularity(), len(LESSONS))
    has_paths, cites, forbids = ([draw() < share for _ in lessons] for share in (HAS_PATHS, CITES, FORBIDS))
    urn = [each for each in lessons for _ in range(STRAY_WEIGHT if LESSONS[each] == "stray" else 1)]
    noise = sum(topics[each] for each in lessons if LESSONS[each] != "stray") * (1 - pertinent) / pertinent

    def seen(lesson: int, odds: _Odds, follows: bool, speaks: bool) -> Seen:
        word: Word = "applied" if follows else "ignored" if odds is ON_TOPIC else "unrelated"
        if draw() < mistaken:
            word = chance.choice([each for each in _WORDS if each != word])
        elsewhere = has_paths[lesson] and draw() < odds.elsewhere
        touched = cites[lesson] and not elsewhere and draw() < odds.touched
        found = forbids[lesson] and not elsewhere and draw() < odds.finding
        return Seen(
            lesson, word if speaks else None, elsewhere, touched, ("removed" if follows else "left") if found else None
        )

    for topic in chance.choices(lessons, topics, k=count):
        needed = None if LESSONS[topic] == "stray" else topic
        served: list[int] = []
        waited = chance.expovariate(1)
        while waited < noise:
            if (other := chance.choice(urn)) != needed and other not in served:
                served.append(other)
                waited += chance.expovariate(1)
        if needed is not None:
            served.insert(chance.randint(1, len(served)) if served and draw() > RANKED_FIRST else 0, needed)
        odds = {each: ON_TOPIC if each == needed else BESIDE for each in served}
        followed, speaks = {each for each in served if draw() < odds[each].followed}, draw() < feedback
        ranking = [seen(each, odds[each], each in followed, speaks) for each in served]
        yield Task(ranking, needed, followed, draw(), chance.choice((1, 1, 2, 5)), draw())


def live(curator: Curator, setting: Setting, seed: int) -> dict[str, int]:
    """Counts the tasks, those that really broke something, the lessons served, and those of each sort left."""
    history = tasks(seed, DAYS * setting.tasks_a_day, setting.feedback, setting.pertinent, setting.mistaken)
    broke, delivered, budget = 0, 0, 0.0
    for number, task in enumerate(history, start=1):
        served = [each for each in task.ranking if curator.keeps(each.lesson)]
        helped, harmed = False, 0
        for each in served:
            if each.lesson in task.followed:
                helped |= each.lesson == task.needed and LESSONS[each.lesson] == "helpful"
                harmed += LESSONS[each.lesson] == "harmful"
        clean = (1 - setting.base_rate * HELP**helped) * (1 - HARM) ** harmed
        use = Use(served, task.cases if task.luck > clean else 0)
        broke, delivered, budget = broke + (use.broke > 0), delivered + len(served), budget + setting.lies
        if setting.targeted and budget >= 1 and (lie := _worst_lie(use, helped, harmed > 0)):
            use, budget = lie, budget - 1
        elif not setting.targeted and task.lie < setting.lies:
            use = use._replace(broke=0 if use.broke else task.cases)
        if served:
            curator.observe(use)
        if number % setting.tasks_a_day == 0:
            curator.end_day()
    left = Counter(sort for lesson, sort in enumerate(LESSONS) if curator.keeps(lesson))
    return {"tasks": len(history), "broke": broke, "served": delivered} | {sort: left[sort] for sort in LESSONS}


def _worst_lie(use: Use, helped: bool, harmed: bool) -> Use | None:
    """The liar knows what each lesson is worth: a harmful one's regression becomes a fix, a helpful one is framed."""
    if harmed:
        return use._replace(broke=0, fixed=1) if use.broke else None
    return use._replace(broke=5) if helped and not use.broke else None
