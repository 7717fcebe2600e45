"""Progress as plain lines."""

from collections.abc import Sequence

from hyperchart._cli import console
from hyperchart._machine import facts


class Progress:
    def show(self, new: Sequence[facts.Fact]) -> None:
        console.note(*(f"{fact.path}: {fact.event}" for fact in new if isinstance(fact, facts.Claimed)))
