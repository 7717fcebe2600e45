"""Many runs at once in one home, whose processes are killed at random."""

import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.cli import Project, eventually
from support.documents import chart, each, function, gate, ref, sh

from hyperchart._actions.context import ActionContext
from hyperchart._journal import open_store
from hyperchart._machine import facts
from hyperchart._settings import Settings

STEPS = """
    import os, time
    import hyperchart as hc

    def square(run, n):
        with open(f"calls/{run}", "a") as calls:
            calls.write(hc.context().idempotency_key + "\\n")
        time.sleep(0.05)
        return n * n
"""
ITEMS = list(range(8))
WORKER = {
    "protocol": {"SQUARE": {"input": {"type": "integer"}, "reply": {"type": "integer"}}},
    "initial": "idle",
    "states": {
        "idle": {"kind": "receive", "on": {"SQUARE": "work"}},
        "work": function(
            "square", "answer", {"run": ref("actor_input()"), "n": ref("message_input('SQUARE')")}
        ),
        "answer": {"kind": "reply", "output": ref("result('work')"), "target": "idle"},
    },
    "input": {"type": "string"},
}
BODY = {
    "note": sh("echo $HYPERCHART_IDEMPOTENCY_KEY >> calls/$HYPERCHART_RUN_ID; sleep 0.1", "call"),
    "call": {"kind": "call", "to": "pool", "event": "SQUARE", "input": ref("item()"), "target": "done"},
}
CHART = chart(
    {"m": each(ITEMS, BODY, "ask", concurrency=3), "ask": gate()},
    output=ref("join_result_of('m.call')"),
    actors={"pool": {"template": "W", "pool": 2, "input": ref("arg('run')")}},
    actor_templates={"W": WORKER},
)


class Victim:
    """Takes one run to its end, and through a redo after each end, until it has been killed often enough."""

    def __init__(self, project, store, run_id, kills):
        self.project, self.store, self.run_id, self.kills = project, store, run_id, kills
        self.rng = random.Random(run_id)
        self.journal = []
        self.settled = {}
        """How often each invocation had been called when its result was first seen in the journal."""

    def live(self):
        while True:
            status = self.project.json("status", self.run_id, status=None)
            if status.get("status") == "complete":
                assert status["output"] == [n * n for n in ITEMS]
                if not self.kills:
                    return
            self.attempt(self.next_command(status))
            self.inspect()

    def next_command(self, status):
        match status.get("status"):
            case None:
                return "run", "c.json", "--run-id", self.run_id, "--arg", f"run={self.run_id}"
            case "waiting":
                return "respond", self.run_id, status["gates"][0]["seq_id"], "YES"
            case "complete":
                return "redo", self.run_id, f"m#{self.rng.choice(ITEMS)}"
            case other:
                assert other == "interrupted", status
                return "resume", self.run_id

    def attempt(self, command):
        """Most kills wait for the command's first fact, or they would all land in Python's start."""
        known = len(self.journal)
        with self.project.start(*command, stdout=subprocess.DEVNULL) as process:
            if self.kills:
                if self.rng.random() < 0.85:
                    eventually(lambda: process.poll() is not None or self.read(known))
                time.sleep(self.rng.uniform(0, 0.25))
                process.kill()
            errors = process.communicate()[1]
        assert process.returncode in (0, 3, -9), errors
        self.kills -= process.returncode == -9

    def read(self, after=0):
        exists = any(record.id == self.run_id for record in self.store.records())
        return list(self.store.read(self.run_id, after=after)) if exists else []

    def inspect(self):
        before, self.journal = self.journal, self.read()
        assert self.journal[: len(before)] == before
        file = self.project.root / "calls" / self.run_id
        calls = Counter(file.read_text().split() if file.exists() else ())
        claims = [fact for fact in self.journal if isinstance(fact, facts.ActionCompleted) and not fact.by]
        assert len({claim.invocation for claim in claims}) == len(claims)
        for claim in claims:
            key = ActionContext.idempotency_key(self.journal[0], claim.invocation)
            assert 0 < calls[key] == self.settled.setdefault(key, calls[key]), claim
        redone = sum(isinstance(fact, facts.Revised) for fact in self.journal)
        notes = Counter(claim.path for claim in claims if claim.path.endswith(".note"))
        assert notes.total() - len(notes) <= redone


@pytest.mark.timeout(1500)
@pytest.mark.parametrize(("runs", "kills"), [(4, 5), pytest.param(20, 10, marks=pytest.mark.slow)])
def test_kills_lose_nothing_repeat_nothing_and_leave_no_process(tmp_path, runs, kills):
    project = Project(tmp_path)
    project.write("steps.py", STEPS)
    project.write("c.json", CHART)
    (project.root / "calls").mkdir()
    store = open_store(Settings(project=project.root, home=project.home))
    victims = [Victim(project, store, f"run-{number:02}", kills) for number in range(runs)]
    with ThreadPoolExecutor(runs) as pool:
        list(pool.map(Victim.live, victims))
    store.close()
    assert any(isinstance(fact, facts.Restarted) for victim in victims for fact in victim.journal)

    def left():
        return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(project.root)]

    eventually(lambda: not left(), "the last process to go")
