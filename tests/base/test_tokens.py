import pytest

from darwin_memo.base.text import cut_to_tokens, estimate_tokens


def test_one_special_character_does_not_make_the_rest_dearer():
    plain = "word " * 400
    assert (estimate_tokens(plain), estimate_tokens(f"{plain}…"), estimate_tokens("語" * 100)) == (500, 501, 100)


@pytest.mark.parametrize("text", ["word " * 400, "語" * 100 + "word " * 400, "word " * 400 + "語" * 100])
def test_a_cut_text_fills_its_budget_and_no_more(text):
    assert estimate_tokens(cut_to_tokens(text, 50)) == 50
