"""Keeps Prettier away from what we write. A record is never changed, so it cannot follow a team's style."""

from pathlib import Path

from darwin_memo.base.user_files import edited
from darwin_memo.store.folder import NAME

_PATTERNS = (f"{NAME}/", ".github/workflows/darwin-memo-*.yml")


def prettier_ignores(project: Path, top: Path) -> dict[Path, bytes]:
    """Prettier reads only the file in the folder that it is run from."""
    places = [top, project] if (project / "package.json").exists() else [top]
    files = {place / ".prettierignore": edited(place / ".prettierignore", top, _with_ours) for place in places}
    return {path: content for path, content in files.items() if content is not None}


def _with_ours(source: str) -> str:
    missing = "".join(f"{each}\n" for each in _PATTERNS if each not in source.split())
    return f"{source.removesuffix(chr(10))}\n{missing}" if source and missing else source + missing
