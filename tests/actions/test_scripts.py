import json
import random
import sys
import tracemalloc

import pytest
from msgspec import UNSET
from support.action_bench import shell

from hyperchart import _limits, _values
from hyperchart._machine.effects import ActionResult, File, Verdict

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def python(text, **fields):
    return {"kind": "script", "command": sys.executable, "args": ["-Sc", text], **fields}


@pytest.mark.parametrize(
    "printed",
    [
        r'noise\n{"type":"B","output":1}',
        r'{"type":"A"}\n  {"type": "B", "output": 1}  \r\n\r\n \n',
        r'\357\273\277{"type":"B","output":1}\n',
        r'\377\376\n{"type":"B","output":1}\n',
    ],
)
def test_the_last_line_that_is_not_blank_is_the_envelope(bench, printed):
    assert bench.perform(shell(f"printf '{printed}'"), "AB") == ActionResult("B", 1)


@pytest.mark.parametrize("line", ["", "done", "[1]", '{"type": 3}', '{"type": oops}', '{"type":"X"}\nbye'])
def test_any_other_output_takes_the_only_event(bench, line):
    assert bench.perform(shell(f"echo '{line}'")) == ActionResult("DONE", UNSET)


def test_a_script_inherits_the_environment_as_it_is_now(bench, monkeypatch):
    script = shell("""printf '{"type":"DONE","output":"%s"}' "${COLOUR-none}" """)
    for colour in ("red", "grün"):
        monkeypatch.setenv("COLOUR", colour)
        assert bench.perform(script) == ActionResult("DONE", colour)
    monkeypatch.delenv("COLOUR")
    assert bench.perform(script) == ActionResult("DONE", "none")


@pytest.mark.slow
def test_any_output_gives_a_claim_that_can_be_stored_or_a_failure(bench):
    pieces = [b"NaN", b"1e999", b"9" * 5_000, b"[" * 5_000, b"\\ud800", b"\xef\xbb\xbf", b'"FAILED"', b"null"]
    pieces += [bytes([byte]) for byte in b'{}[]",:\\ \r\n\0\xff']
    rng, kinds = random.Random(1), set()
    for invocation in range(2, 152):
        tokens = b'{ "type" : "DONE" , "output" : { "n" : [ 1 , " a " ] } }'.split()
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(tokens))
            tokens[at : at + rng.randrange(2)] = [rng.choice(pieces)]
        (bench.workdir / "printed").write_bytes(b"".join(tokens))
        outcome = bench.perform(shell("cat printed"), invocation=invocation)
        if isinstance(outcome, ActionResult) and outcome.output is not UNSET:
            _values.require_json(outcome.output, "the output")
        kinds.add(type(outcome.output) if isinstance(outcome, ActionResult) else outcome.code)
    assert {dict, type(UNSET), "INVALID_REPLY"} <= kinds


def test_a_script_with_several_events_must_name_one(bench):
    failure = bench.perform(shell("true"), ["YES", "NO"])
    assert failure.code == "MISSING_EVENT" and "YES, NO" in failure.message


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ('echo \'{"type":"DONE"}\'; echo broke >&2; exit 3', "status 3: broke"),
        ("kill -9 $$", "signal 9"),
        ('echo \'{"type":"FAILED","error":"no luck"}\'', "no luck"),
    ],
)
def test_a_bad_exit_or_a_failed_event_may_be_backed_off(bench, script, words):
    failure = bench.perform(shell(script))
    assert failure.sort == "error" and words in failure.message


def test_a_listed_exit_status_picks_the_event_and_gives_the_tails(bench):
    script = "import sys; print('é' * 99_999, end='!'); print('bad', file=sys.stderr); sys.exit(1)"
    claim = bench.perform(python(script, exit_events={"0": "A", "1": "B"}), "AB")
    assert (claim.event, claim.output["exit_code"], claim.output["stderr"]) == ("B", 1, "bad\n")
    assert claim.output["stdout"] == "é" * 16_383 + "!"
    assert bench.perform(shell("exit 2", exit_events={"1": "B"}), "AB").code == "SCRIPT_FAILED"


def test_stdin_is_empty_unless_it_is_declared_and_need_not_be_read(bench):
    bench.perform(shell("cat > none"))
    bench.perform(shell("cat > all"), text="a\0é" * 100_000)
    assert (bench.read("none"), bench.read("all")) == ("", "a\0é" * 100_000)
    assert bench.perform(shell("true"), text="x" * 1_000_000) == ActionResult("DONE")


def test_a_script_is_told_about_its_own_run_and_never_an_outer_one(bench, monkeypatch):
    for name in ("VALIDATION_ATTEMPT", "REJECT_REASON", "IDEMPOTENCY_KEY", "RUN_ID"):
        monkeypatch.setenv(f"HYPERCHART_{name}", "outer")
    monkeypatch.setenv("INHERITED", "yes")
    dump = python("import os, json; print(json.dumps({'type': 'DONE', 'output': dict(os.environ)}))")
    first = bench.perform(dump).output
    assert "outer" not in first.values()
    assert (first["INHERITED"], first["PWD"]) == ("yes", str(bench.workdir))
    assert (first["HYPERCHART_RUN_ID"], first["HYPERCHART_CHART_DIR"]) == ("bench", str(bench.chart_dir))
    third = bench.perform(dump, invocation=9, attempt=3, reason="a\0\ud800" + "😀" * 200_000).output
    assert third["HYPERCHART_VALIDATION_ATTEMPT"] == "2"
    assert third["HYPERCHART_REJECT_REASON"].startswith("a\ufffd\\ud800😀")
    assert third["HYPERCHART_IDEMPOTENCY_KEY"] != first["HYPERCHART_IDEMPOTENCY_KEY"]


@pytest.mark.parametrize(
    "value",
    ["a\0b", "\ud800", "x" * 3_000_000, [File(f"{'folder/' * 90}{n}") for n in range(5_000)]],
    ids=["nul", "surrogate", "large", "join"],
)
def test_a_value_that_no_environment_can_carry_is_refused_by_name(bench, value):
    failure = bench.perform(shell("touch ran"), env={"SMALL": "x", "CULPRIT": value})
    assert "CULPRIT" in failure.message and "stdin" in failure.message
    assert not (bench.workdir / "ran").exists()


def test_artifact_refs_become_paths_joins_and_selected_values(bench):
    sha = bench.pin("a.json", b'\xef\xbb\xbf{"s": "t\xc3\xa9", "o": {"n": 3.0}}').sha256
    env = {
        "P": File("a.json", sha),
        "J": [File("a"), File("é")],
        "S": File("a.json", sha, ("s",)),
        "O": File("a.json", sha, ("o",)),
        "D": File("a.json", sha, ("absent",), False),
    }
    bench.perform(shell('echo "$P $J $S $O $D" > out'), env=env)
    assert bench.read("out") == 'a.json ["a","é"] té {"n":3} false\n'
    assert "'o.x'" in bench.perform(shell("true"), env={"X": File("a.json", sha, ("o", "x"))}).message


@pytest.mark.parametrize("megabytes", [40, pytest.param(600, marks=pytest.mark.slow)])
def test_floods_of_output_take_no_memory(bench, megabytes):
    flood = f"head -c {megabytes * 500_000} /dev/zero"
    tracemalloc.start()
    try:
        claim = bench.perform(shell(f"{flood} >&2 & {flood}; wait"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert claim == ActionResult("DONE") and peak < 8_000_000
    assert (bench.files.folder(2) / "stderr").stat().st_size == megabytes * 500_000


@pytest.mark.parametrize("size", [5_000_000, _limits.REPLY_BYTES, 60_000_000])
def test_a_long_envelope_is_read_or_refused_once_with_its_state_and_size(bench, size):
    outcome = bench.perform(python(f"""print('{{"type":"DONE","output":"' + 'x' * {size} + '"}}')"""))
    if size < _limits.REPLY_BYTES:
        assert len(outcome.output) == size
    else:
        assert (outcome.code, outcome.sort) == ("REPLY_TOO_LARGE", "permanent")
        assert "'step'" in outcome.message and f"{size:,}"[:-2] in outcome.message


@pytest.mark.parametrize(
    ("output", "words"),
    [('{"n": NaN}', "'n'"), ('{"n": "x"}', "n: "), ("[" * 5000 + "]" * 5000, "")],
    ids=range(3),
)
def test_a_bad_reply_is_refused_with_its_field(bench, output, words):
    failure = bench.perform(shell(f"""echo '{{"type":"DONE","output":{output}}}'""", reply=COUNT))
    assert failure.code == "INVALID_REPLY" and words in failure.message


def test_running_again_keeps_the_earlier_output_and_does_not_take_its_envelope(bench):
    bench.perform(shell('echo \'{"type":"OLD"}\''))
    assert bench.perform(shell("true"), again=True) == ActionResult("DONE")
    assert "OLD" in (bench.files.folder(2) / "stdout").read_text()


def test_an_envelope_may_pass_through_a_filter_that_outlives_the_script(bench):
    script = 'mkfifo pipe; cat pipe & echo \'{"type":"B"}\' > pipe'
    assert bench.perform(shell(script), "AB").event == "B"


def test_a_command_that_cannot_start_says_why(bench):
    (bench.workdir / "crlf.sh").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    (bench.workdir / "crlf.sh").chmod(0o755)
    (bench.chart_dir / "beside.sh").touch()
    for command, words in {"./crlf.sh": "CRLF", "./beside.sh": "CHART_DIR", "ls -l": "`args`"}.items():
        failure = bench.perform({"kind": "script", "command": command})
        assert failure.code == "SCRIPT_NOT_STARTED" and words in failure.message


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_raised_and_is_not_the_scripts_failure(bench):
    (bench.files.folder(2) / "stdout").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        bench.perform(shell("yes"))


def test_a_guard_reads_the_event_from_stdin(bench):
    assert bench.validate(shell("cat > event"), {"n": "é"}) == Verdict(True)
    assert json.loads(bench.read("event")) == {"type": "DONE", "output": {"n": "é"}}
    bench.validate(shell("cat > event"))
    assert json.loads(bench.read("event")) == {"type": "DONE"}


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo out; echo ' one' > /dev/stderr; echo two > /dev/stderr; exit 1", "one\ntwo"),
        ("echo 2 tests failed; exit 1", "2 tests failed"),
        ("exit 4", "sh exited with status 4"),
    ],
)
def test_a_guards_reason_is_its_stderr_or_else_its_stdout(bench, script, reason):
    assert bench.validate(shell(script)) == Verdict(False, reason)


@pytest.mark.parametrize(
    "guard",
    [
        {"kind": "script", "command": "./absent"},
        shell("true", reply=COUNT),
        shell("true", artifacts={"log": "log.txt"}),
        shell("true", artifacts={"log": "../log.txt"}),
    ],
)
def test_a_guards_own_faults_reject(bench, guard):
    verdict = bench.validate(guard)
    assert verdict.ok is False and verdict.reason


def test_a_guards_artifacts_are_pinned_and_its_envelope_may_name_any_event(bench):
    script = """echo ok > out/log; echo '{"type":"OTHER","output":{"n":1}}'"""
    verdict = bench.validate(shell(script, reply=COUNT, artifacts={"log": "out/log"}))
    assert verdict.ok and bench.files.blob(verdict.artifacts["log"].sha256).read_text() == "ok\n"
