import json
import shutil
import signal
import subprocess
import sys

import pytest

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger import hashing
from darwin_memo.optional.adapter.recall import recall, verify_adapter
from darwin_memo.optional.adapter.saved import only_trainer
from darwin_memo.optional.adapter.train import DEFAULT_MAX_EPOCHS
from tests.optional.adapter.tiny import CONTEXT, LATER, LESSONS, RATE, build_model, files_of, folder_of, store_of, teach

pytestmark = pytest.mark.slow


class Stop(Exception):
    pass


def stop_at(epoch):
    def progress(line):
        if line.startswith(f"Epoch {epoch} "):
            raise Stop

    return progress


def add_a_layer(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))


def test_it_learns_the_active_lessons_alone_and_stops_once_it_has(untaught, tiny):
    untaught.memory.remove(untaught.lessons[0])
    untaught.memory.add(LATER[0], origin="external")
    untaught.commit()
    said = []
    done = teach(untaught, said.append, model=tiny)
    assert (done.result, done.recalled, done.total, done.cycle) == ("trained", 3, 3, 1)
    assert 0 < done.epochs < DEFAULT_MAX_EPOCHS
    assert sum(line.startswith("Epoch ") for line in said) == done.epochs
    manifest = json.loads(files_of(untaught)["manifest.json"])
    assert [each["lesson"] for each in manifest["lessons"]] == untaught.lessons[1:]
    assert manifest["base"]["name"] == tiny
    with store_of(untaught).transaction() as tx:
        assert manifest["store_hash"] == hashing.root(tx.leaves())
    assert untaught.git("status", "--porcelain") == ""
    untaught.git("clean", "-xdf")
    assert set(files_of(untaught)) == {"adapter_config.json", "adapter_model.safetensors", "manifest.json", "README.md"}
    assert len({path.stat().st_mode for path in folder_of(untaught).glob("adapter_*")}) == 1


def test_a_cycle_learns_new_and_edited_lessons_and_keeps_the_old(taught):
    edited = taught.memory.edit(taught.lessons[0], LATER[0]).id
    added = taught.memory.add(LATER[1]).id
    done = teach(taught)
    assert (done.result, done.recalled, done.total, done.cycle) == ("trained", 5, 5, 2)
    assert [recall(store_of(taught), each).text for each in (edited, added, taught.lessons[1])] == [*LATER, LESSONS[1]]
    keys = {each["lesson"]: each["key"] for each in json.loads(files_of(taught)["manifest.json"])["lessons"]}
    assert keys[edited] == taught.lessons[0][:8]


def test_with_nothing_new_the_adapter_is_left_as_it_is(taught):
    before, done = files_of(taught), teach(taught)
    assert (done.result, done.epochs, done.recalled, done.cycle) == ("unchanged", 0, 4, 1)
    assert files_of(taught) == before


def test_a_removal_alone_needs_no_training_and_brings_the_registry_level(taught):
    taught.memory.remove(taught.lessons[0])
    done = teach(taught)
    assert (done.result, done.epochs, done.recalled, done.total) == ("trained", 0, 3, 3)
    assert verify_adapter(store_of(taught)).lag.removed == []


def test_a_cycle_that_loses_lessons_is_rolled_back_unless_forced(taught):
    before = files_of(taught)
    taught.memory.add(LATER[0])
    done = teach(taught, replay=False)
    assert done.result == "rolled back"
    assert done.lost and set(done.lost) <= set(taught.lessons)
    assert files_of(taught) == before
    forced = teach(taught, replay=False, force=True)
    assert (forced.result, forced.resumed, forced.missed) == ("trained", True, done.missed)
    assert verify_adapter(store_of(taught)).missed == done.missed


def test_a_cycle_that_fails_to_learn_the_edits_is_rolled_back(taught):
    before = files_of(taught)
    edited = taught.memory.edit(taught.lessons[0], LATER[0]).id
    done = teach(taught, epochs=1, learning_rate=1e-6)
    assert (done.result, done.missed, done.lost) == ("rolled back", [edited], [])
    assert files_of(taught) == before


def test_an_unfinished_first_run_goes_on_with_its_own_options(untaught, tiny):
    teach(untaught, model=tiny, rank=4, epochs=1)
    assert teach(untaught, learning_rate=None, epochs=2).resumed


def test_a_checkpoint_is_not_deleted_in_silence(untaught, tiny):
    said = []
    teach(untaught, notify=said.append, model=tiny, epochs=1)
    assert not teach(untaught, notify=said.append, rank=4, epochs=1).resumed
    assert said == ["The checkpoint of an unfinished run with other options was deleted."]


def test_an_adapter_that_recalls_nothing_is_not_kept_and_more_epochs_go_on_from_it(untaught, tiny):
    done = teach(untaught, model=tiny, epochs=1)
    assert (done.result, done.recalled, done.folder) == ("rolled back", 0, None)
    done = teach(untaught)
    assert (done.result, done.recalled, done.resumed) == ("trained", 4, True)


def test_it_resumes_after_a_kill(untaught, tiny):
    command = [sys.executable, "-m", "darwin_memo", "adapter", "train", "--model", tiny, "--learning-rate", str(RATE)]
    with subprocess.Popen(command, cwd=untaught.path, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Epoch 2 "))
        process.kill()
    assert process.returncode == -signal.SIGKILL
    said = []
    done = teach(untaught, said.append, model=tiny)
    assert (done.resumed, done.recalled) == (True, 4)
    assert not [line for line in said if line.startswith(("Epoch 1 ", "Epoch 2 "))]


def test_a_resumed_run_ends_with_the_weights_of_one_that_was_never_stopped(taught, tiny):
    before = files_of(taught)["adapter_model.safetensors"]
    with pytest.raises(Stop):
        teach(taught, stop_at(3), fresh=True)
    assert teach(taught, fresh=True).resumed
    assert files_of(taught)["adapter_model.safetensors"] == before


def test_a_resumed_run_takes_in_what_the_store_gained_meanwhile(untaught, tiny):
    with pytest.raises(Stop):
        teach(untaught, stop_at(3), model=tiny)
    untaught.memory.add(LATER[0])
    done = teach(untaught)
    assert (done.resumed, done.recalled, done.total) == (True, 5, 5)


def test_a_kill_between_the_two_renames_leaves_the_last_adapter(taught):
    before, folder = files_of(taught), folder_of(taught)
    folder.rename(folder.with_name("replaced"))
    assert verify_adapter(store_of(taught)).recalled == 4
    assert files_of(taught) == before


def test_a_model_that_changed_is_noticed_and_trained_from_its_base(taught, tiny, tmp_path):
    own = shutil.copytree(tiny, tmp_path / "own")
    assert teach(taught, model=str(own)).cycle == 1
    build_model(own, seed=1)
    with pytest.raises(MemoError, match="has changed since the adapter was made"):
        verify_adapter(store_of(taught))
    said = []
    assert teach(taught, notify=said.append).recalled == 4
    assert said == ["The last adapter is for another model or rank, so this one starts from the base model."]


def test_any_text_is_learned_as_text_and_one_that_is_too_long_is_named(untaught, tiny):
    for lesson in untaught.lessons:
        untaught.memory.remove(lesson)
    odd = untaught.memory.add(text := "Log <end> {é}\n  x").id
    long = untaught.memory.add("q z " * CONTEXT).id
    said = []
    done = teach(untaught, notify=said.append, model=tiny)
    assert (done.result, done.recalled, done.missed) == ("trained", 1, [long])
    assert said == [f"Lesson {long[:8]} cannot be learned: it is longer than the model's {CONTEXT} tokens."]
    assert recall(store_of(untaught), odd).text == text
    assert teach(untaught).result == "unchanged"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda folder: shutil.rmtree(folder), "There is no model in"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"x"), "could not be loaded"),
        (lambda folder: (folder / "config.json").write_text('{"model_type": "vit"}'), "a causal language model"),
        (lambda folder: (folder / "config.json").write_text('{"model_type": "llama", "vocab_size": 1000000000}'), "GB of memory, and"),
        (add_a_layer, "its weights lack model.layers.2"),
    ],
    ids=["missing", "damaged", "of another kind", "too large", "incomplete"],
)  # fmt: skip
def test_a_model_that_cannot_be_used_is_refused_and_the_last_adapter_stays(taught, tiny, tmp_path, change, words):
    before = files_of(taught)
    change(other := shutil.copytree(tiny, tmp_path / "other"))
    with pytest.raises(MemoError, match=words):
        teach(taught, model=str(other))
    assert files_of(taught) == before


def test_memory_that_runs_out_in_training_is_a_clear_error(taught):
    import torch

    def exhaust(line):
        if line.startswith("Epoch"):
            torch.empty(1 << 58)

    before = files_of(taught)
    taught.memory.add(LATER[0])
    with pytest.raises(MemoError, match="ran out of memory"):
        teach(taught, exhaust)
    assert files_of(taught) == before


def test_an_empty_store_is_refused_and_the_last_adapter_stays(taught):
    before = files_of(taught)
    for lesson in taught.lessons:
        taught.memory.remove(lesson)
    assert "no active lesson" in taught.json("adapter", "train", code=1)["error"]
    assert files_of(taught) == before


def test_the_first_run_asks_for_a_model(untaught):
    assert "--model" in untaught.cli("adapter", "train", code=1).stderr


def test_a_second_training_at_the_same_time_is_refused(untaught, tiny):
    with only_trainer(store_of(untaught)), pytest.raises(MemoError, match="Another `adapter train` is running"):
        teach(untaught, model=tiny)


def test_a_damaged_checkpoint_is_named_and_the_last_adapter_stays(taught):
    before = files_of(taught)
    with pytest.raises(Stop):
        teach(taught, stop_at(1), fresh=True)
    (checkpoint := folder_of(taught).with_name("training") / "checkpoint.pt").write_bytes(b"x")
    with pytest.raises(MemoError, match=f"{checkpoint} could not be loaded"):
        teach(taught, fresh=True)
    assert files_of(taught) == before


def test_training_that_diverges_stops_at_once(untaught, tiny):
    with pytest.raises(MemoError, match="diverged"):
        teach(untaught, model=tiny, learning_rate=1e30)


def test_a_rate_that_is_no_number_is_refused(untaught, tiny):
    with pytest.raises(MemoError, match="must be a number"):
        teach(untaught, model=tiny, learning_rate=float("nan"))
