"""The operations on one run, from async code. `hc.Run` is these same methods, waited for."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack

import msgspec
from msgspec import UNSET
from typing_extensions import TypeVar

from hyperchart import _authoring
from hyperchart._authoring.builders.states import State
from hyperchart._errors import HyperchartError
from hyperchart._machine.gates import Gate
from hyperchart._runtime.engine import absolute
from hyperchart._runtime.run.replay import load_run
from hyperchart._service import requests
from hyperchart._service.given import File
from hyperchart._service.hosting import Host
from hyperchart._service.run_view import RunView, Seen
from hyperchart._usercode import conversion

if TYPE_CHECKING:
    from hyperchart._runtime.revise.explain import Explanation
    from hyperchart._service.events import RunEvent
    from hyperchart._service.standing import StandingHost

T_co = TypeVar("T_co", covariant=True)
R = TypeVar("R", default=Any)


class NewRun(TypedDict, total=False):
    """What a run can be given as it starts, besides its arguments."""

    run_id: str | None
    tags: Mapping[str, str] | None
    workdir: File | None


class Options(TypedDict, total=False):
    """How to drive a run. Model, executor and limits stay with it once given."""

    model: str
    executor: str
    max_cost: float
    """In US dollars."""
    max_tokens: int
    no_cache: bool
    """Take no answers from the cache, and store the new ones. It stays with the run too."""
    answers: Mapping[str, str]
    """The event with which to answer the gate at each path, unattended."""


class Driving(Options, total=False):
    """The options of everything that drives a run. A Runtime has no use for these three."""

    wait: bool
    """Stay at gates until they are answered from elsewhere, and do not return `waiting`."""
    detach: bool
    """Go on in a background process, and return at once."""
    temporal: str
    """The address of the Temporal server whose workers are to drive the run."""


class Editing(Driving, total=False):
    """The options of going on under a chart that may have been edited."""

    keep_stale: bool
    """Adopt an edit even though it changes finished work, which then counts as equal."""
    pinned: bool
    """Ignore edits, and use the chart as the run has it."""


class RunHandle(RunView[T_co]):
    """A run of an `hc.Runtime`, as it was last seen. The parameter is the type of its output.

    A method that changes the run returns this object, updated, once its request is durable. The Runtime
    does the work that follows; `wait`, `result` and `events` say how that goes.
    """

    def __init__(self, host: Host, seen: Seen) -> None:
        self._host, self._seen = host, seen

    async def refresh(self) -> Self:
        """Look at the run again."""
        self._seen.summary, self._seen.args = await self._host.look(self.id), None
        return self

    async def wait(self) -> Self:
        """Wait until the run has ended, is stopped, or only waits for an answer or a time."""
        self._seen.summary = await self._standing.rest(self.id, at_gates=True)
        return self

    async def result(self) -> T_co:
        """Wait for the end, and give the output. `RUN_NOT_COMPLETE` if the run fails or is stopped."""
        self._seen.summary = await self._standing.rest(self.id, at_gates=False)
        return await self._host.call(lambda: self.output)

    async def result_of(self, state: State[R] | str) -> R:
        """The latest accepted result of a state, as its declared type. `NO_RESULT` if it has none yet.

        Give the state itself, or its path, such as `review` or `files#3.review`.
        """

        def read() -> R:
            _, run = load_run(self._host.engine.store, self.id)
            found: R = self._seen.declarations().result(self.id, run, state)
            return found

        return await self._host.call(read)

    async def events(self, after: int = 0) -> "AsyncGenerator[RunEvent, None]":
        """The run's events past the `seq` given, and then each as it happens, until the run has ended."""
        if type(after) is not int or not 0 <= after < 2**62:
            raise HyperchartError("INVALID_OPTION", f"after takes the seq of an event, or 0, not {after!r}")
        self._standing.require_open()
        try:
            from hyperchart._service.events import events

            async with aclosing(events(self._host.drivers, self.id, after=after)) as stream:
                async for event in stream:
                    yield event
        except Exception:
            self._standing.require_open()
            raise

    async def respond(
        self,
        seq_id: int | str | Gate,
        event: str,
        output: object = UNSET,
        *,
        edits: Literal["keep", "discard"] | None = None,
        **driving: Unpack[Driving],
    ) -> Self:
        """Answer a gate, given as itself, by its id or by the path at which it is open now.

        If a file that the gate follows differs from its pin, the answer is refused with `ARTIFACT_CHANGED`,
        unless `edits` says to `keep` what is on disk, or to `discard` it, which saves it first.
        """
        gate = seq_id.seq_id if isinstance(seq_id, Gate) else seq_id
        output = _as_json(output, "INVALID_ANSWER", "output")
        return await self._do(requests.Respond, driving, gate=gate, event=event, output=output, edits=edits)

    async def signal(
        self,
        name: str,
        output: object = UNSET,
        *,
        key: str | int | None = None,
        id: str | int | None = None,
        **driving: Unpack[Driving],
    ) -> Self:
        """Send a signal, given as `hc.signal` made it or by its name. The run keeps it until it is taken.

        With a `key`, it is only for a waiter with that key. Sending the same `id` again does nothing.
        """
        output = _as_json(output, "INVALID_SIGNAL", "payload")
        text = str(name) if isinstance(name, str) else name
        return await self._do(requests.Signal, driving, name=text, output=output, key=key, id=id)

    async def resume(self, *, workdir: File | None = None, **how: Unpack[Editing]) -> Self:
        """Go on after a crash or a stop, under the chart as it is now, and perhaps in a new folder."""
        return await self._do(requests.Resume, how, workdir=folder(workdir))

    async def retry(
        self, *, dry_run: bool = False, planned_at: int | None = None, **how: Unpack[Editing]
    ) -> Self:
        """Run the failed actions and failed items again, and what depends on them.

        With the `planned_at` of a dry run's plan, it is refused if the run has moved on since. So are `redo`,
        `rewind` and `fork`.
        """
        return await self._do(requests.Retry, how, dry_run=dry_run, planned_at=planned_at)

    async def redo(
        self,
        *paths: str,
        stale: bool = False,
        args: object = None,
        dry_run: bool = False,
        planned_at: int | None = None,
        **how: Unpack[Editing],
    ) -> Self:
        """Run these states again, or all that an edit made stale, and what depends on them.

        `args` changes those of the run's arguments, and what read a changed value runs again.
        """
        what = {"paths": paths, "stale": stale, "args": _authoring.arguments_of(args)}
        return await self._do(requests.Redo, how, **what, dry_run=dry_run, planned_at=planned_at)

    async def rewind(
        self,
        *,
        before: str | None = None,
        to: int | None = None,
        to_compatible: bool = False,
        dry_run: bool = False,
        planned_at: int | None = None,
    ) -> Self:
        """Move the run back, and leave it stopped."""
        target = {"before": before, "to": to, "to_compatible": to_compatible}
        return await self._do(requests.Rewind, **target, dry_run=dry_run, planned_at=planned_at)

    async def fork(
        self,
        *,
        to: int | None = None,
        run_id: str | None = None,
        workdir: File | None = None,
        planned_at: int | None = None,
    ) -> "RunHandle[T_co]":
        """A new, stopped run that shares this one's history up to the fact `to`."""
        new = self._another()
        return await new._do(
            requests.Fork, to=to, new_id=run_id, workdir=folder(workdir), planned_at=planned_at
        )

    async def restart(self, **driving: Unpack[Driving]) -> "RunHandle[T_co]":
        """A new run with the same arguments."""
        return await self._another()._do(requests.Restart, driving)

    async def stop(self) -> Self:
        """Stop the run so that it can be resumed, and wait until its actions have let go."""
        return await self._do(requests.Stop)

    async def steer(self, path: str, message: str) -> Self:
        """Send a message to the agent that is at work at `path`."""
        return await self._do(requests.Steer, path=path, message=message)

    async def explain(self) -> "Explanation":
        """How the chart, as it is now, fits the journal."""

        def read() -> "Explanation":
            from hyperchart._runtime.revise.explain import explain

            return explain(self._host.engine, self.id, self._host.charts.current)

        return await self._host.call(read)

    async def log(self, *, rewound: bool = False) -> list[dict[str, Any]]:
        """The run's facts, oldest first. `rewound` includes those that were set aside."""
        from hyperchart._runtime.views.log import as_data

        client = self._host.client
        return await self._host.call(lambda: [as_data(*e) for e in client.entries(self.id, rewound=rewound)])

    async def attempts(self, path: str) -> list[dict[str, Any]]:
        """Each attempt at this state, oldest first, with what it printed or said and how it ended."""

        def read() -> list[dict[str, Any]]:
            from hyperchart._runtime.views.output import Attempts, transcribed

            engine = self._host.engine
            return [transcribed(engine, self.id, each) for each in Attempts(engine.store, self.id, path).all]

        return await self._host.call(read)

    async def cost(self) -> dict[str, Any]:
        """Tokens, money and time, by state and by model."""
        found = await self._host.call(self._host.client.cost, self.id)
        data: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(found))
        return data

    async def diff(self, path: str | None = None) -> str:
        """The change on the run's branch, or that of the item at `path`, as a unified diff."""
        return (await self._host.call(self._host.client.diff, self.id, path)).patch

    async def export(self, file: File) -> None:
        """Write the run's journal, chart, artifacts and transcripts to one archive."""
        await self._host.call(self._host.client.export, self.id, Path(file))

    async def delete(self, *, force: bool = False) -> None:
        """Remove the run. `force` goes ahead even if its worktrees hold the only copy of something."""
        await self._host.call(self._host.client.delete, self.id, force=force)

    @property
    def _standing(self) -> "StandingHost":
        from hyperchart._service.standing import StandingHost

        assert isinstance(self._host, StandingHost)
        return self._host

    def _another(self) -> "RunHandle[T_co]":
        return RunHandle(self._host, replace(self._seen, plan=None))

    async def _do(self, kind: type[requests.Request], how: Driving | None = None, /, **fields: Any) -> Self:
        if how is not None:
            fields |= fields_of(how, Editing if issubclass(kind, requests.Editing) else Driving)
        request = kind(run_id=self.id, **fields)
        outcome = await self._host.submit(request, detach=bool(how and how.get("detach")))
        self._seen.summary, self._seen.args = outcome.summary, None
        if isinstance(request, requests.Editing | requests.Rewind | requests.Fork):
            self._seen.plan = outcome.plan
        return self


def _as_json(value: object, code: str, what: str) -> object:
    try:
        return UNSET if value is UNSET else conversion.to_json(value)
    except conversion.Unconvertible as error:
        raise HyperchartError(code, f"the {what} cannot be stored: {error}") from None


def fields_of(given: Mapping[str, Any], allowed: type) -> dict[str, Any]:
    """A method's keywords, as the fields of its request."""
    if unknown := given.keys() - allowed.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    names = {"max_cost": "max_cost_usd"}
    fields = {names.get(name, name): value for name, value in given.items() if value is not None}
    fields.pop("detach", None)
    answers = fields.get("answers", {})
    return fields | {"answers": dict(answers) if isinstance(answers, Mapping) else answers}


def folder(given: File | None) -> str | None:
    return None if given is None else str(absolute(given))
