"""Tells what a person typed from what hooks and clients put into the same message."""

# Begins what our stop hook says, which some clients send on as if the user had typed it.
SIGNATURE = "From darwin-memo: "
# A message that begins with one of these is the client's own.
_NOTICES = ("<task-notification>", "<hook_prompt", "<subagent_notification>", "Stop hook feedback:", SIGNATURE)
_INSERTED_TAGS = ("hook_context", "system-reminder")


def typed_by_person(message: str) -> str:
    """The part of a message that the person typed, which may be none of it."""
    for tag in _INSERTED_TAGS:
        message, *pieces = message.split(f"<{tag}>")
        for piece in pieces:
            _, closing_tag, after = piece.partition(f"</{tag}>")
            message += after if closing_tag else f"<{tag}>{piece}"
    message = message.strip()
    return "" if message.startswith(_NOTICES) else message
