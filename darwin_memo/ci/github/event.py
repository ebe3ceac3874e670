"""What the running workflow was started for, and how a step answers it."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import msgspec

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.ci.github.models import PullRequest
from darwin_memo.ledger.records import Commit


class _Payload(msgspec.Struct):
    pull_request: PullRequest | None = None
    before: Commit | None = None
    inputs: dict[str, object] | None = None


class Trigger(NamedTuple):
    """`target` is the tip that the change is meant for; None where there is nothing to compare with.

    `asked_for` is the number of the pull request that a dispatch was given.
    """

    event: str
    head: str
    target: str | None
    pull_request: PullRequest | None = None
    asked_for: int | None = None


def read_trigger(git: Git, default_branch: str) -> Trigger:
    event, path = os.environ.get("GITHUB_EVENT_NAME"), os.environ.get("GITHUB_EVENT_PATH")
    if not event or not path:
        raise MemoError("This command runs inside GitHub Actions. By hand, use `darwin-memo task evaluate`.")
    try:
        payload = msgspec.json.decode(text.read_text(Path(path), 32 << 20), type=_Payload)
    except msgspec.DecodeError as error:
        raise MemoError(f"The event in {path} was not understood: {error}.") from None
    if pull := payload.pull_request:
        # The checkout is GitHub's trial merge, whose first parent is the target as it was when the run began.
        # In a stack it is the stack's base instead, which would make the layers below part of this change.
        trial_merge = git.commit("HEAD^2") == pull.head.sha and pull.destination.ref == pull.base.ref
        return Trigger(event, pull.head.sha, git.commit("HEAD^1") if trial_merge else pull.base.sha, pull)
    head = git.resolve()
    if event == "push":
        # What a force-push replaced is no target, and the job that runs the tests has no token to fetch it.
        before = payload.before
        return Trigger(event, head, git.merge_base(before, head) if before and git.obtain(before) else None)
    given = str((payload.inputs or {}).get("pull_request") or "").strip()
    if given and not re.fullmatch(r"#?[1-9][0-9]{0,9}", given):
        raise MemoError(f"The input pull_request must be a pull request's number, not {given[:40]!r}.")
    if os.environ.get("GITHUB_REF") == f"refs/heads/{default_branch}":
        return Trigger(event, head, git.commit("HEAD^1"), asked_for=int(given.lstrip("#")) if given else None)
    if given:
        raise MemoError(f"The input pull_request is for one that is merged. Run the workflow on {default_branch}.")
    return Trigger(event, head, git.commit(f"refs/remotes/origin/{default_branch}"))


def run_url() -> str | None:
    server, name, run = (os.environ.get(f"GITHUB_{each}") for each in ("SERVER_URL", "REPOSITORY", "RUN_ID"))
    return f"{server}/{name}/actions/runs/{run}" if server and name and run else None


def append_to(variable: str, content: str) -> None:
    """Write to the file that Actions names in GITHUB_OUTPUT or GITHUB_STEP_SUMMARY, if it names one."""
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8") as file:
            file.write(content)
