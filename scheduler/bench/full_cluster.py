"""What gangs cost Berth on the full cluster that the preemption workload leaves. kube-scheduler has no gangs."""

import time
from collections import defaultdict

from scheduler.bench.gangs import NAMESPACE
from scheduler.bench.observe import Watch, await_binds, await_idle
from scheduler.bench.results import Cycles, FullCluster
from scheduler.bench.workloads import Workload, lone_pod
from scheduler.kube.api import path_of
from scheduler.sandbox.cluster import Sandbox
from scheduler.sandbox.schedulers import Scheduler
from scheduler.telemetry import catalogue

_TRICKLE_SECONDS = 0.1  # from one pod to the next
_SEARCH_SECONDS, _VICTIMS = f"{catalogue.PREEMPTION_EVALUATION.name}_sum", f"{catalogue.PREEMPTION_VICTIMS.name}_sum"
_CYCLE_SECONDS, _CYCLES = f"{catalogue.CYCLE.name}_sum", f"{catalogue.CYCLE.name}_count"


def measure_full_cluster(sandbox: Sandbox, berth: Scheduler, binds: Watch, workload: Workload) -> FullCluster:
    members = list(workload.whole_node_gang())
    goal, before = binds.objects() + len(members), _totals(berth)
    sandbox.client.create_all(members)
    await_binds(berth, binds, goal)
    after = _totals(berth)
    seconds, victims = (after[name] - before[name] for name in (_SEARCH_SECONDS, _VICTIMS))

    alone = _trickle(sandbox, berth, binds, workload.pods // 5)
    sandbox.client.create_all(workload.blocked_gangs())
    crowded = _trickle(sandbox, berth, binds, workload.pods // 5)
    return FullCluster(len(members), seconds, int(victims), (alone, crowded))


def _trickle(sandbox: Sandbox, berth: Scheduler, binds: Watch, pods: int) -> Cycles:
    """Each small pod is deleted once it is bound, so that room is both taken and freed."""
    await_idle(berth)
    before, began, bound = _totals(berth), time.monotonic(), binds.objects()
    for index in range(1, pods + 1):
        sandbox.client.create(lone_pod(name := f"small-{bound + index}", 10))
        time.sleep(max(0, began + (index - 0.5) * _TRICKLE_SECONDS - time.monotonic()))
        berth.process.wait_until(lambda: binds.objects() >= bound + index)  # noqa: B023
        sandbox.client.send("DELETE", path_of("pods", name, namespace=NAMESPACE))
        time.sleep(max(0, began + index * _TRICKLE_SECONDS - time.monotonic()))
    elapsed, after = time.monotonic() - began, _totals(berth)
    seconds, cycles = (after[name] - before[name] for name in (_CYCLE_SECONDS, _CYCLES))
    return Cycles(int(after[catalogue.WAITING_GANGS.name]), seconds / cycles, seconds / elapsed)


def _totals(berth: Scheduler) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for sample in berth.samples(catalogue.PREFIX):
        totals[sample.name] += sample.value
    return totals
