"""Turns regressions that repeat into proposed lessons."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from darwin_memo.ledger.hashing import digest
from darwin_memo.replay.episodes import Episode

# Of the tasks that change a path, at least this share must break the tests, and this many times the others' share.
_RATE, _LIFT = 0.25, 2.0
_PATHS, _CASES, _TASKS = 5, 3, 20


class Pattern(NamedTuple):
    """`keys` stand for its paths with its tests, and for its tasks: neither may back another proposal."""

    paths: tuple[str, ...]
    cases: tuple[str, ...]
    tasks: tuple[str, ...]
    keys: tuple[str, ...]

    def text(self) -> str:
        paths, cases = ", ".join(self.paths), ", ".join(self.cases)
        return f"Changes to {paths} broke {cases} in {len(self.tasks)} tasks. Run those tests before you commit."


def patterns(
    episodes: Sequence[Episode], batch: Sequence[tuple[Episode, float]], repeats: int, spent: Container[str]
) -> Iterator[Pattern]:
    """The batch's weights judge how often a change breaks a test. The tasks that are named come from all episodes."""
    evidence: defaultdict[tuple[str, str], list[Episode]] = defaultdict(list)
    for episode in episodes:
        if episode.broke and episode.id not in spent:
            for suite in _suites(episode):
                for path in episode.changed:
                    evidence[path, suite].append(episode)
    tasks = [(each, weight, _suites(each)) for each, weight in batch if each.changed]
    strong = {
        pair: found
        for pair, found in sorted(evidence.items(), key=lambda item: (-len(item[1]), item[0]))
        if len(found) >= repeats and pair[0] != pair[1] and _key(*pair) not in spent and _stands_out(*pair, tasks)
    }
    used: set[str] = set()
    for found in strong.values():
        ids = [each.id for each in found]
        if len(set(ids) - used) < repeats:
            continue
        used.update(ids)
        pairs = [pair for pair, others in strong.items() if others == found]
        paths = tuple(sorted({path for path, _ in pairs})[:_PATHS])
        suites = {suite for _, suite in pairs}
        cases = Counter(case for each in found for case in each.broke if _suite(case) in suites)
        named = tuple(case for case, _ in cases.most_common(_CASES))
        keys = {_key(path, _suite(case)) for path in paths for case in named}
        yield Pattern(paths, named, tuple(ids), (*sorted(keys), *ids[-_TASKS:]))


def _stands_out(path: str, suite: str, tasks: Sequence[tuple[Episode, float, set[str]]]) -> bool:
    total, broken = [0.0, 0.0], [0.0, 0.0]
    for episode, weight, suites in tasks:
        total[path in episode.changed] += weight
        broken[path in episode.changed] += weight * (suite in suites)
    elsewhere, here = (part / (whole or 1) for part, whole in zip(broken, total, strict=True))
    return here >= max(_RATE, _LIFT * elsewhere)


def _suite(case: str) -> str:
    return case.partition("::")[0]


def _suites(episode: Episode) -> set[str]:
    return set(map(_suite, episode.broke))


def _key(path: str, suite: str) -> str:
    return digest(("regression", path, suite))[:16]
