"""Gives the cases of JUnit reports ids that keep them apart, and that are the same on base and head."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse
from msgspec.structs import replace
from wcmatch import glob

from darwin_memo.base import text
from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.process import last_words
from darwin_memo.evaluation.comparison import Observation, Outcome
from darwin_memo.evaluation.side import Side

# JOINED junit_xml:
# Reads one JUnit XML file, in the dialects that real runners write.

JUNIT_LIMIT = 32 << 20
DEPTH_LIMIT = 100
_WORST_FIRST: tuple[Outcome, ...] = ("error", "failed", "flaky", "xfailed", "skipped", "passed")
_BY_CHILD: dict[str, Outcome] = {
    "error": "error",
    "rerunError": "error",
    "failure": "failed",
    "rerunFailure": "failed",
    "flakyError": "flaky",
    "flakyFailure": "flaky",
    "skipped": "skipped",
}
_BY_STATUS: dict[str, Outcome] = {
    **dict.fromkeys(("notrun", "disabled", "skipped"), "skipped"),
    **dict.fromkeys(("fail", "failed", "failure"), "failed"),
    "error": "error",
}
_UNICODE_DECLARATION = re.compile(r"\A<\?xml[^>]*encoding=.utf[^>]*>|\A<\?xml(?![^>]*encoding)[^>]*>", re.I)
# Runners copy terminal colours and raw output into their reports, which XML forbids.
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#x([0-9a-fA-F]{1,8});|&#([0-9]{1,8});")
_NOT_TEXT = re.compile("[\ud800-\udfff\ufffe\uffff]")
# A parser turns an attribute's tabs and line ends into spaces.
_NAME = re.compile(r'name="[^"<]*"')
_BLANK = re.compile(r"\r\n?|[\t\n]")
# Control characters pass through the parser as characters of the last private plane.
_PRIVATE = 0x100000
_RESTORED = {_PRIVATE + code: code for code in range(32)}


class Result(NamedTuple):
    """A case, inside its `suites` from the outermost in. Without a `name`, the innermost suite's own error."""

    suites: tuple[str, ...]
    file: str
    group: str
    name: str | None
    outcome: Outcome


def worst(*outcomes: Outcome) -> Outcome:
    return min(outcomes, key=_WORST_FIRST.index)


def read_results(path: Path) -> list[Result]:
    data = text.read_bytes(path, JUNIT_LIMIT)
    try:
        if not (document := _well_formed(data)):
            raise Abstain(f"{path.name} is empty: the run wrote no results.")
        return _results(document, path.name)
    except DefusedXmlException:
        raise MemoError(f"{path.name} declares XML entities, which no JUnit report needs.") from None
    except (ParseError, UnicodeError) as error:
        raise Abstain(f"{path.name} is truncated or not XML ({error}). The run may have been cut short.") from None
    except (LookupError, ValueError) as error:
        raise MemoError(f"{path.name} declares an encoding that cannot be read ({error}). Write it as UTF-8.") from None


def _well_formed(data: bytes) -> bytes:
    """With a stand-in for each character that XML forbids. A declared code page is left for the parser."""
    source = text.decode(data, "surrogateescape").lstrip()
    source = _FORBIDDEN.sub(_stand_in, _UNICODE_DECLARATION.sub("", source))
    source = _NAME.sub(lambda name: _BLANK.sub(lambda blank: "&#9;" if blank[0] == "\t" else "&#10;", name[0]), source)
    if not source.startswith("<?xml"):
        source = _NOT_TEXT.sub(_stand_in, source)
    return source.encode(errors="surrogateescape")


def _stand_in(found: re.Match[str]) -> str:
    code = int(found[1], 16) if found.lastindex == 1 else int(found[2]) if found.lastindex else ord(found[0])
    if code < 32:
        return f"&#{_PRIVATE + code};"
    return f"&#xfffd;{code:x}" if code > 0x10FFFF or _NOT_TEXT.match(chr(code)) else found[0]


def _results(document: bytes, name: str) -> list[Result]:
    results: list[Result] = []
    around: list[Element] = []
    firsts: list[int] = []
    for event, element in iterparse(io.BytesIO(document), events=("start", "end")):
        if event == "start":
            if not around and not _is_suite(element):
                raise MemoError(f"{name} is not a JUnit report: it starts with <{_tag(element)[:40]}>.")
            if len(around) == DEPTH_LIMIT:
                raise MemoError(f"{name} is nested deeper than the limit of {DEPTH_LIMIT}.")
            around.append(element)
            firsts.append(len(results))
            continue
        first = firsts.pop()
        if _tag(element) == "testcase":
            results.append(_case(element, around, name))
            element.clear()
        elif _is_suite(element) and _erred(element, results[first:]):
            results[first:] = [each._replace(outcome="error") for each in results[first:]]
            results.append(Result(_suites(around), "", "", None, "error"))
        around.pop()
    return list(_numbered(results))


def _numbered(results: list[Result]) -> Iterator[Result]:
    """Older versions of `node --test` name no file. They retry nothing, so a repeated name is another file's case."""
    seen = Counter[tuple[object, ...]]()
    for each in results:
        seen[each[:4]] += each.group == "test" and not each.file
        yield each._replace(name=f"{each.name} #{seen[each[:4]]}") if seen[each[:4]] > 1 else each


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _is_suite(element: Element) -> bool:
    return _tag(element) in ("testsuites", "testsuite")


def _erred(suite: Element, inside: list[Result]) -> bool:
    """It says so, or it counts an error that none of its cases has."""
    totals = ("errors",) if inside else ("errors", "failures")
    counted = any(suite.get(total, "").strip("0 ").isdigit() for total in totals)
    unexplained = counted and all(each.outcome in ("passed", "skipped", "xfailed") for each in inside)
    return unexplained or any(_tag(child) in ("error", "failure") for child in suite)


def _attribute(element: Element, name: str) -> str:
    return element.get(name, "").translate(_RESTORED)


def _suites(around: list[Element]) -> tuple[str, ...]:
    # Playwright, whose root has an empty id, puts the browser where others put the machine's name.
    names = ("hostname", "name") if around[0].get("id") == "" else ("name",)
    suites = (each for each in around if _tag(each) == "testsuite")
    return tuple(filter(None, (_attribute(suite, name) for suite in suites for name in names)))


def _case(case: Element, around: list[Element], report: str) -> Result:
    name, group = _attribute(case, "name"), _attribute(case, "classname") or _attribute(case, "class")
    group = group or _attribute(case, "file")
    if not (name + group).strip() and not len(case):
        raise Abstain(f"{report} holds a nameless case without a result: the run ended early.")
    outcomes = [_BY_STATUS.get(case.get("status", "").lower(), "passed")]
    for child in case:
        expected = _tag(child) == "skipped" and child.get("type", "").lower() in ("pytest.xfail", "xfail")
        outcomes.append("xfailed" if expected else _BY_CHILD.get(_tag(child), "passed"))
    file = _attribute(case, "file") or _attribute(around[-2], "file")
    return Result(_suites(around), file, group, name, worst(*outcomes))


# JOINED junit:
# Gives the cases of JUnit reports ids that keep them apart, and that are the same on base and head.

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


# JOINED command:
# One run, on one side, of any test command that writes JUnit XML.


class CommandSide(Side):
    """Knows no way to pick cases, so every run is a whole one."""

    def _reports(self) -> list[Path]:
        flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.NODIR
        folder = self.checkout.folder
        return [
            folder / name for name in sorted(glob.glob(self.project.evaluation.junit, root_dir=folder, flags=flags))
        ]

    def run(
        self,
        *,
        select: Collection[str] | None = None,
        files: Collection[str] | None = None,
        shard: tuple[int, int] = (0, 1),
    ) -> Observation:
        evaluation = self.project.evaluation
        variables = self.environment.with_path(self.environment.roots(self.checkout, self.packaging)) | {
            "DARWIN_MEMO_SHARD": str(shard[0] + 1),
            "DARWIN_MEMO_SHARDS": str(shard[1]),
        }
        for stale in self._reports():  # From the last run, or committed.
            if stale.parent.resolve().is_relative_to(self.checkout.top):
                stale.unlink()
        what = f"The test command on {self.name}"
        code = self.execute(what, ["sh", "-c", evaluation.command or ""], self.checkout.folder, variables)
        if code > 128 and code != 255:
            raise Abstain(f"{what} was killed (exit code {code}). Look at its log, and retry.")
        if not (reports := self._reports()):
            raise Abstain(f"{what} wrote no report at {evaluation.junit} (exit code {code}).", last_words(self.log))
        try:
            return replace(read_junit(reports, self.checkout.top), exit_code=code)
        except MemoError as error:
            raise Abstain(f"On {self.name}: {str(error).replace(f'{self.checkout.folder}/', '')}") from None
