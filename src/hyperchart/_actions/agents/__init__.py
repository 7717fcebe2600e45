"""Agents: their definitions, and the executors that hold their conversations.

A chart without agents must not pay for them, so everything is imported on first use.
"""

from collections.abc import Mapping

from hyperchart._machine.facts import RunOptions, Usage
from hyperchart._settings import Settings


def recount(uncounted: Mapping[int, Usage], options: RunOptions, settings: Settings) -> dict[int, Usage]:
    """Under a limit: those of these requests that the settings now give a price or counts."""
    if not uncounted or (options.max_cost_usd is None and options.max_tokens is None):
        return {}
    from hyperchart._actions.agents.models import counted

    return {seq: now for seq, usage in uncounted.items() if (now := counted(usage, settings)) != usage}
