"""One hook's answer: which lessons it shows, and what is noted of that."""

import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.events import STOP, Event
from darwin_memo.agents.glance import conversation_name
from darwin_memo.base.text import tokens
from darwin_memo.cues.index import CueIndex
from darwin_memo.cues.meeting import Met
from darwin_memo.ledger.records import Exposure, Lesson, Sight
from darwin_memo.lessons.mirrors.outdated import Outdated
from darwin_memo.lessons.prompt import entry, fenced
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.lessons.vouching import is_set_aside
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.holdout import expose
from darwin_memo.tasks.publish import Work
from darwin_memo.tasks.query import fitted
from darwin_memo.tasks.served import Conversation, Delivery, Offer, Told, served_shelf
from darwin_memo.tasks.tickets import Caller

_HABIT = "More lessons come as you work. memory_query asks for others, and memory_add saves one."
_DELIVERIES, _OWED, _OWED_AT_ONCE = 200, 200, 5
# Says whether the words reached the agent.
Deliver = Callable[[str], bool]


class Turn:
    """A moment adds `offers` and, at a stop, `questions`."""

    def __init__(self, store: Store, tx: Transaction, client: Client, event: Event) -> None:
        self.store, self.tx, self.client, self.event = store, tx, client, event
        name = conversation_name(event)
        began = 0.0 if event.moment == STOP else time.time()
        self.conversation = served_shelf(store).get(name) or Conversation(began=began, head=self.head)
        self.conversation.speaker, self.conversation.ended = event.subagent or "", False
        self.told = self.conversation.told.setdefault(event.subagent or "", Told())
        if not event.conversation:  # Nothing tells one chat from the next.
            self.told.forget()
        self.work = Work(store, tx, name, self.conversation)
        self.index = CueIndex(tx)
        self.outdated = Outdated(store, tx)
        self.offers: list[Offer] = []
        self.questions: list[str] = []

    @cached_property
    def head(self) -> str | None:
        return self.store.git.commit("HEAD")

    def loaded(self, files: Iterable[str] = ()) -> Callable[[Lesson | LessonView], bool]:
        """Whether the client itself has given the model a lesson's rule file, once the work has reached these files."""
        folders = tuple({path.rpartition("/")[0] for path in (*self.told.seen, *files)})
        sources = self.client.loaded(str(self.store.project), folders)
        self.conversation.loaded = sorted(sources)
        return lambda lesson: lesson.source in sources

    def offer(self, met: Iterable[Met], limit: int) -> None:
        """The first few that are news. One that the agent has had is not shown again, and counts for this task."""
        chosen: dict[str, Offer] = {}
        again: dict[str, Offer] = {}
        for each in (each for each in met if self.stands(each.lesson.id)):
            found = each.finding
            if each.lesson.id in self.told.wrote and not found:
                continue
            line = f"{zlib.crc32(f'{found.lesson} {found.path} {found.code}'.encode()):x}" if found else None
            offer = Offer(each.lesson.id, each.why, each.sight, line)
            if (line or offer.lesson) in self.told.knows:
                again.setdefault(offer.lesson, offer)
            elif len(chosen) < limit:
                chosen.setdefault(offer.lesson, offer)
        self.offers += chosen.values()
        if again:
            self.note(list(again.values()))

    def note(self, offers: Sequence[Offer], withheld: Exposure | None = None) -> None:
        """For the next ticket. In the holdout, what was kept back is noted and not served."""
        if withheld is None:
            lessons, withheld = expose(self.store, self.tx, Caller(), self._views(offers))
            offers = [offer for offer in offers if offer.lesson in {lesson.id for lesson in lessons}]
            withheld = withheld and Exposure(withheld=withheld.withheld, eligible=withheld.eligible)
        sights: dict[str, tuple[Sight, ...]] = {each.lesson: (each.sight,) for each in offers if each.sight}
        if self.head and (offers or withheld):
            served = tuple(dict.fromkeys(each.lesson for each in offers))
            new = Delivery(time.time(), self.head, served, withheld, self.work.branch, sights)
            earlier = self.conversation.unpublished
            if not any(
                (each.lessons, each.sights, each.branch) == (served, sights, new.branch) for each in earlier if served
            ):
                self.conversation.unpublished = [*earlier, new][-_DELIVERIES:]

    def answer(self, deliver: Deliver) -> bool:
        """What does not reach the agent is owed, and nothing of it is noted. A stop is no time for what is owed."""
        told, stopping = self.told, self.event.moment == STOP
        owed = [] if stopping else [each for each in told.owed if (each.finding or each.lesson) not in told.knows]
        offers = {each.lesson: each for each in (*owed[:_OWED_AT_ONCE], *self.offers)}
        brief, more = self._brief(offers) if told.brief and not stopping else ([], 0)
        budget = min(self.tx.config.recall.tokens, self.client.room // 4 - 300 - sum(tokens(entry(e)) for e in brief))
        views = self._views(offers.values())
        fitting = fitted(views, budget - sum(tokens(each.why or "") for each in offers.values()))
        lessons, exposure = expose(self.store, self.tx, Caller(), fitting)
        why = {lesson: each.why for lesson, each in offers.items()}
        parts = [fenced([*brief, *lessons], more, why)] if brief or lessons or more else []
        words = "\n".join([*parts, *[_HABIT] * bool(brief or more), *self.questions])
        if words and not (self.event.delivers and deliver(words)):
            if not stopping:
                told.owed = list({each.lesson: each for each in (*owed, *self.offers)}.values())[-_OWED:]
            return False
        self.conversation.tokens += tokens(words) if words else 0
        if not stopping:
            done = offers.keys() - ({each.id for each in views} - {each.id for each in fitting})
            told.owed, told.brief = [each for each in owed if each.lesson not in done], False
        shown = [offers[each.id] for each in fitting]
        news = [*(each.id for each in brief), *(key for each in shown for key in (each.lesson, each.finding) if key)]
        told.knows = list(dict.fromkeys((*told.knows, *news)))
        if fitting:
            self.note([offers[each.id] for each in lessons], exposure)
        return True

    def stands(self, lesson: str) -> bool:
        """One that does not is never shown, and so must not take another's place."""
        return not (self.outdated(lesson) or is_set_aside(self.tx, lesson))

    def _views(self, offers: Iterable[Offer]) -> list[LessonView]:
        accounts = (self.tx.state.accounts.get(each.lesson) for each in offers)
        active = (each.id for each in accounts if each and each.status == "active")
        return [Viewer(self.tx).lesson(each) for each in active if self.stands(each)]

    def _brief(self, offered: Iterable[str]) -> tuple[list[LessonView], int]:
        """Pinned lessons, then preferences and identities, and how many did not fit. It is no part of any task."""
        accounts = sorted(self.tx.standing(), key=lambda account: (not account.pinned, -account.energy, account.id))
        known, loaded = {*self.told.knows, *offered}, self.loaded()
        wanted = [each.id for each in accounts if each.id not in known and not loaded(self.tx.get(Lesson, each.id))]
        wanted = [each for each in wanted if self.stands(each)]
        budget = min(self.tx.config.recall.brief_tokens, self.client.room // 8)
        budget -= tokens(f"{fenced([], len(wanted))}\n{_HABIT}")
        brief: list[LessonView] = []
        for lesson in map(Viewer(self.tx).lesson, wanted[:200]):
            if (cost := tokens(entry(lesson)) + 1) <= budget:
                brief.append(lesson)
                budget -= cost
        return brief, len(wanted) - len(brief)
