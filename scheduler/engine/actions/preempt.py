"""The preempt action: which blocked lines get a search for victims, and when."""

import math
from itertools import islice

from scheduler.engine.actions.preemption_round import PreemptionRound
from scheduler.engine.eviction.standing import may_preempt
from scheduler.engine.run import PAUSE_PER_STEP, Run
from scheduler.engine.state import State
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.applications import Line, by_rank
from scheduler.engine.work.fairness import FairOrder

_STEPS_PER_CYCLE = 400
_LINES_PER_CYCLE = 64
_LINES_PER_STEP = 20  # for the check that most lines fail
_LEAST_PAUSE = 0.1
# Weighing all running pods costs more than a search, so preemptors that come in a stream are left to gather.
_PAUSE_PER_THOUSAND = 0.004


def contend(run: Run, line: Line) -> bool:
    """Note a line that has just failed. Returns whether a search for its victims is due."""
    backlog, promise = run.state.backlog, line.promise
    if promise and promise.is_firm:
        is_due = promise.is_in_doubt or not promise.awaited
    elif line in backlog.postponed or line not in run.failed or not may_preempt(run.state, line.head):
        backlog.set_hindrance(line, None)
        return False
    elif not (is_due := line.next_preemption <= run.now):
        backlog.hopeful[line] = None
    if is_due:
        backlog.contenders[line] = None
    return is_due


def preempt(run: Run) -> None:
    backlog, steps = run.state.backlog, run.steps
    if run.now < backlog.next_preemption:
        run.wake_at(backlog.next_preemption)
        return
    hopeful = _due_for_screening(run)
    if hopeful or backlog.contenders:
        with run.acting("preempt"), Transaction(run.state) as future:
            searches = PreemptionRound(run, future)
            searches.screen(hopeful)
            screening, last_step = run.steps - steps, run.steps + _STEPS_PER_CYCLE + len(searches.leaving) // 2
            while run.steps < last_step and (line := _next_contender(run.state)):
                searches.serve(line)
            steps = run.steps - screening * bool(hopeful)
            run.state.begin_evicting(searches.taken)
        if searches.taken and not backlog.contenders:
            backlog.next_preemption = run.now + len(run.state.tenants.pods) // 1000 * _PAUSE_PER_THOUSAND
    if run.steps > steps:
        backlog.next_screening = run.now + max(_LEAST_PAUSE, (run.steps - steps) * PAUSE_PER_STEP)
    if backlog.contenders:
        run.wake_at(run.now)
    if backlog.hopeful or backlog.is_sweep_owed:
        run.wake_at(max(backlog.next_screening, run.now + _LEAST_PAUSE))
    run.wake_at(max(backlog.victims_ripen_at, backlog.next_screening))


def _due_for_screening(run: Run) -> list[Line]:
    """Any pod that comes or goes could give any blocked line victims, so that is looked into at leisure."""
    state, backlog = run.state, run.state.backlog
    if run.now < backlog.next_screening:
        return []
    if backlog.victims_ripen_at <= run.now:
        backlog.victims_ripen_at, backlog.is_sweep_owed = math.inf, True
    if backlog.is_sweep_owed and len(backlog.hopeful) < _LINES_PER_CYCLE:
        lines, backlog.is_sweep_owed = backlog.short_of_room_or_quota(), False
        run.steps += math.ceil(len(lines) / _LINES_PER_STEP)
        for line in lines:
            if not line.is_preempting and (line.hindrance or may_preempt(state, line.head)):
                backlog.hopeful[line] = None
    due = []
    for line in list(islice(backlog.hopeful, _LINES_PER_CYCLE)):
        del backlog.hopeful[line]
        if line.next_preemption > run.now:
            backlog.hopeful[line] = None
        else:
            due.append(line)
    return due


def _next_contender(state: State) -> Line | None:
    """A line that has been woken may fit as it is, so it is tried again first."""
    contenders = state.backlog.contenders
    while lines := list(islice(contenders, _LINES_PER_CYCLE)):
        for line in lines:
            if line.ready:
                del contenders[line]
        heads = {line.account: line.head for line in sorted(lines, key=by_rank, reverse=True) if not line.ready}
        if heads:
            return next(FairOrder(state.queues, state.nodes, heads).turns(heads.get)).line
    return None
