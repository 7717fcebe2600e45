"""`kill -9` at each moment when a command touches the store or a file."""

import shutil
import signal
import subprocess
import sys

import pytest
from support.cli import TIMEOUT_S
from support.revisions import LOST, body, calls, script, start, write

import hyperchart as hc
from hyperchart._machine import facts

DOOMED = """
import itertools, os, sqlite3, sys
from hyperchart._cli.app import main

moments, last = itertools.count(1), int(sys.argv.pop(1))
WRITES = (os.fsync, os.replace, os.rename, os.link, os.unlink, os.mkdir)

def watch(frame, event, callee):
    if event == "c_call" and (callee in WRITES or isinstance(callee.__self__, sqlite3.Connection)):
        if (moment := next(moments)) == last:
            os.kill(os.getpid(), 9)
        os.write(2, b"moment %d\\n" % moment)

sys.setprofile(watch)
main()
"""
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


def killed_at(moment, command):
    arguments = [sys.executable, "-P", "-c", DOOMED, str(moment), *command.split()]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=TIMEOUT_S)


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
    whole = killed_at(0, command)
    assert whole.returncode == 0, whole.stderr
    total, kills = whole.stderr.count("moment "), 0
    for moment in range(total - 2, 0, -max(1, total // (most + 1)))[:most]:
        shutil.rmtree(project.root)
        shutil.copytree(pristine, project.root)
        monkeypatch.chdir(project.root)
        kills += killed_at(moment, command).returncode == -signal.SIGKILL
        after = project.journal(object)
        assert after[: len(before)] == before
        assert after == before or len(project.journal(facts.Revised)) == 1, moment
        assert "mine" in [file.read_text() for file in project.root.rglob("doc.txt")], moment

        repeated = project.json(*command.split(), status=None)
        assert (repeated.get("error") or {}).get("code") in (None, *FINISHED), (moment, repeated)
        for copy in (project.root / ".hyperchart/saved").rglob("doc.txt"):
            assert str(copy) in [fact.saved_as for fact in project.journal(facts.FileSaved)], moment
        for run in hc.runs():
            assert run.resume().status == "complete", moment
        assert set(calls(project)) == set(COMMANDS[command]), moment
        if "--workdir" in command:
            assert project.read("other/doc.txt") == "sum\n" and len(hc.runs()) == 2, moment
    assert kills
