"""Free room against requests."""

import numpy as np

from scheduler.engine.nodes import LARGEST_AMOUNT, Counts, Mask, NodeTable, Rows
from scheduler.model.resources import Amounts

NAME = "resources"
# More pods than any node holds, and small enough to sum over all nodes.
_MOST_SLOTS = 2**31


def with_room(nodes: NodeTable, requests: Amounts, eligible: Mask) -> Mask:
    mask = eligible.copy()
    for resource, amount in requests:
        mask &= nodes.free(resource) >= amount
    return mask


def slots_by_resource(nodes: NodeTable, requests: Amounts, rows: Rows) -> Counts:
    """How many such pods each of these nodes has room for: one row of the result per resource."""
    slots = np.zeros((len(requests), len(rows)), np.int64)
    for index, (resource, amount) in enumerate(requests):
        if amount <= LARGEST_AMOUNT:
            slots[index] = nodes.free(resource)[rows] // amount
    return np.minimum(slots, _MOST_SLOTS)
