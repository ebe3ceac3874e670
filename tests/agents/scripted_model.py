"""A model that follows a script, in the three clients' protocols. Run inside the network namespace, it starts the client.

python scripted_model.py SCRIPT.json REQUESTS.json CLIENT...
"""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8099


def anthropic(step, number):
    if step:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": step["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    usage = {"input_tokens": 1, "output_tokens": 1}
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
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if step:
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": "exec", "input": step["input"]}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    ]


def google(step, _):
    part = {"functionCall": {"name": step["name"], "args": step["input"]}} if step else {"text": "Done."}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2}}]


def main(script, log, *client):
    steps, requests = json.loads(Path(script).read_text()), []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            form = anthropic if "/messages" in self.path else openai if "/responses" in self.path else google
            step = None
            # A client also asks for titles and summaries, and offers no tools then.
            if "count" not in self.path and any(name in body for name in ("Bash", "exec_command", "run_shell_command")):
                step = steps.pop(0) if steps else None
                requests.append(body)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in form(step, len(requests)):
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
