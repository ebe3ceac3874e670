"""Whether a model fits in memory. Asked beforehand, since Linux kills a process that takes too much, without a word."""

import re
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from darwin_memo.base.errors import MemoError

_ADVICE = "Free some, or pick a smaller model. The last adapter is as it was."
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
# Activations, gradients and the optimizer come on top of the weights.
_HEADROOM = 1.25


def require_room(name: str, weights: int, device: torch.device) -> None:
    needed, free = weights * _HEADROOM, _free(device)
    if needed > free:
        raise MemoError(
            f"The model {name} needs at least {needed / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB are free ({device.type}). {_ADVICE}"
        )


def too_little(error: BaseException) -> MemoError | None:
    """On a CPU, PyTorch says so with a plain RuntimeError."""
    if isinstance(error, MemoryError) or re.search(r"out of memory|allocate memory|bad_alloc", str(error)):
        return MemoError(f"The model ran out of memory. {_ADVICE}")
    return None


def _free(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.mem_get_info(device)[0])
    free: int = psutil.virtual_memory().available
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            free = min(free, int(limit.read_text()) - psutil.Process().memory_info().rss)
    return free
