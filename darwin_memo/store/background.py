"""Starts one of our own commands without making the caller wait for it."""

import os
import subprocess
import sys
import time
from contextlib import suppress

from darwin_memo.base.errors import MemoError
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import replace_file


def start(store: Store, *command: str, at_most_every: float = 0) -> None:
    """What it prints goes to a log in `local/`, whose age also keeps it from being started again too soon."""
    with suppress(OSError, MemoError):
        log = store.local("logs") / f"{command[0]}.log"
        if os.path.lexists(log) and time.time() - log.lstat().st_mtime < at_most_every:
            return
        replace_file(log, b"")
        ourselves = [sys.executable, "-P", "-m", "darwin_memo", *command, "--store", str(store.root)]
        with log.open("ab") as output:
            # The shell puts it in the background, so that a long-lived server collects no zombies.
            subprocess.run(
                ["sh", "-c", '"$@" &', "sh", *ourselves],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
