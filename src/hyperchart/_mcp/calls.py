"""The two ways in which a tool reaches a run, and how a refusal reaches the model.

What only reads a run is done in this process. A request, and whatever else loads a chart, is done in a child:
this server lives for hours while the chart, its modules and its packages are edited.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from hyperchart._chart.source import ChartError
from hyperchart._errors import HyperchartError
from hyperchart._mcp import replies
from hyperchart._service import children
from hyperchart._service.apply import Outcome
from hyperchart._service.client import Client
from hyperchart._service.queries import Query
from hyperchart._service.requests import Request
from hyperchart._settings import load_settings

RunName = Annotated[str, Field(description="A whole run id, or 'last'")]
ChartFile = Annotated[str, Field(description="A .py, .yaml or .json file, or the name of a chart in charts/")]
Offset = Annotated[int, Field(ge=0, le=2**53, description="The next_offset of the reply before")]
SeqId = Annotated[int, Field(ge=0, le=2**53)]
Model = Annotated[str | None, Field(description="The model for agents, such as anthropic:claude-sonnet-4-6")]
MaxCost = Annotated[float | None, Field(description="Stop, resumably, at this many US dollars")]
MaxTokens = Annotated[int | None, Field(description="Stop, resumably, after this many tokens")]
Temporal = Annotated[str | None, Field(description="A Temporal server, whose workers then drive the run")]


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


def ask(query: Query) -> Any:
    with refusals():
        return children.ask(load_settings(), query)


def submit(kind: Callable[..., Request], run: str | None, **fields: Any) -> Outcome:
    """Make a request about that run, or about none, and have it carried out."""
    with opened() as client:
        if run is not None:
            fields["run_id"] = client.resolve(run)
        return children.submit(client.settings, kind(**fields))


def driving(
    model: str | None,
    executor: str | None,
    max_cost: float | None,
    max_tokens: int | None,
    temporal: str | None,
) -> dict[str, Any]:
    """The options of every tool that leaves work. There are no standing answers: only the person answers."""
    limits = {"max_cost_usd": max_cost, "max_tokens": max_tokens}
    return {"model": model, "executor": executor, "temporal": temporal, **limits}
