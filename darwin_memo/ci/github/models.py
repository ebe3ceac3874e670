"""The few fields of GitHub's objects that we read."""

from msgspec import Struct

from darwin_memo.ledger.records import Commit

WORKFLOW_FILE = "darwin-memo-evaluate.yml"
WORKFLOW_PATH = f".github/workflows/{WORKFLOW_FILE}"
SWEEP_PATH = ".github/workflows/darwin-memo-sweep.yml"
ARTIFACT_PREFIX = "darwin-memo-"
SWEEP_BRANCH = "darwin-memo/sweep"


class Repository(Struct, frozen=True):
    id: int
    default_branch: str = ""


class Branch(Struct, frozen=True):
    """`repo` is null once a fork is deleted."""

    ref: str
    sha: Commit
    repo: Repository | None = None


class PullRequest(Struct, frozen=True, kw_only=True):
    number: int
    head: Branch
    base: Branch
    html_url: str = ""
    state: str = "open"
    draft: bool = False
    updated_at: str = ""
    closed_at: str | None = None
    merged_at: str | None = None
    merge_commit_sha: Commit | None = None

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
    status: str | None = None
    html_url: str = ""


class ArtifactRun(Struct, frozen=True):
    id: int
    head_sha: str = ""


class Artifact(Struct, frozen=True, kw_only=True):
    id: int
    name: str
    size_in_bytes: int = 0
    expired: bool = False
    workflow_run: ArtifactRun | None = None
