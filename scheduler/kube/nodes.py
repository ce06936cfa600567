from sys import intern

from scheduler.kube.mirror import Stream
from scheduler.kube.objects import NodeObject
from scheduler.model.nodes import CORDON, Node
from scheduler.model.resources import parse_totals


def decode_node(source: NodeObject) -> Node:
    taints = source.spec.taints
    if source.spec.unschedulable:
        taints = (CORDON, *(taint for taint in taints if taint != CORDON))
    allocatable = {intern(name): amount for name, amount in parse_totals(source.status.allocatable).items() if amount}
    labels = {intern(key): intern(value) for key, value in source.metadata.labels.items()}
    return Node(intern(source.metadata.name), allocatable, labels, taints)


NODES = Stream("nodes", "", NodeObject, decode_node)
