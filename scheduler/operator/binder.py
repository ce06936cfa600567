"""The first lane of writes: Bindings, a bounded number at a time, and within a namespace in the order decided.

A namespace gets another worker only while it has fewer than are free. Alone it gets half of them, and however long
its binds hang (behind its own admission webhook, say), some are left for the others.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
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
WORKERS = 128
# Deciding pauses while this many binds wait, so that urgent work never queues behind a long backlog.
HIGH_WATER = 160
# Once a bind has taken this long, nothing waits for its namespace's backlog, until one of them is quick again.
SLOW_SECONDS = 1.0


class Outcome(Enum):
    BOUND = auto()
    REFUSED = auto()
    GONE = auto()  # deleted, bound by someone else, or given up to be placed again


@dataclass(eq=False)
class _Line:
    """One namespace's unanswered binds."""

    namespace: str
    waiting: deque[tuple[Start, Pod, int]] = field(default_factory=deque)
    unanswered: int = 0
    workers: int = 0


class Binder:
    def __init__(
        self, api: Api, cache: Cache, leadership: Leadership, on_outcome: Callable[[Start, Pod, Outcome], None]
    ) -> None:
        self.idle = asyncio.Event()  # but for slow namespaces
        self.idle.set()
        self._api, self._cache, self._state = api, cache, cache.state
        self._leadership, self._on_outcome = leadership, on_outcome
        self._settler, self._provisioner = Settler(api, cache), Provisioner(api, cache)
        self._lines: dict[str, _Line] = {}
        self._slow: set[_Line] = set()
        self._free_workers = WORKERS
        self._may_hire = asyncio.Event()
        self._unanswered: set[str] = set()
        self._needing_volumes: asyncio.Queue[tuple[Start, int]] = asyncio.Queue()
        self._is_closing = False

    @property
    def backlog(self) -> int:
        return len(self._unanswered)

    @property
    def is_full(self) -> bool:
        return self._quick_backlog >= HIGH_WATER

    @property
    def _quick_backlog(self) -> int:
        return self.backlog - sum(line.unanswered for line in self._slow)

    def submit(self, start: Start, term: int) -> None:
        if start.choices:
            self._needing_volumes.put_nowait((start, term))
        else:
            self._enqueue(start, term)

    async def drain(self) -> None:
        """Finish the binds that are under way, and begin no more."""
        self._is_closing = True
        for line in self._slow:  # there is no time for its backlog, and a gang begun late would be cut off
            not_begun = sum(len(start.pods) for start, pod, _ in line.waiting if pod is start.pods[0])
            for _ in range(not_begun):
                self._unanswered.discard(line.waiting.pop()[1].uid)
                line.unanswered -= 1
        while self._unanswered:
            await asyncio.sleep(0.02)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._settler.run(self._unanswered.__contains__))
            tasks.create_task(self._hire(tasks))
            while True:
                tasks.create_task(self._await_volumes(*await self._needing_volumes.get()))

    def _enqueue(self, start: Start, term: int) -> None:
        namespace = start.pods[0].namespace
        line = self._lines.get(namespace) or self._lines.setdefault(namespace, _Line(namespace))
        for pod in start.pods:
            self._unanswered.add(pod.uid)
            line.waiting.append((start, pod, term))
        line.unanswered += len(start.pods)
        self._may_hire.set()
        self._update_idle()

    def _update_idle(self) -> None:
        if self._quick_backlog:
            self.idle.clear()
        else:
            self.idle.set()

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

    async def _hire(self, tasks: asyncio.TaskGroup) -> None:
        while True:
            await self._may_hire.wait()
            self._may_hire.clear()
            for line in list(self._lines.values()):
                while line.workers < min(line.unanswered, self._free_workers):
                    line.workers += 1
                    self._free_workers -= 1
                    tasks.create_task(self._work(line))
                if not line.workers and not line.waiting:
                    del self._lines[line.namespace]
                    self._slow.discard(line)

    async def _work(self, line: _Line) -> None:
        loop = asyncio.get_running_loop()
        while line.waiting and line.workers - 1 <= self._free_workers:  # as long as it would be hired again
            start, pod, term = line.waiting.popleft()
            began, alarm = loop.time(), loop.call_later(SLOW_SECONDS, self._note_slow, line)
            outcome = await self._bind(pod, term)
            alarm.cancel()
            if loop.time() - began < SLOW_SECONDS:
                self._slow.discard(line)
            self._unanswered.discard(pod.uid)
            line.unanswered -= 1
            self._update_idle()
            self._on_outcome(start, pod, outcome)
        line.workers -= 1
        self._free_workers += 1
        self._may_hire.set()

    def _note_slow(self, line: _Line) -> None:
        if line not in self._slow:
            log.warning("binds are slow", namespace=line.namespace)
            self._slow.add(line)
            self._update_idle()
            self._cache.wake()

    async def _bind(self, pod: Pod, term: int) -> Outcome:
        """Keep the pod's room until it is known what became of the Binding."""
        if waiter := self._state.assumed.get(pod.uid):
            waiter.wait = None
        retries = Retries()
        while self._leadership.term == term and pod.node in self._state.nodes.row_of:  # its turn may come late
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
