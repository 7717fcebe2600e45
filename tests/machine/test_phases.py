"""An action's phases, and the gates that it opens while at work, on the pure machine."""

import re
from pathlib import Path
from typing import get_args

import pytest
from msgspec import structs
from support import charts
from support.documents import chart, gate, sh
from support.world import Bench, World, replayed

from hyperchart._errors import HyperchartError
from hyperchart._machine import facts, gates
from hyperchart._machine.effects import Failure
from hyperchart._machine.history import History
from hyperchart._machine.phases import TRANSITIONS, Phase
from hyperchart._machine.snapshot import restore, snapshot
from hyperchart._machine.state import ReplayMismatch, RunState
from hyperchart._runtime.run.summary import only_waits

REASON = {"type": "object", "properties": {"reason": {"type": "string"}}}
PIN = facts.ChartVersion(document={}, directory="/")
STARTED = facts.RunStarted(seq=1, at=0, pin=PIN, args={}, workdir="/", host="", salt="")


def asking(**state):
    bench = Bench(chart({"work": sh("true", **state)})).settle()
    ask(bench, "rm a", "rm b")
    return bench


def ask(bench, *commands):
    questions = [
        facts.Question(prompt=each, events=("ALLOW", "DENY"), reply_schema=REASON, tool={"name": "bash"})
        for each in commands
    ]
    bench.machine.ask(bench.working.pop(bench.work("work").invocation).invocation, questions, bench.now)
    bench.settle()


def in_doubt():
    bench = Bench(chart({"work": sh("true", on_crash="ask")})).settle()
    bench.crash()
    return bench.settle()


def moves(bench):
    """Each step of an action as its kind, the phase before it and the phase after it."""
    run = RunState(bench.program, bench.args)
    for step in bench.journal:
        frame = run.frames.get(step.path)
        before = frame.phase if type(step) in TRANSITIONS else None
        run.apply(step)
        if before:
            yield type(step), before, frame.phase if run.is_active(frame) and not run.fault else None


def test_the_architecture_page_shows_the_phases_and_the_table_of_the_code():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text(encoding="utf-8")
    section = re.search(r"^#+ An action's phases\n(.*?)^#", page, re.S | re.M)[1]
    rows = [line.replace("`", "").strip("| ").split(" | ") for line in re.findall(r"^\| `.*", section, re.M)]
    assert [row[0] for row in rows if len(row) == 2] == list(get_args(Phase))
    assert [row for row in rows if len(row) == 3] == [
        [kind.__name__, ", ".join(sources), ", ".join(phase or "the end" for phase in targets)]
        for kind, (sources, targets) in TRANSITIONS.items()
    ]


def test_the_fold_leads_where_the_table_says():
    questioned, doubted = asking(), in_doubt()
    for bench in (questioned, doubted):
        for each in bench.gates:
            bench.answer(each, each.events[0])
        bench.settle()
    waited = Bench(chart({"work": sh("true")})).settle().finish("work", Failure("X", "busy", "transient"))
    played = [World(charts.generate(seed), seed).play() for seed in range(30)]
    met = {
        (kind, after) for bench in (questioned, doubted, waited, *played) for kind, _, after in moves(bench)
    }
    listed = {(kind, after) for kind, row in TRANSITIONS.items() for after in row.targets}
    assert met == listed - {(facts.Retried, "running")}  # Only a revision writes that one.
    kinds = (kind for kind in get_args(facts.AnyFact) if issubclass(kind, facts.InvocationFact))
    assert TRANSITIONS.keys() == {facts.Invoked, *kinds}


@pytest.mark.parametrize("on_crash", ["retry", "ask", "fail"])
def test_an_action_with_several_gates_goes_on_once_with_all_the_answers_whenever_the_driver_dies(on_crash):
    bench = asking(on_crash=on_crash)
    first, second = bench.gates
    assert [(each.path, each.prompt) for each in (first, second)] == [("work", "rm a"), ("work", "rm b")]
    assert [fact.seq for fact in bench.journal if gates.opens_gate(fact)] == [first.seq_id, second.seq_id]
    bench.answer(second, "DENY", {"reason": "keep it"})
    bench.commit()
    bench.crash()
    assert (bench.settle().gates, bench.active, only_waits(bench.run)) == ([first], [], True)
    assert not bench.machine.answer(gates.Answer(gate=second.seq_id, event="ALLOW", who="late"), 0)
    bench.answer(first, "ALLOW", {})
    bench.commit()
    bench.crash()
    assert not only_waits(bench.run)
    work = bench.settle().work("work")
    assert work.again and work.invocation == bench.started[0].invocation
    assert [(asked.question.prompt, answer.event, answer.output) for asked, answer in work.answered] == [
        ("rm a", "ALLOW", {}),
        ("rm b", "DENY", {"reason": "keep it"}),
    ]
    ask(bench, "rm c")
    bench.answer(bench.gates[0], "ALLOW")
    assert len(bench.settle().work("work").answered) == 3
    assert bench.finish("work").run.ended.outcome == "complete"


def test_a_snapshot_keeps_what_an_action_has_asked_and_been_told():
    bench = asking()
    bench.answer(bench.gates[1], "DENY", {"reason": "keep it"})
    saved = snapshot(replayed(bench.program, bench.args, bench.settle().journal), History(STARTED, ()))
    restored = restore(saved, bench.program, History(STARTED, ()))
    assert list(gates.open_gates(restored)) == bench.gates
    [frame], [original] = restored.invocations.values(), bench.run.invocations.values()
    assert (frame.questions, frame.answers) == (original.questions, original.answers)


def test_a_question_has_its_own_events_and_reply():
    bench = asking()
    seq = bench.gates[0].seq_id
    frame = gates.asker(bench.run, seq)
    assert gates.asker(bench.run, frame.invoked.seq) is None
    assert gates.checked_output(frame, seq, "DENY", {"reason": "no"}) == {"reason": "no"}
    for event, output in (("DONE", {}), ("RETRY", {}), ("DENY", {"reason": 1})):
        with pytest.raises(HyperchartError, match=f"gate {seq}"):
            gates.checked_output(frame, seq, event, output)


def test_a_deadline_closes_all_the_gates_of_its_action():
    bench = asking(after={"delay_ms": 50, "target": "done"})
    assert [each.expires_at for each in bench.gates] == [50, 50]
    assert (bench.pass_time(50).gates, bench.run.ended.outcome) == ([], "complete")


def test_an_answer_to_a_gate_that_is_not_open_does_not_fold():
    bench = asking()
    bench.answer(bench.gates[0], "ALLOW")
    [answer] = bench.settle().facts(facts.GateAnswered)
    with pytest.raises(ReplayMismatch):
        bench.run.apply(structs.replace(answer, seq=answer.seq + 1))


def test_the_gate_of_a_user_action_costs_no_fact_of_its_own():
    bench = Bench(chart({"one": gate(routes={"YES": "two"}), "two": gate()})).settle()
    bench.answer(bench.gates[0], "YES")
    assert [each.seq_id for each in bench.settle().gates] == [4]


def test_a_retry_that_was_recorded_and_not_begun_is_not_asked_for_again():
    bench = in_doubt()
    bench.answer(bench.gates[0], "RETRY")
    bench.commit()
    bench.crash()
    assert (bench.settle().gates, bench.active) == ([], ["work"])
    bench.crash()
    assert [each.events[0] for each in bench.settle().gates] == ["RETRY"]


def test_a_restart_of_format_1_is_the_answer_to_its_crash_gate():
    bench = in_doubt()
    invoked, doubt = bench.journal
    by = facts.Answerer(gate=doubt.seq, who="a test")
    old = facts.Restarted(seq=doubt.seq + 1, at=0, path="work", invocation=invoked.seq, by=by)
    bench.run.apply(old)
    assert (bench.gates, bench.run.invocations[invoked.seq].phase) == ([], "running")
    assert gates.answer_in(old) == gates.Answer(gate=doubt.seq, event="RETRY", who="a test")


def test_the_latest_revision_says_whether_a_step_is_kept_or_carried_in_either_format():
    old = facts.Revised(seq=8, at=0, operation="edit", kept={2: "a", 3: "=b", 4: "c", 5: "=d"})
    new = facts.Revised(seq=9, at=0, operation="edit", kept={5: "e"}, carried={4: "f"})
    history = History(STARTED, [old, new])
    assert (history.kept, history.carried) == ({2: "a", 5: "e"}, {3: "b", 4: "f"})
