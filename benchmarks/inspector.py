"""How the inspector copes with a large map: `inspector.py [ITEMS]`. Needs Playwright, and Chromium on PATH.

A run is watched while its map works, and must be laid out only once. When it has ended, it is opened five
times, each in a new browser context, timed from when a new server prints its address;
the median must be under two seconds.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, expect, sync_playwright

LIMIT_S = 2.0
COMMAND = (sys.executable, "-m", "hyperchart")
TALLY = '.box[data-path="items"] .tally'
CHART = """
import hyperchart as hc

@hc.function
def numbers() -> list[int]:
    return list(range({items}))

@hc.function
def square(n: int) -> int:
    return n * n

begin = hc.state(hc.user(prompt="Begin?"), transitions={{"GO": "plan"}})
plan = hc.state(numbers(), transitions={{"DONE": "items"}})
work = hc.state(square(n=hc.item(hc.result(plan))), transitions={{"DONE": "done"}})
states = {{"work": work, "done": hc.final()}}
items = hc.map(over=hc.result(plan), concurrency=4, initial="work", states=states, on_done="end")
states = {{"begin": begin, "plan": plan, "items": items, "end": hc.final()}}
chart = hc.chart(id="large", initial="begin", states=states)
"""


@contextmanager
def served() -> Iterator[str]:
    command = [*COMMAND, "view", "large", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout is not None
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def watch(browser: Browser, items: int) -> dict[str, int]:
    with served() as address, browser.new_context() as context:
        page = context.new_page()
        page.goto(address)
        page.locator('.box[data-path="items"]').evaluate(
            """box => {
                window.updates = 0;
                new MutationObserver(() => updates++).observe(box, {childList: true, subtree: true});
            }"""
        )
        page.get_by_role("button", name="GO").click()
        expect(page.locator(".facts .pill")).to_have_text("complete", timeout=600_000)
        expect(page.locator(TALLY)).to_have_text(f"{items:,} done")
        layouts = int(page.locator(".diagram").get_attribute("data-layouts") or 0)
        return {"updates": page.evaluate("updates"), "layouts": layouts}


def opening(browser: Browser, items: int) -> tuple[float, float]:
    """Seconds until the diagram has its counts and the timeline its bars; then until the instances show."""
    with browser.new_context() as context, context.new_page() as page, served() as address:
        started = time.perf_counter()
        page.goto(address)
        page.wait_for_function("() => document.querySelector('.track i')")
        opened = time.perf_counter() - started
        assert page.locator(TALLY).inner_text() == f"{items:,} done"
        started = time.perf_counter()
        page.locator('.box[data-path="items"] > .face').click()
        page.wait_for_function("() => document.querySelector('a.row')")
        return opened, time.perf_counter() - started


def main() -> int:
    items = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.chdir(folder)
        os.environ["HYPERCHART_HOME"] = str(Path(folder, ".hyperchart"))
        Path("chart.py").write_text(CHART.format(items=items))
        started = subprocess.run([*COMMAND, "run", "chart.py", "--run-id", "large"], capture_output=True)
        assert started.returncode == 3, started.stderr
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        live = watch(browser, items)
        opens, lists = zip(*(opening(browser, items) for _ in range(5)), strict=True)
    seconds = {
        "open_s": statistics.median(opens),
        "slowest_s": max(opens),
        "list_s": statistics.median(lists),
    }
    print(json.dumps({"items": items, **{name: round(s, 2) for name, s in seconds.items()}, **live}))
    return 0 if seconds["open_s"] < LIMIT_S and live["layouts"] == 1 and live["updates"] else 1


if __name__ == "__main__":
    sys.exit(main())
