"""What every client answers for. The defaults are Claude Code's forms, which most of the others follow."""

import os

from darwin_memo.agents.clients.payload import Payload, part, printed, text
from darwin_memo.agents.events import AFTER_TOOL, BEFORE_TOOL, PROMPT, STOP, Event
from darwin_memo.base.hook_text import SIGNATURE, typed

# JOINED rules:
# How a client loads the rule files of a project.

_SETTINGS_LIMIT = 8 << 20


class Rules:
    """Only what is known for sure: a rule that the client may not have loaded is said again."""

    def __init__(
        self,
        files: tuple[str, ...],
        *,
        above: tuple[str, ...] = (),
        below: tuple[str, ...] = (),
        importing: tuple[str, ...] = (),
        hops: int = 0,
        room: int | None = None,
        one_a_folder: bool = False,
        hides_comments: bool = False,
        follows_paths: bool = False,
        excluded: tuple[str, ...] = (),
    ) -> None:
        # The files that it loads at the start, as globs from the project's folder.
        self.files = files
        # Those that it also loads from each folder between the top of the repository and the project.
        self.above = above
        # Those that it loads from a folder in the project, once its own read tool has opened a file there.
        self.below = below
        # The ends of the names of files in which `@path` brings in another, and how far such imports go.
        self.importing, self.hops = importing, hops
        # The bytes that all files share. What comes after is cut off.
        self.room = room
        # Whether the first of `files` that a folder has displaces the others.
        self.one_a_folder = one_a_folder
        # Whether it takes HTML comments out.
        self.hides_comments = hides_comments
        # Whether a file with `paths` in its front matter comes when one of those paths is read.
        self.follows_paths = follows_paths
        # Globs for the absolute paths of files that the user has switched off.
        self.excluded = excluded


def configured(files: tuple[str, ...], *keys: str) -> list[object]:
    """A setting's value in each of these JSON or TOML files that has it. A file that cannot be read has none."""
    values = []
    for path in filter(os.path.isfile, files):
        try:
            value = part(_parsed(path, keys[-1]), *keys)
        except (OSError, ValueError, RecursionError):
            continue
        if value is not None:
            values.append(value)
    return values


def strings(value: object) -> tuple[str, ...]:
    """A setting that holds one string, or a list of them."""
    members = value if isinstance(value, list) else [value]
    return tuple(member for member in members if isinstance(member, str) and member and "\0" not in member)


def _parsed(path: str, key: str) -> object:
    """None if the file does not mention the key, which spares the hook a parser's import."""
    with open(path, encoding="utf-8-sig") as file:
        source = file.read(_SETTINGS_LIMIT)
    if key not in source:
        return None
    if path.endswith(".toml"):
        import tomllib

        return tomllib.loads(source)
    from darwin_memo.agents import jsonc

    return jsonc.loads(source)


# JOINED protocol:
# What every client answers for. The defaults are Claude Code's forms, which most of the others follow.

PROGRAM = "darwin-memo"
# Ends each hook's command. A teammate may lack the program, or have another of the same name. Clients show the error
# of a hook that fails, and some deny the prompt or the tool call.
QUIETLY = "2>/dev/null || true"


class Client:
    name: str
    title: str
    # The hooks whose reply reaches the model.
    delivers: tuple[str, ...]
    # The longest text that reaches it whole. Some count characters and some bytes, so this is in bytes of UTF-8.
    room = 9_000
    # The same for the reply to a start. Where the client has no cap, it is more than any brief.
    start_room = 1 << 20
    # Whether git's hooks run in the agent's commands.
    runs_git_hooks = True

    server_file: str
    server_section = "mcpServers"
    # The server's arguments in earlier releases, where they were others.
    earlier_arguments: tuple[str, ...] = ()
    # Another client's file, from which it takes servers too.
    shared_server_file: str | None = None
    # A part of the name by which it introduces itself to an MCP server, in lower case.
    mcp_name: str
    hooks_file: str
    # For each hook that `connect` adds: our name for it, the client's name, and which tools it is for.
    hooks: tuple[tuple[str, str, str], ...]
    # The matcher that release 0.2.0 wrote for PreToolUse, which lacks the edit tools.
    earlier_matcher: str | None = None
    # Whether it reads its hooks file only at the top of the repository, wherever it is started.
    hooks_at_top = False
    # What its hooks file must say beside the hooks.
    hooks_version: int | None = None
    # The clients whose hooks it runs as well, those that suit it better first.
    also_runs: tuple[str, ...] = ()
    # Settings that keep every hook from running: the file, the keys and the value.
    off_switches: tuple[tuple[str, tuple[str, ...], bool], ...] = ()
    # What a person has to do in the client before the server works, and before the hooks do.
    server_steps: tuple[str, ...]
    hook_steps: tuple[str, ...] = ()
    # What everyone has to do in the client after `upgrade` has changed its hooks.
    renewal_step: str | None = None

    def server(self) -> Payload:
        return {"command": PROGRAM, "args": ["mcp"]}

    def call(self, name: str) -> str:
        return f"{PROGRAM} hook {name} --client {self.name}"

    def command(self, name: str) -> str:
        return f"{self.call(name)} {QUIETLY}"

    def hook(self, name: str, matcher: str) -> Payload:
        """An entry of the hooks file."""
        return {
            "matcher": matcher,
            "hooks": [{"type": "command", "command": self.command(name), "timeout": self.timeout(name)}],
        }

    def timeout(self, name: str) -> int:
        return 10

    def event(self, name: str, payload: Payload) -> Event | None:
        """None for a message that nobody typed, and for a tool that neither reads, edits nor runs a command."""
        event = Event(name, os.path.abspath(self.folder(payload)))
        event.conversation = text(payload, "session_id", "sessionId") or None
        event.subagent = text(payload, "agent_id") or None
        event.agent_type = text(payload, "agent_type") or None
        event.transcript = text(payload, "transcript_path", "transcriptPath") or None
        event.resumed = payload.get("source") in ("resume", "fork")
        event.forked = payload.get("source") == "fork"
        event.planning = payload.get("permission_mode") == "plan"
        event.continued = payload.get("stop_hook_active") is True
        event.delivers = name in self.delivers
        if event.moment == PROMPT:
            event.prompt = typed(text(payload, "prompt"))
        self.complete(event, payload)
        if event.moment == BEFORE_TOOL:
            event.about_to_edit = tuple(dict.fromkeys(edit.path for edit in event.edits))
            event.edits, event.read = (), ()
        if event.moment == AFTER_TOOL and event.command:
            event.read, only_reads = printed(event.command, event.cwd)
            if only_reads and event.failed is None:  # What looks like an error in its output is the file's text.
                event.failed = False
        if event.moment == PROMPT:
            return event if event.prompt else None
        if event.moment == BEFORE_TOOL:
            return event if event.command or event.about_to_edit else None
        return event if event.moment != AFTER_TOOL or event.command or event.read or event.edits else None

    def folder(self, payload: Payload) -> str:
        return text(payload, "cwd")

    def complete(self, event: Event, payload: Payload) -> None:
        """Fill in what this client says in its own way, such as what a tool did. Before a tool, `edits` are planned."""
        raise NotImplementedError

    def reply(self, event: Event, words: str) -> Payload:
        """What to print, as JSON. At a stop it keeps the agent going; it never denies a tool call."""
        return self.go_on(f"{SIGNATURE}{words}") if event.moment == STOP else self.context(event, words)

    def context(self, event: Event, words: str) -> Payload:
        return {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": words}}

    def go_on(self, reason: str) -> Payload:
        return {"decision": "block", "reason": reason}

    def rules(self, project: str) -> Rules:
        """How it loads rule files when it is started in this folder."""
        raise NotImplementedError

    def gives_rules_to(self, agent_type: str) -> bool:
        """Whether this kind of subagent is known to get the rule files too."""
        return False
