"""The commands that call Solana, Arweave and GitHub, against stand-ins on loopback, with their variables."""

import json
import os
import shutil

from tests.github.api import NAME, TOKEN, Api
from tests.loopback import serving
from tests.optional.anchor.services import Turbo
from tests.released import shop as shops
from tests.released.test_commands import run
from tests.repo import Repo


def test_the_anchor_commands_take_their_services_and_keys_from_flags(shop, node, tmp_path, monkeypatch):
    signer, rpc = str(node.signer.pubkey()), os.environ["DARWIN_MEMO_RPC"]
    monkeypatch.delenv("DARWIN_MEMO_RPC")
    monkeypatch.delenv("DARWIN_MEMO_ANCHOR_KEY")
    monkeypatch.setenv("DARWIN_MEMO_KEYS", str(tmp_path / "keys"))
    monkeypatch.setenv("DARWIN_MEMO_PASSPHRASE", "a long enough passphrase")
    (tmp_path / "key.json").write_text(node.signer.to_json())
    assert run(shop, "anchor keys create --keypair ../key.json")["address"] == signer
    assert run(shop, "anchor keys signer")["key"] == str(node.signer)
    assert run(shop, "anchor --dry-run --network mainnet")["network"] == "mainnet"
    with serving(Turbo().answer) as url:
        run(shop, f"anchor --bundle --allow-paid --accept-changes --wait 60 --turbo {url} --rpc {rpc}")
        assert run(shop, f"anchor verify --signer {signer} --rpc {rpc}")["result"] == "verified"
        lost = shop.memory.why(shop.ids["other"]).text
        (shop.store / f"lessons/{shop.ids['other']}.json").unlink()
        run(shop, f"anchor restore --gateway {url}")
    assert lost in [lesson.text for lesson in shop.memory.list()]


def test_a_push_is_planned_evaluated_swept_and_verified(tmp_path, monkeypatch):
    dev = shops.found(tmp_path / "shop", profile="github-junit", install_from="./memo.whl")
    dev.git("clone", "-q", "--bare", ".", remote := tmp_path / "origin.git")
    dev.git("remote", "add", "origin", remote)
    before = dev.git("rev-parse", "HEAD")
    dev.memory.query(shops.QUERY)
    head = dev.commit(shops.FIX_AND_BREAK)
    dev.git("push", "-q", "origin", "main")
    api = Api(lambda branch: Repo(remote).git("rev-parse", branch))
    pushed = api.add_run("push", "main", head)
    (tmp_path / "event.json").write_text(json.dumps({"before": before}))
    with serving(api.answer) as api.url, serving(api.storage) as api.storage_url:
        for name, value in {"API_URL": api.url, "TOKEN": TOKEN, "REPOSITORY": NAME}.items():
            monkeypatch.setenv(f"GITHUB_{name}", value)
        with monkeypatch.context() as job:
            given = {"EVENT_NAME": "push", "EVENT_PATH": tmp_path / "event.json", "REF": "refs/heads/main"}
            given |= {"SERVER_URL": "https://github.example", "RUN_ID": pushed["id"], "OUTPUT": tmp_path / "output"}
            for name, value in (given | {"STEP_SUMMARY": tmp_path / "summary"}).items():
                job.setenv(f"GITHUB_{name}", str(value))
            run(dev, "github plan")
            run(dev, "github evaluate --output ../report --shard 1")
        assert {"evaluate=true", "shards=[1]"} <= set((tmp_path / "output").read_text().splitlines())
        assert (tmp_path / "summary").read_text()
        shutil.make_archive(tmp_path / "report", "zip", tmp_path / "report")
        api.add_artifact(pushed, "darwin-memo-1-1", (tmp_path / "report.zip").read_bytes())
        run(dev, f"github sweep --dry-run --repo {NAME}")
        assert [task["result"] for task in run(dev, "github sweep")["tasks"]] == ["settled"]
        dev.git("pull", "-q", "origin", "main")
        assert dev.json("stats")["tasks"] == 1
        assert dev.json("verify", "--base", head)["ok"]
        swept = dev.git("rev-parse", "HEAD")
        next(dev.store.glob("events/*/*.json")).unlink()
        assert not dev.json("verify", "--base", swept, code=1)["ok"]
