"""The commands that call Solana, Arweave and GitHub, against stand-ins on loopback, with their variables."""

import json
import shutil

from tests.released import shop as shops
from tests.released.terminal import Terminal, answer
from tests.repo import Repo
from tests.stand_ins import NAME, TOKEN, Api, Turbo, serving


def test_anchoring(facts, young_shop, node, tmp_path, monkeypatch):
    shop, signer = young_shop, str(node.signer.pubkey())
    cli = Terminal(facts, shop.path, signer=signer, **shop.ids)
    cli("anchor --dry-run --network mainnet")
    cli("anchor --wait 60")
    cli("anchor # nothing new")
    cli("anchor prove {other} --out ../proof.json")
    cli("anchor check ../proof.json --signer {signer}")

    monkeypatch.delenv("DARWIN_MEMO_ANCHOR_KEY")
    monkeypatch.setenv("DARWIN_MEMO_KEYS", str(tmp_path / "data/darwin-memo/keys"))
    monkeypatch.setenv("DARWIN_MEMO_PASSPHRASE", "a long enough passphrase")
    (tmp_path / "key.json").write_text(node.signer.to_json())
    made = cli("anchor keys create --keypair ../key.json")
    monkeypatch.delenv("DARWIN_MEMO_KEYS")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    assert (cli("anchor keys")["file"], made["address"]) == (made["file"], signer)
    with serving(Turbo().answer) as url:
        monkeypatch.setenv("DARWIN_MEMO_TURBO", url)
        monkeypatch.setenv("DARWIN_MEMO_GATEWAY", url)
        shop.memory.add("Refunds need the order id.")
        cli("anchor --bundle --allow-paid --accept-changes")
        shop.memory.forget(shop.ids["held"])
        cli("anchor verify --signer {signer}")
        node.down = True
        cli("anchor verify # the chain is down", code=3)
        node.down = False
        (shop.store / f"lessons/{shop.ids['other']}.json").unlink()
        edited = shop.store / f"lessons/{shop.ids['lesson']}.json"
        edited.write_text(edited.read_text().replace("even", "odd"))
        (event := next(shop.store.glob(f"events/*/{shop.ids['settlement']}.json"))).write_text(
            event.read_text().replace("ci.example", "other.example")
        )
        cli("anchor verify # after changes by hand", code=1)
        cli("anchor restore")
    assert cli("anchor keys signer")["key"] == str(node.signer)
    monkeypatch.setenv("DARWIN_MEMO_NEW_PASSPHRASE", "another long passphrase")
    cli("anchor keys passphrase")
    monkeypatch.setenv("DARWIN_MEMO_PASSPHRASE", "another long passphrase")
    (tmp_path / "shares").write_text("\n".join(cli("anchor keys split 2 3")["shares"][:2]))
    assert cli("anchor keys combine ../shares")["passphrase"] == "another long passphrase"
    cli("anchor keys destroy", feed="destroy all keys\n")
    assert facts.breaks("anchor") == []


def test_a_push_is_planned_evaluated_swept_and_verified(facts, tmp_path, monkeypatch, node):
    dev = shops.found(tmp_path / "shop", profile="github-junit", install_from="./memo.whl")
    dev.git("clone", "-q", "--bare", ".", remote := tmp_path / "origin.git")
    dev.git("remote", "add", "origin", remote)
    before = dev.git("rev-parse", "HEAD")
    dev.memory.query(shops.QUERY)
    head = dev.commit(shops.FIX_AND_BREAK)
    dev.git("push", "-q", "origin", "main")
    api = Api(lambda branch: Repo(remote).git("rev-parse", branch))
    run = api.add_run("push", "main", head)
    (tmp_path / "event.json").write_text(json.dumps({"before": before}))
    cli = Terminal(facts, dev.path, name=NAME, head=head)
    with serving(api.answer) as api.url, serving(api.storage) as api.storage_url:
        for name, value in {"API_URL": api.url, "TOKEN": TOKEN, "REPOSITORY": NAME}.items():
            monkeypatch.setenv(f"GITHUB_{name}", value)
        with monkeypatch.context() as job:
            given = {"EVENT_NAME": "push", "EVENT_PATH": tmp_path / "event.json", "REF": "refs/heads/main"}
            given |= {"SERVER_URL": "https://github.example", "RUN_ID": run["id"], "OUTPUT": tmp_path / "output"}
            for name, value in (given | {"STEP_SUMMARY": tmp_path / "summary"}).items():
                job.setenv(f"GITHUB_{name}", str(value))
            cli("github plan")
            cli("github evaluate --output ../report --shard 1")
        assert {"evaluate=true", "shards=[1]"} <= set((tmp_path / "output").read_text().splitlines())
        assert (tmp_path / "summary").read_text()
        shutil.make_archive(tmp_path / "report", "zip", tmp_path / "report")
        api.add_artifact(run, "darwin-memo-1-1", (tmp_path / "report.zip").read_bytes())
        cli("github sweep --dry-run --repo {name}")
        assert [task["result"] for task in cli("github sweep")["tasks"]] == ["settled"]
        dev.git("pull", "-q", "origin", "main")
        assert answer(dev.path, "stats")["tasks"] == 1
        cli("verify --base {head}")
        swept = dev.git("rev-parse", "HEAD")
        next(dev.store.glob("events/*/*.json")).unlink()
        cli("verify --base {swept} # an event is gone", code=1, swept=swept)
    assert facts.breaks("github") == []
