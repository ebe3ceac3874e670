"""An agent at work in a repository: it really edits files and runs commands, and its hooks are called as Claude Code calls them."""

import json
import os
import subprocess

from darwin_memo.ledger.records import short


def shows(words, lesson):
    return f"[{short(lesson)}]" in words


class Chat:
    def __init__(self, repo, name="one", **fields):
        self.repo, self.fields = repo, {"session_id": name, "cwd": str(repo.path)} | fields

    def hook(self, event, **fields):
        """What the model is told."""
        sent = json.dumps(self.fields | {"hook_event_name": event} | fields)
        done = self.repo.cli("hook", event, feed=sent, DARWIN_MEMO_HOOK_SECONDS="60")
        assert not done.stderr
        reply = json.loads(done.stdout or "{}")
        return reply.get("reason") or reply.get("hookSpecificOutput", {}).get("additionalContext", "")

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
