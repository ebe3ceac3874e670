"""Measured memory for coding agents. Start with `Memory.open(path)`."""

from typing import TYPE_CHECKING

from darwin_memo.base.errors import MemoError
from darwin_memo.base.version import __version__

if TYPE_CHECKING:
    from darwin_memo.memory import Memory

__all__ = ["MemoError", "Memory", "__version__"]


def __getattr__(name: str) -> object:
    # Loaded on demand, so that a command pays only for what it uses.
    if name == "Memory":
        from darwin_memo.memory import Memory

        return Memory
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
