"""Decide which parked lines are worth another try."""

from functools import cache
from itertools import islice

from scheduler.engine.backlog import Line, Shape
from scheduler.engine.eligibility import matching_nodes, pod_rules_of
from scheduler.engine.queues import QueueTree
from scheduler.engine.quota import find_excesses
from scheduler.engine.run import Run
from scheduler.model.waits import Reason

# Few, since new work that arrives meanwhile takes its turn behind them.
_OUTDATED_PER_CYCLE = 16
_PAUSE_PER_OUTDATED = 0.005


def wake_helped(run: Run) -> None:
    state, changes = run.state, run.state.changes
    backlog, tree = state.backlog, state.queues
    if changes.freed_quota:
        for line in backlog.blocked[Reason.QUEUE_LIMIT]:
            if not line.ready and not _is_still_at_limit(tree, line):
                backlog.wake(line)
    if (changes.roomier_nodes or changes.signals) and backlog.blocked[Reason.UNSCHEDULABLE]:
        _wake_for_room(run)
    for key in state.holds if changes.roomier_nodes else ():  # held room is free to these alone
        for waiter in state.gangs[key].waiting.values():
            if waiter.application and waiter.application.mends:
                backlog.wake(waiter.application.line)
    for line in [line for line in backlog.postponed if line.next_search <= run.now]:
        del backlog.postponed[line]
        backlog.wake(line)
    if changes.nodes:
        for line in backlog.blocked[Reason.UNSCHEDULABLE]:
            if any(map(pod_rules_of, line.shapes)):  # any node can alter a domain that such rules count in
                backlog.wake(line)
            backlog.outdated[line] = None
    changes.roomier_nodes.clear()
    changes.signals.clear()
    changes.freed_quota = changes.nodes = False


def wake_outdated(run: Run) -> None:
    """With nothing else to do, retry a few lines that are still blocked, but perhaps not as their message says."""
    state, backlog = run.state, run.state.backlog
    if backlog.outdated and not backlog.ready:
        if run.now >= state.next_refresh:
            for line in islice(backlog.outdated, _OUTDATED_PER_CYCLE):
                backlog.wake(line)
            state.next_refresh = run.now + _PAUSE_PER_OUTDATED * min(len(backlog.outdated), _OUTDATED_PER_CYCLE)
        run.wake_at(state.next_refresh)
    for line in backlog.postponed:
        run.wake_at(line.next_search)


def _is_still_at_limit(tree: QueueTree, line: Line) -> bool:
    """At the very limit that its pods were told of."""
    assert line.wait
    told = (line.wait.queue, line.wait.resource)
    return any(
        (each.queue.name, each.resource) == told for each in find_excesses(tree, tree.path(line.account), line.asked)
    )


def _wake_for_room(run: Run) -> None:
    state, changes = run.state, run.state.changes
    lines = state.backlog.blocked[Reason.UNSCHEDULABLE]
    if state.nominations.pods:
        state.nominations.view_as(max(line.applications[0].priority for line in lines))
    rows = state.nodes.rows_of(changes.roomier_nodes)
    free = {resource: state.nodes.free(resource)[rows] for resource in state.nodes.offered}
    most = {resource: int(column.max(initial=0)) for resource, column in free.items()}

    @cache
    def is_helped(shape: Shape) -> bool:
        if changes.signals and any(
            not changes.signals.isdisjoint(rule.helped_by(state, shape)) for rule in pod_rules_of(shape)
        ):
            return True
        if any(amount > most.get(resource, 0) for resource, amount in shape.requests):
            return False
        fitting = matching_nodes(run, shape)[rows]
        for resource, amount in shape.requests:
            fitting &= free[resource] >= amount
        return bool(fitting.any())

    for line in lines:
        if line.ready:
            continue
        if any(map(is_helped, line.shapes)):
            state.backlog.wake(line)
        elif (
            line.wait
            and (resource := line.wait.resource)
            and any(
                name == resource and amount <= most.get(name, 0)
                for shape in line.shapes
                for name, amount in shape.requests
            )
        ):
            state.backlog.outdated[line] = None
