from markdown_it import MarkdownIt
from msgspec.structs import replace

from darwin_memo.github import job
from darwin_memo.tasks.settle import EnergyChange, Judgement

MARKUP = "a | b \\| `` <img src=x onerror=y> [link](https://example.invalid) **bold**\n# heading @team `"


def test_names_and_lessons_stay_text():
    lesson = EnergyChange(id="a" * 16, text=MARKUP, share=1, blame=0, change=0.4, energy=1.4, rest=180)
    cases = dict.fromkeys(("fixed", "broke", "flaky", "reproduced"), (MARKUP,) * 60)
    judgement = Judgement(
        result="evaluated", reason="", tickets=[], task=MARKUP, base="b", head="h", moved=False, fingerprint="f",
        lessons=[lesson], left_out={MARKUP: MARKUP}, **cases,
    )  # fmt: skip
    page = MarkdownIt("commonmark").enable("table").render(job.attempt_summary(judgement, 1, 1, True))
    assert not any(tag in page for tag in ("<img", "<a ", "<strong", "<h1"))
    assert page.count("<td") == 6
    assert "stop losing it: <code>aaaaaaaa</code>" in page
    assert page.count("and 10 more") == 4
    assert "60 new or edited tests would fail without this change. Existing tests: 60 fixed, 60 broke</h2>" in page


def test_blame_that_a_merge_would_waive_is_headed_so():
    lesson = EnergyChange(id="a" * 16, text="A lesson.", share=1, blame=1, change=-0.46, energy=0.53, rest=0)
    judgement = Judgement(
        result="evaluated", reason="", tickets=[], task="t", base="b", head="h", moved=False, fingerprint="f",
        lessons=[lesson], broke=["test_a.py::test_a"],
    )  # fmt: skip
    assert "| Provisional change |" in job.attempt_summary(judgement, 1, 1, True)
    judgement = replace(judgement, waivable=judgement.broke)
    assert "| Change if not merged |" in job.attempt_summary(judgement, 1, 1, True)
