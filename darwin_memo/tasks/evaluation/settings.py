"""Finds the pytest settings of a commit, as pytest would."""

import configparser
import shlex
import tomllib
from posixpath import basename, dirname, join, normpath
from typing import Any, NamedTuple

from darwin_memo.base import text
from darwin_memo.tasks.evaluation.files import Files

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

    def testpaths(self, folder: str = ".") -> list[str]:
        """From the project's root, for a run that starts in `folder`. pytest heeds them only beside its settings."""
        beside = self.path is not None and normpath(dirname(self.path)) == folder
        return [normpath(join(folder, path)) for path in self.words("testpaths")] if beside else []


def find_settings(files: Files, *folders: str) -> Settings:
    """Those of the first folder that has any."""
    candidates = (normpath(join(folder, name)) for folder in folders for name in OWN_FILES + SHARED_FILES)
    for path, content in files.read(*candidates).items():
        if (options := _options(basename(path), content)) is not None:
            return Settings(path, content, options)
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
