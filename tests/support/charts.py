"""Seeded, valid chart documents whose runs always end.

    document = generate(seed)
    file = install(document, tmp_path)      # chart.json, with its functions beside it
    run = hc.run(file, ARGS)                # answer a gate with `answer_to(gate.prompt, gate.events)`
    calls(tmp_path)                         # a line for each action that ran, from the working directory

Unless `racy`, the outcome, the output and the set of accepted actions do not depend on the order in which
concurrent work ends. Every state has an id of its own, such as `s7`.
"""

import json
import shutil
from itertools import count
from pathlib import Path
from random import Random
from typing import NamedTuple

from support import chart_actions
from support.chart_actions import CRASH, HANG
from support.checking import FAILED, FINAL, ref
from support.conditions import choice, either_way, routes_of, when

ARGS = {"topic": "tea", "items": ["a", "b", "c"]}
FEATURES = frozenset(
    [
        *("compound", "parallel", "map", "subchart", "actors", "loop", "guard"),
        *("deadline", "on_error", "gate", "wait", "artifacts", "escape", "conditions"),
    ]
)
HOUR_MS = 3_600_000

_MODULE = ".chart_actions"
_TEXT = {"type": "string"}
_OUTPUT = {
    "type": "object",
    "properties": {"text": _TEXT, "items": {"type": "array", "items": _TEXT}},
    "required": ["text", "items"],
}


def generate(seed, *, size=12, without=(), racy=False):
    """A chart of about `size` steps. `without` names `FEATURES` to leave out.

    With `racy`, an event may leave a parallel or map while siblings work, and a failure may go uncaught.
    """
    assert FEATURES.issuperset(without)
    return _Generator(seed, FEATURES.difference(without), racy, size).chart(0, "")


def install(document, folder):
    shutil.copy(chart_actions.__file__, folder)
    file = Path(folder, "chart.json")
    file.write_text(json.dumps(document, indent=1))
    return file


def answer_to(prompt, events):
    choices = [event for event in events if event in ("YES", "NO")]
    return choices[int(chart_actions.fingerprint(prompt), 16) % len(choices)]


def calls(workdir):
    log = Path(workdir, chart_actions.CALLS)
    return log.read_text().splitlines() if log.exists() else []


def states_of(body, path=""):
    """Each state of one document with its path, not counting those of actors and sub-charts."""
    for id, state in body.get("states", {}).items():
        yield f"{path}{id}", state
        yield from states_of(state, f"{path}{id}.")


class _Scope(NamedTuple):
    """What a state that is written here can see."""

    templates: dict
    path: str = ""
    where: str = ""
    """A template that tells the instances of this place apart."""
    depth: int = 0
    known: tuple = ()
    """Each ref that can be read, as (sort, ref); the sorts are text, list, data and file."""
    actors: tuple = ()
    escapes: tuple = ()
    """The events that it may give to leave a state around it."""
    routed: bool = False
    """Whether any state around it has transitions, which would leave a `wait` more than one event."""


class _Generator:
    def __init__(self, seed, features, racy, size):
        self.random, self.features, self.racy, self.left = Random(seed), features, racy, size
        self.ids = count(1)
        # With a source and ids of their own, conditions leave the rest of a seed's chart as it is.
        self.deciding, self.detours = Random(f"conditions {seed}"), count(1)

    def maybe(self, feature, chance):
        return feature in self.features and self.random.random() < chance

    def pick(self, scope, *sorts, most=2):
        found = [call for sort, call in scope.known if sort in sorts]
        return self.random.sample(found, min(len(found), self.random.randint(0, most)))

    def chart(self, depth, where):
        known = (("text", "arg('topic')"), ("list", "arg('items')"))
        scope, actors = self.place(_Scope({}, where=where, depth=depth, known=known))
        body, known = self.body(scope, steps=None if depth == 0 else 2, fails=depth > 0)
        return {
            "id": f"chart{depth}",
            "args": {"topic": {"schema": _TEXT}, "items": {"schema": {"type": "array", "items": _TEXT}}},
            **body,
            **actors,
            "actor_templates": scope.templates,
            "output": [ref(call) for sort, call in known if sort != "file"],
        }

    def body(self, scope, steps=2, fails=False):
        """A row of steps, and what is known at its end. With `fails`, it has a failed final too."""
        states, id, made = {}, f"s{next(self.ids)}", 0
        initial, steps = id, steps and self.random.randint(1, steps)
        detours = {}
        if self.decides(0.1):
            initial = self.detour(scope, id, detours, chooses=True)
        while id != "done":
            self.left -= 1
            made += 1
            last = made == steps if steps else self.left <= 0
            onward = "done" if last else f"s{next(self.ids)}"
            mishap = "lost" if fails and self.random.random() < 0.5 else onward
            back = self.random.choice([*states, id])
            states[id], learnt = self.step(scope, id, onward, mishap, back)
            self.add_conditions(scope, states[id], detours)
            scope, id = scope._replace(known=scope.known + learnt), onward
        ends = {"done": FINAL} | ({"lost": FAILED} if '"lost"' in json.dumps(states) else {})
        return {"initial": initial, "states": states | detours | ends}, scope.known

    def decides(self, chance):
        return "conditions" in self.features and self.deciding.random() < chance

    def condition(self, scope, *more):
        return either_way(self.deciding, [*more, *(call for sort, call in scope.known if sort == "text")])

    def add_conditions(self, scope, state, detours):
        """Send some of its routes round by other states, if a condition holds."""
        for holder, key in routes_of(state):
            if self.decides(0.2):
                events = ["event('text')"] if key == "DONE" and "reply" in state.get("action", ()) else []
                events += ["event('code')"] * (key == "on_error")
                way = self.detour(scope, holder[key], detours, chooses=self.decides(0.5))
                holder[key] = [when(self.condition(scope, *events, *events), way), holder[key]]

    def detour(self, scope, target, detours, chooses):
        id = f"d{next(self.detours)}"
        if chooses:
            way = self.detour(scope, target, detours, chooses=self.decides(0.2))
            detours[id] = choice(when(self.condition(scope, "str(visit())"), way), target)
        else:
            args = {"label": f"{id}{scope.where} {ref('visit()')}", "events": ["DONE"], "reads": []}
            action = {"kind": "function", "module": _MODULE, "name": "act", "args": args}
            detours[id] = {"action": action, "transitions": {"DONE": target}}
        return id

    def step(self, scope, id, onward, mishap, back):
        kinds = (
            ["action"] * 4 + ["gate"] + ["wait"] * (not scope.routed) + ["actors"] * 4 * bool(scope.actors)
        )
        if scope.depth < 3 and self.left > 0:
            kinds += ["compound", "parallel", "parallel", "map", "map", "subchart"]
        kind = self.random.choice([kind for kind in kinds if kind == "action" or kind in self.features])
        if kind == "action":
            return self.action(scope, id, onward, mishap, back)
        if kind == "wait":
            return {"action": {"kind": "wait", "delay_ms": 1}, "transitions": {"DONE": onward}}, ()
        if kind == "gate":
            prompt = " ".join([id + scope.where, *map(ref, self.pick(scope, "text"))])
            action = {"kind": "user", "prompt": prompt, "options": ["YES", "NO"]}
            return {"action": action, "transitions": {"YES": onward, "NO": mishap}}, ()
        if kind == "actors":
            return self.post(scope, id, onward, mishap)
        if kind == "subchart":
            return self.subchart(scope, id, onward, mishap)
        return self.container(kind, scope, id, onward, mishap)

    def action(self, scope, id, onward, mishap, back):
        path, events, state = scope.path + id, ["DONE"], {"transitions": {"DONE": onward}}
        args = {"label": id + scope.where, "events": events, "visit": ref("visit()")}
        args["reads"] = [ref(call) for call in self.pick(scope, "text", "list", "data")]
        action = {"kind": "function", "module": _MODULE, "name": "act", "args": args, "reply": _OUTPUT}
        learnt = [("text", f"result('{path}', 'text')"), ("list", f"result('{path}', 'items')")]
        if files := self.pick(scope, "file", most=1):
            args["files"] = [ref(call) for call in files]
        if self.maybe("artifacts", 0.25):
            args["writes"] = f"{id}{scope.where}.txt"
            action["artifacts"] = {"file": args["writes"]}
            learnt.append(("file", f"artifact_of('{path}')"))
        if self.maybe("loop", 0.2):
            events.insert(0, "AGAIN")
            state["transitions"]["AGAIN"] = back
        else:
            del args["visit"]  # Then its event follows from what it reads.
        if scope.escapes and self.random.random() < 0.4:
            events.append(self.random.choice(scope.escapes))
        if self.maybe("on_error", 0.2):
            events.append(CRASH)
            state["on_error"] = mishap
        elif self.racy and self.random.random() < 0.03:
            events.append(CRASH)
        if self.maybe("guard", 0.2):
            picky = {"picky": "on_error" in state}
            state["validate"] = {"kind": "import", "module": _MODULE, "name": "judge", "args": picky}
            state["retries"] = self.random.randint(0, 2)
        if self.maybe("deadline", 0.2):
            hangs = self.random.random() < 0.5
            state["after"] = {"delay_ms": 1 if hangs else HOUR_MS, "target": mishap}
            if hangs:
                events[:] = [HANG]
        skippable = mishap == onward and ("on_error" in state or "after" in state)
        return {"action": action, **state}, () if skippable else tuple(learnt)

    def container(self, kind, scope, id, onward, mishap):
        path, state = scope.path + id, {"kind": kind, "on_done": onward}
        inner = scope._replace(path=f"{path}.", depth=scope.depth + 1)
        may_escape = kind == "compound" or self.racy
        if not may_escape:
            inner = inner._replace(escapes=())
        elif self.maybe("escape", 0.4):
            state["transitions"] = {f"LEAVE_{id}": mishap}
            inner = inner._replace(escapes=(*inner.escapes, f"LEAVE_{id}"), routed=True)
        if kind == "map":
            lists = [call for sort, call in scope.known if sort == "list"]
            state["over"] = ref(self.random.choice(lists))
            if self.random.random() < 0.6:
                state["concurrency"] = self.random.randint(1, 2)
            where, item = f"{inner.where}-" + ref(f"key('{path}')"), ("text", f"item('{path}')")
            inner = inner._replace(where=where, known=(*inner.known, item))
        inner, actors = self.place(inner)
        if kind == "parallel":
            state["states"], learnt = {}, ()
            for region in [f"s{next(self.ids)}" for _ in range(self.random.randint(2, 3))]:
                body, known = self.body(inner._replace(path=f"{path}.{region}."))
                state["states"][region] = {"kind": "compound", **body}
                learnt += known[len(inner.known) :]
        else:
            body, known = self.body(inner, fails=kind == "map")
            state, learnt = state | body, known[len(inner.known) :]
        if kind == "map":
            joins = [
                ("file" if sort == "file" else "data", _joined(call))
                for sort, call in learnt
                if call.startswith(("result(", "artifact_of("))
            ]
            learnt = (*joins, ("data", f"failed_items('{path}')"))
        return state | actors, () if "transitions" in state and mishap == onward else learnt

    def subchart(self, scope, id, onward, mishap):
        # The sub-chart cannot see the keys around it, so they come in with its topic.
        chart = self.chart(scope.depth + 1, "-" + ref("arg('topic')"))
        args = {"topic": id + scope.where, "items": ["x", "y"]}
        state = {"kind": "subchart", "chart": chart, "args": args, "on_done": onward, "on_failed": mishap}
        return state, () if mishap == onward else (("data", f"result('{scope.path}{id}')"),)

    def place(self, scope):
        """Perhaps some actors for this owner. A later one may call an earlier one, so calls have no cycle."""
        placed = {}
        while len(placed) < 2 and self.maybe("actors", 0.5 if scope.path == "" else 0.2):
            name = f"a{next(self.ids)}"
            scope.templates[name] = self.template(scope, name)
            placed[name] = {"template": name, "input": name + scope.where}
            if self.random.random() < 0.5:
                placed[name]["pool"] = self.random.randint(1, 3)
            scope = scope._replace(actors=(*scope.actors, name))
        return scope, {"actors": placed} if placed else {}

    def template(self, scope, name):
        def work(message, transitions):
            label = f"{ref('actor_input()')}.{message}"
            args = {"label": label, "events": [*transitions], "reads": ref(f"message_input('{message}')")}
            action = {"kind": "function", "module": _MODULE, "name": "act", "args": args, "reply": _OUTPUT}
            return {"action": action, "transitions": transitions}

        asked = ref("result('ask', 'text')")
        states = {
            "idle": {"kind": "receive", "on": {"ASK": "ask", "TELL": "tell", "PICK": "pick"}},
            "ask": work("ASK", {"DONE": "answer"}),
            "answer": {"kind": "reply", "output": asked, "target": "idle"},
            "tell": work("TELL", {"DONE": "settle"}),
            "settle": {"kind": "reply", "target": "idle"},
            "pick": work("PICK", {"YES": "yes", "NO": "no"}),
            "yes": {"kind": "reply", "event": "YES", "output": "yes", "target": "idle"},
            "no": {"kind": "reply", "event": "NO", "output": "no", "target": "idle"},
        }
        if self.decides(0.3):
            states["tell"]["transitions"]["DONE"] = [when("event('text') < '8'", "sort"), "settle"]
            states["sort"] = choice(when("len(message_input('TELL')) % 2 == 0", "note"), "settle")
            states["note"] = work("TELL", {"DONE": "settle"})
            states["note"]["action"]["args"]["label"] += " noted"
        relays = [None, ("send", ref("self()"), "TELL")]
        relays += [relay for to in scope.actors for relay in (("send", to, "TELL"), ("call", to, "ASK"))]
        if relay := self.random.choice(relays):
            kind, to, event = relay
            states["ask"]["transitions"] = {"DONE": "relay"}
            states["relay"] = {"kind": kind, "to": to, "event": event, "input": asked, "target": "answer"}
        protocol = {
            "ASK": {"input": _TEXT, "reply": _TEXT},
            "TELL": {"input": _TEXT},
            "PICK": {"input": _TEXT, "replies": {"YES": _TEXT, "NO": _TEXT}},
        }
        return {"input": _TEXT, "protocol": protocol, "initial": "idle", "states": states}

    def post(self, scope, id, onward, mishap):
        kind, event = self.random.choice(
            [
                *(("send", "TELL"), ("send", "ASK"), ("send_batch", "TELL")),
                *(("call", "ASK"), ("call", "TELL"), ("call", "PICK"), ("call_batch", "ASK")),
            ]
        )
        text = " ".join([id + scope.where, *map(ref, self.pick(scope, "text", most=1))])
        state = {"kind": kind, "to": self.random.choice(scope.actors), "event": event}
        state |= {"inputs": [f"{text} {n}" for n in range(3)]} if "batch" in kind else {"input": text}
        state |= {"transitions": {"YES": onward, "NO": mishap}} if event == "PICK" else {"target": onward}
        replied = kind.startswith("call") and event != "TELL"
        return state, (("data", f"result('{scope.path}{id}')"),) if replied else ()


def _joined(call):
    return f"join_{call[:-1].replace('result(', 'result_of(')}, skip_missing=True)"
