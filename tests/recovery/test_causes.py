"""What a cut keeps, on the pure machine, against causes that are worked out from the paths alone."""

import re
from collections import Counter
from random import Random

import pytest
from support import charts
from support.world import World, replayed

from hyperchart._chart import model
from hyperchart._machine import facts
from hyperchart._machine.interpreter import Interpreter
from hyperchart._machine.revision import targets
from hyperchart._machine.revision.builder import RevisionBuilder
from hyperchart._machine.revision.replay import Trace
from hyperchart._program import StatePath


def side_by_side(program, one, other):
    """Whether the paths part at a parallel's regions or at a map's items."""
    mine, theirs = one.split("."), other.split(".")
    for depth, (left, right) in enumerate(zip(mine, theirs, strict=False)):
        if left != right:
            if "#" in left and "#" in right and left.partition("#")[0] == right.partition("#")[0]:
                return True
            around = program.nodes[StatePath(".".join(mine[:depth])).static]
            return isinstance(around.state, model.Parallel) and not {left[0], right[0]} & {"@"}
    return False


def actor_of(path):
    return found[0] if (found := re.match(r".*@[^.]+", path)) else None


def causal_future(program, journal, first):
    """The steps that follow these: in their own flow, after a join, or by way of an actor's messages."""
    future, flows, actors, messages = set(), set(), set(), set()

    def after_flow(path):
        return any(not side_by_side(program, flow, path) for flow in flows)

    def after_drain(path):
        owners = {actor.rpartition("@")[0].rstrip(".") for actor in actors}
        left = (owner for owner in owners if owner and not path.startswith(f"{owner}."))
        return any(not side_by_side(program, owner, path) for owner in left)

    for step in journal:
        if actor := actor_of(step.path):
            follows = actor in actors
            if isinstance(step, facts.ActorCreated):
                follows |= after_flow(actor) or after_drain(actor)
            elif isinstance(step, facts.Accepted):
                follows |= step.message.rpartition(":")[0] in messages
        else:
            follows = after_flow(step.path) or after_drain(step.path)
        if not (follows or step.seq in first):
            continue
        future.add(step.seq)
        (actors if actor else flows).add(actor or step.path)
        if isinstance(step, facts.Enqueued):
            messages.add(f"{step.path}:{step.visit}")
        elif isinstance(step, facts.Replied):
            sender = step.message.partition(":")[0]
            if program.nodes[StatePath(sender).static].state.call:
                (actors if actor_of(sender) else flows).add(actor_of(sender) or sender)
    return future


def redo(world, paths):
    """Cut these paths out of the world's journal, and give the steps named and the draft."""
    trace = Trace(world.program, world.args, world.journal)
    draft, seq = RevisionBuilder(trace), world.machine.seq
    named = [seq for seqs in targets.latest_visits(trace, paths).values() for seq in seqs]
    draft.cut(named)
    world.run = draft.finish()
    world.journal, world.machine = list(draft.steps), Interpreter(world.run, seq + 1, {})
    world.working, world.started = {}, []
    return set(named), draft


def some_paths(world, random):
    """Of states that ran, and of the items and scopes around them."""
    paths = sorted({fact.path for fact in world.facts(facts.Invoked)})
    chosen = [path.split(".") for path in random.sample(paths, min(len(paths), random.randint(1, 2)))]
    return {".".join(parts[: random.choice([len(parts), random.randint(1, len(parts))])]) for parts in chosen}


def invocations(journal, seqs):
    return {step.seq for step in journal if isinstance(step, facts.Invoked) and step.seq in seqs}


@pytest.mark.seeds(quick=120, long=500)
def test_a_redo_runs_nothing_again_outside_the_causal_future_of_its_targets(seeds):
    spared = 0
    for seed in seeds:
        with_actors = seed % 2
        world = World(charts.generate(seed, without=() if with_actors else ["actors"]), seed).play()
        random, outcome = Random(seed), world.outcome()
        for _ in range(3):
            before = world.journal
            named, draft = redo(world, some_paths(world, random))
            future = invocations(before, causal_future(world.program, before, named))
            again = invocations(before, draft.dropped)
            assert invocations(before, named) <= again <= future, seed
            assert with_actors or again == future, seed
            assert world.play().outcome() == outcome, seed
            assert len(invocations(world.journal, range(before[-1].seq, 10**9))) == len(again), seed
            later = invocations(before, range(min(named, default=0), 10**9))
            spared += len(later - again)
    assert spared > len(seeds)


@pytest.mark.seeds(quick=120, long=500)
def test_a_redo_in_a_run_with_races_at_any_moment_leaves_a_history_that_replays_and_ends(seeds):
    ends = Counter()
    for seed in seeds:
        world, random = World(charts.generate(seed, racy=True), seed), Random(seed)
        for _ in range(3):
            for _ in range(random.randint(10, 300)):
                world.move()
            old = Trace(world.program, world.args, world.journal)
            named, draft = redo(world, some_paths(world, random))
            assert not named or world.run.fault is None, seed
            assert named <= draft.dropped, seed
            # No kept step has moved to another visit of a scope around it.
            new, twins = Trace(world.program, world.args, world.journal), {}
            frames = {step.seq: frame for step, frame in zip(old.steps, old.frames, strict=True)}
            for step, frame in zip(new.steps, new.frames, strict=True):
                for now, then in zip(frame.lineage(), frames[step.seq].lineage(), strict=True):
                    assert twins.setdefault(now, then) is then, seed
        assert replayed(world.program, world.args, world.play().journal).ended == world.run.ended, seed
        ends[world.run.ended.outcome] += 1
    assert ends["complete"] > len(seeds) / 2
