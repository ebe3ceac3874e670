import pytest

from darwin_memo.agents.clients import load_client
from darwin_memo.agents.loaded import loaded_rule_test, loaded_texts
from darwin_memo.ledger.records import Lesson
from darwin_memo.store.folder import Store
from tests.repo import SHOP, Repo

RULE = "- Round money.\n"
SCOPED = f"---\npaths:\n  - shop/**\n---\n{RULE}"
EVERYWHERE, PYTHON = (f'---\napplyTo: "{glob}"\n---\n{RULE}' for glob in ("**", "**/*.py"))
COPILOT = ".github/copilot-instructions.md"
CHAIN = {f"{number}.md": f"@{number + 1}.md" for number in range(1, 8)}


def loaded(tmp_path, client, files, project=".", **options):
    """`files` are in a repository, and one that has no text of its own holds a rule."""
    top = tmp_path / "top"
    Repo(top).write({".git": "gitdir: elsewhere"} | {name: text or RULE for name, text in files.items()})
    return loaded_texts(Store(top / project / ".darwin-memo"), load_client(client), **options)


@pytest.mark.parametrize(
    ("client", "given", "left"),
    [
        ("claude-code", {"AGENTS.md": "", ".claude/rules/deep/all.md": ""}, {".claude/rules/some.md": SCOPED}),
        ("claude-code", {"CLAUDE.local.md": ""}, {"AGENTS.md": "", "shop/CLAUDE.md": ""}),
        ("claude-code", {".claude/CLAUDE.md": "See @../a.md too", "a.md": "@.claude/CLAUDE.md"}, {"AGENTS.md": ""}),
        ("claude-code", {}, {"AGENTS.md": "", "../CLAUDE.md": ""}),
        ("claude-code", {"CLAUDE.md": "```\n@a.md\n```\n`see @a.md `\n<!--\n@a.md\n-->\nme@a.md @../b.md"}, {"a.md": "", "../b.md": ""}),
        ("claude-code", {"CLAUDE.md": "@1.md"} | dict(list(CHAIN.items())[:4]), dict(list(CHAIN.items())[4:])),
        ("claude-code", {"CLAUDE.md": ""}, {".claude/rules/a.md": "", ".claude/settings.local.json": '{"claudeMdExcludes": ["**/rules/**"]}'}),
        ("codex", {"AGENTS.md": "@a.md"}, {"a.md": "", "CLAUDE.md": ""}),
        ("codex", {"AGENTS.override.md": ""}, {"AGENTS.md": ""}),
        ("gemini", {"GEMINI.md": "@a.md", "a.md": ""}, {"AGENTS.md": "", ".gemini/settings.json": '{"context": {"fileName"'}),
        ("gemini", {"AGENTS.md": ""}, {".gemini/settings.json": '{"context": {"fileName": "AGENTS.md"}} // Ours.'}),
        ("gemini", {"A.md": "", "B.md": ""}, {".gemini/settings.json": '{"context": {"fileName": ["A.md", 1, "B.md"]}}'}),
        ("cursor", {"AGENTS.md": "", ".cursor/rules/all.mdc": f"\ufeff---\r\nglobs: *.py\r\nalwaysApply: true\r\n---\r\n{RULE}"}, {".cursor/rules/some.mdc": "---\nalwaysApply: false\n---\nalwaysApply: true", ".cursor/rules/plain.md": ""}),
        ("copilot", {".claude/CLAUDE.md": "", COPILOT: "@a.md", ".github/a.md": "", "GEMINI.md": "@b.md"}, {"b.md": ""}),
        ("copilot", {".github/instructions/a.instructions.md": EVERYWHERE}, {".github/instructions/b.instructions.md": PYTHON, ".github/instructions/c.instructions.md": ""}),
        ("vscode", {".claude/CLAUDE.md": "", "CLAUDE.local.md": "@a.md", ".claude/rules/all.md": ""}, {"a.md": "", ".claude/rules/some.md": SCOPED}),
        ("vscode", {".github/instructions/a.instructions.md": EVERYWHERE}, {".github/instructions/b.instructions.md": PYTHON}),
    ],
)  # fmt: skip
def test_the_files_that_a_client_loads_at_the_start(tmp_path, client, given, left):
    assert loaded(tmp_path, client, given | left).keys() == given.keys()


@pytest.mark.parametrize(
    ("client", "expected"),
    [
        ("claude-code", {"shop/CLAUDE.md", ".claude/rules/some.md"}),
        ("codex", set()),
        ("gemini", {"shop/GEMINI.md"}),
        ("cursor", {"shop/AGENTS.md"}),
        ("copilot", {"shop/AGENTS.md", "shop/CLAUDE.md", "shop/GEMINI.md"}),
        ("vscode", set()),
    ],
)
def test_the_files_that_come_with_a_read(tmp_path, client, expected):
    files = {f"shop/{name}.md": "" for name in ("AGENTS", "CLAUDE", "GEMINI")} | {".claude/rules/some.md": SCOPED}
    assert loaded(tmp_path, client, files, read=["shop/deep/calc.py"]).keys() == expected
    assert loaded(tmp_path, client, files, read=["setup.py", "shopping/a.py"]) == {}


@pytest.mark.parametrize(
    ("client", "expected"),
    [
        ("claude-code", {"../AGENTS.md"}),
        ("codex", {"../AGENTS.md"}),
        ("gemini", {"../GEMINI.md"}),
        ("copilot", {"../AGENTS.md", "../GEMINI.md", f"../{COPILOT}"}),
        ("cursor", set()),
    ],
)
def test_the_files_above_a_project_in_a_subfolder(tmp_path, client, expected):
    files = dict.fromkeys(("AGENTS.md", "GEMINI.md", COPILOT, "api/a.py", "../AGENTS.md"), "")
    assert loaded(tmp_path, client, files, "api").keys() == expected


@pytest.mark.parametrize(
    ("client", "agent_type", "gets"),
    [("claude-code", "Explore", False), ("claude-code", "Plan", False), ("claude-code", "general-purpose", True), ("copilot", "explore", False)],
)  # fmt: skip
def test_not_every_subagent_gets_the_rule_files(tmp_path, client, agent_type, gets):
    assert bool(loaded(tmp_path, client, {"CLAUDE.md": ""}, agent_type=agent_type)) == gets


def test_claude_code_drops_comments_except_in_code(tmp_path):
    code = "```html\n<!-- Kept. -->\n```\n"
    files = {"CLAUDE.md": f"<!-- For\npeople. -->\n{RULE}{code}"}
    assert loaded(tmp_path, "claude-code", files) == {"CLAUDE.md": RULE + code}
    assert loaded(tmp_path, "cursor", files) == files


def test_codex_s_files_share_its_room(tmp_path):
    files = {"AGENTS.md": "a" * 32_000, "api/AGENTS.md": "b" * 1000}
    assert loaded(tmp_path, "codex", files, "api")["AGENTS.md"] == "b" * 768
    files["api/.codex/config.toml"] = "project_doc_max_bytes = 65536"
    assert loaded(tmp_path, "codex", files, "api")["AGENTS.md"] == "b" * 1000


def test_a_link_counts_under_both_names_unless_it_leads_away(tmp_path):
    Repo(tmp_path).write({"top/AGENTS.md": RULE, "away.md": RULE, "top/.claude/rules/a.txt": ""})
    for link, target in {"CLAUDE.md": "AGENTS.md", "CLAUDE.local.md": "../away.md", ".claude/rules/loop": "."}.items():
        (tmp_path / "top" / link).symlink_to(target)
    assert loaded(tmp_path, "claude-code", {}).keys() == {"CLAUDE.md", "AGENTS.md"}


def test_each_rule_counts_only_if_the_model_has_all_its_words(tmp_path):
    filler = f"<!-- {'Nothing here. ' * 2400}-->"
    rules = f"# Rules\n\n- Round money with\n  `Decimal`.\n\n{filler}\n\n# More\n\n- Sign every request body.\n"
    repo = Repo.create(tmp_path / "shop", SHOP | {"AGENTS.md": rules}, lesson="Sign every request.")
    repo.cli("import")
    store = Store.at(repo.path)
    with store.transaction() as tx:
        lessons = list(tx.every(Lesson))

    def given(client):
        is_loaded = loaded_rule_test(loaded_texts(store, load_client(client)))
        return {lesson.text.split()[-1] for lesson in lessons if is_loaded(lesson)}

    assert (given("claude-code"), given("codex"), given("gemini")) == ({"`Decimal`.", "body."}, {"`Decimal`."}, set())
    repo.write({"AGENTS.md": rules.replace("every request", "no request")})
    assert given("claude-code") == {"`Decimal`."}


def test_audit_counts_what_reaches_each_model_also_from_above_the_project(tmp_path):
    repo = Repo.create(tmp_path / "shop", SHOP | {"AGENTS.md": f"{RULE}<!-- {'x' * 40_000} -->\n", "api/a.py": ""})
    api = Repo(repo.path / "api")
    api.write({".darwin-memo/config.yaml": "format: 1\n"})
    costs = {cost["client"]: (cost["tokens"], cost["files"]) for cost in api.json("audit")["clients"]}
    assert (costs["claude-code"], costs["codex"]) == ((4, ["../AGENTS.md"]), (8192, ["../AGENTS.md"]))
    assert "Codex reads only the first 32,768 bytes" in api.cli("audit").stdout
