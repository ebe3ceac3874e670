"""Finds the rule behind a lesson, through the versions that people and agents have made of it."""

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


# JOINED wording:
# Recognises a rule: by a short hash of what its file says, or by its words.

_BULLET = re.compile(r"(?m)^\s*(?:[-*+]|\d+[.)])[ \t]+")
_WORD = re.compile(r"[\u3041-\u30ff\u3400-\u9fff]|[^\W\u3041-\u30ff\u3400-\u9fff]+")


def key(text: str) -> str:
    """Wrapping, indentation and the marks of a list make no difference."""
    return f"{zlib.crc32(' '.join(_BULLET.sub('', text).split()).encode()):08x}"


def mirror_of(rule: Draft | Lesson, via: str) -> Mirror:
    return Mirror(via=via, text=key(rule.text), when=key(rule.when or ""), paths=key(" ".join(sorted(rule.paths))))


def words(text: str) -> list[str]:
    return _WORD.findall(_BULLET.sub("", text).lower())


def spelled(text: str) -> str:
    return f" {' '.join(words(text))} "


def stands_in(text: str, file: str) -> bool:
    """Whether a `spelled` file has each line of a text, however that was cut from it."""
    return all(line in file for line in map(spelled, text.split("\n")) if line.strip())


# JOINED lineage:
# Finds the rule behind a lesson, through the versions that people and agents have made of it.


class Lineage(NamedTuple):
    """`versions` are newest first, and `base` is the newest that the file gave."""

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
        return self.base.rule or mirror_of(self.base, self.file)

    @property
    def as_written(self) -> Lesson:
        """The newest version in the file's own words."""
        wanted = self.mirror.text
        return next((each for each in self.versions if key(each.text) == wanted), self.base)

    @property
    def away(self) -> bool:
        return self.account.is_away

    @property
    def refused(self) -> bool:
        return self.account.status == "removed" and not self.away


def lineage(tx: Transaction, lesson: Lesson, notes: Collection[str] = ()) -> Lineage | None:
    """None for a lesson that is the store's own. One without `rule` may be from a rule file, or from `notes`."""
    if not (lesson.rule or lesson.replaces or lesson.batch):
        return None
    accounts, versions = tx.state.accounts, [lesson]
    account = accounts[lesson.id]
    if account.status == "superseded" or (account.status == "held" and account.replaces and not lesson.rule):
        return None
    while (older := _replaced(tx, versions[-1])) and older.status == "superseded":
        if any(each.id == older.id for each in versions):  # Files edited by hand can form a circle.
            break
        versions.append(tx.get(Lesson, older.id))
    base = next((each for each in versions if each.rule), versions[-1])
    source = base.source or ""
    imported = base.rule or (base.batch and base.origin != "agent" and (source in notes or RULE_FILE.fullmatch(source)))
    return Lineage(versions, account, base) if imported else None


def _replaced(tx: Transaction, version: Lesson) -> Account | None:
    """The one whose place it took, which may be another branch's and not the one that its writer saw."""
    accounts = tx.state.accounts
    actual = accounts.get(accounts[version.id].replaces or "")
    return actual if actual and actual.successor == version.id else accounts.get(version.replaces or "")


def is_kept(tx: Transaction, rule: Lineage) -> bool:
    """Whether a person brought it back after it had left its file, which makes it the store's own."""
    away = False
    for step in (step for version in reversed(rule.versions) for step in tx.steps(version.id)):
        if step.cause in ("remove", "restore", "pin") and isinstance(decision := tx.find(step.record), Decision):
            if away and not decision.by and decision.action != "remove":
                return True
            away = decision.action == "remove" and decision.by is not None
    return False


def is_rule(tx: Transaction, lesson: Lesson) -> bool:
    """Whether a lesson follows a rule file."""
    rule = lineage(tx, lesson)
    return rule is not None and not is_kept(tx, rule)


def was_served(tx: Transaction, lesson: str) -> bool:
    """Restoring one that never was would get it past review."""
    return any(step.status == "active" for step in tx.steps(lesson))


def lost_its_pin(tx: Transaction, versions: Sequence[str]) -> bool:
    """Whether an active lesson was last unpinned only so that it could leave. `versions` are newest first."""
    account = tx.state.accounts[versions[0]]
    if account.status != "active" or account.pinned:
        return False
    steps = [step for version in reversed(versions) for step in tx.steps(version) if step.cause in ("pin", "unpin")]
    last = tx.find(steps[-1].record) if steps else None
    return isinstance(last, Decision) and last.action == "unpin" and last.by is not None


def lineages(tx: Transaction, notes: Collection[str] = ()) -> list[Lineage]:
    found = (lineage(tx, lesson, notes) for lesson, _ in tx.lessons())
    return [each for each in found if each and not is_kept(tx, each)]
