"""The inspector: a page on loopback that shows charts and runs, and acts on them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from hyperchart._errors import HyperchartError
from hyperchart._settings import Settings

if TYPE_CHECKING:
    from hyperchart._web.server import Inspector

_EXTRA = ("starlette", "uvicorn", "markdown_it")


def serve_in_background(settings: Settings, *, port: int = 0) -> "Inspector":
    """Start a server in a thread. It answers once this returns; its `address` carries the token."""
    with _needing_extra():
        from hyperchart._web.server import Inspector
    return Inspector(settings, port)


def write_page(settings: Settings, target: str, file: Path) -> None:
    """Write a run or chart as one read-only page that needs no server."""
    with _needing_extra():
        from hyperchart._web.offline import save_page
    save_page(settings, target, file)


@contextmanager
def _needing_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _EXTRA:
            raise
        message = f"the inspector needs the 'view' extra ({error}); install 'hyperchart[view]'"
        raise HyperchartError("MISSING_EXTRA", message) from None
