"""Place members on the best nodes in turn, never looking back. Nearly every gang that fits is placed this way."""

import heapq
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from scheduler.engine.cluster.nodes import Counts, Rows
from scheduler.engine.cluster.quota import dominant_share
from scheduler.engine.placing.eligibility import feasible_nodes, pod_rules_of
from scheduler.engine.placing.shortlist import best_nodes
from scheduler.engine.plugins import packing, resources
from scheduler.engine.plugins.unbound_claims import choose_volumes
from scheduler.engine.run import Run
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.applications import Groups, Waiter
from scheduler.engine.work.shapes import Shape


def fill(run: Run, transaction: Transaction, groups: Groups) -> Groups:
    """Returns the members that found no node, the most constrained first."""
    shapes = list(groups)
    if len(shapes) > 1:
        shapes.sort(key=lambda shape: freedom(run, shape, int(np.count_nonzero(feasible_nodes(run, shape)))))
    left = {shape: groups[shape] for shape in shapes}
    while shapes:
        before = transaction.checkpoint()
        for shape in shapes:
            left[shape] = _place_like(run, transaction, shape, left[shape])
        # Those that wait for a neighbour, or for a domain to catch up, may have been helped by the rest.
        progressed = transaction.checkpoint() > before and len(left) > 1
        shapes = [shape for shape in shapes if left[shape] and progressed and depends_on_order(run, shape)]
    return {shape: members for shape, members in left.items() if members}


def freedom(run: Run, shape: Shape, feasible: int) -> tuple[int, float]:
    """Members with the fewest nodes to choose from go first, and among those the largest."""
    return feasible, -dominant_share(dict(shape.requests), run.state.nodes.offered)


def depends_on_order(run: Run, shape: Shape) -> bool:
    return any(rule.depends_on_order(run.state, shape) for rule in pod_rules_of(shape))


def put(run: Run, transaction: Transaction, shape: Shape, members: list[Waiter], row: int) -> None:
    choices = choose_volumes(run.state, shape, row) if shape.pod_rules.claims else ()
    transaction.place(shape, members, run.state.nodes.rows[row].name, choices)


def _place_like(run: Run, transaction: Transaction, shape: Shape, members: list[Waiter]) -> list[Waiter]:
    """Members that affect each other only through room are placed in one step; others need a step each."""
    placed, at_once = 0, len(members) if shape.is_independent else 1
    while placed < len(members):
        goal = placed + at_once
        for row, count in _best_rows(run, shape, at_once):
            put(run, transaction, shape, members[placed : placed + count], row)
            placed += count
        if placed < goal:
            break
    return members[placed:]


def _best_rows(run: Run, shape: Shape, wanted: int) -> Iterator[tuple[int, int]]:
    """Nodes, and how many pods each takes, as if the pods had chosen the best node one after another."""
    nodes = run.state.nodes
    if shape.gathers:
        (rows,) = feasible_nodes(run, shape).nonzero()
        yield from _fewest_rows(resources.slots(nodes, shape.requests, rows), rows, wanted)
        return
    if not (best := best_nodes(run, shape, wanted)):  # no more nodes than pods can be chosen
        return
    rows, dislike, cost = best
    if wanted == 1:
        yield int(rows[0]), 1
        return
    slots = np.minimum(resources.slots(nodes, shape.requests, rows), wanted)
    costs = cost[:, None] + packing.steps(run, shape, rows, int(slots.max()))
    # A node stays the best until its next pod would cost more than any of its earlier ones.
    peaks = np.maximum.accumulate(costs, axis=1)
    choices = list(zip(dislike.tolist(), cost.tolist(), rows.tolist(), range(len(rows)), repeat(0)))
    while choices and wanted:
        row_dislike, peak, row, index, taken = heapq.heappop(choices)
        row_slots = int(slots[index])
        count = min(int(peaks[index].searchsorted(peak, "right")), row_slots, taken + wanted) - taken
        yield row, count
        wanted -= count
        if (taken := taken + count) < row_slots:
            heapq.heappush(choices, (row_dislike, float(peaks[index, taken]), row, index, taken))


def _fewest_rows(slots: Counts, rows: Rows, wanted: int) -> Iterator[tuple[int, int]]:
    """The roomiest nodes, and for the last part the tightest that holds it."""
    while wanted and slots.any():
        best = int(
            np.where(slots >= wanted, slots, slots.max() + 1).argmin() if slots.max() >= wanted else slots.argmax()
        )
        yield int(rows[best]), (count := min(wanted, int(slots[best])))
        wanted, slots[best] = wanted - count, 0
