"""How the processor time of `check` grows with a chart: `check.py [STATES ...]`.

Each shape of chart is written in each format, then loaded and checked. Time per state should stay flat.
Each figure is the median of five.
"""

import gc
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from hyperchart._compiler import check
from hyperchart._loading.charts import load_file

States = dict[str, Any]
FINAL = {"kind": "final"}


def step(reads: str | None, **transitions: str) -> States:
    task = "Begin" if reads is None else f"Go on from ${{{{ result('{reads}', 'text') }}}}"
    reply = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    return {
        "action": {"kind": "agent", "name": "a", "task": task, "reply": reply},
        "transitions": transitions,
    }


def chain(size: int) -> States:
    """Every state reads the first, and may go back to it."""
    steps = {f"s{n}": step("s0" if n else None, NEXT=f"s{n + 1}", BACK="s0") for n in range(size)}
    return steps | {f"s{size}": FINAL}


def regions(size: int) -> States:
    """One wide parallel, and after the join a reader of each region."""
    count = size // 4
    inner = {"work": step(None, DONE="end"), "end": FINAL}
    wide = {f"r{n}": {"kind": "compound", "initial": "work", "states": inner} for n in range(count)}
    readers = {f"s{n + 1}": step(f"s0.r{n}.work", DONE=f"s{n + 2}") for n in range(count)}
    return {"s0": {"kind": "parallel", "states": wide, "on_done": "s1"}, **readers, f"s{count + 1}": FINAL}


def maps(size: int) -> States:
    """Many small maps in a row."""
    count = size // 4
    states = {}
    for n in range(count):
        inner = {"a": step(None, DONE="b"), "b": step(f"s{n}.a", DONE="end"), "end": FINAL}
        states[f"s{n}"] = {
            "kind": "map",
            "over": [1],
            "initial": "a",
            "states": inner,
            "on_done": f"s{n + 1}",
        }
    return states | {f"s{count}": FINAL}


def mistakes(size: int) -> States:
    """Every tenth state reads one that comes later, so each needs a witness route."""
    states = chain(size)
    for n in range(1, size - 1, 10):
        states[f"s{n}"] = step(f"s{n + 1}", NEXT=f"s{n + 1}")
    return states


PYTHON = """
from pydantic import BaseModel
import hyperchart as hc

class Reply(BaseModel):
    text: str

states = {{}}
for n in range({size}):
    task = hc.t("Go on from {{text}}", text=hc.result(states["s0"]).text) if n else "Begin"
    routes = {{"NEXT": f"s{{n + 1}}", "BACK": "s0"}}
    states[f"s{{n}}"] = hc.state(hc.agent("a", task=task, reply=Reply), transitions=routes)
chart = hc.chart(id="c", initial="s0", states=states | {{"s{size}": hc.final()}})
"""
SHAPES: tuple[Callable[[int], States], ...] = (chain, regions, maps, mistakes)


def files(folder: Path, size: int) -> Iterator[Path]:
    for shape in SHAPES:
        text = json.dumps({"id": "c", "initial": "s0", "states": shape(size)}, indent=1)
        (file := folder / f"{shape.__name__}.json").write_text(text)
        yield file
    YAML().dump(json.loads((folder / "chain.json").read_text()), file := folder / "chain.yaml")
    yield file
    (file := folder / "chain.py").write_text(PYTHON.format(size=size))
    yield file


def load_and_check(file: Path) -> tuple[float, float]:
    gc.collect()  # So that no try pays for the garbage of the last.
    started = time.process_time()
    source = load_file(file)
    loaded = time.process_time()
    report = check(source)
    checked = time.process_time()
    assert (report.program is None) == (file.stem == "mistakes"), report.diagnostics[:1]
    return loaded - started, checked - loaded


def measure(size: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        for file in files(Path(folder), size):
            times = [load_and_check(file) for _ in range(5)]
            loading, checking = map(statistics.median, zip(*times, strict=True))
            each = (loading + checking) / size * 1e6
            yield f"{file.name:<14}{size:>7}{loading:>8.3f}{checking:>9.3f}{each:>10.0f}"


def main() -> None:
    list(measure(8))  # So that no row pays for imports.
    print(f"{'chart':<14}{'states':>7}{'load s':>8}{'check s':>9}{'µs/state':>10}")
    for size in map(int, sys.argv[1:] or (500, 5_000)):
        print(*measure(size), sep="\n", flush=True)


if __name__ == "__main__":
    main()
