"""The routes that change nothing."""

import threading
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from starlette.routing import Route

from darwin_memo.agents import glance
from darwin_memo.base.dates import calendar_day
from darwin_memo.base.errors import MemoError
from darwin_memo.checks.backtest import backtest, stored_checks
from darwin_memo.checks.past import COMMITS
from darwin_memo.lessons import forget, search
from darwin_memo.lessons.left_out import left_out
from darwin_memo.setup.doctor import checkup
from darwin_memo.store import scan
from darwin_memo.store.folder import Store, refuse_future
from darwin_memo.store.transaction import now
from darwin_memo.tasks.evaluation.report import REPORT_NAME
from darwin_memo.trials import audit, report
from darwin_memo.web.calls import Call, Paging, route
from darwin_memo.web.views import board, lessons, pairs, tasks
from darwin_memo.web.views.brief import brief_view
from darwin_memo.web.views.exports import Place
from darwin_memo.web.views.proposals import cited_commits


class _Tasks(Struct):
    status: tasks.TaskStatus | Literal["all"] = "all"
    outcome: tasks.Outcome | Literal["any"] = "any"
    q: str = ""


class _Brief(Struct):
    client: str | None = None


class _Named(Struct):
    """Commas part the `ids`."""

    ids: str


class _Audit(Struct):
    commits: int = COMMITS


def edition(store: Store) -> str:
    """Changes with the store, its rule files and this machine's attempts, and at midnight, when the days move on."""
    attempts = sum(1 for _ in store.root.glob(f"local/attempts/*/*/{REPORT_NAME}"))
    rules = sum(glance.edition(str(store.root)))
    return f"{scan.edition(store.root, store.drafts.folder)}-{rules}-{attempts}-{now()[:10]}"


def status(place: Place) -> dict[str, object]:
    return {
        "name": place.name,
        "remote": place.remote,
        "folder": place.folder,
        "read_only": place.read_only,
        "edition": edition(place.store),
        "exported": place.exported,
        "without_trials": place.without_trials,
    }


def reading_routes(place: Place) -> list[Route]:
    store, building, auditing = place.store, threading.Lock(), threading.Lock()

    @lru_cache(maxsize=2)
    def built(edition: str, as_of: str | None) -> board.Board:
        with store.view(as_of) as tx:
            return board.board(store, tx, drafts=as_of is None, until=as_of or (place.exported and place.exported[:10]))

    def current(call: Call) -> board.Board:
        with building:
            return built(edition(store), calendar_day(call.as_of))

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
        rows, wanted = current(call).lessons, call.parameters(lessons.Selection)
        return call.page("lessons", lessons.select(rows, wanted)) | {"left_out": lessons.left_out(rows, wanted)}

    def lesson(call: Call) -> object:
        with store.view(calendar_day(call.as_of)) as tx:
            return lessons.detail(store, tx, call.id)

    def task_list(call: Call) -> object:
        wanted = call.parameters(_Tasks)
        found = [task for task in current(call).tasks if tasks.has_status(task, wanted.status)]
        found = [task for task in found if wanted.outcome in ("any", *task.outcomes)]
        return call.page("tasks", [task for task in found if tasks.matches(task, wanted.q)] if wanted.q else found)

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
        route("GET", "/pairs", lambda call: call.page("pairs", pairs.pairs(store, call.parameters(pairs.Wanted)))),
        route("GET", "/tasks", task_list),
        route("GET", "/tasks/{id}", lambda call: tasks.find(current(call).tasks, call.id)),
        route("GET", "/ticks", lambda call: call.page("ticks", current(call).ticks)),
        route("GET", "/ticks/{id}", lambda call: board.one(current(call).ticks, call.id, "tick")),
        route("GET", "/records/{id}", record),
    ]
