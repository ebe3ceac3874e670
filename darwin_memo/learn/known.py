"""What the store and the rule files say already, and what people turned down."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from darwin_memo.base.globs import fixed_part, is_glob, matcher
from darwin_memo.base.patterns import matching_lines
from darwin_memo.cues.index import is_compound
from darwin_memo.learn.evidence import Evidence, Piece, Tracked
from darwin_memo.ledger.records import Learning, Lesson, short
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.duplicates import could_meet
from darwin_memo.lessons.lookalikes import ALIKE, Embed, closeness
from darwin_memo.lessons.relation import Claim, relate
from darwin_memo.rules.sources import Sources
from darwin_memo.search.terms import terms
from darwin_memo.store.folder import NAME, Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tick.vanished import could_run, uses

# JOINED existence:
# Whether the evidence, paths and names in a suggestion exist.

COMMIT_DIGITS = 12
PLACEHOLDER = re.compile(r"<[^<>]*>")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_PLACE = re.compile(r"(?:\./)?(.+?)(?::L?([0-9]{1,9})(?:-L?[0-9]+)?)?")
_SPAN_EXISTENCE = re.compile(r"`([^`\n]+)`")
_WORD = re.compile(r"[\w.<>{}*?$…/@:-]+")
_STANDS_IN = re.compile(r"(?i)[<>{}*?$…@]|\.\.\.|//|(?:\b|_)(?:foo|bar|baz|my|your|example|x+|n+|\d+)(?:\b|_)")
_FILE = re.compile(r"[\w./-]*\w\.(?:py|pyi|md|rst|toml|ya?ml|json|cfg|ini|txt|lock|[jt]sx?|sh|sql|go|rs)|[\w./-]+/")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# What follows one of these, to the end of its clause, is not claimed to exist.
_UNCLAIMED = re.compile(
    r"(?i)\b(?:not|never|no|\w+n['’]t|avoid|without|instead of|rather than|over|replace|such as|like|e\.g)\b"
    r"(?:`[^`\n]*`|(?![.;:!?] |, (?:use|call|but|and|run)\b| with\b).)*"
    r"|`[^`\n]*`(?= (?:is|was|are|were|has been) (?:gone|removed|deprecated|renamed|no longer))"
)
# A name that is left only in these is gone.
_PAST = (f":(exclude,glob)**/{NAME}/**", ":(exclude,icase,glob)**/change[ls]*")


class Existence:
    def __init__(self, tracked: Tracked, evidence: Evidence) -> None:
        self._tracked = tracked
        self._repository = Tracked.whole(tracked.git, tracked.commit)
        self._pieces = evidence.pieces

    def cited(self, citation: str) -> str | None:
        """The citation as it is stored, or None if there is no such thing."""
        citation = citation.strip(" []`")
        if _COMMIT.fullmatch(citation) and (commit := self._tracked.git.commit(citation)):
            return commit[:COMMIT_DIGITS]
        if pieces := self.pieces(citation):
            return pieces[0].id
        place = _PLACE.fullmatch(citation)
        if place and int(place[2] or 1) <= len(self._tracked.read(place[1]).splitlines()):
            return f"{place[1]}:{place[2] or 1}"
        return None

    def pieces(self, citation: str) -> list[Piece]:
        """Those that it names: by their id, the start of their commit, or their pull request."""
        found = []
        for piece in self._pieces:
            by_commit = _COMMIT.fullmatch(citation) and piece.id.startswith(citation[:COMMIT_DIGITS])
            if by_commit or citation in (piece.id, f"#{piece.pull_request}"):
                found.append(piece)
        return found

    def has_files(self, glob: str) -> bool:
        return any(map(matcher([glob]), self._tracked.files))

    def could_be_needed(self, glob: str) -> bool:
        """A folder of news files may be empty after a release, but for one file that keeps it."""
        return self.has_files(glob) or (is_glob(glob) and self.has_files(fixed_part(glob)))

    def missing_name(self, text: str, forbid: Iterable[str]) -> str | None:
        """The first target, file or identifier that the text gives as if it existed, and that the project lacks."""
        project = self._repository
        for use in uses(_UNCLAIMED.sub(" ", text)):
            if not (could_run(use, project.files, project.read) or self._is_mentioned(use.name)):
                return str(use)
        for name in dict.fromkeys(_claimed_names(text, list(forbid))):
            if not self._is_file(name) and not self._is_mentioned(name):
                return name
        return None

    def _is_file(self, name: str) -> bool:
        """Or a folder, or a module. It may be given from any folder."""
        part = f"/{name.removeprefix('./').strip('/')}"
        return any(f"{part}/" in f"/{path}/" or f"{part}." in f"/{path}" for path in self._repository.files)

    def _is_mentioned(self, name: str) -> bool:
        search = ("grep", "--quiet", "-I", "--fixed-strings", "-e", name.rstrip("/"), self._tracked.commit)
        return self._repository.git.ask(*search, "--", ".", *_PAST) is not None


def _claimed_names(text: str, forbid: list[str]) -> Iterator[str]:
    # A word inside backticks, as in `x is not None`, denies nothing.
    joined = _SPAN_EXISTENCE.sub(
        lambda span: span[0].replace(" ", ",").replace(",not,", ",").replace("-no-", "-"), text
    )
    claims = _UNCLAIMED.sub(" ", joined)
    unquoted = [
        word
        for word in _SPAN_EXISTENCE.sub(" ", claims).split()
        if "/" in word and _FILE.fullmatch(word.rstrip(".,;:"))
    ]
    for span in (*_SPAN_EXISTENCE.findall(claims), *(word.rstrip(".,;:") for word in unquoted)):
        if any(list(matching_lines(pattern, span.encode())) for pattern in forbid):
            continue
        for word in _WORD.findall(span):
            if _STANDS_IN.search(word):
                continue
            if _FILE.fullmatch(word):
                yield word
            else:
                yield from filter(is_compound, _NAME.findall(word))


# JOINED known:
# What the store and the rule files say already, and what people turned down.

_SPAN = re.compile(r"`([^`\n]+)`")
# With the same evidence, so much likeness is enough.
_RELATED = 0.4
_STATUSES = {"active": "is active", "held": "waits for review", "removed": "was rejected or removed"}


class Known:
    """`active`, `proposed` and `rejected` are the lessons that the agent is shown, newest first."""

    def __init__(self, store: Store, tx: Transaction) -> None:
        sources = Sources(store)
        self.rule_files = sources.found(["."]).files
        self._rules = [rule.draft for rule in sources.rules(["."])]
        self.runs = list(tx.every(Learning))
        self._lessons = []
        self.active: list[Lesson] = []
        self.proposed: list[Lesson] = []
        self.rejected: list[Lesson] = []
        learned = {lesson for run in self.runs for lesson in run.proposed}
        for written, account in reversed(list(tx.lessons())):
            lesson = replace(written, paths=tx.state.paths(written.id, written.paths))
            self._lessons.append((lesson, tx.state.follow(lesson.id) or account))
            if account.status == "active" and not account.rule:
                self.active.append(lesson)
            elif account.status == "held" and lesson.id in learned:
                self.proposed.append(lesson)
            elif account.status == "removed" and lesson.id in learned:
                self.rejected.append(lesson)

    def active_lesson(self, prefix: str) -> Lesson | None:
        found = [lesson for lesson in self.active if len(prefix) >= 4 and lesson.id.startswith(prefix)]
        return found[0] if len(found) == 1 else None

    def repetition(self, draft: Draft, embed: Embed, replaced: Iterable[Lesson] = ()) -> str | None:
        """Why this draft is not new, if it is not. It may resemble the lessons that it is to replace."""
        going = {lesson.id for lesson in replaced}
        for lesson, standing in self._lessons:
            if standing.id in going or standing.removed_by in ("file", "undo"):
                continue
            which = f"{short(standing.id)}, which {_STATUSES[standing.status]}"
            if standing.status == "held" and lesson.replaces in going:
                return f"That lesson has a new version already: {which}."
            if says_the_same(draft, lesson, embed):
                return f"It repeats {which}."
            if same_evidence(draft.evidence or (), lesson.evidence or ()) and (
                (standing.status == "removed" and _may_be_reworded(draft, lesson))
                or closeness(draft.text, lesson.text, embed) >= _RELATED
            ):
                return f"It rests on the same evidence as {which}."
        for rule in self._rules:
            if says_the_same(draft, rule, embed):
                return f"{rule.source} says that already."
        return None

    def was_doubted(self, lesson: str, evidence: Iterable[str]) -> bool:
        doubts = (doubt for run in self.runs for doubt in run.doubted)
        return any(doubt.lesson == lesson and same_evidence(evidence, doubt.evidence) for doubt in doubts)


def _may_be_reworded(draft: Draft, rejected: Lesson) -> bool:
    """One correction can teach several things, so it takes a second piece of evidence, or a word in common."""
    return len(draft.evidence or ()) > 1 or not set(terms(draft.text)).isdisjoint(terms(rejected.text))


def same_evidence(new: Iterable[str], old: Iterable[str]) -> bool:
    """Whether most of the new evidence is old."""
    cited = set(map(_cut, new))
    return 2 * len(cited.intersection(map(_cut, old))) > len(cited)


def _cut(citation: str) -> str:
    return citation[:COMMIT_DIGITS] if citation.isalnum() else citation


def says_the_same(draft: Draft, other: Draft | Lesson, embed: Embed) -> bool:
    """By its check, or by its words. Lessons that quote different code differ, however alike the rest is."""
    if not could_meet(draft.paths, other.paths):
        return False
    if _same_check(draft, other):
        return True
    mine, theirs = set(_SPAN.findall(draft.text)), set(_SPAN.findall(other.text))
    if mine and theirs and 2 * len(mine & theirs) < len(mine | theirs):
        return False
    alike = closeness(draft.text, other.text, embed) >= ALIKE
    return alike and relate(Claim(other.text), Claim(draft.text)) != "contradiction"


def _same_check(draft: Draft, other: Draft | Lesson) -> bool:
    if draft.forbid and set(draft.forbid) == set(other.forbid or ()):
        return True
    if draft.needs_run and other.needs_run:
        return _names_the_command(draft.needs_run, other.text) and _names_the_command(other.needs_run, draft.text)
    same_trigger = _folders(draft.paths) == _folders(other.paths) and (draft.on_code or None) == (other.on_code or None)
    return bool(draft.needs) and same_trigger and _folders(draft.needs or ()) == _folders(other.needs or ())


def _names_the_command(patterns: Iterable[str], text: str) -> bool:
    commands = "\n".join(_SPAN.findall(text)).encode()
    return any(list(matching_lines(pattern, commands)) for pattern in patterns)


def _folders(globs: Iterable[str]) -> set[str]:
    return {fixed_part(glob).rstrip("/") for glob in globs}
