"""The allocate action: try applications in order, and start each that fits."""

from scheduler.engine.actions.limits import limit_wait, limits_in_the_way
from scheduler.engine.actions.preempt import contend
from scheduler.engine.actions.regroup import regroup
from scheduler.engine.actions.reserve import due_at
from scheduler.engine.holding.lost_members import fill_vacancy, vacancies_for
from scheduler.engine.holding.promises import drop_promise, own_holds
from scheduler.engine.holding.remainders import draw, hold_remainder, likeliest_hold, remainder_for
from scheduler.engine.placing.placement import fits, place, take_promised_seats
from scheduler.engine.placing.topology import is_at_home
from scheduler.engine.plan import Failure, Start
from scheduler.engine.run import Run
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.applications import Application, Line
from scheduler.model.waits import FAULT, Reason, Wait

_HOLDS_PER_TRY = 32


def allocate(run: Run) -> bool:
    """Returns True if it stopped for a preemptor, which may need the very room that the next application would take."""
    state = run.state
    state.order.catch_up()
    if not state.backlog.ready or run.budget <= 0:
        return False
    has_contender = False
    with run.acting("allocate"):
        for application in state.order.turns(state.reservations.application, has_promises=bool(state.promises)):
            line = application.line
            if wait := _still_short(run, line):
                _park(run, line, wait)
                continue
            run.plan.applications_tried[application.profile, run.action] += 1
            with Transaction(state) as transaction:
                if not (wait := _try_safely(run, transaction, application)):
                    if has_contender:
                        return True
                    _start(run, transaction, application)
            # Work with a promise is tried often and first, and must leave the rest their turn.
            run.budget -= 1 if wait and line.promise else len(application.everyone)
            if wait:
                run.plan.failures.append(Failure(application.profile, len(application.members), run.lap()))
                _park(run, line, wait)
                has_contender |= contend(run, line)
            if run.budget <= 0:
                break
    return False


def _still_short(run: Run, line: Line) -> Wait | None:
    """One freed GPU wakes every line that wants one. Once it is taken again, the rest need no try."""
    state, wait, backlog = run.state, line.wait, run.state.backlog
    if wait is None or wait.queue or not wait.resource or line in backlog.outdated or line in backlog.untold:
        return None
    if line.promise or line.head.is_owed_room or _loan_for(run, line.head):
        return None
    state.nominations.view_as(line.head.priority)
    most = int(state.nodes.free(wait.resource).max(initial=0))
    return wait if all(dict(shape.requests).get(wait.resource, 0) > most for shape in line.shapes) else None


def _park(run: Run, line: Line, wait: Wait) -> None:
    state = run.state
    state.backlog.park(line, wait)
    if wait.reason is not Reason.SCHEDULER_ERROR:
        run.failed[line] = None
        state.reservations.next_due = min(state.reservations.next_due, due_at(state, line))


def _try_safely(run: Run, transaction: Transaction, application: Application) -> Wait | None:
    with run.guarding(application.first):
        if not (application.promise or application.is_owed_room):
            return _try(run, transaction, application)
        state = run.state
        own = [*own_holds(application), *vacancies_for(state, application)]
        if likeliest := likeliest_hold(state, application):
            with state.holds.lifted(own + likeliest):
                if not _try(run, transaction, application):
                    return None
            transaction.rollback()
        with state.holds.lifted(own + remainder_for(state, application)):
            return _try(run, transaction, application)
    return FAULT


def _try(run: Run, transaction: Transaction, application: Application) -> Wait | None:
    """On the nodes promised to it, or else on any, or else in room that the reservation lends it."""
    state = run.state
    if excesses := limits_in_the_way(run, application):
        return limit_wait(application, excesses, state.queues.running)
    if application.promise and _take_up_promise(run, transaction, application):
        wait = None
    elif (wait := place(run, transaction, application)) and (action := _loan_for(run, application)):
        transaction.rollback()
        wait = None if _borrow(run, transaction, application, action) else wait
    if not wait:
        transaction.take_quota(application.account, application.line.asked)
    return wait


def _take_up_promise(run: Run, transaction: Transaction, application: Application) -> bool:
    """Another hold on a preemptor's node stands for pods that have yet to leave it, and those still count."""
    assert application.promise
    holds, promise = run.state.holds, application.promise
    with holds.lifted(holds.on(promise.nodes) if promise.is_firm else ()):
        return take_promised_seats(run, transaction, application)


def _loan_for(run: Run, application: Application) -> str:
    """The action under which it may use the reserved nodes, if any."""
    reservations = run.state.reservations
    if not (reservations.current and reservations.current.promise.holds) or reservations.application is application:
        return ""
    if reservations.yields_to(run.state.queues, application):
        return "allocate"
    return "backfill" if reservations.can_lend_to(application, run.wall) else ""


def _borrow(run: Run, transaction: Transaction, application: Application, action: str) -> bool:
    state = run.state
    reserved = set(state.reservations.holds)
    run.budget -= len(reserved) // _HOLDS_PER_TRY
    with run.acting(action):
        run.plan.applications_tried[application.profile, action] += action == "backfill"
        holds = state.holds.over_room_for([shape.requests for shape in application.groups])
        with state.holds.lifted(reserved.intersection(holds)):
            return bool(holds) and fits(run, transaction, application)


def _start(run: Run, transaction: Transaction, application: Application) -> None:
    state, promise = run.state, application.promise
    has_stand_ins = len(application.everyone) > len(application.members)
    stand_ins = transaction.vacate_stand_ins() if has_stand_ins else {}
    pods = transaction.commit(is_elastic=not (application.gang or application.mends))
    choices = list(dict.fromkeys(choice for member in application.members for choice in member.choices))
    run.plan.starts.append(Start(pods, application.gang, bool(application.mends), choices, run.lap(), run.lap_began))
    if application.mends:
        fill_vacancy(state, application, pods[0].node)
    if promise:
        drop_promise(state, promise)
        for member in promise.members:
            member.wasted_rounds = 0
            member.has_preempted = promise.has_victims
        if not promise.is_firm:
            run.plan.reservations.append((application.profile, "started"))
    elif state.reservations.current and state.holds.on(pod.node for pod in pods):
        state.changes.holds = True
        run.plan.backfilled[application.profile] += len(pods) * (_loan_for(run, application) == "backfill")
    if application.gang:  # its elastic members compete from now on
        gang = state.gangs[application.gang]
        gang.unconfirmed_run = gang.run
        gang.preparing = [member for member in application.members if member.choices]
        hold_remainder(run, gang, stand_ins, run.now)
        regroup(run, gang)
    elif membership := pods[0].membership:  # the members behind it may have lost their held room, or found a home
        gang = state.gangs[membership.gang]
        if draw(state, application, pods[0]) or (gang.home and not is_at_home(state, gang.home, pods[0].node)):
            regroup(run, gang)
