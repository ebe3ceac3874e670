"""Set up a store in a repository."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from darwin_memo.errors import MemoError
from darwin_memo.evaluation.discovery import PROJECT_FILES, find_root, find_tests
from darwin_memo.evaluation.settings import find_settings
from darwin_memo.git import Git, TreeEntry
from darwin_memo.store.folder import NAME
from darwin_memo.store.transaction import new_id
from darwin_memo.store.writes import refuse_link, replace_file

PROFILES = ("local",)


class Initialised(Struct, frozen=True, kw_only=True):
    """`files` are relative to the top of the repository."""

    store: str
    profile: str
    files: list[str]
    assumed: list[str]
    next_steps: list[str]


def init(place: Path, profile: str = "local", *, exactly: bool = False) -> Initialised:
    """Create the store in the project that `place` lies in or, if `exactly`, in `place` itself."""
    if profile not in PROFILES:
        raise MemoError(f"There is no profile {profile!r}. Choose from: {', '.join(PROFILES)}.")
    folder = (place.parent if place.name == NAME else place).resolve()
    if not folder.is_dir():
        raise MemoError(f"There is no folder {folder}. Nothing was created.")
    top = Git(folder).top
    if not exactly:
        above = (each for each in (folder, *folder.parents) if each.is_relative_to(top))
        folder = next((each for each in above if any((each / name).exists() for name in (NAME, *PROJECT_FILES))), top)
    git = Git(folder)
    root = find_root(_files(git))
    paths = _find_tests(Git(folder / root))
    branch = git.default_branch()
    values = {"repository": new_id(), "default_branch": branch, "root": root, "paths": paths}
    files = {
        folder / NAME / ".gitignore": "/local/\n# Records are committed, whatever the project ignores.\n"
        "!/config.yaml\n!/lessons/\n!/lessons/*.json\n!/events/\n!/events/*/\n!/events/*/*.json\n",
        folder / NAME / ".gitattributes": "events/** linguist-generated\n",
        folder / NAME / "config.yaml": render("config.yaml", values),
    }
    _create(files, top)
    tests = ", ".join(paths) if paths else "none found yet, so each task will look again"
    return Initialised(
        store=str(folder / NAME),
        profile=profile,
        files=[str(path.relative_to(top)) for path in files],
        assumed=[f"Default branch: {branch}", f"Tests{'' if root == '.' else f' in {root}'}: {tests}"],
        next_steps=[
            f"Commit the store: git add {os.path.relpath(folder / NAME)} && git commit -m 'Add darwin-memo'",
            'Add a lesson: darwin-memo add "Never retry a 401; refresh the token once."',
            'Before a task: darwin-memo query "what you are about to do"',
            "After committing the work: darwin-memo task evaluate",
        ],
    )


def render(template: str, values: Mapping[str, object]) -> str:
    """Fill a profile's `{{name}}` slots. Values go in as JSON, which YAML reads as the data that it is."""
    package = Path(__file__).parents[1]
    folder = package / "profiles" if (package / "profiles").is_dir() else package.parent / "profiles"
    content = (folder / template).read_text(encoding="utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: json.dumps(values[slot[1]], ensure_ascii=False), content)


def _files(git: Git) -> list[str]:
    return git.names("ls-files", "--cached", "--others", "--exclude-standard")


def _find_tests(git: Git) -> tuple[str, ...]:
    staged = (line.split("\t", 1) for line in git.names("ls-files", "--stage"))
    index = {path: TreeEntry(*details.split()[:2]) for details, path in staged}
    return find_tests(_files(git), find_settings(git, index))


def _create(files: dict[Path, str], top: Path) -> None:
    """Write every file or none."""
    for path in reversed(files):
        if os.path.lexists(path):
            raise MemoError(f"{path} already exists, and init never overwrites. Edit it, or move it away first.")
        for folder in path.relative_to(top).parents:
            refuse_link(top / folder)
    written = []
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, content.encode())
            written.append(path)
    except BaseException:
        for path in written:
            path.unlink()
        raise
