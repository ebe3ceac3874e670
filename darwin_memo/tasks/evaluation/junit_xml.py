"""Reads one JUnit XML file, in the dialects that real runners write."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from darwin_memo.base import text
from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.tasks.evaluation.observation import Outcome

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
