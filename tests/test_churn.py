"""What comes and goes leaves nothing behind, in a leader's engine, a standby's or the metrics."""

import gc
import time
import tracemalloc
from functools import lru_cache
from itertools import product

import msgspec
import pytest
from msgspec.structs import replace

from scheduler.engine.cycle import cycle, keep_warm
from scheduler.engine.state import State
from scheduler.kube.nodes import decode_node
from scheduler.kube.objects import NodeObject, PodObject
from scheduler.kube.pods import decode_pod
from scheduler.kube.queues import decode_queue
from scheduler.model.config import Config
from scheduler.operator.gang_starts import GangStarts
from scheduler.telemetry.gauges import Gauges, Health
from scheduler.telemetry.metrics import Metrics
from tests.support.objects import gang, node, queue

GANGS_PER_QUEUE = 100


class Churn:
    def __init__(self):
        self.state, self.now = State(Config()), 0
        self.metrics, self.starts = Metrics(self.state), GangStarts(self.state)
        self.metrics.registry.register(Gauges(self.state, lambda: Health(True, True, {}, {}, {})))
        self.standby = State(Config())
        for state in (self.state, self.standby):
            state.put_node(decode_node(msgspec.convert(node("n1", 160, offers={"pods": 200}), NodeObject)))

    def serve(self, name):
        """A queue comes with more gangs than fit. Some start, some never do, and then all of it goes."""
        states, uids = (self.state, self.standby), []
        for state in states:
            state.put_queue(decode_queue(queue(name, guaranteed={"cpu": 1})))
        for index in range(GANGS_PER_QUEUE):
            for manifest in gang(f"{name}-{index}", 2, 1, namespace=name):
                uids.append(manifest["metadata"].setdefault("uid", manifest["metadata"]["name"]))
                for state in states:
                    state.put_pod(decode_pod(msgspec.convert(manifest, PodObject), state.profiles, self.now))
        self.settle()
        assert [(len(state.bound), len(state.waiting)) for state in states] == [(160, 40)] * 2
        for members in (uids[::2], uids[1::2]):  # so that each gang is short for a moment
            for state, uid in product(states, members):
                state.remove_pod(uid)
            self.settle()
        for state in states:
            state.remove_queue(name)
        self.settle()

    def settle(self):
        while True:
            self.now += 1
            plan = cycle(self.state, self.now, time.perf_counter)
            self.metrics.record_plan(plan)
            for start in plan.starts:
                self.starts.note_decision(start)
                for pod in start.pods:
                    self.state.put_pod(replace(pod))
                    self.standby.put_pod(replace(pod))
                    self.metrics.record_bind(start, pod, "scheduled", self.now)
                    if first := self.starts.note_answer(pod, is_bound=True):
                        self.metrics.record_gang(first, self.now)
            wakes = (plan.wake_at, keep_warm(self.standby, self.now, time.perf_counter).wake_at)
            if all(moment is None or moment > self.now + 1 for moment in wakes):
                return

    def series(self):
        families = self.metrics.registry.collect()
        return {(each.name, *each.labels.items()) for family in families for each in family.samples}


def memory():
    """In use, but for the caches that have a fixed size."""
    for each in gc.get_objects():
        if type(each) is type(lru_cache(id)) and each.cache_info().maxsize:
            each.cache_clear()
    gc.collect()
    # Python's table of interned strings is one block, and counts only once it has been resized.
    return sum(trace.size for trace in tracemalloc.take_snapshot().traces if trace.size < 2**19)


@pytest.mark.parametrize("queues", [10, pytest.param(50, marks=pytest.mark.slow)])
def test_queues_of_100_gangs_come_and_go(queues):
    churn = Churn()
    churn.serve("first")
    series = churn.series()
    tracemalloc.start()
    try:
        churn.serve("second")
        before = memory()
        for index in range(queues):
            churn.serve(f"queue-{index}")
        growth = memory() - before
    finally:
        tracemalloc.stop()
    assert churn.series() == series
    assert growth < 5000 * 16  # less than the smallest object for each gang
