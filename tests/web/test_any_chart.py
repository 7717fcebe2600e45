"""What holds for the examples, and for generated charts with their runs."""

import hashlib
import json
from contextlib import closing
from io import BytesIO
from itertools import combinations
from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect
from support import charts
from support.inspector import FINAL, chart
from support.pages import box
from support.world import World

from hyperchart._machine import facts
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.views.inspector.reads import READS, Query
from hyperchart._settings import Settings
from hyperchart._values import encode
from hyperchart._web import serve_in_background
from hyperchart._web.site import Site

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture
def settings(tmp_path):
    return Settings(project=tmp_path, home=tmp_path / ".hyperchart")


def played(settings, seed):
    """Stores the run of a generated chart, and gives its id and its last fact."""
    document, folder = charts.generate(seed, racy=seed % 2), str(settings.project)
    world = World(document, seed).play()
    pin = facts.ChartVersion(document=document, directory=folder)
    started = facts.RunStarted(seq=1, at=0, pin=pin, args=world.args, workdir=folder, host="here", salt="")
    with Engine(settings) as engine:
        sha256 = hashlib.sha256(b"An artifact.").hexdigest()
        journal = [started, *(with_content(fact, sha256) for fact in world.journal)]
        engine.store.create_parked(f"r{seed}", "generated", journal)
        engine.files(f"r{seed}").put(BytesIO(b"An artifact."))
    return f"r{seed}", world.journal[-1].seq


def with_content(fact, sha256):
    if not isinstance(fact, facts.ActionCompleted | facts.Validated):
        return fact
    return replace(
        fact, artifacts={name: replace(each, sha256=sha256) for name, each in fact.artifacts.items()}
    )


def require_legible(page, name):
    places = page.locator(".face, .label").evaluate_all(
        "all => all.map(each => [each.textContent, each.getBoundingClientRect().toJSON()])"
    )
    for (one, a), (other, b) in combinations(places, 2):
        across = min(a["right"], b["right"]) - max(a["left"], b["left"])
        down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
        assert min(across, down) < 1, f"{name}: {one} overlaps {other}"
    cut = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.textContent)"
    assert not page.locator(".face b, .face .status").evaluate_all(cut), name


@pytest.mark.seeds(quick=20, long=50)
def test_every_state_can_be_read_as_of_any_fact_and_agrees_with_its_attempts(settings, seeds):
    with closing(Site(settings)) as site:
        for seed in seeds:
            run_id, last = played(settings, seed)
            for at in (*range(1, last, 1 + last // 8), last):
                with site.runs.reading(run_id, at) as run:
                    statuses = run.states(run.summary()).statuses
                    for path in filter(None, {*run.program.nodes, *statuses}):
                        detail = json.loads(encode(READS["state"](run, Query(path=path))))
                        for name in (*detail["lists"], "mailbox"):
                            page = READS[name](run, Query(path=path))
                            assert len(page["rows"]) == min(page["total"], 25)
                        open_ = [a for a in detail["attempts"] if a["outcome"] in ("running", "validating")]
                        at_work = statuses.get(path) in ("running", "validating", "waiting")
                        begun = bool(detail["attempts"]) and detail["attempts"][0]["outcome"] != "rejected"
                        assert len(open_) == (at_work and begun), (seed, at, path)
                    assert all(0 <= place <= 1 for _, place, _ in READS["timeline"](run, Query())["axis"])
            with site.runs.reading(run_id) as run:
                shown = READS["overview"](run, Query())
                left = {written.status for written in shown["statuses"].values()}
                assert not left & {"running", "validating", "waiting"}, seed
                assert shown["status"] != "complete" or not left & {"pending", "stale"}, seed


@pytest.mark.seeds(quick=1, long=4)
def test_a_generated_run_is_drawn_legibly_and_each_kind_of_state_opens(settings, page, seeds):
    with closing(serve_in_background(settings)) as inspector:
        for seed in seeds:
            run_id, last = played(settings, seed)
            page.goto(f"{inspector.address(run=run_id)}?at={last * 2 // 3}")
            expect(page.locator("h1")).to_have_text(run_id)
            page.locator(".lanes").wait_for()
            require_legible(page, run_id)
            kinds = "all => Object.fromEntries(all.map(box => [box.dataset.kind, box.dataset.path]))"
            for path in page.locator(".box").evaluate_all(kinds).values():
                page.locator(f'.face[data-key="{path}"]').press("Enter")
                expect(page.locator(".panel h2")).to_have_text(path)
            expect(page.locator(".banner > *")).to_have_count(0)
        page.goto("about:blank")


def test_a_large_chart_is_drawn_in_one_legible_column(desk, page):
    def gate(**transitions):
        return {"action": {"kind": "user", "prompt": "Go on?"}, "transitions": transitions}

    states = {f"s{n}": gate(ON=f"s{n + 1}", BACK=f"s{max(n - 3, 0)}", OUT="end") for n in range(160)}
    inner = {"ask": gate(AGAIN="ask", ON="over"), "over": FINAL}
    states["s160"] = {"kind": "map", "over": [1], "initial": "ask", "states": inner, "on_done": "end"}
    desk.start(chart(states | {"end": FINAL}))
    desk.open("s160.ask")
    expect(box(page, "s160.ask")).to_be_in_viewport()
    expect(page.locator(".sheet.large .box")).to_have_count(164)
    expect(page.locator(".edge")).to_have_count(3 * 160 + 3)
    require_legible(page, "the column")


def test_the_examples_are_drawn_legibly(project, serve, page):
    files = sorted([*ROOT.glob("examples/*/chart.*"), *ROOT.glob("examples/*/charts/*.*")])
    files.append(ROOT / "tests/documents/everything.yaml")
    assert len(files) > 4
    for file in files:
        served = serve(file)
        page.goto(served.address)
        page.locator(".box").first.wait_for()
        require_legible(page, file)
        page.goto("about:blank")
        served.process.kill()
        served.process.wait()
