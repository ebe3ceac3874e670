"""Variables are held where they act: in test_services.py, test_routes.py, the hooks, and the shop's runner and agent."""

import yaml

from tests.released.facts import literal
from tests.released.terminal import answer

# Every setting, with a value that is not its default.
CHANGED = """\
format: 1
repository: shop
default_branch: trunk
lock_timeout: 61.5
strict: true
evaluation: {root: shop, paths: [checks], args: [-q], command: make test, junit: out.xml, shards: 2, python: py,
  setup: make, timeout: 1.5, reruns: 3}
economy: {start: 1.5, cap: 6.5, stake: 0.5, served_share: 0.5, clean_tasks: 6, full_blame: true, repeat_weight: 2.5,
  spared_after: 4, rest: 0.5, refute_cost: 0.5, ticket_expiry: 31, credit_reproductions: true, reproduction_weight: 0.25,
  lifetimes: {fact: 1, decision: 2, correction: 3, state: null, event: 5, preference: 6, identity: 7}}
recall: {limit: 4, floor: 0.5, tokens: 1000, brief_tokens: 400}
replay: {preset: ops, cap: 0.3, batch: 50, repeats: 4}
holdout: {share: 0.1, seed: 1}
anchor: {network: mainnet, days: 8, signer: "11111111111111111111111111111111"}
"""


def flat(settings, prefix=""):
    found = {}
    for name, value in settings.items():
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        found |= flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return found


def test_every_setting_keeps_its_default_and_can_be_changed(facts, repo, monkeypatch):
    def in_force(written):
        (repo.store / "config.yaml").write_text(written)
        return flat(answer(repo.path, "export")["config"])

    for name, value in in_force("").items():
        # Which format a new store gets is no promise; that the released one opens is.
        facts.note("config.yaml", name, "known" if name == "format" else literal("default", value))
    assert flat(yaml.safe_load(CHANGED)).items() <= in_force(CHANGED).items()
    for preset in ("default", "creative"):
        assert in_force(f"replay: {{preset: {preset}}}")["replay.preset"] == preset

    assert answer(repo.path, "personal")["model"] == "none"
    monkeypatch.delenv("DARWIN_MEMO_MODEL")
    for name, value in answer(repo.path, "personal").items():
        facts.note("personal", name, literal("default", value))
    for name, value in {
        "model": "none",
        "capture": True,
        "llm_command": "cat",
        "llm_calls": 3,
        "llm_timeout": 9,
    }.items():
        assert answer(repo.path, "personal", name, str(value).lower())[name] == value
    assert facts.breaks("settings") == []
