"""Evicts through the Eviction API, apart from binds.

Nothing is evicted until the API server has agreed, in dry runs, to the whole set and to the preemptor's binding, and
the preemptor's nodes are on record. So a refusal or a crash costs no work. A lone victim needs no dry run.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

import structlog

from scheduler.engine.plan import Cause, Eviction, Victim
from scheduler.engine.work.applications import Waiter
from scheduler.kube import writes
from scheduler.kube.api import NO_ANSWER, Api, ApiError
from scheduler.kube.retry import Retries
from scheduler.model.pods import Pod
from scheduler.operator.cache import Cache
from scheduler.operator.leadership import Leadership
from scheduler.operator.reporter import Reporter
from scheduler.operator.tainter import Tainter
from scheduler.telemetry.metrics import Metrics

log = structlog.get_logger()
CONCURRENCY = 32
SHIELD_SECONDS = 30  # for which a pod is passed over once its eviction has been refused
_GONE = (404, 409)  # or replaced by its namesake


class Evictor:
    def __init__(
        self, api: Api, cache: Cache, leadership: Leadership, reporter: Reporter, metrics: Metrics, tainter: Tainter
    ) -> None:
        self._api, self._cache, self._state, self._leadership = api, cache, cache.state, leadership
        self._reporter, self._metrics, self._tainter = reporter, metrics, tainter
        self._queue: asyncio.Queue[tuple[Eviction, int]] = asyncio.Queue()
        self._slots = asyncio.Semaphore(CONCURRENCY)
        self.backlog = 0

    def submit(self, eviction: Eviction, term: int) -> None:
        self.backlog += len(eviction.victims)
        self._queue.put_nowait((eviction, term))

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(CONCURRENCY)))

    async def _work(self) -> None:
        while True:
            eviction, term = await self._queue.get()
            staying = {victim.pod.uid for victim in eviction.victims}
            if await self._prepare(eviction, term) and eviction.victims:
                first, *rest = (partial(self._evict, victim, term, staying) for victim in eviction.victims)
                if await first():
                    self._record(eviction.victims[0], len(eviction.victims))
                    await asyncio.gather(*(evict() for evict in rest))
            for uid in staying:
                self._state.spare(uid)
            self.backlog -= len(eviction.victims)
            self._cache.wake()

    async def _prepare(self, eviction: Eviction, term: int) -> bool:
        def is_wanted() -> bool:
            return all(promise in self._state.promises for promise in eviction.promises)

        rehearsed = eviction.victims if len(eviction.victims) > 1 else []
        seats = [
            (member, hold.pod)
            for promise in eviction.promises
            for member, hold in promise.holds.items()
            if not member.is_stand_in
        ]
        is_agreed = (
            is_wanted()
            and await _all(self._is_evicted(victim.pod, term, is_rehearsal=True) for victim in rehearsed)
            and await _all(self._nominate(member, pod, term, rehearse=bool(eviction.victims)) for member, pod in seats)
        )
        if is_agreed and eviction.victims:
            await self._tainter.wait_until_closed({node for each in eviction.promises for node in each.nodes})
        return is_agreed and is_wanted()

    async def _nominate(self, member: Waiter, pod: Pod, term: int, *, rehearse: bool) -> bool:
        try:
            if rehearse:
                await self._write(partial(writes.bind, self._api, pod, is_rehearsal=True), term)
            await self._write(partial(writes.nominate, self._api, pod), term)
        except ApiError as error:
            if error.status != NO_ANSWER and pod.uid in self._state.waiting:
                self._state.back_off(member, writes.refusal("a binding", error), time.monotonic())
            return False
        return True

    async def _evict(self, victim: Victim, term: int, staying: set[str]) -> bool:
        if is_evicted := await self._is_evicted(victim.pod, term):
            staying.remove(victim.pod.uid)
            self._metrics.record_eviction(victim.pod.profile, victim.cause)
            self._reporter.note_evicted(victim)
        return is_evicted

    async def _is_evicted(self, pod: Pod, term: int, *, is_rehearsal: bool = False) -> bool:
        try:
            await self._write(partial(writes.evict, self._api, pod, is_rehearsal=is_rehearsal), term)
        except ApiError as error:
            if error.status in _GONE and "poddisruptionbudget" not in str(error):
                return True
            if error.status != NO_ANSWER:
                log.warning("eviction refused", namespace=pod.namespace, pod=pod.name, error=str(error))
                self._state.spare(pod.uid, time.monotonic() + SHIELD_SECONDS)
            return False
        return True

    async def _write(self, send: Callable[[int], Awaitable[None]], term: int) -> None:
        retries = Retries()
        while True:
            try:
                async with self._slots:
                    if self._leadership.term != term:
                        break
                    return await send(self._leadership.seconds_left)
            except ApiError as error:
                # A budget answers 429, as a busy server does.
                if "disruption budget" in str(error) or not retries.is_worthwhile(error):
                    raise
                await retries.pause(error)
        raise ApiError(NO_ANSWER, "this replica no longer leads")

    def _record(self, first: Victim, count: int) -> None:
        about = {"namespace": first.pod.namespace, "first": first.pod.name, "pods": count, "why": first.message}
        if first.cause is Cause.RELEASE:
            log.warning("gang released", **about)
            self._metrics.record_release(first.pod.profile)
        else:
            log.info("preempting", **about)


async def _all(checks: Iterable[Awaitable[bool]]) -> bool:
    return all(await asyncio.gather(*checks))
