"""What the API server, the kubelet and the controllers fill in on objects other than pods."""

from collections.abc import Sequence

import msgspec

from scheduler.kube.objects import LabelSelector, NodeObject, Part, PodObject, Quantities
from scheduler.kube.pod_rules import decode_selector
from scheduler.model.selectors import matches
from scheduler.simulation.controllers import is_ready
from scheduler.simulation.manifest import Body, Outline

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
NAMESPACE_NAME = "kubernetes.io/metadata.name"


class _NodeStatus(Part, frozen=True):
    capacity: Quantities = {}


class _Node(Part, frozen=True):
    status: _NodeStatus = _NodeStatus()


class _BudgetSpec(Part, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class _Budget(Part, frozen=True):
    spec: _BudgetSpec = _BudgetSpec()


def is_default_class(body: Body) -> bool:
    return msgspec.convert(body, Outline).metadata.annotations.get(_DEFAULT_CLASS) == "true"


def fill_in(kind: str, body: Body, storage_class: str, neighbours: Sequence[PodObject]) -> None:
    """`neighbours` are the pods of its namespace."""
    metadata = msgspec.convert(body, Outline).metadata
    spec, status = body.setdefault("spec", {}), body.setdefault("status", {})
    match kind:
        case "Node":
            offered = msgspec.convert(body, NodeObject).status.allocatable
            status["allocatable"] = {"pods": 110} | (offered or msgspec.convert(body, _Node).status.capacity)
            body["metadata"]["labels"] = {"kubernetes.io/hostname": metadata.name} | metadata.labels
        case "Namespace":
            body["metadata"]["labels"] = metadata.labels | {NAMESPACE_NAME: metadata.name}
        case "PersistentVolume":
            status.setdefault("phase", "Available")
        case "PersistentVolumeClaim":
            spec.setdefault("storageClassName", storage_class)
            if spec.get("volumeName"):
                body["metadata"]["annotations"] = metadata.annotations | {"pv.kubernetes.io/bind-completed": "yes"}
        case "PodDisruptionBudget" if "disruptionsAllowed" not in status:
            allowed = _disruptions_allowed(msgspec.convert(body, _Budget).spec, neighbours)
            status.update(disruptionsAllowed=allowed, observedGeneration=metadata.generation)


def _disruptions_allowed(spec: _BudgetSpec, neighbours: Sequence[PodObject]) -> int:
    selector = decode_selector(spec.selector)
    pods = [pod for pod in neighbours if matches(selector, pod.metadata.labels)]

    def scaled(amount: int | str) -> int:
        if isinstance(amount, int):
            return amount
        if not (digits := amount.removesuffix("%")).isdecimal():
            raise ValueError(f"{amount[:40]!r} is neither a count nor a percentage - at `$.spec`")
        return int(digits) if digits == amount else -(-int(digits) * len(pods) // 100)

    kept = scaled(spec.min_available or 0) if spec.max_unavailable is None else len(pods) - scaled(spec.max_unavailable)
    return max(0, sum(map(is_ready, pods)) - max(0, kept))
