"""What the schedulers are given. The same seed gives both the same objects."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from scheduler.model.errors import BerthError
from scheduler.sandbox import manifests
from scheduler.sandbox.client import Object

NAMESPACE = "default"
GROUP_SIZE = 50
_ZONES = 10
_ZONE = "topology.kubernetes.io/zone"


class Kind(StrEnum):
    PLAIN = "plain"
    ZONE_SPREAD = "zone-spread"
    HOST_ANTI_AFFINITY = "host-anti-affinity"


@dataclass(frozen=True)
class Workload:
    nodes: int
    pods: int
    shapes: int
    seed: int
    kind: Kind = Kind.PLAIN

    def __str__(self) -> str:
        return f"{self.pods:,} {self.kind} pods on {self.nodes:,} nodes"

    def check_fit(self) -> None:
        if self.pods > 110 * self.nodes:
            raise BerthError(f"{self.pods} pods do not fit on {self.nodes} nodes of 110 pods each")
        # Rules leave less choice, so that the last pods need room to spare.
        if self.kind is not Kind.PLAIN and (self.nodes < GROUP_SIZE or self.pods > 110 * (self.nodes - GROUP_SIZE + 1)):
            raise BerthError(f"{self.kind} needs {GROUP_SIZE - 1} nodes more than its pods fill")

    def node_manifests(self) -> Iterator[Object]:
        for index in range(self.nodes):
            yield manifests.node(f"node-{index:05}", {"cpu": 64, "memory": "256Gi"}, {_ZONE: f"zone-{index % _ZONES}"})

    def pod_manifests(self, scheduler_name: str) -> Iterator[Object]:
        """Plain pods each draw a size. With rules, each group does, as the replicas of one workload would."""
        draw = random.Random(self.seed)
        # Distinct, and small enough that a node's 110 pods always fit.
        sizes = [divmod(size, 2000) for size in draw.sample(range(500 * 2000), self.shapes)]
        for index in range(self.pods):
            group, position = divmod(index, 1 if self.kind is Kind.PLAIN else GROUP_SIZE)
            if position == 0:
                cpu, memory = draw.choice(sizes)
            labels = {} if self.kind is Kind.PLAIN else {"app": f"group-{group}"}
            requests = {"cpu": f"{50 + cpu}m", "memory": f"{64 + memory}Mi"}
            spec = manifests.pod_spec(requests, schedulerName=scheduler_name, **self._rules(labels))
            yield manifests.pod({"name": f"pod-{index:06}", "namespace": NAMESPACE, "labels": labels}, spec)

    def _rules(self, labels: dict[str, str]) -> Object:
        own_group = {"labelSelector": {"matchLabels": labels}}
        match self.kind:
            case Kind.PLAIN:
                return {}
            case Kind.ZONE_SPREAD:
                constraint = {"maxSkew": 1, "topologyKey": _ZONE, "whenUnsatisfiable": "DoNotSchedule", **own_group}
                return {"topologySpreadConstraints": [constraint]}
            case Kind.HOST_ANTI_AFFINITY:
                term = {"topologyKey": "kubernetes.io/hostname", **own_group}
                return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
