"""An MCP server for agents to be given."""

import os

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


server.run()
