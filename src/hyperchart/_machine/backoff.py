"""Whether a failed action waits and runs again, and for how long it waits."""

from typing import Literal, NamedTuple

from hyperchart._chart import model
from hyperchart._machine.effects import Failure
from hyperchart._machine.frames import ActionFrame

AGENT_BACKOFF = model.Backoff(attempts=10, initial_ms=1_000, max_ms=120_000)
_SHORTEST_QUOTA_WAIT_MS = 1_000


class Wait(NamedTuple):
    delay_ms: int
    cause: Literal["backoff", "quota"]


def next_wait(frame: ActionFrame, failure: Failure, jitter: float) -> Wait | None:
    """None if the failure stands."""
    state = frame.node.state
    passing = failure.sort in ("transient", "quota")
    if not passing and (failure.sort != "error" or isinstance(state.action, model.Agent)):
        return None
    if (backoff := state.backoff or (AGENT_BACKOFF if passing else None)) is None:
        return None
    waits, asked_ms = frame.waits_at(failure.progress), failure.retry_after_ms or 0
    has_reset = failure.sort == "quota" and failure.retry_after_ms is not None
    # A reset is waited for even with no tries left. One that came and changed nothing is not believed again.
    if has_reset and not (waits and frame.retry_count and frame.retry_count.last.cause == "quota"):
        return Wait(max(asked_ms, _SHORTEST_QUOTA_WAIT_MS), "quota")
    if waits + 1 >= backoff.attempts:
        return None
    own_ms = min(backoff.initial_ms * 2 ** min(waits, 32) * (1 + jitter / 5), backoff.max_ms)
    return Wait(max(int(own_ms), asked_ms), "quota" if has_reset else "backoff")
