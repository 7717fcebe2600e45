"""The engine's own check of what an action produced, whatever its executor promised."""

import asyncio
import io
import json
from collections.abc import Mapping
from pathlib import Path

from msgspec import UNSET, UnsetType, structs

from hyperchart import _limits, _values
from hyperchart._actions import contracts
from hyperchart._actions.context import ActionContext, Files
from hyperchart._actions.faults import ActionFault, failing_as, shorten
from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._machine.effects import ActionResult, Failure, File, Work
from hyperchart._machine.facts import ArtifactRef
from hyperchart._values import Json


async def finish(
    work: Work, context: ActionContext, event: str, output: Json | UnsetType
) -> ActionResult | Failure:
    """Check a finished action's reply and pin its artifacts. Routing the event is left to the machine."""
    return await with_artifacts(checked(work, context, event, output), work, context)


def checked(
    work: Work, context: ActionContext, event: str, output: Json | UnsetType, *, validated: bool = False
) -> ActionResult | Failure:
    """`validated` says that the reply's type has made this output already."""
    if event == model.FAILED:
        return Failure("ACTION_FAILED", complaint(output), "error")
    try:
        output = check_reply(None if validated else work.node.state.action.reply, output, work, context)
    except ActionFault as fault:
        return fault.failure
    return ActionResult(event, output)


async def with_artifacts(
    claim: ActionResult | Failure, work: Work, context: ActionContext
) -> ActionResult | Failure:
    if isinstance(claim, Failure) or not (declared := work.node.state.action.artifacts):
        return claim
    try:
        return ActionResult(
            claim.event, claim.output, await asyncio.to_thread(pin_artifacts, declared, work, context)
        )
    except ActionFault as fault:
        return fault.failure


def complaint(output: Json | UnsetType) -> str:
    if isinstance(output, dict):
        output = next((output[key] for key in ("message", "error", "reason") if output.get(key)), output)
    if output is UNSET or not output:
        return "the action ended with FAILED"
    return shorten(output if isinstance(output, str) else json.dumps(output, ensure_ascii=False), 8_000)


def check_reply(
    schema: model.Schema, output: Json | UnsetType, work: Work, context: ActionContext
) -> Json | UnsetType:
    """The output to store."""
    _require_storable(output, work)
    if schema is None:
        return output
    try:
        stored = contracts.validated(schema, output, context.chart_dir / work.node.base)
    except contracts.Refused as error:
        raise invalid_reply(error) from None
    if stored is not output:
        _require_storable(stored, work)
    return stored


def _require_storable(output: Json | UnsetType, work: Work) -> None:
    if output is not UNSET:
        try:
            _values.require_json(output, "the reply")
        except HyperchartError as error:
            raise ActionFault("INVALID_REPLY", error.message) from None
        if (size := len(_values.encode(output))) > _limits.REPLY_BYTES:
            raise too_large(work, size)


def invalid_reply(why: contracts.Refused) -> ActionFault:
    return ActionFault("INVALID_REPLY", f"the reply does not fit its schema: {why.message}")


def too_large(work: Work, size: int) -> ActionFault:
    return ActionFault(
        "REPLY_TOO_LARGE",
        f"the reply of '{work.path}' is {size:,} bytes, and the limit is {_limits.REPLY_BYTES:,}; "
        "write it to an artifact instead",
    )


def pin_artifacts(
    declared: Mapping[str, model.Artifact], work: Work, context: ActionContext
) -> dict[str, ArtifactRef]:
    """Store each artifact, and check the stored bytes: the file itself may still change. Blocks."""
    from hyperchart._actions.files import artifacts, baselines

    pins, before = {}, baselines.of_work(work, context.files)
    for name, artifact in declared.items():
        path = work.request.artifacts[name]
        baselines.require_written(name, path, before.get(path), context, may_stay=artifact.unchanged)
        pins[name] = pinned = artifacts.pin(name, path, context.workdir, context.files)
        if artifact.shape is not None:
            pins[name] = shaped(
                name, pinned, artifact.shape, context.chart_dir / work.node.base, context.files
            )
    return pins


def shaped(name: str, pinned: ArtifactRef, shape: model.Schema, directory: Path, files: Files) -> ArtifactRef:
    """Check a pinned artifact. What a Python type makes of it is stored too, and the file stays as it is."""
    changed = check_shape(name, pinned.path, files.blob(pinned.sha256), shape, directory)
    return pinned if changed is None else structs.replace(pinned, validated=files.put(io.BytesIO(changed))[0])


def check_shape(name: str, path: str, file: Path, shape: model.Schema, directory: Path) -> bytes | None:
    """The validated JSON, if it differs from the file's.

    `file` has the bytes of the artifact at `path`, and `directory` is that of the shape's document.
    """
    what = f"the artifact '{name}' at {path}"
    content = _read_json(file, what)
    try:
        value = contracts.validated(shape, content, directory)
    except contracts.Refused as error:
        raise ActionFault("INVALID_ARTIFACT", f"{what} does not fit its shape: {error.message}") from None
    return (
        None
        if value is content or _values.digest(value) == _values.digest(content)
        else _values.encode(value)
    )


def _read_json(file: Path, what: str) -> Json:
    try:
        content = json.loads(file.read_text(encoding="utf-8-sig"))
        _values.require_json(content, "its content")
    except (ValueError, RecursionError, HyperchartError) as error:
        raise ActionFault("INVALID_ARTIFACT", f"{what} is not JSON: {error}") from None
    return content


def resolve_file(file: File, workdir: Path, files: Files) -> Json:
    """An artifact ref's value: the path as rendered, or the selected part of the pinned JSON. Blocks."""
    if not file.select:
        return file.path
    with failing_as("UNREADABLE_ARTIFACT", f"cannot read {file.path}"):
        value = _read_json(files.blob(file.sha256) if file.sha256 else workdir / file.path, file.path)
    for key in file.select:
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        elif file.default is not UNSET:
            return file.default
        else:
            raise ActionFault("UNREADABLE_ARTIFACT", f"{file.path} has nothing at '{'.'.join(file.select)}'")
    return value


def only_event(work: Work, remedy: str) -> str:
    """The event of an action that named none."""
    if len(routes := work.node.routes) == 1:
        return next(iter(routes))
    if not routes:
        raise ActionFault("MISSING_EVENT", f"the action ended, but '{work.path}' has no transition to take")
    raise ActionFault("MISSING_EVENT", f"the action named none of its events ({', '.join(routes)}); {remedy}")
