"""Progress as plain lines."""

from collections.abc import Sequence

from hyperchart._cli import console, formatting
from hyperchart._machine import facts, gates

_NOTABLE = (facts.Failed, facts.RetryScheduled, facts.Conflicted, facts.FileSaved, facts.CodeChanged)
_NEWS = (
    facts.DeadlinePassed,
    facts.OutcomeUnknown,
    facts.GateOpened,
    facts.GateAnswered,
    facts.Restarted,
    facts.Spawned,
    facts.Steered,
    facts.SignalReceived,
    facts.SignalTaken,
    facts.Compacted,
    facts.CacheHit,
)


def show(new: Sequence[facts.Fact]) -> None:
    console.note(*filter(None, map(_line, new)))


def _line(fact: facts.Fact) -> str | None:
    if isinstance(fact, facts.ActionCompleted):
        return f"{fact.path}: {fact.event}"
    if isinstance(fact, facts.Invoked):
        if gates.opens_gate(fact):
            return f"{fact.path}: gate {fact.seq} opened"
        if fact.action == "signal":
            return news(fact)
        if fact.reuses and fact.action != "function":
            return f"{fact.path}: its earlier result is reused"
        again = f", attempt {fact.attempt}" if fact.attempt > 1 else ""
        return None if fact.action == "function" else f"{fact.path}: {fact.action} started{again}"
    return news(fact) if isinstance(fact, _NEWS) or is_notable(fact) else None


def is_notable(fact: facts.Fact) -> bool:
    """Whether it is worth a line of its own even where the run's tree is drawn."""
    if isinstance(fact, facts.Validated):
        return not fact.ok
    return bool(fact.edited) if isinstance(fact, facts.FilesChanged) else isinstance(fact, _NOTABLE)


def news(fact: facts.Fact) -> str:
    from hyperchart._runtime.views.log import describe

    path = getattr(fact, "path", "")
    text = describe(fact)
    if isinstance(fact, facts.Failed) and fact.code == "FUNCTION_FAILED":
        # Its first line names the exception. A traceback cannot be read on one line.
        text = text.partition("\nTraceback (most recent call last):")[0]
    return f"{path}{': ' * bool(path)}{formatting.clip(text, 400)}"
