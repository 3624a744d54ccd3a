"""Serves tau-bench's airline tools over MCP. The argument is the folder that holds tau_bench."""

import asyncio
import sys

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

sys.path.insert(0, sys.argv[1])
from tau_bench.envs.airline.data import load_data
from tau_bench.envs.airline.tools import ALL_TOOLS

TOOLS = {tool.get_info()["function"]["name"]: tool for tool in ALL_TOOLS}
data = load_data()


async def list_tools(_ctx, _params):
    functions = [tool.get_info()["function"] for tool in ALL_TOOLS]
    tools = [types.Tool(name=f["name"], description=f["description"], input_schema=f["parameters"]) for f in functions]
    reset = types.Tool(name="reset", description="Undoes every change", input_schema={"type": "object"})
    return types.ListToolsResult(tools=[*tools, reset])


async def call_tool(_ctx, params):
    if params.name == "reset":
        data.update(load_data())
        text = ""
    else:
        try:
            text = TOOLS[params.name].invoke(data=data, **(params.arguments or {}))
        except Exception as error:  # tau-bench gives the model an exception as text.
            text = f"Error: {error}"
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)])


async def main():
    server = Server("airline", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


asyncio.run(main())
