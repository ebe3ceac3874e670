"""A correction to a rule file, as a patch that `git apply` takes."""

import difflib

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.store.folder import Store


class RulePatch:
    """Gathers changes in memory. The files are only read."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._changed: dict[str, str] = {}

    def change(self, file: str, old: str, new: str) -> None:
        content = self._changed.get(file, self._read(file))
        if "\r\n" in content:
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if not old or content.count(old) != 1 or old == new:
            raise MemoError(f"The words that it would change do not stand exactly once in {file}.")
        changed = content.replace(old, new)
        if mask(diff := self._diff(file, changed)) != diff:
            raise MemoError(f"The patch would show what seems to be a secret in {file}.")
        self._changed[file] = changed

    def text(self) -> str:
        return "".join(self._diff(file, changed) for file, changed in self._changed.items())

    def _read(self, file: str) -> str:
        try:
            return (self._store.project / file).read_bytes().decode()
        except UnicodeDecodeError:
            raise MemoError(f"{file} is not UTF-8, so it cannot be patched.") from None

    def _diff(self, file: str, changed: str) -> str:
        path = (self._store.project / file).relative_to(self._store.git.top.resolve())
        lines = [f"diff --git a/{path} b/{path}\n"]
        for line in difflib.unified_diff(_lines(self._read(file)), _lines(changed), f"a/{path}", f"b/{path}"):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
        return "".join(lines)


def _lines(content: str) -> list[str]:
    """As git has them, for which a form feed or a lone carriage return ends none."""
    *whole, last = content.split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])
