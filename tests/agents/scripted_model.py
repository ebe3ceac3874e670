"""A model that follows a script, in the three clients' protocols. Run inside the network namespace, it starts the client.

python scripted_model.py SCRIPT.json REQUESTS.json CLIENT...

A step of the script is a tool's `name` and `input`. With `tokens`, the model says that its context holds so many.
The requests are saved by who made them: the agent, its subagent, or the client when it wants a summary.
"""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8099
PROMPT, ERRAND = "Fix the rounding of money in billing", "Look for other places that round"
LAST_WORDS = "<summary><state_snapshot>Done.</state_snapshot></summary>"
_SHELLS = ("Bash", "exec_command", "run_shell_command", "read_file")
_ASKS_FOR_SUMMARY = (
    "create a detailed summary",
    "CONTEXT CHECKPOINT COMPACTION",
    "generate the updated <state_snapshot>",
    "Critically evaluate the <state_snapshot>",
)


def tokens(step):
    return step.get("tokens", 1) if step else 1


def asker(body):
    """Nobody, for a request without tools, such as one for a title."""
    if any(words in body for words in _ASKS_FOR_SUMMARY):
        return "summary"
    if not any(name in body for name in _SHELLS):
        return None
    return "subagent" if ERRAND in body and PROMPT not in body else "agent"


def anthropic(step, number):
    if step:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": step["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
    usage = {"input_tokens": tokens(step), "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "m", "content": []}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if step else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai(step, number):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LAST_WORDS}]}
    if step and step["name"] == "exec":
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": "exec", "input": step["input"]}
    elif step:
        namespace, name = step["name"].split(".")
        item = {"type": "function_call", "call_id": f"call_{number}", "namespace": namespace, "name": name}
        item["arguments"] = json.dumps(step["input"])
    usage = {"input_tokens": tokens(step), "output_tokens": 1, "total_tokens": tokens(step) + 1}
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    ]


def google(step, _):
    part = {"functionCall": {"name": step["name"], "args": step["input"]}} if step else {"text": LAST_WORDS}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": tokens(step), "totalTokenCount": tokens(step) + 1}
    return [{"candidates": [candidate], "usageMetadata": usage}]


def main(script, log, *client):
    steps = json.loads(Path(script).read_text())
    requests = {"agent": [], "subagent": [], "summary": []}

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            form = anthropic if "/messages" in self.path else openai if "/responses" in self.path else google
            who = None if "count" in self.path else asker(body)
            if who:
                requests[who].append(body)
            events = form(steps.pop(0) if steps and who == "agent" else None, len(requests["agent"]))
            self.send_response(200)
            if self.path.endswith(":generateContent"):
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(events[0]).encode())
                return
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in events:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

        def log_message(self, *_):
            pass

    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", PORT), Model).serve_forever, daemon=True).start()
    code = subprocess.run(client, stdin=subprocess.DEVNULL, timeout=200).returncode
    Path(log).write_text(json.dumps(requests))
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
