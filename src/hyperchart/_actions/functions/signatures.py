"""Users' functions and guards, with what is known about how to call them."""

import inspect
import os
import typing
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from hyperchart import _usercode
from hyperchart._actions.faults import ActionFault
from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._machine.effects import File
from hyperchart._program import Node
from hyperchart._usercode import conversion, pytypes
from hyperchart._usercode.fingerprints import innermost
from hyperchart._values import Json

if TYPE_CHECKING:  # Reading a run imports this module, and must not pay for asyncio.
    from hyperchart._actions.context import ActionContext

Code: TypeAlias = model.Function | model.ImportGuard | model.Tool
Reader: TypeAlias = Callable[[Json], Any]

_Parameter = inspect.Parameter


class Callee:
    def __init__(self, code: Code, directory: Path) -> None:
        self.name = code.name
        self.directory = directory
        function = _usercode.resolve(code.module, code.name, directory)
        if not callable(function):
            raise _usercode.LoadError(
                f"'{code.name}' is a {type(function).__name__}, not a function", code.module
            )
        self.function: Callable[..., Any] = function
        self.is_async = inspect.iscoroutinefunction(function)
        self.quick = False
        """Whether its latest call was over at once."""
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:
            parameters = [
                _Parameter("args", _Parameter.VAR_POSITIONAL),
                _Parameter("kwargs", _Parameter.VAR_KEYWORD),
            ]
        self._is_tool = isinstance(code, model.Tool)
        self._event: _Parameter | None = None
        if isinstance(code, model.ImportGuard):
            if not parameters or parameters[0].kind > _Parameter.VAR_POSITIONAL:
                raise self._invalid("must take the event as its first parameter, to be a guard")
            self._event = parameters.pop(0)
        variadic = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)
        self._named = {each.name: each for each in parameters if each.kind not in variadic}
        self._others = next((each for each in parameters if each.kind == _Parameter.VAR_KEYWORD), None)
        self._positional = [each for each in parameters if each.kind == _Parameter.POSITIONAL_ONLY]
        self._readers: dict[str, Reader | None] = {}
        self._scalars: dict[str, type] = {}
        """The parameters whose type is one of JSON's scalars. A value of that type is passed as it is."""

    def check(self, names: Collection[str]) -> None:
        """Refuse arguments that could not be passed, whatever their values."""
        for name in names:
            if name not in self._named and self._others is None:
                raise self._invalid(f"has no parameter '{name}'; it takes {', '.join(self._named) or 'none'}")
            self._reader(self._named.get(name) or self._others)
        for name, parameter in self._named.items():
            if parameter.default is _Parameter.empty and name not in names and not self._is_tool:
                raise self._invalid(f"needs the argument '{name}'")
        self._reader(self._event)

    @property
    def takes_others(self) -> bool:
        """Whether it has `**kwargs`."""
        return self._others is not None

    def unbound(self, bound: Collection[str]) -> dict[str, tuple[Any, Any]]:
        """The type and default of each parameter that is left to a model."""
        left = (each for name, each in self._named.items() if name not in bound)
        return {each.name: (self._type_of(each), each.default) for each in left}

    def check_value(self, name: str, value: Json) -> None:
        """Raise what the parameter's type raises for this value."""
        if read := self._reader(self._named.get(name) or self._others):
            read(value)

    def bind(
        self,
        args: Mapping[str, Json],
        event: _usercode.Event[str, Json] | None,
        context: "ActionContext | None",
        typed: Mapping[str, Any] | None = None,
    ) -> tuple[list[Any], dict[str, Any]]:
        """The call's positional and keyword arguments, each a fresh value of its annotated type.

        `context` is needed only if a value has a file in it. `typed` has more arguments, which are of their
        types already.
        """
        keywords, leading = {**typed, **args} if typed else dict(args), []
        for name, value in args.items():
            if type(value) is not self._scalars.get(name):
                keywords[name] = self._convert(self._named.get(name) or self._others, value, context)
        for each in self._positional:
            leading.append(keywords.pop(each.name, each.default))
        if event is not None:
            leading.insert(0, _usercode.Event(event.type, self._convert(self._event, event.output, context)))
        return leading, keywords

    def _convert(self, parameter: _Parameter | None, value: Json, context: "ActionContext | None") -> Any:
        if parameter is None or (read := self._reader(parameter)) is None:
            return _filled(value, context, Path)
        try:
            return read(_filled(value, context, str) if context else value)
        except conversion.Unconvertible as error:
            message = f"the parameter '{parameter.name}' of {self.name} cannot take its value: {error}"
            raise ActionFault("INVALID_ARGUMENT", message) from None

    def _reader(self, parameter: _Parameter | None) -> Reader | None:
        """None where the parameter takes plain data as it is."""
        if parameter is None:
            return None
        if parameter.name not in self._readers:
            try:
                kind = self._type_of(parameter)
                if parameter is self._event:
                    kind = typing.get_args(kind)[1] if typing.get_origin(kind) is _usercode.Event else Any
                elif kind in (str, int, float, bool) and parameter is not self._others:
                    self._scalars[parameter.name] = kind
                self._readers[parameter.name] = _reader_for(kind)
            except Exception as error:
                problem = f"{type(error).__name__}: {error}".partition("\n")[0]
                raise self._invalid(
                    f"has an unusable type for its parameter '{parameter.name}' ({problem})"
                ) from None
        return self._readers[parameter.name]

    def _type_of(self, parameter: _Parameter) -> Any:
        if parameter.annotation is _Parameter.empty:
            return Any
        target = innermost(self.function)
        names = getattr(target, "__globals__", None) or getattr(inspect.getmodule(target), "__dict__", {})
        # One at a time, so that a name which exists only for type checkers matters only where it is needed.
        return pytypes.evaluate(parameter.annotation, names)

    def _invalid(self, problem: str) -> HyperchartError:
        return HyperchartError("INVALID_FUNCTION", f"{self.name} {problem}")


def _reader_for(kind: Any) -> Reader | None:
    if kind is Any or kind is object:
        return None
    if kind is Path:
        return lambda value: Path(value) if type(value) is str else conversion.reader_for(kind)(value)
    if kind in (str, int, float, bool):
        return lambda value: value if type(value) is kind else conversion.reader_for(kind)(value)
    return conversion.reader_for(kind)


def _filled(value: Json, context: "ActionContext | None", path_type: Callable[[Path], object]) -> Any:
    """A copy, with each artifact ref replaced by its absolute path or its selected part."""
    kind = type(value)
    if kind is dict:
        return {key: _filled(item, context, path_type) for key, item in value.items()}
    if kind is list:
        return [_filled(item, context, path_type) for item in value]
    if kind is not File:
        return value
    assert context is not None
    if value.select:
        from hyperchart._actions.results import resolve_file

        return _filled(resolve_file(value, context.workdir, context.files), context, path_type)
    return path_type(context.workdir / value.path)


def callee_of(code: Code, node: Node, chart_dir: Path, *, afresh: bool = False) -> Callee:
    """It is kept with the program, so a chart that is loaded later finds the code as it is by then."""
    key = node.chart, str(chart_dir), type(code), code.module, code.name
    callee: Callee | None = node.compiled.get(key)
    if afresh or callee is None:
        callee = node.compiled[key] = Callee(code, Path(os.path.normpath(chart_dir / node.base)))
    return callee
