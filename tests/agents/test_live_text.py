"""An agent's text reaches those who watch its run as it comes, with its secrets masked."""

import asyncio
import threading
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.agent_clients import EXECUTORS, PRESETS
from support.cli import TIMEOUT_S, eventually
from support.model_server import bash, finish, say

import hyperchart as hc
from hyperchart._actions.agents import drafts, transcript
from hyperchart._actions.secrets import Secrets
from hyperchart._runtime.views.inspector import contents
from hyperchart._runtime.views.output_text import OutputText
from hyperchart._settings import Settings

SECRET = "madeup7Hq2Lx9Vb4Nn6Zt"
TEXT, SHOWN = f"The key is {SECRET}. Guard it.", "The key is [hidden]. Guard it."
START = "The key is "
MODELS = (
    "openai-chat:scripted",
    "openai:gpt-6.1-sol",
    "anthropic:claude-sonnet-4-6",
    "google:gemini-3.8-flash",
)


def speech(go_on):
    return replace(say(TEXT), pause=(len(START) + 9, lambda: go_on.wait(TIMEOUT_S)))


@pytest.fixture
def go_on(project, server, monkeypatch):
    """The reply stops in the middle of the secret until this is set."""
    project.env["SHOP_TOKEN"] = SECRET
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    event = threading.Event()
    server.script(speech(event), finish("DONE"))
    yield event
    event.set()


async def tokens_of(run, go_on):
    """The reply cannot end before its start has been heard."""
    tokens = []
    async for event in run.events():
        if event.type == "token":
            assert (event.path, event.seq) == ("work", None)
            tokens.append(event.data)
            go_on.set()
        elif event.type == "action_finished":
            return tokens


@pytest.mark.parametrize(
    ("executor", "model"),
    [
        *(("builtin", model) for model in MODELS),
        *(pytest.param(name, None, marks=pytest.mark.slow) for name in (*EXECUTORS[1:], *PRESETS)),
    ],
)
def test_events_give_each_piece_once_and_hold_back_the_start_of_a_secret(project, go_on, model):
    async def main():
        async with hc.Runtime(charts=["chart.json"]) as runtime:
            run = await runtime.start("chart.json", run_id="r", model=model)
            return await tokens_of(run, go_on)

    tokens = asyncio.run(main())
    assert tokens[0] == START
    assert "".join(tokens).startswith(SHOWN) and "".join(tokens).count("Guard") == 1
    assert next(entry["text"] for entry in project.transcript() if entry["type"] == "text") == SHOWN
    assert not list(project.home.rglob(drafts.FILE_NAME))


@pytest.mark.slow
def test_other_processes_see_it_in_output_events_and_the_inspector(project, server, go_on):
    project.define("tools: bash")
    after = {
        "action": {"kind": "script", "command": "echo", "args": ["hello"]},
        "transitions": {"DONE": "end"},
    }
    project.chart({"transitions": {"DONE": "after"}}, {"after": after})
    server.script(bash("echo  baa"), speech(go_on), finish("DONE"))
    printed = project.root / "printed"

    async def read_events():
        async with hc.Runtime(charts=[]) as runtime:
            return await tokens_of(await runtime.get("r"), go_on)

    with project.start("run", "chart.json", "--run-id", "r") as driver:
        draft = eventually(lambda: next(project.home.rglob(drafts.FILE_NAME), None))
        with printed.open("w") as file, project.start("output", "r", "--follow", stdout=file) as follower:
            eventually(lambda: printed.read_text().endswith("text     The key is"))
            assert contents.printed(draft.parent, 0)["draft"] == START
            assert "run_command echo baa" in project.run("status", "r").stdout
            assert not project.holders(SECRET[:9])
            assert "".join(asyncio.run(read_events())) == SHOWN
            assert follower.wait(TIMEOUT_S) == driver.wait(TIMEOUT_S) == 0
    lines = printed.read_text().splitlines()
    assert lines[0] == "==> work" and lines[-2:] == ["==> after", "hello"]
    assert [line for line in lines if "The key" in line] == [f"text     {SHOWN}"]
    assert [each["path"] for each in project.json("output", "r")["attempts"]] == ["work", "after"]


@pytest.mark.slow
@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    parts=st.lists(st.sampled_from([SECRET, SECRET[:4], "é", " ", "\n", "\r\n", "word"]), min_size=1),
    sizes=st.lists(st.integers(1, 9), min_size=1),
)
def test_however_a_text_is_split_it_is_shown_as_if_it_came_whole(tmp_path_factory, parts, sizes):
    folder, text = tmp_path_factory.mktemp("records"), "".join(["So", *parts])
    secrets = Secrets(Settings(project=folder, home=folder), {"SHOP_TOKEN": SECRET})
    (folder / transcript.FILE_NAME).touch()
    entry, shown, printed = {"type": "text", "text": secrets.hide(text)}, [], []
    draft, follower, output = drafts.Draft(folder, secrets, shown.append), drafts.Follower(), OutputText()

    async def speak():
        done = 0
        for size in sizes:
            draft.add(text[done : (done := done + size)])
            draft._write()
            printed.extend(map(output.add, follower.read(folder)))
        draft.complete(text)

    asyncio.run(speak())
    transcript.append_line(folder / transcript.FILE_NAME, entry)
    printed.extend(map(output.add, follower.read(folder)))
    assert "".join(shown) == entry["text"]
    assert "".join(printed) == transcript.render_entry(entry) + "\n"


@pytest.mark.parametrize("again", ["I will", "I will count them."])
def test_after_a_reply_that_broke_off_the_next_is_shown_whole_even_if_it_begins_alike(tmp_path, again):
    file, follower, output = tmp_path / transcript.FILE_NAME, drafts.Follower(), OutputText()
    (tmp_path / drafts.FILE_NAME).write_text("0\nI will count")
    printed = [*map(output.add, follower.read(tmp_path))]
    transcript.append_line(file, {"type": "error", "text": "Down."})
    transcript.append_line(file, {"type": "text", "text": again})
    printed += map(output.add, follower.read(tmp_path))
    assert "".join(printed) == f"text     I will count\nerror    Down.\ntext     {again}\n"
