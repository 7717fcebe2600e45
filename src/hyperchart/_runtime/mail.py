"""What other processes ask of a run's driver."""

from typing import TypeAlias

import msgspec
from msgspec import Struct

from hyperchart._journal.store import Mail, Store
from hyperchart._machine.gates import Answer


class Respond(Struct, frozen=True, tag="respond"):
    answer: Answer


class Stop(Struct, frozen=True, tag="stop"):
    who: str


class Steer(Struct, frozen=True, tag="steer"):
    invocation: int
    message: str
    who: str


Letter: TypeAlias = Respond | Stop | Steer


def post(store: Store, run_id: str, letter: Letter, *, expires: int | None = None) -> Mail:
    """Only the first answer to a gate is queued; a later one gets that first one back."""
    key = f"gate:{letter.answer.gate}" if isinstance(letter, Respond) else None
    return store.post(run_id, msgspec.to_builtins(letter), key=key, expires=expires)


def opened(mail: Mail) -> Letter:
    letter: Letter = msgspec.convert(mail.body, Letter)
    return letter
