"""What the page reads of a run. Each read is bounded, whatever the size of the run."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Annotated

from msgspec import UNSET, Meta, Struct, structs

from hyperchart._actions.secrets import Secrets
from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._journal.store import Store
from hyperchart._machine import facts, gates
from hyperchart._machine.frames import ActionFrame, Actor, Instance, Worker
from hyperchart._program import Node
from hyperchart._runtime.paths import unknown_path
from hyperchart._runtime.revise import arguments
from hyperchart._runtime.run.replay import Replay
from hyperchart._runtime.run.summary import Summary
from hyperchart._runtime.views import log
from hyperchart._runtime.views.cost import Tally
from hyperchart._runtime.views.graph import graph_of, kind_of
from hyperchart._runtime.views.inspector import contents, prompts, revised_work
from hyperchart._runtime.views.inspector.chart_file import chart_file_of
from hyperchart._runtime.views.inspector.charts import definition_of
from hyperchart._runtime.views.inspector.run_index import Attempt, RunIndex
from hyperchart._runtime.views.inspector.signals import signals_of
from hyperchart._runtime.views.inspector.timeline import timeline_of
from hyperchart._runtime.views.states import State, States
from hyperchart._runtime.views.visit_history import LastVisit
from hyperchart._values import Json, clip, to_text

PAGE = 25
_ITEM_CHARACTERS = 200
Number = Annotated[int, Meta(ge=0, le=2**53)]


class Query(Struct, frozen=True, kw_only=True):
    at: Annotated[int, Meta(ge=1, le=2**53)] | None = None
    """The fact as of which the run is read."""
    path: str = ""
    status: str = ""
    search: str = ""
    offset: Number = 0
    invocation: Number = 0
    visit: Number = 0
    sha256: str = ""
    before: str = ""
    """The hash of the version to compare with."""


def brief(summary: Summary) -> dict[str, Json]:
    """A summary with only the first of its gates and failed items."""
    names = ("gates", "failed_items", "waits", "signals", "kept_signals")
    lists = {name: getattr(summary, name) for name in names}
    firsts = {name: whole[:PAGE] for name, whole in lists.items()}
    return structs.asdict(summary) | firsts | {"totals": {name: len(whole) for name, whole in lists.items()}}


def overview(run: RunIndex, query: Query) -> Json:
    summary, pin = run.summary(), run.history.pin
    states = run.states(summary)
    mailboxes: Counter[str] = Counter()
    for frame in run.run.frames.values() if run.run.live_actors else ():
        if isinstance(frame, Actor):
            mailboxes[frame.node.path] += len(frame.mailbox)
    return {
        **brief(summary),
        "failed_items": [
            structs.asdict(each) | {"item": clip(_item(run, each.path), _ITEM_CHARACTERS)}
            for each in summary.failed_items[:PAGE]
        ],
        "kept": sorted({name for (path, visit), name in run.kept.items() if run.run.visits[path] == visit}),
        "driven": run.until is None and run.engine.store.record(run.run_id).driver is not None,
        "fact": _fact(run.latest),
        "revision": run.history.pins[-1][0],
        "file": pin.file,
        "chart_file": chart_file_of(run),
        "caught": len(run.run.caught),
        "args": run.history.args,
        "edited_args": arguments.changes(run.history.started.args, run.history.args),
        "signalling": signals_of(run),
        "options": run.history.options,
        "statuses": states.written(),
        "taken": sorted(run.run.taken),
        "mailboxes": mailboxes,
        "active": [state for state in states.active() if state.waits_for not in ("gate", "signal")][:PAGE],
    }


def graph(store: Store, run_id: str, at: int | None) -> Json:
    """It folds no fact, so the page can lay a large run out while the rest is being read."""
    return graph_of(Replay(store, run_id, until=at).program)


def state(run: RunIndex, query: Query) -> Json:
    """A concrete state, instance, actor or worker; or a state as written, with its occurrences."""
    path, states = query.path, run.states(run.summary())
    if not path or (node := run.program.node_at(path)) is None:
        raise unknown_path(path, filter(None, run.program.nodes))
    found = states.state(path)
    mark = run.run.marks[path] if found else None
    attempts, steps = run.attempts_at.get(path, []), run.steps_at.get(path, [])
    frame = run.run.frames.get(path)
    asks = isinstance(frame, ActionFrame) and frame.gates and gates.asker(run.run, frame.gates[0])
    return {
        "path": path,
        "written": node.path,
        "kind": found.kind if found else kind_of(node),
        "state": found,
        "definition": definition_of(node),
        "lists": _lists(node, path, mark, states, run),
        "missing": _missing(path, states),
        "scope": _scope(run, path, states),
        "inside": [s for s in states.within(path) if s.path.rpartition(".")[0] == path],
        "item": mark.frame.item if mark and isinstance(mark.frame, Instance) else None,
        "gate": _gate(run, asks, query.invocation) if asks else None,
        "signalling": signals_of(run, path),
        "actor": _actor(run, states, mark.frame) if mark and isinstance(mark.frame, Actor) else None,
        "attempts": [_attempt(run, each) for each in attempts[::-1][query.offset : query.offset + PAGE]],
        "attempt_count": len(attempts),
        "usage": _usage(_spent(run, node, path)),
        "choices": list(islice((s for s in reversed(steps) if isinstance(s, facts.Chosen)), PAGE)),
        "steps": list(
            islice((_step(run, s) for s in reversed(steps) if not isinstance(s, facts.Chosen)), PAGE)
        ),
    }


def _lists(node: Node, path: str, mark: LastVisit | None, states: States, run: RunIndex) -> list[str]:
    is_map = isinstance(node.state, model.Map) and mark is not None and not isinstance(mark.frame, Instance)
    others = path == node.path and any(other != path for other in _occurrences(run, states, node))
    return ["instances"] * is_map + ["occurrences"] * others


def _occurrences(run: RunIndex, states: States, node: Node) -> Iterable[str]:
    marks = (run.run.marks[path] for path in states.statuses)
    return (m.path for m in marks if m.node is node and not isinstance(m.frame, Instance | Worker))


def _missing(path: str, states: States) -> str | None:
    """The first item, worker or generation of an actor on the way to `path` that the run does not have."""
    parts = path.split(".")
    named = (".".join(parts[:end]) for end, part in enumerate(parts, 1) if not set("#~$").isdisjoint(part))
    return next((each for each in named if each not in states.statuses), None)


def _scope(run: RunIndex, path: str, states: States) -> dict[str, Json]:
    """The statuses within each instance, actor and worker on the way to `path`, by path as written."""
    found = {}
    parts = path.split(".")
    for length, part in enumerate(parts, 1):
        if "#" in part or "~" in part or part.startswith(("$", "@")):
            scope = ".".join(parts[:length])
            for each in states.within(scope):
                if each.visits or not (part[0] == "@" and f"{scope}.$worker-0" in states.statuses):
                    found[each.state] = each
                if each.kind == "map" and not each.visits:
                    found |= {inner.state: inner for inner in _unspawned(run.program.nodes[each.state], each)}
    return found


def _unspawned(node: Node, outer: State) -> Iterator[State]:
    """The states inside a map that was not entered, which would else show those of other items' maps."""
    for child in node.children.values():
        inner = State(
            path=f"{outer.path}.{child.id}", state=child.path, kind=kind_of(child), status=outer.status
        )
        yield inner
        yield from _unspawned(child, inner)


def instances(run: RunIndex, query: Query) -> Json:
    states = run.states(run.summary())
    marks = run.run.marks[query.path].children.values() if query.path in states.statuses else ()
    paths = (mark.path for mark in marks if isinstance(mark.frame, Instance))
    return _page(run, states, "instances", paths, query)


def occurrences(run: RunIndex, query: Query) -> Json:
    states, node = run.states(run.summary()), run.program.nodes.get(query.path)
    return _page(run, states, "occurrences", _occurrences(run, states, node) if node else (), query)


def _item(run: RunIndex, path: str) -> str:
    frame = run.run.marks[path].frame
    scopes = frame.scope.outward() if frame else ()
    value = next((scope.item for scope in scopes if isinstance(scope, Instance)), "")
    return value if isinstance(value, str) else to_text(value)


def _page(run: RunIndex, states: States, name: str, found: Iterable[str], query: Query) -> Json:
    """`found` is gone through for the first page only."""
    if (by_status := run.listings.get((name, query.path))) is None:
        by_status = run.listings[name, query.path] = {"": list(found)}
        for path in by_status[""]:
            by_status.setdefault(states.statuses[path], []).append(path)
    counts = {status: len(paths) for status, paths in by_status.items() if status}
    paths = by_status.get(query.status, [])
    if wanted := query.search.casefold():
        paths = [path for path in paths if wanted in path.casefold() or wanted in _item(run, path).casefold()]
    shown = paths[query.offset : query.offset + PAGE]
    rows = [{"state": states.state(path), "item": clip(_item(run, path), _ITEM_CHARACTERS)} for path in shown]
    return {"counts": counts, "total": len(paths), "rows": rows}


def mailbox(run: RunIndex, query: Query) -> Json:
    actor = run.states(run.summary()).actor(query.path, offset=query.offset, limit=PAGE)
    queued = actor.mailbox if actor else ()
    return {"total": actor.queued if actor else 0, "rows": [_message(run, each.id) for each in queued]}


def _actor(run: RunIndex, states: States, frame: Actor) -> Json:
    actor = states.actor(frame.path)
    assert actor is not None
    steps = reversed(run.steps_at.get(frame.path, []))
    settled = (s.message for s in steps if isinstance(s, facts.Accepted) and s.message in run.replied)
    workers = [
        {
            "path": desk.path,
            "state": desk.state,
            "message": desk.message and _message(run, desk.message.id),
            "results": {node.id: r.output for node, r in worker.results.items() if r.output is not UNSET},
        }
        for desk, worker in zip(actor.workers[:100], frame.workers, strict=False)
    ]
    return {
        "phase": actor.phase,
        "input": actor.input,
        "queued": actor.queued,
        "head": _message(run, actor.mailbox[0].id) if actor.mailbox else None,
        "workers": workers,
        "settled": [_message(run, id) for id in islice(settled, PAGE)],
    }


def _message(run: RunIndex, id: str) -> Json:
    batch, _, index = id.rpartition(":")
    sent, accepted, reply = run.sent[batch], run.accepted.get(id), run.replied.get(id)
    return {
        "id": id,
        "event": sent.event,
        "input": sent.inputs[int(index)],
        "sender": sent.path,
        "visit": sent.visit,
        "to": sent.to,
        "call": run.run.marks[sent.path].node.waits_for == "reply",
        "worker": accepted and accepted.worker,
        "phase": "settled" if reply else "in progress" if accepted else "queued",
        "reply": reply and log.as_data(reply),
    }


def _step(run: RunIndex, step: facts.Step) -> Json:
    if isinstance(step, facts.Enqueued) and step.inputs:
        return _fact(step) | {"batch": {"path": step.path, "visit": step.visit}}
    return _fact(step) | {"message": _message(run, step.message) if isinstance(step, facts.Replied) else None}


def batch(run: RunIndex, query: Query) -> Json:
    """The messages that one visit sent, with their replies."""
    name = f"{query.path}:{query.visit}"
    indexes = range(len(run.sent[name].inputs) if name in run.sent else 0)
    shown = indexes[query.offset : query.offset + PAGE]
    return {"total": len(indexes), "rows": [_message(run, f"{name}:{index}") for index in shown]}


def _gate(run: RunIndex, frame: ActionFrame, wanted: int) -> Json:
    """An agent may have several gates open. This is the one that is wanted, or else the first."""
    gate = gates.gate_of(frame, wanted if wanted in frame.gates else frame.gates[0])
    choices = []
    for event in gate.events:
        if not gates.is_result(frame, event):
            choices.append({"event": event, "targets": [], "kind": event.lower()})
        else:
            kinds = {edge.target.path: kind_of(edge.target) for edge in frame.node.routes[event]}
            kind = next(iter(kinds.values())) if len(kinds) == 1 else "choice"
            choices.append({"event": event, "targets": list(kinds), "kind": kind})
    followed = gates.followed(frame)
    # What the prompt names comes first, then the newest.
    paths = sorted(followed, key=lambda path: (path not in gate.prompt, -run.versions[path][-1][0]))
    artifacts = [_artifact(run, path, followed[path], gate.seq_id) for path in paths[:PAGE]]
    # A secret is masked first, since markup within it would split it past recognition.
    markdown = prompts.markdown(Secrets(run.engine.settings).hide(gate.prompt))
    shown = {"markdown": markdown, "choices": choices, "artifacts": artifacts, "more": len(paths[PAGE:])}
    return structs.asdict(gate) | shown


def closure(run: RunIndex, query: Query) -> Json:
    """How the gate whose id is `invocation` closed, for a page that still shows its form.

    One that timed out, or was cancelled or asked again, has no answer.
    """
    if gates.asker(run.run, gate := query.invocation):
        return {"closure": None}
    kinds = (facts.ActionCompleted, facts.GateAnswered, facts.Failed, facts.Restarted)
    later = map(gates.answer_in, run.engine.store.read(run.run_id, after=gate, kinds=kinds))
    return {"closure": {"answer": next((each for each in later if each and each.gate == gate), None)}}


def _artifact(run: RunIndex, path: str, sha256: str, upto: int) -> Json:
    """With the other contents that the path had up to that invocation, newest first."""
    earlier: dict[str, Json] = {}
    for invocation, other in reversed(run.versions[path]):
        if invocation <= upto and other != sha256 and other not in earlier and len(earlier) < PAGE:
            by = run.attempts[invocation]
            numbers = {"visit": by.invoked.visit, "attempt": by.invoked.attempt}
            earlier[other] = {"sha256": other, "path": by.invoked.path, "rewound": by.rewound, **numbers}
    return {"path": path, "sha256": sha256, "size": run.pinned[sha256].size, "earlier": [*earlier.values()]}


def _attempt(run: RunIndex, attempt: Attempt) -> Json:
    # What the chart would now give to work that was kept is not what that work was given.
    kept = revised_work.earlier_version(run, attempt)
    invoked, request = attempt.invoked, None if kept else attempt.request
    told = {facts.kind_of(fact): fact for fact in attempt.later_facts}
    pinned = [
        each
        for fact in attempt.later_facts
        if isinstance(fact, facts.ActionCompleted | facts.Validated)
        for each in fact.artifacts.values()
    ]
    plain = (facts.ActionCompleted, facts.Validated, facts.Failed, facts.Spent, facts.CacheHit)
    return {
        "invoked": invoked,
        "outcome": run.outcome(attempt),
        "rewound": attempt.rewound,
        "ended_at": attempt.ended_at,
        "task": invoked.text or (request and request.text),
        "inputs": None if kept else attempt.inputs,
        "kept": kept,
        "revision": revised_work.revision_beside(run, attempt),
        "difference": revised_work.reply_difference(run, attempt),
        "args": request and (request.args if request.argv is None else request.argv),
        "env": request and request.env,
        "reads": [file.path for file in request.reads] if request else [],
        "claim": told.get("claimed"),
        "cache_hit": told.get("cache_hit"),
        "verdict": told.get("judged"),
        "failure": told.get("failed"),
        "notes": [_fact(fact) for fact in attempt.later_facts if not isinstance(fact, plain)][-PAGE:],
        "artifacts": [_artifact(run, each.path, each.sha256, invoked.seq) for each in pinned],
        "usage": _usage(attempt.later_facts),
        "models": sorted({fact.usage.model for fact in attempt.later_facts if isinstance(fact, facts.Spent)}),
    }


def _usage(among: Iterable[facts.Fact]) -> Tally:
    tally = Tally()
    for fact in among:
        if isinstance(fact, facts.Spent):
            tally.add(fact.usage)
    return tally


def _spent(run: RunIndex, node: Node, path: str) -> Iterator[facts.Spent]:
    """At or inside this state; for a path as it is written, in every occurrence."""
    for written, spent in run.spent.items():
        if f"{written}.".startswith(f"{node.path}."):
            yield from (
                f for f in spent if path == node.path or f"{f.path}.".startswith((f"{path}.", f"{path}#"))
            )


def _fact(fact: facts.Fact) -> dict[str, Json]:
    path, text = getattr(fact, "path", ""), log.describe(fact)
    return {"seq": fact.seq, "at": fact.at, "path": path, "text": clip(text, 300)}


def journal(run: RunIndex, query: Query) -> Json:
    """A page of facts, counted from the first."""
    page = run.engine.store.read(run.run_id, after=query.offset, until=query.offset + 4 * PAGE)
    return [_fact(f) | {"rewound": isinstance(f, facts.Step) and run.history.is_void(f.seq)} for f in page]


def timeline(run: RunIndex, query: Query) -> Json:
    return timeline_of(run)


def output(run: RunIndex, query: Query) -> Json:
    if (attempt := run.attempts.get(query.invocation)) is None:
        raise HyperchartError("ATTEMPT_NOT_FOUND", f"'{run.run_id}' has no attempt {query.invocation}")
    folder = run.engine.files(run.run_id).fetch(attempt.invoked.reuses or query.invocation)
    printed = contents.printed(folder, query.offset)
    if run.until is None or (outcome := run.outcome(attempt)) not in ("running", "validating"):
        return printed
    # A stream has no times in it, so in the past it shows only once its writer has ended.
    ended = ("stdout", "stderr") if outcome == "validating" else ()
    streams = [each for each in printed["streams"] if each["name"] in ended]
    return printed | {"streams": streams, "draft": "", "later": streams != printed["streams"]}


def preview(run: RunIndex, query: Query) -> Json:
    return contents.preview(contents.pinned_file(run, query.sha256), query.path)


def diff(run: RunIndex, query: Query) -> Json:
    return contents.diff(contents.pinned_file(run, query.before), contents.pinned_file(run, query.sha256))


READS: dict[str, Callable[[RunIndex, Query], Json]] = {
    read.__name__: read
    for read in (
        overview,
        state,
        closure,
        instances,
        occurrences,
        mailbox,
        batch,
        journal,
        timeline,
        output,
        preview,
        diff,
    )
}
