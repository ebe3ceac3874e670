from random import Random

import pytest

from darwin_memo.optional.adapter.train import Options, train
from darwin_memo.store.folder import Store
from tests.optional.adapter.tiny import LESSONS, RATE, build_model, copy_of
from tests.repo import Repo


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return str(build_model(tmp_path_factory.mktemp("tiny")))


def seed_ids(monkeypatch, seed):
    """Keys come from ids, so the same ids make training take the same course every time."""
    chance = Random(seed)
    monkeypatch.setattr("darwin_memo.store.transaction.new_id", lambda: chance.randbytes(8).hex())


@pytest.fixture
def untaught(tmp_path, monkeypatch):
    seed_ids(monkeypatch, "first")
    repo = Repo.create(tmp_path / "untaught", lesson=None)
    repo.lessons = [repo.memory.add(text).id for text in LESSONS]
    repo.commit()
    return repo


@pytest.fixture(scope="session")
def _trained_once():
    return []


@pytest.fixture
def taught(request, tiny, tmp_path, tmp_path_factory, monkeypatch, _trained_once):
    """A project whose adapter recalls all of LESSONS. Made inside the first test that asks, for its isolation."""
    if not _trained_once:
        repo = request.getfixturevalue("untaught")
        assert train(Store.at(repo.path), Options(model=tiny, learning_rate=RATE)).recalled == len(LESSONS)
        _trained_once.append(copy_of(repo, tmp_path_factory.mktemp("taught") / "shop"))
    seed_ids(monkeypatch, "later")
    return copy_of(_trained_once[0], tmp_path / "shop")
