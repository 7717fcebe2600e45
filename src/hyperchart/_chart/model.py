"""The parts of a chart. Each mirrors its form in a chart document (docs/chart-format.md).

The parser builds these even from a document with mistakes, so that all mistakes are found together.
Only a chart that passed the compiler is known to name states that exist.
"""

from __future__ import annotations

import re
from typing import ClassVar, Literal, TypeAlias, get_args

from msgspec import UNSET, Struct, UnsetType

from hyperchart._chart.expressions import Expr
from hyperchart._chart.refs import Ref, Template, Value
from hyperchart._chart.source import At
from hyperchart._values import Json

Schema: TypeAlias = Json
"""JSON Schema 2020-12; None where the chart gives none. The key `contract` adds a Python type."""

WaitsFor: TypeAlias = Literal["work", "gate", "time", "signal"]
"""What ends an action. Only `work` is given to a runner; the machine itself waits for the rest."""

ID = re.compile(r"[A-Za-z0-9_-]+")
"""A state id, a placement's name or a map's key: one step of a path."""
KEY_ADVICE = "give the map `key: ${{ key() }}`, or map over a list with a key such as `key: ${{ item().id }}`"
"""For a mapping whose own keys are no such steps."""

FAILED = "FAILED"
"""The reserved event: it fails the action, and no transition may name it."""


class Part(Struct, frozen=True, kw_only=True):
    at: At = ()


class Artifact(Part, frozen=True, kw_only=True):
    path: Template
    shape: Schema = None
    unchanged: bool = False
    """Whether the action may leave a file that was there as it is."""
    commit: bool = True
    """Whether it goes on the branch of a run with worktrees."""


class Tool(Part, frozen=True, kw_only=True):
    """A Python function that an agent may call."""

    module: str
    name: str
    args: dict[str, Value] = {}
    """The bound arguments, which the model does not see."""

    @property
    def offered_as(self) -> str:
        return self.name.rpartition(".")[2]


class Agent(Part, frozen=True, kw_only=True):
    kind: ClassVar[str] = "agent"
    waits_for: ClassVar[WaitsFor] = "work"
    name: str
    """Of its definition; empty if it has only `instructions`."""
    instructions: Template | None = None
    task: Template | None = None
    reads: tuple[Template | Ref, ...] = ()
    """Path templates, and artifact refs that stand alone."""
    artifacts: dict[str, Artifact] = {}
    reply: Schema = None
    model: str | Template | Expr | None = None
    fallback: tuple[str, ...] | None = None
    thinking: str | None = None
    tools: tuple[str, ...] | None = None
    functions: tuple[Tool, ...] = ()
    """The entries of `tools` that are no names."""
    approve: tuple[str, ...] = ()


class Script(Part, frozen=True, kw_only=True):
    """A command, as an action or as a guard."""

    kind: ClassVar[str] = "script"
    waits_for: ClassVar[WaitsFor] = "work"
    command: str
    args: tuple[str | Template | Expr, ...] = ()
    """Each gives one argument, but an expression of a list gives one for each element."""
    env: dict[str, Template | Ref] = {}
    """Templates, and artifact refs that stand alone."""
    stdin: Template | None = None
    exit_events: dict[int, str] = {}
    reads: tuple[Template | Ref, ...] = ()
    """The files that its result depends on: templates of paths, folders or globs, and artifact refs."""
    artifacts: dict[str, Artifact] = {}
    reply: Schema = None
    sandbox: bool = False


class Function(Part, frozen=True, kw_only=True):
    kind: ClassVar[str] = "function"
    waits_for: ClassVar[WaitsFor] = "work"
    module: str
    name: str
    args: dict[str, Value] = {}
    reads: tuple[Template | Ref, ...] = ()
    """As for a script."""
    artifacts: dict[str, Artifact] = {}
    reply: Schema = None


class User(Part, frozen=True, kw_only=True):
    kind: ClassVar[str] = "user"
    waits_for: ClassVar[WaitsFor] = "gate"
    artifacts: ClassVar[dict[str, Artifact]] = {}
    prompt: Template
    options: tuple[str, ...] = ()
    reply: Schema = None


class Wait(Part, frozen=True, kw_only=True):
    kind: ClassVar[str] = "wait"
    waits_for: ClassVar[WaitsFor] = "time"
    artifacts: ClassVar[dict[str, Artifact]] = {}
    reply: ClassVar[Schema] = None
    delay_ms: int | Expr | None = None
    until: Template | Expr | None = None
    """An ISO 8601 time, in place of `delay_ms`."""


class WaitFor(Part, frozen=True, kw_only=True):
    """Waits for one of the signals in its state's own transitions. Each has its own schema."""

    kind: ClassVar[str] = "signal"
    waits_for: ClassVar[WaitsFor] = "signal"
    artifacts: ClassVar[dict[str, Artifact]] = {}
    reply: ClassVar[Schema] = None
    key: Template | None = None


class ImportGuard(Part, frozen=True, kw_only=True):
    kind: ClassVar[str] = "import"
    artifacts: ClassVar[dict[str, Artifact]] = {}
    reply: ClassVar[Schema] = None
    module: str
    name: str
    args: dict[str, Value] = {}


Action: TypeAlias = Agent | Script | Function | User | Wait | WaitFor
Guard: TypeAlias = Script | ImportGuard
READERS = (Agent, Script, Function)
"""The kinds of work that have `reads`."""

IDLE_ACTIONS = frozenset(action.kind for action in get_args(Action) if action.waits_for != "work")
"""The kinds of action that run nothing, as facts name them."""


class Transition(Part, frozen=True, kw_only=True):
    target: str
    input: dict[str, Value] = {}
    condition: Expr | None = None
    """Its `if`."""


Transitions: TypeAlias = tuple[Transition, ...]
"""Those of one trigger. The first whose condition holds is taken, and only the last has none."""


class After(Part, frozen=True, kw_only=True):
    delay_ms: int | Expr
    target: str


class Backoff(Part, frozen=True, kw_only=True):
    attempts: int = 3
    """How many times the action may run in all."""
    initial_ms: int = 1_000
    max_ms: int = 60_000


class Cache(Part, frozen=True, kw_only=True):
    ttl_ms: int | None = None
    """How old an answer may be. None: any age."""


class Notify(Part, frozen=True, kw_only=True):
    prompt: Template | None = None
    artifacts: tuple[Ref, ...] = ()
    scope: str | None = None


class Worktree(Part, frozen=True, kw_only=True):
    setup: Script | None = None
    base: Template | None = None
    """Only on a chart: what its branch starts from, in place of the commit that is checked out."""
    branch: Template | None = None
    """Only on a chart: its branch's name."""
    fetch: bool = False
    """Only on a chart: a `base` that is a remote's branch is fetched first."""


class ActorDecl(Part, frozen=True, kw_only=True):
    template: str
    input: Value = {}
    pool: int | None = None


class ActionState(Part, frozen=True, kw_only=True):
    action: Action
    input: dict[str, Schema] = {}
    transitions: dict[str, Transitions] = {}
    after: After | None = None
    validate: Guard | None = None
    on_reject: Literal["resume", "restart"] = "resume"
    retries: int | Expr | None = None
    on_reenter: Template | None = None
    """The message of `resume`; None means `restart`."""
    on_error: Transitions = ()
    backoff: Backoff | None = None
    on_crash: Literal["retry", "ask", "fail"] = "retry"
    hermetic: bool = False
    cache: Cache | None = None
    queue: str | None = None
    commit: Template | None = None
    """In a worktree: the message of the commit that holds its work."""


class Container(Part, frozen=True, kw_only=True):
    states: dict[str, State]
    on_done: Transitions = ()
    transitions: dict[str, Transitions] = {}
    actors: dict[str, ActorDecl] = {}


class Compound(Container, frozen=True, kw_only=True):
    initial: str


class Parallel(Container, frozen=True, kw_only=True):
    pass


class Map(Container, frozen=True, kw_only=True):
    over: Value
    """One ref, or a constant list or record."""
    key: Expr | None = None
    """What tells an item from the others. In it, `key()` is the item's index, or its key in the record."""
    initial: str
    concurrency: int | Expr | None = None
    input: dict[str, Schema] = {}
    on_reenter: Template | None = None
    worktree: Worktree | None = None
    on_conflict: str | None = None
    """The child that an instance enters when its merge conflicts."""


class Choice(Part, frozen=True, kw_only=True):
    choices: Transitions
    input: dict[str, Schema] = {}


class Final(Part, frozen=True, kw_only=True):
    outcome: Literal["complete", "failed"] = "complete"
    notify: Notify | None = None


class Send(Part, frozen=True, kw_only=True):
    """A `send`, `send_batch`, `call` or `call_batch` state."""

    to: str | None
    """A placement's name; None for `self()`."""
    event: str
    input: Value
    """The message; for a batch, the list of them (`inputs`)."""
    batch: bool = False
    call: bool = False
    target: str | None = None
    transitions: dict[str, Transitions] = {}


class Receive(Part, frozen=True, kw_only=True):
    on: dict[str, str]


class Reply(Part, frozen=True, kw_only=True):
    target: str
    event: str | None = None
    output: Value | UnsetType = UNSET


class Subchart(Part, frozen=True, kw_only=True):
    chart: Chart
    args: Value = {}
    on_done: Transitions = ()
    on_failed: Transitions = ()


class Unreadable(Part, frozen=True, kw_only=True):
    """A state too wrong to parse. It keeps its name, so that routes to it are not reported as well."""


State: TypeAlias = (
    ActionState | Compound | Parallel | Map | Choice | Final | Send | Receive | Reply | Subchart | Unreadable
)


class Message(Part, frozen=True, kw_only=True):
    """One message of a protocol: void, with a single `reply`, or with named `replies`."""

    input: Schema = None
    reply: Schema = None
    replies: dict[str, Schema] | None = None


class ActorTemplate(Part, frozen=True, kw_only=True):
    input: Schema = None
    protocol: dict[str, Message]
    initial: str
    states: dict[str, State]


class Argument(Part, frozen=True, kw_only=True):
    description: str | None = None
    default: Json | UnsetType = UNSET
    schema: Schema = None
    """With one, the argument is validated and its default filled in; without, both are only hints."""


class Signal(Part, frozen=True, kw_only=True):
    """An event that may come from outside."""

    schema: Schema = None


class Chart(Part, frozen=True, kw_only=True):
    id: str
    initial: str
    states: dict[str, State]
    args: dict[str, Argument] = {}
    args_schema: Schema = None
    """What the arguments must satisfy together, such as the contract of a model with validators."""
    output: Value | UnsetType = UNSET
    output_schema: Schema = None
    actors: dict[str, ActorDecl] = {}
    actor_templates: dict[str, ActorTemplate] = {}
    signals: dict[str, Signal] = {}
    worktree: Worktree | None = None
    base: str = "."
    """For a sub-chart: its folder, relative to that of the chart around it."""

    @property
    def defaults(self) -> dict[str, Json]:
        """Only an argument with a schema has a default that a run uses; otherwise it is a hint for forms."""
        defaults = {}
        for name, argument in self.args.items():
            if argument.schema is not None and argument.default is not UNSET:
                defaults[name] = argument.default
            elif isinstance(argument.schema, dict) and "default" in argument.schema:
                defaults[name] = argument.schema["default"]
        return defaults
