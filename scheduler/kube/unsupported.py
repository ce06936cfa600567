"""Hard requirements that Berth cannot evaluate. A pod with one waits and says so; none is ever ignored."""

from collections.abc import Iterator

from scheduler.kube.objects import PodObject
from scheduler.model import names
from scheduler.model.waits import Reason, Wait, listing


def find_unsupported(pod: PodObject) -> Wait | None:
    if found := sorted(set(_requirements(pod))):
        cause = f"Berth cannot evaluate {listing(found)}"
        return Wait(Reason.UNSUPPORTED, cause, "remove that from the pod, or give the pod to another scheduler")
    return None


def _requirements(pod: PodObject) -> Iterator[str]:
    spec, metadata = pod.spec, pod.metadata
    if spec.resource_claims:
        yield "DRA device claims (spec.resourceClaims)"
    if names.TOPOLOGY_REQUIRED in metadata.annotations:
        yield f"the annotation {names.TOPOLOGY_REQUIRED}"
