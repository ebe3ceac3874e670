"""The base side runs once for a task's attempts, and a reused result decides nothing by itself."""

import pytest

from tests.repo import ADD, BAD, GOOD, QUERY, TESTS, make_venv


@pytest.fixture
def watched(project, tmp_path):
    """A shop whose cases note each run on base, and whose `test_add` needs a file, as it might a server."""
    log, server = tmp_path / "runs", tmp_path / "server"
    server.touch()
    conftest = f"""
        import os, pytest
        @pytest.fixture(autouse=True)
        def watch(request):
            if not os.path.exists("HEAD.txt"):
                print(request.node.name, file=open({str(log)!r}, "a"))
            assert request.node.name != "test_add" or os.path.exists({str(server)!r})
    """
    repo = project({"tests/conftest.py": conftest})
    repo.memory.query(QUERY)

    def attempt(files=None, **options):
        log.write_text("")
        repo.commit({"HEAD.txt": "", **(files or {})})
        return repo.memory.evaluate(settle=False, **options), log.read_text().split()

    repo.attempt, repo.server = attempt, server
    return repo


def test_a_second_attempt_runs_nothing_on_base(watched):
    assert watched.attempt()[1] == ["test_add", "test_double"]
    result, on_base = watched.attempt({"README.md": ""})
    assert (result.could_break, result.broke, on_base) == (2, [], [])


@pytest.mark.slow
def test_a_case_is_rerun_on_base_before_it_counts(watched):
    watched.attempt()
    result, on_base = watched.attempt({"shop/calc.py": BAD})
    assert (result.broke, set(on_base)) == ([ADD], {"test_add"})


@pytest.mark.slow
@pytest.mark.parametrize(("code", "broke"), [(GOOD, []), (BAD, [ADD])], ids=["earns nothing", "hides nothing"])
def test_a_failure_of_base_that_has_since_gone_away(watched, code, broke):
    watched.server.unlink()
    watched.attempt()
    watched.server.touch()
    result, _ = watched.attempt({"shop/calc.py": code})
    assert (result.fixed, result.flaky, result.broke, result.could_break) == ([], [], broke, 2)


@pytest.mark.slow
def test_a_pass_of_base_that_no_longer_holds_blames_nobody(watched):
    watched.attempt()
    watched.server.unlink()
    result, _ = watched.attempt({"README.md": ""})
    assert (result.broke, result.flaky, list(result.left_out)) == ([], [], [ADD])


@pytest.mark.slow
def test_another_environment_evaluation_or_a_damaged_file_runs_base_again(watched, tmp_path):
    site = make_venv(tmp_path / "other")
    python = str(tmp_path / "other/bin/python")
    watched.attempt(python=python)
    (site / "six-1.dist-info").mkdir()
    (site / "six-1.dist-info/METADATA").write_text("Name: six\nVersion: 1\n")
    assert watched.attempt(python=python)[1]
    assert not watched.attempt(python=python)[1]
    for kept in (watched.path / ".git/darwin-memo/results").iterdir():
        kept.write_text("{")
    assert watched.attempt(python=python)[1]
    watched.branch("acceptance", "HEAD~4")
    watched.commit({"tests/test_calc.py": TESTS + "\n"})
    watched.switch("main")
    watched.memory.bind(tests="acceptance")
    assert watched.attempt(python=python)[1]


@pytest.mark.slow
def test_a_secret_in_a_cases_name_is_not_kept_and_only_its_file_runs_again(watched):
    login = "import pytest\nfrom shop.calc import add\n@pytest.mark.parametrize('given', ['password=hunter22'])\n"
    watched.commit({"tests/test_login.py": login + "def test_login(given): assert add(1, 2) == 3\n"})
    watched.memory.bind(base="HEAD")
    watched.attempt()
    (kept,) = (watched.path / ".git/darwin-memo/results").iterdir()
    assert "hunter22" not in kept.read_text()
    result, on_base = watched.attempt({"README.md": ""})
    assert (result.could_break, on_base) == (3, ["test_login[password=hunter22]"])
    assert len(watched.attempt({"shop/calc.py": BAD})[0].broke) == 2
