"""Evicts through the Eviction API, apart from binds.

Nothing is evicted until the API server has agreed, in dry runs, to the whole set and to the preemptor's binding, and
the preemptor's nodes are on record. So a refusal or a crash costs no work. A lone victim needs no dry run.

A Job is made to ignore the end of its pods just before they are evicted, and to count them again if they stay.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

import structlog

from scheduler.engine.plan import Cause, Eviction, Victim
from scheduler.engine.work.applications import Waiter
from scheduler.kube import job_tracking, writes
from scheduler.kube.api import NO_ANSWER, Api, ApiError
from scheduler.kube.retry import Retries
from scheduler.model.pods import Pod
from scheduler.operator.cache import Cache
from scheduler.operator.job_watch_lag import wait_until_jobs_have_seen
from scheduler.operator.leadership import Leadership
from scheduler.operator.reporter import Reporter
from scheduler.operator.tainter import Tainter
from scheduler.telemetry.metrics import Metrics

log = structlog.get_logger()
CONCURRENCY = 32
SHIELD_SECONDS = 30  # for which a pod is passed over once its eviction has been refused
_LOOK_EVERY = 0.25
_GONE = (404, 409)  # or replaced by its namesake


class Evictor:
    def __init__(
        self, api: Api, cache: Cache, leadership: Leadership, reporter: Reporter, metrics: Metrics, tainter: Tainter
    ) -> None:
        self._api, self._cache, self._state, self._leadership = api, cache, cache.state, leadership
        self._reporter, self._metrics, self._tainter = reporter, metrics, tainter
        self._queue: asyncio.Queue[tuple[Eviction, int]] = asyncio.Queue()
        self._slots = asyncio.Semaphore(CONCURRENCY)
        self._under_way: set[str] = set()  # the UIDs of victims

    @property
    def backlog(self) -> int:
        return len(self._under_way)

    def submit(self, eviction: Eviction, term: int) -> None:
        self._under_way.update(victim.pod.uid for victim in eviction.victims)
        self._queue.put_nowait((eviction, term))

    async def run(self) -> None:
        await asyncio.gather(self._keep_jobs_counting(), *(self._work() for _ in range(CONCURRENCY)))

    async def drain(self) -> None:
        """Finish the evictions that are under way, and leave no pod uncounted."""
        while self._leadership.term and (self._under_way or self._cache.uncounted):
            await asyncio.sleep(0.02)

    async def _work(self) -> None:
        while True:
            eviction, term = await self._queue.get()
            staying = {victim.pod.uid for victim in eviction.victims}
            if await self._prepare(eviction, term) and eviction.victims:
                await self._evict_all(eviction.victims, term, staying)
            for uid in staying:
                self._state.spare(uid)
            self._under_way.difference_update(victim.pod.uid for victim in eviction.victims)
            self._cache.wake()

    async def _evict_all(self, victims: list[Victim], term: int, staying: set[str]) -> None:
        # All before any goes, since the others of a gang may crash as soon as one member is missing.
        of_jobs = [victim.pod for victim in victims if victim.pod.job]
        await asyncio.gather(*(self._hide_from_job(job_tracking.stop_counting, pod, term) for pod in of_jobs))
        if await self._evict(victims[0], term, staying):
            self._record(victims[0], len(victims))
            await asyncio.gather(*(self._evict(victim, term, staying) for victim in victims[1:]))
            self._reporter.note_evicted([victim for victim in victims if victim.pod.uid not in staying])
        self._cache.uncounted |= {pod.uid: pod for pod in of_jobs if pod.uid in staying}  # the stream may lag

    async def _hide_from_job(self, write: Callable[[Api, Pod, int], Awaitable[None]], pod: Pod, term: int) -> None:
        """A refusal does not stop the eviction, or whoever can cause one could never be preempted."""
        try:
            await self._write(partial(write, self._api, pod), term)
        except ApiError as error:
            if error.status not in (NO_ANSWER, 404):
                log.warning("the Job will count this eviction", namespace=pod.namespace, pod=pod.name, error=str(error))

    async def _keep_jobs_counting(self) -> None:
        """Have Jobs count the pods that were not evicted after all, by this leader or by an earlier one."""
        uncounted = self._cache.uncounted
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            if term := self._leadership.term:
                await asyncio.gather(*(self._resume_counting(uid, term) for uid in uncounted.keys() - self._under_way))

    async def _resume_counting(self, uid: str, term: int) -> None:
        async def resume(seconds: int) -> None:
            if pod and uid not in self._under_way:
                await job_tracking.resume_counting(self._api, pod, seconds)
                self._cache.forget_uncounted(pod)

        pod = self._cache.uncounted.get(uid)
        try:
            await self._write(resume, term)
        except ApiError as error:
            if pod and error.status not in (NO_ANSWER, *_GONE):
                log.error("a Job does not count its pod", namespace=pod.namespace, pod=pod.name, error=str(error))
                self._cache.forget_uncounted(pod)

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
            await wait_until_jobs_have_seen(self._api, self._state, [victim.pod for victim in eviction.victims])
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
            if (job := self._state.jobs.get(victim.pod.job, victim.pod.namespace)) and job.fails_on_exit:
                await self._hide_from_job(job_tracking.disown, victim.pod, term)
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
