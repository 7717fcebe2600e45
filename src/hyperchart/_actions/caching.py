"""An action with `cache`: finishing its key where it runs, and answering from the cache in its place.

1. The key is worked out here because only here are the action's files and its agent's settings known.
2. A hit goes the way of the action: under the same locks, and with the same note of the files that it
   replaces. So a redo, a rewind and a worktree treat the two alike.
3. A result may be stored only if what it was worked out from stood still meanwhile, and if it is not
   known to have had an effect that a hit would lack.
"""

import asyncio
import hashlib
import logging
import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from stat import S_ISREG
from typing import NamedTuple, TypeAlias

from msgspec import structs

from hyperchart._actions.agents.calls import side_effects
from hyperchart._actions.context import ActionContext
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.files import artifacts, locking
from hyperchart._actions.files.contents import shown
from hyperchart._actions.files.needs import with_files
from hyperchart._actions.files.seen import folders_of, plain_reads, seen_by
from hyperchart._chart import model
from hyperchart._chart.paths import first_straying
from hyperchart._errors import HyperchartError
from hyperchart._machine.effects import (
    ActionResult,
    CacheEntry,
    CacheOutcome,
    Failure,
    Perform,
    Request,
    Validate,
    Work,
)
from hyperchart._machine.facts import ArtifactRef, FileSet
from hyperchart._stamps import status
from hyperchart._values import encode

_Action: TypeAlias = Callable[[], Awaitable[ActionResult | Failure]]

_FEW_FILES, _SMALL_BYTES = 4, 256 * 1024
_BEGUN_WITH = "cache-key"
"""In an agent's folder: the key of its conversation, which may go on after the files or settings changed."""


class _Key(NamedTuple):
    whole: str
    basis: str
    """Without the files that the action itself writes."""
    seen: tuple[FileSet, ...] = ()
    """The files in it. A hit records them, as the action and its guard would have."""


async def perform(work: Perform, context: ActionContext, action: _Action) -> ActionResult | Failure:
    if _has_files_to_prepare(work):
        outcome = await with_files(work, context, partial(_answer, work, context, action))
    else:
        outcome = await _answer(work, context, action)
    if isinstance(outcome, ActionResult) and outcome.cache and (made := outcome.cache.guard_artifacts):
        assert work.cache and work.cache.guard
        fields = {name: getattr(work, name) for name in Work.__struct_fields__}
        guard = structs.replace(Validate(**fields, claim=outcome), request=work.cache.guard)
        await with_files(guard, context, partial(_put_in_place, made.values(), context))
    return outcome


def quick_hit(work: Perform, context: ActionContext) -> ActionResult | None:
    """None for a miss, and for a look-up that is not quick. `perform` is then to do it all."""
    if not (work.cache and work.cache.look_up) or _has_files_to_prepare(work) or not _is_quick(work, context):
        return None
    key, entry = _look_up(work, context)
    return _hit(key, entry, context) if key and entry else None


def _hit(key: _Key, entry: CacheEntry, context: ActionContext) -> ActionResult:
    hit = CacheOutcome(entry.key, "", entry.run, entry.cost_usd, entry.guard_artifacts)
    seen = () if context.in_worktree else key.seen
    return ActionResult(entry.event, entry.output, entry.artifacts, seen=seen, cache=hit)


def _has_files_to_prepare(work: Perform) -> bool:
    """Whether there is any to lock, to put in place or to refuse."""
    if work.request.needs or work.request.artifacts or work.pins:
        return True
    reads = work.request.plain_reads()
    return bool(reads and first_straying(work.node.state.action, {}, reads))


async def _answer(work: Perform, context: ActionContext, action: _Action) -> ActionResult | Failure:
    is_quick = _is_quick(work, context)
    key, entry = _look_up(work, context) if is_quick else await asyncio.to_thread(_look_up, work, context)
    if key and entry:
        await _put_in_place(entry.artifacts.values(), context)
        return _hit(key, entry, context)
    if is_agent := isinstance(work.node.state.action, model.Agent):
        await asyncio.to_thread(_note_beginning, work.invocation, key, context)
    outcome = await action()
    if key and isinstance(outcome, ActionResult):
        if is_agent and (tool := await asyncio.to_thread(side_effects.noted, work, context)):
            return not_stored(outcome, work.path, f"called {tool}, which may have an effect")
        after = (
            _key(work, context) if _is_quick(work, context) else await asyncio.to_thread(_key, work, context)
        )
        if after and after.basis == key.basis:
            return structs.replace(outcome, cache=CacheOutcome(key.whole, key.basis))
    return outcome


def not_stored(result: ActionResult, path: str, deed: str) -> ActionResult:
    warning = "the result of '%s' is not cached: it %s, and a hit would not do that again"
    logging.getLogger("hyperchart").warning(warning, path, deed)
    return structs.replace(result, cache=None)


def _look_up(work: Perform, context: ActionContext) -> tuple[_Key | None, CacheEntry | None]:
    query, state = work.cache, work.node.state
    assert query and state.cache and context.cache
    is_agent, key = isinstance(state.action, model.Agent), _key(work, context)
    if is_agent and work.again:
        with suppress(OSError, ValueError):
            whole, basis = (context.files.fetch(work.invocation) / _BEGUN_WITH).read_text().split()
            return _Key(whole, basis), None
    wanted = key and query.look_up and key.whole not in query.had
    if key and wanted and (entry := context.cache.find(key.whole, state.cache.ttl_ms, context.files)):
        return key, entry
    return key, None


def _is_quick(work: Perform, context: ActionContext) -> bool:
    """Whether a look-up reads only a local row and a few small files.

    A thread would cost more than that, and would spread the hits of a map over many more commits.
    """
    state = work.node.state
    paths = [read.path for read in work.request.reads]
    paths += work.cache.earlier_artifacts if work.cache else ()
    if context.settings.store or work.again or len(paths) > _FEW_FILES:
        return False
    for code in (state.action, state.validate):
        if isinstance(code, model.Script) or (code and code.artifacts):
            return False
    for path in paths:
        found = status(os.path.join(context.workdir, path))
        if not (found and S_ISREG(found.st_mode) and found.st_size < _SMALL_BYTES):
            return False
    return True


def _note_beginning(invocation: int, key: _Key | None, context: ActionContext) -> None:
    if not (file := context.files.folder(invocation) / _BEGUN_WITH).exists():
        file.write_text(f"{key.whole} {key.basis}" if key else "- -")


def _key(work: Perform, context: ActionContext) -> _Key | None:
    """None if a file cannot be read, which is for the action to report."""
    query, action, request = work.cache, work.node.state.action, work.request
    assert query is not None
    paths = (*request.artifacts.values(), *(query.guard.artifacts.values() if query.guard else ()))
    written = set(map(os.path.normpath, paths))
    try:
        agent = None
        if isinstance(action, model.Agent):
            from hyperchart._actions.agents.caching import identity
            from hyperchart._actions.agents.definitions import definition_key

            definition = context.agents[definition_key(work.node)]
            agent = identity(
                work.node, definition, context.options, context.settings, work.model, context.workdir
            )
        seen = seen_by(action, request, work, context)
        files, of_guard = _hashes(seen, request, written), {}
        if (guard := work.node.state.validate) and query.guard:
            seen += (by_guard := seen_by(guard, query.guard, work, context))
            of_guard = _hashes(by_guard, query.guard, written)
        if query.earlier_artifacts:
            files |= folders_of(context).scan(query.earlier_artifacts)
        # An artifact that may stay as it is comes out as it went in.
        for name, path in request.artifacts.items():
            if action.artifacts[name].unchanged:
                files[os.path.normpath(path)] = artifacts.hash_of(context.workdir / path)
    except (OSError, ValueError, HyperchartError, ActionFault):
        return None
    own = sorted([(path, files.pop(path)) for path in written if path in files])
    steady = sorted(files.items()), sorted([each for each in of_guard.items() if each[0] not in written])
    basis = _hash((query.stem, agent, steady))
    return _Key(query.stem + (_hash((basis, own)) if own else basis), basis, seen)


def _hashes(sets: Sequence[FileSet], request: Request, written: Collection[str]) -> dict[str, str | None]:
    """A script's command line may name its artifact, which is no part of its program for that."""
    if not sets:
        return {}
    reads = len(plain_reads(request))
    program = {shown(name): hashed for each in sets[reads:] for name, hashed in each.files.items()}
    found = {name: hashed for each in sets[:reads] for name, hashed in each.files.items()}
    return {**{f"program:{name}": hashed for name, hashed in program.items() if name not in written}, **found}


def _hash(parts: object) -> str:
    return hashlib.blake2b(encode(parts), digest_size=16).hexdigest()


async def _put_in_place(pins: Iterable[ArtifactRef], context: ActionContext) -> None:
    for pinned in pins:
        if saved_as := await locking.finished(
            partial(artifacts.restore, pinned, context.workdir, context.files)
        ):
            context.channel.saved(pinned.path, saved_as)
