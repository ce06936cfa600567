"""The room and quota that stand-ins took, held until the real members draw on it or its time is up."""

from collections import Counter

from msgspec.structs import replace

from scheduler.engine.cluster.holds import Hold, Remainder
from scheduler.engine.cluster.queues import account_of_bound, queue_of
from scheduler.engine.holding.stand_ins import stand_ins_for
from scheduler.engine.placing.fill import fill
from scheduler.engine.placing.topology import home_of
from scheduler.engine.plugins.gang_domain import within_home
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.applications import Application, Seats, Waiter
from scheduler.engine.work.gangs import Gang
from scheduler.model.gangs import GangKey
from scheduler.model.groups import Group
from scheduler.model.pods import Pod
from scheduler.model.resources import PODS, Totals, add, shortfall


def hold_remainder(run: Run, gang: Gang, seats: Seats, since: float) -> None:
    """One hold for each role on each node."""
    state = run.state
    totals: dict[tuple[str, str], tuple[Waiter, Totals]] = {}
    for waiter, node in seats.items():
        add(totals.setdefault((waiter.role, node), (waiter, {}))[1], waiter.pod.requests)
    if gang.key in state.remainders:  # an earlier run's
        _end(state, gang.key)
    if totals:
        remainder = state.remainders[gang.key] = Remainder(since + _hold_seconds(state, gang))
        for (role, node), (waiter, total) in totals.items():
            pod = replace(waiter.pod, node=node, queue=queue_of(waiter.account), requests=tuple(total.items()))
            remainder.holds.setdefault(role, {})[node] = state.occupancy.hold(pod)
        run.wake_at(remainder.until)
    gang.stand_ins, gang.stand_in_counts = {}, Counter()


def restore_remainders(run: Run) -> None:
    """For a new leader. It holds as much as still fits, for the time that is left."""
    state = run.state
    for key in list(state.remainders):
        _end(state, key)
    for gang in state.gangs.values():
        if gang.group and gang.group.total and gang.running and gang.finishing_run != gang.run:
            pods = sorted((state.bound[uid] for uid in gang.running), key=lambda pod: pod.age)
            since = min(pod.started for pod in pods) - state.clock_offset
            if since + _hold_seconds(state, gang) > run.now:
                with run.guarding(pods[0]):
                    hold_remainder(run, gang, _seat_stand_ins(run, gang, pods), since)
                _refile(state, gang.key)


def _seat_stand_ins(run: Run, gang: Gang, pods: list[Pod]) -> Seats:
    state = run.state
    with Transaction(state) as trial, run.confined(within_home(state.nodes, home_of(state, gang))):
        fill(run, trial, stand_ins_for(run, gang, pods, account_of_bound(pods[0])))
        return trial.seats


def end_remainders(run: Run) -> None:
    state = run.state
    for key, remainder in list(state.remainders.items()):
        gang = state.gangs.get(key)
        if remainder.until <= run.now or not (gang and gang.running) or key in state.released:
            _end(state, key)
        else:
            run.wake_at(remainder.until)


def role_held_for(state: State, key: GangKey, waiter: Waiter) -> tuple[GangKey, str] | None:
    holds = state.remainders[key].holds if key in state.remainders else {}
    return next(((key, role) for role in (waiter.role, "") if role in holds), None)


def remainder_for(state: State, application: Application) -> list[Hold]:
    return list(_holds_of(state, application).values())


def likeliest_hold(state: State, application: Application) -> list[Hold]:
    """One that would do alone. Lifting them all for each member would cost the square of the gang."""
    requests = application.first.requests
    for hold in _holds_of(state, application).values():
        held = dict(hold.pod.requests)
        if not shortfall(held, [each for each in requests if each[0] in held]):
            return [hold]
    return []


def draw(state: State, application: Application, pod: Pod) -> bool:
    """Take a member that has started out of what is held. Returns whether that was the last of its role's."""
    holds = _holds_of(state, application)
    if not (application.draws and holds):
        return False
    key, role = application.draws
    group = state.gangs[key].group or Group()
    declared = dict(group.total).keys() - {PODS}
    asked = [each for each in pod.requests if each[0] in declared]
    left = dict(next((each.requests for each in group.expected if each.role == role), asked))
    for node in dict.fromkeys([pod.node, *(each.pod.node for each in likeliest_hold(state, application)), *holds]):
        if not left:
            break
        if hold := holds.pop(node, None):
            rest, left = shortfall(left, hold.pod.requests), shortfall(dict(hold.pod.requests), left.items())
            state.occupancy.end_hold(hold)
            if rest:
                holds[node] = state.occupancy.hold(replace(hold.pod, requests=tuple(rest.items())))
    if holds:
        return False
    del state.remainders[key].holds[role]
    if not state.remainders[key].holds:
        del state.remainders[key]
    _refile(state, key)
    return True


def _holds_of(state: State, application: Application) -> dict[str, Hold]:
    if application.draws and (remainder := state.remainders.get(application.draws[0])):
        return remainder.holds.get(application.draws[1], {})
    return {}


def _hold_seconds(state: State, gang: Gang) -> float:
    """A group's own timeout is its user's to set, so it can only shorten the time."""
    return min((gang.group or Group()).timeout or state.config.gang_timeout, state.config.gang_timeout)


def _end(state: State, key: GangKey) -> None:
    for holds in state.remainders.pop(key).holds.values():
        for hold in holds.values():
            state.occupancy.end_hold(hold)
    _refile(state, key)


def _refile(state: State, key: GangKey) -> None:
    if gang := state.gangs.get(key):
        gang.touched |= gang.waiting
        state.changes.gangs[key] = None
