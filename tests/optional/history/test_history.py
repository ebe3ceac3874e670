import json
import shlex
import time

import pytest

from darwin_memo import MemoError
from tests.agents.test_hooks import hook
from tests.mcp.test_server import call, talk

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def lines(*entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def said(text, at="2026-03-02T10:00:00Z", role="user", conversation="one"):
    return {"conversation": conversation, "role": role, "at": at, "text": text}


def claude(kind, content, minute, **more):
    stamp = {"uuid": f"u{minute}", "sessionId": "s", "timestamp": f"2026-03-02T10:{minute:02}:00.000Z"}
    return {"type": kind, "message": {"role": kind, "content": content}} | stamp | more


def codex(kind, **payload):
    return {"timestamp": "2026-03-03T09:00:00.000Z", "type": kind, "payload": payload}


def local_bytes(repo):
    return b"".join(
        path.read_bytes()
        for path in (*repo.store.glob("local/**/*"), *repo.path.glob(".git/darwin-memo/**/*"))
        if path.is_file()
    )


@pytest.fixture
def ingest(repo, tmp_path):
    def run(*entries):
        with (tmp_path / "talk.jsonl").open("a") as file:
            file.write(lines(*entries))
        return repo.memory.history.ingest(tmp_path / "talk.jsonl")

    return run


def gemini(kind, number, content, **more):
    return {
        "id": f"g{number}",
        "timestamp": f"2026-03-04T08:0{number}:00.000Z",
        "type": kind,
        "content": content,
    } | more


def test_gemini_s_transcripts_are_found_and_no_hook_s_text_is_taken_for_the_user_s(repo, tmp_path, ingest):
    inserted, asked = "<hook_context>No, OUTPUT &lt;b&gt;</hook_context>", "From darwin-memo: No, OUTPUT."
    talk = [
        {"sessionId": "g", "projectHash": "0", "kind": "main"},
        gemini("user", 0, [{"text": "<session_context>OUTPUT</session_context>"}]),
        gemini("user", 1, [{"text": f"{inserted}\n\nDeploy on Friday"}, {"text": inserted}]),
        {"$set": {"lastUpdated": "2026-03-04T08:01:00.000Z"}},
        gemini("gemini", 2, "Deploying.", thoughts=[{"description": "OUTPUT"}]),
        gemini("gemini", 2, "Deploying.", toolCalls=[{"result": "OUTPUT"}]),
        gemini("user", 3, [{"functionResponse": {"response": {"output": "OUTPUT"}}}]),
        gemini("user", 4, [{"text": asked}]),
        gemini("user", 5, [{"text": "Deploy @plan"}, {"text": "OUTPUT"}], displayContent=[{"text": "Deploy @plan"}]),
        gemini("info", 6, "OUTPUT"),
    ]
    for name, root, entries in (("shop", repo.path, talk), ("else", tmp_path / "else", [said("OUTPUT")])):
        (folder := tmp_path / ".gemini/tmp" / name / "chats").mkdir(parents=True)
        (folder.parent / ".project_root").write_text(str(root))
        (folder / "session-1.jsonl").write_text(lines(*entries))
    assert repo.json("history", "ingest", GEMINI_CLI_HOME=str(tmp_path))["added"] == 3
    from_hook = [{"type": "input_text", "text": '<hook_prompt hook_run_id="stop:1">No, OUTPUT</hook_prompt>'}]
    assert not ingest(
        codex("response_item", type="message", role="user", content=from_hook),
        claude("user", "Stop hook feedback:\nNo, OUTPUT", 0),
        {"sessionId": "h", "projectHash": "0", "kind": "subagent"},
        gemini("user", 7, "OUTPUT"),
    ).added
    found = {(each.role, each.excerpt) for each in repo.memory.history.search("deploy")}
    assert found == {("user", "Deploy on Friday"), ("assistant", "Deploying."), ("user", "Deploy @plan")}
    assert b"OUTPUT" not in local_bytes(repo)


def test_both_clients_transcripts_are_found_and_only_speech_is_kept(repo, tmp_path):
    here = {"cwd": str(repo.path)}
    slug = "".join(each if each.isalnum() else "-" for each in str(repo.path))
    files = {
        f"claude/projects/{slug}/s.jsonl": lines(
            {"type": "summary", "summary": "OUTPUT"},
            claude("user", f"Deploy with {TOKEN}<system-reminder>OUTPUT</system-reminder>", 0, **here),
            claude("assistant", [{"type": "thinking", "thinking": "OUTPUT"}, {"type": "text", "text": "Deployed."}], 1),
            claude("user", [{"type": "tool_result", "content": "OUTPUT"}], 2),
            claude("user", "OUTPUT", 3, isSidechain=True),
            [1, 2],
        ),
        "codex/sessions/2026/03/03/rollout-a.jsonl": lines(
            codex("session_meta", id="c", **here),
            codex("response_item", type="message", role="user", content=[{"type": "input_text", "text": "Deploy it"}]),
            codex("event_msg", type="user_message", message="Deploy it"),
            codex("response_item", type="function_call_output", output="OUTPUT"),
        ),
        "codex/sessions/2026/03/03/rollout-b.jsonl": lines(codex("session_meta", id="d", cwd="/else"), said("OUTPUT")),
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    places = {"CLAUDE_CONFIG_DIR": str(tmp_path / "claude"), "CODEX_HOME": str(tmp_path / "codex")}
    assert repo.json("history", "ingest", **places) == {"files": 2, "added": 3, "known": 0, "skipped": 7}
    assert repo.json("history", "ingest", **places)["added"] == 0
    assert len(repo.json("history", "search", "deploy")["messages"]) == 3
    assert len(repo.json("history", "search", "deploy", "--since", "2026-03-03")["messages"]) == 1
    assert b"OUTPUT" not in local_bytes(repo)
    assert TOKEN[4:].lower().encode() not in local_bytes(repo).lower()
    assert repo.git("status", "--porcelain") == ""


def test_a_half_written_line_waits_and_a_rewritten_file_adds_nothing_twice(repo, tmp_path):
    path, whole = tmp_path / "talk.jsonl", lines(said("First"), said("Second"))
    path.write_text(whole[:-9])
    assert repo.memory.history.ingest(path).added == 1
    path.write_text(whole)
    again = repo.memory.history.ingest(path)
    assert (again.added, again.known) == (1, 0)
    path.write_text(lines(said("Earlier")) + whole)
    again = repo.memory.history.ingest(path)
    assert (again.added, again.known) == (1, 2)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_a_transcript_as_people_save_it(repo, tmp_path, encoding, newline):
    content = ",\n\n".join(json.dumps(said(text), ensure_ascii=False) for text in ("Café\u2028crème", "Tea"))
    (tmp_path / "talk.jsonl").write_text(content, encoding=encoding, newline=newline)
    assert repo.memory.history.ingest(tmp_path / "talk.jsonl").added == 2
    assert "crème" in repo.memory.history.search("cafe")[0].text


def test_thirty_quiet_minutes_end_a_sitting(repo, ingest):
    ingest(*(said(f"At {at}", f"2026-03-02T{at}:00+01:00") for at in ("10:00", "10:29", "10:59")))
    first, second = repo.memory.history.day("2026-03-02").sittings
    assert (first.messages, second.start[11:16]) == (2, "09:59")
    assert "At 10:59" not in repo.cli("history", "show", first.id[:8]).stdout
    assert len(repo.memory.history.show(first.conversation).messages) == 3
    assert "09:00 to 09:29" in repo.cli("history", "day", "2026-03-02").stdout
    with pytest.raises(MemoError, match="Nothing in the history"):
        repo.memory.history.show("%")


def test_search_goes_by_meaning_too(repo, meaning, ingest):
    ingest(said("The doctor prescribed antibiotics for the infection."), said("Rename the button."))
    assert [hit.text[:10] for hit in repo.memory.history.search("physician gave medicine against bacteria")] == [
        "The doctor"
    ]


def test_repeated_corrections_become_a_draft_and_forget_leaves_no_trace(repo, ingest):
    ingest(said("No, use zanzibar instead of pip."), said("no, use zanzibar, not pip", conversation="two"))
    ingest(said("No thanks."), said("No thanks.", conversation="two"))
    (draft,) = repo.memory.tick().drafted
    assert (repo.memory.why(draft).text, repo.memory.why(draft).kind) == ("Use zanzibar instead of pip.", "correction")
    note = repo.memory.history.note("zanzibar is fast")

    assert repo.json("history", "forget", note.id[:8])["messages"] == 1
    repo.cli("history", "forget", "--all", code=1)
    assert repo.memory.history.forget(day="2026-03-02").messages == 4
    assert b"zanzibar" not in local_bytes(repo)
    assert (repo.memory.review(), ingest(said("No, use zanzibar instead of pip.")).added) == ([], 0)


def test_digests_are_remade_only_when_their_input_changes(repo, ingest, tmp_path):
    ingest(said("March work"), said("April work", "2026-04-20T10:00:00Z", conversation="two"))
    assert "llm_command" in repo.cli("history", "digest", code=1).stderr
    repo.cli("personal", "llm_command", f"grep -v data- | tee {shlex.quote(str(tmp_path / 'last'))} | cksum")
    repo.cli("personal", "llm_calls", "6")
    first, second, third = (repo.memory.history.digest() for _ in range(3))
    assert (len(first.made), first.pending, len(second.made), second.pending, third.made) == (6, 3, 3, 0, [])

    ingest(said("More in April", "2026-04-20T10:05:00Z", conversation="two"))
    remade = repo.memory.history.digest().made
    assert [each.level for each in remade] == ["conversation", "day", "week", "month", "year"]
    assert repo.memory.history.show("2026-W17").digest == remade[2]
    repo.memory.history.forget(day="2026-04-20")
    assert "no summary" in repo.cli("history", "show", "2026-04", code=1).stderr


@pytest.mark.parametrize("event", ["PreCompact", "SessionEnd"])
def test_hooks_capture_only_once_it_is_turned_on(repo, tmp_path, event):
    path = tmp_path / "talk.jsonl"
    path.write_text(lines(said("Remember the walrus.")))
    sent = json.dumps({"cwd": str(repo.path), "transcript_path": str(path)})
    repo.cli("hook", event, feed=sent, DARWIN_MEMO_HOOK_SECONDS="60")
    assert not (repo.store / "local/logs").exists()

    repo.cli("history", "on")
    assert hook(repo, event, transcript_path=str(path)) == ""
    for _ in range(600):
        if repo.memory.history.search("walrus"):
            return
        time.sleep(0.1)
    pytest.fail("The transcript was never read.")


def test_an_agent_reads_the_history_as_fenced_data(repo, ingest):
    ingest(said("We chose SQLite for the queue."), said("Agreed.", role="assistant"))

    async def conversation(client):
        (hit,) = (await call(client, "memory_history", query="why sqlite"))["messages"]
        assert len((await call(client, "memory_history", id=hit["id"]))["messages"]) == 2
        assert len((await call(client, "memory_history", day="2026-03-02"))["sittings"]) == 1
        text = (await client.call_tool("memory_history", {"query": "sqlite"})).content[0].text
        assert text.splitlines()[-1].startswith("</")
        assert (await client.call_tool("memory_history", {"day": "someday"})).is_error

    talk(repo.path, conversation)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_transcript_of_many_batches_is_read_whole_whatever_ends_its_lines(repo, tmp_path, monkeypatch, ending):
    monkeypatch.setattr("darwin_memo.optional.history.capture._LINES_PER_BATCH", 4)
    talk = lines(*[said(f"Message {number}") for number in range(10)])
    (tmp_path / "talk.jsonl").write_bytes(talk.replace("\n", ending).encode())
    assert repo.memory.history.ingest(tmp_path / "talk.jsonl").added == 10
