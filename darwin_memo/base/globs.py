"""Path patterns, as lessons and the evaluation use them."""

import re
from collections.abc import Callable, Iterable

# Matching takes time that grows exponentially with their number.
WILDCARDS_LIMIT = 7


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[{")


def is_too_wild(pattern: str) -> bool:
    """Of the alternatives in braces only one is tried at a time, so the wildest counts."""

    def stars(part: str) -> int:
        return len(re.findall(r"\*+", part))

    if pattern.count("*") <= WILDCARDS_LIMIT:
        return False
    return stars(re.sub(r"\{([^{}]*)\}", lambda group: max(group[1].split(","), key=stars), pattern)) > WILDCARDS_LIMIT


def is_within(path: str, folder: str) -> bool:
    return folder in ("", ".") or path == folder or path.startswith(folder + "/")


def fixed_part(pattern: str) -> str:
    """The folders before the first wildcard."""
    parts = pattern.split("/")
    return "/".join(parts[: next((i for i, part in enumerate(parts) if is_glob(part)), len(parts))]) or "."


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A pattern covers the paths that it names and everything below them. `**` crosses folders."""
    names = [pattern.removeprefix("./").strip("/") for pattern in patterns]
    folders = [name.removesuffix("/**") for name in names]
    names = [name if is_glob(folder) else folder for name, folder in zip(names, folders, strict=True)]
    wild = [name for name in names if is_glob(name) and not is_too_wild(name)]
    below = tuple("" if name in ("", ".") else f"{name}/" for name in names)
    if not wild:
        return lambda path: f"{path}/".startswith(below)

    from wcmatch import glob

    try:
        flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB
        compiled = glob.compile([*wild, *(f"{name}/**" for name in wild)], flags=flags)
    except Exception:  # The error for braces that expand too far has no public name.
        return lambda path: path in names
    # Most paths differ from a pattern before its first wildcard, which is much quicker to see.
    starts = tuple(re.split(r"[*?[{\\]|//", name)[0] for name in wild)
    return lambda path: f"{path}/".startswith(below) or (path.startswith(starts) and compiled.match(path))
