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
from hyperchart._actions.context import Channel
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
from hyperchart._cluster.performing import WorkerChart, carry_out, trouble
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

_Doer: TypeAlias = Callable[[Path, Channel], Awaitable[Outcome]]

_SLOT_S = 3.0
"""How long a job waits here for a slot that the worker's other queues have filled."""
_PUBLISH_S = 3.0

_log = logging.getLogger("hyperchart")


class _Run(NamedTuple):
    kit: WorkerChart
    history: History
    placed: Assignment


class Jobs:
    def __init__(self, engine: Engine, name: str, host: str, slots: int) -> None:
        self._engine, self._name, self._host = engine, name, host
        self._board = ClusterStore(engine.store)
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
            if found := await asyncio.to_thread(self._board.unclaimed, job):
                await self._take(job, *found)
        finally:
            self._slots.release()

    async def close(self) -> None:
        await self._functions.close()

    def refusal(self, run_id: str, path: str, why: Declined | HyperchartError) -> object:
        """Say, once, why this worker leaves something undone, and give the same for `status`."""
        what = f"run '{path}'" if path else "drive it"
        reason = Secrets(self._engine.settings).hide(why.message)
        fault = facts.Fault(
            code=why.code, path=path, message=f"the worker on {self._host} will not {what}: {reason}"
        )
        self._say(f"{run_id}: {why.code}: this worker leaves work to others: {reason}")
        return msgspec.to_builtins(fault)

    async def _take(self, job: str, number: int, text: str) -> None:
        orders = read_request(text)
        async with AsyncExitStack() as stack:
            try:
                run = await asyncio.to_thread(self._examine, number, orders)
                do: _Doer = partial(carry_out, orders, run.kit, self._files(job, orders), self._engine.locks)
                if orders.packing:
                    do = partial(self._pack, orders)
                elif _calls_python(orders, run.kit):
                    process = await stack.enter_async_context(self._functions.borrow(run.kit))
                    await process.check(text, run.kit)
                    do = process.call
            except (Declined, HyperchartError) as why:
                if why.code != "STORE_FAILED":
                    refusal = self.refusal(orders.run.run_id, orders.fields["path"], why)
                    await asyncio.to_thread(self._board.decline_job, job, refusal)
                raise
            if self.draining:
                raise Declined("BUSY", "it is shutting down")
            self.under_way += 1
            try:
                # Each try has a name of its own, since Temporal may deliver a job twice to one worker.
                if await asyncio.to_thread(self._board.claim, job, f"{self._name} {os.urandom(4).hex()}"):
                    await self._see_through(job, orders, run, do)
            finally:
                self.under_way -= 1

    def _files(self, job: str, orders: JobRequest) -> RunFiles:
        def is_ours() -> bool:
            while True:  # A worker that is cut off cannot tell, and an outage must not fail its work.
                with suppress(HyperchartError):
                    return self._board.is_open(job)
                time.sleep(1)

        files = self._engine.files(orders.run.run_id)
        files.may_publish = is_ours
        return files

    def _load(self, number: int, run_id: str, revision: int, workdir: str) -> _Run:
        """`number` tells the run from an earlier one with the same id."""
        replay, settings = Replay(self._engine.store, run_id, until=revision), self._engine.settings
        if (placed := self._board.placement(run_id)) is None:
            raise Declined("BUSY", "the run has left the cluster")
        history = replay.history
        history.workdir = workdir
        folder = copies.chart_folder(history.pin, placed.project, settings)
        _usercode.reload_edited()
        self._engine.files(run_id).belong_to(number)
        return _Run(WorkerChart(history.pin, replay.program, folder, settings), history, placed)

    def _examine(self, number: int, orders: JobRequest) -> _Run:
        setting = orders.run
        run = self._run(number, setting.run_id, setting.revision, setting.workdir)
        kit, node = run.kit, run.kit.program.nodes[orders.node]
        try:
            # Read afresh, since a resume records again what the folder holds.
            if orders.in_workdir and not placement.has_workdir(
                self._board.placement(setting.run_id) or run.placed, setting.workdir
            ):
                raise Declined(
                    "WORKDIR_MISSING",
                    f"the run's working directory {setting.workdir} is missing or empty there; put it back, "
                    f"or stop the run and move it with: hyperchart fork {setting.run_id} --workdir DIR",
                )
            if orders.packing:
                return run
            if not _calls_python(orders, kit):
                copies.require_types([node], kit.folder)
            if (
                orders.claim is None
                and is_a(node, model.ActionState)
                and isinstance(node.action, model.Agent)
            ):
                from hyperchart._actions.agents import dispatch

                copies.require_agent(node, kit.pin, kit.folder, kit.settings)
                dispatch.preflight([node], kit.pin.agents, setting.options, kit.settings)
        except Declined:
            self._run.cache_clear()  # The next look finds the code as it is by then.
            raise
        return run

    async def _see_through(self, job: str, orders: JobRequest, run: _Run, do: _Doer) -> None:
        channel = RemoteChannel(self._engine.store, orders.run, run.history.started, job)
        self.claimed[job] = task = asyncio.create_task(self._work(job, orders, run, do, channel))
        try:
            await asyncio.wait([task])
            outcome = None
            with suppress(asyncio.CancelledError, Lost):
                outcome = masked(task.result(), run.kit.settings)
            if isinstance(outcome, WorkerError):  # The driver does not know this worker's secrets.
                outcome = WorkerError(outcome.code, Secrets(run.kit.settings).hide(outcome.message))
            made_files = not orders.in_workdir and bool(getattr(outcome, "artifacts", None))
            text = LOST if outcome is None else write_outcome(outcome)

            def report() -> None:
                channel.flush()
                self._board.finish(job, text, made_files=made_files)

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
        self, job: str, orders: JobRequest, run: _Run, do: _Doer, channel: RemoteChannel
    ) -> Outcome:
        publishing = asyncio.create_task(self._keep_publishing(self._files(job, orders), orders))
        is_agent = orders.claim is None and isinstance(run.kit.program.nodes[orders.node].action, model.Agent)
        invocation, outcome = orders.fields["invocation"], None
        try:
            if is_agent:
                files = self._engine.files(orders.run.run_id)
                await asyncio.to_thread(lambda: channel.listen(files.folder(invocation), invocation))
            async with self._folder(orders, run) as folder:
                try:
                    outcome = await do(folder, channel)
                    return outcome
                finally:
                    if is_agent and not orders.in_workdir and not isinstance(outcome, ActionResult):
                        paths, files = orders.request.artifacts.values(), self._files(job, orders)
                        await asyncio.to_thread(unfinished.keep, paths, folder, files, invocation)
        except ActionFault as fault:
            return fault.failure
        except Lost:
            raise
        except Exception as error:
            return trouble(error, orders.fields["path"])
        finally:
            publishing.cancel()

    @asynccontextmanager
    async def _folder(self, orders: JobRequest, run: _Run) -> AsyncIterator[Path]:
        if orders.in_workdir:
            await asyncio.to_thread(
                placement.deliver, self._engine, orders.run.run_id, run.history, run.kit.program
            )
            yield Path(orders.run.workdir)
            return
        folder = Path(tempfile.mkdtemp(prefix="hyperchart-job-")).resolve()
        try:
            if orders.fields.get("continues") or orders.fields.get("again"):
                await asyncio.to_thread(self._bring_own_files, orders, folder)
            yield folder
        finally:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def _pack(self, orders: JobRequest, workdir: Path, channel: Channel) -> Packed:
        files = self._engine.files(orders.run.run_id)
        paths = [read.path for read in orders.request.reads if read.sha256 is None]
        if any(map(os.path.isabs, paths)):
            return Packed(None)
        try:
            return Packed(
                tuple([await asyncio.to_thread(artifacts.pin, path, path, workdir, files) for path in paths])
            )
        except ActionFault:  # A folder, a missing file, or one outside the working directory.
            return Packed(None)

    def _bring_own_files(self, orders: JobRequest, folder: Path) -> None:
        """An agent that goes on with a conversation expects its files to be where it left them."""
        run_id, wanted = orders.run.run_id, list(orders.request.needs)
        if earlier := orders.fields.get("continues"):
            for fact in self._engine.store.read(run_id, after=earlier, kinds=(facts.ActionCompleted,)):
                if isinstance(fact, facts.ActionCompleted) and fact.invocation == earlier:
                    wanted += fact.artifacts.values()
        files = self._engine.files(run_id)
        wanted += unfinished.kept(files, orders.fields["invocation"])
        for pinned in {pinned.path: pinned for pinned in wanted}.values():
            artifacts.restore(pinned, folder, files)

    async def _keep_publishing(self, files: RunFiles, orders: JobRequest) -> None:
        """So that output can be read from anywhere, and a conversation outlives this worker."""
        while self._engine.settings.blobs:
            await asyncio.sleep(_PUBLISH_S)
            with suppress(HyperchartError):
                await asyncio.to_thread(files.publish, orders.fields["invocation"])


def _calls_python(orders: JobRequest, kit: WorkerChart) -> bool:
    state = kit.program.nodes[orders.node].of(model.ActionState).state
    return isinstance(state.validate if orders.claim else state.action, model.Function | model.ImportGuard)
