"""An answer belongs to the question that was read. In Chromium, with live updates on."""

import re

import pytest
from playwright.sync_api import expect
from support.inspector import FINAL, chart, review
from support.pages import is_now, pick, press, was_refused

NOTE = {"type": "object", "properties": {"note": {"type": "string"}}}
PRESS_THE_NEXT_GATE_AT_ONCE = """() => {
  const first = document.querySelector(".choice");
  const observer = new MutationObserver(() => {
    const next = document.querySelector(".choice");
    if (!next || next === first) return;
    observer.disconnect();
    next.click();
  });
  observer.observe(document.body, { childList: true, subtree: true });
}"""


def many_gates(count):
    ask = {"kind": "user", "prompt": "Take ${{ item() }}?", "reply": NOTE}
    states = {"ask": {"action": ask, "transitions": {"YES": "done", "NO": "done"}}, "done": FINAL}
    each = {"kind": "map", "over": [f"thing {n}" for n in range(count)], "initial": "ask", "states": states}
    return chart({"each": each | {"on_done": "end"}, "end": FINAL})


def open_gates(desk):
    return [gate.path for gate in desk.run.gates]


@pytest.mark.slow
def test_a_gate_that_is_answered_elsewhere_keeps_its_place_its_text_and_the_focus(desk, page):
    desk.start(many_gates(3))
    desk.open()
    note, gate = page.get_by_label("note"), page.locator(".gate")
    note.press_sequentially("For the ")
    desk.run.respond("each#0.ask", "NO", {"note": "Theirs."})
    expect(gate).to_contain_text(re.compile(r"answered by \S+ with NO.*Theirs\."))
    page.keyboard.type("first.")
    expect(note).to_have_value("For the first.")
    expect(gate).to_contain_text("Take thing 0?")
    expect(page.locator("a.row code")).to_have_text(["each#1.ask", "each#2.ask"])
    page.get_by_role("button", name="YES").click()
    expect(page.get_by_role("alert")).to_contain_text("ANSWER_CONFLICT")
    was_refused(page)
    assert open_gates(desk) == ["each#1.ask", "each#2.ask"]

    press(page, "Show the next gate")
    expect(gate).to_contain_text("Take thing 1?")
    expect(note).to_have_value("")
    expect(page.get_by_text("For the first.")).to_be_visible()
    press(page, "Discard the text")
    expect(page.get_by_text("For the first.")).to_have_count(0)


@pytest.mark.slow
def test_a_redraft_does_not_take_the_place_of_the_draft_that_is_being_read(desk, page):
    desk.write("text.md", "")
    desk.start(review())
    desk.open("approve")
    expect(page.locator(".review .markdown")).to_contain_text("Feedback: none")
    desk.run.respond("approve", "REVISE", {"note": "Again."})
    expect(page.locator(".gate")).to_contain_text("with REVISE")
    expect(page.locator(".review .markdown")).to_contain_text("Feedback: none")
    press(page, "Show the next gate")
    expect(page.locator(".review .markdown")).to_contain_text("Feedback: Again.")
    desk.run.redo("approve")
    expect(page.locator(".gate")).to_contain_text("cancelled or asked again")


def test_holding_enter_answers_one_gate(desk, page):
    desk.start(many_gates(3))
    desk.open()
    yes = page.get_by_role("button", name="YES")
    yes.focus()
    page.keyboard.down("Enter")
    expect(page.locator(".gate")).to_contain_text("Take thing 1?")
    expect(yes).not_to_be_focused()
    expect(yes).to_be_enabled()
    yes.focus()  # Even there, a key that is still down does nothing.
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    assert page.locator(".gate").get_attribute("aria-busy") is None
    assert open_gates(desk) == ["each#1.ask", "each#2.ask"]


@pytest.mark.slow
def test_a_press_that_was_meant_for_the_last_gate_does_not_answer_the_next(desk, page):
    desk.start(many_gates(3))
    desk.open()
    expect(page.locator(".gate")).to_contain_text("Take thing 0?")
    page.evaluate(PRESS_THE_NEXT_GATE_AT_ONCE)
    page.get_by_role("button", name="YES").click()
    expect(page.locator(".gate")).to_contain_text("Take thing 1?")
    expect(page.get_by_role("button", name="YES")).to_be_enabled()
    assert page.locator(".gate").get_attribute("aria-busy") is None
    assert open_gates(desk) == ["each#1.ask", "each#2.ask"]


@pytest.mark.slow
def test_a_gate_is_not_called_closed_while_its_own_answer_is_on_its_way(desk, page):
    held = []
    desk.start(many_gates(1))
    desk.open()
    page.route(re.compile("/respond"), lambda route: held.append((route, route.fetch())))
    page.get_by_role("button", name="YES").click()
    is_now(page, "complete")
    expect(page.locator(".gate")).not_to_contain_text("This gate is closed")
    while not held:
        page.wait_for_timeout(20)
    [(route, response)] = held
    route.fulfill(response=response)
    expect(page.locator(".gate")).to_have_count(0)


@pytest.mark.slow
@pytest.mark.parametrize("live", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_gate_says_so_when_an_edit_changes_where_its_answers_lead(desk, page, live):
    document = review()
    desk.write("text.md", "")
    desk.start(document)
    if not live:
        page.route(re.compile("/api/events"), lambda route: None)
    desk.open()
    page.get_by_label("note").fill("Mine.")
    document["states"]["approve"]["transitions"] |= {"SHIP": "dropped", "DROP": "shipped"}
    desk.write("c.json", document)
    desk.run.resume()
    if not live:
        page.locator(".choice").first.click()
    expect(page.locator(".choice").first).to_have_text("SHIP→ dropped (failed final)")
    expect(page.locator(".gate")).to_contain_text("its answers have changed")
    expect(page.get_by_label("note")).to_have_value("Mine.")
    assert open_gates(desk) == ["approve"]


def test_an_answer_that_comes_just_too_late_shows_its_refusal(desk, page):
    def overtake(route):
        desk.run.respond("each#0.ask", "NO")
        route.continue_()

    desk.start(many_gates(1))
    desk.open("each#0.ask")
    page.route(re.compile("/respond"), overtake)
    page.get_by_role("button", name="YES").click()
    is_now(page, "complete")
    expect(page.locator(".gate")).to_contain_text("This gate is closed")
    expect(page.get_by_role("alert")).to_contain_text("already answered")
    was_refused(page)


@pytest.mark.slow
def test_what_is_typed_at_a_gate_outlasts_the_inbox_the_slider_and_a_reload(desk, page):
    desk.write("text.md", "")
    desk.start(review(prompt="Keep this text?"))
    desk.open()
    note = page.get_by_label("note")
    note.fill("A long review")
    page.get_by_role("link", name="Hyperchart").click()
    page.get_by_label("Inbox").get_by_role("link", name="Keep this text?").click()
    expect(note).to_have_value("A long review")
    page.get_by_role("slider").fill("2")
    expect(note).to_have_count(0)
    page.get_by_role("slider").press("End")
    expect(note).to_have_value("A long review")
    page.reload()
    expect(note).to_have_value("A long review")


@pytest.mark.slow
def test_what_is_typed_to_start_a_run_outlasts_a_typo_and_the_inbox(desk, page):
    good = review() | {"args": {"topic": {"schema": {"type": "string"}}}}
    desk.open_chart(good)
    topic = page.get_by_label("topic")
    topic.fill("tea")
    desk.save_chart(good | {"initial": "drat"})
    expect(topic).to_have_count(0)
    desk.save_chart(good | {"args": {"extra": {}, **good["args"]}})
    expect(topic).to_have_value("tea")
    pick(page, "draft")
    page.get_by_role("link", name="Hyperchart").click()
    page.get_by_role("link", name=f"charts/{desk.name}.json").click()
    expect(topic).to_have_value("tea")
