"""Give an agent client the server and the hooks, in the project's own settings, and take them out again."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from darwin_memo.agents import clients, settings
from darwin_memo.agents.clients.protocol import PROGRAM, Client
from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.base.user_files import edited
from darwin_memo.store.folder import Store
from darwin_memo.store.shelf import Shelf
from darwin_memo.store.writes import replace_file

CLIENTS = tuple(clients.CLIENTS)
_LIMIT = 8 << 20


class Connected(Struct, frozen=True, kw_only=True):
    """`files` were changed, and `unchanged` ones needed no change. `steps` are what is left for a person to do."""

    client: str
    files: list[str]
    unchanged: list[str]
    dry_run: bool
    steps: list[str] = []


class Presence(Struct, frozen=True):
    """What a client's settings have of ours: the server's entry, and the names of the hooks."""

    server: dict[str, object] | None
    hooks: list[str]


class _Original(Struct, frozen=True):
    """A file that taking out our entries would not give back byte for byte, such as `{}` or one all on one line."""

    contents: bytes


def connect(store: Store, client: str, *, hooks: bool = True, dry_run: bool = False) -> Connected:
    chosen = _chosen(client)
    if store.project == Path.home().resolve():
        raise MemoError("This project is your home folder, where these files would apply to every project.")
    changes = settings.additions(chosen, hooks=hooks)
    planned = {name: edited(store.project / name, store.git.top, change) for name, change in changes.items()}
    changed = {name: content for name, content in planned.items() if content is not None}
    for name, content in () if dry_run else changed.items():
        _write(store, chosen, name, content)
    if not shutil.which(PROGRAM):
        store.tell(f"{PROGRAM} is not on your PATH, so the client will not find it. Install it with pipx or uv tool.")
    steps = [*chosen.server_steps, *(chosen.hook_steps if hooks else ())]
    steps += map(" ".join, obstacles(store, chosen, list(planned)))
    unchanged = sorted(planned.keys() - changed)
    return Connected(client=client, files=list(changed), unchanged=unchanged, dry_run=dry_run, steps=steps)


def disconnect(store: Store, client: str, *, dry_run: bool = False) -> Connected:
    chosen = _chosen(client)
    planned = {name: _disconnected(store, chosen, name) for name in settings.removals(chosen)}
    changed = [name for name, content in planned.items() if content != _contents(store.project / name)]
    steps = [
        f"{name} has an entry for {PROGRAM} that someone wrote or changed by hand. It stays."
        for name, content in planned.items()
        if content and _has_ours(chosen, name, text.decode(content))
    ]
    for name in () if dry_run else changed:
        key = _key(name, _contents(store.project / name) or b"")
        _put(store, store.project / name, planned[name])
        _originals(store).delete(key)
    unchanged = sorted(planned.keys() - changed)
    return Connected(client=client, files=changed, unchanged=unchanged, dry_run=dry_run, steps=steps)


def presence(store: Store, client: Client) -> Presence:
    def read(name: str) -> str:
        return text.read_text(store.project / name, _LIMIT) if (store.project / name).is_file() else ""

    name = client.server_file
    try:
        entry = settings.server_entry(client, read(name))
        name = client.hooks_file
        return Presence(entry if isinstance(entry, dict) else None, settings.hooks_in(client, read(name)))
    except (ValueError, RecursionError) as error:
        raise MemoError(f"{name} cannot be read: {str(error).rstrip('.')}.") from None


def obstacles(store: Store, client: Client, files: list[str]) -> list[tuple[str, str]]:
    """What keeps the settings in these files from the team, or from taking effect, each with its remedy."""
    found = [
        (f"Git ignores {name}, so your team will not get it.", f"Run `git add --force {name}`.")
        for name in files
        if store.git.ask("check-ignore", "--", str((store.project / name).resolve()))
    ]
    for name, keys, value in client.off_switches if client.hooks_file in files else ():
        with suppress(MemoError, ValueError, RecursionError):
            if settings.setting(name, text.read_text(store.project / name, _LIMIT), keys) is value:
                found.append((f"{name} switches the hooks off.", f"Take out {'.'.join(keys)}."))
    return found


def is_outdated(store: Store, client: Client) -> bool:
    return any(
        edited(store.project / name, store.git.top, change) for name, change in settings.additions(client).items()
    )


def renewed_settings(store: Store) -> dict[Path, bytes]:
    """The new contents of connected clients' files, where this release would add to them.

    A client that was connected without hooks gets none.
    """
    renewed = {}
    for client in map(clients.named, CLIENTS):
        files = [store.project / name for name in (client.server_file, client.hooks_file)]
        if any(path.is_file() and PROGRAM in text.read_text(path, _LIMIT) for path in files):
            has = presence(store, client)
            for name, change in settings.additions(client, server=bool(has.server), hooks=bool(has.hooks)).items():
                if content := edited(store.project / name, store.git.top, change):
                    renewed[store.project / name] = content
    return renewed


def _chosen(name: str) -> Client:
    if name not in CLIENTS:
        raise MemoError(f"There is no client {name!r}. Choose from: {', '.join(CLIENTS)}.")
    return clients.named(name)


def _contents(path: Path) -> bytes | None:
    return text.read_bytes(path, _LIMIT) if path.exists() else None


def _write(store: Store, client: Client, name: str, content: bytes) -> None:
    before = _contents(store.project / name)
    # One that has entries of an earlier release is no file to go back to.
    untouched = _without_ours(store, client, name) is None
    _put(store, store.project / name, content)
    _originals(store).delete(_key(name, content))
    if before is not None and untouched and _disconnected(store, client, name) != before:
        _originals(store).put(_key(name, content), _Original(before))


def _disconnected(store: Store, client: Client, name: str) -> bytes | None:
    """What the file is to hold; None if it is not to exist."""
    path = store.project / name
    now, rest = _contents(path), _without_ours(store, client, name)
    if now and (original := _originals(store).get(_key(name, now))):
        return original.contents
    if rest is None or text.decode(rest):
        return rest or now
    return (b"" if path.suffix == ".toml" else b"{}\n") if path.is_symlink() else None


def _without_ours(store: Store, client: Client, name: str) -> bytes | None:
    return edited(store.project / name, store.git.top, settings.removals(client)[name])


def _has_ours(client: Client, name: str, source: str) -> bool:
    as_server = name == client.server_file and settings.server_entry(client, source)
    return bool(as_server or (name == client.hooks_file and settings.hooks_in(client, source)))


def _originals(store: Store) -> Shelf[_Original]:
    return Shelf(store.kept, "before-connect", _Original, store.tell)


def _key(name: str, content: bytes) -> str:
    return hashlib.sha256(name.encode() + b"\0" + content).hexdigest()[:32]


def _put(store: Store, path: Path, content: bytes | None) -> None:
    """None removes the file, and the folders that held nothing else."""
    if content is not None:
        replace_file(path.resolve(), content, parents=True)
        return
    path.unlink()
    with suppress(OSError):
        for folder in path.relative_to(store.project).parents[:-1]:
            (store.project / folder).rmdir()
