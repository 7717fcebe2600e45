"""`view`."""

import os
import signal
import sys
import threading
from contextlib import closing
from pathlib import Path

import click

from hyperchart import _web
from hyperchart._cli import console
from hyperchart._errors import HyperchartError
from hyperchart._settings import load_settings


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
