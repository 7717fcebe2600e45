"""Setting the server and the skill up for a host, beside whatever else the user has there."""

import json
import os
import re
import shutil
import sys
import tempfile
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from hyperchart._errors import HyperchartError
from hyperchart._values import to_utf8

NAME = "hyperchart"
PLUGIN = Path(__file__).parent / "plugin"
_SKILL = Path("skills", NAME, "SKILL.md")


class Installed(NamedTuple):
    settings: Path
    skill: Path
    saved: Path | None
    """Where a skill with other content was moved to."""


def install(host: str, project: Path | None = None) -> Installed:
    """For this user, or for everyone who works in `project`."""
    settings, folder = _places(host, project)
    # A project's file is shared, so it cannot name this machine's Python.
    entry: dict[str, Any] = (
        {"command": NAME, "args": ["mcp"]}
        if project
        else {"command": sys.executable, "args": ["-P", "-m", NAME, "mcp"]}
    )
    # Pi would otherwise offer the tools only to scripts.
    defaults = {"exposure": "direct"} if host == "pi" else {}
    changed = _with_server(settings, entry, defaults)
    skill, saved = folder / _SKILL, None
    text = (PLUGIN / _SKILL).read_bytes()
    if (before := _read(skill)) != text:
        if before:
            names = chain(["SKILL.md.previous"], (f"SKILL.md.previous-{number}" for number in count(2)))
            saved = next(file for file in map(skill.with_name, names) if _read(file) in (b"", before))
            _write(saved, before)
        _write(skill, text)
    if changed is not None:
        _write(settings, changed)
    return Installed(settings, skill, saved)


def _places(host: str, project: Path | None) -> tuple[Path, Path]:
    """The file that lists the host's servers, and the folder that has its `skills`."""
    if host == "pi":
        folder = project / ".pi" if project else _folder("PI_CODING_AGENT_DIR") or Path.home() / ".pi/agent"
        return folder / "mcp.json", folder
    if project:
        return project / ".mcp.json", project / ".claude"
    chosen = _folder("CLAUDE_CONFIG_DIR")
    return (chosen or Path.home()) / ".claude.json", chosen or Path.home() / ".claude"


def _folder(variable: str) -> Path | None:
    return Path(os.path.expanduser(text)).absolute() if (text := os.environ.get(variable)) else None


def _with_server(file: Path, entry: dict[str, Any], defaults: dict[str, str]) -> bytes | None:
    """The file with the server in it, in the file's own layout; None if it needs no change."""
    raw = _read(file)
    try:
        text = raw.decode(json.detect_encoding(raw))
        found = json.loads(text) if text.strip() else {}
        servers = found.setdefault("mcpServers", {}) if isinstance(found, dict) else None
        if not isinstance(servers, dict) or not isinstance(old := servers.get(NAME, {}), dict):
            raise ValueError("it must be an object, in which 'mcpServers' is an object of objects")
        servers[NAME] = {**defaults, **old, **entry}
        indent = re.search(r"\n([ \t]+)\S", text)
        new = json.dumps(found, indent=indent[1] if indent else 2, ensure_ascii=False, allow_nan=False) + "\n"
    except (ValueError, RecursionError) as error:
        raise HyperchartError(
            "INVALID_HOST_SETTINGS",
            f"{file} cannot be read as settings ({error}), so nothing was changed; mend it, or add this to "
            f"its 'mcpServers' yourself: {json.dumps({NAME: defaults | entry})}",
        ) from None
    if "url" in old:
        raise HyperchartError(
            "INVALID_HOST_SETTINGS", f"{file} has a remote server named '{NAME}'; rename or remove it first"
        )
    if servers[NAME] == old and json.detect_encoding(raw) == "utf-8":
        return None
    # Plain UTF-8 is the one encoding that every host reads.
    return to_utf8(new.replace("\n", "\r\n" if "\r\n" in text else "\n"))


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return b""


def _write(file: Path, content: bytes) -> None:
    """All at once, through a link, and with the old file's permissions."""
    file = Path(os.path.realpath(file))
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=f".{NAME}-") as scratch:
        with (new := Path(scratch, file.name)).open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if file.exists():
            shutil.copymode(file, new)
        elif file.name == ".claude.json":
            new.chmod(0o600)  # Claude Code will keep account details in it.
        new.replace(file)
