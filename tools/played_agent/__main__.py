"""Usage: python -m tools.played_agent FOLDER ...

wait        The command for `trial --client claude-code --agent`. It offers the run in FOLDER, waits until a model has
            done it, and prints the conversation as Claude Code's stream-json would.
take        For the model: waits for a run that nobody has taken, and prints its name and its opening.
RUN read FILE [FIRST [LAST]] | RUN edit FILE <CHANGE | RUN bash [COMMAND] | RUN tool NAME [JSON] | RUN stop
"""

import json
import os
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

from darwin_memo.base.text import estimate_tokens
from tools.played_agent.client import Client
from tools.played_agent.run import Run

_ACTIONS = ("read", "edit", "bash", "tool", "stop")
_POLL_SECONDS = 1


def main() -> None:
    match sys.argv[1:]:
        case [folder, "wait"]:
            _offer_and_wait(Path(folder))
        case [folder, "take"]:
            run = _take(Path(folder))
            print(f"Your run is {run.folder.name}.\n")
            _act(run, "start", [])
        case [folder, name, action, *arguments] if action in _ACTIONS:
            _act(Run(Path(folder, name)), action, arguments)
        case _:
            sys.exit(__doc__)


def _offer_and_wait(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    run_folder = Path(tempfile.mkdtemp(prefix="r", dir=folder))
    facts = {
        "project": os.getcwd(),
        "prompt": sys.stdin.read(),
        "session": str(uuid.uuid4()),
        "variables": dict(os.environ),
    }
    (run_folder / "run.json").write_text(json.dumps(facts))
    (run_folder / "free").touch()
    run = Run(run_folder)
    while not (run_folder / "ended").exists():
        time.sleep(_POLL_SECONDS)
    _print_stream(run)


def _take(folder: Path) -> Run:
    while True:
        for marker in folder.glob("*/free"):
            try:
                marker.unlink()
            except FileNotFoundError:  # Another model was quicker.
                continue
            return Run(marker.parent)
        time.sleep(_POLL_SECONDS)


def _act(run: Run, action: str, arguments: list[str]) -> None:
    if arguments == ["-"]:
        arguments = []
    if action == "edit" or (action == "bash" and not arguments):
        arguments.append(sys.stdin.read())
    run.note("call", action=action, arguments=arguments)
    try:
        answer = getattr(Client(run), action)(*arguments)
    except (OSError, TypeError, ValueError) as error:
        answer = f"Error: {error}"
    run.note("answer", text=answer)
    print(answer)
    if any(entry["what"] == "ended" for entry in run.log()):
        (run.folder / "ended").touch()


def _print_stream(run: Run) -> None:
    """A blocked stop counts as a call. The tokens are an estimate for the conversation's text, counted once."""
    tokens = 0
    call_id = ""
    for number, entry in enumerate(run.log()):
        if entry["what"] == "answer":
            tokens += estimate_tokens(entry["text"])
        elif entry["what"] == "blocked":
            _print_block("assistant", type="tool_use", id=str(number), name="blocked stop", input={})
        elif entry["what"] == "call" and entry["action"] not in ("start", "stop"):
            call_id = str(number)
            tokens += estimate_tokens(" ".join(entry["arguments"]))
            given = {"command": entry["arguments"][0]} if entry["action"] == "bash" else {}
            _print_block("assistant", type="tool_use", id=call_id, name=entry["action"], input=given)
        elif entry["what"] == "output":
            _print_block(
                "user", type="tool_result", tool_use_id=call_id, content=entry["text"], is_error=entry["failed"]
            )
    print(json.dumps({"type": "result", "tokens": tokens, "run": run.folder.name}))


def _print_block(speaker: str, **block: Any) -> None:
    print(json.dumps({"type": speaker, "message": {"content": [block]}}))


if __name__ == "__main__":
    main()
