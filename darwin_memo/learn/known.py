"""What a suggested lesson is compared with: the lessons that are known already, and what exists in the project."""

import re
from collections.abc import Iterable, Iterator, Sequence

from darwin_memo.base.globs import fixed_part, is_glob, matcher
from darwin_memo.base.patterns import matching_lines
from darwin_memo.cues.index import is_compound
from darwin_memo.learn.evidence import COMMIT_DIGITS, Piece, TrackedFiles
from darwin_memo.ledger.records import Learning, Lesson, short
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.duplicates import paths_may_overlap
from darwin_memo.lessons.lookalikes import ALIKE, Embed, closeness
from darwin_memo.lessons.relation import Claim, relate
from darwin_memo.rules.sources import Sources
from darwin_memo.search.terms import terms
from darwin_memo.store.folder import NAME, Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tick.vanished import commands_in, could_run

# Two lessons with the same evidence need be only this close in meaning to count as one.
_MIN_CLOSENESS_WITH_SAME_EVIDENCE = 0.4
_STATUS_WORDS = {"active": "is active", "held": "waits for review", "removed": "was rejected or removed"}

_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_FILE_AND_LINE = re.compile(r"(?:\./)?(.+?)(?::L?([0-9]{1,9})(?:-L?[0-9]+)?)?")
_BACKTICKED = re.compile(r"`([^`\n]+)`")
_WORD = re.compile(r"[\w.<>{}*?$…/@:-]+")
_PLACEHOLDER_WORD = re.compile(r"(?i)[<>{}*?$…@]|\.\.\.|//|(?:\b|_)(?:foo|bar|baz|my|your|example|x+|n+|\d+)(?:\b|_)")
_FILE = re.compile(r"[\w./-]*\w\.(?:py|pyi|md|rst|toml|ya?ml|json|cfg|ini|txt|lock|[jt]sx?|sh|sql|go|rs)|[\w./-]+/")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# What follows one of these, to the end of its clause, is not claimed to exist.
_UNCLAIMED = re.compile(
    r"(?i)\b(?:not|never|no|\w+n['’]t|avoid|without|instead of|rather than|over|replace|such as|like|e\.g)\b"
    r"(?:`[^`\n]*`|(?![.;:!?] |, (?:use|call|but|and|run)\b| with\b).)*"
    r"|`[^`\n]*`(?= (?:is|was|are|were|has been) (?:gone|removed|deprecated|renamed|no longer))"
)
# A name that is left only in these is gone.
_PLACES_OF_OLD_NAMES = (f":(exclude,glob)**/{NAME}/**", ":(exclude,icase,glob)**/change[ls]*")


class KnownLessons:
    """What the store and the rule files say already, and what people turned down.

    `active`, `proposed` and `rejected` are the lessons that the agent is shown, newest first.
    """

    def __init__(self, store: Store, tx: Transaction) -> None:
        sources = Sources(store)
        self.rule_files = sources.find_files(["."]).files
        self._rules = [rule.draft for rule in sources.rules(["."])]
        self.runs = list(tx.every(Learning))
        learned_ids: set[str] = set()
        for run in self.runs:
            learned_ids.update(run.proposed)

        # Each lesson, with the account of whichever lesson now stands for it.
        self._lessons_and_accounts = []
        self.active: list[Lesson] = []
        self.proposed: list[Lesson] = []
        self.rejected: list[Lesson] = []
        for stored, account in reversed(list(tx.lessons())):
            lesson = tx.state.with_current_paths(stored)
            self._lessons_and_accounts.append((lesson, tx.state.follow(lesson.id) or account))
            if account.status == "active" and not account.rule:
                self.active.append(lesson)
            elif account.status == "held" and lesson.id in learned_ids:
                self.proposed.append(lesson)
            elif account.status == "removed" and lesson.id in learned_ids:
                self.rejected.append(lesson)

    def active_lesson(self, prefix: str) -> Lesson | None:
        """The active lesson whose id starts so, if there is exactly one."""
        matches = [lesson for lesson in self.active if lesson.id.startswith(prefix)]
        if len(prefix) < 4 or len(matches) != 1:
            return None
        return matches[0]

    def why_not_new(self, draft: Draft, embed: Embed, replaced: Iterable[Lesson] = ()) -> str | None:
        """Why this draft is not new, or None if it is. It may resemble the lessons that it is to replace."""
        replaced_ids = {lesson.id for lesson in replaced}
        for lesson, account in self._lessons_and_accounts:
            if account.id in replaced_ids or account.removed_by in ("file", "undo"):
                continue
            description = f"{short(account.id)}, which {_STATUS_WORDS[account.status]}"
            if account.status == "held" and lesson.replaces in replaced_ids:
                return f"That lesson has a new version already: {description}."
            if says_the_same(draft, lesson, embed):
                return f"It repeats {description}."
            if _is_mostly_same_evidence(draft.evidence or (), lesson.evidence or ()):
                rewords_rejected = account.status == "removed" and _may_be_reworded(draft, lesson)
                if rewords_rejected or closeness(draft.text, lesson.text, embed) >= _MIN_CLOSENESS_WITH_SAME_EVIDENCE:
                    return f"It rests on the same evidence as {description}."
        for rule in self._rules:
            if says_the_same(draft, rule, embed):
                return f"{rule.source} says that already."
        return None

    def was_removal_proposed(self, lesson_id: str, evidence: Sequence[str]) -> bool:
        """Whether an earlier run proposed to remove the lesson, on mostly the same evidence."""
        for run in self.runs:
            for doubt in run.doubted:
                if doubt.lesson == lesson_id and _is_mostly_same_evidence(evidence, doubt.evidence):
                    return True
        return False


class ProjectLookup:
    """Says whether the evidence, paths and names in a suggestion exist."""

    def __init__(self, project: TrackedFiles, repository: TrackedFiles, pieces: Sequence[Piece]) -> None:
        self._project = project
        self._repository = repository
        self._pieces = pieces

    def resolve_citation(self, citation: str) -> str | None:
        """The citation as it is stored, or None if there is no such commit, piece of evidence or line."""
        citation = citation.strip(" []`")
        if _COMMIT.fullmatch(citation):
            commit = self._project.git.commit(citation)
            if commit:
                return commit[:COMMIT_DIGITS]
        if pieces := self.cited_pieces(citation):
            return pieces[0].id
        if place := _FILE_AND_LINE.fullmatch(citation):
            path, line = place.groups(default="1")
            if int(line) <= len(self._project.read(path).splitlines()):
                return f"{path}:{line}"
        return None

    def cited_pieces(self, citation: str) -> list[Piece]:
        """The pieces that a citation names: by their id, the start of their commit, or their pull request."""
        is_commit = _COMMIT.fullmatch(citation)
        pieces = []
        for piece in self._pieces:
            is_its_commit = is_commit and piece.id.startswith(citation[:COMMIT_DIGITS])
            if is_its_commit or citation in (piece.id, f"#{piece.pull_request}"):
                pieces.append(piece)
        return pieces

    def has_files(self, glob: str) -> bool:
        matches = matcher([glob])
        return any(matches(path) for path in self._project.files)

    def has_files_or_folder(self, glob: str) -> bool:
        """Its folder is enough: after a release, one for news files may hold only the file that keeps it in git."""
        return self.has_files(glob) or (is_glob(glob) and self.has_files(fixed_part(glob)))

    def missing_name(self, text: str, forbid: Sequence[str]) -> str | None:
        """The first target, file or identifier that the text gives as if it existed, and that the project lacks."""
        repository = self._repository
        for use in commands_in(_UNCLAIMED.sub(" ", text)):
            if not could_run(use, repository.files, repository.read) and not self._is_mentioned(use.name):
                return str(use)
        for name in dict.fromkeys(_claimed_names(text, forbid)):
            if not self._is_path(name) and not self._is_mentioned(name):
                return name
        return None

    def _is_path(self, name: str) -> bool:
        """Whether it names a file, a folder or a module, as seen from any folder."""
        part = f"/{name.removeprefix('./').strip('/')}"
        return any(f"{part}/" in f"/{path}/" or f"{part}." in f"/{path}" for path in self._repository.files)

    def _is_mentioned(self, name: str) -> bool:
        search = ("grep", "--quiet", "-I", "--fixed-strings", "-e", name.rstrip("/"), self._repository.commit)
        return self._repository.git.ask(*search, "--", ".", *_PLACES_OF_OLD_NAMES) is not None


def says_the_same(draft: Draft, other: Draft | Lesson, embed: Embed) -> bool:
    """Whether two lessons have the same check, or mean the same.

    Lessons that quote different code differ, however alike the rest is.
    """
    if not paths_may_overlap(draft.paths, other.paths):
        return False
    if _has_same_check(draft, other):
        return True
    quotes = set(_BACKTICKED.findall(draft.text))
    other_quotes = set(_BACKTICKED.findall(other.text))
    if quotes and other_quotes and 2 * len(quotes & other_quotes) < len(quotes | other_quotes):
        return False
    is_alike = closeness(draft.text, other.text, embed) >= ALIKE
    return is_alike and relate(Claim(other.text), Claim(draft.text)) != "contradiction"


def _has_same_check(draft: Draft, other: Draft | Lesson) -> bool:
    if draft.forbid and set(draft.forbid) == set(other.forbid or ()):
        return True
    if draft.needs_run and other.needs_run:
        return _quotes_a_match(other.text, draft.needs_run) and _quotes_a_match(draft.text, other.needs_run)
    if not draft.needs:
        return False
    return (
        _fixed_parts(draft.paths) == _fixed_parts(other.paths)
        and (draft.on_code or ()) == (other.on_code or ())
        and _fixed_parts(draft.needs) == _fixed_parts(other.needs or ())
    )


def _quotes_a_match(text: str, patterns: Iterable[str]) -> bool:
    return _matches_any(patterns, "\n".join(_BACKTICKED.findall(text)))


def _matches_any(patterns: Iterable[str], text: str) -> bool:
    return any(list(matching_lines(pattern, text.encode())) for pattern in patterns)


def _fixed_parts(globs: Iterable[str]) -> set[str]:
    return {fixed_part(glob).rstrip("/") for glob in globs}


def _is_mostly_same_evidence(new: Iterable[str], old: Iterable[str]) -> bool:
    """Whether most of the new evidence is old."""
    new_citations = {_shorten_commit(citation) for citation in new}
    old_citations = {_shorten_commit(citation) for citation in old}
    return 2 * len(new_citations & old_citations) > len(new_citations)


def _shorten_commit(citation: str) -> str:
    return citation[:COMMIT_DIGITS] if citation.isalnum() else citation


def _may_be_reworded(draft: Draft, rejected: Lesson) -> bool:
    """Whether a draft with the evidence of a rejected lesson may be that lesson in other words.

    One correction can teach several things, so it takes a second piece of evidence, or a word in common.
    """
    if len(draft.evidence or ()) > 1:
        return True
    return not set(terms(draft.text)).isdisjoint(terms(rejected.text))


def _claimed_names(text: str, forbid: Sequence[str]) -> Iterator[str]:
    """The files and compound identifiers that a text gives as if they existed. What the lesson forbids need not."""
    claims = _UNCLAIMED.sub(" ", _BACKTICKED.sub(_hide_denials, text))
    mentions = _BACKTICKED.findall(claims)
    for word in _BACKTICKED.sub(" ", claims).split():
        path = word.rstrip(".,;:")
        if "/" in path and _FILE.fullmatch(path):
            mentions.append(path)
    for mention in mentions:
        if _matches_any(forbid, mention):
            continue
        for word in _WORD.findall(mention):
            if _PLACEHOLDER_WORD.search(word):
                continue
            if _FILE.fullmatch(word):
                yield word
                continue
            for name in _NAME.findall(word):
                if is_compound(name):
                    yield name


def _hide_denials(code: re.Match[str]) -> str:
    """Make quoted code one word without "not" or "no": inside backticks, as in `x is not None`, they deny nothing."""
    return code[0].replace(" ", ",").replace(",not,", ",").replace("-no-", "-")
