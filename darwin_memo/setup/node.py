"""How a JavaScript project's packages are installed. npx fetches pnpm or yarn, so Node is all that a machine needs."""

import json
import re
from typing import Any, NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.tasks.evaluation.installers.manifest import Manifest, table

_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "package-lock.json": "npm", "npm-shrinkwrap.json": "npm"}
_PNPM_BY_LOCK = {"5": "7", "6": "8"}


class Packager(NamedTuple):
    """`add` takes a package's name, `run` a program of an installed package, and `script` one of package.json."""

    install: str
    add: str
    run: str
    script: str


def package(manifest: Manifest) -> dict[str, Any]:
    try:
        return table(json.loads(manifest.read("package.json") or "{}"))
    except ValueError as error:
        raise MemoError(f"{manifest.folder / 'package.json'} is not valid JSON: {error}.") from None


def packager(manifest: Manifest) -> Packager:
    """The one that `packageManager` names, else that of the nearest lock file, else npm."""
    folders = (manifest, *manifest.above())
    named = (re.match(r"(npm|pnpm|yarn)@(\d[\w.-]*)", str(package(each).get("packageManager"))) for each in folders)
    locks = [(tool, each.read(name)) for each in folders for name, tool in _LOCKS.items() if name in each.files]
    found = next(filter(None, named), None)
    tool, version = (found[1], found[2]) if found else (locks[0][0] if locks else "npm", "")
    lock = next((content for owner, content in locks if owner == tool), None)
    frozen = "" if lock is None else " --frozen-lockfile"
    if tool == "npm":
        return Packager("npm install" if lock is None else "npm ci", "npm install --no-save", "npx", "npm run")
    if tool == "pnpm":
        layout = "".join(re.findall(r"lockfileVersion: \D?(\d+)", lock or "")[:1])
        pnpm = f"npx --yes pnpm@{version or _PNPM_BY_LOCK.get(layout, '10')}"
        return Packager(
            f"{pnpm} install{frozen}",
            f"{pnpm} add --save-dev --ignore-workspace-root-check",
            f"{pnpm} exec",
            f"{pnpm} run",
        )
    layout = "".join(re.findall(r"__metadata:\s+version: (\d+)", lock or "")[:1])
    version = version or ("1" if not layout else "4" if int(layout) > 6 else "3")
    if version.partition(".")[0] == "1":
        yarn = f"npx --yes yarn@{version}"
        return Packager(
            f"{yarn} install{frozen}", f"{yarn} add --dev --ignore-workspace-root-check", f"{yarn} run", f"{yarn} run"
        )
    yarn = f"npx --yes --package @yarnpkg/cli-dist@{version} yarn"
    return Packager(
        f"{yarn} install --{'immutable' if lock else 'no-immutable'}", f"{yarn} add --dev", f"{yarn} run", f"{yarn} run"
    )


def node_version(manifest: Manifest, tested: str | None) -> str:
    """The pinned one, else the one that the project's CI has, else the current long-term release."""
    for each in (manifest, *manifest.above()):
        for name in (".nvmrc", ".node-version", ".tool-versions"):
            if pinned := re.search(r"^(?:nodejs )?v?(\d[\d.]*|lts/\S+)", each.read(name), re.MULTILINE):
                return pinned[1]
    return tested or "lts/*"
