"""What the page shows is so. In Chromium, with live updates on."""

import re
import sys
import threading
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from support.agent_project import AgentProject
from support.cli import TIMEOUT_S
from support.inspector import FINAL, chart, review, shell, until
from support.model_server import ModelServer, finish, read, say
from support.pages import box, is_now, pick, press
from support.services import Postgres, shared
from support.serving import TOKEN, serving

GATE = {"action": {"kind": "user", "prompt": "Go on?"}, "transitions": {"GO": "end"}}


def heading(page):
    return page.locator(".panel header .pill")


def pool(inputs, work=None):
    """`ask` calls a pool of two with each input, and gets it back."""
    worker = {
        "idle": {"kind": "receive", "on": {"JOB": "work" if work else "answer"}},
        **({"work": shell(work, "answer")} if work else {}),
        "answer": {"kind": "reply", "output": "finished", "target": "idle"},
    }
    protocol = {"JOB": {"input": {"type": "string"}, "reply": {"type": "string"}}}
    ask = {"kind": "call_batch", "to": "crew", "event": "JOB", "inputs": inputs, "target": "end"}
    return chart(
        {"ask": ask, "end": FINAL},
        actors={"crew": {"template": "Hand", "pool": 2}},
        actor_templates={"Hand": {"protocol": protocol, "initial": "idle", "states": worker}},
    )


def lost_requests(page):
    """Chromium logs each request that got no answer."""
    page.goto("about:blank")
    assert page.complaints and all(re.search("net::ERR_|502", each) for each in page.complaints)
    page.complaints.clear()


@pytest.mark.slow
def test_a_transcript_goes_on_after_the_connection_was_lost(tmp_path, project, serve, page):
    turns = [threading.Event(), threading.Event()]

    def respond(request):
        if request.turn:
            turns[request.turn - 1].wait(TIMEOUT_S)
        return finish("DONE") if request.turn == 2 else say(f"Step {request.turn}.") + read("chart.json")

    with ModelServer(respond) as server:
        project.env = AgentProject(tmp_path, server).env
        project.run("run", "chart.json", "--run-id", "r", "--detach")
        page.goto(serve("r").address + "?state=work")
        expect(page.locator(".transcript")).to_contain_text("Step 0.")
        page.context.set_offline(True)
        expect(page.locator(".attempt")).to_contain_text("DISCONNECTED")
        turns[0].set()
        page.context.set_offline(False)
        expect(page.locator(".transcript")).to_contain_text("Step 1.")
        expect(page.get_by_text("DISCONNECTED")).to_have_count(0)
        turns[1].set()
        is_now(page, "complete")
    lost_requests(page)


@pytest.mark.slow
def test_the_page_goes_on_after_a_proxy_has_answered_for_the_server(desk, page):
    desk.write("text.md", "")
    desk.start(review())
    lost = re.compile(r"/(events|preview)\?")
    page.route(lost, lambda route: route.fulfill(status=502))
    desk.open()
    expect(page.locator(".review")).to_contain_text("HTTP 502")
    page.unroute(lost)
    expect(page.locator(".review .markdown")).to_contain_text("Feedback: none")
    desk.run.respond("approve", "SHIP", {"note": ""})
    is_now(page, "complete")
    lost_requests(page)


@pytest.mark.slow
def test_a_failed_item_shows_its_cause_and_only_what_it_entered(desk, page):
    work = shell(
        """test $ITEM = fine || "$PYTHON" -Sc 'int("pear")'""", "parts", state={"on_error": "broken"}
    )
    work["action"]["env"] = {"ITEM": "${{ item() }}", "PYTHON": sys.executable}
    inner = {"part": shell("true", "over"), "over": FINAL}
    parts = {"kind": "map", "over": [1], "initial": "part", "states": inner, "on_done": "done"}
    states = {"work": work, "parts": parts, "done": FINAL, "broken": {"kind": "final", "outcome": "failed"}}
    each = {"kind": "map", "over": ["fine", "sour"], "initial": "work", "states": states, "on_done": "end"}
    desk.start(chart({"each": each, "end": FINAL}))
    desk.open()
    notes = ["sour", "ValueError: invalid literal for int() with base 10: 'pear'"]
    expect(page.locator("a.row code ~ small")).to_have_text(notes)
    pick(page, "each")
    expect(page.locator("a.row code ~ small")).to_have_text(["fine", *notes])
    page.get_by_role("link", name="each#1").click()
    for path in ("each.parts", "each.parts.part"):
        expect(box(page, path).locator("> .face .status")).to_have_text("not entered")
    page.get_by_role("link", name=re.compile("each#1.parts.*not entered")).click()
    expect(heading(page)).to_have_text("not entered")
    for path in ("each#99", "each#99.work"):
        desk.open(path)
        expect(page.locator(".panel h2")).to_have_text(path)
        expect(heading(page)).to_have_text("no such item")
        expect(page.get_by_role("button", name="Redo")).to_have_count(0)


@pytest.mark.slow
def test_stale_work_that_was_kept_shows_the_command_that_ran(desk, page):
    def saying(word):
        return chart({"say": shell(f"echo {word}", "ask"), "ask": GATE, "end": FINAL})

    desk.start(saying("older")).stop()
    desk.open("say")
    expect(box(page, "say")).to_contain_text("echo older")
    desk.write("c.json", saying("newer"))
    desk.run.resume(keep_stale=True)
    expect(heading(page)).to_have_text(["done", "kept from an earlier version"])
    expect(box(page, "say")).to_contain_text("kept from an earlier version")
    expect(page.locator(".attempt")).to_contain_text("echo older")
    expect(page.locator("main")).not_to_contain_text("newer")
    page.get_by_role("link", name="See what it was given").click()
    expect(box(page, "say")).to_contain_text("echo older")


@pytest.mark.slow
def test_a_script_is_shown_as_of_a_fact_and_its_redo_beside_it(desk, page):
    desk.write("text", "same\nfirst\n")
    desk.start(chart({"say": shell("cat text", "end"), "end": FINAL}))
    desk.open("say")
    expect(page.locator("pre.stream")).to_contain_text("first")
    page.get_by_role("slider").fill("2")
    expect(page.locator(".attempt")).to_contain_text("from the fact at which it ends")
    expect(page.locator(".attempt")).not_to_contain_text("first")
    press(page, "Latest")
    desk.write("text", "same\nsecond\n")
    desk.run.redo("say")
    names = [re.compile(f"Visit 1, {side} the redo at fact 5") for side in ("after", "before")]
    expect(page.locator(".attempt .gist b")).to_have_text(names)
    expect(page.locator(".diff :is(del, ins)")).to_have_text(["-stdout: first", "+stdout: second"])


@pytest.mark.slow
def test_all_the_replies_of_a_batch_are_shown_in_pages_also_in_a_saved_page(desk, page):
    desk.start(pool([f"job {n}" for n in range(40)]))
    desk.project.run("view", desk.name, "--html", saved := desk.folder / "run.html")
    for address in (desk.served.address, saved.as_uri()):
        page.goto(f"{address}#/runs/{desk.name}?state=ask")
        expect(page.locator(".message")).to_have_count(25)
        press(page, "Next page")
        expect(page.locator(".message .clipped")).to_have_text([f'"job {n}"' for n in range(25, 40)])
        page.locator(".message summary").last.click()
        expect(page.locator(".message").last).to_contain_text("finished")


@pytest.mark.slow
def test_the_workers_of_a_driver_that_was_killed_are_interrupted(desk, page):
    file = desk.write("c.json", pool(["a", "b"], until(f"{desk.folder}/go")))
    with desk.project.start("run", file, "--run-id", desk.name) as driver:
        desk.project.wait_for_status("running", desk.name)
        desk.open("@crew")
        expect(page.locator(".worker .pill")).to_have_text(["busy"] * 2)
        driver.kill()
        desk.write("go", "")
    expect(page.locator(".worker .pill")).to_have_text(["interrupted"] * 2)
    expect(page.locator(".worker .message summary .muted")).to_have_text(["interrupted"] * 2)
    page.locator(".worker").first.get_by_role("link", name="work", exact=True).click()
    expect(page.locator(".attempt .pill")).to_have_text("interrupted")


@pytest.mark.slow
def test_a_chart_reloads_with_the_modules_that_it_imports(desk, page):
    module = f"charts/{desk.name}_parts/deep/names.py"
    desk.project.write(f"charts/{desk.name}_parts/deep/other.py", "")
    desk.project.write(
        f"charts/{desk.name}.py",
        f"import hyperchart as hc\nfrom {desk.name}_parts.deep.names import LAST\n"
        "ask = hc.state(hc.user(prompt='Go?'), transitions={'GO': LAST})\n"
        "chart = hc.chart(id='c', initial='ask', states={'ask': ask, LAST: hc.final()})\n",
    )
    page.goto(f"{desk.served.address}#/charts/charts%2F{desk.name}.py")
    expect(page.locator(".panel")).to_contain_text("ModuleNotFoundError")
    desk.project.write(module, "LAST = 'made'")
    expect(box(page, "made")).to_be_visible()
    desk.project.write(module, "LAST = (")
    expect(page.locator(".panel")).to_contain_text("SyntaxError")
    desk.project.write(module, "LAST = 'mended'")
    expect(box(page, "mended")).to_be_visible()


def test_a_chart_reloads_when_its_missing_subchart_is_made(desk, page):
    inner = {"kind": "subchart", "chart": f"../{desk.name}/parts/inner.json", "on_done": "end"}
    desk.open_chart(chart({"inner": inner, "end": FINAL}))
    expect(page.locator(".panel")).to_contain_text("SUBCHART_NOT_FOUND")
    desk.write("parts/inner.json", chart({"ask": GATE, "end": FINAL}))
    expect(box(page, "inner.ask")).to_be_visible()


@pytest.mark.slow
def test_a_gate_is_found_in_the_inbox_and_answered_on_postgres_under_serve(project, page):
    project.env["HYPERCHART_STORE"] = shared(Postgres).new_address()
    project.write("charts/review.json", review(prompt="Keep this text?"))
    project.write("text.md", "Hello.\n")
    with serving(project) as served:
        page.goto(f"{served.url}?{urlencode({'token': TOKEN})}")
        expect(page.get_by_role("link", name="charts/review.json")).to_be_visible()
        assert served.post("/api/runs", chart="review", run_id="r").status < 300
        page.get_by_label("Inbox").get_by_role("link", name="Keep this text?").click()
        expect(page.locator(".review .markdown")).to_contain_text("Hello.")
        page.get_by_label("note").fill("Mine.")
        [gate] = served.wait_for("r", "waiting")["gates"]
        served.post("/api/runs/r/respond", gate=gate["seq_id"], event="REVISE", output={"note": "Theirs."})
        expect(page.locator(".gate")).to_contain_text("with REVISE")
        expect(page.get_by_label("note")).to_have_value("Mine.")
        press(page, "Show the next gate")
        expect(page.locator(".review .markdown")).to_contain_text("Feedback: Theirs.")
        page.get_by_label("note").fill("Good.")
        page.locator(".gate").get_by_role("button", name="SHIP").click()
        is_now(page, "complete")
        assert served.wait_for("r", "complete")["output"] == {"note": "Good."}
        page.goto("about:blank")
