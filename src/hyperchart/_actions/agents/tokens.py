"""Counts of tokens, and what a client's totals hold beyond the requests that it has already reported."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

_CHARS_PER_TOKEN = 4


class Tokens(NamedTuple):
    input: int = 0
    """All of them, cached ones too."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output

    def less(self, other: "Tokens") -> "Tokens":
        given, made, read, written = (max(0, mine - its) for mine, its in zip(self, other, strict=True))
        return Tokens(given, made, read := min(read, given), min(written, given - read))


def added(counts: Iterable[Tokens]) -> Tokens:
    return Tokens(*map(sum, zip(*counts, strict=True)))


def unreported(totals: Mapping[str, Tokens], reported: Mapping[str, Tokens]) -> dict[str, Tokens]:
    """All three are by model."""
    rest = added(totals.values()).less(added(reported.values()))
    if not rest.total:
        return {}
    split = {model: total.less(reported.get(model, Tokens())) for model, total in totals.items()}
    if added(split.values()) == rest:
        return {model: tokens for model, tokens in split.items() if tokens.total}
    # A model goes by two names, such as one with a date and one without, so only the sum is known.
    return {max(split, key=lambda model: split[model].total): rest}


def estimate(characters: int) -> int:
    """About how many tokens a text has."""
    return -(-characters // _CHARS_PER_TOKEN)
