"""Awaited and kept signals, and the form that sends one. In Chromium, with live updates on."""

import re

import pytest
from playwright.sync_api import expect
from support.documents import chart, each, gate, ref
from support.inspector import MARKUP
from support.pages import confirm, is_now, press, was_refused

REPORT = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}, "log": {"type": "string", "minLength": 2}},
    "required": ["ok", "log"],
}
SIGNALS = {"CI_DONE": REPORT, "CANCEL": {}}


def waiting(then="done", **action):
    return {"action": {"kind": "signal", **action}, "transitions": {"CI_DONE": then}}


def test_a_form_stays_with_its_key_while_other_signals_come(desk, page):
    builds = each(["first", MARKUP], {"ci": waiting(key=ref("item()"))}, transitions={"CANCEL": "done"})
    desk.start(chart({"builds": builds}, signals=SIGNALS))
    desk.open()
    rows = page.locator(".awaited .row")
    expect(rows).to_contain_text(["CI_DONE with the key first", f"CI_DONE with the key {MARKUP}"])
    press(rows.last, "Send…")
    log = page.get_by_label("log")
    log.fill("x")
    desk.run.signal("CI_DONE", {"ok": True, "log": "theirs"}, key="first")
    desk.run.signal("CI_DONE", {"ok": True, "log": MARKUP}, key="early", id="d-7")
    expect(rows).to_have_count(1)
    expect(page.locator(".kept")).to_contain_text(re.compile(r"CI_DONE with the key early.*id d-7.*<img src"))
    expect(log).to_be_focused()
    press(page, "Send")
    expect(page.get_by_role("alert")).to_contain_text("INVALID_SIGNAL")
    was_refused(page)
    log.fill("mine")
    page.reload()
    press(page, "Send…")
    expect(log).to_have_value("mine")
    confirm(page, "Send")
    is_now(page, "complete")
    expect(page.get_by_text("Send a signal")).to_have_count(0)
    desk.open("builds#1.ci")
    expect(page.locator(".attempt .value")).to_have_text("ok:falselog:mine")
    expect(page.locator("#planted")).to_have_count(0)
    press(page, "Redo")
    expect(page.get_by_role("dialog")).to_contain_text(f"CI_DONE with the key {MARKUP} at builds#1.ci")


@pytest.mark.slow
def test_a_signal_does_not_go_to_the_next_round_unless_the_person_knows(desk, page):
    loop = waiting([{"if": ref("event('ok')"), "target": "done"}, "ci"])
    desk.start(chart({"ci": loop}, signals=SIGNALS))
    desk.open("ci")
    expect(page.locator(".panel")).to_contain_text("It waits for a signal")
    press(page, "Send…")
    page.get_by_label("log").fill("green")
    page.get_by_label("ok", exact=True).check()
    desk.run.signal("CI_DONE", {"ok": False, "log": "red"})
    expect(page.get_by_role("dialog")).to_contain_text("This wait has ended")
    confirm(page, "Send anyway")
    is_now(page, "complete")
    expect(page.locator(".tested .pill")).to_have_text(["true", "false"])


@pytest.mark.slow
def test_a_signal_that_nothing_awaits_is_sent_early_and_one_that_is_sent_twice_counts_once(desk, page):
    def lose_the_reply(route):
        route.fetch()
        route.abort()

    desk.start(chart({"ask": gate(routes={"YES": "ci"}), "ci": waiting(key="abc")}, signals=SIGNALS))
    desk.open()
    press(page, "CI_DONE")
    page.get_by_label("log").fill("early")
    page.get_by_label("Key", exact=True).fill("abc")
    page.route(re.compile(r"/signal\?"), lose_the_reply, times=1)
    press(page, "Send")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("DISCONNECTED")
    page.complaints.clear()
    confirm(page, "Send")
    expect(page.locator(".kept")).to_contain_text(["CI_DONE with the key abc"])
    assert desk.run.respond("ask", "YES").status == "complete"
    is_now(page, "complete")
    expect(page.locator(".kept")).to_have_count(0)
