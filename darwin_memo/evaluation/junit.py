"""Reads JUnit XML in the dialects that real runners write.

Each case gets an id that keeps it apart from the others, and that is the same on base and head.
"""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from darwin_memo.base import text
from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.evaluation.comparison import Observation, Outcome

MAX_JUNIT_BYTES = 32 << 20
_MAX_DEPTH = 100

_WORST_FIRST: tuple[Outcome, ...] = ("error", "failed", "flaky", "xfailed", "skipped", "passed")
_OUTCOME_BY_CHILD: dict[str, Outcome] = {
    "error": "error",
    "rerunError": "error",
    "failure": "failed",
    "rerunFailure": "failed",
    "flakyError": "flaky",
    "flakyFailure": "flaky",
    "skipped": "skipped",
}
_OUTCOME_BY_STATUS: dict[str, Outcome] = {
    **dict.fromkeys(("notrun", "disabled", "skipped"), "skipped"),
    **dict.fromkeys(("fail", "failed", "failure"), "failed"),
    "error": "error",
}

_UNICODE_DECLARATION = re.compile(r"\A<\?xml[^>]*encoding=.utf[^>]*>|\A<\?xml(?![^>]*encoding)[^>]*>", re.I)
# Runners copy terminal colours and raw output into their reports, which XML forbids.
_CONTROL_OR_REFERENCE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#x([0-9a-fA-F]{1,8});|&#([0-9]{1,8});")
_NOT_TEXT = re.compile("[\ud800-\udfff\ufffe\uffff]")
_NAME_ATTRIBUTE = re.compile(r'name="[^"<]*"')
_LINE_END = re.compile(r"\r\n?|\n")
# Control characters pass through the parser as characters of the last private plane.
_PRIVATE_PLANE = 0x100000
_RESTORE_CONTROLS = {_PRIVATE_PLANE + code: code for code in range(32)}

_TIMESTAMP = re.compile(
    r"[-_ @]*(?<!\d)(?:20\d\d-?[01]\d-?[0-3]\d[T_ -]?[0-2]\d[:.-]?[0-5]\d[:.-]?[0-5]\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?"
    r"|1[5-9]\d{8}(?:\d{3})?)(?!\d)"
)
_ABSOLUTE_FILE = re.compile(r"(?:/|[A-Za-z]:[\\/]|file://).*\.\w+")


class _Result(NamedTuple):
    """A case, inside its `suites` from the outermost in, and its class or other `group`.

    Without a `name`, it is the innermost suite's own error.
    """

    suites: tuple[str, ...]
    file: str
    group: str
    name: str | None
    outcome: Outcome


def read_junit(paths: Sequence[Path], checkout: Path) -> Observation:
    """Read the reports of one run in a checkout.

    The other side is not at hand, so every id says in which suite and file its case is.
    """
    checkout_path = re.compile(rf"(?:file://)?(?:{re.escape(str(checkout.resolve()))}|{re.escape(str(checkout))})/?")

    def without_checkout(label: str) -> str:
        return checkout_path.sub("", label)

    results = []
    for result in _without_timestamps(_read_reports(paths)):
        if result.name:
            result = result._replace(name=without_checkout(result.name))
        results.append(_relabelled(result, without_checkout))
    return _observation(results, _long_id)


def read_sides(*sides: Sequence[Path]) -> list[Observation]:
    """Read each side's reports, which were made anywhere.

    An id says where its case is only if some side has that name in another place too.
    """
    runs = _with_common_labels([_read_reports(paths) for paths in sides])
    ambiguous = _ambiguous_ids(runs)

    def identify(case: _Result) -> str:
        if _short_id(case) in ambiguous:
            return _long_id(case)
        return _short_id(case)

    all_cases: list[_Result] = []
    for run in runs:
        all_cases += _cases(run)
    observations = []
    for run in runs:
        observation = _observation(run, identify)
        # A suite that failed as a whole may list no cases. Those that another side has in it failed with it.
        if failed_suites := {result.suites for result in run if result.name is None}:
            for case in all_cases:
                if any(case.suites[:depth] in failed_suites for depth in range(1, len(case.suites) + 1)):
                    observation.cases.setdefault(identify(case), "error")
        observations.append(observation)
    return observations


# From XML to results


def _read_reports(paths: Sequence[Path]) -> list[_Result]:
    results = []
    for path in paths:
        results += _read_report(path)
    if not results:
        names = ", ".join(path.name for path in paths[:3])
        raise Abstain(f"{names} holds no test case. Check the test command.")
    return results


def _read_report(path: Path) -> list[_Result]:
    data = text.read_bytes(path, MAX_JUNIT_BYTES)
    try:
        document = _well_formed(data)
        if not document:
            raise Abstain(f"{path.name} is empty: the run wrote no results.")
        return _number_node_repeats(_parse(document, path.name))
    except DefusedXmlException:
        raise MemoError(f"{path.name} declares XML entities, which no JUnit report needs.") from None
    except (ParseError, UnicodeError) as error:
        raise Abstain(f"{path.name} is truncated or not XML ({error}). The run may have been cut short.") from None
    except (LookupError, ValueError) as error:
        raise MemoError(f"{path.name} declares an encoding that cannot be read ({error}). Write it as UTF-8.") from None


def _well_formed(data: bytes) -> bytes:
    """The document with a stand-in for each character that XML forbids. A declared code page is left for the parser."""
    source = text.decode(data, "surrogateescape").lstrip()
    source = _UNICODE_DECLARATION.sub("", source)
    source = _CONTROL_OR_REFERENCE.sub(_stand_in, source)
    source = _NAME_ATTRIBUTE.sub(_escape_whitespace, source)
    if not source.startswith("<?xml"):
        source = _NOT_TEXT.sub(_stand_in, source)
    return source.encode(errors="surrogateescape")


def _stand_in(match: re.Match[str]) -> str:
    """What to write for a character, or for a hexadecimal (group 1) or decimal (group 2) reference to one."""
    if match.lastindex == 1:
        code = int(match[1], 16)
    elif match.lastindex == 2:
        code = int(match[2])
    else:
        code = ord(match[0])
    if code < 32:
        return f"&#{_PRIVATE_PLANE + code};"
    if code > 0x10FFFF or _NOT_TEXT.match(chr(code)):
        return f"&#xfffd;{code:x}"
    return match[0]


def _escape_whitespace(attribute: re.Match[str]) -> str:
    """Escape an attribute's tabs and line ends, which a parser would turn into spaces."""
    return _LINE_END.sub("&#10;", attribute[0]).replace("\t", "&#9;")


def _parse(document: bytes, report_name: str) -> list[_Result]:
    results: list[_Result] = []
    open_elements: list[Element] = []
    first_results: list[int] = []  # For each open element, where the results inside it begin.
    for event, element in iterparse(io.BytesIO(document), events=("start", "end")):
        if event == "start":
            if not open_elements and not _is_suite(element):
                raise MemoError(f"{report_name} is not a JUnit report: it starts with <{_tag(element)[:40]}>.")
            if len(open_elements) == _MAX_DEPTH:
                raise MemoError(f"{report_name} is nested deeper than the limit of {_MAX_DEPTH}.")
            open_elements.append(element)
            first_results.append(len(results))
            continue
        first = first_results.pop()
        if _tag(element) == "testcase":
            results.append(_case_result(element, open_elements, report_name))
            element.clear()
        elif _is_suite(element) and _has_own_error(element, results[first:]):
            results[first:] = [result._replace(outcome="error") for result in results[first:]]
            results.append(_Result(_suite_names(open_elements), file="", group="", name=None, outcome="error"))
        open_elements.pop()
    return results


def _tag(element: Element) -> str:
    """The element's tag without its namespace."""
    return element.tag.rpartition("}")[2]


def _is_suite(element: Element) -> bool:
    return _tag(element) in ("testsuites", "testsuite")


def _attribute(element: Element, name: str) -> str:
    return element.get(name, "").translate(_RESTORE_CONTROLS)


def _case_result(case: Element, open_elements: list[Element], report_name: str) -> _Result:
    name = _attribute(case, "name")
    group = _attribute(case, "classname") or _attribute(case, "class") or _attribute(case, "file")
    if not (name + group).strip() and not len(case):
        raise Abstain(f"{report_name} holds a nameless case without a result: the run ended early.")
    outcome = _OUTCOME_BY_STATUS.get(case.get("status", "").lower(), "passed")
    for child in case:
        if _tag(child) == "skipped" and child.get("type", "").lower() in ("pytest.xfail", "xfail"):
            outcome = _worse(outcome, "xfailed")
        else:
            outcome = _worse(outcome, _OUTCOME_BY_CHILD.get(_tag(child), "passed"))
    parent = open_elements[-2]
    file = _attribute(case, "file") or _attribute(parent, "file")
    return _Result(_suite_names(open_elements), file, group, name, outcome)


def _worse(first: Outcome, second: Outcome) -> Outcome:
    return min(first, second, key=_WORST_FIRST.index)


def _suite_names(open_elements: list[Element]) -> tuple[str, ...]:
    # Playwright, whose root has an empty id, puts the browser where others put the machine's name.
    is_playwright = open_elements[0].get("id") == ""
    names = []
    for element in open_elements:
        if _tag(element) == "testsuite":
            if is_playwright:
                names.append(_attribute(element, "hostname"))
            names.append(_attribute(element, "name"))
    return tuple(name for name in names if name)


def _has_own_error(suite: Element, results: list[_Result]) -> bool:
    """Whether a suite failed as a whole: it says so, or it counts an error that none of its cases has."""
    if any(_tag(child) in ("error", "failure") for child in suite):
        return True
    counts_error = _is_positive(suite.get("errors", ""))
    if not results:
        return counts_error or _is_positive(suite.get("failures", ""))
    return counts_error and all(result.outcome in ("passed", "skipped", "xfailed") for result in results)


def _is_positive(number: str) -> bool:
    return number.strip("0 ").isdigit()


def _number_node_repeats(results: list[_Result]) -> list[_Result]:
    """Number the cases that share a name in a report from an older `node --test`, which names no file.

    It retries nothing, so a repeated name is another file's case.
    """
    counts: Counter[tuple[object, ...]] = Counter()
    numbered = []
    for result in results:
        if result.group == "test" and not result.file:
            key = (result.suites, result.name)
            counts[key] += 1
            if counts[key] > 1:
                result = result._replace(name=f"{result.name} #{counts[key]}")
        numbered.append(result)
    return numbered


# From results to ids. A result's labels are the names of its suites, its file and its group.


def _with_common_labels(runs: list[list[_Result]]) -> list[list[_Result]]:
    """The runs without what sets their labels apart: the time of each run, and the path of each checkout."""
    suite_names = []
    for run in runs:
        names: set[str] = set()
        for result in run:
            names.update(result.suites)
        suite_names.append(names)
    on_every_side = set.intersection(*suite_names)
    runs = [_without_timestamps(run, keep=on_every_side) for run in runs]
    short_paths = _short_paths(runs)

    def shorten(label: str) -> str:
        return short_paths.get(label, label)

    relabelled = []
    for run in runs:
        relabelled.append([_relabelled(result, shorten) for result in run])
    return relabelled


def _without_timestamps(results: list[_Result], keep: Collection[str] = ()) -> list[_Result]:
    """Drop the time of the run, which some runners put into a suite's name. Names to `keep` hold some other date."""

    def undated(name: str) -> str:
        return name if name in keep else _TIMESTAMP.sub("", name)

    undated_results = []
    for result in results:
        suites = tuple(undated(name) for name in result.suites)
        undated_results.append(result._replace(suites=suites))
    return undated_results


def _relabelled(result: _Result, relabel: Callable[[str], str]) -> _Result:
    suites = tuple(relabel(name) for name in result.suites)
    return result._replace(suites=suites, file=relabel(result.file), group=relabel(result.group))


def _short_paths(runs: list[list[_Result]]) -> dict[str, str]:
    """For each label that is an absolute path, as much of its end as tells it from other files of its name."""
    parts_by_path = {}
    depth_by_name: dict[str, int] = {}
    for run in runs:
        labels: set[str] = set()
        for result in run:
            labels.update(result.suites, (result.file, result.group))
        paths_by_name = defaultdict(set)
        for label in labels:
            if _ABSOLUTE_FILE.fullmatch(label):
                parts = tuple(re.split(r"[\\/]", label))
                parts_by_path[label] = parts
                paths_by_name[parts[-1]].add(parts)
        for name, paths in paths_by_name.items():
            depth = depth_by_name.get(name, 1)
            while len({parts[-depth:] for parts in paths}) < len(paths):
                depth += 1
            depth_by_name[name] = depth

    short_paths = {}
    for path, parts in parts_by_path.items():
        depth = depth_by_name[parts[-1]]
        short_paths[path] = "/".join(parts[-depth:])
    return short_paths


def _ambiguous_ids(runs: list[list[_Result]]) -> set[str]:
    """The short ids that stand for several cases of one side, or for cases in several suites that every side has.

    A suite that one side alone has may be the other side's under another name, such as a shard's.
    """
    ambiguous = set()
    suites_by_side = []
    suites_by_id = defaultdict(set)
    for run in runs:
        suites_by_side.append({result.suites for result in run})
        long_ids: dict[str, str] = {}
        for case in _cases(run):
            short_id = _short_id(case)
            long_id = _long_id(case)
            suites_by_id[short_id].add(case.suites)
            if long_ids.setdefault(short_id, long_id) != long_id:
                ambiguous.add(short_id)
    on_every_side = set.intersection(*suites_by_side)
    for short_id, suites in suites_by_id.items():
        if len(suites) > 1 and suites <= on_every_side:
            ambiguous.add(short_id)
    return ambiguous


def _cases(results: list[_Result]) -> list[_Result]:
    return [result for result in results if result.name is not None]


def _observation(results: list[_Result], identify: Callable[[_Result], str]) -> Observation:
    """Of the repeats of a case the worst result wins: a retried failure is not a pass."""
    observation = Observation()
    for result in results:
        if result.name is None:
            observation.unloaded[_join_id(_location(result)) or "(unnamed suite)"] = "error"
        else:
            case = identify(result)
            observation.cases[case] = _worse(result.outcome, observation.cases.get(case, "passed"))
    observation.collected = list(observation.cases)
    return observation


def _short_id(case: _Result) -> str:
    group = case.group
    if not group and case.suites:
        group = case.suites[-1]
    return _join_id((group, case.name)) or "(unnamed)"


def _long_id(case: _Result) -> str:
    return _join_id((*_location(case), case.name)) or "(unnamed)"


def _location(result: _Result) -> list[str]:
    """A result's labels, without those that say nothing: pytest's one suite, a file that the class names, repeats."""
    labels = [suite for suite in result.suites if suite != "pytest"]
    module = result.file.rpartition(".")[0].replace("/", ".")
    group_names_file = result.file.endswith(".py") and f"{result.group}.".startswith(f"{module}.")
    if not group_names_file:
        labels.append(result.file)
    labels.append(result.group)
    location = []
    for label in dict.fromkeys(labels):
        if "::" in label:  # Or else the case `c` of `a::b` would be the case `b::c` of `a`.
            label = f"[{label}]"
        location.append(label)
    return location


def _join_id(parts: Iterable[str | None]) -> str:
    return "::".join(part for part in parts if part)
