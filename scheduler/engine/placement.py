"""Find nodes for an application. Members of one shape are placed in one step."""

import heapq
from collections.abc import Iterator

import numpy as np

from scheduler.engine.backlog import Application, Shape, Waiter
from scheduler.engine.eligibility import eligible_nodes
from scheduler.engine.nodes import Mask, Rows, Scores
from scheduler.engine.plugins import packing, resources
from scheduler.engine.quota import dominant_share
from scheduler.engine.run import Run
from scheduler.engine.shortfall import diagnose
from scheduler.engine.transaction import Transaction
from scheduler.model.waits import Wait


def place(run: Run, transaction: Transaction, application: Application) -> Wait | None:
    """Place every member in the transaction, or say why that is not possible."""
    shapes = list(application.groups)
    if len(shapes) > 1:
        shapes.sort(key=lambda shape: _freedom(run, shape))
    shortfall, unplaced = None, 0
    for shape in shapes:
        members = application.groups[shape]
        if left_over := len(members) - _place_like(run, transaction, shape, members):
            shortfall = shortfall or diagnose(run, shape, left_over)
            unplaced += left_over
    return shortfall.wait_of(application, unplaced) if shortfall else None


def _freedom(run: Run, shape: Shape) -> tuple[int, float]:
    """Members with the fewest nodes to choose from go first, and among those the largest."""
    size = dominant_share(dict(shape.requests), run.state.nodes.offered)
    return int(np.count_nonzero(_fitting(run, shape))), -size


def _fitting(run: Run, shape: Shape) -> Mask:
    eligible = eligible_nodes(run, shape)
    run.plan.nodes_tried[shape.profile, run.action] += int(np.count_nonzero(eligible))
    return run.plugin(resources.NAME, resources.with_room, run.state.nodes, shape.requests, eligible)


def _place_like(run: Run, transaction: Transaction, shape: Shape, members: list[Waiter]) -> int:
    placed = 0
    for row, count in _best_rows(run, shape, len(members)):
        transaction.place(members[placed : placed + count], run.state.nodes.rows[row].name)
        placed += count
    return placed


def _best_rows(run: Run, shape: Shape, wanted: int) -> Iterator[tuple[int, int]]:
    """Nodes, and how many pods each takes, as if the pods had chosen the cheapest node one after another."""
    nodes = run.state.nodes
    (rows,) = _fitting(run, shape).nonzero()
    if not len(rows):
        return
    placement = run.state.profiles[shape.profile].placement
    cost, step = run.plugin(packing.NAME, packing.costs, nodes, shape.requests, placement)
    rows = rows[_lowest(cost[rows], wanted)]  # no more nodes than pods can be chosen
    slots = resources.slots_by_resource(nodes, shape.requests, rows).min(axis=0)
    choices = list(zip(cost[rows].tolist(), rows.tolist(), step[rows].tolist(), slots.tolist(), strict=True))
    heapq.heapify(choices)
    while choices and wanted:
        row_cost, row, row_step, row_slots = heapq.heappop(choices)
        count = min(row_slots, wanted) if row_step <= 0 else 1  # a node that only gets cheaper stays the best
        yield row, count
        wanted -= count
        if row_slots > count:
            heapq.heappush(choices, (row_cost + row_step, row, row_step, row_slots - count))


def _lowest(costs: Scores, count: int) -> Rows:
    if count == 1:
        return np.array([costs.argmin()])
    return costs.argpartition(min(count, len(costs)) - 1)[:count]
