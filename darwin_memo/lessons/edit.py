"""A person's new version of a lesson."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.globs import is_glob, matcher
from darwin_memo.ledger.flags import unapproved
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Lesson, cues_of, short
from darwin_memo.lessons.add import append_lesson
from darwin_memo.lessons.decide import decision, eligible
from darwin_memo.lessons.draft import Draft, draft, screen
from darwin_memo.lessons.draft import draft as new_draft
from darwin_memo.lessons.lineage import lineage
from darwin_memo.lessons.review import draft_named, edit_draft, view_draft
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store

# JOINED shallow_globs:
# Warns of a glob that stops short of the files that its writer probably meant.


def shallow_globs(store: Store, lesson: LessonView) -> list[str]:
    """A sentence for each such glob of a lesson. In .gitignore `*.py` reaches into folders, so people expect it to."""
    globs = [glob for glob in dict.fromkeys((*lesson.paths, *lesson.needs)) if "**" not in glob]
    head = store.git.commit("HEAD") if globs else None
    if head is None:
        return []
    files = list(store.git.tree(head, without=store.root.name))
    warnings = []
    for glob in globs:
        folder, _, name = glob.strip("/").rpartition("/")
        deeper = f"{folder}/**/{name}".removeprefix("/")
        reached = set(filter(matcher([glob]), files))
        if reached and (folder or not is_glob(name)):
            continue
        if missed := sorted(set(filter(matcher([deeper]), files)) - reached):
            warnings.append(
                f"`{glob}` does not look into folders, so it misses {count(len(missed), 'file')}, "
                f"such as {missed[0]}. To include them, write `{deeper}`."
            )
    return warnings


# JOINED edit:
# A person's new version of a lesson.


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
    """Write a new version, which inherits balance and clocks. An empty `when`, `paths`, cue or `evidence` clears it.

    The text keeps its origin until a person changes the text itself. A check that is kept is not approved by this.
    """
    with store.transaction() as tx:
        local = draft_named(store, tx, lesson)
        old = view_draft(local) if local else Viewer(tx).lesson(eligible(tx, "edit", lesson).id)
        given: dict[str, Any] = {cue: patterns for cue, patterns in cues.items() if patterns is not None}
        draft = new_draft(
            old.text if text is None else text,
            when=old.when if when is None else when,
            kind=kind or old.kind,
            paths=old.paths if paths is None else paths,
            source=old.source,
            **cues_of(old) | given,
        )
        amended = draft.text == old.text
        draft = replace(draft, origin=old.origin) if amended else draft
        same = (draft.text, draft.when, draft.kind, draft.paths) == (old.text, old.when, old.kind, old.paths)
        if same and cues_of(draft) == cues_of(old) and draft.evidence in (None, old.evidence):
            raise MemoError(
                f"Lesson {short(old.id)} says exactly that already. Give a new text, when, kind, path or cue."
            )
        if local and cues_of(draft).keys() - {"on_error"}:
            raise MemoError(f"{short(old.id)} is a draft, which can only have on_error. Approve it, then add the rest.")
        if local:
            return edit_draft(store, local, draft)
        held = None if old.status == "held" or screen(old) else screen(draft)
        version = append_lesson(tx, draft, held=held, replaces=old.id, derived=old.derived or None, amended=amended)
        account = tx.account(version.id)
        if unapproved(version, account) and not version.check_waits:
            tx.append(decision(tx, "approve", account, "they wrote its check"))
        saved = Viewer(tx).lesson(version.id)
    for warning in shallow_globs(store, saved):
        store.tell(warning)
    return saved


# JOINED cueing:
# Gives patterns to a lesson without rewording it.


def with_cues(store: Store, lesson: str, paths: Sequence[str], origin: str, **cues: Sequence[str] | None) -> Draft:
    """Its next version. Without `paths` it keeps its own."""
    with store.transaction() as tx:
        account = tx.state.follow(tx.lesson_id(lesson))
        if account is None or account.status != "active":
            raise MemoError(f"Lesson {short(lesson)} is not active, so it cannot be given cues.")
        old = Viewer(tx).lesson(account.id)
    if not paths and not any(cues.values()):
        raise MemoError(f"Give {short(old.id)} a new text, or else paths or a pattern.")
    scope = paths or old.paths
    return draft(old.text, when=old.when, kind=old.kind, paths=scope, origin=origin, source=old.source, **cues)


def imported_rules(store: Store) -> list[tuple[LessonView, bool]]:
    """Those that are served, by file, each with whether it has a pattern or is about to get one."""
    with store.transaction() as tx:
        viewer, lessons = Viewer(tx), list(tx.lessons())
        proposed = {account.replaces for lesson, account in lessons if account.status == "held" and cues_of(lesson)}
        rules = (lineage(tx, lesson) for lesson, account in lessons if account.status == "active")
        first_order = sorted(filter(None, rules), key=lambda rule: (rule.file, rule.versions[-1].seq))
        heads: list[Lesson] = [rule.head for rule in first_order]
        return [(viewer.lesson(each.id), bool(cues_of(each)) or each.id in proposed) for each in heads]
