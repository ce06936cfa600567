"""What gangs cost Berth on the full cluster that the preemption workload leaves. kube-scheduler has no gangs."""

import time
from collections import defaultdict

from scheduler.bench import objects
from scheduler.bench.measurement import Cycles, FullCluster
from scheduler.bench.observe import Watch, await_binds, await_idle
from scheduler.bench.stage import Stage
from scheduler.kube.api import path_of
from scheduler.sandbox.manifests import NAMESPACE
from scheduler.sandbox.schedulers import Scheduler
from scheduler.telemetry import catalogue

_TRICKLE_SECONDS = 0.1  # from one pod to the next
_SEARCH_SECONDS, _VICTIMS = f"{catalogue.PREEMPTION_EVALUATION.name}_sum", f"{catalogue.PREEMPTION_VICTIMS.name}_sum"
_CYCLE_SECONDS, _CYCLES = f"{catalogue.CYCLE.name}_sum", f"{catalogue.CYCLE.name}_count"


def measure_full_cluster(stage: Stage, berth: Scheduler, binds: Watch) -> FullCluster:
    workload = stage.workload
    members = list(objects.whole_node_gang(workload))
    goal, before = binds.objects() + len(members), _totals(berth)
    stage.create("a gang of whole nodes", members, len(members))
    await_binds(berth.process, binds, goal)
    after = _totals(berth)
    seconds, victims = (after[name] - before[name] for name in (_SEARCH_SECONDS, _VICTIMS))

    alone = _trickle(stage, berth, binds, workload.pods // 5)
    stage.create("blocked gangs", objects.blocked_gangs(workload), None)
    crowded = _trickle(stage, berth, binds, workload.pods // 5)
    return FullCluster(len(members), seconds, int(victims), (alone, crowded))


def _trickle(stage: Stage, berth: Scheduler, binds: Watch, pods: int) -> Cycles:
    """Each small pod is deleted once it is bound, so that room is both taken and freed."""
    await_idle(berth.process)
    before, began, bound = _totals(berth), time.monotonic(), binds.objects()
    for index in range(1, pods + 1):
        stage.client.send_all([stage.creation(objects.lone_pod(name := f"small-{bound + index}", 10))], concurrency=1)
        time.sleep(max(0, began + (index - 0.5) * _TRICKLE_SECONDS - time.monotonic()))
        berth.process.wait_until(lambda: binds.objects() >= bound + index)  # noqa: B023
        stage.client.send("DELETE", path_of("pods", name, namespace=NAMESPACE))
        time.sleep(max(0, began + index * _TRICKLE_SECONDS - time.monotonic()))
    elapsed, after = time.monotonic() - began, _totals(berth)
    seconds, cycles = (after[name] - before[name] for name in (_CYCLE_SECONDS, _CYCLES))
    return Cycles(int(after[catalogue.WAITING_GANGS.name]), seconds / cycles, seconds / elapsed)


def _totals(berth: Scheduler) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for sample in berth.samples(catalogue.PREFIX):
        totals[sample.name] += sample.value
    return totals
