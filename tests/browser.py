"""The dashboard, and the Chromium that is installed on this machine."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from itertools import takewhile

NAMES = (os.environ.get("CHROMIUM"), "chromium", "google-chrome", "chromium-browser")
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]


@contextmanager
def chromium(home):
    from playwright.sync_api import sync_playwright  # Only the slow tests have it installed.

    program = next(filter(None, map(shutil.which, filter(None, NAMES))), None)
    if program is None:
        raise FileNotFoundError("The browser tests need Chromium. Install it, or name it with CHROMIUM=PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=OFFLINE, env={**os.environ, "HOME": str(home)}
        )
        yield browser
        browser.close()


@contextmanager
def dashboard(target, log=None):
    """Runs `darwin-memo ui`, and yields what it prints."""
    command = [sys.executable, "-m", "darwin_memo", "ui", target, "--port", "0", "--no-open", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process:
        try:
            yield json.loads("".join(takewhile(lambda line: line != "}\n", process.stdout)) + "}")
        finally:
            process.terminate()


def views(memory):
    """The address of each view that a store has something for, by name."""
    lessons = memory.list(all=True)
    used = max(lessons, key=lambda lesson: (lesson.status == "active", lesson.tasks))
    removed = [lesson for lesson in lessons if lesson.status == "removed"][:1]
    steps = {step.cause: step.record for lesson in (used, *removed) for step in memory.why(lesson.id).history}
    named = {"overview": "", "lesson": f"lessons/{used.id}"}
    if removed:
        named["removed-lesson"] = f"lessons/{removed[0].id}"
    named["checked-lesson"] = f"lessons/{max(lessons, key=lambda lesson: lesson.checks.caught).id}"
    if proposed := [lesson for lesson in lessons if lesson.status == "held" and (lesson.needs or lesson.forbid)]:
        named["proposed-lesson"] = f"lessons/{proposed[0].id}"
    causes = {"settled": "tasks", "upkeep": "ticks", "starved": "ticks", "added": "records"}
    named |= {view[:-1]: f"{view}/{steps[cause]}" for cause, view in causes.items() if cause in steps}
    if settled := [ticket for ticket in memory.tickets(all=True) if ticket.status == "settled"]:
        named.setdefault("task", f"tasks/{settled[0].id}")
    if pending := memory.tickets():
        named["pending-task"] = f"tasks/{pending[0].id}"
    named |= {sort: f"impact?show={sort}" for sort in ("caught", "learned", "minutes")}
    return named | {
        name: name
        for name in ("lessons", "checks", "proposals", "tasks", "ticks", "removed", "pairs", "audit", "report")
    }
