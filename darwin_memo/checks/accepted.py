"""Lists the changes that a branch has accepted, each with its draft. For the drafts, it fetches the pull requests."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, utc_day
from darwin_memo.checks.commits import (
    Author,
    Commit,
    Landing,
    Mainline,
    PullRequests,
    ancestry,
    group_landings,
    merged_commits,
    named_pull_request,
    read_log,
    read_mainline,
)
from darwin_memo.ledger.wording import count
from darwin_memo.store.folder import Store
from darwin_memo.store.worktrees import OfflineGit
from darwin_memo.store.writes import replace_file

DRAFT_SECONDS = 30 * 60
# So many commits before the first change are read, to see which pull requests had landed already.
_MAX_EARLIER_COMMITS = 500
_RELEASE = re.compile(
    r"(\w+(\(.*\))?: )?((release|bump|prepare)[ds]?:? (\S+ ){0,3}|version )?v?\d+\.\d+\S*($|[,;:] | \(| \[| release)",
    re.IGNORECASE,
)
_REVERT = re.compile(r'Revert "(?!Revert ")|revert(\(.*\))?: ')
_PULL_REF = re.compile(r"^([0-9a-f]{40,64})\t(refs/(?:pull|merge-requests)/([0-9]{1,9})/head)$", re.MULTILINE)
_FETCH_WITHOUT_TRACE = (
    "--quiet", "--no-tags", "--no-write-fetch-head", "--refmap=", "--no-prune", "--no-recurse-submodules",
    "--no-auto-gc", "--no-filter",
)  # fmt: skip
# A pull request that was open for longer is found only by a number in its subject.
_USUALLY_OPEN_SECONDS = 30 * 86400
_BATCH_SIZES = (100, 200, 300, 400, 500, 700, 900)


class Span(NamedTuple):
    """What `head` adds to `base`."""

    base: str
    head: str


class AcceptedChange(NamedTuple):
    """A pull request, however it was merged, or a direct push.

    It landed on the branch as `span`, at the time `at`, in seconds. Without a `draft`, it was accepted as first pushed,
    unless `is_draft_unseen`. `commits` are its own, oldest first and with its merges: those of the pull request if this
    clone has them, and else those that landed. Those after `draft.head` are its corrections.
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
        return utc_day(self.at)

    @property
    def is_routine(self) -> bool:
        """Whether it is a bot's, a release or a revert. Nobody holds those to the rules, so they judge no lesson."""
        if self.author.is_bot or _is_release_or_revert(self.subject):
            return True
        if self.subject.startswith("Merge "):
            for commit in reversed(self.commits):
                if not commit.is_merge:
                    return _is_release_or_revert(commit.subject)
        return False


def _is_release_or_revert(subject: str) -> bool:
    return bool(_RELEASE.match(subject) or _REVERT.match(subject))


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
    """The changes that lead to `tip` and not to the commit `after`, oldest first. `last` keeps so many of the newest.

    Without `fetch` it never asks `origin`, and sees only the drafts that are here. The store need not exist.
    """
    tip = store.git.resolve(tip)
    revisions = [tip]
    if after:
        revisions.append(f"^{after}")
    offline = store.offline("Changes whose files are not here were left out.")

    def read(max_commits: int | None) -> tuple[Mainline, list[AcceptedChange]]:
        mainline = read_mainline(offline, revisions, since, until, max_commits)
        return mainline, _changes_on(mainline, store, offline.git, tip, fetch)

    if last is None:
        mainline, changes = read(None)
    else:
        # A rebased pull request is several commits, so `last` changes may take more than `last` commits.
        max_commits = last + 1
        mainline, changes = read(max_commits)
        while len(changes) <= last and len(mainline.commits) + len(mainline.pull_merges) >= max_commits:
            max_commits += max(max_commits // 2, 20)
            mainline, changes = read(max_commits)
        changes = changes[max(0, len(changes) - last) :]

    if store.git.is_shallow() and not all(commit.parents for commit in mainline.commits):
        store.tell("This clone is shallow, so earlier changes were not seen. To see them, run: git fetch --unshallow")
    unseen = sum(change.is_draft_unseen for change in changes)
    if fetch and unseen:
        store.tell(f"The drafts of {count(unseen, 'pull request')} were not seen, since their commits are not here.")
    return changes


def _changes_on(mainline: Mainline, store: Store, git: Git, tip: str, fetch: bool) -> list[AcceptedChange]:
    commits = [commit for commit in mainline.commits if commit.parents]
    if not commits:
        return []
    pull_requests = _pull_requests(store, git, tip, commits, fetch)
    earlier = read_log(git, [commits[0].parents[0]], "--first-parent", f"--max-count={_MAX_EARLIER_COMMITS}")
    unclaimed = dict(pull_requests.unmerged) | merged_commits(git, mainline)
    changes = []
    for landing in group_landings(commits, pull_requests, earlier):
        branch_commits = []
        if landing.head:
            branch_commits = ancestry(landing.head, unclaimed)
        for commit in branch_commits:  # A branch that is stacked on this one has them too.
            del unclaimed[commit.id]
        changes.append(_accepted_change(git, landing, branch_commits))
    return changes


def _pull_requests(store: Store, git: Git, tip: str, commits: Sequence[Commit], fetch: bool) -> PullRequests:
    """The pull requests that the commits may come from. A merge has its branch with it, and so needs no fetch."""
    non_merges = [commit for commit in commits if not commit.is_merge]
    refs = _PullRefs(store, tip, fetch=fetch and bool(non_merges))
    if not (refs.heads and non_merges):
        return PullRequests(listed=refs.heads, fetched={}, unmerged={})
    named_numbers = set()
    times_without_number = []
    for commit in non_merges:
        number = named_pull_request(commit)
        if number:
            named_numbers.add(number)
        if number not in refs.heads:
            times_without_number.append(commit.committed_at)
    fetched = refs.obtain(named_numbers, since=min(times_without_number, default=None))
    unmerged = {}
    if fetched:
        unmerged = {commit.id: commit for commit in read_log(git, [*fetched.values(), f"^{tip}"])}
    return PullRequests(refs.heads, fetched, unmerged)


def _accepted_change(git: Git, landing: Landing, branch_commits: list[Commit]) -> AcceptedChange:
    first = landing.commits[0]
    last = landing.commits[-1]
    span = Span(first.parents[0], last.id)
    if not all(commit.parents for commit in branch_commits):  # A shallow clone hides where the branch starts.
        branch_commits = []
    names_its_pull_request = bool(landing.pull_request) and named_pull_request(last) == landing.pull_request
    had_a_branch = last.is_merge or names_its_pull_request
    commits = branch_commits or landing.commits
    author = commits[0].author if last.is_merge else first.author
    return AcceptedChange(
        span=span,
        at=last.committed_at,
        subject=first.subject,
        pull_request=landing.pull_request,
        draft=_draft(git, commits, span),
        author=author,
        commits=tuple(commits),
        is_draft_unseen=had_a_branch and not branch_commits,
    )


def _draft(git: Git, commits: Sequence[Commit], accepted: Span) -> Span | None:
    """The commits of the first half hour, if others were written later. A merge of the target adds nothing to it."""
    head = _draft_head(commits)
    if head is None:
        return None
    commits_by_id = {commit.id: commit for commit in commits}
    drafted = ancestry(head, commits_by_id)
    if any(commit.is_merge for commit in drafted):
        base = git.merge_base(accepted.base, head)
        return Span(base, head) if base else None
    return Span(drafted[0].parents[0], head)


def _draft_head(commits: Sequence[Commit]) -> str | None:
    """The commit before the first one that was written after the first half hour. Merges do not count."""
    non_merges = [commit for commit in commits if not commit.is_merge]
    for commit, following in pairwise(non_merges):
        if following.at > non_merges[0].at + DRAFT_SECONDS:
            return commit.id
    return None


class _PullRefs:
    """The heads of `origin`'s pull requests. `heads` maps their numbers to commits.

    The list is kept in git's folder, and is asked for again once `tip` moves on. The commits are fetched without a ref,
    so no command of git shows them, and its garbage collection drops them in time.
    """

    def __init__(self, store: Store, tip: str, *, fetch: bool) -> None:
        self.heads: dict[int, str] = {}
        self._refs: dict[int, str] = {}
        self._commit_times: dict[str, int] = {}
        self._store = store
        self._tip = tip
        self._may_ask_origin = fetch
        self._has_listed = False
        self._offline_git = OfflineGit(store.git, lambda notice: None, "")
        self._file = store.git.common_dir / "darwin-memo" / "pull-requests"
        tip_when_listed = ""
        with suppress(OSError):
            tip_when_listed, _, listing = self._file.read_text(errors="replace").partition("\n")
            self._parse(listing)
        if fetch and not (tip_when_listed.isalnum() and self._offline_git.is_ancestor(tip, tip_when_listed)):
            self._list_from_origin()

    def obtain(self, numbers: set[int], since: int | None) -> dict[int, str]:
        """Fetches these pull requests, and any that may have been merged `since` then. Returns the heads that are here.

        It goes back from the newest in growing batches, until the oldest of a batch are too old.
        """
        if since is None:
            return self._obtain_batch(numbers)
        remaining = sorted(self.heads, reverse=True)
        heads: dict[int, str] = {}
        for size in _BATCH_SIZES:
            batch = remaining[:size]
            remaining = remaining[size:]
            heads |= self._obtain_batch(numbers.union(batch).difference(heads))
            oldest = batch[-_BATCH_SIZES[0] :]
            times = [self._commit_times[heads[number]] for number in oldest if number in heads]
            if not times or median(times) < since - _USUALLY_OPEN_SECONDS:
                break
        return heads

    def _obtain_batch(self, numbers: Collection[int]) -> dict[int, str]:
        present = self._present_heads(numbers)
        absent = [number for number in numbers if number not in present]
        if not self._may_ask_origin or self.heads.keys().isdisjoint(absent):
            return present
        if not self._has_listed:
            self._list_from_origin()
        listed = [number for number in absent if number in self.heads]
        self._fetch(listed)
        return self._present_heads(numbers)

    def _present_heads(self, numbers: Collection[int]) -> dict[int, str]:
        """The heads of those of the pull requests that this clone has. It notes their times too."""
        heads = {number: self.heads[number] for number in numbers if number in self.heads}
        options = ("--no-walk", "--ignore-missing", "--missing=allow-any", "--timestamp", "--stdin")
        for row in self._offline_git.run("rev-list", *options, feed="\n".join(heads.values()).encode()).splitlines():
            seconds, head = row.split()
            self._commit_times[head] = int(seconds)
        return {number: head for number, head in heads.items() if head in self._commit_times}

    def _list_from_origin(self) -> None:
        self._has_listed = True
        if self._store.git.ask("config", "--get", "remote.origin.url") is None:
            self._may_ask_origin = False
            return
        listing = self._ask_origin("ls-remote", "origin", "refs/pull/*/head", "refs/merge-requests/*/head")
        if listing is not None:
            self._parse(listing)
            with suppress(OSError, MemoError):
                replace_file(self._file, f"{self._tip}\n{listing}".encode(errors="replace"), parents=True)

    def _parse(self, listing: str) -> None:
        self.heads = {}
        self._refs = {}
        for head, ref, number in _PULL_REF.findall(listing):
            self.heads[int(number)] = head
            self._refs[int(number)] = ref

    def _fetch(self, numbers: list[int]) -> None:
        # In a shallow clone, one old branch would bring the whole history with it.
        if numbers and self._may_ask_origin and not self._store.git.is_shallow():
            self._store.notify(f"Fetching {count(len(numbers), 'pull request')} from origin, to see their drafts.")
            refs = "\n".join(self._refs[number] for number in numbers)
            self._ask_origin("fetch", *_FETCH_WITHOUT_TRACE, "--stdin", "origin", feed=refs.encode())

    def _ask_origin(self, *args: str, feed: bytes = b"") -> str | None:
        try:
            return self._store.git.run(*args, feed=feed)
        except MemoError as error:
            self._may_ask_origin = False
            self._store.tell(f"Pull requests could not be fetched from origin. {one_line(mask(str(error)), 300)}")
            return None
