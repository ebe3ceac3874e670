"""Lessons in the weights of a local model, as a LoRA adapter.

`model` and `cycle` import PyTorch, which takes seconds, so they are imported only once a model is needed.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from darwin_memo.base.errors import MemoError, Notify, needs_extra

if TYPE_CHECKING:
    from darwin_memo.optional.adapter.model import Model


def require_extra() -> None:
    if not all(find_spec(package) for package in ("torch", "transformers", "peft")):
        raise MemoError(needs_extra("An adapter", "adapter"))


@contextmanager
def loaded_model(name: str, revision: str | None, progress: Notify) -> Iterator["Model"]:
    """Load the base model. Memory that runs out while it is in use becomes a clear error."""
    progress(f"Loading {name}")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from darwin_memo.optional.adapter.model import Model, raise_if_out_of_memory

    try:
        yield Model(name, revision)
    except (MemoryError, RuntimeError) as error:
        raise_if_out_of_memory(error)
        raise
