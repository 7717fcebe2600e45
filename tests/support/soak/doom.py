"""Making a process `kill -9` itself at a seeded moment: beside a write or a call, or soon after."""

import functools
import inspect
import os
import signal
import sys
import threading
from pathlib import Path
from random import Random
from typing import NamedTuple

from hyperchart._actions.agents import transcript
from hyperchart._actions.agents.calls.ledger import Ledger
from hyperchart._actions.process.groups import ProcessGroup
from hyperchart._actions.worktrees.git import Git
from hyperchart._journal.cache import Cache
from hyperchart._journal.postgres.store import PostgresStore
from hyperchart._journal.sqlite.store import SqliteStore
from hyperchart._machine import facts

_NOTABLE = (
    *(facts.Revised, facts.RunEnded, facts.Merged, facts.Conflicted, facts.SignalTaken, facts.SignalReceived),
    *(facts.GateOpened, facts.GateAnswered, facts.CacheHit, facts.CacheMiss, facts.Replied, facts.Chosen),
)
"""A commit is named after the first of these that it holds."""
_GIT_WRITES = ("add", "update-ref", "worktree", "merge", "reset", "checkout", "read-tree", "commit-tree")
_FREQUENT = ("git", "rename", "transcript", "parking")


class Doom(NamedTuple):
    seed: int
    chance: float
    """Of dying at each moment."""
    seen: frozenset[str] | None
    """The places where others have died. If they are given, death is certain at any other."""
    report: Path
    """Gets the name of the place."""
    only: str | None = None
    """If it is given, no other place counts."""

    def __call__(self):
        random, timed = Random(self.seed), threading.Event()

        def die(place):
            self.report.write_text(place)
            os.kill(os.getpid(), signal.SIGKILL)

        def moment(place, later_s=0.0):
            if self.only not in (None, place):
                return
            chance = self.chance / 4 if any(word in place for word in _FREQUENT) else self.chance
            if self.seen is None or place in self.seen:
                if random.random() > chance or timed.is_set():
                    return
                if random.random() < 0.25:
                    place, later_s = "at any time", 0.03
            if not later_s:
                die(place)
            timed.set()
            timer = threading.Timer(random.uniform(0, later_s), die, [place])
            timer.daemon = True
            timer.start()

        def audited(event, args):
            if event == "soak.moment":
                moment(*args)
            elif event == "os.rename":
                is_draft = Path(os.fsdecode(args[0])).name.startswith(".hyperchart-")
                moment("before an artifact is put back" if is_draft else "before a rename")

        def spawning(group, argv, *args, **streams):
            if argv[0] != "git":
                moment("while an agent's command runs", 0.015)

        for store in (SqliteStore, PostgresStore):
            _around(store, "write_appends", moment, _name_commit)
            _around(store, "write_parkings", moment, lambda *args: "parking")
            _around(store, "post", moment, lambda *args, **more: "posting")
            _around(store, "create", moment, lambda *args: "creating")
            _around(store, "delete", moment, lambda *args, **more: "deleting")
        _around(Cache, "add", moment, lambda *args: "caching")
        _around(Ledger, "use", moment, lambda *args: "using an approval")
        _around(transcript, "append_line", moment, lambda *args: "a line of a transcript")
        _around(
            Git, "attempt", moment, lambda git, name, *args, **more: name in _GIT_WRITES and f"git {name}"
        )
        _around(ProcessGroup, "spawn", moment, spawning)
        _around(ProcessGroup, "start", moment, lambda *args, **more: moment("while a script runs", 0.015))
        sys.addaudithook(audited)


def _name_commit(store, appends):
    kinds = {kind for _, rows, _ in appends for _, kind, *_ in rows}
    return "committing " + next((kind for kind in map(facts.kind_of, _NOTABLE) if kind in kinds), "steps")


def _around(owner, name, moment, naming):
    """Put a moment before and after each call that `naming` has a name for."""
    original = getattr(owner, name)

    def mark(side, place):
        if place:
            moment(f"{side} {place}")

    def blocking(*args, **more):
        mark("before", place := naming(*args, **more))
        result = original(*args, **more)
        mark("after", place)
        return result

    async def awaiting(*args, **more):
        mark("before", place := naming(*args, **more))
        result = await original(*args, **more)
        mark("after", place)
        return result

    setattr(
        owner,
        name,
        functools.wraps(original)(awaiting if inspect.iscoroutinefunction(original) else blocking),
    )
