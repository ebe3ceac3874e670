import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from darwin_memo import MemoError
from darwin_memo.agents import jsonc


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


VALUES = st.recursive(st.text('a"/*,}{[\\ :'), lambda inner: st.lists(inner) | st.dictionaries(st.text('ab"}'), inner))


@given(st.dictionaries(st.text("ab}"), VALUES), st.dictionaries(st.text("ab"), VALUES), st.sampled_from([None, 2]))
def test_adding_changes_nothing_else(outer, inner, indent):
    source = json.dumps({"servers": inner} | outer, indent=indent)
    assert json.loads(jsonc.add(source, ("servers", "new"), {"x": 1})) == outer | {"servers": inner | {"new": {"x": 1}}}
