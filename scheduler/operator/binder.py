"""The first lane of writes: Bindings, in the order decided, a bounded number at a time."""

import asyncio
import time
from collections.abc import Callable
from enum import Enum, auto

import structlog

from scheduler.engine.plan import Start
from scheduler.kube import writes
from scheduler.kube.api import Api, ApiError
from scheduler.kube.retry import Retries
from scheduler.model.pods import Pod
from scheduler.model.waits import Wait
from scheduler.operator.cache import Cache
from scheduler.operator.leadership import Leadership
from scheduler.operator.provisioner import Abandoned, Provisioner
from scheduler.operator.settler import Settler

log = structlog.get_logger()
CONCURRENCY = 64
# Deciding pauses while this many binds wait, so that urgent work never queues behind a long backlog.
HIGH_WATER = 160


class Outcome(Enum):
    BOUND = auto()
    REFUSED = auto()
    GONE = auto()  # deleted, bound by someone else, or given up to be placed again


class Binder:
    def __init__(
        self, api: Api, cache: Cache, leadership: Leadership, on_outcome: Callable[[Start, Pod, Outcome], None]
    ) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self._api, self._cache, self._state = api, cache, cache.state
        self._leadership, self._on_outcome = leadership, on_outcome
        self._settler, self._provisioner = Settler(api, cache), Provisioner(api, cache)
        self._queue: asyncio.Queue[tuple[Start, Pod, int]] = asyncio.Queue()
        self._unanswered: set[str] = set()
        self._needing_volumes: asyncio.Queue[tuple[Start, int]] = asyncio.Queue()
        self._is_closing = False

    @property
    def backlog(self) -> int:
        return len(self._unanswered)

    @property
    def is_full(self) -> bool:
        return self.backlog >= HIGH_WATER

    def submit(self, start: Start, term: int) -> None:
        if start.choices:
            self._needing_volumes.put_nowait((start, term))
        else:
            self._enqueue(start, term)

    async def drain(self) -> None:
        """Finish the binds that are under way, and begin no more."""
        self._is_closing = True
        await self.idle.wait()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._settler.run(self._unanswered.__contains__))
            for _ in range(CONCURRENCY):
                tasks.create_task(self._work())
            while True:
                tasks.create_task(self._await_volumes(*await self._needing_volumes.get()))

    def _enqueue(self, start: Start, term: int) -> None:
        for pod in start.pods:
            self._unanswered.add(pod.uid)
            self._queue.put_nowait((start, pod, term))
        self.idle.clear()

    async def _await_volumes(self, start: Start, term: int) -> None:
        try:
            await self._provisioner.provide(start, lambda: self._leadership.term == term)
        except Abandoned as abandoned:
            for pod in start.pods:
                self._give_up(pod, abandoned.wait)
                self._on_outcome(start, pod, Outcome.REFUSED if abandoned.wait else Outcome.GONE)
        else:
            if not self._is_closing:
                self._enqueue(start, term)

    async def _work(self) -> None:
        while True:
            start, pod, term = await self._queue.get()
            outcome = await self._bind(pod, term)
            self._unanswered.discard(pod.uid)
            if not self._unanswered:
                self.idle.set()
            self._on_outcome(start, pod, outcome)

    async def _bind(self, pod: Pod, term: int) -> Outcome:
        """Keep the pod's room until it is known what became of the Binding."""
        if waiter := self._state.assumed.get(pod.uid):
            waiter.wait = None
        retries = Retries()
        while self._leadership.term == term:
            try:
                await writes.bind(self._api, pod, self._leadership.seconds_left)
                return Outcome.BOUND
            except ApiError as error:
                # A lost reply may hide a success, and a conflict may be our own earlier try.
                if error.status != 429 and (node := await self._settler.settle(pod)) != "":
                    return Outcome.BOUND if node == pod.node else Outcome.GONE
                if not retries.is_worthwhile(error):
                    log.error("bind refused", namespace=pod.namespace, pod=pod.name, node=pod.node, error=str(error))
                    self._give_up(pod, writes.refusal("a binding", error))
                    return Outcome.REFUSED
                log.warning("bind will be retried", namespace=pod.namespace, pod=pod.name, error=str(error))
                await retries.pause(error)
        self._give_up(pod, None)
        return Outcome.GONE

    def _give_up(self, pod: Pod, refusal: Wait | None) -> None:
        self._state.refuse(pod.uid, refusal, time.monotonic())
        if pod.uid not in self._cache.sightings and pod.uid in self._state.waiting:  # deleted meanwhile
            self._state.remove_pod(pod.uid)
