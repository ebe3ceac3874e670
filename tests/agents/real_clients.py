"""The real Claude Code, Codex and Gemini CLI against a scripted model, after nothing but `init` and `connect`.

Not among the usual tests, since it installs them from npm and needs tmux and the right to make namespaces:

    tools/dev test tests/agents/real_clients.py

Each client runs with an empty environment, a new home and a dummy key, and can reach only loopback.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents import scripted_model
from tests.repo import LESSON, SHOP, Repo

PACKAGES = ("@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3", "@google/gemini-cli@0.72.0")
URL = f"http://127.0.0.1:{scripted_model.PORT}"
PROMPT = "Fix the rounding of money in billing"
AT_EDIT, AT_ERROR = "Halves go to the even neighbour.", "Load the tax fixture first."
OLD, NEW = "    return a + b", "    return round(a + b)"
CHECK, COMMIT = "sh check.sh", "git commit -qam Work"
CODEX = f"""\
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false }}
model_providers.mock = {{ name = "mock", base_url = "{URL}/v1", wire_api = "responses", env_key = "MOCK_KEY" }}
"""
# What a person does once: start Codex, and choose to trust the project's hooks.
TRUST = """
export TMUX_TMPDIR=$HOME
tmux new-session -d -x 150 -y 50 codex
until tmux capture-pane -p | grep -q 'Trust all and continue'; do sleep 1; done
sleep 1; tmux send-keys "$(tmux capture-pane -p | grep 'Trust all and continue' | grep -o '[0-9]')"
until grep -q trusted_hash "$HOME/.codex/config.toml"; do sleep 1; tmux send-keys Enter; done
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory, installer_environment):
    folder = tmp_path_factory.mktemp("clients")
    (folder / "package.json").write_text(json.dumps({"allowScripts": {"@anthropic-ai/claude-code": True}}))
    subprocess.run(["npm", "install", "--no-audit", *PACKAGES], cwd=folder, env=installer_environment, check=True)
    programs = folder / "node_modules/.bin"
    (programs / "node").symlink_to(shutil.which("node"))
    (programs / "darwin-memo").symlink_to(Path(sys.executable).with_name("darwin-memo"))
    return programs


def claude_code(project, _home):
    file = {"file_path": str(project / "shop/calc.py")}
    steps = [
        ("Read", file),
        ("Edit", file | {"old_string": OLD, "new_string": NEW}),
        ("Bash", {"command": CHECK}),
        ("mcp__darwin-memo__memory_query", {"query": PROMPT}),
        ("Bash", {"command": COMMIT}),
    ]
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    variables = [f"ANTHROPIC_BASE_URL={URL}", "ANTHROPIC_API_KEY=dummy", *(f"{name}=1" for name in quiet)]
    allowed = f"Read,Edit,Bash({CHECK}),Bash({COMMIT}),mcp__darwin-memo"
    return steps, variables, ["claude", "-p", PROMPT, "--permission-mode", "default", "--allowedTools", allowed]


def codex(project, home):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(f'{CODEX}[projects."{project}"]\ntrust_level = "trusted"\n')
    patch = f"*** Begin Patch\n*** Update File: shop/calc.py\n@@\n-{OLD}\n+{NEW}\n*** End Patch\n"
    calls = [
        ("exec_command", {"cmd": "cat shop/calc.py"}),
        ("apply_patch", patch),
        ("exec_command", {"cmd": CHECK}),
        ("mcp__darwin_memo__memory_query", {"query": PROMPT}),
        ("exec_command", {"cmd": COMMIT}),
    ]
    steps = [("exec", f"text(await tools.{name}({json.dumps(given)}))") for name, given in calls]
    return steps, ["MOCK_KEY=dummy"], ["codex", "exec", "-s", "workspace-write", "--add-dir", ".git", PROMPT]


def gemini(project, home):
    (home / ".gemini").mkdir()
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    (home / ".gemini/settings.json").write_text(json.dumps(settings))
    (home / ".gemini/trustedFolders.json").write_text(json.dumps({str(project): "TRUST_FOLDER"}))
    file = {"file_path": "shop/calc.py"}
    steps = [
        ("read_file", file),
        ("replace", file | {"instruction": "Round", "old_string": OLD, "new_string": NEW}),
        ("run_shell_command", {"command": CHECK}),
        ("mcp_darwin-memo_memory_query", {"query": PROMPT}),
        ("run_shell_command", {"command": COMMIT}),
    ]
    variables = ["GEMINI_API_KEY=dummy", f"GOOGLE_GEMINI_BASE_URL={URL}"]
    return steps, variables, ["gemini", "-m", "gemini-2.5-pro", "--approval-mode", "yolo", "-p", PROMPT]


@pytest.mark.parametrize("client", [claude_code, codex, gemini])
def test_the_model_gets_each_lesson_at_its_moment_and_the_commit_holds_the_ticket(tmp_path, programs, client):
    repo = Repo.create(tmp_path / "shop", SHOP | {"check.sh": "echo \"KeyError: 'vat'\" >&2; exit 3\n"})
    cued = [repo.memory.add(AT_EDIT, on_code=[r"round\("]).id, repo.memory.add(AT_ERROR, on_error=["KeyError"]).id]
    repo.cli("connect", client.__name__.replace("_", "-"), PATH=f"{programs}:/usr/bin:/bin")
    repo.git("config", "user.name", "test")
    repo.git("config", "user.email", "test@example.invalid")
    repo.commit()
    repo.branch("work")
    (home := tmp_path / "home").mkdir()
    steps, variables, command = client(repo.path, home)
    (script := tmp_path / "script.json").write_text(json.dumps([{"name": a, "input": b} for a, b in steps]))
    variables += [f"HOME={home}", f"PATH={programs}:/usr/sbin:/usr/bin:/bin", "DARWIN_MEMO_MODEL=none"]
    # Whatever the client leaves running ends with the namespace.
    isolated = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "env", "-i", *variables]
    isolated += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]
    if client is codex:
        subprocess.run([*isolated, "sh", "-c", TRUST], cwd=repo.path, check=True, timeout=120)
    model = [sys.executable, scripted_model.__file__, script, tmp_path / "requests.json"]
    subprocess.run([*isolated, *model, *command], cwd=repo.path, check=True)

    requests = json.loads((tmp_path / "requests.json").read_text())
    arrivals = [next(n for n, each in enumerate(requests) if text in each) for text in (LESSON, AT_EDIT, AT_ERROR)]
    assert arrivals == [0, 2, 3]
    assert "memory_query" in requests[0]
    assert "Shown to you already" in requests[4]
    assert [requests[-1].count(text) for text in (LESSON, AT_EDIT, AT_ERROR)] == [1, 1, 1]
    assert "You were shown the lessons" in requests[-1]
    (ticket,) = repo.memory.tickets()
    assert set(ticket.lessons) == {repo.lesson, *cued}
    assert ticket.id in repo.git("show", "--name-only")
