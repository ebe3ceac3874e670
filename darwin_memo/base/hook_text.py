"""Tells what a person typed from what hooks and clients put into the same message."""

# Begins what our stop hook says, which some clients send on as if the user had typed it.
SIGNATURE = "From darwin-memo: "
# A message that begins with one of these is the client's own.
_NOTICES = ("<task-notification>", "<hook_prompt", "<subagent_notification>", "Stop hook feedback:", SIGNATURE)
_INSERTS = ("hook_context", "system-reminder")


def typed(message: str) -> str:
    for tag in _INSERTS:
        first, *rest = message.split(f"<{tag}>")
        closing = f"</{tag}>"
        message = first + "".join(each.partition(closing)[2] if closing in each else f"<{tag}>{each}" for each in rest)
    message = message.strip()
    return "" if message.startswith(_NOTICES) else message
