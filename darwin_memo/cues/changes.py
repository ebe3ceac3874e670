"""The files of a change, with the lines that it adds and removes: between commits, staged, or in the work tree."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from darwin_memo.base.git import Git
from darwin_memo.cues.patches import PATCH_OPTIONS as PATCH_OPTIONS
from darwin_memo.cues.patches import Changed as Changed
from darwin_memo.cues.patches import read_patch as read_patch
from darwin_memo.cues.patches import read_whole
from darwin_memo.store.folder import Store

_NEW_FILES = 2000
_NEW_LINES = 2_000_000


def outside(store: Store) -> tuple[str, ...]:
    return "--", ".", f":(exclude){store.root.name}"


def between(store: Store, base: str, head: str) -> list[Changed]:
    return read_patch(store.git, store.git.run("diff", *PATCH_OPTIONS, base, head, *outside(store)))


def messages(store: Store, base: str, head: str = "HEAD") -> list[str]:
    """The messages of the commits that `head` adds to `base`. One of them may excuse an obligation."""
    log = store.git.ask("log", "-z", "--no-show-signature", "--format=%B", head, f"^{base}", "--")
    return log.split("\0") if log else []


def staged(store: Store, base: str) -> list[Changed]:
    """What the next commit would hold. In a hook, git names the index that it is about to commit."""
    git = store.git
    if index := os.environ.get("GIT_INDEX_FILE"):
        git = Git(git.folder, {"GIT_INDEX_FILE": str(git.top / index)})
    conflicts = dict.fromkeys(
        entry.partition("\t")[2] for entry in git.names("ls-files", "--unmerged", *outside(store))
    )
    # Unlike `diff`, `diff-index` takes a file that was added with `--intent-to-add` for staged.
    options = ("--cached", "--ita-invisible-in-index", "--diff-filter=u", *PATCH_OPTIONS)
    files = read_patch(git, git.run("diff-index", *options, base, *outside(store)))
    return files + [Changed(path, {}, [], unread="in conflict") for path in conflicts]


def in_work_tree(store: Store, base: str, *paths: str, most_new: int = _NEW_FILES) -> list[Changed]:
    """Untracked files count as added, and `most_new` of them are read.

    With `paths`, only those are read, and without what a merge in progress has brought into them.
    """
    which = ("--", *(f":(literal){path}" for path in paths)) if paths else outside(store)
    untracked = list(_untracked(store.git, which, most_new))
    files = tracked(store, base, which) + untracked
    if not paths:
        return files
    if files and store.git.commit("MERGE_HEAD"):
        files = _also_new_in(files, [*tracked(store, "MERGE_HEAD", which), *untracked])
    rest = whole_change(store, base)
    return [file._replace(whole_change=rest) for file in files]


def _also_new_in(files: list[Changed], others: list[Changed]) -> list[Changed]:
    added = {file.path: file.added for file in others}
    own = []
    for file in files:
        if file.path in added:
            lines = {number: line for number, line in file.added.items() if number in added[file.path]}
            own.append(file._replace(added=lines))
    return own


def whole_change(store: Store, base: str) -> Callable[[], Sequence[Changed]]:
    """For `Changed.whole_change`. It asks git only once a line matches, and only once."""
    return cache(lambda: tracked(store, base))


def tracked(store: Store, base: str, which: Sequence[str] = ()) -> list[Changed]:
    """The work tree without its untracked files. `git diff` would rewrite the index, which `diff-index` does not."""
    git, unreadable = store.git, []
    compared = (base, *(which or outside(store)))
    patch = git.ask("diff-index", *PATCH_OPTIONS, *compared)
    if patch is None:  # Git gives up at the first file that it may not read.
        present = git.names("diff-index", "--name-only", "--relative", "--diff-filter=d", *compared)
        unreadable = [path for path in present if not os.access(git.folder / path, os.R_OK)]
        patch = git.run("diff-index", *PATCH_OPTIONS, *compared, *(f":(exclude,literal){path}" for path in unreadable))
    files = read_patch(git, patch, is_work_tree=True)
    return files + [Changed(path, {}, [], unread="unreadable") for path in unreadable]


def _untracked(git: Git, which: Sequence[str], most: int) -> Iterator[Changed]:
    lines = 0
    for number, path in enumerate(git.names("ls-files", "--others", "--exclude-standard", *which)):
        file = Changed(path.removesuffix("/"), {}, [])
        if number < most and lines < _NEW_LINES:
            file = read_whole(git, file)
            lines += len(file.added)
            yield file
        else:
            yield file._replace(unread="too many untracked files")


def fork_point(store: Store, target: str | None = None, heads: Sequence[str] = ("HEAD",)) -> str:
    """Where HEAD left a branch, by default the default one: of its local and its remote tip, the later place.

    With several `heads`, it is the place that their merge will have.
    """
    git, head = store.git, store.git.resolve(heads[0])
    forks = [fork for tip in target_tips(store, target) if (fork := git.ask("merge-base", tip, head, *heads[1:]))]
    if forks[1:] and git.branch() == store.default_branch():  # What has not been pushed is still the change.
        return forks[forks[0] == head]
    return forks[bool(forks[1:]) and git.is_ancestor(*forks)] if forks else head


def target_tips(store: Store, target: str | None) -> list[str]:
    return [store.git.resolve(target)] if target else store.git.tips(store.default_branch())
