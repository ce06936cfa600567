"""How much other pods depend on each node's free devices.

Each want is spread evenly over the free devices that could serve it: those on nodes that its rules allow, and that
have enough left for one such pod. A node's *pressure* is the sum, in devices wanted for each that is free. So it is
high on a rare model that pods insist on, and on whole nodes when big pods have few left.
"""

import numpy as np

from scheduler.engine.cluster.demand import WAITING, Want, Wants
from scheduler.engine.cluster.nodes import Rows, Scores
from scheduler.engine.placing.eligibility import matching_nodes
from scheduler.engine.run import Run
from scheduler.engine.work.shapes import Shape
from scheduler.model.rules import NO_POD_RULES

_NO_WANTS = Wants()
_DIGITS = 6  # so that the order of a sum cannot break a tie


class _Pools:
    """Nodes that some wants cannot tell apart: by the rules that they match, and then by the sizes that they hold."""

    def __init__(self, run: Run, wants: frozenset[Want]) -> None:
        self.wants = wants
        shapes = [Shape(want.profile, (), want.node_rules, NO_POD_RULES, frozenset()) for want in wants]
        bit_of = {shape: 1 << index for index, shape in enumerate(dict.fromkeys(shapes))}
        marks = np.zeros(len(run.state.nodes), np.int64)
        with run.confined(None):
            for shape, bit in bit_of.items():
                marks += matching_nodes(run, shape) * bit
        kinds, codes = np.unique(marks, return_inverse=True)
        self._sizes = np.array(sorted({float(want.size) for want in wants}))
        self.differ = len(kinds) > 1 or self._sizes.tolist() != [1]
        tiers = np.array([0, *self._sizes])
        self._first_pool = codes * len(tiers)
        allowed = (np.array([bit_of[shape] for shape in shapes])[:, None] & kinds) > 0
        holds = np.array([float(want.size) for want in wants])[:, None] <= tiers
        self.serves = (allowed[:, :, None] & holds[:, None, :]).reshape(len(wants), -1).astype(np.float64)
        self.pool_of = self._first_pool.copy()
        self.supply = np.zeros(self.serves.shape[1])
        self._free = np.zeros(len(codes))

    def catch_up(self, free: Scores) -> None:
        """Count again the nodes whose free devices have changed."""
        (rows,) = (free != self._free).nonzero()
        before, now = self._free[rows], free[rows]
        self.supply -= np.bincount(self.pool_of[rows], before, len(self.supply))
        self._free[rows] = now
        self.pool_of[rows] = pools = self._first_pool[rows] + self._sizes.searchsorted(now, "right")
        self.supply += np.bincount(pools, now, len(self.supply))


def pressure(run: Run, device: str, profile: str, rows: Rows) -> Scores | float:
    """Waiting pods of every profile count. Running ones only suggest what may come, and only to their own."""
    waiting, running = (run.state.demand.wants.get((device, each), _NO_WANTS) for each in (WAITING, profile))
    if not (wants := frozenset(waiting.largest() + running.largest())):
        return 0
    latest: dict[str, _Pools] = run.state.nodes.derived(("pools", profile), dict)
    if (pools := latest.get(device)) is None or pools.wants != wants:
        pools = latest[device] = _Pools(run, wants)
    if not pools.differ:
        return 0
    pools.catch_up(run.state.nodes.room(device))
    supply = pools.supply
    # Pods like the running ones are expected to come for what the waiting ones leave, but no more than as many again.
    to_come = min(max(supply.sum() - waiting.total, 0) / max(running.total, 1), 1)
    expected = [waiting.amounts.get(want, 0) + to_come * running.amounts.get(want, 0) for want in pools.wants]
    # A device can be given only once, however many want it.
    parts = np.minimum(np.array(expected) / np.maximum(pools.serves @ supply, 1), 1)
    pressures: Scores = (parts @ pools.serves).round(_DIGITS)[pools.pool_of[rows]]
    return pressures
