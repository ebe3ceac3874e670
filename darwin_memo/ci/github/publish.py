"""Builds the sweep's commit beside the work tree, and gets it onto the default branch or into a pull request."""

import base64
import os
from typing import Literal

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git, identity

SUBJECT = "darwin-memo: settle and tick"
_BOT = identity("github-actions[bot]", "41898282+github-actions[bot]@users.noreply.github.com")
_PROTECTED = ("GH006", "GH013", "protected branch", "repository rule")
_OVERTAKEN = ("non-fast-forward", "fetch first", "stale info", "cannot lock ref", "failed to update ref")


def act_as_workflow(git: Git) -> None:
    """In Actions the checkout keeps no credentials and has no identity, so git gets both from the environment."""
    token, server = os.environ.get("GITHUB_TOKEN"), os.environ.get("GITHUB_SERVER_URL")
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    git.env |= _BOT
    if token and server:
        header = f"Authorization: basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}"
        key = f"http.{server}/.extraheader"
        settings = ((key, ""), (key, header), ("http.followRedirects", "false"))
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        git.env["GIT_CONFIG_COUNT"] = str(first + len(settings))
        for index, (name, value) in enumerate(settings, start=first):
            git.env |= {f"GIT_CONFIG_KEY_{index}": name, f"GIT_CONFIG_VALUE_{index}": value}


def remote_tip(git: Git, branch: str) -> str | None:
    listed = git.run("ls-remote", "origin", f"refs/heads/{branch}").split()
    if listed and not git.obtain(listed[0]):
        raise MemoError(f"The tip of {branch} could not be fetched from origin.")
    return listed[0] if listed else None


def push(
    git: Git, commit: str, branch: str, *, replacing: str | None = None
) -> Literal["done", "overtaken", "protected"]:
    """With `replacing`, the branch is overwritten if it still stands there; '' means that it must not exist."""
    lease = () if replacing is None else (f"--force-with-lease=refs/heads/{branch}:{replacing}",)
    done = git.call("push", "--porcelain", *lease, "origin", f"{commit}:refs/heads/{branch}")
    said = (done.stdout + done.stderr).decode(errors="replace")
    if done.returncode == 0:
        return "done"
    if any(sign in said for sign in _PROTECTED):
        return "protected"
    if any(sign in said for sign in _OVERTAKEN):
        return "overtaken"
    raise MemoError(
        f"The push to {branch} failed, and the next sweep will redo its work: {' '.join(said.split())[-300:]}"
    )


def last_sweep(git: Git, tip: str) -> int:
    """When a sweep last committed on the way to `tip`, in seconds; 0 if not in the past week."""
    found = git.run("log", "-1", "--format=%ct", "--since=8.days", "--fixed-strings", f"--grep={SUBJECT}", tip)
    return int(found or 0)
