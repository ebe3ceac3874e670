"""Talks to the MCP server that a run's `.mcp.json` names. The server lives for one call."""

import json
from typing import Any

import anyio
import mcp

from tools.played_agent.run import Run


def describe(run: Run) -> str:
    async def ask() -> str:
        async with _connect(run) as server:
            parts = [server.instructions or ""]
            for tool in (await server.list_tools()).tools:
                schema = json.dumps(tool.input_schema, separators=(",", ":"))
                parts.append(f"{tool.name}: {tool.description}\n{schema}")
            return "\n".join(parts)

    return anyio.run(ask)


def call(run: Run, name: str, arguments: dict[str, Any]) -> str:
    async def ask() -> str:
        async with _connect(run) as server:
            result = await server.call_tool(name, arguments)
            return "\n".join(getattr(part, "text", "") for part in result.content)

    return anyio.run(ask)


def _connect(run: Run) -> mcp.Client:
    entry = json.loads((run.project / ".mcp.json").read_text())["mcpServers"]["darwin-memo"]
    program = mcp.StdioServerParameters(
        command=entry["command"], args=entry["args"], env=run.facts["variables"], cwd=run.project
    )
    name = mcp.types.Implementation(name="claude-code", version="0")
    return mcp.Client(program, mode="legacy", client_info=name)
