"""The two ways in which a tool reaches a run, and how a refusal reaches the model.

What only reads or signals a run is done in this process. Whatever loads a chart is done by the command line
in a new one: this server lives for hours while the chart, its modules and its packages are edited, and
users' code must neither be served stale nor be able to end, block or print into the server.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from hyperchart._errors import HyperchartError
from hyperchart._mcp import replies
from hyperchart._runtime.engine import Engine

RunName = Annotated[str, Field(description="A whole run id, or 'last'")]
ChartFile = Annotated[str, Field(description="A .py, .yaml or .json file, or the name of a chart in charts/")]
Offset = Annotated[int, Field(ge=0, le=2**53, description="The next_offset of the reply before")]
SeqId = Annotated[int, Field(ge=0, le=2**53)]

_TIMEOUT_S = 300


@contextmanager
def refusals() -> Iterator[None]:
    """The SDK hides the text of every error but its own."""
    try:
        yield
    except HyperchartError as error:
        raise ToolError(replies.clip(f"{error.code}: {error.message}", replies.REPLY_CHARS)) from None
    except OSError as error:
        raise ToolError(f"SYSTEM_ERROR: {error}") from None


@contextmanager
def opened() -> Iterator[Engine]:
    """Settings are read for each call, so an edit to them needs no restart."""
    with refusals(), Engine() as engine:
        yield engine


def whole_id(run: str) -> str:
    """For the command line, which would take a prefix too."""
    with opened() as engine:
        return engine.store.resolve(run)


def command(name: str, *operands: object, files: Mapping[str, object] = {}, **options: object) -> Any:
    """What `hyperchart NAME --json` prints. Each of `files` is an option that takes a file of that data."""
    with refusals(), tempfile.TemporaryDirectory(prefix="hyperchart-") as scratch:
        for option, data in files.items():
            if data is not None:
                options[option] = file = Path(scratch, f"{option}.json")
                file.write_text(json.dumps(data), encoding="ascii")
        flags = [
            f"--{option.replace('_', '-')}{'' if value is True else f'={value}'}"
            for option, value in options.items()
            if value is not None and value is not False
        ]
        printed = _execute([name, "--json", *flags, "--", *map(str, operands)], Path(scratch))
        if printed.keys() <= {"error", "diagnostics"} and (error := printed.get("error")):
            if found := printed.get("diagnostics"):
                page = json.dumps(replies.short({"diagnostics": found}), ensure_ascii=False)
                raise ToolError(f"{error['code']}: the chart has errors, which `check` lists in full: {page}")
            raise HyperchartError(error["code"], error["message"])
        return printed


def _execute(args: list[str], scratch: Path) -> dict[str, Any]:
    # Files, since a pipe would stay open for as long as any process that a chart's import leaves behind.
    with (scratch / "stdout").open("w+b") as stdout, (scratch / "stderr").open("w+b") as stderr:
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", "hyperchart", *args],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                timeout=_TIMEOUT_S,
                start_new_session=True,  # A host that quits kills the server's whole process group.
            )
        except subprocess.TimeoutExpired:
            problem = f"`{args[0]}` was ended after {_TIMEOUT_S} seconds; does importing the chart block?"
            raise HyperchartError("TIMED_OUT", problem) from None
        except ValueError as error:
            raise HyperchartError("USAGE", f"an argument holds a character that none can ({error})") from None
        stdout.seek(0)
        try:
            printed: dict[str, Any] = json.load(stdout)
        except ValueError:
            stderr.seek(max(0, stderr.seek(0, 2) - 2000))
            said = stderr.read().decode(errors="replace").strip()
            problem = f"`{args[0]}` ended with status {done.returncode} and no result. {said}"
            raise HyperchartError("COMMAND_DIED", problem.strip()) from None
        return printed
