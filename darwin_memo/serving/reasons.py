"""`why`, with how the lesson reaches an agent, or why it does not."""

from msgspec.structs import replace

from darwin_memo.ledger.records import cues_of
from darwin_memo.lessons.inspect import Why, why_in
from darwin_memo.serving.brief import choose_brief
from darwin_memo.store.folder import Store


def why(store: Store, lesson: str) -> Why:
    with store.transaction() as tx:
        found = why_in(store, tx, lesson)
        if found.status != "active":
            return replace(found, serving="It is not served, since it is not active.")
        verdict = next(verdict for verdict in choose_brief(store, tx) if verdict.candidate.lesson == found.id)
    if verdict.outcome == "served":
        return replace(found, serving="It is in the brief, with which each conversation starts.")
    if verdict.outcome != "no room":
        return replace(found, serving=f"It is not served. {verdict.reason}")
    later = "when a prompt or query fits it"
    if found.paths or any(cues_of(found).values()):
        later = f"when the work meets its paths or cues, or {later}"
    return replace(found, serving=f"The brief has no room for it. It comes {later}.")
