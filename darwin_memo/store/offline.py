"""Reads history without the network. In a partial clone, git would fetch each missing file from origin."""

import re
import subprocess

from darwin_memo.base.errors import Notify
from darwin_memo.base.git import Git

# Older releases of git know only the second.
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
_NOT_FETCHED = re.compile(
    rb"lazy fetching disabled|from promisor remote|transport '[^']*' not allowed|unable to read \(?[0-9a-f]{40}"
)


class OfflineGit(Git):
    """Fails instead of fetching, and then gives `notice`."""

    def __init__(self, git: Git, tell: Notify, notice: str) -> None:
        super().__init__(git.folder, git.env | _NO_FETCHING)
        self._tell = tell
        self._notice = notice

    def call(self, *args: str, feed: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        done = super().call(*args, feed=feed)
        if lacked_objects(done):
            self._tell(self._notice)
        return done


def lacked_objects(done: subprocess.CompletedProcess[bytes]) -> bool:
    return bool(_NOT_FETCHED.search(done.stderr))
