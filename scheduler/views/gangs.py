"""Gangs, from the pods and PodGroups of one namespace alone."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from scheduler.engine.work.gangs import Gang
from scheduler.kube.api import Api, ApiError
from scheduler.kube.decoding import decode_plain
from scheduler.kube.dialects.registry import BY_API, decode_declaration
from scheduler.kube.discovery import find_served
from scheduler.kube.listing import list_readable
from scheduler.kube.objects import PodObject
from scheduler.kube.pods import phase_of
from scheduler.model.gangs import GangKey, Membership
from scheduler.model.groups import Group
from scheduler.model.pods import WAITING, Phase
from scheduler.model.runs import assign_runs, read_workloads
from scheduler.views.base import View
from scheduler.views.pods import WaitView, list_pods, queue_name, wait_view

GangState = Literal["Waiting", "Short", "Running", "Succeeded", "Ended"]
Members = dict[GangKey, list[tuple[PodObject, Membership]]]


class GangView(View):
    namespace: str
    name: str
    run: str | None  # the workload that tells it from other gangs with its label, such as Job/train-x7k2p
    state: GangState
    created: datetime | None
    queue: str | None  # unknown while no member is bound or names one
    minimum: int | None  # unknown while its PodGroup is missing, or may not be read
    running: int
    succeeded: int
    waiting: int
    waits: list[WaitView]  # the most common first


async def read_gangs(api: Api, namespace: str) -> list[GangView]:
    """Oldest first. An empty namespace means all of them."""
    return await gang_views(api, namespace, by_gang(await list_pods(api, namespace)))


def by_gang(pods: list[PodObject]) -> Members:
    members = [(pod, membership) for pod in pods if (membership := decode_declaration(pod).membership)]
    by_label = defaultdict(list)
    for pod, membership in members:
        if membership.workload:
            by_label[membership.gang.label].append((pod, membership))
    runs = {label: _assign_runs(sharing) for label, sharing in by_label.items()}
    gangs = defaultdict(list)
    for pod, membership in members:
        is_unbound = membership.workload and not pod.spec.node_name
        run = runs[membership.gang.label].get(membership.workload, "") if is_unbound else None
        member = membership if run is None else membership.in_run(run)
        gangs[member.gang].append((pod, member))
    return gangs


def _assign_runs(members: list[tuple[PodObject, Membership]]) -> dict[str, str]:
    """As the scheduler does. The pods come oldest first."""
    census: Counter[tuple[Phase, Membership]] = Counter()
    created: defaultdict[str, list[float]] = defaultdict(list)
    for pod, membership in members:
        if (phase := phase_of(pod)) and phase is not Phase.TERMINATING:
            census[phase, membership] += 1
        if phase in WAITING and pod.metadata.creation_timestamp:
            created[membership.workload].append(pod.metadata.creation_timestamp.timestamp())
    workloads = read_workloads(census.items())
    for workload in workloads:
        if times := created.get(workload.name):
            workload.created, workload.quiet = times[0], time.time() - times[-1]
    return assign_runs(workloads)


async def gang_views(api: Api, namespace: str, gangs: Members) -> list[GangView]:
    objects: defaultdict[GangKey, dict[str, Group]] = defaultdict(dict)
    for group in {group for members in gangs.values() for _, each in members for group in each.refers_to}:
        for key, found in (await _list_groups(api, namespace, group, {key.namespace for key in gangs})).items():
            objects[key][group] = found
    return [_gang_view(key, members, objects[key]) for key, members in gangs.items()]


async def _list_groups(api: Api, namespace: str, group: str, needed: set[str]) -> dict[GangKey, Group]:
    dialect = BY_API[group]
    try:
        if not (served := await find_served(api, "podgroups", group, dialect.versions, namespace)):
            return {}
        items = map(decode_plain, (await list_readable(api, "podgroups", served, namespace, needed)).items)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return {}
    return {GangKey(each["metadata"]["namespace"], each["metadata"]["name"]): dialect.decode(each) for each in items}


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
    state: GangState
    if gang.is_running:
        state = "Short" if gang.is_short else "Running"
    elif waiting:
        state = "Waiting"
    else:
        state = "Succeeded" if len(by_phase[Phase.SUCCEEDED]) == len(members) else "Ended"
    return GangView(
        namespace=key.namespace,
        name=key.name,
        run=members[0][1].named_after or None,
        state=state,
        created=current[0].metadata.creation_timestamp,
        queue=next(filter(None, [*map(queue_name, current), *(each.queue for each in groups)]), None),
        minimum=gang.minimum().members or max(stated) or None,
        running=len(by_phase[Phase.RUNNING]),
        succeeded=len(by_phase[Phase.SUCCEEDED]),
        waiting=len(waiting),
        waits=_merge(map(wait_view, waiting)),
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
