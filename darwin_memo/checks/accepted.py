"""The changes that a branch has accepted, each with its draft."""

import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import takewhile
from statistics import median
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line
from darwin_memo.checks.commits import (
    Author,
    Commit,
    Landing,
    Line,
    PullRequests,
    ancestry,
    landings,
    log,
    merged_commits,
    named_number,
    own_line,
)
from darwin_memo.ledger.reasons import count
from darwin_memo.store.folder import Store
from darwin_memo.store.worktrees import OfflineGit
from darwin_memo.store.writes import replace_file

# JOINED pull_refs:
# The heads of `origin`'s pull requests, and their commits.
#
# They are fetched without a ref, so no command of git shows them, and its garbage collection drops them in time.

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


# JOINED accepted:
# The changes that a branch has accepted, each with its draft.

DRAFT_SECONDS = 30 * 60
_EARLIER_COMMITS = 500
_RELEASE = re.compile(
    r"(\w+(\(.*\))?: )?((release|bump|prepare)[ds]?:? (\S+ ){0,3}|version )?v?\d+\.\d+\S*($|[,;:] | \(| \[| release)",
    re.IGNORECASE,
)
_REVERT = re.compile(r'Revert "(?!Revert ")|revert(\(.*\))?: ')


class Span(NamedTuple):
    """What `head` adds to `base`."""

    base: str
    head: str


class AcceptedChange(NamedTuple):
    """A pull request, however it was merged, or a direct push.

    It landed on the branch as `span`, at the time `at`, in seconds. Without a `draft`, it was accepted as first pushed,
    unless `is_draft_unseen`. `commits` are its own, oldest first and with its merges: those of the pull request where
    they are here, and else those that landed. Those after `draft.head` are its corrections.
    """

    span: Span
    at: int
    subject: str
    pull_request: int | None = None
    draft: Span | None = None
    author: Author = Author("", "")
    commits: tuple[Commit, ...] = ()
    is_draft_unseen: bool = False

    @property
    def name(self) -> str:
        return f"#{self.pull_request}" if self.pull_request else self.span.head[:8]

    @property
    def day(self) -> str:
        return time.strftime("%Y-%m-%d", time.gmtime(self.at))

    @property
    def is_routine(self) -> bool:
        """Whether it is a bot's, a release or a revert. Nobody holds those to the rules, so they judge no lesson."""
        subjects = [self.subject]
        if self.subject.startswith("Merge "):
            subjects += [commit.subject for commit in self.commits if not commit.is_merge][-1:]
        return self.author.is_bot or any(_RELEASE.match(subject) or _REVERT.match(subject) for subject in subjects)


def accepted_changes(
    store: Store,
    tip: str,
    *,
    after: str | None = None,
    since: int | None = None,
    until: int | None = None,
    last: int | None = None,
    fetch: bool = True,
) -> list[AcceptedChange]:
    """Those that lead to `tip` and not to the commit `after`, oldest first. `last` keeps only so many of the newest.

    Without `fetch` it never asks `origin`, and sees only the drafts that are here. The store need not exist.
    """
    tip = store.git.resolve(tip)
    revisions = [tip, f"^{after}"] if after else [tip]
    local = store.offline("Changes whose files are not here were left out.")
    most = None if last is None else last + 1
    while True:  # A rebased pull request is several commits, so `last` changes may take more than `last` commits.
        line = own_line(local, revisions, since, until, most)
        changes = _changes(store, local.git, tip, line, fetch)
        if last is None or most is None or len(changes) > last or len(line.commits) + len(line.pulls) < most:
            break
        most += max(most // 2, 20)
    if last is not None:
        changes = changes[max(0, len(changes) - last) :]
    if store.git.is_shallow() and not all(commit.parents for commit in line.commits):
        store.tell("This clone is shallow, so earlier changes were not seen. To see them, run: git fetch --unshallow")
    if fetch and (unseen := sum(change.is_draft_unseen for change in changes)):
        store.tell(f"The drafts of {count(unseen, 'pull request')} were not seen, since their commits are not here.")
    return changes


def _changes(store: Store, git: Git, tip: str, line: Line, fetch: bool) -> list[AcceptedChange]:
    commits = [commit for commit in line.commits if commit.parents]
    if not commits:
        return []
    pulls = _pull_requests(store, git, tip, commits, fetch)
    earlier = log(git, commits[0].parents[:1], "--first-parent", f"--max-count={_EARLIER_COMMITS}")
    unclaimed = dict(pulls.unmerged) | merged_commits(git, line)
    changes = []
    for landing in landings(commits, pulls, earlier):
        own = ancestry(landing.head, unclaimed) if landing.head else []
        for commit in own:  # A branch that is stacked on this one has them too.
            del unclaimed[commit.id]
        changes.append(_change(git, landing, own))
    return changes


def _pull_requests(store: Store, git: Git, tip: str, line: Sequence[Commit], fetch: bool) -> PullRequests:
    """A merge has its branch with it, so only the other commits make it ask `origin`."""
    plain = [commit for commit in line if not commit.is_merge]
    refs = PullRefs(store, tip, fetch=fetch and bool(plain))
    if not (refs.heads and plain):
        return PullRequests(refs.heads, {}, {})
    named = {number for commit in plain if (number := named_number(commit))}
    nameless = [commit.committed_at for commit in plain if named_number(commit) not in refs.heads]
    here = refs.obtain(named, since=min(nameless, default=None))
    unmerged = log(git, [*here.values(), f"^{tip}"]) if here else []
    return PullRequests(refs.heads, here, {commit.id: commit for commit in unmerged})


def _change(git: Git, landing: Landing, own: list[Commit]) -> AcceptedChange:
    first, last = landing.landed[0], landing.landed[-1]
    span = Span(first.parents[0], last.id)
    if not all(commit.parents for commit in own):  # Where a shallow clone ends, a branch's start cannot be told.
        own = []
    is_unseen = not own and (last.is_merge or bool(landing.pull_request and named_number(last) == landing.pull_request))
    commits = own or landing.landed
    return AcceptedChange(
        span=span,
        at=last.committed_at,
        subject=first.subject,
        pull_request=landing.pull_request,
        draft=_draft(git, commits, span),
        author=commits[0].author if last.is_merge else first.author,
        commits=tuple(commits),
        is_draft_unseen=is_unseen,
    )


def _draft(git: Git, commits: Sequence[Commit], accepted: Span) -> Span | None:
    """The commits of the first half hour, if others were written later. A merge of the target adds nothing to it."""
    written = [commit for commit in commits if not commit.is_merge]
    early = list(takewhile(lambda commit: commit.at <= written[0].at + DRAFT_SECONDS, written))
    if len(early) == len(written):
        return None
    head = early[-1].id
    drafted = ancestry(head, {commit.id: commit for commit in commits})
    if any(commit.is_merge for commit in drafted):
        base = git.merge_base(accepted.base, head)
        return Span(base, head) if base else None
    return Span(drafted[0].parents[0], head)
