"""An MCP server for agents to be given: on stdio, or on the loopback port that is its argument."""

import os
import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("notes")


@server.tool()
def look_up(word: str) -> str:
    """Look a word up."""
    return f"{word} means {os.environ['MEANING']}"


@server.tool()
def erase() -> str:
    """Erase all notes."""
    return "erased"


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
