"""What preemptors and their victims are told. No message names a workload in another namespace."""

from scheduler.engine.cluster.queues import account_of_bound, queue_of
from scheduler.engine.eviction.standing import Standing, guards_against
from scheduler.engine.eviction.victims import min_runtime_of, run_starts
from scheduler.engine.placing.shortfall import subject
from scheduler.engine.plan import Cause, Victim
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.work.applications import Application, Hindrance, Seats
from scheduler.model.moments import moment
from scheduler.model.pods import Pod
from scheduler.model.resources import PODS, describe
from scheduler.model.waits import Reason, Wait, listing

END_OF_CHAIN = Hindrance(
    "it does not take back its guarantee, since queues have been evicting each other's pods in turn",
    "wait for pods to end, or for a day, or submit it again",
)


def preempting(application: Application, seats: Seats) -> Wait:
    cause = f"This {subject(application)} in queue {queue_of(application.account)} has been given the room of pods"
    detail = f"It is held on {listing(sorted(set(seats.values())))}"
    return Wait(Reason.UNSCHEDULABLE, f"{cause} that are ending", "wait for them to end", detail)


def victim(state: State, application: Application, standing: Standing, pod: Pod) -> Victim:
    first, queue = application.first, queue_of(standing.account)
    name = application.gang.name if application.gang else first.name
    who = f"{subject(application)} {name}" if first.namespace == pod.namespace else f"a {subject(application)}"
    if account_of_bound(pod) == standing.account:
        why = f"Its priority of {standing.priority} is above this pod's {pod.priority}"
        return Victim(pod, Cause.PRIORITY, f"Evicted to make room for {who} in queue {queue}. {why}.")
    guaranteed = state.queues.queues[standing.guarantor].guaranteed
    amounts = listing([describe(*each) for each in sorted(guaranteed.items())])
    why = f"Queue {standing.guarantor} is taking back its guarantee of {amounts}, and {_exposure(state, standing, pod)}"
    return Victim(pod, Cause.RECLAIM, f"Evicted to make room for {who} in queue {queue}. {why}.")


def _exposure(state: State, standing: Standing, pod: Pod) -> str:
    """Why no guarantee protected the pod."""
    if not (guards := guards_against(state, standing, account_of_bound(pod))):
        return f"queue {pod.queue} has no guarantee"
    guard, held = guards[0], state.queues.running(guards[0].name)
    if passed := [describe(name, most) for name, most in sorted(guard.guaranteed.items()) if held.get(name, 0) > most]:
        return f"queue {guard.name} was borrowing beyond its own of {listing(passed)}"
    if unnamed := [name for name, _ in pod.requests if name not in guard.guaranteed and name != PODS]:
        return f"the guarantee of queue {guard.name} does not cover this pod's {listing(unnamed)}"
    whose = "this pod's gang" if pod.membership else "this pod"
    return f"the guarantee of queue {guard.name} does not cover all that {whose} takes"


def hindrance(run: Run, account: str, pods: list[Pod]) -> Hindrance | None:
    """What keeps these pods from being evicted."""
    state = run.state
    starts, slot_of = run_starts(state), state.tenants.slot_of
    ends = (float(starts[slot_of[pod.uid]]) + min_runtime_of(state, account_of_bound(pod)) for pod in pods)
    ripe_at = max(ends, default=0)
    if budget := state.budgets.against(state.budgets.price(pods), state.spent_budgets()):
        is_own = any(account_of_bound(pod) == account and budget in state.budgets.covering(pod) for pod in pods)
        which = f"disruption budget {budget}" if is_own else "a disruption budget on another queue's pods"
        if is_own and _is_shared(state, account, budget.partition("/")[0]):  # all who wait in it get one message
            which = "a disruption budget on this queue's pods"
        return Hindrance(f"{which} keeps it from preempting", "wait for pods to end, or relax the budget")
    if ripe_at > run.wall:
        return Hindrance("the pods that it could preempt are within their minRuntime", f"wait until {moment(ripe_at)}")
    return None


def _is_shared(state: State, account: str, namespace: str) -> bool:
    """Whether an account takes pods from any other namespace."""
    return any(each != namespace for queue in state.queues.path(account)[:1] for each in queue.namespaces)
