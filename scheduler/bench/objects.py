"""The objects of a workload. The same seed gives every scheduler the same."""

import random
from collections.abc import Iterator

from scheduler.bench.gangs import Dialect, gang
from scheduler.bench.workloads import FILLER_CPUS, GROUP_SIZE, Kind, Workload
from scheduler.model import names
from scheduler.sandbox import manifests
from scheduler.sandbox.client import Object
from scheduler.sandbox.manifests import GPU, NAMESPACE, requests_of

_ZONES = 10
_ZONE = "topology.kubernetes.io/zone"
FILLER = "filler"  # the label of pods that are created bound
_OTHER_SCHEDULER = "someone-else"
# In millicores. The fillers leave one CPU, and a preemptor fits in that and the room of any one of them.
_NODE_CPU, _PREEMPTOR_CPU = 64_000, 6600
_NODE_MEMORY = 256 * 1024  # MiB
_PRIORITIES = {"high": 1000, "highest": 2000}


def cluster_manifests(workload: Workload) -> Iterator[Object]:
    for index in range(workload.nodes):
        room = requests_of(_NODE_CPU, _NODE_MEMORY)
        yield manifests.node(_node_name(index), room, {_ZONE: f"zone-{index % _ZONES}"})
    for name, value in _PRIORITIES.items() if workload.preempts else ():
        yield {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": name},
            "value": value,
        }


def filler_names(workload: Workload) -> list[str]:
    return [f"filler-{index:06}" for index in range(workload.fillers)]


def filler_manifests(workload: Workload, scheduler_name: str) -> Iterator[Object]:
    """The pods that are created bound. Victims all ask for this scheduler, and at start one in ten does."""
    sizes = _sizes(workload)
    for index, name in enumerate(filler_names(workload)):
        if workload.preempts:
            node, position = divmod(index, len(FILLER_CPUS))
            pod = lone_pod(name, FILLER_CPUS[position])
        else:
            node, pod = index % workload.nodes, _sized_pod(name, *next(sizes))
        is_own = workload.preempts or (workload.kind is Kind.START and index % 10 == 0)
        pod["spec"] |= {
            "schedulerName": scheduler_name if is_own else _OTHER_SCHEDULER,
            "nodeName": _node_name(node),
        }
        pod["metadata"] |= {
            "labels": {FILLER: ""},
            "annotations": {names.ADMITTED_QUEUE: "default"} if is_own else {},
        }
        yield pod


def pod_manifests(workload: Workload, scheduler_name: str) -> Iterator[Object]:
    """The backlog or the preemptors, and their PodGroups if they have any."""
    if workload.preempts:
        for index in range(workload.pods):
            yield lone_pod(f"pod-{index:06}", _PREEMPTOR_CPU, schedulerName=scheduler_name, priorityClassName="high")
    elif workload.kind is Kind.PLAIN:
        yield from plain_pods(workload, "pod", workload.pods, scheduler_name)
    else:
        yield from _groups(workload, scheduler_name)


def plain_pods(workload: Workload, stem: str, count: int, scheduler_name: str) -> Iterator[Object]:
    for index, size in zip(range(count), _sizes(workload), strict=False):
        yield _sized_pod(f"{stem}-{index:06}", *size, schedulerName=scheduler_name)


def unschedulable_pods(workload: Workload, scheduler_name: str) -> Iterator[Object]:
    """By turns they want too much CPU, too much memory, a GPU, and a zone that has no node."""
    for index, (cpu, memory) in zip(range(workload.unschedulable), _sizes(workload), strict=False):
        requests = requests_of(cpu + _NODE_CPU * (index % 4 == 0), memory + _NODE_MEMORY * (index % 4 == 1))
        spec = manifests.pod_spec(requests | ({GPU: "1"} if index % 4 == 2 else {}), schedulerName=scheduler_name)
        if index % 4 == 3:
            spec["nodeSelector"] = {_ZONE: "nowhere"}
        yield manifests.pod({"name": f"stuck-{index:06}", "namespace": NAMESPACE}, spec)


def whole_node_gang(workload: Workload) -> Iterator[Object]:
    return gang("whole", min(256, workload.nodes // 2), _NODE_CPU, 1024, Dialect.BERTH, priorityClassName="highest")


def blocked_gangs(workload: Workload) -> Iterator[Object]:
    """No two are alike. Half have no lower priority to take, and half have members that no node could hold."""
    for index in range(workload.pods):
        size, memory = 2 + index % 3, 1024 + index
        yield from gang(f"low-{index}", size, _NODE_CPU // 2 + index, memory, Dialect.BERTH)
        yield from gang(f"huge-{index}", size, _NODE_CPU + 1 + index, memory, Dialect.BERTH, priorityClassName="high")


def _sizes(workload: Workload) -> Iterator[tuple[int, int]]:
    """Endless draws of millicores and MiB from `shapes` distinct sizes, so small that a node's pods always fit."""
    draw = random.Random(workload.seed)
    sizes = [divmod(size, 2000) for size in draw.sample(range(500 * 2000), workload.shapes)]
    while True:
        cpu, memory = draw.choice(sizes)
        yield 50 + cpu, 64 + memory


def _groups(workload: Workload, scheduler_name: str) -> Iterator[Object]:
    """Each group draws one size, as the replicas of one workload would."""
    together, sizes = workload.gang_size or GROUP_SIZE, _sizes(workload)
    for group, first in enumerate(range(0, workload.pods, together)):
        cpu, memory = next(sizes)
        if workload.gang_size:
            yield from gang(f"gang-{group:05}", together, cpu, memory, workload.dialect, schedulerName=scheduler_name)
            continue
        labels = {"app": f"group-{group}"}
        spec = manifests.pod_spec(requests_of(cpu, memory), schedulerName=scheduler_name, **_rules(workload, labels))
        for index in range(first, min(first + together, workload.pods)):
            yield manifests.pod({"name": f"pod-{index:06}", "namespace": NAMESPACE, "labels": labels}, spec)


def _rules(workload: Workload, labels: dict[str, str]) -> Object:
    own_group = {"labelSelector": {"matchLabels": labels}}
    match workload.kind:
        case Kind.ZONE_SPREAD:
            constraint = {"maxSkew": 1, "topologyKey": _ZONE, "whenUnsatisfiable": "DoNotSchedule", **own_group}
            return {"topologySpreadConstraints": [constraint]}
        case Kind.HOST_ANTI_AFFINITY:
            term = {"topologyKey": "kubernetes.io/hostname", **own_group}
            return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
        case _:
            return {}


def lone_pod(name: str, cpu: int, **spec: object) -> Object:
    """With no grace period, the API server completes a deletion without a kubelet."""
    return _sized_pod(name, cpu, 1024, terminationGracePeriodSeconds=0, **spec)


def _sized_pod(name: str, cpu: int, memory: int, **spec: object) -> Object:
    return manifests.pod({"name": name, "namespace": NAMESPACE}, manifests.pod_spec(requests_of(cpu, memory), **spec))


def _node_name(index: int) -> str:
    return f"node-{index:05}"
