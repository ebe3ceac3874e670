"""Recognises a user who corrects the agent."""

import re

_OBJECTION = re.compile(
    r"(?:no|nope|wrong|stop|wait|actually|not (?:that|like that|quite)|that(?:'s| is) (?:wrong|not right|incorrect)"
    r"|i (?:said|told you)(?: before)?|again)(?:\s*[,.:;!—–-]+\s*|\s+(?=use|don't|do not|never|always|we\b))",
    re.IGNORECASE,
)
_INSTRUCTION = re.compile(
    r"\b(?:use[sd]?|don't|do not|never|always|should|must|instead|not|prefer|keep|put|run|call|stop)\b", re.IGNORECASE
)
_HARMLESS = re.compile(r"(?:thanks|thank you|that's (?:all|fine|ok)|never ?mind|not (?:now|yet)|i )", re.IGNORECASE)
_FORBIDS = re.compile(r"(?:don't|do not|never) use\b|use\b.*\b(?:instead|not)\b", re.IGNORECASE)
_LONGEST = 500


def correction(message: str) -> str | None:
    """What the user wants instead, as a sentence: "no, use uv" gives "Use uv."."""
    said = message.replace("’", "'").partition("\n\n")[0].strip()
    if len(said) > _LONGEST or said.endswith("?"):
        return None
    wanted = said
    while objection := _OBJECTION.match(wanted):
        wanted = wanted[objection.end() :]
    if not (_INSTRUCTION.search(wanted) if wanted != said else _FORBIDS.match(wanted)):
        return None
    if _HARMLESS.match(wanted) or " " not in wanted:
        return None
    opening = wanted[0].upper() if _INSTRUCTION.match(wanted) or wanted.startswith("we ") else wanted[0]
    return opening + wanted[1:] + ("" if wanted[-1] in ".!" else ".")
