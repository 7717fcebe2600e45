"""Driving runs from a coding agent: the MCP server, the skill, and setting both up for a host."""
