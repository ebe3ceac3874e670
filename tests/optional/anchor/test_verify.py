import hashlib
import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from solders.keypair import Keypair

from darwin_memo import MemoError
from darwin_memo.ledger import hashing
from darwin_memo.optional.anchor import check, receipts
from darwin_memo.optional.anchor.check import verify
from darwin_memo.optional.anchor.receipts import last_anchor_of
from tests.released.test_stores import FORMAT_1
from tests.repo import Repo


def event(repo, kind):
    return next(path for path, body in repo.records().items() if f'"type": "{kind}"'.encode() in body)


def test_additions_merges_forgetting_and_hand_edits_are_not_tampering(repo, store, anchor, monkeypatch):
    monkeypatch.setattr(receipts, "MAX_LEAVES_PER_PART", 2)
    doomed = repo.memory.add("A lesson to forget.").id
    repo.memory.add("Don't cache the tax table.")
    repo.memory.add("Do not cache the tax table.")
    anchor()
    assert repo.memory.tick().merged
    repo.memory.forget(doomed)
    path = repo.store / f"lessons/{repo.lesson}.json"
    path.write_text(path.read_text().replace("Decimal", "integers"))
    found = verify(store)
    assert (found.ok, found.added, found.forgotten, found.edited) == (True, 2, [doomed], [repo.lesson])
    with store.transaction() as tx:
        assert last_anchor_of(tx).since.edited == [repo.lesson]
    anchor()
    assert verify(store).ok


def test_anchors_from_parallel_branches_merge_and_verify(repo, store, anchor):
    for branch in ("one", "two"):
        repo.branch(branch, "main")
        repo.memory.add(f"Learned on {branch}.")
        anchor(accept_changes=True)
        repo.commit()
    repo.git("merge", "one")
    assert (verify(store).ok, verify(store).anchors) == (True, 2)


def test_any_changed_byte_of_an_anchored_event_fails(repo, store, anchor):
    repo.memory.pin(repo.lesson)
    anchor()
    path = event(repo, "decision")
    original = path.read_bytes()
    for place in range(0, len(original), 5):
        path.write_bytes(original[:place] + (b"a" if original[place] != ord("a") else b"b") + original[place + 1 :])
        found = verify(store)
        assert (found.result, found.altered) == ("mismatch", [path.stem])
    path.unlink()
    assert repo.json("anchor", "verify", code=1)["dropped"] == [path.stem]


def test_a_new_anchor_does_not_hide_a_rewrite(repo, store, anchor):
    repo.memory.pin(repo.lesson)
    anchor()
    path = event(repo, "decision")
    path.write_text(path.read_text().replace('"pin"', '"unpin"'))
    with pytest.raises(MemoError, match="was altered"):
        anchor()
    last = anchor(accept_changes=True)
    assert path.stem in verify(store).problems[0]
    assert verify(store, since=last.signature).ok


def test_rewritten_leaves_and_dropped_receipts_show(repo, store, node, anchor):
    anchor()
    path = event(repo, "leaves")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"leaves": {}}))
    assert "do not give its root" in verify(store).problems[0]
    event(repo, "anchor").unlink()
    assert verify(store, signer=str(node.signer.pubkey())).result == "behind"


def test_the_signer_and_success_are_checked_and_silence_is_no_mismatch(repo, store, node, anchor):
    signature = anchor().signature
    assert "was signed by" in verify(store, signer=str(Keypair().pubkey())).problems[0]
    node.commitment = "processed"
    assert verify(store).result == "unconfirmed"
    node.commitment, node.failed = "confirmed", {signature}
    assert "failed on the chain" in verify(store).problems[0]
    node.down = True
    assert repo.json("anchor", "verify", code=3)["result"] == "unreachable"


def test_a_proof_checks_without_a_store_or_a_chain(repo, store, node, anchor, tmp_path):
    gone = repo.memory.forget(repo.memory.add("A lesson to forget.").id).forgotten[0]
    anchor()
    node.down, file = True, tmp_path / "proof.json"
    repo.cli("anchor", "prove", repo.lesson[:8], "--out", file)
    assert Repo(tmp_path).json("anchor", "check", file)["signer"] == str(node.signer.pubkey())
    file.write_text(file.read_text().replace("Decimal", "float"))
    with pytest.raises(MemoError, match="does not match"):
        check.check_proof_file(file)
    assert check.prove(store, gone).record is None
    with pytest.raises(MemoError, match="No anchor covers"):
        check.prove(store, repo.memory.add("Too new.").id)


@given(st.integers(1, 40), st.integers(0, 39))
def test_every_leaf_has_a_path_to_the_root(size, index):
    leaves = {f"{n:02}": hashing.receipt_leaf(str(n)) for n in range(size)}
    name = f"{index % size:02}"
    assert hashing.root_from_proof(leaves[name], hashing.proof_path(leaves, name)) == hashing.root(leaves)


def by_the_manual(value):
    """Canonical JSON as docs/store.md words it, without our code."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{by_the_manual(key)}:{by_the_manual(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(by_the_manual, value))}]"
    if isinstance(value, float):
        exact = Decimal(repr(value))
        if value and not 1e-5 <= abs(value) < 1e16:
            return f"{exact.normalize():e}".replace("+", "")
        return f"{exact:f}"
    return json.dumps(value, ensure_ascii=False)


@pytest.mark.slow
@given(
    st.dictionaries(st.text(), st.text() | st.floats(allow_nan=False, allow_infinity=False) | st.integers() | st.none())
)
def test_the_manual_describes_canonical_json(value):
    assert by_the_manual(value).encode() == hashing.canonical(value)


def test_the_manual_gives_the_fixtures_hash():
    def sha(data):
        return hashlib.sha256(data).digest()

    records = [json.loads(body) for path in (FORMAT_1 / "store").rglob("*.json") if (body := path.read_bytes())]
    leaves = {each["id"]: sha(b"\0" + by_the_manual(each).encode()) for each in records}
    leaves |= {
        lesson: sha(b"\1" + lesson.encode())
        for each in records
        if each["type"] == "forgetting"
        for lesson in each["lessons"]
    }
    level = [leaves[name] for name in sorted(leaves)]
    while level[1:]:
        level = [sha(b"\2" + level[n] + level[n + 1]) if level[n + 1 :] else level[n] for n in range(0, len(level), 2)]
    assert level[0].hex() == json.loads((FORMAT_1 / "expected.json").read_text())["stats"]["hash"]
