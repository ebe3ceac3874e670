"""One hook's answer: the brief if it is due, what the moment has brought up, and what is noted of both."""

import time
from collections.abc import Callable
from functools import cached_property

from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.events import PROMPT, START, STOP, SUBAGENT_START, Event
from darwin_memo.agents.fast_path import conversation_name, inside
from darwin_memo.agents.loaded import loaded_texts, rendered_in, replaced_for, rules_in
from darwin_memo.base.text import tokens
from darwin_memo.cues.index import Candidate, CueIndex
from darwin_memo.ledger.records import Lesson
from darwin_memo.lessons.prompt import fenced
from darwin_memo.lessons.views import LessonView
from darwin_memo.serving.brief import brief_text, brief_tokens, choose_brief, left_out, with_rendered
from darwin_memo.serving.conversation import Conversation, Shown, Work, conversation_files
from darwin_memo.serving.policy import Listener, Room, Verdict, decide, served
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.tickets import current_branch

_OWED = 200
# For the frame around the lessons, and for a remark.
_SPARE_TOKENS = 300


class Turn:
    """The moment adds `candidates` for the policy to judge, and `remarks` that are said as they stand."""

    def __init__(self, store: Store, tx: Transaction, client: Client, event: Event, version: list[int] | None) -> None:
        self.store, self.tx, self.client, self.event, self._version = store, tx, client, event, version
        self.name = conversation_name(event)
        self.head = store.git.commit("HEAD")
        earlier = conversation_files(store).get(self.name)
        self.is_first = earlier is None
        self.conversation = conversation = earlier or Conversation(began=time.time(), head=self.head)
        conversation.speaker, conversation.ended, conversation.last_head = event.subagent or "", False, self.head
        if self._has_lost_its_context():
            conversation.shown_to[conversation.speaker] = Shown()
        if event.compactions is not None:
            conversation.compactions = event.compactions
        self.shown = conversation.speakers_context()
        self.index = CueIndex(tx)
        self.candidates: list[Candidate] = []
        self.remarks: list[str] = []

    def _has_lost_its_context(self) -> bool:
        event = self.event
        if event.moment in (START, SUBAGENT_START):
            return not event.resumed
        if event.moment == PROMPT and not event.conversation:  # Nothing tells one chat from the next.
            return True
        return event.compactions not in (None, self.conversation.compactions)

    def work(self) -> Work:
        """What the conversation has done on this branch. In a repository without commits, nothing is kept."""
        if self.head is None:
            return Work("", 0)
        return self.conversation.work_on(current_branch(self.store.git), self.head)

    @cached_property
    def has_obligations(self) -> bool:
        return self.index.has("needs") or self.index.has("needs_run")

    def in_project(self, paths: tuple[str, ...]) -> list[str]:
        return [file for path in paths if (file := inside(str(self.store.root), path))]

    @cached_property
    def brief(self) -> list[Verdict] | None:
        """The verdicts for a brief that is due. At a prompt, a complete one is topped up with the lessons since."""
        event, shown = self.event, self.shown
        is_due = not shown.briefed or (event.moment == PROMPT and shown.complete)
        if not is_due or not event.delivers or event.moment == STOP:
            return None
        unspent = self.tx.config.recall.brief_tokens - shown.brief_tokens
        verdicts = choose_brief(self.store, self.tx, self._listener(), min(unspent, self._most_tokens()))
        return with_rendered(verdicts, self._rendered)

    def has_every_lesson(self) -> bool:
        return self.shown.complete if self.brief is None else not left_out(self.brief)

    def answer(self, deliver: Callable[[str], bool]) -> None:
        """What does not reach the agent is owed, and nothing else is noted of it."""
        briefed = served(self.brief or [])
        unread = [lesson for lesson in briefed if lesson.id not in self._rendered]
        brief = brief_text(self._shown(unread), left_out(self.brief or []), withheld=self._is_withheld)
        verdicts = self._judge_candidates(briefed, brief)
        words = self._words(brief, verdicts)
        if words and not (self.event.delivers and deliver(words)):
            self._owe(verdicts)
            return
        self.conversation.tokens += tokens(words)
        if self.brief is not None:
            self._note_brief(self.brief)
        self._note(verdicts)

    def _judge_candidates(self, briefed: list[LessonView], brief: str) -> list[Verdict]:
        """A stop is no time for what is owed."""
        recall = self.tx.config.recall
        owed = [] if self.event.moment == STOP else self.shown.owed
        budget = min(recall.tokens, self._most_tokens() - len(brief.encode(errors="replace")) // 4 - _SPARE_TOKENS)
        limit = recall.limit if self.event.moment == PROMPT else None
        room = Room(budget, limit, cuts=not brief)
        listener = self._listener([lesson.id for lesson in briefed])
        return decide(self.store, self.tx, [*owed, *self.candidates], room, listener)

    def _words(self, brief: str, verdicts: list[Verdict]) -> str:
        parts = [brief] if brief and not self.event.forked else []
        if lessons := self._shown(served(verdicts)):
            why = {verdict.candidate.lesson: verdict.candidate.why for verdict in verdicts}
            parts.append(fenced(lessons, why=why))
        return "\n".join([*parts, *self.remarks])

    def _most_tokens(self) -> int:
        is_start = self.event.moment in (START, SUBAGENT_START)
        return (self.client.start_room if is_start else self.client.room) // 4

    def _listener(self, also_knows: list[str] | None = None) -> Listener:
        def is_loaded(lesson: Lesson) -> bool:
            return lesson.id in loaded_earlier or (lesson.source is not None and self._client_has_loaded(lesson))

        loaded_earlier = set(self.shown.loaded)
        return Listener({*self.shown.knows, *(also_knows or ())}, is_loaded, replaced_for(self.store, self.client))

    @cached_property
    def _client_has_loaded(self) -> Callable[[Lesson], bool]:
        return rules_in(self._loaded_texts)

    @cached_property
    def _rendered(self) -> dict[str, LessonView]:
        return rendered_in(self.tx, self._loaded_texts)

    @cached_property
    def _loaded_texts(self) -> dict[str, str]:
        read = [] if self.event.command else self.in_project(self.event.read)
        agent_type = (self.event.agent_type or "unknown") if self.event.subagent else None
        return loaded_texts(self.store, self.client, agent_type=agent_type, read=read)

    @cached_property
    def _is_withheld(self) -> bool:
        """The first answer puts the conversation into its arm of the holdout."""
        if self.tx.config.holdout.share and not self._has_read_what_is_withheld():
            from darwin_memo.tasks.tickets import Caller, is_withheld

            self.conversation.withheld = is_withheld(self.store, self.tx, Caller(), self.conversation)
        else:
            self.conversation.withheld = None
        return bool(self.conversation.withheld)

    def _has_read_what_is_withheld(self) -> bool:
        """A block from before the holdout has unpinned lessons, so a conversation that starts with it joins no arm."""
        return self.conversation.withheld is None and not all(lesson.pinned for lesson in self._rendered.values())

    def _shown(self, lessons: list[LessonView]) -> list[LessonView]:
        return [lesson for lesson in lessons if lesson.pinned or not self._is_withheld]

    def _owe(self, verdicts: list[Verdict]) -> None:
        if self.event.moment != STOP:
            undelivered = [verdict.candidate for verdict in verdicts if verdict.view]
            self.shown.owed = list(dict.fromkeys([*self.shown.owed, *undelivered]))[-_OWED:]

    def _note_brief(self, verdicts: list[Verdict]) -> None:
        shown = self.shown
        shown.briefed, shown.complete, shown.version = True, not left_out(verdicts), self._version
        shown.brief_tokens += brief_tokens(served(verdicts))
        for verdict in verdicts:
            self._note_one(verdict)

    def _note(self, verdicts: list[Verdict]) -> None:
        if self.event.moment != STOP:
            crowded_out = [verdict.candidate for verdict in verdicts if verdict.outcome == "no room"]
            self.shown.owed = [later for later in crowded_out if later.reminder or later in self.shown.owed][:_OWED]
        for verdict in verdicts:
            self._note_one(verdict)
        cued = [verdict.candidate for verdict in verdicts if _was_brought_by_a_cue(verdict)]
        if cued:
            self.work().note(cued)

    def _note_one(self, verdict: Verdict) -> None:
        candidate, shown = verdict.candidate, self.shown
        if verdict.outcome in ("loaded", "replaced"):
            _include(shown.loaded, candidate.lesson)
        if verdict.view:
            _include(shown.knows, candidate.lesson)
            if candidate.reminder:
                _include(shown.knows, candidate.reminder)
            if candidate.cue in ("brief", "path", "correction"):
                _include(self.conversation.shown, candidate.lesson)


def _was_brought_by_a_cue(verdict: Verdict) -> bool:
    """One that the agent has had is not shown again, and counts for this task all the same."""
    if verdict.candidate.cue == "words":
        return verdict.outcome == "served"
    return verdict.outcome in ("served", "known") and verdict.candidate.cue not in ("path", "correction")


def _include(items: list[str], item: str) -> None:
    if item not in items:
        items.append(item)
