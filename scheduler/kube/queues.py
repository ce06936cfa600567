"""Queue objects to the model, and a queue's standing to its status."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from scheduler.engine.summary import QueueSummary
from scheduler.kube.api import JSON_PATCH, Api, path_of
from scheduler.kube.objects import Part, Quantities
from scheduler.kube.timestamps import timestamp_now
from scheduler.model.queues import QueueSpec
from scheduler.model.resources import Totals, parse_totals, to_quantity

GROUP, VERSION, PLURAL = "berth.dev", "v1alpha1", "queues"
Json = Mapping[str, Any]


class _Spec(Part, frozen=True):
    parent: str = ""
    weight: Annotated[float, msgspec.Meta(gt=0)] = 1
    guaranteed: Quantities = {}
    limit: Quantities = {}
    namespaces: tuple[str, ...] | None = None


def queue_path(name: str = "") -> str:
    return path_of(PLURAL, name, api=f"{GROUP}/{VERSION}")


def decode_queue(body: Json) -> QueueSpec:
    """A queue that cannot be read keeps its place in the tree, so that its pods do not fall to another."""
    name, spec = body["metadata"]["name"], _Spec()
    try:
        spec = msgspec.convert(body.get("spec") or {}, _Spec)
        guaranteed, limit = parse_totals(spec.guaranteed), parse_totals(spec.limit)
    except ValueError as error:
        return QueueSpec(name, spec.parent, namespaces=spec.namespaces, fault=str(error))
    guaranteed = {resource: amount for resource, amount in guaranteed.items() if amount}
    return QueueSpec(name, spec.parent, spec.weight, guaranteed, limit, spec.namespaces)


def encode_status(summary: QueueSummary, body: Json) -> Json:
    """The status that the Queue should have. It equals the present one when nothing has changed."""
    fault = summary.queue.fault
    ready = {
        "type": "Ready",
        "status": str(not fault),
        "reason": "InvalidSpec" if fault else "Valid",
        "message": f"The queue takes no pods: {fault}." if fault else "",
        "observedGeneration": body["metadata"]["generation"],
    }
    before: Json = next(iter((body.get("status") or {}).get("conditions") or []), {})
    unchanged = before.get("status") == ready["status"]
    ready["lastTransitionTime"] = before["lastTransitionTime"] if unchanged else timestamp_now()
    return {
        "allocated": _quantities(summary.allocated),
        "pending": _quantities(summary.pending),
        "share": f"{summary.share:.3f}",
        "conditions": [ready],
    }


async def write_status(api: Api, name: str, status: Json) -> None:
    await api.send(
        "PATCH", f"{queue_path(name)}/status", [{"op": "add", "path": "/status", "value": status}], JSON_PATCH
    )


def _quantities(totals: Totals) -> dict[str, str]:
    return {resource: to_quantity(resource, amount) for resource, amount in totals.items()}
