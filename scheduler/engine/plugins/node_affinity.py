"""Node selectors and node affinity."""

from functools import partial

import numpy as np

from scheduler.engine.cluster.nodes import Mask, Scores
from scheduler.engine.placing.node_selection import matching, matching_any, selected
from scheduler.engine.plugins.base import Rule, Score, Words
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape


class NodeAffinity(Rule):
    name = "node_affinity"
    words = Words(
        "not matching the node selector or affinity",
        "no node matches the node selector and affinity",
        "correct them, or add a node that matches",
    )

    def allowed(self, state: State, shape: Shape) -> Mask:
        return selected(state.nodes, shape.node_rules.selector) & matching_any(state.nodes, shape.node_rules.affinity)


class PreferredNodeAffinity(Score):
    name = "preferred_node_affinity"
    weight = 2

    def applies(self, state: State, shape: Shape) -> bool:
        return bool(shape.node_rules.preferred)

    def scores(self, state: State, shape: Shape) -> Scores:
        scores = np.zeros(len(state.nodes))
        for term in shape.node_rules.preferred:
            scores += term.weight * state.nodes.derived(
                term.preference, partial(matching, state.nodes, term.preference)
            )
        return scores
