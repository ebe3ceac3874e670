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

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import days_ago, unix_lines
from darwin_memo.github.api import Comment, GitHub, Missing
from darwin_memo.github.pull_requests import WINDOW_DAYS
from darwin_memo.ledger.records import Forgetting
from darwin_memo.lessons.add import new_lesson, precedent
from darwin_memo.lessons.draft import distrust, draft
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# JOINED mail:
# Finds where the words of a comment end, and what a mail client added begins.

_SIGNATURE = re.compile(
    r"--|[—–]|(?:sent (?:from|with|via|using) (?:my|outlook|mail|yahoo|gmail|\[?proton|superhuman|samsung|spark)"
    r"|get \[?outlook for|von meinem|envoyé (?:de|depuis) mon|enviado (?:desde mi|do meu)|inviato da"
    r"|verstuurd vanaf mijn|reply to this email directly|you are receiving this because"
    r"|confidentiality notice|this (?:e-?mail|message)\b.{0,60}\b(?:is|are|be|contains?) "
    r"(?:strictly )?(?:confidential|privileged|intended (?:only|solely)))\b.*"
    r"|(?:(?:best|kind|warm|warmest|many|with) )*(?:regards|wishes|thanks|thank you|cheers|best|sincerely"
    r"|all the best|yours(?: sincerely| truly)?|thanks (?:and|&) regards|(?:viele|beste|liebe) grüße"
    r"|mit freundlichen grüßen|cordialement|saludos|met vriendelijke groet)"
    r"(?:[,.!]?|, (?-i:[A-Z]\w+(?: [A-Z]\w+)?))",
    re.IGNORECASE,
)
_ADDRESS = r"[\w*]@[\w*-]+\.[\w*]"  # GitHub turns an address into ***@***.***.
_WHEN = re.compile(r"\b\d{1,2}[:h.]\d\d\b|\b20\d\d(?!\d)|\b\d\d?/\d\d?/\d\d\b")
_OPENS_REPLY = re.compile(r"(?:On|Am|Le|El|Op|Il|Em|Den|Dne|W dniu|在) |20\d\d\D|\w{2,3}\.?, \d")
_WROTE = re.compile(r"\b(?:wrote|schrieb|a écrit|escribió|schreef|ha scritto|escreveu|skrev|napisał|napsal)\b|写道")
_DIVIDER = re.compile(
    r"-{2,} ?(?:original|forwarded|ursprüngliche|message d'origine|mensaje original|replied|原始邮件)[\w ]{0,20}-{2,}"
    r"|begin forwarded message:",
    re.IGNORECASE,
)
_FROM = re.compile(r"\**(?:From|Von|De|Da|Van|Från|Od|发件人|差出人) ?[:：]")
_SENT = re.compile(r"\**(?:Sent|Date|Gesendet|Datum|Envoyé|Enviad[oa]|Inviato|Verzonden|Skickat|发送时间|送信日時)")
_RULE = re.compile(r"[-_=]{3,}|")
_NAME = re.compile(r"[-–— *]*[A-ZÀ-Þ][\w.'-]*(?: (?:[A-ZÀ-Þ][\w.'-]*|van|von|de|der)){1,3}\**(?: ?[,|].*)?")
_PHONE = r"(?:\+|\b(?i:tel|phone|mobile|cell|[tmp])[.:]+ ?)\(?\d[\d ().-]{7,}"
_CONTACT = re.compile(rf"{_ADDRESS}|{_PHONE}|\b\d{{3}}\)?[ .-]\d{{3}}[.-]\d{{4}}\b")
_HEADER_LINES, _CARD_LINES, _OPENING_WORDS = 3, 8, 5


def is_mail(body: str) -> bool:
    """Whether a comment has a reply header, which Apple Mail puts inside the quotation, or an earlier mail."""
    lines = [line.lstrip("> ") for line in _prose_lines(body)]
    for number in range(len(lines)):
        ahead = lines[number : number + 5]
        if _opens_reply_header(ahead) or _opens_earlier_mail(ahead):
            return True
    return False


def without_earlier_mail(body: str) -> str:
    """Outlook puts the mail that is answered under the reply, unquoted. A `/lesson` in it is someone else's."""
    lines = _prose_lines(body)
    for number in range(len(lines)):
        if _opens_earlier_mail(lines[number : number + 5]):
            return "\n".join(body.split("\n")[:number])
    return body


def without_mail(text: str, *, mailed: bool = False) -> str:
    """A lesson up to its signature, reply header or earlier mail. Its first line, and code, are never taken for those.

    `mailed` says that the comment is known to be a mail.
    """
    lines = _prose_lines(text)
    end = len(lines)
    for number in range(1, len(lines)):
        ahead = lines[number : number + 5]
        if _SIGNATURE.fullmatch(lines[number]) or _opens_reply_header(ahead) or _opens_earlier_mail(ahead):
            end, mailed = number, True
            break
    if mailed:
        end = _before_blanks_and_rules(lines, end)
    for number in range(max(1, end - _CARD_LINES), end):
        rest = lines[number:end]
        if not lines[number - 1] and (_is_calling_card(rest, mailed) or (mailed and _gives_contact(rest))):
            end = _before_blanks_and_rules(lines, number)
            break
    return "\n".join(text.split("\n")[:end]).rstrip()


def _prose_lines(text: str) -> list[str]:
    """Its lines, trimmed, with a stand-in for each line of a code block."""
    lines = [line.strip()[:300] for line in text.split("\n")]
    for block in MarkdownIt().parse(text):
        if block.type in ("fence", "code_block") and block.map:
            for number in range(*block.map):
                lines[number] = "(code)."
    return lines


def _before_blanks_and_rules(lines: Sequence[str], end: int) -> int:
    while end > 1 and _RULE.fullmatch(lines[end - 1]):
        end -= 1
    return end


def _opens_reply_header(lines: Sequence[str]) -> bool:
    """Such as "On 5 Jan 2026, Pat wrote:", which a client may wrap."""
    is_usual = _OPENS_REPLY.match(lines[0])
    header = ""
    for line in lines[: _HEADER_LINES if is_usual else 1]:
        if not line or header.endswith(".") or (header and _OPENS_REPLY.match(line)):
            return False
        header = f"{header} {line}"
        if header.endswith((":", "：")):
            has_address = re.search(_ADDRESS, header)
            if _WROTE.search(header):
                return bool(has_address or (is_usual and _WHEN.search(header)))
            return bool(has_address and _WHEN.search(header) and ">" in header)
    return False


def _opens_earlier_mail(lines: Sequence[str]) -> bool:
    if _DIVIDER.fullmatch(lines[0]):
        return True
    return bool(_FROM.match(lines[0])) and any(_SENT.match(line) for line in lines[1:])


def _is_calling_card(lines: Sequence[str], mailed: bool) -> bool:
    """A signature that nothing sets off: a name, and then no sentence. Outside a mail it must give a way to call."""
    if not _NAME.fullmatch(lines[0]) or lines[0].startswith(("- ", "* ")):
        return False
    for line in lines:
        if line.endswith((".", ":", "!", "?")) and not re.search(r"\b(?:Inc|Ltd|Co|Corp|St|Jr)\.$", line):
            return False
    return mailed or any(_CONTACT.search(line) for line in lines)


def _gives_contact(lines: Sequence[str]) -> bool:
    """One paragraph that opens with a few words, and goes on to a number or address that stands in no sentence."""
    opening = lines[0]
    if not all(lines) or len(opening.split()) > _OPENING_WORDS or opening.startswith(("- ", "* ")):
        return False
    return not opening.endswith(":") and any(_CONTACT.search(line) and not line.endswith(".") for line in lines[1:])


# JOINED comments:
# Lessons from `/lesson` comments on pull requests, by people with write access.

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
