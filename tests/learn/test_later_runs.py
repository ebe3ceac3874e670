from collections import Counter

import pytest

from darwin_memo.learn.evidence import Piece, draw_batch
from tests.learn.learning import (
    ROUNDING,
    WORDING,
    add_changes,
    agent,
    corrected,
    learn,
    lesson,
    prompt,
    proposal,
    why_dropped,
    work,
)
from tests.repo import Repo

REWORDED = "Money is only ever shortened by the project's own helper."


def clone(repo, name):
    repo.git("clone", "-q", ".", repo.path.parent / name)
    return Repo(repo.path.parent / name)


def test_what_was_rejected_does_not_return_in_other_words_or_on_another_clone(shop):
    shop.memory.reject(proposal(learn(shop, lesson(shop)))["id"])
    shop.cli("reject", "--learned")
    shop.commit()
    teammate = clone(shop, "teammate")
    learned = learn(teammate, lesson(shop, cites="in refund"), lesson(shop, REWORDED), lesson(shop, WORDING, "Start"))
    assert "rejected" in why_dropped(learned) and "same evidence" in why_dropped(learned, REWORDED)
    assert [proposed["text"] for proposed in learned["proposals"]] == [WORDING]
    assert ROUNDING in prompt(shop).partition("turned down")[2]


def test_what_is_held_active_or_in_a_rule_file_is_not_proposed_again(shop):
    rule = "Keep the tax tables sorted by country."
    shop.commit({"AGENTS.md": f"- {rule}\n"})
    shop.memory.add(WORDING)
    learn(shop, lesson(shop))
    similar = "Always round an amount with `round_cents` from `shop/money.py`."
    learned = learn(shop, *(lesson(shop, text, "in refund") for text in (similar, WORDING, rule)))
    assert "waits for review" in why_dropped(learned, similar) and "is active" in why_dropped(learned, WORDING)
    assert "AGENTS.md" in why_dropped(learned, rule) and learned["proposals"] == []
    assert all(text in prompt(shop) for text in (rule, WORDING, ROUNDING))


def test_a_team_reads_only_what_is_new_and_its_runs_merge(shop):
    teammate = clone(shop, "teammate")
    teammate.json("learn", "--agent", agent(shop, "[]"))
    teammate.commit()
    add_changes(shop, corrected("tax"), days_ago=1)
    shop.json("learn", "--agent", agent(shop, "[]"))
    shop.commit()
    shop.git("pull", "-q", "--no-rebase", "--no-edit", teammate.path, "main")
    assert shop.json("learn", "--agent", "exit 1")["agent"] is None
    add_changes(shop, corrected("coupon"), days_ago=0)
    shop.json("learn", "--agent", agent(shop, "[]"))
    assert [name in prompt(shop) for name in ("in coupon", "in tax", "in cart")] == [True, False, False]


def test_review_says_when_enough_has_gathered(shop):
    assert "darwin-memo learn" in shop.cli("review").stdout
    shop.cli("learn")
    shop.commit()
    add_changes(shop, [work(f"new{number}") for number in range(29)], days_ago=2)
    assert shop.json("review")["learn"] is None
    add_changes(shop, [work("last")], days_ago=0)
    assert shop.json("review")["learn"].startswith("30 changes were accepted since")
    shop.cli("learn")
    assert shop.json("review")["learn"] is None


def test_one_kind_of_correction_cannot_fill_the_batch():
    themes = ["run cog"] * 300 + ["shop"] * 50 + ["docs"] * 3
    pieces = [
        Piece(id=str(number), sort="correction", title="Fix", text="", theme=theme, paths=(f"{number}.py",))
        for number, theme in enumerate(themes)
    ]
    tip = "a" * 40
    assert Counter(piece.theme for piece in draw_batch(pieces, tip, 100, 0.25)) == {
        "run cog": 25,
        "shop": 50,
        "docs": 3,
    }
    assert Counter(piece.theme for piece in draw_batch(pieces, tip, 9, 0.5)) == {"run cog": 3, "shop": 3, "docs": 3}


def test_a_lesson_is_reworded_or_narrowed_only_on_approval(shop):
    old = shop.memory.add("Round every amount.", on_error=["off by a cent"], on_code=["price"])
    change = lesson(shop, replaces=old.id[:8], paths=["shop/money.py"], on_code=[])
    new = proposal(learn(shop, change))
    assert (new["instead_of"], new["on_error"], new["on_code"]) == ({old.id: old.text}, ["off by a cent"], [])
    assert [view.id for view in shop.memory.list()] == [old.id]
    assert "new version already" in why_dropped(learn(shop, change | {"text": REWORDED}), REWORDED)
    shop.memory.approve(new["id"])
    assert [(view.text, view.paths, view.energy) for view in shop.memory.list()] == [(ROUNDING, ("shop/money.py",), 1)]


def test_a_lesson_can_be_narrowed_in_its_own_words(shop):
    old = shop.memory.add(ROUNDING)
    assert "change nothing" in why_dropped(learn(shop, lesson(shop, replaces=old.id)))
    narrowed = proposal(learn(shop, lesson(shop, replaces=old.id, paths=["shop/**"])))
    shop.memory.reject(narrowed["id"])
    assert "rejected" in why_dropped(learn(shop, lesson(shop, replaces=old.id, paths=["shop/**"])))


def test_two_lessons_are_merged_on_approval(shop):
    ids = [shop.memory.add(text).id for text in ("Round every amount.", "Use the helper for cents.")]
    merged = proposal(learn(shop, lesson(shop, replaces=ids)))
    assert len(shop.memory.list()) == 2
    shop.memory.approve(merged["id"])
    assert [shop.memory.why(name).status for name in (*ids, merged["id"])] == ["superseded", "merged", "active"]


@pytest.mark.parametrize("decision", ["remove", "confirm"])
def test_a_removal_waits_in_review_for_a_decision_of_its_own(shop, decision):
    old = shop.memory.add("Round with the built-in function.")
    doubt = lesson(shop, "Two clean-ups replaced it.", remove=old.id[:8])
    assert [removal["id"] for removal in learn(shop, doubt)["removals"]] == [old.id]
    shop.cli("approve", "--learned")
    assert shop.memory.why(old.id).status == "active"
    assert "found it contradicted" in shop.cli("review").stdout
    shop.cli(decision, old.id)
    assert (learn(shop, doubt)["removals"], shop.json("review")["doubted"]) == ([], [])


@pytest.mark.parametrize("content", ["# Rules\n\n- Use round.\n- Be kind.\n", "- Be kind.\r\n- Use round."])
def test_a_wrong_rule_gets_a_patch_that_git_applies(shop, content):
    rules = shop.path / "AGENTS.md"
    rules.write_bytes(content.encode())
    shop.commit()
    change = lesson(shop, "People replace it.", file="AGENTS.md", old="Use round.", new="Use `round_cents`.")
    elsewhere = change | {"text": "Elsewhere.", "file": "shop/money.py", "old": "amount)"}
    learned = learn(shop, change, elsewhere, change | {"text": "Unsaid.", "old": "Be rude."})
    assert "not a rule file" in why_dropped(learned, "Elsewhere.") and "once" in why_dropped(learned, "Unsaid.")
    assert rules.read_bytes() == content.encode()
    shop.git("apply", learned["patch_file"])
    assert rules.read_bytes() == content.replace("Use round.", "Use `round_cents`.").encode()


def test_rejecting_one_lesson_does_not_ban_another_from_the_same_correction(shop):
    shop.cli("reject", proposal(learn(shop, lesson(shop)))["id"])
    assert proposal(learn(shop, lesson(shop, WORDING)), WORDING)
