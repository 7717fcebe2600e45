"""A note that an agent called a tool that may have an effect, which a hit in the cache would lack."""

from hyperchart._actions.context import ActionContext
from hyperchart._machine.effects import Perform

_FILE_NAME = "side-effect"


def note(tool: str, work: Perform, context: ActionContext) -> None:
    """Call it before the effect, so that no crash leaves one without its note. Blocks."""
    if work.node.state.cache:
        context.files.write(work.invocation, _FILE_NAME, tool.encode(errors="replace"))


def noted(work: Perform, context: ActionContext) -> str | None:
    """The latest such tool. Blocks."""
    file = context.files.folder(work.invocation) / _FILE_NAME
    return file.read_text(encoding="utf-8") if file.exists() else None
