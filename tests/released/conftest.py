import functools
import shutil

import pytest
from solders.keypair import Keypair

from tests.released import shop as shops
from tests.released.facts import Facts
from tests.released.terminal import Terminal
from tests.repo import Repo
from tests.stand_ins import Node, serving


@pytest.fixture
def facts():
    return Facts()


@functools.cache
def furnished(folder):
    """Once, yet inside a test, where git has its isolated environment."""
    path = folder / "released/shop"
    return path, shops.furnish(path)


@pytest.fixture
def young_shop(tmp_path, tmp_path_factory):
    """Before its first tick."""
    original, ids = furnished(tmp_path_factory.getbasetemp())
    repo = Repo(shutil.copytree(original, tmp_path / "shop"))
    repo.ids = dict(ids)
    return repo


@pytest.fixture
def shop(young_shop):
    young_shop.ids["twin"] = shops.give_a_tick_work(young_shop)
    young_shop.memory.tick(3)
    young_shop.commit()
    return young_shop


@pytest.fixture
def cli(facts, shop):
    return Terminal(facts, shop.path, query=shops.QUERY, **shop.ids)


@pytest.fixture
def node(monkeypatch):
    node = Node()
    node.signer = Keypair()
    node.svm.airdrop(node.signer.pubkey(), 10**9)
    with serving(node.answer) as url:
        monkeypatch.setenv("DARWIN_MEMO_RPC", url)
        monkeypatch.setenv("DARWIN_MEMO_ANCHOR_KEY", str(node.signer))
        yield node
