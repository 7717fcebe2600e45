"""Conditions, choices and settings from data in each format of `graph`."""

import html
import json
import re

import pytest

from hyperchart._cli import console
from hyperchart._cli.graphs import graph

FINAL = {"kind": "final"}


def when(condition, target):
    return {"if": f"${{{{ {condition} }}}}", "target": target}


@pytest.fixture
def draw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def drawn(form, **states):
        chart = {"id": "c", "args": {"n": {}}, "initial": next(iter(states)), "states": states}
        (tmp_path / "c.json").write_text(json.dumps(chart))
        written = []
        monkeypatch.setattr(console, "write", written.extend)
        graph.main(["c.json", "--format", form], standalone_mode=False)
        return "".join(written)

    return drawn


def labels(form, text):
    """The labels of the arrows, as a reader of that format gets them."""
    if form == "json":
        return [edge["label"] for edge in json.loads(text)["edges"]]
    if form == "mermaid":
        found = re.findall(r'^ +s\d+ -->\|"((?:[^"<>|#;`&]|#\d+;)*)"\| s\d+$', text, flags=re.M)
        return [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), each) for each in found]
    found = re.findall(r'^ +s\d+ -> s\d+ \[label="((?:[^"\\]|\\["\\])*)"\]$', text, flags=re.M)
    return [html.unescape(re.sub(r"\\(.)", r"\1", each)) for each in found]


@pytest.mark.parametrize(
    ("form", "choice"),
    [("mermaid", 's1{"size<br>choice"}'), ("dot", "shape=diamond"), ("json", '"choice"')],
)
def test_each_arrow_has_its_condition_and_a_choice_has_its_shape(draw, form, choice):
    test = {
        "action": {"kind": "script", "command": "make"},
        "transitions": {"GREEN": "size", "RED": [when("visit() < 3", "test"), "end"]},
        "on_error": [when("event().code == 'SCRIPT_FAILED'", "size"), "end"],
    }
    size = {"kind": "choice", "choices": [when("arg('n') > 9", "test"), when("arg('n') > 5", "end"), "end"]}
    text = draw(form, test=test, size=size, end=FINAL)
    assert choice in text
    assert labels(form, text) == [
        *("GREEN", "RED if visit() < 3", "RED else"),
        *("error if event().code == 'SCRIPT_FAILED'", "error else"),
        *("(1) if arg('n') > 9", "(2) if arg('n') > 5", "else"),
    ]


@pytest.mark.parametrize("form", ["mermaid", "dot", "json"])
def test_a_condition_stays_text_and_only_json_has_all_of_a_long_one(draw, form):
    odd = "arg('n') == " + repr('"]; <b>#35; &lt; | `a` %% --> \\N\n\x1b[31m\u2028')
    long = f"arg('n') == '{'x' * 2000}'"
    size = {"kind": "choice", "choices": [when(f"(\n{odd}\n)", "end"), when(long, "end"), "end"]}
    text = draw(form, size=size, end=FINAL)
    whole = f"(2) if {long}"
    assert labels(form, text) == [f"(1) if {odd}", whole if form == "json" else f"{whole[:117]}...", "else"]
    if form == "json":
        assert [edge["condition"] for edge in json.loads(text)["edges"]] == [odd, long, None]


def test_settings_and_arguments_from_data_are_shown_as_written(draw):
    n, done = "${{ arg('n') }}", {"transitions": {"DONE": "end"}}
    script = {"kind": "script", "command": "make", "args": [f"-j{n}", n]}
    each = {"kind": "map", "over": [1], "initial": "end", "states": {"end": FINAL}, "on_done": "end"}
    drawn = draw(
        "json",
        make={"action": script, "after": {"delay_ms": n, "target": "end"}, **done},
        pause={"action": {"kind": "wait", "delay_ms": n}, **done},
        sleep={"action": {"kind": "wait", "until": n}, **done},
        each=each | {"concurrency": n},
        end=FINAL,
    )
    details = [box["detail"] for box in json.loads(drawn)["states"]]
    assert details[:4] == [f"make -j{n} {n}", f"{n} ms", f"until {n}", f"{n} at a time"]
    assert f"after {n} ms" in labels("json", drawn)
