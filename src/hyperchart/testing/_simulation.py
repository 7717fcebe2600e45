"""One dry run: the harness on a virtual clock, with a scenario in place of every action and guard.

Answers that are due at the same instant arrive in the order that their actions began, and before any
timer of that instant. The scenario's signals come before both.
"""

import heapq
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import count
from typing import Generic

from msgspec import UNSET
from msgspec.structs import replace

from hyperchart._chart import model
from hyperchart._chart.expressions import Ref
from hyperchart._chart.hints import nearest, quote
from hyperchart._chart.schemas import mismatch
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.calculation import Unknown
from hyperchart._machine.decisions import deadlock, ending
from hyperchart._machine.effects import Cancel, File, Perform, Validate
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.frames import ActionFrame, ChoiceFrame, Worker
from hyperchart._machine.signals import taken_by
from hyperchart._program import Node, Program, StatePath
from hyperchart._values import Json, to_text
from hyperchart.testing import _types
from hyperchart.testing._doubts import Doubts
from hyperchart.testing._fake_values import FakeValues, Made, exit_output
from hyperchart.testing._harness import Harness, StepBudget
from hyperchart.testing._preview import open_edges
from hyperchart.testing._results import Invocation, Simulation
from hyperchart.testing._scenario import Entry, Reply, Ruling, Scenario
from hyperchart.testing._signals import checked
from hyperchart.testing._steering import Steering

_REPEATED_FACTS = 20_000
"""What a run may spend going round, with nothing new from its scenario, before it counts as endless."""
_EXTENSIONS = 30
"""How often that is granted again to a loop that runs while something else takes its time."""
_LAPS = 20
"""How often the steering tries one way out of a state before it tries the next."""


def simulate(program: Program, scenario: Scenario, *, made_up: bool = False) -> Simulation:
    """`made_up` says that a search made up the scenario's data."""
    return _Player(program, scenario, made_up).play()


class _Table(Generic[Entry]):
    def __init__(self, entries: dict[str, list[Entry]], budget: StepBudget) -> None:
        self._keyed: dict[str, list[Entry]] = {
            path: [entry for entry in listed if entry.when is not None] for path, listed in entries.items()
        }
        self._queued: dict[str, list[Entry]] = {
            path: [entry for entry in listed if entry.when is None] for path, listed in entries.items()
        }
        self._positions: dict[str, int] = {}
        self._budget = budget
        self.advances = 0

    def take(self, concrete: str, text: str) -> Entry | None:
        path = StatePath(concrete).keyed
        if (key := path if path in self._queued else StatePath(path).static) not in self._queued:
            return None
        for entry in self._keyed[key]:
            if entry.when is not None and entry.when in text:
                return entry
        queue, position = self._queued[key], self._positions.get(path, 0)
        if position + 1 < len(queue):
            self._positions[path] = position + 1
            self._budget.seen = set()  # A loop that the scenario spells out is not endless.
            self.advances += 1
        return queue[position] if queue else None


class _Player:
    def __init__(self, program: Program, scenario: Scenario, made_up: bool) -> None:
        self._program, self._scenario = program, scenario
        self._args = self._arguments(made_up)
        self._fakes = FakeValues(program, given=self._args)
        self._invented: set[Node] = set() if scenario.args is not None else {program.root}
        """The states whose output was made up, and the chart if its arguments were."""
        self._warnings = dict.fromkeys(stray_keys(program, scenario))
        self._turns: Counter[str] = Counter()
        self._harness = Harness(
            program,
            self._args,
            made_up=made_up or (scenario.args is None and bool(self._args)),
            start=scenario.start,
        )
        self._harness.machine.overrule = None if made_up else self._overrule
        self._budget = StepBudget(_REPEATED_FACTS)
        self._replies = _Table(scenario.replies, self._budget)
        self._guards = _Table(scenario.guards, self._budget)
        self._order = count()
        self._due: list[tuple[int, int, int, Reply | Ruling]] = []
        self._signals = deque(sorted(checked(program, scenario.signals), key=lambda each: each.at_ms))
        self._sent = {each.name for each in scenario.signals}
        self._rows: list[Invocation] = []
        self._latest: dict[int, tuple[Invocation, str]] = {}
        """The row of each invocation, and the text that a `when` is looked for in."""
        self._laps: Counter[tuple[str, object, int]] = Counter()
        self._extended = 0, 0

    def _arguments(self, made_up: bool) -> dict[str, Json]:
        if self._scenario.args is not None:
            return _types.arguments(self._program, self._scenario.args, made_up=made_up)
        try:
            made = FakeValues(self._program).best_arguments(lambda edge: self._steering.distance(edge))
            return _types.arguments(self._program, made.value, made_up=True)
        except HyperchartError as error:
            fix = "no valid ones could be made up, so give them under 'args' in a scenario"
            raise HyperchartError(error.code, f"{error.message}; {fix}") from None

    @cached_property
    def _steering(self) -> Steering:
        return Steering(self._program)

    @cached_property
    def _doubts(self) -> Doubts:
        return Doubts(self._fakes, lambda place: place.holder[1] in self._invented)

    def _overrule(self, choice: ChoiceFrame) -> int | None:
        """A condition that made-up data cannot get past does not fail the run."""
        if not self._invented or (failing := self._doubts.fails_falsely(self._harness.run, choice)) is None:
            return None
        route = choice.route
        entry = min(range(failing, len(route)), key=lambda entry: self._steering.distance(route[entry]))
        problem = (
            f"made-up data does not suit the condition {route[failing].condition} at '{choice.node.path}'"
        )
        self._warnings[f"{problem}, so it was passed over; give the data in a scenario"] = None
        return entry

    def _read(self, frame: ActionFrame, reader: Node, ref: Ref) -> Json:
        """What a ref is likely to give once this action has ended."""
        target = reader.find(ref.target or "") if ref.selector == "result" else None
        leaving = ref.selector in ("visit", "input") and reader is frame.node
        if leaving or ref.selector == "arg" or (target not in (None, frame.node) and ref.default is None):
            with suppress(HyperchartError):
                return Evaluator(self._harness.run.visits, frame, reader).read(ref)
        raise Unknown

    def _output(self, frame: ActionFrame, event: str) -> Made:
        elsewhere = partial(self._read, frame)
        best = self._fakes.best_outputs(
            frame.node, event, elsewhere, lambda edge: self._steering.distance(edge)
        )
        if best[0].value is not UNSET:
            self._invented.add(frame.node)
        self._turns[frame.path] += 1
        return best[(self._turns[frame.path] - 1) // _LAPS % len(best)]

    def play(self) -> Simulation:
        harness, recent = self._harness, deque[facts.Fact](maxlen=_REPEATED_FACTS // 4)
        while True:
            recorded, cues = harness.run_to_idle()
            recent += recorded
            for fact in recorded:
                self._budget.spend(fact)
            for cue in cues:
                if isinstance(cue, Perform):
                    self._begin(cue)
                elif isinstance(cue, Validate):
                    self._validate(cue)
                else:
                    self._cancel(cue)
            if self._sent:
                self._note_taken(recorded)
            if harness.run.ended:
                return self._result(harness.run.ended.error)
            if self._budget.left < 0 and not self._extend():
                return self._result(harness.endless(list(recent)))
            if not self._advance() and not harness.machine.busy:
                return self._result(deadlock(harness.run))

    def _extend(self) -> bool:
        """A loop may be polling for something slow that will end it, as long as time passes."""
        harness, (times, since) = self._harness, self._extended
        oldest = next(iter(harness.run.invocations), harness.machine.seq)
        if (
            times == _EXTENSIONS
            or harness.now == since
            or harness.machine.seq - oldest < _REPEATED_FACTS // 2
        ):
            return False
        self._extended = times + 1, harness.now
        self._budget.left = _REPEATED_FACTS
        return True

    def _advance(self) -> bool:
        """Move the clock to the next answer or timer, and deliver it. False if there is none."""
        harness, due = self._harness, self._due
        while due and due[0][2] not in harness.run.invocations:
            heapq.heappop(due)
        timer = harness.machine.next_timer()
        others = [time for time in (timer, due[0][0] if due else None) if time is not None]
        if self._signals and all(self._signals[0].at_ms <= time for time in others):
            harness.now = self._signals[0].at_ms
            self._budget.seen = set()  # A loop that the scenario spells out is not endless.
            harness.send(self._signals.popleft())
            return True
        if timer is not None and (not due or timer < due[0][0]):
            harness.now = timer
            harness.machine.fire(timer)
            return True
        if not due:
            return False
        harness.now, _, invocation, answer = heapq.heappop(due)
        row = self._latest[invocation][0]
        if isinstance(answer, Ruling):
            row.verdict = "accepted" if answer.ok else "rejected"
            harness.rule(invocation, answer)
        else:
            row.event, output = harness.reply(invocation, answer)
            row.end, row.end_ms, row.output = "event", harness.now, None if answer.output is UNSET else output
        return True

    def _note_taken(self, recorded: list[facts.Fact]) -> None:
        for fact in recorded:
            if isinstance(fact, facts.ActionCompleted) and taken_by(fact):
                row = self._latest[fact.invocation][0]
                row.end, row.end_ms, row.event, row.output = "event", fact.at, fact.event, fact.output

    def _schedule(self, invocation: int, answer: Reply | Ruling) -> None:
        heapq.heappush(
            self._due, (self._harness.now + answer.duration_ms, next(self._order), invocation, answer)
        )

    def _begin(self, work: Perform) -> None:
        request, kind = work.request, work.node.state.action.kind
        row = Invocation(
            path=work.path,
            kind=kind,
            visit=work.visit,
            attempt=work.attempt,
            start_ms=self._harness.now,
            task=request.text if kind == "agent" else None,
            prompt=request.text if kind == "user" else None,
            key=request.text if kind == "signal" else None,
            stdin=request.text if kind == "script" else None,
            argv=None if request.argv is None else list(request.argv),
            model=work.model,
            env=_shown_env(request.env),
            args=_shown(request.args) or None,
            reads=_shown(list(request.reads)) or None,
            artifacts=request.artifacts or None,
            resumed=work.continues is not None,
            message=work.message,
        )
        text = "\n".join((*(row.argv or ()), *_strings(row.env, row.args, request.text)))
        self._rows.append(row)
        self._latest[work.invocation] = row, text
        if work.invocation in self._harness.refused:
            self._schedule(work.invocation, Reply(event=model.FAILED))
            return
        reply = self._replies.take(work.path, text)
        if reply is None and not self._sent.isdisjoint(work.node.signals):
            return  # It gets one of the scenario's signals, or none.
        row.made_up = reply is None
        frame = self._harness.run.invocations.get(work.invocation)
        if frame and (reply := self._filled(frame, reply or Reply(make_output=True))):
            self._schedule(work.invocation, reply)

    def _filled(self, frame: ActionFrame, reply: Reply) -> Reply | None:
        """The reply with whatever the scenario left open. None if the action is never to end."""
        if reply.event is None:
            if (steered := self._steer(frame, reply)) is None:
                return None
            reply = steered
        assert reply.event is not None
        if reply.output is not UNSET or reply.event == model.FAILED:
            return reply
        if not reply.make_output:
            return replace(reply, output=exit_output(frame.node, reply.event))
        made = self._output(frame, reply.event)
        if not made.sound and mismatch(frame.node.output_schema(reply.event), made.value):
            message = "no reply that fits its schema could be made up; give one in a scenario"
            return replace(reply, event=model.FAILED, message=message, permanent=True)
        return replace(reply, output=made.value)

    def _steer(self, frame: ActionFrame, reply: Reply) -> Reply | None:
        ranked = self._steering.ranked(frame)
        if any(edge.condition is not None for edge in ranked):
            ranked = [e for e in ranked if e in open_edges(e, partial(self._read, frame, e.source))]
        if reply.output is not UNSET:
            ranked = [edge for edge in ranked if edge.event] or ranked
        if not ranked:
            message = "it has no transition to take"
            return (
                None if frame.gates else replace(reply, event=model.FAILED, message=message, permanent=True)
            )
        handling = frame.scope.message if isinstance(frame.scope, Worker) else None
        lap = frame.path, handling and handling.id, self._replies.advances + self._guards.advances
        edge = ranked[self._laps[lap] // _LAPS % len(ranked)]
        self._laps[lap] += 1
        if edge.field == "after":
            return None
        return replace(
            reply,
            event=edge.event or model.FAILED,
            make_output=reply.make_output or reply.output is UNSET,
            permanent=edge.event is None,
        )

    def _validate(self, work: Validate) -> None:
        row, text = self._latest[work.invocation]
        row.guard_argv = None if work.request.argv is None else list(work.request.argv)
        row.guard_env, row.guard_args = _shown_env(work.request.env), _shown(work.request.args) or None
        refused = work.invocation in self._harness.refused
        ruling = Ruling(False) if refused else self._guards.take(work.path, text)
        self._schedule(work.invocation, ruling or Ruling(True))

    def _cancel(self, cancel: Cancel) -> None:
        if cancel.invocation in self._latest and (row := self._latest[cancel.invocation][0]).end is None:
            row.end, row.end_ms = "timed_out" if cancel.timed_out else "cancelled", self._harness.now

    def _result(self, fault: facts.Fault | None) -> Simulation:
        run = self._harness.run
        for invocation in self._latest:
            self._cancel(Cancel(invocation))
        kept = self._harness.machine.signals.kept.values()
        for name in [each.name for each in kept] + [each.name for each in self._signals]:
            self._warnings[f"signals: nothing took a {quote(name)} before the run was over"] = None
        at_final = run.ended is not None and run.fault is None
        if fault and self._invented and self._doubts.is_false_failure(run, fault):
            self._warnings["the expression failed over made-up data; give the data in a scenario"] = None
        output, notify = ending(run) if at_final else (None, None)
        played = {StatePath(row.path).static for row in self._rows}
        actions = (node.path for node in self._program.actions() if node.waits_for != "time")
        return Simulation(
            outcome="failed" if fault else "complete",
            final=run.root.final.id if at_final and run.root.final else None,
            time_ms=self._harness.now,
            args=self._args,
            output=output,
            notify=notify,
            error=f"{fault.code} at '{fault.path}': {fault.message}" if fault else None,
            error_code=fault.code if fault else None,
            error_path=fault.path if fault else None,
            failed_items=[{"path": path, "message": item.message} for path, item in run.failed_items.items()],
            invocations=self._rows,
            not_played=[path for path in actions if path not in played],
            warnings=list(self._warnings),
        )


def stray_keys(program: Program, scenario: Scenario) -> Iterator[str]:
    """A warning for each key of the scenario that no attempt can ever look up."""
    actions = [node for node in program.actions() if node.waits_for != "time"]
    tables = (
        ("replies", scenario.replies, "action", {node.path for node in actions}),
        ("guards", scenario.guards, "guarded state", {node.path for node in actions if node.state.validate}),
    )
    for table, keys, what, paths in tables:
        for number, key in enumerate(key for key in keys if not _can_match(program, key, paths)):
            plain = StatePath(key).static
            inner = (path for path in sorted(paths) if path.endswith(f".{plain}"))
            meant = None if number >= 20 else plain if plain in paths else next(inner, nearest(plain, paths))
            yield f"{table}: {quote(key)} names no {what}" + (f"; did you mean '{meant}'?" if meant else "")


def _can_match(program: Program, key: str, paths: set[str]) -> bool:
    if key in paths:
        return True
    if key != StatePath(key).keyed or StatePath(key).static not in paths:
        return False
    # A path has a key for every map around its state, or for none.
    lineage = list(program.nodes[StatePath(key).static].lineage())[-2::-1]
    steps = zip(key.split("."), lineage, strict=True)
    return all(("#" in step) == isinstance(node.state, model.Map) for step, node in steps)


def _shown(value: Json) -> Json:
    if isinstance(value, File):
        return {"path": value.path, "select": ".".join(value.select)} if value.select else value.path
    if isinstance(value, dict):
        return {key: _shown(item) for key, item in value.items()}
    return [_shown(item) for item in value] if isinstance(value, list) else value


def _shown_env(env: dict[str, str | File | list[File]]) -> dict[str, Json] | None:
    return {name: to_text(_shown(v)) if isinstance(v, list) else _shown(v) for name, v in env.items()} or None


def _strings(env: Json, args: Json, text: str | None) -> Iterator[str]:
    """The text of an attempt. A function's arguments that are not text count as their JSON."""
    yield from (value for value in (env or {}).values() if isinstance(value, str))
    yield from (value if isinstance(value, str) else to_text(value) for value in (args or {}).values())
    if text is not None:
        yield text
