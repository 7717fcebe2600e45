"""One client of a provider for the agents that are at work together.

A new client reads every certificate that the system trusts, which costs more than a whole request. A client
belongs to one loop, takes its key from the environment, and is closed when its last agent ends.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from pydantic_ai.models import Model

_AGENTS_PER_CLIENT = 32
"""Few enough that no agent waits for a connection."""


@dataclass(slots=True)
class _Shared:
    model: Model | None = None
    agents: int = 0
    making: asyncio.Lock = field(default_factory=asyncio.Lock)
    closing: AsyncExitStack = field(default_factory=AsyncExitStack)


_open: dict[Hashable, _Shared] = {}


@asynccontextmanager
async def shared_model(name: str | None, make: Callable[[str | None], Model]) -> AsyncIterator[Model]:
    """`make` may block."""
    key = asyncio.get_running_loop(), name, frozenset(os.environ.items())
    if (shared := _open.get(key)) is None or shared.agents >= _AGENTS_PER_CLIENT:
        shared = _open[key] = _Shared()
    shared.agents += 1
    try:
        async with shared.making:
            if shared.model is None:
                model = await asyncio.to_thread(make, name)
                await shared.closing.enter_async_context(model)
                shared.model = model
        yield shared.model
    finally:
        shared.agents -= 1
        if not shared.agents:
            if _open.get(key) is shared:
                del _open[key]
            await shared.closing.aclose()
