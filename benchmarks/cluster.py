"""A cluster on this machine, with real Postgres and Temporal: `cluster.py [scaling] [parked] [failover]`.

scaling   one-second actions on 1, 2 and 4 workers of 4 slots
parked    what 10,000 runs at a gate cost an idle worker, and how soon an answer starts the next action
failover  how soon a worker's driver and action go on elsewhere when it is killed, or frozen
"""

import os
import random
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.cli import eventually
from support.cluster import Cluster, chain, fan, script

from hyperchart._loading.charts import load_file
from hyperchart._machine import facts
from hyperchart._runtime import operations
from hyperchart._runtime.engine import Engine, now
from hyperchart._runtime.run.versions import load_chart
from hyperchart._settings import Settings

SLOTS = 4
ROUNDS = 20
PARKED = int(os.environ.get("PARKED", 10_000))
ANSWERS = 20


def say(line: str) -> None:
    print(line, file=sys.__stdout__, flush=True)


@contextmanager
def new_cluster() -> Iterator[Cluster]:
    """Files go to a folder, so that no object store competes for this machine's cores."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        open(os.devnull, "w") as nowhere,
        redirect_stdout(nowhere),
        Cluster(Path(scratch)) as cluster,
    ):
        cluster.variables["HYPERCHART_BLOBS"] = cluster.env["HYPERCHART_BLOBS"] = f"{scratch}/blobs"
        yield cluster


def wait_for_end(cluster: Cluster, run: str) -> facts.RunEnded:
    while not (ended := cluster.journal(facts.RunEnded, run=run)):
        time.sleep(0.5)
    assert ended[0].outcome == "complete", ended
    return ended[0]


def scaling() -> None:
    alone = None
    for workers in (1, 2, 4):
        with new_cluster() as cluster:
            count = workers * SLOTS * ROUNDS
            step = {"action": {"kind": "script", "command": "sleep", "args": ["1"]}, "hermetic": True}
            cluster.write("c.json", chain(fan(count, step, on_done="end")))
            for number in range(workers):
                cluster.worker(f"w{number}", "--slots", SLOTS)
            cluster.submit()
            seconds = (wait_for_end(cluster, "r").at - cluster.journal(facts.RunStarted)[0].at) / 1000
        rate = count / seconds
        alone = alone or rate
        say(
            f"{workers} x {SLOTS} slots: {count} actions in {seconds:.1f} s, {rate:.2f}/s; "
            f"{rate / alone / workers:.0%} of linear, {rate / workers / SLOTS:.0%} of the slots' time"
        )


def parked() -> None:
    with new_cluster() as cluster:
        stamp = script('touch "$NOTES/$HYPERCHART_RUN_ID"')
        file = cluster.write(
            "c.json", chain({"action": {"kind": "user", "prompt": "Go?"}}, {"action": stamp})
        )
        settings = Settings(project=cluster.root, home=cluster.home, store=cluster.env["HYPERCHART_STORE"])
        edition = load_chart(load_file(file), settings)
        with Engine(settings) as engine:
            for number in range(PARKED):
                session = operations.start(engine, edition, {}, run_id=f"r{number}", workdir=cluster.root)
                session.hand_to_cluster()
                while session.machine.busy:
                    session.machine.step(now())
                assert session.park().status == "waiting"
            worker = psutil.Process(cluster.worker("home").process.pid)
            time.sleep(2)
            before = sum(worker.cpu_times()[:2])
            time.sleep(10)
            load = (sum(worker.cpu_times()[:2]) - before) / 10
            say(
                f"{PARKED:,} parked: {sum(bool(run.driver) for run in engine.store.records())} drivers, "
                f"{len(worker.children())} child processes; the worker holds "
                f"{worker.memory_info().rss >> 20} MiB and uses {load:.1%} of a core"
            )
            waits = []
            for number in random.Random(1).sample(range(PARKED), ANSWERS):
                asked = time.time()
                session = operations.respond(engine, f"r{number}", 2, "DONE")
                assert session.dispatcher.remote
                session.park()
                wait_for_end(cluster, f"r{number}")
                waits.append((cluster.notes / f"r{number}").stat().st_mtime - asked)
            median = statistics.median(waits)
            say(f"from an answer to the next action's start: median {median:.2f} s, most {max(waits):.2f} s")


def failover() -> None:
    for blow in (signal.SIGKILL, signal.SIGSTOP):
        with new_cluster() as cluster:
            action = script('touch "$NOTES/$WORKER"; [ "$WORKER" = second ] || sleep 600')
            cluster.write("c.json", chain({"action": action, "hermetic": True}))
            first = cluster.worker("first")
            cluster.submit()
            eventually((cluster.notes / "first").exists)
            second = cluster.worker("second")
            first.process.send_signal(blow)
            struck = time.time()
            second.wait_to_say("r: driving")
            driving = time.time() - struck
            wait_for_end(cluster, "r")
            acting = (cluster.notes / "second").stat().st_mtime - struck
            say(f"{blow.name}: a new driver after {driving:.1f} s, the action again after {acting:.1f} s")


if __name__ == "__main__":
    parts = {"scaling": scaling, "parked": parked, "failover": failover}
    for name in sys.argv[1:] or parts:
        parts[name]()
