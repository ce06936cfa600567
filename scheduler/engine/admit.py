"""Turn changed pods and gangs into applications, or into the reason why they cannot be tried."""

import heapq
from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from scheduler.engine import gang_waits
from scheduler.engine.backlog import Application, Shape, Waiter
from scheduler.engine.gangs import Gang, Need, choose_members
from scheduler.engine.queues import account_of
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.model.names import DEFAULT_QUEUE
from scheduler.model.pods import Phase, Pod
from scheduler.model.waits import Wait

# Admitting a pod costs a small part of trying one.
_ADMITTED_PER_TRY = 16


def admit(run: Run) -> bool:
    """Returns whether all changes are in. Until they are, nothing may be placed: the order would be wrong."""
    state, changes = run.state, run.state.changes
    _mark_affected(run)
    for uid in list(islice(changes.pods, run.budget * _ADMITTED_PER_TRY)):
        del changes.pods[uid]
        if uid in state.waiting:
            _screen(run, state.waiting[uid])
        else:
            _adopt(state, state.bound[uid])
    if changes.pods:
        return False
    for key in list(changes.gangs):
        regroup(run, state.gangs[key])
    return True


def regroup(run: Run, gang: Gang) -> None:
    """File a gang's waiting members: its minimum as one application, or each alone once it has started."""
    run.lap()
    del run.state.changes.gangs[gang.key]
    lacking = gang.lacking()
    started = gang.is_running or (not lacking.members and gang.minimum().members > 0)
    was_complete, gang.complete = gang.complete, started and not lacking.members
    # A complete gang's members do not affect each other, so a large one costs only what changed.
    members = gang.touched if gang.complete and was_complete else gang.waiting
    candidates = [waiter for waiter in members.values() if waiter.pod.phase is Phase.PENDING and not waiter.obstacle]
    gang.touched = {}
    if started:
        menders = set(choose_members(candidates, lacking)[0])
        for waiter in candidates:
            _file_alone(run.state, waiter, short=waiter in menders)
    elif candidates:
        _file_together(run, gang, candidates, lacking)


def _mark_affected(run: Run) -> None:
    """Mark the pods whose admission depends on something else that changed."""
    state, changes = run.state, run.state.changes
    if changes.queues:
        before = state.queues.queues
        state.queues.rebuild()
        run.plan.removed_queues = before.keys() - state.queues.queues.keys()
        for waiter in state.waiting.values():  # no line may outlive the tree that it was judged by
            state.backlog.withdraw(waiter.application)
        changes.pods.update(dict.fromkeys(state.waiting))
        changes.queues = False
    if changes.new_terms:
        for uid, waiter in state.waiting.items():
            if not changes.new_terms.isdisjoint(state.anti_affinities.against(waiter.pod)):
                changes.pods[uid] = None
        changes.new_terms.clear()
    while state.backoffs and state.backoffs[0][0] <= run.now:
        _, uid = heapq.heappop(state.backoffs)
        if uid in state.waiting:
            state.waiting[uid].refusal = None
            changes.pods[uid] = None
    if state.backoffs:
        run.wake_at(state.backoffs[0][0])


def _screen(run: Run, waiter: Waiter) -> None:
    run.lap()
    state, pod = run.state, waiter.pod
    state.backlog.withdraw(waiter.application)
    queue = state.queues.resolve(pod.queue, pod.namespace)
    if isinstance(queue, Wait):
        waiter.account, waiter.obstacle = "", pod.fault or queue
    else:
        waiter.account, waiter.obstacle = account_of(queue, pod.namespace), pod.fault or waiter.refusal
    if pod.membership:
        state.gangs[pod.membership.gang].touched[pod.uid] = waiter
        state.changes.gangs[pod.membership.gang] = None
    if pod.phase is Phase.GATED:
        return  # it keeps the API server's own SchedulingGated
    if waiter.obstacle:
        run.tell([waiter], waiter.obstacle)
    elif not pod.membership:
        _file_alone(state, waiter, short=False)


def _adopt(state: State, pod: Pod) -> None:
    """Charge a pod that asks for Berth but got its node from someone else."""
    queue = state.queues.resolve("", pod.namespace)
    state.put_pod(replace(pod, queue=DEFAULT_QUEUE if isinstance(queue, Wait) else queue))


def _file_alone(state: State, waiter: Waiter, *, short: bool) -> None:
    filed = waiter.application
    if filed is None or filed.gang or filed.short != short:
        state.backlog.withdraw(filed)
        state.backlog.add(Application(_by_shape(state, [waiter]), short=short))


def _file_together(run: Run, gang: Gang, candidates: list[Waiter], lacking: Need) -> None:
    backlog = run.state.backlog
    for waiter in candidates:
        backlog.withdraw(waiter.application)
    chosen, elastic = choose_members(candidates, lacking)
    wait = gang_waits.disagreement(gang, candidates)
    if not wait and len(chosen) < lacking.members:
        wait = gang_waits.incomplete(gang, chosen, lacking)
    if wait:
        run.tell(candidates, wait)
    else:
        backlog.add(Application(_by_shape(run.state, chosen), gang=gang.key, followers=elastic))


def _by_shape(state: State, waiters: Iterable[Waiter]) -> dict[Shape, list[Waiter]]:
    groups: dict[Shape, list[Waiter]] = {}
    for waiter in waiters:
        pod = waiter.pod
        shape = Shape(pod.profile, pod.requests, pod.rules, state.anti_affinities.against(pod))
        groups.setdefault(shape, []).append(waiter)
    return groups
