"""Keeps a rule from being served once its file says otherwise. It writes no record, so the work tree stays clean."""

import os
import zlib

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Lesson
from darwin_memo.lessons.importers.rule_files import RULES_LIMIT, read_rules
from darwin_memo.lessons.importers.wording import key
from darwin_memo.lessons.lineage import Lineage, is_kept, lineage
from darwin_memo.lessons.mirrors.past import was_deleted
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

# Cutting a file into rules takes longer than a hook has, so each answer is kept while the file stays the same.
_SCHEMA = "CREATE TABLE IF NOT EXISTS mirrored (subject TEXT PRIMARY KEY, stamp INTEGER, answer TEXT) WITHOUT ROWID"
_UNKNOWN = "?"


class Outdated:
    """Asked with a lesson's id: whether it is a rule that has changed in its file, or left it."""

    def __init__(self, store: Store, tx: Transaction) -> None:
        self._store, self._tx = store, tx
        self._files: dict[str, bytes | None] = {}

    def __call__(self, lesson: str) -> bool:
        return lesson in self._tx.state.accounts and self.includes(self._tx.get(Lesson, lesson))

    def includes(self, lesson: Lesson) -> bool:
        rule = lineage(self._tx, lesson) if lesson.rule or lesson.replaces else None
        if rule is None or rule.base.rule is None or rule.account.status != "active":
            return False
        keys = self._remembered_keys(rule)
        return keys != _UNKNOWN and rule.mirror.text not in keys and not is_kept(self._tx, rule)

    def _content(self, name: str) -> bytes | None:
        if name not in self._files:
            path, self._files[name] = self._store.project / name, None
            if os.path.isfile(path) and os.access(path, os.R_OK) and path.resolve().is_relative_to(self._store.project):
                with path.open("rb") as file:
                    self._files[name] = file.read(RULES_LIMIT)
        return self._files[name]

    def _remembered_keys(self, rule: Lineage) -> str:
        db, content = self._tx.db, self._content(rule.file)
        stamp = -1 if content is None else zlib.crc32(content)
        db.execute(_SCHEMA)
        row = db.execute("SELECT answer FROM mirrored WHERE subject = ? AND stamp = ?", (rule.file, stamp)).fetchone()
        if row:
            return str(row[0])
        keys = self._keys(rule)
        db.execute("INSERT OR REPLACE INTO mirrored VALUES (?, ?, ?)", (rule.file, stamp, keys))
        return keys

    def _text(self, rule: Lineage) -> str | None:
        """None if there is no telling. Notes may be deleted once they are imported."""
        from darwin_memo.lessons.importers.files import as_rule_text

        if (content := self._content(rule.file)) is None:
            return "" if rule.versions[-1].kind == "decision" and was_deleted(self._store, rule.file) else None
        try:
            return as_rule_text(content)
        except (MemoError, ValueError):
            return None

    def _keys(self, rule: Lineage) -> str:
        text = self._text(rule)
        try:
            return _UNKNOWN if text is None else " ".join(key(each.text) for each in read_rules(text, rule.file))
        except (MemoError, RecursionError):
            return _UNKNOWN
