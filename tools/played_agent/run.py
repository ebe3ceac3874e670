"""One task in one arm: a folder with the facts that `trial` gave, and a log."""

import json
import subprocess
import time
from pathlib import Path
from typing import Any


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.facts = json.loads((folder / "run.json").read_text())
        self.project = Path(self.facts["project"])
        self._log = folder / "log.jsonl"

    def note(self, what: str, **fields: Any) -> None:
        with self._log.open("a") as log:
            print(json.dumps({"what": what} | fields), file=log)

    def log(self) -> list[dict[str, Any]]:
        if not self._log.exists():
            return []
        return [json.loads(line) for line in self._log.read_text().splitlines()]

    def shell(self, command: str, feed: str = "", seconds: float = 120) -> subprocess.CompletedProcess[str]:
        """A command that runs out of time is killed with all that it started."""
        began = time.monotonic()
        done = subprocess.run(
            ["timeout", str(seconds), "bash", "-c", command],
            cwd=self.project,
            env=self.facts["variables"],
            input=feed,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if time.monotonic() - began >= seconds:
            raise subprocess.TimeoutExpired(command, seconds)
        return done
