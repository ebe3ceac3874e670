"""Prints what each run in FOLDER cost, and once all have ended, writes the counts to tools/data/paired-trial.json.

Calls are all but `start` and the last `stop`. Hook words are those after the brief. Upstream's tests of the real change
run on what the agent committed.
"""

import argparse
import json
import shlex
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from tools.field_trial.run import Run

_DATA = Path(__file__).resolve().parents[1] / "data/paired-trial.json"
_COLUMNS = ("arm", "ended", "calls", "our_calls", "blocked_stops", "hook_words", "timeouts", "ticket", "tests_pass")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="t*-[ab]", help="a pattern of runs, for a look that writes nothing")
    options = parser.parse_args()
    runs = [Run(folder) for folder in sorted(options.folder.resolve().glob(options.only))]
    if not runs:
        parser.error(f"{options.folder} holds no such run.")
    rows = []
    calls: Counter[str] = Counter()
    print("run ", *(f"{column:>13}" for column in _COLUMNS))
    for run in runs:
        row = _measure(run)
        rows.append(row)
        calls[row["arm"]] += row["calls"]
        print(run.folder.name, *(f"{row[column]!s:>13}" for column in _COLUMNS), flush=True)
    print(f"Tool calls: {calls['darwin-memo']} with darwin-memo, {calls['file']} with a plain file.")
    if calls["file"]:
        print(f"Ratio: {calls['darwin-memo'] / calls['file']:.2f}")
    if options.only == parser.get_default("only") and all(row["ended"] for row in rows):
        versions = {"repository": runs[0].facts["repository"], "darwin_memo": runs[0].facts["darwin_memo"]}
        _DATA.write_text(json.dumps(versions | {"calls": calls, "runs": rows}, indent=1) + "\n")
        print(f"Wrote {_DATA}.")


def _measure(run: Run) -> dict[str, Any]:
    log = run.log()
    kinds = Counter(entry["what"] for entry in log)
    actions = Counter(entry["action"] for entry in log if entry["what"] == "call")
    hook_words = 0
    for entry in log:
        if entry["what"] == "hook" and entry["event"] != "SessionStart":
            hook_words += len(entry["words"].split())
    return {
        "commit": run.facts["commit"],
        "arm": run.facts["arm"],
        "ended": kinds["ended"] > 0,
        "calls": actions.total() - actions["start"] - actions["stop"] + kinds["blocked"],
        "our_calls": actions["tool"],
        "blocked_stops": kinds["blocked"],
        "hook_words": hook_words,
        "timeouts": kinds["timeout"],
        "ticket": _holds_ticket(run, log[0]["base"]),
        "tests_pass": _passes_upstream_tests(run),
    }


def _holds_ticket(run: Run, base: str) -> bool:
    for path in run.demand(f"git diff --name-only --diff-filter=A {base} HEAD -- .darwin-memo/events").splitlines():
        if json.loads(run.demand(f"git show HEAD:{shlex.quote(path)}"))["type"] == "ticket":
            return True
    return False


def _passes_upstream_tests(run: Run) -> bool:
    upstream = shlex.quote(run.facts["upstream"])
    with tempfile.TemporaryDirectory() as scratch:
        run.demand(f"git archive HEAD -- ':!docs' ':!tests' | tar -x -C {scratch}")
        run.demand(f"git -C {upstream} archive {run.facts['commit']} tests | tar -x -C {scratch}")
        done = run.shell(f"cd {scratch} && {run.facts['prepare']} && python -m pytest -q {run.facts['tests']}")
    (run.folder / "upstream-tests.txt").write_text(done.stdout + done.stderr)
    return done.returncode == 0


if __name__ == "__main__":
    main()
