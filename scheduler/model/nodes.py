from msgspec import Struct

from scheduler.model.resources import Totals


class Taint(Struct, frozen=True):
    key: str
    effect: str
    value: str = ""


# A cordon is this taint: a pod that tolerates it may use a cordoned node.
CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class Node(Struct, frozen=True):
    name: str
    allocatable: Totals
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    is_lost: bool = False  # its kubelet is silent, or says that it is not ready
