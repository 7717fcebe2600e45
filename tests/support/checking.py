"""Small builders of chart documents, and short ways to check them."""

from pathlib import Path

from hyperchart._chart.source import Source
from hyperchart._compiler import check
from hyperchart._loading.yaml_reader import read_yaml

FINAL = {"kind": "final"}
FAILED = {"kind": "final", "outcome": "failed"}


def from_yaml(text):
    return read_yaml(text, "example.yaml").data


def diagnostics(document):
    return check(Source(document=document, directory=Path("/"))).diagnostics


def errors(document):
    return [each.code for each in diagnostics(document) if each.severity == "error"]


def warnings(document):
    return [each.code for each in diagnostics(document) if each.severity == "warning"]


def ref(call):
    return "${{ " + call + " }}"


def step(to="done", /, *, reads=None, action=None, **fields):
    """A script state. `to` is a target or a table of transitions, and `reads` a ref that it needs."""
    script = {"kind": "script", "command": "true", **(action or {})}
    if reads:
        script["env"] = {"VALUE": ref(f"json({reads})")}
    return {"action": script, "transitions": {"DONE": to} if isinstance(to, str) else to, **fields}


def body(states):
    return {"initial": next(iter(states)), "states": {**states, "done": states.get("done", FINAL)}}


def chart(states, **fields):
    return {"id": "test", **body(states), **fields}


def region(states, **fields):
    return {"kind": "compound", **body(states), **fields}


def compound(states, on_done="done", **fields):
    return region(states, on_done=on_done, **fields)


def parallel(regions, on_done="done", **fields):
    return {"kind": "parallel", "states": regions, "on_done": on_done, **fields}


def fan_out(states, on_done="done", **fields):
    return {"kind": "map", "over": ref("arg('items')"), **body(states), "on_done": on_done, **fields}


def subchart(inner, on_done="done", **fields):
    return {"kind": "subchart", "chart": inner, "on_done": on_done, **fields}


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
