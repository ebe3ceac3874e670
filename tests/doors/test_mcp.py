import asyncio
import os
import sys

import mcp
import pytest

from tests.repo import QUERY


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
        assert repo.memory.why(added["id"]).origin == "agent"
        assert (await call(client, "memory_inspect"))["active"] == 3

    talk(repo.path, conversation, **options)


def test_an_agent_has_no_other_rights_and_gets_errors_that_it_can_act_on(repo):
    async def conversation(client):
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert names == {"memory_query", "memory_add", "memory_feedback", "memory_inspect"}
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
