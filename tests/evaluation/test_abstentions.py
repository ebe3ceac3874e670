"""A missing observation abstains; a report that does not add up is refused."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from darwin_memo import MemoError
from darwin_memo.ledger.hashing import digest
from tests.repo import ADD, BAD, GOOD, QUERY, TESTS, Repo, assert_abstains, make_venv


def in_add(statement):
    return {"shop/calc.py": GOOD.replace("return a + b", statement)}


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def hanging(pid_file):
    return in_add(f"import os; os.system('sleep 300 & echo $! > {pid_file}.new; mv {pid_file}.new {pid_file}; wait')")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (in_add("import os; os._exit(0)"), "ended early on head"),
        (in_add("import pytest; pytest.exit('bye', returncode=0)"), "ended early on head"),
        (in_add("import os; os.kill(os.getpid(), 9)"), "killed by signal 9"),
        ({"shop/calc.py": "import left_pad\n" + GOOD}, "needs the module left_pad"),
        (in_add("import left_pad.strings"), "needs the module left_pad"),
    ],
    ids=["os._exit", "pytest.exit", "killed", "missing module", "missing inside a call"],
)
def test_a_run_that_cannot_finish_abstains(project, change, words):
    repo = project()
    assert_abstains(repo, repo.task(change, may_abstain=True), words)


@pytest.mark.slow
def test_a_dependency_missing_on_base_earns_no_credit(project):
    repo = project({"shop/calc.py": "import left_pad\n" + GOOD, "requirements.txt": "left-pad==1\n"})
    assert_abstains(repo, repo.task({"shop/calc.py": GOOD}, may_abstain=True), "base side needs the module left_pad")


def test_a_missing_pytest_abstains_with_exit_3_and_the_ticket_can_settle_later(project, tmp_path):
    make_venv(tmp_path / "bare", modules=())
    repo = project()
    repo.memory.query(QUERY)
    repo.commit({"shop/calc.py": BAD})
    shown = repo.json("task", "evaluate", code=3, VIRTUAL_ENV=str(tmp_path / "bare"))
    assert (shown["result"], shown["broke"]) == ("abstained", [])
    assert "pytest is not installed" in shown["reason"]
    assert str(tmp_path).encode() not in b"".join(repo.records().values())
    assert repo.json("task", "evaluate")["broke"] == [ADD]


@pytest.mark.slow
def test_a_failing_setup_abstains(project):
    repo = project(evaluation={"setup": "echo no compiler; exit 7"})
    assert_abstains(repo, repo.task({"README.md": ""}, may_abstain=True), "exit code 7. The log says: no compiler")


def test_the_time_limit_ends_the_whole_process_group(project, tmp_path):
    repo = project({**hanging(tmp_path / "pid")}, evaluation={"timeout": 6})
    assert_abstains(repo, repo.task({"README.md": ""}, may_abstain=True), "timed out after 6 seconds")
    eventually(lambda: not alive(int((tmp_path / "pid").read_text())))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tests", "words"),
    [
        ("x = 1\n", "Nothing was collected"),
        (None, "Nothing was collected"),
        ("import pytest\npytestmark = pytest.mark.skip\n" + TESTS, "Every case was skipped"),
    ],
)
def test_an_evaluation_that_observes_nothing_abstains(project, tests, words):
    repo = project({"tests/test_calc.py": tests})
    assert_abstains(repo, repo.task({"README.md": ""}, may_abstain=True), words)


@pytest.mark.slow
def test_importing_the_project_from_the_work_tree_abstains(project, tmp_path):
    repo = project({"conftest.py": f"import sys\nsys.path.insert(0, {str(tmp_path / 'shop')!r})\nimport shop.calc\n"})
    assert_abstains(repo, repo.task({"shop/calc.py": BAD}, may_abstain=True), "imported from outside the checkout")


@pytest.mark.slow
def test_a_shallow_clone_fetches_what_it_needs_or_abstains(project, tmp_path):
    origin = project()
    origin.memory.query(QUERY)
    origin.commit({"shop/calc.py": BAD})
    origin.git("clone", "-q", "--depth=1", origin.path.as_uri(), tmp_path / "clone")
    clone = Repo(tmp_path / "clone")
    clone.lesson = origin.lesson
    clone.git("remote", "set-url", "origin", tmp_path / "nowhere")
    assert_abstains(clone, clone.memory.evaluate(), "shallow clone")
    clone.git("remote", "set-url", "origin", origin.path.as_uri())
    assert clone.memory.evaluate().broke == [ADD]


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_checkout_or_change_behind(project, tmp_path, stop):
    repo = project()
    repo.memory.query(QUERY)
    repo.commit(hanging(tmp_path / "pid"))
    repo.write({"shop/calc.py": "# unsaved work\n"})
    (tmp_path / "scratch").mkdir()

    def snapshot():
        return (repo.path / ".git/index").read_bytes(), repo.git("worktree", "list"), repo.git("diff"), repo.records()

    before = snapshot()
    process = subprocess.Popen(
        [sys.executable, "-m", "darwin_memo", "task", "evaluate"],
        cwd=repo.path,
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch")},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    eventually((tmp_path / "pid").exists)
    process.send_signal(stop)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    eventually(lambda: not alive(int((tmp_path / "pid").read_text())))
    assert snapshot() == before
    assert not list((tmp_path / "scratch").iterdir())


def test_uncommitted_work_is_refused(repo):
    repo.memory.query(QUERY)
    repo.write({"shop/calc.py": BAD})
    before = repo.records()
    assert "not committed yet" in repo.cli("task", "evaluate", code=1).stderr
    assert repo.records() == before


@pytest.mark.slow
def test_a_report_that_does_not_match_is_refused_and_a_true_one_settles_once(project, tmp_path):
    repo = project({"shop/calc.py": BAD})
    first_commit = repo.git("rev-parse", "HEAD~")
    path = Path(repo.task({"shop/calc.py": GOOD}, settle=False, output=tmp_path / "out").report)
    true = path.read_text()
    before = repo.records()

    def refused(words, edit, rehash=True):
        fields = json.loads(true)
        edit(fields)
        if rehash:
            fields["hash"] = digest({name: value for name, value in fields.items() if name != "hash"})
        path.write_text(json.dumps(fields))
        with pytest.raises(MemoError, match=words):
            repo.memory.settle(path)
        assert repo.records() == before

    refused("does not match its hash", lambda report: report["verdict"]["fixed"].append("more"), rehash=False)
    refused("non-finite", lambda report: report["verdict"].update(cases=float("nan")), rehash=False)
    refused("another repository", lambda report: report.update(repository="elsewhere"))
    refused("has the base", lambda report: report["binding"].update(commit=first_commit))
    refused("fingerprint", lambda report: report["binding"].update(fingerprint="0" * 64))
    refused("ticket record", lambda report: report["records"][0].update(id="f" * 16))
    refused("ticket record", lambda report: report["records"][0].update(served=[]))
    refused("head.json does not match", lambda report: report["results"].update({"head.json": "0"}))

    path.write_text(true)
    assert repo.json("settle", path.parent)["fixed"] == [ADD]
    after = repo.records()
    assert "already settled" in repo.cli("settle", path, code=1).stderr
    assert repo.records() == after
