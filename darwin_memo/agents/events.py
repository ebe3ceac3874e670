"""What happened in an agent's work, in the same terms for every client.

Every hook imports this, so it imports nothing.
"""

# The moments at which a hook runs.
START = "start"
SUBAGENT_START = "subagent start"
PROMPT = "prompt"
BEFORE_TOOL = "before tool"
AFTER_TOOL = "after tool"
STOP = "stop"
COMPACTION = "compaction"
END = "end"

# The moment of each hook. `darwin-memo hook` takes Claude Code's names for hooks, whichever client calls it.
MOMENTS = {
    "SessionStart": START,
    "SubagentStart": SUBAGENT_START,
    "UserPromptSubmit": PROMPT,
    "PreToolUse": BEFORE_TOOL,
    "PostToolUse": AFTER_TOOL,
    "PostToolUseFailure": AFTER_TOOL,
    "Stop": STOP,
    "PreCompact": COMPACTION,
    "SessionEnd": END,
}


class Edit:
    """The lines that one tool call added to a file and removed from it, without line endings.

    `whole` means that the client gave only the file's new contents, so `added` may hold lines that were there before.
    """

    def __init__(self, path: str, added: list[str], removed: list[str], whole: bool = False) -> None:
        self.path = path
        self.added = added
        self.removed = removed
        self.whole = whole


class Event:
    """One call of a hook. Paths are absolute. What does not apply to the moment keeps the default below."""

    # The client's id for the conversation.
    conversation: str | None = None
    # A subagent shares its parent's conversation, but has read nothing that the parent was shown.
    subagent: str | None = None
    # The kind of subagent, such as "Explore", if the client says.
    agent_type: str | None = None
    # The file in which the client keeps the conversation.
    transcript: str | None = None
    # The client says that it is in plan mode, where the agent may change nothing.
    planning: bool = False
    # At a start: the model still has what it was shown. Otherwise the conversation is new, cleared or compacted.
    resumed: bool = False
    # It is resumed as a new `conversation`, which has the brief of the one that it was copied from.
    forked: bool = False
    # What a person typed, without the text of hooks and clients. A prompt's is never empty.
    prompt: str = ""
    # Before an edit tool: the files that it is going to change.
    about_to_edit: tuple[str, ...] = ()
    # After a tool that worked. With a `command`, the shell printed the files, and the client loaded no rule for them.
    read: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    # Before or after a shell command, and for no other tool.
    command: str | None = None
    output: str = ""
    # None if the client does not say. A command that is piped into another can fail with False here.
    failed: bool | None = None
    # The command was stopped or refused before its end.
    interrupted: bool = False
    # At a stop: a hook has kept the agent going in this turn. Some clients forget that, so False proves nothing.
    continued: bool = False
    # Whether a reply reaches the model. If not, nothing may be noted as served. At a stop, it keeps the agent going.
    delivers: bool = False
    # At a compaction: no start will follow to say that the model has lost what it was shown.
    forgets: bool = False
    # From a client that has no event for an automatic compaction: a count that rises with each one. When it differs
    # from that of the conversation's last event, the model has lost what it was shown. None says nothing.
    compactions: int | None = None

    def __init__(self, name: str, cwd: str) -> None:
        self.name = name
        self.moment = MOMENTS[name]
        self.cwd = cwd
