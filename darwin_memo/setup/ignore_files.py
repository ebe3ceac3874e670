"""Makes exceptions in .gitignore for those of our files that git would ignore, and for nothing else.

A rule in .gitignore outranks one in .git/info/exclude or in the user's global file, so those are never edited.
"""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from darwin_memo.base.git import Git
from darwin_memo.base.text import edited
from darwin_memo.store.folder import NAME

# JOINED committable:
# Makes exceptions in .gitignore for those of our files that git would ignore, and for nothing else.
#
# A rule in .gitignore outranks one in .git/info/exclude or in the user's global file, so those are never edited.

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


# JOINED prettier:
# Keeps Prettier away from what we write. A record is never changed, so it cannot follow a team's style.

_PATTERNS = (f"{NAME}/", ".github/workflows/darwin-memo-*.yml")
_OWN_FILE = re.compile(r"(^|/)(\.prettierrc[^/]*|\.prettierignore|prettier\.config\.\w+)$")
# Where a project installs a tool, or runs it.
_NAMING = (
    "package.json", "package.yaml", ".pre-commit-config.y*ml", "*lefthook.y*ml", ".lintstagedrc*", ".husky/*",
    ".github/workflows/*", ".trunk/trunk.yaml", "Makefile", "[jJ]ustfile", "tox.ini", "noxfile.py",
)  # fmt: skip
# Outside a comment: as a whole value or a key, or as a command with an option, a path or a version after it.
_AS_A_TOOL = r"""^[^#]*(["']prettier["']|(:|-|npx|exec|yarn|pnpm) *prettier([]},]|$)|prettier( +[-.*$]|@))"""


def _uses_prettier(top: Path) -> bool:
    """Whether the repository has settings for Prettier, or names it where tools are installed or run."""
    git = Git(top)
    named = git.names("ls-files", "--cached", "--others", "--exclude-standard", "--", "*prettier*")
    if any(map(_OWN_FILE.search, named)):
        return True
    places = [f":(glob)**/{name}" for name in _NAMING]
    return git.ask("grep", "--quiet", "--untracked", "--extended-regexp", _AS_A_TOOL, "--", *places) is not None


def prettier_ignores(project: Path, top: Path) -> dict[Path, bytes]:
    """The ignore files that must change. Prettier reads only the one in the folder that it is run from."""
    if not _uses_prettier(top):
        return {}
    places = [top, project] if (project / "package.json").exists() else [top]
    files = {place / ".prettierignore": edited(place / ".prettierignore", top, _with_ours) for place in places}
    return {path: content for path, content in files.items() if content is not None}


def _with_ours(source: str) -> str:
    missing = "".join(f"{each}\n" for each in _PATTERNS if each not in source.split())
    return f"{source.removesuffix(chr(10))}\n{missing}" if source and missing else source + missing
