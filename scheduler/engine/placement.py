"""Find nodes for an application, or the reason why there are none."""

from scheduler.engine.backlog import Application
from scheduler.engine.bounds import is_hopeless
from scheduler.engine.fill import fill
from scheduler.engine.run import Run
from scheduler.engine.search import Search, Verdict
from scheduler.engine.shortfall import diagnose, gave_up
from scheduler.engine.transaction import Transaction
from scheduler.model.waits import Wait

# The pause before a line is searched again, per step that its last search took.
_PAUSE_PER_STEP = 0.003


def place(run: Run, transaction: Transaction, application: Application) -> Wait | None:
    """Place every member in the transaction, or say why that is not possible."""
    groups, checkpoint = application.groups, transaction.checkpoint()
    run.state.nominations.view_as(application.priority)
    if not (left := fill(run, transaction, groups)):
        return None
    wait = diagnose(run, application, left)
    # Where no member was placed, or all are alike and independent, there was no choice to regret.
    if transaction.checkpoint() == checkpoint or (len(groups) == 1 and next(iter(groups)).is_independent):
        return wait
    transaction.rollback(checkpoint)
    if is_hopeless(run, {shape: len(members) for shape, members in groups.items()}):
        return wait
    return _search(run, transaction, application, wait)


def _search(run: Run, transaction: Transaction, application: Application, wait: Wait) -> Wait | None:
    """A gang that is hard to place must not take the time of all the others whenever a pod ends."""
    line, steps = application.line, run.steps
    if run.now < line.next_search:
        run.state.backlog.postponed[line] = None
        return line.wait or wait
    verdict = Search(run, transaction, application.groups).find()
    run.budget -= run.steps - steps
    if verdict is Verdict.PLACED:
        return None
    line.next_search = run.now + (run.steps - steps) * _PAUSE_PER_STEP
    return gave_up(application, wait) if verdict is Verdict.GAVE_UP else wait
