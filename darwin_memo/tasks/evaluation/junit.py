"""Gives the cases of JUnit reports ids that keep them apart, and that are the same on base and head."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from darwin_memo.base.errors import Abstain
from darwin_memo.tasks.evaluation.junit_xml import JUNIT_LIMIT, Result, read_results, worst
from darwin_memo.tasks.evaluation.observation import Observation

__all__ = ["JUNIT_LIMIT", "read_junit", "read_sides"]

_TIMESTAMP = re.compile(
    r"[-_ @]*(?<!\d)(?:20\d\d-?[01]\d-?[0-3]\d[T_ -]?[0-2]\d[:.-]?[0-5]\d[:.-]?[0-5]\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?"
    r"|1[5-9]\d{8}(?:\d{3})?)(?!\d)"
)
_ABSOLUTE_FILE = re.compile(r"(?:/|[A-Za-z]:[\\/]|file://).*\.\w+")


def read_junit(paths: Sequence[Path], checkout: Path | None = None) -> Observation:
    """Repeats of a case fold, and the worst result wins: a retried failure is not a pass.

    For a run in a `checkout`, the other side is not at hand, so every id says in which suite and file it is.
    """
    if checkout is None:
        return read_sides(paths)[0]
    inside = re.compile(rf"(?:file://)?(?:{re.escape(str(checkout.resolve()))}|{re.escape(str(checkout))})/?")
    results = [
        _reworded(each, lambda said: inside.sub("", said))._replace(name=each.name and inside.sub("", each.name))
        for each in _undated(_read(paths))
    ]
    return _observed(results, _long_id)


def read_sides(*sides: Sequence[Path]) -> list[Observation]:
    """Reports made anywhere. An id says where its case is if any side has that name in another place too."""
    runs = [_read(paths) for paths in sides]
    steady = set.intersection(*({suite for each in run for suite in each.suites} for run in runs))
    runs = [_undated(run, steady) for run in runs]
    tails = _tails(runs)
    runs = [[_reworded(each, lambda said: tails.get(said, said)) for each in run] for run in runs]
    twins = _twins(runs)

    def identify(case: Result) -> str:
        return _long_id(case) if _short_id(case) in twins else _short_id(case)

    observations = [_observed(run, identify) for run in runs]
    cases = [each for run in runs for each in run if each.name is not None]
    for run, seen in zip(runs, observations, strict=True):
        erred = {each.suites for each in run if each.name is None}
        for case in cases if erred else ():
            if any(case.suites[:depth] in erred for depth in range(1, len(case.suites) + 1)):
                seen.cases.setdefault(identify(case), "error")
    return observations


def _read(paths: Sequence[Path]) -> list[Result]:
    results = [each for path in paths for each in read_results(path)]
    if not results:
        raise Abstain(f"{', '.join(path.name for path in paths[:3])} holds no test case. Check the test command.")
    return results


def _undated(results: list[Result], steady: Collection[str] = ()) -> list[Result]:
    """Some runners put the time of the run into a suite's name. A `steady` name holds a date for another reason."""
    return [
        each._replace(suites=tuple(name if name in steady else _TIMESTAMP.sub("", name) for name in each.suites))
        for each in results
    ]


def _observed(results: list[Result], identify: Callable[[Result], str]) -> Observation:
    seen = Observation()
    for each in results:
        if each.name is None:
            seen.unloaded[_joined(_places(each)) or "(unnamed suite)"] = "error"
        else:
            case = identify(each)
            seen.cases[case] = worst(each.outcome, seen.cases.get(case, each.outcome))
    seen.collected = list(seen.cases)
    return seen


def _reworded(result: Result, reword: Callable[[str], str]) -> Result:
    suites = tuple(map(reword, result.suites))
    return result._replace(suites=suites, file=reword(result.file), group=reword(result.group))


def _joined(parts: Iterable[str | None]) -> str:
    return "::".join(filter(None, parts))


def _short_id(case: Result) -> str:
    return _joined((case.group or "".join(case.suites[-1:]), case.name)) or "(unnamed)"


def _long_id(case: Result) -> str:
    return _joined((*_places(case), case.name)) or "(unnamed)"


def _places(case: Result) -> list[str]:
    """Without what says nothing: pytest's one suite, a file that the class spells out, and repeats."""
    module = case.file.rpartition(".")[0].replace("/", ".")
    file = "" if case.file.endswith(".py") and f"{case.group}.".startswith(f"{module}.") else case.file
    places = dict.fromkeys((*(suite for suite in case.suites if suite != "pytest"), file, case.group))
    # Or else the case `c` of `a::b` would be the case `b::c` of `a`.
    return [f"[{place}]" if "::" in place else place for place in places]


def _twins(runs: list[list[Result]]) -> set[str]:
    """A suite that one side alone has may be the other side's under another name, such as a shard's."""
    lasting = set.intersection(*({each.suites for each in run} for run in runs))
    places: defaultdict[tuple[int, str], set[str]] = defaultdict(set)
    suites: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    for side, run in enumerate(runs):
        for case in (each for each in run if each.name is not None):
            places[side, _short_id(case)].add(_long_id(case))
            suites[_short_id(case)].add(case.suites)
    moved = {case for case, found in suites.items() if len(found) > 1 and found <= lasting}
    return moved | {case for (_, case), found in places.items() if len(found) > 1}


def _tails(runs: list[list[Result]]) -> dict[str, str]:
    """Each side had a checkout of its own, so of a full path only the end that tells it from its namesakes is kept."""
    namesakes: defaultdict[str, list[dict[str, list[str]]]] = defaultdict(lambda: [{} for _ in runs])
    for side, run in enumerate(runs):
        said = {each for result in run for each in (*result.suites, result.file, result.group)}
        for path in filter(_ABSOLUTE_FILE.fullmatch, said):
            parts = re.split(r"[\\/]", path)
            namesakes[parts[-1]][side][path] = parts
    tails: dict[str, str] = {}
    for sides in namesakes.values():
        depth = 1
        while any(_ends(each, depth) < _ends(each, 0) for each in sides):
            depth += 1
        tails |= {path: "/".join(parts[-depth:]) for each in sides for path, parts in each.items()}
    return tails


def _ends(paths: dict[str, list[str]], depth: int) -> int:
    """How many of the paths differ in their last parts. A depth of 0 takes them whole."""
    return len({tuple(parts[-depth:]) for parts in paths.values()})
