import pytest

from darwin_memo.checks.backtest import FateInChange, stretches


@pytest.mark.parametrize("length", [0, 1, 40, 41, 499])
def test_a_record_of_any_length_is_drawn_whole_and_in_order_in_few_stretches(length):
    changes = [FateInChange("2026-06-01", f"#{number}", "kept" if number else "caught") for number in range(length)]
    course = stretches(changes)
    assert len(course) <= 40
    assert sum(stretch.kept + stretch.caught for stretch in course) == length
    if length:
        assert (course[0].first, course[0].caught, course[-1].last) == ("#0", 1, f"#{length - 1}")
