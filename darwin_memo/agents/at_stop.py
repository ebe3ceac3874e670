"""At a stop, if files changed: open findings, what became of the served lessons, and what a repair taught.

Each thing is brought up once, so no agent is kept going in a circle.
"""

import json

from darwin_memo.agents.failures import ERROR_FLOOR, modified_since, repair_of
from darwin_memo.agents.reminder import feedback_question, unreported
from darwin_memo.agents.turn import Deliver, Turn
from darwin_memo.cues import changes, meeting
from darwin_memo.cues.check import findings
from darwin_memo.cues.meeting import Met
from darwin_memo.ledger.reasons import some
from darwin_memo.ledger.records import Lesson
from darwin_memo.lessons.prompt import fenced, fenced_output
from darwin_memo.lessons.search import found
from darwin_memo.lessons.views import Viewer
from darwin_memo.tasks.query import fitted, relevant, without_set_aside
from darwin_memo.tasks.served import Failure, Offer
from darwin_memo.tasks.tickets import Caller

_FINDINGS, _LOOK_ALIKES, _LOOK_ALIKE_TOKENS = 5, 2, 300


def at_stop(turn: Turn, deliver: Deliver) -> None:
    conversation = turn.conversation
    if not turn.head or not _has_changed_files(turn):
        return
    conversation.editing = True
    turn.work.publish(Caller())
    if turn.event.continued:
        return
    raised = _findings(turn)
    failure = None
    if turn.tx.config.recall.questions:
        raised += _ask_for_feedback(turn)
        ticket = turn.work.ticket()
        applied = set(ticket.applied or () if ticket else ())  # A lesson that cured an error needs no second.
        repaired = (each for each in conversation.failures if each.passed and each.telling)
        if failure := next((each for each in repaired if applied.isdisjoint(each.brought)), None):
            _ask_about(turn, failure)
    if not turn.answer(deliver):
        conversation.repair = None
        return
    conversation.asked += raised
    for each in conversation.failures if failure else ():
        each.telling &= not (each.passed and failure and each.error == failure.error)


def _has_changed_files(turn: Turn) -> bool:
    """By a tool or through the shell, committed since or not."""
    store, conversation = turn.store, turn.conversation
    if conversation.editing or modified_since(store, conversation.began):
        return True
    if conversation.began and conversation.head == turn.head:
        return False
    own = f"{changes.fork_point(store)}..HEAD"
    return bool(store.git.ask("rev-list", "-1", f"--max-age={int(conversation.began)}", own, *changes.outside(store)))


def _findings(turn: Turn) -> list[str]:
    index, state = turn.index, turn.tx.state
    vouched = (each for each in index.having("forbid") if state.accounts[each.id].vouched)
    lessons = {each.id: each for each in vouched if not turn.outdated(each.id)}
    files = changes.in_work_tree(turn.store, changes.fork_point(turn.store)) if lessons else []
    scoped = [index.scoped(each) for each in lessons.values()]
    new = [each for each in findings(scoped, files) if not each.excuse]
    new = [each for each in new if f"{each.lesson} {each.path}" not in turn.conversation.asked]
    raised = []
    for lesson in list(dict.fromkeys(each.lesson for each in new))[:_FINDINGS]:
        own = [each for each in new if each.lesson == lesson]
        met: Met = meeting.found(lessons[lesson], own[0], some([each.where() for each in own]))
        turn.offers.append(Offer(lesson, met.why, met.sight))
        raised += [f"{lesson} {each.path}" for each in own]
    return raised


def _ask_for_feedback(turn: Turn) -> list[str]:
    lessons, ticket = unreported(turn), turn.work.ticket()
    if not (lessons and ticket):
        return []
    commit = f"If your work is committed already, commit the new file in {turn.store.root.name}/ too."
    turn.questions.append(f"{feedback_question(lessons)} {commit}")
    return [f"{ticket.id} {lesson}" for lesson in lessons]


def _ask_about(turn: Turn, failure: Failure) -> None:
    store, tx = turn.store, turn.tx
    repair = turn.conversation.repair = repair_of(turn, failure)
    floor = ERROR_FLOOR * tx.config.recall.floor
    hits = [each for each in relevant(store, tx, failure.error, (), None, _LOOK_ALIKES) if each[1].relevance >= floor]
    hits = without_set_aside(tx, hits)
    met = [each for each in failure.brought if isinstance(tx.find(each), Lesson) and turn.stands(each)]
    alike = {each.id: each for each in (*map(Viewer(tx).lesson, met), *found(tx, hits))}
    given = [f"paths={json.dumps(repair.paths)}"] * bool(repair.paths)
    given += [f"on_error={json.dumps([repair.cue])}"] * bool(repair.cue)
    done = f"after you ran `{failure.between}`" if failure.between else f"as `{failure.passed}`"
    done = f"after you edited {some(failure.edited)}" if failure.edited else done
    turn.questions += [
        f"`{failure.command}` failed, and passed {done}.",
        fenced_output([failure.error]),
        "Would the next person here run into this too, and not see the cause from the error? If so, save the cause "
        f"and the cure with memory_add({', '.join(['text', *given])}), or with `darwin-memo add --origin agent`. "
        "If it was a slip, or the code now prevents it, save nothing.",
    ]
    if alike:
        similar = fitted(list(alike.values())[:_LOOK_ALIKES], _LOOK_ALIKE_TOKENS)
        turn.questions += ["These look alike. To improve one, give its id as `replaces`.", fenced(similar)]
