"""Whether the evidence, paths and names in a suggestion exist."""

import re
from collections.abc import Iterable, Iterator

from darwin_memo.base.globs import fixed_part, is_glob, matcher
from darwin_memo.base.patterns import matching_lines
from darwin_memo.cues.names import is_compound
from darwin_memo.learn.evidence import Evidence, Piece
from darwin_memo.learn.tracked import Tracked
from darwin_memo.store.folder import NAME
from darwin_memo.tick.gone_commands import could_run
from darwin_memo.tick.runners import uses

COMMIT_DIGITS = 12
PLACEHOLDER = re.compile(r"<[^<>]*>")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_PLACE = re.compile(r"(?:\./)?(.+?)(?::L?([0-9]{1,9})(?:-L?[0-9]+)?)?")
_SPAN = re.compile(r"`([^`\n]+)`")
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
    joined = _SPAN.sub(lambda span: span[0].replace(" ", ",").replace(",not,", ",").replace("-no-", "-"), text)
    claims = _UNCLAIMED.sub(" ", joined)
    unquoted = [word for word in _SPAN.sub(" ", claims).split() if "/" in word and _FILE.fullmatch(word.rstrip(".,;:"))]
    for span in (*_SPAN.findall(claims), *(word.rstrip(".,;:") for word in unquoted)):
        if any(list(matching_lines(pattern, span.encode())) for pattern in forbid):
            continue
        for word in _WORD.findall(span):
            if _STANDS_IN.search(word):
                continue
            if _FILE.fullmatch(word):
                yield word
            else:
                yield from filter(is_compound, _NAME.findall(word))
