"""The real Claude Code, Codex and Gemini CLI against a scripted model, after nothing but `init` and `connect`.

Not among the usual tests, since it installs them from npm and needs tmux and the right to make namespaces:

    tools/dev test tests/agents/real_clients.py

Each client runs with an empty environment, a new home and a dummy key, and can reach only loopback.
REAL_CLIENTS_LESSONS may name a JSON Lines file of other lessons that fit the brief, and REAL_CLIENTS_FOLDER a folder
in which the clients stay installed from one run to the next.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents import scripted_model
from tests.agents.scripted_model import ERRAND, PROMPT
from tests.repo import SHOP, Repo

PACKAGES = ("@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3", "@google/gemini-cli@0.72.0")
URL = f"http://127.0.0.1:{scripted_model.PORT}"
AT_ERROR = "Load the tax fixture first."
OLD, NEW = "    return a + b", "    return round(a + b)"
CHECK, FAIL, COMMIT = "sh check.sh", "sh fail.sh", "git commit -qam Work"
SCRIPTS = {"check.sh": "echo fine\n", "fail.sh": "echo \"KeyError: 'vat'\" >&2; exit 3\n"}
SAVED = "Refunds need an idempotency key."
TOOLS = ("memory_query", "memory_add", "memory_feedback", "memory_inspect", "memory_history")
TOPICS = """\
invoices refunds coupons carts parcels suppliers warehouses currencies receipts reviews vouchers subscriptions
returns catalogues bundles wishlists couriers tariffs quotas backorders payouts""".split()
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
    folder = Path(installer_environment.get("REAL_CLIENTS_FOLDER") or tmp_path_factory.mktemp("clients"))
    programs = folder / "node_modules/.bin"
    if not programs.exists():
        (folder / "package.json").write_text(json.dumps({"allowScripts": {"@anthropic-ai/claude-code": True}}))
        subprocess.run(["npm", "install", "--no-audit", *PACKAGES], cwd=folder, env=installer_environment, check=True)
    ours = tmp_path_factory.mktemp("programs")
    (ours / "node").symlink_to(shutil.which("node"))
    (ours / "darwin-memo").symlink_to(Path(sys.executable).with_name("darwin-memo"))
    return f"{ours}:{programs}:/usr/sbin:/usr/bin:/bin"


def step(name, **given):
    return {"name": name, "input": given}


class ClaudeCode:
    name = "claude-code"
    variables = (
        f"ANTHROPIC_BASE_URL={URL}",
        "ANTHROPIC_API_KEY=dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
        "DISABLE_TELEMETRY=1",
        "DISABLE_AUTOUPDATER=1",
    )
    allowed = f"Read,Edit,Bash({CHECK}),Bash({FAIL}),Bash({COMMIT}),mcp__darwin-memo"
    command = ("claude", "-p", PROMPT, "--permission-mode", "default", "--allowedTools", allowed)

    def prepare(self, project, _home):
        self.file = str(project / "shop/calc.py")

    def read(self):
        return step("Read", file_path=self.file)

    def edit(self):
        return step("Edit", file_path=self.file, old_string=OLD, new_string=NEW)

    def shell(self, command):
        return step("Bash", command=command)

    def ours(self, tool, **given):
        return step(f"mcp__darwin-memo__{tool}", **given)

    def delegate(self):
        given = {"description": "Look", "prompt": ERRAND, "subagent_type": "general-purpose"}
        return [step("Agent", **given, run_in_background=False)]


class Codex:
    """Its sandbox keeps .git read-only, so it cannot commit without a person's leave."""

    name = "codex"
    variables = ("MOCK_KEY=dummy",)
    command = ("codex", "exec", "-s", "workspace-write", "--add-dir", ".git", PROMPT)

    def prepare(self, project, home):
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(f'{CODEX}[projects."{project}"]\ntrust_level = "trusted"\n')

    def call(self, tool, given):
        return {"name": "exec", "input": f"text(await tools.{tool}({json.dumps(given)}))"}

    def read(self):
        return self.shell("cat shop/calc.py")

    def edit(self):
        patch = f"*** Begin Patch\n*** Update File: shop/calc.py\n@@\n-{OLD}\n+{NEW}\n*** End Patch\n"
        return self.call("apply_patch", patch)

    def shell(self, command):
        return self.call("exec_command", {"cmd": command})

    def ours(self, tool, **given):
        return self.call(f"mcp__darwin_memo__{tool}", given)

    def delegate(self):
        spawn = step("collaboration.spawn_agent", task_name="look", message=ERRAND, fork_turns="none")
        return [spawn, step("collaboration.wait_agent")]


class Gemini:
    name = "gemini"
    variables = ("GEMINI_API_KEY=dummy", f"GOOGLE_GEMINI_BASE_URL={URL}")
    command = ("gemini", "-m", "gemini-2.5-pro", "--approval-mode", "yolo", "-p", PROMPT)

    def prepare(self, project, home):
        (home / ".gemini").mkdir()
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"compressionThreshold": 0.005},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        (home / ".gemini/settings.json").write_text(json.dumps(settings))
        (home / ".gemini/trustedFolders.json").write_text(json.dumps({str(project): "TRUST_FOLDER"}))

    def read(self):
        return step("read_file", file_path="shop/calc.py")

    def edit(self):
        return step("replace", file_path="shop/calc.py", instruction="Round", old_string=OLD, new_string=NEW)

    def shell(self, command):
        return step("run_shell_command", command=command)

    def ours(self, tool, **given):
        return step(f"mcp_darwin-memo_{tool}", **given)


def write_lessons(path):
    """21 lessons of about 5,700 characters in all, which nearly fill the brief."""
    lines = []
    for number, topic in enumerate(TOPICS):
        text = (
            f"The {topic} are cached for {number + 2} minutes, so a test that changes {topic} must clear that cache "
            f"first. Otherwise it passes alone and fails in the whole suite, where an earlier test has read the {topic}. "
            f"A new field of the {topic} also needs a migration."
        )
        lines.append(json.dumps({"text": text, "paths": ["shop/**/*.py", f"tests/{topic}/**"]}))
    path.write_text("\n".join(lines))
    return path


class Bench:
    """A project after `init`, `connect` and an import, and the client that works in it."""

    def __init__(self, folder, programs, client):
        self.folder, self.client = folder, client
        self.repo = repo = Repo.bare_project(folder / "shop", SHOP | SCRIPTS)
        repo.git("config", "user.name", "test")
        repo.git("config", "user.email", "test@example.invalid")
        repo.cli("init", PATH=programs)
        repo.cli("connect", client.name, PATH=programs)
        lessons = Path(os.environ.get("REAL_CLIENTS_LESSONS") or write_lessons(folder / "lessons.jsonl"))
        repo.cli("import", lessons)
        self.texts = [json.loads(line)["text"] for line in lessons.read_text().splitlines()]
        repo.commit()
        repo.branch("work")
        (home := folder / "home").mkdir()
        client.prepare(repo.path, home)
        self.variables = [*client.variables, f"HOME={home}", f"PATH={programs}", "DARWIN_MEMO_MODEL=none"]
        if client.name == "codex":
            self.isolated("sh", "-c", TRUST)

    def isolated(self, *command):
        """Whatever the client leaves running ends with the namespace."""
        start = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "env", "-i", *self.variables]
        start += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]
        subprocess.run([*start, *command], cwd=self.repo.path, check=True, timeout=240)

    def run(self, *steps, options=()):
        """The text of each request, by who made it."""
        script, log = self.folder / "script.json", self.folder / "requests.json"
        script.write_text(json.dumps(steps))
        self.isolated(sys.executable, scripted_model.__file__, script, log, *self.client.command, *options)
        requests = {}
        for asker, bodies in json.loads(log.read_text()).items():
            requests[asker] = ["\n".join(strings(json.loads(body))) for body in bodies]
        return requests

    def lacking_in(self, request):
        """Gemini CLI escapes angle brackets in what a hook says."""
        request = request.replace("&lt;", "<").replace("&gt;", ">")
        return [text for text in self.texts if text not in request]


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from strings(part)


def fences(request):
    """Each time that we showed lessons has a marker of its own."""
    return set(re.findall(r"lessons-[0-9a-f]{12}", request))


@pytest.fixture(params=[ClaudeCode, Codex, Gemini])
def bench(request, tmp_path, programs):
    return Bench(tmp_path, programs, request.param())


def test_a_task_starts_with_every_lesson_hears_no_more_and_its_commit_holds_the_ticket(bench):
    client, repo = bench.client, bench.repo
    requests = bench.run(client.read(), client.edit(), client.shell(CHECK), client.shell(COMMIT))["agent"]
    assert not bench.lacking_in(requests[0])
    assert "The brief is complete" in requests[0]
    assert len(requests) == 5  # A blocked stop would add one.
    assert fences(requests[4]) == fences(requests[0])
    (ticket,) = repo.memory.tickets()
    (ours,) = repo.git("show", "--name-only", "--format=", "--", ".darwin-memo").split()
    assert ticket.id in ours
    assert repo.git("status", "--porcelain") == ""


def test_the_five_tools_work_and_an_error_brings_its_lesson_again(bench):
    client, repo = bench.client, bench.repo
    cure = repo.memory.add(AT_ERROR, on_error=["KeyError"]).id
    repo.commit()
    requests = bench.run(
        client.shell(FAIL),
        client.ours("memory_query", query="tax fixture"),
        client.ours("memory_inspect", id=cure),
        client.ours("memory_history", query="tax fixture"),
        client.ours("memory_feedback", disputed=[cure]),
        client.ours("memory_add", text=SAVED, paths=["shop/**"]),
    )["agent"]
    # On a busy machine, Claude Code asks its model before our server has started.
    assert [tool for tool in TOOLS if tool not in requests[2]] == []
    assert "Shown to you already" in requests[2]
    assert "The history has nothing on that" in requests[4]
    assert [request.count(AT_ERROR) for request in requests[:2]] == [1, 2]
    assert requests[3].count(AT_ERROR) > requests[2].count(AT_ERROR)
    assert "Recorded. Until a person decides" in requests[5]
    assert SAVED in [lesson.text for lesson in repo.memory.list()]


@pytest.mark.parametrize("bench", [ClaudeCode, Codex], indirect=True)
def test_a_subagent_gets_the_brief(bench):
    """Gemini CLI has no event for one."""
    assert not bench.lacking_in(bench.run(*bench.client.delegate())["subagent"][0])


@pytest.mark.parametrize("bench", [ClaudeCode, Codex], indirect=True)
def test_the_brief_comes_again_after_compaction(bench):
    client = bench.client
    requests = bench.run(client.read(), client.edit(), client.shell(CHECK) | {"tokens": 980_000})
    first, *_, last = requests["agent"]
    assert requests["summary"]
    assert not bench.lacking_in(last)
    assert len(fences(last) - fences(first)) == 1


@pytest.mark.parametrize("bench", [Gemini], indirect=True)
def test_without_an_event_for_compaction_the_brief_comes_with_the_next_tools_result(bench):
    """Gemini CLI summarises only turns that have ended."""
    bench.run(bench.client.shell("seq 6000"))
    requests = bench.run(bench.client.shell(CHECK), options=("--resume", "latest"))
    assert requests["summary"]
    assert [len(fences(request)) for request in requests["agent"]] == [0, 1]
    assert not bench.lacking_in(requests["agent"][1])
