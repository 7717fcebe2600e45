"""What other processes ask of a run's driver."""

from typing import TypeAlias

import msgspec
from msgspec import Struct

from hyperchart._journal.store import InboxItem, Store
from hyperchart._machine.facts import RunOptions, Usage
from hyperchart._machine.gates import Answer


class Respond(Struct, frozen=True, tag="respond"):
    answer: Answer


class Stop(Struct, frozen=True, tag="stop"):
    who: str


class Steer(Struct, frozen=True, tag="steer"):
    invocation: int
    message: str
    who: str


class Configure(Struct, frozen=True, tag="configure"):
    options: RunOptions
    """Only those that were given."""


class Spent(Struct, frozen=True, tag="spent"):
    """From an agent on another worker."""

    path: str
    invocation: int
    usage: Usage


class Saved(Struct, frozen=True, tag="saved"):
    """From an action on another worker."""

    file: str
    saved_as: str


class Review(Struct, frozen=True, tag="review"):
    """From someone who answers a gate, and whose machine does not have its files."""

    request: str


Command: TypeAlias = Respond | Stop | Steer | Configure | Spent | Saved | Review


def post(
    store: Store, run_id: str, letter: Command, *, expires: int | None = None, key: str | None = None
) -> InboxItem:
    """Only the first answer to a gate, or letter with a `key`, is queued; a later one gets that one back."""
    if isinstance(letter, Respond):
        key = f"gate:{letter.answer.gate}"
    return store.post(run_id, msgspec.to_builtins(letter), key=key, expires=expires)


def decode(mail: InboxItem) -> Command:
    letter: Command = msgspec.convert(mail.body, Command)
    return letter
