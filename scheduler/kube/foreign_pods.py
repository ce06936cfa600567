"""Other schedulers' pending pods to the model."""

import msgspec
from msgspec.structs import replace

from scheduler.kube.objects import PodObject
from scheduler.kube.pod_rules import decode_node_rules
from scheduler.kube.pods import phase_of
from scheduler.kube.requests import pod_requests
from scheduler.kube.sharing import shared
from scheduler.model.foreign import UNWEIGHED, ForeignShape
from scheduler.model.names import HELD_ROOM
from scheduler.model.nodes import Taint
from scheduler.model.pods import Phase

_SYSTEM_PRIORITY = 2_000_000_000
_SYSTEM_NAMESPACE = "kube-system"  # any tenant can give its own pods that priority
# Such a pod can preempt. If it still waits after this long, something else than a taint of Berth's is in its way.
_URGENT_SECONDS = 30
_LARGEST_SHAPE = 4096  # bytes


def decode_foreign(source: PodObject, owner: str) -> ForeignShape | None:
    """None for a pod that the taint of this owner would make no difference to."""
    spec, created, taint = source.spec, source.metadata.creation_timestamp, Taint(HELD_ROOM, "NoSchedule", owner)
    if phase_of(source) is not Phase.PENDING or any(each.tolerates(taint) for each in spec.tolerations):
        return None
    is_system = spec.priority >= _SYSTEM_PRIORITY and source.metadata.namespace == _SYSTEM_NAMESPACE
    urgent_until = created.timestamp() + _URGENT_SECONDS if created and is_system else 0
    shape = ForeignShape(pod_requests(source), replace(decode_node_rules(spec), preferred=()), urgent_until)
    return shared(shape) if len(msgspec.json.encode(shape)) <= _LARGEST_SHAPE else UNWEIGHED
