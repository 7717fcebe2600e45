"""What a chart's code leaves open is finished when the command ends, as at the end of any Python program."""

import pytest
from support.cli import Project

LEFT_OPEN = {
    "a buffered file": "global file; file = open('out', 'w'); file.write('kept')",
    "a finalizer in a cycle": "holder = Holder(); holder.own = holder; Holder.one = holder",
}
STEPS = """
class Holder:
    def __del__(self, open=open):
        with open("out", "wb") as file:
            file.write(b"kept")

def work():
    {}
"""


@pytest.mark.parametrize("left", LEFT_OPEN)
def test_what_a_function_left_open_is_written(tmp_path, left):
    project = Project(tmp_path)
    project.write("steps.py", STEPS.format(LEFT_OPEN[left]))
    action = {"kind": "function", "module": "./steps.py", "name": "work"}
    states = {"work": {"action": action, "transitions": {"DONE": "end"}}, "end": {"kind": "final"}}
    project.write("c.json", {"id": "c", "initial": "work", "states": states})
    project.run("run", "c.json")
    assert project.read("out") == "kept"
