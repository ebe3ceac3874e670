"""The generated workflows' own steps, from `init` to balances on the default branch."""

import io
import math
import zipfile

import pytest

from tests.github.runners import YamlRunner
from tests.repo import SHOP

WORKING, BROKEN = "def value():\n    return 1\n", "def value():\n    return 0\n"
PARTS = {"tax": BROKEN, "fees": WORKING, "ship": WORKING}
PROJECT = (
    SHOP
    | {f"shop/{name}.py": code for name, code in PARTS.items()}
    | {
        "tests/test_parts.py": "from shop import fees, ship, tax\n"
        + "".join(f"def test_{name}():\n    assert {name}.value()\n" for name in PARTS)
    }
)


def test_five_parallel_pull_requests_settle_themselves(new_hub, installer_environment):
    hub = new_hub.found(PROJECT)
    hub.runner = runner = YamlRunner(installer_environment)

    fix = hub.propose("billing", {"shop/tax.py": WORKING})
    green = hub.propose("invoices", {"shop/invoices.py": WORKING})
    repaired = hub.propose("exports", {"shop/fees.py": BROKEN})
    closed = hub.propose("webhooks", {"shop/ship.py": BROKEN})
    rebased = hub.propose("coupons", {"shop/coupons.py": WORKING})

    hub.update(repaired, {"shop/fees.py": WORKING + "# mended\n"})
    hub.close(closed, days=8)
    push = hub.merge(fix, "squash")
    hub.dev.switch("coupons")
    hub.dev.git("pull", "-q", "--rebase", "origin", "main")
    after_rebase = hub.update(rebased)
    hub.merge(green)
    hub.merge(repaired, "rebase")
    hub.merge(rebased)

    runner(hub, {"id": 100, "event": "schedule"}, {}, "refs/heads/main", "darwin-memo-sweep.yml")

    stake = 0.6 * math.tanh(1)
    changes = hub.changes()
    assert changes.pop("exports") == [pytest.approx(-stake * (1 - 1 / 7), abs=0.015)]
    assert changes == {"billing": [round(stake, 3)], "invoices": [0], "webhooks": [round(-stake, 3)], "coupons": [0]}
    stats = hub.landed().memory.stats()
    assert (stats.tasks, stats.regressions, stats.pending, stats.ticks) == (5, 2, 0, 1)

    tip = hub.tip
    runner(hub, {"id": 101, "event": "workflow_dispatch"}, {}, "refs/heads/main", "darwin-memo-sweep.yml")
    assert hub.tip == tip

    summary = hub.summary_file(hub.api.runs[0]).read_text()
    assert all(part in summary for part in ("1 fixed, 0 broke", "Round money", "test_tax", "+0.46"))
    assert "had its own evaluation" in hub.summary_file(push).read_text()
    assert "The base moved" in hub.summary_file(after_rebase).read_text()
    names = zipfile.ZipFile(io.BytesIO(hub.api.zips[1])).namelist()
    assert sorted(names) == ["base.json", "base.log", "head.json", "head.log", "report.json"]
    logs = [zipfile.ZipFile(io.BytesIO(archive)).read("base.log") for archive in hub.api.zips.values()]
    # Only the second push to `repaired` finds its base in the cache: siblings share none, and a rebase moves it.
    assert [b"were reused" in log for log in logs] == [False] * 5 + [True, False]
    assert hub.api.downloads
    assert not any(request.headers.get("Authorization") for request in hub.api.downloads)
