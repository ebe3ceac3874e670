"""Give an agent client the server and the hooks, in the project's own settings, and take them out again.

Files are named by their paths from the project's folder. Where a file's contents are None, it does not or is not to
exist.
"""

import hashlib
import os
import shutil
import subprocess
from contextlib import suppress
from copy import copy
from pathlib import Path

from msgspec import Struct

from darwin_memo.agents import clients, git_hooks, settings
from darwin_memo.agents.clients.protocol import MAX_SETTINGS_BYTES, PROGRAM, Client
from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir
from darwin_memo.store.writes import replace_file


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


def connect(store: Store, client_name: str, *, hooks: bool = True, dry_run: bool = False) -> Connected:
    client = client_in_project(store, client_name)
    if store.project == Path.home().resolve():
        raise MemoError("This project is your home folder, where these files would apply to every project.")
    files = list(settings.additions(client, hooks=hooks))
    changes = _plan_additions(store, client, server=True, hooks=hooks)
    steps = _steps_for_person(store, client, files, hooks=hooks)
    for name in changes.keys() - files:
        steps.append(
            f"Our hooks move from {name} to {client.hooks_file}, where {client.title} reads them. Commit both."
        )
    if not dry_run:
        for name, contents in changes.items():
            if contents is not None and name in files:
                _write_and_keep_original(store, client, name, contents)
            else:
                write_or_remove(store, _path(store, name), contents)
    changed_git_hooks = []
    if hooks:
        changed_git_hooks = set_git_hooks(store, steps, wanted=True, dry_run=dry_run)
    if trouble := program_problem():
        store.tell(" ".join(trouble))
    written = [name for name in files if name in changes]
    unchanged = sorted(set(files) - changes.keys())
    return Connected(
        client=client_name,
        files=written,
        unchanged=unchanged,
        dry_run=dry_run,
        steps=steps,
        git_hooks=changed_git_hooks,
    )


def disconnect(store: Store, client_name: str, *, dry_run: bool = False) -> Connected:
    client = client_in_project(store, client_name)
    planned, steps = _plan_removals(store, client)
    changed = [name for name, contents in planned.items() if contents != _read_bytes(store, name)]
    if not dry_run:
        for name in changed:
            key = _original_key(name, _read_bytes(store, name) or b"")
            write_or_remove(store, _path(store, name), planned[name])
            _originals(store).delete(key)
    others_have_hooks = any(has_hooks(store, other) for other in clients.CLIENTS if other != client_name)
    changed_git_hooks = []
    if changed and not others_have_hooks:
        changed_git_hooks = set_git_hooks(store, steps, wanted=False, dry_run=dry_run)
    unchanged = sorted(planned.keys() - changed)
    return Connected(
        client=client_name,
        files=changed,
        unchanged=unchanged,
        dry_run=dry_run,
        steps=steps,
        git_hooks=changed_git_hooks,
    )


def client_in_project(store: Store, name: str) -> Client:
    """The client, with its files named from the project's folder, which may lie below the top of the repository."""
    if name not in clients.CLIENTS:
        raise MemoError(f"There is no client {name!r}. Choose from: {', '.join(clients.CLIENTS)}.")
    client = copy(clients.load_client(name))
    if client.hooks_at_top:
        client.hooks_file = os.path.relpath(store.git.top / client.hooks_file, store.project)
        off_switches = []
        for file, keys, value in client.off_switches:
            off_switches.append((os.path.relpath(store.git.top / file, store.project), keys, value))
        client.off_switches = tuple(off_switches)
    return client


def has_hooks(store: Store, name: str) -> bool:
    client = client_in_project(store, name)
    if PROGRAM not in _read_text(store, _current_hooks_file(store, client)):
        return False
    return bool(presence(store, client).hooks)


def presence(store: Store, client: Client) -> Presence:
    """What the client's settings have of ours. Raises MemoError, naming the file, if one cannot be read."""
    name = client.server_file
    try:
        entry = settings.server_entry(client, _read_text(store, name))
        name = _current_hooks_file(store, client)
        hooks = settings.hook_names(client, _read_text(store, name))
    except (ValueError, RecursionError) as error:
        raise MemoError(f"{name} cannot be read: {str(error).rstrip('.')}.") from None
    server = entry if isinstance(entry, dict) else None
    return Presence(server, hooks)


def shared_server(store: Store, client: Client) -> dict[str, object] | None:
    """Our server entry in the file of another client, if this one reads that too."""
    name = client.shared_server_file
    if name:
        with suppress(MemoError, ValueError, RecursionError):
            entry = settings.read_setting(name, _read_text(store, name), ("mcpServers", PROGRAM))
            if isinstance(entry, dict):
                return entry
    return None


def set_git_hooks(store: Store, steps: list[str], *, wanted: bool, dry_run: bool) -> list[str]:
    """Install or remove git's hooks, and return those that change. A failure is added to the `steps` for a person."""
    try:
        if wanted and dry_run:
            changed = git_hooks.needing_install(store)
        elif wanted:
            changed = git_hooks.install(store)
        elif dry_run:
            changed = git_hooks.scripts_with_block(store)
        else:
            changed = git_hooks.uninstall(store)
    except MemoError as error:
        steps.append(str(error))
        return []
    return [os.path.relpath(path, store.project) for path in changed]


def program_problem() -> tuple[str, str] | None:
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


def blocked_renewals(store: Store, client: Client) -> list[tuple[str, str]]:
    """The changes of this release that edits by hand keep out of the client's hooks, each with its remedy."""
    return settings.hand_edit_problems(client, _read_text(store, _current_hooks_file(store, client)))


def obstacles(store: Store, client: Client, files: list[str]) -> list[tuple[str, str]]:
    """What keeps the settings in these files from the team, or from taking effect, each with its remedy."""
    problems = []
    for name in files:
        if store.git.ask("check-ignore", "--", str((store.project / name).resolve())):
            problems.append((f"Git ignores {name}, so your team will not get it.", f"Run `git add --force {name}`."))
    if client.hooks_file in files:
        for name, keys, value in client.off_switches:
            with suppress(MemoError, ValueError, RecursionError):
                if settings.read_setting(name, _read_text(store, name), keys) is value:
                    problems.append((f"{name} switches the hooks off.", f"Take out {'.'.join(keys)}."))
    return problems


def renewals(store: Store, client: Client) -> dict[Path, bytes | None]:
    """The new contents of the client's files, where this release would change them.

    A client that was connected without hooks gets none.
    """
    names = (client.server_file, _current_hooks_file(store, client))
    if not any(PROGRAM in _read_text(store, name) for name in names):
        return {}
    present = presence(store, client)
    changes = _plan_additions(store, client, server=bool(present.server), hooks=bool(present.hooks))
    return {_path(store, name): contents for name, contents in changes.items()}


def renewed_settings(store: Store) -> tuple[dict[Path, bytes | None], list[str]]:
    """The `renewals` of every connected client, and what is left for a person to do."""
    files: dict[Path, bytes | None] = {}
    notes = []
    for name in clients.CLIENTS:
        client = client_in_project(store, name)
        files |= renewals(store, client)
        if PROGRAM in _read_text(store, _current_hooks_file(store, client)):
            for problem, remedy in blocked_renewals(store, client):
                notes.append(f"{problem} {remedy}")
        if client.renewal_step and _path(store, client.hooks_file) in files:
            notes.append(client.renewal_step)
    return files, notes


def write_or_remove(store: Store, path: Path, contents: bytes | None) -> None:
    """Write the file or, for None, remove it and the folders that held nothing else."""
    if contents is not None:
        replace_file(path.resolve(), contents, parents=True)
        return
    path.unlink()
    with suppress(OSError):
        for folder in path.relative_to(store.git.top).parents[:-1]:
            (store.git.top / folder).rmdir()


def _plan_additions(store: Store, client: Client, *, server: bool, hooks: bool) -> dict[str, bytes | None]:
    """The files that have to change to connect the client, with their new contents."""
    changes: dict[str, bytes | None] = {}
    for name, change in settings.additions(client, server=server, hooks=hooks).items():
        current_name = _current_hooks_file(store, client) if name == client.hooks_file else name
        contents = text.edited_contents(_path(store, current_name), store.git.top, change)
        if current_name != name:  # A misplaced hooks file moves.
            changes[name] = contents or _read_bytes(store, current_name)
            changes[current_name] = None
        elif contents is not None:
            changes[name] = contents
    if not hooks:
        return changes
    # A misplaced file that exists beside the right one only loses our hooks.
    misplaced = _misplaced_hooks_file(store, client)
    if misplaced and misplaced not in changes:
        contents = _disconnected_contents(store, clients.load_client(client.name), misplaced)
        if contents != _read_bytes(store, misplaced):
            changes[misplaced] = contents
    return changes


def _steps_for_person(store: Store, client: Client, files: list[str], *, hooks: bool) -> list[str]:
    steps = list(client.server_steps)
    problems = obstacles(store, client, files)
    if hooks:
        steps += client.hook_steps
        problems += blocked_renewals(store, client)
    for problem, remedy in problems:
        steps.append(f"{problem} {remedy}")
    return steps


def _write_and_keep_original(store: Store, client: Client, name: str, contents: bytes) -> None:
    """Write a settings file, and keep its old contents if `disconnect` could not get them back otherwise."""
    before = _read_bytes(store, name)
    had_our_entries = _without_our_entries(store, client, name) is not None
    write_or_remove(store, _path(store, name), contents)
    key = _original_key(name, contents)
    _originals(store).delete(key)
    # One that has entries of an earlier release is no file to go back to.
    if before is not None and not had_our_entries and _disconnected_contents(store, client, name) != before:
        _originals(store).put(key, _Original(before))


def _plan_removals(store: Store, client: Client) -> tuple[dict[str, bytes | None], list[str]]:
    """What each of the client's files is to hold once it is disconnected, and notes on what stays."""
    # Each file, with the version of the client that calls it by this name.
    owners = dict.fromkeys(settings.removals(client), client)
    notes = []
    if client.hooks_at_top:
        other_projects = _server_files_of_other_projects(store, client)
        if other_projects:
            del owners[client.hooks_file]
            notes.append(f"{client.hooks_file} stays, since {other_projects[0]} still connects another project.")
    if misplaced := _misplaced_hooks_file(store, client):
        owners[misplaced] = clients.load_client(client.name)
    planned = {name: _disconnected_contents(store, owner, name) for name, owner in owners.items()}
    for name, contents in planned.items():
        if contents and _has_our_entry(owners[name], name, text.decode(contents)):
            notes.append(f"{name} has an entry for {PROGRAM} that someone wrote or changed by hand. It stays.")
    return planned, notes


def _server_files_of_other_projects(store: Store, client: Client) -> list[str]:
    """The server files of the repository's other projects that are connected to this client."""
    pattern = f":(top,glob)**/{client.server_file}"
    names = store.git.ask_names("grep", "--untracked", "--no-full-name", "-lF", PROGRAM, "--", pattern)
    return [name for name in names if name != client.server_file]


def _disconnected_contents(store: Store, client: Client, name: str) -> bytes | None:
    """What the file is to hold without our entries."""
    current = _read_bytes(store, name)
    rest = _without_our_entries(store, client, name)
    if current:
        original = _originals(store).get(_original_key(name, current))
        if original:
            return original.contents
    if rest is None:
        return current
    if text.decode(rest):
        return rest
    # Nothing is left, so the file goes. A link stays, and its target becomes an empty settings file.
    path = _path(store, name)
    if not path.is_symlink():
        return None
    return b"" if path.suffix == ".toml" else b"{}\n"


def _without_our_entries(store: Store, client: Client, name: str) -> bytes | None:
    """The file's contents after taking out our entries. Here None means that it has none to take out."""
    return text.edited_contents(_path(store, name), store.git.top, settings.removals(client)[name])


def _has_our_entry(client: Client, name: str, source: str) -> bool:
    if name == client.server_file and settings.server_entry(client, source):
        return True
    return name == client.hooks_file and bool(settings.hook_names(client, source))


def _current_hooks_file(store: Store, client: Client) -> str:
    """The file that holds the client's hooks now, which may be a misplaced one."""
    if _path(store, client.hooks_file).exists():
        return client.hooks_file
    return _misplaced_hooks_file(store, client) or client.hooks_file


def _misplaced_hooks_file(store: Store, client: Client) -> str | None:
    """The hooks file that release 0.2.0 wrote into a project below the top, where the client does not read it."""
    name = clients.load_client(client.name).hooks_file
    if name != client.hooks_file and _path(store, name).is_file():
        return name
    return None


def _originals(store: Store) -> JsonDir[_Original]:
    return JsonDir(store.shared_folder, "before-connect", _Original, store.tell)


def _original_key(name: str, connected_contents: bytes) -> str:
    """The key includes what `connect` wrote, so that no original is restored over later edits."""
    return hashlib.sha256(name.encode() + b"\0" + connected_contents).hexdigest()[:32]


def _path(store: Store, name: str) -> Path:
    return Path(os.path.normpath(store.project / name))


def _read_text(store: Store, name: str) -> str:
    path = _path(store, name)
    return text.read_text(path, MAX_SETTINGS_BYTES) if path.is_file() else ""


def _read_bytes(store: Store, name: str) -> bytes | None:
    path = _path(store, name)
    return text.read_bytes(path, MAX_SETTINGS_BYTES) if path.exists() else None
