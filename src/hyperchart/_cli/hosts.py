"""`mcp`, `install` and `view`: the commands that start or set up another host."""

import os
import signal
import sys
import threading
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import click

from hyperchart import _web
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


@click.command()
@click.argument("target", required=False, metavar="[RUN|FILE]")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="By default, a free one.")
@click.option("--no-open", is_flag=True, help="Only print the address.")
@click.option("--html", type=Path, metavar="OUT", help="Write one read-only page that works offline.")
@console.json_option
def view(target: str | None, port: int, no_open: bool, html: Path | None, as_json: bool) -> None:
    """Open the inspector on RUN, on the chart in FILE, or on the list of runs. Ctrl-C ends it."""
    settings = load_settings()
    if html is not None:
        if target is None:
            raise HyperchartError(
                "USAGE", "--html writes one run or chart; name it, such as: view last --html OUT"
            )
        _web.write_page(settings, target, html)
        console.print_result(as_json, {"file": str(html.resolve())}, [str(html.resolve())])
        return
    console.reserve_stdin()
    with closing(_web.serve_in_background(settings, port=port)) as inspector:
        address = inspector.locate(target)
        ended = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: ended.set())
        console.print_result(as_json, {"url": address}, [address])
        console.note("Whoever has this address can act on your runs. Ctrl-C ends the inspector, but no run.")
        if not no_open and _has_desktop():
            import webbrowser

            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        while not ended.wait(1):
            pass


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
