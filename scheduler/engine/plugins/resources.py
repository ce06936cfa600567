"""Free room against requests."""

import numpy as np

from scheduler.engine.cluster.nodes import EVERY_ROW, Counts, Mask, NodeTable, Rows
from scheduler.model.resources import Amounts

NAME = "resources"
# More pods than any node holds, and small enough to sum over all nodes.
_MOST_SLOTS = 2**31


def with_room(nodes: NodeTable, requests: Amounts, eligible: Mask, rows: Rows | slice = EVERY_ROW) -> Mask:
    """Which of these rows are eligible and have room."""
    mask = eligible[rows].copy()
    for resource, amount in requests:
        mask &= nodes.free(resource)[rows] >= amount
    return mask


def slots(nodes: NodeTable, requests: Amounts, rows: Rows) -> Counts:
    """How many such pods each of these nodes has room for, given that it has room for one."""
    fewest = np.full(len(rows), _MOST_SLOTS, np.int64)
    for resource, amount in requests if len(rows) else ():
        np.minimum(fewest, nodes.free(resource)[rows] // amount, out=fewest)
    return fewest


def slots_when_empty(nodes: NodeTable, requests: Amounts) -> Counts:
    fewest = np.min([nodes.allocatable(name) // float(amount) for name, amount in requests], axis=0)
    return np.asarray(np.minimum(fewest, _MOST_SLOTS), np.int64)
