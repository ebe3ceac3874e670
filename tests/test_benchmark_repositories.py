import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.repo import GOOD, ROOT, SHOP
from tools.benchmark_repositories import Target, breaking, disagreement, harmless, judge
from tools.runner import Failed, Runner, find_python


def target(file, function=""):
    return Target(Path(), Path(file), function)


def benchmark(*arguments, env=None):
    command = [sys.executable, "-m", "tools.benchmark_repositories", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


def runner_with(tmp_path, *steps, env=None):
    runner = Runner(tmp_path, [], 60)
    (tmp_path / "python").mkdir()
    python = {"uses": "actions/setup-python@v1", "with": {"python-version": "3.99"}}
    evaluate = {"run": "darwin-memo github evaluate", "env": {"SHARD": "${{ matrix.shard }}", "LAST": 1}}
    workflow = runner.checkout / ".github/workflows/darwin-memo-evaluate.yml"
    workflow.parent.mkdir(parents=True)
    workflow.write_text(yaml.safe_dump({"jobs": {"evaluate": {"env": env, "steps": [python, *steps, evaluate]}}}))
    return runner


def test_only_the_named_python_function_raises():
    names = {}
    exec(breaking(GOOD, target("calc.py", "add")), names)
    assert names["double"](2) == 4
    with pytest.raises(RuntimeError):
        names["add"](1, 2)


def test_a_comment_is_harmless_after_a_last_line_without_an_ending():
    names = {}
    exec(harmless("total = 1", target("calc.py")), names)
    assert names["total"] == 1


@pytest.mark.parametrize(
    ("file", "before", "after"),
    [
        ("a.c", "int f(int);\nint g() {\n  if (f(1)) {}\n}\nstatic int\nf(int a)\n{", "PyErr_SetString"),
        ("a.c", "static PyObject *f(PyObject *a) {", "PyErr_SetString"),
        ("a.ts", "if (f(1)) {}\nexport function f<T>(a: T): boolean {", "throw"),
        ("a.js", "const ff = () => {};\nconst f = async (a) => {", "throw"),
        ("a.js", "class A {\n  static f(a) {", "throw"),
    ],
)
def test_the_break_goes_into_the_definition(file, before, after):
    assert breaking(before + "\n}", target(file, "f")).startswith(f"{before} {after}")


@pytest.mark.parametrize(
    ("change", "answer", "verdict"),
    [
        ("harmless", {}, "right"),
        ("harmless", {"broke": ["a"]}, "wrong"),
        ("harmless", {"fixed": ["a"]}, "wrong"),
        ("breaking", {"broke": ["a"]}, "right"),
        ("breaking", {}, "wrong"),
        ("breaking", {"result": "abstained", "reason": "No pytest."}, "abstained"),
    ],
)
def test_a_verdict_is_held_against_the_change(change, answer, verdict):
    assert judge(change, {"result": "evaluated", "cases": 2, "fixed": [], "broke": []} | answer)[0] == verdict


@pytest.mark.parametrize(("broke", "words"), [(["a"], ""), ([], "lost 1 more"), (["a", "b"], "did not lose 1")])
def test_a_verdict_is_held_against_plain_pytest(broke, words):
    found = disagreement({"broke": broke, "flaky": ["c"]}, before={"a", "b", "c"}, after={"b"})
    assert words in found if words else not found


def test_commands_get_a_scratch_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", "/elsewhere")
    said = runner_with(tmp_path).run("sh", "-c", "cd && pwd && echo $XDG_CONFIG_HOME")
    assert said.split() == [str(tmp_path / "home")]


def test_steps_get_their_folder_and_variables_and_pass_theirs_on(tmp_path):
    script = 'echo "SEEN=$JOB $STEP ${PWD##*/}" >> "$GITHUB_ENV"; echo /more >> "$GITHUB_PATH"'
    step = {"run": script, "env": {"STEP": True}, "working-directory": ".github"}
    variables = runner_with(tmp_path, step, env={"JOB": "job"}).install()
    assert (variables["SEEN"], variables["LAST"]) == ("job true .github", "1")
    assert variables["PATH"].startswith(f"/more:{tmp_path}/python/bin:")
    assert not {"STEP", "SHARD"} & set(variables)


def test_what_differs_from_the_workflow_is_noted(tmp_path):
    script = "sudo touch made; echo no wheel >&2; exit 4"
    runner = runner_with(tmp_path, {"uses": "some/action@v1"}, {"run": script, "continue-on-error": True})
    runner.install()
    assert not (runner.checkout / "made").exists()
    for words in ("Python 3.99 was not found", "some/action was not run", "sudo and apt", "no wheel"):
        assert any(words in note for note in runner.notes)


def test_a_step_that_names_the_system_python_is_refused(tmp_path):
    with pytest.raises(Failed, match="own Python"):
        runner_with(tmp_path, {"run": "echo uv pip install --system six"}).install()


def test_a_python_is_found_under_a_folder(tmp_path):
    python = tmp_path / "3.99.1/bin/python3.99"
    python.parent.mkdir(parents=True)
    python.symlink_to(sys.executable)
    assert (find_python("3.99", [tmp_path]), find_python("3.98", [tmp_path])) == (str(python), None)


def test_a_function_that_is_not_there_is_refused_before_anything_runs(repo):
    done = benchmark(f"{repo.path}=shop/calc.py:halve")
    assert (done.returncode, done.stdout) == (2, "")
    assert "defines no function halve" in done.stderr


def test_a_repository_is_measured_from_init_to_its_verdicts(tmp_path, installer_environment):
    shop = tmp_path / "shop"
    for name, content in SHOP.items():
        (shop / name).parent.mkdir(parents=True, exist_ok=True)
        (shop / name).write_text(content)
    for step in (["init", "--quiet"], ["add", "--all"], ["commit", "--quiet", "--message", "Start"]):
        subprocess.run(["git", *step], cwd=shop, check=True)
    done = benchmark(f"{shop}=shop/calc.py:add", "--pairs", 1, env=installer_environment)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [line.split()[1:8] for line in done.stdout.splitlines() if line.startswith("shop")]
    assert rows == [["harmless", "right", "0", "2", "0", "/", "2"], ["breaking", "right", "1", "2", "1", "/", "2"]]
    assert "shop: a second attempt takes" in done.stdout
    assert "Right on both: 1 of 1." in done.stdout
    assert not (shop / ".darwin-memo").exists()
