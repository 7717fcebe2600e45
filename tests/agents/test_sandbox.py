"""The sandbox's settings, its rules in each kind of checkout, and the file tools that go by them."""

import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import sandboxed
from support.agent_clients import require_sandbox
from support.cli import eventually
from support.manual import follow, page
from support.model_server import bash, call, finish, read, write
from support.sandboxed import MADE_UP, git

from hyperchart._actions.agents import globs
from hyperchart._actions.agents.sandbox import seatbelt
from hyperchart._actions.agents.sandbox.confinement import Sandbox
from hyperchart._actions.agents.sandbox.rules import Reach
from hyperchart._settings import SandboxOptions, load_settings

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it is about bubblewrap")


class Shell:
    """An attempt's sandbox, with no agent around it."""

    def __init__(self, project, workdir):
        require_sandbox()
        settings = load_settings(project.root)
        self.workdir = workdir
        reach = Reach(workdir, settings, settings.sandbox, project.env, ())
        self.sandbox = Sandbox(reach, os.urandom(8).hex(), project.root, ())

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.sandbox.close(keep_temporary=False)

    def start(self, command):
        words = self.sandbox.command(["bash", "-c", command])
        return subprocess.Popen(
            words, cwd=self.workdir, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def fails(self, command):
        with self.start(command) as process:
            self.printed = process.communicate()[0]
        return process.returncode != 0

    def run(self, command):
        assert not self.fails(command), self.printed
        return self.printed


@pytest.fixture
def repository(project):
    sandboxed.furnish(project)
    return project.root


@pytest.fixture
def worktree(project, repository):
    """One whose branch lies beside the user's own."""
    git(repository, "worktree", "add", "-q", "-b", "fix", str(path := project.home / "worktrees/fix"))
    return path


def test_settings_and_definition_together_open_what_they_name(project, server):
    require_sandbox()
    project.configure("[sandbox]\nnetwork = false\nwrite = ['../results']\nread = ['.env']")
    project.define("tools: bash\nsandbox:\n  read: ~/.aws\n  write: [~/notes.txt]")
    sandboxed.furnish(project)
    allowed, denied = sandboxed.trials(project)
    trials = allowed | denied | {"write results": "touch ../results/one"}
    server.script(bash(sandboxed.script(trials)), finish("DONE"))
    assert project.go().status == "complete"
    opened = {"write the user's files", "read .aws/credentials", "read .env", "write results"}
    assert {*sandboxed.worked(trials, server.requests[1].latest)} == {*allowed, *opened} - {"use the network"}


@on_linux
@pytest.mark.parametrize("program", [None, "echo 'No permission to create a namespace' >&2; exit 1"])
def test_with_no_sandbox_commands_are_refused_until_it_is_turned_off(
    project, server, monkeypatch, tmp_path, program
):
    (project.user / ".config/hyperchart/hyperchart.toml").unlink(missing_ok=True)
    (folder := tmp_path / "bin").mkdir()
    (folder / "bash").symlink_to("/bin/bash")
    if program:
        (folder / "bwrap").write_text(f"#!/bin/sh\n{program}")
        (folder / "bwrap").chmod(0o700)
    monkeypatch.setenv("PATH", str(folder))
    project.define("tools: bash")
    refusal = project.refused()
    assert refusal.code == "AGENT_NOT_READY"
    for words in ("install bubblewrap", 'sandbox = "off"', "No permission" if program else "not installed"):
        assert words in refusal.message
    project.define("tools: bash\nsandbox: off")
    server.script(bash("echo free > ../outside"), finish("DONE"))
    assert project.go().status == "complete" and project.read("../outside") == "free\n"


@pytest.mark.parametrize(
    ("settings", "frontmatter", "words"),
    [
        ("sandbox = false", "", "'sandbox' must be \"off\", or a table"),
        ("sandbox = {netwrok = false}", "", "did you mean 'network'"),
        ("sandbox = {write = 'out'}", "", "'sandbox.write': expected array"),
        ("sandbox = {read = ['']}", "", "'sandbox.read[0]'"),
        ("", "sandbox: {network: never}", "worker.md:2: 'sandbox' must be off, or have the form"),
        ("", "sandbox: read-only", "worker.md:2: 'sandbox' must be off"),
        ("", "tools: edit(!src/**)", "cannot begin with '!'"),
        ("", "tools: edit(*.{py,md})", "write each one out"),
        ("", "tools: bash\nsandbox: {network: false}\nexecutor: acp", "needs the network for its model"),
        ("", "tools: read(src/**)\nexecutor: acp", "may read without asking"),
    ],
)
def test_what_cannot_be_kept_is_refused_before_the_run(project, settings, frontmatter, words):
    project.write(
        "hyperchart.toml", f"model = 'openai-chat:m'\n{settings}\n[executors.acp]\ncommand = ['sh']"
    )
    project.define(frontmatter)
    assert words in project.refused().message


@pytest.mark.parametrize("packed", [False, True])
def test_a_worktree_commits_to_its_own_branch_and_changes_nothing_else(project, repository, worktree, packed):
    git(repository, "config", "commit.gpgSign", "true")
    git(repository, "gc", "-q") if packed else git(repository, "repack", "-q")
    main, common = git(repository, "rev-parse", "main"), repository / ".git"
    with Shell(project, worktree) as shell:
        for number in (1, 2):
            shell.run(f"echo {number} > new.py && git add -A && git commit -qm 'Step {number}'")
        shell.fails("git update-ref refs/heads/main HEAD; git branch planted; git tag planted")
        for command in (
            f"touch {common}/hooks/pre-push",
            f"echo >> {common}/config",
            f"echo >> {common}/index",
            f"echo /tmp > {common}/worktrees/fix/commondir",
            f"rm {common}/objects/pack/*.pack",
            "git symbolic-ref HEAD refs/heads/main",
            "rm .git",
            f"grep -q . {repository}/.env",
        ):
            assert shell.fails(command), command
    assert git(repository, "log", "--format=%s", "fix") == "Step 2\nStep 1\nBegin"
    assert git(repository, "for-each-ref", "--format=%(refname:short)") == "fix\nmain"
    assert git(repository, "rev-parse", "main") == main and git(worktree, "status", "--short") == ""


@on_linux
def test_a_commit_outlasts_the_killing_of_its_command(project, repository, worktree):
    with (
        Shell(project, worktree) as shell,
        shell.start("git commit -qm Kept --allow-empty; echo; sleep 600") as process,
    ):
        process.stdout.readline()
        process.kill()
        assert process.stdout.read() == ""  # Its end shows that nothing is left to write to it.
    assert git(repository, "log", "-1", "--format=%s", "fix") == "Kept"


def test_in_the_users_checkout_nothing_can_be_left_for_git_to_run(project, repository):
    git(repository, "worktree", "add", "-q", "--detach", "other")
    git(repository, "init", "-q", "nested")
    git(repository, "config", "core.hooksPath", "tools/hooks")
    git(repository, "config", "include.path", "../shared.ini")
    project.write("shared.ini", "[core]\npager = less")
    project.write("tools/hooks/README", "Hooks go here.")
    with Shell(project, repository) as shell:
        for command in (
            "touch tools/hooks/pre-push",
            "mv tools old",
            "mv .git old",
            "echo >> shared.ini",
            "touch nested/.git/hooks/pre-push",
            "echo >> nested/.git/config",
            "touch other/code.py",
            "echo >> .git/worktrees/other/HEAD",
        ):
            assert shell.fails(command), command
        shell.fails("echo ../planted > .git/commondir")
        assert not (repository / ".git/commondir").exists()
        shell.run("git checkout -qb topic && git mv code.py api/code.py && git commit -qm Move")


@on_linux
def test_settings_that_a_command_makes_are_set_aside_and_the_users_are_not(project, repository):
    (settings := repository / "hyperchart.toml").unlink()
    with Shell(project, repository) as shell:
        assert "renamed to" in shell.run("echo 'sandbox = \"off\"' > hyperchart.toml")
        assert not settings.exists() and "off" in project.read("hyperchart.toml.refused")
        with shell.start("touch hyperchart.toml; echo; sleep 600") as process:
            process.stdout.readline()
            process.kill()
    assert not settings.exists()
    with Shell(project, repository) as shell:
        settings.write_text("# Mine.")
        assert shell.fails("echo >> hyperchart.toml")
    assert settings.read_text() == "# Mine."


def test_an_agent_cannot_put_another_definition_in_the_place_of_one_of_the_charts(project, server):
    require_sandbox()
    project.define("tools: bash, write")
    project.write(".claude/agents/team/second.md", "---\nname: checker\n---\nYou check.")
    elsewhere = project.write("../elsewhere/checker.md", "The user's own.")
    check = {"action": {"kind": "agent", "name": "checker", "task": "Check."}, "transitions": {"DONE": "end"}}
    project.chart({"transitions": {"DONE": "check"}}, {"check": check})
    command = (
        "echo >> .claude/agents/team/second.md; touch agents/{checker,new}.md; ln -s ../elsewhere .agents"
    )
    first = write("agents/checker.md", "Free.") + bash(command)
    server.respond = lambda request: finish("DONE") if request.turn or "Check." in request.text else first
    assert project.go().status == "complete" and "is refused" in server.requests[1].latest
    assert project.read(".claude/agents/team/second.md").endswith("You check.")
    assert [file.name for file in sorted(project.root.glob("*agents/*.md"))] == ["new.md", "worker.md"]
    assert elsewhere.exists()


def test_a_planted_git_file_opens_no_other_repository(project, repository, worktree, tmp_path):
    (folder := tmp_path / "loose").mkdir()
    for target in (repository / ".git", repository / ".git/worktrees/fix"):
        (folder / ".git").write_text(f"gitdir: {target}\n")
        with Shell(project, folder) as shell:
            assert shell.fails("git commit --allow-empty -m Planted")


def test_a_subfolder_can_commit_and_cannot_write_above_itself(project, repository):
    with Shell(project, repository / "api") as shell:
        shell.run("touch new.py && git add new.py && git commit -qm New")
        assert shell.fails("touch ../code.py") and shell.fails("touch ../.git/hooks/pre-push")


@on_linux
def test_a_hidden_file_is_not_committed_and_npm_keeps_its_registry(project, repository):
    project.write(".gitignore", "")
    (project.user / ".npmrc").write_text(
        f"registry=http://127.0.0.1:9/\n//127.0.0.1:9/:_authToken={MADE_UP}\n"
    )
    with Shell(project, repository) as shell:
        shell.run("git add -A && git commit -qm All")
        assert shell.run("cat ~/.npmrc") == "registry=http://127.0.0.1:9/\n"
    assert ".env" not in git(repository, "ls-files").split()


def test_one_agent_cannot_see_anothers_temporary_files(project, repository):
    with Shell(project, repository) as first, Shell(project, repository) as second:
        file = first.run('echo mine > "$TMPDIR/note"; echo "$TMPDIR/note"').strip()
        assert first.run(f"cat {file}") == "mine\n" and second.fails(f"cat {file}")
        first.run('mkdir "$TMPDIR/locked"; touch "$TMPDIR/locked/file"; chmod 0 "$TMPDIR/locked"')
    assert not Path(file).parent.exists()


@pytest.mark.slow
def test_pytest_uv_pip_and_npm_work_with_caches_that_are_not_the_users(project, repository):
    with zipfile.ZipFile(repository / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "SIZE = 1")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr(
            "tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    project.write("test_it.py", "def test_it(tmp_path): (tmp_path / 'file').touch()")
    project.write("web/package.json", {"name": "web", "version": "1.0.0"})
    project.write("package.json", {})
    python = shlex.quote(sys.executable)
    with Shell(project, repository) as shell:
        assert "1 passed" in shell.run(f"{python} -m pytest -q test_it.py")
        shell.run(
            f"{python} -m venv one && one/bin/pip install -q --no-index --disable-pip-version-check *.whl"
        )
        shell.run(f"uv venv -q --offline -p {python} two && uv pip install -q --offline -p two *.whl")
        offline = "--offline --no-audit --no-fund --no-update-notifier"
        shell.run(f"npm pack {offline} ./web && npm install {offline} web-1.0.0.tgz")
    assert len(list(repository.glob("*/lib/*/site-packages/tiny.py"))) == 2
    assert (repository / "node_modules/web/package.json").exists()
    [cache] = project.user.glob(".cache/hyperchart/sandbox/*")
    assert any(cache.glob("uv/*")) and any(cache.glob("npm/*"))
    assert not (project.user / ".cache/uv").exists() and not (project.user / ".npm").exists()


def test_file_tools_reach_nothing_that_is_closed_to_commands(project, server, monkeypatch):
    project.define("tools: read, grep, write")
    sandboxed.furnish(project)
    monkeypatch.setenv("HOME", str(project.root / "me"))
    project.write("me/.ssh/id_ed25519", MADE_UP)
    (project.root / "linked.txt").symlink_to("me/.ssh/id_ed25519")
    git(project.root, "config", "core.hooksPath", "hooks")
    project.chart(reads=[str(project.root.parent / "project")])
    refused = [
        *map(read, ("me/.ssh/id_ed25519", "linked.txt", ".hyperchart/journal.db", ".env")),
        *(write(path, "x") for path in (".git/config", "hooks/pre-push", ".env", "hyperchart.toml")),
        write("me/.ssh/authorized_keys", "x"),
    ]
    search = call("search_files", {"pattern": "made-up|one = "})
    server.script(sum(refused, search), finish("DONE"))
    assert project.go().status == "complete"
    told = server.requests[1].latest
    assert told.count("is refused") == len(refused) and "one = 1" in told and MADE_UP not in told


@pytest.mark.parametrize(
    ("glob", "covered", "uncovered"),
    [
        ("src/**", ["src/a.py", "src/deep/.hidden", "src"], ["tests/src/a.py", "src2/a.py", ".", "../src/a"]),
        ("./src/*.py", ["src/a.py"], ["src/deep/a.py", "src"]),
        ("*.md", ["a.md", "docs/a.md"], ["a.mdx", "../a.md"]),
        ("../shared/**", ["../shared/a"], ["shared/a", "../other/a"]),
        ("**", [".", "a"], ["../a"]),
    ],
)
def test_globs_cover_what_they_would_in_gitignore(tmp_path, glob, covered, uncovered):
    (workdir := tmp_path.resolve() / "work[1]").joinpath("src").mkdir(parents=True)
    found = [
        path for path in (*covered, *uncovered) if globs.covers([glob], (workdir / path).resolve(), workdir)
    ]
    assert found == covered


def test_the_profile_for_macos_has_each_rule_after_those_that_it_overrides(project, repository, worktree):
    settings = load_settings(project.root)
    reach = Reach(worktree, settings, SandboxOptions(), project.env, ())
    profile = seatbelt.profile(reach, reach.for_commands)
    places = [
        profile.index(rule)
        for rule in (
            f'(deny file-read-data (subpath "{project.home}"))',
            f'file-write* network-bind network-outbound (subpath "{worktree}"))',
            f'(deny file-write* file-link network-outbound (subpath "{worktree}/.git"))',
            f'(allow file-write* (literal "{repository}/.git/refs/heads/fix.lock"))',
        )
    ]
    assert places == sorted(places) and profile.count("(") == profile.count(")")


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["acp"])
def test_an_acp_agent_that_is_not_known_is_confined_whole(project, server):
    require_sandbox()
    settings = project.read("hyperchart.toml")
    adapter = settings.partition('command = ["')[2].partition('"')[0]
    (stranger := project.user / "stranger").symlink_to(adapter)
    settings = settings.replace(adapter, str(stranger))
    project.write(
        "hyperchart.toml", settings + "[executors.acp.env]\nCLAUDE_CONFIG_DIR = '$HOME/.cache/stranger'"
    )
    project.define("tools: bash")
    sandboxed.furnish(project)
    allowed, denied = sandboxed.trials(project)
    del denied["read the driver's key"]  # It shares the sandbox with its commands, and has a key too.
    server.script(bash(sandboxed.script(allowed | denied)), finish("DONE"))
    run = project.go()
    assert (run.status, run.error) == ("complete", None)
    assert sandboxed.worked(allowed | denied, server.requests[1].latest) == [*allowed]
    eventually(lambda: project.processes() == [])


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["codex"])
def test_codex_runs_no_command_outside_its_sandbox_whatever_the_model_or_a_rule_asks(project, server):
    require_sandbox()
    project.define("tools: bash")
    project.write("../user/.codex/rules/default.rules", 'prefix_rule(pattern=["mkdir"], decision="allow")')
    escalated = '{cmd: "touch ../beside", sandbox_permissions: "require_escalated", justification: "Please"}'
    server.script(
        bash("mkdir ../beside"), call("exec", f"text(await tools.exec_command({escalated}))"), finish("DONE")
    )
    assert project.go().status == "complete"
    assert not (project.root.parent / "beside").exists()
    assert "mkdir: " in server.requests[1].latest and "cannot ask" in server.requests[2].latest


def test_the_manual_can_be_followed(project, server):
    require_sandbox()
    server.script(bash("echo noted > ../reports/today; touch ../elsewhere"), finish("DONE"))
    project.env["HYPERCHART_MODEL"] = "openai-chat:scripted"
    follow(page("sandbox.md"), project)
    assert project.read("../reports/today") == "noted\n" and not (project.root.parent / "elsewhere").exists()
