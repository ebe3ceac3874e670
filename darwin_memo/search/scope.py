"""Weighs a lesson's `paths` against the files that a task names or is changing."""

import os
import re
from collections.abc import Sequence
from functools import cached_property

from darwin_memo.base.globs import fixed_part, is_within, matcher
from darwin_memo.search.ranking import Explanation
from darwin_memo.store.folder import Store

_PATH_IN_TEXT = re.compile(r"(?<![\w./-])/?[\w.-]+(?:/[\w.-]+)*(?:/|\.[A-Za-z]\w{0,5}\b)")
_FILES = 200
# In units of the floor. A named file alone serves its lessons, if few are about it.
_DECISIVE, _NAMED, _CHANGED, _BROAD, _ELSEWHERE = 1.0, 0.4, 0.25, 0.1, 0.5


class Scope:
    """`given` files were passed as such, and `named` ones include those in the query's text."""

    def __init__(self, store: Store, given: Sequence[str], text: str) -> None:
        self._store = store
        self.given = [self._relative(path) for path in given if path.strip()]
        mentioned = map(self._relative, _PATH_IN_TEXT.findall(text)[:_FILES])
        self.named = list(dict.fromkeys([*self.given, *mentioned]))

    def _relative(self, path: str) -> str:
        path = os.path.normpath(path.replace("\0", "").replace("\\", "/"))
        return os.path.relpath(os.path.realpath(path), self._store.project) if os.path.isabs(path) else path

    @cached_property
    def _changed(self) -> list[str]:
        outside = ("--", ".", f":(exclude){self._store.root.name}")
        tracked = self._store.git.ask("diff", "-z", "--name-only", "--relative", "HEAD", *outside) or ""
        new = self._store.git.ask("ls-files", "-z", "--others", "--exclude-standard", *outside) or ""
        return list(filter(None, (tracked + new).split("\0")))[:_FILES]

    def names(self, patterns: Sequence[str]) -> str | None:
        """The named file that these patterns are specifically about."""
        return _first(self.named, _narrow(patterns))

    def meets(self, patterns: Sequence[str]) -> bool:
        return _first(self.named, patterns) is not None

    def weigh(self, found: Explanation, patterns: Sequence[str], decisive: bool) -> None:
        narrow = _narrow(patterns)
        if path := _first(self.named, narrow):
            bonus, found.scope = _DECISIVE if decisive else _NAMED, f"it is about {path}"
        elif path := _first(self.named, patterns):
            bonus, found.scope = _BROAD, f"it covers {path}"
        elif path := _first(self._changed, patterns):
            bonus, found.scope = _CHANGED if _first(self._changed, narrow) else _BROAD, f"{path} is being changed"
        elif self.given:
            bonus, found.scope = -_ELSEWHERE * max(0, found.relevance), "it is about other files"
        else:
            return
        found.relevance = round(max(0, found.relevance) + bonus, 4)


def _narrow(patterns: Sequence[str]) -> list[str]:
    return [each for each in patterns if fixed_part(each) != "."]


def _first(files: Sequence[str], patterns: Sequence[str]) -> str | None:
    """Comparing the fixed parts first spares most patterns their compilation."""
    folders = [fixed_part(pattern).strip("/") for pattern in patterns]
    for path in files:
        if any(is_within(folder, path) for folder in folders if "." not in (folder, path)):
            return path
        if any(is_within(path, folder) for folder in folders) and matcher(patterns)(path):
            return path
    return None
