"""Turn changed pods and gangs into applications, or into the reason why they cannot be tried."""

import heapq
from itertools import islice

from scheduler.engine.actions.regroup import regroup
from scheduler.engine.actions.release import end_gang_backoffs
from scheduler.engine.actions.separate import separate_runs
from scheduler.engine.actions.verify import restore_charges, verify
from scheduler.engine.actions.write_off import write_off_lost_pods
from scheduler.engine.cluster.queues import account_of
from scheduler.engine.holding.lost_members import keep_room_of_lost_members
from scheduler.engine.holding.remainders import end_remainders
from scheduler.engine.holding.stand_ins import are_outdated
from scheduler.engine.run import Run
from scheduler.engine.work.applications import Application, Waiter
from scheduler.engine.work.shapes import Shape
from scheduler.model.pods import Phase
from scheduler.model.waits import Wait

# Admitting a pod costs a small part of trying one.
_ADMITTED_PER_TRY = 16
_REGROUPED_PER_TRY = 256  # in stand-ins, of which a single pod can declare thousands
_STAND_INS_PER_MEMBER = 8  # by what regrouping them costs


def admit(run: Run) -> bool:
    """Returns whether all changes are in. Until they are, nothing may be placed: the order would be wrong."""
    if run.state.changes.queues:
        _rebuild_queues(run)
    separate_runs(run)
    _mark_affected(run)
    _mark_due(run)
    keep_room_of_lost_members(run)
    end_remainders(run)
    end_gang_backoffs(run)
    if not (_admit_pods(run) and _regroup_gangs(run)):
        run.wake_at(run.now)  # even if no change is left, for the steps and timers that come after this one
        return False
    write_off_lost_pods(run)
    if run.state.deferred_gangs:
        run.wake_at(min(run.state.deferred_gangs.values()))
    return True


def _rebuild_queues(run: Run) -> None:
    state, before = run.state, run.state.queues.queues
    state.queues.rebuild()
    restore_charges(state)
    state.order.forget()
    run.plan.removed_queues = before.keys() - state.queues.queues.keys()
    state.backlog.withdraw_all(state.waiting.values())  # no line may outlive the tree that it was judged by
    state.changes.pods.update(dict.fromkeys(state.waiting))
    state.changes.queues = False


def _mark_affected(run: Run) -> None:
    """Mark the gangs whose stand-ins no longer suit the nodes, and the pods that a new query selects."""
    state, changes, neighbours = run.state, run.state.changes, run.state.neighbours
    if changes.stand_ins:
        changes.stand_ins = False
        changes.gangs.update((key, None) for key, gang in state.gangs.items() if are_outdated(run, gang))
    while neighbours.new_queries:
        query = neighbours.new_queries.pop()
        changes.pods.update(
            (pod.uid, None) for pod in neighbours.waiting.candidates(query) if neighbours.selects(query, pod)
        )


def _mark_due(run: Run) -> None:
    """Mark the refused pods and the deferred gangs whose pause is over."""
    state, changes = run.state, run.state.changes
    while state.backoffs and state.backoffs[0][0] <= run.now:
        _, uid = heapq.heappop(state.backoffs)
        if uid in state.waiting:
            state.waiting[uid].refusal = None
            changes.pods[uid] = None
    if state.backoffs:
        run.wake_at(state.backoffs[0][0])
    for key in [key for key, due in state.deferred_gangs.items() if due <= run.now]:
        del state.deferred_gangs[key]
        if key in state.gangs:
            changes.gangs[key] = None


def _admit_pods(run: Run) -> bool:
    state, changed = run.state, run.state.changes.pods
    for uid in list(islice(changed, run.budget * _ADMITTED_PER_TRY)):
        del changed[uid]
        if uid in state.waiting:
            _admit_pod(run, state.waiting[uid])
        else:
            verify(state, state.bound[uid])
    return not changed


def _regroup_gangs(run: Run) -> bool:
    """Only members that were taken in count, so that a gang that is deferred again and again stops no cycle."""
    room, changed = run.budget * _REGROUPED_PER_TRY, run.state.changes.gangs
    while changed:
        gang = run.state.gangs[next(iter(changed))]
        touched = len(gang.touched)
        regroup(run, gang)
        room -= gang.stand_in_counts.total() + (touched - len(gang.touched)) * _STAND_INS_PER_MEMBER
        if room < 0:
            return False
    return True


def _admit_pod(run: Run, waiter: Waiter) -> None:
    state, pod = run.state, waiter.pod
    state.backlog.withdraw(waiter.application)
    asked, waiter.priority, waiter.preempts, fault = state.pod_groups.terms_of(pod)
    queue, had_account = state.queues.resolve(asked, pod.namespace), bool(waiter.account)
    if isinstance(queue, Wait):
        waiter.account, waiter.obstacle = "", fault or queue
    else:
        waiter.account, waiter.obstacle = account_of(queue, pod.namespace), fault or waiter.refusal
        if not had_account:
            state.comebacks.note_arrival(waiter, run.now)
    waiter.age_in_queue = state.jobs.age_of(pod, is_comeback=waiter.is_comeback)
    if pod.membership:
        state.gangs[pod.membership.gang].touched[pod.uid] = waiter
        state.changes.gangs[pod.membership.gang] = None
    if pod.phase is Phase.GATED:
        return  # it keeps the API server's own SchedulingGated
    if waiter.obstacle:
        run.tell([waiter], waiter.obstacle)
    elif not pod.membership:
        state.backlog.add(Application({Shape.of(pod, state.neighbours): [waiter]}))
