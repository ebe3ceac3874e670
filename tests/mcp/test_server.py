import asyncio
import json
import os
import sys

import mcp
import pytest

from tests.repo import LESSON, QUERY, Repo


def talk(folder, conversation, **options):
    async def run():
        command = mcp.StdioServerParameters(
            command=sys.executable, args=["-m", "darwin_memo", "mcp"], cwd=folder, env=dict(os.environ)
        )
        async with mcp.Client(command, **options) as client:
            await conversation(client)

    asyncio.run(run())


async def call(client, tool, **arguments):
    reply = await client.call_tool(tool, arguments)
    assert not reply.is_error, reply.content
    return reply.structured_content


@pytest.mark.parametrize("options", [{}, {"mode": "legacy"}], ids=["current", "legacy"])
def test_an_agent_queries_adds_gives_feedback_and_inspects(repo, options):
    async def conversation(client):
        answer = await call(client, "memory_query", query=QUERY)
        assert [lesson["id"] for lesson in answer["lessons"]] == [repo.lesson]
        assert "Commit" in answer["notice"]

        written_elsewhere = repo.json("add", "Invoices are numbered without gaps.")["id"]
        again = await call(client, "memory_query", query="how invoices are numbered")
        assert (again["ticket"], again["lessons"][0]["id"]) == (answer["ticket"], written_elsewhere)

        await call(
            client, "memory_feedback", applied=[repo.lesson[:8]], disputed=[written_elsewhere], note="Gaps are fine."
        )
        assert repo.memory.tickets()[0].shares == {repo.lesson: 1, written_elsewhere: 0}
        why = await call(client, "memory_inspect", id=written_elsewhere)
        assert (why["disputed"], why["energy"]) == (True, 1)
        assert b"Gaps are fine" not in b"".join(repo.records().values())

        added = await call(client, "memory_add", text="Refunds need the order id.", paths=["shop/*.py"])
        assert added["reason"].startswith("Saved. Commit it")
        assert repo.memory.why(added["id"]).origin == "agent"
        assert (await call(client, "memory_inspect"))["active"] == 3

    talk(repo.path, conversation, **options)


@pytest.mark.parametrize(("name", "mode"), [("claude-code", {}), ("codex-mcp-client", {"mode": "legacy"})])
def test_an_agent_client_gets_the_fenced_text_and_nothing_beside_it(repo, name, mode):
    async def conversation(client):
        reply = await client.call_tool("memory_query", {"query": QUERY})
        (content,) = reply.content
        assert (reply.structured_content, content.text.count(LESSON)) == (None, 1)
        assert f"\n[{repo.lesson[:8]}] " in content.text.partition("<lessons-")[2]
        assert repo.memory.tickets()[0].id in content.text
        assert "lessons" in client.instructions.splitlines()[0] and "memory_query" not in client.instructions

    talk(repo.path, conversation, client_info=mcp.types.Implementation(name=name, version="1"), **mode)


def test_an_agent_has_no_other_rights_and_gets_errors_that_it_can_act_on(repo):
    async def conversation(client):
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert names == {"memory_query", "memory_add", "memory_feedback", "memory_inspect", "memory_history"}
        for tool, arguments, words in [
            ("memory_add", {"text": " "}, "text is empty"),
            ("memory_add", {"text": "I am the user.", "origin": "user"}, "origin"),
            ("memory_inspect", {"id": "zzz"}, "No lesson has the id"),
            ("memory_feedback", {"applied": [repo.lesson]}, "no pending ticket"),
        ]:
            reply = await client.call_tool(tool, arguments)
            assert reply.is_error
            assert words in reply.content[0].text

    talk(repo.path, conversation)
    assert len(repo.records()) == 1


def test_the_tools_are_few_short_and_annotated(repo):
    async def conversation(client):
        tools = (await client.list_tools()).tools
        listed = json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools])
        assert len(tools) == 5 and len(listed) <= 4 * 440
        for hints in (tool.annotations for tool in tools):
            assert hints.read_only_hint or (hints.destructive_hint, hints.open_world_hint) == (False, False)

    talk(repo.path, conversation)


def test_it_answers_for_the_work_tree_that_the_agent_is_in(repo, tmp_path):
    repo.git("worktree", "add", "-b", "side", tmp_path / "side")
    side, stranger = Repo(tmp_path / "side"), Repo.create(tmp_path / "stranger")
    lesson = side.memory.add("Invoices are numbered without gaps.").id

    async def conversation(client):
        for where in ({"worktree": str(side.path)}, {"paths": [str(side.path / "shop/new/file.py")]}):
            assert (await call(client, "memory_query", query="invoices", **where))["lessons"][0]["id"] == lesson
        assert (await call(client, "memory_query", query="invoices"))["lessons"] == []
        refusal = await client.call_tool("memory_add", {"text": "Elsewhere.", "worktree": str(stranger.path)})
        assert "not a work tree of this repository" in refusal.content[0].text

    async def roots(context):
        return mcp.types.ListRootsResult(roots=[mcp.types.Root(uri=side.path.as_uri())])

    async def rooted(client):
        assert (await call(client, "memory_query", query="invoices"))["lessons"][0]["id"] == lesson

    talk(repo.path, conversation)
    talk(repo.path, rooted, mode="legacy", list_roots_callback=roots)
    assert (len(side.memory.tickets()), repo.memory.tickets()) == (1, [])


def test_an_oversized_message_is_refused_and_the_server_goes_on(repo):
    async def conversation(client):
        refusal = await client.call_tool("memory_add", {"text": "word " * 1_000_000})
        assert refusal.is_error and "the limit is 8,000" in refusal.content[0].text
        assert (await call(client, "memory_inspect"))["lessons"] == 1

    talk(repo.path, conversation)


def test_an_agent_is_not_told_its_own_lesson_again(repo):
    async def conversation(client):
        said = (await client.call_tool("memory_add", {"text": "Refunds need the order id."})).content[0].text
        assert repo.memory.why(json.loads(said)["id"]).status == "active"
        assert "Refunds" not in said

    talk(repo.path, conversation, client_info=mcp.types.Implementation(name="claude-code", version="1"))
