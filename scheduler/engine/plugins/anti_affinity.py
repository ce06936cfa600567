"""Required pod anti-affinity: the pod's own, and that of the pods already there."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import partial

import numpy as np

from scheduler.engine.changes import Happening, Signal
from scheduler.engine.cluster.nodes import Counts, Mask
from scheduler.engine.counting import count
from scheduler.engine.plugins.base import Obstacle, Remaining, Rule, Words
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.pods import Pod
from scheduler.model.rules import Term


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
        nodes, neighbours, own = state.nodes, state.neighbours, shape.pod_rules.anti_affinity
        tallies = [(term, neighbours.tally(term.query)) for term in own]
        tallies += [(term, neighbours.tally_expected(term.query)) for term in own]
        tallies += [(term, neighbours.holders[term]) for term in _held_against(state, shape)]
        # An exception cancels only what its own term counted, so one sum serves for all terms with the same key.
        conflicts: dict[str, Counts] = {}
        for term, tally in tallies:
            if tally:
                key = term.topology_key
                conflicts[key] = conflicts.get(key, 0) + term.sign * tally.per_domain(nodes, key)
        mask = np.ones(len(nodes), np.bool_)
        for key, counts in conflicts.items():
            mask &= (counts == 0).take(nodes.label(key).codes)
        return mask

    def helped_by(self, state: State, shape: Shape) -> Iterator[Signal]:
        yield from ((Happening.MATCH_WENT, term.query) for term in shape.pod_rules.anti_affinity)
        yield from ((Happening.TERM_WENT, query) for query in shape.matched_by)

    def obstacles(self, state: State, shape: Shape) -> Iterator[Obstacle]:
        neighbours, own = state.neighbours, shape.pod_rules.anti_affinity

        def is_repelled(key: str, pod: Pod) -> bool:
            return key in _keys_apart(term for term in own if neighbours.selects(term.query, pod))

        def repels(key: str, pod: Pod) -> bool:
            return key in _keys_apart(each for each in pod.holdings if isinstance(each, Term) and each in held)

        for term in own:
            if term.sign > 0:
                yield Obstacle(term.topology_key, neighbours.tally(term.query), partial(is_repelled, term.topology_key))
        for term in (held := dict.fromkeys(_held_against(state, shape))):
            if term.sign > 0:
                yield Obstacle(term.topology_key, neighbours.holders[term], partial(repels, term.topology_key))

    def is_one_to_a_node(self, state: State, shape: Shape) -> bool:
        return any(state.nodes.label(key).present.all() for key in _keys_apart_from_itself(shape))

    def most(self, state: State, shape: Shape, remaining: Remaining, slots: Counts) -> int:
        bounds = [int(slots.sum())]
        for key in _keys_apart_from_itself(shape):  # one to a domain, and any number on nodes that are in none
            column = state.nodes.label(key)
            bounds.append(int(np.count_nonzero(column.totals(slots)) + slots[~column.present].sum()))
        return min(bounds)


def _held_against(state: State, shape: Shape) -> list[Term]:
    return [term for term in state.neighbours.terms_towards(shape.matched_by) if not term.weight]


def _keys_apart(matching: Iterable[Term]) -> Collection[str]:
    """The topology keys by which one pod's terms, all of which match another pod, keep the two apart."""
    keys: Counter[str] = Counter()
    for term in matching:
        count(keys, term.topology_key, term.sign)
    return keys


def _keys_apart_from_itself(shape: Shape) -> Collection[str]:
    return _keys_apart(term for term in shape.pod_rules.anti_affinity if term.query in shape.matched_by)
