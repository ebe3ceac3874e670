"""Tells a case that fails for want of something in the environment from one that the change broke."""

import sys
from collections.abc import Iterable

from darwin_memo.base.errors import Abstain
from darwin_memo.tasks.evaluation.observation import RED, Observation
from darwin_memo.tasks.evaluation.side import Side

Run = tuple[Side, Observation]


def _is_third_party(module: str, base: Side, head: Side) -> bool:
    """Whether a module that could not be found is somebody else's, so that the fault lies with the environment."""
    if not module.isidentifier() or module in base.top_level | head.top_level or module in sys.stdlib_module_names:
        return False
    return module.lower() in head.packaging.words or module not in base.names | head.names


def check_changed(cases: Iterable[str], before: Run, after: Run) -> None:
    """A case that changed because a package is not installed says nothing, unless the change itself dropped it."""
    (base, base_run), (head, head_run) = before, after
    lacking = set()
    for case in cases:
        module = head_run.lacks(case)
        dropped = module and (module in head.environment.withheld or module.lower() in head.dropped)
        if module and not dropped and _is_third_party(module, base, head):
            lacking.add(("head", module))
        module = base_run.lacks(case)
        if module and module.lower() in base.packaging.words and _is_third_party(module, head, base):
            lacking.add(("base", module))
    if lacking:
        side, module = min(lacking)
        raise Abstain(
            f"The {side} side needs the module {module}, which is not installed. "
            "Install it for the project's interpreter, or set evaluation.setup."
        )


def check_loaded(source: str | None, base: Side, head: Side) -> None:
    """A project that can do without its extension passes its tests whatever a change does to that `source`."""
    if source and not head.loaded_extension and all(source in side.project.tree(side.commit) for side in (base, head)):
        raise Abstain(
            f"The change touches {source}, but no test on head imported an extension of the project's. "
            "See head.log for a failed build, and evaluation.env for a variable that turns the extension off."
        )


def lacked_by_both(before: Run, after: Run) -> dict[str, str]:
    """For each case, file or folder that runs on neither side for want of something, what that is, in words."""
    (base, base_run), (head, head_run) = before, after
    found = {}
    for node, wanted in head_run.missing.items():
        if base_run.outcome(node) == "passed" or not base_run.lacks(node):
            continue
        package, dot, _ = wanted.partition(".")
        if " " in wanted:
            found[node] = wanted
        elif package in sys.stdlib_module_names:
            continue
        elif not dot or _is_third_party(package, base, head):
            found[node] = f"the module {wanted}"
        elif head.packaging.compiles:
            found[node] = f"the project's own extension {wanted}"
    return found


def is_fault(node: str, wanted: str, after: Run) -> bool:
    """Whether cases went unseen for want of something.

    One that skips itself without a module was written to do without it. And a file such as `docs/conf.py`, which
    pytest only searched for doctests, holds none.
    """
    head, run = after
    source = head.project.files(head.commit).read(node).get(node)
    if source is not None and b">>>" not in source and not head.suite.covers(node):
        return False
    return run.outcome(node) in RED or not wanted.startswith("the ")
