"""The Events that Berth writes about a pod or its Job."""

import secrets

from scheduler.engine.plan import Cause, Victim
from scheduler.kube.api import Api, path_of
from scheduler.kube.timestamps import timestamp_now
from scheduler.model.jobs import Job
from scheduler.model.pods import Pod
from scheduler.model.waits import Wait, listing


def scheduled(pod: Pod, when: str) -> dict[str, object]:
    return _event(pod, when, "Normal", "Scheduled", f"Successfully assigned {pod.namespace}/{pod.name} to {pod.node}")


def waiting(pod: Pod, wait: Wait) -> dict[str, object]:
    return _event(pod, timestamp_now(), "Warning", "FailedScheduling", f"{wait.reason}: {wait.message}")


def evicted(victim: Victim) -> dict[str, object]:
    reason = "GangReleased" if victim.cause is Cause.RELEASE else "Preempted"
    return _event(victim.pod, timestamp_now(), "Warning", reason, victim.message)


def evicted_from(job: Job, victims: list[Victim]) -> dict[str, object]:
    first, names = victims[0], listing([victim.pod.name for victim in victims], most=3)
    subject = {"apiVersion": "batch/v1", "kind": "Job", "namespace": job.namespace, "name": job.name, "uid": job.uid}
    return evicted(first) | {"involvedObject": subject, "message": f"{first.message} Pods: {names}."}


async def post(api: Api, pod: Pod, event: dict[str, object]) -> None:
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
