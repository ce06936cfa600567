"""Runs cycles when something happens, and hands each plan to the writers."""

import asyncio
import time

import msgspec
import structlog

from scheduler.engine.cycle import cycle, keep_warm
from scheduler.engine.handover import read_memo, write_memo
from scheduler.engine.plan import Plan, Start
from scheduler.engine.state import State
from scheduler.kube.api import Api
from scheduler.kube.decoding import UNREADABLE
from scheduler.model.memo import Memo
from scheduler.model.names import MEMO
from scheduler.model.pods import Pod
from scheduler.operator.binder import Binder, Outcome
from scheduler.operator.cache import Cache
from scheduler.operator.evictor import Evictor
from scheduler.operator.gang_starts import GangStarts
from scheduler.operator.group_status import GroupStatus
from scheduler.operator.leadership import Leadership
from scheduler.operator.queue_reports import QueueReports
from scheduler.operator.reporter import Reporter
from scheduler.operator.tainter import Tainter
from scheduler.telemetry.metrics import Metrics

log = structlog.get_logger()
_RESULTS = {Outcome.BOUND: "scheduled", Outcome.REFUSED: "error", Outcome.GONE: "error"}


class Loop:
    def __init__(self, api: Api, state: State, metrics: Metrics, leadership: Leadership) -> None:
        self._state, self._metrics, self._leadership = state, metrics, leadership
        self._woken = asyncio.Event()
        self._is_due = False
        self._term = 0  # of the last cycle
        self._starts = GangStarts(state)
        self._alarm: asyncio.TimerHandle | None = None
        self.cache = Cache(state, self.wake, api.credentials.namespace)
        self.tainter = Tainter(api, self.cache, leadership)
        self.binder = Binder(api, self.cache, leadership, self._on_outcome)
        self.reporter = Reporter(api, self.cache, self.binder.idle, leadership)
        self.evictor = Evictor(api, self.cache, leadership, self.reporter, metrics, self.tainter)
        self.queue_reports = QueueReports(api, self.cache, leadership, self.reporter.attempt)
        self._group_status = GroupStatus(api, self.cache, leadership, self.reporter.enqueue)
        self.cache.on_sighting, self.cache.on_group = self.reporter.note_pod, self._group_status.note

    def wake(self) -> None:
        self._is_due = True
        if not self.binder.is_full:
            self._woken.set()

    def memo(self) -> str | None:
        """None until this term has taken in the last leader's memo, which stays on the Lease until then."""
        if self._state.inherited is None and self._term and self._term == self._leadership.term:
            return msgspec.json.encode(write_memo(self._state, time.monotonic())).decode()
        return None

    async def run(self) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            if self.cache.is_current and not self.binder.is_full:
                self._is_due = False
                if self._state.changes.nodes or self._state.changes.queues:
                    self._leadership.review(self.cache)
                self._step(self._leadership.term)
                await asyncio.sleep(0)

    def _step(self, term: int) -> None:
        state, now = self._state, time.monotonic()
        if term and term != self._term:
            self._term, state.inherited = term, self._read_memo()
        state.clock_offset, is_new = time.time() - now, state.inherited is not None
        self._apply((cycle if term else keep_warm)(state, now, time.monotonic), term)
        if is_new and state.inherited is None:  # reasons worked out before that have not been published
            for uid in state.waiting:
                self.reporter.note_pod(uid)

    def _read_memo(self) -> Memo:
        lease = self._leadership.lease
        try:
            return read_memo(lease.found.get(MEMO, "{}") if lease else "{}", self._state.config)
        except UNREADABLE as error:
            log.warning("cannot read the last leader's memo, so timers begin again", error=str(error)[:200])
            return Memo()

    def _apply(self, plan: Plan, term: int) -> None:
        for start in plan.starts:
            self._starts.note_decision(start)
            self.binder.submit(start, term)
        for pod, error in plan.errors:
            log.error("cannot place a pod", namespace=pod.namespace, pod=pod.name, exc_info=error)
        for eviction in (*plan.releases, *plan.preemptions):
            self.evictor.submit(eviction, term)
        for gang, budget in plan.kept_gangs:
            log.warning(
                "a disruption budget keeps a short gang", namespace=gang.namespace, gang=gang.name, budget=budget
            )
        for uid in plan.waits:
            self.reporter.note_pod(uid)
        self.tainter.note_cycle(plan, term)
        self.queue_reports.note_cycle()
        self._group_status.note_cycle(term)
        self._metrics.record_plan(plan)
        if self._alarm:
            self._alarm.cancel()
        if plan.wake_at is not None:
            self._alarm = asyncio.get_running_loop().call_later(plan.wake_at - time.monotonic(), self.wake)

    def _on_outcome(self, start: Start, pod: Pod, outcome: Outcome) -> None:
        now = time.monotonic()
        self._metrics.record_bind(start, pod, _RESULTS[outcome], now)
        if outcome is Outcome.REFUSED:
            self._metrics.record_refusal(pod.profile)
        if outcome is Outcome.BOUND:
            self.cache.note_bound(pod.uid)
            self.reporter.note_bound(pod)
            log.debug("pod bound", namespace=pod.namespace, pod=pod.name, node=pod.node, queue=pod.queue)
        if first := self._starts.note_answer(pod, is_bound=outcome is Outcome.BOUND):
            self._metrics.record_gang(first, now)
            log.info(
                "gang started",
                namespace=pod.namespace,
                gang=first.membership and first.membership.gang.name,
                queue=pod.queue,
            )
        if self._is_due or outcome is not Outcome.BOUND:
            self.wake()
