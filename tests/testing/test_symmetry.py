"""A search that lets alike items trade places must find all that one finds which tries every order."""

from random import Random

import pytest
from pydantic import BaseModel
from support.documents import chart, each, gate, ref, sh

import hyperchart as hc
from hyperchart._program import StatePath
from hyperchart.testing import _exploration, explore
from hyperchart.testing._api import program_of
from hyperchart.testing._scenario import Scenario

STUCK = {"action": {"kind": "user", "prompt": "Now what?"}}


def call(actor, given, to, kind="call"):
    return {"kind": kind, "to": actor, "event": "DO", "input": given, "target": to}


def choice(condition, then, otherwise):
    return {"kind": "choice", "choices": [{"if": ref(condition), "target": then}, otherwise]}


def worker(schema=None, **steps):
    states = {
        "idle": {"kind": "receive", "on": {"DO": next(iter(steps), "work")}},
        **steps,
        "work": sh("true", "answer"),
        "answer": {"kind": "reply", "output": ref("message_input('DO')"), "target": "idle"},
    }
    return {"protocol": {"DO": {"input": schema or {}, "reply": {}}}, "initial": "idle", "states": states}


def ticket(event, output, to):
    return {"kind": "reply", "event": event, "output": output, "target": to}


def desk(late):
    """Only one caller wins: the first, or with `late` the second."""
    states = {
        "early": {"kind": "receive", "on": {"TAKE": "wait"}},
        "wait": ticket("LOST", 0, "free"),
        "free": {"kind": "receive", "on": {"TAKE": "won"}},
        "won": ticket("WON", 1, "held"),
        "held": {"kind": "receive", "on": {"TAKE": "lost"}},
        "lost": ticket("LOST", 0, "held"),
    }
    if not late:
        del states["early"], states["wait"]
    protocol = {"TAKE": {"replies": {"WON": {}, "LOST": {}}}}
    return {"protocol": protocol, "initial": next(iter(states)), "states": states}


ODD_ONE_OUT = {
    "nothing": ("abc", {}, None),
    "a condition": ("abc", {"odd": choice("item() == 'c'", "stuck", "done"), "stuck": STUCK}, None),
    "a number": ([1, 2, 3], {"odd": choice("item() > 2", "stuck", "done"), "stuck": STUCK}, None),
    "a key": ("aaa", {"odd": choice("key() == '2'", "stuck", "done"), "stuck": STUCK}, None),
    "a field": ([{"a": 1}, {"a": 2}, {}], {"odd": gate(ref("item().a"))}, None),
    "an index": (["a/b", "b/c", "c"], {"odd": gate(ref("item().split('/')[1]"))}, None),
    "a path": (["a", "b", "a/../.."], {"odd": sh("true", action={"artifacts": {"f": ref("item()")}})}, None),
    "a schema": ([1, 2, 3], {"odd": call("pool", ref("item()"), "done")}, worker({"maximum": 2})),
    "a key's schema": ("aaa", {"odd": call("pool", ref("key()"), "done")}, worker({"enum": ["0", "1"]})),
    "a worker": (
        "abc",
        {"odd": call("pool", "for " + ref("item()"), "done")},
        worker(look=choice("message_input('DO') == 'for c'", "stuck", "work"), stuck=STUCK),
    ),
    "an inner key": (
        [["a", "b"], ["b", "c"], ["c", "c"]],
        {"odd": each(ref("item()"), {"inner": choice("True", "done", "done")}, key=ref("item()"))},
        None,
    ),
}
"""By what tells them apart: items of which one fails if it wins, the winner's states, and the pool's."""
JOINED = "join_result_of('m.take')"
AFTERWARDS = {
    "an index": choice(f"{JOINED}[2] == 1", "stuck", "done"),
    "a comparison": choice(f"{JOINED} == [0, 0, 1]", "stuck", "done"),
    "a generator": choice(f"any(1 / n > 0 for n in {JOINED})", "stuck", "done"),
    "a sum": choice(f"sum({JOINED}) == 1", "stuck", "done"),
    "a binding": {**sh("true"), "transitions": {"DONE": {"target": "bound", "input": {"all": ref(JOINED)}}}},
    "a batch": {"kind": "call_batch", "to": "last", "event": "DO", "inputs": ref(JOINED), "target": "done"},
}
"""Ways to read which item has won."""


def race(items, winner, pool, *, after=None, late=False, before=None, **settings):
    """The items race for a ticket. The winner does some work before anything shows which it is."""
    take = {"kind": "call", "to": "desk", "event": "TAKE", "input": {}}
    body = {
        **(before or {"begin": sh("true", "take")}),
        "take": {**take, "transitions": {"WON": "work", "LOST": "done"}},
        "work": sh("true", next(iter(winner), "done")),
        **winner,
    }
    states = {"m": each(list(items), body, "after" if after else "done", **settings)}
    if after:
        bound = {**choice("input('all')[2] == 1", "stuck", "done"), "input": {"all": {}}}
        states |= {"after": after, "stuck": STUCK, **({"bound": bound} if "action" in after else {})}
    last = worker(
        look=choice("message_input('DO') == 1 and visit('work') == 2", "stuck", "work"), stuck=STUCK
    )
    actors = {"desk": {"template": "Desk"}, "pool": {"template": "Pool", "pool": 2}}
    templates = {"Desk": desk(late), "Pool": pool or worker()}
    if after and "inputs" in after:
        actors["last"], templates["Last"] = {"template": "Last"}, last
    return chart(states, actors=actors, actor_templates=templates)


def compare(document):
    """The codes of the faults, on which both searches must agree, and the share of situations left."""
    program = program_of(document)
    quick, whole = (
        _exploration.explore(program, Scenario(), max_seconds=200, reduce=r) for r in (True, False)
    )
    found = [{(f.code, StatePath(f.path).static) for f in each.findings} for each in (quick, whole)]
    assert found[0] == found[1]
    assert quick.complete >= whole.complete
    return {code for code, _ in found[0]} - {"UNREACHED_STATE"}, quick.situations / whole.situations


@pytest.mark.parametrize("name", ODD_ONE_OUT)
def test_an_item_that_differs_is_tried_as_the_winner(name):
    faults, share = compare(race(*ODD_ONE_OUT[name]))
    assert share < 0.5 if name == "nothing" else faults


@pytest.mark.parametrize("name", AFTERWARDS)
def test_each_place_in_a_join_is_tried_for_the_winner(name):
    faults, share = compare(race("aaa", {}, None, after=AFTERWARDS[name]))
    assert faults and (share < 0.5 or name != "a sum")


def generated(random):
    items, winner, pool = random.choice(list(ODD_ONE_OUT.values()))
    passed = random.choice(["item()", "key()"]) if pool is None else None
    again = {"AGAIN": [{"if": ref("visit() < 2"), "target": "begin"}, "done"], "GO": "take"}
    before = random.choice(
        [
            None,
            {"begin": gate(routes={"GO": "take", "SKIP": "done"})},
            {"begin": gate(routes=again)},
            passed and {"begin": call("pool", ref(passed), "take")},
            passed and {"begin": sh("true", "tell"), "tell": call("pool", ref(passed), "take", "send")},
            {"begin": call("own", ref("item()"), "take", random.choice(["send", "call"]))},
        ]
    )
    after = random.choice([None, *AFTERWARDS.values()]) if "GO" not in str(before) else None
    settings = {"concurrency": 2} if random.random() < 0.3 else {}
    if "own" in str(before):
        settings["actors"] = {"own": {"template": "Own"}}
    document = race(
        random.sample(items, 3),
        winner,
        pool,
        after=after,
        late=random.random() < 0.3,
        before=before,
        **settings,
    )
    document["actor_templates"] |= {"Own": worker()} if "actors" in settings else {}
    return document


@pytest.mark.seeds(quick=2, long=38)
def test_trading_places_changes_no_finding(seeds):
    for seed in seeds:
        compare(generated(Random(seed)))


class Job(BaseModel):
    name: str
    size: int


class Jobs(BaseModel):
    jobs: list[Job]


@hc.protocol
class Working:
    DO = hc.message(input=Job, reply=str)


def test_twelve_different_items_that_call_a_pool_are_searched_completely():
    name = hc.message_input(Working.DO).name
    states = {
        "idle": hc.receive(on={Working.DO: "work"}),
        "work": hc.state(hc.script("wc", args=[name]), transitions={"DONE": "answer"}),
        "answer": hc.reply(output=name, target="idle"),
    }
    pool = hc.actor_pool(worker=hc.actor(protocol=Working, initial="idle", states=states), concurrency=3)()
    jobs = hc.arg(Jobs).jobs
    body = {
        "fetch": hc.state(hc.script("true"), transitions={"DONE": "ask"}),
        "ask": (ask := hc.call(to=pool, event=Working.DO, input=hc.item(jobs), target="done")),
        "done": hc.final(),
    }
    states = {"each": hc.map(over=jobs, initial="fetch", states=body, on_done="done"), "done": hc.final()}
    output = hc.join_result_of(ask)
    built = hc.chart(id="c", args=Jobs, actors={"pool": pool}, output=output, initial="each", states=states)
    given = [Job(name=f"src/{letter}.py", size=size) for size, letter in enumerate("abcdefghijkl")]
    result = explore(built, Jobs(jobs=given), max_seconds=200)
    assert (result.complete, result.findings) == (True, [])
    assert result.situations < 100
