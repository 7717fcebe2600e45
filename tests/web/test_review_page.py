"""A branch's diff, a changed file and a tool's call at a gate. In Chromium, with live updates on."""

import threading
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from support.agent_project import AgentProject
from support.cli import TIMEOUT_S
from support.inspector import MARKUP
from support.model_server import ModelServer, call, finish, say, write
from support.pages import is_now, pick, press, was_refused
from support.repository import Repository, gate, step
from support.reviews import with_a_shape

import hyperchart as hc
from hyperchart._runtime.views.diff import Diff
from hyperchart._runtime.views.inspector.review import branch_view
from hyperchart._settings import load_settings
from hyperchart._web.offline import save_page


@pytest.mark.slow
def test_a_changed_file_is_shown_before_the_answer_and_a_choice_holds_only_for_what_was_shown(desk, page):
    desk.start(with_a_shape())
    desk.open("ask")
    yes, choice = page.locator(".choice", has_text="YES"), page.get_by_label("Changed files")
    lines, trouble = page.locator(".gate .diff :is(ins, del)"), page.locator(".gate .trouble")
    expect(yes).to_be_visible()
    expect(choice).to_have_count(0)
    desk.write("a.txt", MARKUP)
    expect(lines).to_have_text(['-{"n": 1}', f"+{MARKUP}"])
    choice.select_option("keep")
    yes.click()
    expect(trouble).to_contain_text("correct the file and answer again, or use “Discard”")
    desk.write("a.txt", '{"n": 2}')
    yes.click()
    expect(trouble).to_contain_text("a.txt (changed)")
    expect(lines).to_have_text(['-{"n": 1}', '+{"n": 2}'])
    was_refused(page)
    choice.select_option("keep")
    yes.click()
    is_now(page, "complete")
    assert desk.read("published") == '{"n": 2}'
    page.locator(".attempt > summary").click()
    press(page, "Changes")
    expect(page.locator(".diff :is(ins, del)")).to_have_text(['-{"n": 1}', '+{"n": 2}'])


@pytest.mark.slow
def test_each_gate_has_the_diff_of_its_own_worktree(tmp_path, project, serve, page, monkeypatch):
    repository = Repository(tmp_path).adopt(monkeypatch)
    project.env = repository.env
    script = f"""echo '{MARKUP}' > "$K é.txt"; [ $K = b ] || git mv sub/kept.txt "sub/b c.txt" """
    repository.chart(["a", "b"], {"work": step(script, "ask"), "ask": gate()}, after=gate())
    repository.begin()
    page.goto(serve("r").address)
    files = page.locator(".review .patch > summary")
    changes = {
        "items#a.ask": ["a é.txtnew+1−0", "sub/b c.txtwas sub/kept.txt+0−0"],  # noqa: RUF001
        "items#b.ask": ["b é.txtnew+1−0"],  # noqa: RUF001
    }
    first, second = hc.open_run("r").gates  # Either item may get there first.
    for asked in (first, second):
        expect(files).to_have_text(changes[asked.path])
        expect(page.locator(".patch ins")).to_have_text(f"+{MARKUP}")
        page.locator(".choice").click()
    expect(files.locator("b")).to_have_text(["a é.txt", "b é.txt", "sub/b c.txt"])
    repository.sh("echo mine >> shared.txt; git commit -qam Mine", cwd=repository.worktree())
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(files.locator("b")).to_have_text(["a é.txt", "b é.txt", "shared.txt", "sub/b c.txt"])
    page.goto(page.url.partition("#")[0] + "#/runs/r?state=items%23b")
    page.get_by_text("Changes on the branch").click()
    expect(page.locator(".patch b")).to_have_text(["b é.txt"])
    save_page(load_settings(), "r", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    expect(files).to_have_count(4)


def test_a_long_patch_is_cut_and_says_so():
    patch = "diff --git a/big b/big\n--- a/big\n+++ b/big\n@@ -1 +1 @@\n--- old\n" + "+line\n" * 100_000
    patch += 'diff --git "a/t\\tb\\303\\251" "b/t\\tb\\303\\251"\nBinary files a and b differ\n'
    diff = Diff(run_id="r", path="", branch="b", base="", head="", files=(), patch=patch)
    big, binary = branch_view(diff)["files"]["first"]
    assert (big["added"], big["removed"], big["cut"]) == (100_000, 1, True) and len(big["lines"]) < 25_000
    assert (binary["path"], binary["notes"], binary["lines"]) == ("t\tbé", ["binary"], [])


def test_an_agent_is_read_as_it_writes_and_its_call_is_approved_as_shown(tmp_path, project, serve, page):
    seen = threading.Event()
    content = f"{MARKUP}\n{'long ' * 2000}\u202eend"
    writing = say(f"{MARKUP} And the rest.") + call("write", {"path": "a.txt", "content": content})
    with ModelServer(None) as server:
        server.script(replace(writing, pause=(len(MARKUP), lambda: seen.wait(TIMEOUT_S))), finish("DONE"))
        agents = AgentProject(tmp_path, server)
        agents.chart(tools=["write"], approve=["write"])
        project.env = agents.env
        project.run("run", "chart.json", "--run-id", "r", "--detach", "--wait")
        page.goto(serve("r").address)
        pick(page, "work")
        expect(page.locator(".said.unfinished .prose")).to_have_text(MARKUP)
        seen.set()
        expect(page.locator(".transcript .said .prose")).to_have_text([f"{MARKUP} And the rest."])
        expect(page.locator(".said.unfinished")).to_have_count(0)
        shown = content.replace("\u202e", "⟨U+202E⟩")
        expect(page.locator(".gate .arguments pre")).to_have_text(["a.txt", shown])
        expect(page.locator(".gate > .prose")).to_have_text("Allow this call of write?")
        assert not (project.root / "a.txt").exists()
        page.get_by_role("button", name="ALLOW").click()
        is_now(page, "complete")
    assert project.read("a.txt") == content
    expect(page.locator("#planted")).to_have_count(0)


@pytest.mark.slow
def test_of_an_agents_two_calls_the_one_that_was_picked_is_shown_and_answered(tmp_path, project, serve, page):
    with ModelServer(None) as server:
        server.script(write("a.txt", "first") + write("b.txt", "second"), finish("DONE"))
        agents = AgentProject(tmp_path, server)
        agents.chart(tools=["write"], approve=["write"])
        project.env = agents.env
        project.run("run", "chart.json", "--run-id", "r", status=3)
        page.goto(serve().address)
        path = page.locator(".gate .arguments pre").first
        page.get_by_label("Inbox").get_by_role("link", name="b.txt").click()
        expect(path).to_have_text("b.txt")
        page.get_by_label("Back to the run").click()
        expect(path).to_have_text("a.txt")
        page.locator("a.row", has_text="b.txt").click()
        expect(path).to_have_text("b.txt")
        page.get_by_role("button", name="DENY").click()
        expect(path).to_have_text("a.txt")
        page.get_by_role("button", name="ALLOW").click()
        is_now(page, "complete")
    assert [file.name for file in project.root.glob("?.txt")] == ["a.txt"]
