"""Topology spread constraints."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler.engine.changes import Happening, Signal
from scheduler.engine.cluster.nodes import Counts, Mask, Rows, Scores
from scheduler.engine.plugins.base import Obstacle, Remaining, Rule, Score, Words
from scheduler.engine.plugins.node_affinity import NodeAffinity
from scheduler.engine.plugins.taints import Taints
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.rules import Spread


class _Scope(NamedTuple):
    nodes: Mask  # whose pods count
    domains: Rows  # the codes of those nodes' domains


class TopologySpread(Rule):
    name = "topology_spread"
    words = Words(
        "ruled out by topology spread",
        "topology spread rules out every matching node",
        "add nodes to the domains with the fewest such pods, or raise maxSkew",
    )

    def depends_on_order(self, state: State, shape: Shape) -> bool:
        return True

    def applies(self, shape: Shape) -> bool:
        return bool(shape.pod_rules.spread)

    def allowed(self, state: State, shape: Shape) -> Mask:
        mask = np.ones(len(state.nodes), np.bool_)
        for spread, scope, counts in _counted(state, shape, shape.pod_rules.spread):
            column = state.nodes.label(spread.topology_key)
            ceiling = _floor(spread, scope, counts) + spread.max_skew - (spread.query in shape.matched_by)
            mask &= (counts <= ceiling)[column.codes] & column.present
        return mask

    def helped_by(self, state: State, shape: Shape) -> Iterator[Signal]:
        for spread in shape.pod_rules.spread:
            yield Happening.MATCH_CAME, spread.query
            yield Happening.MATCH_WENT, spread.query

    def obstacles(self, state: State, shape: Shape) -> Iterator[Obstacle]:
        neighbours = state.neighbours
        for each in shape.pod_rules.spread:
            yield Obstacle(each.topology_key, neighbours.tally(each.query), partial(neighbours.selects, each.query))

    def is_final(self, state: State, shape: Shape, remaining: Remaining) -> bool:
        return not any(spread.query in other.matched_by for spread in shape.pod_rules.spread for other in remaining)

    def most(self, state: State, shape: Shape, remaining: Remaining, slots: Counts) -> int:
        """No domain can rise further than maxSkew above the most that the lowest can reach."""
        bounds = [int(slots.sum())]
        for spread, scope, counts in _counted(state, shape, shape.pod_rules.spread):
            if spread.query in shape.matched_by:
                room = state.nodes.label(spread.topology_key).totals(slots * scope.nodes)
                others = sum(
                    count for each, count in remaining.items() if each != shape and spread.query in each.matched_by
                )
                ceiling = _floor(spread, scope, counts + room + others) + spread.max_skew
                bounds.append(int(np.clip(ceiling - counts, 0, room).sum()))
        return min(bounds)


class ScheduleAnyway(Score):
    name = "schedule_anyway"
    weight = 2

    def applies(self, state: State, shape: Shape) -> bool:
        return bool(shape.pod_rules.preferred_spread)

    def scores(self, state: State, shape: Shape) -> Scores:
        crowding, has_keys = np.zeros(len(state.nodes)), np.ones(len(state.nodes), np.bool_)
        for spread, scope, counts in _counted(state, shape, shape.pod_rules.preferred_spread):
            column = state.nodes.label(spread.topology_key)
            # A neighbour on the same host says more than one in the same zone.
            crowding += counts[column.codes] * math.log(len(scope.domains) + 2)
            has_keys &= column.present
        return -np.where(has_keys, crowding, crowding.max() + 1)


def _counted(state: State, shape: Shape, spreads: tuple[Spread, ...]) -> Iterator[tuple[Spread, _Scope, Counts]]:
    """Each constraint, with the matching pods in each of its domains."""
    keys = tuple(spread.topology_key for spread in spreads)
    for spread in spreads:
        scope = _scope(state, shape, spread, keys)
        yield (
            spread,
            scope,
            state.nodes.per_domain(spread.topology_key, state.neighbours.tally(spread.query), scope.nodes),
        )


def _scope(state: State, shape: Shape, spread: Spread, keys: tuple[str, ...]) -> _Scope:
    nodes = state.nodes

    def compute() -> _Scope:
        masks = [nodes.label(key).present for key in keys]
        for rule, is_honoured in ((NodeAffinity(), spread.honours_affinity), (Taints(), spread.honours_taints)):
            if is_honoured:
                masks.append(rule.allowed(state, shape))
        mask = np.asarray(np.logical_and.reduce(masks))
        return _Scope(mask, np.unique(nodes.label(spread.topology_key).codes[mask]))

    policy = (spread.topology_key, spread.honours_affinity, spread.honours_taints)
    return nodes.derived(("spread scope", shape.node_rules, keys, policy), compute)


def _floor(spread: Spread, scope: _Scope, counts: Counts) -> int:
    return int(counts[scope.domains].min()) if len(scope.domains) >= spread.min_domains else 0
