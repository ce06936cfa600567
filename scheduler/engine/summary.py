"""How each queue stands, for Queue status and for gauges."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from scheduler.engine.cluster.queues import Queue, queue_of
from scheduler.engine.cluster.quota import dominant_share
from scheduler.engine.state import State
from scheduler.engine.work.applications import Waiter
from scheduler.model.gangs import GangKey
from scheduler.model.pods import Phase
from scheduler.model.resources import Amounts, Totals, add
from scheduler.model.waits import Reason

# Stands for the queue of pods that no queue takes, so that their own text never becomes a metric label.
NO_QUEUE = ""


@dataclass(slots=True)
class QueueSummary:
    queue: Queue
    # These three include the queues below.
    allocated: Totals
    share: float
    pending: Totals = field(default_factory=dict)
    # These count the queue's own pods.
    waiting_pods: Counter[Reason] = field(default_factory=Counter)
    waiting_gangs: Counter[Reason] = field(default_factory=Counter)
    earliest_arrival: float | None = None


class Census:
    """Waiting pods by queue. They can be counted a few at a time, since there may be 150,000."""

    def __init__(self) -> None:
        self._requests: Counter[tuple[str, Amounts]] = Counter()
        self._reasons: Counter[tuple[str, Reason]] = Counter()
        self._gangs: set[tuple[str, Reason, GangKey]] = set()
        self._earliest: dict[str, float] = {}

    def count(self, waiters: Iterable[Waiter]) -> None:
        for waiter in waiters:
            pod, name = waiter.pod, queue_of(waiter.account)
            if pod.phase is Phase.GATED:
                continue
            self._requests[name, pod.requests] += 1
            if pod.arrived < self._earliest.get(name, math.inf):
                self._earliest[name] = pod.arrived
            if waiter.wait:
                self._reasons[name, waiter.wait.reason] += 1
                if pod.membership:
                    self._gangs.add((name, waiter.wait.reason, pod.membership.gang))

    def summaries(self, state: State) -> dict[str, QueueSummary]:
        tree, summaries = state.queues, {}
        for name, queue in (*tree.queues.items(), (NO_QUEUE, Queue(NO_QUEUE))):
            allocated = tree.running(name)
            share = dominant_share(allocated, state.nodes.capacity)
            summaries[name] = QueueSummary(queue, allocated, share, earliest_arrival=self._earliest.get(name))
        for (name, reason), count in self._reasons.items():
            if name in summaries:  # a queue may have been deleted since
                summaries[name].waiting_pods[reason] = count
        for name, reason, _ in self._gangs:
            if name in summaries:
                summaries[name].waiting_gangs[reason] += 1
        for (name, requests), count in self._requests.items():
            for queue in tree.path(name):
                add(summaries[queue.name].pending, requests, count)
        return summaries


def summarize(state: State) -> dict[str, QueueSummary]:
    census = Census()
    census.count(state.waiting.values())
    return census.summaries(state)
