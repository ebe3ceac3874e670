"""A person's new version of a lesson."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.flags import unapproved
from darwin_memo.ledger.records import cues_of, short
from darwin_memo.lessons.add import append_lesson
from darwin_memo.lessons.curate import decision, eligible
from darwin_memo.lessons.draft import draft as new_draft
from darwin_memo.lessons.holding import screen
from darwin_memo.lessons.review import draft_named, edit_draft, view_draft
from darwin_memo.lessons.shallow_globs import shallow_globs
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store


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
