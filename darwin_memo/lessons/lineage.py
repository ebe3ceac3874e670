"""Traces a lesson back to the rule that it was imported from, through the versions that people and agents have made.

It also says which files are rule files, and recognises a rule in one: by a short hash of its text, or by its words.
"""

import re
import zlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

from darwin_memo.ledger.records import Decision, Lesson, Mirror
from darwin_memo.ledger.state import Account
from darwin_memo.lessons.draft import Draft
from darwin_memo.store.transaction import Transaction

# What ruler and rulesync generate each client's rule files from.
_SOURCE = r"\.(?:ruler/(?!skills/|agents/)|rulesync/rules/).+\.md"
GENERATOR_SOURCE = re.compile(rf"(.*/)?{_SOURCE}")
# The first group is the folder that the file speaks for. Only at the top is `agents.md` more than a page about agents.
RULE_FILE = re.compile(
    r"(.*?/)??((\.claude/|\.gemini/)?(AGENTS?|AGENTS\.override|CLAUDE|GEMINI)\.(?i:md)|(?i:\A(agents|claude|gemini)\.md"
    r"|\.(cursor|windsurf|cline)rules|\.cursor/rules(/.+)?\.mdc?|\.junie/guidelines\.md"
    r"|\.((claude|windsurf|roo)/rules|clinerules|kiro/steering)/.+\.md"
    rf"|{_SOURCE}"
    r"|\.github/(copilot-instructions|instructions/.+\.instructions)\.md))"
)
_BULLET = re.compile(r"(?m)^\s*(?:[-*+]|\d+[.)])[ \t]+")
_WORD = re.compile(r"[\u3041-\u30ff\u3400-\u9fff]|[^\W\u3041-\u30ff\u3400-\u9fff]+")


class Lineage(NamedTuple):
    """The versions of a lesson that came from a rule file, newest first. `base` is the newest that the file gave."""

    versions: list[Lesson]
    account: Account
    base: Lesson

    @property
    def head(self) -> Lesson:
        return self.versions[0]

    @property
    def file(self) -> str:
        return self.base.source or ""

    @property
    def mirror(self) -> Mirror:
        """The hashes of the rule as its file last gave it."""
        return self.base.rule or mirror_of(self.base, self.file)

    @property
    def as_written(self) -> Lesson:
        """The newest version in the file's own words."""
        text_hash = self.mirror.text
        for version in self.versions:
            if rule_hash(version.text) == text_hash:
                return version
        return self.base

    @property
    def away(self) -> bool:
        """Whether it was removed without a person's word against it, so that its file can bring it back."""
        return self.account.can_return_with_rule

    @property
    def refused(self) -> bool:
        """Whether it was removed, and its file cannot bring it back."""
        return self.account.status == "removed" and not self.away


def lineages(tx: Transaction, notes: Collection[str] = ()) -> list[Lineage]:
    """The lineage of every lesson that follows a rule file, or one of the files in `notes`."""
    rules = []
    for lesson, _ in tx.lessons():
        rule = lineage(tx, lesson, notes)
        if rule and not _was_adopted(tx, rule):
            rules.append(rule)
    return rules


def lineage(tx: Transaction, lesson: Lesson, notes: Collection[str] = ()) -> Lineage | None:
    """Traces a lesson back to a rule file, or to one of the files in `notes`.

    None for a lesson that is the store's own, for an old version, and for a proposed one that no file gave.
    """
    if not (lesson.rule or lesson.replaces or lesson.batch):
        return None
    account = tx.state.accounts[lesson.id]
    is_proposal = account.status == "held" and account.replaces and not lesson.rule
    if account.status == "superseded" or is_proposal:
        return None
    versions = _versions(tx, lesson)
    for version in versions:
        if version.rule:
            return Lineage(versions, account, version)
    # An imported lesson may lack `rule`, and is then known by its source.
    first = versions[-1]
    source = first.source or ""
    if first.batch and first.origin != "agent" and (source in notes or RULE_FILE.fullmatch(source)):
        return Lineage(versions, account, first)
    return None


def is_rule(tx: Transaction, lesson: Lesson) -> bool:
    """Whether a lesson follows a rule file."""
    rule = lineage(tx, lesson)
    return rule is not None and not _was_adopted(tx, rule)


def was_served(tx: Transaction, lesson: str) -> bool:
    """Whether a lesson was ever active. Restoring one that never was would get it past review."""
    return any(step.status == "active" for step in tx.steps(lesson))


def lost_its_pin(tx: Transaction, versions: Sequence[str]) -> bool:
    """Whether an active lesson was last unpinned only so that it could leave. `versions` are newest first."""
    account = tx.state.accounts[versions[0]]
    if account.status != "active" or account.pinned:
        return False
    for version in versions:
        for step in reversed(tx.steps(version)):
            if step.cause in ("pin", "unpin"):
                last = tx.find(step.record)
                return isinstance(last, Decision) and last.action == "unpin" and last.by is not None
    return False


def mirror_of(rule: Draft | Lesson, via: str) -> Mirror:
    return Mirror(
        via=via,
        text=rule_hash(rule.text),
        when=rule_hash(rule.when or ""),
        paths=rule_hash(" ".join(sorted(rule.paths))),
    )


def rule_hash(text: str) -> str:
    """A short hash of a text, to which wrapping, indentation and the marks of a list make no difference."""
    unwrapped = " ".join(_BULLET.sub("", text).split())
    return f"{zlib.crc32(unwrapped.encode()):08x}"


def rule_words(text: str) -> list[str]:
    return _WORD.findall(_BULLET.sub("", text).lower())


def spaced_words(text: str) -> str:
    """A text's words with a space on both sides of each, so that `in` finds only whole words."""
    return f" {' '.join(rule_words(text))} "


def appears_in(text: str, file: str) -> bool:
    """Whether a file's words, as `spelled` gives them, hold each line of a text, however that was cut from it."""
    for line in text.split("\n"):
        line_words = spaced_words(line)
        if line_words.strip() and line_words not in file:
            return False
    return True


def _versions(tx: Transaction, lesson: Lesson) -> list[Lesson]:
    """A lesson and the versions that it superseded, newest first."""
    versions = [lesson]
    older = _predecessor(tx, lesson)
    while older and older.status == "superseded":
        if any(version.id == older.id for version in versions):  # Files edited by hand can form a circle.
            break
        versions.append(tx.get(Lesson, older.id))
        older = _predecessor(tx, versions[-1])
    return versions


def _predecessor(tx: Transaction, version: Lesson) -> Account | None:
    """The lesson whose place a version took, which may be another branch's and not the one that its writer saw."""
    accounts = tx.state.accounts
    actual = accounts.get(accounts[version.id].replaces or "")
    if actual and actual.successor == version.id:
        return actual
    return accounts.get(version.replaces or "")


def _was_adopted(tx: Transaction, rule: Lineage) -> bool:
    """Whether a person brought a rule back after it had left its file, which makes it the store's own."""
    has_left = False
    for version in reversed(rule.versions):
        for step in tx.steps(version.id):
            if step.cause not in ("remove", "restore", "pin"):
                continue
            decision = tx.find(step.record)
            if isinstance(decision, Decision):
                if has_left and not decision.by and decision.action != "remove":
                    return True
                has_left = decision.action == "remove" and decision.by is not None
    return False
