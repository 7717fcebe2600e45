"""Tokens, money and time. Everything counts: also what was rejected, cancelled, interrupted or rewound."""

from msgspec import Struct

from hyperchart._chart.model import IDLE_ACTIONS
from hyperchart._machine import facts
from hyperchart._program import StatePath
from hyperchart._runtime.run.replay import Replay
from hyperchart._runtime.run.summary import Savings, savings_of


class Tally(Struct, kw_only=True):
    requests: int = 0
    input_tokens: int = 0
    """All of them, cached ones too."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
    """None if nothing was used, or if the price of any of it is unknown."""

    def add(self, usage: facts.Usage) -> None:
        so_far = self.cost_usd if self.requests else 0
        self.cost_usd = None if so_far is None or usage.cost_usd is None else so_far + usage.cost_usd
        self.requests += 1
        self.input_tokens += usage.input_tokens
        self.output_tokens += usage.output_tokens
        self.cache_read_tokens += usage.cache_read_tokens
        self.cache_write_tokens += usage.cache_write_tokens


class StateCost(Tally, kw_only=True):
    path: str
    action: str
    attempts: int = 0
    cache_hits: int = 0
    """Those of the attempts that the cache answered."""
    time_ms: int = 0
    """Summed over its attempts, with their guards and without their backoffs."""


class ModelCost(Tally, kw_only=True):
    model: str


class Cost(Struct, frozen=True, kw_only=True):
    run_id: str
    usage: Tally
    cache: Savings
    elapsed_ms: int
    states: tuple[StateCost, ...]
    """In the order of their first attempts."""
    models: tuple[ModelCost, ...]


class _Clock:
    __slots__ = ("guarded", "seen", "since", "state")

    def __init__(self, state: StateCost, invoked: facts.Invoked) -> None:
        self.state, self.guarded = state, invoked.guarded
        self.since: int | None = invoked.at
        self.seen = invoked.at
        """Its latest sign of life. A crash leaves no fact, so an attempt that it cut short ends here."""

    def stop(self, at: int) -> None:
        if self.since is not None:
            self.state.time_ms += max(at - self.since, 0)
        self.since = None


def cost_of(replay: Replay, *, instances: bool = False, now: int | None = None) -> Cost:
    """By state as written, or with `instances` by concrete path. Give `now` if the run has a driver."""
    total, states, models = Tally(), dict[str, StateCost](), dict[str, ModelCost]()
    clocks: dict[int, _Clock] = {}
    spent: dict[int, tuple[StateCost, facts.Usage]] = {}
    run = replay.initial()
    cancelled: list[int] = []
    run.on_cancel = cancelled.append

    def state_at(path: str, action: str) -> StateCost:
        path = path if instances else StatePath(path).static
        return states.get(path) or states.setdefault(path, StateCost(path=path, action=action))

    with replay.folding():
        for fact, counts in replay.annotated():
            if isinstance(fact, facts.Invoked):
                state = state_at(fact.path, fact.action)
                state.attempts += 1
                clocks[fact.seq] = _Clock(state, fact)
            elif isinstance(fact, facts.Spent):
                spent[fact.seq] = state_at(fact.path, "agent"), fact.usage
            elif isinstance(fact, facts.CacheHit):
                state_at(fact.path, "agent").cache_hits += 1
            elif isinstance(fact, facts.Configured):
                spent |= {seq: (spent[seq][0], usage) for seq, usage in fact.recounted.items()}
            _advance(clocks, fact)
            if counts and isinstance(fact, facts.Step):
                run.apply(fact)
            while cancelled:
                if clock := clocks.pop(cancelled.pop(), None):
                    clock.stop(fact.at)
    for state, usage in spent.values():
        for tally in (total, state, models.setdefault(usage.model, ModelCost(model=usage.model))):
            tally.add(usage)
    end = now or replay.history.updated_at
    for invocation, clock in clocks.items():
        clock.stop(end if now and invocation in run.invocations else clock.seen)
    return Cost(
        run_id=replay.run_id,
        usage=total,
        cache=savings_of(replay.history),
        elapsed_ms=end - replay.history.started.at,
        states=tuple(states.values()),
        models=tuple(models.values()),
    )


def _advance(clocks: dict[int, _Clock], fact: facts.Fact) -> None:
    if isinstance(fact, facts.Stopped | facts.RunEnded):
        for running in clocks.values():
            if isinstance(fact, facts.RunEnded) or running.state.action not in IDLE_ACTIONS:
                running.stop(fact.at)
    elif isinstance(fact, facts.InvocationFact | facts.Spent) and (clock := clocks.get(fact.invocation)):
        if isinstance(fact, facts.Restarted | facts.OutcomeUnknown):
            clock.stop(clock.seen)
            clock.since = fact.at if isinstance(fact, facts.Restarted) else None
        elif isinstance(
            fact, facts.RetryScheduled | facts.Failed | facts.Retried | facts.GateOpened | facts.GateAnswered
        ):
            clock.stop(fact.at)  # A retry may take a failed attempt up again.
        elif not (
            isinstance(fact, facts.Spent) or (isinstance(fact, facts.ActionCompleted) and clock.guarded)
        ):
            clocks.pop(fact.invocation).stop(fact.at)
        clock.seen = fact.at
