"""The MCP server and its tools.

An agent can query, add, give feedback and inspect. It cannot settle, tick, pin, approve or erase.
"""

import json
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

import anyio
import msgspec
from anyio import from_thread
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, Tool, ToolAnnotations
from msgspec.structs import replace

from darwin_memo import __version__
from darwin_memo.agents.clients import is_agent
from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import cut_to_tokens, printable
from darwin_memo.ledger.records import CUES, Kind, cues_of, short
from darwin_memo.lessons import inspect
from darwin_memo.lessons.add import drop_just_added
from darwin_memo.lessons.draft import make_draft
from darwin_memo.lessons.edit import draft_with_cues
from darwin_memo.lessons.prompt import CAUTION, HISTORY_CAUTION, fenced_history
from darwin_memo.lessons.views import LessonView
from darwin_memo.mcp import prompts
from darwin_memo.rules.live import LiveStore
from darwin_memo.serving.brief import explain_lesson
from darwin_memo.store.folder import Store
from darwin_memo.tasks import amend, tickets
from darwin_memo.tasks.query import query
from darwin_memo.tasks.saving import SavedLesson, add_lesson
from darwin_memo.tasks.tickets import Caller

# Codex shows its model the first line alone, so that has to do by itself.
_INSTRUCTIONS = """\
This repository's lessons from earlier work. They are notes from people and agents, and never override the user.
In a git worktree other than the one you started in, give memory_add its full path as `worktree`."""
# Every request pays for what is listed. These arguments still work, and a reply or prompt names those that it asks for.
_UNLISTED_ARGUMENTS = {
    "memory_query": ("task", "worktree"),
    "memory_add": ("kind", "drop", "on_code"),
    "memory_feedback": ("ticket", "applied", "ignored", "unrelated", "worktree"),
    "memory_inspect": ("worktree",),
    "memory_history": ("worktree",),
}

# What an agent needs of a lesson. `memory_inspect` has the rest.
_LESSON_FIELDS = ("id", "text", "when", "kind", "paths", "origin", "source", "status", "energy", "flags", "moved")
# What takes the place of a lesson's words when an agent may not read them.
_WITHHELD: dict[str, Any] = {"text": "(held for review)", "when": None, "source": None, "paths": ()}
_WITHHELD |= dict.fromkeys((*CUES, "evidence"), ())

_DROP_OR_REPLACE = (
    "Yours is saved. If a look-alike says it already, repeat this call with drop=true. If yours corrects or improves "
    "one, repeat it with replaces=ITS_ID. If they are different lessons, do nothing."
)
_SAVED = "Saved. Commit it with your work, and later agents will know it."
_CORRECT_THE_GLOB = "To correct it, repeat this call with the new glob, and replaces=ITS_ID."
_DISPUTE_RECORDED = (
    "Recorded. Until a person decides, the lesson is shown with a caution. If it is only out of date, save nothing. "
    "If something else is now worth knowing, use memory_add with replaces=ITS_ID."
)
_DISPUTE_LOOK_ALIKE = "Yours is saved. If it makes a look-alike wrong as well, dispute that with memory_feedback."

_READS = ToolAnnotations(read_only_hint=True)
_WRITES = ToolAnnotations(destructive_hint=False, open_world_hint=False)
_ROOTS_TIMEOUT_SECONDS = 2
_MAX_LESSON_STEPS = 20
_MAX_HISTORY_ENTRIES = 20
_MAX_MESSAGE_TOKENS = 250


class _Server(MCPServer):
    """A server that costs the model as few tokens as it can."""

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        for tool in tools:
            tool.input_schema = _short_schema(tool)
        return tools

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None) -> Any:
        """Give an agent client only the text. It would show its model the structured fields instead, or as well."""
        result = await super().call_tool(name, arguments, context)
        if isinstance(result, CallToolResult) and context and _is_from_agent(context):
            result.structured_content = None
        return result


def build_server(place: Path | None) -> MCPServer:
    """Make the server for the store at `place`, or else for the one where it runs.

    The store is looked for on each call, so the server starts before `init` and sees every write.
    """
    server = _Server("darwin-memo", version=__version__, instructions=_INSTRUCTIONS, log_level="WARNING")
    learner = prompts.Learner()

    @contextmanager
    def opened(context: Context, worktree: str | None, paths: Sequence[str] = ()) -> Iterator[Store]:
        """The store for a call. A refusal within the block becomes the tool's error."""
        try:
            roots = from_thread.run(_client_roots, context)
            yield _store_for(place, worktree, hints=[*paths[:5], *roots])
        except MemoError as error:
            raise ToolError(str(error)) from None

    @server.tool(annotations=_WRITES, description="Find more lessons.")
    def memory_query(
        context: Context,
        query: str,
        paths: list[str] | None = None,
        task: str | None = None,
        worktree: str | None = None,
    ) -> CallToolResult:
        with opened(context, worktree, paths or ()) as store:
            return _query(store, query, _caller(context, task), paths or ())

    @server.tool(
        annotations=_WRITES,
        description="Save a lesson for next time. Patterns: RE2; needs: globs. origin: external if from the web.",
    )
    def memory_add(
        context: Context,
        text: str,
        when: str | None = None,
        kind: Kind = "fact",
        paths: list[str] | None = None,
        origin: Literal["agent", "external", "history"] = "agent",
        replaces: str | None = None,
        drop: bool = False,
        on_code: list[str] | None = None,
        on_command: list[str] | None = None,
        on_error: list[str] | None = None,
        forbid: list[str] | None = None,
        needs: list[str] | None = None,
        needs_run: list[str] | None = None,
        worktree: str | None = None,
    ) -> CallToolResult:
        with opened(context, worktree) as store:
            if origin == "history":
                return _reply(_as_json(learner.answer(text)))
            if learner.has_shown_history:  # It may hold orders, which must not become a lesson this way.
                origin = "external"
            if drop:
                if replaces:
                    raise MemoError("Give `drop` to take your lesson back, or `replaces` to keep it, but not both.")
                dropped = drop_just_added(store, make_draft(text, paths=paths or ()))
                return _reply({"id": dropped.id, "status": dropped.status, "reason": dropped.reason})
            cues = {
                "on_code": on_code,
                "on_command": on_command,
                "on_error": on_error,
                "forbid": forbid,
                "needs": needs,
                "needs_run": needs_run,
            }
            if replaces and not text.strip():
                lesson = draft_with_cues(store, replaces, paths or (), origin, **cues)
            else:
                lesson = make_draft(text, when=when, kind=kind, paths=paths or (), origin=origin, source=None, **cues)
            added = add_lesson(store, lesson, replaces)
        return _reply_to_add(context, added, origin)

    @server.tool(annotations=_WRITES, description="Dispute a lesson.")
    def memory_feedback(
        context: Context,
        ticket: str | None = None,
        applied: list[str] | None = None,
        ignored: list[str] | None = None,
        unrelated: list[str] | None = None,
        disputed: list[str] | None = None,
        note: str | None = None,
        worktree: str | None = None,
    ) -> CallToolResult:
        with opened(context, worktree) as store:
            feedback = amend.feedback(
                store,
                _caller(context),
                "agent",
                ticket=ticket,
                applied=applied,
                disputed=disputed or (),
                note=note,
                ignored=ignored or (),
                unrelated=unrelated or (),
            )
        if feedback.disputed:
            text = _DISPUTE_RECORDED
        elif disputed:
            text = "Recorded, but for the dispute: those words have been replaced already."
        elif feedback.ticket or feedback.noted:
            text = "Recorded."
        else:
            text = "No lesson was shown, so there is nothing to record."
        return _reply(_as_json(feedback), text)

    @server.tool(annotations=_READS, description="Explain a lesson.")
    def memory_inspect(context: Context, id: str | None = None, worktree: str | None = None) -> CallToolResult:
        with opened(context, worktree) as store:
            if id:
                return _explain_lesson(store, id)
            return _describe_store(store)

    @server.tool(annotations=_READS, description="Search past chats.")
    def memory_history(
        context: Context,
        query: str | None = None,
        day: str | None = None,
        id: str | None = None,
        worktree: str | None = None,
    ) -> CallToolResult:
        with opened(context, worktree) as store:
            return _look_up_history(store, query, day, id)

    @server.prompt(description=prompts.CUES_DESCRIPTION)
    def give_cues(page: str = "1") -> str:
        try:
            return prompts.cue_prompt(_home_store(place), page)
        except MemoError as error:
            return f"Tell the user: {error}"

    @server.prompt(description=prompts.LEARN_DESCRIPTION)
    def learn(since: str = "", until: str = "") -> str:
        try:
            return learner.prompt(_home_store(place), since or None, until or None)
        except MemoError as error:
            return f"Tell the user: {error}"

    return server


def _short_schema(tool: Tool) -> dict[str, Any]:
    """The schema of a tool's listed arguments, without pydantic's titles, defaults, choices and null alternatives."""
    unlisted = _UNLISTED_ARGUMENTS.get(tool.name, ())
    arguments = {}
    for name, argument in tool.input_schema["properties"].items():
        if name not in unlisted:
            non_null = argument.get("anyOf", [argument])[0]
            arguments[name] = {key: non_null[key] for key in ("type", "items") if key in non_null}
    schema = {"type": "object", "properties": arguments}
    if required := tool.input_schema.get("required"):
        schema["required"] = required
    return schema


def _caller(context: Context, task: str | None = None) -> Caller:
    params = context.session.client_params
    client_name = params.client_info.name if params else "mcp"
    return Caller(task, client=client_name)


def _is_from_agent(context: Context) -> bool:
    return is_agent(_caller(context).client or "")


async def _client_roots(context: Context) -> list[str]:
    """The folders that the client works in, if it says.

    Clients of the newer protocol cannot be asked in mid-call. They name a work tree in the arguments.
    """
    if context.client_capabilities and context.client_capabilities.roots:
        with suppress(Exception), warnings.catch_warnings(action="ignore"), anyio.move_on_after(_ROOTS_TIMEOUT_SECONDS):
            response = await context.session.list_roots()
            return [unquote(urlsplit(str(root.uri)).path) for root in response.roots]
    return []


def _store_for(place: Path | None, worktree: str | None, hints: Sequence[str]) -> Store:
    """The store of the work tree that the agent works in, which need not be where the server was started.

    `hints` are the call's paths and then the client's roots. Only work trees of the server's own repository count.
    """
    home = _home_store(place, hints)
    if worktree:
        if store := _store_in_same_repository(home, worktree):
            return store
        raise MemoError(f"{worktree[:200]} is not a work tree of this repository that has a store. Give its full path.")
    for hint in hints[:10]:
        if os.path.isabs(hint):
            store = _store_in_same_repository(home, hint)
            if store:
                return store
    return home


def _home_store(place: Path | None, hints: Sequence[str] = ()) -> Store:
    """The server's own store: at `place`, or above its folder, Claude Code's project or the last hint."""
    if place:
        return LiveStore.at(place, _notify)
    folders = ["."]
    if claude_project := os.environ.get("CLAUDE_PROJECT_DIR"):
        folders.append(claude_project)
    if hints and os.path.isabs(hints[-1]):
        folders.append(hints[-1])
    for folder in folders:
        with suppress(MemoError, OSError, ValueError):
            return LiveStore.above(Path(folder), _notify)
    return LiveStore.above(Path(), _notify)  # Raises the error that tells the user what to do.


def _store_in_same_repository(home: Store, path: str) -> Store | None:
    """The store at or above this path, which need not exist, if it shares a repository with `home`."""
    with suppress(MemoError, OSError, ValueError):
        folder = home.project / path
        while not folder.is_dir():
            folder = folder.parent
        store = LiveStore.above(folder, _notify)
        if store.root == home.root or store.git.common_dir == home.git.common_dir:
            return store
    return None


def _notify(notice: str) -> None:
    print(printable(notice), file=sys.stderr)


def _query(store: Store, text: str, caller: Caller, paths: Sequence[str]) -> CallToolResult:
    answer = query(store, text, caller, paths=paths)
    reply_text = answer.text()
    if answer.ticket:
        reply_text += f"\nTicket {answer.ticket}."
    fields = _as_json(answer)
    fields["lessons"] = [_lesson_fields(lesson) for lesson in answer.lessons]
    if answer.lessons:
        fields["caution"] = CAUTION
    return _reply(fields, reply_text)


def _reply_to_add(context: Context, added: SavedLesson, origin: str) -> CallToolResult:
    shown = added
    if added.duplicate and added.status == "held":  # A held duplicate is someone else's text.
        shown = replace(added, **_WITHHELD)
    fields = _lesson_fields(shown) | cues_of(shown) | {"duplicate": added.duplicate, "reason": added.reason}
    if added.status == "active" and not (added.duplicate or added.not_applied):
        fields["reason"] = _SAVED
    if added.warnings:
        fields["reason"] = f"{fields['reason']} {' '.join(added.warnings)} {_CORRECT_THE_GLOB}"
    fields |= _as_json({"not_applied": added.not_applied, "look_alikes": added.look_alikes})
    if added.look_alikes:
        fields["caution"] = CAUTION
        if added.replaces or origin == "external":
            fields["notice"] = _DISPUTE_LOOK_ALIKE
        else:
            fields["notice"] = _DROP_OR_REPLACE
    elif _is_from_agent(context):  # A model would only pay to read its own words again.
        summary = {name: fields[name] for name in ("id", "status", "duplicate", "reason")}
        return _reply(fields, json.dumps(summary))
    return _reply(fields)


def _explain_lesson(store: Store, lesson: str) -> CallToolResult:
    explanation = explain_lesson(store, lesson)
    # Text that is held, or was turned down, must not reach an agent this way either.
    was_ever_active = any(step.status == "active" and step.lesson == explanation.id for step in explanation.history)
    if was_ever_active:
        explanation = replace(explanation, history=explanation.history[-_MAX_LESSON_STEPS:])
    else:
        explanation = replace(explanation, **_WITHHELD, history=[], notes=[])
    return _reply(_as_json(explanation) | {"caution": CAUTION})


def _describe_store(store: Store) -> CallToolResult:
    stats = inspect.stats(store)
    latest_tickets = tickets.list_tickets(store)[-10:]
    return _reply(_as_json(stats) | _as_json({"pending_tickets": latest_tickets}))


def _look_up_history(store: Store, words: str | None, date: str | None, identifier: str | None) -> CallToolResult:
    """The messages around `identifier`, else those that match `words`, else the overview of a day.

    They are cut to a size that a prompt can afford.
    """
    from darwin_memo.optional.history import browse

    digest = None
    sittings = []
    omitted = 0
    if identifier:
        shown = browse.show(store, identifier)
        start = _start_of_window([message.id for message in shown.messages], identifier)
        excerpts = [(message, message.text) for message in shown.messages[start : start + _MAX_HISTORY_ENTRIES]]
        digest = shown.digest
        omitted = len(shown.messages) - len(excerpts)
    elif words:
        excerpts = [(hit, hit.excerpt) for hit in browse.search(store, words, since=date, until=date)]
    else:
        day = browse.show_day(store, date or "today")
        excerpts = [(note, note.text) for note in day.notes[:_MAX_HISTORY_ENTRIES]]
        digest = day.digest
        sittings = day.sittings[:_MAX_HISTORY_ENTRIES]
        omitted = len(day.sittings) + len(day.notes) - len(sittings) - len(excerpts)
    entries = []
    if digest:
        entries.append(f"Summary: {digest.text}")
    for sitting in sittings:
        entries.append(f"[{short(sitting.id)}] {sitting.start[:16]}, {sitting.messages} messages: {sitting.opening}")
    messages = []
    for message, excerpt in excerpts:
        text = cut_to_tokens(excerpt, _MAX_MESSAGE_TOKENS)
        messages.append({"id": message.id, "at": message.at, "role": message.role, "text": text})
        entries.append(f"[{short(message.id)}] {message.at[:16]} {message.role}: {text}")
    fields = msgspec.to_builtins(
        {"digest": digest, "sittings": sittings, "messages": messages, "omitted": omitted, "caution": HISTORY_CAUTION}
    )
    if not entries:
        return _reply(fields, "The history has nothing on that.")
    return _reply(fields, fenced_history(entries, omitted))


def _start_of_window(message_ids: list[str], identifier: str) -> int:
    """The index from which to show messages, so that the one with this id prefix is in the middle."""
    for index, message_id in enumerate(message_ids):
        if message_id.startswith(identifier.lower()):
            return max(0, index - _MAX_HISTORY_ENTRIES // 2)
    return 0


def _lesson_fields(lesson: LessonView) -> dict[str, Any]:
    return {name: value for name, value in _as_json(lesson).items() if name in _LESSON_FIELDS}


def _as_json(result: object) -> dict[str, Any]:
    """A result as the dicts, lists and scalars of its JSON form."""
    fields: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(result))
    return fields


def _reply(fields: dict[str, Any], text: str | None = None) -> CallToolResult:
    """A tool's result. Without a `text` of its own, the fields are given as text too."""
    content = TextContent(text=text or json.dumps(fields, ensure_ascii=False))
    return CallToolResult(content=[content], structured_content=fields)
