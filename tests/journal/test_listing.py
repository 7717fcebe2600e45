"""Finding runs and facts by index, on SQLite and on Postgres."""

import sqlite3
from contextlib import closing, contextmanager

import pytest
from msgspec.structs import replace
from support.journals import claim, history, refused, started
from support.services import Postgres, shared

from hyperchart._journal import open_store
from hyperchart._machine.facts import ActionCompleted, Resumed, RunEnded, RunStarted, Stopped
from hyperchart._settings import Settings

FAR = 2**60


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path):
    address = shared(Postgres).new_address() if request.param == "postgres" else None
    return Settings(project=tmp_path, home=tmp_path / "home", store=address)


@pytest.fixture
def store(settings):
    with closing(open_store(settings)) as store:
        yield store


def add(store, run_id, chart="demo", **tags):
    return store.create(run_id, chart, [replace(started(), tags=tags)])


def ids(store, **wanted):
    return " ".join(record.id for record in store.records(**wanted))


def test_runs_are_found_by_status_chart_and_tags_newest_first(store):
    add(store, "a", tenant="north", tier="gold").park({"status": "waiting"}, None)
    add(store, "b", "other", tenant="north").park({"status": "complete"}, None)
    add(store, "c", tenant="south").park({"status": "waiting"}, None)
    add(store, "d").park({"status": "failed"}, None)
    for wanted, expected in [
        ({}, "d c b a"),
        ({"limit": 2}, "d c"),
        ({"limit": 0}, ""),
        ({"status": "waiting"}, "c a"),
        ({"status": "waiting", "limit": 1}, "c"),
        ({"status": "stopped"}, ""),
        ({"chart": "other"}, "b"),
        ({"chart": "Other"}, ""),
        ({"tags": {"tenant": "north"}}, "b a"),
        ({"tags": {"tenant": "north", "tier": "gold"}}, "a"),
        ({"tags": {"tier": "north"}}, ""),
        ({"tags": {"tenant": "north"}, "status": "waiting", "chart": "demo", "limit": 1}, "a"),
    ]:
        assert ids(store, **wanted) == expected, wanted
    assert store.record("a").tags == {"tenant": "north", "tier": "gold"}


@pytest.mark.parametrize(
    "text", ["", "a\0b", "\ud800", "':%s?", "".join(map(chr, range(0x4E00, 0x6000)))], ids=len
)
def test_any_text_can_be_a_tag_or_a_charts_id(store, text):
    add(store, "a", text, **{text: text}).release()
    add(store, "b", f"{text}!", **{text: f"{text}!"}).release()
    assert ids(store, chart=text) == ids(store, tags={text: text}) == "a"
    assert (store.due(0, charts=[text]), store.record("a").tags) == (["a"], {text: text})


def test_a_copy_has_the_tags_of_its_original_and_a_deleted_run_leaves_none(store):
    add(store, "a", tenant="north").release()
    store.create_parked("copy", "demo", store.read("a"))
    store.delete("a")
    add(store, "a")
    assert ids(store, tags={"tenant": "north"}) == "copy"


def test_a_run_that_is_not_parked_is_a_candidate_for_the_statuses_that_it_can_have(store):
    add(store, "live", tenant="north").park({"status": "failed"}, None)
    store.acquire("live")
    add(store, "killed", "other").release()
    ended = RunEnded(seq=2, at=0, path="", outcome="complete")
    store.create("ended", "demo", [started(), ended]).release()
    store.create_parked("imported", "demo", [started(), Stopped(seq=2, at=0, code="STOPPED", message="")])
    assert ids(store, status="running") == ids(store, status="waiting") == "imported live"
    assert ids(store, status="interrupted") == "imported ended killed"
    assert ids(store, status="complete") == ids(store, status="failed") == "ended"
    assert ids(store, status="stopped") == "imported"
    assert ids(store, status="interrupted", chart="other") == "killed"
    assert ids(store, status="running", tags={"tenant": "north"}) == "live"


def test_a_run_that_is_put_back_keeps_its_status_only_if_nothing_was_written(store):
    add(store, "a").park({"status": "complete", "chart": "renamed"}, None)
    store.acquire("a").park(None, None)
    assert (ids(store, status="complete", chart="renamed"), ids(store, status="waiting")) == ("a", "")
    lease = store.acquire("a")
    lease.append([claim(2)])
    lease.park(None, None)
    store.acquire("a").park(None, None)
    assert (ids(store, status="complete"), ids(store, status="waiting")) == ("", "a")


def test_only_the_runs_of_the_given_charts_are_due(store):
    for chart in ("mine", "theirs"):
        add(store, f"{chart}-killed", chart).release()
        add(store, f"{chart}-timed", chart).park(None, 5)
        add(store, f"{chart}-live", chart)
    assert store.due(FAR, charts={"mine", "none"}) == ["mine-killed", "mine-timed"]
    assert store.due(FAR, charts=()) == []


def test_a_snapshot_is_replaced_checked_and_removed_with_its_run(store, settings):
    lease = add(store, "a")
    assert store.snapshot("a") is store.snapshot("none") is store.snapshot("\0") is None
    for snapshot in (b"first", b"", bytes(range(256))):
        lease.save_snapshot(snapshot)
        assert store.snapshot("a") == snapshot
    lease.release()
    with refused("RUN_DEPOSED"):
        lease.save_snapshot(b"late")
    store.delete("a")
    lease = add(store, "a")
    assert store.snapshot("a") is None
    lease.save_snapshot(b"whole")
    execute(settings, "UPDATE {}snapshots SET body = substr(body, 1, 6)")
    assert store.snapshot("a") is None


def execute(settings, query):
    if settings.store:
        return shared(Postgres).execute(query.replace("{}", "hyperchart_"), settings.store)
    with closing(sqlite3.connect(settings.home / "journal.db")) as db, db:
        return db.execute(query.replace("{}", "")).fetchall()


@contextmanager
def reads_little(store):
    """Fails if the block's queries go through thousands of rows."""
    if store.settings.store is None:
        steps = []
        store.file._reader.set_progress_handler(lambda: steps.append(1), 100)
        yield
        assert len(steps) < 15
        return
    query = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
        WHERE relnamespace = current_schema()::regnamespace"""
    with store.pool.connection() as db, db.transaction(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(store.pool, "run", lambda work: work(db))
        before = db.execute(query).fetchone()[0]
        yield
        assert db.execute(query).fetchone()[0] - before < 200


def test_a_few_runs_are_found_among_10000_without_reading_those(store, settings):
    add(store, "rare", "other", tenant="north").park({"status": "failed"}, 5)
    add(store, "live")
    add(store, "killed").release()
    execute(
        settings,
        """WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < 10000)
        INSERT INTO {}runs (id, chart, created_at, draft, parked, seq, driver, wake_at, status, status_epoch)
        SELECT 'r' || n, '"demo"', 0, false, true, 0, '', 1000, '"waiting"', 1 FROM counted""",
    )
    if settings.store:
        execute(settings, "ANALYZE {}runs")
    store.record("rare")
    for wanted, expected in [
        ({"limit": 1}, "r10000"),
        ({"status": "failed"}, "rare"),
        ({"status": "failed", "chart": "demo"}, ""),
        ({"status": "running", "chart": "demo"}, "live"),
        ({"status": "interrupted"}, "killed"),
        ({"status": "waiting", "limit": 1}, "r10000 live"),
        ({"status": "waiting", "chart": "other"}, ""),
        ({"chart": "other"}, "rare"),
        ({"chart": "demo", "limit": 1}, "r10000"),
        ({"tags": {"tenant": "north"}}, "rare"),
        ({"tags": {"tenant": "north"}, "chart": "demo", "status": "waiting"}, ""),
    ]:
        with reads_little(store):
            assert ids(store, **wanted) == expected
    with reads_little(store):
        assert store.due(10, charts=["demo", "other"]) == ["killed", "rare"]


def test_rare_facts_are_found_in_a_long_run_without_reading_it(store, settings):
    resumed = Resumed(seq=5001, at=0)
    store.create("a", "demo", [*history(5000), resumed, claim(5002)])
    add(store, "b")
    assert list(store.read("a", after=5000, kinds=[Resumed, ActionCompleted])) == [resumed, claim(5002)]
    if settings.store:
        execute(settings, "ANALYZE {}facts")
    with reads_little(store):
        assert list(store.read("a", kinds=[RunStarted, Resumed, Stopped])) == [started(), resumed]
        assert list(store.read("a", after=1, kinds=[RunStarted])) == []
