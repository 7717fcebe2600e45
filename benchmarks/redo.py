"""Redoing one item of a finished map, beside the run itself: `redo.py [ITEMS]`.

Each item is a Python function that does nothing but return 1 KB, which is the least that a redo can save.
Exits 1 if the redo took longer than the run, ran another item, or copied the other items' data.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

REPLY_BYTES = 1_000
STEPS = f"""
async def work(item):
    with open("calls", "a") as calls:
        calls.write(f"{{item}}\\n")
    return str(item).ljust({REPLY_BYTES}, "x")
"""


def chart(size: int) -> dict[str, object]:
    action = {"kind": "function", "module": ".steps", "name": "work", "args": {"item": "${{ item() }}"}}
    states = {"work": {"action": action, "transitions": {"DONE": "done"}}, "done": {"kind": "final"}}
    items = {"kind": "map", "over": list(range(size)), "initial": "work", "states": states, "on_done": "done"}
    return {"id": "wide", "initial": "items", "states": {"items": items, "done": {"kind": "final"}}}


def hyperchart(folder: Path, *command: str) -> None:
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "HYPERCHART_HOME": str(folder / ".hyperchart")}
    subprocess.run(
        [sys.executable, "-m", "hyperchart", *command], cwd=folder, env=env, capture_output=True, check=True
    )


def measure(folder: Path, *command: str) -> tuple[float, int, int]:
    """The command's seconds, and afterwards the run's calls and the bytes of its facts and files."""
    began = time.perf_counter()
    hyperchart(folder, *command)
    seconds = time.perf_counter() - began
    hyperchart(folder, "export", "r", "r.zip")  # The database's own size moves by whole pages.
    with zipfile.ZipFile(folder / "r.zip") as archive:
        stored = sum(entry.file_size for entry in archive.infolist())
    return seconds, len((folder / "calls").read_text().split()), stored


def main(size: int) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "steps.py").write_text(STEPS)
        (folder / "chart.json").write_text(json.dumps(chart(size)))
        first = measure(folder, "run", "chart.json", "--run-id", "r")
        second = measure(folder, "redo", "r", f"items#{size // 2}")
    calls, added = second[1] - first[1], second[2] - first[2]
    print(f"{'':6}{'seconds':>9}{'calls':>9}{'bytes added':>14}")
    print(f"{'run':6}{first[0]:9.2f}{first[1]:9,}{first[2]:14,}")
    print(f"{'redo':6}{second[0]:9.2f}{calls:9,}{added:14,}")
    return 0 if second[0] < first[0] and calls == 1 and added < 10 * REPLY_BYTES else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 10_000))
