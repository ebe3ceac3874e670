"""Makes a store's records look older than they are."""

import json
import shutil
import time
from datetime import datetime
from unittest import mock


def rewrite(repo, change):
    """`change` edits each record's fields in place."""
    for path, content in repo.records().items():
        change(record := json.loads(content))
        place = path if record["type"] == "lesson" else repo.store / "events" / record["at"][:7] / path.name
        place.parent.mkdir(exist_ok=True)
        path.rename(place).write_text(json.dumps(record))


def backdate(repo, day):
    rewrite(repo, lambda record: record.update(at=day + record["at"][10:]))
    shutil.rmtree(repo.store / "local")


def clock_at(day):
    """For a `with` block, in which this process stamps its records with that day."""
    real = time.time
    gone = real() - datetime.fromisoformat(f"{day}T12:00:00Z").timestamp()
    return mock.patch("darwin_memo.store.transaction.time", wraps=time, time=lambda: real() - gone)


def as_first_released(repo):
    """Without the figures that release 0.1.0 did not record."""
    rewrite(repo, lambda record: [record.pop(name, None) for name in ("tokens", "seconds", "repaired", "charged")])
