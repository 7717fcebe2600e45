"""A project that is copied or moved with its home works in the new place, and never in the old one."""

import os
import shutil
from pathlib import Path

import pytest
from msgspec import structs
from support.cli import Project
from support.services import Postgres, shared

import hyperchart as hc
from hyperchart._machine import facts
from hyperchart._runtime.engine import Engine
from hyperchart._web.site import Site

CHART = """\
id: c
output: ${{ result('after', 'stdout') }}
initial: before
states:
  before:
    action: {kind: script, command: sh, args: [-c, 'echo first > a.txt'], artifacts: {text: a.txt}}
    transitions: {DONE: ask}
  ask: {action: {kind: user, prompt: Go on}, transitions: {OK: after}}
  after:
    action:
      kind: script
      command: sh
      args: [-c, 'echo "$PWD $HYPERCHART_CHART_DIR" | tee b.txt']
      exit_events: {0: DONE}
    transitions: {DONE: done}
  done: {kind: final}
"""


@pytest.fixture(params=["sqlite"])
def old(request, tmp_path, monkeypatch):
    """A project whose runs work in `work/`, which is the current folder."""
    for name in [name for name in os.environ if name.startswith("HYPERCHART_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    if request.param == "postgres":
        monkeypatch.setenv("HYPERCHART_STORE", shared(Postgres).new_address())
    root = tmp_path.resolve() / "old"
    for name in ("charts", "work"):
        (root / name).mkdir(parents=True)
    (root / "hyperchart.toml").touch()
    (root / "charts/c.yaml").write_text(CHART)
    monkeypatch.chdir(root / "work")
    return root


both_stores = pytest.mark.parametrize("old", ["sqlite", "postgres"], indirect=True)


def start(run_id="r"):
    return hc.run("../charts/c.yaml", run_id=run_id)


def go(how, source, name):
    target = source.parent / name
    how(source, target)
    os.chdir(target)
    return target


def finish(run_id="r"):
    """Where the last action ran, and where it found its chart."""
    run = hc.open_run(run_id)
    return tuple(map(Path, run.respond(run.gates[0].seq_id, "OK").output.split()))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def workdirs():
    with Engine() as engine:
        site = Site(engine.settings)
    try:
        return {each.run_id: Path(each.workdir) for each in site.client.summaries()}
    finally:
        site.close()


def as_the_first_release_stored_it(monkeypatch):
    def create(store, files, chart, new):
        return store.create(files.local.name, chart, [structs.replace(new[0], generated_id=None)])

    with monkeypatch.context() as patch:
        patch.setattr("hyperchart._journal.blobs.ownership.create_run", create)
        start()


@both_stores
@pytest.mark.parametrize("how", [shutil.copytree, shutil.move])
@pytest.mark.parametrize("first_release", [False, True])
def test_a_run_goes_on_in_the_new_place(old, how, first_release, monkeypatch):
    as_the_first_release_stored_it(monkeypatch) if first_release else start()
    new = go(how, old, "new")
    before = contents(old)
    assert workdirs() == {"r": new / "work"}
    assert finish() == (new / "work", new / "charts")
    (new / "charts/c.yaml").write_text(CHART.replace("first", "edited"))
    assert not hc.open_run("r").explain().compatible
    hc.open_run("r").redo(stale=True)
    assert (new / "work/a.txt").read_text() == "edited\n"
    assert contents(old) == before
    newer = go(how, new, "newer")
    assert finish() == (newer / "work", newer / "charts")


@both_stores
def test_the_original_still_works_in_its_own_place(old):
    start()
    go(shutil.copytree, old, "new")
    hc.open_run("r").resume()
    os.chdir(old)
    assert workdirs() == {"r": old / "work"}
    assert finish() == (old / "work", old / "charts")


def test_a_copy_inside_the_original_is_followed_once(old, tmp_path):
    start()
    shutil.move(shutil.copytree(old, tmp_path / "copy"), new := old / "inner")
    os.chdir(new)
    hc.open_run("r").fork(run_id="early")
    hc.open_run("r").resume()
    hc.open_run("r").fork(run_id="late", to=4).resume()
    hc.open_run("early").resume()
    assert {finish(run) for run in ("r", "early", "late")} == {(new / "work", new / "charts")}
    with Engine() as engine:
        assert len(list(engine.store.read("r", kinds=(facts.Moved,)))) == 1


def test_going_back_restarting_and_exporting_stay_in_the_new_place(old, tmp_path, monkeypatch):
    for name in ("rewound", "restarted", "exported"):
        start(name)
    new = go(shutil.copytree, old, "new")
    before = contents(old)
    hc.open_run("rewound").rewind(to=1).resume()
    again = hc.open_run("restarted").restart()
    hc.open_run("exported").export(tmp_path / "run.zip")
    assert finish("rewound") == finish(again.id) == (new / "work", new / "charts")
    monkeypatch.setenv("HYPERCHART_HOME", str(tmp_path / "other/.hyperchart"))
    hc.import_run(tmp_path / "run.zip")
    assert finish("exported") == (new / "work", new / "charts")
    assert contents(old) == before


def test_a_copy_that_lacks_the_chart_does_not_reach_back_for_it(old):
    start()
    new = go(shutil.copytree, old, "new")
    (new / "charts/c.yaml").unlink()
    with pytest.raises(hc.HyperchartError, match=str(new / "charts/c.yaml")):
        hc.open_run("r").resume()


def test_a_chart_outside_the_project_follows_only_if_it_came_along(old):
    (old / "work/hyperchart.toml").touch()
    start("along"), start("alone")
    new = go(shutil.copytree, old, "new")
    os.chdir(new / "work")
    assert finish("along") == (new / "work", new / "charts")
    os.chdir(shutil.copytree(old / "work", alone := old.parent / "alone"))
    assert finish("alone") == (alone, old / "charts")


def test_a_home_that_moves_alone_leaves_its_runs_where_they_are(old, tmp_path, monkeypatch):
    start()
    (tmp_path / "disk").mkdir()
    monkeypatch.setenv("HYPERCHART_HOME", shutil.move(str(old / ".hyperchart"), tmp_path / "disk"))
    assert finish() == (old / "work", old / "charts")


@pytest.mark.parametrize("old", ["postgres"], indirect=True)
def test_another_checkout_of_a_shared_store_is_no_move(old):
    start()
    go(
        lambda source, target: shutil.copytree(source, target, ignore=lambda *_: [".hyperchart"]),
        old,
        "clone",
    )
    assert finish() == (old / "work", old / "charts")
    assert workdirs() == {"r": old / "work"}


@pytest.mark.parametrize("goes_on", [False, True])
@pytest.mark.parametrize("first_release", [False, True])
def test_a_copy_leaves_the_originals_files_in_a_shared_blobs_folder_alone(
    old, goes_on, first_release, monkeypatch
):
    monkeypatch.setenv("HYPERCHART_BLOBS", str(blobs := old.parent / "blobs"))
    as_the_first_release_stored_it(monkeypatch) if first_release else start()
    before = contents(blobs)
    go(shutil.copytree, old, "new")
    if goes_on:
        finish()
        assert contents(blobs).items() > before.items()
        assert contents(blobs / "runs/r") == before
    hc.open_run("r").delete()
    assert contents(blobs) == before
    monkeypatch.chdir(old / "work")
    hc.open_run("r").delete()
    assert not contents(blobs)


def test_a_worker_runs_the_functions_of_the_new_place(tmp_path):
    project = Project(tmp_path, HYPERCHART_HOME="")
    project.write(
        "steps.py",
        """
        import os
        from pathlib import Path

        def note() -> None:
            if Path("crash").exists():
                os._exit(9)
            Path("where.txt").write_text(__file__)
        """,
    )
    note = {
        "action": {"kind": "function", "module": "steps", "name": "note"},
        "transitions": {"DONE": "done"},
    }
    project.write(
        "c.json", {"id": "c", "initial": "note", "states": {"note": note, "done": {"kind": "final"}}}
    )
    project.write("crash", "")
    project.run("run", "c.json", status=9)
    before = contents(old := project.root)
    project.root = shutil.copytree(old, tmp_path.resolve() / "new", ignore=lambda *_: ["crash"])
    with project.start("worker"):
        project.wait_for_status("complete")
    assert project.read("where.txt") == str(project.root / "steps.py")
    assert contents(old) == before
