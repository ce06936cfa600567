"""Short ways to write the objects that the demo, tests and benchmarks create."""

from collections.abc import Mapping
from typing import Any

from scheduler.kube import queues
from scheduler.sandbox.client import Object

GPU = "nvidia.com/gpu"
NAMESPACE = "default"  # every sandbox has it
PODS_PER_NODE = 110
Requests = Mapping[str, str | int]


def requests_of(millicores: int, mebibytes: int) -> dict[str, str]:
    return {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"}


def namespace(name: str) -> Object:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def node(name: str, allocatable: Requests, labels: Mapping[str, str] | None = None, **spec: Any) -> Object:
    offered = {"pods": str(PODS_PER_NODE), **{resource: str(amount) for resource, amount in allocatable.items()}}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "spec": spec,
        "status": {
            "capacity": offered,
            "allocatable": offered,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def queue(name: str, **spec: Any) -> Object:
    return {
        "apiVersion": f"{queues.GROUP}/{queues.VERSION}",
        "kind": "Queue",
        "metadata": {"name": name},
        "spec": spec,
    }


def pod_spec(requests: Requests, **spec: Any) -> Object:
    amounts = {resource: str(amount) for resource, amount in requests.items()}
    # The API server wants a limit beside each request for a device or for huge pages.
    limits = {name: amount for name, amount in amounts.items() if "/" in name or name.startswith("hugepages-")}
    container = {"name": "main", "image": "busybox", "resources": {"requests": amounts, "limits": limits}}
    return {"schedulerName": "berth", "restartPolicy": "Never", "containers": [container], **spec}


def pod(metadata: Object, spec: Object) -> Object:
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def job(metadata: Object, size: int, annotations: Mapping[str, str], spec: Object) -> Object:
    template = {"metadata": {"annotations": dict(annotations)}, "spec": spec}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": {"parallelism": size, "completions": size, "template": template},
    }
