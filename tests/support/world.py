"""The pure machine with a seeded world around it: concurrent work ends in any order, and no time is real.

    world = World(generate(seed), seed).play()
    world.journal, world.run.ended, world.outcome()

`Bench` has no will of its own, for tests that make every move by hand.
"""

from collections import Counter
from pathlib import Path
from random import Random

from msgspec import UNSET
from support import chart_actions, charts

from hyperchart._chart.source import Source
from hyperchart._compiler import compile_chart
from hyperchart._machine import facts, gates
from hyperchart._machine.arguments import bind_arguments
from hyperchart._machine.decisions import ending
from hyperchart._machine.effects import ActionResult, Cancel, Failure, Merge, Perform, Verdict
from hyperchart._machine.interpreter import Interpreter
from hyperchart._machine.state import RunState
from hyperchart._program import Program


def program_of(document):
    return compile_chart(Source(document=document, directory=Path("/")))


def replayed(program, args, journal):
    run = RunState(program, args)
    for fact in journal:
        run.apply(fact)
    return run


class Bench:
    def __init__(self, chart, args=None):
        self.program = chart if isinstance(chart, Program) else program_of(chart)
        self.args = bind_arguments(self.program.chart, args or {})
        self.journal = []
        """The steps so far. Their `seq` starts at 2, after the fact that would start the run."""
        self.now = 0
        self.started, self.cancelled = [], []
        self.crash()

    def crash(self):
        """Lose all but the journal."""
        self.run = replayed(self.program, self.args, self.journal)
        self.machine = Interpreter(self.run, len(self.journal) + 1, {})
        self.working, self.merges = {}, []

    def commit(self):
        machine = self.machine
        self.journal += machine.facts
        for effect in machine.effects:
            if isinstance(effect, Cancel):
                if work := self.working.pop(effect.invocation, None):
                    self.cancelled.append(work.path)
            elif isinstance(effect, Merge):
                self.merges.append(effect)
            elif effect.invocation in self.run.invocations:
                self.working[effect.invocation] = effect
                self.started.append(effect)
        machine.facts, machine.effects = [], []

    def settle(self):
        while self.machine.busy:
            self.machine.step(self.now)
        self.commit()
        return self

    @property
    def active(self):
        return sorted(work.path for work in self.working.values())

    def work(self, path):
        [found] = [work for work in self.working.values() if work.path == path]
        return found

    def finish(self, path, outcome="DONE", output=UNSET):
        work = self.working.pop(self.work(path).invocation)
        if isinstance(outcome, str):
            files = {
                name: facts.ArtifactRef(path=at, sha256="0") for name, at in work.request.artifacts.items()
            }
            outcome = ActionResult(outcome, output, files)
        self.machine.finish(work.invocation, outcome, self.now)
        return self.settle()

    def pass_time(self, ms):
        """Timers fire at their own times on the way."""
        until = self.now + ms
        while (due := self.machine.next_timer()) is not None and due <= until:
            self.now = max(self.now, due)
            self.machine.fire(self.now)
            self.settle()
        self.now = until
        return self

    @property
    def gates(self):
        return list(gates.open_gates(self.run))

    def answer(self, gate, event, output=UNSET):
        assert self.machine.answer(
            gates.Answer(gate=gate.seq_id, event=event, output=output, who="a test"), self.now
        )

    def facts(self, kind):
        return [fact for fact in self.journal if isinstance(fact, kind)]


class World(Bench):
    """Plays a generated chart, with the results that its real functions would give."""

    def __init__(self, chart, seed, args=charts.ARGS):
        super().__init__(chart, args)
        self.random = Random(seed)

    def play(self):
        while self.move():
            pass
        return self

    def move(self):
        """One decision, result, answer or timer, and its commit. False once the run has ended."""
        if self.run.ended:
            return False
        machine = self.machine
        results = [(work, outcome) for work in self.working.values() if (outcome := self.outcome_of(work))]
        due = machine.next_timer()
        moves = ["result"] * len(results) + ["gate"] * len(self.gates) + ["step"] * 3 * machine.busy
        moves += ["timer"] * (due is not None and due < self.now + charts.HOUR_MS // 2)
        assert moves, f"nothing can move in {list(self.run.frames)}"
        match self.random.choice(moves):
            case "step":
                machine.step(self.now)
            case "result":
                work, outcome = self.random.choice(results)
                machine.finish(self.working.pop(work.invocation).invocation, outcome, self.now)
            case "gate":
                gate = self.random.choice(self.gates)
                self.answer(gate, charts.answer_to(gate.prompt, gate.events))
            case "timer":
                self.now = max(self.now, due)
                machine.fire(self.now)
        self.commit()
        return True

    def outcome_of(self, work):
        """None if the work never ends. An artifact's content stands in for its hash."""
        args = work.request.args
        if not isinstance(work, Perform):
            return Verdict(chart_actions.approves(work.claim.output, args["picky"]), "odd")
        files = [
            file
            for entry in args.get("files", ())
            for file in (entry if isinstance(entry, list) else [entry])
        ]
        event, output = chart_actions.decide(
            args["label"],
            args["events"],
            args.get("visit", 0),
            args["reads"],
            [file.sha256 for file in files],
        )
        if event == chart_actions.HANG:
            return None
        if event == chart_actions.CRASH:
            return Failure("FUNCTION_FAILED", "RuntimeError: planned")
        written = work.request.artifacts.items()
        return ActionResult(
            event, output, {name: facts.ArtifactRef(path=at, sha256=output["text"]) for name, at in written}
        )

    def outcome(self):
        """All of a finished run that no ordering may change."""
        claims = Counter((fact.event, repr(fact.output)) for fact in self.facts(facts.ActionCompleted))
        lost = {path: item.message for path, item in self.run.failed_items.items()}
        return self.run.ended.outcome, self.run.fault or ending(self.run).output, lost, claims
