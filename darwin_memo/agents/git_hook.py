"""Installs our pre-commit hook beside whatever hook is there."""

import re
import shlex
import sys
from pathlib import Path

from darwin_memo.base.errors import MemoError
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import replace_file

_BLOCK = re.compile(rb"# darwin-memo begin\n.*?# darwin-memo end\n", re.DOTALL)
_SHELL = re.compile(rb"#!.*\b(ba|da|z|k)?sh\b.*\n")
_KEPT = "pre-commit.before-darwin-memo"
_CHAIN = f'exec "$(dirname "$0")/{_KEPT}" "$@"\n'.encode()
_SHEBANG = b"#!/bin/sh\n"


def hook_path(store: Store) -> Path:
    git = store.git
    folder = (git.folder / git.run("rev-parse", "--git-path", "hooks")).resolve()
    if not (folder.is_relative_to(git.common_dir) or folder.is_relative_to(git.top)):
        raise MemoError(
            f"core.hooksPath is {folder}, outside this repository, so it is left alone. "
            "Add `darwin-memo hook pre-commit` to the pre-commit hook there."
        )
    # Husky generates the folder `_`, and runs the scripts beside it.
    return (folder.parent if folder.parts[-2:] == (".husky", "_") else folder) / "pre-commit"


def install(store: Store) -> Path:
    """A shell script gets our lines first, since it may end in `exec`. Any other hook is renamed and run after them."""
    path = hook_path(store)
    path.parent.mkdir(parents=True, exist_ok=True)
    existing = _BLOCK.sub(b"", path.read_bytes()) if path.exists() else _SHEBANG
    shebang = _SHELL.match(existing)
    foreign = not shebang and (existing.startswith(b"#!") or b"\0" in existing)
    dormant = path.exists() and not path.stat().st_mode & 0o100 and path.parent.name != ".husky"
    if foreign or dormant or path.is_symlink():
        if path.with_name(_KEPT).exists():
            raise MemoError(f"{path.with_name(_KEPT)} is in the way. Move it, then retry.")
        path.rename(path.with_name(_KEPT))
        existing = _SHEBANG + (b"" if dormant else _CHAIN)
        shebang = _SHELL.match(existing)
    start = shebang.end() if shebang else 0
    replace_file(path, existing[:start] + _block(store, path) + existing[start:])
    path.chmod(0o755)
    return path


def _block(store: Store, path: Path) -> bytes:
    # A hook that is committed must not name a path on this machine.
    private = path.is_relative_to(store.git.common_dir)
    program = [sys.executable, "-P", "-m", "darwin_memo"] if private else ["darwin-memo"]
    command = shlex.join([*program, "hook", "pre-commit", "--store", str(store.project.relative_to(store.git.top))])
    return f"# darwin-memo begin\n{command} </dev/null || true\n# darwin-memo end\n".encode()


def uninstall(store: Store) -> Path:
    path = hook_path(store)
    if path.is_file() and _BLOCK.search(path.read_bytes()):
        rest = _BLOCK.sub(b"", path.read_bytes())
        if rest not in (_SHEBANG, _SHEBANG + _CHAIN):
            replace_file(path, rest)
        elif path.with_name(_KEPT).exists():
            path.with_name(_KEPT).replace(path)
        else:
            path.unlink()
    return path
