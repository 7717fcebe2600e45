"""Which of the maps around a frame keeps it from starting."""

from hyperchart._machine.frames import Frame, Instance, Slots


def blocker(frame: Frame) -> tuple[Slots, Instance] | None:
    """The outermost instance around this frame that has no slot yet. Actors' workers need none."""
    found = None
    scope = frame.scope
    while isinstance(scope, Instance):
        parallel = scope.parallel
        if (limit := parallel.concurrency) is not None:
            if parallel.slots is None:
                parallel.slots = Slots(parallel, limit)
            if parallel.slots.waits(scope):
                found = parallel.slots, scope
        scope = parallel.scope
    return found
