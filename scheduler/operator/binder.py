"""The first lane of writes: Bindings, in the order decided, a bounded number at a time."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import msgspec
import structlog

from scheduler.engine.plan import Start
from scheduler.kube import writes
from scheduler.kube.api import NO_ANSWER, Api, ApiError
from scheduler.kube.objects import PodObject
from scheduler.kube.pods import decode_pod
from scheduler.kube.retry import Retries
from scheduler.model.pods import Pod
from scheduler.model.waits import Reason, Wait
from scheduler.operator.cache import Cache

log = structlog.get_logger()
CONCURRENCY = 32
# Deciding pauses while this many binds wait, so that urgent work never queues behind a long backlog.
HIGH_WATER = 256


class Outcome(Enum):
    BOUND = auto()
    REFUSED = auto()
    GONE = auto()  # deleted, or bound by someone else


@dataclass(slots=True)
class Batch:
    start: Start
    unbound: int


class Binder:
    def __init__(
        self,
        api: Api,
        cache: Cache,
        may_write: Callable[[], bool],
        on_outcome: Callable[[Batch, Pod, Outcome], None],
    ) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self._api, self._cache, self._state = api, cache, cache.state
        self._may_write, self._on_outcome = may_write, on_outcome
        self._queue: asyncio.Queue[tuple[Batch, Pod]] = asyncio.Queue()
        self._unanswered: set[str] = set()

    @property
    def backlog(self) -> int:
        return len(self._unanswered)

    @property
    def is_full(self) -> bool:
        return self.backlog >= HIGH_WATER

    def submit(self, start: Start) -> None:
        batch = Batch(start, len(start.pods))
        for pod in start.pods:
            self._unanswered.add(pod.uid)
            self._queue.put_nowait((batch, pod))
        self.idle.clear()

    async def run(self) -> None:
        await asyncio.gather(self._settle_after_relists(), *(self._work() for _ in range(CONCURRENCY)))

    async def _work(self) -> None:
        while True:
            batch, pod = await self._queue.get()
            outcome = await self._bind(pod)
            batch.unbound -= outcome is Outcome.BOUND
            self._unanswered.discard(pod.uid)
            if not self._unanswered:
                self.idle.set()
            self._on_outcome(batch, pod, outcome)

    async def _bind(self, pod: Pod) -> Outcome:
        """Keep the pod's room until it is known what became of the Binding."""
        retries = Retries()
        while True:
            try:
                if not self._may_write():
                    raise ApiError(NO_ANSWER, "this replica no longer holds the Lease")
                await writes.bind(self._api, pod)
                return Outcome.BOUND
            except ApiError as error:
                # A lost reply may hide a success, and a conflict may be our own earlier try.
                if error.status != 429 and (outcome := await self._read_outcome(pod)):
                    return outcome
                if not retries.is_worthwhile(error):
                    self._refuse(pod, error)
                    return Outcome.REFUSED
                log.warning("bind will be retried", namespace=pod.namespace, pod=pod.name, error=str(error))
                await retries.pause(error)

    async def _read_outcome(self, pod: Pod) -> Outcome | None:
        """Bring the state into line with the pod itself. None if it is still waiting to be bound."""
        source = await self._read(pod)
        actual = decode_pod(source, self._state.profiles) if source else None
        if actual and not actual.node:
            return None
        if pod.uid in self._state.assumed:  # otherwise the bound stream has newer news
            if actual is None:
                self._state.remove_pod(pod.uid)
            elif actual.node != pod.node:
                self._state.put_pod(actual)
        return Outcome.BOUND if source and source.spec.node_name == pod.node else Outcome.GONE

    async def _read(self, pod: Pod) -> PodObject | None:
        retries = Retries()
        while True:
            try:
                source = msgspec.json.decode(await self._api.get(writes.pod_path(pod)), type=PodObject)
                return source if source.metadata.uid == pod.uid else None
            except ApiError as error:
                if error.status == 404:
                    return None
                await retries.pause(error)

    def _refuse(self, pod: Pod, error: ApiError) -> None:
        log.error("bind refused", namespace=pod.namespace, pod=pod.name, node=pod.node, error=str(error))
        wait = Wait(
            Reason.SCHEDULER_ERROR,
            f"The API server refused a binding with status {error.status}",
            "remove what refuses it; Berth keeps trying",
            str(error)[:600].rstrip("."),
        )
        self._state.refuse(pod.uid, wait, time.monotonic())
        if pod.uid not in self._cache.sightings and pod.uid in self._state.waiting:  # deleted meanwhile
            self._state.remove_pod(pod.uid)

    async def _settle_after_relists(self) -> None:
        """A pod that was bound and deleted while the watch was down never shows on the bound stream."""
        settled = 0
        doubtful: set[str] = set()
        while True:
            await asyncio.sleep(1)
            if settled != self._cache.bound.lists:
                settled, doubtful = self._cache.bound.lists, set(self._state.assumed)
            for uid in doubtful - self._unanswered:
                doubtful.remove(uid)
                if uid in self._state.assumed:
                    await self._read_outcome(self._state.bound[uid])
                    self._cache.wake()
