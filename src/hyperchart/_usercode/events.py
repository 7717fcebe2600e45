"""What functions and guards take and return."""

from __future__ import annotations

from typing import Any, Generic, TypeAlias, overload

from typing_extensions import TypeVar

_Type = TypeVar("_Type", bound=str)
_Output = TypeVar("_Output")
_Type_co = TypeVar("_Type_co", bound=str, covariant=True)
_Output_co = TypeVar("_Output_co", covariant=True, default=None)


class Event(Generic[_Type_co, _Output_co]):
    """How an action ended. A function returns one to choose its route; a guard is given one to judge."""

    __slots__ = ("_output", "_type")
    __match_args__ = ("type", "output")
    _type: _Type_co
    _output: _Output_co

    @overload
    def __new__(cls, type: _Type) -> Event[_Type, None]: ...
    @overload
    def __new__(cls, type: _Type, output: _Output) -> Event[_Type, _Output]: ...
    def __new__(cls, type: Any, output: Any = None) -> Event[Any, Any]:
        event = object.__new__(cls)
        event._type, event._output = type, output
        return event

    @property
    def type(self) -> _Type_co:
        """The name that transitions route by, such as `DONE`."""
        return self._type

    @property
    def output(self) -> _Output_co:
        """The reply; None if there is none."""
        return self._output

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Event) and (self._type, self._output) == (other._type, other._output)

    def __hash__(self) -> int:
        return hash(self._type)

    def __reduce__(self) -> tuple[Any, ...]:
        return Event, (self._type, self._output)

    def __repr__(self) -> str:
        output = "" if self._output is None else f", {self._output!r}"
        return f"Event({self._type!r}{output})"


class Rejection:
    """A guard's refusal, with the reason that the action is told. It is false, as a bare refusal is."""

    __slots__ = ("reason",)

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def __bool__(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rejection) and self.reason == other.reason

    def __hash__(self) -> int:
        return hash(self.reason)

    def __repr__(self) -> str:
        return f"reject({self.reason!r})"


Verdict: TypeAlias = bool | Rejection
"""What a guard returns."""


def reject(reason: str) -> Rejection:
    """Refuse an action's reply, and say what to change."""
    return Rejection(str(reason))
