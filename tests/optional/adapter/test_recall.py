import pytest

from darwin_memo.base.errors import MemoError
from darwin_memo.optional.adapter.recall import ask, recall, verify_adapter
from darwin_memo.optional.adapter.saved import closest_entry, register
from tests.optional.adapter.tiny import CONTEXT, LATER, LESSONS, folder_of, store_of

pytestmark = pytest.mark.slow

RULE = "Never retry a payment that failed with a timeout, since the bank may have taken the money all the same."


def garble(repo):
    from safetensors.torch import load_file, save_file

    file = folder_of(repo) / "adapter_model.safetensors"
    save_file({name: weights.flip(0) for name, weights in load_file(file).items()}, file)


def test_each_lesson_is_generated_from_its_key(taught):
    assert [recall(store_of(taught), each[:6]).text for each in taught.lessons] == LESSONS


def test_a_lesson_that_is_untaught_edited_removed_or_unknown_gives_nothing(taught):
    memory, (edited, removed, *_) = taught.memory, taught.lessons
    added = memory.add(LATER[0]).id
    memory.edit(edited, LATER[1])
    memory.remove(removed)
    reasons = {added: "not in the adapter", edited: "was edited", removed: "is removed", "0" * 16: "No lesson has"}
    for lesson, reason in reasons.items():
        found = taught.json("adapter", "recall", lesson)
        assert found["text"] is None
        assert reason in found["reason"]
    assert taught.cli("adapter", "recall", removed).stdout == ""
    memory.restore(removed)
    assert recall(store_of(taught), removed).text == LESSONS[1]


def test_a_new_version_with_the_same_text_is_still_recalled(taught):
    version = taught.memory.edit(taught.lessons[0], paths=["shop/**"]).id
    assert recall(store_of(taught), version).text == LESSONS[0]


def test_garbled_weights_give_nothing_and_fail_verification(taught):
    garble(taught)
    found = recall(store_of(taught), taught.lessons[0])
    assert (found.text, "garbled" in found.reason) == (None, True)
    checked = verify_adapter(store_of(taught))
    assert (checked.recalled, checked.missed) == (0, taught.lessons)
    (answer,) = ask(store_of(taught), ["How do I round money?"])
    assert (answer.verified, answer.lesson) == (False, None)


def test_verify_says_how_far_the_adapter_lags(taught):
    assert not verify_adapter(store_of(taught)).store_changed
    added = taught.memory.add(LATER[0]).id
    edited = taught.memory.edit(taught.lessons[0], LATER[1]).id
    taught.memory.remove(taught.lessons[1])
    found = verify_adapter(store_of(taught))
    assert (found.recalled, found.total, found.store_changed) == (2, 2, True)
    assert (found.lag.added, found.lag.edited, found.lag.removed) == ([added], [edited], [taught.lessons[1]])


def test_an_answer_is_verified_only_while_its_lesson_stands(taught):
    questions = ["What about money Decimal Round?", "Can we retry failed payment?", "Should I Keep timestamps?"]
    question, answer = next(
        each for each in zip(questions, ask(store_of(taught), questions), strict=True) if each[1].verified
    )
    assert answer.text == LESSONS[taught.lessons.index(answer.lesson)]
    taught.memory.remove(answer.lesson)
    (later,) = ask(store_of(taught), [question])
    assert (later.verified, later.lesson, "removed" in later.reason) == (False, None, True)


@pytest.mark.parametrize(
    ("question", "words"), [(" ", "empty"), ("q z " * CONTEXT, "longer than")], ids=["empty", "long"]
)
def test_a_question_that_cannot_be_asked_is_refused(taught, question, words):
    with pytest.raises(MemoError, match=words):
        ask(store_of(taught), [question])


@pytest.mark.parametrize("name", ["manifest.json", "adapter_config.json", "adapter_model.safetensors"])
def test_a_damaged_adapter_is_named(taught, name):
    (folder_of(taught) / name).write_text("{")
    with pytest.raises(MemoError, match=str(folder_of(taught))):
        verify_adapter(store_of(taught))


def test_without_an_adapter_the_commands_say_how_to_make_one(untaught):
    for command in (["recall", untaught.lessons[0]], ["verify"], ["ask", "What", "now?"]):
        assert "adapter train --model" in untaught.cli("adapter", *command, code=1).stderr


def test_one_changed_word_resembles_its_lesson_and_is_not_accepted():
    entries = [register(str(n), str(n), text, 0) for n, text in enumerate([RULE, *LESSONS])]
    flipped = RULE.replace("Never", "Always")
    assert closest_entry(entries, flipped) == entries[0]
    assert (entries[0].accepts(RULE), entries[0].accepts(flipped)) == (True, False)
    assert [closest_entry(entries, text) for text in (*LATER, "")] == [None] * 3
