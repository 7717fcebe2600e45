"""Results that a revision set aside, and that may be taken in place of running an action again.

1. A hermetic action's result serves equal inputs in any item of its map. It serves once, its own first.
2. The result of any action in a keyed item serves only that item, while the item is equal and nothing in it
   has really run. `revision/kept_items.py` says which are offered.
3. Neither serves once a file that it depends on has changed.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from hyperchart._machine import facts
from hyperchart._machine.frames import Frame, Instance
from hyperchart._program import StatePath
from hyperchart._values import digest


class CachedResult(NamedTuple):
    invoked: facts.Invoked
    claim: facts.ActionCompleted
    verdict: facts.Validated | None
    item: str | None = None
    """If it is offered to its keyed item: its `item_fingerprint`."""
    movable: bool = True
    """Whether it may serve another item."""


StillHolds: TypeAlias = Callable[[Frame, CachedResult], bool]
"""Whether the files that a result depends on are as it found them. The machine cannot look for itself."""


def item_fingerprint(item: Instance, first: facts.Invoked) -> str:
    """Of a visit inside that item, by its first attempt."""
    return digest((item.path, item.item, first.path, first.visit, _request(first)))


def _request(invoked: facts.Invoked) -> str:
    return invoked.definition + invoked.inputs


class ReusableResults:
    def __init__(self, results: Iterable[CachedResult], still_holds: StillHolds | None = None) -> None:
        self._still_holds = still_holds or (lambda frame, result: True)
        self._of_items: dict[str, CachedResult] = {}
        self._in_place: dict[tuple[str, str], CachedResult] = {}
        self._anywhere: dict[tuple[str, str], list[CachedResult]] = {}
        self._taken: set[int] = set()
        for result in results:
            path, request = result.invoked.path, _request(result.invoked)
            if result.item is not None:
                self._of_items[result.item] = result
                continue
            self._in_place[path, request] = result
            if result.movable and "#" in path:
                self._anywhere.setdefault((StatePath(path).static, request), []).append(result)

    def take(self, frame: Frame, invoked: facts.Invoked) -> CachedResult | None:
        for result in self._candidates(frame, invoked):
            if result and result.invoked.seq not in self._taken and self._still_holds(frame, result):
                self._taken.add(result.invoked.seq)
                return result
        return None

    def _candidates(self, frame: Frame, invoked: facts.Invoked) -> Iterable[CachedResult | None]:
        for scope in frame.scope.outward() if self._of_items else ():
            if isinstance(scope, Instance) and not scope.worked:
                yield self._of_items.get(item_fingerprint(scope, invoked))
        yield self._in_place.get((frame.path, _request(invoked)))
        others = self._anywhere.get((frame.node.path, _request(invoked)))
        while others:
            yield others.pop()
