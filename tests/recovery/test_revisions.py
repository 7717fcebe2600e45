"""What `retry`, `redo`, `rewind` and `fork` run, and what they refuse."""

import pytest
from support.model_server import finish, say
from support.revisions import LOST, body, calls, gate, refused, region, script, start, write

import hyperchart as hc
from hyperchart._machine import facts

KEY = {"K": "${{ key() }}"}
NEEDS_OK = "test -e ok"


def parallel(to="done", **regions):
    return {"kind": "parallel", "states": regions, "on_done": to}


def items(keys, to="done", **states):
    return {"kind": "map", "over": dict.fromkeys(keys, 0), "concurrency": 1, "on_done": to, **body(**states)}


def test_a_redo_in_one_region_keeps_the_other_and_its_open_gate(project):
    run = start(
        project, both=parallel(one=region(a=script("a")), two=region(b=script("b", "ask"), ask=gate()))
    )
    asked = run.gates
    assert run.redo("both.one.a").gates == asked and calls(project) == ["a"]


def test_a_path_means_its_latest_visit(project):
    run = start(project, a=script("a$V", "ask", env={"V": "${{ visit() }}"}), ask=gate(AGAIN="a"))
    run.respond(run.gates[0], "AGAIN")
    run.redo("a")
    assert calls(project) == ["a2", "a2"]


def test_a_path_with_no_key_means_that_state_in_every_item(project):
    run = start(project, m=items("xy", a=script("a$K", "b", env=KEY), b=script("b$K", env=KEY)))
    run.redo("m.b")
    assert calls(project) == ["bx", "by"]


def test_a_path_may_give_some_keys_and_leave_others_open(project):
    work = script("$O$K", env=KEY | {"O": "${{ key('outer') }}"})
    run = start(project, outer=items("ab", inner=items("xy", work=work)))
    run.redo("outer#b.inner.work")
    assert calls(project) == ["bx", "by"]


def test_a_plan_is_certain_only_of_what_waits_for_no_new_result(project):
    run = start(project, m=items("xy", "last", a=script("a", "b"), b=script("b")), last=script("last"))
    plan = run.redo("m", "last", dry_run=True).plan
    assert [visit.path for visit in plan.run if visit.certain] == ["m#x.a", "m#y.a"] and len(plan.run) == 5


def test_the_winner_of_a_race_does_not_cancel_a_target_before_it_starts(project):
    racers = {"one": region(a=script("a", "wait"), wait=gate()), "two": region(ask=gate())}
    racers["one"]["states"]["a"]["action"]["exit_events"] = {"0": "DONE"}
    run = start(project, both=parallel(**racers) | {"transitions": {"LEAVE": "done"}})
    run.respond(next(each for each in run.gates if each.path == "both.two.ask"), "LEAVE")
    assert run.redo("both.one.a").status == "waiting" and calls(project) == ["a"]


def test_a_redo_in_a_run_that_failed_elsewhere_runs_its_target_and_the_failed_action(project):
    run = start(project, m=items("xy", a=script("$K", code=f"test $K = x || {NEEDS_OK}", env=KEY)))
    assert run.status == "failed"
    project.write("ok", "")
    assert run.redo("m#x").status == "complete" and calls(project) == ["x", "y"]


def test_a_retry_runs_the_failed_items_of_nested_maps_and_no_others(project):
    work = script("$O$K", code=f"test $O$K != by || {NEEDS_OK}", env=KEY | {"O": "${{ key('outer') }}"})
    inner = items("xy", work=work | {"on_error": "lost"}, lost=LOST)
    run = start(project, outer=items("ab", "after", inner=inner), after=script("after"))
    assert [item.path for item in run.failed_items] == ["outer#b.inner#y"]
    assert len(run.retry().failed_items) == 1 and calls(project) == ["by", "after"]
    project.write("ok", "")
    assert run.retry().failed_items == [] and calls(project) == ["by", "after"]


def test_a_retry_mends_every_region_that_ended_on_a_failed_final(project):
    def checked(name):
        check = script(name, code=NEEDS_OK, transitions={"PASS": "done", "FAIL": "lost"})
        check["action"]["exit_events"] = {"0": "PASS", "1": "FAIL"}
        return region(first=script("first", "check"), check=check, lost=LOST)

    run = start(project, both=parallel(one=checked("a"), two=checked("b"), three=region(c=script("c"))))
    assert run.status == "failed"
    project.write("ok", "")
    assert run.retry().status == "complete" and sorted(calls(project)) == ["a", "b"]


def test_a_retry_reaches_into_a_sub_chart(project):
    inner = body(a=script("a", "b"), b=script("b", code=NEEDS_OK, on_error="lost"), lost=LOST)
    run = start(project, sub={"kind": "subchart", "chart": {"id": "inner", **inner}, "on_done": "done"})
    assert run.status == "failed"
    project.write("ok", "")
    assert run.retry().status == "complete" and calls(project) == ["b"]


def test_a_retry_gives_a_guarded_action_all_its_attempts_anew(project):
    guard = {"kind": "script", "command": "false"}
    run = start(project, a=script("a", validate=guard, retries=1))
    assert run.retry().error.code == "RETRIES_EXHAUSTED" and calls(project) == ["a", "a"]


def test_only_a_hermetic_action_is_reused_on_equal_inputs_and_never_as_a_target(project):
    reads = {"IN": "${{ artifact_of('a') }}"}
    project.write("source", "one")
    run = start(
        project,
        a=script("a", "pure", "cp source a.txt", artifacts={"out": "a.txt"}),
        pure=script("pure", "test", env=reads, hermetic=True),
        test=script("test", env=reads),
    )
    run.redo("a")
    assert calls(project) == ["a", "test"]
    assert [visit.why for visit in run.plan.run] == ["target", "reusable", "follows"]
    project.write("source", "two")
    run.redo("a")
    assert calls(project) == ["a", "pure", "test"]
    project.write("source", "one")
    run.redo("a", "pure")
    assert calls(project) == ["a", "pure", "test"]
    run.rewind(before="a").resume()
    assert calls(project) == ["a", "pure", "test"]


def test_work_that_runs_again_has_a_new_idempotency_key(project):
    run = start(project, a=script("a", code="echo $HYPERCHART_IDEMPOTENCY_KEY >> keys"))
    run.redo("a")
    for _ in range(2):
        run.fork(to=1).resume()
    run.rewind(before="a").resume()
    assert len(set(project.read("keys").split())) == 5


def test_a_rewind_leaves_the_run_stopped_and_can_itself_be_undone(project):
    run = start(project, a=script("a", "b"), b=script("b", "c"), c=script("c"))
    whole = project.journal(object)
    plan = project.json("rewind", "r", "--before", "b", "--dry-run")["plan"]
    assert [visit["path"] for visit in plan["run"]] == ["b", "c"] and project.journal(object) == whole
    rewound = project.json("rewind", "r", "--before", "b")
    assert (rewound["status"], rewound["error"]["code"]) == ("stopped", "REWOUND") and calls(project) == []
    assert run.rewind(before="b").status == "stopped"
    run.rewind(to=len(whole))
    assert [visit.path for visit in run.plan.keep] == ["a", "b", "c"]
    assert run.resume().status == "complete" and calls(project) == []
    run.rewind(before="b").resume()
    assert calls(project) == ["b", "c"]


def test_a_fork_goes_its_own_way_and_leaves_its_parent_as_it_was(project):
    run = start(project, a=script("a", "ask"), ask=gate("b", OTHER="c"), b=script("b"), c=script("c"))
    asked = run.gates[0].seq_id
    run.respond(asked, "GO")
    before = project.journal(object)
    assert project.json("fork", "r", "--to", asked, "--run-id", "f")["status"] == "stopped"
    assert hc.open_run("f").resume(answers={"ask": "OTHER"}).status == "complete"
    assert calls(project) == ["b", "c"] and project.journal(object) == before


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("redo r m#z", "UNKNOWN_PATH", "m#x"),
        ("redo r m#x.wrok", "UNKNOWN_PATH", "m#x.work"),
        ("redo r m#x later", "UNKNOWN_PATH", "has not run"),
        ("redo r", "NOTHING_TO_REDO", "stale"),
        ("redo r m --keep-stale --pinned", "INVALID_OPTION", "one of them"),
        ("retry r", "NOTHING_TO_RETRY", "hyperchart resume r"),
        ("rewind r", "INVALID_REWIND", "--before"),
        ("rewind r --to 2 --before m", "INVALID_REWIND", "--before"),
        ("rewind r --to 999", "UNKNOWN_FACT_ID", "hyperchart log"),
        ("fork r --to 0", "UNKNOWN_FACT_ID", "hyperchart log"),
        ("fork r --run-id r", "RUN_EXISTS", "'r'"),
        ("fork r --run-id ../f", "INVALID_RUN_ID", "../f"),
        ("fork r --workdir chart.json", "WORKDIR_MISSING", "chart.json"),
        ("explain other", "RUN_NOT_FOUND", "other"),
        ("import chart.json", "INVALID_ARCHIVE", "hyperchart export"),
    ],
)
def test_bad_input_is_refused_with_a_remedy_and_changes_nothing(project, command, code, words):
    start(project, m=items("xy", "ask", work=script("work")), ask=gate("later"), later=script("later"))
    before = project.journal(object)
    refusal = project.refusal(*command.split())
    assert refusal["code"] == code and words in refusal["message"]
    assert project.journal(object) == before
    assert [(run.id, run.status) for run in hc.runs()] == [("r", "waiting")]


def test_a_live_run_is_refused_with_how_to_stop_it(project):
    write(project, a=script("a", "b"), b=script("b", code="touch began; sleep 100"))
    with project.start("run", "chart.json", "--run-id", "r"):
        project.wait_for_file("began")
        run = hc.open_run("r")
        errors = [refused(run.retry), refused(run.redo, "a"), refused(run.rewind, before="a")]
        for error in (*errors, refused(run.fork), refused(run.export, "r.zip")):
            assert error.code == "RUN_BUSY" and "hyperchart stop r" in error.message
        assert run.explain().compatible and not project.journal(facts.Revised)
        run.stop()


def test_a_redo_that_was_cut_short_in_a_loop_goes_back_no_further_when_repeated(project):
    run = start(project, a=script("a$V", "ask", env={"V": "${{ visit() }}"}), ask=gate(AGAIN="a"))
    run.respond(run.gates[0], "AGAIN")
    calls(project)
    assert run.redo("a", max_tokens=0).status == "stopped"
    assert run.redo("a", max_tokens=1).status == "waiting" and calls(project) == ["a2"]


def test_an_agent_that_is_redone_goes_on_from_the_conversation_that_was_kept(project):
    project.server.respond = lambda request: say(f"noted {len(project.server.requests)}") + finish("DONE")
    project.chart(
        {"transitions": {"DONE": "ask"}, "on_reenter": {"kind": "resume", "message": "Once more."}},
        {"ask": gate("end", AGAIN="work")},
    )
    run = project.go()
    run.respond(run.gates[0], "AGAIN").redo("work")
    last = project.server.requests[-1].text
    assert "noted 1" in last and "noted 2" not in last and last.count("Once more.") == 1


def test_a_hermetic_winner_of_a_race_is_not_reused_to_cancel_a_target_before_it_starts(project):
    slow, fast = script("a", "wait"), script("b", code="until test -e a; do sleep 0.02; done", hermetic=True)
    slow["action"]["args"][1] += "; touch a"
    slow["action"]["exit_events"], fast["action"]["exit_events"] = {"0": "DONE"}, {"0": "LEAVE"}
    racers = parallel(one=region(a=slow, wait=gate()), two=region(b=fast))
    run = start(project, both=racers | {"transitions": {"LEAVE": "done"}})
    (project.root / "a").unlink()
    assert run.redo("both.one.a").status == "complete" and sorted(calls(project)) == ["a", "b"]
