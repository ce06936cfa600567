"""Required pod affinity, and preferred affinity and anti-affinity."""

from collections.abc import Iterator

import numpy as np

from scheduler.engine.changes import Happening, Signal
from scheduler.engine.cluster.nodes import Counts, Mask, Scores
from scheduler.engine.plugins.base import Remaining, Rule, Score, Words
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.rules import Affinity


class PodAffinity(Rule):
    name = "pod_affinity"
    words = Words(
        "not beside the pods that its affinity names",
        "no matching node is beside the pods named by the pod affinity",
        "start those pods, or correct the affinity",
    )

    def depends_on_order(self, state: State, shape: Shape) -> bool:
        return True

    def applies(self, shape: Shape) -> bool:
        return shape.pod_rules.affinity is not None

    def allowed(self, state: State, shape: Shape) -> Mask:
        affinity, nodes = _affinity(shape), state.nodes
        if _is_first_of_its_group(state, shape):
            masks = [nodes.label(key).present for key in affinity.topology_keys]
        else:
            masks = [
                nodes.sharing_domain(key, state.neighbours.tally(affinity.query)) for key in affinity.topology_keys
            ]
        return np.asarray(np.logical_and.reduce(masks))

    def helped_by(self, state: State, shape: Shape) -> Iterator[Signal]:
        yield Happening.MATCH_CAME, _affinity(shape).query
        yield Happening.MATCH_WENT, _affinity(shape).query  # it may now be the first of its group

    def is_final(self, state: State, shape: Shape, remaining: Remaining) -> bool:
        """Only a matching member that is free to go elsewhere can open another domain."""
        affinity = _affinity(shape)
        return all(
            other.pod_rules.affinity == affinity and (other is shape or not _is_first_of_its_group(state, other))
            for other in remaining
            if affinity.query in other.matched_by
        )

    def most(self, state: State, shape: Shape, remaining: Remaining, slots: Counts) -> int:
        if _is_first_of_its_group(state, shape) and self.is_final(state, shape, remaining):
            return min(int(state.nodes.label(key).totals(slots).max()) for key in _affinity(shape).topology_keys)
        return int(slots.sum())


class PreferredPodAffinity(Score):
    name = "preferred_pod_affinity"
    weight = 2

    def applies(self, state: State, shape: Shape) -> bool:
        return bool(shape.pod_rules.preferred) or any(
            term.weight for term in state.neighbours.terms_towards(shape.matched_by)
        )

    def scores(self, state: State, shape: Shape) -> Scores:
        nodes, neighbours = state.nodes, state.neighbours
        stances = [(term, neighbours.tally(term.query)) for term in shape.pod_rules.preferred]
        stances += [
            (term, neighbours.holders[term]) for term in neighbours.terms_towards(shape.matched_by) if term.weight
        ]
        scores = np.zeros(len(nodes))
        for term, tally in stances:
            key = term.topology_key
            scores += term.sign * term.weight * tally.per_domain(nodes, key)[nodes.label(key).codes]
        return scores


def _affinity(shape: Shape) -> Affinity:
    assert shape.pod_rules.affinity
    return shape.pod_rules.affinity


def _is_first_of_its_group(state: State, shape: Shape) -> bool:
    """Pods that want to be with each other could never start, so Kubernetes lets the first go anywhere."""
    affinity = _affinity(shape)
    if affinity.query not in shape.matched_by:
        return False
    rows = state.nodes.rows_of(state.neighbours.tally(affinity.query))
    return not any(state.nodes.label(key).present[rows].any() for key in affinity.topology_keys)
