"""What holds for every run of every generated chart, on the pure machine."""

import re
from collections import Counter, defaultdict, deque
from random import Random
from typing import get_args

import pytest
from support import charts
from support.checking import errors, ref
from support.pictures import picture
from support.world import World, program_of, replayed

from hyperchart._journal.codec import from_rows, to_rows
from hyperchart._machine import facts
from hyperchart._machine.effects import ActionResult, Failure, Perform, Verdict
from hyperchart._machine.frames import Instance


def lasting(run):
    """Slots and the agenda only schedule, and a map's `files` is an index that a gate builds."""
    return picture(run, without=("agenda", "on_cancel", "slots", "files"))


def test_generated_charts_use_every_kind_of_step():
    met = {type(fact) for seed in range(30) for fact in World(charts.generate(seed), seed).play().journal}
    elsewhere = {
        facts.RetryScheduled,
        facts.OutcomeUnknown,
        facts.Restarted,
        facts.Merged,
        facts.Conflicted,
        facts.SignalTaken,
    }
    elsewhere |= {facts.Retried, facts.Bound, facts.Converted, facts.GateOpened, facts.GateAnswered}
    assert met == {kind for kind in get_args(facts.AnyFact) if issubclass(kind, facts.Step)} - elsewhere


@pytest.mark.seeds(quick=60, long=400)
def test_replaying_the_stored_journal_gives_the_live_projection(seeds):
    for seed in seeds:
        world, random = World(charts.generate(seed, racy=seed % 2), seed), Random(seed)
        while world.move():
            if world.run.ended or random.random() < 0.05:
                stored = from_rows(to_rows(world.journal), "the test", 2)
                assert lasting(replayed(world.program, world.args, stored)) == lasting(world.run), seed


@pytest.mark.seeds(quick=60, long=600)
def test_the_order_of_concurrent_work_changes_no_outcome(seeds):
    for seed in seeds:
        program = program_of(charts.generate(seed))
        first, second = (World(program, order).play().outcome() for order in (1, 2))
        assert first[0] == "complete", (seed, first[1])
        assert first == second, seed


@pytest.mark.seeds(quick=12, long=80)
def test_an_interruption_at_any_commit_changes_no_outcome(seeds):
    for seed in seeds:
        whole = World(charts.generate(seed, size=8), seed).play()
        expected = whole.outcome()
        for cut in range(len(whole.journal)):
            world = World(whole.program, cut)
            world.journal = whole.journal[:cut]
            world.now = whole.journal[cut].at
            world.crash()
            assert world.play().outcome() == expected, (seed, cut)


@pytest.mark.seeds(quick=40, long=300)
def test_many_interruptions_start_no_accepted_action_again(seeds):
    for seed in seeds:
        world, random = World(charts.generate(seed), seed), Random(seed)
        while world.move():
            claimed = {fact.invocation for fact in world.facts(facts.ActionCompleted)}
            assert not any(
                isinstance(work, Perform) and seq in claimed for seq, work in world.working.items()
            ), seed
            if random.random() < 0.1:
                world.crash()
        assert world.outcome() == World(world.program, seed).play().outcome(), seed


@pytest.mark.seeds(quick=80, long=800)
def test_a_map_never_has_more_instances_under_way_than_its_limit(seeds):
    at_the_limit = 0
    for seed in seeds:
        world, random = World(charts.generate(seed, racy=seed % 2, without=["actors"]), seed), Random(seed)
        while world.move():
            begun = [
                frame for frame in world.run.frames.values() if isinstance(frame, Instance) and frame.started
            ]
            for parallel, number in Counter(frame.parallel for frame in begun if frame.final is None).items():
                assert number <= (parallel.node.state.concurrency or number), seed
                at_the_limit += number == parallel.node.state.concurrency
            if random.random() < 0.03:
                world.crash()
    assert at_the_limit


class Postmaster:
    """The rules of actors, checked from the facts alone."""

    def __init__(self, program):
        self.program = program
        self.workers, self.closed, self.stopped = {}, set(), set()
        self.mailboxes, self.handling = defaultdict(deque), defaultdict(dict)
        self.sent, self.settled = set(), set()
        self.awaited = defaultdict(set)

    def node(self, path):
        return self.program.nodes[re.sub(r"#[^.]+|~\d+|\.\$worker-\d+", "", path)]

    def see(self, fact):
        inside = re.fullmatch(r"(.*@[^.]+)(?:\.\$worker-(\d+))?\.[^.]+", fact.path)
        actor, worker = (inside[1], int(inside[2] or 0)) if inside else (fact.path, None)
        assert actor not in self.stopped, "a stopped actor does nothing"
        if inside:
            assert worker in self.handling[actor], "a worker acts only for a message that it accepted"
            assert not self.awaited[actor, worker] - self.settled, (
                "a worker that called does nothing until the reply"
            )
        match fact:
            case facts.ActorCreated():
                assert actor not in self.workers
                self.workers[actor] = fact.workers
            case facts.Enqueued():
                ids = [f"{fact.path}:{fact.visit}:{index}" for index in range(len(fact.inputs))]
                assert ids and self.sent.isdisjoint(ids), "a message has an id of its own"
                assert fact.to not in self.stopped, "nothing is sent to a stopped actor"
                assert inside or fact.to not in self.closed, "only actors send to a closed actor"
                self.sent.update(ids)
                self.mailboxes[fact.to] += ids
                if inside and self.node(fact.path).state.call:
                    self.awaited[actor, worker] = set(ids)
            case facts.Accepted():
                assert fact.message == self.mailboxes[actor].popleft(), "only the head is accepted"
                assert fact.worker in range(self.workers[actor])
                assert fact.worker not in self.handling[actor], "a worker has one message at a time"
                self.handling[actor][fact.worker] = fact.message
            case facts.Replied():
                assert self.handling[actor].pop(worker) == fact.message
                self.settled.add(fact.message)
            case facts.ActorClosed():
                assert actor in self.workers and actor not in self.closed
                self.closed.add(actor)
            case facts.ActorStopped():
                assert actor in self.closed and not self.mailboxes[actor] and not self.handling[actor]
                self.stopped.add(actor)
            case facts.RunEnded() if fact.error is None:
                assert self.sent == self.settled and self.stopped == self.workers.keys()


@pytest.mark.seeds(quick=150, long=800)
def test_the_rules_of_actors_hold_after_every_fact(seeds):
    messages = 0
    for seed in seeds:
        world, random = World(charts.generate(seed, racy=seed % 2, size=16), seed), Random(seed)
        while world.move():
            if random.random() < 0.01:
                world.crash()
        postmaster = Postmaster(world.program)
        for fact in world.journal:
            try:
                postmaster.see(fact)
            except AssertionError as error:
                raise AssertionError(f"seed {seed}, at {fact}") from error
        assert world.run.fault is None or world.run.fault.code == "FUNCTION_FAILED", seed
        messages += len(postmaster.settled)
    assert messages > len(seeds)


class Wayward(World):
    """Takes any route that the chart has, whatever its functions would give."""

    def outcome_of(self, work):
        state, random = work.node.state, self.random
        if not isinstance(work, Perform):
            return Verdict(not state.on_error or random.random() < 0.5)
        if state.after and state.after.delay_ms == 1 and random.random() < 0.7:
            return None
        if state.on_error and random.random() < 0.3:
            return Failure("FUNCTION_FAILED", "planned")
        files = {name: facts.ArtifactRef(path=at, sha256="0") for name, at in work.request.artifacts.items()}
        output = {"text": "text", "items": ["item"] * random.randint(0, 2)}
        return ActionResult(
            random.choice(["DONE"] * ("DONE" in work.node.routes) + [*work.node.routes]), output, files
        )


def with_a_stray_read(seed):
    """A chart with one route bent and one read added, neither with any regard for what has run by then."""
    document, random = charts.generate(seed, racy=True, size=7, without=["subchart"]), Random(seed)
    states = dict(charts.states_of(document))
    functions = [path for path, state in states.items() if state.get("action", {}).get("kind") == "function"]
    if not functions:
        return None
    for path in functions:
        states[path]["action"]["args"] |= {"reads": [], "files": []}
    if random.random() < 0.5:
        bent = random.choice(functions)
        siblings = states.get(bent.rpartition(".")[0], document)["states"]
        states[bent]["transitions"]["DETOUR"] = random.choice([*siblings])
    producer = random.choice(
        [*functions, *(path for path in states if "call" in states[path].get("kind", ""))]
    )
    forms = ["result", "join_result_of"]
    if states[producer].get("action", {}).get("artifacts"):
        forms += ["artifact_of", "join_artifact_of"]
    read = ref(f"{random.choice(forms)}('{producer}')")
    document["output"] = [read] if random.random() < 0.3 else []
    if not document["output"]:
        states[random.choice(functions)]["action"]["args"]["reads"] = [read]
    return document


@pytest.mark.seeds(quick=500, long=2_500)
def test_a_chart_that_passes_check_never_reads_what_was_not_accepted(seeds):
    verdicts = Counter()
    for seed in seeds:
        if (document := with_a_stray_read(seed)) is None:
            continue
        verdicts.update(found := set(errors(document)) or {"accepted"})
        program = program_of(document) if found == {"accepted"} else None
        for order in range(6 if program else 0):
            world = Wayward(program, order)
            for _ in range(400):
                world.move()
            assert world.run.fault is None, (seed, order, world.run.fault)
    assert min(verdicts["accepted"], verdicts["NON_DOMINATED_REF"]) > len(seeds) // 20, verdicts
