"""Whether a PodGroup is Berth's to write to. No PodGroup names its scheduler; only pods and their templates do."""

from collections.abc import Collection, Iterator

from scheduler.kube.api import path_of
from scheduler.kube.dialects.registry import BY_API
from scheduler.kube.objects import Json, PodObject

GroupKey = tuple[str, str, str]  # API group, namespace and name

# The controllers that create no pod until their Volcano PodGroup is admitted. Every other group can be left alone
# until it has pods. Berth needs `get` on these.
WAITING_OWNERS = {
    "kubeflow.org/v1": ("PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MXJob", "MPIJob"),
    "batch.volcano.sh/v1alpha1": ("Job",),
}
_UNNAMED = "volcano"  # what they give a template that names no scheduler
_KEYS = frozenset(key for dialect in BY_API.values() for key in dialect.keys)


def named_groups(pod: PodObject) -> tuple[GroupKey, ...]:
    metadata = pod.metadata
    if _KEYS.isdisjoint(metadata.labels) and _KEYS.isdisjoint(metadata.annotations) and not pod.spec.scheduling_group:
        return ()
    said = (dialect.read_pod(pod) for dialect in BY_API.values())
    return tuple((each.refers_to, metadata.namespace, each.gang) for each in said if each.refers_to)


def waiting_owner_path(group: Json) -> str | None:
    """Where to read the controller that waits for this group, if one does."""
    owner = _controller(group)
    if owner.get("kind") not in WAITING_OWNERS.get(owner.get("apiVersion", ""), ()):
        return None
    namespace = group["metadata"]["namespace"]
    return path_of(f"{owner['kind'].lower()}s", owner["name"], namespace=namespace, api=owner["apiVersion"])


def is_ours(group: Json, profiles: Collection[str], owner: Json | None) -> bool:
    """For a group with no pods: its owner's templates decide, and in doubt it is not."""
    if not owner or owner["metadata"]["uid"] != _controller(group).get("uid"):
        return False
    asked = set(_schedulers(owner.get("spec"), _UNNAMED))
    return bool(asked) and asked.issubset(profiles)


def _controller(group: Json) -> Json:
    return next((each for each in group["metadata"].get("ownerReferences") or () if each.get("controller")), {})


def _schedulers(value: object, inherited: str) -> Iterator[str]:
    """That of each pod template, wherever it is. A Volcano Job names one above its templates."""
    if isinstance(value, dict):
        name = str(value.get("schedulerName") or inherited)
        if "containers" in value:
            yield name
        else:
            yield from _schedulers(list(value.values()), name)
    elif isinstance(value, list):
        for each in value:
            yield from _schedulers(each, inherited)
