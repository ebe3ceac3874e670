"""Counts the requests of a sweep after a year of 20 pull requests a day, a tenth of which abstained.

Not among the usual tests, since it takes minutes:

    tools/dev test -s tests/github/a_year.py

Each pull request has three pushes and five comments, and is squashed. No test is run: the reports are written here.
"""

import io
import subprocess
import time
import zipfile
from collections import Counter

import msgspec
from msgspec.structs import replace

from darwin_memo.base.text import days_ago
from darwin_memo.evaluation.comparison import Verdict
from darwin_memo.evaluation.report import Report, seal_report
from darwin_memo.ledger.fold import fold
from darwin_memo.ledger.records import Settlement, Ticket
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.tasks.evaluate import TaskToEvaluate, bound_report
from tests.github.api import WEB
from tests.github.hub import FIX

DAYS, DAILY, PUSHES, COMMENTS = 365, 20, 3, 5


class Team:
    """Repeats the hub's one settled task under new ids."""

    def __init__(self, hub):
        self.hub, self.api = hub, hub.api
        with Store(hub.landed().store).transaction() as tx:
            self.ticket, self.settlement = next(tx.every(Ticket)), next(tx.every(Settlement))

    def work(self, ages, *, settled):
        """One pull request for each of `ages`, in days. With `settled`, as earlier sweeps would have left them."""
        first, tip = len(self.api.pulls) + 1, self.hub.tip
        tickets = {
            number: replace(self.ticket, id=f"{number:016x}", seq=100 + 2 * number, at=days_ago(age + 0.02))
            for number, age in enumerate(ages, first)
        }
        stream = []
        for (number, ticket), age in zip(tickets.items(), ages, strict=True):
            own = [ticket]
            if settled and number % 10:
                about = {"tickets": (ticket.id,), "pull_request": f"{WEB}/pull/{number}", "at": ticket.at}
                own.append(replace(self.settlement, id=f"f{number:015x}", seq=ticket.seq + 1, entries=(), **about))
            parent = tip if number == first else f":{10 * (number - 1)}"
            for push in range(1, PUSHES + 1):
                start = parent if push == 1 else f":{10 * number + push - 1}"
                stream.append(_commit(f"refs/pull/{number}/head", 10 * number + push, start, age, own[:1]))
            stream.append(_commit("refs/heads/main", 10 * number, parent, age, own))
        marks = self.hub.folder / "marks"
        command = ["git", "fast-import", "--quiet", f"--export-marks={marks}"]
        subprocess.run(command, input=b"".join(stream), cwd=self.hub.remote.path, check=True)
        commits = {int(mark[1:]): commit for mark, commit in map(str.split, marks.read_text().splitlines())}
        self.hub.dev.git("fetch", "-q", "origin", "main", "+refs/pull/*/head:refs/pull/*/head")
        for (number, ticket), age in zip(tickets.items(), ages, strict=True):
            heads = [commits[10 * number + push] for push in range(1, PUSHES + 1)]
            target = commits.get(10 * (number - 1), tip)
            self._show(ticket, age, target, heads, read=age < 90 and not (settled and number % 10))
            self.api.add_run("push", "main", commits[10 * number], days=age)

    def _show(self, ticket, age, target, heads, read):
        pull = self.api.add_pull(f"work-{ticket.id}", "main", commits=(heads[-1], target))
        ended = dict.fromkeys(("updated_at", "closed_at", "merged_at"), days_ago(age))
        pull |= {"state": "closed", "created_at": days_ago(age + 0.01)} | ended
        for head in heads:
            run = self.api.add_run("pull_request", pull["head"]["ref"], head, days=age + 0.005)
            if read:
                self.api.add_artifact(run, "darwin-memo-1-1", self._artifact(ticket, target, head, pull["number"]))
        for index in range(COMMENTS):
            body = f"/lesson Step {ticket.id} comes first." if (pull["number"] % DAILY, index) == (0, 0) else "Fine."
            self.api.add_comment("writer", body, "shop/calc.py" if index % 2 else None, days=age)

    def _artifact(self, ticket, target, head, number):
        if number % 10:
            change = TaskToEvaluate(
                tickets=list(fold([ticket]).tickets.values()), records=(ticket,), head=head, target=target
            )
            report = bound_report(Store(self.hub.dev.store), change)
            report = replace(report, verdict=Verdict(cases=2, observed=2, could_break=2))
        else:
            about = {name: getattr(ticket, name) for name in ("format", "at", "repository", "task", "binding")}
            report = Report(**about, records=(ticket,), moved=False, head=head, target=target, abstained="Timed out.")
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr("report.json", msgspec.json.encode(seal_report(report, {})))
        return packed.getvalue()


def _commit(reference, mark, parent, age, records):
    files = {f".darwin-memo/{codec.path_of(each)}": codec.encode(each) for each in records}
    files["shop/latest.py"] = f"# {mark}\n".encode()
    head = f"commit {reference}\nmark :{mark}\ncommitter test <> {int(time.time() - age * 86400)} +0000\ndata 0\n"
    changes = (f"M 100644 inline {path}\ndata {len(data)}\n".encode() + data for path, data in files.items())
    return f"{head}from {parent}\n".encode() + b"".join(changes)


def an_hour_later(hub):
    hub.api.requests.clear()
    result = hub.sweep()
    kinds = Counter(request.path.rpartition("/")[2] for request in hub.api.requests)
    print(len(hub.api.requests), dict(kinds), dict(Counter(task.result for task in result.tasks)), result.incomplete)
    return result


def test_a_sweep_after_a_year_stays_under_300_requests(hub):
    hub.merge(hub.propose("billing", FIX))
    hub.sweep()
    hub.api.runs.clear()
    hub.api.artifacts.clear()
    hub.api.page_limit, hub.api.permissions = 100, {"writer": "write"}
    team = Team(hub)
    ages = [(index + 0.5) / DAILY for index in reversed(range(DAYS * DAILY))]
    team.work(ages[:-DAILY], settled=True)
    # No abstention is on record yet, so this is a backlog of 90 days.
    for _ in range(3):
        if not an_hour_later(hub).incomplete:
            break
    team.work(ages[-DAILY:], settled=False)
    result = an_hour_later(hub)
    assert Counter(task.result for task in result.tasks) == {"settled": 18, "abstained": 2}
    assert (result.incomplete, result.tick is None, len(hub.api.requests) < 300) == (None, False, True)
