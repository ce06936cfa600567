"""The kinds that make a difference to scheduling."""

from typing import NamedTuple

from scheduler.kube import queues
from scheduler.kube.api import plural_of
from scheduler.kube.dialects.registry import BY_API
from scheduler.kube.facts import FACT_STREAMS

_CLUSTER_FACTS = (
    "Namespace",
    "PriorityClass",
    "PersistentVolume",
    "StorageClass",
    "CSIDriver",
    "CSINode",
    "VolumeAttachment",
)
_NAMESPACED_FACTS = ("PodDisruptionBudget", "Job", "PersistentVolumeClaim", "CSIStorageCapacity")
WORKLOADS = {"Job": "batch", "Deployment": "apps", "ReplicaSet": "apps", "StatefulSet": "apps"}


class Kind(NamedTuple):
    is_namespaced: bool
    versions: tuple[str, ...] = ("v1",)


_KIND_OF = {plural_of(kind): kind for kind in (*_CLUSTER_FACTS, *_NAMESPACED_FACTS)}
STREAMS = {_KIND_OF[stream.plural]: stream for stream in FACT_STREAMS}
# By API group and kind, since Volcano has a Job and a Queue too.
KINDS = {
    ("", "Node"): Kind(False),
    ("", "Pod"): Kind(True),
    (queues.GROUP, "Queue"): Kind(False, (queues.VERSION,)),
    **{(api, "PodGroup"): Kind(True, dialect.versions) for api, dialect in BY_API.items()},
    **{(stream.group, kind): Kind(kind in _NAMESPACED_FACTS) for kind, stream in STREAMS.items()},
    **{(group, kind): Kind(True) for kind, group in WORKLOADS.items()},
}
