"""Python functions as an agent's tools."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, cast

from hyperchart._authoring.builders.callees import Callee, Decorated
from hyperchart._authoring.builders.parts import ABSENT, Part, given, static, wrong
from hyperchart._authoring.builders.proxies import Ref

T = TypeVar("T")
P = ParamSpec("P")


class BoundTool(Part):
    """A tool with some of its arguments given by the chart. The model neither sees nor sets those."""

    def __init__(self, callee: Callee, arguments: dict[str, object]) -> None:
        super().__init__(module=callee, name=callee.name)
        self._callee, self._arguments = callee, arguments
        callee.call(self, (), arguments, skip=0, partly=True)

    def bind(self, /, **arguments: object) -> BoundTool:
        """The same tool, with these arguments bound as well."""
        return BoundTool(self._callee, self._arguments | arguments)


class Tool(Decorated, Generic[P, T]):
    """A function that an agent can call. Your own code can still call it, as it could before."""

    def __init__(self, function: Callable[P, T]) -> None:
        super().__init__(function, "the tool")

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return cast(T, self._callee.function(*args, **kwargs))

    def bind(self, /, **arguments: object) -> BoundTool:
        """Give some arguments from the chart, as constants or refs. They are hidden from the model."""
        return BoundTool(self._callee, arguments)


def tool(fn: Callable[P, T], /) -> Tool[P, T]:
    """Make a module-level function, sync or async, a tool. The model sees its signature and docstring."""
    return Tool(fn)


def tools_of(tools: object) -> Any:
    """An agent's `tools`: names, and Python tools."""
    if not given(tools):
        return ABSENT
    if isinstance(tools, Tool | BoundTool):
        wrong("'tools'", tools, "a list")
    if not isinstance(tools, list | tuple):
        return static("'tools'", tools)
    return [_entry(each) for each in tools]


def approved_of(approve: object) -> Any:
    """An agent's `approve`, in which a Python tool stands for its name."""
    if isinstance(approve, list | tuple):
        approve = [
            each._callee.name.rpartition(".")[2] if isinstance(each, Tool | BoundTool) else each
            for each in approve
        ]
    return static("'approve'", approve)


def _entry(entry: object) -> object:
    if isinstance(entry, Tool):
        return entry.bind()
    if isinstance(entry, BoundTool):
        return entry
    if not isinstance(entry, Ref) and (callable(entry) or isinstance(entry, Part) or entry is None):
        wrong("an entry of 'tools'", entry, "a tool's name, or a function decorated with @hc.tool")
    return static("'tools'", entry)
