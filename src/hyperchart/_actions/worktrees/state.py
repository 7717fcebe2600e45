"""What a run's steps say about its worktrees. There is no I/O here."""

from collections.abc import Iterable

from hyperchart._machine import facts
from hyperchart._program import Program

RUN = ""
"""The key of the run's own scope. An instance's is its path, with `~VISIT` once its map is spawned again."""


class WorktreeScope:
    """The run or a map instance: something that has a branch and a worktree."""

    def __init__(self, key: str, parent: "WorktreeScope | None", base: str, spawned: int) -> None:
        self.key = key
        self.parent = parent
        self.spawned = spawned
        """The `seq` of the spawn that made it."""
        self.base = base
        self.head = base
        """The commit with all its accepted work. Siblings start from one commit, whenever they start."""
        self.draft: str | None = None
        """A commit with the files as they were last claimed, if no guard has accepted them."""
        self.unaccepted = False
        """Whether its latest action failed, was rejected, was cut short or is still running."""
        self.conflict: facts.Conflicted | None = None
        """Its latest conflict, until it is merged."""
        self.resolving = False
        """Whether no commit has concluded that conflict's merge yet."""
        self.merged = False
        self.merge = ""
        """The commit that its merge gave the branch around it; empty if it had nothing to add."""
        self.started = False
        """Whether the history holds any outcome in it, or in an instance inside it."""
        self.artifacts: dict[str, facts.ArtifactRef] = {}
        """By path, with those of the instances merged into it."""
        self.off_branch: dict[str, facts.ArtifactRef] = {}
        """Those of them with `commit: false`."""
        self.inherited: dict[str, facts.ArtifactRef] = {}
        """Those with `commit: false` that the scopes around it had when it was spawned."""
        self.owed: dict[str, facts.ArtifactRef] = {}
        """The artifacts of results that were reused, and so never written here."""

    def lineage(self) -> list["WorktreeScope"]:
        """The scopes around it, outermost first, and itself."""
        return [*self.parent.lineage(), self] if self.parent else [self]


class WorktreeState:
    def __init__(self, program: Program, base: str, steps: Iterable[facts.Step] = ()) -> None:
        self._program = program
        self.scopes = {RUN: WorktreeScope(RUN, None, base, 0)}
        self.superseded: set[tuple[str, str]] = set()
        """The path and hash of each artifact that has been through a merge, which may have added to it."""
        self.off_branch: set[tuple[str, str]] = set()
        """The path and hash of each artifact with `commit: false`, in any scope."""
        self.borrowed = False
        """Whether a reused result has brought a commit, which stands on work that was set aside."""
        self._visits: dict[str, int] = {}
        self._open: dict[int, facts.Invoked] = {}
        self._claimed: dict[int, dict[str, facts.ArtifactRef]] = {}
        for step in steps:
            self.fold(step)

    def scope_at(self, path: str) -> WorktreeScope:
        """The innermost scope that this concrete path is, or is in."""
        while "#" in path:
            map_path, _, rest = path.rpartition("#")
            if map_path in self._visits:
                return self.scopes.get(self._key(map_path, rest.partition(".")[0]), self.scopes[RUN])
            path = map_path
        return self.scopes[RUN]

    def dropped(self, steps: Iterable[facts.Step]) -> dict[str, tuple[int, ...]]:
        """Of these steps that were set aside, those with no commit to show it, by their item's path."""
        found: dict[str, list[int]] = {}
        for step in steps:
            if getattr(step, "commit", None) == "":
                path = step.path.rpartition("#")[0] if isinstance(step, facts.Merged) else step.path
                found.setdefault(self._item_at(path), []).append(step.seq)
        return {path: tuple(seqs) for path, seqs in found.items()}

    def _item_at(self, path: str) -> str:
        """By the chart alone, since the item may not have been spawned again."""
        while "#" in path:
            path, _, rest = path.rpartition("#")
            if (node := self._program.node_at(path)) and node.worktree:
                return f"{path}#{rest.partition('.')[0]}"
        return RUN

    def _key(self, map_path: str, item: str) -> str:
        visit = self._visits[map_path]
        return f"{map_path}#{item}~{visit}" if visit > 1 else f"{map_path}#{item}"

    def fold(self, step: facts.Step) -> None:
        if isinstance(step, facts.InvocationFact | facts.Merged | facts.Conflicted):
            for scope in self.scope_at(step.path).lineage():
                scope.started = True
        match step:
            case facts.Spawned():
                self._spawned(step)
            case facts.Invoked(action=action) if action not in ("wait", "signal"):
                self._open[step.seq] = step
                if action != "user":
                    self.scope_at(step.path).unaccepted = True
            case facts.ActionCompleted() if invoked := self._open.get(step.invocation):
                if invoked.guarded:
                    self._claimed[step.invocation] = step.artifacts
                    self.scope_at(step.path).draft = step.commit
                else:
                    self._accepted(step, step.artifacts)
            case facts.Validated(ok=True) if step.invocation in self._open:
                self._accepted(step, self._claimed.pop(step.invocation, {}) | step.artifacts)
            case facts.Validated() | facts.Failed() | facts.DeadlinePassed():
                self._open.pop(step.invocation, None)
                self._claimed.pop(step.invocation, None)
            case facts.Merged() | facts.Conflicted():
                self._merge_ended(step)

    def _spawned(self, step: facts.Spawned) -> None:
        node = self._program.node_at(step.path)
        if node and node.worktree:
            parent = self.scope_at(step.path)
            self._visits[step.path] = step.visit
            inherited = parent.inherited | parent.off_branch
            for item in step.items:
                key = self._key(step.path, item)
                self.scopes[key] = WorktreeScope(key, parent, parent.head, step.seq)
                self.scopes[key].inherited = inherited

    def _accepted(
        self, step: facts.ActionCompleted | facts.Validated, artifacts: dict[str, facts.ArtifactRef]
    ) -> None:
        scope, invoked = self.scope_at(step.path), self._open.pop(step.invocation)
        by_path = {pinned.path: pinned for pinned in artifacts.values()}
        scope.artifacts |= by_path
        self._sort_artifacts(scope, step.path, artifacts)
        scope.unaccepted = False
        if invoked.reuses is not None and step.commit is None:
            scope.owed |= by_path
        elif step.commit is not None:
            scope.head, scope.draft, scope.resolving, scope.owed = step.commit or scope.head, None, False, {}
            if invoked.reuses is not None:
                self.borrowed = True
                scope.owed = {path: pinned for path, pinned in by_path.items() if path in scope.off_branch}

    def _sort_artifacts(self, scope: WorktreeScope, path: str, pins: dict[str, facts.ArtifactRef]) -> None:
        """The latest state that declares a file decides. A gate that keeps an edit of it declares none."""
        node = self._program.node_at(path)
        for name, pinned in pins.items():
            declared = node.artifacts.get(name) if node else None
            was_off = pinned.path in scope.off_branch or pinned.path in scope.inherited
            if not declared.commit if declared else was_off:
                scope.off_branch[pinned.path] = pinned
                self.off_branch.add((pinned.path, pinned.sha256))
            elif was_off:
                scope.off_branch.pop(pinned.path, None)
                scope.inherited = {key: each for key, each in scope.inherited.items() if key != pinned.path}

    def _merge_ended(self, step: facts.Merged | facts.Conflicted) -> None:
        scope = self.scope_at(step.path)
        if scope.parent is None:
            return
        self.superseded.update((pinned.path, pinned.sha256) for pinned in scope.artifacts.values())
        scope.draft, scope.unaccepted = None, False
        if isinstance(step, facts.Conflicted):
            scope.conflict, scope.resolving = step, True
        else:
            scope.conflict, scope.resolving, scope.merged = None, False, True
            scope.merge = step.commit
            scope.parent.head = step.commit or scope.parent.head
            for path in scope.artifacts:
                scope.parent.off_branch.pop(path, None)
            scope.parent.off_branch |= scope.off_branch
            scope.parent.artifacts |= scope.artifacts
