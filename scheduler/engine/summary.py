"""How each queue stands, for Queue status and for gauges."""

from collections import Counter
from dataclasses import dataclass, field

from scheduler.engine.cluster.queues import Queue, queue_of
from scheduler.engine.cluster.quota import dominant_share
from scheduler.engine.state import State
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


def summarize(state: State) -> dict[str, QueueSummary]:
    tree = state.queues
    summaries = {}
    for name, queue in (*tree.queues.items(), (NO_QUEUE, Queue(NO_QUEUE))):
        allocated = tree.running(name)
        summaries[name] = QueueSummary(queue, allocated, dominant_share(allocated, state.nodes.capacity))

    pending: Counter[tuple[str, Amounts]] = Counter()
    gangs: set[tuple[str, Reason, GangKey]] = set()
    for waiter in state.waiting.values():
        pod, name = waiter.pod, queue_of(waiter.account)
        if pod.phase is Phase.GATED or name not in summaries:
            continue
        summary = summaries[name]
        pending[name, pod.requests] += 1
        if summary.earliest_arrival is None or pod.arrived < summary.earliest_arrival:
            summary.earliest_arrival = pod.arrived
        if waiter.wait:
            summary.waiting_pods[waiter.wait.reason] += 1
            if pod.membership:
                gangs.add((name, waiter.wait.reason, pod.membership.gang))
    for name, reason, _ in gangs:
        summaries[name].waiting_gangs[reason] += 1
    for (name, requests), count in pending.items():
        for queue in tree.path(name):
            add(summaries[queue.name].pending, requests, count)
    return summaries
