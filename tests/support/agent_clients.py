"""Setting each real agent client up against the loopback model server, in a scratch home."""

import json
import os
from pathlib import Path

from support.model_server import KEY, ModelServer
from support.services import require

EXECUTORS = ("builtin", "claude", "pi", "acp")
MODELS = {
    "builtin": "openai-chat:scripted",
    "claude": "anthropic:claude-sonnet-4-6",
    "pi": "loopback:scripted",
    "acp": "loopback:scripted",
}
PRICES = "".join(f'[prices."{model}"]\ninput = 2\noutput = 10\n' for model in sorted(set(MODELS.values())))
REQUEST_USD = 0.003
"""What one reply of the server costs at those prices."""


def cleared_env(home: Path, server: ModelServer) -> dict[str, str]:
    """A whole environment: nothing of the real one but PATH."""
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", **server.env}


def set_up(executor: str, home: Path, server: ModelServer) -> tuple[dict[str, str], str]:
    """The environment and the `hyperchart.toml` with which this executor talks to the server."""
    env = cleared_env(home, server)
    settings = f'executor = "{executor}"\nmodel = "{MODELS[executor]}"\n{PRICES}'
    installed = str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hyperchart-ci")
    if executor == "pi":
        pi = require("pi", "Pi with `source .ci/agent-clients`", f"{installed}/npm/bin")
        env["PATH"] = os.pathsep.join([os.path.dirname(pi), f"{installed}/bin", env["PATH"]])
        provider = {"baseUrl": f"{server.url}/v1", "api": "openai-completions", "apiKey": KEY}
        (home / ".pi/agent").mkdir(parents=True, exist_ok=True)
        models = {"providers": {"loopback": {**provider, "models": [{"id": "scripted"}]}}}
        (home / ".pi/agent/models.json").write_text(json.dumps(models))
    if executor == "acp":
        opencode = require("opencode", "OpenCode with `source .ci/agent-clients`", f"{installed}/npm/bin")
        settings += f'[executors.acp]\ncommand = [{json.dumps(opencode)}, "acp"]\n'
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{server.url}/v1", "apiKey": KEY},
            "models": {"scripted": {}},
        }
        config = {
            "provider": {"loopback": provider},
            "enabled_providers": ["loopback"],
            "permission": "ask",
            "agent": {"title": {"disable": True}},
            "snapshot": False,
        }
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
        for feature in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"):
            env[f"OPENCODE_DISABLE_{feature}"] = "1"
        env |= {"OPENCODE_PURE": "1", "npm_config_offline": "true", "npm_config_registry": server.url}
    return env, settings
