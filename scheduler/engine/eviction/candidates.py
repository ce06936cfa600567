"""The running pods that could make room, and an estimate, for all nodes at once, of what using each node costs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Self

import numpy as np

from scheduler.engine.cluster.nodes import Mask, Rows, Scores
from scheduler.engine.cluster.queues import account_of_bound
from scheduler.engine.cluster.quota import Excess
from scheduler.engine.placing.eligibility import answer, matching_nodes, pod_rules_of
from scheduler.engine.run import Run
from scheduler.engine.work.applications import Groups
from scheduler.engine.work.shapes import Shape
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


Picks = dict[Unit, frozenset[str]]  # each with the short resources that it was chosen for, if any


class Allowance:
    """What may still be taken. This one has no bounds."""

    def after(self, choice: Picks) -> Self | None:
        return self


@dataclass(slots=True)
class _Tiers:
    """The candidates in tiers of like cost. Each table has a row per tier and a column per node."""

    cells: Rows  # each candidate's place in a flattened table
    estimates: Scores
    counts: Scores
    costs: Scores
    gains: dict[str, Scores] = field(default_factory=dict)  # by resource


class Candidates(ABC):
    """Valid until a tenant comes or goes. Tables are worked out on first use, and have a column 0 for lost nodes."""

    allowance = Allowance()
    premium: float  # how many times as much a preferred domain may cost as scattered nodes

    def __init__(self, run: Run, eligible: Mask) -> None:
        self._run, self._tenants, self._nodes = run, run.state.tenants, run.state.nodes
        self.eligible = eligible
        (self.slots,) = eligible.nonzero()
        self._cells = self._tenants.rows()[self.slots] + 1
        self._amounts = cache(lambda resource: self._tenants.amounts(resource)[self.slots])
        self._reach: dict[str, Scores] = {}
        self._tiers: dict[int, _Tiers] = {}
        run.steps += len(eligible) // _PODS_PER_STEP

    @abstractmethod
    def unit_of(self, pod: Pod) -> Unit | None:
        """None if the pod cannot go after all. The same object each time."""

    @abstractmethod
    def estimates(self, wanted: int) -> Scores:
        """Each candidate's part of the cost of making room for so many pods."""

    def forget(self, pods: list[Pod]) -> None:
        """These have been taken. That costs far less than starting again."""
        slots = [slot for pod in pods if self.eligible[slot := self._tenants.slot_of[pod.uid]]]
        self.eligible[slots] = False
        gone = np.searchsorted(self.slots, slots)
        for resource, reach in self._reach.items():
            np.subtract.at(reach[0], self._cells[gone], self._amounts(resource)[gone])
        for tiers in self._tiers.values():
            np.subtract.at(tiers.counts.ravel(), tiers.cells[gone], 1)
            np.subtract.at(tiers.costs.ravel(), tiers.cells[gone], tiers.estimates[gone])
            for resource, gains in tiers.gains.items():
                np.subtract.at(gains.ravel(), tiers.cells[gone], self._amounts(resource)[gone])
        for cell in set(self._cells[gone].tolist()):
            self._newest[cell] = max([pod.created for pod in self.on_row(cell - 1)], default=0)

    def pods(self, which: Mask | Rows | slice) -> list[Pod]:
        slots = self.slots[which]
        return [self._tenants.pods[slot] for slot in slots[self.eligible[slots]].tolist()]

    def within(self, nodes: Mask | None, most: int) -> list[Pod]:
        return self.pods(slice(most) if nodes is None else np.flatnonzero(np.append(False, nodes)[self._cells])[:most])

    def on_row(self, row: int) -> list[Pod]:
        return self.pods(np.flatnonzero(self._cells == row + 1))

    def could_serve(self, groups: Groups, excesses: list[Excess]) -> bool:
        """False if it would not be enough for all of them to go."""
        if any(each.is_hopeless or self._under(each).sum() * _ROUNDING < each.missing for each in excesses):
            return False
        return all(self._most_slots(shape).sum() >= len(members) for shape, members in groups.items())

    def holding_quota(self, excess: Excess) -> list[Pod]:
        """Those that count towards a limit, the best to evict first."""
        amounts = self._under(excess)
        (held,) = amounts.nonzero()
        if not len(held):
            return []
        price = self._tiers_for(1).estimates[held] / np.minimum(amounts[held], excess.missing)
        return self.pods(held[np.lexsort((-self._created[held], price))])

    def rank_nodes(self, shape: Shape, wanted: int) -> Iterator[tuple[float, int]]:
        """The rows that could take such a pod, best first, each with its estimate."""
        if not len(self.slots):
            return iter(())
        run, tiers = self._run, self._tiers_for(wanted)
        usable, cost = self._most_slots(shape) > 0, self._cost_of_room(shape, tiers)
        for rule in pod_rules_of(shape):
            if any(rule.obstacles(run.state, shape)):
                cost += tiers.estimates.min() * ~answer(run, rule, shape)
            else:
                usable &= answer(run, rule, shape)
        (rows,) = usable.nonzero()
        run.steps += len(rows) // 500
        rows = rows[np.lexsort((-self._newest[rows + 1], cost[rows].astype(np.float32)))]
        return ((float(cost[row]), int(row)) for row in rows)

    def survey(self, shape: Shape, wanted: int) -> tuple[Scores, Scores]:
        """For each node: the most such pods that it could take, and about what it costs to add one."""
        if not len(self.slots):
            return self._most_slots(shape), np.zeros(len(self._nodes))
        tiers = self._tiers_for(wanted)
        return self._most_slots(shape), np.maximum(self._cost_of_room(shape, tiers), tiers.estimates.min())

    def _tiers_for(self, wanted: int) -> _Tiers:
        if wanted not in self._tiers:
            exponents = np.frexp(estimates := self.estimates(wanted))[1] >> 1
            exponents -= exponents.min()
            tier_of = np.cumsum(np.bincount(exponents) > 0) - 1
            cells, height = self._cells + tier_of[exponents] * (len(self._nodes) + 1), int(tier_of[-1]) + 1
            self._tiers[wanted] = _Tiers(
                cells, estimates, self._table(cells, 1, height), self._table(cells, estimates, height)
            )
            self._run.steps += len(self.slots) // _PODS_PER_STEP
        return self._tiers[wanted]

    def _cost_of_room(self, shape: Shape, tiers: _Tiers) -> Scores:
        """Each node gives up its cheapest tiers first."""
        counts, cost = np.maximum(tiers.counts[:, 1:], 1), np.zeros(len(self._nodes))
        for resource, amount in shape.requests:
            short = float(amount) - self._nodes.free(resource)
            if short.max() > 0:
                if resource not in tiers.gains:
                    tiers.gains[resource] = self._table(tiers.cells, self._amounts(resource), len(counts))
                gains = tiers.gains[resource][:, 1:]
                taken = np.clip(short - (gains.cumsum(axis=0) - gains), 0, gains)
                part = np.ceil(counts * taken / np.maximum(gains, 1) / _ROUNDING) / counts
                freed = (part * gains).sum(axis=0) / np.maximum(self._nodes.allocatable(resource), 1)
                np.maximum(cost, (part * tiers.costs[:, 1:]).sum(axis=0) * (1 + 1e-5 * freed), out=cost)
        return cost

    def _most_slots(self, shape: Shape) -> Scores:
        self._run.steps += 1
        slots: Scores = matching_nodes(self._run, shape).astype(np.float64) * 2**31
        for resource, amount in shape.requests:
            if resource not in self._nodes.offered:
                return np.zeros_like(slots)
            if resource not in self._reach:
                self._reach[resource] = self._table(self._cells, self._amounts(resource), 1)
            np.minimum(
                slots, (self._nodes.free(resource) + self._reach[resource][0, 1:]) * (_ROUNDING / amount), out=slots
            )
        np.floor(slots, out=slots)
        return slots

    def _under(self, excess: Excess) -> Scores:
        tree, name = self._run.state.queues, excess.queue.name
        codes, accounts = self._tenants.classes("account", account_of_bound)
        is_under = np.array([any(queue.name == name for queue in tree.path(each)) for each in accounts], np.bool_)
        self._run.steps += len(self.slots) // (5 * _PODS_PER_STEP) + len(accounts) // 50
        return np.asarray(self._amounts(excess.resource) * (is_under[codes] & self.eligible)[self.slots])

    @cached_property
    def _created(self) -> Scores:
        return self._tenants.figures("created", lambda pod: pod.created)[self.slots]

    @cached_property
    def _newest(self) -> Scores:
        newest = np.zeros(len(self._nodes) + 1)
        np.maximum.at(newest, self._cells, self._created * self.eligible[self.slots])
        return newest

    def _table(self, cells: Rows, weights: Scores | float, height: int) -> Scores:
        sums = np.bincount(cells, weights * self.eligible[self.slots], height * (len(self._nodes) + 1))
        return sums.astype(np.float64).reshape(height, -1)
