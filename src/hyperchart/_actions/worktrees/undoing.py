"""Going back for the artifacts that git ignores, which no reset of a worktree touches."""

import asyncio
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from hyperchart._actions.context import Files
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.files import baselines
from hyperchart._actions.files.baselines import Baseline
from hyperchart._actions.worktrees.checkout import Checkout
from hyperchart._actions.worktrees.git import Git
from hyperchart._actions.worktrees.state import WorktreeState
from hyperchart._machine import facts
from hyperchart._values import safe


class Undoing:
    def __init__(
        self,
        history: Sequence[facts.Step],
        is_void: Callable[[int], bool],
        state: WorktreeState,
        files: Files,
    ) -> None:
        """`history` has the steps that were set aside too, and `state` has folded the others."""
        self._history, self._is_void, self._state, self._files = history, is_void, state, files

    @cached_property
    def _steps(self) -> dict[str, list[facts.Step]]:
        """By scope: its invocations that are set aside, and the kept results that pinned files in it."""
        steps: dict[str, list[facts.Step]] = defaultdict(list)
        for step in self._history:
            if isinstance(step, facts.Invoked) and self._is_void(step.seq):
                steps[self._state.scope_at(step.path).key].append(step)
            elif isinstance(step, facts.ActionCompleted | facts.Validated) and not self._is_void(step.seq):
                for scope in self._state.scope_at(step.path).lineage():
                    steps[scope.key].append(step)
        return steps

    async def put_back(self, git: Git, checkout: Checkout, subfolder: Path) -> None:
        """Give each such file the bytes that the work which has just been set aside found there."""
        steps = self._steps[checkout.memo.key]
        if found := await asyncio.to_thread(self._found, steps, set(checkout.memo.undone)):
            for path in await git.inside(checkout.path).ignored(subfolder, found):
                await asyncio.to_thread(self._put, path, found[path], checkout.path / subfolder)
        await checkout.note(undone=tuple(step.seq for step in steps if isinstance(step, facts.Invoked)))

    def _found(self, steps: Sequence[facts.Step], undone: Collection[int]) -> dict[str, Baseline]:
        found: dict[str, Baseline] = {}
        for step in steps:
            if isinstance(step, facts.ActionCompleted | facts.Validated):
                for pinned in step.artifacts.values():
                    found.pop(os.path.normpath(pinned.path), None)
            elif step.seq not in undone:
                for path, baseline in baselines.of_invocation(step.seq, self._files).items():
                    first = found.setdefault(path := os.path.normpath(path), baseline)
                    if baseline.taken_ns < first.taken_ns:
                        found[path] = baseline
        return found

    def _put(self, path: str, baseline: Baseline, workdir: Path) -> None:
        with suppress(ActionFault):  # The action that declares the path meets the same trouble, and says so.
            if saved_as := baselines.put_back(path, baseline, workdir, self._files):
                logging.getLogger("hyperchart").warning(safe(f"{path} was saved as {saved_as}"))
