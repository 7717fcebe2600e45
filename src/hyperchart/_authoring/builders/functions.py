"""Python functions as actions and guards. Calling a decorated one does not run it: it binds arguments."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

from hyperchart._authoring.builders.actions import Action, Artifacts, Files, artifacts_of, files_of
from hyperchart._authoring.builders.callees import Callee, Decorated
from hyperchart._authoring.builders.parts import ABSENT, Part
from hyperchart._usercode import Event, Verdict

T = TypeVar("T")
P = ParamSpec("P")
R_contra = TypeVar("R_contra", contravariant=True)


class Function(Decorated, Generic[P, T]):
    """A function that a state can run. `__wrapped__` is the plain function, for tests."""

    def __init__(self, function: Any, artifacts: Artifacts | None, reads: Files | None = None) -> None:
        super().__init__(function)
        self._artifacts = artifacts_of(artifacts)
        if self._artifacts is ABSENT and isinstance(function, Function):
            self._artifacts = function._artifacts
        self._reads = files_of("reads", reads)
        if self._reads is ABSENT and isinstance(function, Function):
            self._reads = function._reads

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Action[T]:
        callee = self._callee
        action: Action[T] = Action(
            kind="function", module=callee, name=callee.name, reads=self._reads, artifacts=self._artifacts
        )
        action._callee = callee
        callee.call(action, args, kwargs, skip=0)
        return action


class Guard(Part, Generic[R_contra]):
    """A guard with its arguments. The parameter is the type of reply that it can judge."""

    _callee: Callee


class GuardFunction(Decorated, Generic[P, T]):
    """A function that judges replies. `__wrapped__` is the plain function, for tests."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Guard[T]:
        guard: Guard[T] = Guard(kind="import", module=self._callee, name=self._callee.name)
        guard._callee = self._callee
        self._callee.call(guard, args, kwargs, skip=1)
        return guard


class _Decorator(Protocol):
    @overload
    def __call__(self, fn: Callable[P, Awaitable[Event[str, T]]], /) -> Function[P, T]: ...
    @overload
    def __call__(self, fn: Callable[P, Event[str, T]], /) -> Function[P, T]: ...
    @overload
    def __call__(self, fn: Callable[P, Awaitable[T]], /) -> Function[P, T]: ...
    @overload
    def __call__(self, fn: Callable[P, T], /) -> Function[P, T]: ...


@overload
def function(
    fn: Function[P, T], /, *, artifacts: Artifacts | None = None, reads: Files | None = None
) -> Function[P, T]: ...
@overload
def function(
    fn: Callable[P, Awaitable[Event[str, T]]],
    /,
    *,
    artifacts: Artifacts | None = None,
    reads: Files | None = None,
) -> Function[P, T]: ...
@overload
def function(
    fn: Callable[P, Event[str, T]], /, *, artifacts: Artifacts | None = None, reads: Files | None = None
) -> Function[P, T]: ...
@overload
def function(
    fn: Callable[P, Awaitable[T]], /, *, artifacts: Artifacts | None = None, reads: Files | None = None
) -> Function[P, T]: ...
@overload
def function(
    fn: Callable[P, T], /, *, artifacts: Artifacts | None = None, reads: Files | None = None
) -> Function[P, T]: ...
@overload
def function(*, artifacts: Artifacts | None = None, reads: Files | None = None) -> _Decorator: ...
def function(fn: Any = ABSENT, /, *, artifacts: Artifacts | None = None, reads: Files | None = None) -> Any:
    """Make a module-level function, sync or async, into an action. Its return type is its reply's.

    `reads` has the paths, folders or globs that its result depends on, so that an edit to them is noticed.
    """
    if fn is ABSENT:
        return functools.partial(Function, artifacts=artifacts, reads=reads)
    return Function(fn, artifacts, reads)


def guard(
    fn: Callable[Concatenate[Event[str, T], P], Verdict | Awaitable[Verdict]], /
) -> GuardFunction[P, T]:
    """Make a module-level function into a guard. Its first parameter is the event to judge."""
    return GuardFunction(fn)
