"""A tick in sentences."""

from collections.abc import Iterator, Sequence

from darwin_memo.base.text import one_line
from darwin_memo.ledger.reasons import check_sentence, count, whereabouts
from darwin_memo.ledger.records import Lesson, Tick, short
from darwin_memo.lessons.views import Viewer
from darwin_memo.store.drafts import LocalDraft
from darwin_memo.store.transaction import Transaction


def sentences(tx: Transaction, tick: Tick, drafted: Sequence[LocalDraft], with_replay: bool) -> Iterator[str]:
    """For a tick that has been appended."""

    def named(lesson: str) -> str:
        return f"{short(lesson)} ({one_line(tx.get(Lesson, lesson).text, 50)})"

    if tick.accepted:
        yield f"Settle the checks on {count(len(tick.accepted), 'accepted change')}."
    faulted = {lesson for change in tick.accepted or () for lesson in (*change.caught, *change.overruled)}
    for ruling in tick.rulings or ():
        record = check_sentence(tx.account(ruling.lesson))
        if ruling.goes:
            yield f"Remove {named(ruling.lesson)}: accepted changes kept overruling it. {record}"
        elif ruling.lesson in faulted:
            reminds = " Its check only reminds." if ruling.reminds else ""
            yield f"Keep {named(ruling.lesson)}. {record}{reminds}"
    for ticket in tick.expired:
        yield f"Expire ticket {short(ticket)}: pending for {tx.config.economy.ticket_expiry} ticks."
    for citation in tick.cited:
        verb = "Flag" if citation.gone else "Update"
        yield f"{verb} {named(citation.lesson)}: {whereabouts(citation) or 'what it cites is back'}."
    if with_replay and (replay := tick.replay):
        some = f"{replay.sharp:.0%} are surprising, of at most {replay.cap:.0%}"
        unusual = some if replay.sharp else "none is surprising"
        yield f"Look again at {replay.batch:,} of {replay.episodes:,} past tasks and notes: {unusual}."
    for proposal in tick.proposed:
        yield f"Propose {named(proposal.lesson)} for review: {tx.get(Lesson, proposal.lesson).held}."
    for draft in drafted:
        often = f"it came up {len(draft.evidence)} times"
        yield f"Draft {short(draft.id)} ({one_line(draft.text, 50)}) for review: {often}."
    for merge in tick.merged:
        why = "two writers came upon the same" if merge.rediscovered else "the two say the same"
        yield f"Merge {named(merge.lesson)} into {short(merge.into)}: {why}."
    for lesson in map(Viewer(tx).lesson, tick.removed):
        yield f"Remove {named(lesson.id)}: {lesson.reason.partition(': ')[2]}"
