import json
import zipfile
from collections import defaultdict

import pytest
import yaml

from darwin_memo import MemoError, __version__
from darwin_memo.ledger.records import Lesson
from darwin_memo.setup.templates import PROFILES_FOLDER, Fragment, Script, fill_template
from darwin_memo.store.config import WORKFLOW_HEADER
from darwin_memo.store.folder import Store
from tests.aging import rewrite

EVALUATE, SWEEP = (f".github/workflows/darwin-memo-{name}.yml" for name in ("evaluate", "sweep"))
OLD_WHEEL, WHEEL = (f".darwin-memo/darwin_memo-{each}-py3-none-any.whl" for each in ("0.1.0", __version__))
CONFIG = ".darwin-memo/config.yaml"
VALUES = {
    "default_branch": "main",
    "source": f"./{OLD_WHEEL}",
    "store": ".",
    "project": ".",
    "python": "3.10",
    "submodules": False,
    "install": Script(["python -m venv .venv", ".venv/bin/pip install -e . pytest"]),
}


@pytest.fixture
def released(repo):
    """As release 0.1.0 leaves a repository."""
    files = {
        name: fill_template(f"released/0.1.0/{name.rpartition('-')[2]}", VALUES).decode() for name in (EVALUATE, SWEEP)
    }
    repo.configure(recall={"brief_tokens": 500})
    repo.commit(files | {OLD_WHEEL: "old", ".prettierrc": "{}", ".prettierignore": None})
    return repo


def change(repo, name, old, new):
    source = (repo.path / name).read_text()
    assert old in source
    (repo.path / name).write_text(source.replace(old, new))


def test_an_untouched_set_up_becomes_what_this_release_writes(released):
    gone = released.memory.forget(released.memory.add("Forget me.").id).forgotten[0]
    released.commit({f".darwin-memo/lessons/{gone}.json": ""})
    assert any("upgrade" in (each.remedy or "") for each in released.memory.doctor().findings)
    planned = released.json("upgrade", "--dry-run")
    assert released.git("status", "--porcelain") == ""
    done = released.json("upgrade")
    assert (
        done["files"]
        == planned["files"]
        == sorted([EVALUATE, SWEEP, WHEEL, CONFIG, ".prettierignore", f".darwin-memo/lessons/{gone}.json"])
    )
    assert sum(OLD_WHEEL in note for note in done["notes"]) == 1
    values = VALUES | {"source": f"./{WHEEL}", "runner": Fragment("ubuntu-latest")}
    for name in (EVALUATE, SWEEP):
        fresh = fill_template(f"github/{name.rpartition('-')[2]}", defaultdict(str, values)).decode()
        assert (released.path / name).read_text() == f"{WORKFLOW_HEADER}\n{fresh}"
    assert "darwin_memo/setup/upgrade.py" in zipfile.ZipFile(released.path / WHEEL).namelist()
    assert json.loads((released.store / f"lessons/{gone}.json").read_text()) == {}
    assert not any("upgrade" in (each.remedy or "") for each in released.memory.doctor().findings)
    assert "level already" in released.cli("upgrade").stdout


def test_the_workflows_of_the_second_release_become_what_this_release_writes(repo):
    mark = "# Written by darwin-memo 0.2.0, which reads format 2. `darwin-memo upgrade` renews it.\n"
    values = defaultdict(
        str, VALUES | {"source": "git+https://example.invalid/memo", "runner": Fragment("ubuntu-latest")}
    )
    templates = {name: name.rpartition("-")[2] for name in (EVALUATE, SWEEP)}
    repo.commit(
        {name: mark + fill_template(f"released/0.2.0/{file}", values).decode() for name, file in templates.items()}
    )
    assert not any("your own edits" in note for note in repo.memory.upgrade(install_from=values["source"]).notes)
    for name, file in templates.items():
        assert (
            repo.path / name
        ).read_text() == f"{WORKFLOW_HEADER}\n{fill_template(f'github/{file}', values).decode()}"


def test_the_teams_own_edits_stay(released):
    change(
        released,
        EVALUATE,
        "    timeout-minutes: 180\n",
        "    timeout-minutes: 30\n    services: {db: {image: postgres}}\n",
    )
    change(released, EVALUATE, "-e . pytest\n", "-e . pytest\n          make assets # ours\n")
    change(released, SWEEP, "17 3 * * *", "0 5 * * 1")
    released.memory.upgrade(install_from="git+https://example.invalid/memo@v2")
    evaluate, sweep = (yaml.safe_load((released.path / name).read_text()) for name in (EVALUATE, SWEEP))
    job = evaluate["jobs"]["evaluate"]
    assert (job["timeout-minutes"], job["services"]) == (30, {"db": {"image": "postgres"}})
    assert any("make assets # ours" in step.get("run", "") for step in job["steps"])
    assert any(step.get("uses", "").startswith("actions/cache@") for step in job["steps"])
    assert sweep[True]["schedule"] == [{"cron": "0 5 * * 1"}]
    assert evaluate["env"]["SOURCE"] == sweep["env"]["SOURCE"] == "git+https://example.invalid/memo@v2"
    assert not (released.path / WHEEL).exists()


def test_a_change_that_clashes_with_the_teams_is_named(released):
    change(
        released,
        EVALUATE,
        "      - name: Evaluate base and head\n",
        "      - run: make db\n      - name: Evaluate base and head\n",
    )
    (note,) = (note for note in released.memory.upgrade().notes if "your own edits" in note)
    lost = [line[4:] for line in note.splitlines() if line.startswith("  + ")]
    assert EVALUATE in note and lost
    assert "\n".join(lost) in (PROFILES_FOLDER / "github/evaluate.yml").read_text()
    assert "\n".join(lost) not in (released.path / EVALUATE).read_text()
    assert {"run": "make db"} in yaml.safe_load((released.path / EVALUATE).read_text())["jobs"]["evaluate"]["steps"]


def test_a_connected_client_gets_what_it_lacks_and_no_other_is_connected(repo):
    repo.memory.upgrade()
    repo.memory.connect("claude-code")
    path = repo.path / ".claude/settings.json"
    whole = json.loads(path.read_text())
    path.write_text(json.dumps({"hooks": {"SessionStart": whole["hooks"]["SessionStart"]}}))
    assert repo.memory.upgrade().files == [".claude/settings.json"]
    assert json.loads(path.read_text())["hooks"] == whole["hooks"]


@pytest.mark.parametrize(
    ("setting", "raised"),
    [
        ("recall:\r\n  # Größe 500.\r\n  tokens: 500\r\n  brief_tokens: {} # Was 500.\r\n", True),
        ("recall: {{'brief_tokens': {}, limit: 2}}\n", True),
        ("recall:\n  brief_tokens: {}0\n", False),
        ("recall:\n  #brief_tokens: {}\n  limit: 2\n", False),
        ("recall:\n  tokens: &both {}\n  brief_tokens: *both\n", False),
        ("evaluation:\n  env:\n    brief_tokens: '{}'\n", False),
    ],
)
def test_a_brief_that_has_the_old_default_is_raised_and_nothing_else_changes(repo, setting, raised):
    path = repo.store / "config.yaml"
    path.write_bytes(setting.format(500).encode())
    done = repo.memory.upgrade()
    assert path.read_bytes() == setting.format(2000 if raised else 500).encode()
    assert (CONFIG in done.files, "brief_tokens" in "".join(done.notes)) == (raised, raised)


def test_an_older_release_does_not_take_the_workflows_back(released):
    released.memory.upgrade()
    change(released, SWEEP, f"darwin-memo {__version__},", "darwin-memo 99.0,")
    with pytest.raises(MemoError, match=r"99\.0.*Install the newer"):
        released.memory.upgrade()


@pytest.mark.parametrize("upgraded", [False, True])
def test_the_first_record_of_a_newer_format_is_announced_beside_older_workflows(released, upgraded):
    rewrite(released, lambda record: record.update(format=1))
    if upgraded:
        released.memory.upgrade()
    notices = []
    store = Store.at(released.path, notices.append)
    for _ in range(2):
        with store.transaction() as tx:
            tx.append(Lesson(**tx.stamp() | {"format": 2}, text="Needs format 2."))
        store = Store.at(released.path, notices.append)
    assert ["darwin-memo upgrade" in notice for notice in notices] == ([] if upgraded else [True])


def test_it_says_what_init_would_now_install_and_set(released):
    released.commit({"tox.ini": "[testenv]\ndeps = freezegun\nsetenv = MODE = quick\n"})
    notes = "\n".join(released.memory.upgrade().notes)
    assert "pip install freezegun" in notes
    assert "lacks MODE: quick" in notes


def test_an_options_value_that_an_earlier_release_took_for_a_package_is_named(released):
    steps = "      - run: pip install --default-timeout=100 -e . pytest\n      - run: pytest\n"
    released.commit({".github/workflows/test.yml": f"on: push\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n{steps}"})  # fmt: skip
    assert not any("as a package" in note for note in released.memory.upgrade(dry_run=True).notes)
    change(released, EVALUATE, "install -e . pytest", "install 100 -e . pytest")
    assert any("may install 100 as a package" in note for note in released.memory.upgrade().notes)
