"""The routes that write, through the same functions as the command line."""

from collections.abc import Callable
from functools import partial
from typing import get_args

from msgspec import Struct
from msgspec.structs import asdict
from starlette.routing import Route

from darwin_memo.base.errors import MemoError
from darwin_memo.checks.backtest import backtest
from darwin_memo.checks.trying import try_cues
from darwin_memo.ledger.records import CUES, Action
from darwin_memo.lessons import curate, edit, forget, resolve, undo
from darwin_memo.lessons.compare.lookalikes import looking_like
from darwin_memo.lessons.draft import draft
from darwin_memo.lessons.shallow_globs import shallow_globs
from darwin_memo.store.folder import Store
from darwin_memo.tasks import amend, query, tickets
from darwin_memo.tasks.saving import add_lesson
from darwin_memo.web.calls import Call, route
from darwin_memo.web.views.exports import Place


class _Body(Struct, forbid_unknown_fields=True):
    pass


class _Edit(_Body):
    text: str | None = None
    when: str | None = None
    kind: str | None = None
    paths: list[str] | None = None
    on_code: list[str] | None = None
    on_command: list[str] | None = None
    on_error: list[str] | None = None
    forbid: list[str] | None = None
    needs: list[str] | None = None
    needs_run: list[str] | None = None
    evidence: list[str] | None = None

    def cues(self) -> dict[str, list[str] | None]:
        return {name: getattr(self, name) for name in (*CUES, "evidence")}


class _Add(_Edit):
    source: str | None = None
    origin: str = "user"
    replaces: str | None = None


class _Query(_Body):
    query: str
    paths: list[str] = []
    task: str | None = None
    limit: int | None = None


class _Feedback(_Body):
    ticket: str | None = None
    applied: list[str] | None = None
    ignored: list[str] = []
    unrelated: list[str] = []
    disputed: list[str] = []
    note: str | None = None


class _Decision(_Body):
    note: str | None = None


class _Decisions(_Decision, kw_only=True):
    action: Action
    lessons: list[str]


class _Resolution(_Decision, kw_only=True):
    lessons: tuple[str, str]
    keep: str


class _Undoing(_Body):
    lessons: list[str] = []
    decisions: list[str] = []


class _Confirmation(_Body):
    confirm: str = ""
    only: bool = False
    also: list[str] = []


def _add(store: Store, call: Call) -> object:
    given = call.body(_Add)
    new = draft(
        given.text or "",
        when=given.when,
        kind=given.kind,
        paths=given.paths or (),
        origin=given.origin,
        source=given.source,
        **given.cues(),
    )
    return add_lesson(store, new, given.replaces)


def _edit(store: Store, call: Call) -> object:
    given = call.body(_Edit)
    saved = edit.edit(store, call.id, given.text, when=given.when, kind=given.kind, paths=given.paths, **given.cues())
    look_alikes = [] if saved.draft else looking_like(store, saved.id)
    return asdict(saved) | {"look_alikes": look_alikes, "warnings": shallow_globs(store, saved)}


def _query(store: Store, call: Call) -> object:
    given = call.body(_Query)
    return query.query(store, given.query, tickets.Caller(given.task, "http"), paths=given.paths, limit=given.limit)


def _feedback(store: Store, call: Call) -> object:
    return amend.feedback(store, tickets.Caller(client="http"), "operator", **asdict(call.body(_Feedback)))


def _decide(action: Action, store: Store, call: Call) -> object:
    return curate.decide(store, action, call.id, call.body(_Decision).note)


def _decide_all(store: Store, call: Call) -> object:
    given = call.body(_Decisions)
    return curate.decide_all(store, given.action, given.lessons, given.note)


def _resolve(store: Store, call: Call) -> object:
    given = call.body(_Resolution)
    return resolve.resolve(store, *given.lessons, given.keep, given.note)


def _undo(store: Store, call: Call) -> object:
    given = call.body(_Undoing)
    return undo.undo(store, given.lessons, decisions=given.decisions)


def _try(store: Store, call: Call) -> object:
    given = call.body(_Edit)
    return try_cues(store, paths=given.paths or (), **given.cues())


def _backtest(store: Store, call: Call) -> object:
    given = call.body(_Edit)
    if not (given.forbid or given.needs):
        raise MemoError("Give `forbid` or `needs` to backtest. Commands and errors leave no trace in git.")
    tried = draft("A trial.", paths=given.paths or (), **given.cues())  # type: ignore[arg-type]
    return backtest(Store(store.root), [tried], fetch=False)


def _forget(store: Store, call: Call) -> object:
    given = call.body(_Confirmation)
    if given.confirm != call.id:
        raise MemoError("Forgetting cannot be undone. Repeat the lesson's id as `confirm`, or use remove.")
    return forget.forget(store, call.id, *given.also, only=given.only)


def writing_routes(place: Place) -> list[Route]:
    handlers: dict[str, Callable[[Store, Call], object]] = {
        "/lessons": _add,
        "/query": _query,
        "/feedback": _feedback,
        "/decisions": _decide_all,
        "/resolve": _resolve,
        "/undo": _undo,
        "/cues/try": _try,
        "/backtest": _backtest,
        "/lessons/{id}/edit": _edit,
        "/lessons/{id}/forget": _forget,
        **{f"/lessons/{{id}}/{action}": partial(_decide, action) for action in get_args(Action)},
    }
    refusal = "An export is read-only. Run `darwin-memo ui` in the repository." if place.read_only else None
    return [route("POST", path, partial(handle, place.store), refusal=refusal) for path, handle in handlers.items()]
