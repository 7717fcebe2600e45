"""Builders of protocols, actors and pools, and of the states that exchange messages."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, Generic, cast, overload

from typing_extensions import TypeForm, TypeVar

from hyperchart._authoring.builders.actions import optional_schema
from hyperchart._authoring.builders.parts import (
    ABSENT,
    Part,
    Value,
    annotation_in,
    part_of,
    schema_of,
    static,
    table,
    tree_of,
    wrong,
)
from hyperchart._authoring.builders.states import (
    ActorPart,
    Endpoint,
    Nested,
    Node,
    Routes,
    State,
    States,
    name_of,
    routes_of,
    states_of,
)
from hyperchart._usercode import pytypes
from hyperchart._usercode.pytypes import Annotation

T = TypeVar("T")
In = TypeVar("In")
Pr = TypeVar("Pr")
Answer = TypeVar("Answer")
Optional = TypeVar("Optional", default=None)


class Void:
    """Marks a message that has no reply value."""


class One(Generic[T]):
    """Marks a message with one type of reply."""


class Named:
    """Marks a message whose replies are told apart by event."""


class Message(Part, Generic[Pr, In, Answer]):
    """A message of a protocol. The parameters are that protocol, its input, and its kind of reply."""

    _name: str
    _protocol: type

    def _input(self) -> Annotation:
        return annotation_in(self._fields.get("input"), Any)

    def _reply(self, event: str | None = None) -> Annotation:
        replies = self._fields.get("replies")
        if replies is None:
            return annotation_in(self._fields.get("reply"))
        if event is not None:
            return annotation_in(replies.get(event), Any)
        return pytypes.union(map(annotation_in, replies.values()))


class MessageField(Generic[In, Answer]):
    """A message that is not yet in a protocol."""

    def __init__(self, message: Message[Any, In, Answer]) -> None:
        self._message = message

    def __set_name__(self, owner: type, name: str) -> None:
        # Each name gets a copy, so that one field can serve under several.
        named = copy.copy(self._message)
        named._name, named._protocol = name, owner
        setattr(owner, name, MessageField(named))

    def __get__(self, instance: None, owner: type[Pr]) -> Message[Pr, In, Answer]:
        return self._message


@overload
def message(*, input: TypeForm[In]) -> MessageField[In, Void]: ...
@overload
def message(*, input: TypeForm[In], reply: TypeForm[T]) -> MessageField[In, One[T]]: ...
@overload
def message(*, input: TypeForm[In], replies: Mapping[str, TypeForm[Any]]) -> MessageField[In, Named]: ...
def message(*, input: Any, reply: Any = ABSENT, replies: Any = None) -> MessageField[Any, Any]:
    """A message, to be a class attribute of a protocol."""
    named = table("replies", replies, lambda _, annotation: schema_of(annotation))
    return MessageField(Message(input=schema_of(input), reply=schema_of(reply), replies=named))


def protocol(cls: type[T], /) -> type[T]:
    """Declare a class of messages: all that an actor can be sent."""
    written: object = cls
    if isinstance(written, Mapping):
        cls = cast(type[T], type("Actor", (), dict(written)))
    if not isinstance(cls, type) or not messages_of(cls):
        wrong("the protocol", cls, "a class with at least one attribute made by hc.message()")
    return cls


def messages_of(cls: type) -> dict[str, Message[Any, Any, Any]]:
    names = {name: None for base in reversed(cls.__mro__) for name in vars(base)}
    return {name: found for name in names if isinstance(found := getattr(cls, name, None), Message)}


class SelfEndpoint(Part):
    """The actor, or pool, that the state is in."""


class _Placeable(Nested, Generic[In, Pr]):
    @overload
    def __call__(self: _Placeable[None, Pr], /) -> Endpoint[Pr]: ...
    @overload
    def __call__(self, /, input: In) -> Endpoint[Pr]: ...
    def __call__(self, /, input: object = None) -> Endpoint[Pr]:
        """An endpoint with this input. Put it in the `actors` of a chart or container."""
        actor = self._fields.get("worker", self)
        declared, value = actor._fields.get("input"), ABSENT
        if declared is not None or input is not None:
            takes_none = any(form.kind == "null" for form in pytypes.forms(annotation_in(declared)))
            nothing: object = None if takes_none else {}
            tree = nothing if input is None else tree_of(input)
            subject = f"the input of the actor '{actor._name}'"
            value = Value(tree, lambda: annotation_in(declared), subject, in_document=declared is not None)
        endpoint: Endpoint[Pr] = Endpoint(actor, input=value, pool=self._fields.get("pool", ABSENT))
        endpoint._actor = actor
        return endpoint


class Actor(_Placeable[In, Pr], ActorPart):
    """A template of an actor. The parameters are the type of its input, and its protocol."""


class Pool(_Placeable[In, Pr]):
    """A template of a pool of actors that share one mailbox."""


_protocol = protocol


def actor(
    *,
    protocol: type[Pr],
    input: TypeForm[Optional] = ABSENT,
    initial: str,
    states: States,
    name: str | None = None,
) -> Actor[Optional, Pr]:
    """A workflow that handles one message at a time. `name` is its template's; by default, the protocol's."""
    cls = _protocol(protocol)
    template: Actor[Optional, Pr] = Actor(
        input=optional_schema(input),
        protocol=messages_of(cls),
        initial=name_of("'initial'", initial),
        states=states_of(states),
    )
    template._name = cls.__name__ if name is None else str(static("'name'", name))
    return template


def actor_pool(*, worker: Actor[In, Pr], concurrency: int) -> Pool[In, Pr]:
    """`concurrency` copies of an actor behind one mailbox."""
    template = part_of("'worker'", worker, Actor, "what hc.actor() returns")
    return Pool(worker=template, pool=static("'concurrency'", concurrency))


def self() -> SelfEndpoint:
    """Inside an actor, as `to` of `send` or `send_batch`: that actor, or its pool."""
    return SelfEndpoint()


def receive(*, on: Mapping[Message[Any, Any, Any], str]) -> Node:
    """Wait for the next message, and go to the state that handles it."""
    if not isinstance(on, Mapping):
        wrong("'on'", on, "a dict from messages to states")
    return Node(kind="receive", on={message_of(key): name_of("a target in 'on'", on[key]) for key in on})


def reply(*, target: str, event: str | None = None, output: object = ABSENT) -> Node:
    """Answer the message in hand, and go back to a `receive`. A named reply has an `event`."""
    value = ABSENT if output is ABSENT else Value(tree_of(output))
    return Node(
        kind="reply", event=static("'event'", event), output=value, target=name_of("'target'", target)
    )


def send(*, to: Endpoint[Pr] | SelfEndpoint, event: Message[Pr, In, Any], input: In, target: str) -> Node:
    """Put one message in a mailbox, and go on."""
    return Node(**_sending("send", to, event, input, target))


def send_batch(
    *,
    to: Endpoint[Pr] | SelfEndpoint,
    event: Message[Pr, In, Any],
    inputs: list[In] | tuple[In, ...],
    target: str,
) -> Node:
    """Put one or more messages in a mailbox together, and go on."""
    return Node(**_sending("send_batch", to, event, inputs, target))


@overload
def call(*, to: Endpoint[Pr], event: Message[Pr, In, One[T]], input: In, target: str) -> State[T]: ...
@overload
def call(*, to: Endpoint[Pr], event: Message[Pr, In, Void], input: In, target: str) -> Node: ...
@overload
def call(
    *, to: Endpoint[Pr], event: Message[Pr, In, Named], input: In, transitions: Routes
) -> State[object]: ...
def call(
    *, to: object, event: object, input: object, target: str | None = None, transitions: Routes | None = None
) -> Node:
    """Send one message and wait for its reply, which is the state's result."""
    return State(**_sending("call", to, event, input, target), transitions=routes_of(transitions))


def call_batch(
    *, to: Endpoint[Pr], event: Message[Pr, In, One[T]], inputs: list[In] | tuple[In, ...], target: str
) -> State[list[T]]:
    """Send one or more messages and wait for all their replies. The result has the order of `inputs`."""
    return State(**_sending("call_batch", to, event, inputs, target))


def message_of(event: object) -> Message[Any, Any, Any] | str:
    if isinstance(event, str):
        return str(static("a message", event))
    return part_of("the message", event, Message, "an attribute of a protocol, such as Jobs.RUN")


def _sending(kind: str, to: object, event: object, payload: object, target: str | None) -> dict[str, Any]:
    if not isinstance(to, Endpoint | SelfEndpoint | str):
        wrong("'to'", to, "an actor or pool that has been called with its input, or hc.self()")
    sent, batch = message_of(event), kind.endswith("_batch")

    def wanted() -> Annotation:
        one = Any if isinstance(sent, str) else sent._input()
        return pytypes.list_of(one) if batch else one

    subject = f"the message {sent if isinstance(sent, str) else sent._name}"
    return {
        "kind": kind,
        "to": to,
        "event": sent,
        "inputs" if batch else "input": Value(tree_of(payload), wanted, subject, in_document=True),
        "target": name_of("'target'", target),
    }
