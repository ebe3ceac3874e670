"""Commits and their authors, as git's log gives them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from darwin_memo.base.git import Git
from darwin_memo.store.folder import Store

# JOINED commits:
# Commits and their authors, as git's log gives them.

_FORMAT = "%x00".join(("%H", "%at", "%an", "%ae", "%s", "%P", "%T", "%ct", "%ce", "%b"))
_FIELDS = _FORMAT.count("%x00") + 1
_BOT = re.compile(r"\[bot\]|(^|[-_. +])(ro)?bot($|[@ ])|^github[- ]actions?\b|^actions?@github\.com", re.IGNORECASE)
_CODING_AGENT = re.compile(r"agent|amazon-q|claude|codex|copilot|cursor|devin|gemini|jules|openhands", re.IGNORECASE)


class Author(NamedTuple):
    name: str
    email: str

    @property
    def is_bot(self) -> bool:
        """Whether it is a program that does chores, such as Dependabot. A coding agent's work counts as a person's."""
        return bool(_BOT.search(self.name) or _BOT.search(self.email)) and not _CODING_AGENT.search(self.name)


class Commit(NamedTuple):
    """It was written `at` one time, which a rebase keeps, and `committed_at` another. Times are in seconds.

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


def log(git: Git, revisions: Iterable[str], *options: str) -> list[Commit]:
    """Newest first."""
    plain = ("-z", "--no-show-signature", "--no-notes", "--encoding=UTF-8", f"--format={_FORMAT}")
    fields = git.run("log", *plain, *options, "--stdin", "--", feed="\n".join(revisions).encode()).split("\0")
    return [_parsed(fields[start : start + _FIELDS]) for start in range(0, len(fields) - 1, _FIELDS)]


def _parsed(fields: list[str]) -> Commit:
    commit, at, name, email, subject, parents, tree, committed_at, committer, body = fields
    author = Author(name, email)
    return Commit(
        commit, int(at or 0), author, subject, tuple(parents.split()), tree, int(committed_at or 0), committer, body
    )


def ancestry(head: str, among: Mapping[str, Commit]) -> list[Commit]:
    """`head` and its ancestors, as far as they are `among` these commits. Parents come before their children."""
    ordered: list[Commit] = []
    seen: set[str] = set()
    stack = [(head, False)]
    while stack:
        commit, has_its_parents = stack.pop()
        if has_its_parents:
            ordered.append(among[commit])
        elif commit in among and commit not in seen:
            seen.add(commit)
            stack.append((commit, True))
            stack.extend((parent, False) for parent in reversed(among[commit].parents))
    return ordered


# JOINED branch_line:
# A branch's own line of commits: its first parents, and the past that a `git pull` merge put second.


class Line(NamedTuple):
    """`commits` are oldest first. `pulls` are the merges that `git pull` made, which change nothing themselves."""

    commits: list[Commit]
    pulls: list[Commit]


def default_tip(store: Store) -> str:
    """The default branch here, or on `origin` if that is further on. It needs no store."""
    tips = store.git.tips(_default_branch(store)) or [store.git.resolve()]
    return tips[-1] if store.git.is_ancestor(tips[0], tips[-1]) else tips[0]


def own_line(store: Store, revisions: list[str], since: int | None, until: int | None, most: int | None) -> Line:
    """Between two times. Of each chain of first parents it reads only the newest `most` commits."""
    branch = re.escape(_default_branch(store))
    pull = re.compile(rf"Merge (remote-tracking )?branch '(refs/remotes/)?(origin/)?{branch}'( |$)")
    limits = {"--max-age": since, "--min-age": until, "--max-count": most}
    options = [f"{option}={value}" for option, value in limits.items() if value is not None]
    excluded = [revision for revision in revisions if revision.startswith("^")]

    def chain(*tips: str) -> list[Commit]:
        commits = log(store.git, tips, "--first-parent", *options)
        if until is not None:  # A later pull may have brought commits from before then.
            commits = log(store.git, tips, "--first-parent", "--merges", f"--max-age={until + 1}") + commits
        return commits[::-1]

    line, waiting = Line([], []), chain(*revisions)
    while waiting:
        commit = waiting.pop()
        if commit.is_merge and pull.match(commit.subject) and not _is_of_another_project(store, commit):
            line.pulls.append(commit)
            waiting += chain(commit.parents[1], f"^{commit.parents[0]}", *excluded)
        elif until is None or commit.committed_at <= until:
            line.commits.append(commit)
    line.commits.reverse()
    return line


def merged_commits(git: Git, line: Line) -> dict[str, Commit]:
    """Those that the line's merges brought, by id."""
    heads = [commit.parents[1] for commit in line.commits if commit.is_merge]
    if not heads:
        return {}
    on_line = {commit.id for commit in (*line.commits, *line.pulls)}
    starts = {parent for commit in line.commits for parent in commit.parents[:1]} - on_line
    past = log(git, [*heads, *(f"^{start}" for start in starts)])
    return {commit.id: commit for commit in past if commit.id not in on_line}


def _default_branch(store: Store) -> str:
    return store.default_branch() if (store.root / "config.yaml").exists() else store.git.default_branch()


def _is_of_another_project(store: Store, merge: Commit) -> bool:
    """Whether it brings in a branch of the same name that lacks our store, as a fork's upstream does."""
    if not (store.root / "config.yaml").exists():
        return False
    ours, theirs = store.git.read(*(f"{parent}:./{store.root.name}/config.yaml" for parent in merge.parents[:2]))
    return ours is not None and theirs is None


# JOINED landings:
# Tells which commits of a branch's line landed together, and from which pull request.

_SQUASHED = re.compile(r"\(#([0-9]{1,9})\)$")
_MERGED = re.compile(r"^(?:Merge (?:pull request|PR) #|See merge request \S*!)([0-9]{1,9})\b", re.MULTILINE)
_GITHUB = "noreply@github.com"
_ONE_REBASE_SECONDS = 2
_ONE_LANDING_SECONDS = 60
_ONE_BRANCH_SECONDS = 86400


class Landing(NamedTuple):
    """`landed` are commits of the line, oldest first. `head` is the tip of the branch that they came from, if known."""

    landed: list[Commit]
    pull_request: int | None = None
    head: str | None = None


class PullRequests(NamedTuple):
    """`listed` has the head of every pull request by number, and `here` those that were fetched.

    `unmerged` has the commits that those lead to, but the branch does not, by id.
    """

    listed: Mapping[int, str]
    here: Mapping[int, str]
    unmerged: Mapping[str, Commit]


def named_number(commit: Commit) -> int | None:
    """The pull request that a message claims to land. A cherry-pick only quotes it."""
    found = _SQUASHED.search(commit.subject)
    if commit.is_merge:
        found = _MERGED.search(f"{commit.subject}\n{commit.body}") or found
    is_copy = "(cherry picked from commit" in commit.body and commit.committer_email != _GITHUB
    return int(found[1]) if found and not is_copy else None


def landings(line: Sequence[Commit], pulls: PullRequests, earlier: Sequence[Commit]) -> list[Landing]:
    """Oldest first. A pull request lands once, so a number that an `earlier` commit named is only quoted."""
    finder = _Finder(line, pulls, earlier)
    found: list[Landing] = []
    end = len(line)
    while end:
        found.append(finder.ending_at(end - 1))
        end -= len(found[-1].landed)
    return found[::-1]


class _Finder:
    def __init__(self, line: Sequence[Commit], pulls: PullRequests, earlier: Sequence[Commit]) -> None:
        self._line, self._pulls = line, pulls
        self._by_head = {head: number for number, head in sorted(pulls.listed.items())}
        self._by_last_commit: defaultdict[object, list[int]] = defaultdict(list)
        self._by_tree: dict[str, int] = {}
        for number, head in sorted(pulls.here.items()):
            commit = pulls.unmerged.get(head)
            if commit:
                self._by_tree[commit.tree] = number
            while commit and commit.is_merge:
                commit = pulls.unmerged.get(commit.parents[0])
            if commit:
                self._by_last_commit[commit.authorship].append(number)
        self._numbers: dict[str, int] = {}
        taken = set(map(named_number, earlier))
        for commit in line:
            claimed = named_number(commit)
            if claimed and claimed not in taken and self._may_be_from(commit, claimed):
                self._numbers[commit.id] = claimed
                taken.add(claimed)

    def ending_at(self, index: int) -> Landing:
        commit = self._line[index]
        number = self._numbers.get(commit.id)
        if commit.is_merge:
            return Landing([commit], number or self._by_head.get(commit.parents[1]), commit.parents[1])
        if rebased := self._rebased(index):
            return rebased
        if number := number or self._squashed_without_number(commit):
            return Landing([commit], number, self._pulls.here.get(number))
        return self._pushed(index)

    def _may_be_from(self, commit: Commit, number: int) -> bool:
        """Whether nothing speaks against it. An issue has no ref, and a stranger's remark is no squash."""
        if commit.is_merge or not self._pulls.listed:
            return True
        if number not in self._pulls.listed:
            return commit.committer_email == _GITHUB and number > max(self._pulls.listed)
        if commit.committer_email == _GITHUB or number not in self._pulls.here:
            return True
        return any(
            own.author.name == commit.author.name
            or own.author.email == commit.author.email
            or commit.subject.startswith(own.subject)
            for own in self._commits_of(number)
        )

    def _commits_of(self, number: int) -> list[Commit]:
        return ancestry(self._pulls.here[number], self._pulls.unmerged)

    def _is_ready_for(self, number: int, landed: Commit) -> bool:
        """Whether the pull request was finished before the commit landed, as a backport is not."""
        head = self._pulls.unmerged[self._pulls.here[number]]
        return head.committed_at <= landed.committed_at

    def _rebased(self, index: int) -> Landing | None:
        last = self._line[index]
        longest = None
        for number in self._by_last_commit.get(last.authorship, ()):
            if self._numbers.get(last.id, number) != number or not self._is_ready_for(number, last):
                continue
            written = {commit.authorship for commit in self._commits_of(number)}
            start = index
            while (before := self._before(start)) and before.authorship in written:
                is_earlier = last.committed_at - before.committed_at > _ONE_LANDING_SECONDS
                if is_earlier and before.authorship in self._by_last_commit:  # It was stacked on that one.
                    break
                start -= 1
            if longest is None or index + 1 - start >= len(longest.landed):
                longest = Landing(list(self._line[start : index + 1]), number, self._pulls.here[number])
        return longest

    def _squashed_without_number(self, commit: Commit) -> int | None:
        """The pull request that made the same files from the same commit."""
        number = self._by_tree.get(commit.tree)
        if number is None or commit.id in self._by_head or not self._is_ready_for(number, commit):
            return None
        return number if any(commit.parents[0] in own.parents for own in self._commits_of(number)) else None

    def _pushed(self, index: int) -> Landing:
        """One commit, or those that one rebase wrote, or a pull request to which the branch was fast-forwarded."""
        last = self._line[index]
        number = self._by_head.get(last.id)
        start = index
        while (before := self._before(start)) and not self._ends_a_pull_request(before):
            after = self._line[start]
            is_same_branch = before.author == after.author and abs(after.at - before.at) <= _ONE_BRANCH_SECONDS
            if not (_were_rebased_together(before, after) or (number and is_same_branch)):
                break
            start -= 1
        return Landing(list(self._line[start : index + 1]), number)

    def _ends_a_pull_request(self, commit: Commit) -> bool:
        return commit.id in self._numbers or commit.id in self._by_head or commit.authorship in self._by_last_commit

    def _before(self, index: int) -> Commit | None:
        """The commit's parent, if it is on the line and could have landed with it."""
        before = self._line[index - 1]
        return before if index and self._line[index].parents[0] == before.id and not before.is_merge else None


def _were_rebased_together(before: Commit, after: Commit) -> bool:
    return (
        before.committer_email == after.committer_email
        and abs(after.committed_at - before.committed_at) <= _ONE_REBASE_SECONDS
        and before.at < before.committed_at - _ONE_REBASE_SECONDS
        and after.at < after.committed_at - _ONE_REBASE_SECONDS
        and before.at != after.at
    )
