"""Turn changed pods and gangs into applications, or into the reason why they cannot be tried."""

import heapq
from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from scheduler.engine.actions import gang_waits
from scheduler.engine.actions.release import end_backoffs
from scheduler.engine.cluster.queues import account_of
from scheduler.engine.holding.lost_members import keep_room_of_lost_members
from scheduler.engine.holding.remainders import end_remainders, role_held_for
from scheduler.engine.holding.stand_ins import are_outdated, split_declared, stand_ins_for
from scheduler.engine.placing.topology import home_of
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.work.applications import Application, Groups, Waiter
from scheduler.engine.work.gangs import Gang, Need, choose_members
from scheduler.engine.work.shapes import Shape
from scheduler.model.gangs import GangKey
from scheduler.model.names import DEFAULT_QUEUE
from scheduler.model.pods import Phase, Pod
from scheduler.model.waits import Wait

# Admitting a pod costs a small part of trying one.
_ADMITTED_PER_TRY = 16
_REGROUPED_PER_TRY = 256  # in stand-ins, of which a single pod can declare thousands
_STAND_INS_PER_MEMBER = 8  # by what regrouping them costs
_PAUSE_PER_MEMBER = 0.00005


def admit(run: Run) -> bool:
    """Returns whether all changes are in. Until they are, nothing may be placed: the order would be wrong."""
    _mark_affected(run)
    keep_room_of_lost_members(run)
    end_remainders(run)
    end_backoffs(run)
    if not (_screen_pods(run) and _regroup_gangs(run)):
        run.wake_at(run.now)  # even if no change is left, for the steps and timers that come after this one
        return False
    if run.state.deferred_gangs:
        run.wake_at(min(run.state.deferred_gangs.values()))
    return True


def _screen_pods(run: Run) -> bool:
    state, changed = run.state, run.state.changes.pods
    for uid in list(islice(changed, run.budget * _ADMITTED_PER_TRY)):
        del changed[uid]
        if uid in state.waiting:
            _screen(run, state.waiting[uid])
        else:
            _adopt(state, state.bound[uid])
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


def regroup(run: Run, gang: Gang) -> None:
    """File a gang's waiting members: its minimum as one application, or each alone once it has started."""
    del run.state.changes.gangs[gang.key]
    gang.read_revision()
    gang.read_group(run.state.pod_groups.by_gang.get(gang.key, {}))
    gang.read_topology()
    if gang.group and gang.group.fault:
        _hold_back(run, gang, gang.group.fault)
        return
    if gang.key in run.state.released:
        is_backing_off = run.state.released[gang.key] > run.now
        _hold_back(run, gang, (gang_waits.backing_off if is_backing_off else gang_waits.being_evicted)(gang))
        return
    gang.preparing = [member for member in gang.preparing if member.choices]
    if gang.preparing:  # its minimum may yet be given up, so nothing of it may be bound
        _hold_back(run, gang, gang_waits.preparing(gang))
        return
    lacking = gang.lacking()
    started = gang.is_running or (not lacking.members and gang.minimum().members > 0)
    if not started and _can_wait(run, gang, lacking):
        run.state.deferred_gangs[gang.key] = gang.next_regroup
        return
    was_complete, gang.complete = gang.complete, started and not lacking.members
    if (home := home_of(run.state, gang) if started and gang.waiting else None) != gang.home:
        gang.home, was_complete = home, False
        for waiter in gang.waiting.values():
            run.state.backlog.withdraw(waiter.application)
    # A complete gang's members do not affect each other, so a large one costs only what changed.
    members = gang.touched if gang.complete and was_complete else gang.waiting
    candidates = [waiter for waiter in members.values() if waiter.can_be_tried]
    gang.touched = {}
    if started:
        gang.core, gang.next_regroup = None, run.now
        menders = set(choose_members(candidates, lacking)[0])
        for waiter in candidates:
            _file_alone(
                run.state, waiter, gang.key if waiter in menders else None, role_held_for(run.state, gang.key, waiter)
            )
        _time_shortness(run, gang)
    else:
        gang.short_since = None
        if candidates:
            _file_together(run, gang, candidates, lacking)


def _time_shortness(run: Run, gang: Gang) -> None:
    """Only binds that were seen to succeed stop the clock, or one that is always refused would keep resetting it."""
    has_pending = (waiter.pod.phase is Phase.PENDING for waiter in gang.waiting.values())
    if not gang.complete and (any(has_pending) or gang.is_wounded):
        gang.short_since = run.now if gang.short_since is None else gang.short_since
        run.state.short_gangs[gang.key] = gang.short_since + run.state.config.gang_timeout
    elif not gang.unconfirmed:
        gang.short_since = None
        run.state.short_gangs.pop(gang.key, None)
        if gang.complete:
            gang.unconfirmed_run, gang.has_lost_member = "", False


def _hold_back(run: Run, gang: Gang, wait: Wait) -> None:
    gang.complete, gang.touched, gang.short_since = False, {}, None
    run.state.short_gangs.pop(gang.key, None)
    for waiter in gang.waiting.values():
        run.state.backlog.withdraw(waiter.application)
    run.tell([waiter for waiter in gang.waiting.values() if waiter.can_be_tried], wait)


def _can_wait(run: Run, gang: Gang, lacking: Need) -> bool:
    """Regrouping takes time in proportion to the gang, so it is not repeated for each member that arrives
    while the outcome cannot change: there are too few, or the minimum is filed already."""
    if run.now >= gang.next_regroup:
        return False
    if gang.core and gang.core.members[0].application is gang.core:
        return len(gang.core.everyone) >= lacking.members
    return len(gang.waiting) < lacking.members


def _mark_affected(run: Run) -> None:
    """Mark the pods whose admission depends on something else that changed."""
    state, changes = run.state, run.state.changes
    if changes.queues:
        before = state.queues.queues
        state.queues.rebuild()
        state.order.forget()
        run.plan.removed_queues = before.keys() - state.queues.queues.keys()
        for waiter in state.waiting.values():  # no line may outlive the tree that it was judged by
            state.backlog.withdraw(waiter.application)
        changes.pods.update(dict.fromkeys(state.waiting))
        changes.queues = False
    if changes.stand_ins:
        changes.stand_ins = False
        changes.gangs.update((key, None) for key, gang in state.gangs.items() if are_outdated(run, gang))
    neighbours = state.neighbours
    while neighbours.new_queries:
        query = neighbours.new_queries.pop()
        changes.pods.update(
            (pod.uid, None) for pod in neighbours.waiting.candidates(query) if neighbours.selects(query, pod)
        )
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


def _screen(run: Run, waiter: Waiter) -> None:
    state, pod = run.state, waiter.pod
    state.backlog.withdraw(waiter.application)
    asked, waiter.priority, waiter.preempts, fault = state.pod_groups.terms_of(pod)
    queue = state.queues.resolve(asked, pod.namespace)
    if isinstance(queue, Wait):
        waiter.account, waiter.obstacle = "", fault or queue
    else:
        waiter.account, waiter.obstacle = account_of(queue, pod.namespace), fault or waiter.refusal
    if pod.membership:
        state.gangs[pod.membership.gang].touched[pod.uid] = waiter
        state.changes.gangs[pod.membership.gang] = None
    if pod.phase is Phase.GATED:
        return  # it keeps the API server's own SchedulingGated
    if waiter.obstacle:
        run.tell([waiter], waiter.obstacle)
    elif not pod.membership:
        _file_alone(state, waiter, None, None)


def _adopt(state: State, pod: Pod) -> None:
    """Charge a pod that asks for Berth but got its node from someone else."""
    queue = state.queues.resolve("", pod.namespace)
    state.put_pod(replace(pod, queue=DEFAULT_QUEUE if isinstance(queue, Wait) else queue))


def _file_alone(state: State, waiter: Waiter, mends: GangKey | None, draws: tuple[GangKey, str] | None) -> None:
    filed = waiter.application
    if filed is None or filed.gang or (filed.mends, filed.draws) != (mends, draws):
        state.backlog.withdraw(filed)
        home = state.gangs[waiter.pod.membership.gang].home if waiter.pod.membership else None
        state.backlog.add(
            Application({Shape.of(waiter.pod, state.neighbours, home): [waiter]}, mends=mends, draws=draws)
        )


def _file_together(run: Run, gang: Gang, candidates: list[Waiter], lacking: Need) -> None:
    backlog = run.state.backlog
    for waiter in candidates:
        backlog.withdraw(waiter.application)
    gang.next_regroup = run.now + len(gang.waiting) * _PAUSE_PER_MEMBER
    # From all members: one that is stuck is waited for, since the earliest (a driver, a head) is never elastic.
    current = [each for each in gang.waiting.values() if gang.counts(each)]
    chosen, elastic = choose_members(current, lacking)
    elastic += [each for each in candidates if not gang.counts(each)]
    ready = [waiter for waiter in chosen if waiter.can_be_tried]
    wait = gang_waits.disagreement(gang, [each for each in current if each.can_be_tried])
    if not wait and len(ready) < lacking.members:
        wait = gang_waits.incomplete(gang, ready, lacking)
    if wait:
        run.tell(candidates, wait)
    else:
        followers = [waiter for waiter in elastic if waiter.can_be_tried]
        stand_ins: Groups = {}
        if gang.group and gang.group.total:
            chosen, followers = split_declared(gang.group, chosen, followers)
            stand_ins = stand_ins_for(run, gang, [each.pod for each in chosen], chosen[0].account)
        groups = _by_shape(run.state, chosen)
        groups |= {shape: groups.get(shape, []) + waiters for shape, waiters in stand_ins.items()}
        gang.core = Application(groups, gang=gang.key, topology=gang.topology, followers=followers)
        backlog.add(gang.core)


def _by_shape(state: State, waiters: Iterable[Waiter]) -> Groups:
    groups: Groups = {}
    for waiter in waiters:
        groups.setdefault(Shape.of(waiter.pod, state.neighbours), []).append(waiter)
    return groups
