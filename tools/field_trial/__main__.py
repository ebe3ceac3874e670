"""Sets up each task twice: in FOLDER/tN-a with the lessons in a plain file, and in FOLDER/tN-b with darwin-memo.

A fresh language model then does each run through its command `do`. FOLDER/venv must hold what the project's tests need.
A run that exists is left alone: delete its folder to have it made again.
"""

import argparse
import json
import shlex
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

from tools.field_trial.run import Run

_ROOT = Path(__file__).resolve().parents[2]
_ARMS = {"a": "file", "b": "darwin-memo"}
_HISTORY = 10
_DO = """#!/bin/sh
cd {root} && exec {python} -m tools.field_trial.do {folder} "$@"
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("upstream", type=Path, help="a clone of the project")
    parser.add_argument("tasks", type=Path, help="such as tools/field_trial/sqlglot.json")
    parser.add_argument("lessons", type=Path, help="JSON Lines, as for `import`")
    options = parser.parse_args()
    plan = json.loads(options.tasks.read_text())
    for number, task in enumerate(plan["tasks"], start=1):
        for letter, arm in _ARMS.items():
            folder = options.folder.resolve() / f"t{number}-{letter}"
            if not folder.exists():
                run = _new_run(folder, arm, options.upstream.resolve(), plan, task)
                _check_out_parent(run)
                _add_lessons(run, options.lessons.resolve())
                print(folder / "do", flush=True)


def _new_run(folder: Path, arm: str, upstream: Path, plan: dict[str, Any], task: dict[str, Any]) -> Run:
    (folder / "project").mkdir(parents=True)
    programs, home = folder / "bin", folder.parent / "home"
    programs.mkdir()
    home.mkdir(exist_ok=True)
    (home / ".gitconfig").write_text("[user]\nname = Developer\nemail = developer@example.com\n")
    if arm == "darwin-memo":
        (programs / "darwin-memo").symlink_to(Path(sys.executable).with_name("darwin-memo"))
    path = f"{folder.parent}/venv/bin:{programs}:/usr/local/bin:/usr/bin:/bin"
    facts = task | {
        "arm": arm,
        "upstream": str(upstream),
        "repository": plan["repository"],
        "prepare": plan["prepare"],
        "prompt": f"{task['prompt']}\n\n{plan['closing']}",
        "session": str(uuid.uuid4()),
        "darwin_memo": subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=_ROOT, text=True).strip(),
        "variables": {"PATH": path, "HOME": str(home), "LANG": "C.UTF-8", "HF_HUB_OFFLINE": "1"},
    }
    (folder / "run.json").write_text(json.dumps(facts, indent=1))
    places = {"root": _ROOT, "python": sys.executable, "folder": folder}
    (folder / "do").write_text(_DO.format_map({name: shlex.quote(str(place)) for name, place in places.items()}))
    (folder / "do").chmod(0o755)
    return Run(folder)


def _check_out_parent(run: Run) -> None:
    """The checkout has no object of the real change, nor of anything later."""
    upstream = shlex.quote(run.facts["upstream"])
    parent = run.demand(f"git -C {upstream} rev-parse {run.facts['commit']}^")
    run.demand(f"git init -q -b main && git fetch -q --no-tags --depth {_HISTORY} {upstream} {parent}")
    run.demand(f"git reset -q --hard {parent} && rm .git/FETCH_HEAD")
    run.demand(run.facts["prepare"])


def _add_lessons(run: Run, lessons: Path) -> None:
    if run.facts["arm"] == "file":
        rules = run.project / ".claude/rules/lessons.md"
        rules.parent.mkdir(parents=True, exist_ok=True)
        rules.write_text(_as_markdown(lessons))
    else:
        run.demand("darwin-memo init && darwin-memo connect claude-code")
        run.demand(f"darwin-memo import {shlex.quote(str(lessons))}")
    run.demand("git add -A && git commit -q -m 'chore: add lessons for agents' && git switch -q -c task")
    run.note("ready", base=run.demand("git rev-parse HEAD"))


def _as_markdown(lessons: Path) -> str:
    text = "# Lessons\n\n"
    for line in lessons.read_text().splitlines():
        lesson = json.loads(line)
        scope = f" (For {', '.join(lesson['paths'])})" if lesson.get("paths") else ""
        text += f"- {lesson['text']}{scope}\n"
    return text


if __name__ == "__main__":
    main()
