import json
import re
import shutil
import subprocess

import pytest
from solders.keypair import Keypair

from darwin_memo import MemoError
from darwin_memo.optional.anchor import arweave, keys
from darwin_memo.optional.anchor.arweave import open_lesson, parse_bundle
from darwin_memo.optional.anchor.check import restore, verify
from tests.optional.anchor.conftest import PASSPHRASE
from tests.repo import LESSON, ROOT, Repo

VERIFIER = """
const { DataItem } = require("@dha-team/arbundles");
const items = process.argv.slice(1).map((path) => new DataItem(require("fs").readFileSync(path)));
Promise.all(items.map(async (item) => [await item.isValid(), item.id])).then((all) => console.log(JSON.stringify(all)));
"""


def ask():
    return PASSPHRASE


def test_an_item_matches_the_test_vector():
    item = arweave.data_item(Keypair.from_seed(bytes(range(32))), b"hello", {"Content-Type": "text/plain"})
    assert (len(item), arweave.item_id(item)) == (147, "sApIBUuTqX0O_D2ghiBRkYJMh-GE__5BEyF6az4sjIw")


@pytest.mark.slow
def test_an_independent_verifier_accepts_our_items_and_not_an_altered_one(turbo, anchor, tmp_path):
    verifier = ROOT / "tests/optional/anchor/verifier"
    assert (verifier / "node_modules").is_dir(), "This needs Node. In tests/optional/anchor/verifier, run: npm ci"
    name = anchor(bundle=True).bundle
    long_tags = arweave.data_item(Keypair(), b"", {"Name": "é" * 200})
    items = [turbo.items[name], turbo.items[name][:-1] + b"!", long_tags]
    for number, item in enumerate(items):
        (tmp_path / f"{number}.item").write_bytes(item)
    said = subprocess.check_output(["node", "-e", VERIFIER, *sorted(tmp_path.glob("*.item"))], cwd=verifier)
    assert json.loads(said) == [[True, name], [False, name], [True, arweave.item_id(long_tags)]]


def test_forgetting_destroys_one_key_and_the_rest_still_open_and_verify(repo, store, turbo, anchor, keyring):
    doomed = repo.memory.add("The staging host is zanzibar.").id
    name = anchor(bundle=True).bundle
    assert not re.search(rb"zanzibar|Decimal|T\d\d:\d\d", turbo.items[name])
    bundle, wrapped = parse_bundle(turbo.payload(name)), json.loads(keyring.read_text())["lessons"][doomed]
    assert "zanzibar" in open_lesson(bundle, doomed, keys.unlock(store, ask).key(doomed)).file

    assert repo.json("forget", doomed, "--yes")["keys_destroyed"] == 1
    vault = keys.unlock(store, ask)
    assert [open_lesson(bundle, doomed, vault.key(each)) for each in vault.keyring.lessons] == [None]
    assert not any(wrapped in path.read_text() for path in keyring.parent.iterdir())
    read = repo.json("anchor", "restore")
    assert ([each["text"] for each in read["lessons"]], read["forgotten"], read["restored"]) == ([LESSON], [doomed], [])
    assert verify(store).ok
    assert list(parse_bundle(turbo.payload(anchor(bundle=True).bundle)).forgotten) == [doomed]


def test_a_lesson_forgotten_elsewhere_loses_its_key_at_the_next_anchor(repo, store, turbo, anchor, tmp_path):
    anchor(bundle=True)
    repo.commit()
    repo.git("clone", "-q", ".", tmp_path / "clone")
    clone = Repo(tmp_path / "clone")
    clone.cli("forget", repo.lesson, "--yes", DARWIN_MEMO_KEYS=str(tmp_path / "no keys"))
    clone.commit()
    repo.git("pull", "-q", clone.path)
    assert (keys.show(store).lessons, anchor().keys_destroyed, keys.show(store).lessons) == (1, 1, 0)


def test_a_lost_store_gets_its_lessons_back_as_they_stood(repo, store, turbo, anchor):
    repo.memory.pin(repo.memory.approve(repo.memory.add("From a forum.", origin="external").id).id)
    repo.memory.remove(repo.memory.add("Out of date.").id)
    name, before = (
        anchor(bundle=True).bundle,
        [(each.id, each.status, each.pinned) for each in repo.memory.list(all=True)],
    )
    files = {path: body for path, body in repo.records().items() if path.parent.name == "lessons"}
    for folder in ("lessons", "events"):
        shutil.rmtree(repo.store / folder)
    repo.configure(repository="a new store")
    assert len(restore(store, ask, name, dry_run=True).restored) == 3
    assert repo.records() == {}
    restore(store, ask, name)
    assert [(each.id, each.status, each.pinned) for each in repo.memory.list(all=True)] == before
    assert files.items() <= repo.records().items()
    assert repo.memory.forget(repo.lesson).keys_destroyed == 1


def test_size_payment_a_dropped_reply_and_a_lying_gateway(repo, store, node, turbo, anchor):
    for number in range(12):
        repo.memory.add(f"{number} {'long ' * 1500}")
    with pytest.raises(MemoError, match="--allow-paid"):
        anchor(bundle=True)
    turbo.status = 402
    with pytest.raises(MemoError, match="lifetime allowance"):
        anchor(bundle=True, allow_paid=True)
    turbo.status, turbo.drops = 200, 1
    with pytest.raises(MemoError, match="Run this again"):
        anchor(bundle=True, allow_paid=True)
    assert node.paid() == 0
    assert [anchor().bundle] == list(turbo.items)
    turbo.items = {name: item + b" " for name, item in turbo.items.items()}
    with pytest.raises(MemoError, match="does not match the hash"):
        restore(store, ask)


def test_keys_are_private_bound_to_their_lesson_and_outside_the_repository(repo, store, turbo, anchor, keyring):
    other = repo.memory.add("Another.").id
    anchor(bundle=True)
    assert (keyring.stat().st_mode & 0o777, keyring.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    with pytest.raises(MemoError, match="passphrase is wrong"):
        keys.unlock(store, lambda: "something else")
    vault = keys.unlock(store, ask)
    vault.keyring.lessons[other] = vault.keyring.lessons[repo.lesson]
    with pytest.raises(MemoError, match="another lesson's"):
        vault.key(other)
    assert "never overwritten" in repo.cli("anchor", "keys", "create", code=1).stderr
    assert "inside the repository" in repo.cli("anchor", "keys", "create", code=1, DARWIN_MEMO_KEYS="keys").stderr


def test_the_passphrase_is_changed_split_and_combined_and_the_keys_destroyed(repo, store, turbo, anchor, keyring):
    anchor(bundle=True)
    new = "zwölf Boxkämpfer, and quite a few more words"
    repo.cli("anchor", "keys", "passphrase", DARWIN_MEMO_NEW_PASSPHRASE=new)
    shares = repo.json("anchor", "keys", "split", 2, 3, DARWIN_MEMO_PASSPHRASE=new)["shares"]
    typed = f"1. {shares[2]}\r\n\r\n{shares[0].upper()}\r\n"
    combined = repo.process("anchor", "keys", "combine", "--json", feed=typed)  # It reads /dev/stdin.
    assert json.loads(combined.stdout)["passphrase"] == new
    assert keys.combine(store, "\n".join(shares)) == new
    with pytest.raises(MemoError, match="do not combine"):
        keys.combine(store, shares[1])
    assert restore(store, lambda: new).lessons[0].text == LESSON
    repo.cli("anchor", "keys", "destroy", feed="yes\n", code=1)
    assert keyring.exists()
    repo.cli("anchor", "keys", "destroy", feed="destroy all keys\n")
    assert not keyring.exists()


@pytest.mark.parametrize("slow", [False, True])
def test_an_upload_whose_answer_was_lost_is_paid_once_and_anchored_only_when_stored(anchor, node, turbo, slow):
    turbo.drops, turbo.slow = 1, slow
    with pytest.raises(MemoError, match="unreachable"):
        anchor(bundle=True)
    if slow:
        with pytest.raises(MemoError, match="has not finished"):
            anchor(bundle=True, wait=0)
        assert not node.landed
        turbo.items, turbo.in_flight = turbo.in_flight, {}
    assert (anchor(bundle=True).bundle in turbo.items, turbo.charged) == (True, 1)
