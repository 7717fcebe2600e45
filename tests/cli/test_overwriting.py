"""A command that writes a file replaces only its own kind."""

import os
import zipfile
from pathlib import Path

import pytest
from support.hosting import chart, gate

import hyperchart as hc
from hyperchart._mcp.install import install
from hyperchart._settings import load_settings
from hyperchart._web import write_page

WRITERS = {
    "archive": lambda file: hc.open_run("r").export(file),
    "page": lambda file: write_page(load_settings(), "r", file),
    "page of a chart": lambda file: write_page(load_settings(), "c.json", file),
}


@pytest.fixture
def run(project, monkeypatch):
    project.write("c.json", chart(ask=gate()))
    monkeypatch.setattr(os, "environ", dict(project.env))
    monkeypatch.chdir(project.root)
    return hc.run("c.json", run_id="r")


@pytest.mark.parametrize("kind", WRITERS)
def test_any_other_file_is_kept(project, run, kind):
    with zipfile.ZipFile("book.xlsx", "w") as book:
        book.writestr("hyperchart.json", "{}")
    project.write("index.html", '<!doctype html>\n<html lang="en">\n<title>Notes on Hyperchart</title>')
    project.write("keys.txt", "PK is short for primary key")
    Path("link").symlink_to("c.json")
    WRITERS["page" if kind == "archive" else "archive"](Path("other"))
    for file in map(Path, ("book.xlsx", "index.html", "keys.txt", "c.json", "link", "other")):
        before = file.read_bytes()
        with pytest.raises(hc.HyperchartError, match=f"{file} exists"):
            WRITERS[kind](file)
        assert file.read_bytes() == before


@pytest.mark.parametrize("kind", WRITERS)
def test_an_empty_file_or_its_own_kind_is_replaced_by_a_private_one(run, kind):
    (file := Path("out")).touch()
    for _ in range(2):
        file.chmod(0o644)
        WRITERS[kind](file)
        assert file.stat().st_size > 0 and file.stat().st_mode & 0o777 == 0o600


def test_explore_replaces_only_a_scenario(project):
    stuck = {"action": {"kind": "user", "prompt": "?"}, "transitions": {"OK": "done", "NO": "spin"}}
    spin = {"action": {"kind": "user", "prompt": "?"}, "transitions": {"AGAIN": "spin"}}
    project.write("c.json", chart(ask=stuck, spin=spin))
    file = project.root / project.json("explore", "c.json", "--out", "out", status=1)["findings"][0]["file"]
    project.run("explore", "c.json", "--out", "out", status=1)
    file.write_text('{"mine": true}')
    assert "no scenario" in project.refusal("explore", "c.json", "--out", "out")["message"]
    assert file.read_text() == '{"mine": true}'


def test_each_skill_that_an_install_replaces_is_kept(tmp_path):
    skill, saved = install("claude", tmp_path).skill, []
    for text in ("first", "second"):
        skill.write_text(text)
        saved.append(install("claude", tmp_path).saved)
    assert [file.read_text() for file in saved] == ["first", "second"]
