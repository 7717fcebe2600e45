import asyncio
import datetime
import json

import pytest
from support.action_bench import appears, shell

from hyperchart import _limits
from hyperchart._actions import execute
from hyperchart._actions.functions import threads
from hyperchart._errors import HyperchartError
from hyperchart._machine.effects import ActionResult, File, Verdict

HEAD = """
from __future__ import annotations
import asyncio, dataclasses, datetime, enum, sys, threading, time
from pathlib import Path
from typing import Annotated, Any
from pydantic import BaseModel, ConfigDict, Field, field_validator
from hyperchart._usercode import Event, context, reject

class Colour(enum.StrEnum):
    RED = "red"

class Item(BaseModel):
    model_config = ConfigDict(strict=True)
    full_name: str = Field("", alias="fullName")
    score: float | None = None
    extra: Any = None
    day: datetime.date | None = None

    @field_validator("full_name")
    @classmethod
    def polite(cls, name):
        assert name != "rude", "be polite"
        return name

@dataclasses.dataclass
class Point:
    x: float
"""
BLANK = {"fullName": "", "score": None, "extra": None, "day": None}
both_kinds = pytest.mark.parametrize("define", ["def", "async def"])


@pytest.mark.parametrize(
    ("returned", "stored"),
    [
        ("(1, [2.5, None])", [1, [2.5, None]]),
        ("{1: 'x', None: Colour.RED, Colour.RED: True}", {"1": "x", "null": "red", "red": True}),
        ("{'p': Path('a/b'), 's': {3}}", {"p": "a/b", "s": [3]}),
        ("[2**70, 'a\\0\\ud800']", [2**70, "a\0\ud800"]),
        ("Item(extra=(2**70, '\\ud800'))", BLANK | {"extra": [2**70, "\ud800"]}),
        (
            "[Item(fullName='n', day=datetime.date(2020, 1, 2))]",
            [BLANK | {"fullName": "n", "day": "2020-01-02"}],
        ),
        ("Point(1.5)", {"x": 1.5}),
    ],
)
def test_a_result_is_converted_to_plain_json_before_first_use(bench, returned, stored):
    reply = {"type": ["array", "object"]}
    claim = bench.perform(bench.code(f"{HEAD}\ndef subject(): return {returned}", reply=reply))
    assert repr(claim.output) == repr(stored) == repr(json.loads(json.dumps(stored)))


@pytest.mark.parametrize(
    ("returned", "field"),
    [
        ("{'a': [0, float('nan')]}", "a.1"),
        ("{'a': Item(score=float('inf'))}", "a.score"),
        ("Item(extra={'b': [float('nan')]})", "extra.b.0"),
        ("[Point(float('nan'))]", "0.x"),
        ("{'a': object()}", "a: "),
        ("{1: 'x', '1': 'y'}", "two keys"),
        ("(loop := [], loop.append(loop))", "contains itself"),
        ("Event(3)", "must be text"),
    ],
)
def test_a_result_with_no_json_form_is_refused_with_its_field(bench, returned, field):
    failure = bench.perform(bench.code(f"{HEAD}\ndef subject(): return {returned}"))
    assert (failure.code, failure.sort) == ("INVALID_REPLY", "permanent") and field in failure.message


@both_kinds
def test_parameters_arrive_as_their_annotated_types(bench, define):
    source = f"""{HEAD}
{define} subject(
    first: float, /, item: Item, files: list[Path], bare, title: str, *, n: int = 7, **rest: tuple[int, ...]
):
    return repr((first, item.day, item.full_name, files, bare, title, n, rest))
"""
    pinned = bench.pin("a.json", b'{"title": "T"}')
    file, path = File("a.json", pinned.sha256), bench.workdir / "a.json"
    args = {
        "first": 1,
        "item": {"day": "2020-01-02", "fullName": "\ud800"},
        "files": [file],
        "bare": {"f": file},
        "title": File("a.json", pinned.sha256, ("title",)),
        "more": [1],
    }
    expected = repr((1.0, datetime.date(2020, 1, 2), "\ud800", [path], {"f": path}, "T", 7, {"more": (1,)}))
    assert bench.perform(bench.code(source), args=args, needs=(pinned,)) == ActionResult("DONE", expected)


def test_a_value_that_does_not_fit_names_its_parameter(bench):
    failure = bench.perform(
        bench.code(f"{HEAD}\ndef subject(item: Item): ..."), args={"item": {"score": "x"}}
    )
    assert failure.code == "INVALID_ARGUMENT" and "'item'" in failure.message and "score" in failure.message


@pytest.mark.parametrize("annotation", ["", ": Any", ": dict", ": dict[str, Any]"])
def test_user_code_shares_no_value_with_the_run(bench, annotation):
    source = f"{HEAD}\nk = []\ndef subject(value{annotation}): value['a'].append(1); k.append(0); return k"
    args, action = {"value": {"a": []}}, bench.code(source)
    first, second = bench.perform(action, args=args), bench.perform(action, args=args)
    assert (args, first.output, second.output) == ({"value": {"a": []}}, [0], [0, 0])


def test_an_event_chooses_the_route_and_a_plain_return_needs_there_to_be_one(bench):
    action = bench.code(f"{HEAD}\ndef subject(name): return Event(name, 'why') if name else 1")
    assert bench.perform(action, "AB", args={"name": "B"}) == ActionResult("B", "why")
    assert bench.perform(action, "AB", args={"name": ""}).code == "MISSING_EVENT"
    assert bench.perform(action, args={"name": "FAILED"}).message == "why"


@both_kinds
@pytest.mark.parametrize(
    "error", ["KeyError('k')", "SystemExit(3)", "asyncio.CancelledError()", "StopIteration()"]
)
def test_whatever_a_function_raises_is_its_failure(bench, define, error):
    failure = bench.perform(bench.code(f"{HEAD}\n{define} subject(): raise {error}"))
    assert (failure.code, failure.sort) == ("FUNCTION_FAILED", "error")
    assert error.partition("(")[0].removeprefix("asyncio.") in failure.message
    assert "steps.py" in failure.message and "_actions" not in failure.message


def test_a_failing_task_group_is_not_taken_for_a_cancellation(bench):
    source = f"""{HEAD}
async def fail(): raise ValueError("inner")
async def subject():
    async with asyncio.TaskGroup() as group:
        group.create_task(fail())
"""
    assert "ValueError: inner" in bench.perform(bench.code(source)).message


@both_kinds
def test_a_function_sees_its_context_and_its_cancellation(bench, define):
    pause = "time.sleep(0.005)" if define == "def" else "await asyncio.sleep(0.005)"
    source = f"""{HEAD}
{define} subject():
    here = context()
    (here.workdir / "ready").write_text(f"{{here.chart_dir}} {{here.idempotency_key}}")
    while not here.cancelled:
        try: {pause}
        except BaseException: pass
    (here.workdir / "noticed").touch()
"""

    async def scenario():
        task = bench.start(bench.work(bench.code(source)))
        await appears(bench.workdir / "ready")
        task.cancel()
        await appears(bench.workdir / "noticed")
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(scenario())
    assert bench.read("ready") == f"{bench.chart_dir} {bench.context.idempotency_key(2)}"


def test_blocking_functions_really_run_at_once(bench):
    work = bench.work(
        bench.code(f"{HEAD}\nall_here = threading.Barrier(200)\ndef subject(): return all_here.wait(60)")
    )

    async def scenario():
        return await asyncio.gather(*(bench.start(work) for _ in range(200)))

    assert sorted(claim.output for claim in asyncio.run(scenario())) == list(range(200))


def test_abandoned_functions_leave_room_for_others(bench, monkeypatch):
    monkeypatch.setattr(threads, "_pool", threads._Pool())
    monkeypatch.setattr(_limits, "FUNCTION_THREADS", 1)
    source = f"""{HEAD}
free = threading.Event()
def subject(name):
    (context().workdir / name).touch()
    free.wait(60) if name == "stuck" else free.set()
"""
    action = bench.code(source)

    async def scenario():
        stuck, dropped, last = (
            bench.start(bench.work(action, args={"name": n})) for n in ("stuck", "no", "last")
        )
        await appears(bench.workdir / "stuck")
        dropped.cancel()
        await asyncio.wait([dropped])
        stuck.cancel()
        return await asyncio.wait_for(last, 30)

    assert asyncio.run(scenario()) == ActionResult("DONE", None)
    assert not (bench.workdir / "no").exists()


def test_a_contract_runs_its_validators_and_what_it_makes_of_the_reply_is_stored(bench):
    reply = {"contract": {"id": "item", "version": "1", "module": "./steps.py", "name": "Item"}}
    action = bench.code(
        f"{HEAD}\ndef subject(name): return {{'fullName': name, 'day': '2020-01-02'}}", reply=reply
    )
    assert bench.perform(action, args={"name": "kind"}).output == BLANK | {
        "fullName": "kind",
        "day": "2020-01-02",
    }
    assert "be polite" in bench.perform(action, args={"name": "rude"}).message


@both_kinds
def test_a_guard_gets_the_event_with_its_output_typed(bench, define):
    source = f"""{HEAD}
{define} subject(event: Event[str, Item], limit: int):
    return len(event.output.full_name) <= limit or reject(f"{{event.type}} is too long")
"""
    guard = bench.code(source, kind="import")
    assert bench.validate(guard, {"fullName": "abc"}, args={"limit": 3}) == Verdict(True)
    assert bench.validate(guard, {"fullName": "abc"}, args={"limit": 2}) == Verdict(False, "DONE is too long")


def test_a_guard_may_answer_with_plain_data_but_not_with_nothing(bench):
    guard = bench.code("def subject(event): return event.output", kind="import")
    assert bench.validate(guard, False) == Verdict(False)
    assert bench.validate(guard, {"ok": False, "reason": "thin"}) == Verdict(False, "thin")
    assert bench.validate(guard).code == "GUARD_FAILED"


def test_a_guards_exception_is_reported_as_text(bench):
    source = "class Private(Exception): ...\ndef subject(event): raise Private('boom')"
    failure = bench.validate(bench.code(source, kind="import"))
    assert failure.code == "GUARD_FAILED"
    assert failure.message.startswith("Private: boom\nTraceback") and "line 2, in subject" in failure.message


def test_preflight_gives_sources_without_comments(bench):
    program = bench.program(bench.code("def subject(n=1):  # why\n    return n"))
    assert execute.preflight(program, bench.chart_dir) == {
        "steps.py:subject": "def subject(n=1):\n    return n"
    }


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def subjekt(event, n): ...", "did you mean 'subjekt'"),
        ("subject = 3", "not a function"),
        ("def subject(): ...", "first parameter"),
        ("def subject(event, m=1): ...", "no parameter 'n'"),
        ("def subject(event, n, m): ...", "needs the argument 'm'"),
        ("def subject(event, n: 'Unknown'): ...", "NameError"),
    ],
)
def test_preflight_lists_all_the_code_that_cannot_be_used(bench, source, words):
    reply = {"contract": {"id": "c", "version": "1", "module": "./absent.py", "name": "T"}}
    program = bench.program(
        shell("true", reply=reply), validate=bench.code(source, kind="import", args={"n": 1})
    )
    with pytest.raises(HyperchartError) as raised:
        execute.preflight(program, bench.chart_dir)
    assert words in raised.value.message and "absent.py" in raised.value.message
