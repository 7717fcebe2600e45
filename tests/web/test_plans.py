"""A plan is true, and complete. In Chromium, with live updates on."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.agent_project import AgentProject
from support.inspector import FINAL, chart, shell
from support.model_server import ModelServer, error
from support.pages import confirm, is_now, pick, press, was_refused

GATE = {"action": {"kind": "user", "prompt": "Go on?"}, "transitions": {"GO": "last"}}


def steps(first="echo first >> ran", last="echo last >> ran", **action):
    return chart({"first": shell(first, "last", **action), "last": shell(last, "end"), "end": FINAL})


def gated(first="true", last="true"):
    return chart({"first": shell(first, "ask"), "ask": GATE, "last": shell(last, "end"), "end": FINAL})


def writing():
    return steps(first="echo draft > a.txt", artifacts={"text": "a.txt"})


def dialog(page):
    return page.get_by_role("dialog")


def limits(page):
    dialog(page).get_by_text("Model and limits").click()
    return page.get_by_label("Cost limit"), page.get_by_label("Token limit")


@pytest.mark.slow
def test_resume_shows_an_edit_to_unfinished_work_before_it_adopts_it(desk, page):
    desk.start(gated(), max_cost=5, max_tokens=100).stop()
    desk.write("c.json", gated(last="touch edited"))
    desk.open()
    press(page, "Resume")
    expect(dialog(page).locator("ins")).to_contain_text("touch edited")
    assert desk.run.status == "stopped"
    cost, tokens = limits(page)
    cost.fill("")
    tokens.fill("200")
    confirm(page, "Resume")
    is_now(page, "waiting")
    assert desk.overview()["options"] == {"max_tokens": 200}


@pytest.mark.slow
def test_an_edit_after_the_plan_was_opened_is_shown_before_it_runs(desk, page):
    desk.start(steps())
    desk.open("last")
    press(page, "Redo")
    expect(dialog(page)).to_contain_text("Keeps 1 action and runs 1 again")
    desk.write("c.json", steps(last="echo unseen >> ran"))
    press(dialog(page), "Redo")
    expect(page.get_by_role("alert")).to_contain_text("PLAN_OUTDATED")
    was_refused(page)
    expect(dialog(page).locator("ins")).to_contain_text("unseen")
    assert desk.read("ran").split() == ["first", "last"]


@pytest.mark.slow
def test_a_limit_typed_in_resume_goes_along_to_the_redo_of_what_is_stale(desk, page):
    desk.start(gated()).stop()
    desk.write("c.json", gated(first="touch edited"))
    desk.open()
    press(page, "Resume")
    limits(page)[0].fill("1.5")
    expect(dialog(page).locator("ins")).to_contain_text("touch edited")
    expect(dialog(page)).not_to_contain_text("--")
    press(page, "Redo what is stale")
    was_refused(page)
    expect(page.get_by_label("Cost limit")).to_have_value("1.5")
    confirm(page, "Redo")
    desk.project.wait_for_file(f"{desk.name}/edited")
    assert desk.overview()["options"] == {"max_cost_usd": 1.5}


@pytest.mark.slow
@pytest.mark.parametrize(("opener", "verb"), [("Rewind to here", "Rewind"), ("Fork from here", "Fork")])
def test_going_back_past_a_redo_lists_only_what_then_runs(desk, page, opener, verb):
    desk.start(steps()).redo("first")
    desk.open()
    page.get_by_role("slider").fill("3")
    press(page, opener)
    expect(dialog(page).locator("td code")).to_have_text(["last"])
    expect(dialog(page)).to_contain_text("Keeps 1 action and runs 1 again")
    if verb == "Fork":
        page.get_by_label("Folder").fill("")
        expect(dialog(page)).to_contain_text("overwrite its files")
    confirm(page, verb)
    press(page, "Resume")
    confirm(page, "Resume")
    is_now(page, "complete")
    assert desk.read("ran").split()[4:] == ["last"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("opener", "verb"), [("Rewind to before", "Rewind"), pytest.param("Redo", "Redo", marks=pytest.mark.slow)]
)
def test_the_plan_and_the_result_say_where_a_changed_file_goes(desk, page, opener, verb):
    desk.start(writing())
    desk.write("a.txt", "mine")
    desk.open("first")
    press(page, opener)
    expect(dialog(page)).to_contain_text("a.txt was changed by hand")
    folder = dialog(page).locator(".notice code").last.inner_text()
    confirm(page, verb)
    saved = page.locator(".news code").last.inner_text()
    assert saved.startswith(folder) and Path(saved).read_text() == "mine"


def test_a_fork_gets_a_name_and_a_folder_of_its_own(desk, page):
    desk.start(steps(last="echo last >> a.txt"))
    desk.open()
    page.get_by_role("slider").fill("3")
    press(page, "Fork from here")
    page.get_by_label("Name").fill("other")
    expect(page.get_by_label("Folder")).to_have_value(str(desk.folder / "forks" / "other"))
    confirm(page, "Fork")
    expect(page.get_by_role("heading", level=1)).to_have_text("other")
    desk.project.run("resume", "other")
    assert desk.read("a.txt") == desk.read("forks/other/a.txt") == "last\n"
    for action, folder, code in ("fork", desk.folder, "INVALID_OPTION"), ("resume", "new", "INVALID_REQUEST"):
        assert desk.served.request(f"/api/runs/other/{action}", body={"workdir": str(folder)}).code == code


@pytest.mark.slow
def test_other_arguments_are_planned_before_they_run(desk, page):
    document = steps(last='echo "$TOPIC" >> ran')
    document["states"]["last"]["action"]["env"] = {"TOPIC": "${{ arg('topic') }}"}
    desk.start(document | {"args": {"topic": {"schema": {"type": "string"}}}}, {"topic": "tea"})
    desk.open()
    press(page, "Edit the arguments")
    for topic in ("cocoa", "coffee"):
        page.get_by_label("topic").fill(topic)
        press(page, "Show the plan")
        expect(dialog(page).locator(".value")).to_have_text(["tea", topic])
    expect(dialog(page).locator("td code")).to_have_text(["last"])
    confirm(page, "Redo")
    desk.project.wait_for_status("complete", desk.name)
    assert desk.read("ran").split() == ["first", "tea", "coffee"]


@pytest.mark.slow
def test_a_plan_is_closed_when_its_page_is_left(desk, page):
    desk.start(steps())
    desk.open()
    pick(page, "first")
    press(page, "Redo")
    expect(dialog(page)).to_contain_text("Runs again")
    page.go_back()
    expect(dialog(page)).to_have_count(0)


@pytest.mark.slow
def test_a_caught_failure_can_be_retried(desk, page):
    desk.start(steps(first="test -e mended && touch worked", state={"on_error": "end"}))
    desk.write("mended", "")
    desk.open()
    is_now(page, "complete")
    press(page, "Retry")
    limits(page)[0].fill("2")
    page.get_by_label("Model").fill("openai:gpt-5")
    confirm(page, "Retry")
    desk.project.wait_for_file(f"{desk.name}/worked")
    assert desk.overview()["options"] == {"model": "openai:gpt-5", "max_cost_usd": 2}


@pytest.mark.slow
def test_a_complete_run_shows_that_its_chart_was_edited(desk, page):
    desk.start(steps())
    desk.open()
    expect(page.get_by_role("button", name="Compare with the chart")).to_be_visible()
    desk.write("c.json", steps(last="touch edited"))
    press(page, "Redo what is stale")
    confirm(page, "Redo")
    desk.project.wait_for_file(f"{desk.name}/edited")
    is_now(page, "complete")
    expect(page.get_by_text("may have been edited")).to_have_count(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "remedy"),
    [(None, "Use the pinned chart"), ("{", "Ignore the edits"), (gated(first=":"), "Keep the stale work")],
    ids=["gone", "unreadable", "stale"],
)
def test_a_run_goes_on_whatever_became_of_its_chart(desk, page, content, remedy):
    desk.start(gated()).stop()
    if content is None:
        (desk.folder / "c.json").unlink()
    else:
        desk.write("c.json", content)
    desk.open()
    press(page, "Resume")
    expect(page.get_by_role("button", name=remedy)).to_be_visible()
    expect(dialog(page)).not_to_contain_text("--")
    confirm(page, remedy)
    is_now(page, "waiting")
    was_refused(page)


@pytest.mark.slow
def test_a_broken_edit_offers_to_rewind_to_what_fits(desk, page):
    desk.start(gated()).respond("ask", "GO")
    broken = gated()
    broken["states"]["ask"] = GATE | {"transitions": {"ON": "last"}}
    desk.write("c.json", broken)
    desk.open()
    press(page, "Review the edits")
    expect(dialog(page).locator(".pill", has_text="broken")).to_be_visible()
    press(page, "Rewind to what is compatible")
    confirm(page, "Rewind")
    was_refused(page)
    press(page, "Resume")
    confirm(page, "Resume")
    expect(page.locator(".choice b")).to_have_text(["ON"])


@pytest.mark.slow
def test_an_agent_that_waits_out_an_error_can_be_steered_and_the_text_is_kept(tmp_path, project, serve, page):
    with ModelServer(lambda _: error(429, "Slow down.", {"retry-after": "600"})) as server:
        project.env = AgentProject(tmp_path, server).env
        project.run("run", "chart.json", "--run-id", "r", "--detach", "--wait")
        page.goto(serve("r").address + "?state=work")
        expect(page.locator(".panel")).to_contain_text(re.compile("waits for (its backoff|quota)"))
        message = page.get_by_label("Message to the agent")
        message.fill("Count goats.")
        page.get_by_role("link", name="Hyperchart").click()
        expect(page.get_by_label("Inbox")).to_be_visible()
        page.go_back()
        expect(message).to_have_value("Count goats.")
        press(page, "Send")
        expect(page.locator(".attempt")).to_contain_text("steered by")
        project.run("stop", "r")
