"""The user's own agent, which words the lessons."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.learn.tracked import Tracked, not_ignored
from darwin_memo.llm import run_program
from darwin_memo.store.folder import NAME, Store
from darwin_memo.store.personal import Personal, personal

SECONDS = 1200
# No tool that writes, no hook, no MCP server and no transcript. Claude's `--bare` would also skip the login.
_READ_ONLY = {
    "claude": "claude -p --tools Read,Grep,Glob --permission-mode dontAsk --safe-mode --strict-mcp-config"
    " --no-session-persistence",
    "codex": "codex exec --sandbox read-only --ignore-user-config --ignore-rules --disable hooks --disable apps"
    " --disable plugins --skip-git-repo-check --ephemeral",
}
_NAMED = re.compile(r"(claude|codex)(?: +(?:-p|--print|exec))?( .*)?", re.DOTALL)
_FILES, _FILE_BYTES = 20_000, 1_000_000


class Agent(NamedTuple):
    """One that is `read_only` runs in a copy of the project. Another runs in `folder`, or else in an empty one."""

    command: str
    seconds: float
    read_only: bool = False
    folder: Path | None = None


def choose_agent(store: Store, given: str | None, seconds: float | None = None) -> Agent | None:
    """The command that was given, or else `llm_command`. Words after `claude` or `codex` join our own flags."""
    settings = personal(store)
    if given is not None and not given.strip():
        raise MemoError("The agent's command is empty. Give claude, codex, or a command that reads a prompt on stdin.")
    command = (given or (settings.llm_command if settings.llm_calls else "")).strip()
    if not command:
        return None
    if seconds is None:
        # The default of llm_timeout is made for rewording one sentence.
        seconds = SECONDS if settings.llm_timeout == Personal().llm_timeout else settings.llm_timeout
    if named := _NAMED.fullmatch(command):
        return Agent(_READ_ONLY[named[1]] + (named[2] or ""), seconds, read_only=True)
    return Agent(command, seconds, folder=Path.cwd() if given else None)


def ask(agent: Agent, prompt: str, tracked: Tracked) -> str:
    with tempfile.TemporaryDirectory(prefix="darwin-memo-learn-") as scratch:
        folder = agent.folder
        if agent.read_only:
            folder = Path(scratch)
            _copy(tracked, folder)
        return run_program(agent.command, prompt, agent.seconds, "Give it longer with --timeout.", folder)


def _copy(tracked: Tracked, folder: Path) -> None:
    """The text files that git tracks, masked. Links, ignored files and the store stay behind."""
    paths = [
        path for path in not_ignored(tracked.git, tracked.files) if {NAME, ".git", ".."}.isdisjoint(path.split("/"))
    ]
    paths = sorted(paths, key=lambda path: path.count("/"))[:_FILES]
    for path, data in zip(paths, tracked.git.read(*map(tracked.files.__getitem__, paths)), strict=True):
        if data is not None and len(data) <= _FILE_BYTES and b"\0" not in data:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(mask(data.decode(errors="replace")), encoding="utf-8")
