"""The writes that Berth makes about a pod: its Binding, its condition, its claims and its eviction."""

from msgspec.structs import asdict

from scheduler.kube.api import MERGE_PATCH, STRATEGIC_PATCH, Api, ApiError, path_of
from scheduler.kube.mirror import identify
from scheduler.kube.objects import POD_SCHEDULED, Condition
from scheduler.kube.timestamps import timestamp_now
from scheduler.model import names
from scheduler.model.pods import Pod
from scheduler.model.storage import Claim, Volume
from scheduler.model.waits import Reason, Wait


def pod_path(pod: Pod) -> str:
    return path_of("pods", pod.name, namespace=pod.namespace)


def binding_annotations(pod: Pod) -> dict[str, str]:
    annotations = {names.ADMITTED_QUEUE: pod.queue}
    if membership := pod.membership:
        run = f"{membership.run} {membership.named_after}" if membership.named_after else membership.run
        annotations |= {names.GANG_RUN: run, names.ELASTIC: str(membership.is_elastic).lower()}
        if topology := membership.topology:  # the one member that declared it may go
            annotations[names.TOPOLOGY_REQUIRED] = topology.required
            annotations[names.TOPOLOGY_PREFERRED] = ",".join(topology.preferred)
        if membership.is_in_group:
            annotations |= {names.RUN_MINIMUM: str(membership.run_minimum), names.RUN_PRIORITY: str(pod.priority)}
    return annotations


async def bind(api: Api, pod: Pod, seconds: int = 60, *, is_rehearsal: bool = False) -> None:
    """The server gives up after `seconds`, so that the write cannot land in another leader's time."""
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        # The UID keeps the Binding off a new pod of the same name.
        "metadata": {"name": pod.name, "uid": pod.uid, "annotations": binding_annotations(pod)},
        "target": {"kind": "Node", "name": pod.node},
    }
    await api.send("POST", f"{pod_path(pod)}/binding?{_options(seconds, is_rehearsal)}", binding)


async def set_waiting(api: Api, pod: Pod, wait: Wait, node: str, version: str, before: Condition | None) -> Condition:
    """Fails with a conflict unless the pod is still at `version`, so that it can never land after a bind."""
    now = timestamp_now()
    since = before.last_transition_time if before and before.status == "False" else None
    condition = Condition(POD_SCHEDULED, "False", wait.reason.value, wait.message, now, since or now)
    # `kubectl describe` shows this message, but not a condition's, and Events expire. The kubelet clears it only once
    # the pod runs, so it is dated.
    message = f"At {now} it waited as {wait.reason}: {wait.message}"
    status = {"conditions": [condition], "message": message, "nominatedNodeName": node or None}
    patch = {"metadata": {"resourceVersion": version}, "status": status}
    await api.send("PATCH", f"{pod_path(pod)}/status", patch, STRATEGIC_PATCH)
    return condition


async def nominate(api: Api, pod: Pod, seconds: int) -> None:
    """Name the pod's promised node in its status, where the next leader and the autoscalers will look."""
    patch = {"metadata": {"uid": pod.uid}, "status": {"nominatedNodeName": pod.node}}
    await api.send("PATCH", f"{pod_path(pod)}/status?{_options(seconds, False)}", patch, MERGE_PATCH)


async def evict(api: Api, pod: Pod, seconds: int, *, is_rehearsal: bool = False) -> None:
    options = {"preconditions": {"uid": pod.uid}}
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}, "deleteOptions": options}
    await api.send("POST", f"{pod_path(pod)}/eviction?{_options(seconds, is_rehearsal)}", eviction)


async def select_node(api: Api, claim: Claim, node: str) -> int:
    """Have the claim's provisioner make a volume for this node. Returns the new resourceVersion."""
    path = path_of("persistentvolumeclaims", claim.key.name, namespace=claim.key.namespace)
    return await _patch(
        api, path, {"metadata": {"resourceVersion": claim.version, "annotations": {names.SELECTED_NODE: node}}}
    )


async def reserve_volume(api: Api, volume: Volume, claim: Claim) -> int:
    """Point a volume at a claim; the volume controller does the rest. Returns the new resourceVersion."""
    reference = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "uid": claim.uid, **asdict(claim.key)}
    # The mark lets the controller free the volume again, should the claim end up with another.
    annotations = {} if volume.claim else {"pv.kubernetes.io/bound-by-controller": "yes"}
    patch = {
        "metadata": {"resourceVersion": volume.version, "annotations": annotations},
        "spec": {"claimRef": reference},
    }
    return await _patch(api, path_of("persistentvolumes", volume.key), patch)


def refusal(what: str, error: ApiError) -> Wait:
    cause = f"The API server refused {what} with status {error.status}"
    return Wait(
        Reason.SCHEDULER_ERROR, cause, "remove what refuses it; Berth keeps trying", str(error)[:600].rstrip(".")
    )


def _options(seconds: int, is_rehearsal: bool) -> str:
    return f"timeout={seconds}s" + "&dryRun=All" * is_rehearsal


async def _patch(api: Api, path: str, patch: object) -> int:
    answer = await api.send("PATCH", path, patch, MERGE_PATCH)
    return int(identify(answer).resource_version)
