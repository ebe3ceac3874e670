"""Time and peak memory of meeting oversized and deeply nested input, as whole processes.

python -m tools.benchmark_limits [CASES_TO_SKIP]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tools.commented import SWEEP, commented

_MB = 1 << 20
_RECORD = f".darwin-memo/lessons/{'a' * 16}.json"
_CONFIG = ".darwin-memo/config.yaml"
_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
_XML = ("settle-ci", "--ticket", "TICKET", "--base-xml", "in.xml", "--head-xml", "in.xml")
_HOOK = ("hook", "PostToolUse")
_PATCH = '{"tool_name": "apply_patch", "tool_input": {"command": "*** Begin Patch\\n*** Add File: a.py\\n'
_OUTPUT = '{"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_response": {"stdout": "'
# A backtracking engine would never finish with it.
SLOW = ("add", "Rule.", "--forbid", "(a+)+b", "--on-error", "(a+)+b")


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


def measure(name: str, command: Sequence[str], folder: Path, fed: Path | str = os.devnull) -> None:
    started = time.monotonic()
    with (
        open(fed) as feed,
        subprocess.Popen(command, cwd=folder, stdin=feed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process,
    ):
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
        said = process.communicate()[1].decode().strip()
    print(f"{name:<32}{time.monotonic() - started:5.2f} s {peak:4.0f} MiB  {said[-90:]}")


def main() -> None:
    os.environ["DARWIN_MEMO_MODEL"] = "none"
    memo = (sys.executable, "-m", "darwin_memo")
    commit = (
        "git",
        "-c",
        "user.name=limits",
        "-c",
        "user.email=limits@example.invalid",
        "commit",
        "--allow-empty",
        "-m.",
    )
    for name, case in list(CASES.items())[int(sys.argv[1]) if sys.argv[1:] else 0 :]:
        with tempfile.TemporaryDirectory() as folder:
            for step in (("git", "init"), commit, (*memo, "init"), (*memo, *SLOW)):
                subprocess.run(step, cwd=folder, check=True, capture_output=True)
            ticket = json.loads(subprocess.check_output([*memo, "task", "bind", "--json"], cwd=folder))["id"]
            subprocess.run(commit, cwd=folder, check=True, capture_output=True)
            Path(folder, _RECORD).parent.mkdir(exist_ok=True)
            write_input(Path(folder), case)
            if case.file == "staged.py":
                subprocess.run(("git", "add", case.file), cwd=folder, check=True)
            command = [*memo, *(ticket if word == "TICKET" else word for word in case.command)]
            measure(name, command, Path(folder), Path(folder, case.file) if case.fed else os.devnull)
    for name, piece in COMMENTS.items():
        body = f"/lesson {piece * 65_536}"[:65_536]
        with tempfile.TemporaryDirectory() as folder, commented(Path(folder, "team"), [body]) as hub:
            measure(name, SWEEP, hub.dev.path)


if __name__ == "__main__":
    main()
