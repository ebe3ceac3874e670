import pytest

from tests.agents.chat import Chat, shows
from tests.repo import GOOD

RULE, PATTERN = "Money is never a float.", r"\bfloat\("
WRONG = f"{GOOD}price = float(text)\n"


@pytest.fixture
def forbid(repo):
    lesson = repo.memory.add(RULE, forbid=[PATTERN], paths=["shop/**"]).id
    repo.commit({"shop/old.py": "old = float(1)\n"})
    repo.branch("work")
    return lesson


def places(result):
    return [(each["path"], each["line"]) for each in result["findings"]]


def test_it_finds_committed_edited_and_new_lines_but_not_old_moved_or_foreign_ones(repo, forbid):
    assert repo.json("check")["findings"] == []
    repo.commit({"shop/calc.py": WRONG, "tools.py": "float(2)\n", "shop/old.py": "if 1:\n    old = float(1)\n"})
    repo.write({"shop/__init__.py": "\nfloat(3)\n", "shop/nëw file.py": "float(4)\r\n"})
    found = repo.json("check", code=1)
    assert places(found) == [("shop/__init__.py", 2), ("shop/calc.py", 7), ("shop/nëw file.py", 1)]
    assert {each["lesson"] for each in found["findings"]} == {forbid}
    assert f"shop/calc.py:7: price = float(text)\n    [{forbid[:8]}] {RULE}" in repo.cli("check", code=1).stdout
    assert len(repo.memory.check("HEAD").findings) == 2
    assert "nowhere" in repo.cli("check", "--base", "nowhere", code=1).stderr


def test_a_line_is_excused_only_with_a_reason(repo, forbid):
    lines = ["float(1)  # darwin-memo: allow a ratio", "# darwin-memo: allow for the chart", "float(2)", "float(3)"]
    repo.write({"shop/new.py": "\n".join([*lines, "float(4)  # darwin-memo: allow", ""])})
    found = repo.json("check", code=1)
    assert [line for _, line in places(found)] == [4, 5]
    assert [each["excuse"] for each in found["excused"]] == ["a ratio", "for the chart"]


def test_an_agents_forbid_only_reminds_until_a_person_has_seen_its_hits_and_approved(repo):
    repo.commit({"shop/old.py": "old = float(1)\n"})
    lesson = repo.memory.add(RULE, forbid=[PATTERN], origin="agent").id
    told = Chat(repo).write("shop/calc.py", WRONG)
    assert shows(told, lesson)
    assert "forbids" not in told
    assert "would forbid this, once approved" in repo.cli("check").stdout
    listed = repo.cli("review").stdout
    assert "1 line in 1 of the last" in listed
    assert "shop/old.py:1: old = float(1)" in listed
    repo.memory.approve(lesson)
    assert places(repo.json("check", code=1)) == [("shop/calc.py", 7)]
    assert repo.memory.review() == []
    repo.memory.add("Money is never a float or a complex.", forbid=["complex"], origin="agent", replaces=lesson)
    assert [(each.status, each.past.findings) for each in repo.memory.review()] == [("held", 0)]


def test_no_pattern_can_hang_it(repo):
    repo.memory.add("Catastrophic for a backtracking engine.", forbid=["^(a+)+$", "(.*a){20}b"])
    repo.write({"shop/new.py": f"{'a' * 200_000}!\n"})
    assert repo.memory.check().findings == []
