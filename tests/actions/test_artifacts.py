import asyncio
import os

import pytest
from support.action_bench import shell

from hyperchart._machine.effects import ActionResult, Verdict

SHAPED = {"out": {"path": "deep/er/out.json", "shape": {"type": "object", "required": ["n"]}}}


def test_an_artifact_gets_its_folder_and_is_pinned_as_it_was(bench):
    script = r"""printf '\357\273\277{"n": 1}\r\n' > deep/er/out.json; chmod +x deep/er/out.json"""
    pinned = bench.perform(shell(script, artifacts=SHAPED)).artifacts["out"]
    (bench.workdir / pinned.path).write_text("later")
    assert bench.files.blob(pinned.sha256).read_bytes() == b'\xef\xbb\xbf{"n": 1}\r\n'
    assert (pinned.size, pinned.executable) == (13, True)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("true", "was not written"),
        ("mkdir $F", "not a regular file"),
        ("mkfifo $F", "not a regular file"),
        ("ln -s out.json $F", "cannot read"),
        ("echo '{\"n\": 1}' > ../outside; ln -s ../../../outside $F", "not inside the working directory"),
        ("echo nonsense > $F", "is not JSON"),
        ("echo '{\"n\": NaN}' > $F", "is not JSON"),
        ("echo '{}' > $F", "does not fit its shape"),
    ],
)
def test_a_bad_artifact_fails_the_action_for_good(bench, script, words):
    failure = bench.perform(shell(script, artifacts=SHAPED), env={"F": "deep/er/out.json"})
    assert failure.sort == "permanent" and words in failure.message


@pytest.mark.parametrize("path", ["../out", "{root}/out", "link/out", "a/../../out", ".", "a\0b"])
def test_a_path_that_leaves_the_working_directory_is_refused_before_the_script_starts(bench, tmp_path, path):
    (bench.workdir / "link").symlink_to(tmp_path)
    failure = bench.perform(shell("touch ran", artifacts={"out": path.format(root=tmp_path)}))
    assert failure.code == "INVALID_ARTIFACT_PATH"
    assert os.listdir(bench.workdir) == ["link"]


def test_a_missing_file_is_restored_for_its_reader(bench):
    tool = bench.pin("bin/tool", b'#!/bin/sh\necho \'{"type":"B"}\'\n', executable=True)
    result = bench.perform(shell("bin/tool"), "AB", needs=(tool,))
    assert result == ActionResult("B", seen=result.seen)
    assert bench.saved_files == []


def test_a_changed_file_is_saved_once_however_many_need_it(bench):
    (bench.workdir / "plan").write_text("edited by hand")
    needs = (bench.pin("plan", b"pinned"),)

    async def scenario():
        works = [bench.work(shell("grep -q pinned plan"), invocation=n, needs=needs) for n in range(12)]
        return await asyncio.gather(*map(bench.start, works))

    assert asyncio.run(scenario()) == [ActionResult("DONE")] * 12
    assert [(file, copy.read_text()) for file, copy in bench.saved_files] == [("plan", "edited by hand")]


def test_a_folder_in_an_artifacts_place_is_saved_too(bench):
    (bench.workdir / "plan").mkdir()
    (bench.workdir / "plan/notes").write_text("mine")
    assert bench.perform(shell("test -f plan"), needs=(bench.pin("plan", b""),)) == ActionResult("DONE")
    assert (bench.saved_files[0][1] / "notes").read_text() == "mine"


def test_a_guard_judges_the_bytes_that_were_claimed(bench):
    older, claimed = bench.pin("draft", b"older"), bench.pin("draft", b"claimed")
    (bench.workdir / "draft").write_text("older")
    assert bench.validate(shell("grep claimed draft"), claimed={"d": claimed}, needs=(older,)) == Verdict(
        True
    )
    assert bench.saved_files == []
