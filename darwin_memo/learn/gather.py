"""Gathers the evidence that `learn` works from: past changes, CI, contributor docs and review comments."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from posixpath import dirname

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import cut_to_tokens, estimate_tokens, utc_day
from darwin_memo.checks.accepted import AcceptedChange, accepted_changes
from darwin_memo.checks.commits import default_tip
from darwin_memo.github.api import GitHub, ReviewComment, environment_token
from darwin_memo.learn.ci_steps import CiStep, Targets, ci_steps, read_targets
from darwin_memo.learn.corrections import find_corrections, tool_names
from darwin_memo.learn.edits import KEY_FILE, PastChange, read_past_changes
from darwin_memo.learn.evidence import (
    COMMIT_DIGITS,
    MAX_TEXT_TOKENS,
    Piece,
    Sort,
    TrackedFiles,
    not_ignored,
    without_secrets,
)
from darwin_memo.store.folder import Store

_MAX_CHANGES = 500

_MAX_GUIDE_FILES = 40
_MAX_PASSAGES = 12
_PROSE = r"(\.(md|markdown|mdx|rst|txt|adoc))"
_GUIDE = re.compile(
    r"(?i)(\.github/|docs?/([^/]+/){0,2})?(contribut|develop|hacking|style.?guide|coding.?(style|standard|guide)"
    rf"|conventions)([\w-]*{_PROSE}?|[\w-]*/[\w/-]+{_PROSE})$"
)
_OTHER_SUBJECT = re.compile(r"(?i)releas|governance|contributors(\.|$)|conduct|licen[sc]e|/api/")
_TEMPLATE = re.compile(rf"(?i)(\.github/|\.gitlab/|docs/)?(pull|merge)_request_templates?(/[\w-]+)?{_PROSE}?$")
_PARAGRAPH = re.compile(r"(?m)(?:^[ \t]*\S.*\n?){1,20}")
_DEMAND = re.compile(r"(?i)\b(must|should|always|never|do not|don't|make sure|please|need to|run|add|before)\b")

_MAX_COMMENTS = 3000
_MIN_COMMENT_LENGTH = 20
_MAX_COMMENT_TOKENS = 200
_MAX_REPLIES = 2
_MAX_HUNK_LINES = 6
# How long a review is taken to last. Of a squashed pull request whose commits are not here, only the end is known.
_REVIEW_SECONDS = 30 * 86400


class GatheredHistory(Struct, frozen=True, kw_only=True):
    """What was read of the default branch, up to `tip`. `notes` are for the user.

    `changes`, oldest first, and `pieces` are what is new since an earlier run. Counting needs the rest too, so `recent`
    has the latest changes and `guides` the passages of contributor docs, whether they are new or not.
    """

    tip: str
    changes: list[AcceptedChange]
    pieces: list[Piece]
    notes: list[str]
    recent: list[PastChange]
    guides: list[Piece]
    repository: TrackedFiles
    targets: Targets
    steps: list[CiStep]
    ci_tools: set[str]


class _NoteTakingStore(Store):
    """The same store, which collects its notices as `notes` instead of giving them."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.root, store.notify, store.progress)
        self.notes: list[str] = []

    def tell(self, notice: str) -> None:
        if notice not in self.notes:
            self.notes.append(notice)


def gather(
    store: Store, *, since: int | None = None, until: int | None = None, after: str | None = None
) -> GatheredHistory:
    """Read the default branch between two times, in seconds. `after` is the tip of an earlier run.

    What that run could read is left out, but for CI's steps, which explain new corrections. Docs and CI are read as
    they stood at `until`. The store's folder need not exist.
    """
    quiet_store = _NoteTakingStore(store)
    notes = quiet_store.notes
    tip = _tip_at(quiet_store, until)

    store.progress("Reading accepted changes and their pull requests")
    accepted = accepted_changes(quiet_store, tip, since=since, last=_MAX_CHANGES)
    if after:
        after = store.git.commit(after)  # A history that was rewritten may have lost it.
    new_changes = _changes_after(store, accepted, tip, after)
    if len(new_changes) == _MAX_CHANGES:
        day = utc_day(new_changes[0].at)
        notes.append(f"The last {_MAX_CHANGES} changes were read, back to {day}. For earlier ones, add --until {day}.")

    store.progress("Reading contributor docs and CI")
    repository = TrackedFiles.of_repository(store.git, tip)
    targets = read_targets(repository)
    steps = ci_steps(repository, targets, notes)
    guides = _read_guides(repository)
    pieces = _guides_after(store, guides, after)
    ci_tools: set[str] = set()
    for step in steps:
        pieces.append(step.piece())
        ci_tools |= tool_names(step.expanded)

    recent = _read_recent(store, accepted, quiet_store)
    new_ids = {change.span.head[:COMMIT_DIGITS] for change in new_changes}
    for piece in find_corrections(quiet_store, recent, ci_tools):
        if piece.id in new_ids:
            pieces.append(piece)
    pieces += review_comments(quiet_store, new_changes, notes)
    return GatheredHistory(
        tip=tip,
        changes=new_changes,
        pieces=_merge_and_mask(pieces),
        notes=notes,
        recent=recent,
        guides=guides,
        repository=repository,
        targets=targets,
        steps=steps,
        ci_tools=ci_tools,
    )


def _tip_at(store: Store, until: int | None) -> str:
    tip = default_tip(store)
    if until is None:
        return tip
    if earlier := store.git.run("rev-list", "--first-parent", "--max-count=1", f"--min-age={until}", tip):
        return earlier
    advice = "It is shallow: run `git fetch --unshallow`." if store.git.is_shallow() else "Choose a later one."
    raise MemoError(f"This clone has no commit on its default branch before that date. {advice}")


def _changes_after(store: Store, changes: list[AcceptedChange], tip: str, after: str | None) -> list[AcceptedChange]:
    if not after:
        return changes
    new_commits = set(store.git.run("rev-list", tip, f"^{after}").split())
    return [change for change in changes if change.span.head in new_commits]


def _read_guides(tracked: TrackedFiles) -> list[Piece]:
    """Passages of the pull request template and of contributor docs. Of long docs, only those that demand most."""
    templates: list[Piece] = []
    for path in tracked.matching(_TEMPLATE)[:_MAX_GUIDE_FILES]:
        templates += _passages(tracked, path, "template")
    docs: list[Piece] = []
    for path in tracked.matching(_GUIDE)[:_MAX_GUIDE_FILES]:
        if not _OTHER_SUBJECT.search(path):
            docs += _passages(tracked, path, "doc")
    most_demanding = sorted(docs, key=lambda piece: -len(_DEMAND.findall(piece.text)))[:_MAX_PASSAGES]
    in_reading_order = [piece for piece in docs if piece in most_demanding]
    return templates[:_MAX_PASSAGES] + in_reading_order


def _passages(tracked: TrackedFiles, path: str, sort: Sort) -> Iterator[Piece]:
    """Cut a file into runs of paragraphs that each fit one piece."""
    # A key is known by its first line, so it is masked before the text is cut.
    content = mask(tracked.read(path))
    passages: dict[int, str] = {}
    start = 0
    for paragraph in _PARAGRAPH.finditer(content):
        if passages and estimate_tokens(passages[start] + paragraph[0]) <= MAX_TEXT_TOKENS:
            passages[start] += paragraph[0]
        else:
            start = paragraph.start()
            passages[start] = paragraph[0]
    for start, passage in passages.items():
        yield Piece(id=tracked.cite(path, content, start), sort=sort, title=path, text=passage, theme=path)


def _guides_after(store: Store, guides: list[Piece], after: str | None) -> list[Piece]:
    """The passages that a run at the commit `after` did not get."""
    if not after:
        return list(guides)
    old_guides = _read_guides(TrackedFiles.of_repository(store.git, after))
    old_texts = {piece.text for piece in old_guides}
    return [piece for piece in guides if piece.text not in old_texts]


def _read_recent(store: Store, changes: list[AcceptedChange], quiet_store: _NoteTakingStore) -> list[PastChange]:
    """Read the changes' paths. If git lacks some, the counts suffer too, so that is both a note and a notice."""
    reader = _NoteTakingStore(store)
    recent = read_past_changes(reader, changes)
    for note in reader.notes:
        quiet_store.tell(note)
        store.tell(note)
    return recent


def review_comments(store: Store, changes: Sequence[AcceptedChange], notes: list[str]) -> list[Piece]:
    """One piece for each thread that a person began on GitHub, in the pull requests of these changes."""
    by_pull_request = {change.pull_request: change for change in changes if change.pull_request}
    if not by_pull_request:
        return []
    if not environment_token():
        notes.append("Review comments were not read. To read them, set GITHUB_TOKEN to the output of `gh auth token`.")
        return []
    threads = _read_threads(store, changes, notes)
    project = store.git.run("rev-parse", "--show-prefix")
    pieces = []
    for thread in threads:
        first = thread[0]
        number = re.search(r"/pull/([0-9]{1,10})#", first.html_url)
        if not number or not first.path or not first.path.startswith(project):
            continue
        change = by_pull_request.get(int(number[1]))
        is_worth_reading = not KEY_FILE.search(first.path) and len(first.body or "") >= _MIN_COMMENT_LENGTH
        if change and is_worth_reading:
            pieces.append(_thread_piece(thread, change, first.path.removeprefix(project)))
    paths = {piece.paths[0] for piece in pieces}
    public = set(not_ignored(store.git, paths))
    return [piece for piece in pieces if piece.paths[0] in public]


def _read_threads(store: Store, changes: Sequence[AcceptedChange], notes: list[str]) -> list[list[ReviewComment]]:
    """The threads whose first comment was read, each with its oldest comment first."""
    store.progress("Reading review comments")
    by_first_id: dict[int, list[ReviewComment]] = {}
    try:
        for comment in _comments_by_people(store, changes, notes):
            by_first_id.setdefault(comment.in_reply_to_id or comment.id, []).append(comment)
    except MemoError as error:
        which = "Some review" if by_first_id else "Review"
        notes.append(f"{which} comments were not read. {error}")
    threads = []
    for first_id, thread in by_first_id.items():
        thread.sort(key=lambda comment: comment.id)
        if thread[0].id == first_id:
            threads.append(thread)
    return threads


def _comments_by_people(store: Store, changes: Sequence[AcceptedChange], notes: list[str]) -> Iterator[ReviewComment]:
    """The newest come first. What was written after the last of `changes` is left out."""
    github = GitHub.from_environment(store.git, store.notify)
    github.wait_seconds_left = 0
    commit_times = []
    for change in changes:
        for commit in change.commits:
            commit_times.append(commit.at)
    since = datetime.fromtimestamp(min(commit_times) - _REVIEW_SECONDS, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    comments = github.pages("/pulls/comments", ReviewComment, sort="created", direction="desc", since=since)
    for number, comment in enumerate(comments):
        if number == _MAX_COMMENTS:
            day = comment.created_at.date()
            notes.append(f"Only the last {_MAX_COMMENTS:,} review comments were read, back to {day}.")
            return
        is_bot = comment.user is not None and comment.user.type == "Bot"
        if not is_bot and comment.created_at.timestamp() <= changes[-1].at:
            yield comment
        github.require_reserve()


def _thread_piece(thread: list[ReviewComment], change: AcceptedChange, path: str) -> Piece:
    first = thread[0]
    hunk_lines = without_secrets(first.diff_hunk).splitlines()[1:]
    code = [f"{path}:", *hunk_lines[-_MAX_HUNK_LINES:]]
    lines = [line[:160] for line in code]
    for comment in thread[: 1 + _MAX_REPLIES]:
        label = "Comment" if comment is first else "Reply"
        body = without_secrets(comment.body or "").strip()
        lines.append(f"{label}: {cut_to_tokens(body, _MAX_COMMENT_TOKENS)}")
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


def _merge_and_mask(pieces: Iterable[Piece]) -> list[Piece]:
    """Make one piece of those with the same id, since a line of CI can run several commands. Then mask them all."""
    by_id: dict[str, Piece] = {}
    for piece in pieces:
        if earlier := by_id.get(piece.id):
            by_id[piece.id] = replace(earlier, text=f"{earlier.text}\n{piece.text}")
        else:
            by_id[piece.id] = piece
    return [piece.masked() for piece in by_id.values()]
