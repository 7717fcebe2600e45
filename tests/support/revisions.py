"""Small charts of shell scripts, each of which writes its name to the file `calls`."""

import pytest

import hyperchart as hc

FINAL = {"kind": "final"}
LOST = {"kind": "final", "outcome": "failed"}


def script(name, to="done", code="true", *, env=None, artifacts=None, **fields):
    action = {"kind": "script", "command": "sh", "args": ["-c", f'echo "{name}" >> calls; {code}']}
    action |= {"env": env or {}, "artifacts": artifacts or {}}
    return {"action": action, "transitions": {"DONE": to}, **fields}


def gate(to="done", prompt="Go on?", **routes):
    return {"action": {"kind": "user", "prompt": prompt}, "transitions": {"GO": to, **routes}}


def body(**states):
    return {"initial": next(iter(states)), "states": {**states, "done": FINAL}}


def region(**states):
    return {"kind": "compound", **body(**states)}


def write(project, **states):
    project.write("chart.json", {"id": "c", **body(**states)})


def start(project, **states):
    write(project, **states)
    run = project.go()
    calls(project)
    return run


def calls(project):
    """Those made since the last look."""
    log = project.root / "calls"
    made = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return made


def refused(operation, *args, **how):
    with pytest.raises(hc.HyperchartError) as raised:
        operation(*args, **how)
    return raised.value
