"""Find nodes for an application, or the reason why there are none."""

from scheduler.engine.placing.bounds import is_hopeless
from scheduler.engine.placing.eligibility import feasible_nodes
from scheduler.engine.placing.fill import fill, put
from scheduler.engine.placing.search import Search, Verdict
from scheduler.engine.placing.shortfall import diagnose, gave_up
from scheduler.engine.placing.topology import confinements, is_in_one_domain
from scheduler.engine.placing.topology_waits import no_domain
from scheduler.engine.run import PAUSE_PER_STEP, Run
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.applications import Application, Groups, Line, Seats
from scheduler.model.waits import Wait


class _Pacing:
    """A gang that is hard to place must not take the time of all the others whenever a pod ends."""

    def __init__(self, run: Run, line: Line) -> None:
        self.may_search = line.next_search <= run.now
        self._run, self._line, self._first_step = run, line, run.steps

    @property
    def steps(self) -> int:
        return self._run.steps - self._first_step

    def note_failure(self) -> None:
        """A search that was made starts a pause. One that was skipped is made when the pause ends."""
        if self.may_search:
            self._line.next_search = self._run.now + self.steps * PAUSE_PER_STEP
        else:
            self._run.state.backlog.postponed[self._line] = None


def place(run: Run, transaction: Transaction, application: Application) -> Wait | None:
    """Place every member in the transaction, or say why that is not possible."""
    groups, checkpoint = application.groups, transaction.checkpoint()
    run.state.nominations.view_as(application.priority)
    if (topology := application.topology) and len(run.state.nodes):
        if _place_by_topology(run, transaction, application):
            return None
        if topology.required and (wait := no_domain(run, application, topology.required)):
            return wait
    if not (left := fill(run, transaction, groups)):
        return None
    wait = diagnose(run, application, left)
    return _search(run, transaction, application, wait) if _may_yet_fit(run, transaction, groups, checkpoint) else wait


def fits(run: Run, transaction: Transaction, application: Application) -> bool:
    """A quick try with no search, for trials. After a failure nothing is placed."""
    checkpoint = transaction.checkpoint()
    run.state.nominations.view_as(application.priority)
    for nodes in confinements(run, application.groups, application.topology):
        with run.confined(nodes):
            if not fill(run, transaction, application.groups):
                return True
        transaction.rollback(checkpoint)
    return False


def arrange(run: Run, transaction: Transaction, groups: Groups) -> bool:
    """With a search if need be, and no reason. After a failure, the caller rolls back."""
    checkpoint = transaction.checkpoint()
    if not fill(run, transaction, groups):
        return True
    return (
        _may_yet_fit(run, transaction, groups, checkpoint) and Search(run, transaction, groups).find() is Verdict.PLACED
    )


def take_seats(run: Run, transaction: Transaction, groups: Groups, seats: Seats) -> bool:
    """Place every member on the node given, or none."""
    shape_of = {member: shape for shape, members in groups.items() for member in members}
    if len(seats) < len(shape_of):  # only real members' nodes are on record after a restart
        return False
    checkpoint = transaction.checkpoint()
    for member, node in seats.items():
        row = run.state.nodes.row_of.get(node)
        if row is None or not feasible_nodes(run, shape_of[member])[row]:
            transaction.rollback(checkpoint)
            return False
        put(run, transaction, shape_of[member], [member], row)
    return True


def take_promised_seats(run: Run, transaction: Transaction, application: Application) -> bool:
    seats = application.promise.seats if application.promise else {}
    key = application.topology.required if application.topology else ""
    if key and not is_in_one_domain(run.state.nodes, key, set(seats.values())):
        return False
    run.state.nominations.view_as(application.priority)
    return take_seats(run, transaction, application.groups, seats)


def is_uniform(groups: Groups) -> bool:
    """Then only the number of places matters, and `fill` finds them if they exist."""
    return len(groups) == 1 and next(iter(groups)).is_independent


def _place_by_topology(run: Run, transaction: Transaction, application: Application) -> bool:
    """The whole cluster is left to the usual way."""
    groups, topology = application.groups, application.topology
    pacing, checkpoint = _Pacing(run, application.line), transaction.checkpoint()
    for nodes in confinements(run, groups, topology):
        with run.confined(nodes):
            if nodes is not None and (
                arrange(run, transaction, groups) if pacing.may_search else not fill(run, transaction, groups)
            ):
                return True
        transaction.rollback(checkpoint)
    run.budget -= pacing.steps // 4
    if not pacing.may_search or (topology and topology.required and not is_uniform(groups)):
        pacing.note_failure()
    return False


def _may_yet_fit(run: Run, transaction: Transaction, groups: Groups, checkpoint: int) -> bool:
    """After `fill` has failed. Where it placed no member, there was no choice to regret."""
    has_chosen = transaction.checkpoint() > checkpoint
    transaction.rollback(checkpoint)
    if not has_chosen or is_uniform(groups):
        return False
    return not is_hopeless(run, {shape: len(members) for shape, members in groups.items()})


def _search(run: Run, transaction: Transaction, application: Application, wait: Wait) -> Wait | None:
    pacing = _Pacing(run, application.line)
    if not pacing.may_search:
        pacing.note_failure()
        return application.line.wait or wait
    verdict = Search(run, transaction, application.groups).find()
    run.budget -= pacing.steps
    if verdict is Verdict.PLACED:
        return None
    pacing.note_failure()
    return gave_up(application, wait) if verdict is Verdict.GAVE_UP else wait
