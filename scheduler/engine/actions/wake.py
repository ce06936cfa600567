"""Decide which parked lines are worth another try."""

from functools import cache
from itertools import islice

from scheduler.engine.actions.limits import limits_in_the_way
from scheduler.engine.holding.promises import review_promises
from scheduler.engine.placing.eligibility import matching_nodes, pod_rules_of
from scheduler.engine.run import Run
from scheduler.engine.work.applications import Line
from scheduler.engine.work.shapes import Shape
from scheduler.model.resources import Totals
from scheduler.model.waits import Reason

# Few, since new work that arrives meanwhile takes its turn behind them.
_OUTDATED_PER_CYCLE = 16
_PAUSE_PER_OUTDATED = 0.005


def wake_helped(run: Run) -> None:
    state, changes = run.state, run.state.changes
    backlog = state.backlog
    review_promises(run)
    if changes.freed_quota:
        state.order.reconsider_guarantees()
        _wake_for_quota(run)
    if (changes.roomier_nodes or changes.signals) and backlog.blocked[Reason.UNSCHEDULABLE]:
        if any(promise.is_firm for promise in state.promises):
            _wake_for_room(run, preemptors=True)
        # To the rest, held room may be open, and if not it changes their reason.
        with state.holds.lifted(state.holds.on(changes.roomier_nodes)):
            _wake_for_room(run, preemptors=False)
    for line in backlog.turns if changes.holds else ():
        backlog.wake(line)
    if changes.roomier_nodes or changes.tenants or changes.nodes or changes.holds:
        backlog.is_sweep_owed = bool(backlog.lines and state.tenants.pods)
        backlog.is_release_review_owed = True
        if state.reservations.current:
            state.reservations.current.is_stale = True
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
    changes.freed_quota = changes.holds = changes.tenants = changes.nodes = False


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


def _wake_for_quota(run: Run) -> None:
    """A line stays parked while it is at the very limit that its pods were told of."""
    tree, backlog = run.state.queues, run.state.backlog

    def left(key: tuple[str, str]) -> int:
        queue, resource = key
        return tree.queues[queue].limit[resource] - tree.running(queue).get(resource, 0)

    for line in backlog.quota_needs.met_by(left):
        if line.wait and not line.ready:
            limits = [(each.queue.name, each.resource) for each in limits_in_the_way(run, line.head)]
            if (line.wait.queue, line.wait.resource) not in limits:
                backlog.wake(line)


def _wake_for_room(run: Run, *, preemptors: bool) -> None:
    state, changes, backlog = run.state, run.state.changes, run.state.backlog
    if state.nominations.pods:
        state.nominations.view_as(max(line.head.priority for line in backlog.blocked[Reason.UNSCHEDULABLE]))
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

    lines = backlog.blocked[Reason.UNSCHEDULABLE]
    if not changes.nodes:
        lines = dict.fromkeys(backlog.room_needs.met_by(lambda resource: most.get(resource, 0)))
        lines |= backlog.with_rules if changes.signals else {}
    for line in lines:
        if line.ready or line.is_preempting != preemptors:
            continue
        try:
            is_worth_a_try = any(map(is_helped, line.shapes))
        except Exception:  # the try will meet the fault again and report it. `guarding` would cost more for each line
            is_worth_a_try = True
        if is_worth_a_try:
            backlog.wake(line)
        elif line.wait and _has_enough_of(line.wait.resource, line, most):
            backlog.outdated[line] = None


def _has_enough_of(resource: str, line: Line, most: Totals) -> bool:
    return any(
        name == resource and amount <= most.get(name, 0) for each in line.shapes for name, amount in each.requests
    )
