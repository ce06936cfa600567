"""Finding the pod or gang that a user means."""

from scheduler.kube.api import Api
from scheduler.kube.dialects.registry import decode_declaration
from scheduler.kube.objects import PodObject
from scheduler.kube.owners import workload_of
from scheduler.kube.pods import phase_of
from scheduler.model.errors import BerthError
from scheduler.model.pods import WAITING
from scheduler.views.base import View
from scheduler.views.gangs import GangView, by_gang, gang_views
from scheduler.views.pods import PodView, find_pod, list_pods, pod_view

_CONTROLLERS = {
    word: kind
    for kind, api in (("Job", "batch"), ("Deployment", "apps"), ("StatefulSet", "apps"))
    for word in (kind.lower(), f"{kind.lower()}.{api}")
}


class Explanation(View):
    pod: PodView | None
    gang: GangView | None


async def read_explanation(api: Api, namespace: str, subject: str) -> Explanation:
    """`subject` is a name, which may follow `pod/`, `gang/` or a controller's kind. A bare name is first a pod's."""
    kind, _, name = subject.rpartition("/")
    if kind not in ("", "pod", "pods", "gang", *_CONTROLLERS) or not name.strip("."):
        raise BerthError(f"give a pod or a gang as NAME, pod/NAME or gang/NAME, and not {subject!r}")
    if pod := await find_pod(api, namespace, name) if kind in ("", "pod", "pods") else None:
        gangs, uid = {}, pod.metadata.uid
        if decode_declaration(pod).membership:  # the list may be a moment behind, and lack it
            gangs = by_gang(_with(pod, await list_pods(api, namespace)))
        own = {key: members for key, members in gangs.items() if any(each.metadata.uid == uid for each, _ in members)}
        views = await gang_views(api, namespace, own)
        return Explanation(pod_view(pod), views[0] if views else None)
    pods = [] if kind.startswith("pod") else await list_pods(api, namespace)
    controller = _CONTROLLERS.get(kind)
    for key, members in reversed(by_gang(pods).items()):
        if any(_belongs_to(pod, controller, name) for pod, _ in members) if controller else key.name == name:
            return Explanation(None, *await gang_views(api, namespace, {key: members}))
    if controller:  # one that is no gang is explained by its oldest pod that waits, if any does
        if pods := [pod for pod in pods if _belongs_to(pod, controller, name)]:
            return Explanation(pod_view(min(pods, key=lambda pod: phase_of(pod) not in WAITING)), None)
        raise BerthError(
            f"no pod in namespace {namespace} belongs to a {controller} named {name!r}; see the {controller}'s Events"
        )
    what = {"": "pod or gang", "pod": "pod", "pods": "pod"}.get(kind, "gang")
    raise BerthError(f"there is no {what} named {name!r} in namespace {namespace}")


def _with(pod: PodObject, pods: list[PodObject]) -> list[PodObject]:
    return pods if any(each.metadata.uid == pod.metadata.uid for each in pods) else [*pods, pod]


def _belongs_to(pod: PodObject, kind: str, name: str) -> bool:
    """An operator's kind of job, such as a PyTorchJob, counts as a Job."""
    if kind == "Deployment":
        return workload_of(pod.metadata) == (kind, name)
    return any(owner.kind.endswith(kind) and owner.name == name for owner in pod.metadata.owner_references)
