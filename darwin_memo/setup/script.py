"""The shell script of the evaluate workflow's install step."""

import re
import shlex

from darwin_memo.setup.templates import Script
from darwin_memo.tasks.evaluation.installers import Install


def install_script(install: Install | None, packages: list[str]) -> Script:
    """Leaves the project and pytest in `.venv`. Without an `install`, the project is not Python's."""
    lines = Script()
    if packages:
        lines += ["sudo apt-get update", f"sudo apt-get install --yes {shlex.join(dict.fromkeys(packages))}"]
    if install is None:
        return Script([*lines, "echo 'Each side is prepared by evaluation.setup in config.yaml.'"])
    lines += ["python -m venv .venv", ". .venv/bin/activate"]
    if program := install.program:
        # In an environment of its own, so that its dependencies do not meet the project's.
        # An old Python would get a Poetry that cannot read today's lock files. The workflow also sets up 3.12.
        # PDM must not be newer than the project's Python, in which it runs its own libraries.
        old = program == "poetry" and re.fullmatch(r"3\.[0-9]", install.python)
        python = '"$(command -v python3.12 || echo python)"' if old else "python"
        lines += [
            f"{python} -m venv .venv/tools",
            f".venv/tools/bin/python -m pip install --quiet {shlex.join(install.program_packages)}",
            f"ln -sf ../tools/bin/{program} .venv/bin/{program}",
        ]
    return Script([*lines, *install.steps, "python -c 'import pytest' || python -m pip install pytest"])
