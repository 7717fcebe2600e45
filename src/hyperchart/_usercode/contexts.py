"""What a running function or guard may ask about its invocation."""

from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path

from hyperchart._errors import HyperchartError


class Context:
    """The invocation that a function or guard is running for."""

    __slots__ = ("_cancelled", "_chart_dir", "_idempotency_key", "_workdir")

    def __init__(self, workdir: Path, chart_dir: Path, idempotency_key: Callable[[], str]) -> None:
        self._workdir = workdir
        self._chart_dir = chart_dir
        self._idempotency_key = idempotency_key
        self._cancelled = False

    @property
    def workdir(self) -> Path:
        """The folder that artifact paths start from. It need not be the process's current directory."""
        return self._workdir

    @property
    def chart_dir(self) -> Path:
        """The folder of the chart's file."""
        return self._chart_dir

    @property
    def idempotency_key(self) -> str:
        """Stays the same when this invocation runs again after a crash."""
        return self._idempotency_key()

    @property
    def cancelled(self) -> bool:
        """Whether the result is no longer wanted. A long sync function should look now and then."""
        return self._cancelled

    def _cancel(self) -> None:
        self._cancelled = True


current: ContextVar[Context] = ContextVar("hyperchart.context")


def context() -> Context:
    """The invocation that the calling function or guard is running for."""
    if (found := current.get(None)) is None:
        raise HyperchartError(
            "NO_CONTEXT",
            "hc.context() works only while a run is calling a function or guard. "
            "Call it in the function's body, and pass what it gives to any thread that you start.",
        )
    return found
