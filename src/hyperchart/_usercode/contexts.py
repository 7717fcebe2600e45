"""What a running function or guard may ask about its invocation."""

from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

from hyperchart._errors import HyperchartError


class Invocation(Protocol):
    """The engine's side of a `Context`."""

    cancelled: bool

    @property
    def run_id(self) -> str: ...

    @property
    def path(self) -> str: ...

    @property
    def workdir(self) -> Path: ...

    @property
    def chart_dir(self) -> Path: ...

    @property
    def deps(self) -> object: ...

    def idempotency_key(self) -> str: ...

    def emit(self, data: object) -> None: ...

    def spent(self, model: str, input_tokens: int, output_tokens: int) -> None: ...


class Context:
    """The invocation that a function or guard is running for. Any thread may use it."""

    __slots__ = ("_invocation",)

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation

    @property
    def run_id(self) -> str:
        """The id of the run."""
        return self._invocation.run_id

    @property
    def path(self) -> str:
        """The path of the state, with its instance keys, such as `audit#3.review`."""
        return self._invocation.path

    @property
    def deps(self) -> Any:
        """What the `hc.Runtime` that drives the run was given as `deps`. None anywhere else."""
        return self._invocation.deps

    @property
    def workdir(self) -> Path:
        """The folder that artifact paths start from. It need not be the process's current directory."""
        return self._invocation.workdir

    @property
    def chart_dir(self) -> Path:
        """The folder of the chart's file."""
        return self._invocation.chart_dir

    @property
    def idempotency_key(self) -> str:
        """Stays the same when this invocation runs again after a crash."""
        return self._invocation.idempotency_key()

    @property
    def cancelled(self) -> bool:
        """Whether the result is no longer wanted. A long sync function should look now and then."""
        return self._invocation.cancelled

    def emit(self, data: object) -> None:
        """Send `data`, as JSON, to those who follow the run's events in this process. It is not stored."""
        self._invocation.emit(data)

    def spent(self, model: str, input_tokens: int, output_tokens: int) -> None:
        """Count a request that the function itself made of a model towards the run's usage and limits."""
        self._invocation.spent(model, input_tokens, output_tokens)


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
