"""Builders of the work that a state does, but for Python functions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any, Generic, Protocol, TypeAlias, overload

from typing_extensions import TypeForm, TypeVar

from hyperchart._authoring.builders.callees import Callee
from hyperchart._authoring.builders.locations import refuse
from hyperchart._authoring.builders.parts import (
    ABSENT,
    Part,
    Value,
    annotation_in,
    built,
    given,
    listed,
    schema_of,
    setting,
    static,
    table,
    text_of,
    tree_of,
    wrong,
)
from hyperchart._authoring.builders.proxies import Operation, Proxy, Read, Ref
from hyperchart._authoring.builders.templates import Text, json
from hyperchart._authoring.builders.tools import BoundTool, Tool, approved_of, tools_of
from hyperchart._chart.refs import ARTIFACT_SELECTORS
from hyperchart._usercode.pytypes import Annotation, ContractName

if TYPE_CHECKING:
    from hyperchart._authoring.builders.records import CommandResult

T = TypeVar("T")
R = TypeVar("R", default=None)
R_co = TypeVar("R_co", covariant=True)


class Action(Part, Generic[R_co]):
    """What a state does. The parameter is the type of its reply."""

    _callee: Callee | None = None

    def _reply(self) -> Annotation:
        if self._callee is not None:
            return self._callee.reply()
        if "exit_events" in self._fields:
            from hyperchart._authoring.builders.records import CommandResult

            return annotation_in(self._fields.get("reply"), CommandResult)
        return annotation_in(self._fields.get("reply"), None)


class Script(Action[R_co]):
    """A command. It can also be a guard."""


class Artifact(Part, Generic[T]):
    """A file that an action must write. The parameter is the type of its content."""


Artifacts: TypeAlias = Mapping[str, Text | PurePath | Artifact[Any] | Mapping[str, Any]]
Env: TypeAlias = Mapping[str, Text | int | float | PurePath | Sequence[PurePath]]
Word: TypeAlias = Text | int | float | PurePath
Files: TypeAlias = Sequence[Text | PurePath | Sequence[PurePath] | None]


class Words(Protocol):
    """A list or tuple of a script's arguments. One text is not, since its `in` takes only text."""

    def __iter__(self) -> Iterator[Word | Sequence[Word]]: ...
    def __contains__(self, value: object, /) -> bool: ...
    def __getitem__(self, index: int, /) -> object: ...


@overload
def artifact(path: Text | PurePath, *, unchanged: bool = False, commit: bool = True) -> Artifact[None]: ...
@overload
def artifact(
    path: Text | PurePath, shape: TypeForm[T], *, unchanged: bool = False, commit: bool = True
) -> Artifact[T]: ...
def artifact(
    path: Text | PurePath, shape: Any = ABSENT, *, unchanged: bool = False, commit: bool = True
) -> Artifact[Any]:
    """A file under the working directory. With a `shape`, it holds JSON of that type.

    The action must write it, unless `unchanged` lets a file that was there stay as it is. In a run with
    worktrees, `commit=False` keeps it off the branch.
    """
    may_stay = static("'unchanged'", unchanged) or ABSENT
    committed = ABSENT if static("'commit'", commit) is True else commit
    return Artifact(path=text_of(path), shape=optional_schema(shape), unchanged=may_stay, commit=committed)


def contract(id: str, version: str, schema: TypeForm[T]) -> TypeForm[T]:
    """The same type, under a name and version: a reply must pass the type itself, not just its schema."""
    annotated: Any = Annotated
    marked: TypeForm[T] = annotated[
        schema, ContractName(str(static("'id'", id)), str(static("'version'", version)))
    ]
    return marked


def agent(
    name: str | None = None,
    *,
    instructions: Text | None = None,
    task: Text | None = None,
    reply: TypeForm[R] = ABSENT,
    artifacts: Artifacts | None = None,
    reads: Files | None = None,
    model: str | None = None,
    fallback: Sequence[str] | None = None,
    thinking: str | None = None,
    tools: Sequence[str | Tool[..., Any] | BoundTool] | None = None,
    approve: Sequence[str | Tool[..., Any] | BoundTool] | None = None,
) -> Action[R]:
    """Work for the agent that the definition `NAME.md`, its `instructions`, or both describe.

    Each call of a tool in `approve` waits at a gate.
    """
    return Action(
        kind="agent",
        name=static("an agent's name", name),
        instructions=text_of(instructions),
        task=text_of(task),
        reads=files_of("reads", reads),
        artifacts=artifacts_of(artifacts),
        reply=optional_schema(reply),
        model=setting(model),
        fallback=static("'fallback'", fallback),
        thinking=static("'thinking'", thinking),
        tools=tools_of(tools),
        approve=approved_of(approve),
    )


@overload
def script(
    command: str,
    args: Words = ...,
    *,
    env: Env | None = None,
    stdin: Text | None = None,
    reads: Files | None = None,
    artifacts: Artifacts | None = None,
    exit_events: Mapping[int, str],
    sandbox: bool | None = None,
) -> Script[CommandResult]: ...
@overload
def script(
    command: str,
    args: Words = ...,
    *,
    env: Env | None = None,
    stdin: Text | None = None,
    reads: Files | None = None,
    artifacts: Artifacts | None = None,
    reply: TypeForm[R] = ...,
    exit_events: Mapping[int, str] | None = None,
    sandbox: bool | None = None,
) -> Script[R]: ...
def script(
    command: str,
    args: Words = ABSENT,
    *,
    env: Env | None = None,
    stdin: Text | None = None,
    reads: Files | None = None,
    artifacts: Artifacts | None = None,
    reply: Any = ABSENT,
    exit_events: Mapping[int, str] | None = None,
    sandbox: bool | None = None,
) -> Script[Any]:
    """A command, run with no shell. Each of `args` is one argument, and a list is one for each element."""
    return Script(
        kind="script",
        command=static("a script's command", command),
        args=_arguments(args),
        env=table("env", env, _variable),
        stdin=text_of(stdin),
        reads=files_of("reads", reads),
        exit_events=static("'exit_events'", exit_events),
        sandbox=static("'sandbox'", sandbox),
        artifacts=artifacts_of(artifacts),
        reply=optional_schema(reply),
    )


def user(*, prompt: Text, options: Sequence[str] | None = None, reply: TypeForm[R] = ABSENT) -> Action[R]:
    """A gate: the run waits here until a person answers."""
    return Action(
        kind="user",
        prompt=text_of(prompt),
        options=static("'options'", options),
        reply=optional_schema(reply),
    )


def wait(
    delay: timedelta | None = None, *, delay_ms: int | None = None, until: datetime | Text | None = None
) -> Action[None]:
    """A sleep that survives restarts, for a while or `until` a time. It ends with the state's only event."""
    if isinstance(until, datetime) and until.utcoffset() is None:
        refuse(
            "INVALID_PART", "'until' has no time zone, so it names no moment", "give it one, as tzinfo=UTC"
        )
    return Action(kind="wait", delay_ms=delay_of(delay, delay_ms), until=setting(until))


def delay_of(delay: timedelta | None, delay_ms: int | None) -> Any:
    """Like `milliseconds`, where the number may be a ref."""
    if isinstance(delay, Proxy):
        refuse("REF_NOT_ALLOWED", "'delay' is a timedelta, so it cannot be a ref", "write delay_ms=ref")
    return setting(delay_ms) if delay is None else milliseconds("delay", delay, delay_ms)


def milliseconds(name: str, span: timedelta | None, ms: int | None) -> Any:
    """A length of time that may be given as `name=timedelta(...)` or as `name_ms=`."""
    if span is None:
        return static(f"'{name}_ms'", ms)
    if not isinstance(span, timedelta):
        wrong(f"'{name}'", span, f"a timedelta, or a number as {name}_ms=")
    if ms is not None:
        refuse("INVALID_PART", f"both '{name}' and '{name}_ms' are given", "remove one of the two")
    return math.ceil(span / timedelta(milliseconds=1))


def _arguments(args: object) -> Any:
    if not given(args):
        return ABSENT
    entries = [args] if isinstance(args, Ref) else args
    if not isinstance(entries, list | tuple):
        return static("a script's arguments", entries)
    return [_argument(each) for each in _spread(entries)]


def _argument(value: object) -> object:
    """A ref is left to the compiler, since a list has a meaning here that it has in no other text."""
    tree = tree_of(value)
    return Value(tree) if isinstance(tree, Read) else tree if tree is None else text_of(value)


def _spread(entries: Sequence[object]) -> list[object]:
    return [each for entry in entries for each in (entry if isinstance(entry, list | tuple) else [entry])]


def optional_schema(annotation: Annotation) -> Any:
    return schema_of(annotation) if given(annotation) else ABSENT


def artifacts_of(artifacts: Artifacts | None) -> Any:
    def convert(name: str, value: object) -> object:
        return built(name, value, Artifact, artifact) if isinstance(value, Part | Mapping) else text_of(value)

    return table("artifacts", artifacts, convert)


def files_of(name: str, entries: Any) -> Any:
    """Path templates and artifact refs."""
    if not given(entries):
        return ABSENT
    entries = [entries] if isinstance(entries, Ref) else listed(name, entries)
    return [_text_or_artifact(entry) for entry in _spread(entries) if entry is not None]


def _variable(name: str, value: object) -> object:
    if value is None:
        wrong(name, value, "text, a number or a path")
    return _text_or_artifact(json(value) if isinstance(value, list | tuple) else value)


def _text_or_artifact(value: object) -> object:
    tree = tree_of(value)
    return Value(tree) if reads_artifact(tree) else text_of(value)


def reads_artifact(tree: object) -> bool:
    """Whether a value may be a file, a list of files or a default for one, which are more than their text."""
    if isinstance(tree, list):
        return any(map(reads_artifact, tree))
    if isinstance(tree, Read) and isinstance(tree.source, Operation):
        return any(map(reads_artifact, tree.source.operands))
    return isinstance(tree, Read) and tree.source in ARTIFACT_SELECTORS
