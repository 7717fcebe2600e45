"""Worktrees through the real command, on scratch repositories."""

import random
import shutil
from pathlib import Path

import pytest
from support.action_bench import shell
from support.repository import BRANCH, COUNT, FINAL, KEY, Repository, gate, step

KEEP_BOTH = (
    "git diff --name-only --diff-filter=U | grep shared && "
    "grep '^[a-z]' shared.txt | sort > t && mv t shared.txt"
)


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path)


@pytest.mark.slow
def test_twelve_items_start_at_once_and_leave_nothing_stray(repo):
    for hook in ("post-checkout", "pre-commit", "pre-merge-commit", "reference-transaction"):
        repo.write(f".git/hooks/{hook}", "#!/bin/sh\nexit 1\n").chmod(0o755)
    for name, value in {"commit.gpgSign": "true", "gpg.program": "false", "merge.ff": "only"}.items():
        repo.git("config", name, value)
    keys = ["a", "A", *map(str, range(10))]
    meet = 'echo $K >> "$SIDE/ran"; until [ $(wc -l < "$SIDE/ran") -eq 12 ]; do sleep 0.2; done'
    repo.chart(keys, f"{meet}; test ! -e out; mkdir out; echo $K > out/$(printf $K | cksum | tr -d ' ')")
    assert repo.go()["branch"] == BRANCH
    assert sorted(repo.changed().values()) == sorted(keys)
    repo.assert_untouched()
    repo.run("delete", "r", "--yes")
    assert repo.git("for-each-ref", "--format=%(refname:short)").split() == [BRANCH, "main"]
    assert len(repo.git("worktree", "list").splitlines()) == 1


def test_work_flows_from_the_run_into_its_items_and_back(repo):
    artifacts = {"note": "ignored/${{ key() }}"}
    work = step(
        "cat plan ignored/tool > $K; cp $K ignored/$K",
        artifacts=artifacts,
        validate=shell("test -s $K", env=KEY),
    )
    setup = shell('mkdir -p ignored; echo tool-$K > ignored/tool; echo $K >> "$SIDE/ran"', env=KEY)
    repo.chart(
        "ab",
        {"work": work},
        before=step("cp kept.txt plan", "items", {}),
        after=step("cat ignored/a b > all", env={}),
        worktree={"setup": setup},
    )
    summary = repo.go(cwd=repo.root / "sub")
    assert repo.changed()["sub/all"] == "kept\ntool-a\nkept\ntool-b"
    assert set(repo.changed()) == {"sub/plan", "sub/a", "sub/b", "sub/all"}
    assert (Path(summary["worktree"]) / "all").is_file() and repo.ran() == ["a", "b"]
    repo.assert_untouched()


def test_a_conflict_without_a_state_for_it_is_a_failed_item_whose_branch_outlasts_delete(repo):
    repo.chart("ab", "echo $K > shared.txt", concurrency=1)
    (failed,) = repo.go()["failed_items"]
    assert failed["path"] == "items#b" and "shared.txt" in failed["message"]
    repo.run("delete", "r", "--yes")
    assert repo.branches() == [BRANCH, f"{BRANCH}+items#b", "main"]
    assert (repo.changed(), repo.changed(f"{BRANCH}+items#b")) == ({"shared.txt": "a"}, {"shared.txt": "b"})


def test_a_conflict_goes_to_its_state_until_the_markers_are_gone(repo):
    resolve = step(f"{COUNT} case $n in 1) ;; 2) sed -i.bak 1d shared.txt; rm *.bak;; *) {KEEP_BOTH};; esac")
    resolve["action"]["env"] = KEY | {"MINE": "${{ artifact_of('items.work') }}"}
    work = step("echo $K > shared.txt", artifacts={"file": "shared.txt"})
    after = step("cp shared.txt seen", env={"ALL": "${{ join_artifact_of('items.work') }}"})
    repo.chart("ab", {"work": work, "resolve": resolve}, concurrency=1, on_conflict="resolve", after=after)
    assert repo.go()["failed_items"] == []
    assert repo.changed() == {"shared.txt": "a\nb", "seen": "a\nb"} and repo.ran() == ["b"] * 3
    assert ">>>>>>>" not in repo.git("log", "-p", "-m", BRANCH)


def test_a_person_may_resolve_a_conflict_by_hand(repo):
    repo.chart("ab", {"work": step("echo $K > shared.txt"), "ask": gate()}, concurrency=1, on_conflict="ask")
    summary = repo.go(status=3)
    (Path(summary["worktree"]).with_name("items=b") / "shared.txt").write_text("mine\n")
    repo.run("respond", "r", summary["gates"][0]["seq_id"], "GO")
    assert repo.changed() == {"shared.txt": "mine"}


def test_only_accepted_work_is_merged(repo):
    work = step("echo $K > $K", validate=shell("test $K = a", env=KEY), retries=0, on_error="done")
    repo.chart("ab", {"work": work})
    repo.go()
    assert repo.changed() == {"a": "a"}


@pytest.mark.slow
def test_an_action_may_use_git_itself(repo):
    git = "git -c user.name=Agent -c user.email=agent@localhost"
    script = f"{COUNT} echo $n > $K; git add .; if [ $K = a ]; then {git} commit -qm own; "
    repo.chart(
        "ab", script + f"else git checkout -q --detach; {git} commit -q --amend -m own; fi", concurrency=1
    )
    repo.go()
    repo.run("redo", "r", "items#a")
    assert repo.changed() == {"a": "2", "b": "1"}


def test_worktrees_survive_a_kill_and_an_interrupted_setup_starts_clean(repo):
    def blocks_once(name):
        return f'[ -e "$SIDE/{name}" ] || {{ touch "$SIDE/{name}"; sleep 600; }}'

    setup = shell(f'mkdir ignored || exit 1; {blocks_once("setup")}; echo setup >> "$SIDE/ran"')
    repo.chart("a", f"echo try >> tries; {blocks_once('work')}", worktree={"setup": setup})
    repo.kill_at("setup")
    repo.kill_at("work", "resume", "r")
    repo.run("resume", "r")
    assert repo.changed() == {"tries": "try\ntry"} and repo.ran() == ["setup"]
    repo.assert_untouched()


def test_a_lost_worktree_is_made_again_with_the_work_that_awaits_its_guard(repo):
    guard = shell('[ -e "$SIDE/guard" ] || { touch "$SIDE/guard"; sleep 600; }; test -e second')
    repo.chart(
        "a", {"one": step("echo 1 > first", "two"), "two": step(COUNT + "echo 2 > second", validate=guard)}
    )
    repo.kill_at("guard")
    shutil.rmtree(repo.home / "runs/r/worktrees/items=a")
    repo.run("resume", "r")
    assert repo.changed() == {"first": "1", "second": "2"} and repo.ran() == ["a"]


@pytest.mark.seeds(quick=0, long=4)
def test_kills_at_any_moment_leave_the_same_branch(repo, seed):
    # It counts git's calls, and kills the driver a moment into the chosen one.
    shim = f"""
        #!/bin/sh
        echo >> "$SIDE/calls"
        if [ $(wc -l < "$SIDE/calls") -eq "$KILL_AT" ]; then (sleep $PAUSE; kill -9 $PPID) & fi
        exec {shutil.which("git")} "$@"
    """
    repo.write("ignored/git", shim).chmod(0o755)
    resolve = "grep '^[a-z]' shared.txt | sort -u > t; mv t shared.txt"
    repo.chart(
        "abc",
        {"work": step("echo $K | tee $K > shared.txt"), "resolve": step(resolve)},
        on_conflict="resolve",
    )
    chance, command, kills = random.Random(seed), ("run", "chart.json", "--run-id", "r"), 0
    while True:
        (repo.side / "calls").write_text("")
        env = {
            "PATH": f"{repo.root / 'ignored'}:{repo.env['PATH']}",
            "KILL_AT": str(chance.randint(8, 45) + kills),
            "PAUSE": str(chance.randint(0, 8) / 1000),
        }
        if (done := repo.run(*command, env=env, status=None)).returncode != -9:
            break
        command, kills = ("resume", "r"), kills + 1
    assert done.returncode == 0 and kills, done.stderr
    assert repo.changed() == {"a": "a", "b": "b", "c": "c", "shared.txt": "a\nb\nc"}
    repo.assert_untouched()


def test_a_kill_just_after_the_commit_that_resolves_a_conflict_leaves_one_such_commit(repo):
    shim = f"""
        #!/bin/sh
        case "$*" in *"merge --quit") kill -9 $PPID; exit 1;; esac
        exec {shutil.which("git")} "$@"
    """
    repo.write("ignored/git", shim).chmod(0o755)
    states = {"work": step("echo $K > shared.txt"), "resolve": step(KEEP_BOTH)}
    repo.chart("ab", states, concurrency=1, on_conflict="resolve")
    repo.run(
        "run",
        "chart.json",
        "--run-id",
        "r",
        env={"PATH": f"{repo.root}/ignored:{repo.env['PATH']}"},
        status=-9,
    )
    repo.run("resume", "r")
    assert repo.changed() == {"shared.txt": "a\nb"}
    assert repo.git("log", "--format=%s", BRANCH).count("items#b.resolve: DONE") == 1


def test_a_redo_rebuilds_the_branch_from_the_kept_items(repo):
    repo.chart("abc", COUNT + "ls > $K$n", concurrency=1, after=step("echo ?[0-9] >> seen", env={}))
    repo.go()
    old = repo.git("rev-parse", BRANCH)
    repo.run("redo", "r", "items#a")
    repo.run("redo", "r", "items#b")
    files = repo.changed()
    assert set(files) == {"a2", "b2", "c1", "seen"} and files["seen"] == "a2 b2 c1"
    assert files["a2"].split() == ["a2", "shared.txt", "sub"] and repo.ran() == list("aabbc")
    assert "a1" not in repo.git("log", "--name-only", "--format=", BRANCH)
    assert repo.git("for-each-ref", "--contains", old)
    repo.assert_untouched()


@pytest.mark.slow
def test_a_redo_drops_an_items_work_from_the_resolution_of_a_siblings_conflict(repo):
    states = {"work": step(COUNT + "echo $K$n | tee $K$n > shared.txt"), "resolve": step(KEEP_BOTH)}
    repo.chart("ab", states, concurrency=1, on_conflict="resolve")
    repo.go()
    repo.run("redo", "r", "items#a")
    assert repo.changed() == {"a2": "a2", "b1": "b1", "shared.txt": "a2\nb1"}


@pytest.mark.slow
def test_a_redo_reaches_an_item_that_is_in_the_middle_of_a_conflict(repo):
    work = step(COUNT + "echo > $K$n; [ $K$n = a2 ] || echo $K$n > shared.txt")
    repo.chart("ab", {"work": work, "ask": gate()}, concurrency=1, on_conflict="ask")
    repo.go(status=3)
    summary = repo.json("redo", "r", "items#a", status=3)
    repo.run("respond", "r", summary["gates"][0]["seq_id"], "GO")
    assert repo.changed() == {"a2": "", "b1": "", "shared.txt": "b1"}


def test_kept_work_that_builds_on_redone_work_stops_the_run_by_name(repo):
    def region(script):
        return {"kind": "compound", "initial": "edit", "states": {"edit": step(script), "done": FINAL}}

    second = "until git log --format=%s | grep -q one.edit; do sleep 0.05; done; echo two > shared.txt"
    both = {"kind": "parallel", "states": {"one": region("echo one > shared.txt"), "two": region(second)}}
    repo.chart("a", {"both": both | {"on_done": "done"}})
    repo.go()
    error = repo.json("redo", "r", "items#a.both.one.edit", status=4)["error"]
    assert error["code"] == "REBUILD_CONFLICT" and "redo 'items#a.both.two.edit'" in error["message"]
    repo.run("redo", "r", "items#a.both.two.edit")
    assert repo.changed() == {"shared.txt": "two"}


def test_a_retry_starts_a_failed_item_clean(repo):
    work = step(COUNT + "echo > $K$n; test $K$n != b1", on_error="lost")
    repo.chart("ab", {"work": work, "lost": {"kind": "final", "outcome": "failed"}})
    assert len(repo.go()["failed_items"]) == 1
    assert repo.json("retry", "r")["failed_items"] == []
    assert set(repo.changed()) == {"a1", "b2"}


@pytest.mark.slow
def test_a_rewind_moves_the_branch_back_and_a_fork_has_its_own(repo):
    repo.chart("ab", COUNT + "echo > $K$n", before=step("echo > plan", "items", {}), after=gate())
    repo.go(status=3)
    assert repo.refusal("fork", "r", "--workdir", repo.side)["code"] == "NOT_A_REPOSITORY"
    repo.run("fork", "r", "--run-id", "f")
    repo.run("rewind", "r", "--before", "items")
    assert set(repo.changed()) == {"plan"}
    repo.run("delete", "r", "--yes")
    repo.git("gc", "-q", "--prune=now")
    repo.run("redo", "f", "items#a", status=3)
    assert set(repo.changed("hyperchart/f")) == {"plan", "a2", "b1"}


@pytest.mark.slow
def test_maps_nest_and_may_be_entered_again(repo):
    env = KEY | {"OUTER": "${{ key('items') }}", "V": "${{ visit() }}"}
    inner = {
        "kind": "map",
        "over": {"x": 0, "y": 0},
        "worktree": True,
        "initial": "work",
        "states": {"work": step("echo $V >> $OUTER$K", env=env), "done": FINAL},
        "on_done": "done",
    }
    again = {"action": shell("grep 2 ax", exit_events={"0": "END", "1": "MORE"})}
    repo.chart("ab", {"inner": inner}, after=again | {"transitions": {"END": "done", "MORE": "items"}})
    repo.go()
    assert repo.changed() == dict.fromkeys(["ax", "ay", "bx", "by"], "1\n2")


def test_a_run_that_cannot_have_worktrees_is_refused_before_it_exists(repo):
    def refusal(**how):
        return repo.refusal("run", repo.root / "chart.json", "--run-id", "r", **how)

    repo.chart("a", "true")
    assert refusal(cwd=repo.side)["code"] == "NOT_A_REPOSITORY"
    repo.git("init", "-q", repo.side)
    assert refusal(cwd=repo.side)["code"] == "NO_COMMITS"
    repo.write("shared.txt", "edited")
    repo.write("sub/new é.txt", "new")
    assert "shared.txt, sub/new é.txt." in refusal()["message"]
    repo.git("branch", BRANCH)
    assert refusal()["code"] == "BRANCH_EXISTS"
    assert repo.json("runs")["runs"] == []


def test_the_manuals_example_ends_with_both_entries(repo):
    page = (Path(__file__).parents[2] / "docs/worktrees.md").read_text()
    repo.write("charts/changelog.yaml", page.split("```yaml")[2].split("```")[0])
    repo.write("charts/notes.txt", "Beside the chart, and no part of the project.")
    repo.run("run", "charts/changelog.yaml", "--run-id", "r")
    assert repo.changed() == {"CHANGES": "- A smaller cache\n- Faster parsing"}
    assert repo.branches() == [BRANCH, "main"]
