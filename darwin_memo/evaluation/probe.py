"""A pytest launcher and plugin that reports true node ids.

It is copied beside each checkout and run by the project's interpreter, so it may use only the standard
library of Python 3.8 and the hooks of pytest 7.
"""

from __future__ import annotations

import glob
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
    from darwin_memo.evaluation import examples, imports
else:
    import darwin_memo_examples as examples
    import darwin_memo_imports as imports

PLAN = imports.PLAN
_WORST_FIRST = ("error", "failed", "flaky", "xfailed", "skipped", "passed")
# Signs of a plugin that is not installed or set up.
_WANTS = {
    r"fixture '(\w+)' not found": r"a plugin for the fixture \1",
    r"async def functions? (are not natively supported|and no async plugin)": "a plugin for async tests",
    r"AppRegistryNotReady|settings are not configured|no Django settings": (
        "Django's set-up (pytest-django, and DJANGO_SETTINGS_MODULE under evaluation.env)"
    ),
}
_TESTS = set(PLAN["files"])
_FILES = set(_TESTS)
_FOLDERS: set[str] = set()
_retried: set[str] = set()
seen: dict[str, Any] = {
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
        json.dump(seen, file)


def _launch() -> int:
    try:
        import pytest  # Before the project's folders are on the path, so that nothing there can stand in for it.
    except ImportError:
        seen["no_pytest"] = True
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
    """If the project's own code kept pytest from starting, none of its cases load."""
    own = [name for name in re.findall(r'File "([^"]+)"', report) if "site-packages" not in name]
    lost = re.findall(r"No module named '(\w+)", report)
    if any(imports.inside(name, PLAN["top"]) for name in own) or set(lost) & set(PLAN["own"]):
        member = "" if PLAN["member"] == "." else PLAN["member"]
        seen["unloaded"][member] = "error"
        _note_failure(member, report)
        _save()


def _note_failure(name: str, report: str) -> None:
    errors = re.findall(r"^(?:E +)?([\w.]*(?:Error|Exception|Configured)\b.*)", report, re.MULTILINE)
    seen["complaints"] += [line[:300] for line in errors[-1:]]
    lost = re.findall(r"^(?:E +)?(?:\w*Error|Skipped|\().*No module named '([\w.]+)'", report, re.MULTILINE)
    if lost:
        seen["missing"][name] = lost[-1]
    for sign, wanted in _WANTS.items():
        found = re.search(sign, report)
        if found:
            seen["missing"].setdefault(name, found.expand(wanted))


if __name__ == "__main__":
    sys.exit(_launch())

import pytest  # noqa: E402


def _from_root(path: str) -> str:
    """pytest counts from the folder in which it was started."""
    return os.path.normpath(os.path.join(PLAN["start"], path))


def _name(nodeid: str) -> str:
    path, separator, rest = nodeid.partition("::")
    name = (_from_root(path) + separator + rest).replace(PLAN["top"], "<checkout>")
    return "" if name == "." else name.encode(errors="backslashreplace").decode()


def _wanted(path: str) -> bool:
    """Whether a file is part of the evaluation. A submodule is listed as one path."""
    return path in _FILES or any(path[: match.start()] in _FILES for match in re.finditer("/", path))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests() -> Generator[None, Any, None]:
    outcome = yield
    if outcome.excinfo:
        error = outcome.excinfo[1]
        report = "".join(traceback.format_exception(*outcome.excinfo))
        if type(error).__name__ == "ConftestImportFailure":
            folder = _name(os.path.relpath(os.path.dirname(str(error.path)), os.path.join(PLAN["root"], PLAN["start"])))
            seen["unloaded"][folder] = "error"
            _note_failure(folder, report)
            _save()
        else:
            _note_failed_start(report)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: Any) -> None:
    for option in ("stepwise", "stepwise_skip", "stepwise_reset", "lf", "usepdb", "looponfail"):
        setattr(config.option, option, False)
    config.option.maxfail = 0


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: Any) -> None:
    if PLAN["others"] and _collects_more(session.config):
        _FILES.update(PLAN["others"])
        _search_like_a_plain_run(session.config)
        examples.use(PLAN["root"], PLAN["docstrings"])
    _FOLDERS.update(name[: match.start()] for name in _FILES for match in re.finditer("/", name))


def _collects_more(config: Any) -> bool:
    """Whether pytest finds cases outside the test files: doctests, or those of a plugin."""
    collectors = {hook.plugin_name for hook in config.pluginmanager.hook.pytest_collect_file.get_hookimpls()}
    by_plugin = bool(collectors - {"python", "doctest"})
    return by_plugin or bool(PLAN["collects_more"] or config.getoption("doctestmodules", False))


def _search_like_a_plain_run(config: Any) -> None:
    """Adds the places that pytest searches when it is given none, in their order, on which cases may depend."""
    if len(config.args) > len(PLAN["targets"]):  # The settings have named their own.
        return
    targets = [os.path.normpath(os.path.join(PLAN["root"], target)) for target in PLAN["targets"]]
    for target in targets:
        if os.path.isfile(target) and target.endswith(".py"):  # It holds tests whatever its name.
            config.addinivalue_line("python_files", os.path.basename(target))
    plain = []
    for pattern in PLAN["testpaths"]:
        plain += sorted(glob.glob(os.path.join(glob.escape(PLAN["root"]), pattern), recursive=True))
    plain = plain or [os.path.join(PLAN["root"], PLAN["start"])]
    places = list(dict.fromkeys([*map(os.path.normpath, plain), *targets]))
    nested = {place for place in places for other in places if place != other and imports.inside(place, other)}
    config.args[:] = [place for place in places if place not in nested]


@pytest.hookimpl(tryfirst=True)
def pytest_ignore_collect(collection_path: Any) -> bool | None:
    path = os.path.relpath(str(collection_path), PLAN["root"])
    if any(imports.inside(target, path) for target in PLAN["targets"]):
        return False
    return None if path == "." or path in _FOLDERS or _wanted(path) or path.endswith("__init__.py") else True


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[Any]) -> Generator[None, Any, None]:
    yield
    shard, shards = PLAN["shard"]
    select = None if PLAN["select"] is None else set(PLAN["select"])

    def runs(name: str) -> bool:
        in_shard = zlib.crc32(name.partition("::")[0].encode()) % shards == shard
        return in_shard and (select is None or name in select)

    others = _FILES - _TESTS
    if others:  # A plugin can give a whole folder a case.
        others |= {".", *_FOLDERS}
    wanted = []
    for item in items:
        path = _from_root(item.nodeid.partition("::")[0])
        if path in others:
            seen["versions"][_name(item.nodeid)] = examples.version(item)
        if path in others or _wanted(path):
            wanted.append(item)
    items[:] = wanted
    seen["collected"] = [_name(item.nodeid) for item in items]
    items[:] = [item for item in items if runs(_name(item.nodeid))]
    seen["selected"] = [_name(item.nodeid) for item in items]


def pytest_collectreport(report: Any) -> None:
    if not report.passed:
        seen["unloaded"][_name(report.nodeid)] = "error" if report.failed else "skipped"
        _note_failure(_name(report.nodeid), str(report.longrepr))


def pytest_runtest_logreport(report: Any) -> None:
    name = _name(report.nodeid)
    if getattr(report, "node", None) and "@" in name and name.rfind("@") > name.rfind("]"):
        name = name.rpartition("@")[0]  # xdist's loadgroup suffix, which collection does not carry.
    outcome = _outcome(report, name)
    if outcome:
        seen["cases"][name] = min(outcome, seen["cases"].get(name, outcome), key=_WORST_FIRST.index)
        if outcome != "passed":
            crash = getattr(report.longrepr, "reprcrash", None)
            _note_failure(name, crash.message if crash else str(report.longrepr))


def _outcome(report: Any, name: str) -> str | None:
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
    seen["interrupted"] = True


@pytest.hookimpl(optionalhook=True)
def pytest_handlecrashitem() -> None:
    seen["interrupted"] = True


def pytest_sessionfinish(exitstatus: int) -> None:
    seen["finished"] = int(exitstatus) in (0, 1, 5, 6) or (int(exitstatus) == 4 and bool(seen["unloaded"]))
    own = set(PLAN["own"])
    for name, module in list(sys.modules.items()):
        with suppress(Exception):  # A lazy module may do anything when asked.
            origin = object.__getattribute__(module, "__dict__").get("__file__")
            outside = origin and os.path.isabs(origin) and not imports.inside(origin, PLAN["scratch"])
            if outside and (name in own or (origin.startswith(PLAN["work_tree"]) and imports.in_work_tree(origin))):
                seen["strays"][name] = origin
            if origin and not outside and origin.endswith(".so"):
                package = name.partition(".")[0]
                seen["extension"] |= "site-packages" not in origin or bool({package, package.lstrip("_")} & own)
    _save()
