"""Comparing the states of runs, by a walk that shares no code with snapshots."""

from collections import deque
from collections.abc import Mapping

from msgspec import Struct, structs

from hyperchart._machine.frames import Frame
from hyperchart._program import Node


def picture(subject, *, without=()):
    """Every field of a run's state or history as plain data, with types, order and which frames are one."""
    numbers, frames = {}, []

    def plain(value):
        if isinstance(value, Node):
            return "node", value.path
        if isinstance(value, Frame):
            if value not in numbers:
                numbers[value] = len(frames)
                frames.append(value)
            return "frame", numbers[value]
        if isinstance(value, Mapping):
            return hasattr(value, "move_to_end"), [(plain(key), plain(item)) for key, item in value.items()]
        if isinstance(value, Struct):
            return type(value), plain(structs.asdict(value))
        if isinstance(value, list | tuple | deque):
            return type(value), [plain(item) for item in value]
        return type(value), value

    def fields(owner, names):
        found = {name: getattr(owner, name) for name in names if name not in (*without, "program")}
        if "visits" in found:  # They are only looked up, so their order means nothing.
            found["visits"] = sorted(found["visits"].items())
        return {name: plain(value) for name, value in found.items()}

    found = [fields(subject, sorted(vars(subject)))]
    for frame in frames:  # It grows meanwhile.
        assert not hasattr(frame, "__dict__"), f"{type(frame)} must declare its fields in __slots__"
        names = [name for kind in type(frame).__mro__[:-1] for name in kind.__slots__]
        found.append((type(frame), fields(frame, names)))
    return found
