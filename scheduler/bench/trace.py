"""One shuffle of a GPU trace: what the schedulers are given, and the most that any could allocate."""

import random
import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from scheduler.bench.trace_files import NODE_LIST, POD_LIST, Room, TraceNode, TracePod, read_nodes, read_pods
from scheduler.model.errors import BerthError
from scheduler.sandbox import manifests
from scheduler.sandbox.client import Object
from scheduler.sandbox.manifests import NAMESPACE

_MODEL = "bench.berth.dev/model"
Models = tuple[str, ...]


@dataclass
class Trace:
    nodes: dict[str, TraceNode]
    pods: dict[str, TracePod]  # in order of arrival, which is also that of their names
    resource: str  # what its GPUs are called

    @classmethod
    def read(cls, directory: Path, pod_list: str, seed: int, resource: str) -> "Trace":
        """Pods are taken until the next would ask for more GPUs than there are."""
        if not re.fullmatch(r"[a-z0-9.-]+/[\w.-]+", resource, re.ASCII):
            raise BerthError(f"--resource must be an extended resource such as example.com/gpu, and not {resource!r}")
        nodes, pods = read_nodes(directory / NODE_LIST), read_pods(directory / POD_LIST.format(pod_list))
        random.Random(seed).shuffle(pods)
        gpus = sum(node.room.gpus for node in nodes)
        taken = pods[: sum(asked <= gpus for asked in accumulate(pod.room.gpus for pod in pods))]
        if not any(pod.room.gpus for pod in taken):
            raise BerthError(f"the first GPU pod of this shuffle asks for more than all {gpus} GPUs in {directory}")
        return cls(
            {f"node-{index:05}": node for index, node in enumerate(nodes)},
            {f"pod-{index:06}": pod for index, pod in enumerate(taken)},
            resource,
        )

    @property
    def gpus(self) -> int:
        return sum(node.room.gpus for node in self.nodes.values())

    def node_manifests(self) -> Iterator[Object]:
        for name, node in self.nodes.items():
            yield manifests.node(name, self._amounts(node.room), {_MODEL: node.model})

    def pod_manifest(self, name: str, scheduler_name: str) -> Object:
        pod = self.pods[name]
        spec = manifests.pod_spec(self._amounts(pod.room), schedulerName=scheduler_name)
        if pod.models:
            terms = [{"matchExpressions": [{"key": _MODEL, "operator": "In", "values": list(pod.models)}]}]
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
            spec["affinity"] = {"nodeAffinity": required}
        return manifests.pod({"name": name, "namespace": NAMESPACE}, spec)

    def upper_bound(self) -> int:
        """By GPU counts per model alone: the maximum flow from the pods' sets of models to the models."""
        spare: Counter[str] = Counter()
        for node in self.nodes.values():
            spare[node.model] += node.room.gpus
        given: dict[str, Counter[Models]] = {model: Counter() for model in spare}
        for pod in self.pods.values():
            for _ in range(pod.room.gpus):
                if not _give_one(pod.models or tuple(spare), spare, given):
                    break
        return self.gpus - spare.total()

    def _amounts(self, room: Room) -> dict[str, str]:
        amounts = manifests.requests_of(room.cpu_milli, room.memory_mib)
        return amounts | ({self.resource: str(room.gpus)} if room.gpus else {})


def _give_one(models: Models, spare: Counter[str], given: dict[str, Counter[Models]]) -> bool:
    """Find a GPU of one of these models, if need be by moving earlier takers to others of theirs."""
    reached = dict.fromkeys((model for model in models if model in given), ("", models))
    firsts, queue = set(reached), deque(reached)
    while queue and not spare[queue[0]]:
        full = queue.popleft()
        for taker in +given[full]:
            others = [model for model in taker if model in given and model not in reached]
            reached.update(dict.fromkeys(others, (full, taker)))
            queue.extend(others)
    if not queue:
        return False
    spare[model := queue[0]] -= 1
    while model not in firsts:
        left, taker = reached[model]
        given[model][taker] += 1
        given[model := left][taker] -= 1
    given[model][models] += 1
    return True
