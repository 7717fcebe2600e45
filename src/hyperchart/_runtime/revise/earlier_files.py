"""What each declared file is to hold once some of a run's steps are set aside."""

import posixpath
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeAlias

from hyperchart._actions.files import baselines
from hyperchart._actions.files.baselines import Baseline
from hyperchart._journal import RunFiles
from hyperchart._machine import facts
from hyperchart._machine.revision.replay import Trace


class Leftover(NamedTuple):
    """Only work that is set aside pinned this file, and what was there before is not known.

    So it stays, for that work to replace. A change made to it by hand is saved.
    """

    pinned: facts.ArtifactRef


Content: TypeAlias = facts.ArtifactRef | Baseline | Leftover


def pins_in(steps: Iterable[facts.Step]) -> dict[str, facts.ArtifactRef]:
    """The latest at each path."""
    return {
        posixpath.normpath(pinned.path): pinned
        for step in steps
        if isinstance(step, facts.ActionCompleted | facts.Validated)
        for pinned in step.artifacts.values()
    }


def without(trace: Trace, dropped: Collection[int], files: RunFiles) -> dict[str, Content]:
    """For the paths that dropped steps wrote: what the first of them found, unless kept work came later."""
    kept: dict[str, facts.ArtifactRef] = {}
    contents: dict[str, Content] = {}
    results: dict[int, list[str]] = {}
    for step in trace.steps:
        if isinstance(step, facts.ActionCompleted | facts.Validated) and step.invocation in dropped:
            results.setdefault(step.invocation, []).extend(each.path for each in step.artifacts.values())
    for step, frame in zip(trace.steps, trace.frames, strict=True):
        if isinstance(step, facts.ActionCompleted | facts.Validated):
            for path, pinned in pins_in([step]).items():
                if step.seq not in dropped:
                    kept[path] = pinned
                    if path in contents:
                        contents[path] = pinned
                elif path not in contents or isinstance(contents[path], Leftover):
                    contents[path] = kept.get(path) or Leftover(pinned)
        elif isinstance(step, facts.Invoked) and step.seq in dropped and frame.node.artifacts:
            for path, baseline in baselines.of_invocation(step.seq, files, results.get(step.seq, ())).items():
                first = contents.setdefault(path := posixpath.normpath(path), baseline)
                if isinstance(first, Baseline) and baseline.taken_ns < first.taken_ns:
                    contents[path] = baseline
    return contents
