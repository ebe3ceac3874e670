"""Path patterns, as lessons and the evaluation use them."""

from collections.abc import Callable, Iterable


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[{")


def is_within(path: str, folder: str) -> bool:
    return folder in ("", ".") or path == folder or path.startswith(folder + "/")


def fixed_part(pattern: str) -> str:
    """The folders before the first wildcard."""
    parts = pattern.split("/")
    return "/".join(parts[: next((i for i, part in enumerate(parts) if is_glob(part)), len(parts))]) or "."


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A pattern covers the paths that it names and everything below them. `**` crosses folders."""
    names = [pattern.removeprefix("./").strip("/") for pattern in patterns]
    wild = [name for name in names if is_glob(name)]
    if not wild:
        return lambda path: any(is_within(path, name) for name in names)

    from wcmatch import glob
    from wcmatch._wcparse import PatternLimitException

    try:
        flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB
        compiled = glob.compile([*wild, *(f"{name}/**" for name in wild)], flags=flags)
    except PatternLimitException:
        return lambda path: path in names
    return lambda path: compiled.match(path) or any(is_within(path, name) for name in names)
