"""Reading a function's signature, and matching the arguments of a call to it."""

import functools
import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, Never, NoReturn, cast, get_args

from hyperchart._authoring.builders.locations import here
from hyperchart._authoring.builders.parts import Part, Value, offered, tree_of, wrong
from hyperchart._authoring.builders.proxies import Fault, Proxy
from hyperchart._chart.hints import suggest
from hyperchart._usercode import Declared, Event, files, pytypes
from hyperchart._usercode.pytypes import Annotation

_Parameter = inspect.Parameter
_RETURN = "return"


class Callee:
    """What a function's signature says about it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name: str = getattr(function, "__qualname__", type(function).__name__)
        self.site = here()
        module = sys.modules.get(getattr(function, "__module__", None) or "builtins")
        own = getattr(inspect.unwrap(function), "__globals__", None)
        self.file = files.executed(own or getattr(module, "__dict__", self.site.file.namespace))
        self.reply_schema = offered(f"{self.name}()", self.reply, self.site, same=False)
        self.unresolved: dict[str, str] = {}
        """Why each annotation that could not be evaluated could not."""
        self._types: dict[str, Annotation] = {}
        try:
            self.signature: inspect.Signature | None = _signature(function)
        except (TypeError, ValueError):
            self.signature = None

    def annotation(self, name: str) -> Annotation:
        """The type of a parameter, or of `return`."""
        if self.signature is None:
            return Any
        if name not in self._types:
            found = self.signature.parameters.get(name)
            written = self.signature.return_annotation if found is None else found.annotation
            try:
                empty = written is _Parameter.empty
                self._types[name] = Any if empty else pytypes.evaluate(written, self.file.namespace)
            except Exception as error:
                self.unresolved[name] = f"{type(error).__name__}: {error}"
                return Any
            self.unresolved.pop(name, None)
        return self._types[name]

    def returns(self) -> list[tuple[Annotation | None, Annotation]]:
        """The type of the event and of the output, for each way to return. A plain return has no event."""
        returned = self.annotation(_RETURN)
        if pytypes.origin_of(returned) in (Awaitable, Coroutine):
            returned = get_args(returned)[-1] if get_args(returned) else Any
        ways = pytypes.members(returned)
        if not any(Event in (way, pytypes.origin_of(way)) for way in ways):
            return [(None, Any if returned in (NoReturn, Never) else returned)]
        return [event_types(way) or (None, way) for way in ways]

    def reply(self) -> Annotation:
        outputs = [output for _, output in self.returns()]
        return Any if any(output is Any for output in outputs) else pytypes.union(outputs)

    def judged(self) -> Annotation:
        """The type of the output that a guard expects."""
        first = next(iter(self.signature.parameters if self.signature else ()), None)
        found = None if first is None else event_types(pytypes.bare(self.annotation(first)))
        return found[1] if found else Any

    def call(
        self,
        part: Part,
        args: tuple[object, ...],
        kwargs: Mapping[str, object],
        *,
        skip: int,
        partly: bool = False,
    ) -> None:
        """Give `part` these arguments, by name. The run fills `skip` parameters, and if `partly` the rest."""
        parameters = list(self.signature.parameters.values()) if self.signature else []
        problems = []
        if skip and self.signature and not (parameters and parameters[0].kind <= _Parameter.VAR_POSITIONAL):
            problems.append(
                ("has no parameter for the event", "make `event: hc.Event[str, Reply]` its first")
            )
        parameters = parameters[skip:]
        named = {each.name: each for each in parameters if each.kind not in _VARIADIC}
        positional = [name for name, each in named.items() if each.kind is not _Parameter.KEYWORD_ONLY]
        others = next((each.name for each in parameters if each.kind is _Parameter.VAR_KEYWORD), None)
        if len(args) > len(positional):
            fix = "a chart stores arguments by name, so each needs a parameter of its own"
            problems.append((f"is given {len(args)} positional arguments but names {len(positional)}", fix))
        values = {}
        for name, value in (*zip(positional, args, strict=False), *kwargs.items()):
            if name in values:
                problems.append((f"is given '{name}' twice", "remove one of the two"))
            elif (parameter := name if name in named else others) is not None:
                wanted = functools.partial(self.annotation, parameter)
                values[name] = Value(tree_of(value), wanted, f"the parameter '{name}' of {self.name}")
            elif self.signature is None:
                values[name] = Value(tree_of(value))
            elif name in ("reads", "artifacts") and not (skip or partly):
                fix = f"to declare its files, write hc.function({self.name}, {name}=...)(...)"
                problems.append((f"has no parameter '{name}'", fix))
            else:
                problems.append(
                    (f"has no parameter '{name}'", suggest(name, named) if named else "remove it")
                )
        for name, each in named.items():
            if name not in values and each.default is _Parameter.empty and not partly:
                problems.append((f"needs the argument '{name}'", f"add {name}=..."))
        if values:
            part._fields["args"] = values
        part._faults = tuple(Fault("WRONG_ARGUMENTS", f"{self.name} {what}", fix) for what, fix in problems)


class Decorated(Declared):
    """A function that has been made an action, a guard or a tool. `what` names it in a message."""

    def __init__(self, function: Any, what: str = "the function") -> None:
        if isinstance(function, Proxy) or not callable(function):
            wrong(what, function, "a module-level function")
        plain = function.__wrapped__ if isinstance(function, Declared) else function
        functools.update_wrapper(cast(Any, self), plain, updated=())
        self._callee = Callee(plain)

    def __repr__(self) -> str:
        return f"<hyperchart.{type(self).__name__} {self._callee.name}>"


_VARIADIC = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        # A name that is defined further down the file must not stop the import.
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def event_types(annotation: Annotation) -> tuple[Annotation, Annotation] | None:
    """The two parameters of an `Event[...]`; None for any other type."""
    if pytypes.origin_of(annotation) is Event:
        name, output, *_ = *get_args(annotation), None
        return name, output
    return (str, Any) if annotation is Event else None
