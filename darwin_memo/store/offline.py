"""Reads history without the network. In a partial clone, git would fetch each missing file from origin."""

import re
import subprocess

from darwin_memo.base.errors import Notify
from darwin_memo.base.git import Git

# Older releases of git know only the second.
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
_NOT_FETCHED = re.compile(rb"lazy fetching disabled|from promisor remote|transport '[^']*' not allowed")
_LOST = re.compile(rb"unable to read \(?[0-9a-f]{40}")


class OfflineGit(Git):
    """Fails instead of fetching, and then says what stays `unread`."""

    def __init__(self, git: Git, tell: Notify, unread: str) -> None:
        super().__init__(git.folder, git.env | _NO_FETCHING)
        self._tell = tell
        self._unread = unread

    def call(self, *args: str, feed: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        done = super().call(*args, feed=feed)
        if _NOT_FETCHED.search(done.stderr):
            self._tell(f"This is a partial clone, and nothing was fetched. {self._unread}")
        elif _LOST.search(done.stderr):
            self._tell(f"Git could not read some past files. {self._unread}")
        return done


def lacked_objects(done: subprocess.CompletedProcess[bytes]) -> bool:
    return bool(_NOT_FETCHED.search(done.stderr) or _LOST.search(done.stderr))
