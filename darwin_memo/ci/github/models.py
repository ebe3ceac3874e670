"""The few fields of GitHub's objects that we read."""

import re
from datetime import datetime

from msgspec import Struct

from darwin_memo.ledger.records import Commit

WORKFLOW_FILE = "darwin-memo-evaluate.yml"
WORKFLOW_PATH = f".github/workflows/{WORKFLOW_FILE}"
SWEEP_PATH = ".github/workflows/darwin-memo-sweep.yml"
ARTIFACT_PREFIX = "darwin-memo-"
SWEEP_BRANCH = "darwin-memo/sweep"
ENVIRONMENT = "darwin-memo"
_UNDER_WAY = ("queued", "in_progress", "requested", "waiting", "pending")


class Repository(Struct, frozen=True):
    id: int
    default_branch: str = ""


class Branch(Struct, frozen=True):
    """`repo` is null once a fork is deleted."""

    ref: str
    sha: Commit
    repo: Repository | None = None


class Stack(Struct, frozen=True):
    """One of GitHub's own stacks of pull requests. `base` is the branch that all of it is meant for."""

    base: Branch


class PullRequest(Struct, frozen=True, kw_only=True):
    number: int
    head: Branch
    base: Branch
    html_url: str = ""
    state: str = "open"
    draft: bool = False
    created_at: str = ""
    updated_at: str = ""
    closed_at: str | None = None
    merged_at: str | None = None
    stack: Stack | None = None

    @property
    def destination(self) -> Branch:
        return self.stack.base if self.stack else self.base

    @property
    def from_fork(self) -> bool:
        return self.head.repo is None or self.base.repo is None or self.head.repo.id != self.base.repo.id


class Run(Struct, frozen=True, kw_only=True):
    id: int
    event: str
    path: str
    head_sha: Commit
    repository: Repository
    head_repository: Repository | None = None
    head_branch: str | None = None
    display_title: str = ""
    status: str | None = None
    run_attempt: int = 1
    created_at: str = ""
    updated_at: str = ""
    html_url: str = ""

    @property
    def under_way(self) -> bool:
        return self.status in _UNDER_WAY

    @property
    def asked_for(self) -> int | None:
        """The pull request that a dispatch was given. The API shows a run's inputs nowhere but in its title."""
        found = re.fullmatch(r"Evaluate pull request\s+#?([0-9]{1,10})\s*", self.display_title)
        return int(found[1]) if found and self.event == "workflow_dispatch" else None

    def is_on(self, branch: str) -> bool:
        """Whether it ran on a branch of this repository, with that branch's own workflow."""
        ours = self.head_repository is not None and self.head_repository.id == self.repository.id
        return ours and self.event in ("push", "workflow_dispatch") and self.head_branch == branch


class ArtifactRun(Struct, frozen=True):
    id: int
    head_sha: str = ""


class Artifact(Struct, frozen=True, kw_only=True):
    id: int
    name: str
    size_in_bytes: int = 0
    expired: bool = False
    created_at: str | None = None
    expires_at: str | None = None
    workflow_run: ArtifactRun | None = None


class User(Struct, frozen=True):
    login: str
    type: str = "User"


class Comment(Struct, frozen=True, kw_only=True):
    """`path` is there for a comment on the diff. `user` is null once an account is deleted."""

    id: int
    html_url: str
    body: str | None = None
    user: User | None = None
    path: str | None = None


class ReviewComment(Comment, frozen=True, kw_only=True):
    """A comment on the diff, with the lines that lead up to the one it is about."""

    created_at: datetime
    diff_hunk: str = ""
    in_reply_to_id: int | None = None


def dispatch_command(number: int) -> str:
    return f"`gh workflow run {WORKFLOW_FILE} -f pull_request={number}`"
