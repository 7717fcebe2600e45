"""`peer.py` for `chain`, `park` and `resume`, with replies that are plain dictionaries.

That is how the other engines' programs are written. No reply is validated, so Pydantic is not imported.
"""

import json
import os
import sys
import time
from pathlib import Path

import hyperchart as hc

executed = []


@hc.function
def link(i: int, acc: int, n: int):
    executed.append(None)
    reply = {"i": i + 1, "acc": (acc * 31 + i + 1) % 1_000_003, "pad": "x" * 165}
    return hc.Event("MORE" if i + 1 < n else "DONE", reply)


@hc.function
def add(first: int, second: int) -> int:
    return first + second


def chart(n: int, *, gated: bool) -> hc.Chart:
    again = hc.transition("loop", input={"i": hc.event("i"), "acc": hc.event("acc")})
    loop = hc.state(
        link(i=hc.input("i"), acc=hc.input("acc"), n=n),
        input={"i": {"type": "integer", "default": 0}, "acc": {"type": "integer", "default": 0}},
        transitions={"MORE": again, "DONE": "ask" if gated else "done"},
    )
    states, output = {"loop": loop, "done": hc.final()}, hc.result("loop", "acc")
    if gated:
        states["ask"] = hc.state(hc.user(prompt="Continue?", reply=int), transitions={"GO": "sum"})
        states["sum"] = hc.state(add(first=output, second=hc.result("ask")), transitions={"DONE": "done"})
        output = hc.result("sum")
    return hc.chart(id="chain", output=output, initial="loop", states=states)


def main() -> None:
    name, n, directory = sys.argv[-3:]
    if name not in ("chain", "park", "resume"):
        print(json.dumps({"unsupported": True}))
        return
    os.environ["HYPERCHART_HOME"] = str(Path(directory).resolve())
    built, run_chart = chart(int(n), gated=name != "chain"), hc.run
    started = time.perf_counter()
    if name == "resume":
        run = hc.open_run("run")
        run.respond(run.gates[0], "GO", 7)
    else:
        run = run_chart(built, run_id="run", workdir=directory)
    result = None if name == "park" else run.output
    print(json.dumps({"result": result, "steps": len(executed), "seconds": time.perf_counter() - started}))


if __name__ == "__main__":
    main()
