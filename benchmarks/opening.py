"""Opening, answering and finishing a parked run, short against long: `opening.py [SHORT LONG]`.

The run has come to its gate through a looping chain, or through a map. Each figure is the median of five
fresh processes. Exits 1 if, without imports, a long run takes over twice the time of the short one.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from peer import Answer, Size, gated, numbers, work
from scale import REPEATS, measure

import hyperchart as hc


def mapped() -> hc.Chart[Size, int]:
    items = hc.state(numbers(n=hc.arg(Size).n), transitions={"DONE": "each"})
    one = hc.state(work(i=hc.item(hc.result(items))), transitions={"DONE": "done"})
    body = {"one": one, "done": hc.final()}
    each = hc.map(over=hc.result(items), concurrency=64, initial="one", states=body, on_done="ask")
    ask = hc.state(hc.user(prompt="Continue?", reply=Answer), transitions={"GO": "done"})
    states = {"items": items, "each": each, "ask": ask, "done": hc.final()}
    return hc.chart(id="mapped", args=Size, output=hc.result(ask).value, initial="items", states=states)


CHARTS = {"chain": gated, "map": mapped}


def park(shape: str, size: str, home: str) -> None:
    os.environ["HYPERCHART_HOME"] = home
    hc.run(CHARTS[shape](), Size(n=int(size)), run_id="run", workdir=Path(home).parent)


def finish(home: str) -> None:
    os.environ["HYPERCHART_HOME"], open_run = home, hc.open_run
    began = time.perf_counter()
    run: hc.Run[Any] = open_run("run")
    run.respond(run.gates[0], "GO", Answer(value=7))
    assert run.status == "complete" and run.output is not None, run.error
    print(time.perf_counter() - began)


def finished(home: Path) -> tuple[float, float]:
    """Seconds without imports, and for the whole process. The run is then put back at its gate."""
    shutil.copytree(home, parked := home.with_name("parked"))
    printed, seconds, _ = measure(__file__, "finish", home)
    shutil.rmtree(home)
    parked.rename(home)
    return float(printed), seconds


def compare(shape: str, sizes: list[int]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        homes = [Path(scratch, str(size)) for size in sizes]
        for size, home in zip(sizes, homes, strict=True):
            measure(__file__, "park", shape, size, home)
        rounds = [[finished(home) for home in homes] for _ in range(REPEATS)]
    medians = [list(map(statistics.median, zip(*each, strict=True))) for each in zip(*rounds, strict=True)]
    for size, (inside, whole) in zip(sizes, medians, strict=True):
        ratios = f"{inside / medians[0][0]:.2f}x", f"{whole / medians[0][1]:.2f}x"
        print(f"{shape:6}{size:>8,}{inside:12.3f} s{ratios[0]:>7}{whole:12.3f} s{ratios[1]:>7}", flush=True)
    return medians[-1][0] / medians[0][0]


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["park", shape, size, home]:
            park(shape, size, home)
        case ["finish", home]:
            finish(home)
        case given:
            sizes = [int(size) for size in given] or [1_000, 100_000]
            print(f"{'steps':>14}{'without imports':>21}{'the whole process':>21}")
            sys.exit(max(compare(shape, sizes) for shape in CHARTS) > 2)
