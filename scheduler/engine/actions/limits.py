"""Queue limits as a reason to wait.

Autoscalers buy nodes for `Unschedulable` pods. So work that lacks room is called that only as far as its queues
could use the room; the rest is `QueueLimit`. This changes what pods are told, and never what starts.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable

from scheduler.engine.cluster.queues import QueueTree
from scheduler.engine.cluster.quota import Excess, find_excesses
from scheduler.engine.placing.shortfall import subject
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.applications import Application, Line, Rank
from scheduler.engine.work.fairness import FairOrder
from scheduler.model.resources import Totals, add, describe, to_readable
from scheduler.model.waits import Reason, Wait


def limits_in_the_way(run: Run, application: Application) -> list[Excess]:
    """A preemptor goes first, so what is only held does not count against it."""
    tree, line, reservations = run.state.queues, application.line, run.state.reservations
    excesses = line.excesses(tree, tree.running if line.is_preempting else None)
    if excesses or not reservations.current or reservations.can_lend_to(application, run.wall):
        return excesses
    return reservations.bars(tree, application)


def limit_wait(application: Application, excesses: list[Excess], usage: Callable[[str], Totals]) -> Wait:
    """What the excesses hold beyond `usage` is for work that waits ahead."""
    first, *others = (_wait(application, each, usage(each.queue.name).get(each.resource, 0)) for each in excesses)
    return first.with_others(others)


def _wait(application: Application, excess: Excess, allocated: int) -> Wait:
    queue, resource, asked, held = excess
    limit, what = queue.limit[resource], subject(application)
    needs = f"This {what} needs {describe(resource, asked)}"
    if excess.is_hopeless:
        cause = f"Queue {queue.name} has a limit of {describe(resource, limit)}, which this {what} alone exceeds"
        return Wait(Reason.QUEUE_LIMIT, cause, "ask for less, or have the limit raised", needs, resource, queue.name)
    ahead = f" and work waiting ahead needs {to_readable(resource, held - allocated)}" * (held > allocated)
    return Wait(
        Reason.QUEUE_LIMIT,
        f"Queue {queue.name} has too little left of its limit of {describe(resource, limit)}",
        "wait for the queue's pods to end, or have the limit raised",
        f"{needs}; the queue uses {to_readable(resource, allocated)}{ahead}, "
        f"so {to_readable(resource, excess.missing)} is missing",
        resource,
        queue.name,
    )


def is_limited(tree: QueueTree, line: Line) -> bool:
    return any(queue.limit for queue in tree.path(line.account))


def forecast(state: State, lines: list[Line]) -> int:
    """Find where each of these lines would meet a limit if room were no object. Returns the steps taken."""
    tree = state.queues
    contested = _contested(tree, lines)
    allocated = {name: tree.running(name) for name in contested}
    heaps: defaultdict[str, list[tuple[Rank, int, Line]]] = defaultdict(list)
    for line in lines:
        if any(queue.name in contested for queue in tree.path(line.account)):
            heapq.heappush(heaps[line.account], (line.rank, 0, line))

    def first(account: str) -> Application | None:
        return next((line.applications[index] for _, index, line in heaps[account]), None)

    cuts: dict[Line, tuple[Rank, Wait]] = {}
    steps = len(lines)
    with Transaction(state) as transaction:
        for application in FairOrder(tree, state.nodes, heaps).turns(first):
            steps += 1
            _, index, line = heapq.heappop(heaps[application.account])
            if excesses := line.excesses(tree):
                cuts[line] = (
                    application.rank,
                    limit_wait(application, excesses, allocated.__getitem__).keeping_cause_of(line.overflow),
                )
                continue
            transaction.take_quota(line.account, line.asked)
            if index + 1 < len(line.applications):
                heapq.heappush(heaps[line.account], (line.applications[index + 1].rank, index + 1, line))
    for line in lines:
        _move_cutoff(state, line, *cuts.get(line, (None, None)))
    return steps


def _contested(tree: QueueTree, lines: list[Line]) -> set[str]:
    """The queues whose limit is too low for all these lines to start."""
    wanted: defaultdict[str, Totals] = defaultdict(dict)
    for line in lines:
        for queue in tree.path(line.account):
            if queue.limit:
                add(wanted[queue.name], line.asked, len(line.applications))
    return {name for name, totals in wanted.items() if find_excesses(tree, (tree.queues[name],), (*totals.items(),))}


def _move_cutoff(state: State, line: Line, cutoff: Rank | None, overflow: Wait | None) -> None:
    begin, end = sorted((line.position(line.cutoff), line.position(cutoff)))
    if overflow and not overflow.has_cause_of(line.overflow):
        end = len(line.applications)
    line.cutoff, line.overflow = cutoff, overflow
    state.backlog.retell(line, line.applications[begin:end])
