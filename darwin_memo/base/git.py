"""Every call to git."""

import os
import re
import subprocess
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base.errors import MemoError

# Inside a git hook, the other GIT_* variables would point our calls at the caller's index or repository.
_KEPT = (
    "GIT_ALLOW_PROTOCOL", "GIT_ASKPASS", "GIT_AUTHOR_", "GIT_CEILING_", "GIT_COMMITTER_", "GIT_CONFIG_COUNT",
    "GIT_CONFIG_GLOBAL", "GIT_CONFIG_KEY_", "GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_VALUE_",
    "GIT_EXEC_PATH", "GIT_HTTP_", "GIT_SSH", "GIT_SSL_",
)  # fmt: skip
_NETWORK_SECONDS = 600
# For `--diff-merges`, and for settings given in variables.
OLDEST = (2, 31)
_NOT_UNDERSTOOD = re.compile(rb"unknown option|unknown value|unrecognized argument|^usage: ", re.MULTILINE)


class TreeEntry(NamedTuple):
    mode: str
    object: str


Tree = dict[str, TreeEntry]


def environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if not key.startswith("GIT_") or key.startswith(_KEPT)}


def identity(name: str, email: str) -> dict[str, str]:
    """The variables that make git commit under this name."""
    return {
        f"GIT_{role}_{part}": value
        for role in ("AUTHOR", "COMMITTER")
        for part, value in (("NAME", name), ("EMAIL", email))
    }


class Git:
    """Git as run in one folder. Paths, given and returned, are relative to that folder unless a method says not."""

    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.env = dict(env or {})

    def call(self, *args: str, feed: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        env = environment() | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"} | self.env
        timeout = _NETWORK_SECONDS if args[0] in ("fetch", "push", "ls-remote") else None
        try:
            # A cloned folder can pose as a bare repository, whose config would name programs for git to run.
            done = subprocess.run(
                ("git", "-c", "safe.bareRepository=explicit", *args),
                cwd=self.folder,
                env=env,
                input=feed,
                capture_output=True,
                timeout=timeout,
            )
        except FileNotFoundError as error:
            raise MemoError(f"Cannot run git in {self.folder}: {error.filename} was not found.") from None
        except subprocess.TimeoutExpired:
            raise MemoError(f"git {args[0]} gave no answer in {timeout} seconds.") from None
        if done.returncode and args[0] != "version" and _NOT_UNDERSTOOD.search(done.stderr):
            self.require_version()
        return done

    def require_version(self) -> str:
        found = re.search(r"([0-9]+)\.([0-9]+)[0-9.]*", self.run("version"))
        if found and (int(found[1]), int(found[2])) < OLDEST:
            raise MemoError(f"darwin-memo needs git {OLDEST[0]}.{OLDEST[1]} or newer, and this is {found[0]}.")
        return found[0].rstrip(".") if found else "of an unknown version"

    def run(self, *args: str, feed: bytes = b"") -> str:
        done = self.call(*args, feed=feed)
        if done.returncode:
            complaint = " ".join(done.stderr.decode(errors="replace").split())
            if "not a git repository" in complaint:
                raise MemoError(f"{self.folder} is not in a git repository. Run `git init` there first.")
            raise MemoError(f"git {args[0]} failed in {self.folder}: {complaint}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def ask(self, *args: str) -> str | None:
        """The answer, or None where git says no."""
        done = self.call(*args)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def names(self, command: str, *args: str) -> list[str]:
        return [name for name in self.run(command, "-z", *args).split("\0") if name]

    @cached_property
    def top(self) -> Path:
        return Path(self.run("rev-parse", "--show-toplevel"))

    @cached_property
    def common_dir(self) -> Path:
        usual = self.folder / ".git"
        return (usual if usual.is_dir() else self.folder / self.run("rev-parse", "--git-common-dir")).resolve()

    def commit(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def resolve(self, revision: str = "HEAD") -> str:
        if commit := self.commit(revision):
            return commit
        if revision == "HEAD":
            raise MemoError(f"The repository at {self.top} has no commit yet. Make the first commit, then retry.")
        raise MemoError(f"The repository at {self.top} has no commit named {revision!r}.")

    def branch(self) -> str | None:
        reference = self.ask("symbolic-ref", "--quiet", "HEAD")
        return reference and reference.removeprefix("refs/heads/")

    def tips(self, branch: str) -> list[str]:
        """Where a branch stands, here and on `origin`."""
        references = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}")
        listed = self.run("for-each-ref", "--format=%(objectname) %(refname)", *references).splitlines()
        pairs = (line.split(" ", 1) for line in listed)
        return list(dict.fromkeys(commit for commit, name in pairs if name in references))

    def default_branch(self) -> str:
        if remote := self.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"):
            return remote.removeprefix("refs/remotes/origin/")
        return next(filter(self.tips, ("main", "master", "trunk", "develop")), self.branch() or "main")

    def web_address(self) -> str | None:
        """Where `origin` can be browsed, without any credentials."""
        origin = self.ask("config", "--get", "remote.origin.url") or ""
        found = re.fullmatch(
            r"(?:(?:https?|ssh)://(?:[^/]*@)?|[\w.-]+@)([\w.-]+)(:\d+)?[:/]([\w./-]+?)(?:\.git)?/?", origin
        )
        return found and f"https://{found[1]}{found[2] or '' if origin.startswith('https') else ''}/{found[3]}"

    def is_ancestor(self, ancestor: str, commit: str) -> bool:
        return ancestor == commit or self.call("merge-base", "--is-ancestor", ancestor, commit).returncode == 0

    def merge_base(self, one: str, other: str) -> str | None:
        return self.ask("merge-base", one, other)

    def is_shallow(self) -> bool:
        return (self.common_dir / "shallow").exists()

    def obtain(self, commit: str) -> bool:
        """Whether the commit is here, after asking `origin` for it if it was not."""
        if self.commit(commit):
            return True
        self.call("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "origin", commit)
        return self.commit(commit) is not None

    def deepen(self) -> None:
        self.call("fetch", "--quiet", "--no-write-fetch-head", "--unshallow", "origin")

    def tree(self, commit: str, *paths: str, without: str | None = None) -> Tree:
        """The files of a commit. The folder `without` is never listed, however large it is."""
        if without is None:
            return self._list("-r", commit, "--", *paths)
        parts = without.split("/")
        levels = ("/".join((".", *parts[:depth], "")) for depth in range(len(parts)))
        beside = [
            path
            for level in levels
            for path in self._list(commit, "--", level)
            if not f"{without}/".startswith(f"{path}/")
        ]
        return self.tree(commit, *(f":(literal){path}" for path in beside)) if beside else {}

    def _list(self, *args: str) -> Tree:
        tree = {}
        for line in self.names("ls-tree", *args):
            details, path = line.split("\t", 1)
            mode, _, name = details.split()
            tree[path] = TreeEntry(mode, name)
        return tree

    def read(self, *objects: str) -> list[bytes | None]:
        """The contents of blobs, named by id or as `COMMIT:./PATH`; None for each that does not exist."""
        if not objects:
            return []
        output = self.call("cat-file", "--batch", feed=os.fsencode("\n".join(objects) + "\n")).stdout
        contents: list[bytes | None] = []
        position = 0
        for _ in objects:
            end = output.find(b"\n", position)
            header = output[position:end].split()
            position = end + 1
            if end < 0 or not header[-1].isdigit():
                contents.append(None)
                continue
            length = int(header[-1])
            contents.append(output[position : position + length] if header[1] == b"blob" else None)
            position += length + 1
        return contents
