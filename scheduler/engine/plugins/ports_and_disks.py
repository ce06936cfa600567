"""Host ports and inline disks, which pods on one node cannot share."""

from collections.abc import Iterator

import numpy as np

from scheduler.engine.cluster.nodes import Counts, Mask
from scheduler.engine.plugins.base import OWN_NODE, Obstacle, Remaining, Rule, Words, holding
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape


class PortsAndDisks(Rule):
    name = "ports_and_disks"
    words = Words(
        "with its host port or disk in use",
        "a host port or disk is in use on every matching node",
        "wait for the pods that use it to end, or add a node",
    )

    def applies(self, shape: Shape) -> bool:
        return bool(shape.pod_rules.clashes)

    def allowed(self, state: State, shape: Shape) -> Mask:
        mask = np.ones(len(state.nodes), np.bool_)
        for obstacle in self.obstacles(state, shape):
            mask[state.nodes.rows_of(obstacle.nodes)] = False
        return mask

    def obstacles(self, state: State, shape: Shape) -> Iterator[Obstacle]:
        for clash in shape.pod_rules.clashes:
            yield Obstacle(OWN_NODE, state.neighbours.holders.get(clash, ()), holding(clash))

    def is_one_to_a_node(self, state: State, shape: Shape) -> bool:
        return not set(shape.pod_rules.clashes).isdisjoint(shape.pod_rules.holdings)

    def most(self, state: State, shape: Shape, remaining: Remaining, slots: Counts) -> int:
        return int(np.count_nonzero(slots) if self.is_one_to_a_node(state, shape) else slots.sum())
