"""What the schedulers are given. The same seed gives both the same objects."""

import math
import random
from collections.abc import Iterator
from enum import StrEnum

import msgspec

from scheduler.bench.gangs import Dialect, gang
from scheduler.model import names
from scheduler.model.errors import BerthError
from scheduler.sandbox import manifests
from scheduler.sandbox.client import Object
from scheduler.sandbox.manifests import GPU, NAMESPACE, PODS_PER_NODE, requests_of

GROUP_SIZE = 50
_ZONES = 10
_ZONE = "topology.kubernetes.io/zone"
FILLER = "filler"  # the label of pods that are created bound
_OTHER_SCHEDULER = "someone-else"
PENDING_AT_START = 10
# In millicores. The fillers leave one CPU, and a preemptor fits in that and the room of any one of them.
_NODE_CPU, _PREEMPTOR_CPU = 64_000, 6600
_FILLER_CPUS = (6000, 6300, 6600) * 3 + (6300,)
_NODE_MEMORY = 256 * 1024  # MiB
_PRIORITIES = {"high": 1000, "highest": 2000}


class Kind(StrEnum):
    PLAIN = "plain"
    ZONE_SPREAD = "zone-spread"
    HOST_ANTI_AFFINITY = "host-anti-affinity"
    GANGS = "gangs"
    PREEMPTION = "preemption"
    LATENCY = "latency"
    START = "start"
    ENGINE = "engine"

    def default_pods(self, nodes: int) -> int:
        return {Kind.PREEMPTION: 1000, Kind.LATENCY: 400, Kind.START: 30 * nodes, Kind.ENGINE: 10 * nodes}.get(
            self, 10_000
        )


class Bodies(StrEnum):
    MINIMAL = "minimal"
    REALISTIC = "realistic"


class Workload(msgspec.Struct, frozen=True, rename="camel"):
    nodes: int
    pods: int
    shapes: int
    seed: int
    kind: Kind = Kind.PLAIN
    gang_size: int | None = None
    dialect: Dialect = Dialect.BERTH
    bodies: Bodies = Bodies.MINIMAL

    def __str__(self) -> str:
        pods = {Kind.START: "bound pods at start", Kind.ENGINE: "pods in the bare engine"}.get(
            self.kind, f"{self.kind} pods"
        )
        if self.gang_size:
            pods = f"pods in {self.dialect} gangs of {self.gang_size:,}"
        note = ", with realistic bodies" if self.bodies is Bodies.REALISTIC else ""
        return f"{self.pods:,} {pods} on {self.nodes:,} nodes{note}"

    @property
    def preempts(self) -> bool:
        return self.kind is Kind.PREEMPTION

    @property
    def fillers(self) -> int:
        counts = {
            Kind.PREEMPTION: self.nodes * len(_FILLER_CPUS),
            Kind.LATENCY: math.ceil(self.nodes / 5),
            Kind.START: self.pods,
        }
        return counts.get(self.kind, 0)

    @property
    def unschedulable(self) -> int:
        return 2 * self.nodes

    def check_fit(self) -> None:
        extra = {Kind.LATENCY: self.pods + self.fillers, Kind.START: PENDING_AT_START}.get(self.kind, 0)
        if (pods := self.pods + extra) > PODS_PER_NODE * self.nodes:
            raise BerthError(f"{pods} pods do not fit on {self.nodes} nodes of {PODS_PER_NODE} pods each")
        if self.preempts and self.pods > self.nodes:
            raise BerthError(f"preemption needs a node for each of its {self.pods} pods: lower --pods or raise --nodes")
        if self.gang_size and self.pods % self.gang_size:
            raise BerthError(f"{self.pods} pods do not make whole gangs of {self.gang_size}")
        # Rules leave less choice, so that the last pods need room to spare.
        has_rules = self.kind in (Kind.ZONE_SPREAD, Kind.HOST_ANTI_AFFINITY)
        if has_rules and (self.nodes < GROUP_SIZE or self.pods > PODS_PER_NODE * (self.nodes - GROUP_SIZE + 1)):
            raise BerthError(f"{self.kind} needs {GROUP_SIZE - 1} nodes more than its pods fill")

    def cluster_manifests(self) -> Iterator[Object]:
        for index in range(self.nodes):
            room = requests_of(_NODE_CPU, _NODE_MEMORY)
            yield manifests.node(_node_name(index), room, {_ZONE: f"zone-{index % _ZONES}"})
        for name, value in _PRIORITIES.items() if self.preempts else ():
            yield {
                "apiVersion": "scheduling.k8s.io/v1",
                "kind": "PriorityClass",
                "metadata": {"name": name},
                "value": value,
            }

    def filler_names(self) -> list[str]:
        return [f"filler-{index:06}" for index in range(self.fillers)]

    def filler_manifests(self, scheduler_name: str) -> Iterator[Object]:
        """The pods that are created bound. Victims all ask for this scheduler, and at start one in ten does."""
        sizes = self._sizes()
        for index, name in enumerate(self.filler_names()):
            if self.preempts:
                node, position = divmod(index, len(_FILLER_CPUS))
                pod = lone_pod(name, _FILLER_CPUS[position])
            else:
                node, pod = index % self.nodes, _sized_pod(name, *next(sizes))
            is_own = self.preempts or (self.kind is Kind.START and index % 10 == 0)
            pod["spec"] |= {
                "schedulerName": scheduler_name if is_own else _OTHER_SCHEDULER,
                "nodeName": _node_name(node),
            }
            pod["metadata"] |= {
                "labels": {FILLER: ""},
                "annotations": {names.ADMITTED_QUEUE: "default"} if is_own else {},
            }
            yield pod

    def pod_manifests(self, scheduler_name: str) -> Iterator[Object]:
        """The backlog or the preemptors, and their PodGroups if they have any."""
        if self.preempts:
            for index in range(self.pods):
                yield lone_pod(
                    f"pod-{index:06}", _PREEMPTOR_CPU, schedulerName=scheduler_name, priorityClassName="high"
                )
        elif self.kind is Kind.PLAIN:
            yield from self.plain_pods("pod", self.pods, scheduler_name)
        else:
            yield from self._groups(scheduler_name)

    def plain_pods(self, stem: str, count: int, scheduler_name: str) -> Iterator[Object]:
        for index, size in zip(range(count), self._sizes(), strict=False):
            yield _sized_pod(f"{stem}-{index:06}", *size, schedulerName=scheduler_name)

    def unschedulable_pods(self, scheduler_name: str) -> Iterator[Object]:
        """By turns they want too much CPU, too much memory, a GPU, and a zone that has no node."""
        for index, (cpu, memory) in zip(range(self.unschedulable), self._sizes(), strict=False):
            requests = requests_of(cpu + _NODE_CPU * (index % 4 == 0), memory + _NODE_MEMORY * (index % 4 == 1))
            spec = manifests.pod_spec(requests | ({GPU: "1"} if index % 4 == 2 else {}), schedulerName=scheduler_name)
            if index % 4 == 3:
                spec["nodeSelector"] = {_ZONE: "nowhere"}
            yield manifests.pod({"name": f"stuck-{index:06}", "namespace": NAMESPACE}, spec)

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

    def _sizes(self) -> Iterator[tuple[int, int]]:
        """Endless draws of millicores and MiB from `shapes` distinct sizes, so small that a node's pods always fit."""
        draw = random.Random(self.seed)
        sizes = [divmod(size, 2000) for size in draw.sample(range(500 * 2000), self.shapes)]
        while True:
            cpu, memory = draw.choice(sizes)
            yield 50 + cpu, 64 + memory

    def _groups(self, scheduler_name: str) -> Iterator[Object]:
        """Each group draws one size, as the replicas of one workload would."""
        together, sizes = self.gang_size or GROUP_SIZE, self._sizes()
        for group, first in enumerate(range(0, self.pods, together)):
            cpu, memory = next(sizes)
            if self.gang_size:
                yield from gang(f"gang-{group:05}", together, cpu, memory, self.dialect, schedulerName=scheduler_name)
                continue
            labels = {"app": f"group-{group}"}
            spec = manifests.pod_spec(requests_of(cpu, memory), schedulerName=scheduler_name, **self._rules(labels))
            for index in range(first, min(first + together, self.pods)):
                yield manifests.pod({"name": f"pod-{index:06}", "namespace": NAMESPACE, "labels": labels}, spec)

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
    return _sized_pod(name, cpu, 1024, terminationGracePeriodSeconds=0, **spec)


def _sized_pod(name: str, cpu: int, memory: int, **spec: object) -> Object:
    return manifests.pod({"name": name, "namespace": NAMESPACE}, manifests.pod_spec(requests_of(cpu, memory), **spec))


def _node_name(index: int) -> str:
    return f"node-{index:05}"
