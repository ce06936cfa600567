"""The preempt action: find victims for blocked work, and promise it their room.

It looks at the cluster as it will be once the pods that are leaving have gone, so that nothing is evicted twice over.
"""

import math
from contextlib import AbstractContextManager
from itertools import islice

from scheduler.engine.actions.regroup import regroup
from scheduler.engine.cluster.queues import Path, account_of_bound
from scheduler.engine.cluster.quota import find_excesses
from scheduler.engine.eviction import preemption_words as words
from scheduler.engine.eviction.clearing import Cleared
from scheduler.engine.eviction.domain_clearing import clear
from scheduler.engine.eviction.leaving import leaving_pods
from scheduler.engine.eviction.standing import Standing, claims_of, invites_reclaim, may_preempt
from scheduler.engine.eviction.victims import Victims
from scheduler.engine.holding.promises import drop_promise, make_promise, own_holds
from scheduler.engine.holding.remainders import remainder_for
from scheduler.engine.placing.placement import take_promised_seats
from scheduler.engine.plan import Eviction, VictimSearch
from scheduler.engine.run import PAUSE_PER_STEP, Run
from scheduler.engine.state import State
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.applications import Application, Groups, Hindrance, Line, by_rank, total_of
from scheduler.engine.work.fairness import FairOrder
from scheduler.model.pods import Pod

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
        _set_hindrance(run.state, line, None)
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
            preemptor = _Preemptor(run, future)
            preemptor.screen(hopeful)
            screening, last_step = run.steps - steps, run.steps + _STEPS_PER_CYCLE + len(preemptor.leaving) // 2
            while run.steps < last_step and (line := _next_contender(run.state)):
                preemptor.serve(line)
            steps = run.steps - screening * bool(hopeful)
            run.state.begin_evicting(preemptor.taken)
        if preemptor.taken and not backlog.contenders:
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


class _Preemptor:
    def __init__(self, run: Run, future: Transaction) -> None:
        self._run, self._state, self._future = run, run.state, future
        self._victims: dict[tuple[Standing, bool], Victims] = {}
        self.taken: list[Pod] = []
        self.leaving = leaving_pods(run)
        for pod in self.leaving:
            future.evict(pod)
        run.steps += len(self.leaving) // 4
        spoken_for = self._state.evicting.union(*(each.awaited for each in self._state.promises if each.is_firm))
        self._unclaimed = [pod for pod in self.leaving if pod.uid not in spoken_for]

    def screen(self, lines: list[Line]) -> None:
        state = self._state
        for line in lines:
            if not line.ready and not line.is_preempting:
                self._run.steps += 2
                with self._own_holds_lifted([line.head]):
                    claims = claims_of(state, line.head, line.asked)
                    if line.hindrance or any(self._could_serve(line, *each) for each in claims):
                        state.backlog.contenders[line] = None

    def serve(self, line: Line) -> None:
        run, state, application, steps = self._run, self._state, line.head, self._run.steps
        run.plan.applications_tried[application.profile, run.action] += 1
        is_served = False
        with run.guarding(application):
            if line.is_preempting and self._still_holds(application):
                del state.backlog.contenders[line]
                return
            is_served = self._search(application)
        run.steps += 8  # what any search costs
        if not is_served:
            del state.backlog.contenders[line]
            line.next_preemption = run.now + (run.steps - steps) * PAUSE_PER_STEP
            if line.promise and line.promise.is_firm:
                drop_promise(state, line.promise)

    def _still_holds(self, application: Application) -> bool:
        state, promise = self._state, application.promise
        assert promise
        nodes = promise.nodes
        lesser = [hold for hold in state.holds.on(nodes) if not hold.is_firm]
        with state.holds.lifted([*own_holds(application), *lesser]), Transaction(state) as trial:
            if application.line.excesses(state.queues) or not take_promised_seats(self._run, trial, application):
                return False
        promise.awaited = {pod.uid for pod in self.leaving if pod.node in nodes or pod.uid in promise.awaited}
        promise.is_in_doubt = False
        return True

    def _search(self, application: Application) -> bool:
        run, state = self._run, self._state
        together = _needed_together(state, application)
        if not together or state.reservations.bars(state.queues, application):
            _set_hindrance(state, application.line, None)
            return False
        groups: Groups = {}
        for each in together:
            for shape, members in each.groups.items():
                groups.setdefault(shape, []).extend(members)
        run.lap()
        with self._own_holds_lifted(together):
            found, hindrance = self._find(application, groups)
        run.plan.victim_searches.append(
            VictimSearch(application.profile, len(found[1].pods) if found else 0, run.lap())
        )
        _set_hindrance(state, application.line, hindrance)
        if found:
            self._commit(together, *found)
        return found is not None

    def _find(self, first: Application, groups: Groups) -> tuple[tuple[Standing, Cleared] | None, Hindrance | None]:
        state, asked, hindrance = self._state, total_of(groups), None
        for standing, limits in claims_of(state, first, asked):
            victims = self._victims_for(standing, True)  # before leaving pods come back, and count against their queues
            with Transaction(state) as trial:
                self._narrow(trial, standing)
                cleared = clear(self._run, groups, first.topology, victims, limits)
                if cleared and not invites_reclaim(state, standing.account, asked, cleared.pods):
                    return (standing, cleared), None
                if not cleared and victims.is_hindered and not hindrance:
                    unrestrained = clear(self._run, groups, first.topology, self._victims_for(standing, False), limits)
                    hindrance = words.hindrance(self._run, first.account, unrestrained.pods) if unrestrained else None
        return None, hindrance

    def _own_holds_lifted(self, together: list[Application]) -> AbstractContextManager[None]:
        state, first = self._state, together[0]
        holds = [hold for each in together for hold in own_holds(each)]
        holds += state.vacancies.get(first.mends, ()) if first.mends else ()
        holds += remainder_for(state, first)
        holds += state.reservations.holds if state.reservations.yields_to(state.queues, first) else ()
        state.nominations.view_as(first.priority)
        self._run.steps += len(holds) // 4
        return state.holds.lifted(holds)

    def _narrow(self, trial: Transaction, standing: Standing) -> None:
        """Show only the room that is coming to it. On a reserved node it pays for itself, and not for the hold."""
        state = self._state
        for pod in self._unclaimed:
            if not _is_coming_to(state, pod, standing):
                trial.evict(pod, -1)
        for hold in (each for each in state.reservations.holds if each.is_charged):
            spare = state.nodes.spare(hold.pod.node)
            owed = [(name, min(amount, -spare[name])) for name, amount in hold.pod.requests if spare.get(name, 0) < 0]
            trial.forgive(hold.pod.node, tuple(owed))
        self._run.steps += trial.checkpoint() // 8

    def _victims_for(self, standing: Standing, is_restrained: bool) -> Victims:
        if (standing, is_restrained) not in self._victims:
            self._victims[standing, is_restrained] = Victims(self._run, standing, is_restrained=is_restrained)
        return self._victims[standing, is_restrained]

    def _could_serve(self, line: Line, standing: Standing, limits: Path) -> bool:
        excesses = find_excesses(self._state.queues, limits, line.asked)
        return self._victims_for(standing, True).could_serve(line.head.groups, excesses)

    def _commit(self, together: list[Application], standing: Standing, cleared: Cleared) -> None:
        run, state, pods = self._run, self._state, cleared.pods
        nodes = set(cleared.seats.values())
        awaited = pods + [pod for pod in self.leaving if pod.node in nodes]
        self._unclaimed = [pod for pod in self._unclaimed if pod.node not in nodes]
        promises = []
        for each in together:
            members = set(each.everyone)
            seats = {member: node for member, node in cleared.seats.items() if member in members}
            promises.append(make_promise(run, each, seats, words.preempting(each, seats), awaited, is_firm=True))
            promises[-1].has_victims = bool(pods)
            run.wake_at(promises[-1].next_check)
        pods.sort(key=lambda pod: pod.uid not in state.shielded)  # if one is refused again, nothing else has gone
        victims = [words.victim(state, together[0], standing, pod) for pod in pods]
        run.plan.preemptions.append(Eviction(victims, promises))
        state.evicting.update(pod.uid for pod in pods)  # they stay tenants until the action ends
        run.steps += len(pods) // 2
        self.taken += pods
        self.leaving += pods
        for pod in pods:
            self._future.evict(pod)
        for candidates in self._victims.values():
            candidates.forget(pods)
        for key in [unit.gang for unit in cleared.units if unit.gang and not unit.is_elastic]:
            state.released.setdefault(key, run.now)  # or its waiting members would take it for short, and bind alone
            state.changes.gangs[key] = None
            regroup(run, state.gangs[key])


def _needed_together(state: State, application: Application) -> list[Application]:
    """A short gang gains nothing unless all that it lacks can start."""
    together = [application]
    if application.mends:
        gang = state.gangs[application.mends]
        others = [each.application for each in gang.waiting.values() if each.application]
        together += [each for each in others if each.mends and each is not application]
        if len(together) < gang.lacking().members:
            return []
    return together if all(each.preempts for each in together) else []


def _is_coming_to(state: State, leaving: Pod, standing: Standing) -> bool:
    """Room that a preemptor could not have taken goes by the usual order, and a lost member's to its replacement."""
    if (
        leaving.membership
        and (gang := state.gangs.get(leaving.membership.gang))
        and not gang.complete
        and gang.is_short
    ):
        return gang.key == standing.gang
    return bool(standing.guarantor) or account_of_bound(leaving) == standing.account


def _set_hindrance(state: State, line: Line, hindrance: Hindrance | None) -> None:
    if line.hindrance != hindrance:
        line.hindrance = hindrance
        state.backlog.retell(line, line.applications)
