"""The phases of a visit to an action state, and the facts that move it from one to another.

The fold refuses a fact that comes in a phase which its row does not list.
"""

from typing import Literal, NamedTuple, TypeAlias

from hyperchart._machine import facts

Phase: TypeAlias = Literal["ready", "running", "validating", "deferred", "doubted", "asking", "answered"]


class Transition(NamedTuple):
    sources: tuple[Phase, ...]
    targets: tuple[Phase | None, ...]
    """None where the visit ends."""


TRANSITIONS: dict[type[facts.Step], Transition] = {
    facts.Invoked: Transition(("ready",), ("running",)),
    facts.ActionCompleted: Transition(("running", "doubted"), ("validating", None)),
    facts.Validated: Transition(("validating",), ("ready", None)),
    facts.Failed: Transition(("running", "validating", "doubted"), (None,)),
    facts.DeadlinePassed: Transition(("running", "deferred", "doubted", "asking", "answered"), (None,)),
    facts.RetryScheduled: Transition(("running",), ("deferred",)),
    facts.Retried: Transition(("running",), ("running",)),
    facts.OutcomeUnknown: Transition(("running",), ("doubted",)),
    facts.GateOpened: Transition(("running", "asking"), ("asking",)),
    facts.GateAnswered: Transition(("doubted", "asking"), ("asking", "answered")),
    # From `doubted` only in format 1, where one fact was both the answer and the restart.
    facts.Restarted: Transition(("running", "deferred", "doubted", "answered"), ("running",)),
}
