"""What `run_id()` gives at each point of a journal.

A fork, or an import under another id, takes over steps that were made under the former id. They are folded
with that id, so they mean what they meant. Only new work sees the new one.
"""

import sys
from collections.abc import Iterable
from typing import TypeAlias

from hyperchart._machine import facts

RunIds: TypeAlias = tuple[tuple[int, str], ...]
"""Each id that a run has had, oldest first, after the `seq` before which it held."""


def run_ids(run_id: str, heads: Iterable[facts.Fact] = ()) -> RunIds:
    """For the run that is now called `run_id`."""
    former = [(fact.seq, fact.parent) for fact in heads if isinstance(fact, facts.Forked | facts.Renamed)]
    return (*former, (sys.maxsize, run_id))


DRY_RUN = run_ids("dry-run")
