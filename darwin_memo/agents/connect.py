"""Give an agent client the server and the hooks, in the project's own settings, and take them out again."""

import hashlib
import os
import shutil
import subprocess
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path

from msgspec import Struct

from darwin_memo.agents import clients, settings
from darwin_memo.agents import git_hooks as git_hook
from darwin_memo.agents import settings as hook_entries
from darwin_memo.agents.clients.protocol import PROGRAM, Client
from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import edited
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir
from darwin_memo.store.writes import replace_file

CLIENTS = tuple(clients.CLIENTS)
_LIMIT = 8 << 20


class Connected(Struct, frozen=True, kw_only=True):
    """`files` and `git_hooks` were changed, and `unchanged` files needed no change. `steps` are left to a person."""

    client: str
    files: list[str]
    unchanged: list[str]
    dry_run: bool
    steps: list[str] = []
    git_hooks: list[str] = []


class Presence(Struct, frozen=True):
    """What a client's settings have of ours: the server's entry, and the names of the hooks."""

    server: dict[str, object] | None
    hooks: list[str]


class _Original(Struct, frozen=True):
    """A file that taking out our entries would not give back byte for byte, such as `{}` or one all on one line."""

    contents: bytes


def connect(store: Store, client: str, *, hooks: bool = True, dry_run: bool = False) -> Connected:
    chosen = placed(store, client)
    if store.project == Path.home().resolve():
        raise MemoError("This project is your home folder, where these files would apply to every project.")
    files = list(settings.additions(chosen, hooks=hooks))
    changed = _planned(store, chosen, server=True, hooks=hooks)
    steps = [*chosen.server_steps, *(chosen.hook_steps if hooks else ())]
    steps += map(" ".join, obstacles(store, chosen, files))
    if hooks:
        steps += map(" ".join, unmerged(store, chosen))
    for name in changed.keys() - files:
        steps.append(
            f"Our hooks move from {name} to {chosen.hooks_file}, where {chosen.title} reads them. Commit both."
        )
    for name, content in () if dry_run else changed.items():
        if content is not None and name in files:
            _write(store, chosen, name, content)
        else:
            put(store, _path(store, name), content)
    git_hooks = set_git_hooks(store, steps, wanted=True, dry_run=dry_run) if hooks else []
    if trouble := program_trouble():
        store.tell(" ".join(trouble))
    written, unchanged = [name for name in files if name in changed], sorted(set(files) - changed.keys())
    return Connected(
        client=client, files=written, unchanged=unchanged, dry_run=dry_run, steps=steps, git_hooks=git_hooks
    )


def disconnect(store: Store, client: str, *, dry_run: bool = False) -> Connected:
    chosen = placed(store, client)
    owners = dict.fromkeys(settings.removals(chosen), chosen)
    steps = []
    if chosen.hooks_at_top and (others := _other_projects(store, chosen)):
        del owners[chosen.hooks_file]
        steps.append(f"{chosen.hooks_file} stays, since {others[0]} still connects another project.")
    if misplaced := _misplaced(store, chosen):
        owners[misplaced] = clients.named(client)
    planned = {name: _disconnected(store, owner, name) for name, owner in owners.items()}
    changed = [name for name, content in planned.items() if content != _contents(_path(store, name))]
    steps += [
        f"{name} has an entry for {PROGRAM} that someone wrote or changed by hand. It stays."
        for name, content in planned.items()
        if content and _has_ours(owners[name], name, text.decode(content))
    ]
    for name in () if dry_run else changed:
        key = _key(name, _contents(_path(store, name)) or b"")
        put(store, _path(store, name), planned[name])
        _originals(store).delete(key)
    unchanged = sorted(planned.keys() - changed)
    is_last = not any(has_hooks(store, other) for other in CLIENTS if other != client)
    git_hooks = set_git_hooks(store, [], wanted=False, dry_run=dry_run) if changed and is_last else []
    return Connected(
        client=client, files=changed, unchanged=unchanged, dry_run=dry_run, steps=steps, git_hooks=git_hooks
    )


def has_hooks(store: Store, name: str) -> bool:
    client = placed(store, name)
    if PROGRAM not in _source(store, _hooks_now_in(store, client)):
        return False
    return bool(presence(store, client).hooks)


def set_git_hooks(store: Store, steps: list[str], *, wanted: bool, dry_run: bool) -> list[str]:
    """Returns those that change. Where that cannot be done, it becomes one of the `steps` for a person."""
    try:
        if dry_run:
            changed = git_hook.lacking(store) if wanted else git_hook.holding_ours(store)
        else:
            changed = git_hook.install(store) if wanted else git_hook.uninstall(store)
    except MemoError as error:
        steps.append(str(error))
        return []
    return [os.path.relpath(path, store.project) for path in changed]


def placed(store: Store, name: str) -> Client:
    """The client, with its files named from the project's folder, which may lie below the top of the repository."""
    if name not in CLIENTS:
        raise MemoError(f"There is no client {name!r}. Choose from: {', '.join(CLIENTS)}.")
    client = copy(clients.named(name))
    if client.hooks_at_top:
        from_project = partial(os.path.relpath, start=store.project)
        client.hooks_file = from_project(store.git.top / client.hooks_file)
        client.off_switches = tuple(
            (from_project(store.git.top / file), keys, value) for file, keys, value in client.off_switches
        )
    return client


def presence(store: Store, client: Client) -> Presence:
    name = client.server_file
    try:
        entry = settings.server_entry(client, _source(store, name))
        name = _hooks_now_in(store, client)
        return Presence(entry if isinstance(entry, dict) else None, hook_entries.present(client, _source(store, name)))
    except (ValueError, RecursionError) as error:
        raise MemoError(f"{name} cannot be read: {str(error).rstrip('.')}.") from None


def shared_server(store: Store, client: Client) -> dict[str, object] | None:
    """Our entry in the file of another client, if this one reads that too."""
    if name := client.shared_server_file:
        with suppress(MemoError, ValueError, RecursionError):
            entry = settings.setting(name, _source(store, name), ("mcpServers", PROGRAM))
            return entry if isinstance(entry, dict) else None
    return None


def program_trouble() -> tuple[str, str] | None:
    """Why the hooks would do nothing on this machine, with the remedy. They do not say so themselves."""
    remedy = "Install this one with pipx or uv tool, as its README says."
    program = shutil.which(PROGRAM)
    if program is None:
        return f"{PROGRAM} is not on your PATH, so the client will not find it.", remedy
    try:
        # With this variable, our hook ends at once and does nothing.
        env = os.environ | {"DARWIN_MEMO_NESTED": "1"}
        subprocess.run([program, "hook", "Stop"], env=env, input=b"", capture_output=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return f"{program} cannot run the hooks: it is broken, or is the PyPI project of the same name.", remedy
    return None


def unmerged(store: Store, client: Client) -> list[tuple[str, str]]:
    """The changes of this release that edits by hand keep out of the client's hooks, each with its remedy."""
    return list(hook_entries.unmerged(client, _source(store, _hooks_now_in(store, client))))


def obstacles(store: Store, client: Client, files: list[str]) -> list[tuple[str, str]]:
    """What keeps the settings in these files from the team, or from taking effect, each with its remedy."""
    found = [
        (f"Git ignores {name}, so your team will not get it.", f"Run `git add --force {name}`.")
        for name in files
        if store.git.ask("check-ignore", "--", str((store.project / name).resolve()))
    ]
    for name, keys, value in client.off_switches if client.hooks_file in files else ():
        with suppress(MemoError, ValueError, RecursionError):
            if settings.setting(name, _source(store, name), keys) is value:
                found.append((f"{name} switches the hooks off.", f"Take out {'.'.join(keys)}."))
    return found


def renewals(store: Store, client: Client) -> dict[Path, bytes | None]:
    """The new contents of the client's files, where this release would change them. None removes a file.

    A client that was connected without hooks gets none.
    """
    names = (client.server_file, _hooks_now_in(store, client))
    if not any(PROGRAM in _source(store, name) for name in names):
        return {}
    has = presence(store, client)
    planned = _planned(store, client, server=bool(has.server), hooks=bool(has.hooks))
    return {_path(store, name): content for name, content in planned.items()}


def renewed_settings(store: Store) -> tuple[dict[Path, bytes | None], list[str]]:
    """The `renewals` of every connected client, and what is left for a person to do."""
    files: dict[Path, bytes | None] = {}
    notes: list[str] = []
    for name in CLIENTS:
        client = placed(store, name)
        files |= renewals(store, client)
        if PROGRAM in _source(store, _hooks_now_in(store, client)):
            notes += map(" ".join, unmerged(store, client))
        if client.renewal_step and _path(store, client.hooks_file) in files:
            notes.append(client.renewal_step)
    return files, notes


def put(store: Store, path: Path, content: bytes | None) -> None:
    """None removes the file, and the folders that held nothing else."""
    if content is not None:
        replace_file(path.resolve(), content, parents=True)
        return
    path.unlink()
    with suppress(OSError):
        for folder in path.relative_to(store.git.top).parents[:-1]:
            (store.git.top / folder).rmdir()


def _planned(store: Store, client: Client, *, server: bool, hooks: bool) -> dict[str, bytes | None]:
    """The files that have to change, with their new contents. None removes one."""
    planned: dict[str, bytes | None] = {}
    for name, change in settings.additions(client, server=server, hooks=hooks).items():
        origin = _hooks_now_in(store, client) if name == client.hooks_file else name
        content = edited(_path(store, origin), store.git.top, change)
        if origin != name:
            planned |= {name: content or _contents(_path(store, origin)), origin: None}
        elif content is not None:
            planned[name] = content
    if hooks and (misplaced := _misplaced(store, client)) and misplaced not in planned:
        rest = _disconnected(store, clients.named(client.name), misplaced)
        if rest != _contents(_path(store, misplaced)):
            planned[misplaced] = rest
    return planned


def _misplaced(store: Store, client: Client) -> str | None:
    """The hooks file that release 0.2.0 wrote into a project below the top, where the client does not read it."""
    name = clients.named(client.name).hooks_file
    return name if name != client.hooks_file and _path(store, name).is_file() else None


def _hooks_now_in(store: Store, client: Client) -> str:
    if _path(store, client.hooks_file).exists():
        return client.hooks_file
    return _misplaced(store, client) or client.hooks_file


def _other_projects(store: Store, client: Client) -> list[str]:
    """The server files of the repository's other projects that are connected to this client."""
    pattern = f":(top,glob)**/{client.server_file}"
    found = store.git.ask("grep", "--untracked", "--no-full-name", "-lzF", PROGRAM, "--", pattern) or ""
    return [name for name in found.split("\0") if name and name != client.server_file]


def _path(store: Store, name: str) -> Path:
    return Path(os.path.normpath(store.project / name))


def _source(store: Store, name: str) -> str:
    path = _path(store, name)
    return text.read_text(path, _LIMIT) if path.is_file() else ""


def _contents(path: Path) -> bytes | None:
    return text.read_bytes(path, _LIMIT) if path.exists() else None


def _write(store: Store, client: Client, name: str, content: bytes) -> None:
    before = _contents(_path(store, name))
    # One that has entries of an earlier release is no file to go back to.
    untouched = _without_ours(store, client, name) is None
    put(store, _path(store, name), content)
    _originals(store).delete(_key(name, content))
    if before is not None and untouched and _disconnected(store, client, name) != before:
        _originals(store).put(_key(name, content), _Original(before))


def _disconnected(store: Store, client: Client, name: str) -> bytes | None:
    """What the file is to hold; None if it is not to exist."""
    path = _path(store, name)
    now, rest = _contents(path), _without_ours(store, client, name)
    if now and (original := _originals(store).get(_key(name, now))):
        return original.contents
    if rest is None or text.decode(rest):
        return rest or now
    return (b"" if path.suffix == ".toml" else b"{}\n") if path.is_symlink() else None


def _without_ours(store: Store, client: Client, name: str) -> bytes | None:
    return edited(_path(store, name), store.git.top, settings.removals(client)[name])


def _has_ours(client: Client, name: str, source: str) -> bool:
    as_server = name == client.server_file and settings.server_entry(client, source)
    return bool(as_server or (name == client.hooks_file and hook_entries.present(client, source)))


def _originals(store: Store) -> JsonDir[_Original]:
    return JsonDir(store.kept, "before-connect", _Original, store.tell)


def _key(name: str, content: bytes) -> str:
    return hashlib.sha256(name.encode() + b"\0" + content).hexdigest()[:32]
