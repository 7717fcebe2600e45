"""The insides of a run's files, as data. Nothing here gives a browser markup to interpret."""

import base64
import difflib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from hyperchart._actions.agents import drafts, transcript
from hyperchart._actions.agents.calls.offers import image_type
from hyperchart._errors import HyperchartError
from hyperchart._runtime.views.inspector.run_index import RunIndex
from hyperchart._runtime.views.output import STREAMS
from hyperchart._values import Json

_TEXT_BYTES = 256 * 1024
_IMAGE_BYTES = 4 * 1024 * 1024
_STREAM_BYTES = 64 * 1024
_ENTRY_CHARACTERS = 20_000
_DIFF_LINES = 4_000
_ATTRIBUTES = ("href", "start", "value")

_markdown = MarkdownIt("js-default")  # Raw HTML stays text; tables and strikethrough are on.


def pinned_file(run: RunIndex, sha256: str) -> Path:
    if sha256 not in run.pinned:
        raise HyperchartError("ARTIFACT_NOT_FOUND", f"'{run.run_id}' has pinned no such file")
    return run.engine.files(run.run_id).blob(sha256)


def preview(file: Path, name: str) -> Json:
    size = file.stat().st_size
    with file.open("rb") as content:
        start = content.read(16)
    if size <= _IMAGE_BYTES and (kind := image_type(start)):
        return {"image": f"data:{kind};base64,{base64.b64encode(file.read_bytes()).decode()}"}
    if (text := _text(file)) is None:
        return {}
    shown: dict[str, Json] = {"text": text, "cut": size > _TEXT_BYTES}
    if name.lower().endswith((".md", ".markdown")):
        shown["markdown"] = markdown(text)
    return shown


def markdown(text: str, parse: Callable[[str], list[Token]] = _markdown.parse) -> list[Json]:
    """As a tree for the page. Text that is too long or too deeply nested stays as it is written."""
    if len(text) <= _TEXT_BYTES:
        with suppress(RecursionError):
            return _branches(SyntaxTreeNode(parse(text)), 0)
    return [["pre", {}, [text]]]


def _text(file: Path) -> str | None:
    with file.open("rb") as content:
        start = content.read(_TEXT_BYTES)
    return None if b"\0" in start else start.decode("utf-8-sig", "replace")


def _branches(parent: SyntaxTreeNode, depth: int) -> list[Json]:
    """Text, or `[tag, attributes, children]`. An image is only named, so that nothing is fetched."""
    if depth > 40:
        raise RecursionError
    found: list[Json] = []
    for node in parent.children:
        match node.type:
            case "text":
                found.append(node.content)
            case "softbreak":
                found.append("\n")
            case "code_inline":
                found.append(["code", {}, [node.content]])
            case "fence" | "code_block":
                found.append(["pre", {}, [node.content]])
            case "image":
                found.append(["em", {}, [f"[image: {node.content or node.attrs['src']}]"]])
            case _ if node.type == "inline" or node.hidden:
                found += _branches(node, depth + 1)
            case _:
                kept = {name: value for name, value in node.attrs.items() if name in _ATTRIBUTES}
                found.append([node.tag, kept, _branches(node, depth + 1)])
    return found


def diff(before: Path, after: Path) -> Json:
    old, new = _text(before), _text(after)
    if old is None or new is None:
        return {"lines": None}
    cut = max(file.stat().st_size for file in (before, after)) > _TEXT_BYTES
    return diff_lines(old.splitlines(), new.splitlines(), cut=cut)


def diff_lines(old: list[str], new: list[str], *, cut: bool = False) -> Json:
    lines = list(difflib.unified_diff(old[:_DIFF_LINES], new[:_DIFF_LINES], lineterm=""))[2:]
    return {"lines": lines, "cut": cut or max(len(old), len(new)) > _DIFF_LINES}


def printed(folder: Path, offset: int) -> Json:
    """An invocation's transcript from that byte on, its unfinished text, and the ends of its streams."""
    entries, offset = transcript.read_transcript(folder / transcript.FILE_NAME, offset)
    for entry in entries:
        if isinstance(text := entry.get("text"), str) and len(text) > _ENTRY_CHARACTERS:
            entry["text"] = f"{text[:_ENTRY_CHARACTERS]}… ({len(text) - _ENTRY_CHARACTERS:,} more characters)"
    draft = drafts.read_draft(folder, offset)
    if len(draft) > _ENTRY_CHARACTERS:
        draft = f"…{draft[-_ENTRY_CHARACTERS:]}"
    streams = []
    for name in STREAMS:
        with suppress(FileNotFoundError), (folder / name).open("rb") as file:
            skipped = file.seek(max(os.fstat(file.fileno()).st_size - _STREAM_BYTES, 0))
            if end := file.read(_STREAM_BYTES):
                streams.append({"name": name, "text": end.decode("utf-8", "replace"), "skipped": skipped})
    return {"entries": entries, "offset": offset, "streams": streams, "draft": draft}
