"""The JSON API. Each route is a plain function, and those that write call what the command line calls."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Annotated, TypeVar, get_args

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from darwin_memo import audit
from darwin_memo.agents import fast_path
from darwin_memo.base.errors import MemoError, Missing
from darwin_memo.base.text import calendar_day, decode_json
from darwin_memo.checks.backtest import backtest, stored_checks
from darwin_memo.checks.findings import has_git_check
from darwin_memo.checks.recent import DEFAULT_COMMITS, try_cues
from darwin_memo.evaluation.report import REPORT_NAME
from darwin_memo.ledger.records import CUES, Action
from darwin_memo.lessons import decide, edit, forget, search
from darwin_memo.lessons.draft import make_draft
from darwin_memo.lessons.lookalikes import find_look_alikes
from darwin_memo.optional.trials import report
from darwin_memo.setup.doctor import checkup
from darwin_memo.store import scan
from darwin_memo.store.folder import Store, refuse_future
from darwin_memo.store.transaction import now
from darwin_memo.tasks import amend, query, tickets
from darwin_memo.tasks.saving import add_lesson
from darwin_memo.web import lesson_views, task_views
from darwin_memo.web.board import Board, board, brief_view, raw_record
from darwin_memo.web.exports import ShownStore

T = TypeVar("T")


class _Paging(Struct):
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class _Ids(Struct):
    """`ids` have commas between them."""

    ids: str


class _AuditOptions(Struct):
    commits: int = DEFAULT_COMMITS


class _Body(Struct, forbid_unknown_fields=True):
    """The JSON body of a request that writes."""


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
        """The cues, the check and the evidence, as keyword arguments."""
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


class _Call:
    """One request: the `id` in its path, its query's parameters, and its body."""

    def __init__(self, request: Request, body: bytes) -> None:
        self.id: str = request.path_params.get("id", "")
        self.query = {name: value for name, value in request.query_params.items() if value}
        self.as_of = self.query.get("as_of")
        self._body = body

    def parameters(self, kind: type[T]) -> T:
        try:
            return msgspec.convert(self.query, kind, strict=False)
        except msgspec.ValidationError as error:
            raise MemoError(f"A parameter is not valid: {error}.") from None

    def body(self, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(decode_json(self._body).strip() or "{}", type=kind)
        except ValueError as error:
            raise MemoError(f"The body is not valid: {error}.") from None

    def page(self, name: str, items: Sequence[object]) -> dict[str, object]:
        paging = self.parameters(_Paging)
        end = paging.offset + paging.limit
        next_offset = end if end < len(items) else None
        return {name: items[paging.offset : end], "total": len(items), "next": next_offset}


def reading_routes(place: ShownStore) -> list[Route]:
    reader = _Reader(place)
    handlers: dict[str, Callable[[_Call], object]] = {
        "/status": reader.status,
        "/overview": lambda call: reader.board(call).overview,
        "/forgotten": reader.forgotten_since,
        "/brief": reader.brief,
        "/checks": lambda call: reader.board(call).checks,
        "/proposals": lambda call: reader.board(call).proposals,
        "/backtest": reader.backtest,
        "/commits": reader.commits,
        "/doctor": reader.doctor,
        "/report": lambda call: report.report(place.store, as_of=call.as_of),
        "/audit": reader.audit,
        "/impact": lambda call: reader.board(call).impact,
        "/search": reader.search,
        "/lessons": reader.lessons,
        "/lessons/{id}": reader.lesson,
        "/lessons/{id}/family": lambda call: {"lessons": forget.would_forget(place.store, call.id)},
        "/pairs": lambda call: call.page("pairs", lesson_views.pairs(place.store, call.query.get("lesson", ""))),
        "/tasks": reader.tasks,
        "/tasks/{id}": lambda call: task_views.find(reader.board(call).tasks, call.id),
        "/ticks": lambda call: call.page("ticks", reader.board(call).ticks),
        "/ticks/{id}": reader.tick,
        "/records/{id}": reader.record,
    }
    return [_route("GET", path, handler) for path, handler in handlers.items()]


def writing_routes(place: ShownStore) -> list[Route]:
    handlers: dict[str, Callable[[Store, _Call], object]] = {
        "/lessons": _add,
        "/query": _query,
        "/feedback": _feedback,
        "/decisions": _decide_all,
        "/resolve": _resolve,
        "/undo": _undo,
        "/cues/try": _try_cues,
        "/backtest": _backtest,
        "/lessons/{id}/edit": _edit,
        "/lessons/{id}/forget": _forget,
    }
    for action in get_args(Action):
        handlers[f"/lessons/{{id}}/{action}"] = partial(_decide, action)
    refusal = "An export is read-only. Run `darwin-memo ui` in the repository." if place.read_only else None
    return [_route("POST", path, partial(handler, place.store), refusal) for path, handler in handlers.items()]


def error_response(status: int, message: str) -> Response:
    return _json_response({"error": message}, status)


def _json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def _route(method: str, path: str, handler: Callable[[_Call], object], refusal: str | None = None) -> Route:
    """Runs the handler in a thread, and answers with its result as JSON, or with a status for its error."""

    async def endpoint(request: Request) -> Response:
        if refusal:
            return error_response(403, refusal)
        try:
            call = _Call(request, await request.body())
            return _json_response(await run_in_threadpool(handler, call))
        except Missing as error:
            return error_response(404, str(error))
        except MemoError as error:
            return error_response(400, str(error))
        except OSError as error:
            return error_response(503, f"Cannot use {error.filename}: {error.strerror}.")

    return Route(f"/api{path}", endpoint, methods=[method])


class _Reader:
    """The handlers that change nothing. They share the board, which is kept until the store changes."""

    def __init__(self, place: ShownStore) -> None:
        self._place = place
        self._store = place.store
        self._board_lock = threading.Lock()
        self._audit_lock = threading.Lock()
        self._cached_board = lru_cache(maxsize=2)(self._build_board)

    def board(self, call: _Call) -> Board:
        with self._board_lock:
            return self._cached_board(self._version(), calendar_day(call.as_of))

    def _build_board(self, version: str, as_of: str | None) -> Board:
        """`version` is only the cache's key."""
        day_of_export = self._place.exported and self._place.exported[:10]
        with self._store.view(as_of) as tx:
            return board(self._store, tx, drafts=as_of is None, until=as_of or day_of_export)

    def _version(self) -> str:
        """Changes with the store, its rule files and this machine's attempts, and at midnight."""
        root = self._store.root
        attempts = len(list(root.glob(f"local/attempts/*/*/{REPORT_NAME}")))
        rules = sum(fast_path.store_version(str(root)))
        return f"{scan.version(root, self._store.drafts.folder)}-{rules}-{attempts}-{now()[:10]}"

    def status(self, call: _Call) -> object:
        refuse_future(calendar_day(call.as_of))
        place = self._place
        return {
            "name": place.name,
            "remote": place.remote,
            "folder": place.folder,
            "read_only": place.read_only,
            "edition": self._version(),
            "exported": place.exported,
            "without_trials": place.without_trials,
        }

    def forgotten_since(self, call: _Call) -> object:
        with self._store.view(calendar_day(call.as_of)) as tx:
            return {"lessons": len(tx.whole.forgotten() - tx.forgotten())}

    def brief(self, call: _Call) -> object:
        with self._store.view(calendar_day(call.as_of)) as tx:
            return brief_view(self._store, tx, call.query.get("client"))

    def backtest(self, call: _Call) -> object:
        if self._place.read_only or call.as_of:
            raise MemoError("A backtest needs the repository as it is today. Run `darwin-memo backtest` there.")
        checks = stored_checks(self._store, call.parameters(_Ids).ids.split(","))
        return backtest(Store(self._store.root), checks, fetch=False)

    def commits(self, call: _Call) -> object:
        if self._place.read_only:
            return {}
        return lesson_views.cited_commits(self._store, call.parameters(_Ids).ids.split(","))

    def doctor(self, call: _Call) -> object:
        if self._place.read_only:
            return checkup.Diagnosis(ok=True, findings=[])
        return checkup.diagnose(self._store, run_programs=False)

    def audit(self, call: _Call) -> object:
        if self._place.read_only or call.as_of:
            raise MemoError("An audit needs the repository as it is today. Run `darwin-memo audit` there.")
        with self._audit_lock:  # Each takes seconds. A store of its own keeps its progress off the server's terminal.
            return audit.audit(Store(self._store.root), call.parameters(_AuditOptions).commits)

    def search(self, call: _Call) -> object:
        if self._place.read_only:
            raise MemoError("An export is not ranked. Filter it with /api/lessons?q=.")
        words = call.parameters(task_views.Selection).q
        paging = call.parameters(_Paging)
        limit = paging.offset + paging.limit + 1
        page = call.page("lessons", search.search(self._store, words, limit=limit, as_of=call.as_of))
        return page | {"left_out": search.count_removed_matches(self._store, words, limit=limit, as_of=call.as_of)}

    def lessons(self, call: _Call) -> object:
        rows = self.board(call).lessons
        selection = call.parameters(lesson_views.Selection)
        page = call.page("lessons", lesson_views.select(rows, selection))
        return page | {"left_out": lesson_views.count_left_out(rows, selection)}

    def lesson(self, call: _Call) -> object:
        with self._store.view(calendar_day(call.as_of)) as tx:
            return lesson_views.detail(self._store, tx, call.id)

    def tasks(self, call: _Call) -> object:
        selection = call.parameters(task_views.Selection)
        selected = [task for task in self.board(call).tasks if selection.includes(task)]
        return call.page("tasks", selected)

    def tick(self, call: _Call) -> object:
        matches = [tick for tick in self.board(call).ticks if tick.id.startswith(call.id)]
        return task_views.only_match(matches, call.id, "tick")

    def record(self, call: _Call) -> object:
        with self._store.transaction() as tx:
            return raw_record(tx, call.id)


def _add(store: Store, call: _Call) -> object:
    body = call.body(_Add)
    lesson = make_draft(
        body.text or "",
        when=body.when,
        kind=body.kind,
        paths=body.paths or (),
        origin=body.origin,
        source=body.source,
        **body.cues(),
    )
    return add_lesson(store, lesson, body.replaces)


def _edit(store: Store, call: _Call) -> object:
    body = call.body(_Edit)
    saved = edit.edit(store, call.id, body.text, when=body.when, kind=body.kind, paths=body.paths, **body.cues())
    look_alikes = [] if saved.draft else find_look_alikes(store, saved.id)
    return asdict(saved) | {"look_alikes": look_alikes, "warnings": edit.shallow_glob_warnings(store, saved)}


def _query(store: Store, call: _Call) -> object:
    body = call.body(_Query)
    return query.query(store, body.query, tickets.Caller(body.task, "http"), paths=body.paths, limit=body.limit)


def _feedback(store: Store, call: _Call) -> object:
    return amend.feedback(store, tickets.Caller(client="http"), "operator", **asdict(call.body(_Feedback)))


def _decide(action: Action, store: Store, call: _Call) -> object:
    return decide.decide(store, action, call.id, call.body(_Decision).note)


def _decide_all(store: Store, call: _Call) -> object:
    body = call.body(_Decisions)
    return decide.decide_all(store, body.action, body.lessons, body.note)


def _resolve(store: Store, call: _Call) -> object:
    body = call.body(_Resolution)
    return decide.resolve(store, *body.lessons, body.keep, body.note)


def _undo(store: Store, call: _Call) -> object:
    body = call.body(_Undoing)
    return decide.undo(store, body.lessons, decisions=body.decisions)


def _try_cues(store: Store, call: _Call) -> object:
    body = call.body(_Edit)
    return try_cues(store, paths=body.paths or (), **body.cues())


def _backtest(store: Store, call: _Call) -> object:
    body = call.body(_Edit)
    if not has_git_check(body):
        raise MemoError("Give `forbid` or `needs` to backtest. Commands and errors leave no trace in git.")
    trial = make_draft("A trial.", paths=body.paths or (), **body.cues())  # type: ignore[arg-type]
    return backtest(Store(store.root), [trial], fetch=False)


def _forget(store: Store, call: _Call) -> object:
    body = call.body(_Confirmation)
    if body.confirm != call.id:
        raise MemoError("Forgetting cannot be undone. Repeat the lesson's id as `confirm`, or use remove.")
    return forget.forget(store, call.id, *body.also, only=body.only)
