"""Keeps each Queue's status current, within a hundredth of a core."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from functools import partial

from scheduler.engine.summary import Census, QueueSummary
from scheduler.kube import queue_status
from scheduler.kube.api import Api
from scheduler.kube.objects import Json
from scheduler.model.names import DEFAULT_QUEUE
from scheduler.operator.cache import Cache
from scheduler.operator.leadership import Leadership
from scheduler.operator.reporter import Write

_LEAST_PAUSE = 1.0
_CPU_SHARE = 0.01
# Counting all waiting pods at once would hold up a new pod for longer than binding it takes.
_PODS_AT_ONCE, _PAUSE_BETWEEN = 250, 0.005


class QueueReports:
    def __init__(
        self, api: Api, cache: Cache, leadership: Leadership, attempt: Callable[[Write], Awaitable[None]]
    ) -> None:
        self._api, self._cache, self._state = api, cache, cache.state
        self._leadership, self._attempt = leadership, attempt
        self._changed = asyncio.Event()
        self._default: QueueSummary | None = None

    def default_usage(self) -> str | None:
        """The built-in queue's figures, for the Lease. None until this replica has counted them."""
        return json.dumps(queue_status.encode_usage(self._default)) if self._default else None

    def note_cycle(self) -> None:
        self._changed.set()

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            if not self._leadership.term:
                continue  # the next cycle calls again
            summaries, seconds = await self._summarize()
            if not self._state.changes.queues:
                await self._publish(summaries)
            await asyncio.sleep(max(_LEAST_PAUSE, seconds / _CPU_SHARE))

    async def _summarize(self) -> tuple[dict[str, QueueSummary], float]:
        """Also returns the time spent. Whatever changes meanwhile leads to a cycle, and so to another report."""
        waiting, census, spent = self._state.waiting, Census(), 0.0
        uids = list(waiting)
        for first in range(0, len(uids), _PODS_AT_ONCE):
            await asyncio.sleep(_PAUSE_BETWEEN)
            began = time.monotonic()
            census.count(filter(None, map(waiting.get, uids[first : first + _PODS_AT_ONCE])))
            spent += time.monotonic() - began
        began = time.monotonic()
        return census.summaries(self._state), spent + time.monotonic() - began

    async def _publish(self, summaries: dict[str, QueueSummary]) -> None:
        self._default = summaries[DEFAULT_QUEUE]
        for name, summary in summaries.items():
            body = self._cache.queue_objects.get(name)
            if body and (status := queue_status.encode_status(summary, body)) != body.get("status"):
                await self._attempt(partial(self._write_status, name, status, self._leadership.term))

    async def _write_status(self, name: str, status: Json, term: int) -> None:
        if term and term == self._leadership.term:
            await queue_status.write_status(self._api, name, status)
