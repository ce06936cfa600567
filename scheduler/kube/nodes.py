from sys import intern

from scheduler.kube.mirror import Stream
from scheduler.kube.objects import Metadata, NodeObject
from scheduler.model.names import HELD_ROOM
from scheduler.model.nodes import CORDON, Node, Taint
from scheduler.model.resources import parse_totals

_UNREACHABLE = "node.kubernetes.io/unreachable"


def decode_node(source: NodeObject) -> Node:
    # Berth's own taint is meant for other schedulers.
    taints = tuple(Taint(each.key, each.effect, each.value) for each in source.spec.taints if each.key != HELD_ROOM)
    if source.spec.unschedulable:
        taints = (CORDON, *(taint for taint in taints if taint != CORDON))
    allocatable = {intern(name): amount for name, amount in parse_totals(source.status.allocatable).items() if amount}
    labels = {intern(key): intern(value) for key, value in source.metadata.labels.items()}
    return Node(intern(source.metadata.name), allocatable, labels, taints, _is_lost(source))


def _is_lost(source: NodeObject) -> bool:
    is_unready = any(each.type == "Ready" and each.status != "True" for each in source.status.conditions)
    return is_unready or any(each.key == _UNREACHABLE for each in source.spec.taints)


def _closed_node(metadata: Metadata) -> Node:
    """Stands for a node that cannot be read. It takes no pod, but those on it still count in their zone."""
    return Node(metadata.name, {}, metadata.labels, (CORDON,))


NODES = Stream("nodes", "", NodeObject, decode_node, _closed_node)
