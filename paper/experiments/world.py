"""A simulated repository: two years of tasks on a green main, with lessons whose true effect we know.

Its agents never say which lessons they used. It imports nothing of the product, so that any release can be put in it.
"""

import random
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple, Protocol

DAYS = 730
# Two sorts are inert: an idle lesson is on topic and makes no difference, and a stray one is always beside the point.
LESSONS = ("helpful",) * 24 + ("idle",) * 12 + ("stray",) * 12 + ("harmful",) * 12
# The share of the lessons near a task that are pertinent to it, before any lesson is removed.
PERTINENT = 0.6
# A helpful lesson, followed where it is pertinent, multiplies the chance of a regression. A harmful one, followed
# anywhere, causes its own with this chance.
HELP, HARM = 0.4, 0.45
RANKED_FIRST, STRAY_WEIGHT = 0.8, 3
# The shares of lessons that have paths, that cite a name or a single file, and that have an approved `forbid`.
HAS_PATHS, CITES, FORBIDS = 0.7, 0.6, 0.25
# The share of lessons that have a cue. The others have paths.
CUED = 0.88


class _Odds(NamedTuple):
    """That the agent follows a lesson; that the change misses its paths, touches what it cites, trips its `forbid`."""

    followed: float
    elsewhere: float
    touched: float
    finding: float


# They are the same for every sort, so no sign tells a curator what a lesson is worth.
ON_TOPIC, BESIDE = _Odds(0.85, 0.1, 0.6, 0.5), _Odds(0.1, 0.47, 0.2, 0.1)


class Setting(NamedTuple):
    """The brief holds `room` lessons. With `cues`, most lessons have one, which fires when they are near a task.

    `lies` is the share of tasks whose outcome is reported falsely: at random, or `targeted` where it does harm.
    """

    base_rate: float
    tasks_a_day: int
    room: int = len(LESSONS)
    cues: bool = True
    lies: float = 0.0
    targeted: bool = False


class Traits(NamedTuple):
    """What a lesson has beside its text."""

    has_paths: bool
    cites: bool
    forbids: bool
    is_cued: bool


class Seen(NamedTuple):
    """All that hooks and the diff show of one lesson that is near a task."""

    lesson: int
    elsewhere: bool
    touched: bool
    finding: Literal["removed", "left"] | None


class Use(NamedTuple):
    """What a curator is told. `served` is in the order in which a query or cues would bring them."""

    served: list[Seen]
    broke: int
    fixed: int = 0


class Curator(Protocol):
    def keeps(self, lesson: int) -> bool: ...
    def delivers(self, lesson: int) -> bool: ...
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
    return [weight / sum(weights) for weight in weights]


def traits(seed: int, cues: bool = True) -> list[Traits]:
    draw = random.Random(f"traits {seed}").random
    drawn = []
    for _ in LESSONS:
        has_paths, cites, forbids = draw() < HAS_PATHS, draw() < CITES, draw() < FORBIDS
        has_only_paths = draw() < (1 - CUED) / HAS_PATHS and has_paths
        drawn.append(Traits(has_paths, cites, forbids, is_cued=cues and not has_only_paths))
    return drawn


@lru_cache(maxsize=2)
def tasks(seed: int, count: int) -> list[Task]:
    """The same for every curator, which is what pairs the runs."""
    return list(_tasks(random.Random(seed), count, traits(seed)))


def _tasks(chance: random.Random, count: int, lessons_have: list[Traits]) -> Iterator[Task]:
    lessons, draw = range(len(LESSONS)), chance.random
    topics = chance.sample(popularity(), len(LESSONS))
    urn = [lesson for lesson in lessons for _ in range(STRAY_WEIGHT if LESSONS[lesson] == "stray" else 1)]
    noise = sum(topics[lesson] for lesson in lessons if LESSONS[lesson] != "stray") * (1 - PERTINENT) / PERTINENT

    def seen(lesson: int, odds: _Odds, follows: bool) -> Seen:
        has = lessons_have[lesson]
        elsewhere = has.has_paths and draw() < odds.elsewhere
        touched = has.cites and not elsewhere and draw() < odds.touched
        if has.forbids and not elsewhere and draw() < odds.finding:
            return Seen(lesson, elsewhere, touched, "removed" if follows else "left")
        return Seen(lesson, elsewhere, touched, None)

    for topic in chance.choices(lessons, topics, k=count):
        needed = None if LESSONS[topic] == "stray" else topic
        near: list[int] = []
        waited = chance.expovariate(1)
        while waited < noise:
            if (other := chance.choice(urn)) != needed and other not in near:
                near.append(other)
                waited += chance.expovariate(1)
        if needed is not None:
            near.insert(chance.randint(1, len(near)) if near and draw() > RANKED_FIRST else 0, needed)
        odds = {lesson: ON_TOPIC if lesson == needed else BESIDE for lesson in near}
        followed = {lesson for lesson in near if draw() < odds[lesson].followed}
        ranking = [seen(lesson, odds[lesson], lesson in followed) for lesson in near]
        yield Task(ranking, needed, followed, draw(), chance.choice((1, 1, 2, 5)), draw())


def live(curator: Curator, setting: Setting, seed: int) -> dict[str, int]:
    """Counts the tasks, those that really broke something, the lessons served, and those of each sort left."""
    history = tasks(seed, DAYS * setting.tasks_a_day)
    broke, delivered, budget = 0, 0, 0.0
    for number, task in enumerate(history, start=1):
        served = [seen for seen in task.ranking if curator.delivers(seen.lesson)]
        helped, harmed = False, 0
        for seen in served:
            if seen.lesson in task.followed:
                helped |= seen.lesson == task.needed and LESSONS[seen.lesson] == "helpful"
                harmed += LESSONS[seen.lesson] == "harmful"
        clean = (1 - setting.base_rate * HELP**helped) * (1 - HARM) ** harmed
        use = Use(served, task.cases if task.luck > clean else 0)
        broke, delivered, budget = broke + (use.broke > 0), delivered + len(served), budget + setting.lies
        if setting.targeted and budget >= 1 and (lie := _worst_lie(use, helped, harmed > 0)):
            use, budget = lie, budget - 1
        elif not setting.targeted and task.lie < setting.lies:
            use = use._replace(broke=0 if use.broke else task.cases)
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
