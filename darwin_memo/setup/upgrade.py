"""Bring what `init` and `connect` wrote up to date with this release, as the changes of one commit."""

import json
import re
import tempfile
from collections import defaultdict
from contextlib import suppress
from difflib import ndiff
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct
from packaging.version import Version

from darwin_memo import __version__
from darwin_memo.agents.clients import CLIENTS
from darwin_memo.agents.connect import has_hooks, renewed_settings, set_git_hooks, write_or_remove
from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import edited_contents
from darwin_memo.github.api import WORKFLOW_PATH
from darwin_memo.github.publish import ANCHOR_KEY_ADVICE
from darwin_memo.ledger.records import Anchor
from darwin_memo.lessons.forget import erased_lesson_content
from darwin_memo.setup.ignore_files import prettier_ignores
from darwin_memo.setup.plan import plan_tests
from darwin_memo.setup.templates import WORKFLOW_TEMPLATES, Script, fill_template, install_source, runner_for
from darwin_memo.store import codec
from darwin_memo.store.config import WORKFLOW_HEADER, WORKFLOW_HEADER_PATTERN, load_yaml
from darwin_memo.store.folder import Store

_SLOT_BY_INPUT = {"ref": "default_branch", "submodules": "submodules", "python-version": "python"}
_SOURCE_LINE = re.compile(r"^( +SOURCE:) .*", re.MULTILINE)
_CONFLICT = re.compile(r"^<{7} yours\n.*?^\|{7} old\n(.*?)^={7}\n(.*?)^>{7} new$", re.DOTALL | re.MULTILINE)
_OLD_BRIEF_TOKENS = "500"
_NEW_BRIEF_TOKENS = "2000"


class Upgraded(Struct, frozen=True, kw_only=True):
    """`files` were changed, and are relative to the top of the repository. `notes` are what is left for a person."""

    files: list[str]
    notes: list[str]
    dry_run: bool


def upgrade(store: Store, *, install_from: str | None = None, dry_run: bool = False) -> Upgraded:
    top = store.git.top
    files, notes = renewed_settings(store)
    files |= prettier_ignores(store.project, top)
    store.config()  # Says what is wrong with a file that cannot be read.
    if content := edited_contents(store.root / "config.yaml", top, _with_larger_brief):
        files[store.root / "config.yaml"] = content
        change = f"from its old default of {_OLD_BRIEF_TOKENS} to {_NEW_BRIEF_TOKENS}"
        notes.append(f"recall.brief_tokens goes {change} in config.yaml.")
    files |= _workflow_files(store, install_from, notes)
    with store.transaction() as tx:
        for lesson in tx.forgotten():
            path = store.root / codec.lesson_path(lesson)
            is_empty = path.exists() and not path.lstat().st_size
            if is_empty and (remains := erased_lesson_content(store, lesson)):
                files[path] = remains
        if not dry_run:
            for path, content in files.items():
                write_or_remove(store, path, content)
    is_connected = any(has_hooks(store, client) for client in CLIENTS)
    if is_connected and (hooks := set_git_hooks(store, notes, wanted=True, dry_run=dry_run)):
        notes.append(f"Our lines go into {' and '.join(hooks)}, to add a small JSON file, the ticket, to commits.")
    if not dry_run:
        _ = store.shared_folder  # Moves the notes and history of every work tree.
    return Upgraded(files=sorted(str(path.relative_to(top)) for path in files), notes=notes, dry_run=dry_run)


def _with_larger_brief(config: str) -> str:
    """Replace only the old default of `recall.brief_tokens`, so that comments and layout stay."""
    node = yaml.compose(config, yaml.SafeLoader)
    for name in ("recall", "brief_tokens"):
        if not isinstance(node, yaml.MappingNode):
            return config
        node = next((value for key, value in node.value if key.value == name), None)
    if node is None or config[node.start_mark.index : node.end_mark.index] != _OLD_BRIEF_TOKENS:
        return config
    return config[: node.start_mark.index] + _NEW_BRIEF_TOKENS + config[node.end_mark.index :]


def _workflow_files(store: Store, install_from: str | None, notes: list[str]) -> dict[Path, bytes]:
    """The new contents of the workflows that change, and of the wheel that they install. Also adds to `notes`."""
    top = store.git.top
    workflows = [name for name in WORKFLOW_TEMPLATES if (top / name).exists()]
    if not workflows:
        return {}
    spec, wheel = install_source(store.root, top, install_from)
    files = {path: content for path, content in wheel.items() if not path.exists() or path.read_bytes() != content}
    for name in workflows:
        if content := edited_contents(top / name, top, partial(_renewed_workflow, store, name, spec, notes)):
            files[top / name] = content
    for path in store.root.glob("darwin_memo-*.whl"):
        if path.name not in spec:
            unused = path.relative_to(top)
            notes.append(f"Nothing uses {unused} any more. Take it out with `git rm` once older branches are merged.")
    return files


def _renewed_workflow(store: Store, name: str, spec: str, notes: list[str], saved: str) -> str:
    """Merge in what this release changed in the template. Where the team changed the same lines, theirs stay."""
    mark = WORKFLOW_HEADER_PATTERN.search(saved)
    release = mark[1] if mark else "0.1.0"
    if Version(release) > Version(__version__):
        raise MemoError(f"{name} was written by darwin-memo {release}, and this is {__version__}. Install the newer.")
    if not _SOURCE_LINE.search(saved):
        raise MemoError(f"{name} no longer has the variable SOURCE. Move both workflows away, and run `init` again.")
    merged = saved
    if release != __version__:
        values = _template_values(load_yaml(saved, name))
        old = fill_template(f"released/{release}/{WORKFLOW_TEMPLATES[name]}", values)
        new = fill_template(f"github/{WORKFLOW_TEMPLATES[name]}", values)
        merged, conflicts = _merge(store, saved, old, new)
        if name == WORKFLOW_PATH:
            notes += _install_step_notes(store, values["install"])
        elif _has_anchors(store):
            notes.append(ANCHOR_KEY_ADVICE)
        for conflict in conflicts:
            notes.append(f"In {name}, your own edits took the place of this change. Make it by hand:\n{conflict}")
    merged = _SOURCE_LINE.sub(lambda line: f"{line[1]} {json.dumps(spec)}", merged, 1)
    return f"{WORKFLOW_HEADER}\n{WORKFLOW_HEADER_PATTERN.sub('', merged).lstrip()}"


def _template_values(workflow: Any) -> dict[str, object]:
    """What the template was filled with. Where a value is not found, the file's own line counts as the team's edit."""
    values: dict[str, Any] = defaultdict(str)
    with suppress(KeyError, TypeError, AttributeError):
        values |= {"source": workflow["env"]["SOURCE"], "store": workflow["env"]["STORE"]}
        # YAML reads the key `on` as true.
        values["default_branch"] = workflow[True].get("push", {}).get("branches", [""])[0]
        for job in workflow["jobs"].values():
            for step in job["steps"]:
                inputs = step.get("with", {})
                values |= {slot: inputs[key] for key, slot in _SLOT_BY_INPUT.items() if key in inputs}
                if step.get("name") == "Install the project":
                    values |= {"project": step["working-directory"], "install": Script(step["run"].splitlines())}
    values["runner"] = runner_for(values["python"])
    return values


def _merge(store: Store, saved: str, old: bytes, new: bytes) -> tuple[str, list[str]]:
    """The merged text, and each change from `old` to `new` that gave way to an edit in `saved`."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, name) for name in ("saved", "old", "new")]
        for path, content in zip(paths, (saved.encode(), old, new), strict=True):
            path.write_bytes(content)
        labels = ("-L", "yours", "-L", "old", "-L", "new")
        marked = store.git.call("merge-file", "-p", "--diff3", *labels, *map(str, paths)).stdout.decode()
        merged = store.git.run("merge-file", "-p", "--ours", *map(str, paths)) + "\n"
    return merged, [_difference(before, after) for before, after in _CONFLICT.findall(marked)]


def _difference(before: str, after: str) -> str:
    lines = ndiff(before.splitlines(), after.splitlines())
    return "\n".join(f"  {line}" for line in lines if not line.startswith("?"))


def _install_step_notes(store: Store, step: object) -> list[str]:
    """Say what `init` would now do differently. The install step and the settings are the team's, so they stay."""
    evaluation = store.config().evaluation
    plan = plan_tests(store.project, evaluation.root, evaluation.command)
    if not plan.is_python:
        return []
    notes = []
    if plan.install.steps and step != plan.script:
        notes.append(f"Your install step was kept. `init` would now run: {'; '.join(plan.install.steps)}")
    notes += [f"{note}." for note in plan.missing_variables(evaluation.env)]
    if strays := _values_without_their_option(step, plan.install.steps):
        warning = f"Your install step may install {', '.join(strays)} as a package, though that is an option's value."
        notes.append(f"{warning} Correct it before the workflow or `doctor --evaluate` runs it.")
    elif notes:
        notes.append("`darwin-memo doctor --evaluate` shows whether your tests run without that.")
    return notes


def _values_without_their_option(step: object, commands: list[str]) -> list[str]:
    """The option values in `commands` that `step` has alone, because earlier releases dropped unknown options."""
    script = " ".join(step) if isinstance(step, list) else str(step)
    words = script.split()
    strays = []
    for option, value in re.findall(r" (--[a-z-]+)[= ]([^\s-]\S*)", " ".join(commands)):
        if value in words and option not in words and option not in ("--editable", "--requirement", "--upgrade"):
            strays.append(value)
    return strays


def _has_anchors(store: Store) -> bool:
    with store.transaction() as tx:
        return any(tx.every(Anchor))
