"""The two streams: results on stdout, and everything else on stderr.

All text passes through `safe`, so nothing that a user or a model wrote can act on a terminal.
"""

import io
import json
import os
import sys
import termios
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

import click

from hyperchart._values import safe

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

F = TypeVar("F", bound=Callable[..., Any])

_reserved: TextIO | None = None
_diversion: TextIO | None = None
_input = 0


class _Stderr(io.FileIO):
    """A run must not fail because nobody reads its progress.

    It has no buffer, and so no lock that an abandoned thread could be holding at exit.
    """

    divertible = True

    def write(self, data: "ReadableBuffer", /) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        if self.divertible and (other := _diversion):
            other.write(str(rest, "utf-8", "replace"))
            return size
        with suppress(OSError):
            while rest:
                rest = rest[os.write(self.fileno(), rest) :]
        return size

    def close(self) -> None:
        """Users' code may close `sys.stdout`, or drop a wrapper that it put around it."""


def _stderr(encoding: str, *, divertible: bool = True) -> TextIO:
    raw = _Stderr(2, "w", False)
    raw.divertible = divertible
    return io.TextIOWrapper(raw, encoding, "backslashreplace", write_through=True)


def terminal() -> TextIO:
    """Stderr itself, whatever `divert` says."""
    return _stderr(sys.stderr.encoding, divertible=False)


def divert(other: TextIO | None) -> None:
    """Send there what is written to a stream that was taken earlier, as a logging handler's is."""
    global _diversion
    _diversion = other


def open_streams() -> None:
    # If one of the three is closed, the next file opened would take its place: the journal, say.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stderr = _stderr(sys.stderr.encoding if sys.stderr else "utf-8")
    sys.stdout = sys.stdout or open(1, "w", closefd=False)  # noqa: SIM115 - it lasts as long as the process
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def reserve_stdout() -> None:
    """From now on only this module reaches stdout. What users' code or its children print goes to stderr."""
    global _reserved
    if _reserved is None:
        sys.stdout.flush()
        _reserved = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
        os.dup2(2, 1)
        sys.stdout = _stderr(sys.stderr.encoding)


def reserve_stdin() -> None:
    """From now on only `stdin()` reaches the command's input. Users' code and its children find it empty."""
    global _input
    if _input == 0:
        _input = os.dup(0)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)


def stdin() -> int:
    return _input


def discard_typed() -> None:
    """Call it before a question is shown, since only what is typed afterwards may answer it."""
    if in_front(_input):  # Otherwise it was typed for the shell.
        with suppress(termios.error):
            termios.tcflush(_input, termios.TCIFLUSH)


def stdout() -> TextIO:
    return _reserved or sys.stdout


def discard_stdout() -> None:
    """Nobody reads it any more, and what is left in its buffer must not fail again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stdout().fileno())


def json_option(command: F) -> F:
    """Add `--json` as the parameter `as_json`. With or without it, stdout is reserved for results."""

    def reserve(context: click.Context, parameter: click.Parameter, value: bool) -> bool:
        if not context.resilient_parsing:
            reserve_stdout()
        return value

    return click.option("--json", "as_json", is_flag=True, callback=reserve, help="Print one JSON object.")(
        command
    )


def pairs_option(flag: str, name: str, form: str, help: str) -> Callable[[F], F]:
    """An option that may be repeated, such as `--tag NAME=VALUE`. It reaches the command as a dict."""

    def split(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
        from hyperchart._service.files import split_pairs

        return split_pairs(given, flag, form)

    return click.option(flag, name, multiple=True, callback=split, metavar=form, help=help)


def options(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several as one, for commands to share. The help lists them in this order."""
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def write(pieces: Iterable[str]) -> None:
    """Put text that is already safe on stdout."""
    stream = stdout()
    try:
        stream.writelines(pieces)
        stream.flush()
    except OSError:
        discard_stdout()
        raise


def print_lines(lines: Iterable[str]) -> None:
    write(f"{safe(line)}\n" for line in lines)


def to_json(value: object) -> str:
    """One line of ASCII, which is the same in every locale and harmless on a terminal."""
    import msgspec

    return json.dumps(msgspec.to_builtins(value))


def print_json(value: object) -> None:
    write((to_json(value), "\n"))


def print_result(as_json: bool, value: object, lines: Iterable[str]) -> None:
    """A command's result, in the form that was asked for."""
    if as_json:
        print_json(value)
    else:
        print_lines(lines)


def note(*lines: str) -> None:
    if lines:
        sys.stderr.write(safe("\n".join(lines)) + "\n")


def is_terminal() -> bool:
    """Whether progress can be drawn in place."""
    return os.isatty(2) and os.environ.get("TERM", "dumb") not in ("dumb", "unknown") and in_front(2)


def can_ask() -> bool:
    return os.isatty(_input) and os.isatty(2) and in_front(_input)


def in_front(descriptor: int) -> bool:
    """A job in the background that read its terminal would be suspended, and its run with it."""
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except OSError:
        return True  # It is not the controlling terminal, so there is no job control.
