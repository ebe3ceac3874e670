import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from darwin_memo.base import text
from tests.repo import QUERY
from tools.benchmark_limits import CASES, SLOW, write_input
from tools.limits_at_work import ANSWERS, BRIEFS, HISTORIES, OBLIGATIONS_AND_COMMITS
from tools.measuring import measure


def run(repo, case, command, code=0):
    feed = (repo.path / case.file).read_text() if case.fed else None
    return repo.cli(*command, code=code, feed=feed, DARWIN_MEMO_HOOK_SECONDS="60")


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.refused])
def test_what_is_large_within_the_limits_is_dealt_with(repo, name):
    """Beside a pattern on which a backtracking engine would never finish."""
    repo.cli(*SLOW)
    repo.commit()
    write_input(repo.path, case := CASES[name])
    done = run(repo, case, case.command)
    after_the_brief = done.stdout.rpartition("The brief is complete")[2]
    assert not done.stderr and "Rule." not in after_the_brief


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.refused])
def test_what_is_too_large_or_deep_is_refused_with_its_limit(repo, name):
    case, ticket = CASES[name], repo.memory.query(QUERY).ticket
    repo.commit({"README": "Work"})
    before = repo.records()
    write_input(repo.path, case)
    command = [ticket if word == "TICKET" else word for word in case.command]
    said = run(repo, case, command, code=int("record" not in name and not case.fed)).stderr
    (repo.path / case.file).unlink()
    assert "limit" in said
    assert len(said) < 500
    assert repo.records() == before


ODD_HISTORIES = {name: scenario for name, scenario in HISTORIES.items() if "odd" in name}
SCENARIOS = ANSWERS | ODD_HISTORIES | OBLIGATIONS_AND_COMMITS | {"5,000 tiny lessons": BRIEFS["5,000 tiny lessons"]}


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_an_odd_or_huge_history_answer_store_or_commit_is_dealt_with(tmp_path, name):
    faults = [measure(step, tmp_path).fault for step in SCENARIOS[name](tmp_path)]
    assert set(faults) == {""}


VALUES = st.recursive(
    st.text('[]{}"\\a', max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('[{"\\', max_size=2), inner, max_size=3),
)


def depth(value):
    inner = value.values() if isinstance(value, dict) else value
    return 0 if isinstance(value, str) else 1 + max(map(depth, inner), default=0)


@given(VALUES, st.integers(0, 4), st.integers(8, 20))
def test_nesting_is_measured_exactly_wherever_the_chunks_are_cut(value, limit, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_JSON_CHUNK_BYTES", chunk)
        patch.setattr(text, "NESTING_LIMIT", limit)
        try:
            text.check_json(json.dumps(value).encode())
            refused = False
        except ValueError:
            refused = True
    assert refused == (depth(value) > limit)
