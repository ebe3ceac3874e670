"""uv: a project or a whole workspace, from its lock file."""

import re
import shlex
from pathlib import Path

from darwin_memo.evaluation.installers.manifest import Manifest, strings
from darwin_memo.evaluation.installers.needs import Needs, with_flag


def fits(manifest: Manifest) -> bool:
    if "uv.lock" in manifest.files or workspace(manifest):
        return True
    locked_otherwise = "poetry.lock" in manifest.files or "pdm.lock" in manifest.files
    return "uv" in manifest.tool() and "project" in manifest.pyproject and not locked_otherwise


def workspace(manifest: Manifest) -> list[Manifest]:
    """The root and the members of the workspace that the project belongs to, if it does."""
    for root in manifest.upwards():
        if declared := root.tool("uv", "workspace"):
            paths = _matching_paths(root, declared.get("members")) - _matching_paths(root, declared.get("exclude"))
            if root is manifest or manifest.folder in paths:
                members = [Manifest(path, root.top, ()) for path in sorted(paths) if path.is_dir()]
                return [root, *members]
    return []


def _matching_paths(root: Manifest, patterns: object) -> set[Path]:
    paths: set[Path] = set()
    for pattern in strings(patterns):
        if pattern.strip("./"):
            paths.update(root.folder.glob(pattern))
    return paths


def required_version(manifest: Manifest) -> str:
    """The versions of uv that the project allows, as pip takes them. uv refuses to run as any other."""
    for project in manifest.upwards():
        settings = project.toml("uv.toml") or project.tool("uv")
        if required := str(settings.get("required-version", "")).strip():
            return re.sub(r"^(?=\d)", "==", required)
    return ""


def steps(manifest: Manifest, needs: Needs) -> list[str]:
    members = workspace(manifest)
    names_by_flag: dict[str, list[str]] = {"--extra": [], "--group": [], "--no-group": []}
    for project in members or [manifest]:
        names_by_flag["--extra"] += needs.chosen_extras(project.extras)
        names_by_flag["--group"] += needs.chosen_groups(project.groups)
        names_by_flag["--no-group"] += needs.refused_groups(project.groups)
    words = ["--inexact", "--all-packages"] if members else ["--inexact"]
    for flag, names in names_by_flag.items():
        words += with_flag(flag, dict.fromkeys(names))
    words += needs.sync_options.get("uv", [])
    # Without --python, uv replaces an environment whose version is not the pinned one.
    sync = f'UV_PROJECT_ENVIRONMENT="$VIRTUAL_ENV" uv sync {shlex.join(words)} --python "$VIRTUAL_ENV/bin/python"'
    return [sync, *needs.steps("uv")]
