"""Whether an action needs files. One that does not is spared all that prepares them."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from hyperchart._actions.context import ActionContext
from hyperchart._machine.effects import Perform, Validate

T = TypeVar("T")


async def with_files(work: Perform | Validate, context: ActionContext, do: Callable[[], Awaitable[T]]) -> T:
    request = work.request
    claimed = isinstance(work, Validate) and work.claim.artifacts
    if not (request.needs or request.artifacts or request.reads or claimed):
        return await do()
    from hyperchart._actions.files.preparation import prepared

    return await prepared(work, context, do)
