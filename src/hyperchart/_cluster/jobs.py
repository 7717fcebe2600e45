"""A worker's side of a job: see that it can be done here, claim it, do it, and write its outcome."""

import asyncio
import logging
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import msgspec

from hyperchart import _usercode
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.files import artifacts
from hyperchart._actions.secrets import Secrets, masked
from hyperchart._chart import model
from hyperchart._cluster import copies, unfinished
from hyperchart._cluster.channel import RemoteChannel
from hyperchart._cluster.functions import FunctionPool
from hyperchart._cluster.messages import (
    Declined,
    JobRequest,
    Outcome,
    Packed,
    WorkerError,
    read_request,
    write_outcome,
)
from hyperchart._cluster.performing import WorkerChart, carry_out, worker_error
from hyperchart._errors import HyperchartError
from hyperchart._journal import RunFiles
from hyperchart._journal.postgres.cluster import LOST, Assignment, ClusterStore
from hyperchart._machine import facts
from hyperchart._machine.effects import ActionResult
from hyperchart._machine.history import History
from hyperchart._program import is_a
from hyperchart._runtime import placement
from hyperchart._runtime.driver.runner import Lost
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.replay import Replay

_Doer: TypeAlias = Callable[[Path, RemoteChannel], Awaitable[Outcome]]

_SLOT_S = 3.0
"""How long a job waits here for a slot that the worker's other queues have filled."""
_PUBLISH_S = 3.0

_log = logging.getLogger("hyperchart")


class _Run(NamedTuple):
    chart: WorkerChart
    history: History
    placed: Assignment


class Jobs:
    def __init__(self, engine: Engine, name: str, host: str, slots: int) -> None:
        self._engine, self._name, self._host = engine, name, host
        self._cluster = ClusterStore(engine.store)
        self._slots = asyncio.Semaphore(slots)
        self._functions = FunctionPool()
        self._run = lru_cache(64)(self._load)
        self._say = lru_cache(1024)(_log.warning)
        self.claimed: dict[str, asyncio.Task[Outcome]] = {}
        """Cancelling one of these ends its work. It stays here until its outcome is written."""
        self.draining = False
        self.under_way = 0
        """How many jobs are claimed, or are being claimed."""

    async def handle(self, job: str) -> None:
        try:
            await asyncio.wait_for(self._slots.acquire(), _SLOT_S)
        except TimeoutError:
            raise Declined("BUSY", "it has no free slot") from None
        try:
            if found := await asyncio.to_thread(self._cluster.unclaimed, job):
                await self._take(job, *found)
        finally:
            self._slots.release()

    async def close(self) -> None:
        await self._functions.close()

    def refusal(self, run_id: str, path: str, why: HyperchartError) -> object:
        """Say, once, why this worker leaves something undone, and give the same for `status`."""
        what = f"run '{path}'" if path else "drive it"
        reason = Secrets(self._engine.settings).hide(why.message)
        fault = facts.Fault(
            code=why.code, path=path, message=f"the worker on {self._host} will not {what}: {reason}"
        )
        self._say(f"{run_id}: {why.code}: this worker leaves work to others: {reason}")
        return msgspec.to_builtins(fault)

    async def _take(self, job: str, number: int, text: str) -> None:
        request = read_request(text)
        async with AsyncExitStack() as stack:
            try:
                run = await asyncio.to_thread(self._examine, number, request)
                do: _Doer = partial(carry_out, request, run.chart, self._files(job, request), self._engine)
                if request.packing:
                    do = partial(self._pack, request)
                elif _calls_python(request, run.chart):
                    process = await stack.enter_async_context(self._functions.borrow(run.chart))
                    await process.check(text, run.chart)
                    do = process.call
            except HyperchartError as why:
                if why.code != "STORE_FAILED":
                    refusal = self.refusal(request.run.run_id, request.fields["path"], why)
                    await asyncio.to_thread(self._cluster.decline_job, job, refusal)
                raise
            if self.draining:
                raise Declined("BUSY", "it is shutting down")
            self.under_way += 1
            try:
                # Each try has a name of its own, since Temporal may deliver a job twice to one worker.
                if await asyncio.to_thread(self._cluster.claim, job, f"{self._name} {os.urandom(4).hex()}"):
                    await self._see_through(job, request, run, do)
            finally:
                self.under_way -= 1

    def _files(self, job: str, request: JobRequest) -> RunFiles:
        def is_ours() -> bool:
            while True:  # A worker that is cut off cannot tell, and an outage must not fail its work.
                with suppress(HyperchartError):
                    return self._cluster.is_open(job)
                time.sleep(1)

        files = self._engine.files(request.run.run_id)
        files.may_publish = is_ours
        return files

    def _load(self, number: int, run_id: str, revision: int, workdir: str) -> _Run:
        """`number` tells the run from an earlier one with the same id."""
        replay, settings = Replay(self._engine.store, run_id, until=revision), self._engine.settings
        if (placed := self._cluster.placement(run_id)) is None:
            raise Declined("BUSY", "the run has left the cluster")
        history = replay.history
        history.workdir = workdir
        folder = copies.chart_folder(history.pin, placed.project, settings)
        _usercode.reload_edited()
        self._engine.files(run_id).belong_to(number)
        return _Run(WorkerChart(history.pin, replay.program, folder, settings), history, placed)

    def _examine(self, number: int, request: JobRequest) -> _Run:
        info = request.run
        run = self._run(number, info.run_id, info.revision, info.workdir)
        chart, node = run.chart, run.chart.program.nodes[request.node]
        try:
            # Read afresh, since a resume records again what the folder holds.
            if request.in_workdir and not placement.has_workdir(
                self._cluster.placement(info.run_id) or run.placed, info.workdir
            ):
                raise Declined(
                    "WORKDIR_MISSING",
                    f"the run's working directory {info.workdir} is missing or empty there; put it back, "
                    f"or stop the run and move it with: hyperchart fork {info.run_id} --workdir DIR",
                )
            if request.packing:
                return run
            if not _calls_python(request, chart):
                copies.require_types([node], chart.folder)
                copies.require_reach(node, chart.pin, chart.folder)
                copies.require_programs(
                    node, chart.pin, chart.folder, info.workdir if request.in_workdir else None
                )
            if (
                request.claim is None
                and is_a(node, model.ActionState)
                and isinstance(node.action, model.Agent)
            ):
                from hyperchart._actions.agents import dispatch

                if node.action.functions:
                    copies.require_functions(node, chart.pin, chart.folder)
                copies.require_agent(node, chart.pin, chart.folder, chart.settings)
                dispatch.preflight([node], chart.pin.agents, info.options, chart.settings)
        except Declined:
            self._run.cache_clear()  # The next look finds the code as it is by then.
            raise
        return run

    async def _see_through(self, job: str, request: JobRequest, run: _Run, do: _Doer) -> None:
        channel = RemoteChannel(self._engine.store, request.run, run.history.started, job)
        self.claimed[job] = task = asyncio.create_task(self._work(job, request, run, do, channel))
        try:
            await asyncio.wait([task])
            outcome = None
            with suppress(asyncio.CancelledError, Lost):
                outcome = masked(task.result(), run.chart.settings)
            if isinstance(outcome, WorkerError):  # The driver does not know this worker's secrets.
                outcome = WorkerError(outcome.code, Secrets(run.chart.settings).hide(outcome.message))
            made_files = not request.in_workdir and bool(getattr(outcome, "artifacts", None))
            text = LOST if outcome is None else write_outcome(outcome)

            def report() -> None:
                channel.flush()
                self._cluster.finish(job, text, made_files=made_files)

            while True:  # The work is paid for, so its outcome outwaits any outage.
                try:
                    return await asyncio.to_thread(report)
                except HyperchartError as error:
                    if error.code != "STORE_FAILED":
                        return None
                    await asyncio.sleep(1)
        finally:
            del self.claimed[job]

    async def _work(
        self, job: str, request: JobRequest, run: _Run, do: _Doer, channel: RemoteChannel
    ) -> Outcome:
        publishing = asyncio.create_task(self._keep_publishing(self._files(job, request), request))
        is_agent = request.claim is None and isinstance(
            run.chart.program.nodes[request.node].action, model.Agent
        )
        invocation, outcome = request.fields["invocation"], None
        try:
            if is_agent:
                files = self._engine.files(request.run.run_id)
                await asyncio.to_thread(lambda: channel.listen(files.folder(invocation), invocation))
            async with self._folder(request, run) as folder:
                try:
                    outcome = await do(folder, channel)
                    return outcome
                finally:
                    if is_agent and not request.in_workdir and not isinstance(outcome, ActionResult):
                        paths, files = request.request.artifacts.values(), self._files(job, request)
                        await asyncio.to_thread(unfinished.keep, paths, folder, files, invocation)
        except ActionFault as fault:
            return fault.failure
        except Lost:
            raise
        except Exception as error:
            return worker_error(error, request.fields["path"])
        finally:
            publishing.cancel()

    @asynccontextmanager
    async def _folder(self, request: JobRequest, run: _Run) -> AsyncIterator[Path]:
        if request.in_workdir:
            await asyncio.to_thread(
                placement.deliver, self._engine, request.run.run_id, run.history, run.chart.program
            )
            yield Path(request.run.workdir)
            return
        folder = Path(tempfile.mkdtemp(prefix="hyperchart-job-")).resolve()
        try:
            if request.fields.get("continues") or request.fields.get("again"):
                await asyncio.to_thread(self._bring_own_files, request, folder)
            yield folder
        finally:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def _pack(self, request: JobRequest, workdir: Path, channel: RemoteChannel) -> Packed:
        files = self._engine.files(request.run.run_id)
        paths = [read.path for read in request.request.reads if read.sha256 is None]
        if any(map(os.path.isabs, paths)):
            return Packed(None)
        try:
            return Packed(
                tuple([await asyncio.to_thread(artifacts.pin, path, path, workdir, files) for path in paths])
            )
        except ActionFault:  # A folder, a missing file, or one outside the working directory.
            return Packed(None)

    def _bring_own_files(self, request: JobRequest, folder: Path) -> None:
        """An agent that goes on with a conversation expects its files to be where it left them."""
        run_id, wanted = request.run.run_id, list(request.request.needs)
        if earlier := request.fields.get("continues"):
            for fact in self._engine.store.read(run_id, after=earlier, kinds=(facts.ActionCompleted,)):
                if isinstance(fact, facts.ActionCompleted) and fact.invocation == earlier:
                    wanted += fact.artifacts.values()
        files = self._engine.files(run_id)
        wanted += unfinished.kept(files, request.fields["invocation"])
        for pinned in {pinned.path: pinned for pinned in wanted}.values():
            artifacts.restore(pinned, folder, files)

    async def _keep_publishing(self, files: RunFiles, request: JobRequest) -> None:
        """So that output can be read from anywhere, and a conversation outlives this worker."""
        while self._engine.settings.blobs:
            await asyncio.sleep(_PUBLISH_S)
            with suppress(HyperchartError):
                await asyncio.to_thread(files.publish, request.fields["invocation"])


def _calls_python(request: JobRequest, chart: WorkerChart) -> bool:
    state = chart.program.nodes[request.node].of(model.ActionState).state
    return isinstance(state.validate if request.claim else state.action, model.Function | model.ImportGuard)
