"""What edits, redos and rewinds mean for an attempt: the chart that it ran under, and what it replaced."""

from collections.abc import Iterator

from msgspec import UNSET

from hyperchart._actions.secrets import Secrets
from hyperchart._machine import facts
from hyperchart._runtime.views.inspector import contents
from hyperchart._runtime.views.inspector.charts import definition_of
from hyperchart._runtime.views.inspector.run_index import Attempt, RunIndex
from hyperchart._values import Json, clip, to_text

_LINE_CHARACTERS = 2_000


def earlier_version(run: RunIndex, attempt: Attempt) -> Json:
    """For stale work that was kept: its state as it was written then, and the fact at which it ended."""
    invoked = attempt.invoked
    if attempt.rewound or (invoked.path, invoked.visit) not in run.kept:
        return None
    node = run.program_at(invoked.seq).node_at(invoked.path)
    return {"definition": node and definition_of(node), "fact": (invoked, *attempt.later_facts)[-1].seq}


def revision_beside(run: RunIndex, attempt: Attempt) -> Json:
    """The revision that set it aside, or else the one since which its visit is being made again."""
    seq = attempt.invoked.seq
    found: Iterator[facts.Revised] = iter(())
    if attempt.rewound:
        found = (each for each in run.revisions if any(low <= seq <= high for low, high in each.voided))
    elif any(_replaced(run, attempt)):
        found = (each for each in reversed(run.revisions) if each.seq < seq)
    return next(({"operation": each.operation, "fact": each.seq} for each in found), None)


def reply_difference(run: RunIndex, attempt: Attempt) -> Json:
    """How its reply differs from the last that the same visit gave before it was set aside."""
    old = next(filter(None, map(_claim, _replaced(run, attempt))), None)
    if old is None or (new := _claim(attempt)) is None:
        return None
    secrets = Secrets(run.engine.settings)  # One of several lines would not be recognised afterwards.
    return contents.diff_lines(*(_reply_lines(claim, secrets) for claim in (old, new)))


def _replaced(run: RunIndex, attempt: Attempt) -> Iterator[Attempt]:
    """The latest first."""
    own = attempt.invoked
    for other in reversed(run.attempts_at[own.path]) if run.revisions else ():
        if other.rewound and other.invoked.visit == own.visit and other.invoked.seq < own.seq:
            yield other


def _claim(attempt: Attempt) -> facts.ActionCompleted | None:
    return next((fact for fact in attempt.later_facts if isinstance(fact, facts.ActionCompleted)), None)


def _reply_lines(claim: facts.ActionCompleted, secrets: Secrets) -> list[str]:
    lines = [] if claim.output is UNSET else _lines(secrets.hide(claim.output), "")
    return [claim.event, *(clip(line, _LINE_CHARACTERS) for line in lines)]


def _lines(value: Json, name: str) -> Iterator[str]:
    """One for each line of text and each other scalar. An index would differ after every insertion."""
    if isinstance(value, dict) and value:
        for key, part in value.items():
            yield from _lines(part, f"{name}.{key}" if name else key)
    elif isinstance(value, list) and value:
        for part in value:
            yield from _lines(part, f"{name}[]")
    else:
        text = value if isinstance(value, str) and value else to_text(value)
        yield from (f"{name}: {line}" if name else line for line in text.split("\n"))
