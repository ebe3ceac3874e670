import re

import pytest

from tests.released.facts import HERE, Facts, breaks, holds


@pytest.mark.parametrize(
    ("released", "passes", "fails"),
    [
        ("id:text", "more:int id:text", "identity:text"),
        ("count:int", "count:int", "count:number"),
        ("energy:number", "energy:int", "energy:null|number"),
        ("when:null|text", "when:text", "when:null"),
        ("run:null", "run:text", ""),
        ("one-of=a|b", "one-of=a|b|c", "one-of=a|c"),
        ("needs=a", "needs=", "needs=a|b"),
        ("min=1", "min=-inf", "min=2"),
        ("max=9", "max=10", "max=8"),
        ("default=1", "default=1", "default=10"),
        ("flag", "flag repeatable", "value"),
    ],
)
def test_an_addition_passes_and_a_loss_does_not(released, passes, fails):
    assert (holds(released, passes.split()), holds(released, fails.split())) == (True, False)


def test_a_field_that_is_lost_deep_in_a_list_is_named():
    old, new = Facts(), Facts()
    old.result("list", {"lessons": [{"flags": [{"name": "stale"}]}]})
    new.result("list", {"lessons": [{"flags": [{"title": "stale"}], "more": 1}]})
    assert breaks(old.subjects, new.subjects) == [
        "list, .lessons[].flags[]: name:text no longer holds. Now: title:text"
    ]


def test_these_tests_import_nothing_that_may_move():
    source = "".join(path.read_text() for path in HERE.glob("*.py"))
    ours = set(re.findall(r"^\s*(?:from|import) ((?:darwin_memo|tests(?!\.released))\S*)", source, re.MULTILINE))
    assert ours == {"darwin_memo", "darwin_memo.cli.main", "tests.repo", "tests.stand_ins"}
