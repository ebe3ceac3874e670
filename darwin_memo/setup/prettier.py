"""Keeps Prettier away from what we write. A record is never changed, so it cannot follow a team's style."""

import re
from pathlib import Path

from darwin_memo.base.git import Git
from darwin_memo.base.user_files import edited
from darwin_memo.store.folder import NAME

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
