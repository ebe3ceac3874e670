"""Runs the peer, the PyPI project that shares our name, through its command line in an environment of its own."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

VERSION = "0.7.1"
_HOME = Path(__file__).parents[1] / ".venv" / f"peer-{VERSION}"


def peer_command() -> Path:
    if not (_HOME / "bin/darwin-memo").exists():
        subprocess.run([sys.executable, "-m", "venv", _HOME], check=True)
        subprocess.run([_HOME / "bin/pip", "install", "--quiet", f"darwin-memo=={VERSION}"], check=True)
    return _HOME / "bin/darwin-memo"


def write_peer_store(path: Path, lessons: list[dict[str, Any]]) -> None:
    entries = [
        {"id": f"{n:012x}", "question": each.get("when") or each["text"], "answer": each["text"]}
        | {"kind": "experience", "sources": ["agent"], "energy": 1.0}
        for n, each in enumerate(lessons)
    ]
    path.write_text(json.dumps({"config": {"max_energy": 5.0, "upkeep": 0.05}, "entries": entries, "graveyard": []}))


def ask_peer(lessons: list[dict[str, Any]], queries: list[str]) -> list[list[int]]:
    """For each query, the deciding lesson and then the supporting ones. The peer always applies its floor."""
    answers = []
    with tempfile.TemporaryDirectory() as folder:
        for query in queries:
            write_peer_store(store := Path(folder, "store.json"), lessons)
            command = [peer_command(), "ledger", store, "decide", "--", query]
            subprocess.run(command, check=True, capture_output=True)
            tickets = json.loads(store.read_bytes()).get("ledger", {}).get("pending", [])
            served = [each for ticket in tickets for each in (ticket["deciding_entry"], *ticket["supporting_entries"])]
            answers.append([int(identifier, 16) for identifier in served if identifier])
    return answers
