"""Ways to decide which lessons stay, without a ledger. Every lesson that they keep reaches the agent."""

from collections import Counter

from paper.experiments.world import Use


class TimeToLive:
    """Every lesson goes after so many days: 0 is no memory, and more than the run's length keeps everything."""

    def __init__(self, days: int) -> None:
        self._left = days

    def keeps(self, lesson: int) -> bool:
        return self._left > 0

    delivers = keeps

    def observe(self, use: Use) -> None:
        pass

    def end_day(self) -> None:
        self._left -= 1


class Strikes:
    """A regression strikes the lesson that was served first. A clean task `forgives` part of a strike."""

    def __init__(self, limit: float, forgives: float = 0.0) -> None:
        self._limit, self._forgives = limit, forgives
        self._strikes: dict[int, float] = Counter()

    def keeps(self, lesson: int) -> bool:
        return self._strikes[lesson] < self._limit

    delivers = keeps

    def observe(self, use: Use) -> None:
        for first in use.served[:1]:
            self._strikes[first.lesson] = max(0, self._strikes[first.lesson] + (1 if use.broke else -self._forgives))

    def end_day(self) -> None:
        pass
