"""The nodes that the pod's scheduler profile may use."""

from scheduler.engine.cluster.nodes import Mask
from scheduler.engine.placing.node_selection import selected
from scheduler.engine.plugins.base import Rule, Words
from scheduler.engine.state import State
from scheduler.engine.work.shapes import Shape
from scheduler.model.selectors import selector_of


class ProfileNodes(Rule):
    name = "profile"
    words = Words(
        "outside the scheduler profile's nodeSelector",
        "no node matches the scheduler profile's nodeSelector",
        "add a node that does, or use another schedulerName",
    )

    def allowed(self, state: State, shape: Shape) -> Mask:
        return selected(state.nodes, selector_of(state.profiles[shape.profile].node_selector))
