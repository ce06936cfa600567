"""The allocate action: try applications in order, and start each that fits."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext

from scheduler.engine.admit import regroup
from scheduler.engine.backlog import Application, Line
from scheduler.engine.fairness import fair_order
from scheduler.engine.holds import holds_lifted
from scheduler.engine.limits import limit_wait
from scheduler.engine.placement import place
from scheduler.engine.plan import Failure, Start
from scheduler.engine.quota import find_excesses, within_guarantee
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.transaction import Transaction
from scheduler.model.waits import Reason, Wait

_OWN, _ANCESTORS = slice(1), slice(1, None)


def allocate(run: Run) -> None:
    if not run.state.backlog.ready:
        return
    with run.acting("allocate"):
        for application in _in_order(run.state):
            if wait := _still_short(run.state, application.line):
                run.state.backlog.park(application.line, wait)
                continue
            run.budget -= len(application.members)
            run.plan.applications_tried[application.profile, run.action] += 1
            with holds_lifted(run.state, application) if application.mends else nullcontext():
                wait = _start(run, application)
            if wait:
                run.state.backlog.park(application.line, wait)
                run.plan.failures.append(Failure(application.profile, len(application.members), run.lap()))
            if run.budget <= 0:
                break


def _in_order(state: State) -> Iterator[Application]:
    """Short gangs, work within its own queue's guarantee, work within an ancestor's, and the rest."""
    ready = state.backlog.ready

    def first(account: str) -> Application | None:
        return ready[account][0].applications[0] if account in ready else None

    def first_if_short(account: str) -> Application | None:
        application = first(account)
        return application if application and application.mends else None

    yield from fair_order(state, list(ready), first_if_short)
    yield from _guaranteed(state, _OWN)
    yield from _guaranteed(state, _ANCESTORS)
    yield from fair_order(state, list(ready), first)


def _guaranteed(state: State, levels: slice) -> Iterator[Application]:
    tree, ready = state.queues, state.backlog.ready
    # Allocations only grow during a cycle, so a line that was passed over need not be looked at again.
    passed: Counter[str] = Counter()

    def first_within(account: str) -> Application | None:
        queues = [queue for queue in tree.path(account)[levels] if queue.guaranteed]
        lines = ready.get(account, [])
        while queues and passed[account] < len(lines):
            line = lines[passed[account]]
            if any(within_guarantee(tree, queue, line.asked) for queue in queues):
                return line.applications[0]
            passed[account] += 1
        return None

    return fair_order(state, list(ready), first_within)


def _still_short(state: State, line: Line) -> Wait | None:
    """One freed GPU wakes every line that wants one. Once it is taken again, the rest need no try."""
    wait, backlog = line.wait, state.backlog
    if (
        wait is None
        or wait.queue
        or not wait.resource
        or line in backlog.outdated
        or line in backlog.untold
        or line.applications[0].mends
    ):
        return None
    state.nominations.view_as(line.applications[0].priority)
    most = int(state.nodes.free(wait.resource).max(initial=0))
    return wait if all(dict(shape.requests).get(wait.resource, 0) > most for shape in line.shapes) else None


def _start(run: Run, application: Application) -> Wait | None:
    """A fault in placing one application is undone by its transaction, and must not stop the others."""
    with Transaction(run.state) as transaction:
        try:
            if wait := _try(run, transaction, application):
                return wait
        except Exception as error:
            run.plan.errors.append((application.members[0].pod, error))
            return Wait(Reason.SCHEDULER_ERROR, "Berth failed while placing it", "report the error in Berth's log")
        pods = transaction.commit()
    choices = list(dict.fromkeys(choice for member in application.members for choice in member.choices))
    run.plan.starts.append(Start(pods, application.gang, bool(application.mends), choices, run.lap(), run.lap_began))
    if application.gang:  # its elastic members compete from now on
        gang = run.state.gangs[application.gang]
        gang.unconfirmed_run = gang.run
        gang.preparing = [member for member in application.members if member.choices]
        regroup(run, gang)
    return None


def _try(run: Run, transaction: Transaction, application: Application) -> Wait | None:
    tree, asked = run.state.queues, application.line.asked
    if excesses := find_excesses(tree, tree.path(application.account), asked):
        return limit_wait(application, excesses)
    transaction.take_quota(application.account, asked)
    return place(run, transaction, application)
