"""Keeps a taint on the nodes that the engine closes to other schedulers, and on no others."""

import asyncio
import time
from contextlib import suppress

import structlog

from scheduler.engine.holding.closures import Closures
from scheduler.engine.plan import Plan
from scheduler.kube.api import Api, ApiError
from scheduler.kube.node_taints import CONCURRENCY, set_taint
from scheduler.kube.retry import Retries
from scheduler.operator.cache import Cache
from scheduler.operator.leadership import Leadership

log = structlog.get_logger()
_REVIEW_EVERY = 0.1  # while any room is held
_PAUSE_PER_REVIEW = 10  # times its length, so that reviews take a tenth of the time at most
_SEEN_WITHIN = 0.5  # seconds for another scheduler's watch to show a taint
_MOST_DELAY = 5  # seconds to wait for writes that make no progress


class Tainter:
    def __init__(self, api: Api, cache: Cache, leadership: Leadership) -> None:
        self._api, self._state, self._leadership = api, cache.state, leadership
        self._owner, self._foreign = cache.contention.owner, cache.contention.pending
        self._tainted = cache.contention.tainted
        self._closures = Closures(cache.state, self._foreign.shapes)
        self._term = 0  # the last one whose holds the engine has restored
        self._woken, self._reviewed = asyncio.Event(), asyncio.Event()
        self._slots = asyncio.Semaphore(CONCURRENCY)
        self._writing: set[str] = set()
        self._failing: set[str] = set()
        self._overdue: set[str] = set()
        cache.contention.on_news, cache.contention.on_node_gone = self._note_news, self._closures.forget

    def note_cycle(self, plan: Plan, term: int) -> None:
        if term != self._term and self._state.inherited is None:
            self._term, wall = term, time.time()
            self._closures.take_over({name: wall - since for name, since in self._tainted.items()}, time.monotonic())
            self._woken.set()
        for start in plan.starts:
            if start.choices:
                self._closures.await_volumes(start.pods)
                self._woken.set()
        if plan.preemptions:
            self._woken.set()

    def _note_news(self) -> None:
        """Another scheduler's pod has come, or a node shows this release's taint."""
        if self._closures.is_active or self._tainted:
            self._woken.set()

    async def wait_until_closed(self, nodes: set[str]) -> None:
        """Return once other schedulers have seen the taints that these nodes need, or writing them has failed."""
        if nodes and self._foreign.pods:
            with suppress(TimeoutError):
                async with asyncio.timeout(_MOST_DELAY) as patience:
                    self._woken.set()
                    await self._reviewed.wait()
                    needed = self._closures.closed & nodes
                    while left := (needed & self._writing) - self._failing:
                        if left != needed:  # a wide gang's nodes take as long as they take
                            patience.reschedule(asyncio.get_running_loop().time() + _MOST_DELAY)
                        needed = left
                        await asyncio.sleep(0.02)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                is_active = self._is_leading and self._closures.is_active
                with suppress(TimeoutError):
                    async with asyncio.timeout(_REVIEW_EVERY if is_active else None):
                        await self._woken.wait()
                self._woken.clear()
                began = time.thread_time()
                for name in self._review(time.monotonic()) if self._is_leading else ():
                    self._writing.add(name)
                    tasks.create_task(self._keep_up(name))
                self._reviewed.set()
                self._reviewed.clear()
                await asyncio.sleep(_PAUSE_PER_REVIEW * (time.thread_time() - began))

    async def leave(self) -> None:
        """At shutdown, after resigning: remove the taints, unless another replica leads and so sees to them."""
        names = self._writing.union(self._tainted)
        if names and not await self._leadership.has_successor():
            await asyncio.gather(*map(self._remove, names))

    @property
    def _is_leading(self) -> bool:
        return bool(self._term) and self._term == self._leadership.term and not self._leadership.has_resigned

    def _review(self, now: float) -> set[str]:
        """Returns the nodes that need a write."""
        closures = self._closures
        try:
            closures.review(now)
        except Exception:  # no pod of another scheduler may stop this one
            log.exception("cannot tell which nodes to taint")
        before, self._overdue = self._overdue, closures.contested - closures.closed
        if overdue := self._overdue - before:
            log.warning("nodes were tainted for too long, so held room is open", node=min(overdue), nodes=len(overdue))
        return closures.closed.symmetric_difference(self._tainted) - self._writing

    async def _keep_up(self, name: str) -> None:
        """Write until the node is as it should be."""
        retries = Retries()
        while True:
            async with self._slots:
                is_wanted = name in self._closures.closed
                if not self._is_leading or is_wanted == (name in self._tainted):
                    break
                error = await self._write(name, self._leadership.seconds_left, is_wanted=is_wanted)
            await (retries.pause(error) if error else asyncio.sleep(_SEEN_WITHIN if is_wanted else _REVIEW_EVERY))
        self._writing.remove(name)
        self._failing.discard(name)

    async def _remove(self, name: str) -> None:
        async with self._slots:
            await self._write(name, _MOST_DELAY, is_wanted=False)

    async def _write(self, name: str, seconds: int, *, is_wanted: bool) -> ApiError | None:
        try:
            await set_taint(self._api, name, self._owner, is_wanted=is_wanted, seconds=seconds)
        except ApiError as error:
            if name not in self._failing:
                log.warning(
                    "cannot taint a node" if is_wanted else "cannot untaint a node", node=name, error=str(error)
                )
            self._failing.add(name)
            return error
        self._failing.discard(name)
        if is_wanted:  # the stream will say so too, but later
            self._tainted.setdefault(name, time.time())
        else:
            self._tainted.pop(name, None)
        return None
