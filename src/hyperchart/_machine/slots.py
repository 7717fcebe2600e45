"""Which of the maps around a frame keeps it from starting."""

from hyperchart._machine.frames import Frame, Instance, Slots


def blocker(frame: Frame) -> tuple[Slots, Instance] | None:
    """The outermost instance around this frame that has no slot yet. Actors' workers need none."""
    found = None
    home = frame.home
    while isinstance(home, Instance):
        fork = home.fork
        if (limit := home.node.state.concurrency) is not None:
            if fork.slots is None:
                fork.slots = Slots(fork, limit)
            if fork.slots.waits(home):
                found = fork.slots, home
        home = fork.home
    return found
