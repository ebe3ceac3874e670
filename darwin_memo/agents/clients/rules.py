"""How a client loads the rule files of a project."""

import os

from darwin_memo.agents.clients.payload import part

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
