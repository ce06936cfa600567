"""Decide which parked lines are worth another try."""

from functools import cache
from itertools import islice

import numpy as np

from scheduler.engine.backlog import Shape
from scheduler.engine.eligibility import eligible_nodes
from scheduler.engine.quota import find_excess
from scheduler.engine.run import Run
from scheduler.model.waits import Reason

# Few, since new work that arrives meanwhile takes its turn behind them.
_OUTDATED_PER_CYCLE = 16


def wake_helped(run: Run) -> None:
    state, changes = run.state, run.state.changes
    backlog, tree = state.backlog, state.queues
    if changes.freed_quota:
        for line in backlog.blocked[Reason.QUEUE_LIMIT]:
            if not line.ready and not find_excess(tree, tree.path(line.account), line.asked):
                backlog.wake(line)
    if changes.roomier_nodes and backlog.blocked[Reason.UNSCHEDULABLE]:
        _wake_for_room(run)
    if changes.nodes:
        backlog.outdated.update(backlog.blocked[Reason.UNSCHEDULABLE])
    changes.roomier_nodes.clear()
    changes.eased_terms.clear()
    changes.freed_quota = changes.nodes = False


def wake_outdated(run: Run) -> None:
    """When there is nothing else to do, retry lines whose message may describe nodes that have changed."""
    backlog = run.state.backlog
    if not backlog.ready:
        for line in islice(backlog.outdated, _OUTDATED_PER_CYCLE):
            backlog.wake(line)


def _wake_for_room(run: Run) -> None:
    nodes, changes, backlog = run.state.nodes, run.state.changes, run.state.backlog
    rows = np.array([nodes.row_of[name] for name in changes.roomier_nodes if name in nodes.row_of], np.intp)
    free = {resource: nodes.free(resource)[rows] for resource in nodes.offered}
    most = {resource: int(column.max(initial=0)) for resource, column in free.items()}

    @cache
    def is_helped(shape: Shape) -> bool:
        if not shape.repelled_by.isdisjoint(changes.eased_terms):
            return True
        if any(amount > most.get(resource, 0) for resource, amount in shape.requests):
            return False
        fitting = eligible_nodes(run, shape)[rows]
        for resource, amount in shape.requests:
            fitting &= free[resource] >= amount
        return bool(fitting.any())

    for line in backlog.blocked[Reason.UNSCHEDULABLE]:
        if not line.ready and any(map(is_helped, line.shapes)):
            backlog.wake(line)
