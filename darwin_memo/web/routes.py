"""The routes that change nothing."""

import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import asdict
from starlette.routing import Route

from darwin_memo import audit
from darwin_memo.agents import fast_path
from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import calendar_day
from darwin_memo.checks.backtest import backtest, stored_checks
from darwin_memo.checks.recent import COMMITS, try_cues
from darwin_memo.evaluation.report import REPORT_NAME
from darwin_memo.ledger.records import CUES, Action
from darwin_memo.lessons import decide, edit, forget, search
from darwin_memo.lessons.draft import draft
from darwin_memo.lessons.edit import shallow_globs
from darwin_memo.lessons.lookalikes import looking_like
from darwin_memo.lessons.search import left_out
from darwin_memo.optional.trials import report
from darwin_memo.setup.doctor import checkup
from darwin_memo.store import scan
from darwin_memo.store.folder import Store, refuse_future
from darwin_memo.store.transaction import now
from darwin_memo.tasks import amend, query, tickets
from darwin_memo.tasks.saving import add_lesson
from darwin_memo.web import board, lesson_views, task_views
from darwin_memo.web.board import brief_view
from darwin_memo.web.exports import Place
from darwin_memo.web.lesson_views import cited_commits
from darwin_memo.web.requests import Call, Paging, route

# JOINED reading:
# The routes that change nothing.


class _Tasks(Struct):
    status: task_views.TaskStatus | Literal["all"] = "all"
    outcome: task_views.Outcome | Literal["any"] = "any"
    q: str = ""


class _Brief(Struct):
    client: str | None = None


class _Named(Struct):
    """Commas part the `ids`."""

    ids: str


class _Audit(Struct):
    commits: int = COMMITS


def version(store: Store) -> str:
    """Changes with the store, its rule files and this machine's attempts, and at midnight, when the days move on."""
    attempts = sum(1 for _ in store.root.glob(f"local/attempts/*/*/{REPORT_NAME}"))
    rules = sum(fast_path.version(str(store.root)))
    return f"{scan.version(store.root, store.drafts.folder)}-{rules}-{attempts}-{now()[:10]}"


def status(place: Place) -> dict[str, object]:
    return {
        "name": place.name,
        "remote": place.remote,
        "folder": place.folder,
        "read_only": place.read_only,
        "edition": version(place.store),
        "exported": place.exported,
        "without_trials": place.without_trials,
    }


def reading_routes(place: Place) -> list[Route]:
    store, building, auditing = place.store, threading.Lock(), threading.Lock()

    @lru_cache(maxsize=2)
    def built(version: str, as_of: str | None) -> board.Board:
        with store.view(as_of) as tx:
            return board.board(store, tx, drafts=as_of is None, until=as_of or (place.exported and place.exported[:10]))

    def current(call: Call) -> board.Board:
        with building:
            return built(version(store), calendar_day(call.as_of))

    def current_status(call: Call) -> object:
        refuse_future(calendar_day(call.as_of))
        return status(place)

    def brief(call: Call) -> object:
        with store.view(calendar_day(call.as_of)) as tx:
            return brief_view(store, tx, call.parameters(_Brief).client)

    def backtested(call: Call) -> object:
        if place.read_only or call.as_of:
            raise MemoError("A backtest needs the repository as it is today. Run `darwin-memo backtest` there.")
        checks = stored_checks(store, call.parameters(_Named).ids.split(","))
        return backtest(Store(store.root), checks, fetch=False)

    def commits(call: Call) -> object:
        return {} if place.read_only else cited_commits(store, call.parameters(_Named).ids.split(","))

    def lesson_list(call: Call) -> object:
        rows, wanted = current(call).lessons, call.parameters(lesson_views.Selection)
        return call.page("lessons", lesson_views.select(rows, wanted)) | {
            "left_out": lesson_views.left_out(rows, wanted)
        }

    def lesson(call: Call) -> object:
        with store.view(calendar_day(call.as_of)) as tx:
            return lesson_views.detail(store, tx, call.id)

    def task_list(call: Call) -> object:
        wanted = call.parameters(_Tasks)
        found = [task for task in current(call).tasks if task_views.has_status(task, wanted.status)]
        found = [task for task in found if wanted.outcome in ("any", *task.outcomes)]
        return call.page("tasks", [task for task in found if task_views.matches(task, wanted.q)] if wanted.q else found)

    def record(call: Call) -> object:
        with store.transaction() as tx:
            return board.record(tx, call.id)

    def forgotten_since(call: Call) -> object:
        with store.view(calendar_day(call.as_of)) as tx:
            return {"lessons": len(tx.whole.forgotten() - tx.forgotten())}

    def ranked(call: Call) -> object:
        if place.read_only:
            raise MemoError("An export is not ranked. Filter it with /api/lessons?q=.")
        words, paging = call.parameters(_Tasks).q, call.parameters(Paging)
        limit = paging.offset + paging.limit + 1
        found = search.search(store, words, limit=limit, as_of=call.as_of)
        return call.page("lessons", found) | {"left_out": left_out(store, words, limit=limit, as_of=call.as_of)}

    def audited(call: Call) -> object:
        if place.read_only or call.as_of:
            raise MemoError("An audit needs the repository as it is today. Run `darwin-memo audit` there.")
        with auditing:  # Each takes seconds. A store of its own keeps its progress off the server's terminal.
            return audit.audit(Store(store.root), call.parameters(_Audit).commits)

    def diagnosis(call: Call) -> object:
        return (
            checkup.Diagnosis(ok=True, findings=[]) if place.read_only else checkup.diagnose(store, run_programs=False)
        )

    return [
        route("GET", "/status", current_status),
        route("GET", "/overview", lambda call: current(call).overview),
        route("GET", "/forgotten", forgotten_since),
        route("GET", "/brief", brief),
        route("GET", "/checks", lambda call: current(call).checks),
        route("GET", "/proposals", lambda call: current(call).proposals),
        route("GET", "/backtest", backtested),
        route("GET", "/commits", commits),
        route("GET", "/doctor", diagnosis),
        route("GET", "/report", lambda call: report.report(store, as_of=call.as_of)),
        route("GET", "/audit", audited),
        route("GET", "/impact", lambda call: current(call).impact),
        route("GET", "/search", ranked),
        route("GET", "/lessons", lesson_list),
        route("GET", "/lessons/{id}", lesson),
        route("GET", "/lessons/{id}/family", lambda call: {"lessons": forget.would_forget(store, call.id)}),
        route(
            "GET",
            "/pairs",
            lambda call: call.page("pairs", lesson_views.pairs(store, call.parameters(lesson_views.Wanted))),
        ),
        route("GET", "/tasks", task_list),
        route("GET", "/tasks/{id}", lambda call: task_views.find(current(call).tasks, call.id)),
        route("GET", "/ticks", lambda call: call.page("ticks", current(call).ticks)),
        route("GET", "/ticks/{id}", lambda call: board.one(current(call).ticks, call.id, "tick")),
        route("GET", "/records/{id}", record),
    ]


# JOINED writing:
# The routes that write, through the same functions as the command line.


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
    return decide.decide(store, action, call.id, call.body(_Decision).note)


def _decide_all(store: Store, call: Call) -> object:
    given = call.body(_Decisions)
    return decide.decide_all(store, given.action, given.lessons, given.note)


def _resolve(store: Store, call: Call) -> object:
    given = call.body(_Resolution)
    return decide.resolve(store, *given.lessons, given.keep, given.note)


def _undo(store: Store, call: Call) -> object:
    given = call.body(_Undoing)
    return decide.undo(store, given.lessons, decisions=given.decisions)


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
