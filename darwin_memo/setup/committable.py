"""Makes exceptions in .gitignore for those of our files that git would ignore, and for nothing else.

A rule in .gitignore outranks one in .git/info/exclude or in the user's global file, so those are never edited.
"""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from darwin_memo.base.git import Git
from darwin_memo.base.user_files import edited

_HEADING = "# What darwin-memo writes is committed."


def is_ignored(top: Path, path: Path, *, is_folder: bool = False) -> bool:
    # Git learns that a path is a folder from the disk or, if it is not there yet, from the slash.
    slash = "/" if is_folder and not path.exists() else ""
    return Git(top).ask("check-ignore", "--no-index", "--", f"./{path.relative_to(top)}{slash}") is not None


def exceptions(top: Path, store: Path, files: Iterable[Path]) -> dict[Path, bytes]:
    """The new contents of each .gitignore that must change. Within the store, its own .gitignore decides."""
    rules: list[tuple[Path, str]] = []
    if is_ignored(top, store, is_folder=True):
        rules.append(_rule(top, store, "!/{}/"))
    for path in files:
        if is_ignored(top, path):
            rules += _way_to(top, path)
    changed = {}
    for ignore_file in dict(rules):
        lines = [line for place, line in dict.fromkeys(rules) if place == ignore_file]
        if not ignore_file.exists() and is_ignored(top, ignore_file):
            lines.append("!/.gitignore")
        if content := edited(ignore_file, top, partial(_appended, lines)):
            changed[ignore_file] = content
    return changed


def _way_to(top: Path, path: Path) -> list[tuple[Path, str]]:
    """Git does not look into an ignored folder. So each on the way is let in, and the rest of it ignored again."""
    rules = []
    for name in reversed(path.relative_to(top).parents[:-1]):
        if is_ignored(top, top / name, is_folder=True):
            rules += [_rule(top, top / name, "!/{}/"), _rule(top, top / name, "/{}/*")]
    return [*rules, _rule(top, path, "!/{}")]


def _rule(top: Path, path: Path, form: str) -> tuple[Path, str]:
    """A line about `path`, with the nearest .gitignore above it, which has the last word."""
    above = [folder for folder in path.parents if folder.is_relative_to(top)]
    folder = next((folder for folder in above if (folder / ".gitignore").is_file()), top)
    literal = re.sub(r"[*?\[\\]", r"\\\g<0>", str(path.relative_to(folder)))
    return folder / ".gitignore", form.format(literal)


def _appended(lines: list[str], source: str) -> str:
    before = [source.removesuffix("\n"), ""] if source else []
    return "\n".join([*before, _HEADING, *lines, ""])
