"""Edits ignore files, so that git commits our files and Prettier leaves them alone.

A rule in .gitignore outranks one in .git/info/exclude or in the user's global file, so those are never edited.
A record is never changed, so it cannot follow a team's style.
"""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from darwin_memo.base.git import Git
from darwin_memo.base.text import edited_contents
from darwin_memo.store.folder import NAME

_HEADING = "# What darwin-memo writes is committed."
_PRETTIER_PATTERNS = (f"{NAME}/", ".github/workflows/darwin-memo-*.yml")
_PRETTIER_FILE = re.compile(r"(^|/)(\.prettierrc[^/]*|\.prettierignore|prettier\.config\.\w+)$")
# Where a project installs a tool, or runs it.
_TOOL_FILES = (
    "package.json", "package.yaml", ".pre-commit-config.y*ml", "*lefthook.y*ml", ".lintstagedrc*", ".husky/*",
    ".github/workflows/*", ".trunk/trunk.yaml", "Makefile", "[jJ]ustfile", "tox.ini", "noxfile.py",
)  # fmt: skip
# Outside a comment: as a whole value or a key, or as a command with an option, a path or a version after it.
_PRETTIER_AS_A_TOOL = r"""^[^#]*(["']prettier["']|(:|-|npx|exec|yarn|pnpm) *prettier([]},]|$)|prettier( +[-.*$]|@))"""


def is_ignored(top: Path, path: Path, *, is_folder: bool = False) -> bool:
    # Git learns that a path is a folder from the disk or, if it is not there yet, from the slash.
    slash = "/" if is_folder and not path.exists() else ""
    return Git(top).ask("check-ignore", "--no-index", "--", f"./{path.relative_to(top)}{slash}") is not None


def git_exceptions(top: Path, store: Path, files: Iterable[Path]) -> dict[Path, bytes]:
    """The new contents of each .gitignore that would keep our files out. Within the store, its own one decides."""
    rules = []
    if is_ignored(top, store, is_folder=True):
        rules.append(_rule(top, store, "!/{}/"))
    for path in files:
        if is_ignored(top, path):
            rules += _rules_to_reach(top, path)
    lines_by_file: dict[Path, list[str]] = {}
    for ignore_file, line in dict.fromkeys(rules):
        lines_by_file.setdefault(ignore_file, []).append(line)
    changed = {}
    for ignore_file, lines in lines_by_file.items():
        if not ignore_file.exists() and is_ignored(top, ignore_file):
            lines.append("!/.gitignore")
        if content := edited_contents(ignore_file, top, partial(_appended, lines)):
            changed[ignore_file] = content
    return changed


def _rules_to_reach(top: Path, path: Path) -> list[tuple[Path, str]]:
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


def prettier_ignores(project: Path, top: Path) -> dict[Path, bytes]:
    """The ignore files that must change. Prettier reads only the one in the folder that it is run from."""
    if not _uses_prettier(top):
        return {}
    folders = [top, project] if (project / "package.json").exists() else [top]
    changed = {}
    for folder in folders:
        if content := edited_contents(folder / ".prettierignore", top, _with_our_patterns):
            changed[folder / ".prettierignore"] = content
    return changed


def _uses_prettier(top: Path) -> bool:
    """Whether the repository has settings for Prettier, or names it where tools are installed or run."""
    git = Git(top)
    paths = git.names("ls-files", "--cached", "--others", "--exclude-standard", "--", "*prettier*")
    if any(_PRETTIER_FILE.search(path) for path in paths):
        return True
    globs = [f":(glob)**/{name}" for name in _TOOL_FILES]
    return git.ask("grep", "--quiet", "--untracked", "--extended-regexp", _PRETTIER_AS_A_TOOL, "--", *globs) is not None


def _with_our_patterns(source: str) -> str:
    missing = "".join(f"{pattern}\n" for pattern in _PRETTIER_PATTERNS if pattern not in source.split())
    if source and missing and not source.endswith("\n"):
        source += "\n"
    return source + missing
