"""Setting each real agent client up against the loopback model server, in a scratch home."""

import json
import os
from pathlib import Path

import pytest
from support.model_server import KEY, ModelServer
from support.services import require

from hyperchart._actions.agents.sandbox.confinement import obstacle

_IN_CI = os.environ.get("CI") == "true"
EXECUTORS = ("builtin", "claude", "pi", "acp")
PRESETS = ("codex", "gemini")
"""The executors that are `acp` set up for one agent."""
MODELS = {
    "codex": "openai:gpt-6.1-sol",
    "gemini": "google:gemini-3.8-flash",
    "builtin": "openai-chat:scripted",
    "claude": "anthropic:claude-sonnet-4-6",
    "pi": "loopback:scripted",
    "acp": "anthropic:claude-sonnet-4-6",
}
PRICES = "".join(f'[prices."{model}"]\ninput = 2\noutput = 10\n' for model in sorted(set(MODELS.values())))
REQUEST_USD = 0.003
"""What one reply of the server costs at those prices."""
_QUIET_CODEX = """\
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, remote_plugin = false, apps = false }
"""
_QUIET_GEMINI = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
}


def cleared_env(home: Path, server: ModelServer) -> dict[str, str]:
    """A whole environment: nothing of the real one but PATH. A laptop may go without a sandbox."""
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    if not _IN_CI and obstacle():
        (home / ".config/hyperchart").mkdir(parents=True, exist_ok=True)
        (home / ".config/hyperchart/hyperchart.toml").write_text('sandbox = "off"\n')
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", **server.env}


def require_sandbox() -> None:
    """Where none can start the test is skipped, or fails under CI=true."""
    if why := obstacle():
        (pytest.fail if _IN_CI else pytest.skip)(why)


def set_up(executor: str, home: Path, server: ModelServer) -> tuple[dict[str, str], str]:
    """The environment and the `hyperchart.toml` with which this executor talks to the server."""
    env = cleared_env(home, server)
    settings = f'executor = "{executor}"\nmodel = "{MODELS[executor]}"\n{PRICES}'
    installed = str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hyperchart-ci")
    env["PATH"] = os.pathsep.join([f"{installed}/npm/bin", f"{installed}/bin", env["PATH"]])

    def client(program: str) -> str:
        setup = "source .ci/services && source .ci/agent-clients"
        return require(program, "it from npm", f"{installed}/npm/bin", setup=setup)

    if executor == "pi":
        client("pi")
        provider = {"baseUrl": f"{server.url}/v1", "api": "openai-completions", "apiKey": KEY}
        (home / ".pi/agent").mkdir(parents=True, exist_ok=True)
        models = {"providers": {"loopback": {**provider, "models": [{"id": "scripted"}]}}}
        (home / ".pi/agent/models.json").write_text(json.dumps(models))
    if executor == "acp":
        program = client("claude-agent-acp")
        settings += f'[executors.acp]\ncommand = [{json.dumps(program)}]\nmode = "default"\n'
        env |= {
            "ANTHROPIC_MODEL": "claude-sonnet-4-6",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }
    if executor == "codex":
        client("codex-acp")
        (home / ".codex").mkdir(exist_ok=True)
        (home / ".codex/config.toml").write_text(_QUIET_CODEX)
    if executor == "gemini":
        client("gemini")
        (home / ".gemini").mkdir(exist_ok=True)
        (home / ".gemini/settings.json").write_text(json.dumps(_QUIET_GEMINI))
    return env, settings
