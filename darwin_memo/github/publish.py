"""Gets the sweep's commit onto the default branch or, where that is protected, into a pull request."""

import time
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.base.text import days_ago
from darwin_memo.github import api
from darwin_memo.github.api import ENVIRONMENT, SWEEP_BRANCH, WORKFLOW_FILE, GitHub, PullRequest
from darwin_memo.ledger.reasons import count

# JOINED publish:
# Gets the sweep's commit onto the default branch or, where that is protected, into a pull request.

SUBJECT = "darwin-memo: settle and tick"
Outcome = Literal["done", "overtaken", "protected", "unsigned", "queued"]
# In this order, since GitHub also calls the first two protection.
_REFUSALS: dict[Outcome, tuple[str, ...]] = {
    "queued": ("queued for merging",),
    "unsigned": ("verified signatures",),
    "protected": ("GH006", "GH013", "protected branch", "repository rule"),
    "overtaken": ("non-fast-forward", "fetch first", "stale info", "cannot lock ref", "failed to update ref"),
}
_BODY = (
    "Settlements, ticks and lessons that the sweep could not push to the protected branch. It adds to this pull "
    "request daily. Merge it by any method; `darwin-memo verify` checks each settlement against its run."
)
_DAY = 86_400


class Published(NamedTuple):
    """`staged`: it is on the sweep's branch, and waits for next week's pull request."""

    result: Literal["pushed", "proposed", "staged", "deferred"]
    commit: str | None = None
    pull_request: str | None = None
    lacks_signature: bool = False


class _Verification(Struct):
    verified: bool = False


class _Made(Struct):
    sha: str
    verification: _Verification | None = None


class Publisher:
    """What the remote held when one try of the sweep began. `staged` is the sweep's own branch, until it is merged."""

    def __init__(self, git: Git, github: GitHub) -> None:
        self._git, self._github = git, github
        self._branch = github.repository.default_branch
        tip = api.remote_tip(git, self._branch)
        if tip is None:
            raise MemoError(f"origin has no branch {self._branch}. Is it the repository {github.name}?")
        self.tip = tip
        self._own = api.remote_tip(git, SWEEP_BRANCH)
        self._lease = f"--force-with-lease=refs/heads/{SWEEP_BRANCH}:{self._own or ''}"
        owner = github.name.partition("/")[0]
        self._latest = latest = next(
            github.pages("/pulls", PullRequest, head=f"{owner}:{SWEEP_BRANCH}", state="all"), None
        )
        self.proposal = latest if latest and latest.state == "open" and self._own else None
        done_with = latest and not self.proposal and latest.head.sha == self._own
        self.staged = None if done_with else self._own

    def reviewed(self) -> list[str]:
        """The heads of its own work that a person may have changed."""
        merged = self._latest.head.sha if self._latest and self._latest.merged_at else None
        return [head for head in (self.staged, merged) if head and api.fetch(self._git, head)]

    def has_committed_today(self) -> bool:
        search = ("log", "-1", "--format=%ct", "--since=2.days", "--fixed-strings", f"--grep={SUBJECT}")
        return int(self._git.run(*search, *filter(None, (self.tip, self.staged))) or 0) // _DAY == time.time() // _DAY

    def is_quiet_week(self) -> bool:
        """Whether the last pull request was merged or closed within the week."""
        return not self.proposal and bool(self._latest and (self._latest.closed_at or "") > days_ago(6.5))

    def publish(self, commit: str, *, may_propose: bool) -> Published | None:
        """None if another push came first."""
        outcome, copy = self._push(commit, self._branch), _Copy(self._git, self._github, commit)
        if outcome == "unsigned" and copy.signed:
            commit = copy.signed
            outcome = self._push(commit, self._branch)
        if outcome == "done" and self.staged:  # All that it held has landed, and must not be carried over again.
            self._git.call("push", self._lease, "origin", f":refs/heads/{SWEEP_BRANCH}")
        if outcome in ("done", "overtaken"):
            return Published("pushed", commit) if outcome == "done" else None

        # Where signatures are required, an unsigned commit would block the pull request too.
        commit, lacking = copy.signed or commit, outcome == "unsigned"
        outcome = self._push(commit, SWEEP_BRANCH, self._lease)
        if outcome == "overtaken":
            return None
        if outcome == "queued":
            return Published("deferred", pull_request=self.proposal.html_url if self.proposal else None)
        if outcome != "done":
            raise MemoError(
                f"Both {self._branch} and {SWEEP_BRANCH} are protected. Let the workflow push to the latter."
            )
        proposal = self.proposal or (self._propose() if may_propose else None)
        address = proposal.html_url if proposal else None
        return Published("proposed" if address else "staged", commit, address, lacking)

    def _push(self, commit: str, branch: str, *options: str) -> Outcome:
        done = self._git.call("push", "--porcelain", *options, "origin", f"{commit}:refs/heads/{branch}")
        said = " ".join((done.stdout + done.stderr).decode(errors="replace").replace("remote:", "").split())
        if done.returncode == 0:
            return "done"
        for outcome, signs in _REFUSALS.items():
            if any(sign in said for sign in signs):
                return outcome
        raise MemoError(f"The push to {branch} failed, and the next sweep will redo its work: {said[-300:]}")

    def _propose(self) -> PullRequest:
        try:
            fields = {"title": SUBJECT, "head": SWEEP_BRANCH, "base": self._branch, "body": _BODY}
            return self._github.post("/pulls", PullRequest, **fields)
        except MemoError as error:
            raise MemoError(
                f"{self._branch} is protected, so the sweep pushed to {SWEEP_BRANCH}, but it could not open a pull "
                f"request. Allow that under Settings, Actions, General, or open one by hand. {error}"
            ) from None


class _Copy:
    def __init__(self, git: Git, github: GitHub, commit: str) -> None:
        self._git, self._github, self._commit = Git(git.top, git.env), github, commit

    @cached_property
    def signed(self) -> str | None:
        """The same commit, made through the API. GitHub signs one that a workflow's or an app's token makes."""
        git, commit = self._git, self._commit
        parent, before, after = git.run("rev-parse", f"{commit}^", f"{commit}^^{{tree}}", f"{commit}^{{tree}}").split()
        paths = git.names("diff", "--name-only", "--no-renames", parent, commit)
        files = [
            {"path": path, "mode": "100644", "type": "blob", "content": (content or b"").decode(errors="replace")}
            for path, content in zip(paths, git.read(*(f"{commit}:{path}" for path in paths)), strict=True)
        ]
        with suppress(MemoError):
            if self._github.post("/git/trees", _Made, base_tree=before, tree=files).sha == after:
                message = git.run("log", "-1", "--format=%B", commit)
                made = self._github.post("/git/commits", _Made, message=message, tree=after, parents=[parent])
                if made.verification and made.verification.verified and api.fetch(git, made.sha):
                    return made.sha
        return None


# JOINED advice:
# Settings of a repository that get in the way, each with its cure.

OLD_UPLOAD = "actions/upload-artifact@c6a366c94c3e0affe28c06c8df20a878f24da3cf"
ENTERPRISE_SERVER = (
    f"Enterprise Server cannot run the current upload-artifact. In {WORKFLOW_FILE}, use `{OLD_UPLOAD} # v3.2.2`, "
    "and in both workflows set `runs-on` to your own runners."
)
UNSIGNED = (
    "The default branch requires signed commits, and GitHub signed none for this token, so the pull request cannot be "
    "merged as it is. Run the sweep in Actions, whose token GitHub signs for, or sign the commit yourself."
)
KEY_ENVIRONMENT = (
    f"Under Settings, Environments, let only the default branch use `{ENVIRONMENT}`. Keep DARWIN_MEMO_ANCHOR_KEY and "
    "DARWIN_MEMO_RPC as its secrets, and not as the repository's, which a workflow on any branch can read."
)
# A pull request may wait a week to be opened, and then for its review.
_DAYS_NEEDED = {True: 14, False: 7}


class _Policy(Struct):
    custom_branch_policies: bool = False


class _Environment(Struct):
    deployment_branch_policy: _Policy | None = None


class _Allowed(Struct):
    name: str
    type: str = "branch"


def is_short(retention: int | None, *, protected: bool) -> bool:
    return retention is not None and retention < _DAYS_NEEDED[protected]


def on_retention(days: int | None, *, protected: bool) -> list[str]:
    if not is_short(days, protected=protected):
        return []
    loss = "`verify` fails the sweep's pull request once they are gone" if protected else "earlier attempts get lost"
    cure = "Keep them for 30 days or more, under Settings, Actions, General."
    return [f"Artifacts are kept for {count(days or 0, 'day')}, so {loss}. {cure}"]


def on_anchor_key(github: GitHub) -> list[str]:
    path = f"/environments/{ENVIRONMENT}"
    with suppress(MemoError):
        policy = github.get(path, _Environment).deployment_branch_policy
        if policy and policy.custom_branch_policies:
            allowed = list(github.pages(f"{path}/deployment-branch-policies", _Allowed, "branch_policies"))
            if allowed == [_Allowed(github.repository.default_branch)]:
                return []
    return [f"The anchoring key may be open to other branches. {KEY_ENVIRONMENT}"]
