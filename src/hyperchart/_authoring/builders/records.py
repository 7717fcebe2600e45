"""The types of the values that Hyperchart itself gives to a chart."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Failure:
    """Why an action failed: what `event()` holds in `on_error`."""

    code: str
    message: str


@dataclass(frozen=True)
class FailedItem:
    """An instance of a map that ended on a failed final."""

    key: str
    message: str


@dataclass(frozen=True)
class CommandResult:
    """The result of a script with `exit_events`. Long text is cut to its tail."""

    exit_code: int
    stdout: str
    stderr: str
