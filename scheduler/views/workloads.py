"""Pods and gangs, from the pods and PodGroups of one namespace alone."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

import msgspec

from scheduler.engine.work.gangs import Gang
from scheduler.kube.api import Api, ApiError, path_of
from scheduler.kube.dialects.registry import BY_API, decode_declaration
from scheduler.kube.discovery import find_served
from scheduler.kube.objects import POD_SCHEDULED, Part, PodObject, find_condition
from scheduler.kube.owners import workload_of
from scheduler.kube.pods import phase_of
from scheduler.model import names
from scheduler.model.errors import BerthError
from scheduler.model.gangs import GangKey, Membership
from scheduler.model.groups import Group
from scheduler.model.pods import WAITING, Phase
from scheduler.model.waits import split_message

_POD_STATES = {
    Phase.PENDING: "Waiting",
    Phase.GATED: "Waiting",
    Phase.RUNNING: "Bound",
    Phase.TERMINATING: "Terminating",
    Phase.SUCCEEDED: "Succeeded",
    Phase.FAILED: "Failed",
    None: "Ended",
}
_CONTROLLERS = {
    word: kind
    for kind, api in (("Job", "batch"), ("Deployment", "apps"), ("StatefulSet", "apps"))
    for word in (kind.lower(), f"{kind.lower()}.{api}")
}
Members = dict[GangKey, list[tuple[PodObject, Membership]]]


class View(msgspec.Struct, rename="camel"):
    pass


class WaitView(View):
    reason: str
    cause: str
    detail: str
    remedy: str
    as_of: str | None  # when the figures in the detail were true
    pods: list[str]


class GangView(View):
    namespace: str
    name: str
    state: Literal["Waiting", "Short", "Running", "Succeeded", "Ended"]
    created: datetime | None
    queue: str | None  # unknown while no member is bound or names one
    minimum: int | None  # unknown while its PodGroup is missing, or may not be read
    running: int
    succeeded: int
    waiting: int
    waits: list[WaitView]  # the most common first


class PodView(View):
    namespace: str
    name: str
    state: str
    created: datetime | None
    queue: str | None
    scheduler_name: str
    node: str | None
    wait: WaitView | None


class Explanation(View):
    pod: PodView | None
    gang: GangView | None


class _PodList(Part, frozen=True):
    items: list[PodObject] | None = None


async def read_gangs(api: Api, namespace: str) -> list[GangView]:
    """Oldest first. An empty namespace means all of them."""
    return await _gang_views(api, namespace, _by_gang(await _list_pods(api, namespace)))


async def read_explanation(api: Api, namespace: str, subject: str) -> Explanation:
    """`subject` is a name, which may follow `pod/`, `gang/` or a controller's kind. A bare name is first a pod's."""
    kind, _, name = subject.rpartition("/")
    if kind not in ("", "pod", "pods", "gang", *_CONTROLLERS) or not name.strip("."):
        raise BerthError(f"give a pod or a gang as NAME, pod/NAME or gang/NAME, and not {subject!r}")
    if pod := await _read_pod(api, namespace, name) if kind in ("", "pod", "pods") else None:
        member = decode_declaration(pod).membership
        gangs = _by_gang(await _list_pods(api, namespace)) if member else {}
        views = await _gang_views(api, namespace, {key: gangs[key] for key in gangs if member and key == member.gang})
        return Explanation(_pod_view(pod), views[0] if views else None)
    pods = [] if kind.startswith("pod") else await _list_pods(api, namespace)
    controller = _CONTROLLERS.get(kind)
    for key, members in reversed(_by_gang(pods).items()):
        if any(_belongs_to(pod, controller, name) for pod, _ in members) if controller else key.name == name:
            return Explanation(None, *await _gang_views(api, namespace, {key: members}))
    if controller:  # one that is no gang is explained by its oldest pod that waits, if any does
        if pods := [pod for pod in pods if _belongs_to(pod, controller, name)]:
            return Explanation(_pod_view(min(pods, key=lambda pod: phase_of(pod) not in WAITING)), None)
        raise BerthError(
            f"no pod in namespace {namespace} belongs to a {controller} named {name!r}; see the {controller}'s Events"
        )
    what = {"": "pod or gang", "pod": "pod", "pods": "pod"}.get(kind, "gang")
    raise BerthError(f"there is no {what} named {name!r} in namespace {namespace}")


async def _read_pod(api: Api, namespace: str, name: str) -> PodObject | None:
    try:
        return msgspec.json.decode(await api.get(path_of("pods", name, namespace=namespace)), type=PodObject)
    except ApiError as error:
        if error.status == 404:
            return None
        raise


async def _list_pods(api: Api, namespace: str) -> list[PodObject]:
    # From the API server's cache, which is several times quicker and at most moments behind.
    listed = await api.get(path_of("pods", namespace=namespace), {"resourceVersion": "0"})
    pods = msgspec.json.decode(listed, type=_PodList).items or []
    return sorted(pods, key=lambda pod: (pod.metadata.creation_timestamp, pod.metadata.name))


async def _list_groups(api: Api, namespace: str, group: str) -> dict[GangKey, Group]:
    dialect = BY_API[group]
    try:
        if not (served := await find_served(api, "podgroups", group, dialect.versions, namespace)):
            return {}
        items = msgspec.json.decode(await api.get(path_of("podgroups", namespace=namespace, api=served)))["items"]
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return {}
    return {
        GangKey(each["metadata"]["namespace"], each["metadata"]["name"]): dialect.decode(each) for each in items or ()
    }


def _belongs_to(pod: PodObject, kind: str, name: str) -> bool:
    """An operator's kind of job, such as a PyTorchJob, counts as a Job."""
    if kind == "Deployment":
        return workload_of(pod.metadata) == (kind, name)
    return any(owner.kind.endswith(kind) and owner.name == name for owner in pod.metadata.owner_references)


def _by_gang(pods: list[PodObject]) -> Members:
    gangs = defaultdict(list)
    for pod in pods:
        if membership := decode_declaration(pod).membership:
            gangs[membership.gang].append((pod, membership))
    return gangs


async def _gang_views(api: Api, namespace: str, gangs: Members) -> list[GangView]:
    objects: defaultdict[GangKey, dict[str, Group]] = defaultdict(dict)
    for group in {group for members in gangs.values() for _, each in members for group in each.refers_to}:
        for key, found in (await _list_groups(api, namespace, group)).items():
            objects[key][group] = found
    return [_gang_view(key, members, objects[key]) for key, members in gangs.items()]


def _gang_view(key: GangKey, members: list[tuple[PodObject, Membership]], objects: dict[str, Group]) -> GangView:
    gang = Gang(key)
    by_phase: defaultdict[Phase | None, list[PodObject]] = defaultdict(list)
    for pod, membership in members:
        by_phase[phase := phase_of(pod)].append(pod)
        if phase not in (None, Phase.TERMINATING):
            gang.count(phase, membership, 1)
    gang.read_group(objects)
    groups = [objects[api] for _, each in members for api in each.refers_to if api in objects]
    stated = [max(each.minimum, each.run_minimum) for _, each in members] + [each.minimum for each in groups]
    waiting = by_phase[Phase.PENDING] + by_phase[Phase.GATED]
    current = by_phase[Phase.RUNNING] + waiting or [pod for pod, _ in members]
    return GangView(
        namespace=key.namespace,
        name=key.name,
        state=("Short" if gang.is_short else "Running")
        if gang.is_running
        else ("Waiting" if waiting else "Succeeded" if len(by_phase[Phase.SUCCEEDED]) == len(members) else "Ended"),
        created=current[0].metadata.creation_timestamp,
        queue=next(filter(None, [*map(_queue, current), *(each.queue for each in groups)]), None),
        minimum=gang.minimum().members or max(stated) or None,
        running=len(by_phase[Phase.RUNNING]),
        succeeded=len(by_phase[Phase.SUCCEEDED]),
        waiting=len(waiting),
        waits=_merge(map(_wait_view, waiting)),
    )


def _merge(waits: Iterable[WaitView]) -> list[WaitView]:
    """One entry per cause, with the most recent figures."""
    merged: dict[tuple[str, str], WaitView] = {}
    for wait in waits:
        known = merged.setdefault((wait.reason, wait.cause), wait)
        if known is not wait:
            known.pods += wait.pods
            if (wait.as_of or "") >= (known.as_of or ""):
                known.detail, known.remedy, known.as_of = wait.detail, wait.remedy, wait.as_of
    return sorted(merged.values(), key=lambda wait: -len(wait.pods))


def _pod_view(pod: PodObject) -> PodView:
    metadata, phase = pod.metadata, phase_of(pod)
    return PodView(
        namespace=metadata.namespace,
        name=metadata.name,
        state=_POD_STATES[phase],
        created=metadata.creation_timestamp,
        queue=_queue(pod),
        scheduler_name=pod.spec.scheduler_name,
        node=pod.spec.node_name or None,
        wait=_wait_view(pod) if phase in WAITING else None,
    )


def _wait_view(pod: PodObject) -> WaitView:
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
    return WaitView(condition.reason, cause, detail, remedy, condition.last_probe_time, who)


def _queue(pod: PodObject) -> str | None:
    if pod.spec.node_name:
        return pod.metadata.annotations.get(names.ADMITTED_QUEUE)
    return decode_declaration(pod).queue or None
