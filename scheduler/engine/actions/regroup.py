"""File a gang's waiting members: its minimum as one application, or each alone once it has started."""

from scheduler.engine.actions import gang_waits
from scheduler.engine.holding.remainders import role_held_for
from scheduler.engine.holding.stand_ins import split_declared, stand_ins_for
from scheduler.engine.placing.topology import home_of
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.work.applications import Application, Groups, Waiter
from scheduler.engine.work.gangs import Gang, Need, choose_members
from scheduler.engine.work.shapes import Shape
from scheduler.model.pods import Phase
from scheduler.model.waits import FAULT, Wait

_PAUSE_PER_MEMBER = 0.00005


def regroup(run: Run, gang: Gang) -> None:
    state = run.state
    del state.changes.gangs[gang.key]
    gang.read_revision()
    gang.read_group(state.pod_groups.by_gang.get(gang.key, {}))
    gang.read_jobs(state.jobs)
    gang.read_topology()
    if wait := _reason_to_hold_back(run, gang):
        _hold_back(run, gang, wait)
        return
    lacking = gang.lacking()
    started = gang.is_running or (not lacking.members and gang.minimum().members > 0)
    if not started and _can_wait(run, gang, lacking):
        state.deferred_gangs[gang.key] = gang.next_regroup
        return
    was_complete, gang.complete = gang.complete, started and not lacking.members
    if (home := home_of(state, gang) if started and gang.waiting else None) != gang.home:
        gang.home, was_complete = home, False
        state.backlog.withdraw_all(gang.waiting.values())
    # A complete gang's members do not affect each other, so a large one costs only what changed.
    members = gang.touched if gang.complete and was_complete else gang.waiting
    candidates = [waiter for waiter in members.values() if waiter.can_be_tried]
    gang.touched = {}
    if started:
        gang.core, gang.next_regroup = None, run.now
        _file_singly(state, gang, candidates, lacking)
        _time_shortness(run, gang)
    else:
        gang.short_since = None
        state.short_gangs.pop(gang.key, None)
        if candidates:
            _file_together(run, gang, candidates, lacking)


def _reason_to_hold_back(run: Run, gang: Gang) -> Wait | None:
    if gang.group and gang.group.fault:
        return gang.group.fault
    if (until := run.state.released.get(gang.key)) is not None:
        return gang_waits.backing_off(gang) if until > run.now else gang_waits.being_evicted(gang)
    # Until the minimum's claims are bound it may yet be given up, so no other member may be bound.
    gang.preparing = [member for member in gang.preparing if member.choices]
    return gang_waits.preparing(gang) if gang.preparing else None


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
    run.state.backlog.withdraw_all(gang.waiting.values())
    run.tell([waiter for waiter in gang.waiting.values() if waiter.can_be_tried], wait)


def _can_wait(run: Run, gang: Gang, lacking: Need) -> bool:
    """Regrouping takes time in proportion to the gang, so it is not repeated for each member that arrives
    while the outcome cannot change: there are too few, or the minimum is filed already."""
    if run.now >= gang.next_regroup:
        return False
    if gang.core and gang.core.members[0].application is gang.core:
        return len(gang.core.everyone) >= lacking.members
    return len(gang.waiting) < lacking.members


def _file_singly(state: State, gang: Gang, candidates: list[Waiter], lacking: Need) -> None:
    menders = set(choose_members(candidates, lacking)[0])
    for waiter in candidates:
        mends, draws = gang.key if waiter in menders else None, role_held_for(state, gang.key, waiter)
        filed = waiter.application
        if filed is None or filed.gang or (filed.mends, filed.draws) != (mends, draws):
            state.backlog.withdraw(filed)
            shape = Shape.of(waiter.pod, state.neighbours, gang.home)
            state.backlog.add(Application({shape: [waiter]}, mends=mends, draws=draws))


def _file_together(run: Run, gang: Gang, candidates: list[Waiter], lacking: Need) -> None:
    run.state.backlog.withdraw_all(candidates)
    gang.next_regroup = run.now + len(gang.waiting) * _PAUSE_PER_MEMBER
    # From all members: one that is stuck is waited for, since the earliest (a driver, a head) is never elastic.
    current = [each for each in gang.waiting.values() if gang.is_of_revision(each)]
    chosen, elastic = choose_members(current, lacking)
    elastic += [each for each in candidates if not gang.is_of_revision(each)]
    ready = [waiter for waiter in chosen if waiter.can_be_tried]
    wait = gang_waits.disagreement(gang, [each for each in current if each.can_be_tried])
    if not wait and len(ready) < lacking.members:
        wait = gang_waits.incomplete(gang, ready, lacking)
    if wait:
        run.tell(candidates, wait)
        return
    with run.guarding(chosen[0].pod):  # sizing its stand-ins runs the node rules
        _file_minimum(run, gang, chosen, [waiter for waiter in elastic if waiter.can_be_tried])
    if chosen[0].application is None:
        run.tell(candidates, FAULT)


def _file_minimum(run: Run, gang: Gang, members: list[Waiter], followers: list[Waiter]) -> None:
    stand_ins: Groups = {}
    if gang.group and gang.group.total:
        members, followers = split_declared(gang.group, members, followers)
        stand_ins = stand_ins_for(run, gang, [each.pod for each in members], members[0].account)
    groups: Groups = {}
    for waiter in members:
        groups.setdefault(Shape.of(waiter.pod, run.state.neighbours), []).append(waiter)
    for shape, waiters in stand_ins.items():
        groups.setdefault(shape, []).extend(waiters)
    gang.core = Application(groups, gang=gang.key, topology=gang.topology, followers=followers)
    run.state.backlog.add(gang.core)
