"""Gathers the evidence that `learn` works from."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from posixpath import dirname

from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.screening import suspicion
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import tokens, within
from darwin_memo.checks.accepted import AcceptedChange, accepted_changes
from darwin_memo.checks.commits import default_tip
from darwin_memo.github.api import GitHub, ReviewComment, given_token
from darwin_memo.learn.ci_steps import ci_steps
from darwin_memo.learn.corrections import corrections
from darwin_memo.learn.edits import KEY_FILE, read_stories
from darwin_memo.learn.evidence import TEXT_TOKENS, Evidence, Piece, Sort, Tracked, not_ignored, without_secrets
from darwin_memo.store.folder import Store
from darwin_memo.tick.replay import Episode

# JOINED guides:
# Contributor docs and the pull request template, in passages.

_PROSE = r"(\.(md|markdown|mdx|rst|txt|adoc))"
_GUIDE = re.compile(
    r"(?i)(\.github/|docs?/([^/]+/){0,2})?(contribut|develop|hacking|style.?guide|coding.?(style|standard|guide)"
    rf"|conventions)([\w-]*{_PROSE}?|[\w-]*/[\w/-]+{_PROSE})$"
)
_OTHER_SUBJECT = re.compile(r"(?i)releas|governance|contributors(\.|$)|conduct|licen[sc]e|/api/")
_TEMPLATE = re.compile(rf"(?i)(\.github/|\.gitlab/|docs/)?(pull|merge)_request_templates?(/[\w-]+)?{_PROSE}?$")
_PARAGRAPH = re.compile(r"(?m)(?:^[ \t]*\S.*\n?){1,20}")
_ASKS = re.compile(r"(?i)\b(must|should|always|never|do not|don't|make sure|please|need to|run|add|before)\b")
_FILES, _PASSAGES = 40, 12


def guides(tracked: Tracked) -> list[Piece]:
    """Of long docs, only the passages that ask most of a contributor."""
    templates: list[Piece] = []
    for path in tracked.matching(_TEMPLATE)[:_FILES]:
        templates += _passages(tracked, path, "template")
    docs: list[Piece] = []
    for path in tracked.matching(_GUIDE)[:_FILES]:
        if not _OTHER_SUBJECT.search(path):
            docs += _passages(tracked, path, "doc")
    chosen = sorted(docs, key=lambda piece: -len(_ASKS.findall(piece.text)))[:_PASSAGES]
    return templates[:_PASSAGES] + [piece for piece in docs if piece in chosen]


def _passages(tracked: Tracked, path: str, sort: Sort) -> Iterator[Piece]:
    # A key is known by its first line, so it is masked before the text is cut.
    content = mask(tracked.read(path))
    passages: dict[int, str] = {}
    start = 0
    for paragraph in _PARAGRAPH.finditer(content):
        if not passages or tokens(passages[start] + paragraph[0]) > TEXT_TOKENS:
            start = paragraph.start()
        passages[start] = passages.get(start, "") + paragraph[0]
    for start, passage in passages.items():
        yield Piece(id=tracked.cite(path, content, start), sort=sort, title=path, text=passage, theme=path)


# JOINED review_comments:
# What reviewers asked for on GitHub, in the pull requests that were accepted.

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


# JOINED gather:
# Gathers the evidence that `learn` works from.

CHANGES = 500


class _Noting(Store):
    """The same store, which keeps what it could not read as notes."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.root, store.notify, store.progress)
        self.notes: list[str] = []

    def tell(self, notice: str) -> None:
        if notice not in self.notes:
            self.notes.append(notice)


def gather(store: Store, *, since: int | None = None, until: int | None = None, after: str | None = None) -> Evidence:
    """Read the default branch between two times, in seconds. `after` is the tip of an earlier run.

    What that run could read is left out, but for CI's steps, which explain new corrections. Docs and CI are read as
    they stood at `until`. The store's folder need not exist.
    """
    store = _Noting(store)
    notes = store.notes
    tip = _tip(store, until)
    store.progress("Reading accepted changes and their pull requests")
    recent = accepted_changes(store, tip, since=since, last=CHANGES)
    after = store.git.commit(after) if after else None  # A history that was rewritten may have lost it.
    changes = _unread(store, recent, tip, after) if after else recent
    if len(changes) == CHANGES:
        first = time.strftime("%Y-%m-%d", time.gmtime(changes[0].at))
        notes.append(f"The last {CHANGES} changes were read, back to {first}. For earlier ones, add --until {first}.")

    store.progress("Reading contributor docs and CI")
    tracked = Tracked.whole(store.git, tip)
    steps = ci_steps(tracked, notes)
    known = {piece.text for piece in guides(Tracked.whole(store.git, after))} if after else set()
    pieces = [piece for piece in guides(tracked) if piece.text not in known]
    pieces += [step.piece() for step in steps]

    new = {change.span.head[:12] for change in changes}
    pieces += [piece for piece in corrections(store, read_stories(store, recent), steps) if piece.id in new]
    pieces += review_comments(store, changes, notes)
    return Evidence(tip=tip, pieces=_joined(pieces), changes=changes, recent=recent, notes=notes)


def _tip(store: Store, until: int | None) -> str:
    tip = default_tip(store)
    if until is None:
        return tip
    if earlier := store.git.run("rev-list", "--first-parent", "--max-count=1", f"--min-age={until}", tip):
        return earlier
    advice = "It is shallow: run `git fetch --unshallow`." if store.git.is_shallow() else "Choose a later one."
    raise MemoError(f"This clone has no commit on its default branch before that date. {advice}")


def _unread(store: Store, recent: list[AcceptedChange], tip: str, after: str) -> list[AcceptedChange]:
    unread = set(store.git.run("rev-list", tip, f"^{after}").split())
    return [change for change in recent if change.span.head in unread]


def _joined(pieces: Iterable[Piece]) -> list[Piece]:
    """Masked, and one for each id: a line of CI can run several commands."""
    joined: dict[str, Piece] = {}
    for piece in pieces:
        earlier = joined.get(piece.id)
        joined[piece.id] = replace(earlier, text=f"{earlier.text}\n{piece.text}") if earlier else piece
    return [piece.masked() for piece in joined.values()]


# JOINED batch:
# Chooses the evidence that the agent reads.

CORRECTIONS, COMMENTS = ("correction", "clean-up"), ("review comment",)
_COMMENTS_BATCH = 60
# Tokens for what says how things should be done. What people did about it matters more.
_STANDING = {"template": 1_500, "CI step": 5_000, "doc": 10_000}


def gives_orders(piece: Piece) -> bool:
    return suspicion(piece.title, piece.text, *piece.paths) is not None


def draw_batch(evidence: Evidence, size: int, cap: float) -> list[Piece]:
    """Up to `size` corrections, with review comments, docs and CI's steps."""
    harmless = [piece for piece in evidence.pieces if not gives_orders(piece)]
    seed = int(evidence.tip[:16], 16)
    batch = []
    for sort, room in _STANDING.items():
        batch += _fitting([piece for piece in harmless if piece.sort == sort], room)
    batch += _replayed([piece for piece in harmless if piece.sort in CORRECTIONS], size, cap, seed)
    batch += _replayed([piece for piece in harmless if piece.sort in COMMENTS], _COMMENTS_BATCH, cap, seed)
    return batch


def _fitting(pieces: Sequence[Piece], room: int) -> list[Piece]:
    fitting = []
    for piece in pieces:
        if tokens(piece.text) <= room:
            fitting.append(piece)
            room -= tokens(piece.text)
    return fitting


def _kind(piece: Piece) -> tuple[str, ...]:
    """A forgotten command is one kind wherever it strikes. A folder is too wide for one: it may hold all the code."""
    return (piece.theme,) if piece.theme.startswith("run ") else (piece.theme, *piece.paths[:1])


def _replayed(pieces: Sequence[Piece], size: int, cap: float, seed: int) -> list[Piece]:
    """Replay spreads the batch evenly over the themes. One kind of correction gets at most `cap` of the places."""
    from darwin_memo.tick.replay import Limiters, draw  # NumPy would slow the MCP server's start.

    seen: Counter[tuple[str, ...]] = Counter()
    episodes = []
    newest_first = sorted(pieces, key=lambda piece: -piece.at)
    for number, piece in enumerate(newest_first):
        seen[_kind(piece)] += 1
        if seen[_kind(piece)] <= max(1, cap * size):
            episodes.append(Episode(id=str(number), kind=piece.theme))
    if not episodes:
        return []
    drawn = draw(episodes, size, Limiters(cap=cap), seed).episodes
    return [newest_first[number] for number in sorted(int(episode.id) for episode in drawn)]
