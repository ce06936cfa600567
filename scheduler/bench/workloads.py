"""What the schedulers are given. The same seed gives both the same objects."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from scheduler.sandbox import manifests
from scheduler.sandbox.client import Object

NAMESPACE = "default"
_ZONES = 10


@dataclass(frozen=True)
class Workload:
    nodes: int
    pods: int
    shapes: int
    seed: int

    def node_manifests(self) -> Iterator[Object]:
        for index in range(self.nodes):
            labels = {"topology.kubernetes.io/zone": f"zone-{index % _ZONES}"}
            yield manifests.node(f"node-{index:05}", {"cpu": 64, "memory": "256Gi"}, labels)

    def pod_manifests(self, scheduler_name: str) -> Iterator[Object]:
        draw = random.Random(self.seed)
        # Distinct, and small enough that a node's 110 pods always fit.
        sizes = [divmod(size, 2000) for size in draw.sample(range(500 * 2000), self.shapes)]
        for index in range(self.pods):
            cpu, memory = draw.choice(sizes)
            requests = {"cpu": f"{50 + cpu}m", "memory": f"{64 + memory}Mi"}
            spec = manifests.pod_spec(requests, schedulerName=scheduler_name)
            yield manifests.pod({"name": f"pod-{index:06}", "namespace": NAMESPACE}, spec)
