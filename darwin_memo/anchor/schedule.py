"""The sweep's anchor. A sweep keeps no state, so it anchors the tip, whose records a later sweep can find again."""

from darwin_memo.anchor.post import Options, Poster
from darwin_memo.anchor.receipts import receipts_of
from darwin_memo.base.dates import days_ago
from darwin_memo.store.folder import Store


def anchor_if_due(store: Store, tip: str, may_pay: bool) -> str | None:
    """Returns the signature of a new anchor."""
    settings = store.config().anchor
    poster = Poster(store, Options(network=settings.network), str, tip, committed=True)
    poster.adopt(*poster.connect())
    # Half a day less, since a schedule is never on time.
    recent = any(each.at > days_ago(settings.days - 0.5) for each in receipts_of(store).on(settings.network))
    if recent or not may_pay:
        return None
    done = poster.run()
    if done.result == "unconfirmed":
        store.tell("The anchor is not confirmed yet. If it lands, the next sweep writes its receipt.")
    return done.signature if done.result == "anchored" else None
