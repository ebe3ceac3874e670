"""Lessons in the weights of a local model. PyTorch is imported only once a model is needed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from darwin_memo.base.errors import MemoError, Notify, needs_extra

# JOINED extra:
# An adapter needs libraries that only its extra installs, and that take seconds to import.

if TYPE_CHECKING:
    from darwin_memo.optional.adapter.model import Model


def require_extra() -> None:
    if not all(map(find_spec, ("torch", "transformers", "peft"))):
        raise MemoError(needs_extra("An adapter", "adapter"))


@contextmanager
def loaded(name: str, revision: str | None, progress: Notify) -> Iterator["Model"]:
    """The base model. Memory that runs out while it is in use becomes a clear error."""
    progress(f"Loading {name}")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from darwin_memo.optional.adapter.model import Model, too_little

    try:
        yield Model(name, revision)
    except (MemoryError, RuntimeError) as error:
        if problem := too_little(error):
            raise problem from None
        raise
