"""A run's state and history as bytes, and back, so that a reader need not fold every fact.

The rules:

1. Only a state that was folded from facts is saved, never one that an interpreter has worked on. That one
   has frames off its agenda and may be ahead of the journal. So restoring a snapshot and folding the later
   facts gives exactly what folding them all gives.
2. It is JSON, and not a pickle. Whoever can write to a shared store must not get to run code in its readers,
   so `restore` makes only containers and the machine's own records and frames.
3. Fields are taken from the classes' declarations. A new field needs no change here, and a value of a type
   that is not known raises rather than being left out.

Values are written in columns: the `path` of every `Instance` is one list, their `results` the next. A map has
up to a million frames, and a column costs a few calls however long it is. The instances of a large map go
in a section of their own, which is decoded only if something reads them.
"""

from collections import OrderedDict, UserDict, deque
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from itertools import chain, count, islice, repeat
from operator import attrgetter, is_
from types import NoneType
from typing import Any, TypeAlias

from msgspec import UNSET, Struct, UnsetType

from hyperchart._machine import configuration, facts, frames, state
from hyperchart._machine.frames import CompoundFrame, Frame
from hyperchart._machine.history import History
from hyperchart._machine.state import RunState
from hyperchart._program import Node, Program
from hyperchart._values import Json, decode, encode

Column: TypeAlias = list[Json]
"""The name of a form or class, then the parts that it takes to make a list of values of that sort."""

LARGE_MAP = 100
"""From how many instances a map gets a section."""

_LEFT_OUT = {"pin", "workdir", "host", "later_moves", "_placed_at", "started", "pins", "revised", "items"}
"""Of what a new `History` knows already: all that says where the run is now, and what may be large."""

_SCALARS = {NoneType, bool, int, float}
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, deque, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict)}
_CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for module in (configuration, facts, frames, state)
    for kind in vars(module).values()
    if isinstance(kind, type) and kind.__module__.startswith("hyperchart._machine.")
    if issubclass(kind, Frame | Struct | tuple)
}


def snapshot(run: RunState, history: History) -> bytes:
    """Save a state with the history that has been shown the same facts."""
    totals = {name: value for name, value in vars(history).items() if name not in _LEFT_OUT}
    fields = {name: value for name, value in vars(run).items() if name != "program"}
    return _Writer().document([fields, totals])


def restore(data: bytes, program: Program, history: History) -> RunState:
    """The saved state. `history` must be new, with the same revisions, and is brought to the same fact."""
    fields, totals = _Reader(program, {}).document(data)
    run = object.__new__(RunState)
    vars(run).update(fields, program=program)
    vars(history).update(totals)
    return run


@cache
def _fields(kind: Any) -> tuple[str, ...]:
    if issubclass(kind, Frame):
        return tuple(name for base in kind.__mro__[:-1] for name in vars(base)["__slots__"])
    return tuple(kind.__struct_fields__ if issubclass(kind, Struct) else kind._fields)


def _by_type(values: Iterable[Any]) -> dict[type, list[Any]]:
    groups: dict[type, list[Any]] = {}
    for value in values:
        groups.setdefault(type(value), []).append(value)
    return groups


class _Section(UserDict[str, CompoundFrame]):
    """Stands for a map's `branches`, and decodes them at first use."""

    def __init__(self, program: Program, encoded: bytes, shared: dict[int, Frame]) -> None:
        self.program, self.encoded = program, encoded
        self.shared = shared
        """The frames that are also reached from outside it, by their numbers in it."""

    @cached_property
    def data(self) -> dict[str, CompoundFrame]:  # type: ignore[override]
        branches: dict[str, CompoundFrame] = _Reader(self.program, dict(self.shared)).document(self.encoded)[
            0
        ]
        return branches

    @property
    def untouched(self) -> bool:
        return "data" not in vars(self)


class _Writer:
    def __init__(self, outer: "_Writer | None" = None) -> None:
        self._outer = outer
        """For a section: the writer of the rest, which has finished."""
        self._numbers: dict[Frame, int] = {}
        self._unwritten: list[Frame] = []
        self._shared: dict[int, Frame] = {}
        self._maps: list[Mapping[str, CompoundFrame]] = []

    def document(self, values: list[Any]) -> bytes:
        """One line for the values and every frame that they lead to, then one for each section."""
        top, tables = self._column(values), []
        while self._unwritten:
            found, self._unwritten = self._unwritten, []
            for kind, group in _by_type(found).items():
                tables.append([kind.__name__, self._number(group), self._columns(kind, group)])
        sections = [self._section(branches) for branches in self._maps]
        links = [[list(shared), self._number(list(shared.values()))] for _, shared in sections]
        return b"\n".join([encode([top, tables, links]), *(encoded for encoded, _ in sections)])

    def _section(self, branches: Mapping[str, CompoundFrame]) -> tuple[bytes, dict[int, Frame]]:
        if isinstance(branches, _Section) and branches.untouched:
            return branches.encoded, branches.shared
        inner = _Writer(self)
        return inner.document([dict(branches)]), inner._shared

    def _number(self, found: list[Frame]) -> list[int]:
        numbers = self._numbers
        for frame in found:
            if frame not in numbers:
                numbers[frame] = len(numbers)
                if self._outer and frame in self._outer._numbers:
                    self._shared[numbers[frame]] = frame
                else:
                    self._unwritten.append(frame)
        return list(map(numbers.__getitem__, found))

    def _columns(self, kind: type, values: list[Any]) -> list[Column]:
        write: dict[str, Callable[[list[Any]], Column]] = {"branches": self._branches}
        return [write.get(name, self._column)(list(map(attrgetter(name), values))) for name in _fields(kind)]

    def _branches(self, values: list[Mapping[str, CompoundFrame]]) -> Column:
        """Each is the dictionary itself, or the number of its section."""
        entries: list[int | dict[str, CompoundFrame]] = []
        for branches in values:
            if self._outer or not (isinstance(branches, _Section) or len(branches) >= LARGE_MAP):
                entries.append(dict(branches))
                continue
            if isinstance(branches, _Section) and branches.untouched:
                self._number(list(branches.shared.values()))
            entries.append(len(self._maps))
            self._maps.append(branches)
        return ["branches", self._column(entries)]

    def _column(self, values: list[Any]) -> Column:
        if len(values) > 1 and all(map(is_, values, repeat(values[0]))):
            return ["same", len(values), self._column(values[:1])]
        kinds = set(map(type, values))
        if kinds <= _SCALARS:
            return ["plain", values]
        # Every instance of a map may hold the same large input, which must be written once.
        distinct = dict(zip(map(id, values), values, strict=True))
        if len(kinds) == 1 and len(distinct) == len(values):
            return self._of_type(kinds.pop(), values)
        groups = _by_type(distinct.values())
        places = dict(zip(map(id, chain.from_iterable(groups.values())), count()))
        picks = list(map(places.__getitem__, map(id, values)))
        return ["picks", picks, [self._of_type(kind, group) for kind, group in groups.items()]]

    def _of_type(self, kind: type, values: list[Any]) -> Column:
        name = kind.__name__
        if kind is str or kind in _SCALARS:
            return ["plain", values]
        if kind is UnsetType:
            return ["unset", len(values)]
        if issubclass(kind, Node):
            return ["nodes", [node.path for node in values]]
        if _SEQUENCES.get(name) is kind:
            return [name, list(map(len, values)), self._column(list(chain.from_iterable(values)))]
        if _MAPPINGS.get(name) is kind:
            keys, items = chain.from_iterable(values), chain.from_iterable(each.values() for each in values)
            return [name, list(map(len, values)), self._column(list(keys)), self._column(list(items))]
        if _CLASSES.get(name) is not kind:
            raise TypeError(f"a snapshot cannot hold a {kind.__module__}.{name}")
        return (
            ["frames", self._number(values)]
            if issubclass(kind, Frame)
            else [name, self._columns(kind, values)]
        )


class _Reader:
    def __init__(self, program: Program, shared: dict[int, Frame]) -> None:
        self._program, self._frames = program, shared
        self._sections: list[_Section] = []

    def document(self, data: bytes) -> list[Any]:
        first, *rest = data.split(b"\n")
        top, tables, links = decode(first)
        # Frames refer to one another in cycles, so all exist before any is filled in.
        for name, numbers, _ in tables:
            self._frames.update({number: object.__new__(_CLASSES[name]) for number in numbers})
        for encoded, (theirs, ours) in zip(rest, links, strict=True):
            shared = dict(zip(theirs, self._column(["frames", ours]), strict=True))
            self._sections.append(_Section(self._program, encoded, shared))
        for name, numbers, columns in tables:
            group = self._column(["frames", numbers])
            for field, column in zip(_fields(_CLASSES[name]), columns, strict=True):
                for frame, value in zip(group, self._column(column), strict=True):
                    setattr(frame, field, value)
        return self._column(top)

    def _column(self, column: Column) -> list[Any]:
        match column:
            case ["plain", values]:
                return list(values)
            case ["same", size, one]:
                return self._column(one) * int(size)
            case ["picks", picks, groups]:
                return list(map(list(chain.from_iterable(map(self._column, groups))).__getitem__, picks))
            case ["frames", numbers]:
                return list(map(self._frames.__getitem__, numbers))
            case ["nodes", paths]:
                return list(map(self._program.nodes.__getitem__, paths))
            case ["unset", size]:
                return [UNSET] * int(size)
            case ["branches", entries]:
                return [self._sections[each] if type(each) is int else each for each in self._column(entries)]
            case [name, sizes, items]:
                rest = iter(self._column(items))
                return [_SEQUENCES[name](islice(rest, size)) for size in sizes]
            case [name, sizes, keys, items]:
                pairs = zip(self._column(keys), self._column(items), strict=True)
                return [_MAPPINGS[name](islice(pairs, size)) for size in sizes]
        name, columns = column
        kind, rows = _CLASSES[name], zip(*map(self._column, columns), strict=True)
        return [kind(**dict(zip(_fields(kind), row, strict=True))) for row in rows]
