"""Counting, pricing and journaling the requests of one invocation, under any executor."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from hyperchart._actions.agents import models, transcript
from hyperchart._actions.context import ActionContext
from hyperchart._machine.effects import Work
from hyperchart._machine.facts import Usage

_ROUNDING_USD = 0.0001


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


def dollars(figure: object) -> float | None:
    """Clients report nought for a price that they do not know."""
    return float(figure) if isinstance(figure, int | float) and 0 < figure < math.inf else None


class Meter:
    def __init__(self, context: ActionContext, work: Work, records: Path, max_turns: int | None) -> None:
        """Blocks."""
        self._context, self._work, self._max_turns = context, work, max_turns
        self._turns_file = records / "turns.jsonl"
        self._turns = len(transcript.read_transcript(self._turns_file)[0]) if max_turns else 0
        self._all_priced = True
        self.last_tokens = 0
        """The tokens of the last request and its reply."""

    @property
    def out_of_turns(self) -> bool:
        return self._max_turns is not None and self._turns >= self._max_turns

    def count_turn(self) -> None:
        """The agent's own model has replied. A subagent's reply or a summary is no turn."""
        if self._max_turns:
            self._turns += 1
            transcript.append_line(self._turns_file, {"turn": self._turns})

    def report(
        self,
        model: str,
        tokens: Tokens,
        *,
        cache_write_1h: int = 0,
        reckoned: object = None,
        billed: object = None,
        estimated: bool = False,
    ) -> float | None:
        """Journal a request, and give its cost. No request takes no tokens, so none means unknown.

        `reckoned` is the client's figure, from its own list of prices. `billed` is what a gateway charged.
        """
        if not all(type(count) is int and 0 <= count < 2**53 for count in (*tokens, cache_write_1h)):
            # The journal would take anything, and could then not be read.
            raise ValueError(f"counts of tokens must be whole numbers from 0, not {tuple(tokens)!r}")
        usage = Usage(
            model=str(models.split_model(model)),
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
            cache_write_1h_tokens=min(cache_write_1h, tokens.cache_write),
            cost_usd=dollars(reckoned),
            unmeasured=not tokens.total,
            estimated=estimated,
        )
        usage = models.counted(usage, self._context.settings)
        if charged := dollars(billed):
            usage = structs.replace(usage, cost_usd=max(charged, usage.cost_usd or 0))
        self.last_tokens = tokens.total
        self._all_priced &= usage.cost_usd is not None
        self._context.channel.spent(self._work.invocation, self._work.path, usage)
        return usage.cost_usd

    def top_up(self, model: str, owed: float) -> float:
        """Journal by how much a client's running cost exceeds that of its requests, and give what counted."""
        if owed < _ROUNDING_USD or not self._all_priced or models.own_price(model, self._context.settings):
            return 0.0
        self._context.channel.spent(
            self._work.invocation, self._work.path, Usage(model=str(models.split_model(model)), cost_usd=owed)
        )
        return owed
