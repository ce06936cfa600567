"""Evicts released gangs through the Eviction API, apart from binds."""

import asyncio

import structlog

from scheduler.engine.plan import Release
from scheduler.engine.release import call_off
from scheduler.kube import writes
from scheduler.kube.api import Api, ApiError
from scheduler.kube.budgets import budget_against
from scheduler.kube.retry import Retries
from scheduler.model.pods import Pod
from scheduler.operator.cache import Cache
from scheduler.operator.leadership import Leadership
from scheduler.operator.reporter import Reporter
from scheduler.telemetry.metrics import Metrics

log = structlog.get_logger()
CONCURRENCY = 8


class Evictor:
    def __init__(self, api: Api, cache: Cache, leadership: Leadership, reporter: Reporter, metrics: Metrics) -> None:
        self._api, self._cache, self._leadership = api, cache, leadership
        self._reporter, self._metrics = reporter, metrics
        self._queue: asyncio.Queue[tuple[Release, int]] = asyncio.Queue()
        self._slots = asyncio.Semaphore(CONCURRENCY)

    def submit(self, release: Release, term: int) -> None:
        self._queue.put_nowait((release, term))

    async def run(self) -> None:
        while True:
            await self._release(*await self._queue.get())
            self._cache.wake()

    async def _release(self, release: Release, term: int) -> None:
        """All of the gang or none: evicting what a budget allows would lose work and free too little."""
        about = {"namespace": release.gang.namespace, "gang": release.gang.name}
        try:
            obstacle = await budget_against(self._api, release.gang.namespace, release.pods)
        except ApiError as error:
            obstacle = f"unknown ({error})"
        if obstacle:
            log.warning("a disruption budget keeps a short gang", budget=obstacle, **about)
            call_off(self._cache.state, release)
            return
        log.warning("gang released", why=release.message, **about)
        self._metrics.record_release(release.pods[0].profile)
        await asyncio.gather(*(self._evict(pod, release.message, term) for pod in release.pods))

    async def _evict(self, pod: Pod, message: str, term: int) -> None:
        retries = Retries()
        async with self._slots:
            while self._leadership.term == term:
                try:
                    await writes.evict(self._api, pod, self._leadership.seconds_left)
                except ApiError as error:
                    if "disruption budget" not in str(error) and retries.is_worthwhile(error):
                        await retries.pause(error)
                        continue
                    if error.status not in (404, 409):
                        log.warning("eviction refused", namespace=pod.namespace, pod=pod.name, error=str(error))
                    break
                self._metrics.record_eviction(pod.profile, "gang_release")
                self._reporter.note_released(pod, message)
                return
        self._cache.state.evicting.discard(pod.uid)
