"""The value of a secret environment variable is in nothing that is stored or published."""

import pytest

from darwin_memo.evaluation.masking import mask_pieces, mask_variables
from darwin_memo.github import job
from tests.repo import BAD, GOOD, QUERY

KEY, OTHER = "9f8e7d6c5b4a39281706f5e4d3c2b1a0", "zwölf-Boxkämpfer"
KEYED = """
    import os, pytest
    from shop.calc import add
    @pytest.mark.parametrize("key", [os.environ["PAYMENT_API_KEY"], os.environ["DB_PASSWORD"]])
    def test_key(key):
        assert add(1, 2) == 3 or key == "other" * 9
"""
CASES = [f"tests/test_calc.py::test_key[[masked: {name}]]" for name in ("DB_PASSWORD", "PAYMENT_API_KEY")]


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    monkeypatch.setenv("PAYMENT_API_KEY", KEY)
    monkeypatch.setenv("DB_PASSWORD", OTHER)


def assert_no_secret_is_kept(repo, *said):
    kept = [*repo.store.rglob("*"), *(repo.path / ".git/darwin-memo").rglob("*")]
    everything = "\n".join([*said, *(path.read_text(errors="replace") for path in kept if path.is_file())])
    assert [piece for piece in (KEY[:10], KEY[-10:], "Boxk") if piece in everything] == []


def test_such_cases_count_once_each_across_attempts_though_the_secret_changes(project, monkeypatch):
    repo = project({"tests/test_calc.py": KEYED})
    first = repo.task({"shop/calc.py": BAD}, settle=False)
    monkeypatch.setenv("PAYMENT_API_KEY", KEY[::-1])
    repo.commit({"README.md": ""})
    result = repo.memory.evaluate()
    assert (first.broke, result.broke, result.left_out) == (CASES, CASES, {})
    assert_no_secret_is_kept(repo, job.attempt_summary(first, 1, 1, pull_request=True))


def test_an_abstention_keeps_none(project):
    repo = project(
        {
            "tests/test_calc.py": "import os\ndef test_it(request):\n    request.getfixturevalue(os.environ['PAYMENT_API_KEY'])\n"
        }
    )
    result = repo.task({"shop/calc.py": GOOD + "\n"}, may_abstain=True)
    assert (result.result, "[masked: PAYMENT_API_KEY]" in result.reason) == ("abstained", True)
    assert_no_secret_is_kept(repo, result.reason)


def test_junit_reports_from_another_ci_leave_none(project, tmp_path):
    repo = project()
    ticket = repo.memory.query(QUERY).ticket
    repo.commit({"shop/calc.py": BAD})
    for side, failure in (("base", ""), ("head", "<failure/>")):
        (tmp_path / side).write_text(
            f'<testsuite><testcase classname="a" name="pays {KEY}">{failure}</testcase></testsuite>'
        )
    result = repo.json(
        "settle-ci", "--ticket", ticket, "--base-xml", tmp_path / "base", "--head-xml", tmp_path / "head"
    )
    assert result["broke"] == ["a::pays [masked: PAYMENT_API_KEY]"]
    assert_no_secret_is_kept(repo)


def test_a_value_that_a_log_cuts_short_is_masked():
    assert mask_pieces(f"'{KEY[:12]}...{KEY[-13:]}'") == "'[masked: PAYMENT_API_KEY]...[masked: PAYMENT_API_KEY]'"


def test_a_password_that_is_a_word_leaves_names_alone(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    monkeypatch.setenv("TOKEN_FILE", "test_login")
    masked = mask_variables("tests/postgres/test_postgres.py::test_login[postgres]")
    assert masked == mask_variables(masked) == "tests/postgres/test_postgres.py::test_login[[masked: DB_PASSWORD]]"
