"""Release 0.1.0's own ledger in the same world. It runs in a process that has that release in place of today's code.

Reads a JSON list of [setting, seed], and prints a JSON list of what each run counted.
"""

import json
import sys
from importlib import import_module

from darwin_memo.ledger.economy import Economy
from paper.experiments.ledger import Ledger
from paper.experiments.world import Setting, live

if __name__ == "__main__":
    plan_upkeep = import_module("darwin_memo.ledger.ticks").plan_upkeep
    runs = json.load(sys.stdin)
    json.dump([live(Ledger(Economy(), plan_upkeep), Setting(*setting), seed) for setting, seed in runs], sys.stdout)
