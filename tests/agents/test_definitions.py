import re

import pytest
from support.model_server import finish

import hyperchart as hc
from hyperchart._actions.agents.models import cost_of
from hyperchart._machine import facts
from hyperchart._settings import Price, Settings

CLEAN = "---\nname: worker\ntools: Read, Bash\nthinking: off\n---\nCount.\n\nCarefully, é.\n"
MEANING = {"prompt": "Count.\n\nCarefully, é.", "tools": ["Bash", "Read"], "thinking": "off"}


@pytest.fixture(autouse=True)
def obliging(server):
    server.script(finish("DONE"))


def pinned(project):
    assert project.go().status == "complete"
    return project.journal(facts.RunStarted)[0].pin.agents["worker"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", " \t\n").rstrip(),
        CLEAN.replace("Read, Bash", "[Read, Bash]"),
        CLEAN.replace("Read, Bash", "\n- Read\n- Bash"),
        CLEAN.replace("Read, Bash", "Read,Bash,  # no more"),
        CLEAN.replace("name: worker", "description: Use when: sheep. <example>user: 'Hi\n  more</example>"),
        CLEAN.replace("name: worker", "color: red\nhooks:\n  model: x\nmodel:"),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(project, text):
    (project.root / "agents/worker.md").write_bytes(text.encode())
    assert pinned(project) == MEANING


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"---\nmodel: a\nmodel: b\n---\n", "worker.md:3: 'model' is already on line 2"),
        (b"---\nmodel: a\nCount.", "worker.md:1: the frontmatter never ends"),
        (b"---\nname: a\ntools: [read\n---\n", "worker.md:3: the frontmatter is not YAML"),
        (b"---\ntools: {read: true}\n---\n", "worker.md:2: 'tools' must be a list"),
        (b"---\nsystemPromptMode: add\n---\n", "replace or append"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_at_its_line(project, content, words):
    (project.root / "agents/worker.md").write_bytes(content)
    refusal = project.refused()
    assert refusal.code == "INVALID_AGENT" and words in refusal.message


def test_the_nearest_definition_is_used_and_a_missing_one_says_where_it_was_sought(project, server):
    shared = (".agents", ".claude/agents", ".pi/agents")
    folders = [
        project.root / "agents",
        *(root / name for root in (project.root, project.user) for name in shared),
    ]
    for folder in folders:
        project.write(folder / "worker.md", str(folder))
    for folder in folders:
        hc.run("chart.json")
        assert server.requests.pop().system == str(folder)
        (folder / "worker.md").unlink()
    refusal = project.refused()
    assert refusal.code == "AGENT_NOT_FOUND" and all(str(folder) in refusal.message for folder in folders)


@pytest.mark.parametrize(
    ("action", "frontmatter", "model"),
    [
        ({"model": "openai-chat:own"}, "role: wise\nmodel: openai-chat:defined", "own"),
        ({}, "role: wise\nmodel: openai-chat:defined", "cast"),
        ({}, "model: openai-chat:defined", "defined"),
        ({}, "model: inherit", "given"),
        ({}, "model: haiku", "claude-haiku-5-5"),
        ({}, "model: anthropic/claude-sonnet-4-6:high", "claude-sonnet-4-6"),
    ],
)
def test_the_model_is_the_actions_the_roles_the_definitions_or_the_default(
    project, server, action, frontmatter, model
):
    project.configure('[roles]\nwise = "openai-chat:cast"')
    project.define(frontmatter)
    project.chart(**action)
    assert project.go(model="openai-chat:given").error is None
    assert server.requests[0].model == model


@pytest.mark.parametrize(
    ("action", "tools"),
    [
        ({}, {"read_file", "search_files", "run_command"}),
        ({"tools": ["Edit"]}, {"edit_file"}),
        ({"tools": []}, set()),
    ],
)
def test_a_toolset_adds_to_the_tools_and_an_action_replaces_both(project, server, action, tools):
    project.configure('[toolsets]\nlooking = ["read", "grep"]')
    project.define("tools: Bash, TodoWrite\ntoolset: looking")
    project.chart(**action)
    project.go()
    assert set(server.requests[0].tools) == {*tools, "finish"}


def test_instructions_come_from_the_repositorys_root_down_to_the_working_directory(project, server, tmp_path):
    (project.root / ".git").mkdir()
    for folder in (tmp_path, project.root, project.root / "barn", project.root / "field"):
        project.write(folder / "AGENTS.md", f"Rule of {folder.name}.")
    project.define("tools: read")
    project.go(workdir=project.root / "barn")
    assert re.findall(r"Rule of (.*)\.", server.requests[0].system) == ["project", "barn"]


@pytest.mark.parametrize(
    ("settings", "reported", "cost"),
    [({}, None, 3), ({}, 1, 3), ({}, 9, 9), ({"claude-sonnet-4-6": Price(input=2, output=10)}, 9, 2)],
)
def test_a_cost_is_by_the_users_price_or_else_the_higher_of_the_published_and_the_reported(
    tmp_path, settings, reported, cost
):
    usage = facts.Usage(model="claude-sonnet-4-6", input_tokens=1000, cost_usd=reported and reported / 1000)
    found = cost_of(usage, Settings(project=tmp_path, home=tmp_path, prices=settings))
    assert found == pytest.approx(cost / 1000)
