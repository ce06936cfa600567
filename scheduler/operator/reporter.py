"""The second lane of writes: pod conditions, Events and status. It gives way to binds."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import structlog

from scheduler.engine.plan import Victim
from scheduler.engine.work.applications import Waiter
from scheduler.kube import events, writes
from scheduler.kube.api import Api, ApiError
from scheduler.kube.retry import Retries
from scheduler.kube.timestamps import timestamp_now
from scheduler.model.jobs import Job
from scheduler.model.pods import Pod
from scheduler.model.waits import Wait
from scheduler.operator.cache import Cache
from scheduler.operator.leadership import Leadership

log = structlog.get_logger()
Write = Callable[[], Awaitable[object]]

CONCURRENCY = 16
# Most gangs assemble within this time, and then their pods need no condition at all.
CONDITION_DELAY = 0.5
# With this many Events unwritten, they stop giving way, so that their memory is bounded.
MOST_DEFERRED_EVENTS = 200_000


class Reporter:
    """Conditions and status are compared with the object at the moment of writing, so changes coalesce."""

    def __init__(self, api: Api, cache: Cache, binds_idle: asyncio.Event, leadership: Leadership) -> None:
        self._api, self._cache, self._state = api, cache, cache.state
        self._binds_idle, self._leadership = binds_idle, leadership
        self._noted: set[str] = set()  # pods with a condition on its way
        self._updates: deque[Write] = deque()
        self._bound: deque[tuple[Pod, str]] = deque()
        self._has_work = asyncio.Event()
        self._in_flight = 0

    @property
    def backlog(self) -> int:
        return len(self._updates) + len(self._bound) + self._in_flight

    def note_pod(self, uid: str) -> None:
        """The pod's reason, or what the pod shows, may have changed."""
        if self._leadership.term and uid not in self._noted and self._untold(uid):
            self._noted.add(uid)
            asyncio.get_running_loop().call_later(CONDITION_DELAY, self.enqueue, partial(self._write_condition, uid))

    def note_bound(self, pod: Pod) -> None:
        self._bound.append((pod, timestamp_now()))
        self._has_work.set()

    def note_evicted(self, victims: list[Victim]) -> None:
        """Tell each pod, and each Job once, since its pods are about to go."""
        by_job: dict[Job, list[Victim]] = {}
        for victim in victims:
            self.enqueue(partial(events.post, self._api, victim.pod, events.evicted(victim)))
            if job := self._state.jobs.get(victim.pod.job, victim.pod.namespace):
                by_job.setdefault(job, []).append(victim)
        for job, members in by_job.items():
            self.enqueue(partial(events.post, self._api, members[0].pod, events.evicted_from(job, members)))

    async def run(self) -> None:
        # One worker never gives way, so that an endless stream of binds cannot hide why a pod waits.
        await asyncio.gather(*(self._work(gives_way=n > 0) for n in range(CONCURRENCY)))

    def enqueue(self, write: Write) -> None:
        self._updates.append(write)
        self._has_work.set()

    async def _work(self, *, gives_way: bool) -> None:
        while True:
            await self._has_work.wait()
            if gives_way and not self._binds_idle.is_set() and len(self._bound) < MOST_DEFERRED_EVENTS:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._binds_idle.wait(), timeout=1)
            elif self._updates:
                await self.attempt(self._updates.popleft())
            elif self._bound:
                pod, when = self._bound.popleft()
                await self.attempt(partial(events.post, self._api, pod, events.scheduled(pod, when)))
            else:
                self._has_work.clear()

    async def attempt(self, write: Write) -> None:
        self._in_flight += 1
        retries = Retries()
        while True:
            await self._turn()
            try:
                await write()
                break
            except ApiError as error:
                if not retries.is_worthwhile(error):
                    # After a 404 or a 409 the object has changed, and its event will prompt another look.
                    if error.status not in (404, 409):
                        log.warning("write refused", error=str(error))
                    break
                await retries.pause(error)
        self._in_flight -= 1

    async def _turn(self) -> None:
        """Events keep until we lead again. After a clean handover they are all that is left, and harm nothing."""
        while not (self._leadership.term or self._leadership.has_resigned):
            await asyncio.sleep(1)

    def _waiter(self, uid: str) -> Waiter | None:
        return self._state.waiting.get(uid) or self._state.assumed.get(uid)  # placed, but waiting for its volumes

    def _untold(self, uid: str) -> Wait | None:
        waiter, sighting = self._waiter(uid), self._cache.sightings.get(uid)
        # Until the term's first cycle, nominations are to be read and not written.
        if not (waiter and waiter.wait and sighting) or self._state.inherited is not None:
            return None
        shown = sighting.condition if waiter.pod.nominated == waiter.nomination else None
        return None if shown and waiter.wait.is_told_by(shown.reason, shown.message) else waiter.wait

    async def _write_condition(self, uid: str) -> None:
        self._noted.discard(uid)
        if self._leadership.term and (wait := self._untold(uid)) and (waiter := self._waiter(uid)):
            pod, sighting = waiter.pod, self._cache.sightings[uid]
            node, shown = waiter.nomination, sighting.condition
            sighting.condition = await writes.set_waiting(self._api, pod, wait, node, sighting.version, shown)
            self.enqueue(partial(events.post, self._api, pod, events.waiting(pod, wait)))
