"""The profile's placement: `pack` prefers the node left fullest, and `spread` the one left emptiest."""

import numpy as np

from scheduler.engine.nodes import NodeTable, Rows, Scores
from scheduler.model.resources import Amounts

NAME = "packing"
# Too small to outweigh a real difference in room.
_TIE_BREAK = 1e-12


def costs(nodes: NodeTable, requests: Amounts, placement: str) -> Scores:
    """Each node's cost for one such pod, lowest best: the parts of each resource that it would have left."""
    cost = nodes.derived("tie break", lambda: nodes.name_order().astype(np.float64) * _TIE_BREAK).copy()
    for resource, amount in requests:
        left = nodes.free(resource) - float(amount)
        left *= _part_per_unit(nodes, resource, placement)
        cost += left
    return cost


def steps(nodes: NodeTable, requests: Amounts, placement: str, rows: Rows) -> Scores:
    """How these nodes' costs move with each further pod."""
    step = np.zeros(len(rows))
    for resource, amount in requests:
        step -= float(amount) * _part_per_unit(nodes, resource, placement)[rows]
    return step


def _part_per_unit(nodes: NodeTable, resource: str, placement: str) -> Scores:
    sign = 1 if placement == "pack" else -1
    return nodes.derived(("part", resource, sign), lambda: sign / np.maximum(nodes.allocatable(resource), 1))
