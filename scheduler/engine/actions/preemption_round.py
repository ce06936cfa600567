"""Find victims for one line after another, and promise each their room.

A round looks at the cluster as it will be once the leaving pods have gone, so that nothing is evicted twice over.
"""

from contextlib import AbstractContextManager

from scheduler.engine.actions.regroup import regroup
from scheduler.engine.cluster.queues import Path, account_of_bound
from scheduler.engine.cluster.quota import find_excesses
from scheduler.engine.eviction import preemption_words as words
from scheduler.engine.eviction.clearing import Cleared
from scheduler.engine.eviction.domain_clearing import clear
from scheduler.engine.eviction.leaving import leaving_pods
from scheduler.engine.eviction.standing import Standing, invites_reclaim, standings_of
from scheduler.engine.eviction.victims import Victims
from scheduler.engine.holding.promises import drop_promise, make_promise, own_holds
from scheduler.engine.holding.remainders import remainder_for
from scheduler.engine.placing.placement import take_promised_seats
from scheduler.engine.plan import Eviction, VictimSearch
from scheduler.engine.run import PAUSE_PER_STEP, Run
from scheduler.engine.state import State
from scheduler.engine.transaction import Transaction
from scheduler.engine.work.applications import Application, Groups, Hindrance, Line, total_of
from scheduler.model.pods import Pod


class PreemptionRound:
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
        """Make contenders of those for which a search could be worth its cost."""
        state = self._state
        for line in lines:
            if not line.ready and not line.is_preempting:
                self._run.steps += 2
                with self._run.guarding(line.head.first), self._own_holds_lifted([line.head]):
                    standings = standings_of(state, line.head, line.asked)
                    if line.hindrance or any(self._could_serve(line, *each) for each in standings):
                        state.backlog.contenders[line] = None

    def serve(self, line: Line) -> None:
        """Search for its head's victims, unless the room that it was promised will still do."""
        run, state, application, steps = self._run, self._state, line.head, self._run.steps
        run.plan.applications_tried[application.profile, run.action] += 1
        is_served = False
        with run.guarding(application.first):
            if line.is_preempting and self._still_holds(application):
                del state.backlog.contenders[line]
                return
            is_served = self._search(application)
        run.steps += 8  # what any search costs
        if not is_served:
            state.backlog.contenders.pop(line, None)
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
            state.backlog.set_hindrance(application.line, None)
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
        state.backlog.set_hindrance(application.line, hindrance)
        if found:
            self._commit(together, *found)
        return found is not None

    def _find(self, first: Application, groups: Groups) -> tuple[tuple[Standing, Cleared] | None, Hindrance | None]:
        state, asked, hindrance = self._state, total_of(groups), None
        standings, may_reclaim = standings_of(state, first, asked), state.comebacks.may_reclaim(first)
        if not may_reclaim:  # its priority may do alone. The others are tried only to learn what to tell it
            standings.insert(0, (standings[0][0]._replace(guarantor=""), standings[0][1]))
        for standing, limits in standings:
            victims = self._victims_for(standing)  # before leaving pods come back, and count against their queues
            with Transaction(state) as trial:
                self._narrow(trial, standing)
                cleared = clear(self._run, groups, first.topology, victims, limits)
                if cleared and not may_reclaim and any(account_of_bound(pod) != first.account for pod in cleared.pods):
                    return None, words.END_OF_CHAIN
                if cleared and not invites_reclaim(state, standing.account, asked, cleared.pods):
                    return (standing, cleared), None
                if not cleared and victims.is_hindered and not hindrance:
                    anyone = self._victims_for(standing, is_restrained=False)
                    unrestrained = clear(self._run, groups, first.topology, anyone, limits)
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

    def _victims_for(self, standing: Standing, *, is_restrained: bool = True) -> Victims:
        if (standing, is_restrained) not in self._victims:
            self._victims[standing, is_restrained] = Victims(self._run, standing, is_restrained=is_restrained)
        return self._victims[standing, is_restrained]

    def _could_serve(self, line: Line, standing: Standing, limits: Path) -> bool:
        excesses = find_excesses(self._state.queues, limits, line.asked)
        return self._victims_for(standing).could_serve(line.head.groups, excesses)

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
        state.comebacks.expect(pods, run.now, max(together, key=lambda each: each.depth))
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
    gang = state.gangs.get(leaving.membership.gang) if leaving.membership else None
    if gang and not gang.complete and gang.is_short:
        return gang.key == standing.gang
    return bool(standing.guarantor) or account_of_bound(leaving) == standing.account
