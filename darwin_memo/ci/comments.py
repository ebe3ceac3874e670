"""Lessons from `/lesson` comments on pull requests, by people with write access."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Literal
from urllib.parse import quote

from markdown_it import MarkdownIt
from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.dates import days_ago
from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import unix_lines
from darwin_memo.ci.github.api import GitHub, Missing
from darwin_memo.ci.github.finished import WINDOW_DAYS
from darwin_memo.ci.github.models import Comment
from darwin_memo.ci.mail import is_mail, without_earlier_mail, without_mail
from darwin_memo.ledger.records import Forgetting
from darwin_memo.lessons.add import new_lesson, precedent
from darwin_memo.lessons.draft import draft
from darwin_memo.lessons.holding import distrust
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_LOOK_BACK_DAYS = 14
_PER_COMMENT = 20
_COMMAND = re.compile(r"/lesson(?:\s+|$)")
_HIDDEN = re.compile(r"<!--.*?-->", re.DOTALL)


class Learned(Struct, frozen=True):
    """`source` is the comment's address. `id` is the lesson that says it, if one does."""

    source: str
    result: Literal["added", "held", "duplicate", "refused"]
    id: str | None = None
    reason: str | None = None


class _Access(Struct):
    permission: str


def lessons_in(body: str) -> list[str]:
    """Each runs from a line that starts with `/lesson` to the next.

    Quotations, HTML, suggestions and what a mail client adds are left out.
    """
    body = unix_lines(body)
    mailed = is_mail(body)
    body = without_earlier_mail(body)
    lines = body.split("\n")
    prose: set[int] = set()
    dropped: set[int] = set()
    for block in MarkdownIt().parse(body):
        first, end = block.map or (0, 0)
        if block.type in ("blockquote_open", "html_block") or block.info.strip() == "suggestion":
            dropped.update(range(first, end))
        elif block.level == 0 and block.type in ("paragraph_open", "heading_open"):
            prose.update(range(first, end))
            # Each opening that is never closed would be searched to the end.
            closed, mark, rest = "\n".join(lines[first:end]).rpartition("-->")
            shown = _HIDDEN.sub(lambda hidden: "\n" * hidden[0].count("\n"), closed + mark) + rest
            lines[first:end] = shown.split("\n")
    texts: list[list[str]] = []
    for number, line in enumerate(lines):
        if number in prose and (command := _COMMAND.match(line.lstrip())):
            texts.append([line.lstrip()[command.end() :]])
        elif texts and number not in dropped:
            texts[-1].append(line)
    return [without_mail("\n".join(text).strip(), mailed=mailed) for text in texts]


def learn(store: Store, github: GitHub, tip: str, proposed: Sequence[str]) -> Iterator[Learned]:
    """`proposed` are heads of the sweep's own branch, where a reviewer may have deleted a lesson.

    A lesson's id follows from its comment, so whatever has become of the lesson shows that the comment was taken.
    """
    may_write = cache(partial(_may_write, github))
    with store.transaction() as tx:
        since = max(days_ago(WINDOW_DAYS), min(days_ago(_LOOK_BACK_DAYS), tx.state.totals.tick_at or "9"))
        taken = {key for each in tx.every(Forgetting) for key in (*each.lessons, *(each.rules or ()))}
        taken.update(tx.state.accounts)
    for kind, comment in _comments(github, since):
        for index, text in enumerate(lessons_in(comment.body or "")):
            identifier = hashlib.sha256(f"{github.repository.id} {kind} {comment.id} {index}".encode()).hexdigest()[:16]
            if identifier in taken or _once_held(store, [tip], identifier):
                continue
            if not (comment.user and comment.user.type == "User" and may_write(comment.user.login)):
                break
            if index >= _PER_COMMENT:
                reason = f"The limit is {_PER_COMMENT} lessons a comment. Put the rest into another."
                yield Learned(comment.html_url, "refused", reason=reason)
                break
            taken.add(identifier)
            with store.transaction() as tx:
                deleted = _once_held(store, proposed, identifier)
                learned = None if deleted else _add(store, tx, identifier, text, comment)
                # No lesson stands for the comment, so a receipt does, as for a forgotten rule of a rule file.
                if learned is None or learned.result == "duplicate":
                    tx.append(Forgetting(**tx.stamp(), lessons={}, rules=(identifier,)))
            if learned:
                yield learned


def _comments(github: GitHub, since: str) -> Iterator[tuple[str, Comment]]:
    """Those on a diff, then those in a conversation, which GitHub lists with the comments on issues."""
    for kind in ("pulls", "issues"):
        for comment in github.pages(f"/{kind}/comments", Comment, since=f"{since[:10]}T00:00:00Z"):
            github.require_reserve()
            if "/lesson" in (comment.body or "") and re.search(r"/pull/[0-9]+#[^/]*$", comment.html_url):
                yield kind, comment


def _may_write(github: GitHub, login: str) -> bool:
    """A comment's `author_association` does not say: a member may only read, and a writer may pass for a stranger."""
    try:
        access = github.get(f"/collaborators/{quote(login, safe='')}/permission", _Access)
    except Missing:
        return False
    return access.permission in ("admin", "write")


def _once_held(store: Store, commits: Sequence[str], lesson: str) -> bool:
    path = f"{store.root.name}/{codec.lesson_path(lesson)}"
    return bool(commits and store.git.run("rev-list", "-1", "--full-history", *commits, "--", path))


def _add(store: Store, tx: Transaction, identifier: str, text: str, comment: Comment) -> Learned:
    source = comment.html_url
    path = comment.path and os.path.relpath(store.git.top / comment.path, store.project)
    try:
        wanted = draft(text, paths=[path] if path and not path.startswith("../") else [], source=source)
    except MemoError as refusal:
        return Learned(source, "refused", reason=str(refusal))
    existing, repeats = precedent(tx, wanted)
    if existing:
        return Learned(source, "duplicate", existing)
    held = distrust(wanted) or repeats
    tx.append(replace(new_lesson(tx, wanted, held=held), id=identifier))
    return Learned(source, "held" if held else "added", identifier, held)
