"""A tool that Hyperchart runs, one call of it, and that call's result."""

import re
from base64 import b64encode
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct

from hyperchart._values import Json

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF.{4}WEBP",
}


class ToolCall(Struct, frozen=True):
    id: str
    """Ours, since some providers give every reply's first call the same one."""
    name: str
    """The tool, as a chart names it."""
    arguments: Json


class Image(Struct, frozen=True):
    media_type: str
    data: bytes

    @property
    def base64(self) -> str:
        return b64encode(self.data).decode()


def image_type(data: bytes) -> str | None:
    """By its first bytes. SVG can hold scripts, and does not count."""
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, data)), None)


class ToolResult(NamedTuple):
    content: Any
    """Text, or a list of texts and files."""
    failed: bool = False

    @property
    def text(self) -> str:
        pieces = self.content if isinstance(self.content, list) else [self.content]
        return "\n".join(piece if isinstance(piece, str) else "(a file)" for piece in pieces)

    @property
    def images(self) -> list[Image]:
        pieces = self.content if isinstance(self.content, list) else []
        return [piece for piece in pieces if isinstance(piece, Image)]


Run: TypeAlias = Callable[[Json, str], Awaitable[ToolResult]]
"""Takes the arguments and the call's id."""


class OfferedTool(Struct, frozen=True, kw_only=True):
    name: str
    """As the model sees it."""
    description: str
    schema: Json
    run: Run
    granted_as: str
    """As a chart names it."""
    server: str | None = None
    """For a tool of an MCP server: that server, as it stands in the name."""
