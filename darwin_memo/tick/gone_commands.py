"""Finds the targets, scripts and extras that the project once defined, and defines no more."""

import posixpath
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from functools import cache

from darwin_memo.base import text
from darwin_memo.store.folder import Store
from darwin_memo.tick.gone_names import Deletion
from darwin_memo.tick.runners import Runner, Use

_COMMITS = 1000


def gone_commands(
    store: Store, wanted: Collection[Use], revision: str, deleted_files: Callable[[], Collection[str]]
) -> dict[Use, Deletion]:
    """Each with the commit that took it out. What the project never defined may be another project's, and is left."""
    commit = store.git.commit(revision) if wanted else None
    if not commit:
        return {}
    tree = store.git.tree(commit, without=store.root.name)

    @cache
    def present(runner: Runner) -> dict[str, str]:
        paths = _files_of(runner, tree)
        return dict(zip(paths, _contents(store, [tree[path].object for path in paths]), strict=True))

    @cache
    def past(runner: Runner) -> list[tuple[Deletion, str, str]]:
        paths = _files_of(runner, {*tree, *deleted_files()})
        return list(_replaced_versions(store, paths, commit)) if paths else []

    gone = {}
    for use in wanted:
        runner, name = use
        if any(_says(runner.defines, content, name) for content in present(runner).values()):
            continue
        for deletion, folder, content in past(runner):
            if name in content and _says(runner.defines, content, name):
                beside = [now for path, now in present(runner).items() if posixpath.dirname(path) in (folder, "")]
                if not any(_says(runner.may_define, now, name, unreadable=True) for now in beside):
                    gone[use] = deletion
                break
    return gone


def could_run(use: Use, files: Collection[str], read: Callable[[str], str]) -> bool:
    """Whether one of these files defines it, or may."""
    runner, name = use
    contents = map(read, _files_of(runner, files))
    return any(
        _says(runner.defines, content, name) or _says(runner.may_define, content, name, unreadable=True)
        for content in contents
    )


def _files_of(runner: Runner, paths: Collection[str]) -> list[str]:
    return [path for path in paths if any(fnmatchcase(posixpath.basename(path), name) for name in runner.files)]


def _says(judge: Callable[[str, str], bool], content: str, name: str, *, unreadable: bool = False) -> bool:
    try:
        return judge(content, name)
    except (ValueError, RecursionError):
        return unreadable


def _replaced_versions(store: Store, paths: list[str], commit: str) -> Iterator[tuple[Deletion, str, str]]:
    """The commits that changed one of these files, the latest first, each with its folder and what it said."""
    options = ("--first-parent", "--diff-merges=first-parent", "--diff-filter=MD", "--no-renames", "--relative")
    listing = ("--raw", "--no-abbrev", "--no-show-signature", "--format=%H %ct", f"--max-count={_COMMITS}")
    log = store.git.ask("log", *options, *listing, commit, "--", *(f":(literal){path}" for path in paths))
    versions, blobs = [], []
    for line in filter(None, (log or "").split("\n")):
        if not line.startswith(":"):
            deletion = Deletion(line.split()[0], int(line.split()[1]))
            continue
        details, path = line.split("\t", 1)
        versions.append((deletion, posixpath.dirname(path)))
        blobs.append(details.split()[2])
    for (deletion, folder), content in zip(versions, _contents(store, blobs), strict=True):
        yield deletion, folder, content


def _contents(store: Store, blobs: list[str]) -> list[str]:
    return [text.decode(data or b"", "replace") for data in store.git.read(*blobs)]
