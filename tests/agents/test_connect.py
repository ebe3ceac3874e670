import json
import re
import shutil
import subprocess
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from darwin_memo import MemoError
from darwin_memo.agents import jsonc
from darwin_memo.agents.clients import CLIENTS, named
from darwin_memo.agents.events import MOMENTS


def files(repo):
    paths = (path for path in repo.path.rglob("*") if not {".git", ".darwin-memo"} & {*path.parts})
    return {str(path.relative_to(repo.path)): path.is_file() and path.read_bytes() for path in paths}


def save(repo, contents):
    for name, content in contents.items():
        (repo.path / name).parent.mkdir(parents=True, exist_ok=True)
        (repo.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def advice(repo):
    return " ".join(
        f"{each.message} {each.remedy}" for each in repo.memory.doctor().findings if each.check == "clients"
    )


@pytest.mark.parametrize(
    ("client", "file", "section"),
    [("claude-code", ".mcp.json", "mcpServers"), ("cursor", ".cursor/mcp.json", "mcpServers"), ("vscode", ".vscode/mcp.json", "servers")],
)  # fmt: skip
def test_other_servers_comments_and_line_ends_stay(repo, client, file, section):
    path = repo.path / file
    path.parent.mkdir(exist_ok=True)
    theirs = f'{{\r\n\t// ours\r\n\t"{section}": {{\r\n\t\t"other": {{"url": "http://x/*y"}} // last\r\n\t}},\r\n}}\r\n'
    path.write_text(theirs, encoding="utf-8-sig", newline="")
    assert file in repo.json("connect", client)["files"]
    written = path.read_bytes().decode("utf-8-sig")
    servers = jsonc.loads(written)[section]
    assert (servers["other"], servers["darwin-memo"]["args"][0]) == ({"url": "http://x/*y"}, "mcp")
    assert all(part in written for part in ("// ours\r\n", "// last\r\n"))
    assert repo.memory.connect(client).files == []


def test_claude_code_gets_hooks_beside_its_own(repo):
    own = {"hooks": [{"type": "command", "command": "say hello"}]}
    repo.write({".claude/settings.json": json.dumps({"model": "x", "hooks": {"SessionStart": [own]}})})
    repo.memory.connect("claude-code")
    settings = json.loads((repo.path / ".claude/settings.json").read_text())
    assert (settings["model"], settings["hooks"]["SessionStart"][0]) == ("x", own)
    for event in ("SessionStart", "UserPromptSubmit"):
        assert settings["hooks"][event][-1]["hooks"][0]["command"] == f"darwin-memo hook {event}"


def test_codex_gets_a_table(repo):
    repo.write({".codex/config.toml": '# ours\n[mcp_servers.other]\ncommand = "x"'})
    repo.memory.connect("codex")
    written = (repo.path / ".codex/config.toml").read_text()
    assert written.startswith("# ours")
    assert list(tomllib.loads(written)["mcp_servers"]) == ["other", "darwin-memo"]


@pytest.mark.parametrize("content", ["{", "[]", '{"hooks": []}'])
def test_a_file_that_cannot_be_extended_stops_everything(repo, content):
    repo.commit({".claude/settings.json": content})
    with pytest.raises(MemoError, match=r"settings\.json was left as it is"):
        repo.memory.connect("claude-code")
    assert repo.git("status", "--porcelain") == ""


def test_a_link_out_of_the_repository_is_not_followed(repo, tmp_path):
    (repo.path / ".cursor").symlink_to(tmp_path)
    with pytest.raises(MemoError, match="outside the repository"):
        repo.memory.connect("cursor")


def test_each_client_goes_without_a_trace_and_leaves_the_others_connected(repo):
    states = []
    for client in CLIENTS:
        states.append(files(repo))
        assert repo.memory.connect(client, dry_run=True).files and files(repo) == states[-1]
        assert set(repo.memory.connect(client).files) == {named(client).server_file, named(client).hooks_file}
    assert repo.memory.upgrade(dry_run=True).files == []
    for client in reversed(CLIENTS):
        connected = files(repo)
        assert repo.memory.disconnect(client, dry_run=True).files and files(repo) == connected
        repo.memory.disconnect(client)
        assert files(repo) == states.pop()
    assert repo.json("disconnect", "codex")["files"] == []


OWN = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}, "mcpServers": {"other": {}}}
# A clone that did not run `connect` has only the file to go by, which is enough for these.
LAID_OUT = [
    json.dumps(OWN, indent=2) + "\n",
    json.dumps(OWN, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
    json.dumps(OWN, indent=4).encode("utf-16"),
    '// Ours.\n{\n  "theme": "é", // Last.\n\n}\n',
    '{\n  "hooks": {\n    // None yet.\n  },\n  "theme": "x" /* Last. */\n}',
]
ODD = ["", "\n", "{}", "{ }\n", json.dumps(OWN), '{"hooks": {"AfterAgent": []}, "mcpServers": {}}', b"\xef\xbb\xbf"]
TABLES = ["# Ours.\n", '#:schema x\nmodel = "m"\r\n\r\n[mcp_servers.other]\r\nargs = [\r\n  "x",\r\n]\r\n\r\n']


def test_disconnect_gives_every_file_back_byte_for_byte(repo):
    cases = [
        (client, named(client).hooks_file, each) for client in ("claude-code", "gemini") for each in LAID_OUT + ODD
    ]
    cases += [("cursor", ".cursor/hooks.json", each) for each in ("{}", '{"version": 1}', '{\n  "x": 1\n}\n')]
    cases += [
        ("codex", ".codex/config.toml", each)
        for each in (*TABLES, "", 'model = "m"', "mcp_optional_startup_grace_ms = 0\n")
    ]
    for client, name, content in cases:
        save(repo, {name: content})
        before = files(repo)
        assert name in repo.memory.connect(client).files
        if content in LAID_OUT + TABLES:
            shutil.rmtree(repo.path / ".git/darwin-memo/before-connect", ignore_errors=True)
        repo.memory.disconnect(client)
        assert files(repo) == before, (client, content)


def test_what_the_user_added_or_changed_since_stays(repo):
    for client in ("claude-code", "codex"):
        repo.memory.connect(client)
    hooks, servers, table = (repo.path / name for name in (".claude/settings.json", ".mcp.json", ".codex/config.toml"))
    own, changed = {"type": "command", "command": "say done"}, json.loads(hooks.read_text())
    changed["hooks"]["Stop"][0]["hooks"].append(own)
    changed["hooks"]["PreCompact"][0]["hooks"][0]["timeout"] = 99
    hooks.write_text(json.dumps(changed | {"model": "x"}))
    servers.write_text(servers.read_text().replace('["mcp"]', '["mcp"], "env": {"A": "1"}'))
    table.write_text(table.read_text() + "\n# Later.\n[tui]\nmouse = true\n")
    result = repo.memory.disconnect("claude-code")
    assert json.loads(hooks.read_text()) == {"hooks": {"Stop": [{"matcher": "", "hooks": [own]}]}, "model": "x"}
    assert (result.files, '"env"' in servers.read_text()) == ([".claude/settings.json"], True)
    assert result.steps[0].startswith(".mcp.json has an entry")
    repo.memory.disconnect("codex")
    assert table.read_text().strip() == "# Later.\n[tui]\nmouse = true"


RELEASED_HOOK = {
    "matcher": "",
    "hooks": [{"type": "command", "command": "darwin-memo hook SessionStart", "timeout": 10}],
}
RELEASED = {
    ".mcp.json": json.dumps({"mcpServers": {"darwin-memo": {"command": "darwin-memo", "args": ["mcp"]}}}, indent=2),
    ".claude/settings.json": json.dumps({"hooks": {"SessionStart": [RELEASED_HOOK]}}, indent=2),
    ".codex/config.toml": '[mcp_servers.darwin-memo]\ncommand = "darwin-memo"\nargs = ["mcp"]\n',
}


@pytest.mark.parametrize("how", ["upgrade", "connect", None])
def test_settings_of_the_first_release_are_renewed_and_taken_out(repo, how):
    before = files(repo)
    save(repo, RELEASED)
    assert "claude-code lacks settings" in advice(repo)
    if how == "upgrade":
        assert repo.memory.upgrade().files == sorted(RELEASED)
        assert "codex has no hooks" in advice(repo)
    for client in ("claude-code", "codex") if how == "connect" else ():
        repo.memory.connect(client)
    if how:
        assert json.loads((repo.path / ".mcp.json").read_text())["mcpServers"]["darwin-memo"]["alwaysLoad"] is True
        hooks = json.loads((repo.path / ".claude/settings.json").read_text())["hooks"]
        assert (hooks.keys(), hooks["SessionStart"]) == (MOMENTS.keys(), [RELEASED_HOOK])
        table = tomllib.loads((repo.path / ".codex/config.toml").read_text())
        assert table["mcp_servers"]["darwin-memo"]["omit_tools_from"] == ["deferred"]
        assert table["mcp_optional_startup_grace_ms"] > 1000
    for client in ("claude-code", "codex"):
        repo.memory.disconnect(client)
    assert files(repo) == before


def test_connect_and_doctor_say_what_is_left_to_do(repo):
    repo.commit({".gitignore": ".codex/\n", ".codex/config.toml": "[features]\nhooks = false\n"})
    for said in (repo.cli("connect", "codex").stdout, advice(repo)):
        assert all(part in said for part in ("Trust the hooks", "Git ignores .codex/hooks.json", "features.hooks"))
    assert "hooks" not in " ".join(repo.memory.connect("codex", hooks=False).steps)


def test_no_tool_call_is_denied_to_a_teammate_without_the_program(repo):
    """Copilot, which also runs Claude Code's hooks, takes a failed hook for a denial. Gemini does for prompts too."""
    for client in CLIENTS:
        repo.memory.connect(client)
        commands = re.findall(r'"(darwin-memo hook .*?)"', (repo.path / named(client).hooks_file).read_text())
        denying = [each for each in commands if client == "gemini" or "PreToolUse" in each]
        codes = {
            subprocess.run(["/bin/sh", "-c", each], env={"PATH": ""}, capture_output=True).returncode
            for each in denying
        }
        assert codes == {0}


VALUES = st.recursive(st.text('a"/*,}{[\\ :'), lambda inner: st.lists(inner) | st.dictionaries(st.text('ab"}'), inner))


@given(st.dictionaries(st.text("ab}"), VALUES), st.dictionaries(st.text("ab"), VALUES), st.sampled_from([None, 2]))
def test_adding_changes_nothing_else(outer, inner, indent):
    source = json.dumps({"servers": inner} | outer, indent=indent)
    assert json.loads(jsonc.add(source, ("servers", "new"), {"x": 1})) == outer | {"servers": inner | {"new": {"x": 1}}}


@given(st.dictionaries(st.text("ab}"), VALUES, min_size=1), st.sampled_from([None, 2]), st.data())
def test_removing_changes_nothing_else(members, indent, data):
    key = data.draw(st.sampled_from(sorted(members)))
    rest = {name: value for name, value in members.items() if name != key}
    source = json.dumps({"first": 1, "list": [0, members]}, indent=indent)
    assert json.loads(jsonc.remove(source, ("list", 1, key))) == {"first": 1, "list": [0, rest] if rest else [0]}
