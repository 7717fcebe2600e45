"""What the page can do to a run: the operations of the command line. Work that is left goes on detached."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from hyperchart._errors import HyperchartError
from hyperchart._machine import facts, gates
from hyperchart._runtime import operations
from hyperchart._runtime.driver.detach import detach
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.revise import recovery
from hyperchart._runtime.revise.changes import change_lines
from hyperchart._runtime.revise.plans import Plan
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.summary import Summary
from hyperchart._runtime.run.versions import ChartOf, current_chart, pinned_chart
from hyperchart._values import Json
from hyperchart._web.reads import brief
from hyperchart._web.site import Site

Seq = Annotated[int, Meta(ge=1, le=2**53)]


class Order(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The body of a request to act. Each action takes the fields that it needs."""

    chart: str = ""
    args: dict[str, Json] = {}
    run_id: str | None = None
    """For a run that is made."""
    model: str | None = None
    max_cost_usd: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    max_tokens: Annotated[int, Meta(ge=0, le=10**18)] | None = None
    gate: Seq = 1
    event: str = ""
    output: Json | UnsetType = UNSET
    path: str | None = None
    message: str = ""
    to: Seq | None = None
    edits: Literal["refuse", "keep", "pinned", "discard"] = "refuse"
    """With an answer, of the files under review; otherwise of the chart."""
    stale: bool = False
    dry_run: bool = False
    planned_at: Seq | None = None
    """The run's last fact when its plan was shown."""

    @property
    def options(self) -> facts.RunOptions:
        return facts.RunOptions(model=self.model, max_cost_usd=self.max_cost_usd, max_tokens=self.max_tokens)

    @property
    def file_edits(self) -> gates.Edits | None:
        if self.edits == "pinned":
            raise HyperchartError("INVALID_REQUEST", "with an answer, `edits` takes 'keep' or 'discard'")
        return None if self.edits == "refuse" else self.edits

    @property
    def chart_edits(self) -> recovery.Edits:
        if self.edits == "discard":
            raise HyperchartError("INVALID_REQUEST", "`edits` takes 'discard' only with an answer")
        return self.edits


def launch(site: Site, order: Order) -> Json:
    source = site.charts.source(order.chart)
    return _left(
        operations.start(site.engine, source, order.args, run_id=order.run_id, options=order.options)
    )


def act(site: Site, run_id: str, action: str, order: Order) -> Json:
    engine = site.engine
    match action:
        case "respond":
            return _left(
                operations.respond(
                    engine, run_id, order.gate, order.event, order.output, edits=order.file_edits
                )
            )
        case "steer":
            return _left(operations.steer(engine, run_id, order.path or "", order.message))
        case "stop":
            return _left(operations.stop(engine, run_id))
        case "resume":
            return _left(
                recovery.resume(
                    engine,
                    run_id,
                    _chart_of(engine, order.edits == "pinned"),
                    edits=order.chart_edits,
                    options=order.options,
                ).outcome
            )
    if action not in _REVISIONS:
        raise HyperchartError("ACTION_NOT_FOUND", f"there is no action {action!r}")
    with site.reading(run_id) as run:
        seq = run.history.seq
    if order.planned_at not in (None, seq):
        raise HyperchartError(
            "PLAN_OUTDATED", f"'{run_id}' has moved on since that plan; look at the new one"
        )
    plan, outcome = _REVISIONS[action](engine, run_id, order, seq)
    return _plan(plan, seq) if order.dry_run and plan else _left(outcome)


def _retry(engine: Engine, run_id: str, order: Order, seq: int) -> recovery.Revision:
    return recovery.retry(
        engine,
        run_id,
        _chart_of(engine, order.edits == "pinned"),
        edits=order.chart_edits,
        dry_run=order.dry_run,
    )


def _redo(engine: Engine, run_id: str, order: Order, seq: int) -> recovery.Revision:
    paths = [order.path] if order.path else []
    return recovery.redo(
        engine,
        run_id,
        _chart_of(engine, order.edits == "pinned"),
        paths,
        stale=order.stale,
        edits=order.chart_edits,
        dry_run=order.dry_run,
    )


def _rewind(engine: Engine, run_id: str, order: Order, seq: int) -> recovery.Revision:
    return recovery.rewind(
        engine, run_id, _chart_of(engine), before=order.path, to=order.to, dry_run=order.dry_run
    )


def _fork(engine: Engine, run_id: str, order: Order, seq: int) -> recovery.Revision:
    if order.dry_run:  # A fork keeps what a rewind to the same fact would.
        return recovery.rewind(engine, run_id, _chart_of(engine), to=order.to or seq, dry_run=True)
    return recovery.fork(engine, run_id, to=order.to, new_id=order.run_id)


_REVISIONS: dict[str, Callable[[Engine, str, Order, int], recovery.Revision]] = {
    "retry": _retry,
    "redo": _redo,
    "rewind": _rewind,
    "fork": _fork,
}


def _plan(plan: Plan, seq: int) -> Json:
    return {
        "planned_at": seq,
        "kept": len(plan.keep),
        "total": len(plan.run),
        "run": plan.run[:100],
        "usage": plan.usage,
        "adopted": list(change_lines(plan.adopted, "")),
    }


def _left(outcome: LeasedRun | Summary) -> Json:
    return brief(detach(outcome) if isinstance(outcome, LeasedRun) else outcome)


def _chart_of(engine: Engine, pinned: object = False) -> ChartOf:
    return pinned_chart if pinned else partial(current_chart, settings=engine.settings)
