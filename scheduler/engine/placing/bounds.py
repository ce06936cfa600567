"""Quick proofs that members cannot all be placed, so that a search need not find it out the long way."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from scheduler.engine.cluster.nodes import Counts
from scheduler.engine.placing.eligibility import feasible_nodes, pod_rules_of
from scheduler.engine.plugins import resources
from scheduler.engine.plugins.base import Remaining
from scheduler.engine.run import Run
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.resources import Totals, add
from scheduler.model.storage import ClaimKey

K = TypeVar("K", bound=Hashable)
Demand = tuple[int, Counts]  # a number of members, and how many of them each node could take


def is_hopeless(run: Run, remaining: Remaining) -> bool:
    state, nodes = run.state, run.state.nodes
    by_shape = {shape: (count, slots_for(run, shape, remaining)) for shape, count in remaining.items()}
    # A StatefulSet's members differ in their claims, but its other rules count them together.
    if _breaks_a_rule(state, by_shape) or _breaks_a_rule(state, _merged(by_shape, _without_claims)):
        return True
    by_size = _merged(by_shape, lambda shape: shape.requests)
    if any(slots.sum() < count for count, slots in by_size.values()):
        return True
    asked: Totals = {}
    for requests, (count, _) in by_size.items():
        add(asked, requests, count)
    for resource, amount in asked.items():
        usable = np.logical_or.reduce(
            [slots > 0 for requests, (_, slots) in by_size.items() if resource in dict(requests)]
        )
        if nodes.free(resource)[usable].sum(dtype=np.float64) * (1 + 1e-9) < amount:
            return True
    return False


def slots_for(run: Run, shape: Shape, remaining: Remaining) -> Counts:
    final = [rule for rule in pod_rules_of(shape) if rule.is_final(run.state, shape, remaining)]
    (rows,) = feasible_nodes(run, shape, final).nonzero()
    slots = np.zeros(len(run.state.nodes), np.int64)
    slots[rows] = resources.slots(run.state.nodes, shape.requests, rows)
    return slots


def _breaks_a_rule(state: State, demands: dict[Shape, Demand]) -> bool:
    remaining = {shape: count for shape, (count, _) in demands.items()}
    return any(
        slots.sum() < count or any(rule.most(state, shape, remaining, slots) < count for rule in pod_rules_of(shape))
        for shape, (count, slots) in demands.items()
    )


def _merged(demands: dict[Shape, Demand], key_of: Callable[[Shape], K]) -> dict[K, Demand]:
    merged: dict[K, Demand] = {}
    for shape, (count, slots) in demands.items():
        others, shared = merged.get(key := key_of(shape), (0, slots))
        merged[key] = others + count, np.maximum(shared, slots)
    return merged


def _without_claims(shape: Shape) -> Shape:
    holdings = tuple(each for each in shape.pod_rules.holdings if not isinstance(each, ClaimKey))
    return replace(shape, pod_rules=replace(shape.pod_rules, claims=(), holdings=holdings))
