"""Commands race each other on one run, and some are killed. What one reports must be in the journal.

The seed chooses the commands, their delays and the kills; the order in which they meet is the machine's.
"""

import time
from collections import Counter
from itertools import count
from random import Random

import pytest
from support.cli import TIMEOUT_S, Project, eventually
from support.documents import chart, function, gate, ref, regions
from support.forked import Command
from support.services import Postgres, shared

TOKEN = {"type": "object", "properties": {"token": {"type": "integer"}}, "required": ["token"]}
STEPS = """
import pathlib, time

pathlib.Path(__file__).with_name("loading").touch()
time.sleep(0.2)  # So that a command holds the run for a while before it drives.

def begin():
    time.sleep(0.02)

def work(token: int) -> dict:
    time.sleep(0.03)
    return {"token": token}
"""


def loop(region):
    return {
        "ask": gate(reply=TOKEN, routes={"GO": "work", "END": "done"}),
        "work": function("work", "ask", {"token": ref(f"result('p.{region}.ask', 'token')")}),
    }


CHART = chart({"begin": function("begin", "p"), "p": regions(a=loop("a"), b=loop("b"))})


class Race:
    def __init__(self, scratch, store, seed):
        variables = {"HYPERCHART_STORE": shared(Postgres).new_address()} if store == "postgres" else {}
        self.project, self.scratch = Project(scratch, **variables), scratch
        self.project.write("steps.py", STEPS)
        self.project.write("c.json", CHART)
        self.random, self.numbers = Random(seed), count()
        self.started = []
        self.refused_tokens = set()

    def start(self, *args, delay_s=0):
        output = self.scratch / f"{next(self.numbers)}.out"
        self.started.append(Command(self.project, output, *args, delay_s=delay_s))
        return self.started[-1]

    def call(self, *args):
        command = self.start(*args)
        command.process.join(TIMEOUT_S)
        return command.printed()

    def journal(self):
        return self.call("log", "r", "--all")["facts"]

    def choose(self, gates, *, calm):
        """A calm command stops nothing and does not stay."""
        random = self.random
        stays = ["--wait"] * (not calm and random.random() < 0.5)
        kinds = ["respond"] * 4 * bool(gates) + ["resume", "redo", "refused"] + ["stop"] * 3 * (not calm)
        match kind := random.choice(kinds):
            case "respond":
                output = f'{{"token": {next(self.numbers)}}}'
                name = random.choice(gates)[random.choice(["seq_id", "path"])]
                return kind, "r", name, random.choice(["GO"] * 5 + ["WRONG"]), "--output-json", output, *stays
            case "redo":
                return kind, "r", "begin", *stays
            case "refused":
                return "redo", "r", "nowhere"
            case _:
                return kind, "r", *(stays if kind == "resume" else ())

    def round(self):
        random, before = self.random, self.journal()
        status, calm = self.call("status", "r"), random.random() < 0.35
        (loading := self.project.root / "loading").unlink(missing_ok=True)
        commands = [self.start(*self.choose(status["gates"], calm=calm))]
        if random.random() < 0.6:  # The others come while it has the run, and before it is a driver.
            eventually(lambda: loading.exists() or not commands[0].process.is_alive())
        commands += [
            self.start(*self.choose(status["gates"], calm=calm), delay_s=random.uniform(0, 0.15))
            for _ in range(random.randint(1, 3))
        ]
        if not calm and random.random() < 0.6:
            time.sleep(random.uniform(0.05, 0.6))
            random.choice(commands).process.kill()
        for command in commands:
            command.process.join(0.3 if "--wait" in command.args else TIMEOUT_S)
        while any(command.process.is_alive() for command in commands if "--wait" in command.args):
            commands.append(self.start("stop", "r"))
            commands[-1].process.join(TIMEOUT_S)
        acknowledged = self.check(commands, before, self.journal())
        if calm and "respond" in acknowledged:
            assert self.call("status", "r")["status"] == "waiting", "nobody did the work after an answer"

    def check(self, commands, before, journal):
        new, answers, acknowledged = journal[len(before) :], answers_in(journal), set()
        for command in commands:
            if (printed := command.printed()) is None:
                continue
            kind, where = command.args[0], (command.args, printed)
            refusal = None if "status" in printed else printed["error"]["code"]
            assert refusal in (None, *REFUSALS[kind]), where
            if kind == "respond":
                token = int(command.args[5].strip('{"token: }'))
                assert (token in answers) == (refusal is None), where
                self.refused_tokens.update([token] if refusal else [])
            if refusal:
                continue
            acknowledged.add(kind)
            if kind == "stop":
                assert printed["status"] == "stopped", where
                assert is_stopped(before) or any(fact["kind"] == "stopped" for fact in new), where
            elif kind == "redo":
                assert awaits_redo(before) or any(fact["kind"] == "revised" for fact in new), where
        going_on = sum(command.args[0] != "stop" for command in commands)
        assert sum(fact["kind"] == "resumed" for fact in new) <= going_on
        return acknowledged


REFUSALS = {
    "respond": ("ANSWER_CONFLICT", "GATE_CLOSED", "GATE_NOT_FOUND", "INVALID_ANSWER"),
    "stop": (),
    "resume": ("RUN_BUSY",),
    "redo": ("RUN_BUSY", "UNKNOWN_PATH"),
}


def answers_in(journal):
    return {fact["output"]["token"]: fact for fact in journal if "by" in fact}


def is_stopped(journal):
    return [fact["kind"] for fact in journal if fact["kind"] in ("stopped", "resumed")][-1:] == ["stopped"]


def awaits_redo(journal):
    """Whether the last redo has not begun its target yet, so that another has nothing to set aside."""
    return not any(fact.get("path") == "begin" and not fact.get("rewound") for fact in journal)


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
@pytest.mark.seeds(quick=1, long=4)
def test_no_request_is_lost_however_commands_and_kills_interleave(tmp_path, store, seed):
    race = Race(tmp_path, store, f"{store} {seed}")
    try:
        assert race.call("run", "c.json", "--run-id", "r")["status"] == "waiting"
        for _ in range(15 if seed else 4):
            race.round()
        assert len(race.call("resume", "r")["gates"]) == 2
        journal = race.journal()
    finally:
        for command in race.started:
            command.process.kill()
    answers = answers_in(journal)
    assert answers and race.refused_tokens.isdisjoint(answers)
    assert max(Counter(fact["by"]["gate"] for fact in journal if "by" in fact).values()) == 1
    kept = [fact for fact in journal if fact["kind"] == "claimed" and not fact.get("rewound")]
    worked = [fact["output"]["token"] for fact in kept if fact["path"].endswith(".work")]
    assert sorted(worked) == sorted(answers_in(kept))
    for index, fact in enumerate(journal):
        assert not (fact["kind"] in ("invoked", "restarted") and is_stopped(journal[:index])), fact
