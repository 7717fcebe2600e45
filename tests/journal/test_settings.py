"""Where settings come from, and what is said about wrong ones."""

import os
import re
from pathlib import Path

import pytest
from support.journals import refused

from hyperchart._settings import Role, Settings, load_settings


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("HYPERCHART_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    (tmp_path / "config" / "hyperchart").mkdir(parents=True)
    (tmp_path / "mon projet é" / "src" / "deep").mkdir(parents=True)
    return tmp_path / "mon projet é"


def test_the_project_is_the_nearest_marked_folder_or_else_the_git_root(project):
    deep = project / "src" / "deep"
    (project / ".git").touch()
    assert load_settings(deep) == Settings(project=project, home=project / ".hyperchart")
    (project / "src" / "hyperchart.toml").touch()
    assert load_settings(deep).project == project / "src"
    (deep / ".hyperchart").mkdir()
    assert load_settings(deep).project == deep


def test_the_environment_beats_the_project_which_beats_the_user(project, tmp_path, monkeypatch):
    user = 'model = "u"\nexecutor = "u"\nshared_workdir = true\n[roles]\nfast = "u"\ndeep = "u"'
    (tmp_path / "config/hyperchart/hyperchart.toml").write_text(user)
    (project / "hyperchart.toml").write_text('model = "p"\nexecutor = "p"\nroles.deep.thinking = "high"')
    monkeypatch.setenv("HYPERCHART_MODEL", "e")
    monkeypatch.setenv("HYPERCHART_EXECUTOR", "")
    settings = load_settings(project)
    assert (settings.model, settings.executor, settings.shared_workdir) == ("e", "p", True)
    assert settings.roles == {"fast": Role(model="u"), "deep": Role(thinking="high")}


def test_a_folder_is_relative_to_the_file_that_names_it_or_to_the_current_one(project, monkeypatch):
    (project / "hyperchart.toml").write_text('blobs = "files"')
    monkeypatch.chdir(project / "src")
    monkeypatch.setenv("HYPERCHART_HOME", "state")
    settings = load_settings()
    assert (settings.blobs, settings.home) == (str(project / "files"), project / "src" / "state")


def test_a_bom_and_crlf_change_nothing(project):
    (project / "hyperchart.toml").write_bytes(
        b'\xef\xbb\xbfmodel = "m"  \r\n[toolsets]\r\nlook = ["read"]\r\n'
    )
    settings = load_settings(project)
    assert (settings.model, settings.toolsets) == ("m", {"look": ("read",)})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b'modle = "m"', "'modle'; did you mean 'model'?"),
        (b"model = 4", "'model': expected str, got int"),
        (b'roles = "m"', "'roles': expected table"),
        (b'[roles.deep]\nthinkng = "high"', "'roles.deep.thinkng'; did you mean 'thinking'?"),
        (b'[toolsets]\nlook = ["read", 1]', "'toolsets.look[1]': expected str"),
        (b'[mcp.docs]\ncommand = "x"\nargs = "y"', "'mcp.docs.args': expected array"),
        (b"[mcp.docs]", "either 'command' or 'url'"),
        (b'store = "mysql://me:hush@db/x"', "'store' must be a postgresql:// address"),
        (b'blobs = "gs://bucket"', "'blobs' must be a folder or an s3:// address"),
        (b'model = "m"\nmodel = "n"\n', "line 2"),
        ('model = "m"'.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(project, text, words):
    (project / "hyperchart.toml").write_bytes(text)
    with refused("INVALID_SETTINGS", str(project / "hyperchart.toml"), words):
        load_settings(project)


def test_the_examples_in_the_manual_are_valid(project):
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    examples = re.findall(r"```toml[^\n]*\n(.*?)```", page, re.DOTALL)
    assert examples
    for example in examples:
        (project / "hyperchart.toml").write_text(example)
        assert load_settings(project) != Settings(project=project, home=project / ".hyperchart")
