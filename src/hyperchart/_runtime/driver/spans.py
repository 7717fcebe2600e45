"""OpenTelemetry spans: one for as long as a driver has the run, and one inside it for each attempt.

They follow the committed facts, so they are the same wherever the actions run. They hold names, events,
codes and counts, and never a prompt, an output or an error's text.
"""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Sequence

from opentelemetry import context, trace

from hyperchart._machine import facts
from hyperchart._machine.effects import Cancel
from hyperchart._program import StatePath
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.summary import Summary

_USAGE = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cost_usd": "hyperchart.cost_usd",
}


class Spans:
    def __init__(self, leased: LeasedRun) -> None:
        self._leased = leased
        self._tracer = trace.get_tracer("hyperchart")
        self._names = {"hyperchart.run_id": leased.run_id, "hyperchart.chart": leased.run.program.chart.id}
        self._inside_run: context.Context | None = None
        self._open: dict[int, trace.Span] = {}
        self._used: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._guarded: set[int] = set()

    async def around(self, driving: Awaitable[Summary]) -> Summary:
        name = f"run {self._names['hyperchart.chart']}"
        with self._tracer.start_as_current_span(
            name, attributes=self._names, record_exception=False, set_status_on_exception=False
        ) as span:
            self._inside_run = context.get_current()
            for invocation in self._leased.run.invocations:
                self._continue(invocation)
            status = "interrupted"
            try:
                summary = await driving
                status = summary.status
            finally:
                for invocation in list(self._open):
                    self._end(invocation, "cancelled" if self._leased.run.ended else "unfinished")
                span.set_attribute("hyperchart.status", status)
            if summary.status == "failed":
                _mark_error(span, summary.error.code if summary.error else "FAILED")
            return summary

    def enter(self, invocation: int) -> None:
        """Make the attempt's span the current one for the rest of this task, so that users' spans nest."""
        if span := self._open.get(invocation):
            context.attach(trace.set_span_in_context(span))

    def saw(self, committed: Sequence[facts.Fact]) -> None:
        for fact in committed:
            if isinstance(fact, facts.Invoked):
                self._begin(fact)
            elif isinstance(fact, facts.Restarted):
                self._end(fact.invocation, "unfinished")
                self._continue(fact.invocation)
            elif isinstance(fact, facts.Spent) and fact.invocation in self._open:
                self._spend(fact.invocation, fact.usage)
            elif isinstance(fact, facts.InvocationFact) and fact.invocation in self._open:
                self._follow(fact)
        for effect in self._leased.machine.effects:
            if isinstance(effect, Cancel):
                self._end(effect.invocation, "cancelled")

    def _begin(self, invoked: facts.Invoked) -> None:
        attributes: dict[str, str | int] = {
            **self._names,
            "hyperchart.path": invoked.path,
            "hyperchart.action": invoked.action,
            "hyperchart.visit": invoked.visit,
            "hyperchart.attempt": invoked.attempt,
            "hyperchart.seq_id": invoked.seq,
        }
        name = f"{invoked.action} {StatePath(invoked.path).static}"
        self._open[invoked.seq] = self._tracer.start_span(name, self._inside_run, attributes=attributes)
        if invoked.guarded:
            self._guarded.add(invoked.seq)

    def _continue(self, invocation: int) -> None:
        """An attempt that began under another driver, or runs again after a backoff."""
        if (frame := self._leased.run.invocations.get(invocation)) and frame.invoked:
            self._begin(frame.invoked)

    def _follow(self, fact: facts.InvocationFact) -> None:
        span = self._open[fact.invocation]
        match fact:
            case facts.ActionCompleted():
                span.set_attribute("hyperchart.event", fact.event)
                if fact.invocation not in self._guarded:
                    self._end(fact.invocation, "accepted")
            case facts.Validated():
                self._end(fact.invocation, "accepted" if fact.ok else "rejected")
            case facts.Failed():
                _mark_error(span, fact.code)
                self._end(fact.invocation, "failed")
            case facts.DeadlinePassed():
                self._end(fact.invocation, "timed_out")
            case facts.RetryScheduled():
                self._end(fact.invocation, "deferred")

    def _spend(self, invocation: int, usage: facts.Usage) -> None:
        span, used = self._open[invocation], self._used[invocation]
        span.set_attribute("gen_ai.request.model", usage.model)
        for field, attribute in _USAGE.items():
            if (amount := getattr(usage, field)) is not None:
                used[attribute] += amount
        span.set_attributes(used)

    def _end(self, invocation: int, outcome: str) -> None:
        self._used.pop(invocation, None)
        self._guarded.discard(invocation)
        if span := self._open.pop(invocation, None):
            span.set_attribute("hyperchart.outcome", outcome)
            span.end()


def _mark_error(span: trace.Span, code: str) -> None:
    span.set_attribute("error.type", code)
    span.set_status(trace.StatusCode.ERROR, code)
