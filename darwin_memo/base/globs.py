"""Path patterns, as lessons and the evaluation use them."""

import re
from collections.abc import Callable, Iterable

# Matching takes time that grows exponentially with the number of wildcards.
WILDCARDS_LIMIT = 7


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[{")


def has_too_many_wildcards(pattern: str) -> bool:
    """Whether it has too many wildcards. Alternatives in braces are tried one at a time, so only the worst counts."""
    if pattern.count("*") <= WILDCARDS_LIMIT:
        return False
    worst_case = re.sub(r"\{([^{}]*)\}", lambda braces: max(braces[1].split(","), key=_count_wildcards), pattern)
    return _count_wildcards(worst_case) > WILDCARDS_LIMIT


def _count_wildcards(pattern: str) -> int:
    return len(re.findall(r"\*+", pattern))


def is_within(path: str, folder: str) -> bool:
    return folder in ("", ".") or path == folder or path.startswith(folder + "/")


def fixed_part(pattern: str) -> str:
    """The folders before the first wildcard."""
    folders = []
    for part in pattern.split("/"):
        if is_glob(part):
            break
        folders.append(part)
    return "/".join(folders) or "."


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Make a test for paths. A pattern covers those that it names and everything below them. `**` crosses folders."""
    names = [_normalized(pattern) for pattern in patterns]
    globs = [name for name in names if is_glob(name) and not has_too_many_wildcards(name)]
    literal_prefixes = tuple("" if name in ("", ".") else f"{name}/" for name in names)
    if not globs:
        return lambda path: f"{path}/".startswith(literal_prefixes)

    from wcmatch import glob

    contents = [f"{name}/**" for name in globs]
    try:
        compiled = glob.compile(globs + contents, flags=glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB)
    except Exception:  # The error for braces that expand too far has no public name.
        return lambda path: path in names
    # Most paths differ from a pattern before its first wildcard, which is much quicker to see.
    glob_prefixes = tuple(re.split(r"[*?[{\\]|//", name)[0] for name in globs)

    def matches(path: str) -> bool:
        return f"{path}/".startswith(literal_prefixes) or (path.startswith(glob_prefixes) and compiled.match(path))

    return matches


def _normalized(pattern: str) -> str:
    """Turn `./src/` and `src/**` into `src`, which needs no glob matching."""
    name = pattern.removeprefix("./").strip("/")
    folder = name.removesuffix("/**")
    return name if is_glob(folder) else folder
