"""`signal`: the tool that sends a run an event from outside."""

from typing import Annotated, Any

from mcp.server.mcpserver import Context
from pydantic import Field

from hyperchart._mcp.calls import DRIVING, RunName, given_output, offering, refusals, submit
from hyperchart._mcp.replies import Reply, of_run
from hyperchart._service.requests import Signal


@offering(*DRIVING)
def signal(
    run: RunName,
    name: Annotated[str, Field(description="A signal that the run's chart declares")],
    ctx: Context,
    output_json: Annotated[str | None, Field(description="Its payload, as JSON text")] = None,
    output: Annotated[Any, Field(description="Or the same as a value. Text is never read as JSON")] = None,
    key: Annotated[str | int | None, Field(description="The key that a state waits with, if any")] = None,
    id: Annotated[str | int | None, Field(description="Sending the same id again does nothing")] = None,
    **how: Any,
) -> Reply:
    """Send a signal to a run, and continue the run in the background. The run keeps one that nothing can take
    yet. Send only what has really happened, or what the person asked for.
    """
    # The SDK decodes text that looks like JSON, such as the key `null`. This is what was sent.
    sent = (ctx.request_context.params or {}).get("arguments", {})
    with refusals():
        payload = given_output(sent.get("output"), output_json, "INVALID_SIGNAL")
    outcome = submit(Signal, run, name=name, output=payload, key=sent.get("key"), id=sent.get("id"), **how)
    return of_run(outcome.summary, sent=name)
