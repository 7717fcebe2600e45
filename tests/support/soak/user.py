"""The user of one run, who does what `status` asks and types a killed command again."""

import zlib
from itertools import count
from random import Random

from support.cli import eventually
from support.forked import Command
from support.soak import payer
from support.soak.audit import Audit
from support.soak.doom import Doom

from hyperchart._machine import facts
from hyperchart._runtime.run.summary import summary_of

_STATUSES = ("running", "waiting", "complete", "stopped")


class User:
    """Its methods are generators, which yield the commands that must end before they go on."""

    def __init__(self, world, run_id, seed, *, is_first):
        """The first user's commands die in each place where none has yet."""
        self._is_first = is_first
        self.world, self.run_id, self.random = world, run_id, Random(f"{seed}/{run_id}")
        self.audit = Audit(world, run_id)
        self.outcomes = []
        """What the run had come to each time that it was complete."""
        self._outputs, self._edited = count(), []
        self._sent, self._answered = set(), set()
        """The signals and answers that were acknowledged. The run must never need them again."""
        self._kills = self._stuck = 0
        """How many kills it has seen: in all, and since the last new result."""

    def live(self, revisions, least, kills):
        """Makes the `least` revisions, and more until it has seen that many kills."""
        world, run_id = self.world, self.run_id
        world.project.write(file := f"{run_id}.json", world.plan.chart())
        while not self._exists():
            yield from self._type(
                "run", file, "--run-id", run_id, "--arg", "number=7", "--arg", f"who={run_id}"
            )
        for key in world.plan.early_signals:
            yield from self._signal("GO", key)
        yield from self._finish()
        while len(self.outcomes) <= least or self._kills < kills:
            yield from self._revise(next(revisions))
            yield from self._finish()

    def delete(self):
        while not (yield from self._type("delete", self.run_id, "--yes")):
            pass

    def _exists(self):
        return any(record.id == self.run_id for record in self.world.engine.store.records())

    def _revise(self, revision):
        def made():
            return sum(isinstance(fact, facts.Revised) for fact in self.audit.journal)

        if revision.edited:
            self._edited.append(revision.edited)
            self.world.project.write(f"{self.run_id}.json", self.world.plan.chart(self._edited))
        if revision.kind == "retry":
            (self.world.project.side / f"{self.run_id}.mended").touch()
        before, (verb, *rest) = made(), revision.command
        while made() == before:
            yield from self._type(verb, self.run_id, *rest)
        self._sent.clear()

    def _finish(self):
        while (status := eventually(self._without_driver, "the run to have no driver")).status != "complete":
            if status.status != "waiting" or not (status.gates or status.signals):
                assert status.error is None or status.error.code == "REWOUND", status
                yield from self._type("resume", self.run_id)
            elif (wanted := self.random.choice(status.gates + status.signals)) in status.signals:
                yield from self._signal(wanted.name, wanted.key)
            elif wanted.prompt.startswith("CANCEL"):
                yield from self._signal(wanted.prompt, None)
            else:
                yield from self._answer(wanted)
        self.outcomes.append(self.audit.outcome(status))

    def _without_driver(self):
        """All its commands have ended, but Postgres takes a moment to see that a killed one has."""
        status = summary_of(self.world.engine, self.run_id)
        return status if status.driver is None else None

    def _signal(self, name, key):
        id = key or name
        assert id not in self._sent, f"the signal {id} was lost"
        command = ("signal", self.run_id, name, "--id", id, "--output-json", zlib.crc32(id.encode()))
        while not (yield from self._type(*command, *(("--key", key) if key else ()), may_race=True)):
            pass
        self._sent.add(id)

    def _answer(self, gate):
        assert gate.seq_id not in self._answered, f"the answer to {gate} was lost"
        if gate.tool is None:
            # The other run may have written over a file that this one made.
            answer = "YES", "--output-json", int(gate.prompt) // 2, "--edits", "discard"
        elif gate.tool["arguments"] == {"amount": payer.ALLOWED}:
            answer = ("ALLOW",)
        else:
            answer = "DENY", "--output-json", '{"reason": "Too much."}'
        while not (yield from self._type("respond", self.run_id, gate.seq_id, *answer, may_race=True)):
            if self.random.random() < 0.5:
                return  # To see what `status` says.
        self._answered.add(gate.seq_id)

    def _type(self, *args, may_race=False):
        """Whether the command lived to acknowledge it. A `resume` may race with it for the run."""
        world, typed = self.world, [args]
        if may_race and world.chance and self.random.random() < 0.15:
            typed.append(("resume", self.run_id))
        started = [self._start(each) for each in typed]
        yield [command for command, _ in started]
        for command, doom in started:
            if (printed := command.printed()) is None:
                place = doom.report.read_text()
                world.kills[place] += 1
                self._kills += 1
                self._stuck += 1
            elif "status" in printed:
                # It may have left the work to the other command just before that was killed.
                is_left = printed["status"] == "interrupted" and any(not c.printed() for c, _ in started)
                assert printed["status"] in _STATUSES or is_left, (command.args, printed)
            elif "error" in printed:
                expected = {"resume": "RUN_BUSY", "delete": "RUN_NOT_FOUND"}.get(command.args[0])
                assert printed["error"]["code"] == expected and typed != [("resume", self.run_id)], printed
            assert "Traceback" not in command.complaints(), (command.args, command.complaints())
        if self._exists() and self.audit.look():
            self._stuck = 0
        return started[0][0].process.exitcode >= 0

    def _start(self, args):
        world, doom = self.world, None
        output = world.outputs / f"{self.run_id}-{next(self._outputs)}.out"
        if world.chance:
            chance = world.chance * 0.8**self._stuck
            doom = Doom(
                self.random.getrandbits(32),
                chance,
                frozenset(world.kills) if self._is_first else None,
                output.with_suffix(".place"),
            )
        return Command(world.project, output, *args, prelude=world.prelude(doom)), doom
