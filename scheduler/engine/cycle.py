"""One slice of scheduling."""

from scheduler.engine.actions.admit import admit
from scheduler.engine.actions.allocate import allocate
from scheduler.engine.actions.explain import explain
from scheduler.engine.actions.preempt import preempt
from scheduler.engine.actions.release import release_short_gangs
from scheduler.engine.actions.reserve import reserve
from scheduler.engine.actions.resume import resume
from scheduler.engine.actions.wake import wake_helped, wake_outdated
from scheduler.engine.plan import Plan
from scheduler.engine.run import Run, Stopwatch
from scheduler.engine.state import State

# Pods tried per cycle: some milliseconds of work, after which the caller can see to its I/O.
SLICE = 64


def cycle(state: State, now: float, stopwatch: Stopwatch, budget: int = SLICE) -> Plan:
    """Decide what starts next. Started pods are assumed in the state; the caller binds them."""
    run = Run(state, now, stopwatch, budget)
    began = run.lap_began
    if _take_in_changes(run):
        _start_what_fits(run)
        _make_room(run)
        _give_reasons(run)
    if state.backlog.ready or state.changes:
        run.wake_at(now)
    run.plan.seconds = stopwatch() - began
    return run.plan


def keep_warm(state: State, now: float, stopwatch: Stopwatch) -> Plan:
    """For a replica that does not lead: take in changes, so that they do not pile up, and start nothing."""
    run = Run(state, now, stopwatch, SLICE)
    state.order.forget()
    if admit(run):
        wake_helped(run)
    return run.plan


def _take_in_changes(run: Run) -> bool:
    """Returns whether all are in."""
    if not admit(run) or resume(run):
        return False
    wake_helped(run)
    return True


def _start_what_fits(run: Run) -> None:
    while allocate(run):  # it stopped for a preemptor
        preempt(run)


def _make_room(run: Run) -> None:
    preempt(run)
    reserve(run)
    release_short_gangs(run)


def _give_reasons(run: Run) -> None:
    explain(run)
    wake_outdated(run)
