import pytest

from darwin_memo.lessons.lookalikes import Wording, store_pairs, text_pairs
from darwin_memo.store.database import LESSON_VECTORS, vector_cache
from darwin_memo.store.folder import Store
from tests.lessons.test_consolidation import PAIRS

OLD = "Delete the temporary tables when the load job finishes."
NEW = "When the load job has finished, delete its temporary tables."
PARAPHRASES = (
    "Closing a modal must return focus to the element that opened it.",
    "When a modal is dismissed, whichever element launched it has to get focus back.",
)


def pairs(*texts, model="none"):
    return [
        pair[:3] for pair in text_pairs([Wording(each) if isinstance(each, str) else each for each in texts], model)
    ]


def test_review_lists_look_alikes_and_merges_none(repo):
    old, new = repo.memory.add(OLD), repo.memory.add(NEW)
    repo.memory.tick()
    before = repo.records()

    (pair,) = repo.json("review")["pairs"]
    assert (pair["older"], pair["newer"], pair["relation"]) == (old.id, new.id, "alike")
    shown = repo.cli("review").stdout
    assert OLD in shown and NEW in shown and f"resolve {old.id[:8]} {new.id[:8]}" in shown
    assert repo.records() == before
    assert {repo.memory.why(each.id).status for each in (old, new)} == {"active"}

    repo.memory.remove(old.id)
    assert repo.json("review")["pairs"] == []


def test_a_contradiction_is_offered_before_any_tick_and_until_both_are_confirmed(repo):
    both = [repo.memory.add(f"{word} gzip on the internal proxy.").id for word in ("Enable", "Disable")]
    assert [pair.relation for pair in store_pairs(Store(repo.memory.path))] == ["contradiction"]
    repo.memory.tick()
    assert len(store_pairs(Store(repo.memory.path))) == 1
    for lesson in both:
        repo.memory.confirm(lesson)
    assert store_pairs(Store(repo.memory.path)) == []


def test_add_names_the_active_lessons_that_look_like_the_new_one(repo):
    old = repo.memory.add(OLD)
    repo.memory.add(OLD.replace("Delete", "Drop"), origin="external")
    assert [each["id"] for each in repo.json("add", NEW)["look_alikes"]] == [old.id]
    assert repo.json("add", "Invoices are numbered without gaps.")["look_alikes"] == []


def test_copies_for_other_folders_do_not_crowd_out_a_look_alike(repo):
    old = repo.memory.add(OLD, paths=["etl/**"])
    for n in range(15):
        repo.memory.add(NEW, paths=[f"job{n}/**"])
    assert [each["id"] for each in repo.json("add", NEW, "--path", "etl/**")["look_alikes"]] == [old.id]


def test_lessons_for_different_folders_are_no_pair():
    assert pairs(Wording(OLD, paths=["etl/**"]), Wording(NEW, paths=["web/**"])) == []
    assert pairs(Wording(OLD, paths=["etl/**"]), Wording(NEW, paths=["etl/load.py"])) == [(0, 1, "alike")]


def test_opposite_rules_for_different_situations_only_look_alike():
    texts = Wording("Enable gzip on the proxy.", "In production"), Wording("Disable gzip on the proxy.", "Locally")
    assert pairs(*texts) == [(0, 1, "alike")]


def test_a_shared_lead_in_does_not_make_a_pair(model_folder):
    lead_in = "These rules apply when you write entries in the changelog, which is rendered as a page of the manual:\n"
    items = "- Name the pull request.", "- Use the present tense.", "- Always name the pull request."
    assert pairs(*(lead_in + item for item in items), model=model_folder) == [(0, 2, "alike")]


def test_five_lessons_that_say_the_same_make_four_pairs():
    assert [later for _, later, _ in pairs(*[OLD] * 5)] == [1, 2, 3, 4]


def test_meaning_finds_a_paraphrase_that_words_miss(model_folder):
    assert pairs(*PARAPHRASES) == []
    assert pairs(*PARAPHRASES, model=model_folder) == [(0, 1, "alike")]


def test_a_script_that_the_model_cannot_read_goes_by_words(model_folder):
    texts = "各関数に対して明確なコメントを書きます。", "各画面に対して例外処理を書きます。"
    assert pairs(*texts, model=model_folder) == []


@pytest.mark.parametrize(("label", "by_meaning", "by_words"), [("duplicate", 36, 32), ("contradiction", 36, 35)])
def test_most_labelled_pairs_are_offered(model_folder, label, by_meaning, by_words):
    labelled = [(pair["a"], pair["b"]) for pair in PAIRS if pair["label"] == label]
    assert sum(len(pairs(*each, model=model_folder)) for each in labelled) >= by_meaning
    assert sum(len(pairs(*each)) for each in labelled) >= by_words


@pytest.mark.usefixtures("meaning")
def test_vectors_are_kept_for_the_next_look_until_their_lesson_is_forgotten(repo):
    store, (lesson, _) = Store(repo.memory.path), [repo.memory.add(text, when="In CI") for text in PARAPHRASES]
    assert store_pairs(store, seconds=0) == []
    assert store_pairs(store) == store_pairs(store, seconds=0) != []

    repo.memory.forget(lesson.id)
    with vector_cache(store.root / LESSON_VECTORS) as cache:
        assert cache._db.execute("SELECT count(*) FROM vectors").fetchone()[0] == 0


def test_a_pair_that_a_person_kept_is_not_offered_again_but_a_third_lesson_is(repo):
    old, new = repo.memory.add(OLD).id, repo.memory.add(NEW).id
    repo.cli("resolve", old, new, "--keep", "both")
    assert repo.json("review")["pairs"] == []
    third = repo.memory.add("Remove the temporary tables when the load job finishes.").id
    assert [pair["newer"] for pair in repo.json("review")["pairs"]] == [third]


def test_a_refinement_that_a_person_kept_beside_its_lesson_is_not_proposed(repo):
    old, new = (repo.memory.add(text).id for text in ("Retry failed uploads.", "Retry failed uploads with backoff."))
    repo.cli("resolve", old, new, "--keep", "both")
    assert not repo.memory.tick().proposed


def test_an_approved_forbid_does_not_merge_into_one_that_only_reminds(repo):
    repo.memory.add("Don't log the token.", origin="agent", forbid=["log.*token"])
    approved = repo.memory.add("Never log the token.", forbid=["log.*token"])
    repo.memory.tick()
    assert repo.memory.why(approved.id).status == "active"
