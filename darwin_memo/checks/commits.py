"""Commits and their authors, as git's log gives them."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from darwin_memo.base.git import Git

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
