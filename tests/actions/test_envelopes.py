"""Which part of a script's output is its envelope."""

import asyncio
import json

import pytest
from msgspec import UNSET
from support.action_bench import shell

from hyperchart._actions.faults import ActionFault
from hyperchart._actions.process import envelopes, json_spans, scripts
from hyperchart._machine.effects import ActionResult, Verdict

FAILED = {"type": "FAILED", "output": 'no "backup" }{ \\'}
LINE = json.dumps(FAILED)


def coloured(value):
    keys = ",\n".join(f'  \x1b[34;1m"{key}"\x1b[0m: \x1b[32m{json.dumps(value[key])}\x1b[0m' for key in value)
    return f"\x1b[1;39m{{\n{keys}\n\x1b[1;39m}}\x1b[0m\n"


FORMS = {
    "pretty": lambda value: "starting\n" + json.dumps(value, indent=2) + "\n",
    "pretty, with CRLF": lambda value: json.dumps(value, indent="\t").replace("\n", "\r\n") + "\r\n",
    "output first": lambda value: json.dumps(dict(reversed(value.items())), indent=0) + "\n",
    "after a progress bar": lambda value: "[==>  ] 99%\r" + json.dumps(value) + "\n",
    "after dots": lambda value: "...." + json.dumps(value, indent=1) + "\n",
    "after an open quote": lambda value: '{"half a li' + json.dumps(value) + "\n",
    "after open brackets": lambda value: '[\n{"a": [' + json.dumps(value) + "\n",
    "after another object": lambda value: '{"n": 1}' + json.dumps(value) + "\n",
    "in one colour": lambda value: f"\x1b[31m{json.dumps(value)}\n\x1b(B\x1b[m",
    "in several colours": coloured,
}


def printing(bench, text, **fields):
    (bench.workdir / "said").write_text(text)
    return shell("cat said", **fields)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_envelope_is_read_however_it_is_printed(bench, form):
    output = {"inner": {"type": "FAILED"}, "list": [{"type": "A"}], "text": '"}\\'}
    assert bench.perform(printing(bench, form({"type": "B", "output": output})), "AB") == ActionResult(
        "B", output
    )


@pytest.mark.parametrize("after", ["", "cleaning up :-}\n", '{"level": "info", "type": "log"}\n'])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_failure_stands_whatever_is_logged_after_it(bench, form, after):
    failure = bench.perform(printing(bench, form(FAILED) + after))
    assert (failure.code, failure.message) == ("ACTION_FAILED", FAILED["output"])


@pytest.mark.parametrize(
    "text",
    [
        '{"type": "FAILED", "output": "cannot open "x""}\n',
        '{"type": "FAILED", "output": "cannot\nopen"}\nbye\n',
        '{"type": "FAILED", "output": "cannot",}\n',
        "{'type': 'FAILED', 'output': 'cannot'}\n",
        '{"type": "FAILED", "error": "cannot", "status": 3}bye\n',
    ],
)
def test_a_failure_that_is_badly_written_is_still_one(bench, text):
    failure = bench.perform(printing(bench, text))
    assert failure.code == "ACTION_FAILED" and "cannot" in failure.message


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "pkg", "type": "module"}\n',
        json.dumps({"type": "object", "properties": {"a": {"type": "string"}}}, indent=2),
        json.dumps([FAILED], indent=0),
        json.dumps({"jobs": [1, FAILED]}, indent=2) + "\nlisted\n",
        json.dumps({"log": LINE}),
        f"on error it prints {LINE} and stops\n",
        'received {"type": "FAILED", "job": 3}\nhandled\n',
        f'{LINE}\n{{"type": "DONE"}}\n',
        f'{LINE}\n{{"type": "DONE"}}\nbye\n',
    ],
)
def test_data_and_a_failure_that_was_taken_back_are_ordinary_output(bench, text):
    assert bench.perform(printing(bench, text)) == ActionResult("DONE", UNSET)


@pytest.mark.parametrize(
    ("text", "event"),
    [('{"type": "B", "output": 1, "ms": 3}', "B"), ('{"type": "TYPO", "output": 1}', "TYPO")],
)
def test_a_known_event_or_the_bare_form_makes_an_envelope(bench, text, event):
    assert bench.perform(printing(bench, text), "AB") == ActionResult(event, 1)


def test_colour_codes_inside_the_output_are_kept(bench):
    script = printing(bench, '\x1b[1m{"type": "DONE", "output": "\x1b[31mred"}\x1b[0m')
    assert bench.perform(script).output == "\x1b[31mred"


@pytest.mark.parametrize("text", [LINE, coloured(FAILED) + "bye\n"])
def test_a_guard_that_reports_a_failure_rejects(bench, text):
    assert bench.validate(printing(bench, text)) == Verdict(False, FAILED["output"])


def test_a_guards_reply_may_be_pretty_printed(bench):
    text = json.dumps({"type": "ANY", "output": 1, "ms": 3}, indent=2)
    assert bench.validate(printing(bench, text, reply={"type": "integer"})).ok


@pytest.mark.parametrize("noise", ['{"a":', "[\n", "}", '{"', '["[",', '{"type":"log","n":1}\n'])
def test_a_flood_of_brackets_is_read_in_linear_time(bench, noise):
    # In quadratic time, this would take hours.
    flood = noise * 50_000
    assert bench.perform(printing(bench, f"{flood}\n{LINE}\n{flood}")).code == "ACTION_FAILED"


@pytest.mark.parametrize("step", range(1, 6))
def test_an_envelope_is_found_across_the_steps_of_the_search(bench, monkeypatch, step):
    monkeypatch.setattr(json_spans, "_STEP", step)
    monkeypatch.setattr(envelopes, "_BLOCK", step)
    assert (
        bench.perform(printing(bench, '..\n{  "output": 1, "type": "FAILED"}\nbye')).code == "ACTION_FAILED"
    )


def test_an_object_past_the_limit_is_refused_only_if_it_is_an_envelope(bench, monkeypatch):
    monkeypatch.setattr(envelopes, "_LARGEST", 100)
    bulk = list(range(100))
    data = json.dumps({"type": "FeatureCollection", "features": bulk})
    assert bench.perform(printing(bench, data)) == ActionResult("DONE")
    envelope = "..." + json.dumps({"output": bulk, "type": "FAILED"}, indent=2)
    assert bench.perform(printing(bench, envelope)).code == "REPLY_TOO_LARGE"


def test_an_envelope_is_read_as_it_was_printed_when_the_stored_output_is_masked(bench, monkeypatch):
    monkeypatch.setenv("API_TOKEN", secret := "sk-4fT9xQ2mZ7vB1nL8kR3w")
    text = f"using {secret}\n" + json.dumps({"type": "B", "output": secret}, indent=2)
    for _ in range(2):  # The second time, the file starts with the output of the first.
        assert bench.perform(printing(bench, text), "AB") == ActionResult("B", secret)
    assert secret not in (bench.files.folder(2) / "stdout").read_text()


def test_a_setup_that_reports_a_failure_fails(bench):
    work = bench.work(printing(bench, f"{LINE}\nbye\n"), ["DONE"])
    with pytest.raises(ActionFault, match="setup failed: no"):
        asyncio.run(scripts.run_setup(work.node.state.action, work, bench.context))
