"""Where a cluster runs each action, and what it says when it cannot."""

import shutil
import subprocess

import pytest
from support.cli import Project, eventually
from support.cluster import chain, script
from support.hosting import hosted
from support.services import free_port

from hyperchart._machine import facts

pytestmark = pytest.mark.slow

WHO = 'echo "$WORKER $PWD" >> "$NOTES/ran"'
GATE = {"action": {"kind": "user", "prompt": "Go on?"}}


def test_hermetic_actions_run_anywhere_and_the_others_in_the_working_directory(cluster):
    cluster.write(
        "steps.py",
        """
        import os
        from pathlib import Path

        def shout(source: Path, odd):
            Path("loud.txt").write_text(source.read_text().upper())
            return {"worker": os.environ["WORKER"], "found": sorted(os.listdir()), "odd": odd}

        def is_loud(event):
            return Path("loud.txt").read_text().isupper()
        """,
    )
    shout = {
        "kind": "function",
        "module": "./steps.py",
        "name": "shout",
        "args": {"source": "${{ artifact_of('s0') }}", "odd": [{"path": "\0\ud800"}]},
        "artifacts": {"loud": "loud.txt"},
    }
    guard = {"kind": "import", "module": "./steps.py", "name": "is_loud"}
    far = {"hermetic": True, "queue": "far"}
    chart = chain(
        {"action": script(f"{WHO}; echo hello > plain.txt", artifacts={"plain": "plain.txt"})},
        {"action": shout, "validate": guard, **far},
        {"action": script(f"{WHO}; cat loud.txt")},
        {"action": script("echo bye > last.txt; echo from afar", artifacts={"last": "last.txt"}), **far},
        output="${{ result('s1') }}",
    )
    cluster.write("c.json", chart)
    cluster.write("last.txt", "mine")
    cluster.worker("far", "--queue", "far", ready=False)
    cluster.worker("home")
    run = cluster.json("run", "c.json", "--run-id", "r", *cluster.there)
    assert run["output"] == {
        "worker": "far",
        "found": ["loud.txt", "plain.txt"],
        "odd": [{"path": "\0\ud800"}],
    }
    assert cluster.noted("ran") == [f"home {cluster.root}"] * 2
    assert (cluster.read("loud.txt"), cluster.read("last.txt")) == ("HELLO\n", "bye\n")
    assert "HELLO" in cluster.run("output", "r", "s2").stdout
    assert "from afar" in cluster.run("output", "r", "s3").stdout
    assert cluster.jobs() == []
    (saved,) = eventually(lambda: [fact for fact in cluster.facts("r") if fact["kind"] == "file_saved"])
    assert cluster.read(saved["saved_as"]) == "mine"


def test_a_run_waits_for_its_host_its_queue_and_its_folder_and_status_says_which(cluster):
    cluster.write("c.json", chain({"action": script(WHO), "queue": "gpu"}))
    cluster.submit()
    assert "worker --temporal" in cluster.wait_for_obstacle("NO_WORKER")
    cluster.worker("far", "--queue", "gpu", ready=False)
    assert "fork r --workdir" in cluster.wait_for_obstacle("HOST_GONE")
    cluster.worker("home", ready=False)
    assert "--queue gpu" in cluster.wait_for_obstacle("NO_WORKER")
    away = cluster.root.rename(cluster.root.with_name("away"))
    cluster.root.mkdir()
    worker = cluster.worker("home", "--queue", "gpu")
    worker.wait_to_say("WORKDIR_MISSING")
    assert "missing or empty" in cluster.wait_for_obstacle("WORKDIR_MISSING")
    assert cluster.noted("ran") == []
    shutil.copytree(away, cluster.root, dirs_exist_ok=True)
    cluster.wait_until("complete")
    assert cluster.noted("ran") == [f"home {cluster.root}"]


def test_any_worker_serves_a_working_directory_that_is_declared_shared(cluster):
    cluster.write("hyperchart.toml", "shared_workdir = true")
    cluster.write("c.json", chain({"action": script(WHO)}, GATE))
    cluster.worker("far", ready=False)
    cluster.run("run", "c.json", "--answer", "s1=DONE", *cluster.there)
    assert cluster.noted("ran") == [f"far {cluster.root}"]


def test_a_run_does_not_inherit_a_workers_copies_from_a_deleted_one_with_its_id(cluster):
    cluster.worker("far", ready=False)
    for word in ("old", "new"):
        cluster.write("c.json", chain({"action": script(f"echo {word}"), "hermetic": True}))
        cluster.submit()
        cluster.wait_until("complete")
        assert cluster.run("output", "r", "s0").stdout.count("old") == (word == "old")
        cluster.run("delete", "r", "--yes")


def test_a_worker_with_another_version_of_a_function_says_so_and_leaves_it(cluster):
    cluster.write("steps.py", "def answer():\n    return 42\n")
    action = {"kind": "function", "module": "./steps.py", "name": "answer"}
    cluster.write("c.json", chain({"action": action, "hermetic": True}, output="${{ result('s0') }}"))
    far = cluster.machine("far")
    far.write("steps.py", "def answer():\n    return 41\n")
    worker = cluster.worker("far", ready=False)
    cluster.submit()
    worker.wait_to_say("CODE_DIFFERS")
    assert "steps.py:answer" in cluster.wait_for_obstacle("CODE_DIFFERS")
    far.write("steps.py", "def answer():\n    # A comment is no difference.\n    return 42\n")
    assert cluster.wait_until("complete")["output"] == 42


def test_a_worker_with_another_helper_or_program_says_which_and_leaves_the_job(cluster):
    files = {
        "steps.py": "from base import value\ndef answer():\n    return value()\n",
        "base.py": "def value():\n    return 42\n",
        "tool.sh": "true\n",
    }
    far = cluster.machine("far")
    for name, text in files.items():
        cluster.write(name, text)
        far.write(name, text.replace("42", "41").replace("true", "false"))
    actions = (
        {"kind": "function", "module": "./steps.py", "name": "answer"},
        script('sh "$HYPERCHART_CHART_DIR/tool.sh"'),
    )
    cluster.write("c.json", chain(*({"action": action, "hermetic": True} for action in actions)))
    worker = cluster.worker("far", ready=False)
    cluster.submit()
    worker.wait_to_say("CODE_DIFFERS")
    assert "value() in base.py changed" in cluster.wait_for_obstacle("CODE_DIFFERS")
    far.write("base.py", files["base.py"])
    worker.wait_to_say("the program tool.sh")
    far.write("tool.sh", files["tool.sh"])
    cluster.wait_until("complete")
    assert cluster.json("explain", "r")["compatible"]


def test_a_parked_run_is_woken_by_answers_and_deadlines_and_stays_on_its_cluster(cluster):
    late = {**GATE, "after": {"delay_ms": 3000, "target": "s3"}}
    cluster.write("c.json", chain(GATE, {"action": script(WHO)}, late, GATE, {"action": script(WHO)}))
    worker = cluster.worker("home", ready=False)
    (gate,) = cluster.json("run", "c.json", "--run-id", "r", *cluster.there, status=3)["gates"]
    assert cluster.store.record("r").driver is None
    cluster.machine("laptop").run("respond", "r", gate["seq_id"], "DONE", "--detach")
    eventually(lambda: [fact for fact in cluster.journal(facts.Invoked) if fact.path == "s3"])
    assert [fact.path for fact in cluster.journal(facts.DeadlinePassed)] == ["s2"]
    (gate,) = cluster.wait_until("waiting")["gates"]
    worker.end()
    # With no worker left, a command goes on with the run itself.
    cluster.run("respond", "r", gate["seq_id"], "DONE", env={"WORKER": "command"})
    assert cluster.noted("ran") == [f"home {cluster.root}", f"command {cluster.root}"]


def test_the_mcp_server_leaves_a_run_to_its_cluster_and_a_reused_result_brings_its_files(cluster):
    make = {"action": script(f"{WHO}; echo made > made.txt", artifacts={"made": "made.txt"})}
    cluster.write("c.json", chain(GATE, {**make, "hermetic": True}))
    cluster.worker("home", ready=False)
    cluster.submit()
    with hosted(cluster) as host:
        for again in (True, False):
            (gate,) = cluster.wait_until("waiting")["gates"]
            host.call("respond", run="r", seq_id=gate["seq_id"], event="DONE")
            assert host.call("wait", run="r")["status"] == "complete"
            cluster.wait_for_file("made.txt")
            if again:
                (cluster.root / "made.txt").unlink()
                host.call("redo", run="r", paths=["s0"], dry_run=False)
    assert [line.split()[0] for line in cluster.noted("ran")] == ["home"]


def test_a_keyed_item_that_is_reused_brings_its_files(cluster):
    names = {"action": script("echo one", exit_events={"0": "DONE"})}
    make = {"action": script(f"{WHO}; echo made >> made.txt", artifacts={"made": "made.txt"})}
    states = {"make": {**make, "transitions": {"DONE": "ok"}}, "ok": {"kind": "final"}}
    each = {"kind": "map", "over": "${{ result('s0').stdout.split() }}", "key": "${{ item() }}"}
    each |= {"initial": "make", "states": states, "transitions": {}, "on_done": "end"}
    cluster.write("c.json", chain(names, each))
    cluster.worker("home", ready=False)
    cluster.submit()
    cluster.wait_until("complete")
    for target, runs in [("s0", 1), ("s1.make", 2)]:
        cluster.run("redo", "r", target)
        cluster.wait_for_file("made.txt")
        assert (cluster.read("made.txt"), len(cluster.noted("ran"))) == ("made\n", runs)


def test_a_run_with_worktrees_is_driven_whole_on_its_own_machine(cluster):
    states = {
        "work": {"action": script(f'{WHO}; touch "made-$KEY"', env={"KEY": "${{ key() }}"})},
        "ok": {"kind": "final"},
    }
    states["work"]["transitions"] = {"DONE": "ok"}
    each = {"kind": "map", "over": [1, 2], "worktree": True, "initial": "work", "states": states}
    cluster.write("c.json", chain(GATE, {**each, "transitions": {}, "on_done": "end"}))
    cluster.write(".gitignore", ".hyperchart")

    def git(*args):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *args]
        return subprocess.check_output(command, cwd=cluster.root, env=cluster.env, text=True)

    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")
    cluster.worker("far", ready=False)
    cluster.worker("home", ready=False)
    cluster.run("run", "c.json", "--run-id", "r", "--answer", "s0=DONE", "--detach", *cluster.there)
    cluster.wait_until("complete")
    assert {line.split()[0] for line in cluster.noted("ran")} == {"home"}
    assert {"made-0", "made-1"} <= set(git("ls-tree", "--name-only", "hyperchart/r").split())


def test_a_cluster_that_cannot_be_used_is_refused_before_a_run_is_made(cluster, tmp_path):
    cluster.write("c.json", chain(GATE))
    nowhere = ("--temporal", f"127.0.0.1:{free_port()}")
    assert cluster.refusal("run", "c.json", *nowhere)["code"] == "TEMPORAL_UNAVAILABLE"
    assert "TEMPORAL_UNAVAILABLE" in cluster.run("worker", *nowhere, status=2).stderr
    refusal = cluster.refusal("run", "c.json", *cluster.there, env={"TEMPORAL_NAMESPACE": "unknown"})
    assert "unknown" in refusal["message"]
    secret = {"TEMPORAL_API_KEY": "hush-hush"}  # A key turns TLS on, which this server does not speak.
    assert "hush" not in cluster.refusal("run", "c.json", *cluster.there, env=secret)["message"]
    broken = cluster.write("temporal.toml", '[profile.default]\napi_key = "hush-hush\n')
    refusal = cluster.refusal("run", "c.json", *cluster.there, env={"TEMPORAL_CONFIG_FILE": str(broken)})
    assert "line 2" in refusal["message"] and "hush" not in refusal["message"]
    assert "HYPERCHART_STORE" in Project(tmp_path).refusal("run", "c.json", *cluster.there)["message"]
    assert cluster.store.records() == []


def test_the_namespace_comes_from_temporals_own_configuration(cluster):
    config = cluster.write("temporal.toml", '[profile.default]\nnamespace = "team"\n')
    cluster.variables["TEMPORAL_CONFIG_FILE"] = cluster.env["TEMPORAL_CONFIG_FILE"] = str(config)
    cluster.write("c.json", chain({"action": script("true")}))
    cluster.worker("home", ready=False)
    cluster.run("run", "c.json", *cluster.there)
    listing = [cluster.temporal.program, "workflow", "list", "--address", cluster.temporal.address]
    eventually(lambda: "hyperchart.Job" in subprocess.check_output(listing, env=cluster.env, text=True))
