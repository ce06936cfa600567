"""Required pod anti-affinity: the pod's own, and that of the pods already there."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler.engine.changes import Happening, Signal
from scheduler.engine.cluster.nodes import Counts, Mask
from scheduler.engine.plugins.base import Obstacle, Remaining, Rule, Words, holding
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape


class AntiAffinity(Rule):
    name = "anti_affinity"
    words = Words(
        "ruled out by pod anti-affinity",
        "pod anti-affinity rules out every matching node",
        "wait for the pods in the way to end, or add a node",
    )

    def applies(self, shape: Shape) -> bool:
        return bool(shape.pod_rules.anti_affinity or shape.matched_by)

    def allowed(self, state: State, shape: Shape) -> Mask:
        by_key: defaultdict[str, set[str]] = defaultdict(set)
        for obstacle in self.obstacles(state, shape):
            by_key[obstacle.topology_key].update(obstacle.nodes)
        for term in shape.pod_rules.anti_affinity:
            by_key[term.topology_key].update(state.neighbours.nodes_expecting(term.query))
        mask = np.ones(len(state.nodes), np.bool_)
        for key, names in by_key.items():
            mask &= ~state.nodes.sharing_domain(key, names)
        return mask

    def helped_by(self, state: State, shape: Shape) -> Iterator[Signal]:
        yield from ((Happening.MATCH_WENT, term.query) for term in shape.pod_rules.anti_affinity)
        yield from ((Happening.TERM_WENT, query) for query in shape.matched_by)

    def obstacles(self, state: State, shape: Shape) -> Iterator[Obstacle]:
        neighbours = state.neighbours
        for term in shape.pod_rules.anti_affinity:
            yield Obstacle(term.topology_key, neighbours.tally(term.query), partial(neighbours.selects, term.query))
        for term in neighbours.terms_towards(shape.matched_by):
            if not term.weight:
                yield Obstacle(term.topology_key, neighbours.holders[term], holding(term))

    def is_one_to_a_node(self, state: State, shape: Shape) -> bool:
        own = (term for term in shape.pod_rules.anti_affinity if term.query in shape.matched_by)
        return any(state.nodes.label(term.topology_key).present.all() for term in own)

    def most(self, state: State, shape: Shape, remaining: Remaining, slots: Counts) -> int:
        bounds = [int(slots.sum())]
        for term in shape.pod_rules.anti_affinity:
            if term.query in shape.matched_by:  # one to a domain, and any number on nodes that are in none
                column = state.nodes.label(term.topology_key)
                bounds.append(int(np.count_nonzero(column.totals(slots)) + slots[~column.present].sum()))
        return min(bounds)
