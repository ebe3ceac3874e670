"""All that `init` works out about running a project's tests: from its files, and from its own CI."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base.git import Git
from darwin_memo.setup.existing_ci.carry import Carried, carry
from darwin_memo.setup.node import node_version
from darwin_memo.setup.script import install_script
from darwin_memo.setup.templates import Script
from darwin_memo.tasks.evaluation.installers import Install, detect_install
from darwin_memo.tasks.evaluation.installers.manifest import Manifest

_SCRIPT = re.compile(r"""(\w+=("[^"]*"|'[^']*'|\S*) )*(npx|npm|pnpm|yarn|node) """)


class Plan(NamedTuple):
    """`is_python` is false where another runner has the tests, and `node` is None where Node is not needed."""

    install: Install
    carried: Carried
    is_python: bool
    node: str | None

    @property
    def script(self) -> Script:
        return install_script(self.install if self.is_python else None, self.carried.packages)

    def assumptions(self) -> list[str]:
        install, carried = self.install, self.carried
        steps = "; ".join(install.steps) or "pytest alone, since no packaging or requirements file was found"
        lines = [f"Python {install.python}, installed with {install.tool}: {steps}"] if self.is_python else []
        lines += [f"Node {self.node}"] if self.node else []
        if carried.job:
            parts = {"system packages": carried.packages, "services": carried.services, "variables": carried.env}
            taken = "".join(f"; {kind}: {', '.join(names)}" for kind, names in parts.items() if names)
            lines.append(f"Your tests run in {carried.job}, which was read{taken}")
        return lines


def project_files(folder: Path) -> list[str]:
    return Git(folder).names("ls-files", "--cached", "--others", "--exclude-standard")


def plan_tests(folder: Path, root: str, command: str | None) -> Plan:
    """`root` and `command` are the evaluation's settings, and `folder` holds the store."""
    project = Path(os.path.normpath(folder / root))
    manifest = Manifest(project, Git(folder).top, project_files(project))
    uses_node = bool(command) and "package.json" in manifest.files
    has_python = any(name.endswith(".py") and "test" in name for name in manifest.files)
    is_python = not command or (has_python and not _SCRIPT.match(command))
    carried = carry(manifest, python=is_python)
    install = detect_install(project, manifest.top, manifest.files, carried.needs)
    return Plan(install, carried, is_python, node_version(manifest, carried.node) if uses_node else None)
