"""How each queue stands, for Queue status and for gauges."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from scheduler.engine.cluster.queues import Queue, queue_of
from scheduler.engine.cluster.quota import dominant_share
from scheduler.engine.state import State
from scheduler.engine.work.applications import Waiter
from scheduler.model.gangs import GangKey
from scheduler.model.pods import Phase
from scheduler.model.rationing import take_fairly
from scheduler.model.resources import Amounts, Totals, add
from scheduler.model.waits import Reason

# Stands for the queue of pods that no queue takes, so that their own text never becomes a metric label.
NO_QUEUE = ""
# Pods can make up resource names without end, and a summary has to fit in a status or an annotation.
MOST_RESOURCES, MOST_UNKNOWN_RESOURCES = 100, 16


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
        self._requests: Counter[tuple[str, str, Amounts]] = Counter()  # by queue and namespace
        self._reasons: Counter[tuple[str, Reason]] = Counter()
        self._gangs: set[tuple[str, Reason, GangKey]] = set()
        self._earliest: dict[str, float] = {}

    def count(self, waiters: Iterable[Waiter]) -> None:
        for waiter in waiters:
            pod, name = waiter.pod, queue_of(waiter.account)
            if pod.phase is Phase.GATED:
                continue
            self._requests[name, pod.namespace, pod.requests] += 1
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
        pending: defaultdict[str, defaultdict[str, Totals]] = defaultdict(lambda: defaultdict(dict))
        for (name, namespace, requests), count in self._requests.items():
            for queue in tree.path(name):
                add(pending[queue.name][namespace], requests, count)
        for name, summary in summaries.items():
            _set_amounts(summary, list(pending[name].values()), state.nodes.offered)
        return summaries


def _set_amounts(summary: QueueSummary, pending: list[Totals], offered: Totals) -> None:
    """Fill in what is pending, given by namespace, and cut both totals to MOST_RESOURCES.

    Resources that the queue has terms for come first, and then those that a node offers. Of the rest, a few are shown,
    taken from each namespace in turn.
    """
    for totals in pending:
        add(summary.pending, totals.items())
    terms = summary.queue.guaranteed | summary.queue.limit
    used = summary.allocated.keys() | summary.pending.keys()
    known = sorted(used & terms.keys()) + sorted((used & offered.keys()) - terms.keys())
    # Sorted, so that the same pods always give the same status.
    others = sorted(sorted(each.keys() - known) for each in (*pending, summary.allocated))
    shown = [*known, *take_fairly(others, MOST_UNKNOWN_RESOURCES)][:MOST_RESOURCES]
    summary.allocated, summary.pending = (
        {resource: totals[resource] for resource in shown if resource in totals}
        for totals in (summary.allocated, summary.pending)
    )


def summarize(state: State) -> dict[str, QueueSummary]:
    census = Census()
    census.count(state.waiting.values())
    return census.summaries(state)
