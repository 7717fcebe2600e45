"""Commands as actions and as guards."""

import asyncio
import errno
import os
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import DEVNULL
from typing import NamedTuple

from msgspec import UNSET, Struct

from hyperchart import _values
from hyperchart._actions import results
from hyperchart._actions.context import ActionContext
from hyperchart._actions.faults import ActionFault, reason_for, shorten
from hyperchart._actions.files.locking import callers_variable
from hyperchart._actions.git_variables import inherited
from hyperchart._actions.process import envelopes
from hyperchart._actions.process.capture import Capture
from hyperchart._actions.process.groups import Stream, exit_status, process_group
from hyperchart._actions.secrets import Secrets
from hyperchart._chart import model
from hyperchart._machine.effects import ActionResult, Failure, File, Perform, Validate, Verdict, Work
from hyperchart._values import Json

TAIL_BYTES = 32 * 1024
"""How much of its output a command's result or a guard's reason holds."""
_MESSAGE_BYTES = 4 * 1024
_REASON_CHARS = 30_000
"""At four bytes each, this many still fit in one environment variable."""
_LINGER_S = 0.2
"""How long after a script's exit a filter such as `tee` has to pass on what the script wrote."""
_OURS = ("HYPERCHART_VALIDATION_ATTEMPT", "HYPERCHART_REJECT_REASON", "HYPERCHART_IDEMPOTENCY_KEY")
_REMEDY = "pass it as the script's `stdin`, or use a function action"


class Launch(NamedTuple):
    argv: Sequence[str]
    inherited: Mapping[str, str]


class Records(NamedTuple):
    folder: Path
    """Output is added to `{prefix}stdout` and `{prefix}stderr` in it. It is made if there is any."""
    prefix: str
    lock: Path
    invocation: int


class Exit(Struct, frozen=True):
    """A command that has ended, and whose process group is gone."""

    command: str
    status: int
    stdout: Capture
    stderr: Capture
    printed: int
    """Where stdout ended at the moment of the exit."""

    def ending(self) -> str:
        if self.status >= 0:
            return f"{self.command} exited with status {self.status}"
        return f"{self.command} was killed by signal {-self.status} ({signal.strsignal(-self.status)})"

    def last_words(self, size: int) -> str:
        return self.stderr.tail(size).strip() or self.stdout.tail(size).strip()

    def complaint(self) -> str:
        return ": ".join(filter(None, (self.ending(), self.last_words(_MESSAGE_BYTES))))


async def perform_script(
    script: model.Script, work: Perform, context: ActionContext
) -> ActionResult | Failure:
    ours = {}
    if work.attempt > 1:
        ours["HYPERCHART_VALIDATION_ATTEMPT"] = str(work.attempt - 1)
        if work.reason:
            reason = shorten(work.reason, _REASON_CHARS).replace("\0", "\ufffd")
            ours["HYPERCHART_REJECT_REASON"] = _values.sendable(reason)
    ended = await _run(script, work, context, ours, b"", prefix="")
    event = script.exit_events.get(ended.status)
    if event == model.FAILED or (event is None and ended.status != 0):
        return Failure("SCRIPT_FAILED", ended.complaint(), "error")
    if event is not None:
        # What a command prints is its data. What it says on stderr, such as a trace, is a record.
        stdout, stderr = ended.stdout.tail(TAIL_BYTES, masked=False), ended.stderr.tail(TAIL_BYTES)
        return await results.finish(
            work, context, event, {"exit_code": ended.status, "stdout": stdout, "stderr": stderr}
        )
    if (envelope := await envelopes.find(ended.stdout, ended.printed, work, work.node.routes)) is None:
        remedy = 'print {"type": "EVENT"} as its last line, or give it `exit_events`'
        return await results.finish(work, context, results.only_event(work, remedy), UNSET)
    return await results.finish(work, context, envelope["type"], envelopes.output_of(envelope))


async def validate_script(script: model.Script, work: Validate, context: ActionContext) -> Verdict:
    """The guard's verdict. Its own faults are raised, and the caller rejects with them."""
    event = {"type": work.claim.event} | ({} if work.claim.output is UNSET else {"output": work.claim.output})
    ended = await _run(script, work, context, {}, _values.encode(event), prefix="guard.")
    if ended.status != 0:
        return Verdict(False, ended.last_words(TAIL_BYTES) or ended.ending())
    envelope = await envelopes.find(ended.stdout, ended.printed, work, () if script.reply is None else None)
    if envelope and envelope["type"] == model.FAILED:
        return Verdict(False, results.complaint(envelopes.output_of(envelope)))
    if script.reply is not None:
        results.check_reply(script.reply, (envelope or {}).get("output", UNSET), work, context)
    if not script.artifacts:
        return Verdict(True)
    return Verdict(
        True, artifacts=await asyncio.to_thread(results.pin_artifacts, script.artifacts, work, context)
    )


async def run_setup(script: model.Script, work: Work, context: ActionContext) -> None:
    """Prepare a worktree for the invocation that first needs it. `work` holds the setup's own request."""
    ended = await _run(script, work, context, {}, b"", prefix="setup.")
    if ended.status != 0:
        raise ActionFault("SETUP_FAILED", f"the worktree's setup failed: {ended.complaint()}", "error")
    envelope = await envelopes.find(ended.stdout, ended.printed, work, ())
    if envelope and envelope["type"] == model.FAILED:
        reason = results.complaint(envelopes.output_of(envelope))
        raise ActionFault("SETUP_FAILED", f"the worktree's setup failed: {reason}", "error")


async def _run(
    script: model.Script,
    work: Work,
    context: ActionContext,
    ours: Mapping[str, str],
    stdin: bytes,
    prefix: str,
) -> Exit:
    files, is_shared = context.files, context.settings.blobs is not None

    def prepare() -> tuple[Records, dict[str, str]]:
        env = {name: _text_of(value, context) for name, value in work.request.env.items()}
        folder = files.folder(work.invocation) if is_shared else files.fetch(work.invocation)
        return Records(folder, prefix, files.scripts_lock(), work.invocation), env

    # For most scripts a thread would cost more than there is to do.
    reads_files = not all(isinstance(value, str) for value in work.request.env.values())
    records, env = await asyncio.to_thread(prepare) if is_shared or reads_files else prepare()
    env |= {**ours, "HYPERCHART_IDEMPOTENCY_KEY": context.idempotency_key(work.invocation)}
    if work.request.text is not None:
        stdin = _values.to_utf8(work.request.text)
    args = work.request.argv
    argv = [script.command, *(map(str, script.args) if args is None else args)]
    _check_passable(argv, env)
    try:
        if not script.sandbox:
            launch = Launch(argv, inherited(context.in_worktree))
            return await run_command(argv[0], launch, env, stdin, context, work.node.base, records)
        from hyperchart._actions.process.confining import confined

        async with confined(argv, env, work, context) as (words, variables):
            launch = Launch(words, variables)
            return await run_command(argv[0], launch, env, stdin, context, work.node.base, records)
    finally:
        if is_shared:
            await asyncio.to_thread(files.publish, work.invocation)


def _text_of(value: str | File | list[File], context: ActionContext) -> str:
    found: Json = value
    if isinstance(value, File):
        found = results.resolve_file(value, context.workdir, context.files)
    elif isinstance(value, list):
        found = [results.resolve_file(file, context.workdir, context.files) for file in value]
    return found if isinstance(found, str) else _values.to_text(found)


async def run_command(
    command: str,
    launch: Launch,
    env: Mapping[str, str],
    stdin: bytes,
    context: ActionContext,
    base: str,
    records: Records,
) -> Exit:
    """Run it in the working directory."""
    (argv, variables), (folder, prefix, lock, invocation) = launch, records
    chart_dir = os.path.normpath(os.path.join(context.chart_dir, base))
    secrets = Secrets(context.settings, env)
    with ExitStack() as captures:
        async with process_group(lock, invocation) as group:
            stdout = captures.enter_context(Capture(folder / f"{prefix}stdout", secrets))
            stderr = captures.enter_context(Capture(folder / f"{prefix}stderr", secrets))
            environment = {name: value for name, value in variables.items() if name not in _OURS}
            environment |= {
                "PWD": str(context.workdir),
                "HYPERCHART_RUN_ID": context.run_id,
                "HYPERCHART_CHART_DIR": chart_dir,
                **callers_variable(),
                **env,
            }
            with stdout.sink, stderr.sink, _input(stdin, lock.parent) as source:
                try:
                    process = group.start(
                        argv, context.workdir, environment, source, stdout.sink, stderr.sink
                    )
                except (OSError, ValueError) as error:
                    message = _why_not_started(error, argv, env, context.workdir, Path(chart_dir))
                    raise ActionFault("SCRIPT_NOT_STARTED", message) from None
            status = await exit_status(process)
            stdout.drain()
            printed = stdout.end
            if flowing := [each.ended for each in (stdout, stderr) if not each.ended.done()]:
                await asyncio.wait(flowing, timeout=_LINGER_S)
            if status < 0 and group.wanted_terminal():
                message = f"{command} tried to use the terminal; give it its input through `stdin` or `env`"
                raise ActionFault("SCRIPT_FAILED", message)
    return Exit(command, status, stdout, stderr, printed)


@contextmanager
def _input(content: bytes, folder: Path) -> Iterator[Stream]:
    if not content:
        yield DEVNULL
        return
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(content)
        file.seek(0)
        yield file


def _unpassable(text: str) -> str | None:
    try:
        return "a NUL character" if b"\0" in os.fsencode(text) else None
    except UnicodeEncodeError as error:
        return f"the character {text[error.start]!a}"


def _check_passable(argv: Sequence[str], env: Mapping[str, str]) -> None:
    for number, argument in enumerate(argv[1:], 1):
        if problem := _unpassable(argument):
            message = f"its argument {number} holds {problem}, which no command line can carry; {_REMEDY}"
            raise ActionFault("SCRIPT_NOT_STARTED", f"cannot start {argv[0]!r}: {message}")
    for name, value in env.items():
        if problem := _unpassable(value):
            message = f"the variable {name} holds {problem}, which no environment can carry; {_REMEDY}"
            raise ActionFault("INVALID_ENV", message)


def _why_not_started(
    error: OSError | ValueError, argv: Sequence[str], env: Mapping[str, str], workdir: Path, chart_dir: Path
) -> str:
    command, *args = argv
    problem = f"cannot start {command!r}: {reason_for(error)}"
    if isinstance(error, OSError) and error.errno == errno.E2BIG and env:
        size, name = max((len(os.fsencode(value)), name) for name, value in env.items())
        sizes = [len(os.fsencode(argument)) for argument in args]
        if sum(sizes) + len(sizes) <= size:
            return f"{problem}. Its largest variable, {name}, is {size:,} bytes; {_REMEDY}"
        if max(sizes) * 2 > sum(sizes):
            return f"{problem}. Its argument {sizes.index(max(sizes)) + 1} is {max(sizes):,} bytes; {_REMEDY}"
        return f"{problem}. Its {len(sizes):,} arguments are {sum(sizes):,} bytes; {_REMEDY}"
    if not workdir.is_dir():
        return f"cannot start {command!r}: the working directory {workdir} is gone"
    if isinstance(error, FileNotFoundError):
        if "/" in command and os.path.isfile(workdir / command):
            return f"{problem}. The file is there, so check its #! line, and that it has no CRLF line ends"
        if os.path.isfile(chart_dir / command):
            return f"{problem}. Commands run in {workdir}; the chart's folder is $HYPERCHART_CHART_DIR"
        if " " in command:
            return f"{problem}. `command` is only the program; put its arguments in `args`"
    return problem
