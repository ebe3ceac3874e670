"""Gets the sweep's commit onto the default branch or, where that is protected, into a pull request.

It also holds the advice on those settings of a repository that get in the sweep's way.
"""

import time
from typing import Literal, NamedTuple

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.base.text import days_ago
from darwin_memo.github import api
from darwin_memo.github.api import SWEEP_BRANCH, WORKFLOW_FILE, GitHub, PullRequest
from darwin_memo.ledger.wording import count

COMMIT_SUBJECT = "darwin-memo: settle and tick"
_PULL_REQUEST_BODY = (
    "Settlements, ticks and lessons that the sweep could not push to the protected branch. It adds to this pull "
    "request daily. Merge it by any method; `darwin-memo verify` checks each settlement against its run."
)
_SECONDS_A_DAY = 86_400

_PushOutcome = Literal["done", "overtaken", "protected", "unsigned", "queued"]
# They are tried in this order, since GitHub also calls the first two protection.
_REFUSAL_PHRASES: dict[_PushOutcome, tuple[str, ...]] = {
    "queued": ("queued for merging",),
    "unsigned": ("verified signatures",),
    "protected": ("GH006", "GH013", "protected branch", "repository rule"),
    "overtaken": ("non-fast-forward", "fetch first", "stale info", "cannot lock ref", "failed to update ref"),
}

_MIN_RETENTION_DAYS = 7
# A pull request may wait a week to be opened, and then for its review.
_MIN_RETENTION_DAYS_IF_PROTECTED = 14
_ENVIRONMENT = "darwin-memo"
OLD_UPLOAD_ACTION = "actions/upload-artifact@c6a366c94c3e0affe28c06c8df20a878f24da3cf"
ENTERPRISE_SERVER_ADVICE = (
    f"Enterprise Server cannot run the current upload-artifact. In {WORKFLOW_FILE}, "
    f"use `{OLD_UPLOAD_ACTION} # v3.2.2`, and in both workflows set `runs-on` to your own runners."
)
UNSIGNED_ADVICE = (
    "The default branch requires signed commits, and GitHub signed none for this token, so the pull request cannot be "
    "merged as it is. Run the sweep in Actions, whose token GitHub signs for, or sign the commit yourself."
)
ANCHOR_KEY_ADVICE = (
    f"Under Settings, Environments, let only the default branch use `{_ENVIRONMENT}`. Keep DARWIN_MEMO_ANCHOR_KEY and "
    "DARWIN_MEMO_RPC as its secrets, and not as the repository's, which a workflow on any branch can read."
)


class Published(NamedTuple):
    """Where the commit went. `result` means the same as in `Sweep`."""

    result: Literal["pushed", "proposed", "staged", "deferred"]
    commit: str | None = None
    pull_request: str | None = None
    lacks_signature: bool = False


class _Verification(Struct):
    verified: bool = False


class _GitObject(Struct):
    sha: str
    verification: _Verification | None = None


class _BranchPolicy(Struct):
    custom_branch_policies: bool = False


class _Environment(Struct):
    deployment_branch_policy: _BranchPolicy | None = None


class _AllowedRef(Struct):
    name: str
    type: str = "branch"


class Publisher:
    """Pushes the commit of one try of the sweep. It reads the remote once, when that try begins.

    `tip` is the default branch's. `staged` is the tip of the sweep's own branch, until a pull request for it is merged
    or closed. `open_pull` is the sweep's pull request, while it is open.
    """

    def __init__(self, git: Git, github: GitHub) -> None:
        self._git = git
        self._github = github
        self._branch = github.repository.default_branch
        tip = api.fetch_tip(git, self._branch)
        if tip is None:
            raise MemoError(f"origin has no branch {self._branch}. Is it the repository {github.name}?")
        self.tip = tip
        self.staged = api.fetch_tip(git, SWEEP_BRANCH)
        self._lease = f"--force-with-lease=refs/heads/{SWEEP_BRANCH}:{self.staged or ''}"

        owner = github.name.partition("/")[0]
        pulls = github.pages("/pulls", PullRequest, head=f"{owner}:{SWEEP_BRANCH}", state="all")
        self._last_pull = next(pulls, None)
        self.open_pull: PullRequest | None = None
        if self._last_pull and self.staged:
            if self._last_pull.state == "open":
                self.open_pull = self._last_pull
            elif self._last_pull.head.sha == self.staged:
                self.staged = None

    def reviewed_heads(self) -> list[str]:
        """The heads of the sweep's own work that a person may have changed."""
        heads = [self.staged]
        if self._last_pull and self._last_pull.merged_at:
            heads.append(self._last_pull.head.sha)
        return [head for head in heads if head and api.fetch(self._git, head)]

    def has_committed_today(self) -> bool:
        heads = [head for head in (self.tip, self.staged) if head]
        search = ("--since=2.days", "--fixed-strings", f"--grep={COMMIT_SUBJECT}")
        committed_at = int(self._git.run("log", "-1", "--format=%ct", *search, *heads) or 0)
        return committed_at // _SECONDS_A_DAY == time.time() // _SECONDS_A_DAY

    def closed_a_pull_this_week(self) -> bool:
        """Whether the sweep's last pull request was merged or closed within the week."""
        if self.open_pull or not self._last_pull:
            return False
        return (self._last_pull.closed_at or "") > days_ago(6.5)

    def publish(self, commit: str, *, may_propose: bool) -> Published | None:
        """Push to the default branch, or else to the sweep's own. None if another push came first."""
        outcome = self._push(commit, self._branch)
        if outcome not in ("done", "overtaken"):
            # Whatever the refusal, signatures may be required. An unsigned commit would block the pull request too.
            signed = self._signed_copy(commit)
            commit = signed or commit
            if signed and outcome == "unsigned":
                outcome = self._push(commit, self._branch)
        if outcome == "overtaken":
            return None
        if outcome != "done":
            return self._publish_on_own_branch(commit, may_propose=may_propose, lacks_signature=outcome == "unsigned")
        if self.staged:
            # Delete the sweep's branch. All that it held has landed, and must not be carried over again.
            self._git.call("push", self._lease, "origin", f":refs/heads/{SWEEP_BRANCH}")
        return Published("pushed", commit)

    def _push(self, commit: str, branch: str, *options: str) -> _PushOutcome:
        process = self._git.call("push", "--porcelain", *options, "origin", f"{commit}:refs/heads/{branch}")
        if process.returncode == 0:
            return "done"
        output = (process.stdout + process.stderr).decode(errors="replace")
        complaint = " ".join(output.replace("remote:", "").split())
        for outcome, phrases in _REFUSAL_PHRASES.items():
            if any(phrase in complaint for phrase in phrases):
                return outcome
        raise MemoError(f"The push to {branch} failed, and the next sweep will redo its work: {complaint[-300:]}")

    def _signed_copy(self, commit: str) -> str | None:
        """Make the same commit through the API, where GitHub signs it if the token is a workflow's or an app's."""
        git = Git(self._git.top, self._git.env)
        revisions = (f"{commit}^", f"{commit}^^{{tree}}", f"{commit}^{{tree}}")
        parent, parent_tree, tree = git.run("rev-parse", *revisions).split()
        paths = git.names("diff", "--name-only", "--no-renames", parent, commit)
        blobs = git.read(*[f"{commit}:{path}" for path in paths])
        files = []
        for path, blob in zip(paths, blobs, strict=True):
            content = (blob or b"").decode(errors="replace")
            files.append({"path": path, "mode": "100644", "type": "blob", "content": content})
        try:
            if self._github.post("/git/trees", _GitObject, base_tree=parent_tree, tree=files).sha != tree:
                return None
            message = git.run("log", "-1", "--format=%B", commit)
            copy = self._github.post("/git/commits", _GitObject, message=message, tree=tree, parents=[parent])
            if copy.verification and copy.verification.verified and api.fetch(git, copy.sha):
                return copy.sha
        except MemoError:
            pass
        return None

    def _publish_on_own_branch(self, commit: str, *, may_propose: bool, lacks_signature: bool) -> Published | None:
        outcome = self._push(commit, SWEEP_BRANCH, self._lease)
        pull = self.open_pull
        if outcome == "overtaken":
            return None
        if outcome == "queued":
            return Published("deferred", pull_request=pull.html_url if pull else None)
        if outcome != "done":
            raise MemoError(
                f"Both {self._branch} and {SWEEP_BRANCH} are protected. Let the workflow push to the latter."
            )
        if pull is None and may_propose:
            pull = self._open_pull_request()
        if pull is None:
            return Published("staged", commit, lacks_signature=lacks_signature)
        return Published("proposed", commit, pull.html_url, lacks_signature)

    def _open_pull_request(self) -> PullRequest:
        fields = {"title": COMMIT_SUBJECT, "head": SWEEP_BRANCH, "base": self._branch, "body": _PULL_REQUEST_BODY}
        try:
            return self._github.post("/pulls", PullRequest, **fields)
        except MemoError as error:
            raise MemoError(
                f"{self._branch} is protected, so the sweep pushed to {SWEEP_BRANCH}, but it could not open a pull "
                f"request. Allow that under Settings, Actions, General, or open one by hand. {error}"
            ) from None


def is_retention_short(days: int | None, *, protected: bool) -> bool:
    """Whether artifacts may expire while they are still needed. `protected` is said of the default branch."""
    needed = _MIN_RETENTION_DAYS_IF_PROTECTED if protected else _MIN_RETENTION_DAYS
    return days is not None and days < needed


def retention_advice(days: int, *, protected: bool) -> str:
    loss = "earlier attempts get lost"
    if protected:
        loss = "`verify` fails the sweep's pull request once they are gone"
    remedy = "Keep them for 30 days or more, under Settings, Actions, General."
    return f"Artifacts are kept for {count(days, 'day')}, so {loss}. {remedy}"


def is_anchor_key_restricted(github: GitHub) -> bool:
    """Whether GitHub shows that only the default branch can use the environment that holds the anchoring key."""
    path = f"/environments/{_ENVIRONMENT}"
    try:
        policy = github.get(path, _Environment).deployment_branch_policy
        if not (policy and policy.custom_branch_policies):
            return False
        allowed = list(github.pages(f"{path}/deployment-branch-policies", _AllowedRef, "branch_policies"))
        return allowed == [_AllowedRef(github.repository.default_branch)]
    except MemoError:
        return False
