"""Keyed items: their ids, and what a changed list leaves alone."""

import asyncio
import random
import re
import subprocess

import pytest
from support.services import Postgres, shared

import hyperchart as hc
from hyperchart._machine.items import item_id
from hyperchart._runtime.revise.plans import plan_lines
from hyperchart.testing import explore, simulate

CALLS: list[str] = []
LISTED: list[object] = []
ITEM = hc.item()


@pytest.fixture(autouse=True, params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def place(request, tmp_path, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("HYPERCHART_STORE", shared(Postgres).new_address())
    (tmp_path / "hyperchart.toml").touch()
    monkeypatch.chdir(tmp_path)
    CALLS.clear()


@hc.function
def prepare() -> None:
    pass


@hc.function
def listing() -> list[object]:
    return LISTED


@hc.function
def work(name: str, step: str = "") -> str:
    CALLS.append(name + step)
    return name.upper()


def mapped(*, key=None, over=None, hermetic=False, gate=False, reads=ITEM):
    ls = hc.state(listing(), transitions={"DONE": "m"})
    first = hc.state(work(name=reads), hermetic=hermetic, transitions={"DONE": "ask" if gate else "end"})
    states = {"first": first, "end": hc.final()}
    if gate:
        states["ask"] = hc.state(hc.user(prompt="Well?"), transitions={"YES": "then"})
        states["then"] = hc.state(work(name=reads, step="2"), transitions={"DONE": "end"})
    over = hc.result(ls) if over is None else over
    m = hc.map(over=over, key=key, initial="first", states=states, on_done="end")
    before = hc.state(prepare(), transitions={"DONE": "ls"})
    states = {"prepare": before, "ls": ls, "m": m, "end": hc.final()}
    return hc.chart(id="c", initial="prepare", states=states, output=hc.join_result_of(first))


def started(chart, items, **options):
    LISTED[:] = items
    run = hc.run(chart, **options)
    CALLS.clear()
    return run


def test_ids_are_safe_stable_and_distinct():
    rng = random.Random(0)
    keys = {
        "",
        "a",
        "A",
        "é",
        "e\u0301",
        "con",
        "..",
        "a.lock",
        "-x",
        "\ud800",
        "x" * 64,
        "x" * 65,
        "x" * 9999,
    }
    keys |= {"".join(rng.choices("aAé日 ./-_#~\n", k=rng.randrange(90))) for _ in range(1500)}
    keys |= set(map(item_id, keys))
    ids = set(map(item_id, keys))
    assert len(ids) == len(keys)
    assert all(re.fullmatch("[a-z0-9_][a-z0-9_-]{0,63}", id) for id in ids) and "con" not in ids
    assert [item_id(key) for key in ("7", "my-task", "q1/Ré port.pdf")] == [
        "7",
        "my-task",
        "q1-re-port-pdf--c093bf526cdbe81f",
    ]


@pytest.mark.parametrize(
    ("key", "items", "told"),
    [
        (hc.item(), ["a", "b", "a"], "item 0 ('a') and item 2 ('a') both have the key 'a'"),
        (hc.item(), [7, "7"], "item 0 (7) and item 1 ('7') both have"),
        (hc.item(), ["a", True], "the key of item 1 (true) is true, not text or an integer"),
        (hc.item().id, [{"id": 1}, {}], "item 1 ({}) has no key"),
    ],
)
def test_keys_that_will_not_do_fail_the_run(key, items, told):
    assert told in started(mapped(key=key, reads=hc.key()), items).error.message


def test_a_mapping_with_bad_keys_is_shown_the_form_that_takes_them():
    args = {"files": {"b/1.txt": "x", "a.txt": "y"}}
    assert "key: ${{ key() }}" in hc.run(mapped(over=hc.arg("files")), args=args).error.message
    run = hc.run(mapped(over=hc.arg("files"), key=hc.key(), reads=hc.key()), args=args)
    assert [id.partition("--")[0] for id in run.output] == ["B-1-TXT", "A-TXT"]


@pytest.mark.parametrize(
    ("key", "code"),
    [(lambda _: "id", "INVALID_PART"), (hc.run_id(), "INVALID_MAP"), (lambda n: n == "a", "SCHEMA_MISMATCH")],
)
def test_check_refuses_a_key(key, code):
    with pytest.raises(hc.HyperchartError, match=code):
        hc.run(mapped(over=["a"], key=key))


@pytest.mark.parametrize("source", ["result", "argument"])
def test_only_new_items_run_and_joins_follow_the_list(source):
    rng, names = random.Random(1), [f"Doc/{n}.txt" for n in range(8)]
    items = names[:4]
    chart = mapped(key=lambda name: name, over=hc.arg("items") if source == "argument" else None)
    run = started(chart, items, args={"items": items})
    for _ in range(5):
        before, items = items, rng.sample(names, rng.randrange(1, 8))
        LISTED[:] = items
        run.redo("ls") if source == "result" else run.redo(args={"items": items})
        assert sorted(CALLS) == sorted(set(items) - set(before))
        assert run.output == [name.upper() for name in items]
        CALLS.clear()


@pytest.mark.parametrize("state", ["", ".first"])
def test_a_path_with_a_key_is_told_the_id(state):
    run = started(mapped(key=hc.item()), ["docs/a.md", "docs/a"])
    with pytest.raises(hc.HyperchartError, match=f"write m#{item_id('docs/a.md')}{state}$"):
        run.redo(f"m#docs/a.md{state}")


def test_a_dry_run_makes_up_items_with_keys():
    chart = mapped(key=ITEM.id, reads=hc.key())
    assert simulate(chart).outcome == "complete" and not explore(chart).findings


def test_an_item_that_changed_runs_again_though_its_inputs_are_equal():
    items = [{"id": "a", "v": 1}, {"id": "b", "v": 1}]
    run = started(mapped(key=hc.item().id, reads=hc.item().id), items)
    LISTED[1] = {"id": "b", "v": 2}
    run.redo("ls")
    assert CALLS == ["b"]


@pytest.mark.parametrize(("paths", "ran"), [(["prepare"], "ab"), (["m"], "ab"), (["ls", "m#b"], "b")])
def test_keyed_items_still_run_when_they_are_named_or_follow_other_work(paths, ran):
    started(mapped(key=hc.item()), ["a", "b"]).redo(*paths)
    assert sorted(CALLS) == list(ran)


@pytest.mark.parametrize("bad", [["a", "a"], [object()]], ids=["equal keys", "no result"])
@pytest.mark.parametrize(("again", "ran"), [("ls", "c"), ("prepare", "abc")])
def test_items_keep_their_work_past_a_list_that_failed(bad, again, ran):
    run = started(mapped(key=hc.item()), ["a", "b"])
    LISTED[:] = bad
    run.redo("ls")
    assert run.status == "failed"
    LISTED[:] = "cba"
    run.redo(again)
    assert (sorted(CALLS), run.output) == (list(ran), list("CBA"))


def test_an_item_that_a_list_was_without_runs_when_it_comes_back():
    run = started(mapped(key=hc.item()), ["a", "b"])
    for LISTED[:] in ("a", "ab"):
        run.redo("ls")
    assert CALLS == ["b"]


def test_items_keep_their_work_past_a_mistaken_argument():
    run = started(mapped(key=hc.item(), over=hc.arg("items")), [], args={"items": ["a", "b"]})
    run.redo(args={"items": ["b", "b"]})
    run.redo(args={"items": ["c", "b", "a"]})
    assert (CALLS, run.output) == (["c"], list("CBA"))


def test_an_item_whose_file_changed_runs_again(tmp_path):
    ls = hc.state(listing(), transitions={"DONE": "m"})
    cat = hc.state(hc.script("sh", ["-c", "cat $0 >> log", ITEM], reads=[ITEM]), transitions={"DONE": "end"})
    m = hc.map(
        over=hc.result(ls), key=ITEM, initial="cat", states={"cat": cat, "end": hc.final()}, on_done="end"
    )
    for name in "ab":
        (tmp_path / name).write_text(f"{name} ")
    run = started(hc.chart(id="c", initial="ls", states={"ls": ls, "m": m, "end": hc.final()}), ["a", "b"])
    (tmp_path / "b").write_text("edited ")
    run.redo("ls")
    assert sorted((tmp_path / "log").read_text().split()) == ["a", "b", "edited"]


def test_a_kept_item_is_not_asked_again():
    run = started(mapped(key=hc.item(), gate=True), ["a"])
    run.respond("m#a.ask", "YES")
    LISTED.insert(0, "new")
    run.redo("ls")
    assert [gate.path for gate in run.gates] == ["m#new.ask"] and CALLS == ["a2", "new"]


def test_an_application_hears_of_no_gate_in_a_kept_item():
    async def story():
        chart = mapped(key=hc.item(), gate=True)
        async with hc.Runtime(charts=[chart]) as runtime:
            run = await (await runtime.start(chart, {}, run_id="r")).wait()
            await (await run.respond("m#a.ask", "YES")).wait()
            await (await run.redo("ls")).wait()
            return [event.type async for event in run.events() if event.type.startswith("gate")]

    LISTED[:] = ["a"]
    assert asyncio.run(story()) == ["gate_opened", "gate_answered"]


def test_a_hermetic_action_is_reused_at_another_position():
    run = started(mapped(hermetic=True), [f"d{n}" for n in range(40)])
    LISTED.insert(0, "new")
    lines = list(plan_lines(run.redo("ls").plan))
    assert CALLS == ["new"] and run.output == [name.upper() for name in LISTED]
    assert lines[1] == "runs again 1 action"
    assert lines[3:] == ["probably reuses 40 actions, where the inputs come out equal: m.first x40"]


def test_a_target_does_not_take_the_result_of_an_item_that_is_gone():
    run = started(mapped(hermetic=True), ["a", "a"])
    LISTED.pop()
    run.redo("ls").redo("m#0.first")
    assert CALLS == ["a"]


def test_the_plan_for_a_long_map_is_short():
    items = [f"d{n}" for n in range(40)]
    run = started(mapped(key=hc.item(), over=hc.arg("items")), [], args={"items": items})
    lines = list(plan_lines(run.redo(args={"items": ["new", *items[1:]]}, dry_run=True).plan))
    assert lines[2:] == ["runs again 0 actions", "adds 1 item: m#new", "removes 1 item: m#d0"]
    [row] = list(plan_lines(run.redo("m", dry_run=True).plan))[2:]
    assert row.startswith("  m.first x40: function")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["result", pytest.param("argument", marks=pytest.mark.slow)])
def test_items_with_worktrees_keep_their_work(source, tmp_path, tmp_path_factory):
    def git(*words):
        identity = ["-c", "user.name=T", "-c", "user.email=t@example.com"]
        return subprocess.run(["git", *identity, *words], check=True, capture_output=True, text=True).stdout

    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "Start")
    log = tmp_path_factory.mktemp("outside") / "log"
    note = hc.script(
        "sh", ["-c", 'echo "$N" | tee -a "$0" > "$K.out"', str(log)], env={"N": hc.item(), "K": hc.key()}
    )
    ls = hc.state(listing(), transitions={"DONE": "m"})
    m = hc.map(
        over=hc.arg("items") if source == "argument" else hc.result(ls),
        key=hc.item(),
        worktree=True,
        initial="note",
        states={"note": hc.state(note, transitions={"DONE": "end"}), "end": hc.final()},
        on_done="end",
    )
    chart = hc.chart(id="c", initial="ls", states={"ls": ls, "m": m, "end": hc.final()})
    run = started(chart, ["a", "B/b"], args={"items": ["a", "B/b"]}, run_id="r")
    for items in ["c", "B/b"], ["B/b", "c", "d"]:
        LISTED[:] = items
        run.redo("ls") if source == "result" else run.redo(args={"items": items})
        assert run.status == "complete"
        assert git("ls-tree", "--name-only", "hyperchart/r").split() == sorted(
            f"{item_id(n)}.out" for n in items
        )
    assert sorted(log.read_text().split()) == ["B/b", "a", "c", "d"]
