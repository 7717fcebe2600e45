"""Each file here is loaded in a process that is killed if it takes too much memory or processor time."""

import json
import subprocess
import sys

import pytest

from hyperchart import _limits

CAPPED = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
if sys.platform == "linux":  # macOS does not enforce it.
    resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
from hyperchart._loading.charts import load
from hyperchart._chart.source import ChartError
from hyperchart._compiler import check
try:
    diagnostics = check(load(sys.argv[1], project=pathlib.Path())).diagnostics
except ChartError as error:
    diagnostics = error.diagnostics
print(*{each.code for each in diagnostics if each.severity == "error"} or ["fine"])
"""


def chart(states=None, **fields):
    return json.dumps({"id": "c", "initial": "s0", "states": states or {"s0": {"kind": "final"}}, **fields})


def finals(count, **fields):
    return {f"s{n}": {"kind": "final", **fields} for n in range(count)}


def anchors(count, first, each):
    return f"- &a0 {first}\n" + "".join(f"- &a{n + 1} {each.replace('@', f'*a{n}')}\n" for n in range(count))


def outcome(file):
    done = subprocess.run([sys.executable, "-c", CAPPED, file], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


FILES = {
    "bytes.yaml": (lambda: "#" * (_limits.DOCUMENT_BYTES + 1), "DOCUMENT_TOO_LARGE"),
    "doubling-aliases.yaml": (lambda: anchors(60, "[x]", "[@, @]"), "DOCUMENT_TOO_LARGE"),
    "deepening-aliases.yaml": (lambda: anchors(1_500, "[x]", "[@]"), "DOCUMENT_TOO_LARGE"),
    "aliased-text.yaml": (lambda: anchors(15, "x" * 100_000, "[@, @]"), "DOCUMENT_TOO_LARGE"),
    "merges.yaml": (
        lambda: f"- &a {json.dumps(finals(1_000))}\n" + "- <<: *a\n" * 50_000,
        "DOCUMENT_TOO_LARGE",
    ),
    "deep.yaml": (lambda: "[" * 1_000_000, "DOCUMENT_TOO_LARGE"),
    "deep.json": (lambda: "[" * 1_000_000, "DOCUMENT_TOO_LARGE"),
    "values.json": (lambda: "[" + "[]," * 10_000_000 + "[]]", "DOCUMENT_TOO_LARGE"),
    "values.yaml": (lambda: '- "\\ud83d\\ude00"\n' + "- 1\n" * _limits.DOCUMENT_VALUES, "DOCUMENT_TOO_LARGE"),
    "states.yaml": (lambda: chart(finals(_limits.STATES + 1)), "CHART_TOO_LARGE"),
    "states.json": (lambda: chart(finals(_limits.STATES + 1)), "CHART_TOO_LARGE"),
    "mistakes.json": (lambda: chart(finals(_limits.STATES, outcom=1)), "TOO_MANY_MISTAKES"),
    "mistakes-in-routes.json": (
        lambda: chart(
            {
                f"s{n}": {"action": {"kind": "wait", "delay_ms": 1}, "transitions": {"DONE": "gone"}}
                for n in range(2 * _limits.MISTAKES)
            }
        ),
        "TOO_MANY_MISTAKES",
    ),
    "unclosed-refs.json": (lambda: chart(output="${{ '" + "${{ \\\\" * 500_000), "INVALID_REF"),
    "many-refs.json": (lambda: chart(output="${{ arg('a') }} ${{ 'b' }}" * 30_000), "fine"),
    "commas-in-text.json": (lambda: chart(output="," * 3_000_000), "fine"),
    "most-states.json": (lambda: chart(finals(_limits.STATES)), "fine"),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_a_huge_file_is_read_or_refused_within_the_caps(tmp_path, name):
    text, expected = FILES[name]
    (tmp_path / name).write_text(text())
    assert expected in outcome(tmp_path / name)
    (tmp_path / name).unlink()


@pytest.mark.parametrize(
    ("files", "uses", "expected"), [(25, 2, "DOCUMENT_TOO_LARGE"), (500, 1, "CHART_TOO_LARGE")]
)
def test_subcharts_that_multiply_or_go_on_and_on_are_refused_within_the_caps(tmp_path, files, uses, expected):
    for n in range(files):
        states = {f"s{use}": {"kind": "subchart", "chart": f"{n + 1}.json"} for use in range(uses)}
        (tmp_path / f"{n}.json").write_text(chart(states))
    (tmp_path / f"{files}.json").write_text(chart())
    assert expected in outcome(tmp_path / "0.json")
