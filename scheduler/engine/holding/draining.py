"""How near to ready the reserved room is: which pods are in the way, and when they will have gone."""

import math
from collections import defaultdict
from functools import cache

import numpy as np

from scheduler.engine.cluster.nodes import Scores
from scheduler.engine.cluster.queues import Queue, account_of_bound, queue_of
from scheduler.engine.cluster.quota import within_guarantee
from scheduler.engine.eviction.candidates import Candidates, Unit
from scheduler.engine.placing.eligibility import pod_rules_of
from scheduler.engine.placing.shortfall import subject
from scheduler.engine.run import Run
from scheduler.engine.work.applications import Application, Seats
from scheduler.engine.work.reservation import Reservation
from scheduler.model.moments import moment
from scheduler.model.pods import Pod
from scheduler.model.resources import Totals, add, shortfall
from scheduler.model.waits import Reason, Wait, listing


class Stayers(Candidates):
    """All of Berth's pods, each costing the time that it is expected to stay.

    One with no deadline is expected to last as long again as it has, so that pods which never end come to be avoided.
    """

    premium = math.inf

    def __init__(self, run: Run) -> None:
        tenants = run.state.tenants
        eligible = np.ones(len(tenants.pods), np.bool_)
        for key, lapse in run.state.reservations.lapses.items():
            if lapse.until > run.now and key in tenants.slot_of:  # it has just outlasted a hold, and would the next
                eligible[tenants.slot_of[key]] = False
        super().__init__(run, eligible)
        ends_by = tenants.figures("ends by", lambda pod: pod.ends_by)
        ages = run.wall - tenants.figures("started", lambda pod: pod.started)
        guesses = np.maximum(ages, run.state.config.reserve_for)
        self._costs = np.maximum(np.where(np.isfinite(ends_by), ends_by - run.wall, guesses), 1)
        self._unit_at = cache(lambda slot: Unit([tenants.pods[slot]], float(self._costs[slot])))

    def estimates(self, wanted: int) -> Scores:
        return self._costs[self.slots]

    def unit_of(self, pod: Pod) -> Unit:
        return self._unit_at(self._tenants.slot_of[pod.uid])


def measure_progress(run: Run, reservation: Reservation, application: Application) -> None:
    state, promise, tree = run.state, reservation.promise, run.state.queues
    asked, dated = dict(application.line.asked), _dated_pods(run)
    on_node = defaultdict(list)
    for ends_by, pod in dated:
        on_node[pod.node].append((ends_by, pod))
    missing, starts_by = float(len(promise.awaited)), run.wall
    for node in promise.nodes:
        short = {name: -room for name, room in state.nodes.spare(node).items() if room < 0 and name in asked}
        missing += sum(amount / asked[name] for name, amount in short.items())
        starts_by = max(starts_by, _freed_by(on_node[node], short))
    for excess in application.line.excesses(tree):
        under = [each for each in dated if excess.queue in tree.path(account_of_bound(each[1]))]
        missing += excess.missing / excess.asked
        starts_by = max(starts_by, _freed_by(under, {excess.resource: excess.missing}))
    if any(map(pod_rules_of, application.groups)):  # then it matters which pods go
        starts_by = max([starts_by, *(state.bound[uid].ends_by for uid in promise.awaited if uid in state.bound)])
    reservation.guarantor = _guarantor_but_for_younger(run, application)
    run.steps += (len(promise.holds) + len(dated)) // 20 + len(state.tenants.pods) // 10_000

    if missing < reservation.least_missing < math.inf:
        reservation.progress_at = run.now
    reservation.least_missing, reservation.is_stale = min(missing, reservation.least_missing), False
    starts_by = starts_by if starts_by > run.wall else math.inf  # a pod has overstayed, so nothing is known
    if starts_by != reservation.starts_by:
        reservation.starts_by, promise.wait = starts_by, reservation_wait(application, promise.seats, starts_by)
        state.backlog.retell(application.line, [application])
        state.changes.holds = state.changes.freed_quota = True  # others may now backfill


def reservation_wait(application: Application, seats: Seats, starts_by: float) -> Wait:
    held = "nodes are held for it as they drain" if seats else "quota is held for it as its queue's pods end"
    cause = f"This {subject(application)} in queue {queue_of(application.account)} has waited long, so {held}"
    facts = [f"The nodes are {listing(sorted(set(seats.values())))}"] if seats else []
    remedy = f"wait for the pods in its way to end, or {'add nodes' if seats else 'have the limit raised'}"
    if starts_by < math.inf:
        cause += ", and its start time is known"
        facts.append(f"It starts by {moment(starts_by)}, unless the hold lapses first")
    return Wait(Reason.UNSCHEDULABLE if seats else Reason.QUEUE_LIMIT, cause, remedy, ". ".join(facts))


def _guarantor_but_for_younger(run: Run, application: Application) -> Queue | None:
    """A stream of its own queue's small pods would otherwise keep a gang outside its guarantee for ever."""
    tree, tenants = run.state.queues, run.state.tenants
    for queue in (each for each in tree.path(application.account) if each.guaranteed):
        codes, accounts = tenants.classes("account", account_of_bound)
        is_older = tenants.figures("created", lambda pod: pod.created) <= application.age[0]
        is_older &= codes == accounts.get(application.account, -1)
        held = tree.running(queue.name)
        add(held, tree.running(application.account).items(), -1)
        add(held, [(name, int(tenants.amounts(name)[is_older].sum())) for name in queue.guaranteed])
        if within_guarantee(queue, held, application.line.asked):
            return queue
    return None


def _dated_pods(run: Run) -> list[tuple[float, Pod]]:
    """The pods whose end is known, the soonest first."""
    state, tenants = run.state, run.state.tenants
    (slots,) = np.isfinite(tenants.figures("ends by", lambda pod: pod.ends_by)).nonzero()
    pods = [tenants.pods[slot] for slot in slots.tolist()] + [state.bound[uid] for uid in state.terminating]
    dated = [(pod.ends_by, pod) for pod in pods]
    dated += [(run.wall + state.bound[uid].deadline, state.bound[uid]) for uid in state.assumed]
    return sorted(dated, key=lambda each: each[0])


def _freed_by(dated: list[tuple[float, Pod]], short: Totals) -> float:
    freed: Totals = {}
    for ends_by, pod in dated if short else ():
        add(freed, pod.requests)
        if not shortfall(freed, short.items()):
            return ends_by
    return math.inf if short else -math.inf
