"""Quick proofs that members cannot all be placed, so that a search need not find it out the long way."""

import numpy as np

from scheduler.engine.eligibility import feasible_nodes, pod_rules_of
from scheduler.engine.nodes import Counts
from scheduler.engine.plugins import resources
from scheduler.engine.plugins.base import Remaining
from scheduler.engine.run import Run
from scheduler.model.resources import Amounts, Totals, add


def is_hopeless(run: Run, remaining: Remaining) -> bool:
    state, nodes = run.state, run.state.nodes
    by_size: dict[Amounts, tuple[int, Counts]] = {}  # members with the same requests compete for the same slots
    asked: Totals = {}
    for shape, count in remaining.items():
        rules = pod_rules_of(shape)
        (rows,) = feasible_nodes(
            run, shape, [rule for rule in rules if rule.is_final(state, shape, remaining)]
        ).nonzero()
        slots = np.zeros(len(nodes), np.int64)
        slots[rows] = resources.slots(nodes, shape.requests, rows)
        others, shared = by_size.get(shape.requests, (0, slots))
        by_size[shape.requests] = others + count, np.maximum(shared, slots)
        if slots.sum() < count or any(rule.most(state, shape, remaining, slots) < count for rule in rules):
            return True
        add(asked, shape.requests, count)
    if any(slots.sum() < count for count, slots in by_size.values()):
        return True
    for resource, amount in asked.items():
        usable = np.logical_or.reduce(
            [slots > 0 for requests, (_, slots) in by_size.items() if resource in dict(requests)]
        )
        if nodes.free(resource)[usable].sum(dtype=np.float64) * (1 + 1e-9) < amount:
            return True
    return False
