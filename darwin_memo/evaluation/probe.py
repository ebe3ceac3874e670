"""A pytest launcher and plugin that reports true node ids.

It is copied beside each checkout and run by the project's interpreter, so it may use only the standard
library of Python 3.8 and the hooks of pytest 7. Run as a script, it starts pytest, which imports it again as a
plugin. `side.PytestSide` writes the plan that it follows, and reads the output that each of its processes saves.
"""

from __future__ import annotations

import glob
import hashlib
import json
import os
import re
import sys
import traceback
import zlib
from collections.abc import Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from darwin_memo.evaluation import imports
else:
    import darwin_memo_imports as imports

PLAN = imports.PLAN
_START_FOLDER = os.path.join(PLAN["root"], PLAN["start"])
_WORST_FIRST = ("error", "failed", "flaky", "xfailed", "skipped", "passed")
# Errors that show a plugin which is not installed or set up, each with what is lacking.
_MISSING_PLUGINS = {
    r"fixture '(\w+)' not found": r"a plugin for the fixture \1",
    r"async def functions? (are not natively supported|and no async plugin)": "a plugin for async tests",
    r"AppRegistryNotReady|settings are not configured|no Django settings": (
        "Django's set-up (pytest-django, and DJANGO_SETTINGS_MODULE under evaluation.env)"
    ),
}
_TEST_FILES = set(PLAN["files"])
# Where cases may come from. `pytest_collection` adds the other files, and the folders that hold any of these.
_files = set(_TEST_FILES)
_folders: set[str] = set()
_retried: set[str] = set()
_output: dict[str, Any] = {
    "cases": {},
    "collected": [],
    "selected": [],
    "unloaded": {},
    "missing": {},
    "versions": {},
    "complaints": [],
    "strays": {},
    "finished": False,
    "interrupted": False,
    "no_pytest": False,
    "extension": False,
}


def _save() -> None:
    with open(os.path.join(PLAN["results"], f"{os.getpid()}.json"), "w", encoding="utf-8") as file:
        json.dump(_output, file)


def _launch() -> int:
    try:
        import pytest  # Before the project's folders are on the path, so that nothing there can stand in for it.
    except ImportError:
        _output["no_pytest"] = True
        _save()
        return 1
    if imports.lead_into_checkout():
        # The same for xdist's workers, and for every interpreter that a test starts.
        with open(os.path.join(os.path.dirname(__file__), "sitecustomize.py"), "w", encoding="utf-8") as file:
            file.write("import darwin_memo_imports\ndarwin_memo_imports.lead_into_checkout()\n")
    os.environ["PYTHONPATH"] = PLAN["pythonpath"]
    sys.argv[:] = ["pytest", *PLAN["args"]]
    try:
        return int(pytest.main(["-p", "darwin_memo_probe", *PLAN["args"]]))
    except Exception:  # A plugin did not load.
        report = traceback.format_exc()
        print(report, file=sys.stderr)
        _note_failed_start(report)
        return 1


def _note_failed_start(report: str) -> None:
    """Note that none of the member's cases load, if the traceback shows that its own code stopped pytest."""
    files = re.findall(r'File "([^"]+)"', report)
    failed_in_checkout = any(imports.inside(file, PLAN["top"]) and "site-packages" not in file for file in files)
    missing_modules = set(re.findall(r"No module named '(\w+)", report))
    if failed_in_checkout or missing_modules.intersection(PLAN["own"]):
        node = "" if PLAN["member"] == "." else PLAN["member"]
        _save_unloaded(node, report)


def _save_unloaded(node: str, report: str) -> None:
    _output["unloaded"][node] = "error"
    _note_failure(node, report)
    _save()


def _note_failure(name: str, report: str) -> None:
    """Note the last error line of a failure, and the module or plugin that it shows to be missing."""
    errors = re.findall(r"^(?:E +)?([\w.]*(?:Error|Exception|Configured)\b.*)", report, re.MULTILINE)
    if errors:
        _output["complaints"].append(errors[-1][:300])
    modules = re.findall(r"^(?:E +)?(?:\w*Error|Skipped|\().*No module named '([\w.]+)'", report, re.MULTILINE)
    if modules:
        _output["missing"][name] = modules[-1]
    for pattern, description in _MISSING_PLUGINS.items():
        match = re.search(pattern, report)
        if match:
            _output["missing"].setdefault(name, match.expand(description))


if __name__ == "__main__":
    sys.exit(_launch())

import pytest  # noqa: E402


def _path_from_root(path: str) -> str:
    """One of pytest's paths, which are from the folder in which it was started, as a path from the project's root."""
    return os.path.normpath(os.path.join(PLAN["start"], path))


def _portable_id(nodeid: str) -> str:
    """A node id as it is on both sides: from the project's root, and without the checkout's path."""
    path, separator, rest = nodeid.partition("::")
    name = (_path_from_root(path) + separator + rest).replace(PLAN["top"], "<checkout>")
    if name == ".":
        return ""
    return name.encode(errors="backslashreplace").decode()


def _folders_around(path: str) -> list[str]:
    return [path[: slash.start()] for slash in re.finditer("/", path)]


def _in_evaluation(path: str) -> bool:
    """Whether a file is part of the evaluation. A submodule is listed as one path."""
    return path in _files or not _files.isdisjoint(_folders_around(path))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests() -> Generator[None, Any, None]:
    outcome = yield
    if not outcome.excinfo:
        return
    error = outcome.excinfo[1]
    report = "".join(traceback.format_exception(*outcome.excinfo))
    if type(error).__name__ == "ConftestImportFailure":
        folder = os.path.relpath(os.path.dirname(str(error.path)), _START_FOLDER)
        _save_unloaded(_portable_id(folder), report)
    else:
        _note_failed_start(report)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: Any) -> None:
    """Turn off whatever would stop the run early, run only some cases, or wait for a person."""
    for option in ("stepwise", "stepwise_skip", "stepwise_reset", "lf", "usepdb", "looponfail"):
        setattr(config.option, option, False)
    config.option.maxfail = 0


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: Any) -> None:
    if PLAN["others"] and _collects_more(session.config):
        _files.update(PLAN["others"])
        _search_like_a_plain_run(session.config)
        _replace_docstrings(PLAN["root"], PLAN["docstrings"])
    for path in _files:
        _folders.update(_folders_around(path))


def _collects_more(config: Any) -> bool:
    """Whether pytest finds cases outside the test files: doctests, or those of a plugin."""
    collectors = {hook.plugin_name for hook in config.pluginmanager.hook.pytest_collect_file.get_hookimpls()}
    by_plugin = bool(collectors - {"python", "doctest"})
    return by_plugin or bool(PLAN["collects_more"] or config.getoption("doctestmodules", False))


def _search_like_a_plain_run(config: Any) -> None:
    """Add the places that pytest searches when it is given none, in their order, on which cases may depend."""
    if len(config.args) > len(PLAN["targets"]):  # The settings have named their own.
        return
    targets = [os.path.normpath(os.path.join(PLAN["root"], target)) for target in PLAN["targets"]]
    for target in targets:
        if os.path.isfile(target) and target.endswith(".py"):  # It holds tests whatever its name.
            config.addinivalue_line("python_files", os.path.basename(target))
    testpaths = []
    for pattern in PLAN["testpaths"]:
        testpaths += sorted(glob.glob(os.path.join(glob.escape(PLAN["root"]), pattern), recursive=True))
    defaults = [os.path.normpath(path) for path in testpaths or [_START_FOLDER]]
    places = list(dict.fromkeys(defaults + targets))
    outermost = []
    for place in places:
        if not any(imports.inside(place, other) for other in places if other != place):
            outermost.append(place)
    config.args[:] = outermost


@pytest.hookimpl(tryfirst=True)
def pytest_ignore_collect(collection_path: Any) -> bool | None:
    """Insist on the targets, ignore what is no part of the evaluation, and leave the rest to the project's settings."""
    path = os.path.relpath(str(collection_path), PLAN["root"])
    if any(imports.inside(target, path) for target in PLAN["targets"]):
        return False
    if path == "." or path in _folders or _in_evaluation(path) or path.endswith("__init__.py"):
        return None
    return True


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[Any]) -> Generator[None, Any, None]:
    """After all other plugins, drop the cases that are not of the evaluation, then those that are not to run now."""
    yield
    shard, shards = PLAN["shard"]
    select = None if PLAN["select"] is None else set(PLAN["select"])

    def is_selected(name: str) -> bool:
        in_shard = zlib.crc32(name.partition("::")[0].encode()) % shards == shard
        return in_shard and (select is None or name in select)

    others = _files - _TEST_FILES
    if others:  # A plugin can give a whole folder a case.
        others |= {".", *_folders}
    collected = []
    selected = []
    selected_items = []
    for item in items:
        name = _portable_id(item.nodeid)
        path = _path_from_root(item.nodeid.partition("::")[0])
        if path in others:
            _output["versions"][name] = _case_version(item)
        elif not _in_evaluation(path):
            continue
        collected.append(name)
        if is_selected(name):
            selected.append(name)
            selected_items.append(item)
    _output["collected"] = collected
    _output["selected"] = selected
    items[:] = selected_items


def pytest_collectreport(report: Any) -> None:
    if not report.passed:
        name = _portable_id(report.nodeid)
        _output["unloaded"][name] = "error" if report.failed else "skipped"
        _note_failure(name, str(report.longrepr))


def pytest_runtest_logreport(report: Any) -> None:
    name = _portable_id(report.nodeid)
    if getattr(report, "node", None) and "@" in name and name.rfind("@") > name.rfind("]"):
        name = name.rpartition("@")[0]  # xdist's loadgroup suffix, which collection does not carry.
    outcome = _outcome(report, name)
    if not outcome:
        return
    _output["cases"][name] = min(outcome, _output["cases"].get(name, outcome), key=_WORST_FIRST.index)
    if outcome != "passed":
        crash = getattr(report.longrepr, "reprcrash", None)
        message = crash.message if crash else str(report.longrepr)
        _note_failure(name, message)


def _outcome(report: Any, name: str) -> str | None:
    """What one phase (setup, call or teardown) says about its case. None if it says nothing."""
    if report.outcome == "rerun":
        _retried.add(name)
        return None
    if report.failed:
        # An unexpected pass is a pass of the case, although pytest and unittest report a failure.
        if not re.match(r"\[XPASS\(strict\)\]|(Failed: )?Unexpected success", str(report.longrepr)):
            return "failed" if report.when == "call" else "error"
    elif hasattr(report, "context"):  # A subtest speaks for its case only by failing.
        return None
    elif report.skipped:
        return "xfailed" if hasattr(report, "wasxfail") else "skipped"
    elif report.when != "call":
        return None
    return "flaky" if name in _retried else "passed"


def pytest_keyboard_interrupt() -> None:
    _output["interrupted"] = True


@pytest.hookimpl(optionalhook=True)
def pytest_handlecrashitem() -> None:
    _output["interrupted"] = True


def pytest_sessionfinish(exitstatus: int) -> None:
    # 4 is a usage error, which pytest also gives for a target that does not load.
    _output["finished"] = int(exitstatus) in (0, 1, 5, 6) or (int(exitstatus) == 4 and bool(_output["unloaded"]))
    own_packages = set(PLAN["own"])
    for name, module in list(sys.modules.items()):
        with suppress(Exception):  # A lazy module may do anything when asked.
            origin = object.__getattribute__(module, "__dict__").get("__file__")
            if origin:
                _note_module(name, origin, own_packages)
    _save()


def _note_module(name: str, origin: str, own_packages: set[str]) -> None:
    """Note a module of the project's that was imported from outside the checkout, or that is an extension."""
    if os.path.isabs(origin) and not imports.inside(origin, PLAN["scratch"]):
        if name in own_packages or (origin.startswith(PLAN["work_tree"]) and imports.in_work_tree(origin)):
            _output["strays"][name] = origin
    elif origin.endswith(".so"):
        package = name.partition(".")[0]
        if "site-packages" not in origin or package in own_packages or package.lstrip("_") in own_packages:
            _output["extension"] = True


# Doctests run the evaluation's examples against a side's code, whose docstrings stay as they are.


def _replace_docstrings(root: str, docstrings: dict[str, dict[str, str]]) -> None:
    """Patch doctest to run these in place of a module's own. They are keyed by path from `root`, then dotted name."""
    import doctest

    find_own = doctest.DocTestFinder.find

    def find(finder: Any, module: Any, *arguments: Any, **options: Any) -> list[doctest.DocTest]:
        tests = {test.name: test for test in find_own(finder, module, *arguments, **options)}
        file = getattr(module, "__file__", None) or root
        for inner_name, docstring in docstrings.get(os.path.relpath(file, root), {}).items():
            name = module.__name__ + inner_name
            line = tests[name].lineno if name in tests else None
            tests[name] = doctest.DocTestParser().get_doctest(docstring, vars(module), name, file, line)
        return sorted(tests.values())

    doctest.DocTestFinder.find = find  # type: ignore[method-assign,assignment]


def _case_version(item: Any) -> str:
    """A hash of what a case checks: a doctest's examples, or else the whole file from which a plugin made it."""
    examples = getattr(getattr(item, "dtest", None), "examples", None)
    if isinstance(examples, list):
        checks = [(example.source, example.want) for example in examples]
        content = ascii(checks).encode()
    elif item.path.is_file():
        content = item.path.read_bytes()
    else:
        content = b""
    return hashlib.sha256(content).hexdigest()[:16]
