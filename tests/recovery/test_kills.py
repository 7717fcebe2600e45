"""`kill -9` at each moment when a command touches the store or a file."""

import shutil
import signal
from functools import partial

import pytest
from support.cli import TIMEOUT_S
from support.forked import Command
from support.moments import die_at
from support.revisions import LOST, body, calls, script, start, write

import hyperchart as hc
from hyperchart._machine import facts

DOC = {"doc": "doc.txt"}
COMMANDS = {
    "retry r": ["y", "sum"],
    "redo r m#x": ["x", "sum"],
    "redo r --stale": ["sum2"],
    "resume r --keep-stale": [],
    "rewind r --before sum": ["sum"],
    "fork r --run-id f --workdir other": [],
    "import r.zip --run-id f --workdir other": [],
    "export r again.zip": [],
}
"""With what each has run by the time that the run is complete again."""
FINISHED = ("NOTHING_TO_RETRY", "RUN_EXISTS", "REWOUND", "FORKED")
"""What a repeated command may say: that it is done, or that the first had got to its end."""


def states(last="sum"):
    work = script("$K", code="test $K = x || test -e ok", env={"K": "${{ key() }}"}, on_error="lost")
    return {
        "first": script("first", "m", "echo first > doc.txt", artifacts=DOC),
        "m": {"kind": "map", "over": {"x": 0, "y": 0}, "on_done": "sum", **body(work=work, lost=LOST)},
        "sum": script(last, code="echo sum > doc.txt", artifacts=DOC),
    }


def ended(project, command, prelude=None):
    started = Command(project, project.root.parent / "command.out", *command.split(), prelude=prelude)
    started.process.join(TIMEOUT_S)
    if started.process.is_alive():
        started.process.kill()
        pytest.fail(f"{command} did not end: {started.complaints()}")
    return started


@pytest.mark.parametrize("most", [4, pytest.param(1000, marks=pytest.mark.slow)], ids=["quick", "long"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_killed_command_leaves_the_run_as_before_or_as_after_and_can_be_repeated(
    project, tmp_path, monkeypatch, command, most
):
    start(project, **states()).export("r.zip")
    project.write("ok", "")
    project.write("doc.txt", "mine")
    if "stale" in command:
        write(project, **states("sum2"))
    before, pristine = project.journal(object), tmp_path / "pristine"
    shutil.copytree(project.root, pristine)
    whole = ended(project, command, partial(die_at, 0))
    assert whole.process.exitcode == 0, whole.complaints()
    total, kills = whole.complaints().count("moment "), 0
    for moment in range(total - 2, 0, -max(1, total // (most + 1)))[:most]:
        shutil.rmtree(project.root)
        shutil.copytree(pristine, project.root)
        monkeypatch.chdir(project.root)
        kills += ended(project, command, partial(die_at, moment)).process.exitcode == -signal.SIGKILL
        after = project.journal(object)
        assert after[: len(before)] == before
        assert after == before or len(project.journal(facts.Revised)) == 1, moment
        assert "mine" in [file.read_text() for file in project.root.rglob("doc.txt")], moment

        repeated = ended(project, command).printed()
        assert (repeated.get("error") or {}).get("code") in (None, *FINISHED), (moment, repeated)
        for copy in (project.root / ".hyperchart/saved").rglob("doc.txt"):
            assert str(copy) in [fact.saved_as for fact in project.journal(facts.FileSaved)], moment
        for run in hc.runs():
            assert run.resume().status == "complete", moment
        assert set(calls(project)) == set(COMMANDS[command]), moment
        if "--workdir" in command:
            assert project.read("other/doc.txt") == "sum\n" and len(hc.runs()) == 2, moment
    assert kills
