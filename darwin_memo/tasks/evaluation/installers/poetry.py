"""Poetry, with its own tables or the standard ones."""

import re
import shlex

from darwin_memo.tasks.evaluation.installers.manifest import Manifest, for_tests, table
from darwin_memo.tasks.evaluation.installers.needs import Needs, among, flagged


def fits(manifest: Manifest) -> bool:
    return "poetry" in manifest.tool() or "poetry.lock" in manifest.files


def steps(manifest: Manifest, needs: Needs) -> list[str]:
    groups = manifest.groups | {
        name: (group, manifest.groups.get(name)) for name, group in manifest.tool("poetry", "group").items()
    }
    words = ["poetry", "install", *([] if _has_package(manifest) else ["--no-root"])]
    words += flagged("--extras", among(needs.extras + for_tests(manifest.extras), manifest.extras))
    words += flagged("--with", among(needs.groups + for_tests(groups), groups))
    return [shlex.join(words), *needs.steps()]


def _has_package(manifest: Manifest) -> bool:
    """Poetry stops on an application that has no package of the project's name."""
    declared = manifest.tool("poetry") | table(manifest.pyproject, "project")
    backend = str(table(manifest.pyproject, "build-system").get("build-backend", "poetry"))
    name = re.sub(r"[-.]", "_", str(declared.get("name", ""))).lower()
    modules = {re.split(r"[/.]", path.removeprefix("src/"))[0] for path in manifest.files if path.endswith(".py")}
    return "packages" in declared or "poetry" not in backend or name in modules
