"""Takes lessons from `/lesson` comments on pull requests, by people with write access.

A comment may have been sent by mail, so a lesson ends where what the mail client added begins.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import days_ago, unix_lines
from darwin_memo.github.api import Comment, GitHub, NotFound
from darwin_memo.github.pull_requests import WINDOW_DAYS
from darwin_memo.ledger.records import Forgetting
from darwin_memo.lessons.add import find_precedent, new_lesson
from darwin_memo.lessons.draft import make_draft, reason_to_hold
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_MIN_LOOK_BACK_DAYS = 14
_MAX_LESSONS_PER_COMMENT = 20
_COMMAND = re.compile(r"/lesson(?:\s+|$)")
_HTML_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)

# What mail clients add to a reply.
_MAX_REPLY_HEADER_LINES = 3
_MAX_MAIL_HEADER_LINES = 5
_MAX_CONTACT_LINES = 8
_MAX_CONTACT_OPENING_WORDS = 5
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
_EMAIL = r"[\w*]@[\w*-]+\.[\w*]"  # GitHub turns an address into ***@***.***.
_DATE_OR_TIME = re.compile(r"\b\d{1,2}[:h.]\d\d\b|\b20\d\d(?!\d)|\b\d\d?/\d\d?/\d\d\b")
_OPENS_REPLY = re.compile(r"(?:On|Am|Le|El|Op|Il|Em|Den|Dne|W dniu|在) |20\d\d\D|\w{2,3}\.?, \d")
_WROTE = re.compile(r"\b(?:wrote|schrieb|a écrit|escribió|schreef|ha scritto|escreveu|skrev|napisał|napsal)\b|写道")
_DIVIDER = re.compile(
    r"-{2,} ?(?:original|forwarded|ursprüngliche|message d'origine|mensaje original|replied|原始邮件)[\w ]{0,20}-{2,}"
    r"|begin forwarded message:",
    re.IGNORECASE,
)
_FROM_FIELD = re.compile(r"\**(?:From|Von|De|Da|Van|Från|Od|发件人|差出人) ?[:：]")
_DATE_FIELD = re.compile(
    r"\**(?:Sent|Date|Gesendet|Datum|Envoyé|Enviad[oa]|Inviato|Verzonden|Skickat|发送时间|送信日時)"
)
_BLANK_OR_RULE = re.compile(r"[-_=]{3,}|")
_PERSON_NAME = re.compile(r"[-–— *]*[A-ZÀ-Þ][\w.'-]*(?: (?:[A-ZÀ-Þ][\w.'-]*|van|von|de|der)){1,3}\**(?: ?[,|].*)?")
_PHONE = r"(?:\+|\b(?i:tel|phone|mobile|cell|[tmp])[.:]+ ?)\(?\d[\d ().-]{7,}"
_CONTACT = re.compile(rf"{_EMAIL}|{_PHONE}|\b\d{{3}}\)?[ .-]\d{{3}}[.-]\d{{4}}\b")


class CommentLesson(Struct, frozen=True):
    """What became of one `/lesson`. `source` is the comment's address, and `id` the lesson that says it, if any."""

    source: str
    result: Literal["added", "held", "duplicate", "refused"]
    id: str | None = None
    reason: str | None = None


class _Access(Struct):
    permission: str


def take_lessons(store: Store, github: GitHub, tip: str, reviewed_heads: Sequence[str]) -> Iterator[CommentLesson]:
    """Add the lessons of recent comments to the store, each only once.

    A lesson's id follows from its comment, so whatever has become of the lesson shows that the comment was taken.
    `reviewed_heads` are heads of the sweep's own branch, where a reviewer may have deleted a lesson.
    """

    @cache
    def may_write(login: str) -> bool:
        return _has_write_access(github, login)

    with store.transaction() as tx:
        since = _search_start(tx)
        taken = _known_ids(tx)
    for listing, comment in _lesson_comments(github, since):
        for index, text in enumerate(lessons_in(comment.body or "")):
            origin = f"{github.repository.id} {listing} {comment.id} {index}"
            lesson_id = hashlib.sha256(origin.encode()).hexdigest()[:16]
            if lesson_id in taken or _was_ever_committed(store, [tip], lesson_id):
                continue
            if not (comment.user and comment.user.type == "User" and may_write(comment.user.login)):
                break
            if index >= _MAX_LESSONS_PER_COMMENT:
                reason = f"The limit is {_MAX_LESSONS_PER_COMMENT} lessons a comment. Put the rest into another."
                yield CommentLesson(comment.html_url, "refused", reason=reason)
                break
            taken.add(lesson_id)
            with store.transaction() as tx:
                if _was_ever_committed(store, reviewed_heads, lesson_id):  # A reviewer has deleted it.
                    _mark_as_taken(tx, lesson_id)
                    continue
                lesson = _add_lesson(store, tx, lesson_id, text, comment)
            yield lesson


def _search_start(tx: Transaction) -> str:
    """The time from which to read comments: two weeks ago, or the last tick if that is earlier, within the window."""
    since = days_ago(_MIN_LOOK_BACK_DAYS)
    if tx.state.totals.tick_at:
        since = min(since, tx.state.totals.tick_at)
    return max(since, days_ago(WINDOW_DAYS))


def _known_ids(tx: Transaction) -> set[str]:
    """The ids of every lesson in the store, and of all that was forgotten or marked as taken."""
    ids = set(tx.state.accounts)
    for forgetting in tx.every(Forgetting):
        ids.update(forgetting.lessons, forgetting.rules or ())
    return ids


def _lesson_comments(github: GitHub, since: str) -> Iterator[tuple[str, Comment]]:
    """The comments on pull requests that hold `/lesson`, each with the name of the listing that it came from.

    Those on a diff come first, then those in a conversation, which GitHub lists with the comments on issues.
    """
    for listing in ("pulls", "issues"):
        for comment in github.pages(f"/{listing}/comments", Comment, since=f"{since[:10]}T00:00:00Z"):
            github.require_reserve()
            if "/lesson" in (comment.body or "") and re.search(r"/pull/[0-9]+#[^/]*$", comment.html_url):
                yield listing, comment


def _was_ever_committed(store: Store, heads: Sequence[str], lesson_id: str) -> bool:
    path = f"{store.root.name}/{codec.lesson_path(lesson_id)}"
    return bool(heads and store.git.run("rev-list", "-1", "--full-history", *heads, "--", path))


def _has_write_access(github: GitHub, login: str) -> bool:
    """Ask GitHub. A comment's `author_association` does not say: a member may only read, a writer seem a stranger."""
    try:
        access = github.get(f"/collaborators/{quote(login, safe='')}/permission", _Access)
    except NotFound:
        return False
    return access.permission in ("admin", "write")


def _mark_as_taken(tx: Transaction, lesson_id: str) -> None:
    """Record a `/lesson` for which no lesson stands, in the same way as a forgotten rule of a rule file."""
    tx.append(Forgetting(**tx.stamp(), lessons={}, rules=(lesson_id,)))


def _add_lesson(store: Store, tx: Transaction, lesson_id: str, text: str, comment: Comment) -> CommentLesson:
    source = comment.html_url
    paths = []
    if comment.path:
        path = os.path.relpath(store.git.top / comment.path, store.project)
        if not path.startswith("../"):
            paths.append(path)
    try:
        lesson_draft = make_draft(text, paths=paths, source=source)
    except MemoError as refusal:
        return CommentLesson(source, "refused", reason=str(refusal))
    existing_id, repeat_reason = find_precedent(tx, lesson_draft)
    if existing_id:
        _mark_as_taken(tx, lesson_id)
        return CommentLesson(source, "duplicate", existing_id)
    hold_reason = reason_to_hold(lesson_draft) or repeat_reason
    tx.append(replace(new_lesson(tx, lesson_draft, held=hold_reason), id=lesson_id))
    return CommentLesson(source, "held" if hold_reason else "added", lesson_id, hold_reason)


def lessons_in(body: str) -> list[str]:
    """The texts of a comment's lessons. Each runs from a line that starts with `/lesson` to the next such line.

    Quotations, HTML, suggestions and what a mail client adds are left out.
    """
    body = unix_lines(body)
    mailed = _is_mail(body)
    body = _without_earlier_mail(body)
    lines = body.split("\n")
    prose: set[int] = set()
    left_out: set[int] = set()
    for block in _blocks(body):
        start, end = block.map or (0, 0)
        if block.type in ("blockquote_open", "html_block") or block.info.strip() == "suggestion":
            left_out.update(range(start, end))
        elif block.level == 0 and block.type in ("paragraph_open", "heading_open"):
            prose.update(range(start, end))
            lines[start:end] = _without_html_comments(lines[start:end])

    lessons: list[list[str]] = []
    for number, line in enumerate(lines):
        command = _COMMAND.match(line.lstrip())
        if command and number in prose:
            lessons.append([line.lstrip()[command.end() :]])
        elif lessons and number not in left_out:
            lessons[-1].append(line)
    return [without_mail("\n".join(lesson).strip(), mailed=mailed) for lesson in lessons]


def _blocks(text: str) -> list[Token]:
    """The blocks of Markdown. What is inside their lines is not parsed, since open brackets make that slow."""
    return MarkdownIt().disable("inline").parse(text)


def _without_html_comments(lines: Sequence[str]) -> list[str]:
    """The same number of lines, with the HTML comments cut out."""
    # Search only up to the last `-->`. Each `<!--` that is never closed would be searched to the end.
    closed, last_close, rest = "\n".join(lines).rpartition("-->")
    visible = _HTML_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), closed + last_close)
    return (visible + rest).split("\n")


def _is_mail(body: str) -> bool:
    """Whether a comment has a reply header, which Apple Mail puts inside the quotation, or an earlier mail."""
    lines = [line.lstrip("> ") for line in _prose_lines(body)]
    return any(_opens_reply_header(lines, number) or _opens_earlier_mail(lines, number) for number in range(len(lines)))


def _without_earlier_mail(body: str) -> str:
    """Cut off the mail that is answered, which Outlook leaves unquoted. A `/lesson` in it is someone else's."""
    lines = _prose_lines(body)
    for number in range(len(lines)):
        if _opens_earlier_mail(lines, number):
            return "\n".join(body.split("\n")[:number])
    return body


def without_mail(text: str, *, mailed: bool = False) -> str:
    """A lesson up to its signature, reply header or earlier mail. Its first line, and code, are never taken for those.

    `mailed` says that the comment is known to be a mail.
    """
    lines = _prose_lines(text)
    end = len(lines)
    for number in range(1, len(lines)):
        is_signature = _SIGNATURE.fullmatch(lines[number])
        if is_signature or _opens_reply_header(lines, number) or _opens_earlier_mail(lines, number):
            end = number
            mailed = True
            break
    if mailed:
        end = _before_blanks_and_rules(lines, end)
    for number in range(max(1, end - _MAX_CONTACT_LINES), end):
        if lines[number - 1]:  # Contact details start a paragraph.
            continue
        rest = lines[number:end]
        if _is_name_and_details(rest, mailed) or (mailed and _is_contact_paragraph(rest)):
            end = _before_blanks_and_rules(lines, number)
            break
    return "\n".join(text.split("\n")[:end]).rstrip()


def _prose_lines(text: str) -> list[str]:
    """The text's lines, trimmed, with a placeholder for each line of a code block."""
    lines = [line.strip()[:300] for line in text.split("\n")]
    for block in _blocks(text):
        if block.type in ("fence", "code_block") and block.map:
            for number in range(*block.map):
                lines[number] = "(code)."
    return lines


def _opens_reply_header(lines: Sequence[str], start: int) -> bool:
    """Whether a header such as "On 5 Jan 2026, Pat wrote:" begins at this line. A client may wrap it."""
    has_usual_opening = _OPENS_REPLY.match(lines[start])
    max_lines = _MAX_REPLY_HEADER_LINES if has_usual_opening else 1
    header = ""
    for line in lines[start : start + max_lines]:
        if not line or header.endswith(".") or (header and _OPENS_REPLY.match(line)):
            return False
        header = f"{header} {line}"
        if header.endswith((":", "：")):
            has_email = re.search(_EMAIL, header)
            has_date = _DATE_OR_TIME.search(header)
            if _WROTE.search(header):
                return bool(has_email or (has_usual_opening and has_date))
            return bool(has_email and has_date and ">" in header)
    return False


def _opens_earlier_mail(lines: Sequence[str], start: int) -> bool:
    """Whether this line is a divider such as "--- Original Message ---", or a "From:" with a date soon after it."""
    if _DIVIDER.fullmatch(lines[start]):
        return True
    if not _FROM_FIELD.match(lines[start]):
        return False
    return any(_DATE_FIELD.match(line) for line in lines[start + 1 : start + _MAX_MAIL_HEADER_LINES])


def _before_blanks_and_rules(lines: Sequence[str], end: int) -> int:
    """Move `end` back over blank lines and horizontal rules, but keep the first line."""
    while end > 1 and _BLANK_OR_RULE.fullmatch(lines[end - 1]):
        end -= 1
    return end


def _is_name_and_details(lines: Sequence[str], mailed: bool) -> bool:
    """Whether this is a signature that nothing sets off: a name, and then no sentence.

    Outside a mail, it must also give a phone number or an email address.
    """
    if not _PERSON_NAME.fullmatch(lines[0]) or lines[0].startswith(("- ", "* ")):
        return False
    for line in lines:
        if line.endswith((".", ":", "!", "?")) and not re.search(r"\b(?:Inc|Ltd|Co|Corp|St|Jr)\.$", line):
            return False
    return mailed or any(_CONTACT.search(line) for line in lines)


def _is_contact_paragraph(lines: Sequence[str]) -> bool:
    """Whether this is one paragraph that opens with a few words, and has a number or address outside any sentence."""
    opening = lines[0]
    if not all(lines) or len(opening.split()) > _MAX_CONTACT_OPENING_WORDS:
        return False
    if opening.startswith(("- ", "* ")) or opening.endswith(":"):
        return False
    return any(_CONTACT.search(line) and not line.endswith(".") for line in lines[1:])
