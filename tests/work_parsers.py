"""The parsers of a team's work: hook payloads, patterns, patches, output and comments. tests/parsers.py takes them in."""

import difflib
import json
import re
from pathlib import Path

from darwin_memo.agents import commands, cures, fast_path
from darwin_memo.agents.clients import CLIENTS, read_hook_call
from darwin_memo.agents.clients.payload import edits_from_patch
from darwin_memo.agents.events import MOMENTS, Event
from darwin_memo.base import patterns
from darwin_memo.cues import changes
from darwin_memo.github.comments import lessons_in
from darwin_memo.lessons.draft import make_draft
from tests.agents import payloads

FOLDER = Path("/nowhere")


def hook(data):
    """Whichever client and hook it is sent to. Returns the files and commands that any of them read from it."""
    try:
        payload = json.loads(data)
    except (ValueError, RecursionError):
        return None
    found = set()
    for client in CLIENTS if isinstance(payload, dict) else ():
        for name in MOMENTS:
            sender, event = read_hook_call(name, payload, client)
            if event:
                fast_path.conversation_name(event)
                commands.without_prose(event.command or ""), commands.has_failed(event)
                assert not event.delivers or "A lesson." in json.dumps(sender.reply(event, "A lesson."))
                paths = [*event.read, *(edit.path for edit in event.edits)]
                assert all(path.startswith("/") for path in paths)
                found |= {*paths, *commands.program_and_targets(event.command or "")}
    return sorted(found)


def pattern(data):
    """The first line is a pattern. One search of the rest must find what a search of each line would."""
    source, _, text = data.decode(errors="replace").partition("\n")
    (kept,) = make_draft("A lesson.", on_code=[source]).on_code or (None,)
    if kept is None or r"\C" in kept:  # RE2's "any byte" also takes a line's end.
        return None
    lines = text.encode().removesuffix(b"\n").split(b"\n")
    found = list(patterns.matching_lines(kept, text.encode()))
    assert found == [number for number, line in enumerate(lines) if patterns.compile_pattern(kept).search(line)]
    assert not found or patterns.patterns_that_may_match([kept], text.encode())
    return found


def agent_patch(data):
    edits = edits_from_patch(Event("PostToolUse", str(FOLDER)), data.decode(errors="replace"))
    assert not any("\n" in line for edit in edits for line in (*edit.added, *edit.removed))
    return [(edit.path, edit.added, edit.removed) for edit in edits]


def git_diff(data):
    """The two halves are a file before and after. Each added line must be found under its number."""
    before, _, after = (part.split("\n") for part in data.decode(errors="replace").partition("\n====\n"))
    diff = "\n".join(difflib.unified_diff(before, after, "a/f", "b/f", n=0, lineterm=""))
    (file,) = changes.read_patch(None, f"diff --git a/f b/f\n{diff}\n")
    assert all(after[number - 1].removesuffix("\r") == line for number, line in file.added.items())
    assert len(before) - len(file.removed) + len(file.added) == len(after)
    return file.added


def output(data):
    """A cue that is offered for an error must be one that a lesson can have."""
    said = data.decode(errors="replace")
    cures.traceback_files(said, str(FOLDER))
    cue = cures.error_cue(cures.error_line(said), cures.failed_cases(said), lambda word: len(word) % 2)
    assert cue is None or make_draft("A lesson.", on_error=[cue]).on_error
    return cue


def comment(data):
    """Quoted in a reply, the same words must give no lesson."""
    body = data.decode(errors="replace")
    assert not lessons_in("\n".join(f"> {line}" for line in re.split(r"\r\n?|\n", body)))
    return lessons_in(body)


SENT = [payloads.work(client, FOLDER)[step][1] for client in CLIENTS for step in ("edit", "failure")]
WORK_PARSERS = {
    "hook": (hook, [json.dumps(each).encode() for each in SENT]),
    "pattern": (pattern, [b"(?i)\\Afloat\\(\\w+\\)\\s*$|[^a-z ]{3}\nFLOAT(x)\nround\n123\n"]),
    "agent-patch": (agent_patch, [payloads.PATCH.encode()]),
    "git-diff": (git_diff, [b"a\n-- b\nc\n====\na\n++ b\n@@ -1 +9 @@\nc"]),
    "output": (output, [b'  File "a.py", line 1\nE   KeyError: no rate for \'vat\' (17)\nFAILED tests/test_a.py::test_b']),
    "comment": (comment, [b"Yes.\r\n/lesson One <!-- no -->\n> no\n\n```suggestion\nno\n```\n/lesson Two\n```\n/lesson x\n```"]),
}  # fmt: skip
