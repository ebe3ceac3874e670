import pytest

from darwin_memo.base.errors import MemoError
from darwin_memo.optional.adapter.recall import recall, verify_adapter
from tests.optional.adapter.tiny import LATER, store_of, teach, weights_in
from tests.repo import Repo
from tests.web.conftest import serve

pytestmark = pytest.mark.slow

__all__ = ["serve"]


def test_the_adapter_and_its_checkpoint_go_and_the_next_starts_from_the_base(taught):
    taught.memory.add(LATER[0])
    assert teach(taught, replay=False).result == "rolled back"
    assert len(weights_in(taught)) == 2
    assert taught.memory.forget(taught.lessons[0]).adapters_deleted == 2
    assert weights_in(taught) == []
    assert recall(store_of(taught), taught.lessons[0]).text is None
    done = teach(taught)
    assert (done.cycle, done.resumed, done.recalled, done.total) == (1, False, 4, 4)


def test_a_later_version_takes_along_the_adapter_that_learned_the_earlier(taught):
    taught.memory.forget(taught.memory.edit(taught.lessons[0], LATER[0]).id)
    assert weights_in(taught) == []


@pytest.mark.parametrize("fresh", [False, True])
def test_a_lesson_that_left_the_registry_is_in_the_weights_until_a_fresh_start(taught, fresh):
    taught.memory.remove(taught.lessons[0])
    assert teach(taught, fresh=fresh).total == 3
    taught.memory.forget(taught.lessons[0])
    assert bool(weights_in(taught)) == fresh


def test_forgetting_in_the_dashboard_deletes_the_adapter(taught, serve):
    lesson = taught.lessons[0]
    assert serve(taught.path).post(f"/lessons/{lesson}/forget", confirm=lesson)["adapters_deleted"] == 1
    assert weights_in(taught) == []


def test_an_adapter_that_never_saw_the_lesson_stays(taught):
    assert taught.memory.forget(taught.memory.add(LATER[0]).id).adapters_deleted == 0
    assert verify_adapter(store_of(taught)).recalled == 4


def test_a_forgetting_that_arrives_by_a_pull_deletes_the_adapter(taught, tmp_path):
    taught.git("clone", "-q", ".", tmp_path / "teammate")
    teammate = Repo(tmp_path / "teammate")
    teammate.memory.forget(taught.lessons[0])
    teammate.commit()
    taught.git("pull", "-q", teammate.path, "main")
    taught.cli("list")
    assert weights_in(taught) == []


def test_forgetting_in_another_work_tree_stops_a_training_under_way(taught, tmp_path):
    taught.git("worktree", "add", "-q", tmp_path / "other")
    taught.memory.add(LATER[0])

    def forget(line):
        if line.startswith("Epoch 1 "):
            Repo(tmp_path / "other").memory.forget(taught.lessons[0])

    with pytest.raises(MemoError, match="forgotten during training"):
        teach(taught, forget)
    assert weights_in(taught) == []
