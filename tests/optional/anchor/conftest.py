import pytest
from solders.keypair import Keypair

from darwin_memo.optional.anchor import endpoints, keys, post
from darwin_memo.store.folder import Store
from tests.github.conftest import hub, new_hub
from tests.loopback import serving
from tests.optional.anchor.services import Node, Turbo

__all__ = ["hub", "new_hub"]
PASSPHRASE = "a long enough passphrase"


@pytest.fixture
def node(monkeypatch):
    node = Node()
    node.signer = Keypair()
    node.svm.airdrop(node.signer.pubkey(), 10**9)
    node.paid = lambda: 10**9 - node.svm.get_balance(node.signer.pubkey())
    monkeypatch.setattr(endpoints, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(endpoints, "RETRY_SECONDS", (0, 0))
    with serving(node.answer) as url:
        monkeypatch.setenv("DARWIN_MEMO_RPC", url)
        monkeypatch.setenv("DARWIN_MEMO_ANCHOR_KEY", str(node.signer))
        yield node


@pytest.fixture
def store(repo):
    return Store(repo.store)


@pytest.fixture
def anchor(store, node):
    return lambda **options: post.anchor(store, post.Options(**options), lambda: PASSPHRASE)


@pytest.fixture
def keyring(store, node, tmp_path, monkeypatch):
    monkeypatch.setenv("DARWIN_MEMO_KEYS", str(tmp_path / "keys"))
    monkeypatch.setenv("DARWIN_MEMO_PASSPHRASE", PASSPHRASE)
    monkeypatch.setattr(keys, "SCRYPT_COST", 14)
    keys.create(store, lambda: PASSPHRASE)
    monkeypatch.delenv("DARWIN_MEMO_ANCHOR_KEY")
    return next((tmp_path / "keys").glob("*.json"))


@pytest.fixture
def turbo(keyring, monkeypatch):
    turbo = Turbo()
    with serving(turbo.answer) as url:
        monkeypatch.setenv("DARWIN_MEMO_TURBO", url)
        monkeypatch.setenv("DARWIN_MEMO_GATEWAY", url)
        yield turbo
