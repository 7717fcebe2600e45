import json
import subprocess
import sys
from pathlib import Path

import pytest

from hyperchart._chart.parse import parse
from hyperchart._chart.source import Position
from hyperchart._compiler import check
from hyperchart._errors import HyperchartError
from hyperchart._loading.charts import load
from hyperchart._loading.documents import read_data

EVERYTHING = Path(__file__).with_name("everything.yaml")
TINY = "id: tiny\ninitial: end\nstates:\n  end: {kind: final}\n"


def using(*files):
    states = "".join(f"  s{n}:\n    kind: subchart\n    chart: {file}\n" for n, file in enumerate(files))
    return f"id: outer\ninitial: s0\nstates:\n{states}"


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path.resolve() / "mon café"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def write(project):
    def write(name, text):
        (project / name).parent.mkdir(exist_ok=True, parents=True)
        (project / name).write_bytes(text.encode())
        return str(project / name)

    return write


@pytest.mark.parametrize("name", ["chart.yaml", "chart.JSON"])
@pytest.mark.parametrize(("start", "ending"), [("\ufeff", "\n"), ("", "\r\n"), ("", " \t\n")])
def test_a_chart_as_editors_save_it_gives_the_same_document_and_lines(project, write, name, start, ending):
    text = EVERYTHING.read_text() if name.endswith("yaml") else json.dumps(read_data(EVERYTHING), indent="\t")
    clean = load(write(name, text), project=project)
    saved = load(write(name, start + text.replace("\n", ending)), project=project)
    assert saved.document == clean.document == read_data(EVERYTHING)
    parts = list(parts_of(clean.document))
    assert list(map(saved.position, parts)) == list(map(clean.position, parts))
    assert len(set(map(clean.position, parts))) > 100


def parts_of(value, at=()):
    yield at
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts_of(item, (*at, key))


def test_a_part_is_placed_at_its_key_and_an_absent_one_at_the_part_around_it(project, write):
    file = write("c.json", '{"states": {\n"a":\n{"args": [\n"x",\n"y"]}}}')
    source = load("c.json", project=project)
    assert source.position(("states", "a", "args", 1)) == Position(file, 5)
    assert source.position(("states", "a", "kind")) == Position(file, 2)


def test_numbers_keep_their_spelling_where_the_chart_wants_text(project, write):
    text = """
id: c
initial: 01
output: 3.10
states:
  01:
    action: {kind: script, command: chmod, args: [0755, 3.10, 1e3], env: {DEBUG: True}}
"""
    chart, diagnostics = parse(load(write("c.yaml", text), project=project).document)
    action = chart.states[chart.initial].action
    assert (action.args, str(action.env["DEBUG"])) == (("0755", "3.10", "1e3"), "True")
    assert (chart.output, diagnostics) == (3.1, [])


def test_a_chart_is_found_by_its_name_in_the_project(project, write):
    file = write("charts/release.yml", TINY)
    source = load("release", project=project)
    assert (source.file, source.directory) == (Path(file), project / "charts")


@pytest.mark.parametrize(
    ("name", "code", "said"),
    [
        ("relaese", "CHART_NOT_FOUND", "did you mean 'release'?"),
        ("flows/deploy.yml", "CHART_NOT_FOUND", "did you mean 'flows/deploy.yaml'?"),
        ("zzz", "CHART_NOT_FOUND", "the charts there are release, twin"),
        ("notes.txt", "CHART_NOT_FOUND", "not a chart file"),
        ("flows", "CHART_NOT_FOUND", "no chart file"),
        ("a\0b/" + "x" * 5000, "CHART_NOT_FOUND", "no chart file"),
        ("twin", "AMBIGUOUS_CHART", "give the path"),
        ("release:other", "INVALID_CHART", "only a Python file"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_name_that_gives_no_chart_is_explained(project, write, name, code, said):
    for file in (
        "charts/release.yaml",
        "charts/twin.yaml",
        "charts/twin.json",
        "flows/deploy.yaml",
        "notes.txt",
    ):
        write(file, TINY)
    with pytest.raises(HyperchartError) as caught:
        load(name, project=project)
    assert caught.value.code == code
    assert said in caught.value.message


def test_subcharts_are_written_in_with_their_own_folders_and_lines(project, write):
    leaf = write(
        "shared/leaf.json", '{"id": "leaf", "initial": "end",\n"states": {"end": {"kind": "finel"}}}'
    )
    write("flows/parts/middle.yaml", using("../../shared/leaf.json"))
    source = load(write("flows/top.yaml", using("parts/middle.yaml", "parts/middle.yaml")), project=project)
    chart, diagnostics = parse(source.document)
    middle = chart.states["s0"].chart
    assert (middle.base, middle.states["s0"].chart.base) == ("parts", "../../shared")
    assert [(found.path, source.position(found.at)) for found in diagnostics] == [
        ("s0.s0.end", Position(leaf, 2)),
        ("s1.s0.end", Position(leaf, 2)),
    ]
    first, second = (state["chart"]["states"] for state in source.document["states"].values())
    assert first is not second


def test_a_python_chart_loads_alone_and_as_a_subchart(project, write):
    code = 'import hyperchart as hc\nother = hc.chart(id="py", initial="end", states={"end": hc.final()})\n'
    file = write("lib/inner.py", code)
    assert load("lib/inner.py:other", project=project).document["id"] == "py"
    source = load(write("top.yaml", using("lib/inner.py:other")), project=project)
    inner = parse(source.document)[0].states["s0"].chart
    assert (inner.id, inner.base) == ("py", "lib")
    assert source.position(inner.states["end"].at) == Position(file, 2)


@pytest.mark.parametrize(
    ("inner", "code", "line", "said"),
    [
        (using("top.yaml"), "SUBCHART_CYCLE", 6, "top.yaml -> inner.yaml -> top.yaml"),
        (using("tiny.yml"), "SUBCHART_NOT_FOUND", 6, "did you mean 'tiny.yaml'?"),
        (using("empty.yaml"), "INVALID_CHART_KIND", 6, "holds no chart"),
        ("id: a\nid: b\n", "DUPLICATE_KEY", 2, "'id'"),
    ],
)
def test_a_subchart_that_cannot_be_read_is_reported_in_the_file_at_fault(
    project, write, inner, code, line, said
):
    write("tiny.yaml", TINY)
    write("empty.yaml", "")
    file = write("inner.yaml", inner)
    report = check(load(write("top.yaml", using("inner.yaml", "inner.yaml")), project=project))
    [found] = (each for each in report.diagnostics if "ON_DONE" not in each.code)
    assert (found.code, found.file, found.line) == (code, file, line)
    assert said in str(found)


def test_the_rest_of_a_chart_is_checked_though_its_subcharts_cannot_be_read(project, write):
    write("bad.yaml", "id: [")
    write("bad.py", "1 / 0")
    text = using("bad.yaml", "bad.py", "absent.yaml").replace("initial: s0", "initial: s9")
    report = check(load(write("top.yaml", text), project=project))
    assert [(Path(found.file).name, found.code) for found in report.diagnostics] == [
        ("bad.py", "MODULE_LOAD_FAILED"),
        ("bad.yaml", "INVALID_YAML"),
        ("top.yaml", "UNKNOWN_INITIAL_STATE"),
        ("top.yaml", "SUBCHART_NOT_FOUND"),
    ]
    assert report.program is None


def test_a_json_chart_is_loaded_and_placed_without_the_yaml_library(write):
    file = write("c.json", json.dumps(read_data(EVERYTHING)))
    code = f"""
import pathlib, sys
from hyperchart._loading.charts import load
from hyperchart._chart.parse import parse
source = load({file!r}, project=pathlib.Path())
assert parse(source.document)[1] == [] and source.position(("states",)).line == 1
print(sorted({{"ruamel", "yaml", "pydantic", "difflib"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
