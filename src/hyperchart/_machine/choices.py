"""Working out which of a list of transitions is taken.

This happens once for each choice. The answer is journaled as `Chosen`, and a replay follows that.
"""

from hyperchart import _limits
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.configuration import Configuration
from hyperchart._machine.frames import ChoiceFrame, Worker
from hyperchart._values import clip

_CONDITIONS = 8
"""How many of the conditions that were tried a fact shows, and how many values of each."""
_CHARACTERS = 300
"""Where a condition is cut short. Its parts and their values come shorter than that."""


def decide(
    run: Configuration, choice: ChoiceFrame, seq: int, at: int, entry: int | None = None
) -> facts.Chosen:
    """With an `entry`, no condition is read. One that cannot be worked out raises `HyperchartError`."""
    tested = _test(run, choice) if entry is None else []
    if entry is None:
        entry = sum(not each.held for each in tested)
    return facts.Chosen(
        seq=seq,
        at=at,
        path=choice.path,
        label=choice.label,
        entry=entry,
        target=choice.route[entry].transition.target,
        tested=tuple(tested[-_CONDITIONS:]),
    )


def _test(run: Configuration, choice: ChoiceFrame) -> list[facts.Tested]:
    """The conditions in order, up to the first that holds."""
    reader, tested = run.reader(choice), []
    for edge in choice.route:
        if edge.condition is None:
            break
        values: dict[str, str] = {}
        held = reader.condition(edge.condition, values)
        condition, shown = clip(str(edge.condition), _CHARACTERS), dict(list(values.items())[:_CONDITIONS])
        tested.append(facts.Tested(condition=condition, held=held, values=shown))
        if held:
            break
    return tested


class LoopGuard:
    """Ends a run that goes round without starting an action. Make a new one whenever an action starts.

    `check` finds the loops that can never run anything. This is for one that could, but whose conditions
    lead past its actions each time. Only repeats count, so a wide map or a long batch is no loop.
    """

    def __init__(self) -> None:
        self.seen: set[tuple[str, str, int]] = set()
        self._repeats = 0

    def count(self, choice: ChoiceFrame) -> None:
        message = choice.scope.message if isinstance(choice.scope, Worker) else None
        key = (
            (choice.path, message.id.partition(":")[0], message.position) if message else (choice.path, "", 0)
        )
        self._repeats += key in self.seen
        self.seen.add(key)
        if self._repeats > _limits.REPEATED_CHOICES:
            raise HyperchartError(
                "ENDLESS_LOOP",
                f"choices were repeated {_limits.REPEATED_CHOICES:,} times with no action between them; "
                "change the conditions so that the loop ends, or put an action on its way",
            )
