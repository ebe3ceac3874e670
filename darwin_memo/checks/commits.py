"""Reads a branch's commits from git's log, and tells which of them landed together, and from which pull request."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from darwin_memo.base.git import Git, commit_seconds
from darwin_memo.store.folder import Store

_LOG_FIELDS = ("%H", "%at", "%an", "%ae", "%s", "%P", "%T", "%ct", "%ce", "%b")
_BOT = re.compile(r"\[bot\]|(^|[-_. +])(ro)?bot($|[@ ])|^github[- ]actions?\b|^actions?@github\.com", re.IGNORECASE)
_CODING_AGENT = re.compile(r"agent|amazon-q|claude|codex|copilot|cursor|devin|gemini|jules|openhands", re.IGNORECASE)
_NUMBER_IN_SQUASH = re.compile(r"\(#([0-9]{1,9})\)$")
_NUMBER_IN_MERGE = re.compile(r"^(?:Merge (?:pull request|PR) #|See merge request \S*!)([0-9]{1,9})\b", re.MULTILINE)
_GITHUB_COMMITTER = "noreply@github.com"
# How far apart two commits can be, and still come from one rebase, one landing or one branch.
_ONE_REBASE_SECONDS = 2
_ONE_LANDING_SECONDS = 60
_ONE_BRANCH_SECONDS = 86400


class Author(NamedTuple):
    name: str
    email: str

    @property
    def is_bot(self) -> bool:
        """Whether it is a program that does chores, such as Dependabot. A coding agent's work counts as a person's."""
        return bool(_BOT.search(self.name) or _BOT.search(self.email)) and not _CODING_AGENT.search(self.name)


class Commit(NamedTuple):
    """A commit as git's log gives it. `at` is when it was written, which a rebase keeps. Times are in seconds.

    A root has no `parents`, and nor has a commit at which a shallow clone ends.
    """

    id: str
    at: int
    author: Author
    subject: str
    parents: tuple[str, ...]
    tree: str
    committed_at: int
    committer_email: str
    body: str

    @property
    def is_merge(self) -> bool:
        return len(self.parents) > 1

    @property
    def authorship(self) -> tuple[str, int, str]:
        """What a commit has in common with its rebased copy."""
        return self.author.email, self.at, self.subject


class Mainline(NamedTuple):
    """A branch's own `commits`, oldest first: its first parents, and those that a `git pull` merge put second.

    `pull_merges` are the merges that `git pull` made, which change nothing themselves.
    """

    commits: list[Commit]
    pull_merges: list[Commit]


class PullRequests(NamedTuple):
    """`listed` has the head of every pull request by number, and `fetched` the heads that this clone has.

    `unmerged` has the commits that those lead to, but the branch does not, by id.
    """

    listed: Mapping[int, str]
    fetched: Mapping[int, str]
    unmerged: Mapping[str, Commit]


class Landing(NamedTuple):
    """Commits of the mainline that landed together, oldest first. `head` is the tip of their branch, if it is known."""

    commits: list[Commit]
    pull_request: int | None = None
    head: str | None = None


def read_log(git: Git, revisions: Iterable[str], *options: str) -> list[Commit]:
    """The commits that `git log` lists, newest first."""
    formatting = ("-z", "--no-show-signature", "--no-notes", "--encoding=UTF-8", f"--format={'%x00'.join(_LOG_FIELDS)}")
    output = git.run("log", *formatting, *options, "--stdin", "--", feed="\n".join(revisions).encode())
    fields = output.split("\0")
    per_commit = len(_LOG_FIELDS)
    return [_parse_commit(fields[start : start + per_commit]) for start in range(0, len(fields) - 1, per_commit)]


def _parse_commit(fields: list[str]) -> Commit:
    commit, at, name, email, subject, parents, tree, committed_at, committer_email, body = fields
    return Commit(
        id=commit,
        at=commit_seconds(at),
        author=Author(name, email),
        subject=subject,
        parents=tuple(parents.split()),
        tree=tree,
        committed_at=commit_seconds(committed_at),
        committer_email=committer_email,
        body=body,
    )


def ancestry(head: str, among: Mapping[str, Commit]) -> list[Commit]:
    """`head` and its ancestors, as far as they are `among` these commits. Parents come before their children."""
    ordered: list[Commit] = []
    seen: set[str] = set()
    stack = [(head, False)]
    while stack:
        commit, are_parents_done = stack.pop()
        if are_parents_done:
            ordered.append(among[commit])
        elif commit in among and commit not in seen:
            seen.add(commit)
            stack.append((commit, True))
            for parent in reversed(among[commit].parents):
                stack.append((parent, False))
    return ordered


def named_pull_request(commit: Commit) -> int | None:
    """The number of the pull request that a commit's message claims to land. A cherry-pick only quotes it."""
    if "(cherry picked from commit" in commit.body and commit.committer_email != _GITHUB_COMMITTER:
        return None
    match = _NUMBER_IN_SQUASH.search(commit.subject)
    if commit.is_merge:
        match = _NUMBER_IN_MERGE.search(f"{commit.subject}\n{commit.body}") or match
    return int(match[1]) if match else None


def default_tip(store: Store) -> str:
    """The tip of the default branch here, or on `origin` if that is further on. The store need not exist."""
    tips = store.git.tips(_default_branch(store))
    if not tips:
        return store.git.resolve()
    return tips[-1] if store.git.is_ancestor(tips[0], tips[-1]) else tips[0]


def read_mainline(
    store: Store, revisions: list[str], since: int | None, until: int | None, max_commits: int | None
) -> Mainline:
    """The mainline between two times. Of each chain of first parents it reads only the newest `max_commits`."""
    branch = re.escape(_default_branch(store))
    pull_subject = re.compile(rf"Merge (remote-tracking )?branch '(refs/remotes/)?(origin/)?{branch}'( |$)")
    limits = {"--max-age": since, "--min-age": until, "--max-count": max_commits}
    options = [f"{option}={value}" for option, value in limits.items() if value is not None]
    exclusions = [revision for revision in revisions if revision.startswith("^")]

    def first_parents(*tips: str) -> list[Commit]:
        """Oldest first."""
        commits = read_log(store.git, tips, "--first-parent", *options)
        if until is not None:  # A later pull may have brought commits from before then.
            commits = read_log(store.git, tips, "--first-parent", "--merges", f"--max-age={until + 1}") + commits
        return commits[::-1]

    mainline = Mainline(commits=[], pull_merges=[])
    stack = first_parents(*revisions)
    while stack:
        commit = stack.pop()
        if commit.is_merge and pull_subject.match(commit.subject) and not _merges_another_project(store, commit):
            mainline.pull_merges.append(commit)
            stack += first_parents(commit.parents[1], f"^{commit.parents[0]}", *exclusions)
        elif until is None or commit.committed_at <= until:
            mainline.commits.append(commit)
    mainline.commits.reverse()
    return mainline


def _default_branch(store: Store) -> str:
    if (store.root / "config.yaml").exists():
        return store.default_branch()
    return store.git.default_branch()


def _merges_another_project(store: Store, merge: Commit) -> bool:
    """Whether it brings in a branch of the same name that lacks our store, as a fork's upstream does."""
    if not (store.root / "config.yaml").exists():
        return False
    config = f"./{store.root.name}/config.yaml"
    ours, theirs = store.git.read(f"{merge.parents[0]}:{config}", f"{merge.parents[1]}:{config}")
    return ours is not None and theirs is None


def merged_commits(git: Git, mainline: Mainline) -> dict[str, Commit]:
    """The commits that the mainline's merges brought, by id."""
    revisions = [commit.parents[1] for commit in mainline.commits if commit.is_merge]
    if not revisions:
        return {}
    on_mainline = {commit.id for commit in mainline.commits + mainline.pull_merges}
    first_parents = {commit.parents[0] for commit in mainline.commits if commit.parents}
    for start in first_parents - on_mainline:
        revisions.append(f"^{start}")
    return {commit.id: commit for commit in read_log(git, revisions) if commit.id not in on_mainline}


def group_landings(commits: list[Commit], pull_requests: PullRequests, earlier: Sequence[Commit]) -> list[Landing]:
    """Groups the commits of a mainline into landings, oldest first. `earlier` are the commits before these."""
    finder = _LandingFinder(commits, pull_requests, earlier)
    landings = []
    index = len(commits) - 1
    while index >= 0:
        landing = finder.ending_at(index)
        landings.append(landing)
        index -= len(landing.commits)
    return landings[::-1]


class _LandingFinder:
    """Recognises a merge, a rebase, a squash or a direct push by its last commit, given as an index of `commits`."""

    def __init__(self, commits: list[Commit], pull_requests: PullRequests, earlier: Sequence[Commit]) -> None:
        self._commits = commits
        self._listed = pull_requests.listed
        self._fetched = pull_requests.fetched
        self._unmerged = pull_requests.unmerged
        self._number_by_head = {head: number for number, head in sorted(self._listed.items())}
        self._number_by_tree: dict[str, int] = {}
        # By the authorship of a pull request's last commit that is no merge.
        self._numbers_by_last_commit: defaultdict[tuple[str, int, str], list[int]] = defaultdict(list)
        for number, head in sorted(self._fetched.items()):
            commit = self._unmerged.get(head)
            if commit:
                self._number_by_tree[commit.tree] = number
            while commit and commit.is_merge:
                commit = self._unmerged.get(commit.parents[0])
            if commit:
                self._numbers_by_last_commit[commit.authorship].append(number)
        self._named_numbers = self._credible_numbers(earlier)

    def _credible_numbers(self, earlier: Sequence[Commit]) -> dict[str, int]:
        """By commit, the pull request that its message names. That lands once, so a second mention only quotes it."""
        numbers = {}
        taken = {named_pull_request(commit) for commit in earlier}
        for commit in self._commits:
            number = named_pull_request(commit)
            if number and number not in taken and self._may_be_from(commit, number):
                numbers[commit.id] = number
                taken.add(number)
        return numbers

    def _may_be_from(self, commit: Commit, number: int) -> bool:
        """Whether the commit may have landed the pull request that it names.

        The number could be an issue's, which has no ref, or a stranger's remark about someone else's pull request.
        """
        if commit.is_merge or not self._listed:
            return True
        if number not in self._listed:
            return commit.committer_email == _GITHUB_COMMITTER and number > max(self._listed)
        if commit.committer_email == _GITHUB_COMMITTER or number not in self._fetched:
            return True
        for original in self._commits_of(number):
            is_same_author = original.author.name == commit.author.name or original.author.email == commit.author.email
            if is_same_author or commit.subject.startswith(original.subject):
                return True
        return False

    def ending_at(self, index: int) -> Landing:
        commit = self._commits[index]
        number = self._named_numbers.get(commit.id)
        if commit.is_merge:
            head = commit.parents[1]
            return Landing([commit], number or self._number_by_head.get(head), head)
        if rebased := self._rebased(index):
            return rebased
        if number := number or self._squashed_without_number(commit):
            return Landing([commit], number, self._fetched.get(number))
        return self._pushed(index)

    def _rebased(self, index: int) -> Landing | None:
        """The longest run of commits, up to this one, that are copies of one pull request's."""
        last = self._commits[index]
        longest = None
        for number in self._numbers_by_last_commit.get(last.authorship, ()):
            names_another = self._named_numbers.get(last.id, number) != number
            if names_another or not self._was_finished_before(number, last):
                continue
            copies = self._copies_of(number, index)
            if longest is None or len(copies) >= len(longest.commits):
                longest = Landing(copies, number, self._fetched[number])
        return longest

    def _copies_of(self, number: int, index: int) -> list[Commit]:
        """The commit at `index`, with those just before it that are rebased copies of the pull request's commits."""
        last = self._commits[index]
        originals = {commit.authorship for commit in self._commits_of(number)}
        start = index
        while parent := self._parent_of(start):
            if parent.authorship not in originals:
                break
            landed_earlier = last.committed_at - parent.committed_at > _ONE_LANDING_SECONDS
            if landed_earlier and parent.authorship in self._numbers_by_last_commit:
                break  # The parent ends another pull request, on which this one was stacked.
            start -= 1
        return self._commits[start : index + 1]

    def _squashed_without_number(self, commit: Commit) -> int | None:
        """The pull request that made the same files from the same commit."""
        number = self._number_by_tree.get(commit.tree)
        if number is None or commit.id in self._number_by_head or not self._was_finished_before(number, commit):
            return None
        for original in self._commits_of(number):
            if commit.parents[0] in original.parents:
                return number
        return None

    def _pushed(self, index: int) -> Landing:
        """One commit, or those that one rebase wrote, or a pull request to which the branch was fast-forwarded."""
        number = self._number_by_head.get(self._commits[index].id)
        start = index
        while parent := self._parent_of(start):
            if self._ends_a_pull_request(parent):
                break
            child = self._commits[start]
            is_same_branch = parent.author == child.author and abs(child.at - parent.at) <= _ONE_BRANCH_SECONDS
            is_same_pull_request = bool(number) and is_same_branch
            if not (is_same_pull_request or _were_rebased_together(parent, child)):
                break
            start -= 1
        return Landing(self._commits[start : index + 1], number)

    def _commits_of(self, number: int) -> list[Commit]:
        return ancestry(self._fetched[number], self._unmerged)

    def _was_finished_before(self, number: int, landed: Commit) -> bool:
        """Whether the pull request was finished before the commit landed, as a backport is not."""
        head = self._unmerged[self._fetched[number]]
        return head.committed_at <= landed.committed_at

    def _ends_a_pull_request(self, commit: Commit) -> bool:
        return (
            commit.id in self._named_numbers
            or commit.id in self._number_by_head
            or commit.authorship in self._numbers_by_last_commit
        )

    def _parent_of(self, index: int) -> Commit | None:
        """The commit's parent, if it comes just before it and could have landed with it."""
        if index == 0:
            return None
        previous = self._commits[index - 1]
        if previous.id != self._commits[index].parents[0] or previous.is_merge:
            return None
        return previous


def _were_rebased_together(parent: Commit, child: Commit) -> bool:
    """Whether one person committed both at once, though they were written earlier and at different times."""
    return (
        parent.committer_email == child.committer_email
        and abs(child.committed_at - parent.committed_at) <= _ONE_REBASE_SECONDS
        and parent.at < parent.committed_at - _ONE_REBASE_SECONDS
        and child.at < child.committed_at - _ONE_REBASE_SECONDS
        and parent.at != child.at
    )
