"""Measured memory for coding agents. Start with `Memory.open(path)`."""

from darwin_memo.base.errors import MemoError

__version__ = "0.3.0"

TYPE_CHECKING = False  # Importing `typing` would cost each hook a fifth of its time.
if TYPE_CHECKING:
    from darwin_memo.memory import Memory

__all__ = ["MemoError", "Memory", "__version__"]


def __getattr__(name: str) -> object:
    # Loaded on demand, so that a command pays only for what it uses.
    if name == "Memory":
        from darwin_memo.memory import Memory

        return Memory
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
