"""Hard requirements that Berth cannot evaluate. A pod with one waits and says so; none is ever ignored."""

from scheduler.kube.objects import PodObject
from scheduler.model.waits import Reason, Wait


def find_unsupported(pod: PodObject) -> Wait | None:
    if pod.spec.resource_claims:
        cause = "Berth cannot evaluate DRA device claims (spec.resourceClaims)"
        return Wait(Reason.UNSUPPORTED, cause, "remove that from the pod, or give the pod to another scheduler")
    return None
