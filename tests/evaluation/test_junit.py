import io
import zipfile

import pytest

from darwin_memo import MemoError, Memory
from darwin_memo.base.errors import Abstain
from darwin_memo.evaluation.junit import MAX_JUNIT_BYTES, read_sides
from darwin_memo.evaluation.report import read_archive
from tests.repo import BAD, GOOD, QUERY, SHOP, Repo


def report(*cases):
    body = "".join(f'<testcase classname="c" name="{name}">{child}</testcase>' for name, child in cases)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites><testsuite name="s">{body}</testsuite></testsuites>'


def read(tmp_path, content):
    (tmp_path / "r.xml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_sides([tmp_path / "r.xml"])[0].cases


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_dialect_reads_and_the_worst_of_repeated_ids_wins(tmp_path, encoding):
    cases = [
        ("pássed", "<system-out>\x1b[32mok&#27;</system-out>"),
        ("retried", ""),
        ("retried", "<failure/>"),
        ("retried", ""),
        ("teardown", "<failure/><error/>"),
        ("expected", '<skipped type="pytest.xfail"/>'),
        ("skipped", "<skipped/>"),
        ("surefire", "<flakyFailure/>"),
    ]
    assert read(tmp_path, report(*cases).encode(encoding)) == {
        "c::pássed": "passed",
        "c::retried": "failed",
        "c::teardown": "error",
        "c::expected": "xfailed",
        "c::skipped": "skipped",
        "c::surefire": "flaky",
    }


@pytest.mark.parametrize(
    ("content", "error", "words"),
    [
        ("", Abstain, "is empty"),
        (report(), Abstain, "holds no test case"),
        (report(("a", ""))[:-9], Abstain, "truncated"),
        ("<testsuite><testcase/></testsuite>", Abstain, "ended early"),
        ("<html/>", MemoError, "not a JUnit report"),
        ('<!DOCTYPE x [<!ENTITY a "b">]><testsuite/>', MemoError, "entities"),
        ("<testsuite>" * 200, MemoError, "nested deeper"),
        (None, MemoError, "larger than the limit"),
    ],
    ids=range(8),
)
def test_a_bad_report_is_named(tmp_path, content, error, words):
    with pytest.raises(error, match=f"r.xml.*{words}"):
        read(tmp_path, b" " * (MAX_JUNIT_BYTES + 1) if content is None else content)


@pytest.mark.slow
def test_any_command_that_writes_junit_runs_the_same_loop(tmp_path):
    repo = Repo.bare_project(tmp_path / "shop", SHOP | {"shop/calc.py": BAD})
    Memory.init(repo.path, profile="github-junit", install_from="./memo.whl")
    repo.lesson = repo.memory.add(QUERY).id
    repo.commit()
    result = repo.task({"shop/calc.py": GOOD.replace("2 * a", "a"), "tests/test_calc.py": "def test_new(): pass\n"})
    assert (result.fixed, result.broke) == (["tests.test_calc::test_add"], ["tests.test_calc::test_double"])


def test_settle_ci_abstains_on_a_cut_report_and_then_settles_once(repo, tmp_path):
    ticket = repo.memory.query(QUERY).ticket
    repo.commit({"shop/new.py": ""})
    base, head = tmp_path / "base.xml", tmp_path / "head.xml"
    base.write_text(report(("a", "<failure/>"), ("b", "")))
    head.write_text("<testsuite>")
    command = ("settle-ci", "--ticket", ticket[:8], "--base-xml", base, "--head-xml", head)
    assert "head.xml is truncated" in repo.json(*command, code=3)["reason"]
    head.write_text(report(("a", ""), ("b", "")))
    assert repo.json(*command)["fixed"] == ["c::a"]
    assert "already settled" in repo.cli(*command, code=1).stderr
    assert repo.energy() == pytest.approx(1.457, abs=1e-3)


def test_settle_ci_abstains_when_no_case_passes(repo, tmp_path):
    ticket = repo.memory.query(QUERY).ticket
    repo.commit({"shop/new.py": ""})
    (tmp_path / "r.xml").write_text(report(("a", "<error/>"), ("b", "<skipped/>")))
    result = repo.memory.settle_ci(ticket, tmp_path / "r.xml", tmp_path / "r.xml")
    assert (result.result, result.reason[:14]) == ("abstained", "No case passes")


def test_an_archive_is_bounded_and_never_unpacked(repo, tmp_path, monkeypatch):
    def packed(members):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return content

    repo.task({"shop/new.py": ""}, settle=False, output=tmp_path / "out")
    honest = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    monkeypatch.chdir(tmp_path / "out")
    assert len(read_archive(packed(honest | {"../escaped": "x"}), "zip")) == 1
    assert not (tmp_path / "escaped").exists()
    for members, words in [
        ({"report.json": b" " * (33 << 20)}, "larger than the limit"),
        (dict.fromkeys(map(str, range(2001)), ""), "more than the limit"),
        (honest | {"head.json": "[]"}, "does not match its hash"),
        ({"other": ""}, "no report.json"),
    ]:
        with pytest.raises(MemoError, match=words):
            read_archive(packed(members), "zip")
