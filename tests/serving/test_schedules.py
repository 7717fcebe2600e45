"""Cron triggers on a virtual clock, against a real store."""

import asyncio
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import islice

import pytest
from support.serving import GATE, chart

from hyperchart._errors import HyperchartError
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.replay import history_of
from hyperchart._service.apply import apply
from hyperchart._service.foreground import Foreground
from hyperchart._service.triggers import firing
from hyperchart._service.triggers.current import CurrentTriggers
from hyperchart._service.triggers.firing import Firer
from hyperchart._service.triggers.schedule import Schedule, zone_named
from hyperchart._service.triggers.ticker import Ticker


def ms(text):
    return int(datetime.fromisoformat(text).timestamp() * 1000)


@pytest.mark.parametrize(
    ("cron", "since", "expected"),
    [
        # In Paris 02:30 does not exist on 28 March 2027, and comes twice on 31 October.
        ("30 2 * * *", "2027-03-27T12:00Z", ["03-28T03:00:00+02:00", "03-29T02:30:00+02:00"]),
        ("15 30 2 * * *", "2027-03-27T12:00Z", ["03-28T03:00:15+02:00", "03-29T02:30:15+02:00"]),
        ("15 30 2 * * *", "2027-03-28T03:00:05+02:00", ["03-28T03:00:15+02:00"]),
        ("30 2 * * *", "2027-10-30T12:00Z", ["10-31T02:30:00+02:00", "11-01T02:30:00+01:00"]),
        ("15 30 2 * * *", "2027-10-30T12:00Z", ["10-31T02:30:15+02:00", "11-01T02:30:15+01:00"]),
        ("30 2 * * *", "2027-10-31T02:15+01:00", ["11-01T02:30:00+01:00"]),
        ("0 * * * *", "2027-10-31T01:30+02:00", ["10-31T02:00:00+02:00", "10-31T02:00:00+01:00"]),
        ("*/20 * * * * *", "2027-01-01T00:00:40+01:00", ["01-01T00:01:00+01:00", "01-01T00:01:20+01:00"]),
    ],
)
def test_a_change_of_the_clocks_neither_skips_nor_doubles_a_daily_tick(cron, since, expected):
    schedule = Schedule(cron, zone_named("Europe/Paris"))
    ticks = list(islice(schedule.after(ms(since)), len(expected)))
    assert [schedule.text(tick) for tick in ticks] == [f"2027-{each}" for each in expected]
    assert schedule.latest(ms(since), ticks[-1]) == ticks[-1]
    assert schedule.latest(ms(since), ticks[0] - 1) is None


def test_the_latest_tick_is_found_without_going_through_years_of_them():
    now = ms("2027-06-01T00:00:00.5Z")
    assert Schedule("* * * * * *", UTC).latest(0, now) == now - 500
    assert Schedule("0 0 29 2 *", UTC).latest(0, now) == ms("2024-02-29T00:00Z")


class Server:
    """The ticker of one process. Its runs stay leased, and so at work, until `finish`."""

    def __init__(self, engine, now):
        self.engine, self.now, self.leased, self.fault = engine, ms(now), [], None
        self.firer = Firer(engine, CurrentTriggers(engine.settings), self.submit, asyncio.to_thread)
        self.ticker = Ticker(self.firer, lambda: self.now)

    async def submit(self, request):
        if self.fault:
            raise HyperchartError(self.fault, "as the test wants")
        self.leased.append(apply(self.engine, request).run)

    async def look(self, now=None):
        """After a jump of the clock, if `now` is given."""
        self.now = ms(now) if now else self.now
        self.ticker.look()
        await self.ticker.tasks.wait()
        return self

    async def stay_up_until(self, end):
        while self.now < ms(end):
            self.now = min(self.now + 9000, ms(end))
            await self.look()

    async def finish(self):
        def drive(foreground):
            async def main():
                foreground.begin()
                return await foreground.finish()

            return foreground.run(main)

        while self.leased:
            await asyncio.to_thread(drive, Foreground(self.leased.pop(), {}))

    def started(self):
        store = self.engine.store
        return [history_of(store, record.id).args["at"] for record in reversed(store.records())]

    async def outcomes(self):
        await self.firer.flush()
        return [(each.id[11:19], each.outcome, each.code) for each in self.firer.log.last("t")]


@pytest.fixture
def start(project):
    project.write("charts/c.json", chart("c", GATE, args={"at": {"schema": {"type": "string"}}}))
    with ExitStack() as stack:
        yield lambda now: Server(stack.enter_context(Engine()), now).look()


def schedule(project, cron, more='overlap = "allow"'):
    args = "args = { at = \"${{ event('scheduled_at') }}\" }"
    project.write("hyperchart.toml", f'[triggers.t]\nchart = "c"\ncron = "{cron}"\n{args}\n{more}\n')


@pytest.mark.parametrize(
    ("begin", "end", "expected"),
    [
        ("2027-03-28T00:00Z", "2027-03-28T02:00Z", ["2027-03-28T03:00:00+02:00"]),
        ("2027-10-31T00:00Z", "2027-10-31T02:00Z", ["2027-10-31T02:30:00+02:00"]),
    ],
)
def test_a_server_that_is_up_while_the_clocks_change_starts_one_run(project, start, begin, end, expected):
    schedule(project, "30 2 * * *", 'overlap = "allow"\ntimezone = "Europe/Paris"')

    async def main():
        await (server := await start(begin)).stay_up_until(end)
        assert server.started() == expected

    asyncio.run(main())


def test_only_the_latest_missed_tick_runs_and_a_new_trigger_has_missed_none(project, either_store, start):
    schedule(project, "0 3 * * *")

    async def main():
        assert (await start("2027-01-01T12:00Z")).started() == []
        one, other = await asyncio.gather(start("2027-01-05T12:00Z"), start("2027-01-05T12:00Z"))
        assert one.started() == ["2027-01-05T03:00:00+00:00"]
        assert await one.outcomes() == await other.outcomes() == [("03:00:00", "started", None)]

        await one.finish(), await other.finish()
        one.engine.store.delete("t-20270105T030000Z")
        assert (await start("2027-01-05T13:00Z")).started() == []

        schedule(project, "0 4,14 * * *")
        assert (await start("2027-01-05T15:00Z")).started() == []
        project.write("hyperchart.toml", "\n")
        await start("2027-01-05T16:00Z")
        schedule(project, "0 4,14 * * *")
        assert (await start("2027-01-09T16:00Z")).started() == []

    asyncio.run(main())


def test_a_clock_that_jumps_forward_runs_the_latest_tick_and_one_that_jumps_back_repeats_none(project, start):
    schedule(project, "0 * * * *")

    async def main():
        server = await start("2027-01-01T00:30Z")
        await server.look("2027-01-01T09:30Z")
        await server.look("2027-01-01T07:59Z")
        await server.stay_up_until("2027-01-01T10:01Z")
        assert [at[11:16] for at in server.started()] == ["09:00", "10:00"]

        await server.look("2031-01-01T00:30Z")  # A wrong clock must not silence the years until then.
        await server.look("2027-01-01T09:59Z")
        await server.stay_up_until("2027-01-01T11:01Z")
        assert [at[:13] for at in server.started()[2:]] == ["2031-01-01T00", "2027-01-01T11"]

    asyncio.run(main())


def test_a_server_that_is_late_still_fires_each_tick_of_its_time(project, start):
    schedule(project, "*/2 * * * * *")

    async def main():
        server = await start("2027-01-01T00:00:00Z")
        await server.look("2027-01-01T00:00:07Z")
        assert [at[17:19] for at in server.started()] == ["02", "04", "06"]

    asyncio.run(main())


def test_a_tick_is_skipped_while_a_run_is_at_work_but_not_while_it_waits_for_a_person(project, start):
    schedule(project, "* * * * *", "")

    async def main():
        server = await start("2027-01-01T00:00:30Z")
        await server.stay_up_until("2027-01-01T00:02:30Z")
        await server.finish()
        await server.stay_up_until("2027-01-01T00:03:30Z")
        assert sorted(await server.outcomes()) == [
            ("00:01:00", "started", None),
            ("00:02:00", "skipped", None),
            ("00:03:00", "started", None),
        ]

    asyncio.run(main())


def test_a_run_that_a_crash_interrupted_holds_up_the_missed_tick_of_the_server_that_will_resume_it(
    project, either_store, start, monkeypatch
):
    schedule(project, "* * * * *", "")

    async def main():
        server = await start("2027-01-01T00:00:30Z")
        await server.stay_up_until("2027-01-01T00:01:30Z")
        server.leased.pop().lease.release()
        assert project.json("runs")["runs"][0]["status"] == "interrupted"
        again = await start("2027-01-01T00:05:30Z")
        assert ("00:05:00", "skipped", None) in await again.outcomes() and len(again.started()) == 1
        assert project.json("triggers", "t", "--dry-run")["outcome"] == "started"

        monkeypatch.setattr(firing, "this_host", lambda: "another")
        await again.stay_up_until("2027-01-01T00:06:30Z")
        assert len(again.started()) == (2 if again.engine.settings.store else 1)

    asyncio.run(main())


def test_a_name_that_another_project_has_on_the_store_is_told_of(project, start, monkeypatch, caplog):
    schedule(project, "0 3 * * *")
    other = project.write("../other/hyperchart.toml", project.read("hyperchart.toml")).parent

    async def main():
        await start("2027-01-01T12:00Z"), await start("2027-01-01T12:00Z")
        assert not caplog.text
        monkeypatch.chdir(other)
        await start("2027-01-01T12:00Z")
        assert "trigger t has also run on this store from another folder" in caplog.text

    asyncio.run(main())


def test_a_tick_waits_for_a_store_that_fails_but_a_refusal_is_final(project, start):
    schedule(project, "* * * * *")

    async def main():
        server = await start("2027-01-01T00:00:30Z")
        server.fault = "STORE_FAILED"
        await server.stay_up_until("2027-01-01T00:02:30Z")
        server.fault = None
        await server.look()
        server.fault = "INVALID_ARGUMENTS"
        await server.stay_up_until("2027-01-01T00:03:30Z")
        server.fault = None
        await server.look()
        assert sorted(await server.outcomes()) == [
            ("00:02:00", "started", None),
            ("00:03:00", "refused", "INVALID_ARGUMENTS"),
        ]

    asyncio.run(main())
