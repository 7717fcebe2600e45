"""Builders of refs. Each takes the object that it reads, or its name as a document would."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from typing_extensions import TypeForm

from hyperchart._authoring.builders.actions import Artifact
from hyperchart._authoring.builders.actors import Message, message_of
from hyperchart._authoring.builders.calculations import Count
from hyperchart._authoring.builders.items import item_type
from hyperchart._authoring.builders.locations import here, refuse
from hyperchart._authoring.builders.operators import apply
from hyperchart._authoring.builders.parts import ABSENT, Part, annotation_in, given, static, tree_of, wrong
from hyperchart._authoring.builders.proxies import Later, Proxy, Read, Ref, Step, unknown
from hyperchart._authoring.builders.states import Choice, Many, Map, State
from hyperchart._authoring.emit.scopes import artifacts_in
from hyperchart._chart.refs import Selector
from hyperchart._usercode import pytypes
from hyperchart._usercode.pytypes import Annotation

if TYPE_CHECKING:
    from hyperchart._authoring.builders.records import FailedItem

T = TypeVar("T")
K = TypeVar("K")
D = TypeVar("D")


@overload
def arg(name: str = ..., path: str = ..., /) -> Any: ...
@overload
def arg(schema: type[T], /) -> T: ...
def arg(name: Any = None, path: str | None = None) -> Any:
    """The run's arguments, as the chart's `args` model; or one of them by name."""
    return _record("arg", name, path)


@overload
def input(name: str = ..., path: str = ..., /) -> Any: ...
@overload
def input(schema: type[T], /) -> T: ...
def input(name: Any = None, path: str | None = None) -> Any:
    """The inputs of this state or of a map around it, as its `input` model; or one of them by name."""
    return _record("input", name, path)


@overload
def event(schema: TypeForm[T], /) -> T: ...
@overload
def event(path: str = ...) -> Any: ...
def event(path: Any = None) -> Any:
    """In a transition's condition or `input`: the output of the event that is being routed."""
    return _typed_or_path("event", path)


@overload
def actor_input(schema: TypeForm[T], /) -> T: ...
@overload
def actor_input(path: str = ...) -> Any: ...
def actor_input(path: Any = None) -> Any:
    """Inside an actor: the input that it was placed with."""
    return _typed_or_path("actor_input", path)


@overload
def message_input(message: Message[Any, T, Any], /) -> T: ...
@overload
def message_input(message: Message[Any, Any, Any] | str, path: str = ...) -> Any: ...
def message_input(message: Any, path: str | None = None) -> Any:
    """Inside an actor: the input of the message in hand."""
    found = message_of(message)
    root = unknown if isinstance(found, str) else found._input
    return Ref(Read("message_input", here(), found, root, _steps(path)))


@overload
def result(state: State[T], /) -> T: ...
@overload
def result(state: State[T], /, *, default: D) -> T | D: ...
@overload
def result(state: State[T], /, *, select: Callable[[T], K], default: D) -> K | D: ...
@overload
def result(state: State[Any] | str, path: str = ..., *, default: object = ...) -> Any: ...
def result(state: Any, path: str | None = None, *, select: Any = None, default: object = ABSENT) -> Any:
    """The latest accepted output of a state that has run on every route to here.

    With a `default`, the state need not have run. `select` then reads a field of an output that there is.
    """
    steps = _steps(path if select is None else select)
    return _or_default(Read("result", here(), state, _result_type(state), steps), default)


def _or_default(read: Read, default: object) -> Any:
    return Ref(read) if default is ABSENT else apply("default", "", read, tree_of(default))


def run_id() -> str:
    """The id of the run, so that each run can have its own paths."""
    return cast(str, Ref(Read("run_id", here(), root=lambda: str)))


@overload
def join_result_of(state: State[T], /, *, skip_missing: bool = False) -> list[T]: ...
@overload
def join_result_of(
    state: State[T], /, *, select: Callable[[T], K], skip_missing: bool = False
) -> list[K]: ...
@overload
def join_result_of(state: State[Any] | str, path: str = ..., *, skip_missing: bool = False) -> list[Any]: ...
def join_result_of(state: Any, path: Any = None, *, select: Any = None, skip_missing: bool = False) -> Any:
    """After a map: the result of this state in each instance, in key order."""
    steps = _steps(path if select is None else select)
    skip = bool(static("'skip_missing'", skip_missing))
    return Ref(
        Read("join_result_of", here(), state, _result_type(state), steps, len(steps), skip_missing=skip)
    )


def failed_items(map: Map | str) -> list[FailedItem]:
    """After a map: the instances that ended on a failed final."""
    if not isinstance(map, Map | str):
        wrong("the map", map, "what hc.map() returns, or its path")
    from hyperchart._authoring.builders.records import FailedItem

    return cast(list[FailedItem], Ref(Read("failed_items", here(), map, lambda: list[FailedItem])))


def visit(state: State[Any] | Choice | str | None = None) -> Count:
    """Which visit this is, from 1, to this state or another."""
    if state is not None and not isinstance(state, Choice):
        _result_type(state)
    return cast(Count, Ref(Read("visit", here(), state, lambda: int)))


@overload
def item(over: Many[T], /) -> T: ...
@overload
def item(map: Many[Any] | str = ..., path: str = ...) -> Any: ...
def item(map: Any = None, path: str | None = None) -> Any:
    """The item of the nearest map with this `over`, or at this path; by default, of the innermost map."""
    over = _over(map)
    return Ref(Read("item", here(), over, lambda: item_type(over), _steps(path)))


def key(map: Many[Any] | str | None = None) -> str:
    """The key of that item: the id from the map's `key`, or else its index as text or its key in a dict."""
    return cast(str, Ref(Read("key", here(), _over(map), lambda: str)))


@overload
def artifact_of(source: Artifact[Any] | State[Any] | str, /, artifact: str | None = None) -> Path: ...
@overload
def artifact_of(
    source: Artifact[Any] | State[Any] | str, /, artifact: str | None = None, *, default: D
) -> Path | D: ...
@overload
def artifact_of(source: Artifact[T], /, *, select: Callable[[T], K]) -> K: ...
@overload
def artifact_of(source: Artifact[T], /, *, select: Callable[[T], K], default: D) -> K | D: ...
@overload
def artifact_of(
    source: Artifact[Any] | State[Any] | str,
    /,
    artifact: str | None = None,
    *,
    select: str,
    default: object = ...,
) -> Any: ...
def artifact_of(
    state: Any, artifact: str | None = None, *, select: Any = None, default: object = ABSENT
) -> Any:
    """The path of a file that an earlier state wrote; with `select`, a part of its content.

    With a `default`, that state need not have run.
    """
    name, steps = _artifact_name(state, artifact), _steps(select)
    if select is not None and not steps:
        refuse(
            "INVALID_PART", "'select' chooses no field", "choose one, as in select=lambda file: file.title"
        )
    root: Later = (lambda: _shape(state, name)) if steps else lambda: Path
    return _or_default(Read("artifact_of", here(), state, root, steps, artifact=name), default)


def join_artifact_of(
    state: Artifact[Any] | State[Any] | str, artifact: str | None = None, *, skip_missing: bool = False
) -> list[Path]:
    """After a map: the path of this file in each instance, in key order."""
    name, skip = _artifact_name(state, artifact), bool(static("'skip_missing'", skip_missing))
    read = Read("join_artifact_of", here(), state, lambda: list[Path], artifact=name, skip_missing=skip)
    return cast(list[Path], Ref(read))


def _record(selector: Selector, name: object, path: str | None) -> Ref:
    if name is None or isinstance(name, str):
        first = () if name is None else (Step(static("a name", name)),)
        return Ref(Read(selector, here(), steps=first + _steps(path)))
    if isinstance(name, Proxy) or pytypes.record_of(name) is None:
        wrong(f"the argument of hc.{selector}()", name, "a model, dataclass or TypedDict, or a name")
    return Ref(Read(selector, here(), root=lambda: name, steps=_steps(path)))


def _typed_or_path(selector: Selector, schema: object) -> Ref:
    if schema is None or isinstance(schema, str):
        return Ref(Read(selector, here(), steps=_steps(schema)))
    if isinstance(schema, Proxy | Part):
        wrong(f"the argument of hc.{selector}()", schema, "a type, or a path")
    return Ref(Read(selector, here(), root=lambda: schema))


def _steps(path: object) -> tuple[Step, ...]:
    """From a dotted path, or from a function that reads fields."""
    if path is None:
        return ()
    if isinstance(path, str):
        return tuple(map(Step, static("a path", path).split("."))) if path else ()
    if isinstance(path, Proxy) or not callable(path):
        wrong("the path", path, "text such as 'outline.title', or a lambda that reads those fields")
    probe = Read("item", here(), ABSENT)
    chosen = path(Ref(probe))
    found = chosen._hyperchart if isinstance(chosen, Ref) else None
    if not isinstance(found, Read) or found.site is not probe.site or found.as_json:
        fix = "read fields and nothing else, as in select=lambda file: file.title; hc.select() can do more"
        refuse("INVALID_PART", "'select' does not return a field of its argument", fix)
    return tuple(step._replace(dotted=False) for step in found.steps)


def _result_type(state: object) -> Later:
    if isinstance(state, State):
        return state._result
    if not isinstance(state, str):
        wrong("the state", state, "what hc.state(), hc.call() or hc.subchart() returns, or its path")
    return unknown


def _over(over: object) -> object:
    if isinstance(over, Ref):
        return over._hyperchart
    if isinstance(over, Proxy | Part):
        wrong("the map", over, "the value that the map has as 'over', or the map's path")
    return over


def _artifact_name(source: object, name: str | None) -> str | None:
    if not isinstance(source, Artifact | State | str):
        wrong("the artifact", source, "what hc.artifact() or hc.state() returns, or a state's path")
    return str(static("'artifact'", name)) if given(name) else None


def _shape(source: object, name: str | None) -> Annotation:
    if isinstance(source, State):
        declared = artifacts_in(source)
        source = (
            next(iter(declared.values())) if name is None and len(declared) == 1 else declared.get(name or "")
        )
    return annotation_in(source._fields.get("shape"), Any) if isinstance(source, Artifact) else Any
