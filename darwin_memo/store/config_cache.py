"""Keeps the parsed settings in `local/`, since loading the YAML library takes longer than answering a query."""

import hashlib
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import msgspec

from darwin_memo.store import config
from darwin_memo.store.config import CONFIG_LIMIT, Config


@lru_cache(maxsize=8)
def parsed_config(source: str, name: str, root: Path) -> Config:
    path, key = root / "local/config.cache", b""
    with suppress(OSError, ValueError, RecursionError):
        key = _key(source, root)
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
            if not path.parent.is_symlink() and file.read(len(key)) == key:
                return msgspec.json.decode(file.read(4 * CONFIG_LIMIT), type=Config)
    parsed = config.parse_config(source, name)
    if key and name == str(root / "config.yaml") and not path.parent.is_symlink():
        # A torn file does not parse, and is written again.
        with (
            suppress(OSError),
            open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o666), "wb") as out,
        ):
            out.write(key + msgspec.json.encode(parsed))
    return parsed


def _key(source: str, root: Path) -> bytes:
    """The defaults are in it for an upgrade, and the file's inode and time so that no clone can bring a cache along."""
    info = os.lstat(root / "config.yaml")
    return hashlib.sha256(ascii((source, Config(), info.st_ino, info.st_ctime_ns)).encode()).digest()
