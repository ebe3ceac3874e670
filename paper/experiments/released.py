"""An earlier release's own ledger in the same world. It runs in a process that has that release in place of today's.

Given the release, it reads a JSON list of [setting, seed], and prints a JSON list of what each run counted.
Neither release has a brief, so a query is taken to bring every lesson that is near the task.
"""

import json
import sys
from importlib import import_module
from typing import Any

from darwin_memo.ledger import credit
from darwin_memo.ledger import records as r
from darwin_memo.ledger.economy import Economy
from paper.experiments.ledger import Ledger
from paper.experiments.world import Setting, Use, live


class First(Ledger):
    """Release 0.1.0, in which ranking first counts as use."""

    planner = "darwin_memo.ledger.ticks"

    def plan(self) -> dict[str, Any]:
        upkeep = import_module(self.planner).plan_upkeep(self.state, [], self.economy)
        return {"enrolled": upkeep.enrolled, "removed": upkeep.removed}


class Second(First):
    """Release 0.2.0, which settles each lesson by its standing."""

    planner = "darwin_memo.ledger.plan_tick"

    def entries(self, ticket: str, use: Use, outcome: credit.Outcome) -> list[r.Entry]:
        state, economy = self.state, self.economy
        shares, entries = credit.shares([state.tickets[ticket]], state, economy), []
        for seen in use.served:
            lesson = self.ids[seen.lesson]
            signs = import_module("darwin_memo.ledger.standings").Signs(
                share=shares[lesson],
                sights=frozenset(["finding"] if seen.finding else []),
                finding="module.py:1" if seen.finding == "left" else None,
                elsewhere=seen.elsewhere,
                touched=seen.touched,
            )
            entries.append(credit.entry_by_standing(state.accounts[lesson], signs, outcome, state, economy))
        return entries


if __name__ == "__main__":
    curator = {"0.1.0": First, "0.2.0": Second}[sys.argv[1]]
    runs = json.load(sys.stdin)
    json.dump([live(curator(Economy()), Setting(*setting), seed) for setting, seed in runs], sys.stdout)
