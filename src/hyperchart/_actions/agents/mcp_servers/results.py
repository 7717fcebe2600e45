"""The result of an MCP server's tool, as text and images that any provider takes."""

import base64
import json
from contextlib import suppress

from mcp import types

from hyperchart._actions.agents.calls.offers import Image, ToolResult, image_type
from hyperchart._actions.faults import shorten
from hyperchart._values import Json

_TEXT_CHARS = 50_000
_IMAGE_CHARS = 5 * 2**20
"""Anthropic's limit, which is on the image in base64."""


def for_model(result: types.CallToolResult) -> ToolResult:
    """Never with an empty text, which Anthropic refuses. A failure is text alone, for the same reason."""
    pieces = [_piece(block) for block in result.content]
    texts = [piece for piece in pieces if isinstance(piece, str) and piece.strip()]
    images = [piece for piece in pieces if isinstance(piece, Image) and not result.is_error]
    if (data := result.structured_content) is not None and not _is_among(data, texts):
        texts.append(json.dumps(data, ensure_ascii=False))
    silence = "The tool failed and gave no reason." if result.is_error else "The tool gave no text."
    text = shorten("\n".join(texts), _TEXT_CHARS) or silence
    return ToolResult([text, *images] if images else text, result.is_error)


def _is_among(data: Json, texts: list[str]) -> bool:
    """A server should repeat a structured result as text. Python's library wraps a plain one in `result`."""
    values: list[Json] = []
    for text in texts:
        values.append(text)
        with suppress(ValueError, RecursionError):
            values[-1] = json.loads(text)
    forms = [*values, *({"result": each} for each in (*texts, *values, texts, values))] if texts else []
    return data in forms


def _piece(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _file(block.data, block.mime_type)
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return _file(blob.blob, f"{blob.mime_type or 'no type'}, {blob.uri}")
        case types.EmbeddedResource(resource=types.TextResourceContents() as text):
            return f"[{text.uri}]\n{text.text}"
        case _:
            return block.model_dump_json(exclude_none=True, by_alias=True)


def _file(encoded: str, described: str) -> str | Image:
    """An image goes by its first bytes: a provider refuses one whose stated type is wrong."""
    if len(encoded) > _IMAGE_CHARS:
        return f"[The tool gave a file ({described}) that is too large to show you.]"
    with suppress(ValueError):
        if media_type := image_type(data := base64.b64decode(encoded)):
            return Image(media_type, data)
    return f"[The tool gave a file ({described}) that cannot be shown to you.]"
