"""The one kind of error that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class HyperchartError(Exception):
    """A refusal: nothing was changed, and the message says where, why and what to do."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        """A stable name for the cause, such as `RUN_NOT_FOUND`."""
        self.message = message

    def __str__(self) -> str:
        return self.message


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    """Like `contextlib.suppress`, for the refusals that have one of these codes."""
    try:
        yield
    except HyperchartError as error:
        if error.code not in codes:
            raise


@contextmanager
def needing_extra(name: str, purpose: str) -> Iterator[None]:
    """For a block that imports what only that extra installs. `MISSING_EXTRA`."""
    try:
        yield
    except ImportError as error:
        message = f"{purpose} needs the '{name}' extra ({error}); install 'hyperchart[{name}]'"
        raise HyperchartError("MISSING_EXTRA", message) from None
