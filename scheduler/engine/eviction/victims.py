"""Whom an application may preempt, and what each eviction costs."""

from collections import Counter
from collections.abc import Iterable
from functools import cache, partial

import numpy as np

from scheduler.engine.cluster.nodes import Mask, Scores
from scheduler.engine.cluster.queues import account_of_bound
from scheduler.engine.cluster.quota import dominant_share, within_all
from scheduler.engine.eviction.allowance import VictimAllowance
from scheduler.engine.eviction.candidates import Candidates, Unit
from scheduler.engine.eviction.leaving import staying_members, stuck_pods
from scheduler.engine.eviction.standing import Standing, guards_against
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.work.gangs import choose_members
from scheduler.model.gangs import GangKey
from scheduler.model.pods import Pod
from scheduler.model.resources import Totals, add

# A pod costs one, times these for its level, so that no number of cheaper pods outweighs it in practice. Levels 0 to 2
# are the priorities of another queue, lowest first, and 3 to 6 those of the preemptor's own.
_OWN_LEVEL, _TOP_LEVEL = 3, 6
_WEIGHTS = np.logspace(0, 4 * _TOP_LEVEL, _TOP_LEVEL + 1)
_ELASTIC_WEIGHTS = np.logspace(-10, _TOP_LEVEL - 10, _TOP_LEVEL + 1)
# Among equal numbers of pods: fewer jobs, and then smaller pods.
_PER_JOB, _PER_NODE_OF_SIZE = 1e-2, 1e-3


class Victims(Candidates):
    premium = 1.02  # a preference is not worth one more eviction

    def __init__(self, run: Run, standing: Standing, *, is_restrained: bool = True) -> None:
        """Without restraint, minRuntime and disruption budgets are ignored, to learn whether they are in the way."""
        self._state = state = run.state
        self._standing = standing
        self._units: dict[str, Unit | None] = {}
        self._claimed = state.queues.queues[standing.guarantor].guaranteed if standing.guarantor else {}
        self._stuck = [state.bound[uid] for uid in stuck_pods(run)]
        self._guards = cache(partial(guards_against, state, standing))
        self._kind_codes, kinds = state.tenants.classes("kind", _kind_of)
        self._kinds = list(kinds)
        self._levels = np.array([self._level(*kind) for kind in kinds], np.intp)[self._kind_codes]
        self._budgets = state.budgets if is_restrained and state.budgets.allowed else None
        self.allowance = allowance = self._find_allowance()

        eligible = (self._levels >= 0) & ~self._within_guarantees(allowance)
        eligible[self._slots_of(state.evicting)] = False
        if own := state.gangs.get(standing.gang) if standing.gang else None:
            eligible[self._slots_of(own.running)] = False
        for uid, until in state.shielded.items():
            if until > run.now:
                eligible[self._slots_of([uid])] = False
                state.backlog.victims_ripen_at = min(state.backlog.victims_ripen_at, until)
        self.is_hindered = False
        if is_restrained:
            young = self._too_young(run, eligible)
            self.is_hindered = bool(self._budgets or young.any())
            eligible &= ~young & ~self._out_of_budget(allowance)
        run.steps += len(kinds) // 10
        super().__init__(run, eligible)

    def estimates(self, wanted: int) -> Scores:
        tenants, slots = self._tenants, self.slots
        levels = self._levels[slots]
        gangs, _ = tenants.classes("gang", _gang_of)
        minimums = tenants.figures("minimum", _minimum_of)[slots]  # 0 for a pod in no gang
        sizes = np.where(minimums > 0, np.bincount(gangs)[gangs[slots]], 0)
        return np.where(sizes > minimums, _ELASTIC_WEIGHTS[levels], _WEIGHTS[levels] * np.maximum(sizes / wanted, 1))

    def unit_of(self, pod: Pod) -> Unit | None:
        if pod.uid not in self._units:
            if pod.membership:
                self._split_gang(pod.membership.gang)
            else:
                self._units[pod.uid] = self._unit([pod], _WEIGHTS)
        return self._units[pod.uid]

    def forget(self, pods: list[Pod]) -> None:
        super().forget(pods)
        self.allowance = self._find_allowance()
        for key in {pod.membership.gang for pod in pods if pod.membership}:
            for uid in self._state.gangs[key].running:
                self._units.pop(uid, None)

    def _find_allowance(self) -> VictimAllowance:
        state = self._state
        guards = {account: found for account, _ in self._kinds if (found := self._guards(account))}
        left = {guard.name: state.queues.running(guard.name) for found in guards.values() for guard in found}
        for pod in self._stuck:  # they do no work, so they are not what a queue borrows
            for guard in self._guards(account_of_bound(pod)) or ():
                add(left.get(guard.name, {}), pod.requests, -1)
        spent = state.spent_budgets() if self._budgets else Counter()
        return VictimAllowance(self._budgets, spent, self._claimed, guards, left, dict.fromkeys(left, frozenset()))

    def _split_gang(self, key: GangKey) -> None:
        """A member that may not go keeps only those of its own account and run, or any could be added as a shield."""
        gang = self._state.gangs[key]
        members = staying_members(self._state, gang)
        kept = {_cohort_of(pod) for pod in members if not self._may_go(pod)}
        core, rest = choose_members(members, gang.essential())
        elastic = {pod.uid: self._unit([pod], _ELASTIC_WEIGHTS, key) for pod in rest}
        going = [pod for pod in core if _cohort_of(pod) not in kept]
        needs = [unit for unit in elastic.values() if unit]
        whole = self._unit(going, _WEIGHTS, key, needs) if going else None
        self._units |= elastic | {pod.uid: None for pod in core} | {pod.uid: whole for pod in going}

    def _may_go(self, pod: Pod) -> bool:
        slot = self._tenants.slot_of.get(pod.uid)
        return slot is not None and bool(self.eligible[slot])

    def _unit(
        self, pods: list[Pod], weights: Scores, gang: GangKey | None = None, needs: list[Unit] | None = None
    ) -> Unit | None:
        if not all(map(self._may_go, pods)):
            return None
        slots = self._slots_of([pod.uid for pod in pods])
        unit = Unit(pods, 0, gang, needs)
        size = dominant_share(unit.total, self._nodes.offered) * len(self._nodes)
        weight = float(weights[max([self._levels[slot] for slot in slots])])
        unit.cost = weight * (len(pods) + _PER_JOB + _PER_NODE_OF_SIZE * size)
        return unit

    def _level(self, account: str, priority: int) -> int:
        """-1 where such pods are out of reach."""
        lower = sum(each < priority for each in self._state.tenants.priorities.get(account, ()))
        if account == self._standing.account:
            return min(_OWN_LEVEL + lower, _TOP_LEVEL) if priority < self._standing.priority else -1
        return -1 if self._guards(account) is None else min(lower, _OWN_LEVEL - 1)

    def _within_guarantees(self, allowance: VictimAllowance) -> Mask:
        kinds_owed: dict[str, list[int]] = {}
        lower = self._lower_priorities() if self._standing.displaces else {}
        for code, (account, _) in enumerate(self._kinds):
            for guard in self._guards(account) or ():
                held = dict(allowance.left[guard.name])
                add(held, lower.get(code, {}).items(), -1)
                if not allowance.overriding(guard) and within_all(guard, held):
                    for resource in guard.guaranteed.keys() & held.keys():
                        kinds_owed.setdefault(resource, []).append(code)
        within = np.zeros(len(self._kind_codes), np.bool_)
        for resource, codes in kinds_owed.items():
            within |= np.isin(self._kind_codes, codes) & (self._state.tenants.amounts(resource) > 0)
        return within

    def _lower_priorities(self) -> dict[int, Totals]:
        """By kind, what its account's pods of lower priority take.

        A preemptor that is within its guarantee only without its queue's lower priorities is judged against pods
        counted the same way. Otherwise its victim would come back with the very same right.
        """
        names = {
            name for account, _ in self._kinds for guard in self._guards(account) or () for name in guard.guaranteed
        }
        tenants, size = self._state.tenants, len(self._kinds)
        taken = {name: np.bincount(self._kind_codes, tenants.amounts(name), size) for name in names}
        lower: dict[int, Totals] = {}
        so_far: dict[str, Totals] = {}
        for code in sorted(range(size), key=self._kinds.__getitem__):
            lower[code] = dict(totals := so_far.setdefault(self._kinds[code][0], {}))
            add(totals, [(name, int(amounts[code])) for name, amounts in taken.items()])
        return lower

    def _too_young(self, run: Run, eligible: Mask) -> Mask:
        state = self._state
        min_runtimes = np.array([min_runtime_of(state, account) for account, _ in self._kinds])
        if not min_runtimes.any():
            return np.zeros_like(eligible)
        needed = min_runtimes[self._kind_codes]
        to_go = run_starts(state) + needed - run.wall
        young: Mask = eligible & (needed > 0) & (to_go > 0)
        first = run.now + max(float(to_go[young].min(initial=np.inf)), 0.001)
        state.backlog.victims_ripen_at = min(state.backlog.victims_ripen_at, first)
        return young

    def _out_of_budget(self, allowance: VictimAllowance) -> Mask:
        if (budgets := allowance.budgets) is None:
            return np.zeros(len(self._kind_codes), np.bool_)
        codes, covers = self._state.tenants.classes("budgets", budgets.covering, budgets.coverage)
        is_out = [len(keys) > 1 or bool(budgets.against(Counter(keys), allowance.spent)) for keys in covers]
        return np.array(is_out, np.bool_)[codes]

    def _slots_of(self, uids: Iterable[str]) -> list[int]:
        slot_of = self._state.tenants.slot_of
        return [slot_of[uid] for uid in uids if uid in slot_of]


def min_runtime_of(state: State, account: str) -> float:
    return next((queue.min_runtime for queue in state.queues.path(account)), 0)


def run_starts(state: State) -> Scores:
    """When each running pod's minRuntime began. In a gang that is with its oldest member, so new ones renew nothing."""
    started = state.tenants.figures("started", lambda pod: pod.started)
    codes, gangs = state.tenants.classes("gang", _gang_of)
    oldest = np.full(len(gangs), np.inf)
    np.minimum.at(oldest, codes, started)
    return np.where(codes == gangs.get(None, -1), started, oldest[codes])


def _gang_of(pod: Pod) -> GangKey | None:
    return pod.membership.gang if pod.membership else None


def _cohort_of(pod: Pod) -> tuple[str, str]:
    return account_of_bound(pod), pod.membership.run if pod.membership else ""


def _kind_of(pod: Pod) -> tuple[str, int]:
    return account_of_bound(pod), pod.priority


def _minimum_of(pod: Pod) -> int:
    """For the estimate only. A member that declares none is taken to be needed."""
    return (pod.membership.minimum or pod.membership.run_minimum or 2**31) if pod.membership else 0
