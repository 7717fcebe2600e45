"""One client of a provider for the agents that are at work together.

A new client reads every certificate that the system trusts, which costs more than a whole request. A client
belongs to one loop and takes its key from the environment. Once its last agent has ended it is kept a little
longer, for the next step of a chain.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Hashable
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import Context
from dataclasses import dataclass, field
from functools import lru_cache

from pydantic_ai.models import Model, infer_model

from hyperchart import _collector
from hyperchart._actions.agents.executors.builtin_usage import keeping_cost
from hyperchart._actions.agents.models import split_model
from hyperchart._errors import HyperchartError
from hyperchart._frame_stack import with_room
from hyperchart._settings import FILE_NAME

_AGENTS_PER_CLIENT = 32
"""Few enough that no agent waits for a connection."""
_IDLE_S = 10


@dataclass(slots=True)
class _Shared:
    model: Model | None = None
    agents: int = 0
    is_recent: bool = False
    """Whether an agent has ended since the keeper last looked."""
    making: asyncio.Lock = field(default_factory=asyncio.Lock)
    closing: AsyncExitStack = field(default_factory=AsyncExitStack)
    keeper: asyncio.Task[None] | None = None


_open: dict[Hashable, _Shared] = {}


def model_to_examine(name: str | None) -> Model:
    """One that makes no request, for the check before each run. Blocks."""
    return _examined(name, frozenset(os.environ.items()))


@lru_cache(32)
def _examined(name: str | None, environment: Hashable) -> Model:
    with _collector.paused():  # The first model imports its provider's library.
        return with_room(_make, name)


def _make(name: str | None) -> Model:
    if name is None:
        raise HyperchartError(
            "AGENT_NOT_READY",
            "no model is chosen; pass --model PROVIDER:NAME, or set HYPERCHART_MODEL, "
            f"or `model` in {FILE_NAME}",
        )
    try:
        return keeping_cost(infer_model(str(split_model(name))))
    except Exception as error:  # Each provider's library has its own error for a missing key.
        cause = str(error).partition(" To try Pydantic AI")[0]
        if split_model(name).provider is None:
            cause += "; write it as PROVIDER:NAME"
        raise HyperchartError("AGENT_NOT_READY", f"the model {name!r} cannot be used: {cause}") from None


@asynccontextmanager
async def shared_model(name: str | None) -> AsyncIterator[Model]:
    key = asyncio.get_running_loop(), name, frozenset(os.environ.items())
    if (shared := _open.get(key)) is None or shared.agents >= _AGENTS_PER_CLIENT:
        shared = _open[key] = _Shared()
        shared.keeper = asyncio.create_task(_keep(key, shared), context=Context())
    shared.agents += 1
    try:
        async with shared.making:
            if shared.model is None:
                model = await asyncio.to_thread(_make, name)
                await shared.closing.enter_async_context(model)
                shared.model = model
        yield shared.model
    finally:
        shared.agents -= 1
        shared.is_recent = True


async def _keep(key: Hashable, shared: _Shared) -> None:
    """Close the client once it has been idle for a while, or when its loop ends and cancels this."""
    try:
        while shared.agents or shared.is_recent:
            shared.is_recent = False
            await asyncio.sleep(_IDLE_S)
    finally:
        if _open.get(key) is shared:
            del _open[key]
        await shared.closing.aclose()
