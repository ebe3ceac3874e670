"""An agent at work in a repository: it really edits files and runs commands, and its hooks are called as Claude Code calls them."""

import asyncio
import os
import subprocess
import time

from darwin_memo.agents import fast_path
from darwin_memo.agents.clients import read_hook_call
from darwin_memo.agents.hooks import respond
from darwin_memo.ledger.records import short


def shows(words, lesson):
    return f"[{short(lesson)}]" in words


def taught(repo, text, **fields):
    lesson = repo.memory.add(text, **fields).id
    repo.commit()
    return lesson


def without_room(repo):
    """Makes the brief too small for any lesson, as it is for most lessons of a large store."""
    repo.configure(recall={"brief_tokens": 50})
    repo.commit()


def call(repo, tool, **arguments):
    """The text of an MCP tool's reply."""
    import mcp

    from darwin_memo.mcp.server import build_server

    async def session():
        async with mcp.Client(build_server(repo.path)) as client:
            return (await client.call_tool(tool, arguments)).content[0].text

    return asyncio.run(session())


def hear(name, payload, client="claude-code"):
    """What the model is told by one hook, which runs in this process."""
    heard = []
    sender, event = read_hook_call(name, payload, client)
    if event:
        root = fast_path.store_for(event, None)
        fast_path.mark_before_commands(root, event)
        if not fast_path.is_quiet(root, event):
            respond(root, sender, event, lambda words: heard.append(words) or True, _refuse, time.monotonic() + 60)
    return "".join(heard)


def _refuse(notice):
    raise AssertionError(notice)


class Chat:
    def __init__(self, repo, name="one", **fields):
        self.repo, self.fields = repo, {"session_id": name, "cwd": str(repo.path)} | fields

    def hook(self, event, **fields):
        return hear(event, self.fields | {"hook_event_name": event} | fields)

    def start(self, source="startup"):
        return self.hook("SessionStart", source=source)

    def prompt(self, text):
        return self.hook("UserPromptSubmit", prompt=text)

    def read(self, path):
        return self.hook("PostToolUse", tool_name="Read", tool_input={"file_path": str(self.repo.path / path)})

    def write(self, path, contents):
        self.repo.write({path: contents})
        given = {"file_path": str(self.repo.path / path), "content": contents}
        return self.hook("PostToolUse", tool_name="Write", tool_input=given)

    def append(self, path, line):
        return self.write(path, f"{(self.repo.path / path).read_text()}{line}\n")

    def run(self, command):
        tool = {"tool_name": "Bash", "tool_input": {"command": command}}
        time.sleep(0.011)  # A step of the file system's clock, so that earlier edits are not this command's.
        before = self.hook("PreToolUse", **tool)
        path = {"PATH": f"{os.environ['VIRTUAL_ENV']}/bin:{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            ["sh", "-c", command], cwd=self.repo.path, capture_output=True, text=True, env=os.environ | path
        )
        if done.returncode:
            error = f"Exit code {done.returncode}\n{done.stdout}{done.stderr}"
            return before + self.hook("PostToolUseFailure", **tool, error=error)
        return before + self.hook("PostToolUse", **tool, tool_response={"stdout": done.stdout, "stderr": done.stderr})

    def commit(self):
        """As agents often do, it adds only the files that git knows. Returns the store's files in the commit."""
        self.run("git commit -qam Work")
        return [each for each in self.repo.git("show", "--name-only", "--format=").split() if ".darwin-memo" in each]

    def stop(self, **fields):
        return self.hook("Stop", **fields)
