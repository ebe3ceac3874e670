"""Give an agent client the server, in the project's own configuration."""

import shutil
from pathlib import Path

from msgspec import Struct

from darwin_memo.agents.settings import HOOKS_FILE, SERVER, SERVER_FILES, edits
from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.base.user_files import edited
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import replace_file

CLIENTS = tuple(SERVER_FILES)


class Connected(Struct, frozen=True, kw_only=True):
    """`files` were changed, and `unchanged` ones had our entries already."""

    client: str
    files: list[str]
    unchanged: list[str]
    dry_run: bool


def connect(store: Store, client: str, *, hooks: bool = True, dry_run: bool = False) -> Connected:
    if client not in CLIENTS:
        raise MemoError(f"There is no client {client!r}. Choose from: {', '.join(CLIENTS)}.")
    if store.project == Path.home().resolve():
        raise MemoError("This project is your home folder, where these files would apply to every project.")
    planned = {name: edited(store.project / name, store.git.top, edit) for name, edit in edits(client, hooks).items()}
    changed = {name: content for name, content in planned.items() if content is not None}
    for name, content in () if dry_run else changed.items():
        path = (store.project / name).resolve()
        path.parent.mkdir(exist_ok=True)
        replace_file(path, content)
    if not shutil.which(SERVER):
        store.tell(f"{SERVER} is not on your PATH, so the client will not find it. Install it with pipx or uv tool.")
    return Connected(client=client, files=list(changed), unchanged=sorted(planned.keys() - changed), dry_run=dry_run)


def renewed_settings(store: Store) -> dict[Path, bytes]:
    """The new contents of connected clients' files, where this release would add to them."""

    def has_ours(name: str) -> bool:
        return (store.project / name).is_file() and SERVER in text.read_text(store.project / name, 8 << 20)

    wanted = (edits(client, has_ours(HOOKS_FILE)) for client, name in SERVER_FILES.items() if has_ours(name))
    paths = {store.project / name: edit for each in wanted for name, edit in each.items()}
    return {path: content for path, edit in paths.items() if (content := edited(path, store.git.top, edit))}
