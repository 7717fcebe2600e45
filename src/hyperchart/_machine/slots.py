"""A map's `concurrency`.

Slots decide when work starts, never what it means, so they are not facts and replay ignores them.
That is why one item can be redone, or the limit edited, without disturbing the other items.
"""

from collections import OrderedDict

from hyperchart._machine.frames import Frame, Instance, ParallelFrame


class Slots:
    __slots__ = ("_held", "_limit", "_queue")

    def __init__(self, fork: ParallelFrame, limit: int) -> None:
        self._limit = limit
        self._held: set[Instance] = set()
        self._queue: OrderedDict[Instance, tuple[Frame, ...]] = OrderedDict()
        """The instances without a slot, in order, each with its frames that wait for one."""
        unfinished = [instance for instance in fork.instances() if instance.final is None or instance.merging]
        for instance in sorted(unfinished, key=lambda instance: not instance.started):
            if len(self._held) < limit:
                self._held.add(instance)
            else:
                self._queue[instance] = ()

    def waits(self, instance: Instance) -> bool:
        return instance in self._queue

    def park(self, instance: Instance, frame: Frame) -> None:
        self._queue[instance] += (frame,)

    def release(self, instance: Instance) -> tuple[Frame, ...]:
        """Take back an instance's slot, and give the frames that can now go on."""
        self._held.discard(instance)
        self._queue.pop(instance, None)
        if not self._queue or len(self._held) >= self._limit:
            return ()
        admitted, frames = self._queue.popitem(last=False)
        self._held.add(admitted)
        return frames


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
