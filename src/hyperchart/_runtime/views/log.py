"""A run's facts: as data, and in words."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import UNSET, UnsetType

from hyperchart._actions.files.contents import shown
from hyperchart._chart.instants import instant_text
from hyperchart._journal.store import Store
from hyperchart._machine import facts
from hyperchart._machine.gates import opens_gate
from hyperchart._machine.signals import taken_by
from hyperchart._runtime.run.replay import Replay
from hyperchart._values import Json, to_text


def entries(store: Store, run_id: str, *, rewound: bool = False) -> Iterator[tuple[facts.Fact, bool]]:
    """Each fact, with whether it was set aside."""
    replay = Replay(store, run_id)
    history, kinds = replay.history, (facts.ActionCompleted, facts.SignalTaken)
    takers = store.read(run_id, kinds=kinds) if history.voided and replay.program.signals else ()
    set_aside = {taken_by(step) for step in takers if history.is_void(step.seq)}
    for fact, counts in replay.annotated():
        void = not counts if isinstance(fact, facts.Step) else fact.seq in set_aside
        if rewound or not void:
            yield fact, void


def is_live(store: Store, run_id: str) -> bool:
    """Whether it has a driver, or was handed over to one. This reads no fact."""
    record = store.record(run_id)
    return bool(record.driver) or (record.summary or {}).get("status") == "running"


def as_data(fact: facts.Fact, void: bool = False) -> dict[str, Json]:
    data: dict[str, Json] = msgspec.to_builtins(fact, str_keys=True)
    return data | {"rewound": True} if void else data


def describe(fact: facts.Fact) -> str:
    """What happened, without its time and path. It holds users' and models' text as it was given."""
    return _step(fact) if isinstance(fact, facts.Step) else _note(fact)


def _step(fact: facts.Step) -> str:
    match fact:
        case facts.Invoked():
            return _invoked(fact)
        case facts.SignalTaken():
            return f"interrupted by signal {fact.signal}, {fact.event}{_value(fact.output)}"
        case facts.ActionCompleted(signal=int()):
            return f"took signal {fact.signal}, {fact.event}{_value(fact.output)}"
        case facts.ActionCompleted():
            verb = "kept the edits to" if fact.by else "wrote"
            files = "".join(f", {verb} {pinned.path}" for pinned in fact.artifacts.values())
            return f"{fact.event}{_by(fact.by)}{files}{_value(fact.output)}"
        case facts.Validated():
            return "accepted" if fact.ok else f"rejected: {fact.reason}" if fact.reason else "rejected"
        case facts.Failed():
            return f"failed{_by(fact.by)}: {fact.code}: {fact.message}"
        case facts.DeadlinePassed():
            return "deadline passed"
        case facts.RetryScheduled(cause="budget"):
            return "waits for budget"
        case facts.RetryScheduled():
            return f"waits {max(fact.until - fact.at, 0) / 1000:.1f}s ({fact.cause}): {fact.message}"
        case facts.Retried():
            return "is retried, and goes on with its conversation"
        case facts.OutcomeUnknown():
            return f"was interrupted; gate {fact.seq} opened"
        case facts.GateOpened():
            return f"gate {fact.seq} opened: {fact.question.prompt}"
        case facts.GateAnswered():
            return f"gate {fact.by.gate} answered with {fact.event}{_by(fact.by)}{_value(fact.output)}"
        case facts.Restarted():
            return f"started again{_by(fact.by)}"
        case facts.Converted():
            return f"validated the {fact.part} of {fact.subchart}{_value(fact.value)}"
        case facts.Bound():
            return f"inputs validated{_value(fact.values)}"
        case facts.Spawned():
            return f"spawned {_many(len(fact.items), 'item')}{_settings(fact.settings)}"
        case facts.Chosen():
            return _chosen(fact)
        case facts.Merged():
            return f"merged as {fact.commit[:10]}" if fact.commit else "merged, with nothing to add"
        case facts.Conflicted():
            return f"merge conflicts in {', '.join(fact.files)}"
        case facts.ActorCreated():
            return f"created with {_many(fact.workers, 'worker')}"
        case facts.Enqueued(inputs=[only]):
            return f"sent {fact.event} to {fact.to}{_value(only)}"
        case facts.Enqueued():
            return f"sent {len(fact.inputs):,} x {fact.event} to {fact.to}"
        case facts.Accepted():
            return f"worker {fact.worker} took message {fact.message} from the mailbox"
        case facts.Replied():
            return f"replied{f' {fact.event}' if fact.event else ''} to {fact.message}{_value(fact.output)}"
        case facts.ActorClosed():
            return "closed, and drains its mailbox"
        case facts.ActorStopped():
            return "stopped"
        case facts.RunEnded(error=facts.Fault() as error):
            return f"run failed: {error.code}: {error.message}"
        case facts.RunEnded():
            return f"run {fact.outcome}"
        case _:
            return facts.kind_of(fact)


def _note(fact: facts.Fact) -> str:
    match fact:
        case facts.CacheHit():
            saved = f", which saved ${fact.saved_usd:.4f}" if fact.saved_usd else ""
            return f"answered from the cache, by run {fact.run}{saved}"
        case facts.CacheMiss():
            return "not answered from the cache"
        case facts.RunStarted():
            return f"run of '{fact.pin.document['id']}' started{_value(fact.args or UNSET)}"
        case facts.Forked():
            return f"continues {fact.parent} in {fact.workdir}"
        case facts.Renamed():
            return f"was called {fact.parent} until it was imported"
        case facts.Moved() if not fact.folders:
            places = {"works in": fact.workdir, "has its chart in": fact.chart and fact.chart.directory}
            return "now " + ", and ".join(f"{what} {place}" for what, place in places.items() if place)
        case facts.Moved():
            return "moved " + ", and ".join(f"from {old} to {new}" for old, new in fact.folders.items())
        case facts.Configured() if fact.recounted:
            return f"earlier requests counted by the settings{_value(msgspec.to_builtins(fact.options))}"
        case facts.Configured():
            return f"options changed{_value(msgspec.to_builtins(fact.options))}"
        case facts.Revised():
            what = " ".join((fact.operation, *fact.targets))
            what += ", with the edited chart" * (fact.pin is not None and fact.operation != "edit")
            return what if fact.args is None else f"{what}, with other arguments{_value(fact.args)}"
        case facts.Stopped():
            return f"run stopped: {fact.message}"
        case facts.Resumed():
            return "run resumed"
        case facts.Spent(usage=usage):
            price = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
            counts = (
                f"{'about ' * usage.estimated}{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
            )
            return f"{usage.model}: {'no usage reported' if usage.unmeasured else counts}, {price}"
        case facts.Compacted(tokens_before=before, tokens_after=after):
            sizes = f", from about {before:,} tokens to {after:,}" if before and after else ""
            return f"conversation compacted{sizes}"
        case facts.Steered():
            return f"steered by {fact.who}: {fact.message}"
        case facts.SignalReceived():
            return f"signal {fact.name} from {fact.who}{labels(fact.key, fact.id)}{_value(fact.output)}"
        case facts.Notified():
            return f"the notify command was told of fact {fact.about}"
        case facts.CodeChanged():
            return f"going on with edited code: {_some(fact.changes)}"
        case facts.FilesChanged() if fact.edited:
            return f"going on with edited files: {_some([shown(name) for name in fact.edited])}"
        case facts.FilesChanged():
            return f"the run's actions changed {_some([shown(name) for name in fact.own])}"
        case facts.FileSaved():
            return f"{fact.file} had changed, and was saved as {fact.saved_as}"
        case _:
            return facts.kind_of(fact)


def labels(key: str | None, id: str | None = None) -> str:
    """A signal's key and id, to follow its name."""
    return "".join(f", {name} {text}" for name, text in (("key", key), ("id", id)) if text is not None)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f", and {len(names) - 5:,} more" if len(names) > 5 else "")


def _invoked(fact: facts.Invoked) -> str:
    what = f"gate {fact.seq} opened" if opens_gate(fact) else f"{fact.action} started"
    if fact.reuses:
        what = f"reuses the result of {fact.reuses}"
    counts = "".join(
        f", {name} {n}" for name, n in (("visit", fact.visit), ("attempt", fact.attempt)) if n > 1
    )
    counts += _settings(fact.settings)
    if fact.action == "signal":
        return f"waits for a signal{labels(fact.text)}{counts}"
    return f"{what}{counts}: {fact.text}" if fact.text else what + counts


def _settings(settings: facts.VisitSettings | None) -> str:
    found = msgspec.to_builtins(settings) or {}
    if "until" in found:
        found["until"] = instant_text(found["until"])
    return "".join(f", {name} {value}" for name, value in found.items())


def _chosen(fact: facts.Chosen) -> str:
    what = f"chose {fact.target}" + ("" if fact.label == "choices" else f" for {fact.label}")
    reasons = [
        f"{each.condition} is {'true' if each.held else 'false'}"
        + (f" ({', '.join(map(' = '.join, each.values.items()))})" if each.values else "")
        for each in fact.tested
    ]
    return f"{what}: {'; '.join(reasons)}" if reasons else what


def _by(who: facts.Answerer | None) -> str:
    return f" by {who.who}{' (unattended)' * who.unattended}" if who else ""


def _value(value: Json | UnsetType) -> str:
    return "" if value is UNSET or value is None else f": {to_text(value)}"


def _many(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
