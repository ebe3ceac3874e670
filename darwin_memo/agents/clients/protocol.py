"""What each client has to define: its settings, how to read its hook calls and reply, and how it loads rule files."""

import os

from darwin_memo.agents.clients.payload import Payload, files_printed, first_text, value_at
from darwin_memo.agents.events import AFTER_TOOL, BEFORE_TOOL, PROMPT, STOP, Event
from darwin_memo.base.hook_text import SIGNATURE, typed_by_person

PROGRAM = "darwin-memo"
# Ends each hook's command. A teammate may lack the program, or have another of the same name. Clients show the error
# of a hook that fails, and some deny the prompt or the tool call.
IGNORE_ERRORS = "2>/dev/null || true"
MAX_SETTINGS_BYTES = 8 << 20


class RuleLoading:
    """How a client loads a project's rule files.

    It holds only what is known for sure, so that a rule which the client may not have loaded is served again.
    """

    def __init__(
        self,
        files: tuple[str, ...],
        *,
        files_above: tuple[str, ...] = (),
        files_below: tuple[str, ...] = (),
        importing_files: tuple[str, ...] = (),
        max_import_depth: int = 0,
        room: int | None = None,
        one_per_folder: bool = False,
        hides_comments: bool = False,
        follows_paths: bool = False,
        excluded: tuple[str, ...] = (),
    ) -> None:
        # The files that it loads at the start, as globs from the project's folder.
        self.files = files
        # Those that it also loads from each folder between the top of the repository and the project.
        self.files_above = files_above
        # Those that it loads from a folder in the project, once its own read tool has opened a file there.
        self.files_below = files_below
        # The ends of the names of files in which `@path` brings in another file.
        self.importing_files = importing_files
        self.max_import_depth = max_import_depth
        # The bytes that all files share. What comes after is cut off.
        self.room = room
        # Whether the first of `files` that a folder has displaces the others.
        self.one_per_folder = one_per_folder
        # Whether it takes HTML comments out.
        self.hides_comments = hides_comments
        # Whether a file with `paths` in its front matter is loaded when one of those paths is read.
        self.follows_paths = follows_paths
        # Globs for the absolute paths of files that the user has switched off.
        self.excluded = excluded


class Client:
    """An agent client. The defaults are Claude Code's forms, which most of the others follow."""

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
    # The server's arguments in earlier releases, if they were different.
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
    # The `version` that its hooks file must have beside the hooks.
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
        """Our entry in the server file."""
        return {"command": PROGRAM, "args": ["mcp"]}

    def bare_command(self, name: str) -> str:
        return f"{PROGRAM} hook {name} --client {self.name}"

    def command(self, name: str) -> str:
        """The shell command of the hook `name`."""
        return f"{self.bare_command(name)} {IGNORE_ERRORS}"

    def hook_entry(self, name: str, matcher: str) -> Payload:
        """Our entry in the hooks file for the hook `name`."""
        handler = {"type": "command", "command": self.command(name), "timeout": self.timeout(name)}
        return {"matcher": matcher, "hooks": [handler]}

    def timeout(self, name: str) -> int:
        return 10

    def event(self, name: str, payload: Payload) -> Event | None:
        """Translate the payload of the hook `name`. None means that there is nothing to do for it."""
        event = Event(name, os.path.abspath(self.working_folder(payload)))
        event.delivers = name in self.delivers
        _fill_in_common_fields(event, payload)
        self.fill_in(event, payload)
        if event.moment == BEFORE_TOOL:
            event.about_to_edit = tuple(dict.fromkeys(edit.path for edit in event.edits))
            event.edits = ()
            event.read = ()
        if event.moment == AFTER_TOOL and event.command:
            event.read, only_prints = files_printed(event.command, event.cwd)
            if only_prints and event.failed is None:  # What looks like an error in its output is the file's text.
                event.failed = False
        return event if _is_of_interest(event) else None

    def working_folder(self, payload: Payload) -> str:
        return first_text(payload, "cwd")

    def fill_in(self, event: Event, payload: Payload) -> None:
        """Fill in what this client says in its own way, such as what a tool did. Before a tool, `edits` are planned."""
        raise NotImplementedError

    def reply(self, event: Event, words: str) -> Payload:
        """What to print, as JSON. At a stop it keeps the agent going; it never denies a tool call."""
        if event.moment == STOP:
            return self.keep_going_reply(f"{SIGNATURE}{words}")
        return self.context_reply(event, words)

    def context_reply(self, event: Event, words: str) -> Payload:
        return {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": words}}

    def keep_going_reply(self, reason: str) -> Payload:
        return {"decision": "block", "reason": reason}

    def rules(self, project: str) -> RuleLoading:
        """How it loads rule files when it is started in this folder."""
        raise NotImplementedError

    def gives_rules_to(self, agent_type: str) -> bool:
        """Whether this kind of subagent is known to get the rule files too."""
        return False


def setting_values(files: tuple[str, ...], *keys: str) -> list[object]:
    """A setting's value in each of these JSON or TOML files that has it. A file that cannot be read has none."""
    values = []
    for path in files:
        if not os.path.isfile(path):
            continue
        try:
            value = _read_setting(path, keys)
        except (OSError, ValueError, RecursionError):
            continue
        if value is not None:
            values.append(value)
    return values


def as_strings(value: object) -> list[str]:
    """The usable strings of a setting that holds one string, or a list of them."""
    members = value if isinstance(value, list) else [value]
    strings = []
    for member in members:
        if isinstance(member, str) and member and "\0" not in member:
            strings.append(member)
    return strings


def _fill_in_common_fields(event: Event, payload: Payload) -> None:
    event.conversation = first_text(payload, "session_id", "sessionId") or None
    event.subagent = first_text(payload, "agent_id") or None
    event.agent_type = first_text(payload, "agent_type") or None
    event.transcript = first_text(payload, "transcript_path", "transcriptPath") or None
    event.resumed = payload.get("source") in ("resume", "fork")
    event.forked = payload.get("source") == "fork"
    event.planning = payload.get("permission_mode") == "plan"
    event.continued = payload.get("stop_hook_active") is True
    if event.moment == PROMPT:
        event.prompt = typed_by_person(first_text(payload, "prompt"))


def _is_of_interest(event: Event) -> bool:
    """False for a message that nobody typed, and for a tool that neither reads, edits nor runs a command."""
    if event.moment == PROMPT:
        return bool(event.prompt)
    if event.moment == BEFORE_TOOL:
        return bool(event.command or event.about_to_edit)
    if event.moment == AFTER_TOOL:
        return bool(event.command or event.read or event.edits)
    return True


def _read_setting(path: str, keys: tuple[str, ...]) -> object:
    with open(path, encoding="utf-8-sig") as file:
        source = file.read(MAX_SETTINGS_BYTES)
    if keys[-1] not in source:  # This spares the hook a parser's import.
        return None
    if path.endswith(".toml"):
        import tomllib

        return value_at(tomllib.loads(source), *keys)
    from darwin_memo.agents import jsonc

    return value_at(jsonc.loads(source), *keys)
