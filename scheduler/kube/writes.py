"""The writes that Berth makes about a pod: its Binding, its condition and its Events."""

import secrets

from scheduler.kube.api import STRATEGIC_PATCH, Api, path_of
from scheduler.kube.objects import Condition
from scheduler.kube.timestamps import timestamp_now
from scheduler.model import names
from scheduler.model.pods import Pod
from scheduler.model.waits import Wait

POD_SCHEDULED = "PodScheduled"


def pod_path(pod: Pod) -> str:
    return path_of("pods", pod.name, namespace=pod.namespace)


def binding_annotations(pod: Pod) -> dict[str, str]:
    return {names.ADMITTED_QUEUE: pod.queue} | ({names.GANG_RUN: pod.membership.run} if pod.membership else {})


async def bind(api: Api, pod: Pod) -> None:
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        # The UID keeps the Binding off a new pod of the same name.
        "metadata": {"name": pod.name, "uid": pod.uid, "annotations": binding_annotations(pod)},
        "target": {"kind": "Node", "name": pod.node},
    }
    await api.send("POST", f"{pod_path(pod)}/binding", binding)


async def set_waiting(api: Api, pod: Pod, wait: Wait, version: str, before: Condition | None) -> Condition:
    """Fails with a conflict unless the pod is still at `version`, so that it can never land after a bind."""
    now = timestamp_now()
    since = before.last_transition_time if before and before.status == "False" else None
    condition = Condition(POD_SCHEDULED, "False", wait.reason.value, wait.message, now, since or now)
    patch = {"metadata": {"resourceVersion": version}, "status": {"conditions": [condition]}}
    await api.send("PATCH", f"{pod_path(pod)}/status", patch, STRATEGIC_PATCH)
    return condition


def scheduled_event(pod: Pod, when: str) -> dict[str, object]:
    return _event(pod, when, "Normal", "Scheduled", f"Successfully assigned {pod.namespace}/{pod.name} to {pod.node}")


def waiting_event(pod: Pod, wait: Wait) -> dict[str, object]:
    return _event(pod, timestamp_now(), "Warning", "FailedScheduling", f"{wait.reason}: {wait.message}")


async def post_event(api: Api, pod: Pod, event: dict[str, object]) -> None:
    await api.send("POST", path_of("events", namespace=pod.namespace), event)


def _event(pod: Pod, when: str, kind: str, reason: str, message: str) -> dict[str, object]:
    subject = {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": pod.namespace,
        "name": pod.name,
        "uid": pod.uid,
    }
    return {
        "metadata": {"name": f"{pod.name[:200].rstrip('.-')}.{secrets.token_hex(8)}"},
        "involvedObject": subject,
        "type": kind,
        "reason": reason,
        "message": message,
        "source": {"component": pod.profile},
        "reportingComponent": pod.profile,
        "firstTimestamp": when,
        "lastTimestamp": when,
        "count": 1,
    }
