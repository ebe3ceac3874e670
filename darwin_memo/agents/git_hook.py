"""Installs our lines in git's hooks, beside whatever is there, and takes them out again."""

import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from darwin_memo.agents.clients.protocol import PROGRAM, Client
from darwin_memo.base.errors import MemoError
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import replace_file

HOOKS = ("pre-commit", "post-commit")
_BLOCK = re.compile(rb"# darwin-memo begin\n.*?# darwin-memo end\n", re.DOTALL)
_SHELL = re.compile(rb"#!.*\b(ba|da|z|k)?sh\b.*\n")
_SHEBANG = b"#!/bin/sh\n"
# Left in a clone once the hooks were installed or removed there, so that a removal lasts.
_DECIDED = "git-hooks-decided"


def hooks_folder(store: Store) -> Path:
    git = store.git
    folder = (git.folder / git.run("rev-parse", "--git-path", "hooks")).resolve()
    if not (folder.is_relative_to(git.common_dir) or folder.is_relative_to(git.top)):
        raise MemoError(
            f"core.hooksPath is {folder}, outside this repository, so it is left alone. Add `darwin-memo hook "
            "pre-commit` to the pre-commit hook there, and `darwin-memo hook post-commit` to the post-commit hook."
        )
    # Husky generates the folder `_`, and runs the scripts beside it.
    return folder.parent if folder.parts[-2:] == (".husky", "_") else folder


def lacking(store: Store) -> list[Path]:
    """The hooks that do not have our lines as this installation writes them."""
    paths = [hooks_folder(store) / name for name in HOOKS]
    return [path for path in paths if not (path.is_file() and runs(path) and _block(store, path) in path.read_bytes())]


def holding_ours(store: Store) -> list[Path]:
    paths = [hooks_folder(store) / name for name in HOOKS]
    return [path for path in paths if path.is_file() and _without_ours(store, path) != path.read_bytes()]


def install(store: Store) -> list[Path]:
    """Returns the hooks that were changed."""
    changed = lacking(store)
    for path in changed:
        _add_to(store, path)
    _note_decision(store)
    return changed


def install_for_teammate(store: Store, client: Client) -> None:
    """Git does not clone hooks, so a clone of a connected project gets them with its first conversation."""
    settings = store.project / client.hooks_file
    if (store.kept / _DECIDED).exists() or not (settings.is_file() and PROGRAM.encode() in settings.read_bytes()):
        return
    with suppress(MemoError, OSError):
        if hooks_folder(store).is_relative_to(store.git.common_dir):
            install(store)


def uninstall(store: Store) -> list[Path]:
    """Returns the hooks that were changed."""
    changed = holding_ours(store)
    for path in changed:
        rest = _without_ours(store, path)
        if rest not in (_SHEBANG, _SHEBANG + _chain(path)):
            replace_file(path, rest)
        elif _set_aside(path).exists():
            _set_aside(path).replace(path)
        else:
            path.unlink()
    _note_decision(store)
    return changed


def _add_to(store: Store, path: Path) -> None:
    """A shell script gets our lines first, since it may end in `exec`. Any other hook is renamed and run after them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    existing = _without_ours(store, path) if path.exists() else _SHEBANG
    is_foreign = not _SHELL.match(existing) and (existing.startswith(b"#!") or b"\0" in existing)
    is_dormant = path.exists() and not runs(path)
    if is_foreign or is_dormant or path.is_symlink():
        if _set_aside(path).exists():
            raise MemoError(f"{_set_aside(path)} is in the way. Move it, then retry.")
        path.rename(_set_aside(path))
        existing = _SHEBANG if is_dormant else _SHEBANG + _chain(path)
    shebang = _SHELL.match(existing)
    start = shebang.end() if shebang else 0
    replace_file(path, existing[:start] + _block(store, path) + existing[start:])
    if start:
        path.chmod(path.stat().st_mode | 0o111)


def runs(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o100) or path.parent.name == ".husky"


def _set_aside(path: Path) -> Path:
    return path.with_name(f"{path.name}.before-darwin-memo")


def _chain(path: Path) -> bytes:
    return f'exec "$(dirname "$0")/{_set_aside(path).name}" "$@"\n'.encode()


def _project(store: Store) -> str:
    return str(store.project.relative_to(store.git.top))


def _without_ours(store: Store, path: Path) -> bytes:
    """The lines for another store in the same repository stay."""
    ours = f" --store {shlex.quote(_project(store))} ".encode()
    return _BLOCK.sub(lambda block: b"" if ours in block[0] else block[0], path.read_bytes())


def _block(store: Store, path: Path) -> bytes:
    """It stays silent on a branch without the store, during a rebase, and for a teammate who lacks the program."""
    # A hook that is committed must not name a path on this machine.
    is_private = path.is_relative_to(store.git.common_dir)
    program = [sys.executable, "-P", "-m", "darwin_memo"] if is_private else [PROGRAM]
    command = shlex.join([*program, "hook", path.name, "--store", _project(store)])
    settings = shlex.quote(f"{_project(store)}/{store.root.name}/config.yaml")
    condition = f'[ -f {settings} ] && [ ! -d "$(git rev-parse --git-path rebase-merge)" ]'
    return (
        f"# darwin-memo begin\n{condition} &&\n  {command} </dev/null 2>/dev/null || true\n# darwin-memo end\n".encode()
    )


def _note_decision(store: Store) -> None:
    replace_file(store.kept / _DECIDED, b"", parents=True)
