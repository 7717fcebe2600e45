"""Runs that outlive the release that started them. Each case is tried as a Python chart and as a document."""

import shutil
import threading
import time
from itertools import count, pairwise
from pathlib import Path

import pytest
from support.documents import chart as document
from support.documents import function, gate, ref, sh
from support.embedding import on_a_loop, refused, story, until

import hyperchart as hc
from hyperchart._runtime.revise.releases import Release

STEPS = """
import hyperchart as hc

def note(step):
    from helpers import RELEASE

    with open({journal!r}, "a") as file:
        print(step, hc.context().chart_dir.name, RELEASE, file=file)
"""
FUNCTION = "\n@hc.function\ndef {name}() -> int:\n    note({name!r})\n    return {value}\n"
FIRST = {"reserve": ("reserve", 1), "pay": "Paid?", "ship": ("ship", 2)}
"""By state: a gate's prompt, or a function's name and value."""


class Releases:
    def __init__(self, project, form):
        self.project, self.form, self.numbers = project, form, count(1)
        self.journal = project.write("done.txt", "")

    def make(self, states=FIRST, *, reserved="DONE"):
        """A new folder with a chain of those states, and the file of its chart."""
        name = f"v{next(self.numbers)}"
        functions = [each for each in states.values() if isinstance(each, tuple)]
        steps = "".join(FUNCTION.format(name=name, value=value) for name, value in functions)
        self.project.write(f"{name}/steps.py", STEPS.format(journal=str(self.journal)) + steps)
        self.project.write(f"{name}/helpers.py", "RELEASE = __file__.split('/')[-2]")
        lines, written = [], {}
        for id, to in pairwise([*states, "done"]):
            if isinstance(step := states[id], str):
                routes, call = {"PAID": to}, f"hc.user(prompt={step!r})"
                written[id] = gate(step, routes=routes)
            else:
                routes, call = {reserved if id == "reserve" else "DONE": to}, f"steps.{step[0]}()"
                written[id] = function(step[0]) | {"transitions": routes}
            lines.append(f"{id!r}: hc.state({call}, transitions={routes}), ")
        if self.form == "document":
            return self.project.write(f"{name}/chart.json", document(written, output=ref("result('ship')")))
        return self.project.write(
            f"{name}/chart.py",
            f"import hyperchart as hc, steps\nchart = hc.chart(id='c', initial={next(iter(states))!r}, "
            f"output=hc.result('ship'), states={{{''.join(lines)}'done': hc.final()}})",
        )

    async def begin(self, *run_ids):
        """Runs that wait at the gate, from a release whose folder is then removed."""
        file = self.make()
        async with hc.Runtime([file], workdir=file.parent) as runtime:
            for run_id in run_ids:
                await (await runtime.start("c", run_id=run_id)).wait()
        shutil.rmtree(file.parent)
        self.journal.write_text("")

    @property
    def done(self):
        return self.journal.read_text().splitlines()


@pytest.fixture(params=["python", "document"])
def releases(request, project):
    return Releases(project, request.param)


def fits(explanation):
    return {state.path for state in explanation.states if state.status == "stale"}


@pytest.mark.parametrize(
    ("states", "stale", "output"),
    [
        pytest.param(FIRST, set(), 2, id="the same"),
        pytest.param(FIRST | {"ship": ("send", 3)}, set(), 3, id="later work"),
        pytest.param(FIRST | {"pay": "Have you paid?"}, set(), 2, id="the open gate"),
        pytest.param(FIRST | {"reserve": ("reserve", 9)}, {"reserve"}, 2, id="finished work"),
        pytest.param(FIRST | {"reserve": ("hold", 1)}, {"reserve"}, 2, id="a finished function renamed"),
        pytest.param({"pay": "Paid?", "ship": ("ship", 2)}, set(), 2, id="a finished state removed"),
    ],
)
@on_a_loop
async def test_a_run_goes_on_in_a_new_release_with_only_its_code(releases, states, stale, output):
    await releases.begin("r")
    async with hc.Runtime([releases.make(states)]) as runtime:
        run = await runtime.get("r")
        assert [each.prompt for each in run.gates] == [states["pay"]]
        assert await (await run.respond("pay", "PAID")).result() == output
        assert fits(await run.explain()) == stale
    assert releases.done == [f"{states['ship'][0]} v2 v2"]


@on_a_loop
async def test_a_run_that_is_asked_for_while_it_is_taken_up_is_shown_as_in_the_new_release(
    releases, monkeypatch
):
    def slowly(release, run):
        is_held.set()
        time.sleep(0.5)
        return adopt(release, run)

    await releases.begin("r")
    adopt, is_held = Release._adopt, threading.Event()
    monkeypatch.setattr(Release, "_adopt", slowly)
    async with hc.Runtime([releases.make(FIRST | {"reserve": ("reserve", 9)})], on_edit="hold") as runtime:
        await until(is_held.is_set)
        run = await runtime.get("r")
        assert (run.status, run.error and run.error.code) == ("stopped", "CHART_STALE")


@pytest.mark.parametrize(
    ("on_edit", "states", "more", "code"),
    [
        pytest.param("hold", FIRST | {"reserve": ("reserve", 9)}, {}, "CHART_STALE", id="held"),
        pytest.param("keep", {"check": ("check", 0)} | FIRST, {}, "CHART_STALE", id="behind a new state"),
        pytest.param(
            "keep",
            {"hold": ("reserve", 1), "pay": "Paid?", "ship": ("ship", 2)},
            {},
            "CHART_STALE",
            id="renamed state",
        ),
        pytest.param("keep", FIRST, {"reserved": "OK"}, "CHART_BROKEN", id="no route"),
    ],
)
@on_a_loop
async def test_a_run_that_cannot_go_on_says_why_and_takes_no_answer(releases, on_edit, states, more, code):
    await releases.begin("r")
    async with hc.Runtime([releases.make(states, **more)], on_edit=on_edit) as runtime:
        await until(lambda: hc.runs(status="stopped"))
        run = await runtime.get("r")
        assert run.error.code == code
        with refused(code):
            await run.respond("pay", "PAID")
        assert "gate_answered" not in str(await run.log()) and releases.done == []
        assert await (await runtime.start("c", answers={"pay": "PAID"})).result() == 2
    async with hc.Runtime([releases.make()]) as runtime:
        run = await runtime.get("r")
        assert (run.status, run.error) == ("waiting", None)
        assert await (await run.respond("pay", "PAID")).result() == 2


@pytest.mark.parametrize("on_edit", ["keep", "hold"])
@on_a_loop
async def test_a_person_decides_about_stale_work(releases, on_edit):
    await releases.begin("kept", "redone", "stopped")
    hc.open_run("stopped").stop()
    async with hc.Runtime([releases.make(FIRST | {"reserve": ("reserve", 9)})], on_edit=on_edit) as runtime:
        kept, redone, stopped = [await runtime.get(name) for name in ("kept", "redone", "stopped")]
        await (await kept.resume(keep_stale=True)).wait()
        await (await redone.redo(stale=True)).wait()
        for run, value in ((kept, 1), (redone, 9)):
            assert run.status == "waiting" and (await run.explain()).compatible
            assert await run.result_of("reserve") == value
        assert stopped.error.code == "STOPPED"


@on_a_loop
async def test_the_older_of_two_releases_does_not_undo_the_newer(releases):
    old, new = releases.make(), releases.make({"check": ("check", 0)} | FIRST)
    async with hc.Runtime([old]) as older, hc.Runtime([new]) as newer:
        run = await (await newer.start("c", run_id="r")).wait()
        length = len(await run.log())
        assert (await older.get("r")).status == "waiting" and len(await run.log()) == length
        await (await (await older.get("r")).respond("pay", "PAID")).result()
    assert releases.done == ["check v2 v2", "reserve v2 v2", "ship v1 v1"]


@on_a_loop
async def test_a_shortened_deadline_fires_with_no_visitor(either_store, project):
    for name, delay in (("v1", 10**9), ("v2", 1)):
        states = {"ask": gate(after={"delay_ms": delay, "target": "done"})}
        async with hc.Runtime([project.write(f"{name}/c.json", document(states))]) as runtime:
            if name == "v1":
                await (await runtime.start("c", run_id="r")).wait()
            else:
                await until(lambda: hc.open_run("r").status == "complete")
                assert ("revised", "") in await story(await runtime.get("r"))


def test_without_a_runtime_a_run_takes_the_chart_and_the_folder_that_it_is_given(releases):
    old = releases.make()
    hc.run(old, run_id="r", workdir=old.parent)
    shutil.rmtree(old.parent)
    new = releases.make()
    with refused("WORKDIR_MISSING"):
        hc.run(new, run_id="r")
    assert hc.run(new, run_id="r", workdir=new.parent, answers={"pay": "PAID"}).output == 2
    assert releases.done == ["reserve v1 v1", "ship v2 v2"]


def test_a_new_folder_gets_the_declared_files(project):
    write = sh("echo kept > a.txt", "ask", action={"artifacts": {"a": "a.txt"}})
    states = {"write": write, "ask": gate(routes={"YES": "copy"}), "copy": sh("cp a.txt b.txt")}
    project.write("v1/c.json", document(states))
    project.run("run", "c.json", "--run-id", "r", cwd=project.root / "v1", status=3)
    project.write("v2/c.json", document(states))
    shutil.rmtree("v1")
    project.run("resume", "r", "--workdir", "v2", "--answer", "ask=YES")
    assert Path("v2/b.txt").read_text() == "kept\n"


@pytest.mark.parametrize("host", ["python", "command line"])
def test_only_code_that_can_still_run_must_exist(releases, project, host):
    def respond():
        if host == "python":
            return hc.open_run("r").respond("pay", "PAID").status
        printed = project.json("respond", "r", "pay", "PAID", status=None)
        if "status" not in printed:
            raise hc.HyperchartError(**printed["error"])
        return printed["status"]

    def rename(old, new):
        for each in (file, file.with_name("steps.py")):
            each.write_text(each.read_text().replace(f"{old}(", f"{new}("))
        reload_edited()

    from hyperchart._usercode import reload_edited

    file = releases.make()
    hc.run(file, run_id="r")
    rename("reserve", "hold")
    rename("ship", "send")
    with refused("MODULE_LOAD_FAILED"):
        respond()
    assert hc.open_run("r").gates
    rename("send", "ship")
    assert respond() == "complete"
    with refused("MODULE_LOAD_FAILED"):
        hc.open_run("r").redo("reserve", pinned=True)


QUOTING = """
import hyperchart as hc
from pydantic import BaseModel

class Quote(BaseModel):
    net: int
    {field}

@hc.function
def quote() -> Quote:
    return Quote.model_validate({{"net": 10, "tax": 2}})

@hc.function
def bill(due: {kind}) -> int:
    return getattr(due, "tax", due)

quoted = hc.state(quote(), transitions={{"DONE": "pay"}})
pay = hc.state(hc.user(prompt="Paid?"), transitions={{"PAID": "bill", "AGAIN": "quote"}})
billed = hc.state(bill(due=hc.result(quoted){path}), transitions={{"DONE": "sent"}})
sent = hc.state(hc.user(prompt="Sent?"), transitions={{"SENT": "done", "AGAIN": "quote"}})
states = {{"quote": quoted, "pay": pay, "bill": billed, "sent": sent, "done": hc.final()}}
chart = hc.chart(id="c", output=hc.result(billed), initial="quote", states=states)
"""


@pytest.mark.parametrize(
    ("field", "kind", "path", "tax"),
    [("tax: int", "Quote", "", 2), ("tax: int", "int", ".tax", 2), ("tax: int = 0", "Quote", "", 0)],
)
@on_a_loop
async def test_a_run_is_held_if_what_lies_ahead_cannot_use_a_kept_result(project, field, kind, path, tax):
    old = project.write("v1/chart.py", QUOTING.format(field="", kind="int", path=".net"))
    new = project.write("v2/chart.py", QUOTING.format(field=field, kind=kind, path=path))
    async with hc.Runtime([old]) as runtime:
        await (await runtime.start("c", run_id="before")).wait()
        await (await runtime.start("c", run_id="past", answers={"pay": "PAID"})).wait()
    async with hc.Runtime([new]) as runtime:
        before, past = await runtime.get("before"), await runtime.get("past")
        assert await (await past.respond("sent", "SENT")).result() == 10
        if tax:
            assert "'bill' can no longer use the result that 'quote' gave" in before.error.message
            with refused("CHART_STALE"):
                await before.respond("pay", "PAID")
            await (await before.redo(stale=True)).wait()
        await before.respond("pay", "PAID", answers={"sent": "SENT"})
        assert await before.result() == tax


@pytest.mark.parametrize("removed", ["before the opening", "after it"])
@on_a_loop
async def test_other_hosts_can_answer_a_run_once_its_release_is_removed(releases, removed):
    old, new = releases.make(), releases.make()
    async with hc.Runtime([old], workdir=old.parent if removed != "after it" else None) as runtime:
        await (await runtime.start("c", run_id="r")).wait()
    if removed != "after it":
        shutil.rmtree(old.parent)
    async with hc.Runtime([new]):
        await until(lambda: str(new.parent) in str(hc.open_run("r").log()))
    shutil.rmtree(old.parent, ignore_errors=True)
    assert hc.open_run("r").respond("pay", "PAID").output == 2
    assert releases.done[-1] == "ship v2 v2"
