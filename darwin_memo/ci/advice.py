"""Settings of a repository that get in the way, each with its cure."""

from contextlib import suppress

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.ci.github.api import GitHub
from darwin_memo.ci.github.models import ENVIRONMENT, WORKFLOW_FILE
from darwin_memo.ledger.reasons import count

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
