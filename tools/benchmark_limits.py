"""Time and peak memory of refusing oversized and deeply nested input, as whole processes.

python tools/benchmark_limits.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import NamedTuple

_MB = 1 << 20
_RECORD = f".darwin-memo/lessons/{'a' * 16}.json"
_CONFIG = ".darwin-memo/config.yaml"
_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
_XML = ("settle-ci", "--ticket", "TICKET", "--base-xml", "in.xml", "--head-xml", "in.xml")


class Case(NamedTuple):
    """The file holds `opening`, then `piece` over and over up to `size` bytes, then `closing`."""

    command: tuple[str, ...]
    file: str = "unused"
    piece: str = "x"
    size: int = 0
    opening: str = ""
    closing: str = ""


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
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            for step in (("git", "init"), commit, (*memo, "init")):
                subprocess.run(step, cwd=folder, check=True, capture_output=True)
            ticket = json.loads(subprocess.check_output([*memo, "task", "bind", "--json"], cwd=folder))["id"]
            subprocess.run(commit, cwd=folder, check=True, capture_output=True)
            Path(folder, _RECORD).parent.mkdir(exist_ok=True)
            write_input(Path(folder), case)
            command = [*memo, *(ticket if word == "TICKET" else word for word in case.command)]
            started = time.monotonic()
            with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
                peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
                said = process.communicate()[1].decode().strip()
            print(f"{name:<30}{time.monotonic() - started:5.2f} s {peak:4.0f} MiB  {said[-90:]}")


if __name__ == "__main__":
    main()
