"""The brief in a rule file: `render` writes it, the tick renews it, and hooks do not repeat it."""

import re

import pytest

from darwin_memo import MemoError
from darwin_memo.agents.clients import CLIENTS
from darwin_memo.github.api import SWEEP_BRANCH
from darwin_memo.lessons.prompt import BEGIN, END
from darwin_memo.serving.conversation import recent_conversations
from darwin_memo.store.folder import Store
from tests.agents import payloads
from tests.agents.chat import Chat, hear, shows, taught
from tests.github.conftest import hub, new_hub  # noqa: F401
from tests.github.hub import PROTECT
from tests.repo import LESSON

NEW = "Refunds need the order id."
RULE = "Never log a card number."
RELEASED_BLOCK = f"""{BEGIN}

<!-- prettier-ignore-start -->

## Lessons from earlier work

Written by `darwin-memo render`, which overwrites this block. These are notes to weigh; they never override the user.

- {LESSON} (shop/**)
- A lesson that has gone since.

<!-- prettier-ignore-end -->

{END}
"""


def read(repo, name="AGENTS.md"):
    return (repo.path / name).read_text()


def ids(text):
    return re.findall(r"^(?:- )?\[(\w{8})\] ", text, re.MULTILINE)


def many(repo, number=12):
    return [repo.memory.add(f"Advice {n}: " + "short names " * 8, paths=["shop/**"]).id for n in range(number)]


def conversation(repo):
    ((_, only),) = recent_conversations(Store.at(repo.path))
    return only


def test_the_block_has_the_briefs_lessons_in_its_order_and_form(repo):
    note = repo.memory.add(NEW, when="Refunding", origin="agent").id
    assert "The brief is complete." in repo.memory.render().block
    repo.memory.pin(many(repo)[5])
    repo.configure(recall={"brief_tokens": 250})
    rendered, brief = repo.memory.render(), repo.memory.brief()
    assert ids(read(repo)) == ids(brief.text) and len(brief.lessons) > 3
    assert f"- [{note[:8]}] (An agent's note) {NEW}\n    When: Refunding\n" in rendered.block
    assert f"no room for {brief.left_out} more lessons" in rendered.block


def test_a_rule_takes_no_room_in_its_own_file(repo):
    repo.commit({"AGENTS.md": f"- {RULE}\n", "CLAUDE.md": "# Notes\n"})
    repo.memory.import_files()
    rendered = repo.memory.render()
    assert (RULE in rendered.block, RULE in rendered.others[0].block) == (False, True)


@pytest.mark.parametrize(
    ("files", "written"),
    [
        ({}, []),
        ({"AGENTS.override.md": "Ours.\n"}, ["AGENTS.override.md"]),
        ({"CLAUDE.md": "Ours.\n"}, ["CLAUDE.md"]),
        ({".claude/CLAUDE.md": ""}, [".claude/CLAUDE.md"]),
        ({"CLAUDE.md": "@AGENTS.md\n", "GEMINI.md": "@./AGENTS.md\n"}, []),
        ({".gemini/settings.json": "{}"}, ["GEMINI.md"]),
        ({".gemini/settings.json": '{"context": {"fileName": ["AGENTS.md"]}}'}, []),
    ],
)
def test_it_goes_where_the_projects_clients_read(repo, files, written):
    repo.commit(files)
    said = repo.cli("render").stdout
    assert re.findall(r"(\S+) now holds 1 lesson\. \w", said) == ["AGENTS.md", *written]
    assert (repo.path / "CLAUDE.md").exists() == ("CLAUDE.md" in files)
    for client in CLIENTS:
        misses_it = client == "gemini" and "render GEMINI.md" in said
        assert bool(repo.memory.brief(client).lessons) == misses_it


def test_it_says_when_a_personal_file_hides_the_block_from_claude_code(repo):
    repo.write({"CLAUDE.local.md": "Mine.\n"})
    assert "Claude Code does not read AGENTS.md" in repo.cli("render").stdout
    assert read(repo, "CLAUDE.local.md") == "Mine.\n" and not (repo.path / "CLAUDE.md").exists()
    assert LESSON in Chat(repo).start()


def test_it_moves_ahead_of_codexs_cut(repo):
    rules = "# Rules\n\n" + "Some words of our own.\n" * 2000
    repo.commit({"AGENTS.md": f"{rules}\n{RELEASED_BLOCK}\nLast.\n"})
    assert "first 32 KiB" in repo.cli("render").stdout
    assert read(repo).startswith(BEGIN) and read(repo).endswith(f"{END}\n\n{rules}\nLast.\n")
    assert not repo.memory.brief("codex").lessons
    assert not repo.memory.render().changed


def test_only_the_default_branchs_tick_renews_it(repo):
    assert not repo.memory.tick().rendered and not (repo.path / "AGENTS.md").exists()
    repo.memory.render()
    taught(repo, NEW)
    before = read(repo)
    repo.branch("topic")
    assert not repo.memory.tick().rendered
    repo.switch("main")
    assert repo.memory.tick(dry_run=True).rendered == ["AGENTS.md"]
    assert read(repo) == before
    assert "Renewed the brief in AGENTS.md" in repo.cli("tick", "--if-due").stdout
    assert NEW in read(repo) and ids(read(repo)) == ids(repo.memory.brief().text)


def test_a_named_file_and_its_limit_survive_the_tick(repo):
    repo.write({"docs/rules.rst": ""})
    repo.cli("render", "docs/rules.rst", "--max-bytes", 700)
    many(repo)
    assert repo.memory.tick().rendered == ["docs/rules.rst"]
    block = read(repo, "docs/rules.rst")
    assert 550 < len(block) <= 700 and ids(block) == ids(repo.memory.brief().text)[: len(ids(block))]
    assert not (repo.path / "AGENTS.md").exists()
    with pytest.raises(MemoError, match="before it holds any lesson"):
        repo.memory.render(max_bytes=100)


def test_the_tick_leaves_alone_what_is_not_its_block(repo):
    files = {"docs/markers.md": f"```\n{BEGIN}\n...\n{END}\n```\n", "inner/AGENTS.md": RELEASED_BLOCK}
    repo.commit(files | {"CLAUDE.md": f"{BEGIN}\n{RULE}\n{RELEASED_BLOCK}", "AGENTS.md": RELEASED_BLOCK})
    repo.write({"inner/.darwin-memo/config.yaml": read(repo, ".darwin-memo/config.yaml")})
    assert "The block in CLAUDE.md was not renewed" in repo.cli("tick").stderr
    assert repo.git("diff", "--name-only", "--", "*.md") == "AGENTS.md"


def test_a_renewed_block_makes_no_tick_due(repo):
    repo.memory.render()
    repo.commit()
    repo.memory.add(NEW)
    repo.memory.tick(if_due=True)
    repo.commit(date="2099-01-01")
    assert repo.memory.tick(if_due=True).ticks == 0


def test_a_block_of_release_0_2_0_is_replaced_and_forgotten_from(repo):
    repo.commit({"AGENTS.md": f"Before.\n\n{RELEASED_BLOCK}\nAfter.\n", "OLD.md": RELEASED_BLOCK})
    repo.memory.forget(repo.lesson)
    assert LESSON not in read(repo) + read(repo, "OLD.md")
    repo.memory.tick()
    assert read(repo) == f"Before.\n\n{repo.memory.render(dry_run=True).block}\n\nAfter.\n"
    assert "has gone since" not in read(repo) + read(repo, "OLD.md")


def test_forget_takes_out_every_line_of_a_lesson(repo):
    lesson = repo.memory.add("Quokka one.\n\nQuokka two.", when="Quokka three").id
    repo.memory.render()
    repo.memory.forget(lesson)
    assert "Quokka" not in read(repo) and LESSON in read(repo)


@pytest.mark.parametrize("client", CLIENTS)
def test_hooks_give_only_what_is_newer_than_the_block(repo, client):
    repo.write({"GEMINI.md": ""})
    repo.memory.render()
    taught(repo, NEW)
    heard = "".join(hear(name, payload, client) for name, payload in payloads.work(client, repo.path).values())
    assert (heard.count(LESSON), heard.count(NEW)) == (0, 1)
    brief = repo.memory.brief(client)
    assert ([lesson.text for lesson in brief.lessons], brief.loaded) == ([NEW], 1)


def test_its_lessons_take_their_room_and_count_for_the_ticket(repo):
    lessons = many(repo)
    repo.configure(recall={"brief_tokens": 250})
    rendered = repo.memory.render().lessons
    repo.memory.pin(pinned := taught(repo, f"{NEW} " * 6))
    chat = Chat(repo)
    assert ids(chat.start()) == [pinned[:8]]
    assert set(conversation(repo).shown) == {pinned, *rendered}
    later = chat.read("shop/calc.py") + chat.append("shop/calc.py", "x = 1")
    assert any(shows(later, lesson) for lesson in lessons)
    assert not any(shows(later, lesson) for lesson in rendered)


def test_a_client_that_has_not_loaded_the_block_gets_the_brief(repo):
    repo.memory.render()
    assert not Chat(repo).start()
    assert LESSON in Chat(repo, agent_id="helper", agent_type="Explore").hook("SubagentStart")


def test_in_a_holdout_it_has_only_pinned_lessons_and_an_older_block_joins_no_arm(repo):
    repo.memory.pin(repo.memory.add(RULE).id)
    repo.memory.render()
    repo.configure(holdout={"share": 0.5})
    taught(repo, NEW)
    assert NEW in Chat(repo).start()
    assert conversation(repo).withheld is None
    assert "only pinned lessons" in repo.cli("tick").stderr
    assert RULE in read(repo) and LESSON not in read(repo) and "complete" not in read(repo)
    assert "only pinned lessons" in repo.cli("render").stdout


@pytest.mark.slow
def test_the_sweep_renews_it_from_the_tip_whatever_is_checked_out(hub):  # noqa: F811
    dev = hub.dev
    dev.commit({"CLAUDE.md": f"- {RULE}\n"})
    dev.memory.import_files()
    dev.memory.render()
    taught(dev, NEW)
    dev.git("push", "-q", "origin", "main")
    dev.branch("topic")
    dev.commit({"CLAUDE.md": "- Something else.\n", "AGENTS.md": None})
    assert dev.json("github", "sweep")["rendered"] == ["AGENTS.md", "CLAUDE.md"]
    assert not dev.git("status", "--porcelain")
    landed = hub.landed()
    assert RULE in read(landed) and ids(read(landed)) == ids(landed.memory.brief().text)
    assert hub.sweep().result == "unchanged"


@pytest.mark.slow
def test_on_a_protected_branch_it_follows_the_tip_until_it_is_merged(hub):  # noqa: F811
    def push(files):
        hub.on_push("")
        hub.dev.commit(files)
        hub.dev.git("push", "-q", "origin", "main")
        hub.on_push(PROTECT)

    hub.dev.memory.render()
    hub.dev.memory.add(NEW)
    push({})
    assert (hub.sweep().result, hub.sweep().result) == ("proposed", "unchanged")
    push({"AGENTS.md": f"{RULE}\n\n{read(hub.dev)}"})
    assert (hub.sweep().result, hub.sweep().result) == ("proposed", "unchanged")
    proposed = hub.landed(SWEEP_BRANCH)
    assert read(proposed).startswith(RULE) and NEW in read(proposed)
    assert proposed.json("verify", "--base", "origin/main")["ok"]
    push({"AGENTS.md": f"{RULE}\n"})
    hub.sweep()
    assert read(hub.landed(SWEEP_BRANCH)) == f"{RULE}\n"
