"""Every call to git."""

import os
import re
import subprocess
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base.errors import MemoError

# Inside a git hook, any other GIT_* variable would point our calls at the caller's index or repository.
_INHERITED_VARIABLES = (
    "GIT_ALLOW_PROTOCOL", "GIT_ASKPASS", "GIT_AUTHOR_", "GIT_CEILING_", "GIT_COMMITTER_", "GIT_CONFIG_COUNT",
    "GIT_CONFIG_GLOBAL", "GIT_CONFIG_KEY_", "GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_VALUE_",
    "GIT_EXEC_PATH", "GIT_HTTP_", "GIT_SSH", "GIT_SSL_",
)  # fmt: skip
_NETWORK_TIMEOUT_SECONDS = 600
_LAST_SECOND_OF_9999 = 253_402_300_799
# For `--diff-merges`, and for settings given in variables.
_MIN_VERSION = (2, 31)
_NOT_UNDERSTOOD = re.compile(rb"unknown option|unknown value|unrecognized argument|^usage: ", re.MULTILINE)


class TreeEntry(NamedTuple):
    mode: str
    object: str


Tree = dict[str, TreeEntry]


def environment() -> dict[str, str]:
    """This process's environment, without the GIT_* variables that a child must not inherit."""
    return {name: value for name, value in os.environ.items() if _is_inherited(name)}


def _is_inherited(variable: str) -> bool:
    return not variable.startswith("GIT_") or variable.startswith(_INHERITED_VARIABLES)


def commit_seconds(printed: str) -> int:
    """A commit's time as git prints it, brought within the years 1970 to 9999.

    Git keeps any number that a commit was made with, and prints nothing for one that it cannot read.
    """
    digits = printed.strip().lstrip("0")
    if not digits.isdecimal():
        return 0
    return min(int(digits[:20]), _LAST_SECOND_OF_9999)


def identity(name: str, email: str) -> dict[str, str]:
    """The variables that make git commit under this name."""
    return {
        "GIT_AUTHOR_NAME": name,
        "GIT_AUTHOR_EMAIL": email,
        "GIT_COMMITTER_NAME": name,
        "GIT_COMMITTER_EMAIL": email,
    }


class Git:
    """Git as run in one folder. Paths, given and returned, are relative to that folder unless a method says not."""

    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.env = dict(env or {})

    def call(self, *args: str, feed: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Run git with `feed` as its input, and leave the exit code to the caller."""
        env = environment() | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"} | self.env
        timeout = _NETWORK_TIMEOUT_SECONDS if args[0] in ("fetch", "push", "ls-remote") else None
        try:
            # A cloned folder can pose as a bare repository, whose config would name programs for git to run.
            result = subprocess.run(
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
        if result.returncode and args[0] != "version" and _NOT_UNDERSTOOD.search(result.stderr):
            self.require_version()
        return result

    def require_version(self) -> str:
        """Return git's version, or raise if it is too old."""
        version = re.search(r"([0-9]+)\.([0-9]+)[0-9.]*", self.run("version"))
        if not version:
            return "of an unknown version"
        if (int(version[1]), int(version[2])) < _MIN_VERSION:
            major, minor = _MIN_VERSION
            raise MemoError(f"darwin-memo needs git {major}.{minor} or newer, and this is {version[0]}.")
        return version[0].rstrip(".")

    def run(self, *args: str, feed: bytes = b"") -> str:
        """Return git's output, or raise if it fails."""
        result = self.call(*args, feed=feed)
        if result.returncode:
            complaint = " ".join(result.stderr.decode(errors="replace").split())
            if "not a git repository" in complaint:
                raise MemoError(f"{self.folder} is not in a git repository. Run `git init` there first.")
            raise MemoError(f"git {args[0]} failed in {self.folder}: {complaint}")
        return os.fsdecode(result.stdout).removesuffix("\n")

    def ask(self, *args: str) -> str | None:
        """Return git's output, or None if it fails."""
        result = self.call(*args)
        if result.returncode:
            return None
        return os.fsdecode(result.stdout).removesuffix("\n")

    def names(self, command: str, *args: str) -> list[str]:
        """Run a command with `-z`, and return the entries that it lists."""
        return [name for name in self.run(command, "-z", *args).split("\0") if name]

    def ask_names(self, command: str, *args: str) -> list[str]:
        """As `names`, but empty if git fails."""
        output = self.ask(command, "-z", *args) or ""
        return [name for name in output.split("\0") if name]

    def own_path(self, name: str) -> Path:
        """Where git keeps one of its own files or folders, such as `hooks`."""
        return self.folder / self.run("rev-parse", "--git-path", name)

    @cached_property
    def top(self) -> Path:
        return Path(self.run("rev-parse", "--show-toplevel"))

    @cached_property
    def common_dir(self) -> Path:
        if (self.folder / ".git").is_dir():
            return (self.folder / ".git").resolve()
        return (self.folder / self.run("rev-parse", "--git-common-dir")).resolve()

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

    def working_branch(self) -> str:
        """The branch that is checked out or being rebased. Empty if HEAD is detached for another reason."""
        if branch := self.branch():
            return branch
        paths = self.run("rev-parse", "--git-path", "rebase-merge/head-name", "--git-path", "rebase-apply/head-name")
        for path in paths.splitlines():
            file = self.folder / path
            if file.is_file():
                return file.read_text().strip().removeprefix("refs/heads/")
        return ""

    def tips(self, branch: str) -> list[str]:
        """The distinct commits at which a branch stands, here and on `origin`."""
        references = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}")
        commits = []
        for line in self.run("for-each-ref", "--format=%(objectname) %(refname)", *references).splitlines():
            commit, reference = line.split(" ", 1)
            if reference in references and commit not in commits:
                commits.append(commit)
        return commits

    def default_branch(self) -> str:
        if remote := self.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"):
            return remote.removeprefix("refs/remotes/origin/")
        for name in ("main", "master", "trunk", "develop"):
            if self.tips(name):
                return name
        return self.branch() or "main"

    def web_address(self) -> str | None:
        """Where `origin` can be browsed, without any credentials."""
        origin = self.ask("config", "--get", "remote.origin.url") or ""
        address = re.fullmatch(
            r"(?:(?:https?|ssh)://(?:[^/]*@)?|[\w.-]+@)([\w.-]+)(:\d+)?[:/]([\w./-]+?)(?:\.git)?/?", origin
        )
        if not address:
            return None
        host, port, path = address.groups("")
        if origin.startswith("https"):
            host += port
        return f"https://{host}/{path}"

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
            return self._ls_tree("-r", commit, "--", *paths)
        parts = without.split("/")
        other_paths = []
        for depth in range(len(parts)):
            level = "/".join((".", *parts[:depth], ""))
            for path in self._ls_tree(commit, "--", level):
                if not f"{without}/".startswith(f"{path}/"):
                    other_paths.append(f":(literal){path}")
        return self.tree(commit, *other_paths) if other_paths else {}

    def _ls_tree(self, *args: str) -> Tree:
        tree = {}
        for line in self.names("ls-tree", *args):
            details, path = line.split("\t", 1)
            mode, _, object_id = details.split()
            tree[path] = TreeEntry(mode, object_id)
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
