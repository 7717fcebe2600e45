"""The whole job: an agent fixes 12 modules, tests validate each, a person approves the merge."""

import hashlib
import re
from collections import Counter

import pytest
from support.agent_clients import REQUEST_USD
from support.model_server import finish, write

import hyperchart as hc

CHART = """
id: fix
initial: modules
states:
  modules:
    kind: map
    over: [m0, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11]
    concurrency: 4
    initial: fix
    states:
      fix:
        action:
          kind: agent
          name: worker
          task: Fix ${{ item() }}.
          artifacts: {patch: "patches/${{ item() }}.txt"}
        validate:
          kind: script
          command: sh
          args: [-c, 'echo "test $M" >> calls; test ! -e "broken-$M"']
          env: {M: "${{ item() }}"}
        retries: 0
        on_error: lost
        transitions: {DONE: fixed}
      fixed: {kind: final}
      lost: {kind: final, outcome: failed}
    on_done: merge
  merge:
    action:
      kind: script
      command: sh
      args: [-c, 'echo merge >> calls; cat $(echo "$PATCHES" | tr -d "[]\\"" | tr , " ") > merged.txt']
      env: {PATCHES: "${{ join_artifact_of('modules.fix', skip_missing=True) }}"}
      artifacts: {merged: merged.txt}
    transitions: {DONE: approve}
  approve:
    action: {kind: user, prompt: "Ship it?", options: [SHIP]}
    transitions: {SHIP: announce}
  announce:
    action: {kind: agent, name: worker, task: Announce it.}
    transitions: {DONE: done}
  done: {kind: final}
"""
MODULES = [f"m{number}" for number in range(12)]


class Job:
    def __init__(self, project):
        self.project, self.chart = project, CHART
        self.tasks, self.versions = [], Counter()
        project.server.respond = self.respond
        project.write("chart.yaml", CHART)

    def respond(self, request):
        if request.turn:
            return finish("DONE")
        task = re.search(r"(Fix|Repair|Announce) (\w+)[^.]*", request.text)
        self.tasks.append(task[0])
        if task[1] == "Announce":
            return finish("DONE")
        self.versions[task[2]] += 1
        return write(f"patches/{task[2]}.txt", f"{task[2]} v{self.versions[task[2]]}\n")

    def edit(self, old, new):
        assert old in self.chart
        self.chart = self.chart.replace(old, new)
        self.project.write("chart.yaml", self.chart)

    def calls(self):
        """Agents' tasks and scripts, since the last look."""
        log = self.project.root / "calls"
        made, self.tasks = self.tasks + log.read_text().splitlines(), []
        log.write_text("")
        return sorted(made)

    def start(self):
        run = hc.run("chart.yaml", run_id="r")
        self.calls()
        return run


def work_on(*modules, verb="Fix"):
    return sorted([*(f"{word} {module}" for word in (verb, "test") for module in modules), "merge"])


@pytest.fixture
def job(project):
    return Job(project)


@pytest.mark.slow
def test_a_failed_module_an_edit_and_a_redo_each_cost_only_their_own_work(project, job):
    broken = project.write("broken-m9", "")
    first = project.json("run", "chart.yaml", "--run-id", "r", status=3)
    assert [item["path"] for item in first["failed_items"]] == ["modules#9"]
    assert job.calls() == work_on(*MODULES)

    broken.unlink()
    retried = project.json("retry", "r", status=3)
    assert retried["failed_items"] == [] and job.calls() == work_on("m9")

    job.edit("Announce it.", "Announce it briefly.")
    resumed = project.run("resume", "r", status=3)
    assert "- Announce it." in resumed.stderr and "+ Announce it briefly." in resumed.stderr
    assert job.calls() == []

    old_gate = retried["gates"][0]["seq_id"]
    assert [gate.seq_id for gate in hc.open_run("r").gates] == [old_gate]
    [gate] = project.json("redo", "r", "modules#7", status=3)["gates"]
    assert job.calls() == work_on("m7") and gate["seq_id"] > old_gate
    assert project.read("merged.txt") == "".join(f"{m} v{1 + (m in ('m7', 'm9'))}\n" for m in MODULES)
    project.refusal("respond", "r", old_gate, "SHIP")

    done = project.json("respond", "r", gate["seq_id"], "SHIP")
    assert job.calls() == ["Announce it briefly"]
    assert done["usage"]["cost_usd"] == pytest.approx(len(project.server.replies) * REQUEST_USD)


def test_a_dry_run_says_what_would_run_and_what_it_cost_and_changes_nothing(project, job):
    job.start()
    before = project.journal(object)
    plan = project.json("redo", "r", "modules#7", "--dry-run")["plan"]
    assert [(each["path"], each["certain"]) for each in plan["run"]] == [
        ("modules#7.fix", True),
        ("merge", False),
        ("approve", False),
    ]
    assert len(plan["keep"]) == 11 and plan["usage"]["cost_usd"] == pytest.approx(2 * REQUEST_USD)
    text = project.run("redo", "r", "modules#7", "--dry-run").stdout
    assert "keeps 11 actions" in text and "$0.0060" in text and "if the new results lead there" in text
    assert project.journal(object) == before and job.calls() == []


@pytest.mark.slow
def test_an_edit_of_finished_work_is_explained_and_waits_for_a_decision(project, job):
    run = job.start()
    job.edit("Fix ${{", "Repair ${{")
    before = project.journal(object)
    explained = project.run("explain", "r", status=1).stdout
    for words in (
        "stale: modules.fix (12:",
        "- Fix ${{ item() }}.",
        "+ Repair ${{",
        "hyperchart redo r --stale",
    ):
        assert words in explained
    for command in (["resume", "r"], ["redo", "r", "modules#7"]):
        refusal = project.refusal(*command)
        assert refusal["code"] == "CHART_STALE"
        assert all(flag in refusal["message"] for flag in ("--keep-stale", "--stale", "--pinned"))
    assert run.resume(pinned=True).status == "waiting"
    assert project.journal(object) == before and job.calls() == []

    project.run("redo", "r", "modules#7", "--keep-stale", status=3)
    assert job.calls() == work_on("m7", verb="Repair")
    assert project.json("explain", "r")["compatible"]
    project.run("redo", "r", "--stale", status=3)
    assert job.calls() == work_on(*(module for module in MODULES if module != "m7"), verb="Repair")


def test_redoing_what_is_stale_runs_exactly_the_changed_state_and_what_follows_it(job):
    run = job.start()
    run.respond(run.gates[0], "SHIP")
    job.calls()
    job.edit("echo merge", "echo merge again")
    assert run.redo(stale=True, answers={"approve": "SHIP"}).status == "complete"
    assert job.calls() == ["Announce it", "merge again"]
    assert run.redo(stale=True).status == "complete" and job.calls() == []


def test_an_agents_definition_counts_as_part_of_its_state(project, job):
    run = job.start()
    project.define(prompt="You are quick.")
    [stale] = [state for state in run.explain().states if state.status != "compatible"]
    assert (stale.path, stale.status) == ("modules.fix", "stale")
    assert [change.diff for change in stale.changes] == ["- You are thorough.\n+ You are quick."]


def test_a_retry_after_a_fast_failure_keeps_what_the_siblings_had_finished(project, job):
    job.edit("        on_error: lost\n", "")
    job.edit("      lost: {kind: final, outcome: failed}\n", "")
    job.edit("concurrency: 4", "concurrency: 1")
    broken = project.write("broken-m9", "")
    run = job.start()
    assert (run.status, run.error.path) == ("failed", "modules#9.fix")
    broken.unlink()
    assert run.retry().status == "waiting"
    assert job.calls() == work_on("m9", "m10", "m11")


def test_a_gate_records_who_answered_and_the_files_that_it_followed(project, job):
    run = job.start()
    run.redo("modules#7").respond(run.gates[0], "SHIP")
    [by] = [fact.by for fact in project.journal(object) if getattr(fact, "by", None)]
    assert by.who and len(by.followed) == 13
    for file, sha256 in by.followed.items():
        assert hashlib.sha256(project.read(file).encode()).hexdigest() == sha256
