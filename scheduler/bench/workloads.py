"""What the schedulers are given. The same seed gives both the same objects."""

import random
from collections.abc import Iterator
from enum import StrEnum

import msgspec

from scheduler.bench.gangs import NAMESPACE, Dialect, gang
from scheduler.model import names
from scheduler.model.errors import BerthError
from scheduler.sandbox import manifests
from scheduler.sandbox.client import Object

GROUP_SIZE = 50
_ZONES = 10
_ZONE = "topology.kubernetes.io/zone"
FILLER = "filler"  # a label
# In millicores. The fillers leave one CPU, and a preemptor fits in that and the room of any one of them.
_NODE_CPU, _PREEMPTOR_CPU = 64_000, 6600
_FILLER_CPUS = (6000, 6300, 6600) * 3 + (6300,)
_PRIORITIES = {"high": 1000, "highest": 2000}


class Kind(StrEnum):
    PLAIN = "plain"
    ZONE_SPREAD = "zone-spread"
    HOST_ANTI_AFFINITY = "host-anti-affinity"
    GANGS = "gangs"
    PREEMPTION = "preemption"


class Workload(msgspec.Struct, frozen=True, rename="camel"):
    nodes: int
    pods: int
    shapes: int
    seed: int
    kind: Kind = Kind.PLAIN
    gang_size: int | None = None
    dialect: Dialect = Dialect.BERTH

    def __str__(self) -> str:
        if self.gang_size:
            return f"{self.pods:,} pods in {self.dialect} gangs of {self.gang_size:,} on {self.nodes:,} nodes"
        return f"{self.pods:,} {self.kind} pods on {self.nodes:,} nodes"

    @property
    def preempts(self) -> bool:
        return self.kind is Kind.PREEMPTION

    @property
    def fillers(self) -> int:
        return self.nodes * len(_FILLER_CPUS) if self.preempts else 0

    def check_fit(self) -> None:
        if self.pods > 110 * self.nodes:
            raise BerthError(f"{self.pods} pods do not fit on {self.nodes} nodes of 110 pods each")
        if self.preempts and self.pods > self.nodes:
            raise BerthError(f"preemption needs a node for each of its {self.pods} pods: lower --pods or raise --nodes")
        if self.gang_size and self.pods % self.gang_size:
            raise BerthError(f"{self.pods} pods do not make whole gangs of {self.gang_size}")
        # Rules leave less choice, so that the last pods need room to spare.
        has_rules = self.kind in (Kind.ZONE_SPREAD, Kind.HOST_ANTI_AFFINITY)
        if has_rules and (self.nodes < GROUP_SIZE or self.pods > 110 * (self.nodes - GROUP_SIZE + 1)):
            raise BerthError(f"{self.kind} needs {GROUP_SIZE - 1} nodes more than its pods fill")

    def cluster_manifests(self) -> Iterator[Object]:
        for index in range(self.nodes):
            room = {"cpu": f"{_NODE_CPU}m", "memory": "256Gi"}
            yield manifests.node(_node_name(index), room, {_ZONE: f"zone-{index % _ZONES}"})
        for name, value in _PRIORITIES.items() if self.preempts else ():
            yield {
                "apiVersion": "scheduling.k8s.io/v1",
                "kind": "PriorityClass",
                "metadata": {"name": name},
                "value": value,
            }

    def filler_manifests(self, scheduler_name: str) -> Iterator[Object]:
        marks = {"labels": {FILLER: ""}, "annotations": {names.ADMITTED_QUEUE: "default"}}
        for index in range(self.fillers):
            node, position = divmod(index, len(_FILLER_CPUS))
            placement = {"schedulerName": scheduler_name, "nodeName": _node_name(node)}
            pod = lone_pod(f"filler-{index:06}", _FILLER_CPUS[position], **placement)
            pod["metadata"] |= marks
            yield pod

    def pod_manifests(self, scheduler_name: str) -> Iterator[Object]:
        """The pods that are timed, and their PodGroups if they have any."""
        if self.preempts:
            for index in range(self.pods):
                yield lone_pod(
                    f"pod-{index:06}", _PREEMPTOR_CPU, schedulerName=scheduler_name, priorityClassName="high"
                )
            return
        draw = random.Random(self.seed)
        # Distinct, and small enough that a node's 110 pods always fit.
        sizes = [divmod(size, 2000) for size in draw.sample(range(500 * 2000), self.shapes)]
        # Plain pods each draw a size. Otherwise each group does, as the replicas of one workload would.
        together = self.gang_size or (1 if self.kind is Kind.PLAIN else GROUP_SIZE)
        for group, first in enumerate(range(0, self.pods, together)):
            cpu, memory = draw.choice(sizes)
            cpu, memory = 50 + cpu, 64 + memory
            if self.gang_size:
                yield from gang(f"gang-{group:05}", together, cpu, memory, self.dialect, schedulerName=scheduler_name)
                continue
            labels = {} if self.kind is Kind.PLAIN else {"app": f"group-{group}"}
            requests = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
            spec = manifests.pod_spec(requests, schedulerName=scheduler_name, **self._rules(labels))
            for index in range(first, min(first + together, self.pods)):
                yield manifests.pod({"name": f"pod-{index:06}", "namespace": NAMESPACE, "labels": labels}, spec)

    def whole_node_gang(self) -> Iterator[Object]:
        return gang("whole", min(256, self.nodes // 2), _NODE_CPU, 1024, Dialect.BERTH, priorityClassName="highest")

    def blocked_gangs(self) -> Iterator[Object]:
        """No two are alike. Half have no lower priority to take, and half have members that no node could hold."""
        for index in range(self.pods):
            size, memory = 2 + index % 3, 1024 + index
            yield from gang(f"low-{index}", size, _NODE_CPU // 2 + index, memory, Dialect.BERTH)
            yield from gang(
                f"huge-{index}", size, _NODE_CPU + 1 + index, memory, Dialect.BERTH, priorityClassName="high"
            )

    def _rules(self, labels: dict[str, str]) -> Object:
        own_group = {"labelSelector": {"matchLabels": labels}}
        match self.kind:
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
    body = manifests.pod_spec({"cpu": f"{cpu}m", "memory": "1Gi"}, terminationGracePeriodSeconds=0, **spec)
    return manifests.pod({"name": name, "namespace": NAMESPACE}, body)


def _node_name(index: int) -> str:
    return f"node-{index:05}"
