"""Making and ending the promises of room to preemptors and to the reserved gang."""

from collections.abc import Iterable

from msgspec.structs import replace

from scheduler.engine.cluster.holds import Hold
from scheduler.engine.cluster.queues import queue_of
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.work.applications import Application, Promise, Seats
from scheduler.model.pods import Pod
from scheduler.model.waits import Wait

# A preemptor's room is checked this often, for pods that overstay or that other schedulers put there.
_CHECK_EVERY = 10.0


def make_promise(
    run: Run, application: Application, seats: Seats, wait: Wait, awaited: Iterable[Pod], *, is_firm: bool
) -> Promise:
    """Give the application a line of its own, parked until a pod that it awaits has gone."""
    state, earlier = run.state, application.line
    state.backlog.withdraw(application)
    if application.promise:
        _void(state, application.promise)
    promise = Promise(
        sorted(application.everyone, key=lambda each: each.is_stand_in),
        is_firm,
        wait,
        next_check=run.now + _CHECK_EVERY,
    )
    promise.awaited = {pod.uid for pod in awaited}
    queue = queue_of(application.account) if is_firm else ""  # a reservation's quota is held by `bars`
    for member, node in seats.items():
        promise.holds[member] = state.occupancy.hold(replace(member.pod, node=node, queue=queue), is_firm=is_firm)
    for member in promise.members:
        member.promise = promise
    state.promises[promise] = None
    state.backlog.add(application)
    state.backlog.park(application.line, earlier.wait or wait)
    application.line.hindrance = None if is_firm else earlier.hindrance
    if not promise.awaited:
        state.backlog.wake(application.line)
    return promise


def drop_promise(state: State, promise: Promise) -> None:
    application = promise.application
    state.backlog.withdraw(application)
    _void(state, promise)
    if application:
        state.backlog.add(application)


def review_promises(run: Run) -> None:
    """Drop those that have lost a member, and wake those whose room may be free, or may have gone."""
    state, changes = run.state, run.state.changes
    gone = {uid for uid in changes.departed if not (uid in state.bound and state.bound[uid].takes_room)}
    changes.departed.clear()
    for promise in list(state.promises):
        if (application := promise.application) is None:
            drop_promise(state, promise)
            continue
        is_due = promise.is_firm and promise.next_check <= run.now
        was_refiled = application.line.wait is None
        if changes.nodes or is_due or was_refiled or not promise.awaited.isdisjoint(gone):
            state.backlog.wake(application.line)
            promise.awaited -= gone
            promise.is_in_doubt |= changes.nodes or is_due or was_refiled
        if is_due:
            promise.next_check = run.now + _CHECK_EVERY
    run.wake_at(min([promise.next_check for promise in state.promises if promise.is_firm], default=float("inf")))


def own_holds(application: Application) -> Iterable[Hold]:
    return application.promise.holds.values() if application.promise else ()


def _void(state: State, promise: Promise) -> None:
    del state.promises[promise]
    for hold in promise.holds.values():
        state.occupancy.end_hold(hold)
    for member in promise.members:
        member.promise = None
        member.wasted_rounds += promise.has_victims
    if not promise.is_firm:
        state.reservations.current, state.reservations.next_due = None, float("-inf")
        state.changes.freed_quota = state.changes.holds = True
