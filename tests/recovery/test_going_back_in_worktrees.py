"""A redone edit is applied once also where git ignores the file."""

import pytest
from support.repository import Repository, step

LOG = {"log": "ignored/log"}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    return Repository(tmp_path).adopt(monkeypatch)


@pytest.mark.parametrize("seed", ["", "seed"])
def test_in_the_runs_worktree(repository, seed):
    before = step(f"mkdir -p ignored; echo {seed} > ignored/log" if seed else "true", "items", env={})
    after = step("echo edit >> ignored/log", env={}, artifacts=LOG)
    repository.chart(["a"], "true", before=before, after=after)
    run = repository.begin()
    for _ in range(2):
        assert run.redo("after").status == "complete"
        assert (repository.worktree() / "ignored/log").read_text().split() == [*seed.split(), "edit"]


def test_in_an_items_worktree_after_a_failure(repository):
    work = step('echo edit >> ignored/log; test -e "$SIDE/mended"', artifacts=LOG)
    repository.chart(["a"], {"seed": step("mkdir ignored; echo seed > ignored/log", "work"), "work": work})
    run = repository.begin()
    (repository.side / "mended").touch()
    assert run.retry().status == "complete"
    assert (repository.worktree() / "ignored/log").read_text().split() == ["seed", "edit"]
