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
from scheduler.kube.releases import encode_scope
from scheduler.model.config import Config
from scheduler.model.errors import BerthError
from scheduler.model.names import DEFAULT_USAGE, MEMO, SERVES
from scheduler.operator.leadership import Leadership
from scheduler.operator.loop import Loop
from scheduler.operator.server import serve
from scheduler.operator.watches import run_watches
from scheduler.telemetry.gauges import Gauges, Health
from scheduler.telemetry.metrics import Metrics

log = structlog.get_logger()
# Within a pod's default grace period of 30 s.
DRAIN_SECONDS = 20
# Decoded events are short-lived and rarely cyclic; at the default threshold collection dominates intake.
GC_THRESHOLDS = (20_000, 20, 50)


async def run_operator(config: Config, credentials: Credentials, listen: str, *, leader_elect: bool) -> None:
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)
    state = State(config)
    metrics = Metrics(state)
    async with Api(credentials, metrics.record_request) as api:
        await Operator(api, state, metrics, Leadership(api, Lease(api) if leader_elect else None)).run(listen)


class Operator:
    def __init__(self, api: Api, state: State, metrics: Metrics, leadership: Leadership) -> None:
        self._api, self._metrics, self._leadership = api, metrics, leadership
        self._loop = Loop(api, state, metrics, leadership)
        self._tasks: list[asyncio.Task[object]] = []
        self._watches: asyncio.Task[object] | None = None
        self._stopping = asyncio.Event()
        self._stop_watches = asyncio.Event()
        metrics.registry.register(Gauges(state, self._health))
        if lease := leadership.lease:
            scope, usage = encode_scope(state.config, lease.identity), self._loop.queue_reports.default_usage
            lease.notes = {MEMO: self._loop.memo, DEFAULT_USAGE: usage, SERVES: lambda: scope}

    async def run(self, listen: str) -> None:
        self._catch_signals()
        stopping = self._spawn(self._stopping.wait())
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._end_tasks)
            await stack.enter_async_context(serve(listen, self._metrics.registry, self._why_not_ready))
            await self._until(asyncio.create_task(self._prepare()))
            if not stopping.done():
                await self._schedule(stopping)

    async def _prepare(self) -> None:
        await check_cluster(self._api, leader_elect=self._leadership.lease is not None)
        await self._leadership.try_first()

    async def _schedule(self, stopping: asyncio.Task[object]) -> None:
        loop, cache = self._loop, self._loop.cache
        election = self._spawn(self._leadership.run(cache, loop.wake))
        cycles = self._spawn(loop.run())
        self._spawn(loop.binder.run())
        self._spawn(loop.reporter.run())
        self._spawn(loop.queue_reports.run())
        self._spawn(loop.evictor.run())
        self._spawn(loop.tainter.run())
        bound = {"fieldSelector": "spec.nodeName!="}
        self._spawn(follow(self._api, path_of("pods"), bound, cache.bound, cache.on_bound_pod))
        for each in cache.built_in:
            self._spawn(follow(self._api, each.stream.path, {}, each.mirror, each.on_object))
        for groups in cache.groups.values():
            self._spawn(groups.run(self._api))
        watches_started = asyncio.Event()
        self._watches = self._spawn(
            run_watches(self._api, cache, loop.binder.idle, self._stop_watches, watches_started)
        )
        await self._until(asyncio.create_task(watches_started.wait()))
        self._catch_signals()  # kopf has taken them, and would exit in the middle of a gang
        log.info("watching", server=self._api.credentials.server, profiles=list(cache.state.profiles))

        await self._until(stopping)
        log.info("stopping")
        cycles.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await loop.binder.drain()
                await loop.evictor.drain()
                election.cancel()
                await self._leadership.resign()  # the next leader need not wait for our Events
                await loop.tainter.leave()
                while self._leadership.has_resigned and loop.reporter.backlog:
                    await asyncio.sleep(0.05)

    def _spawn(self, work: Coroutine[None, None, object]) -> asyncio.Task[object]:
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    async def _until(self, goal: asyncio.Task[object]) -> None:
        """Wait for a task or a signal. The failure of any long-lived task is raised here."""
        done, _ = await asyncio.wait([goal, *self._tasks], return_when=asyncio.FIRST_COMPLETED)
        goal.cancel()
        for task in done:
            if task is self._watches and task.exception():
                await check_cluster(self._api, leader_elect=False)  # it can name the usual causes
                raise BerthError(f"the watches ended: {task.exception()}")
            if task is self._watches:  # a signal came in the moment when kopf had the handlers
                self._stopping.set()
            task.result()

    async def _end_tasks(self) -> None:
        self._stop_watches.set()
        for task in self._tasks:
            if task is not self._watches:
                task.cancel()
        if not self._loop.binder.backlog:  # otherwise the Lease's expiry gives those binds time to land
            await self._leadership.resign()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _catch_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)

    def _health(self) -> Health:
        loop, now, is_leader = self._loop, time.monotonic(), bool(self._leadership.term)
        return Health(
            is_leader=is_leader,
            has_state=is_leader and all(mirror.lists for mirror in loop.cache.mirrors),
            known={each.mirror.name: len(each.objects.names) for each in loop.cache.collections},
            staleness={mirror.name: now - mirror.heard_at for mirror in loop.cache.mirrors},
            tainted_nodes=len(loop.cache.contention.tainted),
            writes_waiting={
                "bind": loop.binder.backlog,
                "evict": loop.evictor.backlog,
                "report": loop.reporter.backlog,
            },
        )

    def _why_not_ready(self) -> str:
        """A standby behind a leader is ready too, or a rolling update would wait for it for ever."""
        stale = [mirror.name for mirror in self._loop.cache.mirrors if not mirror.is_current]
        return f"waiting for {', '.join(stale)}" if stale else self._leadership.problem
