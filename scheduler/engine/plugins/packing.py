"""The profile's placement: `pack` prefers the node left fullest, and `spread` the one left emptiest."""

import numpy as np

from scheduler.engine.nodes import NodeTable, Scores
from scheduler.model.resources import Amounts

NAME = "packing"
# Too small to outweigh a real difference in room.
_TIE_BREAK = 1e-12


def costs(nodes: NodeTable, requests: Amounts, placement: str) -> tuple[Scores, Scores]:
    """Each node's cost for one such pod, lowest best, and how the cost moves with each further pod."""
    left, step = np.zeros(len(nodes)), np.zeros(len(nodes))
    for resource, amount in requests:
        unit = _part_per_unit(nodes, resource)
        left += nodes.free(resource) * unit
        step -= float(amount) * unit
    left += step
    ties = nodes.derived("name order", lambda: _name_order(nodes))
    return (ties + left, step) if placement == "pack" else (ties - left, -step)


def _part_per_unit(nodes: NodeTable, resource: str) -> Scores:
    return nodes.derived(("part per unit", resource), lambda: 1 / np.maximum(nodes.allocatable(resource), 1))


def _name_order(nodes: NodeTable) -> Scores:
    """Ties go by name, so that the answer does not depend on the order in which nodes were seen."""
    return np.argsort(np.argsort([node.name for node in nodes.rows])).astype(np.float64) * _TIE_BREAK
