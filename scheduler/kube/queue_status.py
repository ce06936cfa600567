"""A queue's standing, as the scheduler publishes it."""

from scheduler.engine.summary import QueueSummary
from scheduler.kube.api import JSON_PATCH, Api
from scheduler.kube.objects import Json
from scheduler.kube.queues import queue_path
from scheduler.kube.timestamps import timestamp_now
from scheduler.model.resources import to_quantities


def encode_usage(summary: QueueSummary) -> Json:
    return {
        "allocated": to_quantities(summary.allocated),
        "pending": to_quantities(summary.pending),
        "share": f"{summary.share:.3f}",
    }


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
    return {**encode_usage(summary), "conditions": [ready]}


async def write_status(api: Api, name: str, status: Json) -> None:
    await api.send(
        "PATCH", f"{queue_path(name)}/status", [{"op": "add", "path": "/status", "value": status}], JSON_PATCH
    )
