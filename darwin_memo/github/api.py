"""GitHub's REST API: paging, retries and rate limits, with the token sent to one host only."""

import base64
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cached_property
from typing import IO, Any, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
from msgspec import Struct
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git, identity
from darwin_memo.ledger.records import Commit, short

# JOINED models:
# The few fields of GitHub's objects that we read.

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


# JOINED api:
# GitHub's REST API: paging, retries and rate limits, with the token sent to one host only.

T = TypeVar("T")
# All waits for rate limits in one run add up to no more than this many seconds.
PATIENCE = 900
# Of the hour's requests, these are left for the sweep's commit and for the team's other workflows.
_RESERVE = 100
_BACKOFF = 0.5


class Unavailable(MemoError):
    """GitHub could not answer, which says nothing about any task. A later run may get through."""


class Exhausted(Unavailable):
    """The rate limit allows no more."""


class Missing(MemoError):
    """404 or 410."""


class Gone(Missing):
    """410: it was there, and will not come back."""


def given_token() -> str:
    return (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()


class GitHub:
    """`patience` is the seconds for which it may still wait for rate limits."""

    def __init__(self, name: str, token: str, url: str, notify: Callable[[str], None]) -> None:
        self.name = name
        self.is_enterprise_server = url.rstrip("/").endswith("/api/v3")
        self._remaining: int | None = None
        self._root = f"{url.rstrip('/')}/repos/{name}"
        self._notify = notify
        self.patience = float(PATIENCE)
        self._session = requests.Session()
        # No version is named: GitHub retires old ones, Enterprise Server lacks new ones, and we read what all have.
        self._session.headers["Accept"] = "application/vnd.github+json"

        # requests drops this header when a redirect changes the host, the port or the scheme.
        def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = f"Bearer {token}"
            return request

        self._session.auth = authorise
        retry = Retry(
            4, backoff_factor=_BACKOFF, status_forcelist=(500, 502, 503, 504), respect_retry_after_header=False
        )
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry))

    @classmethod
    def from_environment(cls, git: Git, notify: Callable[[str], None], name: str | None = None) -> "GitHub":
        token = given_token()
        if not token or not (token.isascii() and token.isprintable()):
            raise MemoError(
                "This needs a GitHub token. Set GITHUB_TOKEN, for example to the output of `gh auth token`."
            )
        url = os.environ.get("GITHUB_API_URL")
        origin = git.ask("config", "--get", "remote.origin.url") or ""
        found = re.search(r"[/@]([\w.-]+)(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", origin)
        name = name or os.environ.get("GITHUB_REPOSITORY")
        if name is None and found and (url or found[1] == "github.com"):
            name = found[2]
        if name is None or not re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", name):
            raise MemoError(
                "Cannot tell which GitHub repository this is. Set GITHUB_REPOSITORY to OWNER/NAME, "
                "and GITHUB_API_URL too for GitHub Enterprise."
            )
        return cls(name, token, url or "https://api.github.com", notify)

    @cached_property
    def repository(self) -> Repository:
        return self.get("", Repository)

    def require_reserve(self) -> None:
        """Before starting on work that the next sweep can do as well."""
        if self._remaining is not None and self._remaining < _RESERVE:
            raise Exhausted(f"Only {self._remaining} of this hour's requests to GitHub are left.")

    def get(self, path: str, kind: type[T]) -> T:
        return _parsed(self._request("GET", self._root + path), kind)

    def post(self, path: str, kind: type[T], **fields: object) -> T:
        return _parsed(self._request("POST", self._root + path, json=fields), kind)

    def pages(self, path: str, kind: type[T], key: str | None = None, **params: str) -> Iterator[T]:
        """The items of a listing, fetched as they are asked for. `key` names the list inside each page."""
        response = self._request("GET", self._root + path, params={"per_page": "100", **params})
        while True:
            yield from _parsed(response, list[kind], key)  # type: ignore[valid-type]
            following = response.links.get("next", {}).get("url")
            if not following:
                return
            if urlsplit(following)[:2] != urlsplit(self._root)[:2]:
                raise Unavailable(f"GitHub's next page of {path} is on another host, which does not get the token.")
            try:
                response = self._request("GET", following)
            except Missing as error:
                raise Unavailable(f"A listing broke off. {error}") from None

    def download(self, path: str, into: IO[bytes], limit: int) -> None:
        with self._request("GET", self._root + path, stream=True) as response:
            try:
                for chunk in response.iter_content(1 << 16):
                    into.write(chunk)
                    if into.tell() > limit:
                        raise MemoError(f"The artifact is larger than the limit of {text.size(limit)}.")
            except requests.RequestException as error:
                raise Unavailable(f"A download from GitHub broke off ({type(error).__name__}).") from None

    def _request(self, method: str, url: str, **options: Any) -> requests.Response:
        what = f"{method} {urlsplit(url).path}"
        while True:
            try:
                response = self._session.request(method, url, timeout=60, **options)
            except requests.RequestException as error:
                raise Unavailable(f"GitHub did not answer {what} ({type(error).__name__}). Try again later.") from None
            if (left := (response.history or [response])[0].headers.get("x-ratelimit-remaining", "")).isdecimal():
                self._remaining = int(left)
            if response.ok:
                return response
            wait = _rate_limit_wait(response)
            if wait is None:
                absent = {} if response.history else {404: Missing, 410: Gone}
                error_type = absent.get(response.status_code, Unavailable)
                advice = " Check the token and its permissions." if response.status_code in (401, 403, 404) else ""
                raise error_type(f"GitHub answered {response.status_code} to {what}: {_message(response)}.{advice}")
            if wait > self.patience:
                raise Exhausted(f"GitHub's rate limit is used up for {wait / 60:.0f} more minutes. Try again then.")
            self._notify(f"Waiting {wait:.0f} seconds for GitHub's rate limit.")
            self.patience -= wait
            time.sleep(wait)


def _rate_limit_wait(response: requests.Response) -> float | None:
    if response.status_code not in (403, 429):
        return None
    after, reset = response.headers.get("retry-after", ""), response.headers.get("x-ratelimit-reset", "")
    if after.isdecimal():
        return max(1.0, float(after))
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(1.0, int(reset) - time.time() + 1)
    return 60.0 if response.status_code == 429 or "rate limit" in _message(response).lower() else None


def _message(response: requests.Response) -> str:
    try:
        return text.one_line(str(response.json()["message"]), 200).rstrip(".")
    except (ValueError, KeyError, TypeError):
        return response.reason


def _parsed(response: requests.Response, kind: type[T], key: str | None = None) -> T:
    try:
        content = msgspec.json.decode(response.content)
        return msgspec.convert(content[key] if key else content, kind)
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise Unavailable(f"GitHub's answer to {urlsplit(response.url).path} was not understood: {error}.") from None


# JOINED remote:
# Git's way to GitHub: credentials, and fetches that tell a commit that is gone from one that did not come.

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
