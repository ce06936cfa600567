"""Tell apart the work that lacks room from the work that only lacks its turn, for which no node should be bought."""

import math

from scheduler.engine.cluster.queues import queue_of
from scheduler.engine.placing.placement import fits
from scheduler.engine.placing.shortfall import subject
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.applications import Line
from scheduler.model.moments import moment
from scheduler.model.waits import Reason, Wait


def find_turns(run: Run) -> None:
    """For all the lines that failed in this cycle at once, since lifting the holds is what costs."""
    state, backlog = run.state, run.state.backlog
    if not (state.holds.by_node or backlog.turns):
        return
    failed = [line for line in run.failed if line.applications]
    lines = [line for line in failed if line in backlog.blocked[Reason.UNSCHEDULABLE] and not line.promise]
    holds = state.holds.over_room_for([shape.requests for line in lines for shape in line.shapes])
    with state.holds.lifted(holds):
        fitting = {line for line in lines if holds and _fits(run, line)}
    for line in failed:
        if (line in fitting) != (line in backlog.turns):
            backlog.retell(line, line.applications)
        if line in fitting:
            backlog.turns[line] = None
        else:
            backlog.turns.pop(line, None)


def turn_wait(state: State, line: Line) -> Wait:
    cause = f"This {subject(line.head)} in queue {queue_of(line.account)} fits only in room held for another gang"
    reservation = state.reservations.current
    if reservation and reservation.promise.holds and reservation.starts_by < math.inf:
        remedy = "wait for that gang to start, or set an activeDeadlineSeconds that ends before then"
        return Wait(
            Reason.WAITING_FOR_TURN, cause, remedy, f"The reserved gang starts by {moment(reservation.starts_by)}"
        )
    return Wait(Reason.WAITING_FOR_TURN, cause, "wait for that gang to start")


def _fits(run: Run, line: Line) -> bool:
    with run.guarding(line.head.first), Transaction(run.state) as trial:
        return fits(run, trial, line.head)
    return False
