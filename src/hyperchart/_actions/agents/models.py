"""Model names as Pydantic AI, Claude Code and Pi write them, and what their tokens cost."""

import re
from typing import NamedTuple

from hyperchart._machine.facts import Usage
from hyperchart._settings import Settings

THINKING = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
ALIASES = {
    "fable": "claude-fable-5-2",
    "haiku": "claude-haiku-5-5",
    "opus": "claude-opus-5-5",
    "opusplan": "claude-opus-5-5",
    "sonnet": "claude-sonnet-5-5",
}
"""What Claude Code's aliases mean to the other executors. A role of the same name overrides one."""
_MAKERS = {"anthropic": "claude-", "openai": r"gpt-|o\d", "google": "gemini-"}
_QUALIFIED = re.compile(r"((?:gateway/)?[\w.-]+)[:/](.+)")


class ModelName(NamedTuple):
    provider: str | None
    name: str

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}" if self.provider else self.name


def split_model(model: str) -> ModelName:
    """Read `provider:name`, `provider/name`, an alias, or a name that gives its maker away."""
    if match := _QUALIFIED.fullmatch(model):
        return ModelName(match[1], match[2])
    name = model.removesuffix("[1m]")
    name = ALIASES.get(name, name)
    return ModelName(next((maker for maker, start in _MAKERS.items() if re.match(start, name)), None), name)


def _billed_as(model: str) -> ModelName:
    provider, name = split_model(model)
    return ModelName(provider and re.sub(r"-(chat|responses)$", "", provider), name)


def cost_of(usage: Usage, settings: Settings) -> float | None:
    """In US dollars; None if unknown. `usage.cost_usd` is what the client says, if anything.

    The settings' price holds. Without one it is the higher of the client's figure and the published price,
    since some clients report only part of their tokens.
    """
    if not (usage.input_tokens or usage.output_tokens):
        return usage.cost_usd
    provider, name = split_model(usage.model)
    prices = {_billed_as(model): price for model, price in settings.prices.items()}
    if price := prices.get(_billed_as(usage.model)) or settings.prices.get(name):
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        return (
            (usage.input_tokens - read - written) * price.input
            + usage.output_tokens * price.output
            + read * (price.input if price.cache_read is None else price.cache_read)
            + written * (price.input if price.cache_write is None else price.cache_write)
        ) / 1e6
    if provider is None:
        return usage.cost_usd
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        published = float(genai_prices.calc_price(tokens, name, provider_id=provider).total_price)
    except (LookupError, ValueError):
        return usage.cost_usd
    return max(published, usage.cost_usd or 0)
