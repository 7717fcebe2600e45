"""The two ways in which a tool reaches a run, and how a refusal reaches the model.

What only reads a run is done in this process. A request, and whatever else loads a chart, is done in a child:
this server lives for hours while the chart, its modules and its packages are edited.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from inspect import Parameter, signature
from typing import Annotated, Any, TypeVar

from mcp.server.mcpserver.exceptions import ToolError
from msgspec import UNSET
from pydantic import Field

from hyperchart._chart.source import ChartError
from hyperchart._errors import HyperchartError
from hyperchart._mcp import replies
from hyperchart._service import children
from hyperchart._service.apply import Outcome
from hyperchart._service.client import Client
from hyperchart._service.files import json_in
from hyperchart._service.requests import Request
from hyperchart._settings import load_settings

RunName = Annotated[str, Field(description="A whole run id, or 'last'")]
ChartFile = Annotated[str, Field(description="A .py, .yaml or .json file, or the name of a chart in charts/")]
Offset = Annotated[int, Field(ge=0, le=2**53, description="The next_offset of the reply before")]
SeqId = Annotated[int, Field(ge=0, le=2**53)]

Tool = TypeVar("Tool", bound=Callable[..., replies.Reply])


def option(name: str, kind: Any, description: str | None = None, default: object = None) -> Parameter:
    """A parameter that several tools have."""
    annotation = Annotated[kind, Field(description=description)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


DRIVING = (
    option("model", str | None, "The model for agents, such as anthropic:claude-sonnet-4-6"),
    option("executor", str | None),
    option("max_cost", float | None, "Stop, resumably, at this many US dollars"),
    option("max_tokens", int | None, "Stop, resumably, after this many tokens"),
    option("no_cache", bool | None, "Take no answers from earlier runs"),
    option("temporal", str | None, "A Temporal server, whose workers then drive the run"),
)
"""The options of every tool that leaves work. There are no standing answers: only the person answers."""


def offering(*options: Parameter) -> Callable[[Tool], Tool]:
    """Offer these in place of the tool's `**how`, in which they then reach it."""

    def offer(tool: Tool) -> Tool:
        declared = signature(tool)
        *own, _ = declared.parameters.values()
        tool.__signature__ = declared.replace(parameters=[*own, *options])  # type: ignore[attr-defined]
        return tool

    return offer


def given_output(output: object, output_json: str | None, code: str) -> object:
    """What a tool was given in either of its two ways. Text that is no JSON is refused with `code`."""
    if output_json is None:
        return UNSET if output is None else output
    if output is not None:
        raise HyperchartError("USAGE", "give `output_json` or `output`, not both")
    return json_in(output_json, "output_json", code)


@contextmanager
def refusals() -> Iterator[None]:
    """The SDK hides the text of every error but its own."""
    try:
        yield
    except ChartError as error:
        found = {"diagnostics": [each.as_data() for each in error.diagnostics]}
        page = json.dumps(replies.short(found), ensure_ascii=False)
        raise ToolError(f"{error.code}: the chart has errors, which `check` lists in full: {page}") from None
    except HyperchartError as error:
        raise ToolError(replies.clip(f"{error.code}: {error.message}", replies.REPLY_CHARS)) from None
    except OSError as error:
        raise ToolError(f"SYSTEM_ERROR: {error}") from None


@contextmanager
def opened() -> Iterator[Client]:
    """Settings are read for each call, so an edit to them needs no restart."""
    with refusals(), Client.open() as client:
        yield client


def ask(query: Callable[..., object], *args: object) -> Any:
    with refusals():
        return children.ask(load_settings(), partial(query, *args))


def submit(kind: Callable[..., Request], run: str | None, **fields: Any) -> Outcome:
    """Make a request about that run, or about none, and have it carried out."""
    if "max_cost" in fields:
        fields["max_cost_usd"] = fields.pop("max_cost")
    with opened() as client:
        if run is not None:
            fields["run_id"] = client.resolve(run)
        return children.submit(client.settings, kind(**fields))
