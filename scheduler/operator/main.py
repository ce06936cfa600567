"""Start-up and shutdown of the scheduler process."""

import asyncio
import gc
import signal
import time
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress

import structlog

from scheduler.engine.state import State
from scheduler.kube.api import Api, path_of
from scheduler.kube.credentials import Credentials
from scheduler.kube.lease import Lease
from scheduler.kube.mirror import follow
from scheduler.kube.preflight import check_cluster
from scheduler.model.config import Config
from scheduler.model.errors import BerthError
from scheduler.operator.loop import Loop
from scheduler.operator.server import serve
from scheduler.operator.watches import run_watches
from scheduler.telemetry.gauges import Gauges, Health
from scheduler.telemetry.metrics import Metrics

log = structlog.get_logger()
# Within a pod's default grace period of 30 s.
DRAIN_SECONDS = 20


async def run_operator(config: Config, credentials: Credentials, listen: str, *, leader_elect: bool) -> None:
    # Decoded events are short-lived and rarely cyclic; at the default threshold collection dominates intake.
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)
    state = State(config)
    metrics = Metrics(state)
    async with Api(credentials, metrics.record_request) as api:
        await Operator(api, state, metrics, Lease(api) if leader_elect else None).run(listen)


class Operator:
    def __init__(self, api: Api, state: State, metrics: Metrics, lease: Lease | None) -> None:
        self._api, self._metrics, self._lease = api, metrics, lease
        self._loop = Loop(api, state, metrics, self._is_leader)
        self._tasks: list[asyncio.Task[object]] = []
        self._stopping = asyncio.Event()
        self._stop_watches = asyncio.Event()
        self._profiles = list(state.profiles)
        metrics.registry.register(Gauges(state, self._health))

    async def run(self, listen: str) -> None:
        self._catch_signals()
        stopping = self._spawn(self._stopping.wait())
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._end_tasks)
            await stack.enter_async_context(serve(listen, self._metrics.registry, self._why_not_ready))
            await self._until(asyncio.create_task(self._prepare()))
            if not stopping.done():
                await self._schedule()

    async def _prepare(self) -> None:
        await check_cluster(self._api, leader_elect=self._lease is not None)
        if self._lease:
            # Lists come after the Lease, so they hold everything that the previous leader wrote.
            await self._lease.acquire()

    async def _schedule(self) -> None:
        loop, cache = self._loop, self._loop.cache
        if self._lease:
            self._lease.annotations = loop.reporter.lease_annotations
            self._spawn(self._lease.keep())
        cycles = self._spawn(loop.run())
        self._spawn(loop.binder.run())
        self._spawn(loop.reporter.run())
        bound = {"fieldSelector": "spec.nodeName!="}
        self._spawn(follow(self._api, path_of("pods"), bound, cache.bound, cache.on_bound_pod))
        for facts in cache.facts:
            self._spawn(follow(self._api, facts.stream.path, {}, facts.mirror, facts.on_object))
        watches_started = asyncio.Event()
        self._spawn(run_watches(self._api, cache, self._stop_watches, watches_started), name="kopf")
        await self._until(asyncio.create_task(watches_started.wait()))
        self._catch_signals()  # kopf has taken them, and would exit in the middle of a gang
        log.info("watching", server=self._api.credentials.server, profiles=self._profiles)

        await self._until(self._tasks[0])
        log.info("stopping")
        cycles.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await loop.binder.drain()
                while loop.reporter.backlog:
                    await asyncio.sleep(0.05)

    def _spawn(self, work: Coroutine[None, None, object], name: str | None = None) -> asyncio.Task[object]:
        self._tasks.append(asyncio.create_task(work, name=name))
        return self._tasks[-1]

    async def _until(self, goal: asyncio.Task[object]) -> None:
        """Wait for a task or a signal. The failure of any long-lived task is raised here."""
        done, _ = await asyncio.wait([goal, *self._tasks], return_when=asyncio.FIRST_COMPLETED)
        goal.cancel()
        for task in done:
            if task.get_name() == "kopf" and not self._stopping.is_set():
                await check_cluster(self._api, leader_elect=False)  # it can name the usual causes
                raise BerthError(f"the watches ended: {task.exception() or 'stopped by a signal'}")
            task.result()

    async def _end_tasks(self) -> None:
        self._stop_watches.set()
        for task in self._tasks:
            if task.get_name() != "kopf":
                task.cancel()
        if self._lease:
            await self._lease.release()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _catch_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)

    def _is_leader(self) -> bool:
        return self._lease is None or self._lease.is_held

    def _health(self) -> Health:
        loop, now = self._loop, time.monotonic()
        mirrors = loop.cache.mirrors if self._is_leader() else ()
        return Health(
            is_leader=self._is_leader(),
            has_state=bool(mirrors) and all(mirror.lists for mirror in mirrors),
            known={each.stream.plural: len(each.objects.names) for each in loop.cache.facts},
            staleness={mirror.name: now - mirror.heard_at for mirror in mirrors},
            writes_waiting={"bind": loop.binder.backlog, "report": loop.reporter.backlog},
        )

    def _why_not_ready(self) -> str:
        if not self._is_leader():
            return "waiting for the Lease"
        stale = [mirror.name for mirror in self._loop.cache.mirrors if not mirror.is_current]
        return f"waiting for {', '.join(stale)}" if stale else ""
