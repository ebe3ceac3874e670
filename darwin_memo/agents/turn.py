"""One hook's answer: the brief if it is due, the lessons that the event brought up, and what is noted of both."""

import time
from collections.abc import Callable, Iterable
from functools import cached_property

from darwin_memo.agents.clients.protocol import Client
from darwin_memo.agents.events import PROMPT, START, STOP, SUBAGENT_START, Event
from darwin_memo.agents.fast_path import conversation_name, path_in_project
from darwin_memo.agents.loaded import loaded_rule_test, loaded_texts, rendered_lessons, replaced_rule_test
from darwin_memo.base.text import estimate_tokens
from darwin_memo.cues.index import Candidate, CueIndex
from darwin_memo.ledger.records import Lesson
from darwin_memo.lessons.prompt import fenced
from darwin_memo.lessons.views import LessonView
from darwin_memo.serving.brief import brief_text, brief_tokens, choose_brief, count_left_out, with_rendered
from darwin_memo.serving.conversation import Conversation, Shown, Work, conversation_files
from darwin_memo.serving.policy import Budget, Listener, Verdict, decide_on_candidates, served
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_MAX_OWED = 200
# For the frame around the lessons, and for a remark.
_SPARE_TOKENS = 300
# Clients limit a hook's answer in bytes.
_BYTES_PER_TOKEN = 4


class Turn:
    """One hook's view of its conversation.

    The caller adds `candidates` for the policy to judge, and `remarks` that are passed on as they stand. Then it calls
    `answer`, and saves the `conversation` under its `name`. `shown` is what the agent or subagent has had so far.
    What is `postponed` stays owed.
    """

    def __init__(self, store: Store, tx: Transaction, client: Client, event: Event, version: list[int] | None) -> None:
        self.store = store
        self.tx = tx
        self.event = event
        self._client = client
        self._store_version = version
        self.name = conversation_name(event)
        self.head = store.git.commit("HEAD")
        saved = conversation_files(store).get(self.name)
        self.is_first = saved is None
        self.conversation = saved or Conversation(began=time.time(), head=self.head)
        self._update_conversation()
        self.shown = self.conversation.shown_to_speaker()
        self.index = CueIndex(tx)
        self.candidates: list[Candidate] = []
        self.remarks: list[str] = []
        self.postponed: list[Candidate] = []

    def answer(self, deliver: Callable[[str], bool]) -> None:
        """Delivers the brief and the lessons, and notes them. If they do not arrive, they are only noted as owed."""
        briefed = served(self._brief or [])
        brief = self._brief_text(briefed)
        verdicts = self._judge_candidates(briefed, brief)
        text = self._answer_text(brief, verdicts)
        if text:
            has_arrived = self.event.delivers and deliver(text)
            if not has_arrived:
                self._note_as_owed(verdicts)
                return
        self.conversation.tokens += estimate_tokens(text)
        if self._brief is not None:
            self._note_brief(self._brief)
        self._note_answer(verdicts)

    def has_every_lesson(self) -> bool:
        """Whether the agent's brief, or the one that it is about to get, leaves no lesson out."""
        if self._brief is None:
            return self.shown.complete
        return not count_left_out(self._brief)

    @cached_property
    def has_obligations(self) -> bool:
        return self.index.has_lesson_with("needs") or self.index.has_lesson_with("needs_run")

    def work(self) -> Work:
        """What the conversation has done on this branch. In a repository without commits, nothing is kept."""
        if self.head is None:
            return Work("", 0)

        return self.conversation.work_on(self.store.git.working_branch(), self.head)

    def in_project(self, absolute_paths: Iterable[str]) -> list[str]:
        """Those of the files that belong to the project, by their paths from its folder."""
        paths = []
        for absolute_path in absolute_paths:
            path = path_in_project(str(self.store.root), absolute_path)
            if path:
                paths.append(path)
        return paths

    def _update_conversation(self) -> None:
        conversation = self.conversation
        conversation.speaker = self.event.subagent or ""
        conversation.ended = False
        conversation.last_head = self.head
        if self._has_lost_its_context():
            conversation.shown_to[conversation.speaker] = Shown()
        if self.event.compactions is not None:
            conversation.compactions = self.event.compactions

    def _has_lost_its_context(self) -> bool:
        event = self.event
        if event.moment in (START, SUBAGENT_START):
            return not event.resumed
        if event.moment == PROMPT and not event.conversation:  # Nothing tells one chat from the next.
            return True
        return event.compactions not in (None, self.conversation.compactions)

    # Choosing what to say

    @cached_property
    def _brief(self) -> list[Verdict] | None:
        """The verdicts for the brief, or None if none is due. At a prompt, a complete brief gets any new lessons."""
        is_due = not self.shown.briefed or (self.event.moment == PROMPT and self.shown.complete)
        if not is_due or not self.event.delivers or self.event.moment == STOP:
            return None
        unspent_tokens = self.tx.config.recall.brief_tokens - self.shown.brief_tokens
        max_tokens = min(unspent_tokens, self._max_answer_tokens())
        verdicts = choose_brief(self.tx, self._listener(), max_tokens)
        return with_rendered(verdicts, self._rendered_lessons)

    def _brief_text(self, briefed: list[LessonView]) -> str:
        unrendered = [lesson for lesson in briefed if lesson.id not in self._rendered_lessons]
        return brief_text(
            self._without_withheld(unrendered), count_left_out(self._brief or []), withheld=self._is_withheld
        )

    def _judge_candidates(self, briefed: list[LessonView], brief: str) -> list[Verdict]:
        """Asks the policy which candidates to serve in the room that the brief leaves. Those owed come first."""
        candidates = self.candidates
        if self.event.moment != STOP:  # An answer at a stop keeps the agent going, and no owed lesson is worth that.
            candidates = [*self.shown.owed, *candidates]
        recall = self.tx.config.recall
        tokens_for_brief = len(brief.encode(errors="replace")) // _BYTES_PER_TOKEN
        tokens_left = self._max_answer_tokens() - tokens_for_brief - _SPARE_TOKENS
        max_lessons = recall.limit if self.event.moment == PROMPT else None
        budget = Budget(min(recall.tokens, tokens_left), max_lessons, may_cut=not brief)
        return decide_on_candidates(self.tx, candidates, budget, self._listener(briefed))

    def _answer_text(self, brief: str, verdicts: list[Verdict]) -> str:
        parts = []
        if brief and not self.event.forked:
            parts.append(brief)
        lessons = self._without_withheld(served(verdicts))
        if lessons:
            reasons = {verdict.candidate.lesson: verdict.candidate.why for verdict in verdicts}
            parts.append(fenced(lessons, why=reasons))
        return "\n".join(parts + self.remarks)

    def _max_answer_tokens(self) -> int:
        if self.event.moment in (START, SUBAGENT_START):
            return self._client.start_room // _BYTES_PER_TOKEN
        return self._client.room // _BYTES_PER_TOKEN

    # What the agent has already

    def _listener(self, being_briefed: Iterable[LessonView] = ()) -> Listener:
        knows = set(self.shown.knows)
        knows.update(lesson.id for lesson in being_briefed)
        loaded_earlier = set(self.shown.loaded)

        def is_loaded(lesson: Lesson) -> bool:
            return lesson.id in loaded_earlier or (lesson.source is not None and self._is_in_loaded_file(lesson))

        return Listener(knows, is_loaded, replaced_rule_test(self.store, self._client))

    @cached_property
    def _is_in_loaded_file(self) -> Callable[[Lesson], bool]:
        return loaded_rule_test(self._loaded_rule_files)

    @cached_property
    def _rendered_lessons(self) -> dict[str, LessonView]:
        """The lessons in the blocks that `render` wrote into the loaded rule files, by id."""
        return rendered_lessons(self.tx, self._loaded_rule_files)

    @cached_property
    def _loaded_rule_files(self) -> dict[str, str]:
        """The text of each rule file that the client has loaded by itself."""
        read = []
        if not self.event.command:  # A client loads no rules for the files that a shell prints.
            read = self.in_project(self.event.read)
        agent_type = None
        if self.event.subagent:
            agent_type = self.event.agent_type or "unknown"
        return loaded_texts(self.store, self._client, agent_type=agent_type, read=read)

    # The holdout

    def _without_withheld(self, lessons: list[LessonView]) -> list[LessonView]:
        return [lesson for lesson in lessons if lesson.pinned or not self._is_withheld]

    @cached_property
    def _is_withheld(self) -> bool:
        """Whether the conversation gets only pinned lessons. Its first answer puts it into an arm of the holdout."""
        if self.tx.config.holdout.share and not self._began_with_unpinned_lessons():
            from darwin_memo.tasks.tickets import Caller, is_withheld

            self.conversation.withheld = is_withheld(self.store, self.tx, Caller(), self.conversation)
        else:
            self.conversation.withheld = None
        return bool(self.conversation.withheld)

    def _began_with_unpinned_lessons(self) -> bool:
        """Whether it has read them in a block that was rendered before the holdout. Then it joins neither arm."""
        if self.conversation.withheld is not None:
            return False
        return any(not lesson.pinned for lesson in self._rendered_lessons.values())

    # Noting what was said

    def _note_as_owed(self, verdicts: list[Verdict]) -> None:
        if self.event.moment == STOP:
            return
        undelivered = [verdict.candidate for verdict in verdicts if verdict.view]
        self.shown.owed = list(dict.fromkeys([*self.shown.owed, *undelivered, *self.postponed]))[-_MAX_OWED:]

    def _note_brief(self, verdicts: list[Verdict]) -> None:
        self.shown.briefed = True
        self.shown.complete = not count_left_out(verdicts)
        self.shown.version = self._store_version
        self.shown.brief_tokens += brief_tokens(served(verdicts))
        for verdict in verdicts:
            self._note_verdict(verdict)

    def _note_answer(self, verdicts: list[Verdict]) -> None:
        if self.event.moment == STOP:
            self._leave_for_the_next_stop(verdicts)
        else:
            self.shown.owed = self._still_owed(verdicts) + self.postponed
        for verdict in verdicts:
            self._note_verdict(verdict)
        for_ticket = [verdict.candidate for verdict in verdicts if _counts_for_the_task(verdict)]
        if for_ticket:
            self.work().note(for_ticket)

    def _leave_for_the_next_stop(self, verdicts: list[Verdict]) -> None:
        """A finding that had no room in this answer does not count as raised."""
        for verdict in verdicts:
            if verdict.outcome == "no room":
                lesson = verdict.candidate.lesson
                self.conversation.raised = [key for key in self.conversation.raised if lesson not in key]

    def _still_owed(self, verdicts: list[Verdict]) -> list[Candidate]:
        """Of the candidates that found no room, the reminders and those that were owed before."""
        owed = []
        for verdict in verdicts:
            candidate = verdict.candidate
            if verdict.outcome == "no room" and (candidate.reminder or candidate in self.shown.owed):
                owed.append(candidate)
        return owed[:_MAX_OWED]

    def _note_verdict(self, verdict: Verdict) -> None:
        candidate = verdict.candidate
        if verdict.outcome in ("loaded", "replaced"):
            _append_once(self.shown.loaded, candidate.lesson)
        if not verdict.view:
            return
        _append_once(self.shown.knows, candidate.lesson)
        if candidate.reminder:
            _append_once(self.shown.knows, candidate.reminder)
        if candidate.cue in ("brief", "path", "correction"):
            _append_once(self.conversation.shown, candidate.lesson)


def _counts_for_the_task(verdict: Verdict) -> bool:
    """Whether the prompt or a pattern brought the lesson.

    One that a pattern brings counts even if the agent has had it before, and so is not shown again.
    """
    cue = verdict.candidate.cue
    if cue in ("path", "correction"):
        return False
    if cue == "words":
        return verdict.outcome == "served"
    return verdict.outcome in ("served", "known")


def _append_once(items: list[str], item: str) -> None:
    if item not in items:
        items.append(item)
