"""Taints, cordons among them, against tolerations."""

from scheduler.engine.nodes import Column, Mask, NodeTable
from scheduler.model.nodes import Taint
from scheduler.model.pods import NodeRules

NAME = "taints"


def allowed(nodes: NodeTable, rules: NodeRules) -> Mask:
    return column(nodes).where(lambda taints: untolerated(taints, rules) is None)


def column(nodes: NodeTable) -> Column[tuple[Taint, ...]]:
    return nodes.derived("taints", lambda: Column(node.taints for node in nodes.rows))


def untolerated(taints: tuple[Taint, ...], rules: NodeRules) -> Taint | None:
    for taint in taints:
        if taint.effect != "PreferNoSchedule" and not any(each.tolerates(taint) for each in rules.tolerations):
            return taint
    return None
