"""Builds the sweep's commit beside the work tree, and gets it onto the default branch or into a pull request."""

import base64
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from darwin_memo.errors import MemoError
from darwin_memo.git import Git, identity
from darwin_memo.store import codec
from darwin_memo.store.commits import changed_paths, contents
from darwin_memo.store.folder import Store

SUBJECT = "darwin-memo: settle and tick"
_BOT = identity("github-actions[bot]", "41898282+github-actions[bot]@users.noreply.github.com")
_PROTECTED = ("GH006", "GH013", "protected branch", "repository rule")
_OVERTAKEN = ("non-fast-forward", "fetch first", "stale info", "cannot lock ref", "failed to update ref")


def act_as_workflow(git: Git) -> None:
    """In Actions the checkout keeps no credentials and has no identity, so git gets both from the environment."""
    token, server = os.environ.get("GITHUB_TOKEN"), os.environ.get("GITHUB_SERVER_URL")
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    git.env |= _BOT
    if token and server:
        header = f"Authorization: basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}"
        key = f"http.{server}/.extraheader"
        settings = ((key, ""), (key, header), ("http.followRedirects", "false"))
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        git.env["GIT_CONFIG_COUNT"] = str(first + len(settings))
        for index, (name, value) in enumerate(settings, start=first):
            git.env |= {f"GIT_CONFIG_KEY_{index}": name, f"GIT_CONFIG_VALUE_{index}": value}


def remote_tip(git: Git, branch: str) -> str | None:
    listed = git.run("ls-remote", "origin", f"refs/heads/{branch}").split()
    if listed and not git.obtain(listed[0]):
        raise MemoError(f"The tip of {branch} could not be fetched from origin.")
    return listed[0] if listed else None


class Draft:
    """A copy of the default branch's store in a scratch folder, with the repository's git behind it."""

    def __init__(self, source: Store, tip: str, scratch: Path) -> None:
        self._scratch = scratch
        self._tip = tip
        name = source.root.name
        self.store = source.with_records_at(scratch / name)
        entries = {path.removeprefix(f"{name}/"): entry for path, entry in source.git.tree(tip, name).items()}
        if "config.yaml" not in entries:
            raise MemoError(f"The default branch has no {name}/config.yaml yet. Commit and push the store first.")
        paths = [path for path in entries if path == "config.yaml" or codec.RECORD_PATH.fullmatch(path)]
        found = source.git.read(*(entries[path].object for path in paths))
        self._committed = {path: content or b"" for path, content in zip(paths, found, strict=True)}
        self._write(self._committed)

    def carry_over(self, earlier: str) -> None:
        """Take in the records that an earlier sweep has put on its own branch."""
        fork = self.store.git.merge_base(self._tip, earlier) or self._tip
        paths = list(filter(codec.RECORD_PATH.fullmatch, changed_paths(self.store, fork, earlier, kinds="AM")))
        found = zip(paths, contents(self.store, earlier, paths), strict=True)
        self._write({path: content or b"" for path, content in found if path not in self._committed or not content})

    def _write(self, files: Mapping[str, bytes]) -> None:
        for path, content in files.items():
            (self.store.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.store.root / path).write_bytes(content)

    def changes(self) -> list[str]:
        root = self.store.root
        paths = (str(path.relative_to(root)) for each in ("lessons/*", "events/*/*") for path in root.glob(each))
        return sorted(path for path in paths if self._committed.get(path) != (root / path).read_bytes())

    def commit(self, body: str) -> str:
        source, paths = self.store.git, self.changes()
        git = Git(source.top, source.env | {"GIT_INDEX_FILE": str(self._scratch / "index")})
        files = os.fsencode("".join(f"{self.store.root / path}\n" for path in paths))
        blobs = git.run("hash-object", "-w", "--no-filters", "--stdin-paths", feed=files).split()
        folder = (self.store.project / self.store.root.name).relative_to(source.top)
        listing = "".join(f"100644 {blob}\t{folder}/{path}\0" for blob, path in zip(blobs, paths, strict=True))
        git.run("read-tree", self._tip)
        git.run("update-index", "-z", "--index-info", feed=os.fsencode(listing))
        return git.run("commit-tree", git.run("write-tree"), "-p", self._tip, feed=f"{SUBJECT}\n\n{body}\n".encode())


def push(
    git: Git, commit: str, branch: str, *, replacing: str | None = None
) -> Literal["done", "overtaken", "protected"]:
    """With `replacing`, the branch is overwritten if it still stands there; '' means that it must not exist."""
    lease = () if replacing is None else (f"--force-with-lease=refs/heads/{branch}:{replacing}",)
    done = git.call("push", "--porcelain", *lease, "origin", f"{commit}:refs/heads/{branch}")
    said = (done.stdout + done.stderr).decode(errors="replace")
    if done.returncode == 0:
        return "done"
    if any(sign in said for sign in _PROTECTED):
        return "protected"
    if any(sign in said for sign in _OVERTAKEN):
        return "overtaken"
    raise MemoError(
        f"The push to {branch} failed, and the next sweep will redo its work: {' '.join(said.split())[-300:]}"
    )


def last_sweep(git: Git, tip: str) -> int:
    """When a sweep last committed on the way to `tip`, in seconds; 0 if not in the past week."""
    found = git.run("log", "-1", "--format=%ct", "--since=8.days", "--fixed-strings", f"--grep={SUBJECT}", tip)
    return int(found or 0)
