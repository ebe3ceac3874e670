"""Access to GitHub: the objects that we read, a client for its REST API, and fetching from it with git.

The client pages, retries and waits for rate limits, and sends the token to one host only.
"""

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

T = TypeVar("T")

WORKFLOW_FILE = "darwin-memo-evaluate.yml"
WORKFLOW_PATH = f".github/workflows/{WORKFLOW_FILE}"
SWEEP_WORKFLOW_PATH = ".github/workflows/darwin-memo-sweep.yml"
SWEEP_BRANCH = "darwin-memo/sweep"

# All waits for rate limits in one run add up to no more than this.
_MAX_WAIT_SECONDS = 900.0
# Of the hour's requests, these are left for the sweep's commit and for the team's other workflows.
_RESERVED_REQUESTS = 100
_BACKOFF_FACTOR = 0.5
_ORIGIN_URL = re.compile(r"[/@](?P<host>[\w.-]+)(?::\d+)?[:/](?P<name>[\w.-]+/[\w.-]+?)(?:\.git)?/?$")

_BOT_IDENTITY = identity("github-actions[bot]", "41898282+github-actions[bot]@users.noreply.github.com")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head")
_NO_SUCH_COMMIT_PHRASES = ("not our ref", "couldn't find remote ref", "no such remote ref", "unadvertised object")


class Unavailable(MemoError):
    """GitHub could not answer, which says nothing about any task. A later run may get through."""


class RateLimited(Unavailable):
    """The rate limit allows no more requests."""


class NotFound(MemoError):
    """GitHub answered 404 or 410."""


class PermanentlyGone(NotFound):
    """GitHub answered 410: the object existed, and will not come back."""


class Repository(Struct, frozen=True):
    id: int
    default_branch: str = ""


class Branch(Struct, frozen=True):
    """One side of a pull request. `repo` is null once a fork is deleted."""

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
        """The branch that merging it changes."""
        return self.stack.base if self.stack else self.base

    @property
    def from_fork(self) -> bool:
        return self.head.repo is None or self.base.repo is None or self.head.repo.id != self.base.repo.id

    def was_merged_into(self, branch: str) -> bool:
        return bool(self.merged_at) and self.destination.ref == branch


class Run(Struct, frozen=True, kw_only=True):
    """One run of a workflow."""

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
    def is_running(self) -> bool:
        return self.status in ("queued", "in_progress", "requested", "waiting", "pending")

    @property
    def requested_pull(self) -> int | None:
        """The number of the pull request that a dispatch was given. The API shows inputs only in a run's title."""
        title = re.fullmatch(r"Evaluate pull request\s+#?([0-9]{1,10})\s*", self.display_title)
        if title and self.event == "workflow_dispatch":
            return int(title[1])
        return None

    def is_on(self, branch: str) -> bool:
        """Whether it ran on a branch of this repository, with that branch's own workflow."""
        in_this_repository = self.head_repository is not None and self.head_repository.id == self.repository.id
        return in_this_repository and self.event in ("push", "workflow_dispatch") and self.head_branch == branch


class ArtifactRun(Struct, frozen=True):
    id: int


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
    """A comment on a pull request. Only one on the diff has a `path`. `user` is null once an account is deleted."""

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


def environment_token() -> str:
    """The GitHub token in the environment, or an empty string."""
    return (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()


def in_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def dispatch_command(number: int) -> str:
    """The command that evaluates a merged pull request again, as Markdown."""
    return f"`gh workflow run {WORKFLOW_FILE} -f pull_request={number}`"


class GitHub:
    """A client for one repository. `patience` is the number of seconds that it may still wait for rate limits."""

    def __init__(self, name: str, token: str, url: str, notify: Callable[[str], None]) -> None:
        url = url.rstrip("/")
        self.name = name
        self.is_enterprise_server = url.endswith("/api/v3")
        self.wait_seconds_left = _MAX_WAIT_SECONDS
        self._root = f"{url}/repos/{name}"
        self._notify = notify
        self._session = _new_session(token)
        self._requests_left: int | None = None

    @classmethod
    def from_environment(cls, git: Git, notify: Callable[[str], None], name: str | None = None) -> "GitHub":
        token = environment_token()
        if not (token and token.isascii() and token.isprintable()):
            raise MemoError(
                "This needs a GitHub token. Set GITHUB_TOKEN, for example to the output of `gh auth token`."
            )
        url = os.environ.get("GITHUB_API_URL")
        origin = _ORIGIN_URL.search(git.ask("config", "--get", "remote.origin.url") or "")
        name = name or os.environ.get("GITHUB_REPOSITORY")
        if name is None and origin and (url or origin["host"] == "github.com"):
            name = origin["name"]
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
        """Raise if few of this hour's requests are left. Call it before work that the next sweep can do as well."""
        if self._requests_left is not None and self._requests_left < _RESERVED_REQUESTS:
            raise RateLimited(f"Only {self._requests_left} of this hour's requests to GitHub are left.")

    def get(self, path: str, kind: type[T]) -> T:
        return _parse(self._request("GET", self._root + path), kind)

    def post(self, path: str, kind: type[T], **fields: object) -> T:
        return _parse(self._request("POST", self._root + path, json=fields), kind)

    def pages(self, path: str, kind: type[T], key: str | None = None, **params: str) -> Iterator[T]:
        """The items of a listing, fetched as they are asked for. `key` names the list inside each page."""
        response = self._request("GET", self._root + path, params={"per_page": "100", **params})
        while True:
            yield from _parse(response, list[kind], key)  # type: ignore[valid-type]
            next_url = response.links.get("next", {}).get("url")
            if not next_url:
                return
            if urlsplit(next_url)[:2] != urlsplit(self._root)[:2]:
                raise Unavailable(f"GitHub's next page of {path} is on another host, which does not get the token.")
            try:
                response = self._request("GET", next_url)
            except NotFound as error:
                raise Unavailable(f"A listing broke off. {error}") from None

    def download(self, path: str, into: IO[bytes], limit: int) -> None:
        with self._request("GET", self._root + path, stream=True) as response:
            try:
                for chunk in response.iter_content(1 << 16):
                    into.write(chunk)
                    if into.tell() > limit:
                        raise MemoError(f"The artifact is larger than the limit of {text.size_in_words(limit)}.")
            except requests.RequestException as error:
                raise Unavailable(f"A download from GitHub broke off ({type(error).__name__}).") from None

    def _request(self, method: str, url: str, **options: Any) -> requests.Response:
        """Send a request until it succeeds or fails for another reason than the rate limit."""
        request = f"{method} {urlsplit(url).path}"
        while True:
            try:
                response = self._session.request(method, url, timeout=60, **options)
            except requests.RequestException as error:
                cause = type(error).__name__
                raise Unavailable(f"GitHub did not answer {request} ({cause}). Try again later.") from None
            self._note_requests_left(response)
            if response.ok:
                return response
            seconds = _rate_limit_wait(response)
            if seconds is None:
                raise _error_for(response, request)
            self._wait(seconds)

    def _note_requests_left(self, response: requests.Response) -> None:
        # A download is redirected to another host. Only the first answer is the API's own.
        api_response = response.history[0] if response.history else response
        remaining = api_response.headers.get("x-ratelimit-remaining", "")
        if remaining.isdecimal():
            self._requests_left = int(remaining)

    def _wait(self, seconds: float) -> None:
        if seconds > self.wait_seconds_left:
            raise RateLimited(f"GitHub's rate limit is used up for {seconds / 60:.0f} more minutes. Try again then.")
        self._notify(f"Waiting {seconds:.0f} seconds for GitHub's rate limit.")
        self.wait_seconds_left -= seconds
        time.sleep(seconds)


def _new_session(token: str) -> requests.Session:
    # requests drops this header when a redirect changes the host, the port or the scheme.
    def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    session = requests.Session()
    session.auth = authorise
    # No version is named: GitHub retires old ones, Enterprise Server lacks new ones, and we read what all have.
    session.headers["Accept"] = "application/vnd.github+json"
    retry = Retry(
        4, backoff_factor=_BACKOFF_FACTOR, status_forcelist=(500, 502, 503, 504), respect_retry_after_header=False
    )
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session


def _rate_limit_wait(response: requests.Response) -> float | None:
    """The seconds to wait before trying again. None if the failure is not due to a rate limit."""
    if response.status_code not in (403, 429):
        return None
    retry_after = response.headers.get("retry-after", "")
    if retry_after.isdecimal():
        return max(1.0, float(retry_after))
    reset_at = response.headers.get("x-ratelimit-reset", "")
    if response.headers.get("x-ratelimit-remaining") == "0" and reset_at.isdecimal():
        return max(1.0, int(reset_at) - time.time() + 1)
    if response.status_code == 429 or "rate limit" in _error_message(response).lower():
        return 60.0
    return None


def _error_for(response: requests.Response, request: str) -> MemoError:
    status = response.status_code
    message = f"GitHub answered {status} to {request}: {_error_message(response)}."
    if status in (401, 403, 404):
        message += " Check the token and its permissions."
    was_redirected = bool(response.history)
    if status == 404 and not was_redirected:
        return NotFound(message)
    if status == 410 and not was_redirected:
        return PermanentlyGone(message)
    return Unavailable(message)


def _error_message(response: requests.Response) -> str:
    try:
        return text.one_line(str(response.json()["message"]), 200).rstrip(".")
    except (ValueError, KeyError, TypeError):
        return response.reason


def _parse(response: requests.Response, kind: type[T], key: str | None = None) -> T:
    try:
        content = msgspec.json.decode(response.content)
        if key:
            content = content[key]
        return msgspec.convert(content, kind)
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise Unavailable(f"GitHub's answer to {urlsplit(response.url).path} was not understood: {error}.") from None


def act_as_workflow(git: Git) -> None:
    """In Actions, give git the workflow's identity and token. The checkout there has neither."""
    if not in_actions():
        return
    git.env |= _BOT_IDENTITY
    token = os.environ.get("GITHUB_TOKEN")
    server = os.environ.get("GITHUB_SERVER_URL")
    if not (token and server):
        return
    credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    header_key = f"http.{server}/.extraheader"
    settings = [
        (header_key, ""),  # An empty value clears the headers that were set before.
        (header_key, f"Authorization: basic {credentials}"),
        ("http.followRedirects", "false"),
    ]
    already_set = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    git.env["GIT_CONFIG_COUNT"] = str(already_set + len(settings))
    for index, (key, value) in enumerate(settings, start=already_set):
        git.env[f"GIT_CONFIG_KEY_{index}"] = key
        git.env[f"GIT_CONFIG_VALUE_{index}"] = value


def fetch_tip(git: Git, branch: str) -> str | None:
    """Fetch and return the tip of a branch on `origin`. None if there is no such branch."""
    listing = git.run("ls-remote", "origin", f"refs/heads/{branch}").split()
    if not listing:
        return None
    tip = listing[0]
    if not git.obtain(tip):
        raise MemoError(f"The tip of {branch} could not be fetched from origin.")
    return tip


def fetch(git: Git, commit: str) -> bool:
    """Fetch a commit unless it is here. False if `origin` says that it has none; any other failure raises."""
    if git.commit(commit):
        return True
    stderr = git.call(*_FETCH, "origin", commit).stderr
    if git.commit(commit):
        return True
    complaint = " ".join(stderr.decode(errors="replace").split())
    if not complaint or any(phrase in complaint for phrase in _NO_SUCH_COMMIT_PHRASES):
        return False
    raise Unavailable(f"Commit {short(commit)} could not be fetched: {complaint[-200:].rstrip('.')}.")


def prefetch_heads(git: Git, pulls: Iterable[PullRequest]) -> None:
    """Fetch the pull requests' heads in one call. This only saves time: `fetch` still says whether each one came."""
    heads = {f"refs/pull/{pull.number}/head": pull.head.sha for pull in pulls}
    question = "".join(f"{commit}\n" for commit in heads.values())
    answers = git.run("cat-file", "--batch-check", feed=question.encode()).splitlines()
    missing = [ref for ref, answer in zip(heads, answers, strict=True) if answer.endswith("missing")]
    if missing:
        git.call(*_FETCH, "--stdin", "origin", feed="\n".join(missing).encode())
