"""Pods, and what their conditions say of why they wait."""

from contextlib import suppress
from datetime import datetime

from scheduler.kube.api import Api, decode_page, path_of, read_if_exists
from scheduler.kube.decoding import UNREADABLE, Data, decode_plain
from scheduler.kube.dialects.registry import decode_declaration
from scheduler.kube.objects import POD_SCHEDULED, PodObject, find_condition
from scheduler.kube.pod_json import read_pod, salvage_pod
from scheduler.kube.pods import phase_of
from scheduler.model import names
from scheduler.model.pods import WAITING, Phase
from scheduler.model.waits import split_message
from scheduler.views.base import View

_POD_STATES = {
    Phase.PENDING: "Waiting",
    Phase.GATED: "Waiting",
    Phase.RUNNING: "Bound",
    Phase.TERMINATING: "Terminating",
    Phase.SUCCEEDED: "Succeeded",
    Phase.FAILED: "Failed",
    None: "Ended",
}


class WaitView(View):
    reason: str
    cause: str
    detail: str
    remedy: str
    as_of: str | None  # when the figures in the detail were true
    pods: list[str]


class PodView(View):
    namespace: str
    name: str
    state: str
    created: datetime | None
    queue: str | None
    scheduler_name: str
    node: str | None
    wait: WaitView | None


async def find_pod(api: Api, namespace: str, name: str) -> PodObject | None:
    body = await read_if_exists(api, path_of("pods", name, namespace=namespace))
    return salvage_pod(body) if body else None


async def list_pods(api: Api, namespace: str) -> list[PodObject]:
    # From the API server's cache, which is several times quicker and at most moments behind.
    listed = await api.get(path_of("pods", namespace=namespace), {"resourceVersion": "0"})
    pods = map(_read_listed, decode_page(listed).items or ())
    return sorted(pods, key=lambda pod: (pod.metadata.creation_timestamp, pod.metadata.name))


def _read_listed(raw: Data) -> PodObject:
    try:
        return read_pod(raw)
    except UNREADABLE:
        return salvage_pod(decode_plain(raw))


def pod_view(pod: PodObject) -> PodView:
    metadata, phase = pod.metadata, phase_of(pod)
    return PodView(
        namespace=metadata.namespace,
        name=metadata.name,
        state=_POD_STATES[phase],
        created=metadata.creation_timestamp,
        queue=queue_name(pod),
        scheduler_name=pod.spec.scheduler_name,
        node=pod.spec.node_name or None,
        wait=wait_view(pod) if phase in WAITING else None,
    )


def wait_view(pod: PodObject) -> WaitView:
    who, scheduler = [pod.metadata.name], pod.spec.scheduler_name
    if gates := [gate.name for gate in pod.spec.scheduling_gates]:
        cause = f"It has the scheduling gates {', '.join(gates)}"
        return WaitView("SchedulingGated", cause, "", "have their owners remove them", None, who)
    condition = find_condition(pod.status.conditions, POD_SCHEDULED)
    if condition is None or condition.reason == "SchedulingGated":
        remedy = f"if this lasts, check that Berth is running and has a profile named {scheduler}"
        if scheduler == "default-scheduler":
            remedy = "for Berth to schedule it, set its schedulerName"
        return WaitView("", f"The scheduler {scheduler} has not reported on it yet", "", remedy, None, who)
    cause, detail, remedy = split_message(condition.message)
    remedy = remedy or f"that is the word of {scheduler}; for Berth to schedule it, set its schedulerName"
    return WaitView(condition.reason, cause, detail, remedy, _if_readable(condition.last_probe_time), who)


def _if_readable(timestamp: str | None) -> str | None:
    """The API server takes the year 0, and Python does not."""
    with suppress(ValueError):
        return timestamp if timestamp and datetime.fromisoformat(timestamp) else None
    return None


def queue_name(pod: PodObject) -> str | None:
    if pod.spec.node_name:
        return pod.metadata.annotations.get(names.ADMITTED_QUEUE)
    return decode_declaration(pod).queue or None
