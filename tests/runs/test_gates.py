import time
from contextlib import ExitStack

from support.cli import eventually
from support.documents import chart, each, gate, ref, regions, sh, until_file

NOTE = {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]}


def start(project, document, *flags):
    project.write("c.json", document)
    return {g["path"]: g["seq_id"] for g in project.json("run", "c.json", *flags, status=3)["gates"]}


def note(text):
    return "--output-json", f'{{"note": "{text}"}}'


def test_each_item_of_a_map_has_its_own_gate_and_gets_its_own_answer(project):
    states = {"m": each(["a", "b"], {"ask": gate(ref("item()"), NOTE)})}
    ids = start(project, chart(states, output=ref("join_result_of('m.ask', 'note')")))
    assert len(set(ids.values())) == 2
    left = project.json("respond", "last", ids["m#1.ask"], "YES", *note("for b"), status=3)["gates"]
    assert [(g["seq_id"], g["prompt"]) for g in left] == [(ids["m#0.ask"], "a")]
    done = project.json("respond", "last", ids["m#0.ask"], "YES", *note("for a"))
    assert done["output"] == ["for a", "for b"]


def test_regions_join_once_after_their_last_gate_and_the_join_sees_all_their_files(project):
    def writer(name, to):
        return sh(f"echo {name} > {name}", to, action={"artifacts": {"file": name}})

    both = regions(
        "join",
        a={"write": writer("a", "done")},
        b={"ask": gate(routes={"YES": "write"}), "write": writer("b", "done")},
        c={"ask": gate()},
    )
    files = {"A": ref("artifact_of('p.a.write')"), "B": ref("artifact_of('p.b.write')")}
    ids = start(project, chart({"p": both, "join": sh('cat "$A" "$B" >> joined', env=files)}))
    left = project.json("respond", "last", ids["p.c.ask"], "YES", status=3)["gates"]
    assert [g["seq_id"] for g in left] == [ids["p.b.ask"]]
    assert not (project.root / "joined").exists()
    project.run("respond", "last", ids["p.b.ask"], "YES")
    assert project.read("joined") == "a\nb\n"


def test_an_answer_counts_once_and_a_wrong_one_leaves_the_gate_open(project):
    states = {"ask": gate(reply=NOTE, routes={"YES": "mark", "NO": "done"}), "mark": sh("echo x >> marks")}
    seq = start(project, chart(states))["ask"]
    for wrong in (("MAYBE", *note("a")), ("YES",), ("YES", "--output-json", '{"note": 1}')):
        assert project.refusal("respond", "last", seq, *wrong)["code"] == "INVALID_ANSWER"
    assert project.refusal("respond", "last", seq + 1, "YES")["code"] == "GATE_NOT_FOUND"
    assert [g["seq_id"] for g in project.json("gates")["gates"]] == [seq]
    for _ in range(2):
        assert project.json("respond", "last", seq, "YES", *note("a"))["status"] == "complete"
    for other in (("NO", *note("a")), ("YES", *note("b"))):
        assert project.refusal("respond", "last", seq, *other)["code"] == "ANSWER_CONFLICT"
    assert project.read("marks") == "x\n"


def test_of_different_answers_given_at_once_one_counts(project):
    events = {f"E{n}": f"mark{n}" for n in range(4)}
    marks = {f"mark{n}": sh(f"echo {n} >> marks") for n in range(4)}
    seq = start(project, chart({"ask": gate(routes=events), **marks}))["ask"]
    with ExitStack() as stack:
        racers = [stack.enter_context(project.start("respond", "last", seq, event)) for event in events]
        statuses = [racer.wait() for racer in racers]
    assert sorted(statuses) == [0, 2, 2, 2]
    project.wait_for_status("complete")
    assert project.read("marks") == f"{statuses.index(0)}\n"


def test_a_live_driver_takes_an_answer_from_another_process(project):
    both = regions(
        a={"ask": gate(routes={"YES": "free"}), "free": sh("touch free")}, b={"w": sh(until_file("free"))}
    )
    project.write("c.json", chart({"p": both}))
    with project.start("run", "c.json") as driver:
        (asked,) = eventually(lambda: project.json("gates")["gates"])
        project.run("respond", asked["run_id"], asked["seq_id"], "YES")
        assert driver.wait() == 0


def test_an_answer_made_in_time_wins_though_the_driver_returns_after_the_deadline(project):
    # The function holds the driver's loop, so the driver sees neither the answer nor the deadline in time.
    project.write(
        "steps.py",
        """
        import os, time
        async def hold():
            open("holding", "w").close()
            while not os.path.exists("free"):
                time.sleep(0.02)
        """,
    )
    hold = {
        "action": {"kind": "function", "module": "./steps.py", "name": "hold"},
        "transitions": {"DONE": "done"},
    }
    ask = gate(routes={"YES": "done"}, after={"delay_ms": 8000, "target": "late"})
    project.write("c.json", chart({"p": regions(a={"ask": ask, "late": sh("touch late")}, b={"hold": hold})}))
    with project.start("run", "c.json") as driver:
        project.wait_for_file("holding")
        (asked,) = project.json("gates")["gates"]
        with project.start("respond", "last", asked["seq_id"], "YES") as answerer:
            time.sleep(max(0, asked["expires_at"] / 1000 - time.time()) + 0.2)
            project.write("free", "")
            assert (driver.wait(), answerer.wait()) == (0, 0)
    assert not (project.root / "late").exists()


def test_an_answer_after_the_deadline_is_refused_and_the_deadline_is_taken(project):
    ask = gate(after={"delay_ms": 1000, "target": "late"})
    seq = start(project, chart({"ask": ask, "late": sh("touch late")}))["ask"]
    time.sleep(1.1)
    assert project.refusal("respond", "last", seq, "YES")["code"] == "GATE_CLOSED"
    project.run("resume", "last")
    assert (project.root / "late").exists()


def test_a_standing_answer_is_recorded_as_unattended_and_a_wrong_one_starts_nothing(project):
    project.write("c.json", chart({"m": each([1, 2], {"ask": gate()})}))
    for wrong in ("m.asks=YES", "m.ask=MAYBE", "m.ask"):
        project.refusal("run", "c.json", "--answer", wrong)
    assert project.json("runs")["runs"] == []
    project.run("run", "c.json", "--answer", "m.ask=YES", "--answer", "m#1.ask=NO")
    claims = [(f["path"], f["event"], f["by"]["unattended"]) for f in project.facts() if "by" in f]
    assert sorted(claims) == [("m#0.ask", "YES", True), ("m#1.ask", "NO", True)]


def test_respond_uses_the_pinned_chart_and_the_folder_where_the_run_began(project, tmp_path):
    seq = start(project, chart({"ask": gate(routes={"YES": "mark"}), "mark": sh("touch pinned")}))["ask"]
    project.write("c.json", "not a chart")
    project.run("respond", "last", seq, "YES", cwd=tmp_path)
    assert (project.root / "pinned").exists()
