"""What `hc.Run` and `hc.RunHandle` both show of a run without being asked to look again."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.gates import Gate
from hyperchart._machine.signals import AwaitedSignal, KeptSignal
from hyperchart._runtime.declarations import Declarations
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.replay import history_of
from hyperchart._runtime.run.summary import FailedItem, Notice, Savings, Spend, Status, Summary
from hyperchart._runtime.run.versions import program_of
from hyperchart._service.given import GivenChart
from hyperchart._service.hosting import Host, open_hosts
from hyperchart._settings import Settings
from hyperchart._values import Json

if TYPE_CHECKING:
    from hyperchart._runtime.revise.plans import Plan

T_co = TypeVar("T_co", covariant=True)


@dataclass
class Seen:
    """A run as it was last seen. A `Run` shares it with the handle that does its work."""

    settings: Settings
    summary: Summary
    given: GivenChart | None = None
    """The chart, if the program gave it."""
    plan: "Plan | None" = None
    args: dict[str, Json] | None = None
    host: Host | None = None

    def engine(self) -> AbstractContextManager[Engine]:
        """That of its host while that is open, as connecting anew would hold up the application's loop."""
        return (
            nullcontext(self.host.engine) if self.host and self.host in open_hosts else Engine(self.settings)
        )

    def declarations(self) -> Declarations:
        if self.given:
            return Declarations(self.given.loaded.pin, self.given.loaded.program, self.given.chart)
        with self.engine() as engine:
            pin = history_of(engine.store, self.summary.run_id).pin
        return Declarations(pin, program_of(pin))


class RunView(Generic[T_co]):
    _seen: Seen

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}: {self.status}>"

    @property
    def id(self) -> str:
        """What names the run in its store."""
        return self._seen.summary.run_id

    @property
    def status(self) -> Status:
        """`running`, `waiting`, `complete`, `failed`, `stopped`, or `interrupted` if its driver died."""
        return self._seen.summary.status

    @property
    def args(self) -> Any:
        """The run's arguments, with any changes by `redo`, as the chart's declared type."""
        seen = self._seen
        if seen.args is None:
            with seen.engine() as engine:
                seen.args = history_of(engine.store, self.id).args
        return seen.declarations().args(self.id, seen.args)

    @property
    def tags(self) -> Mapping[str, str]:
        """Those that the run was started with."""
        return dict(self._seen.summary.tags)

    @property
    def output(self) -> T_co:
        """The chart's `output`, as its declared type. Raises unless the run is complete."""
        if self.status != "complete":
            why = f": {self.error.message}" if self.error else ""
            raise HyperchartError(
                "RUN_NOT_COMPLETE", f"'{self.id}' has no output, as it is {self.status}{why}"
            )
        output: T_co = self._seen.declarations().output(self.id, self._seen.summary.output)
        return output

    @property
    def branch(self) -> str | None:
        """The git branch that holds its work, if it has worktrees."""
        return self._seen.summary.branch

    @property
    def gates(self) -> list[Gate]:
        """The questions that wait for an answer."""
        return list(self._seen.summary.gates)

    @property
    def signals(self) -> list[AwaitedSignal]:
        """The signals that its states wait for."""
        return list(self._seen.summary.signals)

    @property
    def kept_signals(self) -> list[KeptSignal]:
        """The signals that have come, and that nothing has taken yet, oldest first."""
        return list(self._seen.summary.kept_signals)

    @property
    def error(self) -> facts.Fault | None:
        """Why it failed or stopped."""
        return self._seen.summary.error

    @property
    def failed_items(self) -> list[FailedItem]:
        """The items of maps that ended at a failed final."""
        return list(self._seen.summary.failed_items)

    @property
    def notify(self) -> Notice | None:
        """What the final that the run reached has to tell its owner."""
        return self._seen.summary.notify

    @property
    def usage(self) -> Spend:
        """The tokens and money that it has spent."""
        return self._seen.summary.usage

    @property
    def cache(self) -> Savings:
        """How many answers it took from the cache, and the money that they saved."""
        return self._seen.summary.cache

    @property
    def plan(self) -> "Plan | None":
        """What the latest retry, redo, rewind or edit through this object kept and ran, or would have."""
        return self._seen.plan
