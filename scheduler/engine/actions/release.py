"""The release action: a gang that has stayed short for `gangTimeout` is evicted whole, and backs off.

A gang that once had its minimum may be doing useful work, so it goes only if something waiting can use its room.
"""

import math
from itertools import islice

from scheduler.engine.eviction.leaving import staying_members
from scheduler.engine.holding.promises import own_holds
from scheduler.engine.placing.placement import fits
from scheduler.engine.plan import Cause, Eviction, Victim
from scheduler.engine.run import PAUSE_PER_STEP, Run
from scheduler.engine.state import Released, State
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.applications import Line
from scheduler.engine.work.gangs import Gang, choose_members, run_id
from scheduler.model.pods import Phase

_UNTIL_A_CHANGE = math.inf  # as the time at which a gang is next considered
_LEAST_PAUSE = 2.0
_LINES_PER_STEP = 10
_MOST_LINES_TRIED = 32
# In units of gangTimeout. The back-off doubles with each release, and is forgotten after twice the longest.
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.2, 12


def release_short_gangs(run: Run) -> None:
    state, backlog = run.state, run.state.backlog
    if not state.short_gangs:
        return
    backlog.is_release_review_owed |= bool(run.failed)
    if backlog.is_release_review_owed and backlog.next_release_review <= run.now:
        backlog.is_release_review_owed = False
        state.short_gangs |= {key: run.now for key, due in state.short_gangs.items() if due == _UNTIL_A_CHANGE}
    for key in [key for key, due in state.short_gangs.items() if due <= run.now]:
        if backlog.ready or run.budget <= 0 or run.plan.releases:  # what is ready might mend it, or need no room
            break
        _consider(run, state.gangs[key])
    run.wake_at(min(state.short_gangs.values(), default=math.inf))
    if backlog.is_release_review_owed and _UNTIL_A_CHANGE in state.short_gangs.values():
        run.wake_at(backlog.next_release_review)


def _consider(run: Run, gang: Gang) -> None:
    state, key, steps = run.state, gang.key, run.steps
    if not gang.is_short or key in state.released or not (pods := staying_members(state, gang)):
        del state.short_gangs[key]
    elif not (why := _reason_to_release(run, gang)):
        state.short_gangs[key] = _UNTIL_A_CHANGE
        pause = (run.steps - steps + 1) * PAUSE_PER_STEP
        state.backlog.next_release_review = max(state.backlog.next_release_review, run.now + _LEAST_PAUSE) + pause
    elif budget := state.budgets.against(state.budgets.price(pods), state.spent_budgets()):
        run.plan.kept_gangs.append((key, budget))  # evicting a part would lose work and free too little
        state.short_gangs[key] = run.now + max(_LEAST_PAUSE, state.config.gang_timeout / 10)
    else:
        _release(run, gang, why)


def end_gang_backoffs(run: Run) -> None:
    state, longest = run.state, _LONGEST_BACKOFF * run.state.config.gang_timeout
    for key, until in list(state.released.items()):
        if until > run.now:
            run.wake_at(until)
            continue
        if key in state.gangs and not state.evicting.isdisjoint(state.gangs[key].running):
            continue  # or its waiting members would bind alone, into the room of the ones that have gone
        del state.released[key]
        if key in state.gangs:
            state.changes.gangs[key] = None
    while state.releases and next(iter(state.releases.values())).at + 2 * longest < run.now:
        del state.releases[next(iter(state.releases))]


def _reason_to_release(run: Run, gang: Gang) -> str:
    lacking, minimum = gang.lacking(), gang.minimum().members
    missing, _ = choose_members((each for each in gang.waiting.values() if each.pod.phase is Phase.PENDING), lacking)
    if gang.is_rolling or not (missing or gang.is_wounded):  # its controller is at work, or it may be winding down
        return ""
    if len(missing) == lacking.members and all(each.promise for each in missing):  # their room is on its way
        return ""
    what = "could not be placed" if missing else "went unreplaced"
    stuck = f"{lacking.members} of its minimum of {minimum} {what} for at least {run.state.config.gang_timeout:g} s"
    # A run is named after its first members. So after a restart, those that complete the name were never bound.
    if gang.run and gang.run in (gang.unconfirmed_run, run_id([*gang.running, *(each.pod.uid for each in missing)])):
        return f"it never started whole: {stuck}"
    return f"{stuck}, and waiting work can use its room" if _is_room_wanted(run, gang) else ""


def _is_room_wanted(run: Run, gang: Gang) -> bool:
    """Whether something would start in its room that the room of earlier releases will not serve."""
    state = run.state
    pods, blocked = staying_members(state, gang), state.backlog.short_of_room_or_quota()
    run.steps += len(blocked) // _LINES_PER_STEP
    # Other schedulers' nominations close the least room to the highest priority.
    state.nominations.view_as(max([line.head.priority for line in blocked], default=0))
    with run.acting("release"), Transaction(state) as transaction:
        for uid in state.evicting:
            if state.bound[uid].takes_room:
                transaction.evict(state.bound[uid])
        before = transaction.checkpoint()
        for pod in pods:
            transaction.evict(pod)
        rows = state.nodes.rows_of({pod.node for pod in pods})
        with state.holds.lifted(state.reservations.holds):
            most = {resource: int(state.nodes.free(resource)[rows].max(initial=0)) for resource in state.nodes.offered}
        lines = islice((line for line in blocked if _might_gain(state, line, gang, most)), _MOST_LINES_TRIED)
        gaining = [line for line in lines if _would_start(run, transaction, line)]
        transaction.rollback(before)
        return any(not _would_start(run, transaction, line) for line in gaining)


def _might_gain(state: State, line: Line, gang: Gang, most: dict[str, int]) -> bool:
    membership = line.head.first.membership
    if membership and (membership.gang == gang.key or membership.gang in state.released):
        return False
    if line.is_preempting or line.excesses(state.queues):
        return False
    was_at_limit = line.wait is not None and bool(line.wait.queue)
    return was_at_limit or any(
        all(amount <= most.get(name, 0) for name, amount in shape.requests) for shape in line.shapes
    )


def _would_start(run: Run, transaction: Transaction, line: Line) -> bool:
    application, checkpoint = line.head, transaction.checkpoint()
    run.budget -= len(application.members)
    run.plan.applications_tried[application.profile, run.action] += 1
    would_start = False
    with run.guarding(application.first), run.state.holds.lifted(own_holds(application)):
        would_start = not line.excesses(run.state.queues) and fits(run, transaction, application)
    transaction.rollback(checkpoint)
    return would_start


def _release(run: Run, gang: Gang, why: str) -> None:
    state, key = run.state, gang.key
    count = earlier.times + 1 if (earlier := state.releases.pop(key, None)) else 1
    backoff = min(_FIRST_BACKOFF * 2 ** min(count - 1, 16), _LONGEST_BACKOFF) * state.config.gang_timeout
    state.releases[key] = Released(count, run.now)
    state.released[key] = run.now + backoff
    state.begin_evicting(pods := staying_members(state, gang))
    state.comebacks.expect(pods, run.now)
    del state.short_gangs[key]
    state.changes.gangs[key] = None
    message = f"Gang {key.name} is released, because {why}. It may start again in {backoff:g} s."
    run.plan.releases.append(Eviction([Victim(pod, Cause.RELEASE, message) for pod in pods]))
