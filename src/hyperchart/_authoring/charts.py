"""Builders of a whole chart, and of a chart as one state of another."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeAlias, overload

from typing_extensions import TypeVar

from hyperchart._authoring.builders import locations
from hyperchart._authoring.builders.parts import (
    ABSENT,
    Schema,
    Value,
    annotation_in,
    given,
    offered,
    part_of,
    schema_of,
    static,
    table,
    tree_of,
)
from hyperchart._authoring.builders.proxies import Bound
from hyperchart._authoring.builders.signals import Signal, declarations
from hyperchart._authoring.builders.states import (
    Actors,
    ChartPart,
    State,
    States,
    Target,
    Worktree,
    body_of,
    exit_of,
    name_of,
    record_schema,
    worktree_of,
)
from hyperchart._authoring.emit import assignability
from hyperchart._chart.source import ChartError
from hyperchart._usercode import files
from hyperchart._values import leaves

A = TypeVar("A")
T = TypeVar("T")
Args = TypeVar("Args", default=None)
Output = TypeVar("Output", default=None)
Output_co = TypeVar("Output_co", covariant=True, default=None)

Signals: TypeAlias = Sequence[Signal[Any]] | Mapping[str, Any]
"""Signals that the states name only as text: a list of them, or the type of each payload by name."""


class Chart(ChartPart, Generic[A, Output_co]):
    """A whole chart. The parameters are the types of its arguments and of its output."""

    @property
    def id(self) -> str:
        """The name by which its runs know it."""
        return str(self._fields.get("id", ""))

    def data(self) -> dict[str, Any]:
        """The chart document: what the same chart written in YAML loads into."""
        # Most commands read no Python chart, and need not load what writes one.
        from hyperchart._authoring.emit.writer import write

        document, findings = write(self)
        if errors := [each for each in findings.diagnostics.values() if each.severity == "error"]:
            raise ChartError(errors)
        return document

    def __repr__(self) -> str:
        return f"<hyperchart.Chart {self.id!r}>"


@overload
def chart(
    *,
    id: str,
    initial: str,
    states: States,
    args: type[Args] = ...,
    signals: Signals | None = None,
    output: Output = ...,
    actors: Actors | None = None,
    worktree: bool | Worktree | Mapping[str, Any] = False,
) -> Chart[Args, Output]: ...
@overload
def chart(
    *,
    id: str,
    initial: str,
    states: States,
    args: Mapping[str, Any],
    signals: Signals | None = None,
    output: Output = ...,
    actors: Actors | None = None,
    worktree: bool | Worktree | Mapping[str, Any] = False,
) -> Chart[Mapping[str, Any], Output]: ...
def chart(
    *,
    id: str,
    initial: str,
    states: States,
    args: Any = ABSENT,
    signals: Signals | None = None,
    output: Any = ABSENT,
    actors: Actors | None = None,
    worktree: bool | Worktree | Mapping[str, Any] = False,
) -> Chart[Any, Any]:
    """A chart. The command line loads the one in a file's variable `chart`."""
    tree = ABSENT if output is ABSENT else tree_of(output)
    whole: Chart[Any, Any] = Chart(
        id=static("a chart's id", id),
        args=table("args", args, _argument) if isinstance(args, Mapping) else record_schema("'args'", args),
        worktree=worktree_of(worktree),
        initial=name_of("'initial'", initial),
        **body_of(states, None, None, actors),
        output=ABSENT if output is ABSENT else Value(tree),
        output_schema=_output_schema(id, output, tree),
    )
    if declared := declarations(signals, whole._signals.values()):
        whole._fields["signals"] = declared
    whole._given_output = None if output is ABSENT else output
    author = top = None
    for frame in locations.frames():
        author = author or (None if locations.is_library(frame) else frame)
        if frame.f_code.co_name == "<module>":
            top = frame
            break
    whole._author = files.executed(author.f_globals) if author else whole._site.file
    whole._top = locations.Location(top) if top else None
    return whole


@overload
def subchart(chart: Chart[None, T], *, on_done: Target, on_failed: Target | None = None) -> State[T]: ...
@overload
def subchart(
    chart: Chart[A, T], args: A, *, on_done: Target, on_failed: Target | None = None
) -> State[T]: ...
def subchart(
    chart: Chart[Any, Any], args: object = None, *, on_done: Target, on_failed: Target | None = None
) -> State[Any]:
    """Another chart as one state. It sees only its own `args`, and its output is the state's result."""
    inner = part_of("the sub-chart", chart, Chart, "what hc.chart() returns")
    declared = inner._fields.get("args")
    values = ABSENT
    if given(args) or isinstance(declared, Schema):
        subject = f"the arguments of '{inner.id}'"
        tree = tree_of(args) if given(args) else {}
        values = Value(tree, lambda: annotation_in(declared, Any), subject, in_document=True)
    return State(
        inner,
        kind="subchart",
        chart=inner,
        args=values,
        on_done=exit_of("'on_done'", on_done),
        on_failed=exit_of("'on_failed'", on_failed),
    )


def _argument(name: str, declared: object) -> object:
    """As a document declares it, or just its type."""
    if not isinstance(declared, Mapping):
        return {"schema": schema_of(declared)} if given(declared) else {}
    return {
        key: schema_of(item) if key == "schema" else None if item is None else static(name, item)
        for key, item in declared.items()
    }


def _output_schema(id: str, output: object, tree: object) -> Any:
    """Only `hc.bind` can put a model in an output that has not been validated."""
    if isinstance(tree, Bound):
        return schema_of(tree.model)
    if not any(isinstance(leaf, Bound) for leaf in leaves(tree)):
        return ABSENT
    label = f"the output of {id}: {list(tree) if isinstance(tree, dict) else 'a list'}"
    return offered(label, lambda: assignability.type_of_given(output), locations.here(), same=False)
