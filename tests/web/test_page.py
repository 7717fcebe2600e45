"""The page, in Chromium."""

import re
import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.agent_project import AgentProject
from support.cli import TIMEOUT_S
from support.inspector import FINAL, MARKUP, batch, chart, review, shell, until
from support.model_server import ModelServer, finish, read, say
from support.pages import box, confirm, is_now, pick, press, was_refused


def shows(page, **statuses):
    for path, status in statuses.items():
        expect(box(page, path.replace("__", "."))).to_have_attribute("data-status", status)


def test_a_live_run_is_watched_and_its_gate_answered_from_the_inbox(project, serve, page):
    project.write("c.json", review(first=f"echo first words; {until('go')}; echo last words"))
    project.write("text.md", "# Findings\n\nAll **good**.\n\n")
    served = serve()
    page.goto(served.address)
    expect(page.get_by_text("No runs yet")).to_be_visible()
    project.run("run", "c.json", "--run-id", "r", "--detach")
    page.get_by_role("link", name="r", exact=True).click()
    shows(page, draft="running", approve="pending")
    pick(page, "draft")
    expect(page.locator(".stream")).to_have_text("first words")
    project.write("go", "")
    expect(page.locator(".stream").last).to_contain_text("last words")
    shows(page, draft="done", approve="waiting")
    expect(page.locator(".diagram")).to_have_attribute("data-layouts", "1")

    page.get_by_role("link", name="Hyperchart").click()
    page.get_by_label("Inbox").get_by_role("link", name="Ship it?").click()
    expect(page.locator(".choice")).to_have_text(
        ["SHIP→ shipped (final)", "REVISE→ draft", "DROP→ dropped (failed final)"]
    )
    expect(page.locator(".markdown h1")).to_have_text("Findings")
    page.get_by_label("note").fill("Say more.")
    page.get_by_label("score").press("Enter")  # This must not choose the first answer.
    page.get_by_role("button", name="REVISE").click()
    expect(page.locator(".markdown")).to_contain_text("Feedback: Say more.")
    press(page, "Changes")
    expect(page.locator(".diff :is(ins, del)")).to_have_text(["-Feedback: none", "+Feedback: Say more."])
    page.get_by_label("note").fill("Fine.")
    page.get_by_label("score").fill("4")
    page.locator(".choice", has_text="SHIP").click()
    is_now(page, "complete")
    shows(page, shipped="done", dropped="done")
    assert project.json("status", "r")["output"] == {"note": "Fine.", "score": 4}
    pick(page, "draft")
    expect(page.locator(".attempt")).to_have_count(2)
    expect(page.locator(".attempt").first.locator(".value").first).to_have_text("feedback:Say more.")


@pytest.mark.slow
def test_an_item_is_found_retried_and_redone_after_its_plan(project, serve, page):
    project.write("c.json", batch([f"thing {n}" for n in range(30)]))
    project.write("break-7", "")
    project.run("run", "c.json", "--run-id", "r")
    page.goto(serve("r").address)
    expect(box(page, "items").locator(".tally")).to_have_text("29 done1 failed")
    pick(page, "items")
    expect(page.locator("a.row")).to_have_count(25)
    press(page, "Next page")
    expect(page.locator("a.row code")).to_have_text([f"items#{n}" for n in range(25, 30)])
    press(page, "1 failed")
    page.get_by_role("link", name="items#7").click()
    shows(page, items__work="failed", items__broken="failed")

    (project.root / "break-7").unlink()
    press(page, "Retry")
    expect(page.get_by_role("dialog")).to_contain_text("Keeps 29 actions and runs 1 again")
    confirm(page, "Retry")
    expect(box(page, "items").locator(".tally")).to_have_text("30 done")
    project.wait_for_status("complete")

    pick(page, "items")
    page.get_by_label("Search the instances").fill("thing 28")
    expect(page.locator("a.row")).to_have_count(1)
    page.locator("a.row").click()
    expect(page.locator(".panel h2")).to_have_text("items#28")
    press(page, "Redo")
    expect(page.get_by_role("dialog").locator("td code")).to_have_text(["items#28.work"])
    assert project.read("ran").split()[30:] == ["7"]
    confirm(page, "Redo")
    page.get_by_role("link", name="items#28.work").click()
    expect(page.locator(".attempt .pill")).to_have_text(["accepted", "accepted", "set aside"])
    assert project.read("ran").split()[30:] == ["7", "28"]


@pytest.mark.slow
def test_the_past_is_shown_and_the_run_forked_and_rewound_from_there(project, serve, page):
    project.write("c.json", review())
    project.write("text.md", "Hello.\n")
    project.run("run", "c.json", "--run-id", "r", status=3)
    project.run("respond", "r", 4, "REVISE", "--output-json", '{"note": "Again."}', status=3)
    page.goto(serve("r").address)
    shows(page, draft="done", approve="waiting")
    page.keyboard.press("[")
    page.keyboard.press("[")
    shows(page, draft="running", approve="stale")
    page.get_by_role("slider").fill("4")
    expect(page.locator(".gate")).to_contain_text("gate 4")
    expect(page.get_by_role("button", name="REVISE")).to_be_disabled()
    page.reload()
    expect(page.locator(".markdown")).to_contain_text("Feedback: none")
    press(page, "Facts")
    page.locator(".fact").nth(2).click()
    shows(page, draft="done", approve="pending")

    press(page, "Fork from here")
    confirm(page, "Fork")
    is_now(page, "stopped")
    assert re.search(r"#/runs/demo-\w+$", page.url)
    page.go_back()
    press(page, "Rewind to here")
    expect(page.get_by_role("dialog")).to_contain_text("Keeps 1 action and runs 3 again")
    confirm(page, "Rewind")
    expect(page.locator(".panel")).to_contain_text("REWOUND")
    assert project.read("report.md") == "Hello.\nFeedback: none\n"
    press(page, "Resume")
    confirm(page, "Resume")
    expect(page.get_by_role("button", name="REVISE")).to_be_enabled()


@pytest.mark.slow
def test_a_run_is_stopped_and_resumed_across_an_edit(project, serve, page):
    states = {"first": shell("true", "second"), "second": shell(until("go"), "end"), "end": FINAL}
    project.write("c.json", chart(states))
    project.run("run", "c.json", "--run-id", "r", "--detach")
    page.goto(serve("last").address)
    shows(page, second="running")
    press(page, "Stop")
    is_now(page, "stopped")
    shows(page, second="waiting")
    project.write("c.json", chart(states | {"first": shell("touch edited", "second")}))
    project.write("go", "")
    press(page, "Resume")
    press(page.get_by_role("dialog"), "Resume")
    press(page, "Redo what is stale")
    was_refused(page)
    expect(page.get_by_role("dialog")).to_contain_text("Adopts these edits")
    confirm(page, "Redo")
    is_now(page, "complete")
    assert (project.root / "edited").exists()


@pytest.mark.slow
def test_a_pools_mailbox_is_opened(project, serve, page):
    worker = {
        "idle": {"kind": "receive", "on": {"JOB": "work"}},
        "work": shell(until("go"), "answer"),
        "answer": {"kind": "reply", "output": "finished", "target": "idle"},
    }
    protocol = {"JOB": {"input": {"type": "string"}, "reply": {"type": "string"}}}
    jobs = {"to": "crew", "event": "JOB"}
    states = {
        "tell": {"kind": "send", **jobs, "input": "told", "target": "ask"},
        "ask": {"kind": "call_batch", **jobs, "inputs": [f"job {n}" for n in range(5)], "target": "end"},
        "end": FINAL,
    }
    protocol["NOTE"] = {"input": {"type": "string"}}
    states["tell"]["event"] = "NOTE"
    worker["idle"]["on"]["NOTE"] = "noted"
    worker["noted"] = {"kind": "reply", "target": "idle"}
    templates = {"Hand": {"protocol": protocol, "initial": "idle", "states": worker}}
    actors = {"crew": {"template": "Hand", "pool": 2}}
    project.write("c.json", chart(states, actors=actors, actor_templates=templates))
    project.run("run", "c.json", "--run-id", "r", "--detach")
    page.goto(serve("r").address)
    expect(box(page, "@crew")).to_contain_text("3 in the mailbox")
    expect(box(page, "@crew.work")).to_contain_text("2 running")
    expect(page.locator('.edge[data-kind="send"] .shaft')).to_have_css("stroke-dasharray", "7px, 5px")
    expect(page.locator('.edge[data-kind="wait"]')).to_have_count(1)
    pick(page, "@crew")
    page.get_by_text("All messages, in order").click()
    expect(page.locator(".mailbox .clipped")).to_have_text(['"job 2"', '"job 3"', '"job 4"'])
    assert sorted(page.locator(".worker .clipped").all_inner_texts()) == ['"job 0"', '"job 1"']
    page.locator(".mailbox summary").first.click()
    expect(page.locator(".mailbox")).to_contain_text("ask (visit 1) called @crew, for a reply")
    project.write("go", "")
    expect(page.locator(".panel")).to_contain_text("It has drained its mailbox and stopped.")
    pick(page, "ask")
    expect(page.locator(".message summary .muted")).to_have_text(["settled"] * 5)
    page.locator(".message summary").last.click()
    expect(page.locator(".message").last).to_contain_text("finished")


@pytest.mark.slow
def test_an_agent_is_watched_and_steered(tmp_path, project, serve, page):
    steered = threading.Event()

    def respond(request):
        if "Count goats." in request.text:
            return finish("DONE")
        if request.turn:
            steered.wait(TIMEOUT_S)
        return say(f"Looking. {MARKUP}") + read("chart.json")

    with ModelServer(respond) as server:
        project.env = AgentProject(tmp_path, server).env
        project.run("run", "chart.json", "--run-id", "r", "--detach")
        page.goto(serve("r").address + "?state=work")
        expect(page.locator(".transcript")).to_contain_text(f"Looking. {MARKUP}")
        page.get_by_label("Message to the agent").fill("Count goats.")
        press(page, "Send")
        expect(page.locator(".attempt")).to_contain_text("steered by")
        steered.set()
        is_now(page, "complete")
    expect(page.locator('.said[data-type="steer"]')).to_contain_text("Count goats.")
    expect(page.locator(".attempt")).to_contain_text("3 requests · 3,300 tokens · $0.0090")


@pytest.mark.slow
def test_a_guard_is_seen_at_work_and_its_verdicts_are_kept(project, serve, page):
    line = f"test -e tried || {{ touch tried; echo Too short. >&2; exit 1; }}; {until('go')}"
    guard = {"validate": {"kind": "script", "command": "sh", "args": ["-c", line]}, "retries": 1}
    late = shell("sleep 60", "end", state={"after": {"delay_ms": 1, "target": "work"}})
    project.write("c.json", chart({"late": late, "work": shell("true", "end", state=guard), "end": FINAL}))
    project.run("run", "c.json", "--run-id", "r", "--detach")
    page.goto(serve("r").address + "?state=work")
    expect(page.locator(".attempt > summary .pill")).to_have_text(["validating", "rejected"])
    shows(page, late="cancelled", work="validating")
    expect(page.locator(".panel")).to_contain_text("Too short.")


@pytest.mark.slow
def test_a_chart_reloads_on_save_with_its_mistakes_and_is_launched_from_a_form(project, serve, page):
    source = """
        from typing import Literal
        from pydantic import BaseModel
        import hyperchart as hc

        class Limits(BaseModel):
            depth: int = 2

        class Job(BaseModel):
            name: str
            tags: list[str]
            limits: Limits
            mode: Literal["fast", "full"] = "fast"
            loud: bool = False
            note: str | None = None

        job = hc.arg(Job)
        work = hc.state(hc.script("true", exit_events={0: "DONE"}), transitions={"DONE": "TARGET"})
        chart = hc.chart(id="job", args=Job, initial="work", states={"work": work, "end": hc.final()})
    """
    project.write("job.py", source.replace("TARGET", "nowhere"))
    page.goto(serve("job.py").address)
    shows(page, work="error")
    expect(page.locator(".panel")).to_contain_text("job.py:17")
    project.write("job.py", "this is no Python")
    expect(page.locator(".panel")).to_contain_text("MODULE_LOAD_FAILED")
    project.write("job.py", source.replace("TARGET", "end"))
    shows(page, work="")

    page.get_by_label("name").fill("Nightly")
    press(page, "Add to tags")
    page.get_by_label("tags item").fill("one")
    page.get_by_label("depth").fill("")
    page.get_by_label("mode").select_option("full")
    page.get_by_label("loud").check()
    pick(page, "work")
    page.keyboard.press("Escape")
    press(page, "Start run")
    is_now(page, "complete")
    args = project.facts()[0]["args"]
    assert args == {
        "name": "Nightly",
        "tags": ["one"],
        "limits": {"depth": 2},
        "mode": "full",
        "loud": True,
        "note": None,
    }


@pytest.mark.slow
def test_a_refused_answer_is_explained_and_nothing_typed_is_lost(project, serve, page):
    document = review()
    document["states"]["approve"]["action"]["reply"]["properties"]["note"]["minLength"] = 5
    project.write("c.json", document)
    project.write("text.md", "")
    project.run("run", "c.json", "--run-id", "r", status=3)
    page.goto(serve("r").address)
    page.get_by_label("note").fill("No")
    page.get_by_role("button", name="REVISE").click()
    expect(page.get_by_role("alert")).to_contain_text("INVALID_ANSWER")
    was_refused(page)
    project.run("stop", "r")
    is_now(page, "stopped")
    pick(page, "draft")
    expect(page.locator(".gate")).to_have_count(0)
    pick(page, "approve")
    expect(page.get_by_label("note")).to_have_value("No")


@pytest.mark.parametrize("offline", [False, True])
def test_markup_is_shown_as_text(project, serve, page, offline):
    document = review(prompt=f"**Ship** {MARKUP}", first='echo "$FEEDBACK"')
    document["states"]["draft"]["input"]["feedback"]["default"] = MARKUP
    document["states"]["approve"]["action"]["reply"]["properties"][MARKUP] = {"enum": [MARKUP]}
    document["states"] = batch([{MARKUP: MARKUP}])["states"] | document["states"]
    document["states"]["items"]["on_done"] = "draft"
    del document["states"]["end"]
    project.write("c.json", document | {"initial": "items"})
    links = "![chart](http://images.invalid/a.png) [bad](javascript:alert(3)) [good](https://docs.invalid/)"
    project.write("text.md", f"{MARKUP}\n\n{links}\n\n")
    project.run("run", "c.json", "--run-id", "r", status=3)

    def is_text(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        expect(page.locator("#planted, img, body script")).to_have_count(0)

    if offline:
        page.goto(Path(project.json("view", "r", "--html", "r.html")["file"]).as_uri())
    else:
        page.goto(serve().address)
        is_text(".question")
        page.locator(".question").click()
    for selector in (".gate .prose", ".gate select", ".markdown", ".caption"):
        is_text(selector)
    expect(page.locator(".markdown")).to_contain_text("[image: chart]")
    expect(page.locator(".markdown a")).to_have_attribute("href", "https://docs.invalid/")
    pick(page, "draft")
    is_text(".attempt .value")
    is_text(".attempt .stream")
    pick(page, "items")
    page.get_by_role("link", name="items#0").click()
    is_text(".panel .value .key")


@pytest.mark.slow
def test_a_saved_page_works_without_a_server_and_cannot_act(project, page):
    project.write("c.json", review())
    project.write("text.md", "Hello.\n")
    project.run("run", "c.json", "--run-id", "r", status=3)
    project.run("respond", "r", 4, "REVISE", "--output-json", '{"note": "Again."}', status=3)
    project.run("view", "r", "--html", "r.html")
    project.run("view", "c.json", "--html", "c.html")
    shutil.rmtree(project.home)
    page.context.set_offline(True)
    page.goto((project.root / "r.html").as_uri())
    press(page, "Changes")
    expect(page.locator(".diff ins")).to_have_text("+Feedback: Again.")
    expect(page.get_by_role("button", name="REVISE")).to_be_disabled()
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)
    page.get_by_role("slider").fill("2")
    shows(page, draft="running", approve="pending")
    page.goto((project.root / "c.html").as_uri())
    pick(page, "approve")
    expect(page.locator(".panel")).to_contain_text("Ship it?")


@pytest.mark.slow
def test_the_diagram_is_searched_collapsed_zoomed_and_themed_by_keyboard(project, serve, page):
    project.write("c.json", batch(["a"]))
    page.goto(serve("c.json").address)
    page.get_by_label("Collapse or expand items").press("Enter")
    expect(box(page, "items.work")).to_have_count(0)
    expect(page.get_by_label("Collapse or expand items")).to_be_focused()
    page.keyboard.press("/")
    page.keyboard.type("brok")
    page.keyboard.press("Enter")
    expect(box(page, "items.broken")).to_have_class(re.compile("selected"))
    assert page.url.endswith("?state=items.broken")
    expect(box(page, "end")).to_have_class(re.compile("unmatched"))
    before = box(page, "end").bounding_box()
    page.locator(".frame").press("ArrowLeft")
    assert box(page, "end").bounding_box()["x"] == pytest.approx(before["x"] + 60)
    page.keyboard.press("+")
    assert box(page, "end").bounding_box()["width"] == pytest.approx(before["width"] * 1.25, abs=1)
    expect(page.locator(".bar")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.get_by_label("Switch between light and dark").press("Enter")
    page.reload()
    expect(page.locator(".bar")).to_have_css("background-color", "rgb(23, 26, 34)")


@pytest.mark.slow
def test_a_crash_gate_in_a_subchart_is_answered_by_keyboard(project, serve, page):
    reply = {"type": "object", "properties": {"size": {"enum": ["small", "large"]}}, "required": ["size"]}
    pay = shell(f"touch started; {until('never')}", "paid", state={"on_crash": "ask"}, reply=reply)
    del pay["action"]["exit_events"]
    inner = chart({"pay": pay, "paid": FINAL}, output="${{ result('pay') }}")
    states = {"order": {"kind": "subchart", "chart": inner, "on_done": "end"}, "end": FINAL}
    project.write("c.json", chart(states, output="${{ result('order') }}"))
    with project.start("run", "c.json", "--run-id", "r") as driver:
        project.wait_for_file("started")
        driver.kill()
    project.run("resume", "r", status=3)
    page.goto(serve("r").address)
    expect(page.locator(".gate")).to_contain_text("give its output and choose DONE")
    page.keyboard.press("g")
    expect(page.get_by_label("size")).to_be_focused()
    # The Enter in the list must not choose the first answer.
    for key in ("l", "Enter", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    is_now(page, "complete")
    assert project.json("status", "r")["output"] == {"size": "large"}


@pytest.mark.slow
def test_a_gates_form_stays_when_the_server_goes_in_the_middle_of_an_update(project, serve, page):
    project.write("c.json", review())
    project.write("text.md", "")
    project.run("run", "c.json", "--run-id", "r", status=3)
    page.goto(serve("r").address)
    page.get_by_label("note").fill("A long review")
    page.route(re.compile(r"/state\?"), lambda route: route.abort())
    project.run("stop", "r")
    expect(page.locator(".banner")).to_contain_text("DISCONNECTED")
    expect(page.get_by_label("note")).to_have_value("A long review")
    page.goto("about:blank")
    assert all("ERR_FAILED" in each for each in page.complaints)
    page.complaints.clear()
