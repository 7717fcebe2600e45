"""What the process that `forked` commands come from does once, so that they need not."""

import gc
import pkgutil
from importlib import import_module

from openai.resources.chat import completions  # noqa: F401
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic_ai.messages import ModelMessagesTypeAdapter

import hyperchart

_LIBRARIES = (
    *("pytest", "psycopg", "psycopg_pool", "psutil", "tomllib", "jsonschema_rs", "genai_prices.data"),
    *("anyio._backends._asyncio", "openai.lib.streaming.chat", "pydantic_ai.models.openai"),
)
_PACKAGES = ("_actions", "_compiler", "_journal", "_loading", "_machine", "_runtime", "_usercode")
_UNUSED = (
    "executors.acp",
    "executors.claude",
    "executors.codex",
    "executors.gemini",
    "mcp_servers",
    ".s3",
    "spans",
)
_HOSTS = (
    "_cli.app",
    "_cli.control",
    "_cli.recovery",
    "_cli.running",
    "_service.foreground",
    "_service.events",
)

for name in _LIBRARIES:
    import_module(name)
for name in _HOSTS:
    import_module(f"hyperchart.{name}")
for package in _PACKAGES:
    for module in pkgutil.walk_packages([f"{hyperchart.__path__[0]}/{package}"], f"hyperchart.{package}."):
        if not any(word in module.name for word in _UNUSED):
            import_module(module.name)
ModelMessagesTypeAdapter.rebuild()
for model in (ChatCompletion, ChatCompletionChunk):
    model.model_rebuild()
gc.freeze()  # A collection would otherwise touch, and so copy, all of this memory in each command.
