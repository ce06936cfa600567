"""Pass each parked line's reason on to the pods in it that have not heard it."""

from scheduler.engine.actions.limits import forecast, is_limited
from scheduler.engine.actions.turns import find_turns, turn_wait
from scheduler.engine.run import Run
from scheduler.model.waits import Reason

# The pause after a forecast, per step that it took. It keeps forecasts to a few percent of a core.
_PAUSE_PER_STEP = 0.0005


def explain(run: Run) -> None:
    state, backlog = run.state, run.state.backlog
    find_turns(run)
    no_room = backlog.blocked[Reason.UNSCHEDULABLE]
    is_forecast_current = not no_room or _refresh_forecast(run)
    for line in list(backlog.to_explain):
        if line.ready or line.wait is None:
            del backlog.to_explain[line]
            continue
        if not is_forecast_current and line in no_room and is_limited(state.queues, line):
            continue
        del backlog.to_explain[line]
        own = line.promise.wait if line.promise else turn_wait(state, line) if line in backlog.turns else line.wait
        own = line.hindrance.added_to(own) if line.hindrance else own
        for application in backlog.untold.pop(line):
            past_limit = line.cutoff is not None and application.rank >= line.cutoff
            wait = line.overflow if line.overflow and past_limit else own
            run.tell((*application.members, *application.followers), wait)


def _refresh_forecast(run: Run) -> bool:
    state = run.state
    if not state.queues.has_limits:
        return True
    if run.now < state.next_forecast:
        run.wake_at(state.next_forecast)
        return False
    lines = state.backlog.blocked[Reason.UNSCHEDULABLE]
    steps = forecast(state, [line for line in lines if not line.promise and is_limited(state.queues, line)])
    state.next_forecast = run.now + max(steps, len(lines) / 10) * _PAUSE_PER_STEP
    return True
