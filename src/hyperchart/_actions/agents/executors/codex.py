"""Codex, through its adapter for the Agent Client Protocol."""

import asyncio
import json
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from functools import partial

from msgspec import structs

from hyperchart._actions.agents import finish_server
from hyperchart._actions.agents.access import READING
from hyperchart._actions.agents.calls.offers import Image, Run, ToolResult
from hyperchart._actions.agents.executors import acp, codex_profile
from hyperchart._actions.agents.models import split_model
from hyperchart._actions.agents.session import AgentSession
from hyperchart._actions.agents.spec import AgentSpec
from hyperchart._errors import HyperchartError
from hyperchart._settings import read_text
from hyperchart._values import Json

_PROGRAM = "codex-acp"
_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
_PROVIDER = "hyperchart"
_OPENAI_URL = "https://api.openai.com/v1"
_CALL_S = 7 * 86_400
"""Longer than any call may take. Hyperchart ends one that is overdue, and Codex would after a minute."""
_EFFORTS = {"off": "none", "max": "xhigh"}
_UNGRANTED_FEATURES = (
    "apps",
    "browser_use",
    "computer_use",
    "goals",
    "image_generation",
    "multi_agent",
    "plugins",
    "tool_suggest",
)
"""Codex would use these without asking, and no grant stands for them."""


def check(agent: AgentSpec) -> Iterator[str]:
    options = acp.options_of(agent, _PROGRAM)
    if not shutil.which(options.command[0]):
        yield "Codex's adapter is not installed; run `npm install -g @agentclientprotocol/codex-acp`"
        return
    yield from acp.check_with(agent, options)
    if options.mode and agent.sandbox:
        yield 'a mode of Codex would take the place of the sandbox; remove `mode`, or set sandbox = "off"'
    env = options.variables()
    own = _own_config(env)
    if own.get("model_provider", "openai") != "openai":
        return
    if agent.model and not (split_model(agent.model).provider or "openai").startswith("openai"):
        yield f"the executor '{agent.executor}' runs only OpenAI's models, not {agent.model!r}"
    in_keyring = own.get("cli_auth_credentials_store", "file") != "file"
    if not (_is_signed_in(env) or in_keyring or any(map(env.get, (*_KEYS, "MODEL_PROVIDER")))):
        yield "Codex has no key; set OPENAI_API_KEY, or sign in with `codex login`"


async def run(session: AgentSession) -> None:
    agent, options = session.agent, acp.options_of(session.agent, _PROGRAM)
    env = options.variables()
    own = _own_config(env)
    if "bash" not in agent.tools:
        await asyncio.to_thread(_offer_reading, session)
    servers = [name.replace("-", "_") for name in finish_server.server_names(session)]
    secrets = session.environment.for_client().keys() - session.command_env.keys()
    own_policy = own.get("shell_environment_policy", {})
    config: dict[str, Json] = {
        "web_search": "disabled",
        "shell_environment_policy": {"exclude": [*own_policy.get("exclude", ()), *sorted(secrets)]},
        "agents": {"enabled": False},
        "features": {
            **dict.fromkeys(_UNGRANTED_FEATURES, False),
            **({} if "bash" in agent.tools else {"shell_tool": False, "view_image": False}),
            # A snapshot would write the client's variables to disk, and give them to each command.
            "shell_snapshot": False,
            "unbounded_connection_retries": False,
            # Otherwise the model has to search for these tools, `finish` among them.
            "code_mode": {"direct_only_tool_namespaces": [f"mcp__{name}" for name in servers]},
        },
        **_provider_for_key(env, own),
    }
    if agent.model:
        config["model"] = split_model(agent.model).name
    if agent.thinking:
        config["model_reasoning_effort"] = _EFFORTS.get(agent.thinking, agent.thinking)
    config |= json.loads(env.get("CODEX_CONFIG") or "{}")
    provider = own.get("model_providers", {}).get(env.get("MODEL_PROVIDER") or own.get("model_provider"), {})
    keys = [
        *options.keys,
        *_KEYS,
        provider.get("env_key", ""),
        *provider.get("env_http_headers", {}).values(),
    ]
    # In the mode `read-only`, it asks before each patch.
    unconfined = options.mode or ("agent-full-access" if "bash" in agent.tools else "read-only")
    mode = codex_profile.MODE if agent.sandbox else unconfined
    preset = acp.Preset(
        env={"NO_BROWSER": "1"},
        env_for_servers=partial(_with_servers, config),
        edits_are_commands=True,
        wants_title=True,
        overlaps_read_only_calls=True,
        restate=_restate,
        breaks_turn=lambda meta: meta.get("codex", {}).get("threadStatus") == {"type": "systemError"},
    )
    await acp.run_with(session, structs.replace(options, keys=keys, mode=mode), preset)


def _restate(call: Json, meta: Json) -> None:
    if printed := meta.get("terminal_output_delta"):
        call.setdefault("printed", []).append(printed["data"])
    if not call["meta"].get("is_mcp_tool_call"):
        return
    if isinstance(given := call.get("raw_input"), dict):
        call["arguments"] = given.get("arguments")
        call["mcp"] = (given["server"], given["tool"]) if "server" in given else None
    if isinstance(raw := call.get("raw_output"), dict):
        error = {"text": (raw.get("error") or {}).get("message", "")}
        call["blocks"] = [*(raw.get("result") or {}).get("content", ()), error]


def _with_servers(config: Mapping[str, Json], relays: acp.Relays) -> dict[str, str]:
    common = {"required": True, "tool_timeout_sec": _CALL_S, "default_tools_approval_mode": "approve"}
    servers = {name: {"command": relay[0], "args": relay[1:], **common} for name, relay in relays.items()}
    return {"CODEX_CONFIG": json.dumps({**config, "mcp_servers": config.get("mcp_servers", {}) | servers})}


def _offer_reading(session: AgentSession) -> None:
    """Codex reads only by command, so with no shell it gets the default executor's tools. Blocks."""
    if wanted := READING & session.access.tools:
        from hyperchart._actions.agents.executors.builtin_tools import local_tools

        for tool in local_tools(session, wanted):
            session.calls.offer(structs.replace(tool, run=partial(_read, tool.run)))


async def _read(run: Run, arguments: Json, id: str) -> ToolResult:
    """Of the files that are no text, only an image can be passed on."""
    if not isinstance((result := await run(arguments, id)).content, list):
        return result
    header, file = result.content
    if file.is_image:
        return ToolResult([header, Image(file.media_type, file.data)])
    return ToolResult(f"{header}It cannot be shown to you.")


def _is_signed_in(env: Mapping[str, str]) -> bool:
    return (codex_profile.home(env) / "auth.json").exists()


def _own_config(env: Mapping[str, str]) -> dict[str, Json]:
    file = codex_profile.home(env) / "config.toml"
    try:
        return tomllib.loads(read_text(file, "AGENT_NOT_READY")) if file.exists() else {}
    except tomllib.TOMLDecodeError as error:
        raise HyperchartError("AGENT_NOT_READY", f"{file}: {error}") from None


def _provider_for_key(env: Mapping[str, str], own: Mapping[str, Json]) -> dict[str, Json]:
    """A provider that reads its key from the environment. To sign in with the key would store it on disk."""
    key, url = next(filter(env.get, _KEYS), None), env.get("OPENAI_BASE_URL")
    has_own = env.get("MODEL_PROVIDER") or own.get("model_provider", "openai") != "openai"
    if has_own or not key or (_is_signed_in(env) and not url):
        return {}
    provider = {
        "name": "OpenAI API",
        "base_url": url or own.get("openai_base_url") or _OPENAI_URL,
        "env_key": key,
        "wire_api": "responses",
        # The machine journals every wait, so the client must not wait on its own.
        "request_max_retries": 0,
        "stream_max_retries": 0,
    }
    return {"model_provider": _PROVIDER, "model_providers": {_PROVIDER: provider}}
