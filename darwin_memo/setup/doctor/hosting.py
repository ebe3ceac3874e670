"""Checks that the evaluate workflow can run where it is hosted."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.ci.advice import ENTERPRISE_SERVER, OLD_UPLOAD
from darwin_memo.ci.github.models import WORKFLOW_FILE, WORKFLOW_PATH
from darwin_memo.setup.doctor.finding import Finding
from darwin_memo.setup.hosting import LATEST, own_server, runner_for
from darwin_memo.store.config import CONFIG_LIMIT, load_yaml
from darwin_memo.store.folder import Store


def check_hosting(store: Store) -> Iterator[Finding]:
    """A workflow that is missing or unreadable is another check's finding."""
    with suppress(MemoError, OSError, AttributeError, KeyError, TypeError):
        workflow: Any = load_yaml(text.read_text(store.git.top / WORKFLOW_PATH, CONFIG_LIMIT), WORKFLOW_FILE)
        job = workflow["jobs"]["evaluate"]
        for python in (step.get("with", {}).get("python-version") for step in job["steps"]):
            if job["runs-on"] == LATEST != (runner := runner_for(python)):
                remedy = f"In {WORKFLOW_FILE}, give the job evaluate `runs-on: {runner}`."
                yield Finding("workflow", "problem", f"{LATEST} no longer has Python {python}.", remedy)
        uploads = [uses for step in job["steps"] if "actions/upload-artifact@" in (uses := step.get("uses", ""))]
        if (host := own_server(store.git)) and not any(each == OLD_UPLOAD or "@v3" in each for each in uploads):
            yield Finding("workflow", "advice", f"origin is on {host}, not github.com.", ENTERPRISE_SERVER)
        # YAML reads the key `on` as true.
        if "merge_group" not in (workflow.get(True) or workflow["on"]):
            message = f"A merge queue that requires {WORKFLOW_FILE} would wait for it for ever."
            yield Finding("workflow", "advice", message, "Add the trigger `merge_group`.")
