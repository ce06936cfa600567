"""Evicts released gangs through the Eviction API, apart from binds."""

import asyncio
from collections.abc import Callable

import structlog

from scheduler.engine.plan import Release
from scheduler.kube import writes
from scheduler.kube.api import Api, ApiError
from scheduler.kube.retry import Retries
from scheduler.model.pods import Pod
from scheduler.operator.leadership import Leadership

log = structlog.get_logger()
CONCURRENCY = 8


class Evictor:
    def __init__(self, api: Api, leadership: Leadership, on_answer: Callable[[Pod, str, bool], None]) -> None:
        self._api, self._leadership, self._on_answer = api, leadership, on_answer
        self._queue: asyncio.Queue[tuple[Pod, str, int]] = asyncio.Queue()

    def submit(self, release: Release, term: int) -> None:
        log.warning("gang released", namespace=release.gang.namespace, gang=release.gang.name, why=release.message)
        for pod in release.pods:
            self._queue.put_nowait((pod, release.message, term))

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(CONCURRENCY)))

    async def _work(self) -> None:
        while True:
            pod, message, term = await self._queue.get()
            self._on_answer(pod, message, await self._evict(pod, term))

    async def _evict(self, pod: Pod, term: int) -> bool:
        """A disruption budget has the last word. The gang then stays short, and is considered again later."""
        retries = Retries()
        while self._leadership.term == term:
            try:
                await writes.evict(self._api, pod)
                return True
            except ApiError as error:
                if "disruption budget" in str(error) or not retries.is_worthwhile(error):
                    if error.status not in (404, 409):
                        log.warning("eviction refused", namespace=pod.namespace, pod=pod.name, error=str(error))
                    break
                await retries.pause(error)
        return False
