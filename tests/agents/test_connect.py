import json
import re
import shutil
import subprocess
import sys
import tomllib
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from darwin_memo import MemoError
from darwin_memo.agents import jsonc
from darwin_memo.agents.clients import CLIENTS, load_client
from tests.repo import Repo


@pytest.fixture
def repo(repo):
    """With a brief of the team's own size, so that `upgrade` has only the clients' settings to change."""
    repo.configure(recall={"brief_tokens": 1000})
    return repo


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
        assert settings["hooks"][event][-1]["hooks"][0]["command"] == f"darwin-memo hook {event} 2>/dev/null || true"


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
        assert set(repo.memory.connect(client).files) == {
            load_client(client).server_file,
            load_client(client).hooks_file,
        }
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
        (client, load_client(client).hooks_file, each)
        for client in ("claude-code", "gemini")
        for each in LAID_OUT + ODD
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


# By release and client, the files that its `connect` wrote.
RELEASED = json.loads((Path(__file__).parent / "released_settings.json").read_text())
EARLIER = [(release, client) for release, connected in RELEASED.items() for client in connected]


def parsed(repo):
    contents = {name: content.decode() for name, content in files(repo).items() if content}
    return {name: (tomllib.loads if name.endswith(".toml") else json.loads)(text) for name, text in contents.items() if name.endswith((".json", "config.toml"))}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize(("release", "client"), EARLIER)
def test_settings_of_an_earlier_release_are_renewed_and_taken_out(repo, release, client):
    before, earlier = files(repo), RELEASED[release][client]
    repo.memory.connect(client, hooks=load_client(client).hooks_file in earlier)
    fresh = parsed(repo)
    for mend in (
        repo.memory.upgrade,
        lambda: repo.memory.connect(client, hooks=load_client(client).hooks_file in earlier),
    ):
        repo.memory.disconnect(client)
        save(repo, earlier)
        assert ("lacks settings" in advice(repo)) == (parsed(repo) != fresh)
        mend()
        assert parsed(repo) == fresh
        assert "lacks settings" not in advice(repo)
    repo.memory.disconnect(client)
    save(repo, earlier)
    assert repo.memory.disconnect(client).steps == []
    assert files(repo) == before


def test_upgrade_keeps_what_the_user_changed_in_our_hooks_and_names_what_it_could_not_merge(repo):
    path, own = ".claude/settings.json", {"type": "command", "command": "say done"}
    hooks = json.loads(RELEASED["0.2.0"]["claude-code"][path])["hooks"]
    hooks["PreToolUse"][0]["hooks"].append(own)
    hooks["PreToolUse"][0]["hooks"][0]["timeout"] = 99
    hooks["Stop"][0]["hooks"][0]["command"] = "uv run darwin-memo hook Stop"
    hooks["SessionEnd"][0]["hooks"][0]["command"] = "~/bin/darwin-memo hook SessionEnd 2>/dev/null || :"
    cursor = RELEASED["0.2.0"]["cursor"][".cursor/hooks.json"].replace('"Shell"', '"Shell|Task"', 1)
    save(repo, {path: f"// Ours.\n{json.dumps({'hooks': hooks}, indent=2)}", ".cursor/hooks.json": cursor})
    *notes, git_hooks = repo.memory.upgrade().notes
    assert ".git/hooks/pre-commit" in git_hooks
    source = (repo.path / path).read_text()
    after = jsonc.loads(source)["hooks"]
    ours = {"type": "command", "command": "darwin-memo hook PreToolUse 2>/dev/null || true", "timeout": 99}
    assert after["PreToolUse"] == [
        {"matcher": "Bash", "hooks": [own]},
        {"matcher": "Bash|Edit|MultiEdit|Write|NotebookEdit", "hooks": [ours]},
    ]
    assert (after["Stop"], after["SessionEnd"], source[:8]) == (hooks["Stop"], hooks["SessionEnd"], "// Ours.")
    assert '"Shell|Task"' in (repo.path / ".cursor/hooks.json").read_text()
    command, matcher = notes
    assert all(part in command for part in (path, "the Stop hook", "2>/dev/null || true"))
    assert all(part in matcher for part in (".cursor/hooks.json", "preToolUse", "to it: Write."))
    assert all(note in advice(repo) for note in notes)
    assert command in repo.memory.connect("claude-code").steps
    assert "by hand" in repo.memory.disconnect("claude-code").steps[0]


def test_upgrade_says_that_codex_needs_trust_again(repo):
    save(repo, RELEASED["0.2.0"]["codex"])
    assert ["trust ours again" in note for note in repo.memory.upgrade().notes] == [True, False]
    assert repo.memory.upgrade().notes == []


def project_in(repo, name):
    project = Repo(repo.path / name)
    project.write({".darwin-memo/config.yaml": "format: 1\n"})
    return project


def test_copilot_s_hooks_go_to_the_top_of_the_repository_and_stay_while_a_project_needs_them(tmp_path):
    repo, hooks = Repo.bare_project(tmp_path / "both", {"README.md": ""}), load_client("copilot").hooks_file
    api, web = project_in(repo, "api"), project_in(repo, "web")
    before = files(repo)
    assert api.memory.connect("copilot").files == [".github/mcp.json", f"../{hooks}"]
    assert web.memory.connect("copilot").files == [".github/mcp.json"]
    assert "no hooks" not in advice(api)
    assert "../web/.github/mcp.json" in api.memory.disconnect("copilot").steps[0]
    assert (repo.path / hooks).exists()
    web.memory.disconnect("copilot")
    assert files(repo) == before


@pytest.mark.parametrize("how", ["upgrade", "connect", "disconnect"])
def test_copilot_s_hooks_leave_the_subfolder_where_an_earlier_release_put_them(tmp_path, how):
    repo, hooks = Repo.bare_project(tmp_path / "both", {"README.md": ""}), load_client("copilot").hooks_file
    api, earlier = project_in(repo, "api"), RELEASED["0.2.0"]["copilot"]
    save(api, earlier | {hooks: earlier[hooks].replace(": 10", ": 25")})
    assert "lacks settings" in advice(api)
    if how == "upgrade":
        assert {hooks, f"api/{hooks}"} <= set(api.memory.upgrade().files)
    else:
        getattr(api.memory, how)("copilot")
    assert not (api.path / ".github/hooks").exists()
    if how == "disconnect":
        assert not (repo.path / ".github").exists()
    else:
        (start,) = json.loads((repo.path / hooks).read_text())["hooks"]["sessionStart"]
        assert (start["timeoutSec"], start["bash"]) == (25, load_client("copilot").command("SessionStart"))


def test_vs_code_may_migrate_its_server_entry(repo):
    repo.memory.connect("vscode")
    entry = json.loads((repo.path / ".vscode/mcp.json").read_text())["servers"]["darwin-memo"]
    assert "${" not in json.dumps(entry)
    repo.write({".vscode/mcp.json": None, ".mcp.json": json.dumps({"mcpServers": {"darwin-memo": entry}})})
    assert "vscode has no server" not in advice(repo)
    entry["args"] += ["--store", "/home/me/shop"]
    repo.write({".mcp.json": json.dumps({"mcpServers": {"darwin-memo": entry}})})
    assert "/home/me/shop, which teammates do not have" in advice(repo)


def test_connect_and_doctor_say_what_is_left_to_do(repo):
    repo.commit({".gitignore": ".codex/\n", ".codex/config.toml": "[features]\nhooks = false\n"})
    for said in (repo.cli("connect", "codex").stdout, advice(repo)):
        assert all(part in said for part in ("Trust the hooks", "Git ignores .codex/hooks.json", "features.hooks"))
    assert "hooks" not in " ".join(repo.memory.connect("codex", hooks=False).steps)


def program(folder, script):
    save(Repo(folder), {"darwin-memo": f"#!/bin/sh\n{script}\n"})
    (folder / "darwin-memo").chmod(0o755)
    return str(folder)


NAMESAKE = "echo 'usage: darwin-memo [-h] {demo}' >&2; exit 2"


@pytest.mark.parametrize("client", CLIENTS)
def test_a_teammate_without_the_program_or_with_its_namesake_notices_no_hook(repo, tmp_path, client):
    repo.memory.connect(client)
    commands = re.findall(r'"(darwin-memo hook .*?)"', (repo.path / load_client(client).hooks_file).read_text())
    assert len(commands) == len(load_client(client).hooks)
    outputs = {
        str(tmp_path / "none"): b"",
        program(tmp_path / "namesake", NAMESAKE): b"",
        program(tmp_path / "answering", "echo '{}'"): b"{}\n",
    }
    for shell, command, path in product(filter(None, map(shutil.which, ("sh", "bash"))), commands, outputs):
        done = subprocess.run([shell, "-c", command], env={"PATH": path}, input=b"{}", capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, outputs[path], b"")


def test_doctor_names_a_namesake_since_the_hooks_do_not(repo, tmp_path, monkeypatch):
    repo.memory.connect("gemini")
    for script, is_named in ((f'exec "{sys.executable}" -m darwin_memo "$@"', False), (NAMESAKE, True)):
        monkeypatch.setenv("PATH", program(tmp_path / "bin", script), prepend=":")
        assert ("PyPI project of the same name" in advice(repo)) == is_named


def test_copilot_s_cloud_agent_is_said_to_need_its_own_server_entry(repo):
    assert "repository's settings on GitHub" in " ".join(repo.memory.connect("copilot").steps)


VALUES = st.recursive(st.text('a"/*,}{[\\ :'), lambda inner: st.lists(inner) | st.dictionaries(st.text('ab"}'), inner))


@pytest.mark.slow
@given(st.dictionaries(st.text("ab}"), VALUES), st.dictionaries(st.text("ab"), VALUES), st.sampled_from([None, 2]))
def test_adding_changes_nothing_else(outer, inner, indent):
    source = json.dumps({"servers": inner} | outer, indent=indent)
    assert json.loads(jsonc.add(source, ("servers", "new"), {"x": 1})) == outer | {"servers": inner | {"new": {"x": 1}}}


@pytest.mark.slow
@given(st.dictionaries(st.text("ab}"), VALUES, min_size=1), st.sampled_from([None, 2]), st.data())
def test_removing_changes_nothing_else(members, indent, data):
    key = data.draw(st.sampled_from(sorted(members)))
    rest = {name: value for name, value in members.items() if name != key}
    source = json.dumps({"first": 1, "list": [0, members]}, indent=indent)
    assert json.loads(jsonc.remove(source, ("list", 1, key))) == {"first": 1, "list": [0, rest] if rest else [0]}
