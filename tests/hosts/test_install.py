"""`hyperchart install`, and the skill that it installs."""

import json
import stat
from pathlib import Path

import pytest
from support.manual import follow, page

from hyperchart._mcp.install import PLUGIN

SKILL = PLUGIN / "skills/hyperchart/SKILL.md"
FILES = {"claude": ".claude.json", "pi": ".pi/agent/mcp.json"}
THEIRS = {"theme": "søt \ud83d", "mcpServers": {"other": {"command": "x"}, "hyperchart": {"env": {"A": "1"}}}}


def settings(project, host):
    file = Path(project.env["HOME"], FILES[host])
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


@pytest.mark.parametrize(
    ("host", "encoding", "newline"),
    [
        ("claude", "utf-8", "\n"),
        ("claude", "utf-8-sig", "\r\n"),
        ("pi", "utf-8-sig", "\r\n"),
        ("pi", "utf-16", "\r\n"),
    ],
)
def test_other_settings_are_kept_however_an_editor_saved_them(project, host, encoding, newline):
    file = settings(project, host)
    file.write_text(json.dumps(THEIRS, indent="\t").replace("\\u00f8", "ø"), encoding, newline=newline)
    done = project.json("install", host)
    text = file.read_bytes().decode()
    found = json.loads(text)
    assert found["mcpServers"]["hyperchart"]["args"][-1] == "mcp"
    for key in ("command", "args", "exposure"):
        found["mcpServers"]["hyperchart"].pop(key, None)
    assert found == THEIRS and text.startswith(f'{{{newline}\t"theme": "søt')
    assert Path(done["skill"]).read_bytes() == SKILL.read_bytes()
    written = file.stat().st_ino
    assert project.json("install", host) == done and file.stat().st_ino == written


@pytest.mark.parametrize(
    "content",
    [
        b'{"a": 1, // why\n}',
        b"[]",
        b'{"mcpServers": []}',
        b'{"a": "\xe9"}',
        b'{"mcpServers": {"hyperchart": {"url": "u"}}}',
    ],
)
def test_settings_that_cannot_be_understood_are_left_alone(project, content):
    (file := settings(project, "pi")).write_bytes(content)
    refusal = project.refusal("install", "pi")
    assert refusal["code"] == "INVALID_HOST_SETTINGS" and str(file) in refusal["message"]
    assert list(file.parent.iterdir()) == [file] and file.read_bytes() == content


def test_a_linked_private_file_stays_so_and_an_edited_skill_is_saved(project):
    (real := project.write("dotfiles/claude.json", "")).chmod(0o600)
    settings(project, "claude").symlink_to(real)
    Path(project.json("install", "claude")["skill"]).write_text("Mine")
    assert Path(project.json("install", "claude")["saved"]).read_text() == "Mine"
    assert "hyperchart" in json.loads(real.read_text())["mcpServers"]
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


def test_the_hosts_own_variables_choose_the_folder(project, tmp_path):
    env = {"CLAUDE_CONFIG_DIR": str(tmp_path / "c"), "PI_CODING_AGENT_DIR": str(tmp_path / "p")}
    assert project.json("install", "claude", env=env)["settings"] == str(tmp_path / "c/.claude.json")
    assert project.json("install", "pi", env=env)["skill"] == str(tmp_path / "p/skills/hyperchart/SKILL.md")


def test_a_project_s_files_name_no_path_of_this_machine(project):
    project.run("install", "claude", "--project")
    assert json.loads(project.read(".mcp.json")) == json.loads((PLUGIN / ".mcp.json").read_text())
    assert project.read(".claude/skills/hyperchart/SKILL.md") == SKILL.read_text()
    assert not any(Path(project.env["HOME"]).iterdir())


def test_the_skill_s_chart_passes_its_check_and_plays_its_scenario(project):
    follow(SKILL.read_text(), project)
    played = project.json("simulate", "summarise", "--scenario", "scenario.json")
    tasks = [each["task"] for each in played["invocations"] if each["path"] == "combine"]
    assert tasks == ["Sum up the notes. Feedback: none yet", "Sum up the notes. Feedback: Shorter."]


def test_the_manual_for_hosts_can_be_followed(project):
    follow(page("hosts.md"), project)
