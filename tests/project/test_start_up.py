"""What starting costs: the public names are imported on first use, and commands import what they need."""

import ast
import gc
import itertools
import os
import resource
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from jsonschema_rs import Draft202012Validator
from support.cli import Project
from support.hosting import chart, gate

import hyperchart as hc
from hyperchart import _collector
from hyperchart._chart.schemas import PYTHON_TYPE, schema_fault
from hyperchart._frame_stack import with_room

PEER = Path(__file__).parents[2] / "benchmarks" / "peer.py"
UNNEEDED = {
    "difflib",
    "jsonschema_rs",
    "psutil",
    "hyperchart._actions.agents.transcript",
    "hyperchart._actions.files.preparation",
    "hyperchart._actions.process.groups",
    "hyperchart._authoring.builders.records",
    "hyperchart._authoring.emit.expressions",
    "hyperchart._chart.interpreters",
    "hyperchart._machine.calculation",
    "hyperchart._machine.revision.replay",
    "hyperchart._service.events",
}


def test_each_public_name_is_the_one_that_type_checkers_see():
    _, *imports = ast.parse(Path(hc.__file__).with_suffix(".pyi").read_bytes()).body
    declared = {
        each.asname: getattr(import_module(line.module), each.name) for line in imports for each in line.names
    }
    assert [name for name in hc.__all__ if getattr(hc, name) is not declared[name]] == []
    assert declared.keys() == set(hc.__all__) <= set(dir(hc))


def test_a_command_imports_no_builders_for_a_json_chart_and_no_event_loop_to_read_a_run(tmp_path):
    project = Project(tmp_path, PYTHONPROFILEIMPORTTIME="1")
    project.write("c.json", chart(approve=gate()))
    assert "_authoring" not in project.run("run", "c.json", status=3).stderr
    imported = project.run("status", "last").stderr
    assert "_service.client" in imported and "asyncio" not in imported


def test_a_run_of_typed_functions_imports_nothing_for_scripts_files_expressions_or_mistakes(tmp_path):
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    for workload in "park", "resume":
        command = [sys.executable, PEER, workload, "1", tmp_path]
        lines = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
        imported = {line.rpartition(" ")[2] for line in lines.splitlines()}
        assert "hyperchart._runtime.driver.loop" in imported and not imported & UNNEEDED


def test_a_schema_has_a_fault_just_where_the_validator_finds_one():
    keywords = "type title description default items additionalProperties anyOf properties required enum $ref"
    leaves = [None, True, 1, 1.5, 10**30, "", "string", "text", "é", "\ud800", {}, {"type": "text"}]
    values = [[], *leaves, *([each] for each in leaves), ["a", "a"], {"\ud800": {}}]
    values += ({"a": each} for each in leaves)
    for keyword, value in itertools.product([*keywords.split(), PYTHON_TYPE], values):
        for schema in {keyword: value}, {"properties": {"a": {"items": {keyword: value}}}}:
            try:
                Draft202012Validator(schema, offline=True)
            except ValueError:
                assert schema_fault(schema), schema
            else:
                assert schema_fault(schema) is None, schema


@pytest.mark.parametrize("is_enabled", [True, False])
def test_an_import_leaves_garbage_collection_as_it_was_even_if_it_fails(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        with pytest.raises(ImportError), _collector.paused():
            assert not gc.isenabled()
            raise ImportError
        assert gc.isenabled() is is_enabled
    finally:
        gc.enable()


@pytest.mark.parametrize(("freeze", "printed"), [("gc.freeze()", "False None\n"), ("", "True None\n")])
def test_an_import_leaves_frozen_objects_frozen_and_garbage_collectable(freeze, printed):
    code = f"""if True:
        import gc, weakref
        import hyperchart as hc

        class Thing: ...
        kept = Thing()
        {freeze}
        cycle = Thing()
        cycle.itself, garbage = cycle, weakref.ref(cycle)
        del cycle
        hc.run
        gc.collect()
        print(any(each is kept for each in gc.get_objects()), garbage())
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == printed


def test_a_command_that_exits_finalises_the_objects_of_the_charts_code(tmp_path):
    project = Project(tmp_path)
    code = """
        import os
        import hyperchart as hc

        class Cycle:
            def __init__(self, name):
                self.itself, self.write = self, os.write
                self.descriptor = os.open(name, os.O_CREAT | os.O_WRONLY)

            def __del__(self):
                self.write(self.descriptor, b"finalised")

        @hc.function
        def step() -> None:
            global kept
            kept = Cycle("kept")
            Cycle("dropped")

        states = {"step": hc.state(step(), transitions={"DONE": "done"}), "done": hc.final()}
        chart = hc.chart(id="c", initial="step", states=states)
    """
    project.write("c.py", code)
    project.run("run", "c.py")
    assert project.read("kept") == project.read("dropped") == "finalised"


def test_with_room_no_depth_of_calls_maps_memory_again_and_again():
    def descend(depth):
        for _ in range(2000):
            leaf()
        if depth:
            descend(depth - 1)

    def leaf():
        pass

    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    with_room(descend, depth=400)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 1000
