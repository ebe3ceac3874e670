"""What reviewers asked for on GitHub, in the pull requests that were accepted."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from posixpath import dirname

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import within
from darwin_memo.checks.accepted import AcceptedChange
from darwin_memo.ci.github.api import GitHub, given_token
from darwin_memo.ci.github.models import ReviewComment
from darwin_memo.learn.edits import KEY_FILE
from darwin_memo.learn.evidence import Piece, without_secrets
from darwin_memo.learn.tracked import not_ignored
from darwin_memo.store.folder import Store

_COMMENTS = 3000
# Of a squashed pull request whose commits are not here, only the end is known.
_SECONDS_OF_REVIEW = 30 * 86400
_SHORTEST, _HUNK_LINES, _REPLIES, _COMMENT_TOKENS = 20, 6, 2, 200


def review_comments(store: Store, changes: Sequence[AcceptedChange], notes: list[str]) -> list[Piece]:
    """One piece for each thread that a person began. What was written after the last of `changes` is left out."""
    pulls = {change.pull_request: change for change in changes if change.pull_request}
    if not pulls:
        return []
    if not given_token():
        notes.append("Review comments were not read. To read them, set GITHUB_TOKEN to the output of `gh auth token`.")
        return []
    threads: dict[int, list[ReviewComment]] = {}
    store.progress("Reading review comments")
    try:
        for comment in _listed(store, changes, notes):
            threads.setdefault(comment.in_reply_to_id or comment.id, []).append(comment)
    except MemoError as error:
        notes.append(f"{'Some review' if threads else 'Review'} comments were not read. {error}")
    project = store.git.run("rev-parse", "--show-prefix")
    pieces = []
    for first, thread in threads.items():
        thread.sort(key=lambda comment: comment.id)
        number = re.search(r"/pull/([0-9]{1,10})#", thread[0].html_url)
        change = pulls.get(int(number[1])) if number else None
        if (
            change
            and thread[0].id == first
            and _is_worth_reading(thread[0])
            and str(thread[0].path).startswith(project)
        ):
            pieces.append(_piece(thread, change, str(thread[0].path).removeprefix(project)))
    public = set(not_ignored(store.git, {piece.paths[0] for piece in pieces}))
    return [piece for piece in pieces if piece.paths[0] in public]


def _listed(store: Store, changes: Sequence[AcceptedChange], notes: list[str]) -> Iterator[ReviewComment]:
    """People's comments, newest first."""
    github = GitHub.from_environment(store.git, store.notify)
    github.patience = 0
    begun = min(commit.at for change in changes for commit in change.commits) - _SECONDS_OF_REVIEW
    since = datetime.fromtimestamp(begun, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    listing = github.pages("/pulls/comments", ReviewComment, sort="created", direction="desc", since=since)
    for number, comment in enumerate(listing):
        if number == _COMMENTS:
            notes.append(f"Only the last {_COMMENTS:,} review comments were read, back to {comment.created_at.date()}.")
            return
        is_bot = comment.user is not None and comment.user.type == "Bot"
        if not is_bot and comment.created_at.timestamp() <= changes[-1].at:
            yield comment
        github.require_reserve()


def _is_worth_reading(comment: ReviewComment) -> bool:
    return bool(comment.path) and not KEY_FILE.search(str(comment.path)) and len(comment.body or "") >= _SHORTEST


def _piece(thread: list[ReviewComment], change: AcceptedChange, path: str) -> Piece:
    first = thread[0]
    lines = [f"{path}:", *without_secrets(first.diff_hunk).splitlines()[1:][-_HUNK_LINES:]]
    lines = [line[:160] for line in lines]
    for comment in thread[: 1 + _REPLIES]:
        said = within(without_secrets(comment.body or "").strip(), _COMMENT_TOKENS)
        lines.append(f"{'Comment' if comment is first else 'Reply'}: {said}")
    return Piece(
        id=first.html_url,
        sort="review comment",
        title=change.subject,
        text="\n".join(lines),
        theme=f"review of {dirname(path) or path}",
        at=int(first.created_at.timestamp()),
        pull_request=change.pull_request,
        paths=(path,),
    )
