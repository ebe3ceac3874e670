"""CPU time and peak memory of meeting oversized, nested and odd input, as whole processes. Fails on a wrong result.

python -m tools.benchmark_limits [GROUP_OR_CASE...]
"""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tools.commented import SWEEP, commented
from tools.limits_at_work import ANSWERS, BRIEFS, HISTORIES, OBLIGATIONS_AND_COMMITS, Scenario
from tools.measuring import PROGRAM, Measurement, Step, measure
from tools.scratch import commit, scratch_memory

_MB = 1 << 20
_RECORD = f".darwin-memo/lessons/{'a' * 16}.json"
_CONFIG = ".darwin-memo/config.yaml"
_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
_XML = ("settle-ci", "--ticket", "TICKET", "--base-xml", "in.xml", "--head-xml", "in.xml")
_HOOK = ("hook", "PostToolUse")
_PATCH = '{"tool_name": "apply_patch", "tool_input": {"command": "*** Begin Patch\\n*** Add File: a.py\\n'
_OUTPUT = '{"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_response": {"stdout": "'
# A backtracking engine would never finish with it.
_SLOW_PATTERN = "(a+)+b"
SLOW = ("add", "Rule.", "--forbid", _SLOW_PATTERN, "--on-error", _SLOW_PATTERN)


class Case(NamedTuple):
    """The file holds `opening`, then `piece` over and over up to `size` bytes, then `closing`."""

    command: tuple[str, ...]
    file: str = "unused"
    piece: str = "x"
    size: int = 0
    opening: str = ""
    closing: str = ""
    # The file is the command's standard input.
    fed: bool = False
    # Otherwise it is large but within the limits, and must be dealt with.
    refused: bool = True


CASES = {
    "a long lesson": Case(("add", "word " * 20_000)),
    "a long query": Case(("query", "word " * 25_000)),
    "a 50 MB lesson in an import": Case(("import", "in.jsonl"), "in.jsonl", "word ", 50 * _MB, '{"text": "', '"}'),
    "a 200 MB import": Case(("import", "in.jsonl"), "in.jsonl", '{"text": "a"}\n', 200 * _MB),
    "a 50 MB rule file": Case(("import", "in.txt"), "in.txt", "- rule\n", 50 * _MB),
    "a nested import": Case(("import", "in.json"), "in.json", "[", 100 * _MB),
    "a 50 MB record": Case(("stats",), _RECORD, " ", 50 * _MB),
    "a nested record": Case(("stats",), _RECORD, "[", 7 * _MB, '{"extra": '),
    "a 50 MB report": Case(("settle", "in.json"), "in.json", " ", 50 * _MB),
    "a nested report": Case(("settle", "in.json"), "in.json", '{"a":', 30 * _MB),
    "a zip bomb": Case(("settle", "in.zip"), "in.zip", " ", 200 * _MB),
    "50 MB of JUnit XML": Case(_XML, "in.xml", " ", 50 * _MB),
    "nested JUnit XML": Case(_XML, "in.xml", "<testsuite>", 30 * _MB),
    "nested settings": Case(("stats",), _CONFIG, "[", 200_000, "a: "),
    "settings that expand": Case(("stats",), _CONFIG, opening=_ALIASES),
    "a long pattern": Case(("add", "Rule.", "--forbid", "a|" * 50_000 + "b")),
    "a pattern that expands": Case(("add", "Rule.", "--forbid", "((a{900}){900}){900}")),
    "a nested pattern": Case(("add", "Rule.", "--forbid", "(" * 5000 + "a" + ")" * 5000)),
    "a 50 MB line to check": Case(("check",), "staged.py", "a", 50 * _MB, refused=False),
    "a million lines to check": Case(("check",), "staged.py", "aaaa\n", 5 * _MB, refused=False),
    "a 100 MB hook payload": Case(_HOOK, "in.json", "word ", 100 * _MB, '{"prompt": "', '"}', True),
    "a nested hook payload": Case(_HOOK, "in.json", "[", 15 * _MB, '{"a": ', fed=True),
    "a payload of many objects": Case(_HOOK, "in.json", "{},", 15 * _MB, '{"a": [', "{}]}", True, refused=False),
    "a 15 MB patch in a hook": Case(
        (*_HOOK, "--client", "codex"), "in.json", "+aaaa\\n", 15 * _MB, _PATCH, '"}}', True, refused=False
    ),
    "15 MB of output in a hook": Case(_HOOK, "in.json", "aaaa\\n", 15 * _MB, _OUTPUT, '"}}', True, refused=False),
}
# What follows `/lesson` in a comment, repeated up to GitHub's 65,536 characters.
COMMENTS = {
    "a long comment": "word ",
    "a comment of nested quotations": "\n" + ">" * 500,
    "a comment of open brackets": "[![",
    "a comment of open HTML comments": "<!--",
    "a comment of empty lessons": "\n/lesson",
}


def write_input(folder: Path, case: Case) -> None:
    path = folder / case.file
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        if path.suffix == ".zip"
        else path.open("wb") as outer
    ):
        file = outer.open("report.json", "w") if isinstance(outer, zipfile.ZipFile) else outer
        file.write(case.opening.encode())
        for start in range(0, case.size, _MB):
            file.write(case.piece.encode() * (min(_MB, case.size - start) // len(case.piece)))
        file.write(case.closing.encode())
        file.close()


def _input_steps(case: Case, folder: Path) -> Iterator[Step]:
    scratch_memory(folder, [{"text": "Rule.", "forbid": [_SLOW_PATTERN], "on_error": [_SLOW_PATTERN]}])
    ticket = json.loads(subprocess.check_output([*PROGRAM, "task", "bind", "--json"], cwd=folder))["id"]
    commit(folder)
    write_input(folder, case)
    if case.file == "staged.py":
        subprocess.run(("git", "add", case.file), cwd=folder, check=True)
    command = [*PROGRAM, *(ticket if word == "TICKET" else word for word in case.command)]
    feed = folder / case.file if case.fed else os.devnull
    if case.refused:
        # A hook never fails, and a damaged record is only reported.
        yield Step("refused", command, says="limit", code=int(not case.fed and case.file != _RECORD), feed=feed)
    else:
        yield Step("allowed", command, holds=lambda output: "forbids" not in output, feed=feed)


def _measure_scenario(scenario: Scenario) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as folder:
        for step in scenario(Path(folder)):
            yield measure(step, Path(folder))


def _measure_comment(piece: str) -> Iterator[Measurement]:
    body = f"/lesson {piece * 65_536}"[:65_536]
    with tempfile.TemporaryDirectory() as folder, commented(Path(folder, "team"), [body]) as hub:
        yield measure(Step("allowed", SWEEP, says="Tick 1"), hub.dev.path)


def _groups() -> dict[str, dict[str, Iterator[Measurement]]]:
    """By group and name, the measurements of each case. None is made before it is asked for."""
    scenarios: dict[str, dict[str, Scenario]] = {
        "input": {name: partial(_input_steps, case) for name, case in CASES.items()},
        "answers": ANSWERS,
        "briefs": BRIEFS,
        "obligations and commits": OBLIGATIONS_AND_COMMITS,
        "histories": HISTORIES,
    }
    groups = {}
    for group, members in scenarios.items():
        groups[group] = {name: _measure_scenario(scenario) for name, scenario in members.items()}
    groups["input"] |= {name: _measure_comment(piece) for name, piece in COMMENTS.items()}
    return groups


def main(*wanted: str) -> None:
    os.environ["DARWIN_MEMO_MODEL"] = "none"
    groups = _groups()
    if unknown := set(wanted).difference(groups, *groups.values()):
        sys.exit(f"There is no group or case named {min(unknown)!r}. The groups are: {', '.join(groups)}.")
    faults = 0
    for group, cases in groups.items():
        names = [name for name in cases if not wanted or group in wanted or name in wanted]
        measurements = []
        for name in names:
            for measurement in cases[name]:
                print(measurement._replace(name=f"{name}: {measurement.name}"), flush=True)
                measurements.append(measurement)
        if measurements:
            faults += sum(bool(measurement.fault) for measurement in measurements)
            seconds = max(measurement.seconds for measurement in measurements)
            peak = max(measurement.mebibytes for measurement in measurements)
            print(f"== {group}: {len(names)} cases, at most {seconds:.1f} s and {peak:.0f} MiB\n")
    sys.exit(f"{faults} steps went wrong." if faults else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
