"""Finds the pytest settings of a commit, as pytest would."""

import configparser
import shlex
import tomllib
from collections.abc import Iterable
from posixpath import basename, join, normpath
from typing import Any, NamedTuple

from darwin_memo import text
from darwin_memo.git import Git, Tree

# In pytest's order of priority. The first four hold nothing else, so they count even when empty.
OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")


class Settings(NamedTuple):
    """`path` is relative to the project's root, and None where the project has no settings."""

    path: str | None = None
    content: bytes = b""
    options: dict[str, Any] = {}  # noqa: RUF012

    def words(self, name: str) -> list[str]:
        value = self.options.get(name, [])
        try:
            return shlex.split(value) if isinstance(value, str) else [str(word) for word in value]
        except (ValueError, TypeError):
            return []

    def testpaths(self) -> list[str]:
        at_root = self.path is not None and "/" not in self.path
        return [normpath(path) for path in self.words("testpaths")] if at_root else []


def find_settings(git: Git, tree: Tree, folders: Iterable[str] = ()) -> Settings:
    """The settings at the root or, failing that, in one of the test `folders`."""
    candidates = [
        path
        for folder in (".", *folders)
        for name in OWN_FILES + SHARED_FILES
        if (path := normpath(join(folder, name))) in tree
    ]
    for path, content in zip(candidates, git.read(*(tree[path].object for path in candidates)), strict=True):
        options = _options(basename(path), content or b"")
        if options is not None:
            return Settings(path, content or b"", options)
    return Settings()


def _options(name: str, content: bytes) -> dict[str, Any] | None:
    section: Any = None
    try:
        if name == "pyproject.toml":
            section = tomllib.loads(text.decode(content)).get("tool", {}).get("pytest")
            section = section and section.get("ini_options", section)
        elif name.endswith(".toml"):
            section = tomllib.loads(text.decode(content)).get("pytest")
        else:
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read_string(text.decode(content))
            section = dict(parser["tool:pytest" if name == "setup.cfg" else "pytest"])
    except (ValueError, KeyError, AttributeError, configparser.Error):
        section = None
    if isinstance(section, dict):
        return section
    return {} if name in OWN_FILES else None
