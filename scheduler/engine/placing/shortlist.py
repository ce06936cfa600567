"""The best nodes for a pod, at a cost that does not grow with the cluster.

On a large cluster, pods of a kind look first at a *shortlist*: the nodes that would cost the smallest of them least,
and a sample of the rest for those that are larger. A step goes on to the whole cluster unless the list has enough
nodes that it may use, that no stated preference finds fault with, and that the profile's placement has no strong
reason to pass over.
"""

import math

import numpy as np
from msgspec.structs import replace

from scheduler.engine.cluster.demand import devices_in
from scheduler.engine.cluster.nodes import Mask, Rows
from scheduler.engine.placing.eligibility import eligible_nodes, matching_key, matching_nodes, with_room
from scheduler.engine.placing.preferences import Preferences, Ranking
from scheduler.engine.plugins import packing
from scheduler.engine.run import Run
from scheduler.engine.work.shapes import Shape
from scheduler.model.resources import Amounts

MOST_WITHOUT_LIST = 5000  # nodes
PART = 512  # nodes in each of a list's two parts
_TIE = 1e-6  # more than names add to a cost
_LIFETIME = 1.0  # seconds, since costs follow demand


def best_nodes(run: Run, shape: Shape, wanted: int) -> Ranking | None:
    """As many feasible nodes as pods are wanted, if there are so many. None only if the cluster has none."""
    nodes, eligible, preferences = run.state.nodes, eligible_nodes(run, shape), Preferences(run, shape)
    if len(nodes) > MOST_WITHOUT_LIST and run.confinement is None and wanted <= PART // 4:
        shortlist = nodes.derived(("shortlist", matching_key(shape), devices_in(shape.requests)), _Shortlist)
        shortlist.prepare(run, shape, wanted)
        if best := shortlist.best(run, shape, wanted, eligible, preferences):
            return best
    (rows,) = with_room(run, shape, eligible).nonzero()
    return preferences.rank(rows, wanted) if len(rows) else None


class _Shortlist:
    """For pods that match the same nodes and ask for the same devices.

    Rules about other pods and preferences play no part in making it, since they differ from step to step.
    """

    def __init__(self) -> None:
        self._least: Amounts | None = None  # no pod that it serves asks for less
        self._rows: Rows = np.empty(0, np.intp)
        self._bar = math.inf  # no node that was left off cost less
        self._ends = -math.inf
        self._freeings = self._steps_left = self._steps_served = self._pods_left = 0

    def prepare(self, run: Run, shape: Shape, wanted: int) -> None:
        """A node that has gained room may now be the best, so it joins the list."""
        nodes, least = run.state.nodes, _least_of(self._least, shape.requests)
        is_spent = self._steps_left <= 0 or self._pods_left < wanted or run.now > self._ends
        freed = None if is_spent or least != self._least else nodes.freed_since(self._freeings)
        if freed is None or len(self._rows) + len(freed) > 4 * PART:
            self._make(run, replace(shape, requests=least))
        elif freed:
            self._rows = _union(self._rows, freed)
        self._freeings = nodes.freeings

    def best(self, run: Run, shape: Shape, wanted: int, eligible: Mask, preferences: Preferences) -> Ranking | None:
        self._steps_left -= 1
        rows = preferences.faultless(self._rows[with_room(run, shape, eligible, self._rows)], eligible)
        if len(rows) >= max(wanted, PART // 16):  # fewer say little about the rest
            best = preferences.rank(rows, wanted)
            if self._will_do(run, shape, best):
                self._steps_served += 1
                self._pods_left -= wanted
                return best
        # One that has served well is probably used up. If it never has, a new one would do no better.
        self._steps_left -= self._steps_served
        return None

    def _will_do(self, run: Run, shape: Shape, best: Ranking) -> bool:
        if run.state.profiles[shape.profile].placement == "spread":  # they are as empty as any that was left off
            return bool(packing.costs(run, replace(shape, requests=self._least), best.rows).max() <= self._bar + _TIE)
        # Either no device is lost, or no fewer would be on a node that was left off.
        most = max(packing.most_without_loss(run, shape), self._bar + packing.most_for_room(shape))
        return bool(best.cost[-1] <= most)

    def _make(self, run: Run, least: Shape) -> None:
        (rows,) = with_room(run, least, matching_nodes(run, least)).nonzero()
        self._bar = math.inf
        if len(rows) > 2 * PART:
            cost = run.plugin(packing.NAME, packing.costs, run, least, rows)
            order = cost.argsort()
            self._bar = float(cost[order[PART]])
            # The sample thins out as costs rise, so that it has gaps of every size, and not just empty nodes.
            sample = order[np.geomspace(PART, len(rows) - 1, PART).astype(np.intp)]
            rows = _union(rows[order[:PART]], rows[sample])
        self._least, self._rows, self._ends = least.requests, rows, run.now + _LIFETIME
        self._steps_left = len(run.state.nodes) // PART  # so making lists costs a step the same on any cluster
        self._pods_left = PART  # by then its gaps are filled, and `pack` would open empty nodes
        self._steps_served = 0


def _least_of(least: Amounts | None, requests: Amounts) -> Amounts:
    """What shrinks is rounded down to a power of two, or ever smaller pods would each need a new list."""
    if least is None:
        return requests
    asked = dict(requests)
    return tuple(
        (resource, amount if asked[resource] >= amount else 1 << asked[resource].bit_length() - 1)
        for resource, amount in least
        if asked.get(resource)
    )


def _union(rows: Rows, others: Rows | list[int]) -> Rows:
    both = np.sort(np.concatenate((rows, others)), kind="stable")  # which is quick where most are in order
    return both[np.diff(both, prepend=-1) > 0]
