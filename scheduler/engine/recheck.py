"""Whether a placement that had to wait for its volumes still holds."""

from scheduler.engine.backlog import Shape
from scheduler.engine.eligibility import NODE_RULES
from scheduler.engine.nodes import Mask
from scheduler.engine.plugins.bound_volumes import BoundVolumes
from scheduler.engine.state import State
from scheduler.model.pods import Pod


def still_suits(state: State, pods: list[Pod]) -> bool:
    """The nodes may have been cordoned or filled by others meanwhile, and a volume may have landed out of reach."""
    nodes = state.nodes
    state.nominations.view_as(min(pod.priority for pod in pods))
    masks: dict[Shape, list[Mask]] = {}
    for pod in pods:
        shape = Shape(pod.profile, pod.requests, pod.node_rules, pod.pod_rules, frozenset())
        if shape not in masks:
            masks[shape] = [rule.allowed(state, shape) for rule in (*NODE_RULES, BoundVolumes())]
        row, used = nodes.row_of[pod.node], nodes.used[pod.node]
        if not all(mask[row] for mask in masks[shape]):
            return False
        if any(used[resource] > nodes.rows[row].allocatable.get(resource, 0) for resource, _ in pod.requests):
            return False
    return True
