"""The running pods that could make room, and an estimate, for all nodes at once, of what using each node costs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Self

import numpy as np

from scheduler.engine.backlog import Groups, Shape
from scheduler.engine.eligibility import answer, matching_nodes, pod_rules_of
from scheduler.engine.nodes import Mask, Rows, Scores
from scheduler.engine.queues import account_of_bound
from scheduler.engine.quota import Excess
from scheduler.engine.run import Run
from scheduler.model.gangs import GangKey
from scheduler.model.pods import Pod
from scheduler.model.resources import Totals, add, add_under

_PODS_PER_STEP = 2000
_ROUNDING = 1 + 1e-9  # columns are floats, and an estimate must never rule out an exact fit


class Unit:
    """Pods that go together: one pod, or the minimum of a gang, which takes its elastic members with it."""

    __slots__ = ("by_node", "cost", "created", "gang", "is_elastic", "needs", "pods", "total")

    def __init__(
        self,
        pods: list[Pod],
        cost: float,
        gang: GangKey | None = None,
        needs: "Sequence[Unit] | None" = None,
    ) -> None:
        self.pods, self.cost, self.gang = pods, cost, gang
        self.needs, self.is_elastic = needs or (), gang is not None and needs is None
        self.created = min([pod.created for pod in pods])
        self.total: Totals = {}
        self.by_node: dict[str, Totals] = {}
        for pod in pods:
            add(self.total, pod.requests)
            add_under(self.by_node, pod.node, pod.requests, 1)


Choice = Mapping[Unit, frozenset[str]]  # each with the short resources that it was chosen for, if any


class Allowance:
    """What may still be taken. This one has no bounds."""

    def after(self, choice: Choice) -> Self | None:
        return self


class Candidates(ABC):
    """Valid until a tenant comes or goes."""

    allowance = Allowance()

    def __init__(self, run: Run, eligible: Mask) -> None:
        self._run, self._tenants, self._nodes = run, run.state.tenants, run.state.nodes
        self.eligible = eligible
        (self.slots,) = eligible.nonzero()
        self._cells = self._tenants.rows()[self.slots] + 1  # so that 0 stands for a node that has gone
        self._amounts = cache(lambda resource: self._tenants.amounts(resource)[self.slots])
        self._reach = cache(lambda resource: self._sum_by_node(self._cells, self._amounts(resource), 1)[0])
        run.steps += len(eligible) // _PODS_PER_STEP

    @abstractmethod
    def unit_of(self, pod: Pod) -> Unit | None:
        """None if the pod cannot go after all. The same object each time."""

    @abstractmethod
    def estimates(self, wanted: int) -> Scores:
        """Each candidate's part of the cost of making room for so many pods."""

    def pods(self, which: Mask | Rows | slice = slice(None)) -> list[Pod]:
        return [self._tenants.pods[slot] for slot in self.slots[which].tolist()]

    def on_row(self, row: int) -> list[Pod]:
        return self.pods(self._cells == row + 1)

    def could_serve(self, groups: Groups, excesses: list[Excess]) -> bool:
        """False if it would not be enough for all of them to go."""
        if any(each.is_hopeless or self._under(each).sum() * _ROUNDING < each.missing for each in excesses):
            return False
        return all(self._most_slots(shape).sum() >= len(members) for shape, members in groups.items())

    def holding_quota(self, excess: Excess) -> list[Pod]:
        """Those that count towards a limit, the best to evict first."""
        amounts = self._under(excess)
        (held,) = amounts.nonzero()
        price = self.estimates(1)[held] / np.minimum(amounts[held], excess.missing)
        return self.pods(held[np.lexsort((-self._created()[held], price))])

    def rank_nodes(self, shape: Shape, wanted: int) -> list[tuple[float, int]]:
        """The rows that could take such a pod, each with its estimate. The best comes last."""
        run, estimates = self._run, self.estimates(wanted)
        if not len(estimates):
            return []
        usable, cost = self._most_slots(shape) > 0, self._cost_of_room(shape, estimates)
        for rule in pod_rules_of(shape):
            if any(rule.obstacles(run.state, shape)):
                cost += estimates.min() * ~answer(run, rule, shape)
            else:
                usable &= answer(run, rule, shape)
        newest = np.zeros(len(self._nodes) + 1)
        np.maximum.at(newest, self._cells, self._created())
        (rows,) = usable.nonzero()
        rows = rows[np.lexsort((-self._nodes.name_order()[rows], newest[rows + 1], -cost[rows]))]
        return list(zip(cost[rows].tolist(), rows.tolist(), strict=True))

    def _cost_of_room(self, shape: Shape, estimates: Scores) -> Scores:
        """Pods are put in tiers of like cost, and each node gives up its cheapest tiers first."""
        exponents = np.frexp(estimates)[1] >> 1
        exponents -= exponents.min()
        tier_of = np.cumsum(np.bincount(exponents) > 0) - 1
        tiers = int(tier_of[-1]) + 1
        cells = self._cells + tier_of[exponents] * (len(self._nodes) + 1)
        counts = np.maximum(self._sum_by_node(cells, None, tiers), 1)
        each_costs = self._sum_by_node(cells, estimates, tiers) / counts
        cost = np.zeros(len(self._nodes))
        for resource, amount in shape.requests:
            short = float(amount) - self._nodes.free(resource)
            if short.max() > 0:
                gains = self._sum_by_node(cells, self._amounts(resource), tiers)
                taken = np.clip(short - (gains.cumsum(axis=0) - gains), 0, gains)
                pods = np.ceil(counts * taken / np.maximum(gains, 1) / _ROUNDING)
                freed = (pods * gains / counts).sum(axis=0) / np.maximum(self._nodes.allocatable(resource), 1)
                np.maximum(cost, (pods * each_costs).sum(axis=0) * (1 + 1e-6 * freed), out=cost)
        return cost

    def _most_slots(self, shape: Shape) -> Scores:
        self._run.steps += 1
        slots = matching_nodes(self._run, shape) * float(2**31)
        for resource, amount in shape.requests:
            room = (self._nodes.free(resource) + self._reach(resource)) if resource in self._nodes.offered else 0
            np.minimum(slots, room * (_ROUNDING / amount), out=slots)
        return np.floor(slots, dtype=np.float64)

    def _under(self, excess: Excess) -> Scores:
        tree, name = self._run.state.queues, excess.queue.name
        codes, accounts = self._tenants.classes("account", account_of_bound)
        is_under = np.array([any(queue.name == name for queue in tree.path(each)) for each in accounts], np.bool_)
        self._run.steps += len(self.slots) // (10 * _PODS_PER_STEP) + len(accounts) // 50
        return np.asarray(self._amounts(excess.resource) * is_under[codes[self.slots]])

    def _created(self) -> Scores:
        return self._tenants.figures("created", lambda pod: pod.created)[self.slots]

    def _sum_by_node(self, cells: Rows, weights: Scores | None, tiers: int) -> Scores:
        width = len(self._nodes) + 1
        return np.bincount(cells, weights, tiers * width).astype(np.float64).reshape(tiers, width)[:, 1:]
