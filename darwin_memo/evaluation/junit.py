"""Reads JUnit XML, in the dialects that real runners write."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from darwin_memo import text
from darwin_memo.errors import Abstain, MemoError
from darwin_memo.evaluation.observation import Observation, Outcome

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
_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*\?>")
_DECLARED_ENCODING = re.compile(rb"\A\s*<\?xml[^>]*encoding=[\"']([\w-]+)")
# Runners copy terminal colours into their reports, which XML forbids.
_FORBIDDEN = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?:x0*(?:[0-8bcef]|1[0-9a-f])|0*(?:[0-8]|1[124-9]|2\d|3[01]));", re.I
)


def read_junit(paths: Sequence[Path]) -> Observation:
    """Repeated ids fold, and the worst result wins: a retried failure is not a pass."""
    cases: dict[str, Outcome] = {}
    for path in paths:
        for case, outcome in read_cases(path):
            cases[case] = min(outcome, cases.get(case, outcome), key=_WORST_FIRST.index)
    if not cases:
        raise Abstain(f"{', '.join(path.name for path in paths[:3])} holds no test case. Check the test command.")
    return Observation(cases=cases, collected=list(cases))


def read_cases(path: Path) -> list[tuple[str, Outcome]]:
    """One entry for each `testcase` element."""
    source = _source(path)
    if not source.strip():
        raise Abstain(f"{path.name} is empty: the run wrote no results.")
    cases = []
    open_elements: list[Element] = []
    try:
        for event, element in iterparse(io.StringIO(source), events=("start", "end")):
            if event == "start":
                if not open_elements and _tag(element) not in ("testsuites", "testsuite"):
                    raise MemoError(f"{path.name} is not a JUnit report: it starts with <{_tag(element)[:40]}>.")
                open_elements.append(element)
                if len(open_elements) > DEPTH_LIMIT:
                    raise MemoError(f"{path.name} is nested deeper than the limit of {DEPTH_LIMIT}.")
                continue
            open_elements.pop()
            if _tag(element) == "testcase":
                cases.append((_case_id(element, open_elements[-1], path), _outcome(element)))
                element.clear()
    except DefusedXmlException:
        raise MemoError(f"{path.name} declares XML entities, which no JUnit report needs.") from None
    except ParseError as error:
        raise Abstain(f"{path.name} is truncated or not XML ({error}). The run may have been cut short.") from None
    return cases


def _source(path: Path) -> str:
    data = text.read_bytes(path, JUNIT_LIMIT)
    try:
        source = text.decode(data)
    except ValueError:
        declared = _DECLARED_ENCODING.match(data)
        try:
            source = data.decode(declared[1].decode() if declared else "utf-8", errors="replace")
        except LookupError:
            raise MemoError(f"{path.name} declares an encoding that is not known. Save it as UTF-8.") from None
    return _FORBIDDEN.sub("", _DECLARATION.sub("", source))


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _case_id(case: Element, suite: Element, path: Path) -> str:
    name = case.get("name", "").strip()
    group = (case.get("classname") or case.get("class") or case.get("file") or "").strip()
    if not name and not group and not len(case):
        raise Abstain(f"{path.name} holds a nameless case without a result: the run ended early.")
    return "::".join(filter(None, (group or suite.get("name", "").strip(), name))) or "(unnamed)"


def _outcome(case: Element) -> Outcome:
    outcomes = [_BY_STATUS.get(case.get("status", "").lower(), "passed")]
    for child in case:
        expected = _tag(child) == "skipped" and child.get("type", "").lower() in ("pytest.xfail", "xfail")
        outcomes.append("xfailed" if expected else _BY_CHILD.get(_tag(child), "passed"))
    return min(outcomes, key=_WORST_FIRST.index)
