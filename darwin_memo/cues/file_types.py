"""Tells code from prose, settings and generated files, by a file's name."""

import os
import re

_PROSE = (".md", ".mdx", ".mdc", ".rst", ".txt", ".adoc", "")
_DATA = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".xml", ".html", ".css", ".csv", ".svg", ".po")
_ASSETS = (".png", ".jpg", ".gif", ".ambr", ".snap")
_LOCK = re.compile(r"[.-]lock(\.|$)")


def ending(path: str) -> str:
    return os.path.splitext(path)[1]


def is_prose(path: str) -> bool:
    return ending(path) in _PROSE and not path.endswith(("Makefile", "Dockerfile", "justfile"))


def is_generated(path: str) -> bool:
    return ending(path) in _ASSETS or _LOCK.search(os.path.basename(path)) is not None


def is_code(path: str) -> bool:
    return ending(path) not in (*_PROSE, *_DATA) and not is_generated(path)
