"""A lesson that quotes an identifier which the code no longer has."""

CODE = "def round_money(): ...\ndef settle(): ...\nTAX_RATE = 1\n"


def stale(repo):
    repo.memory.tick()
    return {each.text: flag.reason for each in repo.memory.list() for flag in each.flags if flag.kind == "stale"}


def test_a_name_that_went_is_flagged_until_it_is_back(repo):
    repo.commit({"shop/money.py": CODE})
    for text in ("Round with `round_money`.", "Call `settle()` last.", "Read `TAX_RATE`.", "Try `never_there`."):
        repo.memory.add(text)
    repo.commit({"shop/money.py": "", "settings.toml": "TAX_RATE = 1", "CHANGES.md": "Dropped round_money."})
    assert stale(repo) == {
        "Round with `round_money`.": "It may be stale: round_money is gone.",
        "Call `settle()` last.": "It may be stale: settle is gone.",
    }
    repo.commit({"shop/cents.py": CODE})
    assert stale(repo) == {}


def test_a_rule_is_older_than_its_import_and_a_lesson_may_know_that_a_name_is_gone(repo):
    rules = "- Round with `round_money`.\n- Keep the rates in shop/rates.py.\n"
    repo.commit({"shop/money.py": CODE, "shop/rates.py": "1", "AGENTS.md": rules}, date="2020-01-01")
    repo.commit({"shop/money.py": "", "shop/rates.py": None}, date="2020-01-02")
    repo.commit({"AGENTS.md": f"{rules}- Do not bring `TAX_RATE` back.\n"})
    repo.memory.add("We dropped `round_money`.")
    repo.memory.import_files()
    assert set(stale(repo)) == {"Round with `round_money`.", "Keep the rates in shop/rates.py."}
