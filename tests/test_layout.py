"""The optional parts stay out of the main path."""

import subprocess
import sys

from tests.repo import ROOT

MAIN_PATH = "agents checks cues evaluation github learn lessons mcp rules serving setup store tasks tick".split()
MAIN_COMMANDS = "agent_hook agents check github inspect learn lessons query rules setup tasks tick".split()
RUN_IN_THE_USERS_PYTEST = ("evaluation/probe.py", "evaluation/imports.py")


def test_importing_the_main_path_loads_nothing_optional():
    modules = [f"darwin_memo.cli.{name}" for name in MAIN_COMMANDS]
    for folder in MAIN_PATH:
        for path in (ROOT / "darwin_memo" / folder).rglob("[!_]*.py"):
            if f"{folder}/{path.name}" not in RUN_IN_THE_USERS_PYTEST:
                modules.append(".".join(path.relative_to(ROOT).with_suffix("").parts))
    script = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "darwin_memo.tick.run" in loaded
    assert "darwin_memo.optional" not in loaded
