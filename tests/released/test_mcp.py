import asyncio
import os
import sys

import mcp

from tests.released import shop as shops
from tests.released.facts import listed, literal
from tests.released.terminal import answer


async def note_offers(facts, client):
    for tool in (await client.list_tools()).tools:
        subject, schema = f"mcp {tool.name}", tool.input_schema
        facts.note(subject, "tool", listed("needs", schema["required"]), "read-only" * tool.annotations.read_only_hint)
        for name, each in schema["properties"].items():
            kind = f"type={each['type']}" + (f" of={each['items']['type']}" if "items" in each else "")
            choices = listed("one-of", each["enum"]) if "enum" in each else "any-value"
            facts.note(subject, name, kind, choices, literal("default", each["default"]) if "default" in each else "")
    resources, prompts = (await client.list_resources()).resources, (await client.list_prompts()).prompts
    facts.note("mcp", "resources", *(str(each.uri) for each in resources))
    facts.note("mcp", "prompts", *(each.name for each in prompts))


async def note_results(facts, client, shop):
    async def call(tool, **arguments):
        reply = await client.call_tool(tool, arguments)
        assert (reply.is_error, bool(reply.content[0].text)) == (False, True), reply.content
        return facts.result(f"{tool}({', '.join(arguments)})", reply.structured_content)

    lesson, here = shop.ids["lesson"], {"worktree": str(shop.path)}
    ticket = (await call("memory_query", query=shops.QUERY, paths=["shop/rate.txt"], task="work", **here))["ticket"]
    await call("memory_query", query="sourdough")
    await call("memory_feedback", ticket=ticket, applied=[lesson], disputed=[lesson], note="Not for refunds.", **here)
    added = await call("memory_add", text="Refunds need the order id.")
    details = {"when": "Refunding", "kind": "decision", "paths": ["shop/*"], "origin": "external"}
    await call("memory_add", text="Refunds need a receipt.", replaces=added["id"], **details, **here)
    await call("memory_inspect")
    await call("memory_inspect", id=lesson, **here)
    await call("memory_history", query="deploy", **here)
    day = await call("memory_history", day=shops.DAY)
    await call("memory_history", id=day["sittings"][0]["conversation"])
    assert (await client.call_tool("memory_inspect", {"id": "f" * 16})).is_error


def test_every_tool_takes_and_gives_what_it_did(facts, shop):
    shop.memory.history.ingest(shops.transcript(shop))
    answer(shop.path, "personal", "llm_command", "echo They spoke of the deploy.")
    shop.memory.history.digest()
    server = mcp.StdioServerParameters(
        command=sys.executable, args=["-m", "darwin_memo", "mcp"], cwd=shop.path, env=dict(os.environ)
    )

    async def talk():
        async with mcp.Client(server) as client:
            await note_offers(facts, client)
            await note_results(facts, client, shop)

    asyncio.run(talk())
    assert facts.breaks("mcp") == []
