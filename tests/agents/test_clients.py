import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from darwin_memo.agents import settings
from darwin_memo.agents.clients import CLIENTS, load_client, read_hook_call
from darwin_memo.agents.clients.payload import files_printed
from darwin_memo.agents.events import MOMENTS
from tests.agents.payloads import COMMAND, OUTPUT, PATCH, WHEN, common, tool, work
from tests.repo import Repo


@pytest.fixture
def folder(tmp_path):
    Repo(tmp_path).write({".git": "", "shop/calc.py": "", "shop/a b.py": ""})
    return tmp_path


def event(client, name, folder, **fields):
    return read_hook_call(name, common(client, folder) | fields, client)[1]


def connect(folder, *clients):
    for client in map(load_client, clients):
        Repo(folder).write({name: change("") for name, change in settings.additions(client).items()})


@pytest.mark.parametrize("client", CLIENTS)
def test_the_same_work_gives_the_same_events(folder, client):
    events = {step: read_hook_call(*sent, client)[1] for step, sent in work(client, folder).items()}
    path = str(folder / "shop/calc.py")
    assert {(each.conversation, each.cwd) for each in events.values()} == {("one", str(folder))}
    assert (events["prompt"].prompt, events["read"].read) == ("Round the billing money", (path,))
    (edit,) = events["edit"].edits
    assert (edit.path, edit.added, edit.removed) == (path, ["    return round(a)"], ["    return a"])
    assert (events["command"].command, events["command"].output) == (COMMAND, "")
    failed = None if client in ("codex", "vscode") else True
    assert (events["failure"].command, events["failure"].output, events["failure"].failed) == (COMMAND, OUTPUT, failed)
    dropped = {"gemini": {"command"}}
    assert {step for step, each in events.items() if not each.delivers} == dropped.get(client, set())


def standard(name):
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": "Mind."}}


BLOCK = {"decision": "block", "reason": "From darwin-memo: Mind."}
REPLIES = {
    "claude-code": (standard("PostToolUse"), BLOCK),
    "codex": (standard("PostToolUse"), BLOCK),
    "gemini": (standard("AfterTool"), BLOCK),
    "cursor": ({"additional_context": "Mind."}, {"followup_message": BLOCK["reason"]}),
    "copilot": ({"additionalContext": "Mind."}, BLOCK),
    "vscode": (standard("PostToolUse"), {"hookSpecificOutput": {"hookEventName": "Stop"} | BLOCK}),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_each_is_answered_in_its_own_form(folder, client):
    steps = (read_hook_call(*work(client, folder)[step], client) for step in ("edit", "stop"))
    assert tuple(caller.reply(each, "Mind.") for caller, each in steps) == REPLIES[client]


@pytest.mark.parametrize("client", CLIENTS)
def test_only_what_a_person_typed_is_a_prompt(folder, client):
    inserted = "<hook_context>Round money.</hook_context>"
    for prompt in (
        "<task-notification>\n<status>done</status>",
        BLOCK["reason"],
        inserted,
        f"{inserted} {BLOCK['reason']}",
        " ",
    ):
        assert event(client, "UserPromptSubmit", folder, prompt=prompt) is None
    asked = "Why is <task-notification> or <hook_context> in the log?"
    assert event(client, "UserPromptSubmit", folder, prompt=f"{inserted}\n\n{asked}").prompt == asked


def test_what_a_client_would_drop_is_marked_and_a_failed_edit_is_none(folder):
    refused = {"llmContent": "Output: x", "error": {"message": "Not allowed"}}
    assert not event(
        "gemini", "PostToolUse", folder, **tool("run_shell_command", {"command": "x"}, tool_response=refused)
    ).delivers
    assert event("gemini", "PostToolUse", folder, **tool("replace", {"file_path": "a"}, tool_response=refused)) is None
    assert (
        event("codex", "PostToolUse", folder, **tool("apply_patch", {"command": PATCH}, tool_response="Exit code: 1"))
        is None
    )
    assert event("claude-code", "PostToolUseFailure", folder, **tool("Edit", {"file_path": "a"})) is None
    assert not event("cursor", "Stop", folder, status="aborted").delivers


def test_stop_loops_compactions_and_subagents(folder):
    assert [event("cursor", "Stop", folder, loop_count=count).continued for count in (0, 1)] == [False, True]
    assert event("codex", "Stop", folder, stop_hook_active=True).continued
    assert event("gemini", "PreCompact", folder, trigger="auto") is None
    forgetting = {client for client in CLIENTS if event(client, "PreCompact", folder, trigger="manual").forgets}
    assert forgetting == {"gemini", "cursor", "copilot", "vscode"}
    for client in ("claude-code", "codex", "vscode", "copilot"):
        started = event(client, "SubagentStart", folder, **{"agentName" if client == "copilot" else "agent_id": "a"})
        assert started.subagent and started.delivers


def test_a_patch_of_several_files_and_a_file_written_whole(folder):
    patch = "*** Begin Patch\r\n*** Add File: a.py\r\n+++x\r\n*** Update File: b.py\r\n*** Move to: c.py\r\n@@\r\n-y\r\n*** End Patch"
    by_shell = tool(
        "Bash", {"command": f"apply_patch <<E\n{patch}\nE"}, tool_response="Success. Updated the following files:"
    )
    edits = event("codex", "PostToolUse", folder, **by_shell).edits
    assert [(os.path.basename(each.path), each.added, each.removed) for each in edits] == [
        ("a.py", ["++x"], []),
        ("b.py", [], []),
        ("c.py", [], ["y"]),
    ]
    (edit,) = event(
        "claude-code", "PostToolUse", folder, **tool("Write", {"file_path": "n.py", "content": "a\r\n\fb\n"})
    ).edits
    assert (edit.added, edit.whole) == (["a", "\fb"], True)


@pytest.mark.parametrize(
    ("command", "names", "only"),
    [
        ("nl -ba shop/calc.py 2>/dev/null | sed -n '1,80p;90p'", ["calc.py"], True),
        ("cd shop && cat 'a b.py' calc.py absent.py", ["a b.py", "calc.py"], True),
        ("head -5 shop/calc.py; pytest 2>&1 | tail -3", ["calc.py"], False),
        ("sed -i s/a/b/ shop/calc.py", [], False),
        ("cat > shop/calc.py <<E\ncat shop/calc.py\nE", [], False),
        ("echo 'x; cat shop/calc.py '", [], False),
    ],
)
def test_a_command_that_prints_a_file_reads_it(folder, command, names, only):
    assert files_printed(command, str(folder)) == (tuple(str(folder / "shop" / name) for name in names), only)


@pytest.mark.parametrize("client", ["cursor", "copilot", "vscode"])
def test_a_client_that_runs_the_hooks_of_others_is_answered_once_in_its_own_form(folder, client):
    files = []
    for added in reversed([client, *load_client(client).also_runs]):
        connect(folder, added)
        files.append(added)
        for name, payload in work(client, folder).values():
            calls = {file: read_hook_call(name, payload | {"cwd": str(folder / "shop")}, file) for file in files}
            assert {file: caller.name for file, (caller, each) in calls.items() if each} == {added: client}
    assert read_hook_call(*work("claude-code", folder)["edit"])[1].edits


def test_copilot_is_known_under_claude_code_s_names_too(folder):
    sent = common("claude-code", folder) | {"timestamp": WHEN}
    caller, prompt = read_hook_call("UserPromptSubmit", sent | {"prompt": "Round money"})
    assert (caller.name, prompt.delivers) == ("copilot", True)
    result = {"text_result_for_llm": "Fine\n<exited with exit code 0>"}
    after = read_hook_call("PostToolUse", sent | tool("Bash", {"command": "x"}, tool_result=result))[1]
    assert (after.output, after.failed) == ("Fine", False)


@pytest.mark.parametrize("client", CLIENTS)
def test_an_edit_is_announced_where_a_reply_can_come_before_it(folder, client):
    _, sent = work(client, folder)["edit"]
    sent.pop("tool_response", None)
    before = read_hook_call("PreToolUse", sent, client)[1]
    matcher = {name: matcher for name, _, matcher in load_client(client).hooks}["PreToolUse"]
    is_hooked = not matcher or bool(re.fullmatch(matcher, sent.get("tool_name") or sent["toolName"]))
    assert is_hooked == (client != "gemini")
    if is_hooked:
        assert (before.about_to_edit, before.edits, before.delivers) == ((str(folder / "shop/calc.py"),), (), True)
    if client != "codex":  # It reads through the shell.
        assert read_hook_call("PreToolUse", work(client, folder)["read"][1], client)[1] is None


@pytest.mark.parametrize(
    ("client", "name", "fields", "attribute", "expected"),
    [
        ("claude-code", "Stop", {"permission_mode": "plan"}, "planning", True),
        ("claude-code", "Stop", {"permission_mode": "default"}, "planning", False),
        ("codex", "Stop", {"permission_mode": "plan"}, "planning", True),
        ("cursor", "SessionStart", {"composer_mode": "plan"}, "planning", True),
        ("claude-code", "SubagentStart", {"agent_type": "Explore"}, "agent_type", "Explore"),
        ("copilot", "SubagentStart", {"agentName": "explore"}, "agent_type", "explore"),
        ("claude-code", "SessionStart", {"source": "fork"}, "resumed", True),
        ("claude-code", "SessionStart", {"source": "resume"}, "resumed", True),
        ("claude-code", "SessionStart", {"source": "compact"}, "resumed", False),
        ("cursor", "PostToolUseFailure", tool("Shell", {"command": "x"}), "delivers", True),
        ("gemini", "UserPromptSubmit", {"prompt": "Go on", "transcript_path": "/nowhere"}, "compactions", None),
    ],
)
def test_what_a_payload_says(folder, client, name, fields, attribute, expected):
    assert getattr(event(client, name, folder, **fields), attribute) == expected


def test_gemini_s_compactions_are_counted_from_its_transcript(folder):
    answer = {"id": "1", "type": "gemini", "content": [{"text": "Got it. Thanks for the additional context!"}]}
    line = json.dumps(answer, separators=(",", ":")) + "\n"
    quoted = json.dumps({"id": "2", "type": "user", "content": [{"text": line}]}, separators=(",", ":")) + "\n"
    for contents, count in (("", 0), (quoted, 0), (line + quoted, 1), (line * 2, 2)):
        (folder / "chat.jsonl").write_text(contents)
        sent = {"prompt": "Go on", "transcript_path": str(folder / "chat.jsonl")}
        assert event("gemini", "UserPromptSubmit", folder, **sent).compactions == count


@pytest.mark.parametrize("connected", [["vscode"], ["vscode", "copilot"]])
def test_a_start_that_either_harness_of_vs_code_may_have_sent_is_answered_once_in_both_forms(folder, connected):
    connect(folder, *connected)
    sent = common("claude-code", folder) | {"timestamp": WHEN, "source": "new"}
    calls = [read_hook_call("SessionStart", sent, file) for file in connected]
    replies = [caller.reply(start, "Mind.") for caller, start in calls if start]
    assert replies == [standard("SessionStart") | {"additionalContext": "Mind."}]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_default_brief_and_its_frame_fit_every_reply(client):
    assert load_client(client).start_room >= load_client(client).room >= 4 * 2000 + 1000


@given(st.data())
def test_a_field_of_any_type_is_no_error(data):
    client = data.draw(st.sampled_from(list(CLIENTS)))
    _, payload = data.draw(st.sampled_from(list(work(client, Path("/nowhere")).values())))
    holder = data.draw(st.sampled_from([payload, *(each for each in payload.values() if isinstance(each, dict))]))
    holder[data.draw(st.sampled_from(sorted(holder)))] = data.draw(
        st.sampled_from([None, 5, "", "{", "cat \0", [1], {"a": []}])
    )
    found = read_hook_call(data.draw(st.sampled_from(list(MOMENTS))), payload, client)[1]
    assert found is None or os.path.isabs(found.cwd)


def test_a_hook_loads_one_client_and_nothing_dear():
    script = "import sys, darwin_memo; had = {*sys.modules}; from darwin_memo.agents.clients import read_hook_call; read_hook_call('Stop', {}, 'codex'); print(*{*sys.modules} - had)"
    loaded = set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )
    assert {name for name, module in CLIENTS.items() if f"darwin_memo.agents.clients.{module}" in loaded} == {"codex"}
    assert not loaded & {"msgspec", "click", "dataclasses", "pathlib", "glob", "typing"}
