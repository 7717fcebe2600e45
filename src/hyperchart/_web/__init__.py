"""The inspector: a page on loopback that shows charts and runs, and acts on them."""

from pathlib import Path
from typing import TYPE_CHECKING

from hyperchart._errors import needing_extra
from hyperchart._settings import Settings

if TYPE_CHECKING:
    from hyperchart._web.server import Inspector


def serve_in_background(settings: Settings, *, port: int = 0) -> "Inspector":
    """Start a server in a thread. It answers once this returns; its `address` carries the token."""
    with needing_extra("view", "the inspector"):
        from hyperchart._web.server import Inspector
    return Inspector(settings, port)


def write_page(settings: Settings, target: str, file: Path) -> None:
    """Write a run or chart as one read-only page that needs no server."""
    with needing_extra("view", "the inspector"):
        from hyperchart._web.offline import save_page
    save_page(settings, target, file)
