"""Workers. Postgres holds all state; Temporal only takes each driver and action to a worker with room."""

from collections.abc import Iterator
from contextlib import contextmanager

from hyperchart._errors import HyperchartError
from hyperchart._settings import Settings


@contextmanager
def needing_temporal(settings: Settings) -> Iterator[None]:
    """Refuse unless a cluster is possible. Import what uses Temporal inside the block."""
    if settings.store is None:
        raise HyperchartError(
            "INVALID_SETTINGS",
            "--temporal needs a store that workers share; set HYPERCHART_STORE to a postgresql:// address",
        )
    try:
        yield
    except ImportError as error:
        raise HyperchartError(
            "MISSING_EXTRA",
            f"--temporal needs the 'temporal' extra ({error}); install 'hyperchart[temporal]'",
        ) from None


def require_cluster(settings: Settings, address: str) -> None:
    """Refuse, before a run is changed, if there is no cluster at that address to hand it to."""
    import asyncio

    with needing_temporal(settings):
        from hyperchart._cluster.temporal import connect
    asyncio.run(connect(address))
