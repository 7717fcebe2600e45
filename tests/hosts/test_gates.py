"""Gates through the real MCP client, with and without forms."""

import time
from contextlib import closing

import pytest
from mcp.types import ElicitResult
from support.cli import eventually
from support.hosting import chart, gate, hosted, shell

from hyperchart._journal import open_store
from hyperchart._machine.gates import Gate
from hyperchart._mcp.forms import Form
from hyperchart._settings import load_settings

REPLY = {
    "type": "object",
    "properties": {
        "note": {"type": "string", "description": "Why"},
        "copies": {"type": "integer", "minimum": 1, "default": 1},
        "tags": {"type": "array", "items": {"type": "string"}},
        "event": {"$ref": "#/$defs/Size"},
    },
    "required": ["note"],
    "$defs": {"Size": {"enum": ["small", "large"]}},
}
ASKS = chart("${{ result('approve') }}", build=shell("true", "approve"), approve=gate(reply=REPLY))


def accept(**content):
    return ElicitResult(action="accept", content=content)


def test_a_host_without_forms_runs_a_chart_and_passes_the_answer_on(project):
    project.write("c.json", ASKS)
    with hosted(project) as host:
        run = host.call("run", file="c.json")["run_id"]
        (asked,) = host.call("wait", run=run)["gates"]
        assert (asked["prompt"], asked["events"], asked["reply_schema"]) == ("Ship?", ["SHIP", "DROP"], REPLY)
        assert host.call("gates")["gates"] == [{"run_id": run, "chart": "demo", **asked}]
        which = {"run": run, "seq_id": asked["seq_id"]}
        assert host.call("respond", **which)["gates"] == [asked]
        assert "INVALID_ANSWER" in host.refusal("respond", **which, event="--help")
        host.call("respond", **which, event="SHIP", output={"note": "naïve $(x)"})
        assert host.call("wait", run=run)["output"] == {"note": "naïve $(x)"}
        assert "GATE_CLOSED" in host.refusal("respond", **which)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_gate_stays_open_until_the_person_gives_a_valid_answer(project, mode):
    project.write("c.json", ASKS)
    forms = []
    answers = [
        ElicitResult(action="cancel"),
        ElicitResult(action="decline"),
        accept(event="SHIP", note="", tags="a, b"),
        accept(event="SHIP", note="", copies=0),
        accept(**{"event": "SHIP", "note": "Fine", "copies": 2, "tags": '["a"]', "output.event": "small"}),
    ]

    def person(form):
        forms.append(form)
        return answers[len(forms) - 1]

    with hosted(project, person, mode=mode) as host:
        host.call("run", file="c.json", run_id="r")
        cancelled = host.call("wait", run="r")
        assert (cancelled["form"], cancelled["status"]) == ("cancel", "waiting")
        assert host.call("wait", run="r", seconds=0)["gates"] == cancelled["gates"]
        assert len(forms) == 1, "a dismissed gate is not asked again unbidden"
        which = {"run": "r", "seq_id": cancelled["gates"][0]["seq_id"]}
        assert host.call("respond", **which)["form"] == "decline"
        assert "'tags' takes JSON" in host.refusal("respond", **which)
        assert "INVALID_ANSWER" in host.refusal("respond", **which)
        assert host.call("status", run="r")["gates"] == cancelled["gates"]
        assert host.call("respond", **which)["answered"]["event"] == "SHIP"
        assert host.call("wait", run="r")["output"] == {
            "note": "Fine",
            "copies": 2,
            "tags": ["a"],
            "event": "small",
        }
    fields = forms[0].requested_schema["properties"]
    assert forms[0].message.startswith("Ship?")
    assert forms[0].requested_schema["required"] == ["event", "note"]
    assert (fields["event"]["enum"], fields["output.event"]["enum"]) == (["SHIP", "DROP"], ["small", "large"])
    assert fields["copies"] == {"type": "integer", "title": "copies", "default": 1}


def test_waiting_asks_each_gate_in_turn(project):
    first = gate("First?", transitions={"SHIP": "second"})
    project.write("c.json", chart(first=first, second=gate("Second?\x1b[2J")))
    asked = []

    def person(form):
        asked.append(form.message.split()[0])
        return accept(event="SHIP")

    with hosted(project, person) as host:
        host.call("run", file="c.json", run_id="r")
        assert ["answered" in host.call("wait", run="r") for _ in range(3)] == [True, True, False]
        assert host.call("status", run="r")["status"] == "complete"
    assert asked == ["First?", "Second?\\x1b[2J"]


def test_an_answer_never_lands_on_a_gate_that_opened_while_the_form_was_up(project):
    project.write("c.json", chart(first=gate(transitions={"SHIP": "second"}), second=gate()))
    first = project.json("run", "c.json", "--run-id", "r", status=3)["gates"][0]["seq_id"]
    forms = []

    def person(form):
        forms.append(form)
        if len(forms) > 1:
            return ElicitResult(action="cancel")
        project.run("respond", "r", first, "SHIP", status=3)
        return accept(event="SHIP")

    with hosted(project, person) as host:
        assert [each["path"] for each in host.call("wait", run="r")["gates"]] == ["second"]


def test_waiting_says_when_a_deadline_has_passed_with_nobody_driving(project):
    project.write("c.json", chart(approve=gate(after={"delay_ms": 1500, "target": "done"})))
    project.run("run", "c.json", status=None)
    with hosted(project) as host:
        while (seen := host.call("wait", run="last"))["status"] == "waiting" and "`resume`" not in seen[
            "next"
        ]:
            assert "Nothing new" not in seen["next"]
        host.call("resume", run="last")
        assert host.call("wait", run="last")["status"] == "complete"


def test_waiting_asks_no_gate_whose_deadline_has_passed_though_its_driver_has_yet_to_close_it(project):
    project.write("c.json", chart(approve=gate(after={"delay_ms": 2000, "target": "done"})))
    (late,) = project.json("run", "c.json", "--run-id", "r", status=3)["gates"]
    forms = []

    def person(form):
        forms.append(form)
        return ElicitResult(action="cancel")

    store = open_store(load_settings(project.root, {"home": str(project.home)}))
    with closing(store), hosted(project, person) as host:
        lease = store.acquire("r")  # As a driver does before it has read the run.
        eventually(lambda: time.time() * 1000 > late["expires_at"] or None)
        seen = host.call("wait", run="r", seconds=0)
        lease.release()
    assert forms == [] and "Nothing new" in seen["next"]


@pytest.mark.parametrize(
    ("schema", "kind", "typed", "output"),
    [
        ({"type": "string"}, "string", "007", "007"),
        ({"anyOf": [{"type": "number"}, {"type": "null"}]}, "number", 0, 0),
        ({"type": ["boolean", "null"]}, "boolean", False, False),
        ({"enum": [1, 2]}, "string", "2", 2),
        ({"type": "object"}, "string", '{"a": 1}', {"a": 1}),
        ({"$ref": "#"}, "string", "[]", []),
        (True, "string", "null", None),
    ],
)
def test_an_output_without_properties_is_one_field(schema, kind, typed, output):
    form = Form(Gate(seq_id=2, path="p", prompt="?", events=("GO",), reply_schema=schema))
    assert form.model().model_json_schema()["properties"]["output"]["type"] == kind
    assert form.read({"event": "GO", "output": typed}) == ("GO", output)


@pytest.mark.slow
def test_an_output_is_taken_as_it_was_sent_and_only_output_json_is_decoded(project):
    project.write("c.json", chart("${{ result('approve') }}", approve=gate()))
    cases = [
        ({"output": "[1]"}, "[1]"),
        ({"output": [1]}, [1]),
        ({"output_json": '{"a": null}'}, {"a": None}),
    ]
    with hosted(project) as host:
        for number, (sent, meant) in enumerate(cases):
            project.run("run", "c.json", "--run-id", f"r{number}", status=3)
            answer = {"run": "last", "seq_id": "approve", "event": "SHIP"}
            assert "INVALID_ANSWER" in host.refusal("respond", **answer, output_json="{")
            assert "not both" in host.refusal("respond", **answer, output=1, output_json="1")
            host.call("respond", **answer, **sent)
            assert host.call("wait", run="last")["output"] == meant
