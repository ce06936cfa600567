"""The pods that the built-in controllers would create now."""

from collections.abc import Callable, Container, Iterator
from itertools import count, islice
from typing import Annotated, NamedTuple

import msgspec

from scheduler.kube.objects import Condition, Metadata, Owner, Part, PodObject, PodSpec
from scheduler.kube.owners import TEMPLATE_HASH, controller_of
from scheduler.simulation.admission import ExtraSpec
from scheduler.simulation.manifest import Body

MOST_CREATED = 150_000  # all that a Kubernetes cluster supports
_Count = Annotated[int, msgspec.Meta(ge=0, le=MOST_CREATED)]
_INDEX = "batch.kubernetes.io/job-completion-index"
_JOB_CONTROLLER = "kubernetes.io/job-controller"
_JOB_ENDS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")


class _Template(Part, frozen=True):
    spec: PodSpec
    metadata: Metadata = Metadata()


class _Ordinals(Part, frozen=True):
    start: Annotated[int, msgspec.Meta(ge=0)] = 0


class _ClaimTemplate(Part, frozen=True):
    metadata: Metadata


class _Spec(Part, frozen=True):
    template: _Template
    replicas: _Count = 1
    paused: bool = False
    parallelism: _Count = 1
    completions: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] | None = None
    completion_mode: str = ""
    suspend: bool = False
    managed_by: str = _JOB_CONTROLLER
    manual_selector: bool = False
    pod_replacement_policy: str = ""
    pod_management_policy: str = ""
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: tuple[_ClaimTemplate, ...] = ()


class _Status(Part, frozen=True):
    succeeded: int = 0
    completed_indexes: Annotated[str, msgspec.Meta(pattern=r"^(\d+(-\d+)?(,\d+(-\d+)?)*)?$")] = ""
    conditions: tuple[Condition, ...] = ()


class Workload(Part, frozen=True):
    metadata: Metadata
    spec: _Spec
    status: _Status = _Status()


class Newcomer(NamedTuple):
    name: str
    owner: Owner
    labels: dict[str, str]


def read_workload(body: Body) -> Workload:
    workload = msgspec.convert(body, Workload)
    try:
        msgspec.convert(body["spec"]["template"]["spec"], ExtraSpec)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$", "`$.spec.template.spec")) from None
    return workload


def newcomers(kind: str, workload: Workload, pods: list[PodObject], taken: Container[str]) -> list[Newcomer]:
    """`pods` are its own, and `taken` the names of all in its namespace."""
    if workload.metadata.deletion_timestamp:
        return []
    owner = Owner(workload.metadata.uid, workload.metadata.name, kind, True)
    return list(_CONTROLLERS[kind](workload, owner, pods, taken))


def has_ended(job: Workload) -> bool:
    return any(each.type in _JOB_ENDS and each.status == "True" for each in job.status.conditions)


def _job(job: Workload, owner: Owner, pods: list[PodObject], taken: Container[str]) -> Iterator[Newcomer]:
    spec, status = job.spec, job.status
    if spec.suspend or has_ended(job) or spec.managed_by != _JOB_CONTROLLER:
        return
    done = [pod for pod in pods if pod.status.phase == "Succeeded"]
    active = [pod for pod in pods if _is_active(pod, while_ending=spec.pod_replacement_policy == "Failed")]
    succeeded = max(status.succeeded, len(done))
    left = (0 if succeeded else spec.parallelism) if spec.completions is None else spec.completions - succeeded
    wanted = max(0, min(spec.parallelism, left) - len(active))
    labels = {
        prefix + key: value
        for prefix in (() if spec.manual_selector else ("", "batch.kubernetes.io/"))
        for key, value in (("job-name", owner.name), ("controller-uid", owner.uid))
    }
    if spec.completion_mode != "Indexed":
        yield from (Newcomer(name, owner, labels) for name in islice(_free_names(owner.name, taken), wanted))
        return
    used = {pod.metadata.labels.get(_INDEX) or pod.metadata.annotations.get(_INDEX) for pod in (*done, *active)}
    for index in islice((str(each) for each in _open_indexes(job) if str(each) not in used), wanted):
        name = f"{owner.name}-{index}"
        yield Newcomer(next(_free_names(name, taken)) if name in taken else name, owner, labels | {_INDEX: index})


def _open_indexes(job: Workload) -> Iterator[int]:
    if (completions := job.spec.completions) is None:
        raise ValueError("an Indexed Job needs `$.spec.completions`")
    start = 0
    for span in filter(None, job.status.completed_indexes.split(",")):
        first, _, last = span.partition("-")
        yield from range(start, min(int(first), completions))
        start = int(last or first) + 1
    yield from range(start, completions)


def _replicas(workload: Workload, owner: Owner, pods: list[PodObject], taken: Container[str]) -> Iterator[Newcomer]:
    labels, stem = {}, owner.name
    if owner.kind == "Deployment":
        if workload.spec.paused and not pods:
            return
        newest = max(pods, key=lambda pod: str(pod.metadata.creation_timestamp or ""), default=None)
        labels = {TEMPLATE_HASH: newest.metadata.labels.get(TEMPLATE_HASH, "new") if newest else "new"}
        fresh = Owner(owner.uid, f"{stem}-{labels[TEMPLATE_HASH]}", "ReplicaSet", True)
        owner = (newest and controller_of(newest.metadata)) or fresh
    wanted = max(0, workload.spec.replicas - sum(map(_is_active, pods)))
    yield from (Newcomer(name, owner, labels) for name in islice(_free_names(stem, taken), wanted))


def _stateful_set(workload: Workload, owner: Owner, pods: list[PodObject], taken: Container[str]) -> Iterator[Newcomer]:
    spec, ready = workload.spec, {pod.metadata.name for pod in pods if is_ready(pod)}
    for ordinal in range(spec.ordinals.start, spec.ordinals.start + spec.replicas):
        if (name := f"{owner.name}-{ordinal}") not in taken:
            labels = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
            yield Newcomer(name, owner, labels)
        if spec.pod_management_policy != "Parallel" and name not in ready:
            return


def is_ready(pod: PodObject) -> bool:
    """One that was written by hand with a node is taken to be."""
    is_unready = any(each.type == "Ready" and each.status != "True" for each in pod.status.conditions)
    return bool(pod.spec.node_name) and _is_active(pod) and pod.status.phase != "Pending" and not is_unready


def _is_active(pod: PodObject, *, while_ending: bool = False) -> bool:
    return pod.status.phase not in ("Succeeded", "Failed") and (while_ending or not pod.metadata.deletion_timestamp)


def _free_names(stem: str, taken: Container[str]) -> Iterator[str]:
    return (name for serial in count() if (name := f"{stem}-{serial}") not in taken)


_CONTROLLERS: dict[str, Callable[[Workload, Owner, list[PodObject], Container[str]], Iterator[Newcomer]]] = {
    "Job": _job,
    "Deployment": _replicas,
    "ReplicaSet": _replicas,
    "StatefulSet": _stateful_set,
}
