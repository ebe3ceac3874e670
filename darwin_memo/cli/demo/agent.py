"""A scripted agent. It really edits and runs things, and reports each step to the hooks as Claude Code would."""

import os
import subprocess
import sys
import textwrap
import time

from darwin_memo.agents import errors
from darwin_memo.agents.clients import DEFAULT, received
from darwin_memo.agents.commit_hook import before_commit
from darwin_memo.agents.hooks import respond
from darwin_memo.cli.demo.stage import Stage
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short
from darwin_memo.lessons.draft import draft
from darwin_memo.tasks.saving import add_lesson

_PATIENCE = 60
_WIDTH = 110
_ENTRY = "\n["


class Agent:
    """One conversation, on a branch of its own."""

    def __init__(self, stage: Stage, name: str, prompt: str) -> None:
        self._stage, self._name, self._prompt = stage, name, prompt
        stage.git.run("switch", "--quiet", "--create", name)
        self._hook("SessionStart", source="startup")
        stage.say(f'   prompt    "{prompt}"')
        self._hook("UserPromptSubmit", prompt=prompt)

    def write(self, path: str, contents: str, new_line: str) -> None:
        file = self._stage.folder / path
        file.write_text(contents)
        self._stage.say(f"   edit      {path}: {new_line}")
        self._hook("PostToolUse", tool_name="Write", tool_input={"file_path": str(file), "content": contents})

    def announce(self, news: str) -> None:
        self.write(f"news/{self._name}.md", f"{news}\n", news)

    def run(self, *commands: str) -> None:
        """Each is a list of arguments for Python."""
        own = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "PYTHONSAFEPATH"))}
        for arguments in commands:
            done = subprocess.run(
                [sys.executable, "-B", *arguments.split()],
                cwd=self._stage.folder,
                env=own,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                check=False,
            )
            output, tool = done.stdout + done.stderr, {"command": f"python {arguments}"}
            self._stage.say(f"   run       {tool['command']}: {errors.error_line(output) if done.returncode else 'ok'}")
            if done.returncode:
                failure = f"Exit code {done.returncode}\n{output}"
                self._hook("PostToolUseFailure", tool_name="Bash", tool_input=tool, error=failure)
            else:
                self._hook("PostToolUse", tool_name="Bash", tool_input=tool, tool_response={"stdout": output})

    def stop(self) -> None:
        self._hook("Stop")

    def save(self, text: str, on_error: str) -> str:
        lesson = add_lesson(self._stage.store, draft(text, origin="agent", on_error=[on_error]))
        self._stage.say(f"   saved     {short(lesson.id)}  {text}")
        self._stage.say(f"             It will come at an error that matches: {', '.join(lesson.on_error)}")
        return lesson.id

    def finish(self) -> None:
        """Work that met no lesson has no ticket, and nothing to settle."""
        stage = self._stage
        stage.git.run("add", "--all")
        before_commit(stage.store)
        stage.commit(self._prompt)
        if any(ticket.task == self._name for ticket in stage.memory.tickets()):
            stage.evaluate()
        self._hook("SessionEnd")
        stage.land(self._name)

    def _hook(self, name: str, **fields: object) -> None:
        payload = {"session_id": self._name, "cwd": str(self._stage.folder), "hook_event_name": name, **fields}
        self._is_starting = name == "SessionStart"
        client, event = received(name, payload, DEFAULT)
        if event:
            respond(
                str(self._stage.store.root), client, event, self._hear, self._stage.say, time.monotonic() + _PATIENCE
            )

    def _hear(self, words: str) -> bool:
        if self._is_starting and self._stage.has_shown_a_brief:
            self._stage.say(f"   start     The brief has {count(words.count(_ENTRY), 'lesson')}.")
            return True
        self._stage.has_shown_a_brief = True
        lines = [part for line in words.splitlines() for part in textwrap.wrap(line, _WIDTH)]
        for number, line in enumerate(lines):
            self._stage.say(f"   {'' if number else 'hook':<7} | {line}")
        return True
