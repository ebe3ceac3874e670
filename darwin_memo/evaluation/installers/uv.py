"""uv: a project or a whole workspace, from its lock file."""

import re
import shlex

from darwin_memo.evaluation.installers.manifest import Manifest, strings
from darwin_memo.evaluation.installers.needs import Needs, flagged


def fits(manifest: Manifest) -> bool:
    if "uv.lock" in manifest.files or workspace(manifest):
        return True
    locked_otherwise = "poetry.lock" in manifest.files or "pdm.lock" in manifest.files
    return "uv" in manifest.tool() and "project" in manifest.pyproject and not locked_otherwise


def workspace(manifest: Manifest) -> list[Manifest]:
    """The root and the members of the workspace that the project belongs to, if it does."""
    for root in (manifest, *manifest.above()):
        if declared := root.tool("uv", "workspace"):
            members, excluded = (
                {path for each in strings(declared.get(key)) if each.strip("./") for path in root.folder.glob(each)}
                for key in ("members", "exclude")
            )
            if root is manifest or manifest.folder in members - excluded:
                return [root, *(Manifest(path, root.top, ()) for path in sorted(members - excluded) if path.is_dir())]
    return []


def required_version(manifest: Manifest) -> str:
    """The versions of uv that the project allows, as pip takes them. uv refuses to run as any other."""
    for project in (manifest, *manifest.above()):
        settings = project.toml("uv.toml") or project.tool("uv")
        if required := str(settings.get("required-version", "")).strip():
            return re.sub(r"^(?=\d)", "==", required)
    return ""


def steps(manifest: Manifest, needs: Needs) -> list[str]:
    members = workspace(manifest)
    extras, groups, refused = [], [], []
    for project in members or [manifest]:
        extras += needs.chosen_extras(project.extras)
        groups += needs.chosen_groups(project.groups)
        refused += needs.refused_groups(project.groups)
    words = ["--inexact", *(["--all-packages"] if members else [])]
    words += flagged("--extra", dict.fromkeys(extras)) + flagged("--group", dict.fromkeys(groups))
    words += flagged("--no-group", dict.fromkeys(refused)) + needs.sync_options.get("uv", [])
    # Without --python, uv replaces an environment whose version is not the pinned one.
    sync = f'UV_PROJECT_ENVIRONMENT="$VIRTUAL_ENV" uv sync {shlex.join(words)} --python "$VIRTUAL_ENV/bin/python"'
    return [sync, *needs.steps("uv")]
