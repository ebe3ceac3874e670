"""The heads of `origin`'s pull requests, and their commits.

They are fetched without a ref, so no command of git shows them, and its garbage collection drops them in time.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from statistics import median

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line
from darwin_memo.ledger.reasons import count
from darwin_memo.store.folder import Store
from darwin_memo.store.offline import OfflineGit
from darwin_memo.store.writes import replace_file

_HEAD = re.compile(r"^([0-9a-f]{40,64})\t(refs/(?:pull|merge-requests)/([0-9]{1,9})/head)$", re.MULTILINE)
_WITHOUT_TRACE = (
    "--quiet", "--no-tags", "--no-write-fetch-head", "--refmap=", "--no-prune", "--no-recurse-submodules",
    "--no-auto-gc", "--no-filter",
)  # fmt: skip
# A pull request that was open for longer is found only by a number in its subject.
_USUALLY_OPEN_SECONDS = 30 * 86400
_BATCHES = (100, 200, 300, 400, 500, 700, 900)


class PullRefs:
    """`heads` maps numbers to commits. The list is kept in git's folder, and is asked for again once `tip` moves on."""

    def __init__(self, store: Store, tip: str, *, fetch: bool) -> None:
        self._store, self._tip, self._may_ask = store, tip, fetch
        self._local = OfflineGit(store.git, lambda notice: None, "")
        self._file = store.git.common_dir / "darwin-memo" / "pull-requests"
        self._is_fresh = False
        self.heads: dict[int, str] = {}
        self._refs: dict[int, str] = {}
        self._times: dict[str, int] = {}
        listed_at = ""
        with suppress(OSError):
            listed_at, _, listing = self._file.read_text(errors="replace").partition("\n")
            self._take(listing)
        if fetch and not (listed_at.isalnum() and self._local.is_ancestor(tip, listed_at)):
            self._list()

    def obtain(self, named: Collection[int], since: int | None) -> dict[int, str]:
        """The heads that are here after fetching those `named`, and those that may have been merged `since` then."""
        wanted = set(named)
        if since is None:
            return self._obtain(wanted)
        older = sorted(self.heads, reverse=True)
        here: dict[int, str] = {}
        for size in _BATCHES:
            batch, older = older[:size], older[size:]
            here |= self._obtain(wanted.union(batch).difference(here))
            times = [self._times[here[number]] for number in batch[-_BATCHES[0] :] if number in here]
            if not times or median(times) < since - _USUALLY_OPEN_SECONDS:
                break
        return here

    def _obtain(self, numbers: Collection[int]) -> dict[int, str]:
        here = self._present(numbers)
        if self._may_ask and any(number in self.heads and number not in here for number in numbers):
            if not self._is_fresh:
                self._list()
            self._fetch([number for number in numbers if number in self.heads and number not in here])
            here = self._present(numbers)
        return here

    def _present(self, numbers: Collection[int]) -> dict[int, str]:
        heads = {number: self.heads[number] for number in numbers if number in self.heads}
        options = ("--no-walk", "--ignore-missing", "--missing=allow-any", "--timestamp", "--stdin")
        for row in self._local.run("rev-list", *options, feed="\n".join(heads.values()).encode()).splitlines():
            seconds, head = row.split()
            self._times[head] = int(seconds)
        return {number: head for number, head in heads.items() if head in self._times}

    def _take(self, listing: str) -> None:
        found = _HEAD.findall(listing)
        self.heads = {int(number): head for head, _, number in found}
        self._refs = {int(number): ref for _, ref, number in found}

    def _list(self) -> None:
        self._is_fresh = True
        if self._store.git.ask("config", "--get", "remote.origin.url") is None:
            self._may_ask = False
            return
        listing = self._ask("ls-remote", "origin", "refs/pull/*/head", "refs/merge-requests/*/head")
        if listing is not None:
            self._take(listing)
            with suppress(OSError, MemoError):
                replace_file(self._file, f"{self._tip}\n{listing}".encode(errors="replace"), parents=True)

    def _fetch(self, numbers: list[int]) -> None:
        # In a shallow clone, one old branch would bring the whole history with it.
        if numbers and self._may_ask and not self._store.git.is_shallow():
            self._store.notify(f"Fetching {count(len(numbers), 'pull request')} from origin, to see their drafts.")
            refs = "\n".join(self._refs[number] for number in numbers)
            self._ask("fetch", *_WITHOUT_TRACE, "--stdin", "origin", feed=refs.encode())

    def _ask(self, *args: str, feed: bytes = b"") -> str | None:
        try:
            return self._store.git.run(*args, feed=feed)
        except MemoError as error:
            self._may_ask = False
            self._store.tell(f"Pull requests could not be fetched from origin. {one_line(mask(str(error)), 300)}")
            return None
