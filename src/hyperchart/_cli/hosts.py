"""`mcp` and `install`."""

import os
from importlib.util import find_spec
from pathlib import Path

import click

from hyperchart._cli import console
from hyperchart._errors import HyperchartError
from hyperchart._settings import load_settings


def _require_extra() -> None:
    if find_spec("mcp") is None:
        raise HyperchartError(
            "MISSING_EXTRA", "The MCP server needs the 'mcp' extra. Install 'hyperchart[mcp]'."
        )


@click.command()
@click.option(
    "--directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Work there, for a host that does not start its servers in the project.",
)
def mcp(directory: Path | None) -> None:
    """Serve the Model Context Protocol on stdin and stdout, for a coding agent."""
    _require_extra()
    from hyperchart._mcp.server import build_server

    if directory:
        os.chdir(directory)
    build_server().run()


@click.command()
@click.argument("host", type=click.Choice(["claude", "pi"]))
@click.option("--project", is_flag=True, help="For this project, in files that can be committed.")
@console.json_option
def install(host: str, project: bool, as_json: bool) -> None:
    """Give Claude Code or Pi the MCP server and the skill. Their other settings are kept."""
    from hyperchart._mcp.install import install as set_up

    _require_extra()
    done = set_up(host, load_settings().project if project else None)
    paths = {key: path and str(path) for key, path in done._asdict().items()}
    saved = [f"the skill that was there is now {done.saved}"] if done.saved else []
    lines = [f"server: {done.settings}", f"skill: {done.skill}", *saved, f"restart {host} to load them"]
    console.print_result(as_json, {"host": host, **paths}, lines)
