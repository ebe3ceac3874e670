import json

import pytest
import yaml
from solders.keypair import Keypair

from darwin_memo import MemoError
from darwin_memo.github.api import SWEEP_WORKFLOW_PATH
from darwin_memo.optional.anchor.check import verify
from darwin_memo.optional.anchor.solana import MAINNET_GENESIS
from darwin_memo.store.folder import Store


def test_a_dry_run_needs_nothing_and_no_service_has_a_default(repo):
    before = repo.records()
    planned = repo.json("anchor", "--dry-run", "--bundle")
    assert (planned["root"], planned["lamports"], planned["network"]) == (repo.memory.stats().hash, 5000, "devnet")
    assert 500 < planned["bundle_bytes"] < 2000
    assert "DARWIN_MEMO_RPC" in repo.cli("anchor", code=1).stderr
    assert repo.records() == before


def test_each_anchor_posts_the_hash_and_names_the_last_and_none_is_repeated(repo, node, anchor):
    root = repo.memory.stats().hash
    first = repo.json("anchor")
    assert anchor().result == "unchanged"
    repo.memory.add("Invoices have no gaps.")
    stats = repo.memory.stats()
    anchor()
    memos = [json.loads(each.message.instructions[0].data) for each in node.landed.values()]
    assert [(each["root"], each["records"], each.get("previous")) for each in memos] == [
        (root, 1, None),
        (stats.hash, stats.records, first["signature"]),
    ]
    assert node.paid() == 10_000
    assert "Verified: 2 anchors on devnet" in repo.cli("anchor", "verify").stdout


def test_mainnet_must_be_named(node, anchor):
    node.genesis = MAINNET_GENESIS
    with pytest.raises(MemoError, match="serves mainnet"):
        anchor()
    assert (node.paid(), anchor(network="mainnet").result) == (0, "anchored")


@pytest.mark.parametrize("mishap", ["expire", "lose", "drop reply"])
@pytest.mark.parametrize("cut_off", [False, True])
def test_a_mishap_is_paid_once_also_when_the_run_is_cut_off(store, node, anchor, mishap, cut_off):
    node.mishaps = [mishap]
    if cut_off:
        assert anchor(wait=0).result == verify(store).result == "unconfirmed"
        node.expire()
    done = anchor()
    assert (done.result, done.resumed, node.paid(), verify(store).ok) == ("anchored", cut_off, 5000, True)


def test_a_transaction_that_is_only_processed_is_awaited_and_not_signed_again(node, anchor):
    node.commitment = "processed"
    first = anchor(wait=0)
    node.expire()
    assert anchor(wait=0).result == "unconfirmed"
    node.commitment = "finalized"
    assert (anchor().signature, node.paid()) == (first.signature, 5000)


def test_too_few_funds_are_explained_and_the_run_goes_on_once_there_are_some(repo, node, anchor, monkeypatch):
    poor, before = Keypair(), repo.records()
    monkeypatch.setenv("DARWIN_MEMO_ANCHOR_KEY", poor.to_json())
    with pytest.raises(MemoError, match=f"{poor.pubkey()} has too few funds"):
        anchor()
    assert repo.records() == before
    node.svm.airdrop(poor.pubkey(), 2_000_000)
    assert anchor().result == "anchored"


def test_the_sweep_anchors_when_due_and_finds_a_receipt_that_it_lost(hub, node):
    def landed():
        return Store(hub.landed().store)

    hook = hub.remote.path / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    with pytest.raises(MemoError, match="push"):
        hub.sweep()
    hook.unlink()
    assert (node.paid(), verify(landed(), signer=str(node.signer.pubkey())).result) == (5000, "behind")
    hub.merge(hub.propose("billing", {"README": "More."}))
    assert hub.sweep().result == "pushed"
    assert (node.paid(), verify(landed()).ok) == (5000, True)


@pytest.mark.slow
def test_a_chain_that_is_down_holds_up_no_settlement(hub, node):
    node.down = True
    hub.merge(hub.propose("billing", {"README": "More."}))
    result = hub.sweep()
    assert (result.result, result.tasks[0].result) == ("pushed", "settled")
    assert "unavailable" in result.anchor_failed


@pytest.mark.parametrize("expired", [False, True])
def test_an_unfinished_run_gives_way_to_a_changed_store_only_once_it_cannot_land(repo, node, anchor, expired):
    node.mishaps = ["lose"]
    anchor(wait=0)
    repo.memory.add("Invoices have no gaps.")
    if expired:
        node.expire()
    done = anchor()
    assert (done.records, done.outdated, node.paid()) == (1 + expired, not expired, 5000)


@pytest.mark.slow
def test_a_short_rate_limit_is_waited_out_and_a_long_one_fails_no_sweep(hub, node, monkeypatch):
    node.limited = 100
    hub.merge(hub.propose("billing", {"README": "More."}))
    result = hub.sweep()
    assert (result.result, result.anchor, result.anchor_failed) == ("pushed", None, None)
    assert "next sweep will anchor" in result.advice[0]
    node.limited = 2
    assert hub.sweep().anchor


@pytest.mark.parametrize(("branches", "warned"), [(None, True), (["main", "*"], True), (["main"], False)])
def test_the_key_belongs_to_an_environment_that_only_the_default_branch_can_use(
    hub, node, monkeypatch, branches, warned
):
    assert (
        yaml.safe_load((hub.dev.path / SWEEP_WORKFLOW_PATH).read_text())["jobs"]["sweep"]["environment"]
        == "darwin-memo"
    )
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    hub.api.environment_branches = branches
    result = hub.sweep()
    assert (bool(result.anchor), any("Environments" in each for each in result.advice)) == (True, warned)
