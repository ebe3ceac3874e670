"""The one lock that every read and write of a store holds."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from darwin_memo.base.errors import MemoError
from darwin_memo.store.writes import refuse_link


@contextmanager
def locked(path: Path, seconds: float) -> Iterator[None]:
    """Wait for the lock. The kernel frees it when its holder dies, so it is never stale."""
    try:
        import fcntl
    except ImportError:
        raise MemoError("darwin-memo needs POSIX file locks. On Windows, run it under WSL.") from None

    refuse_link(path)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        started = time.monotonic()
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if (waited := time.monotonic() - started) >= seconds:
                    raise MemoError(
                        f"Another darwin-memo process has held {path} for {seconds:g} seconds. "
                        "Retry when it has finished, or raise lock_timeout in config.yaml."
                    ) from None
                time.sleep(0.003 if waited < 5 else 0.02)
            except OSError as error:
                raise MemoError(f"The file system cannot lock {path} ({error.strerror}); use a local disk.") from None
        yield
    finally:
        os.close(descriptor)
