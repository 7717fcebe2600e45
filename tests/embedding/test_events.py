"""A run's stream of events."""

import asyncio

from support.documents import chart as document
from support.documents import gate, sh
from support.embedding import on_a_loop, refused, story

import hyperchart as hc
from hyperchart._service import events


@hc.function
async def draft() -> int:
    tries = hc.context().deps
    tries.append(None)
    hc.context().emit({"try": len(tries)})
    if len(tries) == 1:
        raise ValueError("not yet")
    return len(tries)


@hc.guard
def third(event: hc.Event[str, int]) -> hc.Verdict:
    return event.output >= 3 or hc.reject("again")


@hc.function
async def chatter() -> None:
    for number in range(50):
        hc.context().emit(number)


review = hc.chart(
    id="review",
    initial="ask",
    states={
        "ask": hc.state(hc.user(prompt="Begin?"), transitions={"GO": "draft"}),
        "draft": hc.state(
            draft(),
            validate=third(),
            backoff=hc.backoff(attempts=3, initial_ms=1),
            transitions={"DONE": "sign"},
        ),
        "sign": hc.state(
            hc.user(prompt="Sign?"), after=hc.after(delay_ms=1, target="done"), transitions={"YES": "done"}
        ),
        "done": hc.final(),
    },
)
talk = hc.chart(
    id="talk",
    initial="ask",
    states={
        "ask": hc.state(hc.user(prompt="Begin?"), transitions={"GO": "say"}),
        "say": hc.state(chatter(), transitions={"DONE": "done"}),
        "done": hc.final(),
    },
)


async def collect(stream):
    return [event async for event in stream]


@on_a_loop
async def test_every_reader_gets_the_same_events_from_any_cursor(either_store, monkeypatch):
    monkeypatch.setattr(events, "_PAGE", 4)
    async with hc.Runtime([review], deps=[]) as runtime, hc.Runtime([]) as bystander:
        run = await (await runtime.start(review, run_id="r")).wait()
        far = asyncio.create_task(collect((await bystander.get("r")).events()))
        await run.respond("ask", "GO")
        near = await collect(run.events())
        assert [(e.type, e.path, e.data.get("code") or e.data.get("output")) for e in near] == [
            ("run_started", "", None),
            ("gate_opened", "ask", None),
            ("gate_answered", "ask", None),
            *(
                event
                for ending in (("failed", "WILL_RETRY"), ("failed", "REJECTED"), ("finished", 3))
                for event in (
                    ("action_started", "draft", None),
                    ("emitted", "draft", None),
                    (f"action_{ending[0]}", "draft", ending[1]),
                )
            ),
            ("gate_opened", "sign", None),
            ("action_failed", "sign", "DEADLINE_PASSED"),
            ("run_ended", "done", None),
        ]
        stored = [event for event in near if event.seq is not None]
        assert await far == stored
        for after in range(stored[-1].seq + 2):
            assert await collect(run.events(after=after)) == [each for each in stored if each.seq > after]
        with refused("INVALID_OPTION"):
            await collect(run.events(after=-1))


@on_a_loop
async def test_the_stream_goes_on_past_an_end_that_was_set_aside(project):
    file = project.write("c.json", document({"a": sh("true", "ask"), "ask": gate()}))
    async with hc.Runtime([file]) as runtime:
        run = await (await runtime.start(file, answers={"ask": "YES"})).wait()
        end = (await collect(run.events()))[-1]
        await (await run.redo("ask")).wait()
        reading = asyncio.create_task(story(run, after=end.seq))
        await run.respond("ask", "NO")
        assert await reading == [
            ("revised", ""),
            ("gate_opened", "ask"),
            ("gate_answered", "ask"),
            ("run_ended", "done"),
        ]
        assert [kind for kind, _ in await story(run)].count("run_ended") == 2


@on_a_loop
async def test_a_reader_that_stalls_holds_up_nothing_and_loses_only_the_oldest_live_events(
    project, monkeypatch
):
    monkeypatch.setattr(events, "_LIVE_BACKLOG", 10)
    async with hc.Runtime([talk]) as runtime:
        run = await (await runtime.start(talk)).wait()
        stalled = run.events()
        await anext(stalled)
        await (await run.respond("ask", "GO")).result()
        assert [event.type if event.seq else event.data for event in await collect(stalled)] == [
            "gate_opened",
            "gate_answered",
            "action_started",
            *range(40, 50),
            "action_finished",
            "run_ended",
        ]


@on_a_loop
async def test_a_stream_does_not_go_on_into_another_run_with_the_same_id(project):
    file = project.write("c.json", document({"ask": gate()}))
    async with hc.Runtime([file]) as runtime:
        run = await (await runtime.start(file, run_id="r")).wait()
        await anext(stream := run.events())
        await run.delete()
        await (await runtime.start(file, run_id="r", answers={"ask": "YES"})).wait()
        with refused("RUN_NOT_FOUND"):
            await collect(stream)
