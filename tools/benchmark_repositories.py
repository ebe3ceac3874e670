"""Measures verdicts on real repositories: `init` with no edit, its install step, a harmless and a breaking change.

Name each repository as PATH=FILE:FUNCTION, or list them one to a line in a file and pass @LIST. The harmless change
appends a comment to FILE. The breaking one makes FUNCTION raise; in Python, PATH=FILE means every function.

Each verdict is held against a plain run of the project's own pytest: the cases that broke must be those that pass
with the comment and not with the break. For JavaScript, check with the project's own test command that the break
fails a test: --mutate makes the change for you to do so.

The repositories' install commands and tests run on this machine. Exits 1 if a verdict is wrong or a command fails.
"""

import argparse
import ast
import json
import os
import re
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import yaml

from tools.runner import Failed, Runner

_C = (".c", ".cc", ".cpp", ".h")
_SCRIPT = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
_LESSON, _QUERY = "Run the tests before you commit a refactoring.", "run the tests before you commit a refactoring"
_GIT = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid", "-c", "commit.gpgsign=false")
_ROW = "{:<26} {:<9} {:<10} {:>5} {:>11} {:>12} {:>9} {:>10}  {}"


class Target(NamedTuple):
    repository: Path
    file: Path
    function: str


class Row(NamedTuple):
    change: str
    verdict: str
    broke: int | str = "-"
    could_break: int | str = "-"
    plain: str = "-"
    install: int | str = "-"
    evaluate: int | str = "-"
    reason: str = ""


def harmless(source: str, target: Target) -> str:
    return source + ("\n# A remark.\n" if target.file.suffix == ".py" else "\n/* A remark. */\n")


def breaking(source: str, target: Target) -> str:
    name = re.escape(target.function)
    if target.file.suffix == ".py":
        tree = ast.parse(source)
        functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
        chosen = [node for node in functions if target.function in ("", node.name)]
        for node in chosen:
            node.body.insert(ast.get_docstring(node) is not None, ast.parse("raise RuntimeError('broken')").body[0])
        changed, count = ast.unparse(tree) + "\n", len(chosen)
    elif target.file.suffix in _C:
        # abort() would end the run, which rightly abstains. An extension's function raises by returning null.
        statement = 'PyErr_SetString(PyExc_RuntimeError, "broken"); return 0;'
        opening = rf"^(?:\w[\w *]*[ *])?{name}\s*\([^;{{}}]*\)\s*\{{"
        changed, count = re.subn(opening, rf"\g<0> {statement}", source, flags=re.MULTILINE)
    else:
        declared = rf"(?:\b(?:function\*?|const|let|var)\s+|^\s*(?:(?:async|static|public|private) )*(?={name}[(<]))"
        opening = rf"{declared}{name}\b[^;{{}}]*\)(?::[^;{{}}=]+)?\s*(?:=>\s*)?\{{"
        changed, count = re.subn(opening, r'\g<0> throw new Error("broken");', source, count=1, flags=re.MULTILINE)
    if not count:
        raise ValueError(f"{target.file} defines no function {target.function}".strip())
    return changed


def parse_target(argument: str) -> Target:
    path, _, place = argument.rpartition("=")
    file, _, function = place.partition(":")
    target = Target(Path(path).resolve(), Path(file), function)
    if not path or not (target.file.suffix == ".py" or (function and target.file.suffix in _C + _SCRIPT)):
        raise argparse.ArgumentTypeError(f"{argument} is not PATH=FILE:FUNCTION with a Python, C or JavaScript file")
    if target.file.is_absolute() or ".." in target.file.parts:
        raise argparse.ArgumentTypeError(f"{file} must be a path inside the repository, from its top")
    try:
        breaking((target.repository / file).read_text(encoding="utf-8"), target)
    except (OSError, ValueError, SyntaxError) as error:
        raise argparse.ArgumentTypeError(f"{argument}: {error}") from None
    return target


def edit(checkout: Path, target: Target, change: str) -> None:
    file, mutate = checkout / target.file, {"harmless": harmless, "breaking": breaking}[change]
    file.write_text(mutate(file.read_text(encoding="utf-8"), target), encoding="utf-8")


def judge(change: str, answer: dict[str, Any]) -> tuple[str, str]:
    if answer["result"] == "abstained":
        return "abstained", answer["reason"]
    if answer["fixed"]:
        return "wrong", f"credited {answer['fixed'][0]}"
    if change == "harmless" and answer["broke"]:
        return "wrong", f"blamed for {answer['broke'][0]}"
    if change == "breaking" and not answer["broke"]:
        return "wrong", f"clean, on {answer['cases']} cases"
    return "right", ""


def disagreement(answer: dict[str, Any], before: set[str], after: set[str]) -> str:
    """How a verdict differs from the cases that plain pytest passes `before` and `after` the change, if it does."""
    broke, lost = set(answer["broke"]), before - after - set(answer["flaky"])
    if missed := sorted(lost - broke):
        return f"plain pytest lost {len(missed)} more, such as {missed[0]}"
    if extra := sorted(broke - lost):
        return f"plain pytest did not lose {len(extra)} of them, such as {extra[0]}"
    return ""


def plain_pytest(runner: Runner, variables: dict[str, str]) -> set[str]:
    """The cases that pass in the checkout. In a Django project, pytest gets the file names of Django's own runner."""
    evaluation = yaml.safe_load((runner.checkout / ".darwin-memo/config.yaml").read_bytes())["evaluation"]
    root, env = runner.checkout / evaluation["root"], variables | evaluation.get("env", {})
    command = [str(root / ".venv/bin/python"), "-m", "pytest", "-rA", "--tb=no", "--color=no", "--maxfail=0"]
    command += ["--continue-on-collection-errors", "--show-capture=no"]
    env = {"PYTHONHASHSEED": "0"} | {name: str(value) for name, value in env.items()}
    env["PATH"] = os.pathsep.join([str(root / ".venv/bin"), env["PATH"]])
    if "DJANGO_SETTINGS_MODULE" in env:
        command += ["-o", "python_files=test*.py *_test.py"]
    output = runner.run(*command, cwd=root, env=env, allow=[1, 4])
    output = output.replace(str(runner.checkout), "<checkout>")
    # pytest calls a unittest case passed even if one of its subtests or its teardown failed.
    partly_failed = re.findall(r"^(?:SUBFAIL.*?[])]|ERROR) (\S+::\S+)", output, re.MULTILINE)
    return set(re.findall(r"^(?:PASSED|XPASS) (\S*::.*?)(?: - [^]]*)? *$", output, re.MULTILINE)) - set(partly_failed)


def _commit(runner: Runner, message: str) -> None:
    runner.run(*_GIT, "add", "--all")
    runner.run(*_GIT, "commit", "--quiet", "--no-verify", "--message", message)


def _set_up(runner: Runner, command: str, target: Target) -> str:
    """Leaves the store on the default branch of a scratch origin, and returns that commit."""
    runner.run("git", "clone", "--quiet", "--bare", target.repository, "origin.git", cwd=runner.folder)
    runner.run("git", "clone", "--quiet", "origin.git", runner.checkout, cwd=runner.folder)
    runner.run(command, "init", "--profile", "github-junit" if target.file.suffix in _SCRIPT else "github-pytest")
    runner.run(command, "add", _LESSON)
    _commit(runner, "Set up darwin-memo")
    runner.run("git", "push", "--quiet", "origin", "HEAD")
    return runner.run("git", "rev-parse", "HEAD").strip()


def _seconds(action: Callable[[], object]) -> tuple[float, float]:
    """CPU time of the child processes, and wall time."""
    cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
    action()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, time.monotonic() - wall


def cost(runner: Runner, command: str, variables: dict[str, str], pairs: int) -> str:
    """A further attempt on the same base, in turn with plain pytest, whose compiled files are already there."""

    def plain() -> set[str]:
        return plain_pytest(runner, variables)

    def again() -> str:
        return runner.run(command, "task", "evaluate", "--no-settle", env=variables)

    times = [(_seconds(again), _seconds(plain)) for _ in range(pairs)]
    cpu, wall = (median(ours[kind] / (2 * theirs[kind]) for ours, theirs in times) for kind in (0, 1))
    one = median(theirs[0] for _, theirs in times)
    return (
        f"a second attempt takes {cpu:.2f} of two plain runs in CPU time, {wall:.2f} in wall time; one is {one:.1f} s"
    )


def _attempt(
    runner: Runner, command: str, target: Target, base: str, change: str, pairs: int, passing: dict[str, set[str]]
) -> Row:
    """`passing` gathers, for each change, the cases that plain pytest passes."""
    runner.run("git", "switch", "--quiet", "--discard-changes", "--create", f"benchmark-{change}", base)
    # A runner starts from a fresh checkout, without what the other change built.
    runner.run("git", "clean", "--quiet", "-dxff", "--exclude", "/.darwin-memo/local")
    # uv would take an editable install from its cache, and not build the extension that was just cleaned away.
    shutil.rmtree(runner.folder / "home/.cache/uv", ignore_errors=True)
    runner.run(command, "query", _QUERY, "--task", change)
    edit(runner.checkout, target, change)
    _commit(runner, f"Make a {change} change")
    started = time.monotonic()
    variables = runner.install()
    installed = time.monotonic()
    options = ("--json", "--no-settle", "--output", runner.folder / change)
    answer = json.loads(runner.run(command, "task", "evaluate", *options, env=variables, allow=[3]))
    seconds = round(installed - started), round(time.monotonic() - installed)
    verdict, reason = judge(change, answer)
    if target.file.suffix not in _SCRIPT:
        passing[change] = plain_pytest(runner, variables)
    if verdict == "abstained":
        return Row(change, verdict, "-", "-", "-", *seconds, reason)
    plain = "-"
    if "harmless" in passing:
        before, after = passing["harmless"], passing[change]
        plain = f"{len(before - after)} / {len(before)}"
        if difference := disagreement(answer, before, after):
            verdict, reason = "wrong", difference
    if pairs and change == "harmless" and target.file.suffix not in _SCRIPT:
        try:
            runner.notes.add(cost(runner, command, variables, pairs))
        except Failed as error:
            runner.notes.add(f"the cost was not measured, {error}")
    could_break = json.loads(Path(answer["report"]).read_bytes())["verdict"].get("could_break", "-")
    return Row(change, verdict, len(answer["broke"]), could_break, plain, *seconds, reason)


def measure(runner: Runner, command: str, target: Target, pairs: int) -> Iterator[Row]:
    try:
        base = _set_up(runner, command, target)
    except Failed as error:
        yield from (Row(change, "failed", reason=f"setting up: {error}") for change in ("harmless", "breaking"))
        return
    passing: dict[str, set[str]] = {}
    for change in ("harmless", "breaking"):
        try:
            yield _attempt(runner, command, target, base, change, pairs, passing)
        except Failed as error:
            yield Row(change, "failed", reason=str(error))


def report(options: argparse.Namespace, scratch: Path) -> Counter[str]:
    """Counts each repository by the worse of its two verdicts."""
    totals, worst_first = Counter[str](), ("wrong", "failed", "abstained", "right")
    headings = ("verdict", "broke", "could break", "plain pytest", "install s", "evaluate s", "reason")
    print(_ROW.format("repository", "change", *headings))
    for target in options.targets:
        name, verdicts = target.repository.name, []
        runner = Runner(Path(tempfile.mkdtemp(prefix=f"{name}-", dir=scratch)), options.pythons, options.timeout)
        for row in measure(runner, options.command, target, options.pairs):
            print(_ROW.format(name, *row[:-1], " ".join(row.reason.split())).rstrip(), flush=True)
            verdicts.append(row.verdict)
        for note in sorted(runner.notes):
            print(f"  {name}: {note}", flush=True)
        totals[min(verdicts, key=worst_first.index)] += 1
        if not options.keep:
            shutil.rmtree(runner.folder, ignore_errors=True)
    others = ", ".join(f"{totals[verdict]} {verdict}" for verdict in worst_first[:-1])
    print(f"Right on both: {totals['right']} of {totals.total()}. The rest: {others}.")
    return totals


def main() -> int:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, fromfile_prefix_chars="@", formatter_class=formatter)
    add = parser.add_argument
    add("targets", nargs="+", type=parse_target, metavar="PATH=FILE:FUNCTION")
    add("--command", default=str(Path(sys.executable).with_name("darwin-memo")), help="the darwin-memo to measure")
    add("--pythons", type=Path, action="append", default=[], metavar="DIR", help="holds */bin/python3.N; repeatable")
    add("--keep", type=Path, metavar="DIR", help="leave the clones, reports and logs here")
    add("--timeout", type=int, default=900, metavar="SECONDS", help="for each command")
    add("--pairs", type=int, default=0, metavar="N", help="also time a second attempt beside plain pytest, N times")
    add("--mutate", choices=("harmless", "breaking"), help="only make this change, in PATH itself")
    options = parser.parse_args()
    if options.mutate:
        for target in options.targets:
            edit(target.repository, target, options.mutate)
        return 0
    options.command = os.path.abspath(shutil.which(options.command) or parser.error(f"{options.command} is not found"))
    options.pythons = [folder.resolve() for folder in options.pythons]
    os.environ.setdefault("DARWIN_MEMO_MODEL", "none")
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        totals = report(options, (options.keep or Path(scratch)).resolve())
    return 1 if totals["wrong"] or totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
