"""Changes a lesson's text, paths or cues, by way of a new version."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.globs import is_glob, matcher
from darwin_memo.ledger.flags import unapproved_flags
from darwin_memo.ledger.records import cues_of, short
from darwin_memo.ledger.wording import count
from darwin_memo.lessons.add import append_lesson
from darwin_memo.lessons.decide import eligible_account, new_decision
from darwin_memo.lessons.draft import Draft, make_draft, screen_lesson
from darwin_memo.lessons.lineage import lineage
from darwin_memo.lessons.review import edit_draft, find_draft, view_draft
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction


def edit(
    store: Store,
    lesson: str,
    text: str | None = None,
    *,
    when: str | None = None,
    kind: str | None = None,
    paths: Sequence[str] | None = None,
    **cues: Sequence[str] | None,
) -> LessonView:
    """Writes a person's new version of a lesson, which inherits its energy and rest.

    An empty `when`, `paths`, cue or `evidence` clears it. The text keeps its origin until a person changes the text
    itself. A check that is kept is not approved by this.
    """
    with store.transaction() as tx:
        local_draft = find_draft(store, tx, lesson)
        if local_draft:
            new = _apply_changes(view_draft(local_draft), text, when, kind, paths, cues)
            return edit_draft(store, local_draft, new)
        old = Viewer(tx).lesson(eligible_account(tx, "edit", lesson).id)
        new = _apply_changes(old, text, when, kind, paths, cues)
        saved = _write_version(tx, old, new)
    for warning in shallow_glob_warnings(store, saved):
        store.tell(warning)
    return saved


def draft_with_cues(
    store: Store, lesson: str, paths: Sequence[str], origin: str, **cues: Sequence[str] | None
) -> Draft:
    """Drafts a lesson's next version, with these cues and the same text. Without `paths` it keeps its own."""
    with store.transaction() as tx:
        account = tx.state.follow(tx.lesson_id(lesson))
        if account is None or account.status != "active":
            raise MemoError(f"Lesson {short(lesson)} is not active, so it cannot be given cues.")
        old = Viewer(tx).lesson(account.id)
    if not paths and not any(cues.values()):
        raise MemoError(f"Give {short(old.id)} a new text, or else paths or a pattern.")
    paths = paths or old.paths
    return make_draft(old.text, when=old.when, kind=old.kind, paths=paths, origin=origin, source=old.source, **cues)


def imported_rules(store: Store) -> list[tuple[LessonView, bool]]:
    """The active lessons from rule files, by file, each with whether it has a cue or a version with one is held."""
    with store.transaction() as tx:
        rules = []
        awaiting_cues = set()
        for lesson, account in list(tx.lessons()):
            if account.status == "held" and cues_of(lesson):
                awaiting_cues.add(account.replaces)
            elif account.status == "active" and (rule := lineage(tx, lesson)):
                rules.append(rule)
        rules.sort(key=lambda rule: (rule.file, rule.versions[-1].seq))

        viewer = Viewer(tx)
        rows = []
        for rule in rules:
            is_cued = bool(cues_of(rule.head)) or rule.head.id in awaiting_cues
            rows.append((viewer.lesson(rule.head.id), is_cued))
        return rows


def shallow_glob_warnings(store: Store, lesson: LessonView) -> list[str]:
    """A warning for each of a lesson's globs that misses files in deeper folders.

    In .gitignore `*.py` reaches into folders, so people expect it to here.
    """
    globs = [glob for glob in dict.fromkeys((*lesson.paths, *lesson.needs)) if "**" not in glob]
    if not globs:
        return []
    head = store.git.commit("HEAD")
    if head is None:
        return []
    files = list(store.git.tree(head, without=store.root.name))
    warnings = []
    for glob in globs:
        folder, _, name = glob.strip("/").rpartition("/")
        matched = _matching_files(glob, files)
        seems_meant = matched and (folder or not is_glob(name))
        if seems_meant:
            continue
        deep_glob = f"{folder}/**/{name}".removeprefix("/")
        missed = _matching_files(deep_glob, files) - matched
        if missed:
            warnings.append(
                f"`{glob}` does not look into folders, so it misses {count(len(missed), 'file')}, "
                f"such as {min(missed)}. To include them, write `{deep_glob}`."
            )
    return warnings


def _apply_changes(
    old: LessonView,
    text: str | None,
    when: str | None,
    kind: str | None,
    paths: Sequence[str] | None,
    cues: dict[str, Sequence[str] | None],
) -> Draft:
    """Drafts the lesson with every field changed that is not None. Refuses an edit that changes nothing."""
    fields: dict[str, Any] = {"text": old.text, "when": old.when, "paths": old.paths, **cues_of(old)}
    changes = {"text": text, "when": when, "paths": paths, **cues}
    for name, value in changes.items():
        if value is not None:
            fields[name] = value
    new = make_draft(**fields, kind=kind or old.kind, source=old.source)
    if new.text == old.text:
        new = replace(new, origin=old.origin)
    same_wording = (new.text, new.when, new.kind, new.paths) == (old.text, old.when, old.kind, old.paths)
    if same_wording and cues_of(new) == cues_of(old) and new.evidence in (None, old.evidence):
        raise MemoError(f"Lesson {short(old.id)} says exactly that already. Give a new text, when, kind, path or cue.")
    return new


def _write_version(tx: Transaction, old: LessonView, new: Draft) -> LessonView:
    # Whoever edits a held or suspicious lesson has reviewed it.
    is_reviewed = old.status == "held" or screen_lesson(old)
    hold_reason = None if is_reviewed else screen_lesson(new)
    version = append_lesson(
        tx, new, held=hold_reason, replaces=old.id, derived=old.derived or None, amended=new.text == old.text
    )
    account = tx.account(version.id)
    if unapproved_flags(version, account) and not version.check_waits:
        tx.append(new_decision(tx, "approve", account, "they wrote its check"))
    return Viewer(tx).lesson(version.id)


def _matching_files(glob: str, files: Sequence[str]) -> set[str]:
    matches = matcher([glob])
    return {file for file in files if matches(file)}
