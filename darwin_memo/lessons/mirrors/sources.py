"""The files that a store follows, and their rules: in the work tree, or as a commit has them."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from darwin_memo.base.git import Git
from darwin_memo.ledger.records import Mirror
from darwin_memo.lessons.draft import Draft
from darwin_memo.lessons.importers.discovery import Found, discover, is_ignored, rule_files_in
from darwin_memo.lessons.importers.files import blamed_on, read_rule_text
from darwin_memo.lessons.importers.rule_files import MARKDOWN, numbered_rules
from darwin_memo.lessons.importers.wording import mirror_of, spelled, stands_in
from darwin_memo.lessons.lineage import Lineage
from darwin_memo.lessons.mirrors.past import ever_said, was_deleted
from darwin_memo.store.folder import Store

_LINK = "120000"


class Rule(NamedTuple):
    draft: Draft
    line: int
    mirror: Mirror

    @property
    def file(self) -> str:
        return self.draft.source or ""


class Sources:
    """`folder` holds the project's files as they are at `revision`. `named` are those that a person imports now."""

    def __init__(
        self, store: Store, folder: Path | None = None, revision: str = "HEAD", named: Collection[str] = ()
    ) -> None:
        self._private = dict.fromkeys(named, False)
        self.store, self.folder, self.revision = store, folder or store.project, revision

    def found(self, roots: Iterable[str]) -> Found:
        """A root is a file, or a folder that stands for the rule files in it."""
        names: list[str] = []
        for root, path in ((root, self.folder / root) for root in roots):
            if os.path.isdir(path) and path.resolve().is_relative_to(self.folder):
                names += rule_files_in(self.folder, path)
            elif os.path.lexists(path) and not self._is_private(root):
                names.append(root)
        return discover(self.folder, dict.fromkeys(names))

    def rules(self, roots: Collection[str]) -> list[Rule]:
        """A file that several roots lead to belongs to the widest."""
        widest_first = sorted(roots, key=lambda root: (not os.path.isdir(self.folder / root), len(root)))
        via = {file.name: root for root in reversed(widest_first) for file in self.found([root]).files}
        rules = []
        for file in self.found(widest_first).files:
            with blamed_on(self.store.project / file.name):
                numbered = numbered_rules(file.text, file.name, file.paths)
            rules += [Rule(draft, line, mirror_of(draft, via[file.name])) for draft, line in numbered]
        return rules

    def has(self, name: str) -> bool:
        path = self.folder / name
        return os.path.isfile(path) and path.resolve().is_relative_to(self.folder) and not self._is_private(name)

    def _is_private(self, name: str) -> bool:
        """Git ignores it, and nobody is naming it now. Whoever named it before may have had another such file."""
        if name not in self._private:
            self._private[name] = self.revision == "HEAD" and is_ignored(self.folder, name)
        return self._private[name]

    def is_deleted(self, name: str) -> bool:
        return not self.has(name) and was_deleted(self.store, name, self.revision)

    def own(self, rules: list[Lineage]) -> list[Lineage]:
        """Without the lessons from another project's file of the same name.

        A lesson without `rule` names only its file. Its import was of our file if that ever said half of it.
        """
        imports: defaultdict[tuple[str | None, str], list[Lineage]] = defaultdict(list)
        for rule in rules:
            if rule.base.rule is None:
                imports[rule.base.batch, rule.file].append(rule)
        foreign = set()
        for (_, name), members in imports.items():
            said = ever_said(self.store, name, self.revision)
            if self.has(name):
                said += spelled(read_rule_text(self.folder / name))
            if 2 * sum(stands_in(member.base.text, said) for member in members) < len(members):
                foreign |= {member.head.id for member in members}
        return [rule for rule in rules if rule.head.id not in foreign]


def as_external(rule: Rule) -> Rule:
    return rule._replace(draft=replace(rule.draft, origin="external"))


@contextmanager
def sources_at(store: Store, revision: str) -> Iterator[Sources]:
    """HEAD stands for the work tree, whose edits an import may have followed already."""
    if revision == "HEAD":
        yield Sources(store)
        return
    tree, top = store.git.tree(revision, without=store.root.name), store.git.top
    inside = store.project.relative_to(top)
    endings = (*MARKDOWN, ".txt", "rules")
    wanted = [inside / path for path, entry in tree.items() if entry.mode == _LINK or path.lower().endswith(endings)]
    with tempfile.TemporaryDirectory(prefix="darwin-memo-rules-") as scratch:
        copy = Path(scratch).resolve() / "files"
        (copy / inside).mkdir(parents=True)
        git = Git(top, store.git.env | {"GIT_INDEX_FILE": f"{scratch}/index"})
        git.run("read-tree", "--no-sparse-checkout", revision)
        feed = os.fsencode("".join(f"{path}\0" for path in wanted))
        git.run("checkout-index", f"--prefix={copy}/", "-z", "--stdin", feed=feed)
        yield Sources(store, copy / inside, revision)
