"""Poetry, with its own tables or the standard ones."""

import re
import shlex

from darwin_memo.evaluation.installers.manifest import Manifest, table
from darwin_memo.evaluation.installers.needs import Needs, with_flag


def fits(manifest: Manifest) -> bool:
    return "poetry" in manifest.tool() or "poetry.lock" in manifest.files


def required_version(manifest: Manifest) -> str:
    """The versions of Poetry that the project allows, if they are written as pip takes them."""
    required = str(manifest.tool("poetry").get("requires-poetry", "")).strip()
    return required if re.fullmatch(r"(([<>]=?|[=!~]=) *[\d.*]+ *(, *|$))+", required) else ""


def steps(manifest: Manifest, needs: Needs) -> list[str]:
    groups = dict(manifest.groups)
    for name, group in manifest.tool("poetry", "group").items():
        groups[name] = (group, manifest.groups.get(name))
    words = ["poetry", "install"]
    if not _has_package(manifest):
        words.append("--no-root")
    words += with_flag("--extras", needs.chosen_extras(manifest.extras))
    words += with_flag("--with", needs.chosen_groups(groups)) + with_flag("--without", needs.refused_groups(groups))
    words += needs.sync_options.get("poetry", [])
    return [shlex.join(words), *needs.steps()]


def _has_package(manifest: Manifest) -> bool:
    """Poetry stops on an application that has no package of the project's name."""
    declared = manifest.tool("poetry") | table(manifest.pyproject, "project")
    backend = str(table(manifest.pyproject, "build-system").get("build-backend", "poetry"))
    name = re.sub(r"[-.]", "_", str(declared.get("name", ""))).lower()
    modules = {re.split(r"[/.]", path.removeprefix("src/"))[0] for path in manifest.files if path.endswith(".py")}
    return "packages" in declared or "poetry" not in backend or name in modules
