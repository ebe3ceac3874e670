"""What each client sends to a hook, in its own form, for the same piece of work."""

import json

OLD, NEW = "def total(a):\n    return a", "def total(a):\n    return round(a)"
PATCH = "*** Begin Patch\n*** Update File: shop/calc.py\n@@\n def total(a):\n-    return a\n+    return round(a)\n*** End Patch\n"
COMMAND, OUTPUT = "make check", "KeyError: 'vat'\nmake: *** Error 1"
WHEN = "2026-03-02T10:00:00Z"


def common(client, folder):
    named = {"session_id": "one", "cwd": str(folder)}
    return {
        "gemini": named | {"timestamp": WHEN},
        "cursor": {"conversation_id": "one", "workspace_roots": [str(folder)], "cursor_version": "3"},
        "copilot": {"sessionId": "one", "cwd": str(folder), "timestamp": 1772445600000},
        "vscode": named | {"timestamp": WHEN, "transcript_path": "/nowhere.jsonl"},
    }.get(client, named)


def tool(name, given, **result):
    return {"tool_name": name, "tool_input": given} | result


def work(client, folder):
    """By step, the hook's name and its payload."""
    path, run = str(folder / "shop/calc.py"), {"command": COMMAND}
    change = {"file_path": path, "old_string": OLD, "new_string": NEW}
    hunks = {"structuredPatch": [{"lines": [" def total(a):", "-    return a", "+    return round(a)"]}]}
    diff = "Index: calc.py\n--- calc.py\n+++ calc.py\n@@ -1,2 +1,2 @@\n def total(a):\n-    return a\n+    return round(a)\n"
    part = change | {"old_string": "a", "new_string": "round(a)"}
    read, edit, failure = {
        "claude-code": (
            tool("Read", {"file_path": path}),
            tool("Edit", part, tool_response=hunks),
            tool("Bash", run, error=OUTPUT),
        ),
        "codex": (
            tool("Bash", {"command": "sed -n '1,9p' shop/calc.py"}, tool_response=OLD),
            tool("apply_patch", {"command": PATCH}, tool_response="Exit code: 0\nOutput:\nSuccess."),
            tool("Bash", run, tool_response=OUTPUT),
        ),
        "gemini": (
            tool("read_file", {"file_path": "shop/calc.py"}, tool_response={"llmContent": OLD}),
            tool("replace", part, tool_response={"returnDisplay": {"fileDiff": diff}}),
            tool("run_shell_command", run, tool_response={"llmContent": f"<untrusted_context>\nOutput: {OUTPUT}\nExit Code: 2\nProcess Group PGID: 7\n</untrusted_context>"}),
        ),
        "cursor": (
            tool("Read", {"file_path": path}),
            tool("Write", change),
            tool("Shell", run, tool_output=json.dumps({"exitCode": 2, "stdout": OUTPUT})),
        ),
        "copilot": (
            {"toolName": "view", "toolArgs": {"path": path}},
            {"toolName": "edit", "toolArgs": json.dumps({"path": path, "old_str": OLD, "new_str": NEW})},
            {"toolName": "bash", "toolArgs": run, "toolResult": {"textResultForLlm": f"{OUTPUT}\n<exited with exit code 2>"}},
        ),
        "vscode": (
            tool("read_file", {"filePath": path}),
            tool("multi_replace_string_in_file", {"replacements": [{"filePath": path, "oldString": OLD, "newString": NEW}]}),
            tool("run_in_terminal", run, tool_response=OUTPUT),
        ),
    }[client]  # fmt: skip
    steps = {
        "start": ("SessionStart", {"source": "new"}),
        "prompt": ("UserPromptSubmit", {"prompt": "Round the billing money"}),
        "read": ("PostToolUse", read),
        "edit": ("PostToolUse", edit),
        "command": ("PreToolUse", {key: failure[key] for key in list(failure)[:2]}),
        "failure": ("PostToolUseFailure" if client == "claude-code" else "PostToolUse", failure),
        "stop": ("Stop", {}),
    }
    return {step: (name, common(client, folder) | fields) for step, (name, fields) in steps.items()}
