"""Git's way to GitHub: credentials, and fetches that tell a commit that is gone from one that did not come."""

import base64
import os
from collections.abc import Iterable

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git, identity
from darwin_memo.ci.github.api import Unavailable
from darwin_memo.ci.github.models import PullRequest
from darwin_memo.ledger.records import short

_BOT = identity("github-actions[bot]", "41898282+github-actions[bot]@users.noreply.github.com")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head")
_GONE = ("not our ref", "couldn't find remote ref", "no such remote ref", "unadvertised object")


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


def fetch(git: Git, commit: str) -> bool:
    """False only if `origin` says that it has no such commit."""
    if git.commit(commit):
        return True
    said = " ".join(git.call(*_FETCH, "origin", commit).stderr.decode(errors="replace").split())
    if git.commit(commit):
        return True
    if not said or any(sign in said for sign in _GONE):
        return False
    raise Unavailable(f"Commit {short(commit)} could not be fetched: {said[-200:].rstrip('.')}.")


def fetch_heads(git: Git, pulls: Iterable[PullRequest]) -> None:
    """In one call, which is only quicker: `fetch` still decides for each."""
    heads = {f"refs/pull/{pull.number}/head": pull.head.sha for pull in pulls}
    found = git.run("cat-file", "--batch-check", feed="".join(f"{each}\n" for each in heads.values()).encode())
    if absent := [ref for ref, line in zip(heads, found.splitlines(), strict=True) if line.endswith("missing")]:
        git.call(*_FETCH, "--stdin", "origin", feed="\n".join(absent).encode())
