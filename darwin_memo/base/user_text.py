"""Text from a person or an agent, made fit to be stored."""

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import unix_lines

TEXT_LIMIT = 8_000
LABEL_LIMIT = 1_000


def clean(value: str | None, name: str, limit: int = LABEL_LIMIT) -> str | None:
    """Text as it will be stored, with secrets masked; None if there is none."""
    if value is None:
        return None
    if len(value) > limit:
        raise MemoError(f"The {name} has {len(value):,} characters, and the limit is {limit:,}. Shorten or split it.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise MemoError(f"The {name} is not valid Unicode. Check the encoding that it came in.") from None
    masked = mask(unix_lines(value).strip("\ufeff\u200b").strip())
    if len(masked) > limit:
        raise MemoError(f"With its secrets masked, the {name} is longer than the limit of {limit:,}. Take them out.")
    return masked or None
