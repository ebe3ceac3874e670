"""What a conversation would start with, for `brief`. Nothing is recorded."""

from msgspec import Struct

from darwin_memo.agents import clients
from darwin_memo.agents.loaded import loaded_texts, rendered_in, replaced_for, rules_in
from darwin_memo.base.errors import MemoError
from darwin_memo.lessons.views import LessonView
from darwin_memo.serving.brief import brief_text, brief_tokens, choose_brief, left_out
from darwin_memo.serving.policy import Listener, served
from darwin_memo.serving.rendered import with_rendered
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.holdout import is_withheld
from darwin_memo.tasks.tickets import Caller


class Brief(Struct, frozen=True, kw_only=True):
    """`left_out` counts the lessons that had no room, and `loaded` those that the client loads from files itself.

    `budget` is how many `tokens` it may take, with the lessons of a rendered block that the client loads.
    In the `holdout` it has only pinned lessons. `waiting` has the ids of those left out, the next in line first.
    """

    lessons: list[LessonView]
    tokens: int
    left_out: int
    waiting: list[str]
    loaded: int
    budget: int
    holdout: bool
    text: str


def brief(store: Store, client_name: str | None = None) -> Brief:
    """Without a client, as for one that loads no rule file and has no cap."""
    with store.transaction() as tx:
        return brief_in(store, tx, client_name)


def brief_in(store: Store, tx: Transaction, client_name: str | None) -> Brief:
    if client_name is not None and client_name not in clients.CLIENTS:
        raise MemoError(f"There is no client {client_name!r}. Choose from: {', '.join(clients.CLIENTS)}.")
    texts: dict[str, str] = {}
    listener = Listener()
    budget = tx.config.recall.brief_tokens
    if client_name:
        client = clients.named(client_name)
        texts, budget = loaded_texts(store, client), min(budget, client.start_room // 4)
        listener = Listener(loaded=rules_in(texts), replaced=replaced_for(store, client))
    rendered = rendered_in(tx, texts)
    verdicts = with_rendered(choose_brief(store, tx, listener, budget), rendered)
    withheld = all(lesson.pinned for lesson in rendered.values()) and bool(is_withheld(store, tx, Caller()))
    briefed = [lesson for lesson in served(verdicts) if lesson.pinned or not withheld]
    lessons = [lesson for lesson in briefed if lesson.id not in rendered]
    return Brief(
        lessons=lessons,
        tokens=brief_tokens(briefed),
        left_out=left_out(verdicts),
        waiting=[verdict.candidate.lesson for verdict in verdicts if verdict.outcome == "no room"],
        loaded=sum(verdict.outcome == "loaded" for verdict in verdicts) + len(briefed) - len(lessons),
        budget=budget,
        holdout=withheld,
        text=brief_text(lessons, left_out(verdicts), withheld=withheld),
    )
