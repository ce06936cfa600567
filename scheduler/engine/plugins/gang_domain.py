"""Replacements and elastic members join their gang: they must in its required domain, and prefer to in the others."""

import numpy as np

from scheduler.engine.cluster.nodes import Mask, NodeTable, Scores
from scheduler.engine.plugins.base import Rule, Score, Words
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.gangs import Home


class GangDomain(Rule):
    name = "gang_domain"
    words = Words(
        "outside its gang's topology domain",
        "no matching node is in the topology domain where its gang runs",
        "add a node there, or start the whole gang again",
    )

    def applies(self, shape: Shape) -> bool:
        return shape.home is not None and shape.home.required is not None

    def allowed(self, state: State, shape: Shape) -> Mask:
        return within_home(state.nodes, shape.home)


class NearGang(Score):
    name = "near_gang"
    weight = 8  # as when the gang started, its topology outweighs its pods' own preferences

    def applies(self, state: State, shape: Shape) -> bool:
        return shape.home is not None and bool(shape.home.preferred)

    def scores(self, state: State, shape: Shape) -> Scores:
        """How many levels a node shares with the gang, counted from the widest."""
        scores, shares = np.zeros(len(state.nodes)), np.ones(len(state.nodes), np.bool_)
        for key, values in reversed(shape.home.preferred if shape.home else ()):
            shares &= state.nodes.label(key).among(values) if values else True
            scores += shares
        return scores


def within_home(nodes: NodeTable, home: Home | None) -> Mask:
    if home is None or home.required is None:
        return np.ones(len(nodes), np.bool_)
    key, values = home.required
    return nodes.label(key).among(values) if values else nodes.label(key).present
